//! Forward: a subject gets no revision before its wave, and none that is older than it had.
//!
//! A revision is told by the version in its objects' annotations, and health by the controllers' own knowledge.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::content::stamp;
use crate::controllers::workloads::{Phase, phase};
use crate::failure::{Failure, Law, Rule};
use crate::history::config::{Config, ConfigName, duration};
use crate::history::selection::matches;
use crate::history::statement::{Claim, Statement};
use crate::play::record::{Calm, Moment, Record, said_of, sole_claim};
use crate::play::status::Status;
use crate::product::{Name, Time};
use crate::simulation::seconds;
use crate::store::{Address, Change};

pub const NEVER_BACK: Rule = Rule(
    Law::Forward,
    "no subject gets an older revision than it had",
);
pub const PROVEN: Rule = Rule(
    Law::Forward,
    "a wave waits until those before it are proven and have soaked",
);
pub const APPROVED: Rule = Rule(Law::Forward, "a wave waits for its approval");
pub const NOT_EMPTY: Rule = Rule(
    Law::Forward,
    "a wave that takes nobody holds up those after it",
);
pub const NOT_KEPT: Rule = Rule(
    Law::Forward,
    "a revision keeps nothing for a subject whose wave has not come",
);
pub const NO_FALSE_HALT: Rule = Rule(
    Law::Forward,
    "a server that is busy or away halts no roll-out",
);

/// A write that brings an object another version than the operator last gave it.
pub struct Arrival<'a> {
    pub change: &'a Change,
    pub claim: Claim<'a>,
    pub version: &'a str,
    /// The write that brought the version before.
    earlier: Option<&'a Change>,
}

/// Only of objects that one config renders for one subject. Neither of two leaders knows the other's writes.
pub fn arrivals(record: &Record) -> Vec<Arrival<'_>> {
    let mut last = BTreeMap::<&Address, &Change>::new();
    let arrival = |change| {
        let change: &Change = change;
        let claim = sole_claim(&record.moments, &change.address)?;
        let version = stamp(change.after(), claim.0)?;
        let had = |it: &&Change| stamp(it.after(), claim.0) == Some(version);
        if last.get(&change.address).is_some_and(had) {
            return None;
        }
        let earlier = last.insert(&change.address, change);
        (!record.troubles.had_two_leaders_near(change.time)).then_some(Arrival {
            change,
            claim,
            version,
            earlier,
        })
    };
    record.operator_changes().filter_map(arrival).collect()
}

pub fn check(record: &Record) -> Vec<Failure> {
    let mut failures = Vec::from_iter(record.operator_changes().filter_map(false_halt));
    for (index, moment) in record.moments.iter().enumerate() {
        let statements = moment
            .latest_statements()
            .filter(|_| moment.calm == Calm::Rest);
        failures.extend(statements.filter_map(|it| kept_early(&record.moments[..=index], it)));
    }
    for arrival in arrivals(record) {
        let found = step_back(record, &arrival).or_else(|| too_early(record, &arrival));
        failures.extend(found.map(|(rule, why)| {
            let (version, time) = (arrival.version, seconds(arrival.change.time));
            let failure = rule.broken_at(
                &arrival.change.address,
                format!("gets {version} at {time:.0} s, {why}"),
            );
            failure.of(arrival.claim.0)
        }));
    }
    failures
}

/// An object of an earlier version that only the latest revision states.
fn kept_early(so_far: &[Moment], statement: &Statement) -> Option<Failure> {
    let (moment, config, address) = (so_far.last()?, &statement.config, &statement.address);
    sole_claim(so_far, address)?;
    let had = stamp(moment.objects.value(address), config.name)?;
    let is_kept = had != config.version
        && moment
            .stated(address)
            .iter()
            .all(|it| it.config.version == config.version)
        && moment.configs[config.name]
            .revisions
            .iter()
            .any(|it| it.version == had)
        && !said_of(so_far, address).any(|it| it.template().is_data())
        && !moment.is_stopped(config.name, &statement.subject)
        && moment.shows(config.name, |it| it.is_current() && it.stall().is_none());
    is_kept.then(|| {
        NOT_KEPT
            .broken_at(address, format!("still has {had}"))
            .of(config.name)
    })
}

fn false_halt(change: &Change) -> Option<Failure> {
    let status = Status::of(change.after());
    let mut reasons = status.failures().map(|it| &it["reason"]).peekable();
    // A member that has just left still halts it for what it last failed of.
    let has_left = change.after()["status"]
        .to_string()
        .contains("when it was last selected");
    let is_false = status.is_halted()
        && !has_left
        && reasons.peek().is_some()
        && reasons.all(|it| it == "Unavailable");
    is_false.then(|| {
        NO_FALSE_HALT.broken_at(
            &change.address,
            format!("is halted at {:.0} s", seconds(change.time)),
        )
    })
}

fn has_version(moment: &Moment, config: ConfigName, version: &str) -> bool {
    moment
        .config(config)
        .is_some_and(|it| it.version == version)
}

fn step_back(record: &Record, arrival: &Arrival) -> Option<(Rule, String)> {
    let (earlier, config) = (arrival.earlier?, arrival.claim.0);
    let had = stamp(earlier.after(), config)?;
    let (then, now) = (record.until(earlier), record.until(arrival.change));
    let age = |moments: &[Moment], version| {
        moments
            .iter()
            .rposition(|it| has_version(it, config, version))
    };
    // A subject that has left and come back is a new one.
    let has_stayed = now[then.len() - 1..].iter().all(|it| {
        it.stated(arrival.claim.2)
            .iter()
            .any(|stated| it.is_latest(stated))
    });
    (has_stayed && age(now, arrival.version) < age(then, had))
        .then(|| (NEVER_BACK, format!("after {had}")))
}

/// When the object first had the version, and was healthy where that counts.
pub fn proven_at(record: &Record, claim: Claim, version: &str, needs_health: bool) -> Option<Time> {
    let (config, _, address) = claim;
    let proves = |object: &Value| {
        stamp(object, config) == Some(version) && (!needs_health || phase(object) == Phase::Healthy)
    };
    record
        .changes_to(address)
        .find(|it| proves(it.after()))
        .map(|it| it.time)
}

/// The statuses that the operator wrote for a config before a change.
fn statuses<'a>(record: &'a Record, config: &Config, before: &Change) -> Vec<&'a Change> {
    let is_its =
        |it: &&Change| it.address.served().is_config() && it.address.name.starts_with(config.name);
    let earlier = record
        .operator_changes()
        .take_while(|it| it.version < before.version);
    earlier.filter(is_its).collect()
}

/// The earliest wave that may take the subject.
fn wave_of(config: &Config, moment: &Moment, subject: &Name) -> usize {
    let labels = &moment.objects.value(&config.kind.address(subject))["metadata"]["labels"];
    // An aggregate goes with the wave that takes all the rest.
    let may_take =
        |wave: &Value| !subject.is_empty() || wave["selector"].is_null() && wave["size"].is_null();
    let takes = |wave: &Value| may_take(wave) && matches(&wave["selector"], labels);
    config
        .waves()
        .iter()
        .position(takes)
        .unwrap_or(config.waves().len())
}

fn too_early(record: &Record, arrival: &Arrival) -> Option<(Rule, String)> {
    let ((name, subject, _), version) = (arrival.claim, arrival.version);
    let so_far = record.until(arrival.change);
    let window = &so_far[so_far
        .iter()
        .position(|it| has_version(it, name, version))?..];
    let config = window[0].config(name)?;
    // Subjects that come after an aggregate cannot be proven before it.
    let is_ordered = |moment: &Moment| moment.config(name).is_some_and(|it| it.has_order());
    if subject.is_empty() && window.iter().any(is_ordered) {
        return None;
    }
    let statuses = statuses(record, config, arrival.change);
    let was_complete = statuses.iter().any(|it| {
        Status::of(it.after()).is_rolled_out() && it.after()["spec"]["values"]["version"] == version
    });
    if was_complete
        || !window.iter().all(|it| {
            it.config(name)
                .is_some_and(|it| it.waves() == config.waves())
        })
    {
        return None;
    }
    let own_wave = window.iter().map(|it| wave_of(config, it, subject)).min()?;
    let now = arrival.change.time;
    let since = applied_anew(record, arrival).unwrap_or(window[0].time);
    let is_approved = record.was_approved(name, since, now);
    if config
        .waves()
        .iter()
        .take(own_wave + 1)
        .any(|it| it["approval"] == true)
        && !is_approved
    {
        return Some((APPROVED, "with no approval".into()));
    }
    let is_excused = |member: &Name| {
        let completed = statuses
            .iter()
            .map(|it| Status::of(it.after()))
            .filter(|it| it.is_rolled_out());
        completed
            .rev()
            .take_while(|it| !it.is_ready())
            .any(|it| it.fails_for(member))
    };
    for (index, wave) in config.waves()[..own_wave]
        .iter()
        .enumerate()
        .filter(|(_, it)| it["size"].is_null())
    {
        let takes = |moment: &Moment, member: &Name| wave_of(config, moment, member) == index;
        // Until its wave, a member holds the revision before.
        let failed_before_its_wave = |member: &Name| {
            let mut statuses = statuses.iter().map(|it| Status::of(it.after()));
            statuses.any(|it| {
                let wave = it.json()["rollout"]["wave"].as_u64().unwrap_or(u64::MAX);
                let released = wave.saturating_sub((it.waiting_for() == Some("Approval")).into());
                released <= index as u64 && it.fails_for(member)
            })
        };
        let is_empty = |moment: &Moment| {
            // A member with nothing to change is proven.
            let selected = moment.config(name).map(|it| it.subjects(&moment.objects));
            let name_of =
                |it: &Value| Name::from(it["metadata"]["name"].as_str().unwrap_or_default());
            let stated = moment.all_statements().filter(|it| it.config.name == name);
            let mut members = stated
                .map(|it| it.subject.clone())
                .chain(selected.into_iter().flatten().map(name_of));
            !members.any(|it| takes(moment, &it))
        };
        if window.iter().all(is_empty) && !is_approved && wave["optional"] != true {
            return Some((NOT_EMPTY, format!("though wave {} took nobody", index + 1)));
        }
        let soak = duration(&wave["soak"]).unwrap_or(Duration::ZERO);
        let needs_health = window
            .iter()
            .all(|it| it.config(name).is_some_and(|it| it.is("wait")));
        for statement in window[0]
            .latest_statements()
            .filter(|it| it.config.name == name)
        {
            let (claim, member) = (statement.claim(), &statement.subject);
            let is_judged = statement.template().blueprint.is_stamped
                && sole_claim(&record.moments, &statement.address).is_some()
                && window.iter().all(|it| {
                    takes(it, member)
                        && !it.is_stopped(name, member)
                        && it
                            .objects
                            .get(&config.kind.address(member))
                            .is_none_or(|it| !it.is_terminating())
                        && it.latest_statements().any(|it| it.claim() == claim)
                })
                && !is_excused(member)
                && !failed_before_its_wave(member);
            let needs_health = needs_health && statement.template().blueprint.is_workload();
            if is_judged
                && proven_at(record, claim, version, needs_health).is_none_or(|it| it + soak > now)
            {
                return Some((
                    PROVEN,
                    format!("while {}", standing(record, claim, arrival)),
                ));
            }
        }
    }
    None
}

/// Where the object was taken from this version to another by a revert, when the version was next applied.
fn applied_anew(record: &Record, arrival: &Arrival) -> Option<Time> {
    let (earlier, name) = (arrival.earlier?, arrival.claim.0);
    let had = stamp(earlier.after(), name)?;
    let then = record.until(earlier);
    then.last().filter(|it| has_version(it, name, had))?;
    let mut later = record.until(arrival.change)[then.len()..].iter();
    later
        .find(|it| has_version(it, name, arrival.version))
        .map(|it| it.time)
}

/// How an object stood towards the version that another was getting.
pub fn standing(record: &Record, claim: Claim, arrival: &Arrival) -> String {
    let (config, _, address) = claim;
    let changes = record
        .changes_to(address)
        .filter(|it| it.version < arrival.change.version);
    let last = changes.map(Change::after).rfind(|it| !it.is_null());
    match last
        .filter(|it| stamp(it, config) == Some(arrival.version))
        .map(phase)
    {
        None => format!("{address} lacks it"),
        Some(Phase::Healthy) => format!("{address} is soaking"),
        Some(phase) => format!("{address} {phase}"),
    }
}
