//! The operator breaks few of these rules, so here someone else does, and the record blames the operator.

use nsconfig_histories::{Propagation, TOKENS};
use serde_json::{Value, json};

use super::*;
use crate::failure::Rule;
use crate::history::Action;
use crate::history::builder::{add, apply, canary_then, leave, version, wait};
use crate::history::config::{Edit, STAMP};
use crate::store::{Actor, Address};

fn settings(tenant: &str) -> Address {
    Address::new("configmaps", tenant, &format!("settings-{tenant}"))
}

fn history(actions: Vec<Action>) -> History {
    let templates = ["settings", "merged settings", "password"].map(add);
    History::after(templates).without_drift().then(actions)
}

/// The rules that are broken where the last action counts as the operator's. Without that, none is.
fn broken_by(actions: Vec<Action>) -> Vec<Rule> {
    let mut record = play(&history(actions), false);
    assert_eq!(check_alone(&record), []);
    let last_step = record.moments.iter().rfind(|it| it.step.is_some());
    let version = last_step.expect("there was a step").version;
    let last = record.changes.iter_mut().find(|it| it.version == version);
    last.expect("a user wrote").actor = Actor::Operator(1);
    check_alone(&record).iter().map(|it| it.rule).collect()
}

#[track_caller]
fn assert_breaks(rule: Rule, actions: impl Into<Vec<Action>>) {
    let broken = broken_by(actions.into());
    assert!(broken.contains(&rule), "{broken:?}");
}

#[test]
fn a_wrong_deletion_is_noticed() {
    let password = Address::new("secrets", "apple", "password-apple");
    let existing = Address::new("configmaps", "apple", "existing");
    let delete = || Action::Delete(settings("apple"));
    assert_breaks(deletions::ONLY_OWN, [Action::Delete(existing)]);
    assert_breaks(deletions::DATA_STAYS, [Action::Delete(password)]);
    assert_breaks(deletions::NOT_WANTED, [delete()]);
    assert_breaks(deletions::GRACE, [leave("apple"), wait(20), delete()]);
    let orphan = Action::DeleteConfig("alpha", Propagation::Orphan);
    assert_breaks(deletions::ORPHANS_STAY, [orphan, wait(60), delete()]);
}

#[test]
fn a_wrong_write_is_noticed() {
    let password = Address::new("secrets", "apple", "password-apple");
    let config = Address::new("namespaceconfigs", "", "alpha");
    let annotate = |address, text: &str| {
        Action::Patch(
            address,
            json!({"metadata": {"annotations": {"note": text}}}),
        )
    };
    let suspend = apply([Edit::Set("suspend", true.into())]);
    assert_breaks(
        writes::PASSWORDS,
        [Action::Patch(
            password,
            json!({"data": {"password": "eA=="}}),
        )],
    );
    assert_breaks(writes::ONLY_STATUS, [annotate(config, "a")]);
    assert_breaks(writes::SECRETS, [annotate(settings("apple"), TOKENS[0])]);
    assert_breaks(
        writes::SUSPENDED,
        [suspend, Action::Rest, annotate(settings("apple"), "a")],
    );
}

#[test]
fn a_revision_before_its_wave_is_noticed() {
    let roll_out = |second: Value, seconds| {
        let stamp = json!({"metadata": {"annotations": {format!("{STAMP}alpha"): "v1"}}});
        let edit = apply([canary_then(second), version("v1")]);
        [
            edit,
            wait(seconds),
            Action::Patch(settings("cherry"), stamp),
        ]
    };
    assert_breaks(forward::PROVEN, roll_out(json!({}), 10));
    assert_breaks(forward::APPROVED, roll_out(json!({"approval": true}), 60));
}

#[test]
fn a_run_that_ends_late_is_noticed() {
    let edit = || apply([version("v1")]);
    let prompt = play(&history(vec![edit()]), false);
    assert_eq!(
        busy::check(&prompt, &play(&history(vec![edit()]), false)),
        []
    );
    let kill = Action::Fault(nsconfig_histories::Fault::Kill);
    let late = play(&history(vec![kill, edit(), wait(600)]), false);
    let failures = busy::check(&prompt, &late);
    assert!(
        !failures.is_empty() && failures.iter().all(|it| it.rule == busy::IN_TIME),
        "{failures:?}"
    );
}
