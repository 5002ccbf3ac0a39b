//! Same meaning: a step that means nothing changes nothing.

use std::collections::BTreeMap;

use super::content::{PASSWORD, comparable, describe_difference, is_outcome};
use super::{outcome, repair};
use crate::failure::{Failure, Law, Rule};
use crate::play::record::{Record, sole_claim};
use crate::store::admission::REFUSED;
use crate::store::{Address, Change};

pub const NOTHING_GOES: Rule = Rule(Law::SameMeaning, "no object is deleted");
pub const NOTHING_AGAIN: Rule = Rule(
    Law::SameMeaning,
    "no object is made again, and no Job runs again",
);
pub const NOTHING_CHANGES: Rule = Rule(Law::SameMeaning, "no object is changed");
pub const STILL_REPAIRED: Rule = Rule(Law::SameMeaning, "no object is left unrepaired");
pub const NO_APPROVAL: Rule = Rule(Law::SameMeaning, "no approval is asked for");
pub const SAME_RESULT: Rule = Rule(Law::SameMeaning, "the result is the same");

/// The operator's changes since the runs parted.
fn sequel(record: &Record) -> BTreeMap<&Address, Vec<&Change>> {
    let mut by_address = BTreeMap::<_, Vec<_>>::new();
    for change in record.changes_between(&record.moments[record.sequel], record.end()) {
        if change.actor.is_operator() && is_outcome(&change.address) {
            by_address.entry(&change.address).or_default().push(change);
        }
    }
    by_address
}

pub fn check(plain: &Record, whole: &Record) -> Vec<Failure> {
    let usual = sequel(plain);
    let mut failures = Vec::new();
    for (address, changes) in sequel(whole) {
        let usual = usual.get(address).map_or(&[][..], Vec::as_slice);
        let is_more = |is_counted: fn(&Change) -> bool| {
            let count = |changes: &[&Change]| changes.iter().filter(|it| is_counted(it)).count();
            count(&changes) > count(usual)
        };
        // Where its namespace goes anyway, chance decides who deletes an object first.
        let home = Address::of_namespace(&address.namespace);
        let is_doomed = address.served().namespaced && plain.end().objects.get(&home).is_none();
        let failure = if is_more(Change::is_deletion) && !is_doomed {
            Some(NOTHING_GOES.broken_at(address, "is deleted"))
        } else if is_more(Change::is_creation) {
            Some(NOTHING_AGAIN.broken_at(address, "is made"))
        } else {
            needless_change(plain, whole, &changes)
        };
        failures.extend(failure.map(|it| outcome::blamed(it, plain, address)));
    }
    let usual = repair::unrepaired(plain, STILL_REPAIRED);
    let unrepaired = repair::unrepaired(whole, STILL_REPAIRED).into_iter();
    let is_checked_in_plain = |it: &Failure| {
        it.object
            .as_ref()
            .is_some_and(|it| repair::is_owed(plain, it))
    };
    failures.extend(unrepaired.filter(|it| is_checked_in_plain(it) && !usual.contains(it)));
    failures.extend(needless_approval(plain, whole));
    // Any of those makes the result differ too.
    if failures.is_empty() {
        // A renamed config has no earlier revision that it could repair a refused object to.
        let is_renamed = whole
            .moments
            .iter()
            .any(|it| matches!(it.step, Some("rename" | "split or merge")));
        let is_refused = |address: &Address| {
            let mut stated = plain.end().stated(address).iter();
            stated.any(|it| it.config.version.ends_with(REFUSED))
        };
        failures = outcome::differences(SAME_RESULT, plain, whole, |it| {
            !(is_renamed && is_refused(it))
        });
    }
    failures
}

/// A change to a state that the object never has without the added steps.
fn needless_change(plain: &Record, whole: &Record, changes: &[&Change]) -> Option<Failure> {
    let address = &changes[0].address;
    // An object passes between claims at once, with no grace period.
    sole_claim(&whole.moments, address)?;
    let start = &plain.moments[plain.sequel];
    let later = plain
        .changes_to(address)
        .filter(|it| it.version > start.version);
    let states = later
        .map(Change::after)
        .chain([start.objects.value(address)]);
    let usual = Vec::from_iter(states.map(comparable));
    changes.iter().find_map(|change| {
        let [old, new] = [change.before(), change.after()];
        let password = &old["data"][PASSWORD];
        if password.as_str().is_some_and(|it| !it.is_empty())
            && !new.is_null()
            && *password != new["data"][PASSWORD]
        {
            return Some(NOTHING_CHANGES.broken_at(address, "loses its generated value"));
        }
        let [old, new] = [old, new].map(comparable);
        let is_needless = old != new && !usual.contains(&new);
        is_needless.then(|| NOTHING_CHANGES.broken_at(address, describe_difference(&old, &new)))
    })
}

fn needless_approval(plain: &Record, whole: &Record) -> Option<Failure> {
    let since = plain.moments[plain.sequel].time;
    let mut approvals = whole.approvals.iter().filter(|(time, _)| *time > since);
    let (_, config) = approvals.find(|(_, it)| !plain.was_approved(it, since, plain.end().time))?;
    Some(NO_APPROVAL.broken("waits for approval").of(config))
}
