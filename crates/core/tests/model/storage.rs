//! What the operator stores: what a save costs, and that nothing is lost.

use serde_json::json;

use crate::rig::{Rig, config_map};

/// Each of this many namespaces has had an object made once, which has gone since.
fn after_jobs(count: usize) -> Rig {
    let mut rig = Rig::new();
    configure(&mut rig, count);
    rig.run_for(8);
    assert_eq!(std::mem::take(&mut rig.objects).len(), count);
    rig.list("ConfigMap");
    rig.run_for(8);
    rig
}

fn configure(rig: &mut Rig, count: usize) {
    let templates = json!([{"objectTemplate": config_map("job"), "enforcement": "Once"}]);
    rig.config("a", &[], json!({"templates": templates}));
    rig.namespaces(0..count, &["a"]);
}

#[test]
fn a_save_costs_what_changed_and_a_restart_costs_none() {
    let mut rig = after_jobs(1200);
    assert_eq!(rig.stored.len(), 3);
    rig.saves.clear();
    rig.restart();
    configure(&mut rig, 1200);
    rig.list("ConfigMap");
    rig.run_for(3);
    assert_eq!((rig.saves.len(), rig.objects.len()), (0, 0));
    rig.namespace("new", &["a"]);
    rig.run_for(3);
    assert_eq!((rig.saves.len(), rig.objects.len()), (1, 1));
}

#[test]
fn pages_go_with_what_they_held() {
    let mut rig = after_jobs(1200);
    rig.namespaces(0..1200, &[]);
    rig.run_for(40);
    assert_eq!(rig.stored.len(), 1);
}

#[test]
fn what_is_deleted_is_put_back_and_what_is_restored_is_taken_up() {
    let mut rig = after_jobs(600);
    let pages = Vec::from_iter(rig.stored.keys().cloned());
    rig.delete_stored();
    rig.run_for(3);
    assert_eq!(Vec::from_iter(rig.stored.keys().cloned()), pages);
    rig.restore();
    rig.run_for(100);
    configure(&mut rig, 600);
    rig.run_for(8);
    assert_eq!((rig.objects.len(), rig.stored.len()), (0, pages.len()));
    assert!(pages.iter().all(|page| !rig.stored.contains_key(page)));
}

#[test]
fn a_revision_that_is_larger_than_a_secret_is_stored_whole() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = String::from_iter((0..1_450_000).map(|_| random.alphanumeric()));
    let configure = |rig: &mut Rig, size: &str| {
        let template = format!("{}data:\n  size: {size}\n", config_map("own"));
        let waves = json!([{"size": 1, "soak": "1m"}]);
        rig.config(
            "a",
            &[&template],
            json!({"values": {"noise": noise}, "rollout": {"waves": waves}}),
        );
        rig.namespaces(0..2, &["a"]);
    };
    let mut rig = Rig::new();
    configure(&mut rig, "old");
    rig.run_for(70);
    configure(&mut rig, "new");
    rig.run_for(2);
    let sizes = rig
        .stored
        .values()
        .map(|it| it["data"].to_string().len() * 3 / 4);
    assert!(sizes.max().unwrap() < 1 << 20);
    rig.objects.clear();
    rig.restart();
    configure(&mut rig, "new");
    rig.run_for(2);
    let mut sizes = Vec::from_iter(
        rig.objects
            .values()
            .map(|it| it["data"]["size"].to_string()),
    );
    sizes.sort();
    assert_eq!(sizes, ["\"new\"", "\"old\""]);
}
