//! Marks on objects that are younger than they are.

use std::sync::Arc;

use nsconfig_core::Settings;
use nsconfig_object::{Keyring, Metadata, Past};
use serde_json::json;

use crate::rig::{Rig, config_map};

/// Whether an object with an earlier one's marks goes, once nothing renders it.
fn goes(kind: &str, grace: &str, is_rendered_again: bool, key_stored: &str) -> bool {
    let secret = Metadata::of(&json!({"metadata": {"creationTimestamp": key_stored}}));
    let mut rig = Rig::with(Settings {
        keyring: Arc::new(Keyring::new(b"key", Past::default()).stored_in(&secret)),
        ..Settings::default()
    });
    let template = config_map("own").replace("ConfigMap", kind);
    rig.config("a", &[&template], json!({"deletionGrace": grace}));
    rig.namespace("n0", &["a"]);
    rig.run_for(1);
    let saved = rig.objects.values().next().unwrap().clone();
    rig.namespace("n0", &[]);
    while !rig.objects.is_empty() {
        rig.run_for(1);
    }
    rig.restart();
    rig.config("a", &[&template], json!({"deletionGrace": grace}));
    rig.namespace("n0", &[]);
    rig.put_back(saved);
    if is_rendered_again {
        rig.namespace("n0", &["a"]);
        rig.run_for(1);
        rig.namespace("n0", &[]);
    }
    rig.run_for(100);
    rig.objects.is_empty()
}

#[test]
fn a_copy_deletes_only_after_a_restore_or_where_an_edit_could_do_as_much() {
    let (before, since) = ("2029-12-31T23:00:00Z", "2030-01-01T00:01:20Z");
    for (kind, grace, is_rendered_again, key_stored, expected) in [
        ("Service", "90s", false, before, false),
        ("Service", "90s", true, before, false),
        ("Service", "1s", false, before, false),
        ("Service", "1s", true, before, false),
        ("Service", "90s", false, since, true),
        ("ConfigMap", "90s", false, before, false),
        ("ConfigMap", "1s", false, before, false),
        ("ConfigMap", "90s", true, before, true),
        ("ConfigMap", "1s", true, before, true),
    ] {
        assert_eq!(
            goes(kind, grace, is_rendered_again, key_stored),
            expected,
            "{kind} {grace} {is_rendered_again} {key_stored}"
        );
    }
}

/// Whether the object stays, after these policies and then none, where its first mark is put back.
fn stays(policies: &[&str], seconds_unwanted: u64, restarts: bool) -> bool {
    let mut rig = Rig::new();
    let mut saved = None;
    rig.namespace("n0", &["a"]);
    for policy in policies {
        let templates = json!([{"objectTemplate": config_map("own"), "deletionPolicy": policy}]);
        rig.config("a", &[], json!({"templates": templates}));
        rig.run_for(1);
        saved = saved.or(rig.objects.values().next().cloned());
    }
    rig.config("a", &[], json!({}));
    rig.run_for(seconds_unwanted);
    if restarts {
        rig.restart();
        rig.config("a", &[], json!({}));
        rig.namespace("n0", &["a"]);
    }
    rig.overwrite(saved.unwrap());
    rig.run_for(40);
    let mut objects = rig.objects.values();
    objects.any(|it| it["metadata"]["labels"]["nsconfig.io/retained"] == "true")
}

#[test]
fn an_earlier_mark_does_not_undo_a_later_retain() {
    for restarts in [false, true] {
        assert!(stays(&["Delete", "Retain"], 1, restarts), "{restarts}");
        assert!(stays(&["Delete", "Retain"], 40, restarts), "{restarts}");
        assert!(!stays(&["Delete", "Retain", "Delete"], 1, restarts));
    }
}
