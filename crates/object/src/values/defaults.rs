//! The values that mean the same as an absent field, in Kubernetes' own kinds: defaults, and the
//! zero values that the server does not store. A row that is missing costs a dry run; a wrong one would hide drift.

use serde_json::{Map, Value, json};

const RBAC: &str = "rbac.authorization.k8s.io";

/// `parent` is the nearest field above `name`, and is empty at the top.
pub fn is_default(parent: &str, name: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => default_flag(parent, name) == Some(*flag),
        Value::Number(_) => default_number(parent, name).is_some_and(|number| *value == number),
        Value::String(text) => default_text(parent, name) == Some(text),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty() && may_be_empty(parent, name),
    }
}

fn default_flag(parent: &str, name: &str) -> Option<bool> {
    match (parent, name) {
        ("spec", "hostNetwork" | "hostPID" | "hostIPC" | "paused" | "suspend")
        | ("spec", "publishNotReadyAddresses")
        | ("containers" | "initContainers", "stdin" | "stdinOnce" | "tty")
        | ("volumeMounts" | "persistentVolumeClaim" | "nfs", "readOnly")
        | ("", "globalDefault" | "immutable") => Some(false),
        _ => None,
    }
}

fn default_number(parent: &str, name: &str) -> Option<i64> {
    let is_probe = matches!(parent, "livenessProbe" | "readinessProbe" | "startupProbe");
    match (parent, name) {
        (_, "initialDelaySeconds") if is_probe => Some(0),
        (_, "timeoutSeconds" | "successThreshold") if is_probe => Some(1),
        (_, "failureThreshold") if is_probe => Some(3),
        (_, "periodSeconds") if is_probe => Some(10),
        ("spec", "minReadySeconds") | ("rollingUpdate", "partition") | ("", "value") => Some(0),
        ("spec", "revisionHistoryLimit") => Some(10),
        ("spec", "terminationGracePeriodSeconds") => Some(30),
        ("spec", "progressDeadlineSeconds") => Some(600),
        ("configMap" | "secret" | "projected" | "downwardAPI", "defaultMode") => Some(0o644),
        ("serviceAccountToken", "expirationSeconds") => Some(3600),
        _ => None,
    }
}

fn default_text(parent: &str, name: &str) -> Option<&'static str> {
    match (parent, name) {
        ("env" | "tolerations", "value")
        | ("tolerations", "key" | "effect" | "operator")
        | ("volumeMounts", "subPath")
        | ("ports", "name")
        | ("subjects", "namespace")
        | ("emptyDir", "medium")
        | ("hostPath", "type")
        | ("", "description") => Some(""),
        ("", "type") => Some("Opaque"),
        ("roleRef", "apiGroup") => Some(RBAC),
        ("ports", "protocol") => Some("TCP"),
        ("fieldRef" | "volumeClaimTemplates", "apiVersion") => Some("v1"),
        ("resourceFieldRef", "divisor") => Some("0"),
        ("volumeClaimTemplates", "kind") => Some("PersistentVolumeClaim"),
        ("spec", "volumeMode") => Some("Filesystem"),
        ("spec", "dnsPolicy") => Some("ClusterFirst"),
        ("spec", "restartPolicy") => Some("Always"),
        ("spec", "schedulerName") => Some("default-scheduler"),
        ("httpGet", "scheme") => Some("HTTP"),
        ("containers" | "initContainers", "terminationMessagePath") => Some("/dev/termination-log"),
        ("containers" | "initContainers", "terminationMessagePolicy") => Some("File"),
        ("rules" | "resourceRules" | "excludeResourceRules", "scope") => Some("*"),
        ("matchConstraints" | "matchResources", "matchPolicy") => Some("Equivalent"),
        _ => None,
    }
}

/// Most empty maps mean something: `podSelector: {}` in a peer selects every pod.
fn may_be_empty(parent: &str, name: &str) -> bool {
    matches!(
        (parent, name),
        (_, "metadata" | "matchLabels" | "nodeSelector")
            | ("metadata", "labels" | "annotations")
            | ("endpoints", "conditions")
            | ("", "spec" | "data" | "binaryData" | "parameters")
            | (
                "spec",
                "podSelector" | "securityContext" | "hard" | "strategy"
            )
            | ("containers" | "initContainers", "resources")
            | ("resources", "limits" | "requests")
            | (
                "matchConstraints" | "matchResources",
                "namespaceSelector" | "objectSelector"
            )
    )
}

/// Fills in the defaults that depend on a field's neighbours, or takes them out.
pub fn settle_dependent(kind: &str, parent: &str, fields: &mut Map<String, Value>) {
    match (kind, parent) {
        ("NetworkPolicy", "spec") if !has_items(fields.get("policyTypes")) => {
            fields.insert("policyTypes".into(), policy_types(fields));
        }
        ("LimitRange", "limits") if fields.get("type") == Some(&json!("Container")) => {
            for (from, into) in [
                ("max", "default"),
                ("default", "defaultRequest"),
                ("min", "defaultRequest"),
            ] {
                fill(fields, from, into);
            }
        }
        (_, "subjects") => {
            let is_account = fields.get("kind") == Some(&json!("ServiceAccount"));
            let group = fields.get("apiGroup").and_then(Value::as_str);
            if group == Some("") || (group == Some(RBAC) && !is_account) {
                fields.remove("apiGroup");
            }
        }
        (_, "volumeClaimTemplates") => drop(fields.remove("status")),
        _ => {}
    }
}

fn has_items(list: Option<&Value>) -> bool {
    list.and_then(Value::as_array)
        .is_some_and(|items| !items.is_empty())
}

pub fn policy_types(spec: &Map<String, Value>) -> Value {
    if has_items(spec.get("egress")) {
        json!(["Ingress", "Egress"])
    } else {
        json!(["Ingress"])
    }
}

fn fill(fields: &mut Map<String, Value>, from: &str, into: &str) {
    let Some(Value::Object(amounts)) = fields.get(from).cloned() else {
        return;
    };
    if let Value::Object(present) = fields.entry(into).or_insert_with(|| json!({})) {
        for (resource, amount) in amounts {
            present.entry(resource).or_insert(amount);
        }
    }
}
