//! When objects get their turns.

use std::time::Duration;

use nsconfig_plan::{Listing, Outcome, Priority, Sight, Sighting, SubjectType, Time};
use serde_json::json;

use crate::rig::{Rig, config_map};

#[test]
fn failures_with_one_cause_share_a_back_off_and_all_follow_the_first_success() {
    let mut rig = Rig::new();
    rig.namespaces(0..300, &["a"]);
    rig.refused.insert("own".into());
    rig.config("a", &[&config_map("own")], json!({}));
    rig.run_for(60);
    assert_eq!(rig.tally("a").objects.failed, 300);
    assert!(rig.attempts < 600, "{}", rig.attempts);
    rig.refused.clear();
    rig.run_for(21);
    assert_eq!(
        (rig.objects.len(), rig.tally("a").objects.ready),
        (300, 300)
    );
}

#[test]
fn the_probes_come_round_to_an_object_that_was_cured_alone() {
    let mut rig = Rig::new();
    rig.namespaces(0..40, &["a"]);
    rig.refused
        .extend((0..40).map(|number| format!("n{number}")));
    rig.config("a", &[&config_map("own")], json!({}));
    rig.run_for(60);
    rig.refused.remove("n33");
    rig.run_for(61);
    assert_eq!(rig.names(), ["n33/own"]);
}

#[test]
fn an_object_whose_turn_came_while_subjects_were_not_known_gets_another() {
    let mut rig = Rig::new();
    rig.namespace("n0", &["a"]);
    rig.config("a", &[&config_map("own")], json!({}));
    while rig.model.evaluate_next(&rig.environment).is_some() {}
    rig.model
        .set_listing(SubjectType::namespaces(), Listing::Pending);
    rig.run_for(1);
    assert_eq!(rig.objects.len(), 0);
    rig.model
        .set_listing(SubjectType::namespaces(), Listing::Complete);
    rig.run_for(1);
    assert_eq!(rig.objects.len(), 1);
}

#[test]
fn an_object_that_a_list_showed_during_its_turn_is_not_taken_for_lost() {
    let mut rig = Rig::new();
    rig.namespace("n0", &["a"]);
    rig.config("a", &[&config_map("own")], json!({}));
    rig.run_for(1);
    let (key, object) = rig.objects.pop_first().unwrap();
    let began: Time = rig.model.view().now + Duration::from_secs(1);
    rig.model.advance(began);
    rig.config("a", &[&(config_map("own") + "data: {a: b}")], json!({}));
    while rig.model.evaluate_next(&rig.environment).is_some() {}
    rig.model.next_turn(Priority::Resync).unwrap();
    rig.model.observe(&key, Sighting::of(&object, began));
    rig.model.end_list(&key.kind, None, began);
    rig.model.finish(&key, Outcome::default());
    assert!(!rig.model.view().inventory.is_unsure(&key));
}

#[test]
fn an_object_that_nothing_renders_any_more_does_not_stay_in_doubt() {
    let mut rig = Rig::new();
    rig.namespace("n0", &["a"]);
    rig.config("a", &[&config_map("own")], json!({}));
    while rig.model.evaluate_next(&rig.environment).is_some() {}
    rig.namespace("n0", &[]);
    while rig.model.evaluate_next(&rig.environment).is_some() {}
    let key = rig.model.next_turn(Priority::Resync).unwrap().key;
    let unanswered = Outcome {
        sight: Sight::Stale(None),
        ..Outcome::default()
    };
    rig.model.finish(&key, unanswered);
    assert!(rig.model.view().inventory.is_unsure(&key));
    rig.run_for(20);
    assert!(!rig.model.view().inventory.is_unsure(&key));
}
