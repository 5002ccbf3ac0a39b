//! Who is in an aggregate: its grace period, its budget, and subjects that make it fail.

use nsconfig_core::config::SubjectType;

use nsconfig_core::configs::Record;
use nsconfig_core::store::Shown;
use nsconfig_object::Time;
use serde_json::{Value, json};

use crate::rig::{Rig, config_map, id};

/// Lists the subjects' names. The label `bad` makes it fail.
const LIST: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: list, namespace: hub}
data:
{{- range .Subjects }}
{{- if hasKey .Labels "bad" }}{{ fail "bad" }}{{ end }}
  {{ .Name }}: x
{{- end }}
"#;

fn spec(list: &str, has_own_objects: bool) -> Value {
    let own = has_own_objects.then(|| json!({"objectTemplate": config_map("own")}));
    let list = json!({"scope": "Config", "objectTemplate": list});
    json!({"templates": Value::from_iter(own.into_iter().chain([list]))})
}

fn with_members(count: usize, has_own_objects: bool) -> Rig {
    let mut rig = Rig::new();
    rig.namespace("hub", &[]);
    rig.namespaces(0..count, &["a"]);
    rig.config("a", &[], spec(LIST, has_own_objects));
    rig.run_for(2);
    assert_eq!(listed(&rig).len(), count);
    rig
}

fn listed(rig: &Rig) -> Vec<&str> {
    let (_, list) = rig
        .objects
        .iter()
        .find(|(key, _)| key.name == "list")
        .unwrap();
    let entries = list["data"].as_object().into_iter().flatten();
    entries.map(|(key, _)| key.as_str()).collect()
}

fn failing(rig: &Rig) -> Vec<String> {
    rig.tally("a")
        .failures
        .into_iter()
        .map(|it| it.subject)
        .collect()
}

#[test]
fn a_subject_stays_for_the_grace_period_even_if_it_is_deleted() {
    let mut rig = with_members(3, false);
    rig.namespace("n0", &[]);
    rig.router
        .observe_subject_deletion(SubjectType::namespaces(), &"n1".into(), 0);
    rig.run_for(28);
    assert_eq!((listed(&rig).len(), rig.tally("a").objects.pending), (3, 2));
    rig.namespace("n0", &["a"]);
    rig.run_for(5);
    assert_eq!(
        (listed(&rig), rig.tally("a").objects.pending),
        (vec!["n0", "n2"], 0)
    );
}

#[test]
fn the_loss_of_most_subjects_waits_for_one_approval() {
    for has_own_objects in [false, true] {
        let mut rig = with_members(12, has_own_objects);
        rig.namespaces(1..12, &[]);
        rig.run_for(700);
        assert_eq!((listed(&rig).len(), rig.tally("a").objects.held), (12, 11));
        let approval = rig.approval("a");
        rig.annotated_config("a", &[], spec(LIST, has_own_objects), approval);
        rig.run_for(10);
        assert_eq!((listed(&rig), rig.tally("a").objects.held), (vec!["n0"], 0));
    }
}

#[test]
fn a_suspended_subject_stays() {
    let mut rig = with_members(2, false);
    let mut suspended = spec(LIST, false);
    suspended["suspendFor"] = json!([{"name": "n0"}]);
    rig.config("a", &[], suspended);
    rig.namespaces(0..2, &[]);
    rig.run_for(100);
    assert_eq!(listed(&rig), ["n0"]);
}

#[test]
fn a_subject_that_turns_bad_keeps_its_entry_and_holds_up_nobody() {
    let mut rig = with_members(2, false);
    rig.namespace("n0", &["a", "bad"]);
    rig.namespace("n2", &["a"]);
    rig.namespace("n3", &["a", "bad"]);
    rig.run_for(2);
    assert_eq!(listed(&rig), ["n0", "n1", "n2"]);
    assert_eq!(failing(&rig), ["n0", "n3"]);
    rig.namespaces(0..4, &["a"]);
    rig.run_for(2);
    assert_eq!((listed(&rig).len(), failing(&rig).len()), (4, 0));
}

#[test]
fn a_fault_drops_a_subject_only_after_the_grace_period_and_never_all() {
    let mut rig = with_members(3, false);
    let failing_for = |test: &str| spec(&LIST.replace(r#"hasKey .Labels "bad""#, test), false);
    rig.config("a", &[], failing_for("true"));
    rig.run_for(100);
    assert_eq!(
        (listed(&rig).len(), failing(&rig)),
        (3, vec!["*".to_owned()])
    );
    rig.config("a", &[], failing_for(r#"eq .Name "n1""#));
    rig.run_for(28);
    assert_eq!(listed(&rig).len(), 3);
    rig.run_for(5);
    assert_eq!(
        (listed(&rig), failing(&rig)),
        (vec!["n0", "n2"], vec!["n1".to_owned()])
    );
}

#[test]
fn where_subjects_fail_only_together_the_newcomer_is_left_out() {
    let mut rig = with_members(3, false);
    let limited = LIST.replace(r#"hasKey .Labels "bad""#, "gt (len $.Subjects) 3");
    rig.config("a", &[], spec(&limited, false));
    rig.run_for(2);
    rig.namespace("late", &["a"]);
    rig.run_for(2);
    assert_eq!(
        (listed(&rig), failing(&rig)),
        (vec!["n0", "n1", "n2"], vec!["late".to_owned()])
    );
}

/// The operator stops, and the next finds its record and these namespaces.
fn restart(rig: &mut Rig, spec: Value, labels: &[&[&str]]) {
    let record = rig
        .router
        .view()
        .configs
        .slot(&id("a"))
        .unwrap()
        .record()
        .config_map();
    rig.restart();
    rig.router.observe_stored(
        &Record::address(&id("a")),
        &Shown::present(record),
        Time::default(),
    );
    rig.namespace("hub", &[]);
    for (number, labels) in labels.iter().enumerate() {
        rig.namespace(&format!("n{number}"), labels);
    }
    rig.config("a", &[], spec);
    rig.list("ConfigMap");
}

#[test]
fn a_subject_that_left_or_failed_unseen_has_its_grace_period_and_no_more() {
    let mut failing = spec(LIST, false);
    failing["labelMatchTemplate"] =
        json!({"a": r#"{{ if hasKey .Labels "bad" }}{{ div 1 0 }}{{ end }}on"#});
    for (spec, labels) in [
        (spec(LIST, false), &[][..]),
        (spec(LIST, false), &["a", "bad"]),
        (failing, &["a", "bad"]),
    ] {
        let mut rig = with_members(2, false);
        restart(&mut rig, spec, &[labels, &["a"]]);
        rig.run_for(28);
        assert_eq!(listed(&rig), ["n0", "n1"]);
        rig.run_for(5);
        assert_eq!(listed(&rig), ["n1"]);
    }
}

/// Lists each subject's labels. The server refuses `bad`, and `unique` more than once.
fn with_picky_server(count: usize) -> (Rig, Value) {
    let list = LIST
        .replace(
            r#"{{- if hasKey .Labels "bad" }}{{ fail "bad" }}{{ end }}"#,
            "",
        )
        .replace(": x", r#": {{ keys .Labels | sortAlpha | join "," }}"#);
    let mut rig = with_members(count, false);
    rig.is_invalid = |object| {
        let text = object["data"].to_string();
        text.contains("bad") || text.matches("unique").count() > 1
    };
    rig.config("a", &[], spec(&list, false));
    rig.run_for(2);
    (rig, spec(&list, false))
}

fn entry<'a>(rig: &'a Rig, name: &str) -> &'a Value {
    &rig.objects.values().next().unwrap()["data"][name]
}

#[test]
fn a_value_that_the_server_refuses_holds_up_nobody_else() {
    let (mut rig, _) = with_picky_server(40);
    rig.namespace("n0", &["a", "bad"]);
    rig.namespace("new-bad", &["a", "bad"]);
    rig.namespace("new-good", &["a"]);
    rig.namespace("n1", &[]);
    rig.run_for(4);
    assert_eq!((entry(&rig, "n0"), listed(&rig).len()), (&json!("a"), 41));
    assert_eq!(failing(&rig), ["n0", "new-bad"]);
    assert!(rig.probes < 16, "{}", rig.probes);
    // A tenant that keeps changing its bad value delays no revocation.
    for round in 0..36 {
        rig.namespace("n0", &["a", "bad", &format!("round-{round}")]);
        rig.run_for(1);
    }
    assert!(!listed(&rig).contains(&"n1"));
    rig.namespace("n0", &["a", "good"]);
    rig.run_for(4);
    assert_eq!(entry(&rig, "n0"), "a,good");
    assert_eq!(failing(&rig), ["new-bad"]);
    rig.is_invalid = |_| false;
    rig.run_for(65);
    assert!(listed(&rig).contains(&"new-bad") && failing(&rig).is_empty());
}

#[test]
fn of_two_values_that_the_server_refuses_together_the_later_is_left_out() {
    let (mut rig, _) = with_picky_server(3);
    rig.namespace("n2", &["a", "unique"]);
    rig.run_for(2);
    rig.namespace("n0", &["a", "unique"]);
    rig.run_for(4);
    assert_eq!([entry(&rig, "n0"), entry(&rig, "n2")], ["a", "a,unique"]);
    assert_eq!(failing(&rig), ["n0"]);
}

#[test]
fn a_refusal_for_most_subjects_drops_nobody_and_costs_few_dry_runs() {
    let (mut rig, _) = with_picky_server(40);
    rig.config("a", &[], spec(&LIST.replace(": x", ": bad"), false));
    rig.run_for(200);
    assert_eq!(
        (listed(&rig).len(), failing(&rig)),
        (40, vec!["*".to_owned()])
    );
    assert!(rig.probes < 32, "{}", rig.probes);
}

#[test]
fn a_subject_that_is_known_to_fail_keeps_its_entry_through_restarts() {
    let mut undecided = spec(LIST, false);
    undecided["labelMatchTemplate"] =
        json!({"a": r#"{{ if hasKey .Labels "bad" }}{{ div 1 0 }}{{ end }}on"#});
    for spec in [Some(spec(LIST, false)), Some(undecided), None] {
        let (mut rig, refused) = with_picky_server(2);
        let spec = spec.unwrap_or(refused);
        // The rig saves a record only at a restart.
        restart(&mut rig, spec.clone(), &[&["a"], &["a"]]);
        rig.run_for(2);
        rig.namespace("n0", &["a", "bad"]);
        for _ in 0..2 {
            rig.run_for(5);
            rig.saves.clear();
            restart(&mut rig, spec.clone(), &[&["a", "bad"], &["a"], &["a"]]);
            rig.run_for(100);
            assert_eq!(listed(&rig), ["n0", "n1", "n2"], "{spec}");
            assert_eq!(failing(&rig), ["n0"]);
            assert!(!rig.saves.iter().any(|name| name.starts_with("state-")));
        }
    }
}

#[test]
fn no_subject_takes_a_key_or_an_object_that_another_has() {
    const WISH: &str = r#"{{ if hasKey .Labels "grab" }}n2{{ else }}{{ .Name }}{{ end }}"#;
    let by_key = LIST.replace("{{ .Name }}: x", &format!("{WISH}: {{{{ .Name }}}}"));
    let by_object = format!(
        "{{{{ range .Subjects }}}}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {WISH}\n  namespace: hub\ndata:\n  n2: {{{{ .Name }}}}\n{{{{ end }}}}"
    );
    for (list, name) in [(by_key, "list"), (by_object, "n2")] {
        let holder = |rig: &Rig| {
            let found = rig.objects.iter().find(|(key, _)| key.name == name);
            found.unwrap().1["data"]["n2"].clone()
        };
        let mut rig = with_members(3, false);
        rig.config("a", &[], spec(&list, false));
        rig.run_for(60);
        rig.namespace("n0", &["a", "grab"]);
        rig.namespace("a-newcomer", &["a", "grab"]);
        rig.namespace("n2", &["a", "unrelated"]);
        rig.run_for(60);
        assert_eq!(
            (holder(&rig), failing(&rig)),
            ("n2".into(), vec!["a-newcomer".into(), "n0".into()])
        );
        restart(&mut rig, spec(&list, false), &[&["a"], &["a"], &["a"]]);
        rig.namespace("n1", &["a", "grab"]);
        rig.run_for(60);
        assert_eq!(
            (holder(&rig), failing(&rig)),
            ("n2".into(), vec!["n1".into()])
        );
    }
}

#[test]
fn many_refused_values_of_one_tenant_delay_no_revocation() {
    for count in [11, 400] {
        let (mut rig, _) = with_picky_server(3);
        rig.namespaces(3..3 + count, &["a", "bad"]);
        rig.namespace("n1", &[]);
        rig.run_for(40);
        assert_eq!(listed(&rig), ["n0", "n2"]);
    }
}

#[test]
fn a_subject_keeps_no_exception_by_failing() {
    let mut spec = spec(&LIST.replace(": x", ": {{ .Values.role }}"), false);
    spec["values"] = json!({"role": "view"});
    spec["valuesFor"] = json!([{"name": "n0", "values": {"role": "admin"}}]);
    let mut rig = with_members(2, false);
    rig.config("a", &[], spec.clone());
    rig.run_for(5);
    rig.namespace("n0", &["a", "bad"]);
    rig.run_for(5);
    assert_eq!(entry(&rig, "n0"), "admin");
    spec["valuesFor"] = json!([]);
    rig.config("a", &[], spec);
    rig.run_for(5);
    assert_eq!(entry(&rig, "n0"), "view");
}

#[test]
fn a_rename_drops_nobody_who_is_suspended_or_held() {
    for (count, leaving, suspended) in [(3, 0..1, json!([{"name": "n0"}])), (12, 0..12, json!([]))]
    {
        let mut spec = spec(LIST, false);
        spec["suspendFor"] = suspended;
        spec["labelSelector"] = json!({"matchLabels": {"a": "on"}});
        let mut rig = with_members(count, false);
        restart(&mut rig, spec.clone(), &vec![&["a"][..]; count]);
        rig.run_for(5);
        rig.namespaces(leaving, &[]);
        rig.run_for(60);
        rig.config("b", &[], spec);
        rig.router.assume_deleted(&id("a"));
        rig.run_for(700);
        assert_eq!(listed(&rig).len(), count);
    }
}

#[test]
fn a_subject_that_was_deleted_has_its_grace_period_through_a_restart() {
    let mut rig = with_members(3, false);
    rig.save_record("a");
    rig.router
        .observe_subject_deletion(SubjectType::namespaces(), &"n2".into(), 0);
    rig.run_for(5);
    restart(&mut rig, spec(LIST, false), &[&["a"], &["a"]]);
    rig.run_for(28);
    assert_eq!(listed(&rig), ["n0", "n1", "n2"]);
    rig.run_for(5);
    assert_eq!(listed(&rig), ["n0", "n1"]);
}

#[test]
fn the_loss_of_an_aggregates_many_objects_waits_for_approval() {
    let each = |label: &str| {
        let object =
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Name }}', namespace: hub} }";
        format!(
            "{LIST}{{{{ range .Subjects }}}}{{{{ if .Labels.{label} }}}}\n---\n{object}{{{{ end }}}}{{{{ end }}}}"
        )
    };
    let mut rig = Rig::new();
    rig.namespace("hub", &[]);
    rig.namespaces(0..12, &["a", "gold"]);
    rig.config("a", &[], spec(&each("gold"), false));
    rig.run_for(2);
    rig.config("a", &[], spec(&each("glod"), false));
    rig.run_for(60);
    assert_eq!((rig.names().len(), rig.tally("a").objects.held), (13, 12));
    let approval = rig.approval("a");
    rig.annotated_config("a", &[], spec(&each("glod"), false), approval);
    rig.run_for(60);
    assert_eq!(rig.names(), ["hub/list"]);
}
