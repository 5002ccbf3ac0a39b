//! What an API server does with an object by its schema, with no server: defaults and validation.
//!
//! Kubernetes' own kinds have their schemas from k8s-openapi, and custom kinds from their CRDs.

mod built_in;
mod names;
mod schema;
mod validate;
mod violation;

use std::collections::BTreeMap;

use built_in::KUBERNETES_VERSION;
use nsconfig_api::Segment;
use schema::{KindSchema, Schema};
use serde::Deserialize;
use serde_json::Value;
use validate::Validator;
pub use violation::Violation;
use violation::closest;

/// How much of an object is at hand.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    /// It may be merged into one that exists, so nothing is required of it.
    Part,
}

/// Where a schema is from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Kubernetes,
    Crd,
}

#[derive(Default)]
pub struct Schemas {
    /// By group and kind, and then by served version.
    custom: BTreeMap<(String, String), BTreeMap<String, KindSchema>>,
}

impl Schemas {
    /// Takes note of `object` if it is a CRD. It replaces an earlier one for the same kind.
    pub fn learn(&mut self, object: &Value) {
        if type_of(object) != ("apiextensions.k8s.io/v1", "CustomResourceDefinition") {
            return;
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let spec = &object["spec"];
        let versions = spec["versions"].as_array().into_iter().flatten();
        let served = versions
            .filter(|version| version["served"] != false)
            .map(|version| {
                // A server refuses such a CRD, which validating the CRD itself shows.
                let root = Schema::deserialize(&version["schema"]["openAPIV3Schema"]);
                let schema = KindSchema {
                    root: root.unwrap_or_else(|_| Schema::anything()),
                    definitions: BTreeMap::new(),
                };
                (text(&version["name"]), schema)
            });
        let served = BTreeMap::from_iter(served);
        if !served.is_empty() {
            self.custom
                .insert((text(&spec["group"]), text(&spec["names"]["kind"])), served);
        }
    }

    /// Whether the kind needs a CRD that has not been given.
    pub fn lacks(&self, api_version: &str, kind: &str) -> bool {
        let group = group_of(api_version);
        // The group of a CRD has a dot in it.
        group.contains('.')
            && self.versions(group, kind).is_none()
            && built_in::kinds_of(group).next().is_none()
    }

    /// Fills in the defaults of the object's CRD.
    pub fn fill_defaults(&self, object: &mut Value) {
        let (api_version, kind) = type_of(object);
        let versions = self.versions(group_of(api_version), kind);
        if let Some(schema) = versions.and_then(|versions| versions.get(version_of(api_version))) {
            schema.root.fill_defaults(object);
        }
    }

    /// Drops the fields that the object's CRD does not have.
    pub fn prune(&self, object: &mut Value) {
        let (api_version, kind) = type_of(object);
        let versions = self.versions(group_of(api_version), kind);
        if let Some(schema) = versions.and_then(|versions| versions.get(version_of(api_version))) {
            schema.root.prune(object, true);
        }
    }

    /// An object of a kind that it [lacks](Self::lacks) is judged by its metadata alone.
    pub fn validate(&self, object: &Value, extent: Extent) -> Vec<Violation> {
        let (api_version, kind) = type_of(object);
        let group = group_of(api_version);
        let rule = names::rule_of(group, kind, self.versions(group, kind).is_some());
        let mut violations = self.validate_fields(object, extent);
        for violation in names::violations(&object["metadata"], rule) {
            if violations.iter().all(|known| known.path != violation.path) {
                violations.push(violation);
            }
        }
        violations
    }

    fn validate_fields(&self, object: &Value, extent: Extent) -> Vec<Violation> {
        let (api_version, kind) = type_of(object);
        let group = group_of(api_version);
        if let Some(versions) = self.versions(group, kind) {
            return match versions.get(version_of(api_version)) {
                Some(schema) => Validator::run(schema, Origin::Crd, extent, object),
                None => vec![Violation {
                    path: vec![Segment::Key("apiVersion".into())],
                    problem: "is not served by its CRD".into(),
                    suggestion: versions
                        .keys()
                        .next()
                        .map(|version| format!("{group}/{version}")),
                    may_be_newer: false,
                }],
            };
        }
        match built_in::schema(api_version, kind) {
            Some(schema) => Validator::run(schema, Origin::Kubernetes, extent, object),
            None if self.lacks(api_version, kind) => {
                let open = KindSchema {
                    root: Schema::anything(),
                    definitions: BTreeMap::new(),
                };
                Validator::run(&open, Origin::Crd, extent, object)
            }
            None => vec![unknown_type(group, kind)],
        }
    }

    fn versions(&self, group: &str, kind: &str) -> Option<&BTreeMap<String, KindSchema>> {
        self.custom.get(&(group.to_owned(), kind.to_owned()))
    }
}

/// For one of Kubernetes' groups that lacks the kind, or has it in other versions.
fn unknown_type(group: &str, kind: &str) -> Violation {
    let mut kinds = built_in::kinds_of(group).chain(built_in::kinds());
    let (field, suggestion) = match kinds.find(|(_, known)| *known == kind) {
        Some((api_version, _)) => ("apiVersion", Some(api_version.to_owned())),
        None => (
            "kind",
            closest(kind, built_in::kinds_of(group).map(|(_, kind)| kind)),
        ),
    };
    Violation {
        path: vec![Segment::Key(field.into())],
        problem: format!("is not known in Kubernetes {KUBERNETES_VERSION}"),
        suggestion,
        may_be_newer: true,
    }
}

fn type_of(object: &Value) -> (&str, &str) {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    (text("apiVersion"), text("kind"))
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

fn version_of(api_version: &str) -> &str {
    api_version.rsplit('/').next().unwrap_or_default()
}
