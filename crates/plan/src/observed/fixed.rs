//! The facts that only some kinds have.

use serde_json::Value;

use crate::{Digest, Kind, Metadata};

/// What cannot change about an object, for the kinds where that bears on a decision.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fixed {
    #[default]
    Nothing,
    /// A Namespace's creation, in Unix seconds.
    Created(i64),
    /// A Service has no cluster IP.
    Headless,
    /// A binding's role.
    Role(Digest),
}

impl Fixed {
    pub fn of(kind: &Kind, object: &Value, metadata: &Metadata) -> Self {
        match metadata.created() {
            Some(time) if kind.is_namespace() => Self::Created(time),
            _ if kind.is_binding() && object["roleRef"].is_object() => Self::Role(Digest::of(&[
                &object["roleRef"]["kind"],
                &object["roleRef"]["name"],
            ])),
            _ if kind.group().is_empty() && object["spec"]["clusterIP"] == "None" => Self::Headless,
            _ => Self::Nothing,
        }
    }
}
