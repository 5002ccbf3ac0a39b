//! Where the API server keeps a kind.

use nsconfig_api::{ConfigKind, GROUP, VERSION};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::Name;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub api_version: Name,
    pub plural: Name,
    pub namespaced: bool,
}

impl Resource {
    pub fn new(api_version: &str, plural: &str, namespaced: bool) -> Self {
        Self {
            api_version: api_version.into(),
            plural: plural.into(),
            namespaced,
        }
    }

    pub fn of_configs(kind: ConfigKind) -> Self {
        Self::new(&format!("{GROUP}/{VERSION}"), kind.plural(), false)
    }

    pub fn of_subjects(kind: ConfigKind) -> Self {
        let (api_version, name) = kind.subject_type();
        Self::new(api_version, &format!("{}s", name.to_lowercase()), false)
    }

    pub fn identities() -> Self {
        Self::new(ConfigKind::User.subject_type().0, "identities", false)
    }

    pub fn crds() -> Self {
        Self::new(
            "apiextensions.k8s.io/v1",
            "customresourcedefinitions",
            false,
        )
    }

    pub fn in_version(&self, api_version: &str) -> Self {
        Self {
            api_version: api_version.into(),
            ..self.clone()
        }
    }

    /// An empty name gives the collection, and an empty namespace all of them.
    pub fn path(&self, namespace: &str, name: &str) -> String {
        let mut path = api_root(&self.api_version);
        if self.namespaced && !namespace.is_empty() {
            path += &format!("/namespaces/{}", escape(namespace));
        }
        path += &format!("/{}", self.plural);
        if !name.is_empty() {
            path += &format!("/{}", escape(name));
        }
        path
    }
}

pub fn api_root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}
