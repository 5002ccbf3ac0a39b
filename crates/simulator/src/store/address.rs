//! Where an object is stored.

use std::fmt;

use serde_json::Value;

use super::kinds::Served;
use crate::product::Name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// Of a kind that is served.
    pub plural: &'static str,
    /// Empty for what is cluster-scoped.
    pub namespace: Name,
    pub name: Name,
}

impl Address {
    pub fn new(plural: &'static str, namespace: &str, name: &str) -> Self {
        Self {
            plural,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::new("namespaces", "", name)
    }

    pub fn of(object: &Value) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        Self::new(Served::of(object).plural, text("namespace"), text("name"))
    }

    pub fn served(&self) -> &'static Served {
        Served::find(self.plural).expect("an address names a kind that is served")
    }
}

/// As kubectl takes it.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.served().kind.to_lowercase(), self.name)?;
        match self.namespace.as_str() {
            "" => Ok(()),
            namespace => write!(f, " -n {namespace}"),
        }
    }
}
