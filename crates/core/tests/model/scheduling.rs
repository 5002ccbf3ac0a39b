//! When objects get their turns.

use std::time::Duration;

use nsconfig_core::config::SubjectType;
use nsconfig_core::desired::Listing;
use nsconfig_core::observed::Sighting;
use nsconfig_core::{Outcome, Priority, Sight};
use serde_json::json;

use crate::rig::{Rig, config_map, id};
use crate::waves::{having, sized};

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
    while rig.router.evaluate_next(&rig.environment).is_some() {}
    rig.router
        .set_listing(SubjectType::namespaces(), Listing::Pending);
    rig.run_for(1);
    assert_eq!(rig.objects.len(), 0);
    rig.router
        .set_listing(SubjectType::namespaces(), Listing::Complete);
    rig.run_for(1);
    assert_eq!(rig.objects.len(), 1);
}

#[test]
fn a_list_that_ends_during_a_turn_tells_whether_the_object_is_gone() {
    for (is_shown, list_version, expected) in
        [(true, 99, false), (false, 99, true), (false, 1, false)]
    {
        assert_eq!(
            is_lost(is_shown, list_version),
            expected,
            "{is_shown} {list_version}"
        );
    }
}

/// The reply to the object's creation arrives after a list has ended.
fn is_lost(is_shown: bool, list_version: u64) -> bool {
    let mut rig = Rig::new();
    rig.namespace("n0", &["a"]);
    rig.config("a", &[&config_map("own")], json!({}));
    rig.run_for(1);
    let (key, object) = rig.objects.pop_first().unwrap();
    let observed = rig.router.view().observed.get(&key).cloned();
    let began = rig.router.view().now;
    rig.router.forget(&key.kind, None);
    rig.router.resync();
    let turn = rig.router.next_turn(Priority::Resync).unwrap();
    rig.router.begin(&turn, None, &rig.environment).unwrap();
    if is_shown {
        rig.router.observe(&key, Sighting::of(&object, began));
    }
    rig.router.end_list(&key.kind, None, began, list_version);
    let created = Outcome {
        sight: Sight::Certain(observed),
        ..Outcome::default()
    };
    rig.router.finish(&key, created);
    rig.router.view().observed.is_unsure(&key)
}

#[test]
fn an_object_that_nothing_renders_any_more_does_not_stay_in_doubt() {
    let mut rig = Rig::new();
    rig.namespace("n0", &["a"]);
    rig.config("a", &[&config_map("own")], json!({}));
    while rig.router.evaluate_next(&rig.environment).is_some() {}
    rig.namespace("n0", &[]);
    while rig.router.evaluate_next(&rig.environment).is_some() {}
    let key = rig.router.next_turn(Priority::Resync).unwrap().key;
    let unanswered = Outcome {
        sight: Sight::Stale(None),
        ..Outcome::default()
    };
    rig.router.finish(&key, unanswered);
    assert!(rig.router.view().observed.is_unsure(&key));
    rig.run_for(20);
    assert!(!rig.router.view().observed.is_unsure(&key));
}

#[test]
fn a_slow_render_is_followed_by_a_pause_for_the_other_configs() {
    let mut rig = Rig::new();
    rig.namespaces(0..3, &["slow", "quick"]);
    rig.config("slow", &[&config_map("slow")], json!({}));
    let (_, priority) = rig.router.evaluate_next(&rig.environment).unwrap();
    rig.router
        .charge_evaluation(&id("slow"), priority, std::time::Duration::from_secs(2));
    rig.config("quick", &[&config_map("quick")], json!({}));
    rig.run_for(2);
    assert_eq!(rig.objects.len(), 4);
    rig.run_for(1);
    assert_eq!(rig.objects.len(), 6);
}

#[test]
fn after_a_restart_a_rival_waits_until_the_holder_is_rendered() {
    let mut rig = Rig::new();
    let show_namespaces = |rig: &mut Rig| {
        rig.namespaces(0..9, &["a"]);
        rig.namespace("n9", &["a", "b"]);
    };
    show_namespaces(&mut rig);
    for (config, size) in [("a", "holder"), ("b", "rival")] {
        rig.config(config, &[&sized(size)], json!({}));
        rig.run_for(5);
    }
    rig.restart();
    rig.is_hasty = true;
    show_namespaces(&mut rig);
    rig.config("b", &[&sized("rival")], json!({}));
    rig.list("ConfigMap");
    rig.router.evaluate_next(&rig.environment).unwrap();
    rig.config("a", &[&sized("holder")], json!({}));
    rig.run_for(60);
    assert_eq!(having(&rig, "holder"), 10);
}

#[test]
fn a_throttled_object_waits_only_where_the_server_has_taken_nothing_since_it_was_sent() {
    for is_other_taken in [false, true] {
        let mut rig = Rig::new();
        rig.namespaces(0..2, &["a"]);
        rig.config("a", &[&config_map("own")], json!({}));
        while rig.router.evaluate_next(&rig.environment).is_some() {}
        let [first, second] = [(); 2].map(|()| {
            let turn = rig.router.next_turn(Priority::Resync).unwrap();
            rig.router.begin(&turn, None, &rig.environment).unwrap();
            rig.router.take_place(&turn);
            turn.key
        });
        let throttled = |was_throttled| Outcome {
            was_throttled,
            retry_after: Duration::from_secs(8),
            ..Outcome::default()
        };
        let later = rig.router.view().now + Duration::from_millis(1);
        rig.router.advance(later);
        rig.router.finish(&first, throttled(!is_other_taken));
        rig.router.finish(&second, throttled(true));
        assert_eq!(rig.router.view().schedule.has_queued(), is_other_taken);
    }
}
