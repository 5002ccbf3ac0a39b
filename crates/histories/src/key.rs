//! The objects that histories are about.

use std::fmt;

/// An `apiVersion` and a `kind`.
pub type Kind = (&'static str, &'static str);

pub const HUB: &str = "$ID-hub";
pub const OWN_NAMESPACE: &str = "$ID-system";

const RBAC: &str = "rbac.authorization.k8s.io/v1";
pub const CONFIG_KIND: Kind = ("redhatcop.redhat.io/v1alpha1", "NamespaceConfig");
pub const NAMESPACE: Kind = ("v1", "Namespace");
pub const CONFIG_MAP: Kind = ("v1", "ConfigMap");
pub const SECRET: Kind = ("v1", "Secret");
pub const RESOURCE_QUOTA: Kind = ("v1", "ResourceQuota");
pub const PERSISTENT_VOLUME_CLAIM: Kind = ("v1", "PersistentVolumeClaim");
pub const NETWORK_POLICY: Kind = ("networking.k8s.io/v1", "NetworkPolicy");
pub const ROLE_BINDING: Kind = (RBAC, "RoleBinding");
pub const CLUSTER_ROLE: Kind = (RBAC, "ClusterRole");

/// The kinds that are compared, each with its plural and the part of an object that counts.
pub const KINDS: [(Kind, &str, &str); 8] = [
    (NAMESPACE, "namespaces", "/metadata/labels/guard"),
    (CONFIG_MAP, "configmaps", "/data"),
    (SECRET, "secrets", "/data"),
    (RESOURCE_QUOTA, "resourcequotas", "/spec"),
    (NETWORK_POLICY, "networkpolicies", "/spec"),
    (ROLE_BINDING, "rolebindings", "/subjects"),
    (CLUSTER_ROLE, "clusterroles", "/rules"),
    (
        PERSISTENT_VOLUME_CLAIM,
        "persistentvolumeclaims",
        "/spec/accessModes",
    ),
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(resource: &str, namespace: &str, name: &str) -> Self {
        Self {
            resource: resource.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn namespace(name: &str) -> Self {
        Self::new("namespaces", "", name)
    }

    pub fn config(name: &str) -> Self {
        Self::new("namespaceconfigs", "", &format!("$ID-{name}"))
    }

    pub fn kind(&self) -> Kind {
        let known = KINDS
            .iter()
            .find(|(_, resource, _)| *resource == self.resource);
        known.map_or(CONFIG_KIND, |(kind, ..)| *kind)
    }

    pub fn is_retained(&self) -> bool {
        matches!(&*self.resource, "namespaces" | "persistentvolumeclaims") || self.name == "kept"
    }

    /// The namespace that it is, or is in.
    pub fn home(&self) -> &str {
        if self.resource == "namespaces" {
            &self.name
        } else {
            &self.namespace
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.resource, self.namespace, self.name)
    }
}
