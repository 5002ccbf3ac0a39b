//! When a change reaches which subject. Doc comments here are the text of `kubectl explain`.

use std::time::Duration;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::scalars::{self, WaveSize};
use crate::selection::Selector;

/// Stages every change of what the config selects or renders.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Rollout {
    /// A subject is in the first wave that takes it. The rest follow last.
    pub waves: Vec<Wave>,
}

/// Subjects that get a change together. With neither selector nor size, all that are left.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Wave {
    /// Takes subjects by their labels.
    pub selector: Option<Selector>,
    /// Takes this many subjects, as a count or as a percentage of all, in a stable order.
    #[schemars(schema_with = "int_or_string")]
    pub size: Option<WaveSize>,
    /// How long the wave must stay well before the next begins, as 10m.
    #[serde(deserialize_with = "scalars::duration")]
    #[schemars(with = "Option<String>")]
    pub soak: Option<Duration>,
    /// When true, the wave waits for `nsconfig approve`.
    pub approval: bool,
    /// When true, the wave may take no subject, or only some that fail already. Otherwise the next then waits for `nsconfig approve`.
    pub optional: bool,
}

fn int_or_string(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true})
}

/// A subject for which nothing is written or deleted.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Suspension {
    /// The subject's name, or namespace/name where it has a namespace.
    pub name: String,
    /// When the suspension ends by itself, as 2030-01-01T00:00:00Z.
    #[serde(default, deserialize_with = "scalars::time")]
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
}
