//! The kinds that are served.

use serde_json::Value;

pub struct Served {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
    pub has_generation: bool,
    /// A pointer to what cannot be updated, and the real server's words for that.
    pub immutable: Option<(&'static str, &'static str)>,
}

const fn namespaced(api_version: &'static str, kind: &'static str, plural: &'static str) -> Served {
    Served {
        api_version,
        kind,
        plural,
        namespaced: true,
        has_generation: false,
        immutable: None,
    }
}

const fn global(api_version: &'static str, kind: &'static str, plural: &'static str) -> Served {
    Served {
        namespaced: false,
        ..namespaced(api_version, kind, plural)
    }
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const CONFIGS: &str = "redhatcop.redhat.io/v1alpha1";
const OPENSHIFT: &str = "user.openshift.io/v1";
const CUSTOM: &str = "example.com/v1";
const IMMUTABLE: &str = "field is immutable";
const FIXED_ROLE: &str = "cannot change roleRef";

#[rustfmt::skip]
pub static SERVED: &[Served] = &[
    global("v1", "Namespace", "namespaces"),
    namespaced("v1", "ConfigMap", "configmaps"),
    namespaced("v1", "Secret", "secrets").fixing("/type", IMMUTABLE),
    namespaced("v1", "ServiceAccount", "serviceaccounts"),
    namespaced("v1", "Event", "events"),
    namespaced("v1", "ResourceQuota", "resourcequotas"),
    namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims").fixing("/spec/storageClassName", IMMUTABLE),
    namespaced("apps/v1", "Deployment", "deployments").with_generation(),
    namespaced("batch/v1", "Job", "jobs").with_generation().fixing("/spec/template", IMMUTABLE),
    namespaced("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"),
    namespaced(RBAC, "Role", "roles"),
    namespaced(RBAC, "RoleBinding", "rolebindings").fixing("/roleRef", FIXED_ROLE),
    global(RBAC, "ClusterRole", "clusterroles"),
    global(RBAC, "ClusterRoleBinding", "clusterrolebindings").fixing("/roleRef", FIXED_ROLE),
    global("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions"),
    global(CONFIGS, "NamespaceConfig", "namespaceconfigs").with_generation(),
    global(CONFIGS, "GroupConfig", "groupconfigs").with_generation(),
    global(CONFIGS, "UserConfig", "userconfigs").with_generation(),
    global("nsconfig.io/v1alpha1", "ResourceConfig", "resourceconfigs").with_generation(),
    global(OPENSHIFT, "Group", "groups"),
    global(OPENSHIFT, "User", "users"),
    global(OPENSHIFT, "Identity", "identities"),
    global(CUSTOM, "Team", "teams").with_generation(),
    namespaced(CUSTOM, "Request", "requests").with_generation(),
    namespaced(CUSTOM, "Database", "databases").with_generation().fixing("/spec/engine", "failed rule: self == oldSelf"),
    namespaced(CUSTOM, "Release", "releases").with_generation(),
];

impl Served {
    const fn with_generation(self) -> Self {
        Self {
            has_generation: true,
            ..self
        }
    }

    const fn fixing(self, pointer: &'static str, problem: &'static str) -> Self {
        Self {
            immutable: Some((pointer, problem)),
            ..self
        }
    }

    pub fn find(plural: &str) -> Option<&'static Self> {
        SERVED.iter().find(|served| served.plural == plural)
    }

    /// Of an object, or of anything else that has a `kind`.
    pub fn of(object: &Value) -> &'static Self {
        let served = SERVED.iter().find(|served| object["kind"] == served.kind);
        served.expect("histories use only kinds that are served")
    }

    pub fn group(&self) -> &'static str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    pub fn is_config(&self) -> bool {
        self.kind.ends_with("Config")
    }
}
