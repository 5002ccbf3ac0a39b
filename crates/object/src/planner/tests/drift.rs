//! Drift is a matter of values, and history does not matter.

use super::*;
use crate::desired_object::SelfLookup;
use crate::fields::merge;

const DENY_ALL: &str = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}, policyTypes: [Ingress]} }";
const QUOTA: &str =
    "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 1000m} } }";

/// A change that leaves no trace in the field managers.
fn tampered(turn: &Played, change: Value) -> Value {
    let mut object = turn.object().clone();
    merge(&mut object, change);
    object
}

#[test]
fn values_prove_an_object_whatever_its_managers_say() {
    let rows = [
        (SETTINGS, json!({"status": {"phase": "x"}}), true),
        (SETTINGS, json!({"data": {"theirs": "x"}}), true),
        (SETTINGS, json!({"data": {"size": "huge"}}), false),
        (SETTINGS, json!({"metadata": {"managedFields": []}}), false),
        (QUOTA, json!({"spec": {"hard": {"cpu": "1"}}}), true),
        (QUOTA, json!({"spec": {"hard": {"cpu": "999"}}}), false),
        (QUOTA, json!({"spec": {"scopes": ["BestEffort"]}}), false),
        (DENY_ALL, json!({"spec": {"ingress": [{}]}}), false),
        (
            DENY_ALL,
            json!({"spec": {"podSelector": {"matchLabels": {"a": "b"}}}}),
            false,
        ),
    ];
    for (template, change, is_in_place) in rows {
        let desired = desired(template);
        let object = tampered(&created(&desired), change.clone());
        assert_eq!(is_proved(&desired, &object), is_in_place, "{change}");
        let turn = Played::take(wanting(&[&desired]), Some(object));
        assert_eq!(turn.purposes.is_empty(), is_in_place, "{change}");
        assert!(is_proved(&desired, turn.object()), "{change}");
    }
}

#[test]
fn a_merged_policy_that_holds_others_rules_is_not_in_place() {
    let rows = [
        (json!({}), json!({"ingress": [{}]}), "Merged Conflict"),
        (json!({}), json!({"policyTypes": ["Egress"]}), "Merged"),
        (
            json!({"enforcement": "Declared"}),
            json!({"ingress": [{}]}),
            "Merged",
        ),
        (
            json!({"adoptionPolicy": "Adopt"}),
            json!({"ingress": [{}]}),
            "Owner",
        ),
    ];
    for (policies, spec, expected) in rows {
        let desired = desired_with(DENY_ALL, policies);
        let turn = Played::take(
            wanting(&[&desired]),
            theirs(&desired, json!({"spec": spec})),
        );
        assert_eq!(turn.summary(), expected, "{spec}");
        assert_eq!(is_proved(&desired, turn.object()), turn.problems.is_empty());
    }
}

#[test]
fn replicas_follow_the_template_until_someone_scales() {
    let web = |replicas: u32| {
        desired(&format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{replicas: {replicas}, paused: true}} }}"
        ))
    };
    let replicas = |turn: &Played| turn.object()["spec"]["replicas"].clone();
    let edited = created(&web(2)).then(wanting(&[&web(3)]));
    assert_eq!(replicas(&edited), 3);
    let scaled = applied_by(
        "scaler",
        &web(3),
        json!({"spec": {"replicas": 7}}),
        edited.object,
    );
    assert!(is_proved(&web(3), scaled.as_ref().unwrap()));
    assert_eq!(replicas(&Played::take(wanting(&[&web(4)]), scaled)), 7);
}

#[test]
fn a_null_clears_what_others_set_and_an_earlier_applier_keeps_nothing_that_is_dropped() {
    let service = |spec: &str| {
        let template = format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: a}}, spec: {{ {spec} }} }}"
        );
        desired_with(&template, json!({"adoptionPolicy": "Adopt"}))
    };
    let first = service("type: NodePort, sessionAffinity: ClientIP");
    let before = json!({"spec": {"sessionAffinity": "ClientIP", "externalName": "x", "loadBalancerIP": "y"}});
    let adopted = Played::take(wanting(&[&first]), theirs(&first, before));
    let edited = adopted.then(wanting(&[&service("type: NodePort, externalName: null")]));
    assert_eq!(
        edited.object()["spec"],
        json!({"type": "NodePort", "loadBalancerIP": "y"})
    );
}

#[test]
fn a_render_never_undoes_what_happened_to_the_object_that_it_looked_up() {
    let mut copy = desired(SETTINGS);
    let original = theirs(&copy, json!({"data": {"size": "small"}}));
    copy.self_lookup = Some(SelfLookup::of(original.as_ref()));
    let merged = Played::take(wanting(&[&copy]), original);
    assert_eq!(merged.summary(), "Merged");
    let rotated = applied_by(
        "them",
        &copy,
        json!({"data": {"size": "new"}}),
        merged.object,
    );
    for live in [rotated, None] {
        let turn = Played::take(wanting(&[&copy]), live);
        assert!(turn.purposes.is_empty() && turn.planner.waits_until().is_some());
    }
}

#[test]
fn a_binding_that_a_finalizer_holds_is_emptied_and_reported() {
    let binding = desired(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b}, roleRef: {name: admin}, subjects: [{name: ann}]}",
    );
    let held = json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z", "finalizers": ["example.com/keep"]}});
    let turn = Played::take(
        leaving(&[&binding]),
        Some(tampered(&created(&binding), held)),
    );
    assert_eq!(
        (turn.summary().as_str(), turn.object().get("subjects")),
        ("Owner Terminating", None)
    );
    assert!(turn.problems[0].1.message.contains("example.com/keep"));
}

#[test]
fn a_generated_key_is_made_once_and_passes_to_a_successor() {
    let secret = |user: &str, generate: Value| {
        let template = format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{user: {user}}} }}"
        );
        desired_with(&template, json!({"generate": generate, "recreate": true}))
    };
    let first = created(&secret("ann", json!({"password": {}})));
    let password = &first.object()["data"]["password"];
    assert!(password.is_string());
    let edit = secret("bo", json!({"password": {"length": 8}, "pin": {}}));
    let edited = first.then(wanting(&[&edit]));
    assert!(
        edited.object()["data"]["password"] == *password
            && edited.object()["data"]["pin"].is_string()
    );
    assert!(is_proved(&edit, edited.object()));
    let successor = edited
        .planner
        .recreation(&edit.pair, edited.object())
        .unwrap()
        .successor;
    assert_eq!(successor["data"], edited.object()["data"]);
    assert_eq!(edited.then(leaving(&[&edit])).summary(), "Retained");
}

#[test]
fn an_unread_update_cannot_make_the_object_again() {
    let uid = "00000000-0000-4000-8000-000000000001";
    let mut object = Played::take(wanting(&[&desired(SETTINGS)]), None)
        .object
        .unwrap();
    object["metadata"]["uid"] = uid.into();
    object["metadata"]["resourceVersion"] = "7".into();
    let mut goal = wanting(&[&desired(&SETTINGS.replace("small", "large"))]);
    let observed = Observed::read(&goal.key, &object, &keyring(), None, |_| true);
    goal.remembered = Some(observed);
    let Action::Apply(sent) = Planner::new(goal).shortcut().unwrap().action else {
        panic!("no apply");
    };
    assert_eq!(sent["metadata"]["uid"], uid);
}

#[test]
fn a_stated_default_that_someone_changes_is_put_back() {
    let rows = [
        ("hostNetwork", json!(false), json!(true)),
        ("dnsPolicy", json!("ClusterFirst"), json!("None")),
        ("terminationGracePeriodSeconds", json!(30), json!(0)),
        ("tolerations", json!([]), json!([{"operator": "Exists"}])),
    ];
    for (name, stated, theirs) in rows {
        let desired = desired(&format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{hostname: p, {name}: {stated} }} }}"
        ));
        let made = created(&desired);
        assert!(is_proved(&desired, made.object()), "{name}");
        let drifted = applied_by(
            "them",
            &desired,
            json!({"spec": {name: theirs}}),
            made.object,
        );
        assert!(!is_proved(&desired, drifted.as_ref().unwrap()), "{name}");
        let repaired = Played::take(wanting(&[&desired]), drifted);
        assert_eq!(repaired.object()["spec"][name], stated, "{name}");
    }
}

#[test]
fn a_confirmation_ends_when_another_pair_leaves_though_a_third_has_come() {
    let [a, b, c] = ["a", "b", "c"].map(|it| desired_by(&pair(it, "shop"), SETTINGS, json!({})));
    let read = |played: &Played, earlier: Option<&Observed>| {
        Observed::read(&a.key, played.object(), &keyring(), earlier, |_| false)
    };
    let shared = Played::take(wanting(&[&a, &b]), None);
    let mut earlier = read(&shared, None);
    for holding in earlier.holdings.iter_mut() {
        holding.confirmed = true;
    }
    for (goal, stays_confirmed) in [
        (wanting(&[&a, &b, &c]), true),
        (wanting(&[&a]).without(&[&b]), false),
        (wanting(&[&a, &c]).without(&[&b]), false),
    ] {
        let later = read(&shared.then(goal), Some(&earlier));
        assert_eq!(later.holding(&a.pair).unwrap().confirmed, stays_confirmed);
    }
}

#[test]
fn an_edit_drops_a_field_of_a_plain_creation_that_no_apply_followed() {
    let mut object = created(&desired(SETTINGS)).object().clone();
    let creator = json!({"manager": crate::marks::RESET_MANAGER, "operation": "Update"});
    merge(&mut object["metadata"]["managedFields"][0], creator);
    let edited = desired(&SETTINGS.replace("size", "shape"));
    let mut goal = wanting(&[&edited]);
    goal.remembered = Some(Observed::read(&goal.key, &object, &keyring(), None, |_| {
        true
    }));
    let planner = Planner::new(goal);
    assert!(planner.shortcut().is_none());
    let turn = Played::carry_on(planner, Some(object));
    assert_eq!(turn.object()["data"], json!({"shape": "small"}));
}

#[test]
fn only_a_step_that_keeps_nothing_it_has_read_may_go_without_its_version() {
    let settings = desired(SETTINGS);
    let made = created(&settings).object;
    let first = |goal: Goal, object: Option<&Value>| Planner::new(goal).next(object).unwrap();
    assert!(
        first(wanting(&[&settings]), None)
            .for_any_version()
            .is_none()
    );

    let edited = desired(&SETTINGS.replace("small", "large"));
    let update = first(wanting(&[&edited]), made.as_ref());
    let Action::Apply(applied) = update.for_any_version().unwrap().action else {
        panic!("{update:?}");
    };
    assert!(
        applied["metadata"]["resourceVersion"].is_null() && applied["metadata"]["uid"].is_string()
    );

    let deletion = first(leaving(&[&settings]), made.as_ref());
    let action = deletion.for_any_version().unwrap().action;
    assert!(matches!(
        action,
        Action::Delete {
            resource_version: None,
            ..
        }
    ));
}
