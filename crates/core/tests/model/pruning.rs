//! The path of a deletion: unwanted, grace, confirmed, budget, released.

use nsconfig_core::prune::{Names, SearchFailure, VolumeClaimOwners};
use nsconfig_object::{Digest, Pair};
use serde_json::json;

use crate::rig::{Rig, config_map, id};

/// The config `a` has given each of this many namespaces the ConfigMap `own`.
fn with_objects(count: usize) -> Rig {
    let mut rig = Rig::new();
    rig.namespaces(0..count, &["a"]);
    rig.config("a", &[&config_map("own")], json!({}));
    rig.run_for(1);
    assert_eq!(rig.objects.len(), count);
    rig
}

#[test]
fn an_object_goes_once_it_has_been_unwanted_for_the_whole_grace_period() {
    let mut rig = with_objects(1);
    for _ in 0..3 {
        rig.namespace("n0", &["a"]);
        rig.run_for(1);
        rig.namespace("n0", &[]);
        rig.run_for(29);
        assert_eq!((rig.objects.len(), rig.tally("a").objects.pending), (1, 1));
    }
    rig.run_for(3);
    assert_eq!((rig.objects.len(), rig.tally("a").objects.pending), (0, 0));
}

#[test]
fn nothing_goes_until_direct_reads_confirm_it() {
    let mut rig = with_objects(1);
    rig.readings = None;
    rig.namespace("n0", &[]);
    rig.run_for(100);
    assert_eq!(rig.objects.len(), 1);
    rig.readings = Some(VolumeClaimOwners::default());
    rig.run_for(4);
    assert_eq!(rig.objects.len(), 0);
}

#[test]
fn all_subjects_are_read_only_for_an_object_that_any_of_them_could_render() {
    let only_its_own = Names::Only(["n0".into()].into());
    for (namespace, read) in [
        ("{{ .Name }}", only_its_own),
        ("hub", Names::All),
        ("n0", Names::All),
    ] {
        let mut rig = Rig::new();
        rig.namespace("hub", &[]);
        rig.namespace("n0", &["a"]);
        let template = format!("{}  namespace: {namespace}\n", config_map("one"));
        rig.config("a", &[&template], json!({}));
        rig.run_for(1);
        rig.namespace("n0", &[]);
        rig.run_for(33);
        assert_eq!((rig.objects.len(), rig.namespaces_read), (0, vec![read]));
    }
}

#[test]
fn a_slip_that_empties_most_subjects_is_held_until_it_is_approved() {
    let mut rig = with_objects(12);
    let typo = json!({"labelSelector": {"matchLabels": {"a": "no"}}});
    rig.config("a", &[&config_map("own")], typo.clone());
    rig.run_for(700);
    assert_eq!((rig.objects.len(), rig.tally("a").objects.held), (12, 12));
    rig.annotated_config("a", &[&config_map("own")], typo, rig.approval("a"));
    rig.run_for(3);
    assert_eq!((rig.objects.len(), rig.tally("a").objects.held), (0, 0));
}

#[test]
fn a_removed_template_and_a_deleted_config_do_not_count_against_the_default_budget() {
    let mut rig = with_objects(12);
    rig.config("a", &[&config_map("other")], json!({}));
    rig.run_for(33);
    assert!(rig.objects.len() == 12 && rig.objects.keys().all(|key| key.name == "other"));
    rig.router.assume_deleted(&id("a"));
    rig.run_for(2);
    assert_eq!(rig.objects.len(), 0);
}

#[test]
fn copies_of_a_source_that_went_count_against_it() {
    let mut rig = Rig::new();
    let copy = format!(
        "{{{{ if lookup \"v1\" \"ConfigMap\" \"infra\" \"source\" }}}}\n{}{{{{ end }}}}",
        config_map("copy")
    );
    rig.environment.sources.insert("source".into());
    rig.namespaces(0..12, &["a"]);
    rig.config("a", &[&config_map("own"), &copy], json!({}));
    rig.run_for(1);
    rig.environment.sources.clear();
    let pair = |number| Pair::new(id("a"), format!("n{number}").into());
    rig.router.reconsider_all((0..12).map(pair).collect());
    rig.run_for(60);
    assert_eq!((rig.objects.len(), rig.tally("a").objects.held), (24, 12));
}

#[test]
fn an_object_stays_while_its_successor_is_refused_unless_that_is_approved() {
    let mut rig = with_objects(1);
    rig.refused.insert("renamed".into());
    rig.config("a", &[&config_map("renamed")], json!({}));
    rig.run_for(100);
    assert_eq!(rig.names(), ["n0/own"]);
    let failures = rig.tally("a").failures;
    assert!(
        failures
            .iter()
            .any(|failure| failure.message.contains("likely successor")),
        "{failures:?}"
    );
    rig.annotated_config("a", &[&config_map("renamed")], json!({}), rig.approval("a"));
    rig.run_for(3);
    assert_eq!(rig.objects.len(), 0);
}

#[test]
fn a_doubt_that_keeps_a_leavers_fields_on_a_shared_object_is_told_and_can_be_approved() {
    let mut rig = with_objects(1);
    rig.namespace("n0", &["a", "b"]);
    rig.config("b", &[&config_map("own")], json!({"priority": 5}));
    let broken = format!("{{{{ if {}", config_map("own"));
    rig.config("broken", &[&broken], json!({}));
    rig.run_for(5);
    rig.namespace("n0", &["a"]);
    rig.run_for(60);
    let failures = rig.tally("b").failures;
    assert!(failures[0].message.contains("may render it too"));
    let approval = rig.approval("b");
    rig.annotated_config("b", &[&config_map("own")], json!({"priority": 5}), approval);
    rig.run_for(40);
    assert!(rig.tally("b").failures.is_empty());
    assert_eq!(rig.names(), ["n0/own"]);
}

#[test]
fn more_configs_than_an_object_has_marks_for_may_render_it_alike() {
    let names = Vec::from_iter((0..70).map(|number| format!("c{number}")));
    let mut rig = Rig::new();
    rig.namespace("n0", &["a"]);
    let selector = json!({"labelSelector": {"matchLabels": {"a": "on"}}});
    for name in &names {
        rig.config(name, &[&config_map("own")], selector.clone());
    }
    rig.run_for(5);
    assert!(names.iter().all(|name| rig.tally(name).failures.is_empty()));
    for name in &names[1..] {
        rig.config(name, &[], selector.clone());
    }
    rig.run_for(100);
    assert_eq!(rig.names(), ["n0/own"]);
}

#[test]
fn an_object_that_was_refused_all_along_is_no_successor() {
    let mut rig = with_objects(1);
    rig.refused.insert("other".into());
    rig.config("a", &[&config_map("own"), &config_map("other")], json!({}));
    rig.run_for(5);
    rig.config("a", &[&config_map("other")], json!({}));
    rig.run_for(33);
    assert_eq!(rig.objects.len(), 0);
}

#[test]
fn a_refused_object_of_another_template_is_no_successor() {
    let mut rig = Rig::new();
    rig.refused.insert("tools".into());
    rig.namespace("n0", &["a", "x"]);
    let tagged = config_map("tag-{{ len .Labels }}");
    rig.config("a", &[&tagged], json!({}));
    rig.run_for(1);
    rig.namespace("n0", &["a"]);
    rig.config("a", &[&config_map("tools"), &tagged], json!({}));
    rig.run_for(35);
    assert_eq!(rig.names(), ["n0/tag-1"]);
}

#[test]
fn a_failing_config_holds_back_only_what_it_may_render() {
    let failing = |name: &str| {
        format!(
            "{}data:\n  a: {{{{ .Labels.missing }}}}\n",
            config_map(name)
        )
    };
    for (template, left) in [
        (failing("own"), 1),
        (failing("{{ .Labels.b }}"), 1),
        (failing("other"), 0),
    ] {
        let mut rig = with_objects(1);
        rig.config("b", &[&template], json!({}));
        rig.namespace("n0", &["b"]);
        rig.run_for(40);
        assert_eq!(rig.objects.len(), left, "{template}");
    }
}

#[test]
fn a_config_map_waits_for_a_busy_servers_claims_and_not_for_a_missing_right() {
    for may_pass in [true, false] {
        let mut rig = with_objects(1);
        let failure = SearchFailure {
            why: "no".into(),
            may_pass,
        };
        let unknown = rig.objects.keys().map(|key| (key.clone(), failure.clone()));
        rig.readings = Some(VolumeClaimOwners {
            unknown: unknown.collect(),
            ..VolumeClaimOwners::default()
        });
        rig.namespace("n0", &[]);
        rig.run_for(100);
        assert_eq!(rig.objects.len(), usize::from(may_pass));
        rig.readings = Some(VolumeClaimOwners::default());
        rig.run_for(100);
        assert_eq!(rig.objects.len(), 0);
    }
}

#[test]
fn the_owner_of_a_volume_claim_is_retained() {
    let mut rig = with_objects(2);
    let uid = rig.objects.values().next().unwrap()["metadata"]["uid"].clone();
    rig.readings = Some(VolumeClaimOwners {
        uids: [Digest::of(&uid)].into(),
        ..VolumeClaimOwners::default()
    });
    rig.namespaces(0..2, &[]);
    rig.run_for(35);
    assert_eq!(
        (rig.names(), rig.tally("a").objects.retained),
        (vec!["n0/own".to_owned()], 1)
    );
}

#[test]
fn a_suspension_keeps_objects_counts_what_waits_and_ends_by_itself() {
    let mut rig = with_objects(2);
    let suspension = json!({"suspendFor": [{"name": "n0", "until": "2030-01-01T00:02:00Z"}]});
    rig.config("a", &[&config_map("new")], suspension);
    rig.run_for(100);
    assert_eq!(rig.names(), ["n0/own", "n1/new"]);
    assert_eq!(rig.tally("a").objects.pending, 2);
    rig.run_for(60);
    assert_eq!(rig.names(), ["n0/new", "n1/new"]);
}

#[test]
fn a_refused_deletion_is_reported_and_tried_again() {
    let mut rig = with_objects(1);
    rig.refused.insert("own".into());
    rig.namespace("n0", &[]);
    rig.run_for(40);
    assert_eq!(rig.tally("a").objects.failed, 1);
    rig.refused.clear();
    rig.run_for(21);
    assert_eq!(rig.objects.len(), 0);
}

#[test]
fn a_tenant_whose_render_fails_does_not_hold_back_the_revocations_of_others() {
    let mut rig = with_objects(2);
    rig.config("b", &["{{ if hasKey .Labels \"fails\" }}{{ toYaml (required \"x\" .Labels.missing) }}{{ end }}"], json!({}));
    rig.namespace("n0", &["b", "fails"]);
    rig.namespace("n1", &["b"]);
    rig.run_for(40);
    assert_eq!(rig.names(), ["n0/own"]);
}

#[test]
fn a_config_that_may_render_anything_and_never_rests_holds_up_no_deletion() {
    let mut rig = with_objects(1);
    let anything = r#"{{ .Annotations.objects | default "[]" | fromYamlArray | toJson }}"#;
    rig.config("busy", &[anything], json!({}));
    rig.is_restless = true;
    rig.namespace("n0", &[]);
    rig.run_for(29);
    assert_eq!(rig.objects.len(), 1);
    rig.run_for(4);
    assert_eq!(rig.objects.len(), 0);
}

/// A deletion raises the version of no item, so only the names in the list can show it.
#[test]
fn a_check_waits_for_a_watch_that_has_not_shown_a_configs_deletion() {
    let mut rig = Rig::new();
    rig.config("a", &[&config_map("own")], json!({}));
    let is_behind = |names: &[&str]| {
        let names = names.iter().map(|name| (*name).into()).collect();
        let readings = nsconfig_core::Readings {
            configs: [(nsconfig_api::ConfigKind::Namespace, (names, 1))].into(),
            ..Default::default()
        };
        !nsconfig_core::facts::watches_behind(&readings, rig.router.view()).is_empty()
    };
    assert!(is_behind(&[]));
    assert!(!is_behind(&["a"]));
}
