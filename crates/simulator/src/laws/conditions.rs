//! Ready, for one subject: its condition is true of the store.

use serde_json::Value;

use super::ready::{ill_health, missing_value};
use crate::failure::{Failure, Law, Rule};
use crate::history::config::Config;
use crate::history::selection::items;
use crate::history::world::SUBJECT_KINDS;
use crate::play::record::{Calm, Moment, Record};
use crate::simulation::seconds;
use crate::store::{Address, rights};

pub const TRUE_ONLY: Rule = Rule(
    Law::Ready,
    "a subject's condition is True only while its objects are in place",
);
pub const SET: Rule = Rule(
    Law::Ready,
    "a subject whose configs are all Ready has their condition, and it is True",
);
pub const REMOVED: Rule = Rule(Law::Ready, "a condition leaves with its config");

pub fn check(record: &Record) -> Vec<Failure> {
    let mut failures = Vec::new();
    for (index, moment) in record
        .moments
        .iter()
        .enumerate()
        .filter(|(_, it)| it.calm == Calm::Rest)
    {
        let so_far = &record.moments[..=index];
        for (address, subject) in SUBJECT_KINDS
            .iter()
            .flat_map(|kind| moment.objects.all(kind.plural))
        {
            // One that a config has brought about gets only its policies, and no condition.
            let has_owner = subject.object["metadata"]["ownerReferences"].is_array();
            if !subject.is_terminating() && !has_owner && subject.object["spec"]["nested"].is_null()
            {
                let found = of_subject(record, so_far, address, &subject.object).into_iter();
                failures.extend(found.map(|mut failure| {
                    failure.detail += &format!(", at {:.0} s", seconds(moment.time));
                    failure
                }));
            }
        }
    }
    failures
}

fn may_write_status(config: &Config, subject: &Address) -> bool {
    let account = config.fields["serviceAccountRef"]["name"].as_str();
    let namespace = Some(subject.namespace.as_str()).filter(|it| !it.is_empty());
    rights::grants(account, "patch", subject.plural, namespace)
}

fn of_subject(
    record: &Record,
    so_far: &[Moment],
    address: &Address,
    subject: &Value,
) -> Vec<Failure> {
    let moment = &so_far[so_far.len() - 1];
    let conditions = || items(&subject["status"]["conditions"]);
    let writers = moment.configs.values().map(|it| it.latest());
    let writers = Vec::from_iter(writers.filter(|it| it.kind.plural == address.plural));
    // A config that cannot run leaves its condition as it was, and so does one that has lost its rights.
    let mut states = so_far
        .iter()
        .flat_map(|it| it.configs.values())
        .map(|it| it.latest());
    let may_be_stuck =
        states.any(|it| it.kind.plural == address.plural && !may_write_status(it, address));
    if may_be_stuck || writers.iter().any(|it| it.has_syntax_error) {
        return Vec::new();
    }
    let mut failures = Vec::new();
    for config in &writers {
        let name = &config.fields["subjectCondition"];
        let is_selected = config.subjects(&moment.objects).contains(&subject);
        let rivals = writers
            .iter()
            .filter(|it| it.fields["subjectCondition"] == *name);
        let are_ready = rivals
            .clone()
            .all(|it| moment.shows(it.name, |it| it.is_ready()))
            && rivals
                .clone()
                .all(|it| !moment.is_stopped(it.name, &address.name));
        let is_true = conditions().any(|it| it["type"] == *name && it["status"] == "True");
        if name.is_null() || !is_selected {
            continue;
        }
        if are_ready && !is_true {
            failures.push(
                SET.broken_at(address, format!("is not {name}"))
                    .of(config.name),
            );
        }
        let is_its = |it: &&_| {
            let it: &&crate::history::statement::Statement = it;
            it.config.name == config.name && it.subject == address.name
        };
        let statements = moment.latest_statements().filter(is_its);
        let is_judged = is_true && moment.shows(config.name, |it| it.is_rolled_out());
        let mut flaws = statements
            .filter(|_| is_judged)
            .filter_map(|it| missing_value(so_far, it).or_else(|| ill_health(record, moment, it)));
        failures.extend(flaws.next().map(|flaw| {
            TRUE_ONLY
                .broken_at(address, format!("is {name}, while {flaw}"))
                .of(config.name)
        }));
    }
    // While a roll-out lasts, an earlier revision may still select the subject.
    let is_named = |condition: &Value| {
        writers.iter().any(|it| {
            it.fields["subjectCondition"] == condition["type"]
                && (it.subjects(&moment.objects).contains(&subject)
                    || !moment.shows(it.name, |it| it.is_ready()))
        })
    };
    let left = conditions().filter(|it| !is_named(it));
    failures.extend(left.map(|it| REMOVED.broken_at(address, format!("is still {}", it["type"]))));
    failures
}
