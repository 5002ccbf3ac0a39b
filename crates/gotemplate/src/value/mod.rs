//! The values that a template sees, with the distinctions that Go's types make.

mod collections;
mod document;
mod json;
mod structs;

use std::{any::Any, fmt, sync::Arc};

pub(crate) use collections::Entries;
pub use collections::{List, Map};
pub use document::KeyWatch;
pub use structs::{JsonForm, Struct};

use crate::{Text, TextBuf};

/// Cheap to clone.
#[derive(Clone, Default)]
pub enum Value {
    /// What reading this absent key gave. It acts as nil, but cannot be printed.
    Missing(Text),
    #[default]
    Nil,
    /// A nil pointer of this type (`*v1.Time`). Prints as `<nil>`.
    NilPointer(&'static str),
    Bool(bool),
    /// Go's `int`.
    Int(i64),
    Int64(i64),
    Float(f64),
    String(Text),
    List(List),
    Map(Map),
    Struct(Arc<dyn Struct>),
}

impl Value {
    pub fn from_struct(value: impl Struct) -> Self {
        Self::Struct(Arc::new(value))
    }

    /// As `if` sees it.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Missing(_) | Self::Nil | Self::NilPointer(_) => false,
            Self::Bool(b) => *b,
            Self::Int(n) | Self::Int64(n) => *n != 0,
            Self::Float(x) => *x != 0.0,
            Self::String(text) => !text.is_empty(),
            Self::List(list) => !list.is_empty(),
            Self::Map(map) => !map.is_empty(),
            Self::Struct(_) => self.as_int() != Some(0),
        }
    }

    /// As `%T` prints it.
    pub fn type_name(&self) -> &str {
        match self {
            Self::Missing(_) | Self::Nil => "<nil>",
            Self::NilPointer(name) => name,
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Int64(_) => "int64",
            Self::Float(_) => "float64",
            Self::String(_) => "string",
            Self::List(list) => list.type_name(),
            Self::Map(map) => map.type_name(),
            Self::Struct(value) => value.type_name(),
        }
    }

    pub(crate) fn downcast<T: Struct>(&self) -> Option<&T> {
        match self {
            Self::Struct(value) => (&**value as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    /// An integer of any type.
    pub(crate) fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(n) | Self::Int64(n) => Some(*n),
            Self::Struct(value) => value.int(),
            _ => None,
        }
    }

    /// Nil itself, or a nil pointer, slice or map.
    pub(crate) fn equals_nil(&self) -> bool {
        match self {
            Self::Missing(_) | Self::Nil | Self::NilPointer(_) => true,
            Self::List(list) => list.is_nil(),
            Self::Map(map) => map.is_nil(),
            _ => false,
        }
    }

    pub(crate) fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Int64(_) | Self::Float(_))
    }

    pub(crate) fn is_nil(&self) -> bool {
        matches!(self, Self::Missing(_) | Self::Nil)
    }
}

/// Shows no contents of lists, maps and structs, which may be of any depth.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(key) => write!(f, "missing({key:?})"),
            Self::Bool(b) => b.fmt(f),
            Self::Int(n) | Self::Int64(n) => n.fmt(f),
            Self::Float(x) => x.fmt(f),
            Self::String(text) => text.fmt(f),
            other => f.write_str(other.type_name()),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(
    bool => Bool, f64 => Float, List => List, Map => Map,
    Text => String, TextBuf => String, &str => String, String => String
);
