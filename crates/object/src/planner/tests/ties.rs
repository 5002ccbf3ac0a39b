//! What adoption leaves of another tool's labels and owner references.

use super::*;

fn adopting(template: &str) -> DesiredObject {
    desired_with(template, json!({"adoptionPolicy": "Adopt"}))
}

fn owned_by(api_version: &str) -> Value {
    json!({"ownerReferences": [{"apiVersion": api_version, "kind": "Tenant", "name": "web", "uid": "1"}]})
}

/// The turn on an object that someone else made with this metadata.
fn meeting(desired: &DesiredObject, metadata: Value) -> Played {
    let mut object = theirs(desired, json!({})).unwrap();
    crate::fields::merge(&mut object["metadata"], metadata);
    Played::take(wanting(&[desired]), Some(object))
}

#[test]
fn adoption_removes_only_the_labels_that_another_tool_deletes_by() {
    let rows = [
        ("generate.kyverno.io/policy-name", "quotas", false),
        ("generate.kyverno.io/trigger-uid", "1", false),
        ("app.kubernetes.io/managed-by", "kyverno", false),
        ("app.kubernetes.io/managed-by", "hnc.x-k8s.io", false),
        ("hnc.x-k8s.io/inherited-from", "parent", false),
        ("capsule.clastix.io/role-binding", "0", false),
        ("projectcapsule.dev/managed-by", "controller", false),
        ("app.kubernetes.io/managed-by", "Helm", true),
        ("capsule.clastix.io/tenant", "web", true),
        ("projectcapsule.dev/tenant", "web", true),
    ];
    for (label, value, stays) in rows {
        let turn = meeting(&adopting(SETTINGS), json!({"labels": {label: value}}));
        assert_eq!(turn.summary(), "Owner");
        let is_there = turn.object()["metadata"]["labels"][label] == value;
        assert_eq!(is_there, stays, "{label}={value}");
    }
}

#[test]
fn adoption_removes_only_capsules_owner_references_and_none_from_a_namespace() {
    let rows = [
        (adopting(SETTINGS), "capsule.clastix.io/v1beta2", 0),
        (adopting(SETTINGS), "example.com/v1", 1),
        (adopting(SETTINGS), "v1", 1),
        (adopting(COMPANION), "capsule.clastix.io/v1beta2", 1),
        (desired(SETTINGS), "capsule.clastix.io/v1beta2", 1),
    ];
    for (desired, api_version, left) in rows {
        let turn = meeting(&desired, owned_by(api_version));
        assert_eq!(turn.problems, []);
        let owners = crate::fields::owner_references(turn.object());
        assert_eq!(owners.count(), left, "{} of {api_version}", desired.key);
    }
}

#[test]
fn ties_are_cut_when_a_merge_becomes_an_adoption_and_not_again() {
    let tied = json!({"labels": {"hnc.x-k8s.io/inherited-from": "parent"}});
    let is_tied = |turn: &Played| {
        turn.object()["metadata"]["labels"]["hnc.x-k8s.io/inherited-from"].is_string()
    };
    let merged = meeting(&desired(SETTINGS), tied.clone());
    assert!(is_tied(&merged));

    let adopter = adopting(SETTINGS);
    let mut adopted = merged.then(wanting(&[&adopter]));
    assert!(!is_tied(&adopted));

    crate::fields::merge(&mut adopted.object.as_mut().unwrap()["metadata"], tied);
    assert_eq!(adopted.then(wanting(&[&adopter])).purposes, []);
}
