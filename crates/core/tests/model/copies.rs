//! Marks that were written for an earlier object, and objects that have lost theirs.

use nsconfig_object::remove_marks;
use serde_json::json;

use crate::rig::{Rig, config_map};

/// Whether an object with an earlier one's marks goes, once nothing renders it.
fn goes(kind: &str, is_rendered_again: bool, is_restored: bool) -> bool {
    let mut rig = Rig::new();
    let template = config_map("own").replace("ConfigMap", kind);
    rig.config("a", &[&template], json!({"deletionGrace": "1s"}));
    rig.namespace("n0", &["a"]);
    rig.run_for(1);
    let saved = rig.objects.values().next().unwrap().clone();
    if is_restored {
        rig.restore();
    } else {
        rig.namespace("n0", &[]);
        rig.run_for(5);
        assert_eq!(rig.names(), [""; 0]);
        rig.restart();
    }
    rig.config("a", &[&template], json!({"deletionGrace": "1s"}));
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
    for (kind, is_rendered_again, is_restored, expected) in [
        ("Service", false, false, false),
        ("Service", true, false, false),
        ("Service", false, true, true),
        ("ConfigMap", false, false, false),
        ("ConfigMap", true, false, true),
    ] {
        assert_eq!(
            goes(kind, is_rendered_again, is_restored),
            expected,
            "{kind} {is_rendered_again} {is_restored}"
        );
    }
}

#[test]
fn a_dead_processs_creation_that_lands_after_a_deletion_is_no_copy() {
    let made = |rig: &mut Rig| {
        rig.config("a", &[&config_map("own")], json!({"deletionGrace": "1s"}));
        rig.namespace("n0", &["a"]);
        rig.run_for(1);
    };
    let mut rig = Rig::new();
    made(&mut rig);
    let stalled = rig.objects.pop_first().unwrap().1;
    rig.stored.clear();
    rig.restart();
    made(&mut rig);
    rig.namespace("n0", &[]);
    rig.run_for(5);
    assert_eq!(rig.names(), [""; 0]);
    rig.put_back(stalled);
    rig.run_for(5);
    assert_eq!(rig.names(), [""; 0]);
}

#[test]
fn an_object_whose_marks_are_stripped_while_the_operator_is_down_is_revoked() {
    let mut rig = Rig::new();
    rig.config("a", &[&config_map("own")], json!({}));
    rig.namespaces(0..2, &["a"]);
    rig.run_for(1);
    rig.objects.values_mut().for_each(remove_marks);
    // Someone else's object takes the place of the second.
    rig.objects.values_mut().last().unwrap()["metadata"]["uid"] = "theirs".into();
    rig.restart();
    rig.config("a", &[&config_map("own")], json!({}));
    rig.namespaces(0..2, &[]);
    rig.list("ConfigMap");
    rig.run_for(40);
    assert_eq!(rig.names(), ["n1/own"]);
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
