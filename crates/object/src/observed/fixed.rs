//! The facts that only some kinds have.

use serde_json::Value;

use crate::digest::Digest;
use crate::names::Kind;

/// What cannot change about an object, for the kinds where that bears on a decision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Fixed {
    #[default]
    Nothing,

    /// A Service has no cluster IP.
    Headless,
    /// A binding's role.
    Role(Digest),
}

impl Fixed {
    pub fn of(kind: &Kind, object: &Value) -> Self {
        let role = &object["roleRef"];
        if kind.is_binding() && role.is_object() {
            Self::Role(Digest::of(&[&role["kind"], &role["name"]]))
        } else if kind.group().is_empty() && object["spec"]["clusterIP"] == "None" {
            Self::Headless
        } else {
            Self::Nothing
        }
    }
}
