//! Where the API server keeps a kind.

use nsconfig_api::ConfigKind;
use nsconfig_object::Name;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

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
        Self::new(&kind.api_version(), kind.plural(), false)
    }

    /// `None` where discovery must tell.
    pub fn of_subjects(kind: ConfigKind) -> Option<Self> {
        let (api_version, name) = kind.subject_type()?;
        Some(Self::new(
            api_version,
            &format!("{}s", name.to_lowercase()),
            false,
        ))
    }

    pub fn namespaces() -> Self {
        Self::new("v1", "namespaces", false)
    }

    pub fn identities() -> Self {
        Self::new("user.openshift.io/v1", "identities", false)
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

    /// One object. The namespace counts only for a namespaced resource.
    pub fn path(&self, namespace: &str, name: &str) -> Path {
        Path {
            resource: self.clone(),
            namespace: self.namespaced.then(|| namespace.into()),
            name: name.into(),
            subresource: None,
        }
    }

    /// The URL path of the objects in one namespace, or in all.
    pub fn collection(&self, namespace: Option<&str>) -> String {
        let root = api_root(&self.api_version);
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("{root}/namespaces/{}/{}", escape(namespace), self.plural),
            None => format!("{root}/{}", self.plural),
        }
    }
}

/// Where the API server keeps one object. It prints as the path of its URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    pub resource: Resource,
    pub namespace: Option<Name>,
    pub name: Name,
    pub subresource: Option<&'static str>,
}

impl Path {
    pub fn status(self) -> Self {
        Self {
            subresource: Some("status"),
            ..self
        }
    }

    pub fn collection(&self) -> String {
        self.resource.collection(self.namespace.as_deref())
    }
}

impl std::fmt::Display for Path {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.collection(), escape(&self.name))?;
        match self.subresource {
            Some(subresource) => write!(f, "/{subresource}"),
            None => Ok(()),
        }
    }
}

pub fn api_root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}
