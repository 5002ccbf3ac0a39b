//! The kinds of config.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The API group of the three kinds that namespace-configuration-operator has too.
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
    #[serde(rename = "ResourceConfig")]
    Resource,
}

impl ConfigKind {
    pub const ALL: [Self; 4] = [Self::Namespace, Self::Group, Self::User, Self::Resource];

    pub fn group(self) -> &'static str {
        match self {
            Self::Resource => "nsconfig.io",
            Self::Namespace | Self::Group | Self::User => GROUP,
        }
    }

    pub fn api_version(self) -> String {
        format!("{}/{VERSION}", self.group())
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespace => "NamespaceConfig",
            Self::Group => "GroupConfig",
            Self::User => "UserConfig",
            Self::Resource => "ResourceConfig",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Namespace => "namespaceconfigs",
            Self::Group => "groupconfigs",
            Self::User => "userconfigs",
            Self::Resource => "resourceconfigs",
        }
    }

    /// By its name or its plural, in any case, as kubectl takes them.
    pub fn is_called(self, text: &str) -> bool {
        [self.name(), self.plural()]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(text))
    }

    pub fn crd_name(self) -> String {
        format!("{}.{}", self.plural(), self.group())
    }

    /// The `apiVersion` and `kind` of the subjects, unless the spec names them.
    pub fn subject_type(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Namespace => Some(("v1", "Namespace")),
            Self::Group => Some(("user.openshift.io/v1", "Group")),
            Self::User => Some(("user.openshift.io/v1", "User")),
            Self::Resource => None,
        }
    }

    /// The kind of `object`, where it is a config.
    pub fn of_config(object: &Value) -> Option<Self> {
        let (group, _) = object["apiVersion"].as_str()?.split_once('/')?;
        Self::ALL
            .into_iter()
            .find(|kind| group == kind.group() && object["kind"] == kind.name())
    }
}

impl fmt::Display for ConfigKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
