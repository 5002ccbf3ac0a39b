//! Staged roll-outs.

use serde_json::{Value, json};

use crate::rig::{Rig, config_map, id};

fn sized(size: &str) -> String {
    format!("{}data:\n  size: {size}\n", config_map("own"))
}

fn waves(waves: Value) -> Value {
    json!({"rollout": {"waves": waves}})
}

/// Ten subjects have the size `old`, and `n0` is labelled as a canary.
fn fleet() -> Rig {
    let mut rig = Rig::new();
    rig.namespaces(1..10, &["a"]);
    rig.namespace("n0", &["a", "canary"]);
    rig.config("a", &[&sized("old")], json!({}));
    rig.run_for(1);
    rig
}

fn canary(soak: &str) -> Value {
    waves(json!([{"selector": {"matchLabels": {"canary": "on"}}, "soak": soak}]))
}

fn having(rig: &Rig, size: &str) -> usize {
    rig.objects
        .values()
        .filter(|object| object["data"]["size"] == size)
        .count()
}

fn waits_for(rig: &Rig) -> Option<String> {
    rig.router
        .supervision()
        .get(&id("a"))?
        .rollout()?
        .waiting_for
        .clone()
}

#[test]
fn each_wave_follows_the_soak_of_the_one_before() {
    let mut rig = fleet();
    let plan = json!([{"size": 1, "soak": "1m"}, {"size": "30%", "soak": "1m"}]);
    rig.config("a", &[&sized("new")], waves(plan));
    let counts = [30, 25, 30, 30, 30].map(|seconds| {
        rig.run_for(seconds);
        having(&rig, "new")
    });
    assert_eq!(counts, [1, 1, 4, 4, 10]);
    assert_eq!(waits_for(&rig), None);
}

#[test]
fn a_first_roll_out_is_staged_too() {
    let mut rig = Rig::new();
    rig.namespaces(0..10, &["a"]);
    rig.config(
        "a",
        &[&sized("new")],
        waves(json!([{"size": 2, "soak": "1m"}])),
    );
    rig.run_for(30);
    assert_eq!((rig.objects.len(), rig.tally("a").objects.pending), (2, 8));
    rig.run_for(40);
    assert_eq!(rig.objects.len(), 10);
}

#[test]
fn deletions_are_staged_and_a_wave_ends_only_once_its_own_are_done() {
    let mut rig = fleet();
    let mut slip = canary("1m");
    slip["labelSelector"] = json!({"matchLabels": {"a": "no"}});
    rig.config("a", &[&sized("old")], slip);
    rig.run_for(85);
    assert_eq!(
        (rig.objects.len(), waits_for(&rig).as_deref()),
        (9, Some("Soak"))
    );
    rig.run_for(45);
    assert_eq!((rig.objects.len(), waits_for(&rig)), (0, None));
}

#[test]
fn a_new_failure_halts_until_it_has_passed_and_an_old_one_does_not() {
    let mut rig = fleet();
    rig.refused.extend(["broken".into(), "added".into()]);
    rig.config("a", &[&sized("old"), &config_map("broken")], json!({}));
    rig.run_for(5);
    rig.config(
        "a",
        &[&sized("new"), &config_map("broken"), &config_map("added")],
        canary("0s"),
    );
    rig.run_for(100);
    assert_eq!(
        (having(&rig, "new"), waits_for(&rig).as_deref()),
        (1, Some("Recovery"))
    );
    rig.refused.remove("added");
    rig.run_for(30);
    assert_eq!((having(&rig, "new"), waits_for(&rig)), (10, None));
}

#[test]
fn another_edit_starts_again_and_a_revert_takes_no_waves() {
    let mut rig = fleet();
    let plan = || waves(json!([{"size": 1, "soak": "10s"}, {"size": 4, "soak": "1h"}]));
    rig.config("a", &[&sized("new")], plan());
    rig.run_for(30);
    assert_eq!(having(&rig, "new"), 5);
    rig.config("a", &[&sized("newer")], plan());
    rig.run_for(5);
    assert_eq!((having(&rig, "newer"), having(&rig, "old")), (1, 9));
    rig.config("a", &[&sized("old")], plan());
    rig.run_for(1);
    assert_eq!((having(&rig, "old"), waits_for(&rig)), (10, None));
}

#[test]
fn a_suspended_canary_proves_nothing() {
    let mut rig = fleet();
    let mut spec = canary("0s");
    spec["suspendFor"] = json!([{"name": "n0"}]);
    rig.config("a", &[&sized("new")], spec);
    rig.run_for(60);
    assert_eq!(
        (having(&rig, "new"), waits_for(&rig).as_deref()),
        (0, Some("Suspension"))
    );
}

#[test]
fn an_earlier_revision_never_runs_with_a_later_ones_rights() {
    let mut rig = fleet();
    rig.objects.retain(|key, _| key.namespace != "n5");
    let mut spec = canary("1h");
    spec["serviceAccountRef"] = json!({"namespace": "a", "name": "b"});
    rig.config("a", &[&sized("new")], spec);
    rig.router.resync();
    rig.run_for(60);
    assert_eq!((having(&rig, "new"), having(&rig, "old")), (1, 8));
}
