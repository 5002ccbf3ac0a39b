//! What a template runs on.

use std::cell::OnceCell;

use nsconfig_api::Subject;
use nsconfig_gotemplate::{Limits, Value as GoValue};
use serde_json::Value;

use crate::limits::{aggregate_limits, engine_limits};

/// What a template is compiled for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    ForSubject,
    ForConfig,
    Readiness,
}

impl Role {
    pub(crate) fn limits(self) -> Limits {
        match self {
            Self::ForConfig => aggregate_limits(),
            Self::ForSubject | Self::Readiness => engine_limits(),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Subject(&'a Subject),
    /// In order of name.
    Subjects(&'a [&'a Subject]),
    /// A live object for `readyWhen`, and its subject's own values, if that has any.
    Object(&'a Value, Option<&'a Value>),
}

/// The input as the engines see it, built once for all templates of a config.
pub(crate) struct Context<'a> {
    pub input: Input<'a>,
    pub marks_name: bool,
    pub go: OnceCell<GoValue>,
    pub jinja: OnceCell<minijinja::Value>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(input: Input<'a>) -> Self {
        Self {
            input,
            marks_name: true,
            go: OnceCell::new(),
            jinja: OnceCell::new(),
        }
    }

    pub(crate) fn with_unmarked_names(&self) -> Self {
        Self {
            marks_name: false,
            ..Self::new(self.input)
        }
    }

    pub(crate) fn subjects(&self) -> &[&'a Subject] {
        match &self.input {
            Input::Subject(subject) => std::slice::from_ref(subject),
            Input::Subjects(subjects) => subjects,
            Input::Object(..) => &[],
        }
    }

    /// Those that take the place of the config's.
    pub(crate) fn own_values(&self) -> Option<&'a Value> {
        match self.input {
            Input::Subject(subject) => subject.values.as_deref(),
            Input::Subjects(_) => None,
            Input::Object(_, values) => values,
        }
    }
}
