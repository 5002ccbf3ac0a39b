//! Forward, for what a subject holds: it is repaired to its revision, whatever is being rolled out.

use serde_json::Value;

use super::content::{content, differences, is_retained};
use crate::failure::{Failure, Law, Rule};
use crate::history::statement::Statement;
use crate::play::record::{Calm, Moment, Record, said_of, sole_claim};
use crate::product::MANAGED_LABEL;
use crate::store::{Address, Change};

pub const REPAIRED: Rule = Rule(
    Law::Forward,
    "a subject is repaired to the revision that it holds",
);

pub fn check(record: &Record) -> Vec<Failure> {
    unrepaired(record, REPAIRED)
}

fn probe(record: &Record) -> Option<[&Moment; 2]> {
    let (before, after) = record.probe?;
    Some([before, after].map(|it| &record.moments[it]))
        .filter(|[_, after]| after.calm == Calm::Rest)
}

/// Whether the object's drift was to be undone, and nothing in status says why it cannot be.
pub fn is_owed(record: &Record, address: &Address) -> bool {
    let (Some(moments), Some(claim)) = (probe(record), sole_claim(&record.moments, address)) else {
        return false;
    };
    let (config, subject, _) = claim;
    let is_enforced = |it: &Statement| {
        let template = it.template();
        !template.is_once() && template.fields["excludedPaths"].is_null() && it.object.is_some()
    };
    let is_written = |it: &Change| it.actor.is_operator() && it.version <= moments[0].version;
    let is_excused = |it: &Value| it["reason"] != "NotReady";
    said_of(&record.moments, address).all(is_enforced)
        && record.changes_to(address).any(is_written)
        // One that was let go is held no more.
        && moments[0].objects.value(address)["metadata"]["labels"][MANAGED_LABEL].is_string()
        && moments.iter().all(|moment| {
            moment.upholds(claim)
                && !moment.is_stopped(config, subject)
                && moment
                    .objects
                    .get(address)
                    .is_some_and(|it| !is_retained(&it.object))
                && moment.shows(config, |it| {
                    !it.fails_for(subject)
                        || it.failures().next().is_some() && !it.failures().any(is_excused)
                })
        })
}

/// The objects that still have the drift that the end of the run gave them.
pub fn unrepaired(record: &Record, rule: Rule) -> Vec<Failure> {
    let Some([before, after]) = probe(record) else {
        return Vec::new();
    };
    let check = |(address, statements): (&Address, &Vec<Statement>)| {
        let changes = record.changes_between(before, after);
        let drift = changes
            .iter()
            .find(|it| it.address == *address && !it.actor.is_operator())?;
        let [sound, drifted, found] =
            [drift.before(), drift.after(), after.objects.value(address)].map(content);
        let is_left = sound != drifted && differences(&drifted, &found, "").is_empty();
        let describe = || {
            format!(
                "keeps its drift in {}",
                differences(&sound, &drifted, "").join(", ")
            )
        };
        (is_left && is_owed(record, address)).then(|| {
            rule.broken_at(address, describe())
                .of(statements[0].config.name)
        })
    };
    before.statements.iter().filter_map(check).collect()
}
