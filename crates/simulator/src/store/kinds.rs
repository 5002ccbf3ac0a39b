//! The kinds that are served, and what the server does to each on a write.

use serde_json::{Value, json};

use super::fields::is_empty_map;

pub struct Served {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

const fn served(
    api_version: &'static str,
    kind: &'static str,
    plural: &'static str,
    namespaced: bool,
) -> Served {
    Served {
        api_version,
        kind,
        plural,
        namespaced,
    }
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const CONFIGS: &str = "redhatcop.redhat.io/v1alpha1";

pub static SERVED: [Served; 15] = [
    served("v1", "Namespace", "namespaces", false),
    served("v1", "ConfigMap", "configmaps", true),
    served("v1", "Secret", "secrets", true),
    served("v1", "Event", "events", true),
    served("v1", "ResourceQuota", "resourcequotas", true),
    served(
        "v1",
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
        true,
    ),
    served(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "networkpolicies",
        true,
    ),
    served(RBAC, "RoleBinding", "rolebindings", true),
    served(RBAC, "ClusterRole", "clusterroles", false),
    served(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
        false,
    ),
    served(CONFIGS, "NamespaceConfig", "namespaceconfigs", false),
    served(CONFIGS, "GroupConfig", "groupconfigs", false),
    served(CONFIGS, "UserConfig", "userconfigs", false),
    served(
        "nsconfig.io/v1alpha1",
        "ResourceConfig",
        "resourceconfigs",
        false,
    ),
    served("example.com/v1", "Team", "teams", false),
];

impl Served {
    pub fn find(plural: &str) -> Option<&'static Self> {
        SERVED.iter().find(|served| served.plural == plural)
    }

    pub fn group(&self) -> &'static str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    pub fn is_config(&self) -> bool {
        self.kind.ends_with("Config")
    }

    /// Defaults, and the server's own spelling. The same as for what is applied, so that both compare.
    pub fn normalize(&self, object: &mut Value) {
        match self.kind {
            "ResourceQuota" => {
                let limits = object
                    .pointer_mut("/spec/hard")
                    .and_then(Value::as_object_mut);
                for limit in limits.into_iter().flat_map(|limits| limits.values_mut()) {
                    if limit.is_number() {
                        *limit = limit.to_string().into();
                    }
                }
            }
            "RoleBinding" => {
                let subjects = object.get_mut("subjects").and_then(Value::as_array_mut);
                for subject in subjects.into_iter().flatten() {
                    subject["apiGroup"] = "rbac.authorization.k8s.io".into();
                }
            }
            _ => {}
        }
    }

    /// What the server adds and leaves out when it stores an object.
    pub fn finish(&self, object: &mut Value) {
        self.normalize(object);
        if self.kind == "Namespace" {
            object["metadata"]["labels"]["kubernetes.io/metadata.name"] =
                object["metadata"]["name"].clone();
        }
        if self.kind == "Secret" && object["type"].is_null() {
            object["type"] = "Opaque".into();
        }
        if self.is_config() && object["status"].is_null() {
            object["status"] = json!({"observedGeneration": -1});
        }
        for holder in ["", "/metadata"] {
            if let Some(fields) = object.pointer_mut(holder).and_then(Value::as_object_mut) {
                fields.retain(|_, value| {
                    !value.is_null() && !is_empty_map(value) && *value != json!([])
                });
            }
        }
    }

    /// The field at fault, and the problem in the real server's words.
    pub fn validate(
        &self,
        old: Option<&Value>,
        new: &Value,
    ) -> Result<(), (&'static str, &'static str)> {
        let keys = new["data"].as_object().into_iter().flatten();
        if keys.into_iter().any(|(key, _)| key.contains(' ')) {
            return Err((
                "data",
                "a valid config key must consist of alphanumeric characters",
            ));
        }
        match old {
            Some(old) if old["roleRef"] != new["roleRef"] => {
                Err(("roleRef", "cannot change roleRef"))
            }
            Some(old) if self.kind == "Secret" && old["type"] != new["type"] => {
                Err(("type", "field is immutable"))
            }
            _ => Ok(()),
        }
    }
}
