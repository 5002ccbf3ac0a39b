//! What must hold of every deletion of the operator's, in any history.

use std::collections::BTreeSet;
use std::time::Duration;

use super::content::{is_outcome, unheld};
use crate::failure::{Failure, Law, Rule};
use crate::history::config::duration;
use crate::history::statement::{Claim, Statement};
use crate::play::record::{Calm, Moment, Record, claims_on, said_of, sole_claim};
use crate::product::Name;
use crate::simulation::seconds;
use crate::store::{Address, Change};

pub const ONLY_OWN: Rule = Rule(Law::Guarantee, "it deletes only what it owns");
pub const DATA_STAYS: Rule = Rule(Law::Guarantee, "data stays");
pub const ORPHANS_STAY: Rule = Rule(
    Law::Guarantee,
    "what was orphaned or suspended outlives its config",
);
pub const GRACE: Rule = Rule(Law::Guarantee, "nothing is deleted within the grace period");
pub const NOT_WANTED: Rule = Rule(Law::Guarantee, "nothing is deleted while it is stated");
pub const BUDGET: Rule = Rule(Law::Guarantee, "one slip cannot empty the fleet");

const DEFAULT_GRACE: Duration = Duration::from_secs(30);
/// Between the reads that confirm a deletion and the deletion, the object may become wanted again.
const CONFIRMATION_TIME: Duration = Duration::from_secs(10);
/// Less than the budget's ten minutes, since a deletion may come a while after it was counted.
const BUDGET_WINDOW: Duration = Duration::from_secs(450);
const ALWAYS_ALLOWED: usize = 10;

pub fn check(record: &Record) -> Vec<Failure> {
    let deletions = record
        .operator_changes()
        .filter(|it| it.is_deletion() && is_outcome(&it.address));
    let deletions = Vec::from_iter(deletions);
    let mut failures = Vec::new();
    for (index, deletion) in deletions.iter().enumerate() {
        let objection = not_its_own(record, deletion).or_else(|| {
            let checks = [lost_data, lost_orphan, still_stated, within_grace];
            let checks = checks.iter().filter(|_| !is_recreation(record, deletion));
            checks.into_iter().find_map(|check| check(record, deletion))
        });
        let objection = objection.or_else(|| over_budget(record, &deletions[..=index]));
        failures.extend(objection.map(|(rule, why)| {
            let failure = rule.broken_at(
                &deletion.address,
                format!("is deleted at {:.0} s, {why}", seconds(deletion.time)),
            );
            super::outcome::blamed(failure, record, &deletion.address)
        }));
    }
    failures
}

type Objection = Option<(Rule, String)>;

/// The moments since the object was last known to be in place under the present specs.
fn since_settled<'a>(record: &'a Record, deletion: &Change) -> &'a [Moment] {
    let so_far = record.until(deletion);
    let is_settled = |moment: &Moment| {
        let statements = moment.stated(&deletion.address);
        let is_enforced = |it: &Statement| {
            moment.shows(it.config.name, |it| it.is_ready()) && !it.is_suspended(moment.time)
        };
        moment.calm == Calm::Rest && !statements.is_empty() && statements.iter().all(is_enforced)
    };
    &so_far[so_far.iter().rposition(is_settled).unwrap_or(0)..]
}

/// Whether the deletion makes room for an object with another value in an immutable field.
pub fn is_recreation(record: &Record, deletion: &Change) -> bool {
    let address = &deletion.address;
    let Some((pointer, _)) = address
        .served()
        .immutable
        .filter(|_| deletion.actor.is_operator())
    else {
        return false;
    };
    let live = deletion.before().pointer(pointer).unwrap_or_default();
    let moments = since_settled(record, deletion);
    let differs = |it: &Statement| {
        let stated = it
            .object
            .as_ref()
            .map(|it| it.pointer(pointer).unwrap_or_default());
        stated.is_none_or(|it| !unheld(it, live, "").is_empty())
    };
    said_of(moments, address).any(differs)
        && said_of(moments, address).any(|it| it.template().may_recreate())
}

fn not_its_own(record: &Record, deletion: &Change) -> Objection {
    let is_adopted = said_of(record.until(deletion), &deletion.address)
        .any(|it| it.template().fields["adoptionPolicy"] == "Adopt");
    let is_own = deletion.old.as_ref()?.creator.is_operator() || is_adopted;
    (!is_own).then(|| (ONLY_OWN, "and was someone else's".into()))
}

fn lost_data(record: &Record, deletion: &Change) -> Objection {
    let address = &deletion.address;
    let is_data = match address.plural {
        "namespaces" => {
            let mut configs = record
                .until(deletion)
                .iter()
                .flat_map(|it| it.configs.values());
            !configs.any(|it| it.latest().fields["targetNamespace"]["deletionPolicy"] == "Delete")
        }
        _ => {
            let mut said = said_of(since_settled(record, deletion), address).peekable();
            said.peek().is_some() && said.all(|it| it.template().is_data())
        }
    };
    is_data.then(|| (DATA_STAYS, "and is data".into()))
}

/// The operator must have known the config, and been there to see how it went.
fn lost_orphan(record: &Record, deletion: &Change) -> Objection {
    let address = &deletion.address;
    let orphaned = *record
        .orphans
        .get(address)
        .filter(|it| **it < deletion.time)?;
    let moments = since_settled(record, deletion);
    let (before, since) = moments.split_at(moments.partition_point(|it| it.time <= orphaned));
    let (config, ..) = sole_claim(moments, address)?;
    let was_stated = before
        .iter()
        .filter(|it| it.configs.contains_key(config))
        .all(|it| !it.stated(address).is_empty());
    let has_returned = since.iter().any(|it| it.configs.contains_key(config));
    let is_approved = record.was_approved(config, orphaned, deletion.time);
    (was_stated && !before.is_empty() && !has_returned && !is_approved)
        .then(|| (ORPHANS_STAY, "though it was left behind".into()))
}

/// The end of an exception makes no moment.
fn may_end_unseen(moments: &[Moment], address: &Address) -> bool {
    said_of(moments, address)
        .any(|it| it.config.has_deadline() && it.template().blueprint.guard.is_some())
}

/// Another claim than the one that made the object may be refused, and then keeps nothing.
fn still_stated(record: &Record, deletion: &Change) -> Objection {
    let (address, so_far) = (&deletion.address, record.until(deletion));
    // So may a later subject of the same name.
    let is_first = |it: &Statement| {
        let subject = it.config.kind.address(&it.subject);
        record
            .changes_to(&subject)
            .filter(|it| it.is_creation())
            .count()
            <= 1
    };
    let is_alone = sole_claim(so_far, address).is_some()
        && said_of(so_far, address).next().is_some_and(is_first);
    if may_end_unseen(so_far, address) {
        return None;
    }
    // Nor does the garbage collector, which deletes a subject with the owner that its tenant gave it.
    let is_collected = |it: &Statement| {
        let subject = it.config.kind.address(&it.subject);
        let mut earlier = record
            .changes_to(&subject)
            .filter(|it| it.version < deletion.version);
        earlier.next_back().is_some_and(|it| it.is_deletion())
    };
    if said_of(so_far, address).all(is_collected) {
        return None;
    }
    let wanted_for = |claim: Claim| {
        let unbroken = so_far.iter().rev().take_while(|it| it.upholds(claim));
        let is_known = |it: &&Moment| {
            is_alone || it.calm >= Calm::CaughtUp && it.shows(claim.0, |it| it.is_ready())
        };
        Some(deletion.time.since(unbroken.filter(is_known).last()?.time))
    };
    let longest = claims_on(so_far, address)
        .into_iter()
        .filter_map(wanted_for)
        .max()?;
    // A fault may hold a confirmed deletion up, but not past a rest.
    let last_rest = so_far.iter().rfind(|it| it.calm == Calm::Rest);
    let is_excused = record.troubles.touch(deletion.time, deletion.time)
        && last_rest.is_none_or(|it| deletion.time.since(it.time) > longest);
    (longest > CONFIRMATION_TIME && !is_excused)
        .then(|| (NOT_WANTED, format!("and has been stated for {longest:.0?}")))
}

/// An absence counts from when one claim lapses, as another may never get the object.
fn within_grace(record: &Record, deletion: &Change) -> Objection {
    let (address, moments) = (&deletion.address, since_settled(record, deletion));
    let lapse = |claim: Claim| {
        let mut later = moments
            .iter()
            .skip_while(|it| !it.stated(address).iter().any(|it| it.claim() == claim));
        later.find(|it| !it.upholds(claim)).map(|it| it.time)
    };
    let absence = deletion.time.since(
        claims_on(moments, address)
            .into_iter()
            .filter_map(lapse)
            .min()?,
    );
    let configs = moments
        .iter()
        .flat_map(|it| it.configs.values())
        .flat_map(|it| &it.revisions);
    let grace = configs
        .filter_map(|it| duration(&it.fields["deletionGrace"]))
        .fold(DEFAULT_GRACE, Duration::min);
    (absence < grace && !may_end_unseen(moments, address))
        .then(|| (GRACE, format!("after an absence of {absence:.0?}")))
}

/// Judges the last of these deletions.
fn over_budget(record: &Record, deletions: &[&Change]) -> Objection {
    let last = deletions.last()?;
    let so_far = record.until(last);
    let (name, ..) = sole_claim(so_far, &last.address)?;
    let moment = so_far.last()?;
    let config = moment.config(name)?;
    let limit = &config.fields["pruneLimit"];
    let is_steady = so_far
        .iter()
        .skip_while(|it| it.config(name).is_none())
        .all(|it| {
            it.config(name)
                .is_some_and(|it| it.fields["pruneLimit"] == *limit)
        });
    let is_recent = |time| last.time.since(time) < BUDGET_WINDOW;
    let is_approved = record
        .approvals
        .iter()
        .any(|(time, it)| *it == name && *time <= last.time && is_recent(*time));
    if !is_steady || is_approved || !record.troubles.overlaps.is_empty() {
        return None;
    }
    let recent = deletions.iter().filter(|it| is_recent(it.time));
    let losers = Vec::from_iter(
        recent
            .filter_map(|it| sole_claim(so_far, &it.address))
            .filter(|it| it.0 == name),
    );
    let (count, allowed) = match limit.as_u64() {
        Some(limit) => (losers.len(), limit as usize),
        None => {
            let selected = config.subjects(&moment.objects);
            let has_lost_all = |subject: &&Name| {
                let stored = moment.objects.get(&config.kind.address(subject));
                stored.is_some_and(|it| !it.is_terminating() && !selected.contains(&&it.object))
            };
            let subjects = BTreeSet::from_iter(losers.iter().map(|it| it.1).filter(has_lost_all));
            (subjects.len(), ALWAYS_ALLOWED)
        }
    };
    (count > allowed).then(|| (BUDGET, format!("as one of {count} with no approval")))
}
