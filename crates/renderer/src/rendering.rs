//! What a config's templates give.

use serde_json::Value;

use crate::diagnostic::Diagnostic;
use crate::output::Origin;
use crate::placement::TARGET_FIELD;

/// The part of a config that an object or an error comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Source {
    TargetNamespace,
    Template(usize),
}

impl Source {
    /// The field of the config that holds its template.
    pub fn field(self) -> String {
        match self {
            Self::TargetNamespace => TARGET_FIELD.to_owned(),
            Self::Template(index) => format!("spec.templates[{index}].objectTemplate"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rendered {
    pub source: Source,
    pub object: Value,
    /// Whether the template made or read a Secret, so that no value of the object may be shown.
    pub secret: bool,
    pub origin: Origins,
}

/// Who chose an object's identity. A bundle's own namespace counts as literal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origins {
    /// Of the name and the kind together.
    pub name: Origin,
    /// Whether stated or filled in. Literal for a cluster-scoped object.
    pub namespace: Origin,
}

/// A template gives all of its objects, or one error.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rendering {
    /// Each has an apiVersion, a kind, a name, and a namespace exactly when its kind is namespaced.
    pub objects: Vec<Rendered>,
    /// Objects of unknown kinds, as the template gave them.
    pub unplaced: Vec<Rendered>,
    pub errors: Vec<(Source, Diagnostic)>,
    /// They quote nothing of the subject, so that equal ones from many subjects can be shown once.
    pub warnings: Vec<String>,
}
