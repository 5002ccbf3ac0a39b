//! Whether two runs end alike, and as soon.

use std::collections::BTreeSet;
use std::time::Duration;

use super::content::{comparable, describe_difference, is_outcome};
use crate::failure::{Failure, Rule};
use crate::play::record::{Record, said_of};
use crate::store::Address;

pub fn blamed(failure: Failure, record: &Record, address: &Address) -> Failure {
    match said_of(&record.moments, address).next_back() {
        Some(statement) => failure.of(statement.config.name),
        None => failure,
    }
}

pub fn differences(
    rule: Rule,
    plain: &Record,
    whole: &Record,
    is_compared: impl Fn(&Address) -> bool,
) -> Vec<Failure> {
    let ends = [plain, whole].map(|run| &run.end().objects);
    let addresses = ends
        .iter()
        .flat_map(|objects| objects.iter())
        .map(|(address, _)| address);
    let addresses = BTreeSet::from_iter(addresses.filter(|it| is_outcome(it) && is_compared(it)));
    let compare = |address: &Address| {
        // Only the kinds of subject that its configs select are in a run.
        let [plain_has, whole_has] =
            [plain, whole].map(|run| run.moments[0].objects.get(address).is_some());
        if plain_has != whole_has {
            return None;
        }
        let [expected, found] = ends.map(|objects| comparable(objects.value(address)));
        let describe = || {
            format!(
                "{} with the added steps",
                describe_difference(&expected, &found)
            )
        };
        (expected != found).then(|| blamed(rule.broken_at(address, describe()), plain, address))
    };
    addresses.into_iter().filter_map(compare).collect()
}

/// Time that passes while a person is awaited is not the operator's, so each step or approval starts the count again.
fn longest_delay(record: &Record, address: &Address) -> Option<Duration> {
    let changes = record.changes_between(&record.moments[record.sequel], record.end());
    let changes = changes
        .iter()
        .filter(|it| it.address == *address && it.actor.is_operator());
    let delay = |change: &crate::store::Change| {
        let steps = record
            .until(change)
            .iter()
            .filter(|it| it.step.is_some())
            .map(|it| it.time);
        let approvals = record
            .approvals
            .iter()
            .map(|(time, _)| *time)
            .filter(|it| *it <= change.time);
        change
            .time
            .since(steps.chain(approvals).max().unwrap_or_default())
    };
    changes.map(delay).max()
}

pub fn delays(
    rule: Rule,
    plain: &Record,
    whole: &Record,
    is_compared: impl Fn(&Address) -> bool,
) -> Vec<Failure> {
    /// A newcomer may have to come up, and a soak to start again.
    const SLACK: Duration = Duration::from_secs(120);
    let compare = |address: &Address| {
        let (expected, found) = (
            longest_delay(plain, address)?,
            longest_delay(whole, address)?,
        );
        let describe = || {
            format!(
                "is written after {found:.0?}, and without the added steps after {expected:.0?}"
            )
        };
        (found > expected * 2 + SLACK)
            .then(|| blamed(rule.broken_at(address, describe()), plain, address))
    };
    let addresses = plain.end().objects.iter().map(|(address, _)| address);
    addresses
        .filter(|it| is_outcome(it) && is_compared(it))
        .filter_map(compare)
        .collect()
}
