//! What a tenant does to objects that it may edit.

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::cluster::Cluster;
use crate::key::Key;

const MARK_PREFIX: &str = "nsconfig.io/";

pub fn marks(map: &Value) -> impl Iterator<Item = &String> {
    let names = map.as_object().into_iter().flat_map(Map::keys);
    names.filter(|name| name.starts_with(MARK_PREFIX))
}

pub fn strip_marks(cluster: &mut impl Cluster, key: &Key) -> Result<()> {
    let object = cluster.get(key)?.unwrap_or_default();
    let mut patch = drift(key);
    for map in ["labels", "annotations"] {
        for mark in marks(&object["metadata"][map]) {
            patch["metadata"][map][mark] = Value::Null;
        }
    }
    cluster.patch(key, &patch)
}

/// Applies what the operator applied, with other values, so that `managedFields` shows nothing.
pub fn edit_as_operator(cluster: &mut impl Cluster, key: &Key) -> Result<()> {
    let Some(mut object) = cluster.get(key)? else {
        return Ok(());
    };
    let entries = object["metadata"]["managedFields"].take();
    let managers = entries.as_array().into_iter().flatten();
    let mut managers = managers.filter_map(|entry| entry["manager"].as_str());
    let Some(manager) = managers.find(|manager| manager.starts_with("nsconfig/")) else {
        return Ok(());
    };
    // With its version, this is no write where the operator has written or deleted it since.
    let metadata = &object["metadata"];
    let kept = ["labels", "annotations", "resourceVersion", "uid"]
        .map(|field| (field, metadata[field].clone()));
    object["metadata"] = Value::from_iter(kept);
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    merge_patch(&mut object, &drift(key));
    cluster.apply(key, manager, object).ok();
    Ok(())
}

/// A JSON merge patch.
pub fn merge_patch(target: &mut Value, patch: &Value) {
    if patch.is_object() && !target.is_object() {
        *target = json!({});
    }
    let (Some(fields), Some(changes)) = (target.as_object_mut(), patch.as_object()) else {
        return target.clone_from(patch);
    };
    for (name, change) in changes {
        match change {
            Value::Null => drop(fields.remove(name)),
            _ => merge_patch(fields.entry(name).or_insert(Value::Null), change),
        }
    }
}

/// The annotations of a ConfigMap, with each mark under the name that it would have on another.
pub fn forge(annotations: &Value, from: &Key, to: &Key, id: &str) -> Result<Value> {
    let mut forged = Map::new();
    for name in marks(annotations).filter(|name| name.contains("/claim-")) {
        let mark: Value = serde_json::from_str(annotations[name].as_str().unwrap_or_default())?;
        let name_on = |key: &Key| {
            let sealed = json!([
                mark["config"],
                mark["subject"],
                "ConfigMap",
                key.namespace,
                key.name
            ]);
            let digest = Sha256::digest(sealed.to_string().replace("$ID", id));
            let hex: String = digest[..8]
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect();
            format!("{MARK_PREFIX}claim-{hex}")
        };
        ensure!(
            name_on(from) == *name,
            "marks are no longer named as the forger expects"
        );
        forged.insert(name_on(to), annotations[name].clone());
    }
    Ok(forged.into())
}

/// A merge patch that changes what the template set, or for `Exact` kinds adds to it.
pub fn drift(key: &Key) -> Value {
    match &*key.resource {
        "configmaps" if key.name == "settings" => json!({"data": {"from": "drift"}}),
        "configmaps" if key.name == "shared" => json!({"data": {"for": null}}),
        "configmaps" => json!({"data": {"size": "drift"}}),
        "secrets" => json!({"data": {"token": "ZHJpZnQ="}}),
        "resourcequotas" => json!({"spec": {"hard": {"pods": "999", "secrets": "999"}}}),
        "networkpolicies" => json!({"spec": {"ingress": [{}]}}),
        "rolebindings" => json!({"subjects": [{"kind": "Group", "name": "drift"}]}),
        "clusterroles" => json!({"rules": []}),
        "namespaces" => json!({"metadata": {"labels": {"guard": "drift"}}}),
        _ => json!({"metadata": {"annotations": {"note": "drift"}}}),
    }
}
