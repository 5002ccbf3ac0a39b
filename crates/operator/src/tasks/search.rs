//! The search for objects that were written under a cluster-wide watch, once there is none.

use nsconfig_plan::Name;

use crate::cluster::{Cluster, Resource};
use crate::watches::marked;

/// The namespaces that hold marked objects, or may. Those that we may not look into are left out.
pub async fn occupied(cluster: &Cluster, resource: &Resource, namespaces: Vec<Name>) -> Vec<Name> {
    let mut occupied = Vec::new();
    for namespace in namespaces {
        let selection = marked(resource, Some(&namespace));
        let may_hold_any = match cluster.list(&selection).next().await {
            Ok(items) => items.is_some_and(|items| !items.is_empty()),
            Err(error) => !error.is_refusal(),
        };
        if may_hold_any {
            occupied.push(namespace);
        }
    }
    occupied
}
