//! What a cluster holds once nsconfig is installed.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::product::{KEY_LABEL, KEY_SECRET, OWN_NAMESPACE, Write};
use crate::store::kinds::SERVED;
use crate::store::{Actor, Address, Store};

fn create(store: &mut Store, address: &Address, object: &Value) {
    let result = store.write(Actor::User, "helm", Write::Apply, address, object);
    result.expect("the installation's objects are valid");
}

pub fn install(store: &mut Store) {
    for name in [OWN_NAMESPACE, "default"] {
        create(store, &Address::of_namespace(name), &json!({}));
    }
    for served in SERVED.iter().filter(|served| served.is_config()) {
        let name = format!("{}.{}", served.plural, served.group());
        let address = Address::new("customresourcedefinitions", "", &name);
        create(store, &address, &json!({}));
    }
    // A preview gives the Teams in files their default from it.
    let spec = json!({"type": "object", "properties": {"purpose": {"type": "string"}, "tier": {"type": "string", "default": "small"}}});
    let schema = json!({"type": "object", "properties": {"spec": spec}, "x-kubernetes-preserve-unknown-fields": true});
    let teams = json!({"spec": {
        "group": "example.com",
        "scope": "Cluster",
        "names": {"kind": "Team", "plural": "teams"},
        "versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema}}],
    }});
    create(
        store,
        &Address::new("customresourcedefinitions", "", "teams.example.com"),
        &teams,
    );
}

/// An operator that finds no key makes a random one, which no seed could repeat. So it is given a new one.
pub fn provide_key(store: &mut Store) {
    let address = Address::new("secrets", OWN_NAMESPACE, KEY_SECRET);
    if store.objects().get(&address).is_none() {
        let key = STANDARD.encode(format!("{:032}", store.version()));
        let secret = json!({"metadata": {"labels": {KEY_LABEL: "true"}}, "data": {"key": key}});
        create(store, &address, &secret);
    }
}
