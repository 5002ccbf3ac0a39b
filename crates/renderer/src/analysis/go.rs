//! The shape of a Go template.

use std::collections::{BTreeSet, HashMap, HashSet};

use nsconfig_gotemplate::syntax::{Expr, ExprKind, Node, Pipeline, Tree};
use nsconfig_gotemplate::{Error, Template};

use super::known::{Evaluator, Known, changes_a_map};
use super::shape::Shape;
use crate::limits::engine_limits;

pub(super) fn compile(source: &str) -> Result<Template, Error> {
    Template::compile(source, &engine_limits())
}

pub(super) fn shape(
    source: &str,
    helpers: Option<&Template>,
    evaluator: &mut Evaluator,
) -> Option<Shape> {
    let template = compile(source).ok()?;
    let mut walker = Walker {
        evaluator,
        definitions: [&template].into_iter().chain(helpers).collect(),
        reassigned: HashSet::new(),
    };
    let shape = walker.tree(&template.program().main, Known::Subject)?;
    if walker.reassigned.is_empty() {
        return Some(shape);
    }
    // A loop can carry a later assignment back to an earlier use.
    walker.evaluator.forget_lookups();
    walker.tree(&template.program().main, Known::Subject)
}

struct Walker<'a, 'b> {
    evaluator: &'a mut Evaluator<'b>,
    definitions: Vec<&'a Template>,
    /// Variables that have more than one value, by their tree and slot.
    reassigned: HashSet<(*const Tree, usize)>,
}

struct Variables {
    tree: *const Tree,
    slots: HashMap<usize, Known>,
}

impl Variables {
    /// What the expression names, if it is the dot or a variable.
    fn bound<'a>(&'a self, expr: &Expr, dot: &'a Known) -> Option<&'a Known> {
        match &expr.kind {
            ExprKind::Dot => Some(dot),
            ExprKind::Variable(slot) => self.slots.get(slot),
            _ => None,
        }
    }
}

impl Walker<'_, '_> {
    fn tree(&mut self, tree: &Tree, dot: Known) -> Option<Shape> {
        let mut variables = Variables {
            tree,
            slots: HashMap::new(),
        };
        let dot = self.evaluator.bind(dot);
        self.assign(&mut variables, 0, &dot);
        self.nodes(&tree.body, &dot, &mut variables)
    }

    fn assign(&mut self, variables: &mut Variables, slot: usize, value: &Known) {
        let variable = (variables.tree, slot);
        if variables.slots.contains_key(&slot) {
            self.reassigned.insert(variable);
        }
        let value = match self.reassigned.contains(&variable) {
            true => self.evaluator.reassigned(variables.slots.get(&slot), value),
            false => value.clone(),
        };
        variables.slots.insert(slot, self.evaluator.bind(value));
    }

    fn nodes(&mut self, nodes: &[Node], dot: &Known, variables: &mut Variables) -> Option<Shape> {
        let mut shape = Shape::default();
        for node in nodes {
            shape.push(self.node(node, dot, variables)?);
        }
        Some(shape)
    }

    fn node(&mut self, node: &Node, dot: &Known, variables: &mut Variables) -> Option<Shape> {
        match node {
            Node::Text(text, _) => {
                self.evaluator.spend(text.len())?;
                Some(Shape::text(text.to_str_lossy()))
            }
            Node::Action(pipeline) => {
                let value = self.pipeline(pipeline, dot, variables)?;
                match pipeline.targets.is_empty() {
                    true => self.evaluator.print(&value),
                    false => Some(Shape::default()),
                }
            }
            Node::Choice {
                sets_dot,
                branches,
                otherwise,
            } => {
                let (mut conditions, mut shapes) = (Vec::new(), Vec::new());
                for (condition, body) in branches {
                    let value = self.pipeline(condition, dot, variables)?;
                    let truth = self.evaluator.truth(&value);
                    if truth == Some(false) {
                        continue;
                    }
                    let dot = match sets_dot {
                        true => &self.evaluator.bind(value.clone()),
                        false => dot,
                    };
                    shapes.push(self.nodes(body, dot, variables)?);
                    if truth == Some(true) {
                        return Some(self.evaluator.choice(&conditions, shapes));
                    }
                    conditions.push(value);
                }
                shapes.push(self.nodes(otherwise, dot, variables)?);
                Some(self.evaluator.choice(&conditions, shapes))
            }
            Node::Range {
                over,
                body,
                otherwise,
            } => {
                let items = [self.commands(over, dot, variables)?];
                let before = self.evaluator.foreign_choices();
                let outer = HashSet::<usize>::from_iter(variables.slots.keys().copied());
                let mut turn = |walker: &mut Self, (key, item): (Known, Known)| {
                    walker.evaluator.spend(outer.len())?;
                    // Each turn declares its variables anew.
                    variables.slots.retain(|slot, _| outer.contains(slot));
                    let item = walker.evaluator.bind(item);
                    for (slot, value) in over.targets.iter().rev().zip([&item, &key]) {
                        walker.assign(variables, *slot, value);
                    }
                    walker.nodes(body, &item, variables)
                };
                let any = self.evaluator.turns(&items[0]).into_iter();
                let mut turns = Option::<Vec<_>>::from_iter(any.map(|it| turn(self, it)))?;
                if let Some(each) = self.evaluator.entries(&items[0], before, &turns) {
                    turns = Option::from_iter(each.into_iter().map(|it| turn(self, it)))?;
                }
                let body = Shape::repeated(turns);
                let otherwise = self.nodes(otherwise, dot, variables)?;
                Some(
                    self.evaluator
                        .repetition(before, items.into(), vec![body, otherwise]),
                )
            }
            Node::Template { name, data, .. } => {
                let data = match data {
                    Some(pipeline) => self.pipeline(pipeline, dot, variables)?,
                    None => Known::Unknown,
                };
                let printed = self.include(name.as_bytes(), data)?;
                self.evaluator.print(&printed)
            }
            Node::Break | Node::Continue => Some(Shape::default()),
        }
    }

    fn include(&mut self, name: &[u8], dot: Known) -> Option<Known> {
        let mut templates = self.definitions.iter().copied();
        let tree = templates.find_map(|template| template.program().defined.get(name));
        self.follow(tree, dot)
    }

    /// For a computed name.
    fn include_any(&mut self, name: &Known, dot: &Known) -> Option<Known> {
        let templates = self.definitions.iter().copied();
        let defined = Vec::from_iter(templates.flat_map(|it| it.program().defined.keys()));
        self.evaluator.spend(defined.len())?;
        let may_be_meant = |it: &&Vec<u8>| name.may_be(&String::from_utf8_lossy(it));
        let names = BTreeSet::from_iter(defined.into_iter().filter(may_be_meant));
        if !self.evaluator.follows_pick_of(names.len()) {
            return Some(self.evaluator.lose_track());
        }
        let results = names.iter().map(|name| self.include(name, dot.clone()));
        let results = Option::<Vec<_>>::from_iter(results)?;
        self.evaluator.picked(&results)
    }

    /// For `tpl`.
    fn run(&mut self, text: &str, dot: &Known) -> Option<Known> {
        self.evaluator.spend(text.len())?;
        let inner = compile(text).ok();
        self.follow(inner.as_ref().map(|it| &it.program().main), dot.clone())
    }

    fn follow(&mut self, tree: Option<&Tree>, dot: Known) -> Option<Known> {
        let Some(tree) = tree.filter(|_| self.evaluator.enter()) else {
            return Some(self.evaluator.lose_track());
        };
        let shape = self.tree(tree, dot);
        self.evaluator.leave();
        shape.map(Known::text)
    }

    fn pipeline(
        &mut self,
        pipeline: &Pipeline,
        dot: &Known,
        variables: &mut Variables,
    ) -> Option<Known> {
        let value = self.commands(pipeline, dot, variables)?;
        for slot in &pipeline.targets {
            self.assign(variables, *slot, &value);
        }
        Some(value)
    }

    fn commands(
        &mut self,
        pipeline: &Pipeline,
        dot: &Known,
        variables: &mut Variables,
    ) -> Option<Known> {
        let mut piped = None;
        for command in &pipeline.commands {
            piped = Some(self.expr(command, piped, dot, variables)?);
        }
        piped
    }

    fn expr(
        &mut self,
        expr: &Expr,
        piped: Option<Known>,
        dot: &Known,
        variables: &mut Variables,
    ) -> Option<Known> {
        self.evaluator.spend(0)?;
        match &expr.kind {
            ExprKind::Constant(value) => Some(Known::Constant(value.clone())),
            ExprKind::Dot | ExprKind::Variable(_) => {
                let bound = variables.bound(expr, dot);
                Some(bound.map_or(Known::Unknown, |it| self.evaluator.read(it)))
            }
            ExprKind::Fields {
                receiver,
                names,
                args,
            } => {
                self.arguments(args, dot, variables)?;
                let receiver = self.expr(receiver, None, dot, variables)?;
                let field = |holder: Known, name: &str| self.evaluator.field(&holder, name);
                Some(names.iter().map(|field| &*field.name).fold(receiver, field))
            }
            ExprKind::Call { function, args } => {
                let holder = args.first().filter(|_| changes_a_map(function.name));
                let mut args = self.arguments(args, dot, variables)?;
                if let Some(bound) = holder.and_then(|it| variables.bound(it, dot)) {
                    args[0] = bound.clone();
                }
                args.extend(piped);
                match (function.name, &args[..]) {
                    ("include", [name, data]) => match name.as_str() {
                        Some(name) => self.include(name.as_bytes(), data.clone()),
                        None => self.include_any(name, data),
                    },
                    ("tpl", [text, data])
                        if let Some(text) = self.evaluator.inner_template(text) =>
                    {
                        self.run(text, data)
                    }
                    ("tpl", [Known::ChosenFromValues(all), data])
                        if let Some(texts) = all.snippets()
                            && self.evaluator.follows_pick_of(texts.len()) =>
                    {
                        let results = texts.iter().map(|text| self.run(text, data));
                        let results = Option::<Vec<_>>::from_iter(results)?;
                        self.evaluator.picked(&results)
                    }
                    ("tpl", _) => Some(self.evaluator.lose_track()),
                    (name, _) => self.evaluator.call(name, &args),
                }
            }
            ExprKind::Group(pipeline) => self.pipeline(pipeline, dot, variables),
            ExprKind::Invalid(_) => Some(Known::Unknown),
        }
    }

    fn arguments(
        &mut self,
        args: &[Expr],
        dot: &Known,
        variables: &mut Variables,
    ) -> Option<Vec<Known>> {
        args.iter()
            .map(|arg| self.expr(arg, None, dot, variables))
            .collect()
    }
}
