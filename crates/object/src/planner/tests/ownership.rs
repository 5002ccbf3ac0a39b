//! Who gets an object, and what becomes of it afterwards, row by row.

use super::*;
use crate::migrate::{former_seal, unsigned_marks};
use crate::policy::may_show;

fn adoption(policy: Option<&str>) -> Value {
    policy.map_or(json!({}), |policy| json!({"adoptionPolicy": policy}))
}

#[test]
fn an_existing_object_is_joined_as_its_policy_says() {
    let system = "{apiVersion: v1, kind: Namespace, metadata: {name: kube-system} }";
    let rows = [
        (SETTINGS, None, "Merged"),
        (SETTINGS, Some("Merge"), "Merged"),
        (SETTINGS, Some("Adopt"), "Owner"),
        (SETTINGS, Some("Refuse"), "Conflict"),
        (COMPANION, None, "Conflict"),
        (COMPANION, Some("Merge"), "Merged"),
        (COMPANION, Some("Adopt"), "Owner"),
        (ITSELF, None, "Merged"),
        (ITSELF, Some("Adopt"), "Merged"),
        (ITSELF, Some("Refuse"), "Conflict"),
        (DEFAULT_ACCOUNT, None, "Merged"),
        (DEFAULT_ACCOUNT, Some("Adopt"), "Merged"),
        (DEFAULT_ACCOUNT, Some("Refuse"), "Conflict"),
        (system, Some("Adopt"), "Merged"),
    ];
    for (template, policy, expected) in rows {
        let desired = desired_with(template, adoption(policy));
        let turn = Played::take(wanting(&[&desired]), theirs(&desired, json!({})));
        assert_eq!(turn.summary(), expected, "{template} under {policy:?}");
        assert_eq!(turn.purposes.is_empty(), expected == "Conflict");
    }
}

#[test]
fn what_was_created_goes_as_its_policy_says() {
    let system = "{apiVersion: v1, kind: Namespace, metadata: {name: kube-extra} }";
    let rows = [
        (SETTINGS, None, "Owner", "absent"),
        (SETTINGS, Some("Retain"), "Owner", "Retained"),
        (COMPANION, None, "Owner", "Retained"),
        (COMPANION, Some("Delete"), "Owner", "absent"),
        (system, Some("Delete"), "Owner", "Retained"),
        (DEFAULT_ACCOUNT, Some("Delete"), "Merged", ""),
        (ITSELF, Some("Delete"), "absent", "absent"),
    ];
    for (template, policy, at_first, at_last) in rows {
        let desired = desired_with(template, json!({"deletionPolicy": policy}));
        let turn = created(&desired);
        assert_eq!(turn.summary(), at_first, "{template} under {policy:?}");
        let turn = turn.then(leaving(&[&desired]));
        assert_eq!(turn.summary(), at_last, "{template} under {policy:?}");
    }
}

#[test]
fn nothing_is_deleted_that_is_protected_wanted_or_unapproved() {
    let desired = desired(SETTINGS);
    let wanted = Goal {
        kept_alive: true,
        ..leaving(&[&desired])
    };
    let unapproved = Goal {
        may_delete: false,
        ..leaving(&[&desired])
    };
    for goal in [wanted, unapproved] {
        assert_eq!(created(&desired).then(goal).summary(), "Owner");
    }
    let own = "{apiVersion: v1, kind: Namespace, metadata: {name: nsconfig} }";
    let own = desired_with(own, json!({"deletionPolicy": "Delete"}));
    assert_eq!(created(&own).then(leaving(&[&own])).summary(), "Retained");
}

#[test]
fn a_shared_object_goes_with_its_last_owner_unless_one_retains_it() {
    let a = desired(SETTINGS);
    let b = desired_by(&pair("b", "shop"), SETTINGS, json!({}));
    let shared = Played::take(wanting(&[&a, &b]), None);
    assert_eq!(shared.summary(), "Owner Owner");
    assert_eq!(shared.then(leaving(&[&a, &b])).purposes, [Purpose::Delete]);
    let one_left = shared.then(wanting(&[&b]).without(&[&a]));
    assert_eq!(one_left.purposes, [Purpose::Withdraw]);
    assert_eq!(one_left.object()["data"], json!({"size": "small"}));

    let keeper = desired_by(&b.pair, SETTINGS, json!({"deletionPolicy": "Retain"}));
    let shared = Played::take(wanting(&[&a, &keeper]), None);
    assert_eq!(shared.then(leaving(&[&a, &keeper])).summary(), "Retained");
}

#[test]
fn a_disputed_field_stays_with_its_holder_and_passes_on_in_place() {
    let a = desired(SETTINGS);
    let b = desired_by(
        &pair("b", "shop"),
        &SETTINGS.replace("small", "large"),
        json!({}),
    );
    let disputed = created(&b).then(wanting(&[&a, &b]));
    assert_eq!(disputed.summary(), "Owner Conflict");
    assert_eq!(disputed.problems[0].0, a.pair);
    // A holder that is suspended or failing has no render, and keeps its fields all the same.
    assert_eq!(created(&b).then(wanting(&[&a])).summary(), "Owner Conflict");

    let passed = disputed.then(wanting(&[&a]).without(&[&b]));
    assert_eq!(passed.summary(), "Owner");
    assert_eq!(passed.object()["data"]["size"], "small");
    assert!(!passed.purposes.contains(&Purpose::Delete));
}

#[test]
fn a_merge_is_withdrawn_to_what_was_there() {
    let desired = desired(&SETTINGS.replace("size: small", "size: small, ours: x"));
    let before = json!({"size": "huge", "theirs": "x"});
    let merged = Played::take(
        wanting(&[&desired]),
        theirs(&desired, json!({"data": before})),
    );
    assert_eq!(merged.object()["data"]["size"], "small");
    let after = merged.then(leaving(&[&desired]));
    assert_eq!(
        (after.summary().as_str(), &after.object()["data"]),
        ("", &before)
    );
}

#[test]
fn a_companion_belongs_to_its_subject_alone() {
    let literal = "{apiVersion: v1, kind: Namespace, metadata: {name: shop-argo} }";
    let companion = desired(COMPANION);
    let made = created(&companion);
    let retained = made.then(leaving(&[&companion]));
    let mut namesake = companion.clone();
    namesake.subject.uid = "another".into();
    let by =
        |config, subject, policy| desired_by(&pair(config, subject), literal, adoption(policy));
    let rows = [
        (&made, by("b", "shop", None), "Owner Owner"),
        (&made, by("a", "bank", None), "Owner Conflict"),
        (&made, by("a", "bank", Some("Merge")), "Owner Merged"),
        (&made, by("b", "shop-argo", None), "Owner Merged"),
        (&made, namesake.clone(), "Owner Conflict"),
        (&retained, companion.clone(), "Owner"),
        (&retained, namesake, "Retained Conflict"),
        (&retained, by("a", "bank", None), "Retained Conflict"),
        (&retained, by("a", "bank", Some("Adopt")), "Owner"),
    ];
    for (row, (before, visitor, expected)) in rows.into_iter().enumerate() {
        let mut words: Vec<String> = Vec::new();
        let turn = before.then(wanting(&[&visitor]));
        words.extend(turn.summary().split(' ').map(str::to_owned));
        let mut expected: Vec<&str> = expected.split(' ').collect();
        words.sort();
        expected.sort();
        assert_eq!(words, expected, "row {row}");
    }
}

#[test]
fn a_mark_or_a_managers_name_that_someone_else_wrote_causes_nothing() {
    let desired = desired(SETTINGS);
    let mut forger = wanting(&[&desired]);
    forger.keyring = Arc::new(Keyring::new(b"a guess", Past::default()));
    let forged = Played::take(forger, None);
    let ignored = forged.then(leaving(&[&desired]));
    assert_eq!(
        (ignored.purposes, ignored.object),
        (Vec::new(), forged.object.clone())
    );
    assert_eq!(forged.then(wanting(&[&desired])).summary(), "Merged");
}

#[test]
fn neither_a_forged_mark_nor_an_old_one_prevents_a_deletion() {
    let a = desired(SETTINGS);
    let keeper = desired_by(
        &pair("b", "shop"),
        SETTINGS,
        json!({"deletionPolicy": "Retain"}),
    );
    let mut forger = wanting(&[&keeper]);
    forger.keyring = Arc::default();
    assert_eq!(
        created(&a).then(forger).then(leaving(&[&a])).summary(),
        "absent"
    );

    let earlier = desired_with(SETTINGS, json!({"deletionPolicy": "Retain"}));
    let retained = created(&earlier).then(leaving(&[&earlier]));
    let taken_back = retained.then(wanting(&[&a]));
    assert_eq!(
        taken_back.object()["metadata"]["labels"],
        json!({"nsconfig.io/managed": "true"})
    );
    let remembered = taken_back.planner.observed().cloned();
    assert_eq!(
        retained
            .then(Goal {
                remembered,
                ..leaving(&[&a])
            })
            .summary(),
        "absent"
    );
}

#[test]
fn a_mark_that_was_planted_before_the_key_was_lost_deletes_writes_and_exempts_nothing() {
    let after_loss = |planted: Played, leaver: &DesiredObject| {
        let mut object = planted.object.unwrap();
        object["metadata"]["resourceVersion"] = json!("1");
        object["metadata"]["creationTimestamp"] = json!("1970-01-01T00:00:00Z");
        let past = Past {
            resource_version: 1,
            key_was_lost: true,
            ..Past::default()
        };
        let keyring = Arc::new(Keyring::new(b"a new key", past));
        Played::take(
            Goal {
                keyring,
                ..leaving(&[leaver])
            },
            Some(object),
        )
    };
    let mut companion = desired_with(COMPANION, json!({"deletionPolicy": "Delete"}));
    companion.lineage = [
        pair("a", "shop").config.clone(),
        pair("all", "shop").config.clone(),
    ]
    .into();
    let turn = after_loss(created(&companion), &companion);
    assert_eq!(turn.summary(), "Retained");
    assert!(turn.marks()[0].details().lineage.is_empty());

    let settings = desired(SETTINGS);
    let merged = Played::take(
        wanting(&[&settings]),
        theirs(&settings, json!({"data": {"size": "planted"}})),
    );
    assert_eq!(
        after_loss(merged, &settings).object()["data"]["size"],
        "small"
    );
}

#[test]
fn a_higher_priority_takes_a_field_and_the_lower_keeps_its_others() {
    let low = desired(&SETTINGS.replace("size: small", "size: small, low: x"));
    let mut high = desired_by(
        &pair("b", "shop"),
        &SETTINGS.replace("small", "large"),
        json!({}),
    );
    high.priority = 10;
    let both = created(&low).then(wanting(&[&low, &high]));
    assert_eq!(both.summary(), "Owner Owner");
    assert_eq!(both.object()["data"], json!({"size": "large", "low": "x"}));
    assert_eq!(both.then(wanting(&[&low, &high])).purposes, []);
    let alone = both.then(wanting(&[&low]).without(&[&high]));
    assert_eq!(
        (alone.summary().as_str(), &alone.object()["data"]["size"]),
        ("Owner", &json!("small"))
    );
}

#[test]
fn a_priority_that_the_server_refuses_wins_nothing() {
    let low = desired(SETTINGS);
    let high = |size: &str| {
        let mut high = desired_by(
            &pair("b", "shop"),
            &SETTINGS.replace("small", size),
            json!({}),
        );
        high.priority = 10;
        high
    };
    let size_after = |object: Option<Value>| {
        let refused = high("huge");
        let mut planner = Planner::new(wanting(&[&low, &refused]));
        planner.fail(&refused.pair, Problem::new(Reason::Forbidden, "no"));
        let turn = Played::carry_on(planner, object);
        assert_eq!(turn.problems.len(), 1, "the lower config is not stalled");
        turn.object()["data"]["size"].clone()
    };
    assert_eq!(size_after(None), "small");
    assert_eq!(size_after(created(&low).object), "small");
    let overridden = created(&low).then(wanting(&[&low, &high("large")]));
    assert_eq!(size_after(overridden.object), "large");
}

#[test]
fn an_object_is_made_again_only_where_every_rule_allows_it() {
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data} }";
    let asks = || json!({"recreate": true});
    let verdict = |turn: Played| {
        let recreation = turn.planner.recreation(&pair("a", "shop"), turn.object());
        recreation.err().unwrap_or("allowed")
    };
    let asking = desired_with(SETTINGS, asks());
    let other = desired_by(
        &pair("b", "shop"),
        &SETTINGS.replace("size", "shape"),
        json!({}),
    );
    assert_eq!(verdict(created(&asking)), "allowed");
    assert!(verdict(created(&desired(SETTINGS))).contains("recreate: true"));
    assert!(verdict(created(&desired_with(claim, asks()))).contains("holds data"));
    assert!(
        verdict(Played::take(
            wanting(&[&asking]),
            theirs(&asking, json!({}))
        ))
        .contains("delete it")
    );
    assert!(verdict(Played::take(wanting(&[&asking, &other]), None)).contains("agree"));
}

#[test]
fn secrecy_stays_with_the_object_for_as_long_as_the_value_may() {
    let shown = |turn: &Played, next: &DesiredObject| {
        may_show(&next.key, std::slice::from_ref(next), turn.marks())
    };
    for (policies, is_shown_afterwards) in [
        (json!({}), true),
        (json!({"excludedPaths": [".data"]}), false),
    ] {
        let plain = desired_with(SETTINGS, policies);
        let mut secret = plain.clone();
        secret.secret = true;
        let before = created(&secret);
        let showable = shown(&before, &plain);
        assert_eq!((showable.old, showable.new), (false, true));
        assert_eq!(
            shown(&before.then(wanting(&[&plain])), &plain).old,
            is_shown_afterwards
        );
    }
}

#[test]
fn a_namespace_that_the_first_release_marked_as_a_project_is_signed_in_place() {
    let project = "{apiVersion: project.openshift.io/v1, kind: Project, metadata: {name: '{{ .Name }}-argo'} }";
    let desired = desired(project);
    let seal = former_seal(&desired.key, &desired.pair).unwrap();
    let mark = r#"{"config":"NamespaceConfig/a","subject":"shop","role":"Owner","digest":"0000000000000001"}"#;
    let manager = seal.annotation.replace("nsconfig.io/claim-", "nsconfig/a/");
    let body =
        json!({"metadata": {"labels": {"dropped": "x"}, "annotations": {&seal.annotation: mark}}});
    let old = applied_by(&manager, &desired, body, None).unwrap();
    let found = unsigned_marks(&keyring(), &desired.key, &Metadata::of(&old), |_| Some(""));
    let past = Past {
        unsigned_marks: found.into_iter().collect(),
        ..Past::default()
    };
    let keyring = Arc::new(Keyring::new(KEY, past));
    let turn = Played::take(
        Goal {
            keyring,
            ..wanting(&[&desired])
        },
        Some(old),
    );
    assert_eq!(turn.summary(), "Owner");
    assert!(is_proved(&desired, turn.object()));
    let metadata = turn.object()["metadata"].to_string();
    assert!(
        !metadata.contains(&seal.annotation) && !metadata.contains("dropped"),
        "{metadata}"
    );
}
