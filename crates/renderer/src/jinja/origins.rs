//! Finds the expressions that print nothing of the subject.
//!
//! minijinja cannot follow a string at run time, so this follows names in the syntax tree. A name
//! has the least trusted origin of anything that is ever assigned to it, in any scope.

use std::collections::HashMap;

use minijinja::machinery::ast::{Call, CallArg, Expr, Macro, Stmt};

use super::calls::{ANY_CALL, LookupArgument, LookupCall};
use super::tree::{argument, operands, targets};
use crate::output::Origin;

/// Enough for any chain of assignments that people write.
const MAX_PASSES: usize = 16;
/// Each use of a macro visits all of its parameters. Past this much of that work, nothing is trusted.
const STEPS_PER_BYTE: usize = 8;
const GIVEN: [&str; 7] = [
    "name",
    "namespace",
    "labels",
    "annotations",
    "object",
    "subjects",
    "caller",
];

pub(super) struct Trace {
    /// For each `{{ }}` that is more trusted than the subject, an offset within it and its origin.
    pub prints: Vec<(usize, Origin)>,
    pub lookups: Vec<LookupCall>,
}

impl Default for Trace {
    /// Nothing is trusted.
    fn default() -> Self {
        Self {
            prints: Vec::new(),
            lookups: vec![ANY_CALL],
        }
    }
}

pub(super) fn trace<'a>(template: &'a [Stmt<'a>], source_bytes: usize, is_bundle: bool) -> Trace {
    let mut tracer = Tracer {
        steps_left: STEPS_PER_BYTE * source_bytes,
        ..Tracer::default()
    };
    let given = GIVEN
        .into_iter()
        .filter(|name| !(is_bundle && *name == "name"));
    tracer
        .names
        .extend(given.map(|name| (name, Origin::Subject)));
    tracer.names.insert("lookup", Origin::LookedUp);
    for _ in 0..MAX_PASSES {
        tracer.has_changed = false;
        tracer.prints.clear();
        tracer.lookups.clear();
        tracer.statements(template);
        if tracer.steps_left == 0 {
            break;
        }
        if !tracer.has_changed {
            tracer
                .prints
                .retain(|(_, origin)| *origin < Origin::Subject);
            return Trace {
                prints: tracer.prints,
                lookups: tracer.lookups,
            };
        }
    }
    Trace::default()
}

#[derive(Default)]
struct Tracer<'a> {
    names: HashMap<&'a str, Origin>,
    macros: HashMap<&'a str, Vec<&'a Macro<'a>>>,
    prints: Vec<(usize, Origin)>,
    lookups: Vec<LookupCall>,
    has_changed: bool,
    steps_left: usize,
}

impl<'a> Tracer<'a> {
    /// The macros of this name, as long as there are steps left to follow them.
    fn definitions(&mut self, name: &str) -> Vec<&'a Macro<'a>> {
        let Some(known) = self.macros.get(name).filter(|_| self.steps_left > 0) else {
            return Vec::new();
        };
        let steps = known.iter().map(|definition| 1 + definition.args.len());
        self.steps_left = self.steps_left.saturating_sub(steps.sum());
        known.clone()
    }

    fn raise(&mut self, name: &'a str, origin: Origin) {
        let known = self.names.entry(name).or_default();
        self.has_changed |= origin > *known;
        *known = origin.max(*known);
    }

    fn assign(&mut self, target: &'a Expr<'a>, origin: Origin) {
        // Another name may stand for the namespace whose attribute this is, so all of them share one origin.
        if matches!(target, Expr::GetAttr(_)) {
            self.raise("namespace()", origin);
        }
        for name in targets(target) {
            self.raise(name, origin);
        }
    }

    fn statements(&mut self, statements: &'a [Stmt<'a>]) {
        for statement in statements {
            self.statement(statement);
        }
    }

    fn statement(&mut self, statement: &'a Stmt<'a>) {
        match statement {
            Stmt::Template(template) => self.statements(&template.children),
            Stmt::EmitExpr(emit) => {
                let origin = self.expr(&emit.expr);
                self.prints
                    .push((emit.span().start_offset as usize, origin));
            }
            Stmt::IfCond(choice) => {
                self.expr(&choice.expr);
                self.statements(&choice.true_body);
                self.statements(&choice.false_body);
            }
            Stmt::ForLoop(turns) => {
                let items = self.expr(&turns.iter);
                let origin = if turns.recursive {
                    Origin::Subject
                } else {
                    items
                };
                self.assign(&turns.target, origin);
                self.raise("loop", origin);
                if let Some(condition) = &turns.filter_expr {
                    self.expr(condition);
                }
                self.statements(&turns.body);
                self.statements(&turns.else_body);
            }
            Stmt::WithBlock(block) => {
                for (target, value) in &block.assignments {
                    let origin = self.expr(value);
                    self.assign(target, origin);
                }
                self.statements(&block.body);
            }
            Stmt::Set(set) => {
                let origin = self.expr(&set.expr);
                self.assign(&set.target, origin);
            }
            // What a block or a macro prints has its own origins, which its result keeps.
            Stmt::SetBlock(set) => {
                self.assign(&set.target, Origin::Subject);
                self.statements(&set.body);
            }
            Stmt::Macro(definition) => {
                self.raise(definition.name, Origin::Subject);
                let known = self.definitions(definition.name);
                if !known
                    .iter()
                    .any(|other| std::ptr::eq(*other, &**definition))
                {
                    self.macros
                        .entry(definition.name)
                        .or_default()
                        .push(definition);
                    self.has_changed = true;
                }
                for (parameter, default) in definition
                    .args
                    .iter()
                    .rev()
                    .zip(definition.defaults.iter().rev())
                {
                    let origin = self.expr(default);
                    self.assign(parameter, origin);
                }
                self.statements(&definition.body);
            }
            Stmt::CallBlock(block) => {
                self.call(&block.call);
                self.pass_anything(&block.macro_decl);
                self.statements(&block.macro_decl.body);
            }
            Stmt::AutoEscape(block) => self.statements(&block.body),
            Stmt::FilterBlock(block) => self.statements(&block.body),
            Stmt::Do(action) => _ = self.call(&action.call),
            _ => {}
        }
    }

    fn pass_anything(&mut self, definition: &'a Macro<'a>) {
        for parameter in &definition.args {
            self.assign(parameter, Origin::Subject);
        }
    }

    fn origin(&self, name: &str) -> Origin {
        self.names.get(name).copied().unwrap_or_default()
    }

    fn expr(&mut self, expr: &'a Expr<'a>) -> Origin {
        let mut origins: Vec<Origin> = match expr {
            Expr::Var(variable) => {
                // A macro that is handed on may be called with anything.
                for definition in self.definitions(variable.id) {
                    self.pass_anything(definition);
                }
                self.lookups
                    .extend((variable.id == "lookup").then_some(ANY_CALL));
                return self.origin(variable.id);
            }
            Expr::Call(call) => return self.call(call),
            _ => operands(expr)
                .into_iter()
                .map(|operand| self.expr(operand))
                .collect(),
        };
        match expr {
            // A key or a condition chooses among texts, and adds none.
            Expr::GetItem(_) | Expr::IfExpr(_) => _ = origins.remove(1),
            // `map` and its like take a filter by name.
            Expr::Filter(filter)
                if ["lookup", "map"].contains(&filter.name) && self.may_look_up(expr) =>
            {
                origins.push(Origin::LookedUp);
                self.lookups.push(ANY_CALL);
            }
            _ => {}
        }
        origins.into_iter().max().unwrap_or_default()
    }

    fn may_look_up(&self, filter: &'a Expr<'a>) -> bool {
        let is_lookup = |operand: &Expr| matches!(operand, Expr::Const(name) if name.value.as_str() == Some("lookup"));
        matches!(filter, Expr::Filter(filter) if filter.name == "lookup")
            || operands(filter).into_iter().any(is_lookup)
    }

    fn call(&mut self, call: &'a Call<'a>) -> Origin {
        let origins: Vec<Origin> = call
            .args
            .iter()
            .map(|arg| self.expr(argument(arg)))
            .collect();
        let callee = match &call.expr {
            Expr::Var(function) if function.id == "namespace" => self.origin("namespace()"),
            Expr::Var(function) => {
                if function.id == "lookup" {
                    self.lookups
                        .push(lookup_call(&call.args, &origins).unwrap_or(ANY_CALL));
                }
                for definition in self.definitions(function.id) {
                    self.pass(definition, &call.args, &origins);
                }
                self.origin(function.id)
            }
            other => self.expr(other),
        };
        origins.into_iter().fold(callee, Origin::max)
    }

    fn pass(&mut self, definition: &'a Macro<'a>, args: &'a [CallArg<'a>], origins: &[Origin]) {
        self.steps_left = self.steps_left.saturating_sub(args.len());
        let mut is_open_ended = false;
        for (index, (arg, origin)) in args.iter().zip(origins).enumerate() {
            match (arg, definition.args.get(index)) {
                (CallArg::Pos(_), Some(parameter)) => self.assign(parameter, *origin),
                (CallArg::Kwarg(name, _), _) => self.raise(name, *origin),
                _ => is_open_ended = true,
            }
        }
        if is_open_ended {
            self.pass_anything(definition);
        }
    }
}

/// None unless it has four plain arguments.
fn lookup_call(args: &[CallArg<'_>], origins: &[Origin]) -> Option<LookupCall> {
    let argument = |(arg, origin): (&CallArg<'_>, &Origin)| match arg {
        CallArg::Pos(Expr::Const(text)) => {
            Some(LookupArgument::Spelled(text.value.as_str()?.to_owned()))
        }
        CallArg::Pos(_) if *origin == Origin::Literal => Some(LookupArgument::Trusted),
        CallArg::Pos(_) => Some(LookupArgument::Computed),
        _ => None,
    };
    let arguments: Option<Vec<_>> = args.iter().zip(origins).map(argument).collect();
    arguments?.try_into().ok()
}
