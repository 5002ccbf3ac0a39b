//! A law or a guarantee that did not hold.

use std::fmt;

use crate::history::config::ConfigName;
use crate::store::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Law {
    SameMeaning,
    Strangers,
    Preview,
    Forward,
    Busy,
    Ready,
    /// What must hold of every change, in any history.
    Guarantee,
}

/// One thing that a law demands. A shorter history fails in the same way where it breaks the same rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule(pub Law, pub &'static str);

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub rule: Rule,
    pub detail: String,
    pub config: Option<ConfigName>,
    pub object: Option<Address>,
}

impl Rule {
    pub fn broken(self, detail: impl Into<String>) -> Failure {
        Failure {
            rule: self,
            detail: detail.into(),
            config: None,
            object: None,
        }
    }

    /// `detail` goes on from the object's name.
    pub fn broken_at(self, object: &Address, detail: impl fmt::Display) -> Failure {
        Failure {
            object: Some(object.clone()),
            ..self.broken(format!("{object} {detail}"))
        }
    }
}

impl Failure {
    pub fn of(self, config: ConfigName) -> Self {
        Self {
            config: Some(config),
            ..self
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Law::SameMeaning => write!(f, "Same meaning: {}", self.1),
            law => write!(f, "{law:?}: {}", self.1),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.config {
            Some(config) => write!(f, "{config}: {}", self.detail),
            None => f.write_str(&self.detail),
        }
    }
}
