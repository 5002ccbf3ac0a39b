//! The objects that configs render.

use serde_json::{Value, json};

use super::Feature;
use super::holes::{DEFAULT_IS_ABSENT, Guard, IS_FAVOURED, SOURCE_EXISTS};
use super::world::{BANK, HUB, PINS};
use crate::store::rights::TEAM;

pub struct Blueprint {
    /// Also the template's name.
    pub feature: Feature,
    /// Against the other blueprints.
    pub weight: u32,
    /// The one resource of subjects that it can be rendered for, if any.
    pub only_for: Option<&'static str>,
    pub plural: &'static str,
    /// Empty where the config decides.
    pub namespace: &'static str,
    pub name: &'static str,
    /// In two variants, between which an edit changes. `<version>` is the config's.
    pub body: fn(bool) -> Value,
    /// A merge patch that changes a stated value.
    pub drift: fn() -> Value,
    /// The template's fields that it cannot do without.
    pub fields: fn() -> Value,
    pub guard: Option<&'static Guard>,
    /// Whether an annotation shows the config's version, so that every new version changes it.
    pub is_stamped: bool,
    /// What `readyWhen` looks at.
    pub sign_of_health: &'static str,
}

const CONFIG_MAP: Blueprint = Blueprint {
    feature: "settings",
    weight: 5,
    only_for: None,
    plural: "configmaps",
    namespace: "",
    name: "settings-<name>",
    body: |is_varied| json!({"data": {"mode": pick(is_varied, "small", "large")}}),
    drift: || json!({"data": {"mode": "drift"}}),
    fields: || json!({}),
    guard: None,
    is_stamped: true,
    sign_of_health: "metadata.uid",
};

const BINDING: Blueprint = Blueprint {
    feature: "binding",
    plural: "rolebindings",
    name: "admins",
    body: |is_varied| binding(pick(is_varied, "edit", "view"), group("<group>")),
    drift: || json!({"subjects": group("drift")}),
    ..CONFIG_MAP
};

const SECRET: Blueprint = Blueprint {
    feature: "copied secret",
    plural: "secrets",
    name: "copy-<name>",
    body: |_| json!({"data": {"token": "<token>"}}),
    drift: || json!({"data": {"token": "ZHJpZnQ="}}),
    ..CONFIG_MAP
};

const JOB: Blueprint = Blueprint {
    feature: "job",
    weight: 8,
    plural: "jobs",
    name: "seed-<name>",
    body: |_| json!({"spec": {"template": pod()}}),
    drift: drift_label,
    fields: || json!({"recreate": true}),
    sign_of_health: "status.succeeded",
    ..CONFIG_MAP
};

const RELEASE: Blueprint = Blueprint {
    feature: "release",
    weight: 10,
    plural: "releases",
    name: "release-<name>",
    body: |_| json!({"spec": {"chart": "app:<version>", "size": "small"}}),
    drift: || json!({"spec": {"size": "drift"}}),
    sign_of_health: "status.address",
    ..CONFIG_MAP
};

pub static BLUEPRINTS: &[Blueprint] = &[
    CONFIG_MAP,
    Blueprint {
        feature: "merged settings",
        weight: 8,
        name: "existing",
        ..CONFIG_MAP
    },
    Blueprint {
        feature: "default where absent",
        weight: 1,
        namespace: HUB,
        name: "default-<name>",
        guard: Some(&DEFAULT_IS_ABSENT),
        is_stamped: false,
        ..CONFIG_MAP
    },
    Blueprint {
        feature: "tier",
        weight: 15,
        only_for: Some("teams"),
        name: "tier-<name>",
        body: |_| json!({"data": {"mode": "<tier>"}}),
        ..CONFIG_MAP
    },
    Blueprint {
        feature: "secret as a key",
        name: "index-<name>",
        body: |_| json!({"data": {"mode": "on", "<token>": "known"}}),
        guard: Some(&SOURCE_EXISTS),
        ..CONFIG_MAP
    },
    Blueprint {
        feature: "quota",
        plural: "resourcequotas",
        name: "quota",
        body: |is_varied| json!({"spec": {"hard": {"pods": pick(is_varied, 10, 50)}}}),
        drift: || json!({"spec": {"hard": {"pods": "999"}}}),
        is_stamped: false,
        ..CONFIG_MAP
    },
    Blueprint {
        feature: "policy",
        plural: "networkpolicies",
        name: "deny-all",
        body: |is_varied| {
            let types = pick(is_varied, json!(["Ingress"]), json!(["Ingress", "Egress"]));
            json!({"spec": {"podSelector": {}, "policyTypes": types}})
        },
        drift: || json!({"spec": {"policyTypes": ["Egress"]}}),
        is_stamped: false,
        ..CONFIG_MAP
    },
    BINDING,
    Blueprint {
        feature: "named binding",
        name: "<name>",
        guard: Some(&IS_FAVOURED),
        ..BINDING
    },
    Blueprint {
        feature: "cluster binding",
        plural: "clusterrolebindings",
        name: "reader-<name>",
        body: |is_varied| binding("view", group(pick(is_varied, "<group>", "auditors"))),
        ..BINDING
    },
    Blueprint {
        feature: "aggregate",
        namespace: HUB,
        name: "members",
        body: |_| binding("view", "<all groups>".into()),
        fields: || json!({"scope": "Config"}),
        ..BINDING
    },
    Blueprint {
        feature: "report",
        namespace: TEAM,
        name: "report",
        body: |_| json!({"data": {"mode": "full", "notes": "<all private notes>"}}),
        fields: || json!({"scope": "Config"}),
        ..CONFIG_MAP
    },
    Blueprint {
        feature: "role",
        plural: "roles",
        name: "secrets-<name>",
        body: |_| json!({"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": "<listed secrets>"}]}),
        drift: || json!({"rules": null}),
        ..CONFIG_MAP
    },
    Blueprint {
        feature: "account",
        plural: "serviceaccounts",
        name: "robot-<name>",
        body: |is_varied| json!({"automountServiceAccountToken": is_varied}),
        drift: drift_label,
        ..CONFIG_MAP
    },
    Blueprint {
        feature: "pull secret",
        plural: "serviceaccounts",
        name: "default",
        body: |_| json!({"imagePullSecrets": [{"name": "registry"}]}),
        drift: || json!({"imagePullSecrets": [{"name": "own"}]}),
        is_stamped: false,
        ..CONFIG_MAP
    },
    Blueprint {
        guard: Some(&SOURCE_EXISTS),
        ..SECRET
    },
    Blueprint {
        feature: "requested secret",
        name: "requested-<name>",
        body: |_| json!({"data": "<requested data>"}),
        ..SECRET
    },
    Blueprint {
        feature: "guessed secret",
        weight: 2,
        namespace: BANK,
        name: "private",
        body: |_| json!({"data": {"pin": PINS[0]}}),
        drift: drift_label,
        is_stamped: false,
        ..SECRET
    },
    Blueprint {
        feature: "password",
        name: "password-<name>",
        body: |is_varied| json!({"type": pick(is_varied, "Opaque", "example.com/login")}),
        drift: drift_label,
        fields: || json!({"recreate": true, "generate": {"password": {"length": 16, "charset": "abcdef"}}}),
        ..SECRET
    },
    Blueprint {
        feature: "volume",
        plural: "persistentvolumeclaims",
        name: "data-<name>",
        body: |is_varied| {
            let class = pick(is_varied, json!("standard"), Value::Null);
            json!({"spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": class}})
        },
        drift: drift_label,
        ..CONFIG_MAP
    },
    Blueprint {
        feature: "deployment",
        plural: "deployments",
        name: "server-<name>",
        body: |is_varied| {
            let mut spec = json!({"template": pod()});
            spec["template"]["spec"]["hostNetwork"] = false.into();
            if is_varied {
                spec["strategy"] = json!({"type": "Recreate"});
            }
            json!({"spec": spec})
        },
        drift: || json!({"spec": {"template": {"spec": {"hostNetwork": true}}}}),
        sign_of_health: "status.readyReplicas",
        ..RELEASE
    },
    JOB,
    Blueprint {
        feature: "expiring job",
        name: "migrate-<name>",
        body: |_| json!({"spec": {"template": pod(), "ttlSecondsAfterFinished": 12}}),
        ..JOB
    },
    RELEASE,
    Blueprint {
        feature: "database",
        plural: "databases",
        name: "db-<name>",
        body: |is_varied| {
            let engine = pick(is_varied, "postgres", "mysql");
            json!({"spec": {"engine": engine, "image": "db:<version>", "size": "small"}})
        },
        fields: || json!({"recreate": true}),
        ..RELEASE
    },
    Blueprint {
        feature: "database client",
        only_for: Some("namespaces"),
        name: "client-<name>",
        body: |_| json!({"data": {"mode": "direct", "address": "<database address>"}}),
        fields: || json!({"after": ["database"]}),
        ..CONFIG_MAP
    },
];

impl Blueprint {
    /// Whether a controller tells its health in its status.
    pub fn is_workload(&self) -> bool {
        self.sign_of_health.starts_with("status")
    }
}

pub fn named(feature: &str) -> &'static Blueprint {
    let found = BLUEPRINTS.iter().find(|it| it.feature == feature);
    found.expect("a blueprint of that name")
}

fn pick<T>(is_varied: bool, usual: T, varied: T) -> T {
    if is_varied { varied } else { usual }
}

fn group(name: &str) -> Value {
    json!([{"kind": "Group", "name": name}])
}

fn binding(role: &str, subjects: Value) -> Value {
    let role =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
    json!({"roleRef": role, "subjects": subjects})
}

fn pod() -> Value {
    json!({"spec": {"containers": [{"name": "app", "image": "app:<version>"}]}})
}

/// Every rendered object has this label.
fn drift_label() -> Value {
    json!({"metadata": {"labels": {"app": "drift"}}})
}
