//! The shape of a Jinja template.

use std::collections::{BTreeMap, HashMap, HashSet};

use minijinja::machinery::ast::{BinOpKind, Call, CallArg, Expr, Filter, Macro, Stmt};
use nsconfig_gotemplate::Value;

use super::known::{Evaluator, Known};
use super::shape::Shape;
use crate::jinja::tree::{self, argument, operands, targets};

/// Filters that mean what Go's function of that name means.
const SHARED_FILTERS: [&str; 9] = [
    "lookup", "lower", "nindent", "quote", "toString", "toYaml", "trim", "trunc", "upper",
];

pub(super) fn shape(source: &str, helpers: &str, evaluator: &mut Evaluator) -> Option<Shape> {
    evaluator.spend(helpers.len())?;
    let helpers = tree::parse(helpers).unwrap_or_default();
    let template = tree::parse(source).ok()?;
    let mut walker = Walker {
        evaluator,
        macros: HashMap::new(),
        passed_macros: BTreeMap::new(),
        callers: Vec::new(),
        locals: HashMap::new(),
        variables: HashMap::new(),
        assigned_at: HashMap::new(),
        reassigned: HashSet::new(),
    };
    walker.statements(&helpers)?;
    let shape = walker.statements(&template)?;
    if walker.reassigned.is_empty() {
        return Some(shape);
    }
    // A loop or a macro can carry a later assignment back to an earlier use.
    walker.evaluator.forget_lookups();
    walker.statements(&template)
}

struct Walker<'a, 'b> {
    evaluator: &'a mut Evaluator<'b>,
    macros: HashMap<&'a str, &'a Macro<'a>>,
    /// Those that have been used as a value, and so may be what a computed call means.
    passed_macros: BTreeMap<&'a str, &'a Macro<'a>>,
    /// The bodies of the call blocks that are being read.
    callers: Vec<Known>,
    /// The arguments of the macro and the items of the loops that are being read, until one is set.
    locals: HashMap<&'a str, Known>,
    variables: HashMap<&'a str, Known>,
    assigned_at: HashMap<&'a str, *const Expr<'a>>,
    /// Names that have more than one value, in whatever scope.
    reassigned: HashSet<&'a str>,
}

impl<'a> Walker<'a, '_> {
    fn statements(&mut self, statements: &'a [Stmt<'a>]) -> Option<Shape> {
        let mut shape = Shape::default();
        for statement in statements {
            shape.push(self.statement(statement)?);
        }
        Some(shape)
    }

    fn statement(&mut self, statement: &'a Stmt<'a>) -> Option<Shape> {
        match statement {
            Stmt::Template(template) => return self.statements(&template.children),
            Stmt::EmitRaw(text) => {
                self.evaluator.spend(text.raw.len())?;
                return Some(Shape::text(text.raw));
            }
            Stmt::EmitExpr(emit) => {
                let value = self.expr(&emit.expr)?;
                return self.evaluator.print(&value);
            }
            Stmt::IfCond(choice) => {
                let condition = self.expr(&choice.expr)?;
                match self.evaluator.truth(&condition) {
                    Some(true) => return self.statements(&choice.true_body),
                    Some(false) => return self.statements(&choice.false_body),
                    None => {}
                }
                let branches = vec![
                    self.statements(&choice.true_body)?,
                    self.statements(&choice.false_body)?,
                ];
                return Some(self.evaluator.choice(&[condition], branches));
            }
            Stmt::ForLoop(turns) => {
                let list = self.expr(&turns.iter)?;
                let mut conditions = vec![list.clone()];
                let before = self.evaluator.foreign_choices();
                let mut turn = |walker: &mut Self, (key, item): (Known, Known)| {
                    walker.evaluator.spend(walker.locals.len())?;
                    let outer = walker.locals.clone();
                    let mut names = targets(&turns.target).into_iter();
                    // A loop over a map has its keys first, or alone.
                    let has_key = key.as_str().is_some();
                    if has_key {
                        walker.locals.extend(names.next().map(|name| (name, key)));
                    }
                    let item = match has_key || matches!(turns.target, Expr::Var(_)) {
                        true => item,
                        false => walker.evaluator.derived(&[item]),
                    };
                    walker.locals.extend(names.map(|name| (name, item.clone())));
                    conditions.extend(walker.all(&turns.filter_expr)?);
                    let body = walker.statements(&turns.body);
                    walker.locals = outer;
                    body
                };
                let any = self.evaluator.turns(&list).into_iter();
                let mut bodies = Option::<Vec<_>>::from_iter(any.map(|it| turn(self, it)))?;
                if let Some(each) = self.evaluator.entries(&list, before, &bodies) {
                    bodies = Option::from_iter(each.into_iter().map(|it| turn(self, it)))?;
                }
                let branches = vec![Shape::repeated(bodies), self.statements(&turns.else_body)?];
                return Some(self.evaluator.repetition(before, conditions, branches));
            }
            Stmt::WithBlock(block) => {
                for (target, value) in &block.assignments {
                    let value = self.expr(value)?;
                    self.assign(target, value);
                }
                return self.statements(&block.body);
            }
            Stmt::AutoEscape(block) => return self.statements(&block.body),
            Stmt::Set(set) => {
                let value = self.expr(&set.expr)?;
                self.assign(&set.target, value);
            }
            Stmt::SetBlock(set) => {
                let value = self.block(&set.body, set.filter.as_ref())?;
                self.assign(&set.target, value);
            }
            Stmt::FilterBlock(block) => {
                let value = self.block(&block.body, Some(&block.filter))?;
                return self.evaluator.print(&value);
            }
            Stmt::CallBlock(block) => {
                // The body sees the caller's variables. What the macro passes to it is not followed.
                let outer = self.locals.clone();
                let names = block.macro_decl.args.iter().flat_map(targets);
                self.locals.extend(names.map(|name| (name, Known::Unknown)));
                let body = self.block(&block.macro_decl.body, None)?;
                self.locals = outer;
                self.callers.push(body);
                let value = self.call(&block.call)?;
                self.callers.pop();
                return self.evaluator.print(&value);
            }
            Stmt::Macro(definition) => {
                let earlier = self.macros.insert(definition.name, definition);
                let is_redefined = earlier.is_some_and(|it| !std::ptr::eq(it, &**definition));
                // One that is defined in a loop or a macro sees their locals.
                if is_redefined || !self.locals.is_empty() {
                    return None;
                }
            }
            Stmt::Do(action) => _ = self.call(&action.call)?,
            Stmt::Break(_) | Stmt::Continue(_) => {}
        }
        Some(Shape::default())
    }

    /// The text of a block, after its filters.
    fn block(&mut self, body: &'a [Stmt<'a>], filters: Option<&'a Expr<'a>>) -> Option<Known> {
        let Some(Expr::Filter(filter)) = filters else {
            return self.statements(body).map(Known::text);
        };
        let value = self.block(body, filter.expr.as_ref())?;
        let args = self.all(filter.args.iter().map(argument))?;
        self.filter(filter, &value, &args)
    }

    fn assign(&mut self, target: &'a Expr<'a>, value: Known) {
        let value = match target {
            Expr::Var(_) => value,
            // A field of a namespace, which keeps what it had.
            Expr::GetAttr(attribute) => match self.expr(&attribute.expr) {
                Some(Known::Built(id)) => {
                    return self.evaluator.assign_field(id, attribute.name, &value);
                }
                _ => Known::Unknown,
            },
            _ => self.evaluator.derived(&[value]),
        };
        for name in targets(target) {
            let is_given = !matches!(self.evaluator.field(&Known::Subject, name), Known::Unknown);
            let place = *self.assigned_at.entry(name).or_insert(target);
            let local = self.locals.remove(name);
            if is_given || local.is_some() || !std::ptr::eq(place, target) {
                self.reassigned.insert(name);
            }
            let value = match self.reassigned.contains(name) {
                true => {
                    let earlier = local.as_ref().or(self.variables.get(name));
                    self.evaluator.reassigned(earlier, &value)
                }
                false => value.clone(),
            };
            self.variables.insert(name, value);
        }
    }

    fn variable(&mut self, name: &str) -> Known {
        let definition = self.macros.get(name).copied();
        if name == "lookup" || definition.is_some() {
            self.passed_macros
                .extend(definition.map(|it| (it.name, it)));
            return self.evaluator.lose_track();
        }
        if let Some(value) = self.locals.get(name) {
            return value.clone();
        }
        match self.variables.get(name) {
            value if self.reassigned.contains(name) => {
                self.evaluator.reassigned(value, &Known::Unknown)
            }
            Some(value) => value.clone(),
            None => self.evaluator.field(&Known::Subject, name),
        }
    }

    fn expr(&mut self, expr: &'a Expr<'a>) -> Option<Known> {
        self.evaluator.spend(0)?;
        match expr {
            Expr::Var(variable) => return Some(self.variable(variable.id)),
            Expr::Call(call) => return self.call(call),
            _ => {}
        }
        let values = self.all(operands(expr))?;
        match (expr, &values[..]) {
            (Expr::Const(constant), _) => Some(match constant.value.as_str() {
                Some(text) => Known::Constant(text.into()),
                None if constant.value.is_integer() => {
                    Known::Constant(Value::Int(constant.value.as_i64()?))
                }
                None => self.evaluator.derived(&[]),
            }),
            (Expr::GetAttr(attribute), [holder]) => {
                Some(self.evaluator.field(holder, attribute.name))
            }
            (Expr::GetItem(_), [holder, key]) if let Some(key) = key.as_str() => {
                Some(self.evaluator.field(holder, key))
            }
            (Expr::BinOp(operation), _) if matches!(operation.op, BinOpKind::Concat) => {
                self.evaluator.concatenate(&values)
            }
            (Expr::BinOp(operation), _) if let Some(name) = function_of(&operation.op) => {
                self.evaluator.call(name, &values)
            }
            (Expr::GetItem(_), _) => self.evaluator.call("index", &values),
            (Expr::IfExpr(_), _) => Some(self.evaluator.any_of(&values)),
            (Expr::BinOp(operation), _)
                if matches!(operation.op, BinOpKind::Add | BinOpKind::ScOr) =>
            {
                Some(self.evaluator.any_of(&values))
            }
            (Expr::List(_) | Expr::Tuple(_), _) => self.evaluator.call("list", &values),
            (Expr::Map(map), _) => {
                let (keys, values) = values.split_at(map.keys.len());
                let pairs = keys.iter().zip(values).flat_map(<[_; 2]>::from);
                self.evaluator.call("dict", &Vec::from_iter(pairs.cloned()))
            }
            (Expr::Filter(filter), [value, args @ ..]) if filter.expr.is_some() => {
                self.filter(filter, value, args)
            }
            (Expr::Filter(_), _) => Some(Known::Unknown),
            _ => Some(self.evaluator.derived(&values)),
        }
    }

    fn all(&mut self, exprs: impl IntoIterator<Item = &'a Expr<'a>>) -> Option<Vec<Known>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn filter(&mut self, filter: &Filter, value: &Known, args: &[Known]) -> Option<Known> {
        let inputs = || [args, std::slice::from_ref(value)].concat();
        match (filter.name, args) {
            ("indent", _) => self.indent(filter, value, args),
            ("tojson", []) if matches!(value, Known::Text(_)) => {
                self.evaluator.call("quote", std::slice::from_ref(value))
            }
            ("required", [_]) | ("safe", []) => Some(value.clone()),
            (name, _) if SHARED_FILTERS.contains(&name) => self.evaluator.call(name, &inputs()),
            ("items" | "dictsort", []) => Some(self.pairs(value.clone())),
            // It takes a filter by name, which may be `lookup`.
            ("map", _) => Some(Known::Unknown),
            ("list", []) if matches!(value, Known::Built(_)) => Some(value.clone()),
            ("list", []) => Some(self.evaluator.derived(&inputs())),
            (name, _) => {
                let built = self.evaluator.structure(name, &inputs());
                Some(built.unwrap_or_else(|| self.evaluator.derived(&inputs())))
            }
        }
    }

    fn indent(&mut self, filter: &Filter, value: &Known, args: &[Known]) -> Option<Known> {
        let width = position(&filter.args, "width", 0);
        let width = width.map_or(Known::Constant(Value::Int(4)), |place| args[place].clone());
        let first = position(&filter.args, "first", 1).map(|place| argument(&filter.args[place]));
        match first {
            Some(Expr::Const(first)) if first.value.is_true() => {
                self.evaluator.call("indent", &[width, value.clone()])
            }
            None | Some(Expr::Const(_)) => Some(self.evaluator.indent(value, &width)?.0),
            Some(_) => Some(Known::Unknown),
        }
    }

    /// For `dict(other, key=value)`.
    fn map(&mut self, args: &[CallArg], values: Vec<Known>) -> Known {
        let (mut maps, mut fields) = (Vec::new(), Vec::new());
        for (arg, value) in args.iter().zip(values) {
            match arg {
                CallArg::Kwarg(key, _) => fields.extend([Known::Constant((*key).into()), value]),
                _ => maps.push(value),
            }
        }
        let map = self.evaluator.structure("dict", &fields);
        let map = map.unwrap_or(Known::Unknown);
        match maps.is_empty() {
            true => map,
            false => self.evaluator.any_of(&[maps, vec![map]].concat()),
        }
    }

    fn call(&mut self, call: &'a Call<'a>) -> Option<Known> {
        let mut args = self.all(call.args.iter().map(argument))?;
        let Expr::Var(function) = &call.expr else {
            if let Expr::GetAttr(method) = &call.expr {
                let receiver = self.expr(&method.expr)?;
                return self.method(method.name, receiver, &args);
            }
            args.push(self.expr(&call.expr)?);
            if self.evaluator.follows_pick_of(self.passed_macros.len()) {
                return self.call_any(call, &args[..call.args.len()]);
            }
            return Some(self.evaluator.derived(&args));
        };
        if let ("caller", Some(body)) = (function.id, self.callers.last()) {
            return Some(body.clone());
        }
        if ["dict", "namespace"].contains(&function.id) {
            // A namespace is there to be changed, by a later turn of a loop too.
            for value in args.iter_mut().filter(|_| function.id == "namespace") {
                *value = self.evaluator.reassigned(None, value);
            }
            return Some(self.map(&call.args, args));
        }
        let is_positional = call.args.iter().all(|arg| matches!(arg, CallArg::Pos(_)));
        let Some(definition) = self.macros.get(function.id).copied() else {
            let is_variable =
                self.variables.contains_key(function.id) || self.locals.contains_key(function.id);
            if is_variable && self.evaluator.follows_pick_of(self.passed_macros.len()) {
                return self.call_any(call, &args);
            }
            let args = if is_positional {
                &args[..]
            } else {
                &[Known::Unknown]
            };
            return self.evaluator.call(function.id, args);
        };
        self.follow(definition, call, &args)
    }

    fn method(&mut self, name: &str, receiver: Known, args: &[Known]) -> Option<Known> {
        Some(match (name, args) {
            ("get", [key, default @ ..]) if key.as_str().is_none() => {
                let picked = self.evaluator.call("index", &[receiver, key.clone()])?;
                match (&picked, default) {
                    (_, []) | (Known::ChosenFromValues(_), [Known::Built(_)]) => picked,
                    _ => self.evaluator.derived(&[&[picked], default].concat()),
                }
            }
            ("items", []) => self.pairs(receiver),
            _ => self.evaluator.derived(&[args, &[receiver]].concat()),
        })
    }

    /// A loop takes a picked map's keys from the map itself.
    fn pairs(&self, map: Known) -> Known {
        match map {
            Known::Built(_) | Known::ChosenFromValues(_) => map,
            other => self.evaluator.derived(&[other]),
        }
    }

    /// For a computed call.
    fn call_any(&mut self, call: &Call, args: &[Known]) -> Option<Known> {
        let definitions = self.passed_macros.clone().into_values();
        let results = definitions.map(|definition| self.follow(definition, call, args));
        let results = Option::<Vec<_>>::from_iter(results)?;
        self.evaluator.picked(&results)
    }

    fn follow(&mut self, definition: &'a Macro<'a>, call: &Call, args: &[Known]) -> Option<Known> {
        if !self.evaluator.enter() {
            return Some(self.evaluator.lose_track());
        }
        self.evaluator.spend(self.variables.len())?;
        let outer = (std::mem::take(&mut self.locals), self.variables.clone());
        self.take_arguments(definition, &call.args, args)?;
        let shape = self.statements(&definition.body);
        (self.locals, self.variables) = outer;
        self.evaluator.leave();
        shape.map(Known::text)
    }

    fn take_arguments(
        &mut self,
        definition: &'a Macro<'a>,
        args: &[CallArg],
        values: &[Known],
    ) -> Option<()> {
        let names = Vec::from_iter(definition.args.iter().flat_map(targets));
        let is_plain = |arg: &CallArg| matches!(arg, CallArg::Pos(_) | CallArg::Kwarg(..));
        // A default may name other arguments.
        self.locals
            .extend(names.iter().map(|name| (*name, Known::Unknown)));
        let defaults = self.all(&definition.defaults)?;
        if !args.iter().all(is_plain) {
            return Some(());
        }
        self.evaluator.spend(names.len() * args.len())?;
        for (index, name) in names.iter().enumerate() {
            let given = position(args, name, index);
            let default = || defaults.get((index + defaults.len()).checked_sub(names.len())?);
            let value = given.map(|place| &values[place]).or_else(default).cloned();
            self.locals
                .insert(name, value.unwrap_or(self.evaluator.omitted()));
        }
        Some(())
    }
}

/// Where a call gives the parameter that has this name and index.
fn position(args: &[CallArg], name: &str, index: usize) -> Option<usize> {
    args.iter().enumerate().position(|(place, arg)| match arg {
        CallArg::Kwarg(key, _) => *key == name,
        _ => place == index,
    })
}

/// Go's function for an operator with which the values may settle a condition.
fn function_of(operator: &BinOpKind) -> Option<&'static str> {
    match operator {
        BinOpKind::Eq => Some("eq"),
        BinOpKind::Ne => Some("ne"),
        BinOpKind::ScAnd => Some("and"),
        _ => None,
    }
}
