//! Runs a parsed template.

use crate::{
    Budget, Error, ErrorKind, Host, Result, Text, TextBuf, Value,
    budget::exceeded,
    format,
    functions::{Body, Call, Function},
    syntax::{self, Expr, ExprKind, Field, Node, Pipeline, Program, Span, Tree},
};

/// Parsing a byte for `tpl` costs about one step, and this much memory at worst.
const TREE_BYTES_PER_SOURCE_BYTE: usize = 32;

pub(crate) fn run(
    program: &Program,
    helpers: Option<&Program>,
    data: &Value,
    host: &dyn Host,
    budget: &mut Budget,
) -> Result<TextBuf> {
    let out = TextBuf::with_capacity(512);
    let mut machine = Machine {
        host,
        budget,
        stack: Vec::with_capacity(16),
        out,
        depth: 0,
    };
    let helpers = helpers.map(|program| Definitions {
        program,
        outer: None,
        is_helpers: true,
    });
    let definitions = Definitions {
        program,
        outer: helpers.as_ref(),
        is_helpers: false,
    };
    machine.tree(&program.main, &definitions, data)?;
    Ok(machine.out)
}

/// The named templates in reach: the text given to `tpl` adds to those of its caller.
struct Definitions<'a> {
    program: &'a Program,
    outer: Option<&'a Definitions<'a>>,
    is_helpers: bool,
}

impl Definitions<'_> {
    /// Also whether it is one of the helpers.
    fn find(&self, name: &Text) -> Option<(&Tree, bool)> {
        std::iter::successors(Some(self), |definitions| definitions.outer).find_map(|definitions| {
            let tree = definitions.program.defined.get(name.as_bytes())?;
            Some((tree, definitions.is_helpers))
        })
    }
}

#[derive(Clone, Copy)]
struct Frame<'a> {
    definitions: &'a Definitions<'a>,
    /// Where this template's variables start on the stack.
    base: usize,
    dot: &'a Value,
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

struct Machine<'a> {
    host: &'a dyn Host,
    budget: &'a mut Budget,
    /// Variables, and the arguments of calls in progress.
    stack: Vec<Value>,
    out: TextBuf,
    depth: usize,
}

impl Machine<'_> {
    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        let limit = self.budget.limits().depth;
        if self.depth > limit {
            return Err(exceeded("depth", limit, "nested calls and blocks"));
        }
        self.budget.step(1)
    }

    fn tree(&mut self, tree: &Tree, definitions: &Definitions, dot: &Value) -> Result<()> {
        self.budget.step(tree.slots)?;
        let base = self.stack.len();
        self.stack.push(dot.clone());
        self.stack.resize(base + tree.slots, Value::Nil);
        self.nodes(
            &tree.body,
            Frame {
                definitions,
                base,
                dot,
            },
        )?;
        self.stack.truncate(base);
        Ok(())
    }

    fn nodes(&mut self, nodes: &[Node], frame: Frame) -> Result<Flow> {
        self.descend()?;
        let mut flow = Flow::Next;
        for node in nodes {
            match node {
                Node::Text(text, _) if text.is_empty() => {}
                Node::Text(text, span) => self.write(text).map_err(|error| error.at(span))?,
                Node::Action(pipeline) => self.action(pipeline, frame)?,
                Node::Choice {
                    sets_dot,
                    branches,
                    otherwise,
                } => {
                    flow = self.choice(*sets_dot, branches, otherwise, frame)?;
                }
                Node::Range {
                    over,
                    body,
                    otherwise,
                } => {
                    flow = self
                        .range(over, body, otherwise, frame)
                        .map_err(|e| e.at(&over.span))?;
                }
                Node::Template { name, data, span } => self.template(name, data, span, frame)?,
                Node::Break => flow = Flow::Break,
                Node::Continue => flow = Flow::Continue,
            }
            if flow != Flow::Next {
                break;
            }
        }
        self.depth -= 1;
        Ok(flow)
    }

    fn write(&mut self, text: &TextBuf) -> Result<()> {
        format::refuse_missing(text)?;
        let limit = self.budget.limits().output_bytes;
        if self.out.len() + text.len() > limit {
            return Err(exceeded("output", limit, "bytes"));
        }
        self.budget.step(1)?;
        self.budget.allocate(text.footprint())?;
        self.out.push_text(text);
        Ok(())
    }

    fn action(&mut self, pipeline: &Pipeline, frame: Frame) -> Result<()> {
        let written = match &self.pipeline(pipeline, frame)? {
            _ if !pipeline.targets.is_empty() => Ok(()),
            Value::String(text) => self.write(text),
            value => format::printable(value, self.budget).and_then(|text| self.write(&text)),
        };
        written.map_err(|error| error.at(&pipeline.span))
    }

    fn choice(
        &mut self,
        sets_dot: bool,
        branches: &[(Pipeline, Vec<Node>)],
        otherwise: &[Node],
        frame: Frame,
    ) -> Result<Flow> {
        for (condition, body) in branches {
            let value = self.pipeline(condition, frame)?;
            if value.is_true() {
                let dot = if sets_dot { &value } else { frame.dot };
                return self
                    .nodes(body, Frame { dot, ..frame })
                    .map_err(|e| e.at(&condition.span));
            }
        }
        self.nodes(otherwise, frame)
    }

    fn range(
        &mut self,
        over: &Pipeline,
        body: &[Node],
        otherwise: &[Node],
        frame: Frame,
    ) -> Result<Flow> {
        let value = self.pipeline(over, frame)?;
        let entries;
        let turns: &mut dyn Iterator<Item = (Value, Value)> = match &value {
            Value::List(list) => &mut (0..).map(Value::Int).zip(list.iter().cloned()),
            Value::Map(map) => {
                entries = map.entries();
                &mut entries
                    .iter()
                    .map(|(key, item)| (key.clone().into(), item.clone()))
            }
            Value::Int(count) if over.targets.len() < 2 => {
                &mut (0..*count).map(|n| (Value::Nil, Value::Int(n)))
            }
            Value::Int64(count) if over.targets.len() < 2 => {
                &mut (0..*count).map(|n| (Value::Nil, Value::Int64(n)))
            }
            Value::Missing(_) | Value::Nil => &mut std::iter::empty(),
            other => {
                return Err(Error::execution(format!(
                    "cannot range over {}",
                    other.type_name()
                )));
            }
        };
        let mut is_empty = true;
        for (key, item) in turns {
            is_empty = false;
            if let [first, _] = over.targets[..] {
                self.stack[frame.base + first] = key;
            }
            if let Some(last) = over.targets.last() {
                self.stack[frame.base + last] = item.clone();
            }
            if self.nodes(
                body,
                Frame {
                    dot: &item,
                    ..frame
                },
            )? == Flow::Break
            {
                break;
            }
        }
        if !is_empty {
            return Ok(Flow::Next);
        }
        // In Go, a `break` in the `else` part ends this range and not the one around it.
        let flow = self.nodes(otherwise, frame)?;
        Ok(if flow == Flow::Break {
            Flow::Next
        } else {
            flow
        })
    }

    fn template(
        &mut self,
        name: &Text,
        data: &Option<Pipeline>,
        span: &Span,
        frame: Frame,
    ) -> Result<()> {
        let dot = match data {
            Some(pipeline) => self.pipeline(pipeline, frame)?,
            None => Value::Nil,
        };
        self.named(name, &dot, frame)
            .map_err(|error| error.at(span))
    }

    fn named(&mut self, name: &Text, dot: &Value, frame: Frame) -> Result<()> {
        self.budget.scan(name.len() * self.depth)?;
        let (tree, is_helper) = frame.definitions.find(name).ok_or_else(|| {
            Error::execution("no such template is defined").detail(format_args!("{name:?}"))
        })?;
        self.tree(tree, frame.definitions, dot)
            .map_err(|error| error.leaving(is_helper))
    }

    fn pipeline(&mut self, pipeline: &Pipeline, frame: Frame) -> Result<Value> {
        let mut piped = None;
        for command in &pipeline.commands {
            piped = Some(self.expr(command, piped, frame)?);
        }
        let value = piped.unwrap_or_default();
        for slot in &pipeline.targets {
            self.stack[frame.base + slot] = value.clone();
        }
        Ok(value)
    }

    fn expr(&mut self, expr: &Expr, piped: Option<Value>, frame: Frame) -> Result<Value> {
        let result = self.budget.step(1).and_then(|()| match &expr.kind {
            ExprKind::Constant(value) => Ok(value.clone()),
            ExprKind::Dot => Ok(frame.dot.clone()),
            ExprKind::Variable(slot) => Ok(self.stack[frame.base + slot].clone()),
            ExprKind::Fields {
                receiver,
                names,
                args,
            } => self.fields(receiver, names, args, piped, frame),
            ExprKind::Call { function, args } => self.call(function, args, piped, frame),
            ExprKind::Group(pipeline) => {
                self.descend()?;
                let value = self.pipeline(pipeline, frame);
                self.depth -= 1;
                value
            }
            ExprKind::Invalid(message) => Err(Error::execution(*message)),
        });
        result.map_err(|error| error.at(&expr.span))
    }

    /// Returns where they start on the stack.
    fn push_args(&mut self, args: &[Expr], piped: Option<Value>, frame: Frame) -> Result<usize> {
        let base = self.stack.len();
        for arg in args {
            let value = self.expr(arg, None, frame)?;
            self.stack.push(value);
        }
        self.stack.extend(piped);
        Ok(base)
    }

    fn fields(
        &mut self,
        receiver: &Expr,
        names: &[Field],
        args: &[Expr],
        piped: Option<Value>,
        frame: Frame,
    ) -> Result<Value> {
        let mut value = self.expr(receiver, None, frame)?;
        if value.is_nil() {
            return Ok(value);
        }
        let base = self.push_args(args, piped, frame)?;
        for (index, field) in names.iter().enumerate() {
            let args = if index + 1 == names.len() {
                &self.stack[base..]
            } else {
                &[]
            };
            match (
                select(&value, field, args, self.budget).map_err(|e| e.at(&field.span))?,
                &value,
            ) {
                (None, Value::Map(map)) => {
                    value = map.missing(&field.key, self.budget);
                    break;
                }
                (selected, _) => value = selected.unwrap_or_default(),
            }
        }
        self.stack.truncate(base);
        Ok(value)
    }

    fn call(
        &mut self,
        function: &Function,
        args: &[Expr],
        piped: Option<Value>,
        frame: Frame,
    ) -> Result<Value> {
        function.check_arity(args.len() + usize::from(piped.is_some()))?;
        if let Body::Until(decisive) = function.body {
            let mut value = Value::Nil;
            for arg in args {
                value = self.expr(arg, None, frame)?;
                if value.is_true() == decisive {
                    return Ok(value);
                }
            }
            return Ok(piped.unwrap_or(value));
        }
        let base = self.push_args(args, piped, frame)?;
        if function.name == "lookup" {
            forget_indirect_literals(args, &mut self.stack[base..]);
        }
        let mut call = Call {
            args: &self.stack[base..],
            budget: self.budget,
            host: self.host,
        };
        let result = match function.body {
            Body::Plain(body) | Body::Mutating(body) => function.apply(body, &mut call),
            _ => {
                let text = call
                    .text(0)
                    .map_err(|error| error.in_function(function.name))?
                    .clone();
                let dot = call.args[1].clone();
                self.capture(function, &text, &dot, frame)
            }
        };
        self.stack.truncate(base);
        result
    }

    /// Runs `include` or `tpl`.
    fn capture(
        &mut self,
        function: &Function,
        text: &Text,
        dot: &Value,
        frame: Frame,
    ) -> Result<Value> {
        self.descend()?;
        let outer = std::mem::take(&mut self.out);
        match function.body {
            Body::Tpl => self.tpl(text, dot, frame).map_err(Error::in_tpl)?,
            _ => self.named(text, dot, frame)?,
        }
        self.depth -= 1;
        Ok(std::mem::replace(&mut self.out, outer)
            .into_listing()
            .into())
    }

    fn tpl(&mut self, source: &Text, dot: &Value, frame: Frame) -> Result<()> {
        if !bstr::ByteSlice::contains_str(source.as_bytes(), "{{") {
            return self.write(source);
        }
        self.budget.step(source.len())?;
        self.budget
            .allocate(source.len() * TREE_BYTES_PER_SOURCE_BYTE)?;
        let program = syntax::parse(source, self.budget.limits())?;
        let definitions = Definitions {
            program: &program,
            outer: Some(frame.definitions),
            is_helpers: false,
        };
        self.tree(&program.main, &definitions, dot)
    }
}

/// Only a `""` in the call itself widens a lookup: not one that `default` or a variable hands on.
fn forget_indirect_literals(args: &[Expr], values: &mut [Value]) {
    for (index, value) in values.iter_mut().enumerate() {
        let is_direct = matches!(
            args.get(index),
            Some(Expr {
                kind: ExprKind::Constant(_),
                ..
            })
        );
        if !is_direct && matches!(value, Value::String(text) if text.is_empty()) {
            *value = "".into();
        }
    }
}

/// A field, a method's result or a map's entry; `None` for an absent key.
fn select(
    receiver: &Value,
    field: &Field,
    args: &[Value],
    budget: &mut Budget,
) -> Result<Option<Value>> {
    let name = &*field.name;
    budget.step(1)?;
    budget.scan(name.len())?;
    let no_such_field =
        || Error::execution(format!("{} has no field `{name}`", receiver.type_name()));
    let selected = match receiver {
        Value::Map(map) => map.get(name.as_bytes()),
        Value::Struct(value) => {
            let selected = match value.field(name) {
                Some(selected) => selected,
                None => {
                    let result = value.method(name, args).ok_or_else(|| {
                        let names = value
                            .field_names()
                            .iter()
                            .copied()
                            .chain(value.other_names());
                        no_such_field().suggest(".", name, names)
                    })?;
                    let result = result.map_err(|cause| {
                        Error::execution(format!("method `{name}` failed")).detail(cause)
                    })?;
                    budget.step(
                        args.iter()
                            .map(|arg| {
                                if let Value::String(text) = arg {
                                    text.len()
                                } else {
                                    1
                                }
                            })
                            .sum(),
                    )?;
                    return budget.pay_for(result).map(Some);
                }
            };
            Some(budget.pay_for(selected)?)
        }
        Value::Missing(key) => return Err(Error::missing_key(key)),
        Value::Nil | Value::NilPointer(_) => {
            return Err(Error::new(
                ErrorKind::Execution,
                format!("cannot read `{name}` of nil"),
            ));
        }
        _ => return Err(no_such_field()),
    };
    if !args.is_empty() {
        return Err(Error::execution(format!(
            "`{name}` is not a method but has arguments"
        )));
    }
    Ok(selected)
}
