//! What a history needs of the cluster that it is played on.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::key::{Key, OWN_NAMESPACE};
use crate::step::{Fault, Propagation};

/// Texts go in and come out with `$ID`. Patching or deleting an absent object does nothing.
pub trait Cluster {
    /// What `$ID` stands for.
    fn id(&self) -> &str;
    fn get(&mut self, key: &Key) -> Result<Option<Value>>;
    /// The objects of a resource with a label, in one namespace or, where that is empty, in all.
    fn list(&mut self, collection: &Key, label: (&str, &str)) -> Result<Vec<Value>>;
    fn apply(&mut self, key: &Key, manager: &str, object: Value) -> Result<()>;
    fn patch(&mut self, key: &Key, patch: &Value) -> Result<()>;
    fn delete(&mut self, key: &Key, propagation: Propagation) -> Result<()>;
    fn inject(&mut self, fault: Fault) -> Result<()>;
    fn pause(&mut self, duration: Duration);
    /// How many operator processes there have been.
    fn starts(&self) -> usize;
    /// Since any fixed moment, on the scale of [`crate::GRACE`].
    fn elapsed(&self) -> Duration;
}

/// Approves the held deletions for which `wants` says so, given a config's name and the hold's
/// cause. Returns the names of those configs.
pub fn approve_holds(
    cluster: &mut impl Cluster,
    wants: impl Fn(&str, &str) -> bool,
) -> Result<Vec<String>> {
    const APPROVAL: &str = "nsconfig.io/approve-prune";
    let mut approved = Vec::new();
    let records = Key::new("configmaps", OWN_NAMESPACE, "");
    for config_map in cluster.list(&records, ("nsconfig.io/record", "true"))? {
        let text = config_map["data"]["record.json"]
            .as_str()
            .unwrap_or_default();
        let record: Value = serde_json::from_str(text)?;
        let (hold, metadata) = (&record["hold"], &config_map["metadata"]);
        let config = record["config"]
            .as_str()
            .and_then(|id| id.split_once("$ID-"));
        let (Some(token), Some((_, config))) = (hold["token"].as_str(), config) else {
            continue;
        };
        // A cause with a value is an object with one key.
        let with_value = hold["cause"]
            .as_object()
            .and_then(|cause| cause.keys().next());
        let cause = hold["cause"].as_str().or(with_value.map(String::as_str));
        if wants(config, cause.unwrap_or_default()) {
            let name = metadata["name"].as_str().unwrap_or_default();
            let patch = json!({"metadata": {"annotations": {APPROVAL: token}}});
            cluster.patch(&Key::new("configmaps", OWN_NAMESPACE, name), &patch)?;
            approved.push(config.to_owned());
        }
    }
    Ok(approved)
}
