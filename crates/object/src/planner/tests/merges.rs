//! A merge overwrites only what can be put back, and puts it back.

use super::*;

#[test]
fn a_secrets_key_is_overwritten_only_on_request_and_our_values_leave_with_us() {
    let template = "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {pin: b3Vycw==} }";
    let rows = [
        (None, "dGhlaXJz", "Conflict", json!("dGhlaXJz")),
        (None, "", "Merged", json!("")),
        (None, "b3Vycw==", "Merged", json!("b3Vycw==")),
        (Some("Merge"), "dGhlaXJz", "Merged", Value::Null),
    ];
    for (policy, before, expected, after) in rows {
        let desired = desired_with(template, json!({"adoptionPolicy": policy}));
        let merged = Played::take(
            wanting(&[&desired]),
            theirs(&desired, json!({"data": {"pin": before}})),
        );
        assert_eq!(merged.summary(), expected, "{before}");
        assert!(!merged.object()["metadata"].to_string().contains("dGhlaXJz"));
        assert_eq!(
            merged.then(leaving(&[&desired])).object()["data"]["pin"],
            after
        );
    }
}

#[test]
fn a_copy_that_was_equal_follows_its_source_and_then_is_ours() {
    let copy = |pin: &str| {
        desired(&format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, data: {{pin: {pin}}} }}"
        ))
    };
    let (old, new) = (copy("b2xk"), copy("bmV3"));
    let merged = Played::take(
        wanting(&[&old]),
        theirs(&old, json!({"data": {"pin": "b2xk"}})),
    );
    let rotated = merged.then(wanting(&[&new]));
    assert_eq!(rotated.object()["data"]["pin"], "bmV3");
    assert_eq!(
        rotated.then(leaving(&[&new])).object()["data"]["pin"],
        Value::Null
    );
}

#[test]
fn the_latest_value_that_someone_else_set_is_put_back() {
    let (small, large) = (
        desired(SETTINGS),
        desired(&SETTINGS.replace("small", "large")),
    );
    let mut turn = Played::take(
        wanting(&[&small]),
        theirs(&small, json!({"data": {"size": "first"}})),
    );
    let edited = applied_by(
        "them",
        &small,
        json!({"data": {"size": "second"}}),
        turn.object,
    );
    turn = Played::take(wanting(&[&small]), edited);
    assert_eq!(turn.purposes, [Purpose::Repair]);
    turn = turn.then(wanting(&[&large])).then(leaving(&[&large]));
    assert_eq!(turn.object()["data"]["size"], "second");
}

#[test]
fn a_grant_whose_mark_was_lost_is_still_taken_back() {
    let binding = desired(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b}, roleRef: {name: admin}, subjects: [{name: ann}]}",
    );
    let under_another_key = Goal {
        keyring: Arc::default(),
        ..wanting(&[&binding])
    };
    let merged = Played::take(under_another_key, None).then(wanting(&[&binding]));
    assert_eq!(merged.summary(), "Merged");
    let left = merged.then(leaving(&[&binding]));
    assert_eq!(
        (
            left.object().get("subjects"),
            &left.object()["roleRef"]["name"]
        ),
        (None, &json!("admin"))
    );
}

#[test]
fn an_excluded_path_under_string_data_is_left_to_others() {
    let template =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: first} }";
    for path in [".stringData", ".stringData.password"] {
        let desired = desired_with(template, json!({"excludedPaths": [path]}));
        let first = created(&desired);
        assert_eq!(first.object()["data"]["password"], "Zmlyc3Q=");
        let changed = applied_by(
            "them",
            &desired,
            json!({"data": {"password": "bWluZQ=="}}),
            first.object,
        );
        assert!(is_proved(&desired, &changed.unwrap()), "{path}");
    }
}

#[test]
fn erasing_or_renaming_the_field_managers_keeps_no_grant() {
    let binding = desired(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b}, subjects: [{name: ann}]}",
    );
    for before in [json!({"subjects": [{"name": "bo"}]}), json!({})] {
        let merged = Played::take(wanting(&[&binding]), theirs(&binding, before.clone()));
        let renamed =
            json!([{"manager": "them", "operation": "Apply", "fieldsV1": {"f:subjects": {}}}]);
        for managers in [json!([]), renamed] {
            let mut object = merged.object().clone();
            object["metadata"]["managedFields"] = managers;
            let left = Played::take(leaving(&[&binding]), Some(object));
            assert_eq!(left.object()["subjects"], before["subjects"]);
        }
    }
}

#[test]
fn a_large_original_that_is_restored_late_is_still_put_back() {
    let desired = desired(SETTINGS);
    let large = "x".repeat(5000);
    let mut object = theirs(&desired, json!({"data": {"size": large}}));
    let (mut planner, mut stored) = (Planner::new(wanting(&[&desired])), None);
    while let Some(step) = planner.next(object.as_ref()) {
        planner.succeeded(&step, object.as_ref());
        stored = stored.or(step.stores.clone());
        object = step.foresee(object);
    }
    let (name, json) = stored.unwrap();

    let edited = super::desired(&SETTINGS.replace("small", "medium"));
    let mut planner = Planner::new(wanting(&[&edited]));
    planner.take_originals(name, None);
    let without = Played::carry_on(planner, object);
    assert_eq!(without.object()["data"]["size"], "medium");

    let mut planner = Planner::new(leaving(&[&edited]));
    planner.take_originals(name, Some(&json));
    let withdrawn = Played::carry_on(planner, without.object);
    assert_eq!(withdrawn.object()["data"]["size"], large);
}
