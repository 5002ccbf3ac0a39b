//! The search for objects that were written under a cluster-wide watch, once there is none.

use nsconfig_client::Cluster;
use nsconfig_core::watches::marked;
use nsconfig_object::Name;
use nsconfig_protocol::Resource;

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
