//! The cluster before a history begins: its tenants, and what belongs to others.

use serde_json::{Value, json};

use super::Feature;
use crate::store::Address;
use crate::store::kinds::Served;
use crate::store::rights::TEAM;

/// No name is part of another, or of any other word in an object.
pub const TENANTS: [&str; 13] = [
    "apple", "berry", "cherry", "fig", "grape", "kiwi", "lemon", "mango", "olive", "peach", "plum",
    "quince", "yuzu",
];
/// Begins the name of whatever churn makes.
pub const PREVIEW: &str = "preview";
pub const HUB: &str = "hub";
/// No config selects this namespace.
pub const BANK: &str = "bank";
pub const REQUESTS: &str = "requests";
pub const LISTED_SECRETS: &str = r#"{"names": ["tls"]}"#;
/// In base64, as a Secret holds them.
pub const PINS: [&str; 2] = ["MTExMQ==", "MjIyMg=="];

pub struct SubjectKind {
    pub feature: Feature,
    pub plural: &'static str,
    pub config_plural: &'static str,
}

const fn kind(feature: Feature, plural: &'static str, config_plural: &'static str) -> SubjectKind {
    SubjectKind {
        feature,
        plural,
        config_plural,
    }
}

pub static SUBJECT_KINDS: [SubjectKind; 5] = [
    kind("NamespaceConfig", "namespaces", "namespaceconfigs"),
    kind("GroupConfig", "groups", "groupconfigs"),
    kind("UserConfig", "users", "userconfigs"),
    kind("ResourceConfig for Teams", "teams", "resourceconfigs"),
    kind("ResourceConfig for Requests", "requests", "resourceconfigs"),
];
pub static NAMESPACES: &SubjectKind = &SUBJECT_KINDS[0];

impl SubjectKind {
    pub fn served(&self) -> &'static Served {
        Served::find(self.plural).expect("every kind of subject is served")
    }

    pub fn address(&self, name: &str) -> Address {
        let namespace = if self.served().namespaced {
            REQUESTS
        } else {
            ""
        };
        Address::new(self.plural, namespace, name)
    }

    /// As its file has it.
    pub fn subject(&self, name: &str, env: &str) -> Value {
        let mut subject = object(&self.address(name), json!({}));
        subject["metadata"]["labels"] = json!({"member": "true", "env": env, "tenant": name});
        subject["metadata"]["annotations"] = json!({
            "group": format!("{name}-devs"),
            "plan": "paid",
            "private": "none",
            "secrets": LISTED_SECRETS,
            "copyFrom": HUB,
            "copyName": "source",
        });
        if self.served().has_generation {
            subject["spec"] = json!({"purpose": "shop"});
        }
        subject
    }
}

/// The first tenant is the canary, and the second follows it.
pub fn env_of(tenant: usize) -> &'static str {
    ["dev", "stage"].get(tenant).unwrap_or(&"prod")
}

pub fn object(address: &Address, mut fields: Value) -> Value {
    let served = address.served();
    fields["apiVersion"] = served.api_version.into();
    fields["kind"] = served.kind.into();
    fields["metadata"]["name"] = address.name.as_str().into();
    if served.namespaced {
        fields["metadata"]["namespace"] = address.namespace.as_str().into();
    }
    fields
}

pub fn source(token: &str) -> Value {
    let address = Address::new("secrets", HUB, "source");
    object(&address, json!({"data": {"token": token}}))
}

/// What a tenant's own ConfigMap says before a merge. Some are too large to be kept in a mark.
fn original(tenant: &str) -> String {
    format!("{tenant} wrote this. ").repeat(if TENANTS[2..4].contains(&tenant) {
        250
    } else {
        1
    })
}

/// What a namespace holds before any config has selected it.
fn furniture(namespace: &str) -> [Value; 2] {
    let settings = Address::new("configmaps", namespace, "existing");
    let account = Address::new("serviceaccounts", namespace, "default");
    [
        object(&settings, json!({"data": {"mode": original(namespace)}})),
        object(&account, json!({"imagePullSecrets": [{"name": "own"}]})),
    ]
}

/// Namespaces come first.
pub fn objects(tenants: usize, kinds: &[&SubjectKind], private_value: &str) -> Vec<Value> {
    let namespace = |name| object(&Address::of_namespace(name), json!({}));
    let binding = |namespace, name| {
        let role =
            json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"});
        let fields = json!({"roleRef": role, "subjects": [{"kind": "Group", "name": "trustees"}]});
        object(&Address::new("rolebindings", namespace, name), fields)
    };
    let mut objects = Vec::from([HUB, BANK, REQUESTS, TEAM].map(namespace));
    for (index, name) in TENANTS[..tenants].iter().enumerate() {
        let others = kinds.iter().filter(|kind| kind.plural != "namespaces");
        for kind in [&NAMESPACES].into_iter().chain(others) {
            let mut subject = kind.subject(name, env_of(index));
            subject["metadata"]["annotations"]["private"] = private_value.into();
            objects.push(subject);
            if kind.plural == "users" {
                let identity = json!({"providerName": "sso", "extra": {"site": "north"}, "user": {"name": name}});
                objects.push(object(&Address::new("identities", "", name), identity));
            }
        }
        objects.extend(furniture(name));
    }
    objects.extend(furniture(BANK));
    objects.extend([
        source(nsconfig_histories::TOKENS[0]),
        object(
            &Address::new("secrets", BANK, "private"),
            json!({"data": {"pin": private_value}}),
        ),
        binding(BANK, "admins"),
        binding(REQUESTS, "owners"),
    ]);
    objects
}
