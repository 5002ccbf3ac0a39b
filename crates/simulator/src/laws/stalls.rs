//! Ready, the other way round: a config that is not Ready has a true reason.

use serde_json::Value;

use super::content::unheld;
use crate::controllers::workloads::{Phase, phase};
use crate::failure::{Failure, Law, Rule};
use crate::history::holes::NO_SOURCE;
use crate::history::selection::items;
use crate::history::statement::Statement;
use crate::history::world::{self, HUB};
use crate::play::record::{Calm, Moment, Record, said_of, sole_claim};
use crate::play::status::Status;
use crate::store::Address;
use crate::store::admission::{REFUSED, validate};

pub const ENDS: Rule = Rule(
    Law::Ready,
    "a config at rest is Ready, or says what it waits for",
);
pub const ACCEPTED: Rule = Rule(Law::Ready, "a sound config is not called invalid");
pub const REACHABLE: Rule = Rule(
    Law::Ready,
    "an object that the server would take is not called rejected",
);

pub const UNAFFECTED: Rule = Rule(
    Law::Ready,
    "a deleted config disputes nothing with one that was Ready",
);

pub const EXPLAINED: Rule = Rule(
    Law::Ready,
    "status gives a template's own words for why it fails",
);

pub fn check(record: &Record) -> Vec<Failure> {
    let mut failures =
        Vec::from_iter((1..record.moments.len()).filter_map(|it| haunted(record, it)));
    for moment in record.moments.iter().filter(|it| it.calm == Calm::Rest) {
        failures.extend(hanging(moment).chain(wrongly_invalid(moment)));
        failures.extend(
            moment
                .latest_statements()
                .filter_map(|it| unexplained(moment, it)),
        );
        let statements = moment.latest_statements();
        failures.extend(statements.filter_map(|it| wrongly_rejected(record, moment, it)));
    }
    failures
}

/// Under `wait` or `after`, a config may be waiting for a workload, until its timeout.
fn hanging(moment: &Moment) -> impl Iterator<Item = Failure> {
    moment.configs.iter().filter_map(|(name, applied)| {
        let config = applied.latest();
        let mut own = moment.all_statements().filter(|it| it.config.name == *name);
        let has_excuse = config.is("suspend")
            || !config.fields["suspendFor"].is_null()
            || own.any(|it| phase(moment.objects.value(&it.address)) != Phase::Healthy);
        let mut statuses = applied.statuses(&moment.objects);
        let status = statuses
            .find(|it| !it.is_ready() && it.stall().is_none() && !it.waits_for_a_person())?;
        let said = &status.json()["conditions"][0]["message"];
        (!has_excuse).then(|| ENDS.broken(format!("status says {said}")).of(name))
    })
}

/// It also keeps the generator honest: a config that does not compile proves nothing.
fn wrongly_invalid(moment: &Moment) -> impl Iterator<Item = Failure> {
    moment.configs.iter().filter_map(|(name, applied)| {
        let mut statuses = applied.statuses(&moment.objects);
        let (_, message) = statuses
            .find(|it| it.is_stalled_as("InvalidSpec"))?
            .stall()?;
        (!applied.latest().has_syntax_error).then(|| ACCEPTED.broken(message).of(name))
    })
}

/// The server refuses only a flawed version, and a change of an immutable field.
fn wrongly_rejected(record: &Record, moment: &Moment, statement: &Statement) -> Option<Failure> {
    let (address, name) = (&statement.address, statement.config.name);
    let shown = format!(
        "{} {}/{}",
        address.served().kind,
        address.namespace,
        address.name
    );
    let mut failures = moment.configs[name]
        .statuses(&moment.objects)
        .flat_map(|it| it.failures());
    let failure = failures.find(|it| it["reason"] == "Rejected" && it["object"] == shown)?;
    let live = moment
        .objects
        .get(address)
        .filter(|it| it.creator.is_operator())?;
    sole_claim(&record.moments, address)?;
    let is_reachable = |it: &Statement| {
        let fits = |(pointer, _)| {
            let stated = it.object.as_ref().and_then(|it| it.pointer(pointer));
            let live = live.object.pointer(pointer).unwrap_or_default();
            stated.is_some_and(|stated| unheld(stated, live, "").is_empty())
        };
        let may_recreate = it.template().may_recreate()
            && address.plural != "persistentvolumeclaims"
            && !it.is_winding_down;
        let is_valid = |object: &Value| validate(address.served(), None, object).is_ok();
        !it.config.version.ends_with(REFUSED)
            && it.object.as_ref().is_none_or(is_valid)
            && (may_recreate || address.served().immutable.is_none_or(fits))
    };
    let is_enforced = !moment.is_stopped(name, &statement.subject);
    (is_enforced && said_of(std::slice::from_ref(moment), address).all(is_reachable)).then(|| {
        REACHABLE
            .broken_at(address, format!("fails: {}", failure["message"]))
            .of(name)
    })
}

/// Looks from the deletion of a config to the next step.
fn haunted(record: &Record, index: usize) -> Option<Failure> {
    let (before, moment) = (&record.moments[index - 1], &record.moments[index]);
    let deleted = before
        .configs
        .keys()
        .find(|it| !moment.configs.contains_key(*it))?;
    let was_well = before.calm >= Calm::CaughtUp && before.all_show(|it| it.is_ready());
    let mut later = record.moments[index..]
        .iter()
        .filter(|it| it.step.is_some())
        .skip(1);
    let changes = record.changes_between(moment, later.next().unwrap_or(record.end()));
    changes.iter().filter(|_| was_well).find_map(|change| {
        let (reason, message) = Status::of(change.after()).stall()?;
        let is_haunted = reason == "Conflict" && message.contains(&format!("Config/{deleted}"));
        is_haunted.then(|| UNAFFECTED.broken_at(&change.address, format!("says: {message}")))
    })
}

fn unexplained(moment: &Moment, statement: &Statement) -> Option<Failure> {
    let config = &statement.config;
    let manifest = moment
        .objects
        .value(&moment.configs[config.name].addresses[0]);
    let mut templates = items(&manifest["spec"]["templates"]);
    let index = templates.position(|it| it["objectTemplate"].to_string().contains(NO_SOURCE))?;
    let subject = moment
        .objects
        .value(&config.kind.address(&statement.subject));
    let source = moment.objects.get(&Address::of(&world::source("")));
    let is_required = source.is_none() && subject["metadata"]["annotations"]["copyFrom"] == HUB;
    let failures = Status::of(manifest).failures().filter(|it| {
        is_required
            && it["reason"] == "RenderFailed"
            && it["subject"] == config.shown_name(&statement.subject)
    });
    let message = failures
        .filter_map(|it| it["message"].as_str())
        .find(|it| it.starts_with(&format!("spec.templates[{index}]")))?;
    (!message.contains(NO_SOURCE)).then(|| {
        EXPLAINED
            .broken(format!("status says: {message}"))
            .of(config.name)
    })
}
