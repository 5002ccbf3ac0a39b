//! The decisions about waves, as tables.

use std::time::Duration;

use nsconfig_api::ConfigKind;
use nsconfig_object::{ConfigId, Digest, Health, Name, ObjectKey, Problem, Reason, Time};
use serde_json::{Value, json};

use super::decision::decide;
use super::history::{Duty, Ending, History, Place, ReleasedWave, Revision};
use super::members::{Member, MemberFacts, MemberState, Prospect, Tracked};
use super::{Finding, Supervision, unreachable_waves};
use crate::config::Config;

fn config(waves: Value) -> Config {
    let object = json!({"metadata": {"name": "a"}, "spec": {"rollout": {"waves": waves}}});
    Config::compile(ConfigKind::Namespace, &object)
        .ok()
        .unwrap()
}

fn failed() -> MemberState {
    MemberState::Failed(Problem::new(Reason::Rejected, "no"))
}

/// What follows the first wave of revision 2, whose members stand so. None is one that joined later.
fn after_first_wave(members: &[(Option<Duty>, MemberState)]) -> String {
    let mut history = History::default();
    history.begin(Revision::default(), 0, Time::default());
    history.complete(Ending::Completed, Time::default());
    let waves = vec![ReleasedWave {
        subjects: members.len() as u32,
        ..ReleasedWave::default()
    }];
    history.begin(
        Revision {
            waves,
            ..Revision::default()
        },
        0,
        Time::default(),
    );
    let names = Vec::from_iter((0..=members.len()).map(|index| Name::from(index.to_string())));
    let mut all = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let (holds, (duty, state)) = members
            .get(index)
            .map_or((1, (None, MemberState::Well)), |it| (2, it.clone()));
        let place = Place {
            holds,
            wave: duty.map(|_| 0),
            duty: duty.unwrap_or(Duty::Judged),
        };
        history.places.insert(Digest::of(name), place);
        all.push(Member {
            hands_over: false,
            is_left_behind: false,
            name,
            subject: None,
            holds,
            state,
            is_settled: true,
            has_changes: true,
            was_excused_formerly: false,
        });
    }
    let config = config(json!([{"selector": {"matchLabels": {"a": "b"}}}]));
    let (report, milestones) = decide(&config, &mut history, 1, &all, Time::default());
    milestones
        .first()
        .map_or(report.status.waiting_for.unwrap(), |milestone| {
            milestone.reason().into()
        })
}

#[test]
fn a_wave_ends_on_the_proof_of_its_own_members() {
    use MemberState::{Departing, Suspended, UnderWay, Unhealthy, Well};
    let (judged, excused, waived) = (Some(Duty::Judged), Some(Duty::Excused), Some(Duty::Waived));
    let table: [(&[_], &str); 12] = [
        (&[(judged, Well)], "WaveReleased"),
        (&[(judged, Well), (judged, UnderWay)], "Objects"),
        (&[(judged, Unhealthy), (judged, UnderWay)], "Health"),
        (&[(judged, Well), (judged, failed())], "Recovery"),
        (&[(judged, Well), (excused, failed())], "WaveReleased"),
        (&[(judged, Well), (None, failed())], "WaveReleased"),
        (&[(judged, Well), (judged, Suspended)], "WaveReleased"),
        (&[(waived, Unhealthy)], "WaveReleased"),
        (&[(judged, Suspended)], "Suspension"),
        (&[(excused, Well)], "Approval"),
        (&[(judged, Departing)], "Approval"),
        (&[], "Approval"),
    ];
    for (members, expected) in table {
        assert_eq!(after_first_wave(members), expected, "{members:?}");
    }
}

#[test]
fn revisions_are_kept_while_they_are_shown_or_held_and_never_without_bound() {
    for (is_each_held, expected) in [(false, 11), (true, 32)] {
        let mut history = History::default();
        history.begin(Revision::default(), 0, Time::default());
        history.complete(Ending::Completed, Time::default());
        for holds in 2..100 {
            history.begin(Revision::default(), 0, Time::default());
            let place = Place {
                holds,
                wave: None,
                duty: Duty::Judged,
            };
            history
                .places
                .extend(is_each_held.then(|| (Digest::of(&holds), place)));
        }
        assert_eq!(history.revisions().len(), expected);
        assert_eq!(history.last_completed().unwrap().number, 1);
    }
}

#[test]
fn a_wave_after_one_that_takes_all_is_unreachable() {
    for (waves, expected) in [
        (json!([{"size": 1}, {"approval": true}]), None),
        (json!([{"soak": "1m"}, {"size": 1}]), Some(2)),
        (
            json!([{"selector": {"matchLabels": {"a": "1"}}}, {"selector": {"matchLabels": {"a": "1", "b": "2"}}}]),
            Some(2),
        ),
        (
            json!([{"selector": {"matchLabels": {"a": "1", "b": "2"}}}, {"selector": {"matchLabels": {"a": "1"}}}]),
            None,
        ),
        (json!([{"size": 1}, {"size": "100%"}, {}]), Some(3)),
    ] {
        assert_eq!(unreachable_waves(&config(waves)), expected);
    }
}

#[test]
fn neither_the_last_revisions_failure_nor_a_later_repair_counts_against_a_member() {
    use MemberState::{UnderWay, Well};
    let mut tracked = Tracked::after(None, 2, Prospect::default(), true);
    for (state, is_settled, expected) in [
        (failed(), false, UnderWay),
        (failed(), true, failed()),
        (UnderWay, false, UnderWay),
        (Well, true, Well),
        (UnderWay, false, Well),
        (failed(), false, failed()),
    ] {
        let facts = MemberFacts {
            hands_over: false,
            is_left_behind: false,
            name: "a".into(),
            state,
            is_settled,
            has_waiting_objects: false,
            was_excused_formerly: false,
        };
        assert_eq!(
            Member::new(&facts, None, Some(&mut tracked), 2).state,
            expected
        );
    }
}

#[test]
fn a_failure_in_status_ends_the_timeout_only_of_what_was_there_at_the_start() {
    let id = ConfigId::new(ConfigKind::Namespace, "a");
    let key = ObjectKey::of_namespace("shop");
    let mut supervision = Supervision::default();
    supervision.follow(&id, true);
    let have_timed_out = [(1, true), (2, false), (2, true)].map(|(render, is_written)| {
        let finding = Finding {
            key: key.clone(),
            subject: "shop".into(),
            render: [render; 8],
            health: is_written.then(|| Health::InProgress(String::new())),
            was_given_up: true,
        };
        let now = Time::from_unix_seconds(1000);
        supervision.note_health(&id, vec![finding], Duration::from_secs(300), now);
        let unhealthy = &supervision.get(&id).unwrap().unhealthy;
        unhealthy.values().any(|it| it.problem.is_some())
    });
    assert_eq!(have_timed_out, [true, false, false]);
}
