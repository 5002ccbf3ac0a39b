//! Staged roll-outs.

use nsconfig_core::rollout::{Approved, Ending, Wish};
use nsconfig_object::{ObjectKey, Time};
use serde_json::{Value, json};

use crate::rig::{Rig, config_map, id};

pub fn sized(size: &str) -> String {
    format!("{}data:\n  size: {size}\n", config_map("own"))
}

fn waves(waves: Value) -> Value {
    json!({"rollout": {"waves": waves}})
}

/// Ten subjects have the size `old`, and `n0` is labelled as a canary.
pub fn fleet() -> Rig {
    let mut rig = Rig::new();
    rig.namespaces(1..10, &["a"]);
    rig.namespace("n0", &["a", "canary"]);
    rig.config("a", &[&sized("old")], json!({}));
    rig.run_for(1);
    rig
}

pub fn canary(soak: &str) -> Value {
    waves(json!([{"selector": {"matchLabels": {"canary": "on"}}, "soak": soak}]))
}

pub fn having(rig: &Rig, size: &str) -> usize {
    rig.objects
        .values()
        .filter(|object| object["data"]["size"] == size)
        .count()
}

fn waits_for(rig: &Rig) -> Option<String> {
    rig.router
        .supervision()
        .get(&id("a"))?
        .waves
        .as_ref()?
        .status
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
fn a_failure_halts_every_edit_until_it_has_passed() {
    let mut rig = fleet();
    rig.refused.insert("added".into());
    for size in ["new", "newer"] {
        rig.config("a", &[&sized(size), &config_map("added")], canary("0s"));
        rig.run_for(100);
        assert_eq!(
            (having(&rig, size), waits_for(&rig).as_deref()),
            (1, Some("Recovery"))
        );
    }
    rig.refused.remove("added");
    rig.run_for(30);
    assert_eq!((having(&rig, "newer"), waits_for(&rig)), (10, None));
}

#[test]
fn another_edit_takes_nothing_back_and_a_revert_takes_no_waves() {
    let mut rig = fleet();
    let plan = || waves(json!([{"size": 1, "soak": "10s"}, {"size": 4, "soak": "1h"}]));
    rig.config("a", &[&sized("new")], plan());
    rig.run_for(30);
    assert_eq!(having(&rig, "new"), 5);
    rig.config("a", &[&sized("newer")], plan());
    rig.run_for(5);
    assert_eq!(
        ["newer", "new", "old"].map(|size| having(&rig, size)),
        [1, 4, 5]
    );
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
    rig.refused.insert("grab".into());
    rig.config("a", &[&sized("old"), &config_map("grab")], json!({}));
    rig.run_for(5);
    rig.refused.clear();
    let mut spec = canary("1h");
    spec["serviceAccountRef"] = json!({"namespace": "a", "name": "b"});
    rig.config(
        "a",
        &[&sized("new"), &sized("new").replace("own", "grab")],
        spec,
    );
    rig.run_for(5);
    rig.delete("n5", "own");
    rig.run_for(60);
    // What was written is repaired, and nothing else is made before its wave.
    assert_eq!((having(&rig, "new"), having(&rig, "old")), (2, 9));
    assert_eq!(rig.names().len(), 11);
}

#[test]
fn an_exception_ends_while_an_edit_of_the_account_waits_for_its_wave() {
    let favour = format!(
        "{{{{ if .Values.on }}}}\n{}{{{{ end }}}}",
        config_map("favour")
    );
    let templates = [&*favour, &sized("'{{ .Values.size }}'")];
    let exception = json!({"name": "n5", "values": {"on": true, "size": "big"}, "until": "2030-01-01T00:01:00Z"});
    let mut spec = json!({"values": {"on": false, "size": "old"}, "valuesFor": [exception]});
    let mut rig = fleet();
    rig.config(
        "a",
        &[templates[0], templates[1], &config_map("dropped")],
        spec.clone(),
    );
    rig.run_for(5);
    spec["rollout"] = canary("1h")["rollout"].clone();
    spec["serviceAccountRef"] = json!({"namespace": "a", "name": "b"});
    rig.config("a", &templates, spec);
    rig.run_for(50);
    assert_eq!((rig.names().len(), having(&rig, "big")), (20, 1));
    rig.run_for(10);
    rig.namespace("n5", &["a", "touched"]);
    rig.run_for(40);
    assert_eq!((rig.names().len(), having(&rig, "big")), (19, 0));
    assert!(!rig.names().contains(&"n5/favour".into()));
}

/// Applies the spec, and once it has come to rest for a while, asks this of it.
fn ask(rig: &mut Rig, templates: &[&str], spec: Value, wish: Wish) {
    let config = json!({"metadata": {"uid": "a", "generation": rig.next_serial() + 1}});
    let text = wish.written_for(&config, "ann", Time::default());
    rig.annotated_config("a", templates, spec, json!({wish.annotation(): text}));
    rig.run_for(5);
}

#[test]
fn a_wave_that_proves_nothing_makes_the_next_wait_unless_it_is_optional() {
    for (label, optional, is_broken, expected) in [
        ("canary", false, false, (10, None)),
        ("canry", false, false, (0, Some("Approval"))),
        ("canry", true, false, (10, None)),
        ("canary", false, true, (1, Some("Approval"))),
        ("canary", true, true, (10, None)),
    ] {
        let mut rig = fleet();
        rig.refused.extend(is_broken.then(|| "other".into()));
        rig.config("a", &[&sized("old"), &config_map("other")], json!({}));
        rig.run_for(5);
        let plan =
            waves(json!([{"selector": {"matchLabels": {label: "on"}}, "optional": optional}]));
        rig.config("a", &[&sized("new"), &config_map("other")], plan);
        rig.run_for(60);
        assert_eq!(
            (having(&rig, "new"), waits_for(&rig).as_deref()),
            expected,
            "{label} {optional} {is_broken}"
        );
    }
}

#[test]
fn a_subject_keeps_its_revision_through_labels_and_a_restart_and_a_new_one_gets_its_waves() {
    let mut rig = fleet();
    rig.namespace("n1", &["a", "early"]);
    let plan = |soak: &str| {
        let wave = |label: &str, soak: &str| json!({"selector": {"matchLabels": {label: "on"}}, "soak": soak});
        waves(json!([wave("canary", soak), wave("early", "1h")]))
    };
    rig.config("a", &[&sized("new")], plan("0s"));
    rig.run_for(5);
    rig.config("a", &[&sized("newer")], plan("1h"));
    rig.run_for(5);
    rig.namespace("n10", &["a", "early"]);
    rig.run_for(5);
    let sizes = |rig: &Rig| ["newer", "new", "old"].map(|size| having(rig, size));
    assert_eq!(sizes(&rig), [1, 2, 8]);

    let saves = rig.saves.len();
    rig.restart();
    rig.namespaces(0..11, &["a"]);
    rig.config("a", &[&sized("newer")], plan("1h"));
    rig.list("ConfigMap");
    rig.run_for(5);
    assert_eq!((sizes(&rig), rig.saves.len()), ([1, 2, 8], saves));
}

#[test]
fn an_approval_passes_one_wave_or_one_halt_and_all_passes_the_grace_too() {
    let mut rig = fleet();
    let plan = || waves(json!([{"size": 1}, {"size": 2, "approval": true}, {"approval": true}]));
    let templates = [&*sized("new"), &config_map("added")];
    rig.refused.insert("added".into());
    rig.config("a", &templates, plan());
    rig.run_for(30);
    for (approved, expected) in [
        (Approved::Halt, (1, "Approval")),
        (Approved::Wave(2), (3, "Recovery")),
    ] {
        ask(&mut rig, &templates, plan(), Wish::Approve(approved));
        rig.run_for(30);
        assert_eq!((having(&rig, "new"), &*waits_for(&rig).unwrap()), expected);
    }
    ask(
        &mut rig,
        &[&config_map("fixed")],
        plan(),
        Wish::Approve(Approved::All),
    );
    assert_eq!(
        Vec::from_iter(rig.objects.keys().map(|key| key.name.as_str())),
        ["fixed"; 10]
    );
    let history = rig.router.view().states.get(&id("a")).unwrap().revisions();
    let endings = Vec::from_iter(
        history
            .iter()
            .map(|it| (it.end.unwrap().0, it.approvals.len())),
    );
    assert_eq!(
        endings,
        [
            (Ending::Unstaged, 0),
            (Ending::Superseded, 2),
            (Ending::Hurried, 1)
        ]
    );
}

#[test]
fn what_passes_unchanged_needs_no_wave_and_what_will_change_is_not_let_go() {
    for (size, expected) in [("old", (10, None)), ("new", (9, Some("Soak")))] {
        let mut rig = fleet();
        rig.config(
            "b",
            &[&sized("old")],
            json!({"labelSelector": {"matchLabels": {"a": "on"}}}),
        );
        rig.config("a", &[&config_map("other")], json!({}));
        rig.run_for(60);
        rig.config("a", &[&config_map("other"), &sized(size)], canary("1h"));
        rig.config("b", &[], json!({}));
        rig.run_for(120);
        assert_eq!((having(&rig, "old"), waits_for(&rig).as_deref()), expected);
        assert_eq!(rig.objects.len(), 20);
    }
}

#[test]
fn the_budget_judges_a_revision_whole() {
    let mut rig = fleet();
    rig.namespaces(10..30, &["a"]);
    rig.run_for(5);
    let mut slip = canary("1m");
    slip["labelSelector"] = json!({"matchLabels": {"a": "no"}});
    rig.config("a", &[&sized("old")], slip);
    rig.run_for(200);
    assert_eq!((rig.objects.len(), rig.tally("a").objects.held), (30, 1));
}

#[test]
fn a_large_fleet_is_saved_in_a_few_writes_for_each_wave() {
    let mut rig = fleet();
    rig.namespaces(10..400, &["a"]);
    rig.run_for(5);
    rig.saves.clear();
    rig.config(
        "a",
        &[&sized("new")],
        waves(json!([{"size": 1}, {"size": "10%"}])),
    );
    rig.run_for(10);
    let states = rig
        .saves
        .iter()
        .filter(|name| name.starts_with("state-"))
        .count();
    assert_eq!((having(&rig, "new"), waits_for(&rig)), (400, None));
    assert!(states <= 6, "{states}");
}

#[test]
fn what_comes_after_a_job_waits_for_its_success_also_once_it_has_gone() {
    let job = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: job}\n";
    let spec = || json!({"templates": [{"name": "job", "objectTemplate": job}, {"after": ["job"], "objectTemplate": config_map("own")}]});
    let end = |rig: &mut Rig, how: &str| {
        let mut job = rig
            .objects
            .values()
            .find(|it| it["kind"] == "Job")
            .unwrap()
            .clone();
        job["status"] = json!({"conditions": [{"type": how, "status": "True"}]});
        rig.overwrite(job.clone());
        rig.objects.remove(&ObjectKey::of(&job));
        rig.router.resync();
        rig.run_for(5);
    };
    let mut rig = Rig::new();
    rig.namespace("n0", &["a"]);
    rig.config("a", &[], spec());
    rig.run_for(5);
    end(&mut rig, "Failed");
    assert_eq!((rig.names().len(), rig.tally("a").subjects.failed), (0, 1));
    ask(&mut rig, &[], spec(), Wish::Retry(None));
    assert_eq!(rig.names(), ["n0/job"]);
    end(&mut rig, "Complete");
    assert_eq!(rig.names(), ["n0/own"]);
}

#[test]
fn what_others_come_after_goes_last_unless_they_stay_for_five_minutes() {
    let mut rig = Rig::new();
    rig.namespace("n0", &["a"]);
    let templates = json!([{"name": "a", "objectTemplate": config_map("first")}, {"after": ["a"], "objectTemplate": config_map("last")}]);
    rig.config("a", &[], json!({"templates": templates}));
    rig.run_for(2);
    rig.list("ConfigMap");
    rig.run_for(2);
    rig.refused.insert("last".into());
    rig.namespace("n0", &[]);
    rig.run_for(300);
    assert_eq!(rig.names(), ["n0/first", "n0/last"]);
    rig.run_for(40);
    assert_eq!(rig.names(), ["n0/last"]);
}

#[test]
fn a_config_that_is_renamed_in_mid_roll_out_repairs_each_subject_to_what_it_holds() {
    let mut rig = fleet();
    rig.config("a", &[&sized("new")], canary("10m"));
    rig.run_for(5);
    let mut renamed = canary("10m");
    renamed["labelSelector"] = json!({"matchLabels": {"a": "on"}});
    rig.config("b", &[&sized("new")], renamed);
    rig.run_for(5);
    let history = rig.router.view().states.get(&id("b")).unwrap();
    assert_eq!(
        ["n0", "n1"].map(|name| history.held_by(&name.into())),
        [Some(2), Some(1)]
    );
    assert_eq!((having(&rig, "new"), having(&rig, "old")), (1, 9));
    assert_eq!(rig.tally("b").objects.ready, 10);
}

#[test]
fn a_revision_that_is_still_to_come_does_not_keep_what_an_exception_gave() {
    let favour = format!(
        "{{{{ if .Values.on }}}}\n{}{{{{ end }}}}",
        config_map("favour")
    );
    let spec = |is_for_all: bool, excepted: &[&str]| {
        let entries = excepted
            .iter()
            .map(|name| json!({"name": name, "values": {"on": true}}));
        let mut spec = if is_for_all { canary("1h") } else { json!({}) };
        spec["values"] = json!({"on": is_for_all});
        spec["valuesFor"] = entries.collect();
        spec
    };
    for restarts in [false, true] {
        let mut rig = Rig::new();
        let subjects = |rig: &mut Rig| {
            rig.namespace("n0", &["a", "canary"]);
            rig.namespaces(1..3, &["a"]);
        };
        subjects(&mut rig);
        for is_for_all in [false, true] {
            rig.config("a", &[&favour], spec(is_for_all, &["n1", "n2"]));
            rig.run_for(5);
        }
        if restarts {
            rig.restart();
            subjects(&mut rig);
        }
        rig.config("a", &[&favour], spec(true, &["n2"]));
        rig.list("ConfigMap");
        rig.run_for(20);
        assert_eq!(rig.names().len(), 3, "in the grace period");
        rig.run_for(20);
        assert_eq!(rig.names(), ["n0/favour", "n2/favour"], "{restarts}");
        rig.run_for(3600);
        assert_eq!(rig.names().len(), 3);
    }
}

#[test]
fn what_an_unfinished_revision_dropped_and_the_next_puts_back_stays() {
    let mut rig = fleet();
    rig.config("a", &[], waves(json!([{"size": "100%"}])));
    rig.run_for(10);
    rig.config("a", &[&sized("new")], canary("1h"));
    rig.run_for(120);
    assert_eq!((having(&rig, "new"), having(&rig, "old")), (1, 9));
}

#[test]
fn an_object_whose_exception_waits_is_repaired_to_what_it_had() {
    let with_size = |name: &str| {
        format!(
            "{}data:\n  size: {{{{ .Values.size }}}}\n",
            config_map(name)
        )
    };
    let spec = |exceptions: &Value| {
        let first = json!({"name": "first", "readyWhen": "{{ eq .data.size `old` }}", "objectTemplate": with_size("first")});
        let last = json!({"after": ["first"], "objectTemplate": with_size("last")});
        json!({"templates": [first, last], "valuesFor": exceptions})
    };
    let exception = |size: &str| json!([{"name": "n0", "values": {"size": size}}]);
    for (usual, before, after) in [
        ("old", json!([]), exception("new")),
        ("new", exception("old"), json!([])),
    ] {
        let mut rig = Rig::new();
        rig.namespace("n0", &["a"]);
        for exceptions in [&json!([]), &before, &after] {
            let mut spec = spec(exceptions);
            spec["values"] = json!({"size": usual});
            rig.config("a", &[], spec);
            rig.run_for(2);
            rig.list("ConfigMap");
            rig.run_for(2);
        }
        rig.objects.retain(|key, _| key.name != "last");
        rig.list("ConfigMap");
        rig.run_for(5);
        assert_eq!(
            (having(&rig, "new"), having(&rig, "old")),
            (1, 1),
            "{usual}"
        );
    }
}

#[test]
fn an_exception_brings_no_later_values_into_an_aggregate() {
    let list = format!(
        "{}data:\n  size: '{{{{ range .Subjects }}}}{{{{ .Values.size }}}}{{{{ end }}}}'\n",
        config_map("all").replace("name: all", "name: all\n  namespace: n0")
    );
    let mut rig = Rig::new();
    rig.namespace("n0", &["a", "canary"]);
    rig.namespace("n1", &["a"]);
    let exception = json!([{"name": "n0", "values": {"other": 1}}]);
    for (size, mut spec, exceptions) in
        [("a", json!({}), json!([])), ("b", canary("1h"), exception)]
    {
        spec["templates"] = json!([{"scope": "Config", "objectTemplate": list}]);
        spec["values"] = json!({"size": size});
        spec["valuesFor"] = exceptions;
        rig.config("a", &[], spec);
        rig.run_for(10);
        assert_eq!(having(&rig, "aa"), 1, "{:?}", rig.objects);
    }
}

#[test]
fn an_edit_under_suspension_is_no_completed_revision() {
    for last in ["draft", "new"] {
        let mut rig = fleet();
        rig.config("a", &[&sized("draft")], json!({"suspend": true}));
        rig.run_for(5);
        rig.config("a", &[&sized(last)], canary("1h"));
        rig.run_for(60);
        assert_eq!((having(&rig, last), having(&rig, "old")), (1, 9));
    }
}

#[test]
fn a_shared_object_that_is_deleted_comes_back_as_it_was() {
    let shared = |size: &str| sized(size).replace("name: own", "name: own\n  namespace: n9");
    let mut rig = fleet();
    rig.config("a", &[&shared("old")], json!({}));
    rig.run_for(60);
    rig.config("a", &[&shared("new")], canary("1h"));
    rig.run_for(5);
    rig.delete("n9", "own");
    rig.run_for(5);
    assert_eq!((having(&rig, "new"), having(&rig, "old")), (0, 1));
}

#[test]
fn a_lost_revision_makes_no_member_of_a_subject_that_it_did_not_select() {
    let mut rig = fleet();
    rig.config("a", &[&sized("new")], canary("1h"));
    rig.run_for(5);
    rig.stored
        .retain(|address, _| !address.name.starts_with("revision-"));
    rig.restart();
    rig.namespace("n0", &["a", "canary"]);
    rig.namespaces(1..10, &["a"]);
    rig.namespaces(10..20, &[]);
    rig.config("a", &[&sized("new")], canary("1h"));
    rig.list("ConfigMap");
    rig.run_for(60);
    assert_eq!(rig.router.view().rollouts.members(&id("a")).count(), 10);
}

#[test]
fn an_object_whose_change_is_refused_is_repaired_to_what_it_had() {
    let mut rig = fleet();
    rig.is_invalid = |object| object["data"]["size"] == "bad";
    rig.config("a", &[&sized("bad")], json!({}));
    rig.run_for(60);
    rig.delete("n5", "own");
    let mut edited = rig.objects.values().last().unwrap().clone();
    edited["data"]["size"] = "edited".into();
    rig.overwrite(edited);
    rig.run_for(2);
    assert_eq!(
        (having(&rig, "old"), rig.tally("a").subjects.failed),
        (10, 10)
    );
    rig.is_invalid = |_| false;
    rig.run_for(400);
    assert_eq!(having(&rig, "bad"), 10);
}

#[test]
fn drift_during_a_restart_brings_no_waiting_change_along() {
    let spec = |size: &str| {
        let first = json!({"name": "first", "readyWhen": "{{ eq .data.size \"old\" }}", "objectTemplate": sized(size).replace("own", "first")});
        json!({"templates": [first, {"after": ["first"], "objectTemplate": sized(size)}]})
    };
    for is_deleted in [false, true] {
        let mut rig = Rig::new();
        let start = |rig: &mut Rig, size: &str| {
            rig.config("a", &[], spec(size));
            for _ in 0..2 {
                rig.list("ConfigMap");
                rig.run_for(5);
            }
        };
        rig.namespace("n0", &["a"]);
        start(&mut rig, "old");
        rig.save_record("a");
        start(&mut rig, "new");
        assert_eq!((having(&rig, "new"), having(&rig, "old")), (1, 1));
        rig.restart();
        rig.objects
            .retain(|key, _| !(is_deleted && key.name == "own"));
        for object in rig
            .objects
            .values_mut()
            .filter(|it| it["data"]["size"] == "old")
        {
            object["data"]["size"] = "edited".into();
        }
        rig.namespace("n0", &["a"]);
        start(&mut rig, "new");
        assert_eq!(
            (having(&rig, "new"), having(&rig, "old")),
            (1, 1),
            "{is_deleted}"
        );
    }
}

#[test]
fn what_a_later_wave_adds_does_not_keep_what_a_subject_lost_during_a_restart() {
    let favour = format!(
        "{{{{ if .Labels.favoured }}}}\n{}{{{{ end }}}}",
        config_map("favour")
    );
    let edit = |rig: &mut Rig| {
        let templates = [&*sized("old"), &favour, &config_map("added")];
        rig.config("a", &templates, canary("1h"));
    };
    let mut rig = fleet();
    rig.namespace("n1", &["a", "favoured"]);
    rig.config("a", &[&sized("old"), &favour], json!({}));
    rig.run_for(5);
    edit(&mut rig);
    rig.run_for(5);
    assert!(rig.names().contains(&"n1/favour".into()));

    rig.restart();
    rig.namespace("n0", &["a", "canary"]);
    rig.namespaces(1..10, &["a"]);
    edit(&mut rig);
    rig.list("ConfigMap");
    rig.run_for(60);
    assert!(!rig.names().contains(&"n1/favour".into()));
    assert_eq!(rig.objects.len(), 11);
}

#[test]
fn a_shared_object_waits_for_its_last_subject_through_a_restart() {
    let shared = |size: &str| sized(size).replace("name: own", "name: shared\n  namespace: hub");
    let mut rig = fleet();
    rig.namespace("hub", &[]);
    rig.config("a", &[&shared("old")], json!({}));
    rig.run_for(60);
    // So that the subjects that wait have no mark of their own yet.
    rig.refused.insert("hub".into());
    rig.config("a", &[&shared("new")], canary("1h"));
    rig.run_for(5);

    rig.restart();
    rig.refused.clear();
    rig.is_hasty = true;
    rig.namespace("hub", &[]);
    rig.namespace("n0", &["a", "canary"]);
    rig.namespaces(1..10, &["a"]);
    rig.config("a", &[&shared("new")], canary("1h"));
    rig.list("ConfigMap");
    rig.run_for(60);
    assert_eq!((having(&rig, "new"), having(&rig, "old")), (0, 1));
    rig.run_for(3700);
    assert_eq!((having(&rig, "new"), having(&rig, "old")), (1, 0));
}

#[test]
fn a_canary_that_leaves_during_its_soak_proves_nothing() {
    let mut rig = fleet();
    rig.config("a", &[&sized("new")], canary("60s"));
    rig.run_for(5);
    let namespaces = nsconfig_core::config::SubjectType::namespaces();
    rig.router
        .observe_subject_deletion(namespaces, &"n0".into(), 0);
    rig.run_for(120);
    assert_eq!(
        (having(&rig, "old"), waits_for(&rig).as_deref()),
        (9, Some("Approval"))
    );
}

#[test]
fn each_halt_of_a_wave_is_on_record() {
    let mut rig = fleet();
    let template = sized("new") + "  need: '{{ .Labels.need }}'\n";
    rig.config("a", &[&template], canary("1h"));
    for labels in [
        &["a", "canary"][..],
        &["a", "canary", "need"],
        &["a", "canary"],
    ] {
        rig.namespace("n0", labels);
        rig.run_for(10);
    }
    let history = rig.router.view().states.get(&id("a")).unwrap();
    assert_eq!(history.latest().unwrap().waves[0].halts.len(), 2);
}

#[test]
fn no_approval_completes_a_suspended_revision_or_takes_the_place_of_another() {
    let mut rig = fleet();
    let mut spec = waves(json!([{"size": 1, "approval": true, "soak": "1h"}]));
    for _ in 0..2 {
        ask(
            &mut rig,
            &[&sized("new")],
            spec.clone(),
            Wish::Approve(Approved::Wave(1)),
        );
        rig.run_for(5);
    }
    spec["suspend"] = true.into();
    ask(
        &mut rig,
        &[&sized("new")],
        spec,
        Wish::Approve(Approved::All),
    );
    let latest = rig
        .router
        .view()
        .states
        .get(&id("a"))
        .unwrap()
        .latest()
        .unwrap();
    assert_eq!((latest.approvals.len(), latest.end), (1, None));
}
