//! Short ways to write configs, and to ask what the operator has done.

use nsconfig_testkit::kinds::{CONFIG_MAP, Kind, NAMESPACE_CONFIG, RESOURCE_CONFIG};
use nsconfig_testkit::{Audit, Sandbox, condition};
use serde_json::{Value, json};

pub const SETTINGS: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {size: small}}";

pub const COMPANION: &str =
    "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}-argo'}}";

pub const DENY_ALL: &str = "
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all}
spec: {podSelector: {}, policyTypes: [Ingress]}";

pub const VIEWERS: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: viewers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: Group, name: '{{ .Name }}'}]";

pub const CLUSTER_READER: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: '{{ .Name }}-reader'}
rules: [{apiGroups: [''], resources: [namespaces], resourceNames: ['{{ .Name }}'], verbs: [get]}]";

pub const CLAIM: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } }";

/// A ConfigMap's template. `metadata` and `data` are the insides of flow maps.
pub fn config_map(metadata: &str, data: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{ {metadata} }}, data: {{ {data} }} }}")
}

pub fn quota(pods: u32) -> String {
    format!(
        "{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: quota}}, spec: {{hard: {{pods: {pods}}} }} }}"
    )
}

/// A CRD in the group `$ID.example.com` whose objects may hold anything.
pub fn open_crd(kind: &str, versions: &[&str]) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions: Vec<Value> = versions.iter().map(|name| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": schema})).collect();
    let spec = json!({"group": "$ID.example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.$ID.example.com")}, "spec": spec}).to_string()
}

pub const TEAM: Kind = ("$ID.example.com/v1", "Team");

/// Serves the cluster-scoped [`TEAM`], with a status that has this schema, if any.
pub fn serve_teams(s: &Sandbox, status: Option<Value>) {
    let mut crd: Value = open_crd("Team", &["v1"]).parse().unwrap();
    crd["spec"]["scope"] = "Cluster".into();
    if let Some(status) = status {
        let version = &mut crd["spec"]["versions"][0];
        version["subresources"] = json!({"status": {}});
        version["schema"]["openAPIV3Schema"]["properties"] = json!({"status": status});
    }
    s.apply(&crd.to_string());
}

/// Makes or changes the Team `$ID-<name>`.
pub fn team(s: &Sandbox, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": format!("$ID-{name}")});
    s.apply(
        &json!({"apiVersion": TEAM.0, "kind": TEAM.1, "metadata": metadata, "spec": spec})
            .to_string(),
    )
}

/// The config `$ID-<name>`, which selects every [`TEAM`].
pub fn team_config(name: &str) -> Config {
    let subject = json!({"apiVersion": TEAM.0, "kind": TEAM.1});
    config(name)
        .of_kind(RESOURCE_CONFIG)
        .with("labelSelector", Value::Null)
        .with("subject", subject)
}

#[derive(Clone)]
pub struct Config {
    pub name: String,
    kind: Kind<'static>,
    labels: Value,
    spec: Value,
}

/// The config `$ID-<name>`, which selects the sandbox's namespaces that have the label `<name>: "on"`.
pub fn config(name: &str) -> Config {
    let spec =
        json!({"labelSelector": {"matchLabels": {"test": "$ID", name: "on"}}, "templates": []});
    Config {
        name: format!("$ID-{name}"),
        kind: NAMESPACE_CONFIG,
        labels: json!({}),
        spec,
    }
}

impl Config {
    pub fn of_kind(self, kind: Kind<'static>) -> Self {
        Self { kind, ..self }
    }

    pub fn labelled(mut self, key: &str, value: &str) -> Self {
        self.labels[key] = value.into();
        self
    }

    pub fn template(mut self, text: &str) -> Self {
        self.spec["templates"]
            .as_array_mut()
            .unwrap()
            .push(json!({"objectTemplate": text}));
        self
    }

    /// Sets a field of the last template.
    pub fn policy(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.spec["templates"]
            .as_array_mut()
            .unwrap()
            .last_mut()
            .unwrap()[field] = value.into();
        self
    }

    /// Sets a field of the spec, or with null removes it.
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.spec[field] = value.into();
        self.spec
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        self
    }

    pub fn text(&self) -> String {
        json!({"apiVersion": self.kind.0, "kind": self.kind.1, "metadata": {"name": self.name, "labels": self.labels}, "spec": self.spec}).to_string()
    }

    #[track_caller]
    pub fn apply(&self, s: &Sandbox) -> &Self {
        s.apply(&self.text());
        self
    }

    /// Applies it, waits until it is Ready, and returns its status.
    #[track_caller]
    pub fn enforce(&self, s: &Sandbox) -> Value {
        self.apply(s).ready(s)
    }

    #[track_caller]
    pub fn ready(&self, s: &Sandbox) -> Value {
        s.wait_ready(self.kind, &self.name)["status"].take()
    }

    /// Waits until its status is current and passes `test`.
    #[track_caller]
    pub fn status_when(&self, s: &Sandbox, test: impl Fn(&Value) -> bool) -> Value {
        s.wait_until(self.kind, &self.name, |config| {
            config["status"]["observedGeneration"] == config["metadata"]["generation"]
                && test(&config["status"])
        })["status"]
            .take()
    }

    /// Waits until it is Stalled for this reason, and returns the message.
    #[track_caller]
    pub fn stalled(&self, s: &Sandbox, reason: &str) -> String {
        let stalled = |status: &Value| condition(&json!({"status": status}), "Stalled").clone();
        let status = self.status_when(s, |status| {
            stalled(status)["status"] == "True" && stalled(status)["reason"] == reason
        });
        stalled(&status)["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn delete(&self, s: &Sandbox) {
        s.delete(self.kind, &self.name);
    }
}

/// Makes or relabels the namespace `$ID-<name>`, for just these configs to select.
#[track_caller]
pub fn tenant(s: &Sandbox, name: &str, configs: &[&str]) -> Value {
    let labels: Vec<_> = configs.iter().map(|config| (*config, "on")).collect();
    s.namespace(&format!("$ID-{name}"), &labels)
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap()
}

/// The roles in an object's marks.
pub fn roles(object: &Value) -> Vec<String> {
    let annotations = object["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    let marks = annotations.filter(|(name, _)| name.starts_with("nsconfig.io/claim-"));
    marks
        .map(|(_, mark)| {
            serde_json::from_str::<Value>(mark.as_str().unwrap()).unwrap()["role"]
                .as_str()
                .unwrap()
                .to_owned()
        })
        .collect()
}

/// Returns once the operator has deleted an object that became unwanted after this call. Whatever
/// else it meant to delete has gone by then.
#[track_caller]
pub fn wait_for_a_prune(s: &Sandbox) {
    tenant(s, "canary", &["canary"]);
    config("canary")
        .template(&config_map("name: canary", ""))
        .with("deletionGrace", "2s")
        .apply(s);
    s.wait_for(CONFIG_MAP, "$ID-canary/canary");
    tenant(s, "canary", &[]);
    s.wait_gone(CONFIG_MAP, "$ID-canary/canary");
}

/// The same for a config that is deleted after this call, which includes the grace period.
#[track_caller]
pub fn wait_for_a_clean_up(s: &Sandbox) {
    tenant(s, "canary", &["canary"]);
    config("canary")
        .template(&config_map("name: canary", ""))
        .enforce(s);
    s.wait_for(CONFIG_MAP, "$ID-canary/canary");
    config("canary").delete(s);
    s.wait_gone(CONFIG_MAP, "$ID-canary/canary");
}

/// What the operator has asked to delete, as `resource namespace/name`, but for canaries and its own records.
pub fn deletions(s: &Sandbox, audit: &Audit) -> Vec<String> {
    let is_stored_document = |name: &str| {
        [
            "revision-",
            "inventory-",
            "predecessor-",
            "namespaceconfig-",
        ]
        .iter()
        .any(|prefix| name.starts_with(prefix))
    };
    let entries = audit.writes().into_iter().filter(|entry| {
        entry.verb.starts_with("delete")
            && entry.name != "canary"
            && entry.namespace != s.expand("$ID-system")
            && !(entry.resource == "secrets" && is_stored_document(&entry.name))
    });
    let mut deleted: Vec<String> = entries
        .map(|entry| {
            format!("{} {}/{}", entry.resource, entry.namespace, entry.name).replace(s.id(), "$ID")
        })
        .collect();
    deleted.sort();
    deleted
}

#[track_caller]
pub fn assert_nothing_deleted(s: &Sandbox, audit: &Audit) {
    wait_for_a_prune(s);
    assert_eq!(deletions(s, audit), [""; 0]);
}

/// Gives the operator's account, or another in its namespace, these rules in one namespace or, with none, everywhere.
#[track_caller]
pub fn grant(s: &Sandbox, account: &str, name: &str, namespace: Option<&str>, rules: Value) {
    let (role, binding) = if namespace.is_some() {
        ("Role", "RoleBinding")
    } else {
        ("ClusterRole", "ClusterRoleBinding")
    };
    let (api_version, metadata) = (
        "rbac.authorization.k8s.io/v1",
        json!({"name": name, "namespace": namespace}),
    );
    s.apply(
        &json!({"apiVersion": api_version, "kind": role, "metadata": metadata, "rules": rules})
            .to_string(),
    );
    let subjects = json!([{"kind": "ServiceAccount", "name": account, "namespace": "$ID-system"}]);
    s.apply(&json!({"apiVersion": api_version, "kind": binding, "metadata": metadata, "roleRef": {"kind": role, "name": name}, "subjects": subjects}).to_string());
}

pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

pub const MANAGE: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];

/// A sandbox whose operator has only the rights that it needs for itself.
pub fn restricted_sandbox() -> Sandbox {
    let s = Sandbox::new().restricted();
    let own_crd = json!({"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "resourceNames": ["namespaceconfigs.redhatcop.redhat.io"], "verbs": ["get"]});
    let everywhere = json!([
        rule(
            "redhatcop.redhat.io",
            &["namespaceconfigs"],
            &["get", "list", "watch"]
        ),
        rule(
            "redhatcop.redhat.io",
            &["namespaceconfigs/status"],
            &["patch"]
        ),
        rule("", &["namespaces"], &["list", "watch"]),
        own_crd,
    ]);
    grant(&s, "operator", "$ID-base", None, everywhere);
    grant(
        &s,
        "operator",
        "base",
        Some("$ID-system"),
        json!([rule("", &["configmaps", "secrets", "events"], MANAGE)]),
    );
    s
}

/// The flags that tell `helm template` which server it renders for.
pub fn server_flags(s: &Sandbox) -> [String; 2] {
    let version = format!("--kube-version=1.{}.0", s.plane().minor_version());
    let policies = format!("--set=admissionPolicy.enabled={}", s.serves_policies());
    [version, policies]
}
