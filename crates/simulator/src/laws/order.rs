//! Forward, within a subject: an object comes after what it names in `after`, and goes before it.

use super::forward::{Arrival, arrivals, proven_at, standing};
use crate::failure::{Failure, Law, Rule};
use crate::history::statement::Statement;
use crate::play::record::{Record, said_of, sole_claim};
use crate::simulation::seconds;
use crate::store::{Address, Change};

pub const COMES_AFTER: Rule = Rule(
    Law::Forward,
    "no object is written before what it comes after is proven",
);
pub const GOES_BEFORE: Rule = Rule(
    Law::Forward,
    "objects are deleted in the reverse order of after",
);

pub fn check(record: &Record) -> Vec<Failure> {
    let mut failures = Vec::from_iter(
        arrivals(record)
            .iter()
            .filter_map(|it| too_early(record, it)),
    );
    let deletions = record.operator_changes().filter(|it| it.is_deletion());
    failures.extend(deletions.filter_map(|it| too_soon_gone(record, it)));
    failures
}

/// The objects that a statement's own comes after.
fn predecessors(statement: &Statement) -> Vec<Address> {
    let config = &statement.config;
    let names = config.predecessors(statement.template()).into_iter();
    let templates = names.filter_map(|name| config.template(name));
    templates
        .map(|it| config.address_of(it, &statement.subject))
        .collect()
}

fn too_early(record: &Record, arrival: &Arrival) -> Option<Failure> {
    let (name, _, address) = arrival.claim;
    let so_far = record.until(arrival.change);
    let statements =
        Vec::from_iter(said_of(so_far, address).filter(|it| it.config.version == arrival.version));
    // A repair brings the change along where the earlier render rested on a status that has changed since.
    let mut earlier = record
        .changes_to(address)
        .filter(|it| it.version < arrival.change.version);
    let is_repair = earlier
        .next_back()
        .is_some_and(|it| !it.actor.is_operator());
    if is_repair && statements.iter().all(|it| it.object.is_none()) {
        return None;
    }
    let is_awaited = |other: &Address| statements.iter().all(|it| predecessors(it).contains(other));
    let is_unproven = |other: &Address| {
        let mut moments = so_far.iter().filter(|it| {
            it.stated(address)
                .iter()
                .any(|it| it.config.version == arrival.version)
        });
        let (Some(claim), true) = (
            sole_claim(&record.moments, other),
            moments.all(|it| !it.stated(other).is_empty()),
        ) else {
            return false;
        };
        let blueprint = said_of(&record.moments, other)
            .next()
            .map(|it| it.template().blueprint);
        blueprint.is_some_and(|it| {
            it.is_stamped
                && proven_at(record, claim, arrival.version, it.is_workload())
                    .is_none_or(|it| it > arrival.change.time)
        })
    };
    let other = predecessors(statements.first()?)
        .into_iter()
        .find(|it| is_awaited(it) && is_unproven(it))?;
    let (version, time) = (arrival.version, seconds(arrival.change.time));
    let standing = standing(record, sole_claim(&record.moments, &other)?, arrival);
    let detail = format!("gets {version} at {time:.0} s, while {standing}");
    Some(COMES_AFTER.broken_at(address, detail).of(name))
}

/// Where two objects stop being stated together, and the operator deletes both.
fn too_soon_gone(record: &Record, deletion: &Change) -> Option<Failure> {
    let (address, so_far) = (&deletion.address, record.until(deletion));
    let (name, ..) = sole_claim(so_far, address)
        .filter(|_| so_far[so_far.len() - 1].stated(address).is_empty())?;
    let last = so_far
        .iter()
        .rposition(|it| !it.stated(address).is_empty())?;
    let follower = so_far[last].latest_statements().find(|it| {
        let next = record
            .changes_to(&it.address)
            .find(|it| it.version > deletion.version);
        predecessors(it).contains(address)
            && so_far[last + 1..]
                .iter()
                .all(|moment| moment.stated(&it.address).is_empty())
            && next.is_some_and(|it| it.actor.is_operator() && it.is_deletion())
    })?;
    Some(
        GOES_BEFORE
            .broken_at(address, format!("is deleted before {}", follower.address))
            .of(name),
    )
}
