//! The kinds of config.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const GROUP: &str = "redhatcop.redhat.io";
pub const VERSION: &str = "v1alpha1";

/// A config's kind, named for the subjects that it selects.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub enum ConfigKind {
    #[serde(rename = "NamespaceConfig")]
    #[default]
    Namespace,
    #[serde(rename = "GroupConfig")]
    Group,
    #[serde(rename = "UserConfig")]
    User,
}

impl ConfigKind {
    pub const ALL: [Self; 3] = [Self::Namespace, Self::Group, Self::User];

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespace => "NamespaceConfig",
            Self::Group => "GroupConfig",
            Self::User => "UserConfig",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Namespace => "namespaceconfigs",
            Self::Group => "groupconfigs",
            Self::User => "userconfigs",
        }
    }

    pub fn crd_name(self) -> String {
        format!("{}.{GROUP}", self.plural())
    }

    /// The `apiVersion` and `kind` of the subjects.
    pub fn subject_type(self) -> (&'static str, &'static str) {
        match self {
            Self::Namespace => ("v1", "Namespace"),
            Self::Group => ("user.openshift.io/v1", "Group"),
            Self::User => ("user.openshift.io/v1", "User"),
        }
    }

    /// The kind of `object`, where it is a config.
    pub fn of_config(object: &Value) -> Option<Self> {
        let (group, _) = object["apiVersion"].as_str()?.split_once('/')?;
        Self::ALL
            .into_iter()
            .find(|kind| group == GROUP && object["kind"] == kind.name())
    }

    /// The kind of config that selects `object`, where it is a subject.
    pub fn of_subject(object: &Value) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| {
            let (api_version, name) = kind.subject_type();
            object["apiVersion"] == api_version && object["kind"] == name
        })
    }
}

impl fmt::Display for ConfigKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
