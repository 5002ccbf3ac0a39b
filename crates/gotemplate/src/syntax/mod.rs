//! Source text to a tree in which functions and variables are already resolved.

mod expression;
mod lex;
pub(crate) mod literal;
mod parse;

use std::{collections::HashMap, ops::Range};

pub(crate) use parse::parse;

use crate::{Text, Value, functions::Function};

pub type Span = Range<usize>;

pub struct Program {
    pub main: Tree,
    pub defined: HashMap<Vec<u8>, Tree>,
}

pub struct Tree {
    pub body: Vec<Node>,
    /// How many variables it has. Slot 0 is `$`.
    pub slots: usize,
}

pub enum Node {
    Text(Text, Span),
    /// Prints its value, unless it sets a variable.
    Action(Pipeline),
    /// `if` or `with`, and the `else if` or `else with` that follow.
    Choice {
        sets_dot: bool,
        branches: Vec<(Pipeline, Vec<Node>)>,
        otherwise: Vec<Node>,
    },
    Range {
        over: Pipeline,
        body: Vec<Node>,
        otherwise: Vec<Node>,
    },
    Template {
        name: Text,
        data: Option<Pipeline>,
        span: Span,
    },
    Break,
    Continue,
}

pub struct Pipeline {
    /// Slots that receive the value.
    pub targets: Vec<usize>,
    pub commands: Vec<Expr>,
    pub span: Span,
}

pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

pub enum ExprKind {
    Constant(Value),
    Dot,
    Variable(usize),
    /// `args` go to the last name, which must then be a method.
    Fields {
        receiver: Box<Expr>,
        names: Vec<Field>,
        args: Vec<Expr>,
    },
    Call {
        function: &'static Function,
        args: Vec<Expr>,
    },
    Group(Pipeline),
    /// A mistake that Go reports only if it is reached.
    Invalid(&'static str),
}

pub struct Field {
    pub name: Box<str>,
    /// The name again, ready to be a [`Value::Missing`].
    pub key: Text,
    pub span: Span,
}
