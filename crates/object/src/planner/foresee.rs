//! What a step would leave behind, worked out without a server.
//!
//! Field managers stand in for the schema. Defaults and the server's spelling of values are not known here.

use serde_json::{Value, json};

use super::step::{Action, Step};
use super::{client_side, keyed_lists};
use crate::fields::{
    FieldSet, content, difference, field, fold_string_data, spec_of, value_at, value_at_mut,
};
use crate::marks::{ManagedFields, Metadata};
use crate::names::{Name, ObjectKey};
use crate::observed::project;
use crate::values::{canonical, keep_spelling};

/// The UID of an object that is not in the cluster yet.
pub const PLANNED_UID: &str = "planned";
/// What a preview shows for a value that `generate` would make.
pub const GENERATED_PLACEHOLDER: &str = "<generated>";

impl Step {
    /// The object after this step. None where it is deleted.
    pub fn foresee(&self, live: Option<Value>) -> Option<Value> {
        match &self.action {
            Action::Delete { .. } => None,
            Action::Patch(patch) => live.map(|mut object| {
                merge_patch(&mut object, patch);
                object
            }),
            Action::Apply(applied) => {
                let object = live.unwrap_or_else(|| blank(applied));
                Some(apply(object, applied.clone(), &self.manager))
            }
        }
    }

    /// Whether `after`, from a dry run, differs from `live` in what this step sets, drops or comes to hold. Admission
    /// may change anything else with every write, as a webhook does that notes the time.
    pub fn changes(&self, live: &Value, after: &Value) -> bool {
        if let Action::Patch(patch) = &self.action {
            return differ_within(&spec_of(patch), live, after);
        }
        let held =
            |object: &Value| Metadata::of(object).fields_of(|entry| entry.manager == self.manager);
        // A value that only another manager holds would go with that manager, so taking it counts.
        let (mut old, new) = (project(&held(live), live), project(&held(after), after));
        if let Action::Apply(applied) = &self.action {
            take_stamps(&mut old, applied, &new);
        }
        old != new
    }

    /// A guess at what a dry run of a tentative step would show: all that it lacks are the server's defaults.
    pub fn seems_needless(&self, live: &Value) -> bool {
        let kind = &ObjectKey::of(live).kind;
        let spelled = |object: &Value| canonical(kind, content(object.clone()));
        let after = self.foresee(Some(live.clone())).unwrap_or_default();
        client_side::holds(&spelled(live), &spelled(&after))
    }
}

/// Gives `old` the annotations that admission has put in place of those that were applied.
fn take_stamps(old: &mut Value, applied: &Value, new: &Value) {
    for (name, old) in old.as_object_mut().into_iter().flatten() {
        let (applied, new) = (&applied[name], &new[name]);
        if name != "annotations" {
            take_stamps(old, applied, new);
            continue;
        }
        for (key, value) in old.as_object_mut().into_iter().flatten() {
            if applied[key].is_string() && new[key].is_string() && applied[key] != new[key] {
                *value = new[key].clone();
            }
        }
    }
}

/// Whether two objects differ in a field that a merge patch names.
fn differ_within(patch: &Value, a: &Value, b: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields
            .iter()
            .any(|(name, patch)| differ_within(patch, &a[name], &b[name])),
        _ => a != b,
    }
}

/// `live` once someone has applied `given`, as a GitOps tool does. What the earlier file had and this
/// one lacks goes. The applier is whoever holds one of the given fields, or else anyone but a controller.
pub fn as_applied_over(mut live: Value, mut given: Value) -> Value {
    const APPLIER: &str = "applier";
    const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
    let is_secret = ObjectKey::of(&live).kind.is_secret();
    if is_secret {
        fold_string_data(&mut given);
    }
    let mut managers = Metadata::of(&live).managed_fields;
    let is_controller = |entry: &ManagedFields| {
        let name = &entry.manager;
        name.starts_with("nsconfig")
            || name.ends_with("controller-manager")
            || ["cluster-policy-controller", "kube-apiserver"].contains(&name.as_str())
    };
    let fields = content(given.clone());
    let holds_one = |entry: &ManagedFields| {
        entry
            .fields
            .leaves(&fields)
            .iter()
            .any(|(path, _)| entry.fields.at(path).is_some())
    };
    let is_known = managers
        .iter()
        .any(|entry| !is_controller(entry) && holds_one(entry));
    let is_server_side = managers
        .iter()
        .any(|it| it.is_apply() && !is_controller(it) && holds_one(it));
    let last = live["metadata"]["annotations"][LAST_APPLIED]
        .as_str()
        .filter(|_| !is_server_side);
    let last = last.and_then(|text| serde_json::from_str::<Value>(text).ok());
    let kind = ObjectKey::of(&live).kind.clone();
    let by_client = last.filter(Value::is_object).map(|last| {
        // kubectl adds its annotation to the file, so the others' stay.
        let mut file = given.clone();
        let annotation = ["metadata", "annotations", LAST_APPLIED].map(field);
        put(
            &mut file,
            &annotation,
            value_at(&live, &annotation).unwrap_or_default(),
        );
        // A custom object's lists are always replaced.
        let schema = kind
            .is_built_in()
            .then(|| FieldSet::union(managers.iter().map(|it| &it.fields)));
        client_side::merge(&live, &last, &file, schema.as_ref())
    });
    for entry in &mut managers {
        if !is_controller(entry) && (!is_known || holds_one(entry)) {
            entry.manager = APPLIER.into();
            entry.operation = "Apply".into();
            entry.fields.remove(&[field("status")]);
        }
    }
    live["metadata"]["managedFields"] = json!(managers);
    let mut applied = apply(live.clone(), given, APPLIER);
    if let Some(mut merged) = by_client {
        merged["metadata"]["managedFields"] = applied["metadata"]["managedFields"].take();
        applied = merged;
    }
    keep_spelling(&kind, &live, &mut applied);
    applied
}

/// The JSON merge patch that turns `old` into `new`.
pub fn patch_between(old: &Value, new: &Value) -> Value {
    difference(old, new).unwrap_or_else(|| json!({}))
}

fn blank(applied: &Value) -> Value {
    let mut metadata = json!({"name": applied["metadata"]["name"], "uid": PLANNED_UID});
    if let Some(namespace) = applied["metadata"].get("namespace") {
        metadata["namespace"] = namespace.clone();
    }
    json!({"apiVersion": applied["apiVersion"], "kind": applied["kind"], "metadata": metadata})
}

fn merge_patch(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        return *target = patch.clone();
    };
    if !target.is_object() {
        *target = json!({});
    }
    for (name, change) in changes {
        match (change, &mut *target) {
            (Value::Null, Value::Object(fields)) => drop(fields.remove(name)),
            (change, target) => merge_patch(&mut target[name], change),
        }
    }
}

fn apply(mut object: Value, mut applied: Value, manager: &str) -> Value {
    let api_version = Name::new(applied["apiVersion"].as_str().unwrap_or_default());
    let mut identity = FieldSet::default();
    for name in ["apiVersion", "kind"] {
        identity.insert(&[field(name)]);
    }
    for name in ["name", "namespace", "uid", "resourceVersion"] {
        identity.insert(&[field("metadata"), field(name)]);
    }
    identity.erase(&mut applied, &FieldSet::default());

    let mut managers = Metadata::of(&object).managed_fields;
    let all = |managers: &[ManagedFields]| FieldSet::union(managers.iter().map(|m| &m.fields));
    let mut schema = all(&managers);
    keyed_lists::add_to(&mut schema, &ObjectKey::of(&object).kind, &object, &applied);
    let (mut ours, mut changed) = (FieldSet::default(), FieldSet::default());
    for (path, wanted) in schema.leaves(&applied) {
        ours.insert(&path);
        let is_granular = schema.at(&path).is_some_and(|set| !set.is_empty());
        let adds_nothing = is_granular && (*wanted == json!({}) || *wanted == json!([]));
        if !adds_nothing && value_at(&object, &path) != Some(wanted) {
            changed.insert(&path);
            put(&mut object, &path, wanted);
        }
    }
    let earlier: Vec<ManagedFields> = managers
        .extract_if(.., |entry| entry.manager == manager && entry.is_apply())
        .collect();
    for entry in &mut managers {
        entry.fields = entry.fields.minus(&changed);
    }
    managers.push(ManagedFields {
        manager: manager.to_owned(),
        operation: "Apply".into(),
        api_version,
        fields_type: "FieldsV1".into(),
        fields: ours,
        ..ManagedFields::default()
    });
    managers.retain(|entry| !entry.fields.is_empty());
    let mut kept = all(&managers);
    kept.add(&identity);
    // A field that nobody holds any part of goes with its defaults.
    all(&earlier).cut_outside(&kept).erase(&mut object, &kept);
    object["metadata"]["managedFields"] = json!(managers);
    object
}

fn put(holder: &mut Value, path: &[Name], value: &Value) {
    let Some((step, rest)) = path.split_first() else {
        return *holder = value.clone();
    };
    if let Some(name) = step.strip_prefix("f:") {
        if !holder.is_object() {
            *holder = json!({});
        }
        return put(&mut holder[name], rest, value);
    }
    if let Some(item) = value_at_mut(holder, &path[..1]) {
        return put(item, rest, value);
    }
    let mut item = serde_json::from_str(&step[2..]).unwrap_or_default();
    put(&mut item, rest, value);
    match holder {
        Value::Array(items) => items.push(item),
        _ => *holder = json!([item]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apply_merges_the_known_lists_of_an_object_that_has_no_managers() {
        let pod = |container: Value| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [container]}});
        let live = pod(
            json!({"name": "c", "image": "i", "args": ["x"], "env": [{"name": "A"}], "ports": [{"containerPort": 81}]}),
        );
        let applied = pod(
            json!({"name": "c", "args": ["y"], "env": [{"name": "B"}], "ports": [{"containerPort": 80}]}),
        );
        let merged = pod(
            json!({"name": "c", "image": "i", "args": ["y"], "env": [{"name": "A"}, {"name": "B"}], "ports": [{"containerPort": 81}, {"containerPort": 80}]}),
        );
        assert_eq!(apply(live, applied, "us")["spec"], merged["spec"]);
    }

    #[test]
    fn a_client_side_apply_keeps_the_defaults_that_its_creation_got() {
        let last = json!({"spec": {"kept": 1, "dropped": 1}}).to_string();
        let fields = json!({"f:spec": {".": {}, "f:kept": {}, "f:dropped": {}, "f:tier": {}}});
        let metadata = json!({
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": last},
            "managedFields": [{"manager": "kubectl", "operation": "Update", "fieldsV1": fields}],
        });
        let live =
            json!({"metadata": metadata, "spec": {"kept": 1, "dropped": 1, "tier": "small"}});
        let applied = as_applied_over(live, json!({"spec": {"kept": 2}}));
        assert_eq!(applied["spec"], json!({"kept": 2, "tier": "small"}));
    }

    #[test]
    fn a_client_side_apply_keeps_what_string_data_gave() {
        let last = json!({"stringData": {"a": "x", "b": "x"}}).to_string();
        let metadata =
            json!({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": last}});
        let live = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"a": "eA==", "b": "eA=="}});
        let applied = as_applied_over(live, json!({"stringData": {"a": "y"}}));
        assert_eq!(applied["data"], json!({"a": "eQ==", "b": "eA=="}));
    }

    #[test]
    fn an_annotation_that_admission_stamps_anew_is_no_change() {
        let with = |stamp: &str, own: &str| json!({"metadata": {"name": "a", "annotations": {"stamp": stamp, "own": own}}});
        let pair = crate::Pair::new(
            crate::ConfigId::new(nsconfig_api::ConfigKind::Namespace, "a"),
            "a".into(),
        );
        let step = Step::new(
            &pair,
            "us",
            Action::Apply(with("none", "x")),
            crate::Purpose::Repair,
        );
        let stored = |stamp, own| apply(json!({"metadata": {}}), with(stamp, own), "us");
        assert!(!step.changes(&stored("1", "x"), &stored("2", "x")));
        assert!(step.changes(&stored("1", "forged"), &stored("2", "x")));
    }

    #[test]
    fn an_apply_removes_only_what_its_manager_alone_held() {
        let entry = |manager: &str, fields: Value| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": fields}});
        let port = r#"k:{"port":80,"protocol":"TCP"}"#;
        let ours = json!({"f:dropped": {}, "f:shared": {}, "f:selector": {}, "f:ports": {port: {".": {}, "f:port": {}}}});
        let live = json!({
            "metadata": {"name": "a", "managedFields": [entry("us", ours), entry("them", json!({"f:shared": {}, "f:theirs": {}}))]},
            "spec": {"dropped": 1, "shared": 1, "theirs": 1, "selector": {"a": "1"}, "ports": [{"port": 80, "protocol": "TCP"}]},
        });
        let applied = json!({"metadata": {"name": "a"}, "spec": {"selector": {"b": "2"}, "ports": [{"port": 81}]}});
        assert_eq!(
            apply(live, applied, "us")["spec"],
            json!({"shared": 1, "theirs": 1, "selector": {"b": "2"}, "ports": [{"port": 81, "protocol": "TCP"}]})
        );
    }
}
