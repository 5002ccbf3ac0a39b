//! A config with an account sees, keeps and delays only what that account could.

use nsconfig_core::sources::{Permission, Territory};
use nsconfig_object::Account;
use serde_json::{Value, json};

use crate::rig::{Rig, config_map, id};

const BINDING: &str =
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: own} }";

fn as_team(mut spec: Value) -> Value {
    spec["serviceAccountRef"] = json!({"namespace": "n0", "name": "team"});
    spec
}

fn writes_in_n0(permission: &Permission) -> bool {
    permission.verb == "patch" && permission.territory == Territory::Namespace("n0".into())
}

/// What is left of the platform's objects in `n0` and `n1`, once it has revoked them beside the team's config.
fn left_beside(platforms: &str, teams: &str, spec: Value) -> Vec<String> {
    let mut rig = Rig::new();
    rig.allows = |permission| writes_in_n0(permission) || permission.verb == "get";
    rig.namespaces(0..2, &["platform", "team"]);
    rig.config("platform", &[platforms], json!({}));
    rig.run_for(1);
    rig.config("team", &[teams], as_team(spec));
    rig.run_for(1);
    rig.namespaces(0..2, &["team"]);
    rig.run_for(33);
    rig.names()
}

#[test]
fn a_config_keeps_only_what_its_account_may_write() {
    let own = &config_map("own");
    for (template, spec) in [
        (own.as_str(), json!({})),
        (own, json!({"suspend": true})),
        ("{{ does not compile", json!({})),
        (&format!("{own}{{{{ fail .Name }}}}"), json!({})),
    ] {
        assert_eq!(left_beside(own, template, spec), ["n0/own"], "{template}");
    }
}

#[test]
fn only_a_write_shows_the_right_to_keep_a_binding() {
    assert_eq!(left_beside(BINDING, BINDING, json!({})), ["n0/own"]);
    assert_eq!(
        left_beside(BINDING, BINDING, json!({"suspend": true})),
        [""; 0]
    );
}

#[test]
fn an_object_that_the_account_may_not_write_is_not_even_read() {
    let mut rig = Rig::new();
    rig.allows = writes_in_n0;
    rig.namespace("n0", &["team"]);
    rig.namespace("bank", &[]);
    let elsewhere = |namespace| format!("{}  namespace: {namespace}\n", config_map("pin"));
    rig.config(
        "team",
        &[&elsewhere("bank"), &elsewhere("absent")],
        as_team(json!({})),
    );
    rig.run_for(1);
    let reasons = Vec::from_iter(rig.tally("team").failures.into_iter().map(|it| it.reason));
    assert_eq!(
        (reasons, rig.attempts),
        (vec!["Forbidden".to_owned(); 2], 0)
    );
}

#[test]
fn a_subject_is_hidden_until_the_account_may_see_it() {
    let mut rig = Rig::new();
    rig.allows = writes_in_n0;
    rig.namespaces(0..3, &["team"]);
    let copy = format!("{}  namespace: n0\n", config_map("of-{{ .Name }}"));
    rig.config("team", &[&copy], as_team(json!({})));
    rig.run_for(2);
    let tally = rig.tally("team");
    assert_eq!(rig.names(), ["n0/of-n0"]);
    assert_eq!((tally.subjects.selected, tally.failures.len()), (1, 0));

    rig.allows = |permission| writes_in_n0(permission) || permission.verb == "get";
    rig.run_for(21);
    assert_eq!(rig.objects.len(), 3);
    rig.run_for(70);
    let asked = rig.access_reviews;
    rig.run_for(300);
    assert_eq!(rig.access_reviews, asked);

    rig.allows = writes_in_n0;
    rig.namespace("n1", &["team", "news"]);
    rig.run_for(100);
    assert_eq!(rig.objects.len(), 3, "a revoked right deletes nothing");
    assert_eq!(rig.tally("team").failures[0].reason, "Forbidden");
}

#[test]
fn an_account_that_sees_nothing_fails_alike_whatever_there_is() {
    let failures = [0, 3].map(|count| {
        let mut rig = Rig::new();
        rig.allows = |_| false;
        rig.namespaces(0..count, &["team"]);
        rig.config("team", &[&config_map("own")], as_team(json!({})));
        rig.run_for(1);
        rig.tally("team").failures
    });
    assert_eq!(failures[0], failures[1]);
    assert_eq!(failures[0][0].reason, "Forbidden");
}

#[test]
fn a_broken_config_does_not_inherit_the_rights_of_its_name() {
    let mut rig = Rig::new();
    rig.config("a", &[&config_map("own")], json!({}));
    rig.config("a", &["{{ does not compile"], as_team(json!({})));
    let account = rig.router.view().configs.account(&id("a")).cloned();
    assert_eq!(account, "n0/team".parse::<Account>().ok());
}

#[test]
fn an_aggregate_keeps_the_subjects_that_its_account_loses_sight_of() {
    let list = "{apiVersion: v1, kind: ConfigMap, metadata: {name: all, namespace: n0}, data: {all: '{{ range .Subjects }}{{ .Name }}{{ end }}'} }";
    let spec = || as_team(json!({"templates": [{"scope": "Config", "objectTemplate": list}]}));
    let mut rig = Rig::new();
    rig.allows = |permission| writes_in_n0(permission) || permission.verb == "get";
    rig.namespaces(0..3, &["a"]);
    rig.config("a", &[], spec());
    rig.run_for(5);
    rig.allows = writes_in_n0;
    rig.run_for(40);
    rig.namespaces(0..4, &["a", "other"]);
    rig.run_for(120);
    let written = Vec::from_iter(rig.objects.values().map(|it| &it["data"]["all"]));
    assert_eq!(written, ["n0n1n2"]);
    assert_eq!(rig.tally("a").subjects.failed, 2);
}
