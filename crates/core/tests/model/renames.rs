//! Configs that are renamed or split while a change waits.

use serde_json::{Value, json};

use crate::rig::{Rig, config_map, id};
use crate::waves::{canary, fleet, having, sized};

fn selecting_as_a(mut spec: Value) -> Value {
    spec["labelSelector"] = json!({"matchLabels": {"a": "on"}});
    spec
}

#[test]
fn a_rename_releases_no_wave_of_a_revision_that_only_removes() {
    let cases = [false, true].map(|it| [(it, json!([])), (it, json!(["own"]))]);
    for (is_deleted_first, after) in cases.concat() {
        let mut rig = fleet();
        let own = json!({"name": "own", "objectTemplate": sized("old")});
        let dropped = json!({"after": after, "objectTemplate": config_map("dropped")});
        rig.config("a", &[], json!({"templates": [own, dropped]}));
        rig.run_for(2);
        rig.list("ConfigMap");
        rig.run_for(5);
        let mut gated = selecting_as_a(canary("1s"));
        let waves = gated["rollout"]["waves"].as_array_mut().unwrap();
        waves.push(json!({"approval": true}));
        rig.config("a", &[&sized("old")], gated.clone());
        rig.run_for(60);
        if is_deleted_first {
            rig.router.observe_config_deletion(&id("a"), &json!({}));
        }
        rig.config("b", &[&sized("old")], gated);
        rig.run_for(10);
        rig.router.assume_deleted(&id("a"));
        rig.run_for(100);
        assert_eq!(rig.objects.len(), 19, "{is_deleted_first} {after}");
    }
}

#[test]
fn what_waits_for_the_wave_of_another_config_is_repaired_to_what_it_had() {
    let mut rig = fleet();
    rig.config("b", &[&sized("new")], selecting_as_a(canary("1h")));
    rig.router.assume_deleted(&id("a"));
    rig.run_for(60);
    for _ in 0..2 {
        rig.delete("n5", "own");
        let mut edited = rig.objects.values().last().unwrap().clone();
        edited["data"]["size"] = "edited".into();
        rig.overwrite(edited);
        rig.run_for(60);
        assert_eq!((having(&rig, "new"), having(&rig, "old")), (1, 9));
    }
    rig.run_for(3600);
    assert_eq!(having(&rig, "new"), 10);
}

#[test]
fn a_config_that_takes_a_deleted_ones_name_begins_its_own_history() {
    let mut rig = fleet();
    rig.config("a", &[&sized("new")], json!({}));
    rig.config("other", &[], canary("1h"));
    rig.router.assume_deleted(&id("a"));
    rig.run_for(1);
    rig.config("a", &[&sized("next")], json!({}));
    let history = rig.router.view().states.get(&id("a")).unwrap();
    assert_eq!(history.revisions().len(), 1);
}

#[test]
fn each_part_of_a_split_carries_the_roll_out_on() {
    let [first, second] =
        ["first", "second"].map(|name| move |size| sized(size).replace("own", name));
    let mut rig = fleet();
    rig.config(
        "a",
        &[&first("old"), &second("old"), &config_map("dropped")],
        json!({}),
    );
    rig.run_for(60);
    let spec = selecting_as_a(canary("1h"));
    rig.config("a", &[&first("new"), &second("new")], spec.clone());
    rig.run_for(60);
    rig.config("b", &[&first("new")], spec.clone());
    rig.config("c", &[&second("new")], spec);
    rig.run_for(5);
    rig.router.assume_deleted(&id("a"));
    rig.run_for(60);
    rig.delete("n5", "second");
    rig.run_for(60);
    let counts = |rig: &Rig| (having(rig, "new"), having(rig, "old"), rig.objects.len());
    assert_eq!(counts(&rig), (2, 18, 29));
    rig.run_for(3600);
    assert_eq!(counts(&rig), (20, 0, 20));
}

#[test]
fn what_a_suspension_left_behind_passes_to_the_renamed_config() {
    for suspension in [
        json!({"suspend": true}),
        json!({"suspendFor": [{"name": "n5"}]}),
    ] {
        let mut rig = fleet();
        rig.config("a", &[&sized("old")], suspension.clone());
        rig.config("b", &[&sized("old")], selecting_as_a(suspension));
        rig.run_for(5);
        rig.router.assume_deleted(&id("a"));
        rig.run_for(60);
        rig.config("b", &[&sized("new")], selecting_as_a(json!({})));
        rig.run_for(5);
        assert_eq!(having(&rig, "new"), 10);
        rig.namespace("n5", &[]);
        rig.run_for(60);
        assert_eq!(rig.objects.len(), 9);
    }
}

#[test]
fn a_config_that_only_adds_to_an_orphan_does_not_get_to_delete_it() {
    let mut rig = fleet();
    rig.config("a", &[&sized("old")], json!({"suspend": true}));
    rig.router.assume_deleted(&id("a"));
    let addition = sized("x").replace("size", "other");
    rig.config("b", &[&addition], selecting_as_a(json!({})));
    rig.run_for(60);
    rig.namespace("n5", &[]);
    rig.run_for(60);
    assert_eq!(having(&rig, "old"), 10);
}

#[test]
fn an_edit_after_a_rename_does_not_wait_for_the_old_configs_grace_period() {
    let mut rig = fleet();
    rig.config("b", &[&sized("old")], selecting_as_a(json!({})));
    rig.run_for(5);
    rig.router.observe_config_deletion(&id("a"), &json!({}));
    for size in ["new", "next"] {
        rig.config("b", &[&sized(size)], selecting_as_a(json!({})));
        rig.run_for(5);
        assert_eq!(having(&rig, size), 10);
    }
}

#[test]
fn further_edits_after_an_edited_rename_take_nothing_before_its_wave() {
    let gated = || selecting_as_a(canary("1h"));
    let mut narrowed = gated();
    narrowed["labelSelector"]["matchLabels"]["canary"] = "on".into();
    let mistyped = |size| sized(size).replace("own", "onw");
    let edits = [
        vec![(sized("new"), narrowed)],
        vec![(mistyped("new"), gated())],
        Vec::from_iter(["x", "y", "z"].map(|size| (mistyped(size), gated()))),
    ];
    for (index, edits) in edits.into_iter().enumerate() {
        let mut rig = fleet();
        rig.config("b", &[&sized("new")], gated());
        rig.router.assume_deleted(&id("a"));
        rig.run_for(60);
        for (template, spec) in edits {
            rig.config("b", &[&template], spec);
            rig.run_for(60);
            assert_eq!(having(&rig, "old"), 9, "{index}");
        }
        rig.run_for(3700);
        assert_eq!(having(&rig, "old"), 0, "{index}");
    }
}

#[test]
fn a_config_that_is_renamed_with_an_edit_serves_later_waves_from_the_old_revision() {
    let by_values = sized("{{ .Values.size }}");
    let spec = |size: &str| {
        let mut spec = selecting_as_a(canary("1h"));
        spec["values"] = json!({"size": size});
        spec
    };
    for seconds_between in [None, Some(0), Some(20)] {
        let mut rig = fleet();
        rig.config("a", &[&by_values], json!({"values": {"size": "old"}}));
        rig.run_for(5);
        if seconds_between.is_none() {
            rig.router.observe_config_deletion(&id("a"), &json!({}));
        }
        rig.config("b", &[&by_values], spec("new"));
        rig.run_for(seconds_between.unwrap_or(0));
        rig.router.assume_deleted(&id("a"));
        rig.run_for(60);
        rig.namespace("n10", &["a"]);
        let mut excepted = spec("new");
        excepted["valuesFor"] = json!([{"name": "n5", "values": {"size": "own"}}]);
        rig.config("b", &[&by_values], excepted);
        rig.run_for(5);
        let counts = |rig: &Rig| ["new", "old", "own"].map(|size| having(rig, size));
        assert_eq!(counts(&rig), [1, 9, 1], "{seconds_between:?}");
        rig.run_for(3700);
        assert_eq!(counts(&rig), [10, 0, 1]);
    }
}

#[test]
fn a_config_for_other_subjects_keeps_nothing_of_a_deleted_one() {
    let mut rig = fleet();
    rig.namespace("other", &["b"]);
    rig.config("b", &[&sized("new")], canary("1h"));
    rig.router.assume_deleted(&id("a"));
    rig.run_for(60);
    assert_eq!(having(&rig, "old"), 0);
}

#[test]
fn what_is_split_off_in_mid_roll_out_follows_the_new_configs_waves_alone() {
    let [first, second] =
        ["first", "second"].map(|name| move |size| sized(size).replace("own", name));
    for (is_dropped_first, size) in [(true, "new"), (false, "new"), (false, "next")] {
        let mut rig = fleet();
        rig.config("a", &[&first("old"), &second("old")], json!({}));
        rig.run_for(60);
        rig.config("a", &[&first("new"), &second("new")], canary("9h"));
        rig.run_for(60);
        let mut edits = [("b", second(size)), ("a", first("new"))];
        edits.rotate_left(is_dropped_first.into());
        for (name, template) in edits {
            rig.config(name, &[&template], selecting_as_a(canary("9h")));
            rig.run_for(2);
        }
        rig.run_for(60);
        assert_eq!(having(&rig, "old"), 18);
        rig.config("b", &[&second("fixed")], selecting_as_a(json!({})));
        rig.run_for(60);
        assert_eq!((having(&rig, "fixed"), having(&rig, "old")), (10, 9));
        rig.config("b", &[&config_map("other")], selecting_as_a(json!({})));
        rig.run_for(60);
        assert_eq!((having(&rig, "fixed"), rig.objects.len()), (0, 20));
    }
}

#[test]
fn a_typo_in_a_rename_waits_for_approval_and_a_later_deletion_does_not() {
    for (pause, left) in [(5, 13), (120, 0)] {
        let mut rig = Rig::new();
        rig.namespaces(0..13, &["a"]);
        rig.config("a", &[&config_map("own")], json!({}));
        rig.run_for(2);
        rig.list("ConfigMap");
        let metadata = json!({"name": "b", "uid": "b", "generation": 1, "creationTimestamp": "2030-01-01T00:00:02Z"});
        let templates = json!([{"objectTemplate": config_map("own")}]);
        let spec =
            json!({"labelSelector": {"matchLabels": {"typo": "on"}}, "templates": templates});
        rig.router
            .observe_config(&id("b"), &json!({"metadata": metadata, "spec": spec}));
        rig.run_for(pause);
        rig.router.assume_deleted(&id("a"));
        rig.run_for(700);
        assert_eq!(rig.objects.len(), left);
    }
}
