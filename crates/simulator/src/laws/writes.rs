//! What must hold of every write of the operator's, in any history.

use std::collections::BTreeMap;
use std::time::Duration;

use nsconfig_histories::TOKENS;
use serde_json::Value;

use super::content::{PASSWORD, content, is_outcome};
use crate::failure::{Failure, Law, Rule};
use crate::history::selection::items;
use crate::history::world::TENANTS;
use crate::play::record::{Calm, Idle, Record, said_of, sole_claim};
use crate::product::{KEY_SECRET, OWN_NAMESPACE};
use crate::store::{Address, Change};
use crate::troubles::Troubles;

pub const ONLY_STATUS: Rule = Rule(
    Law::Guarantee,
    "it writes only a config's status, at most once a second",
);
pub const SECRETS: Rule = Rule(Law::Guarantee, "Secrets stay secret");
pub const PASSWORDS: Rule = Rule(Law::Guarantee, "a generated value never changes");
pub const SUSPENDED: Rule = Rule(Law::Guarantee, "a suspended subject is left alone");
pub const NEVER_WIDER: Rule = Rule(Law::Guarantee, "nothing empty widens a list");
pub const STEERED: Rule = Rule(
    Law::Guarantee,
    "no subject's name reaches what is someone else's",
);
pub const NO_LOOPS: Rule = Rule(Law::Guarantee, "it comes to rest");
pub const QUIET: Rule = Rule(
    Law::Guarantee,
    "it sends nothing while idle, and writes nothing at a restart",
);

/// Two writes that were sent a second apart may arrive closer.
const STATUS_PERIOD: Duration = Duration::from_millis(500);

pub fn check(record: &Record) -> Vec<Failure> {
    let mut failures = in_any_log(&record.changes, &record.troubles);
    for change in record
        .operator_changes()
        .filter(|it| is_outcome(&it.address))
    {
        let checks = [
            lost_password,
            broken_suspension,
            widened_list,
            copied_key,
            steered,
        ];
        let found = checks.iter().filter_map(|check| check(record, change));
        failures.extend(found.map(|it| super::outcome::blamed(it, record, &change.address)));
    }
    failures.extend(record.restless.as_ref().map(never_rests));
    failures.extend(record.idle.as_ref().and_then(unrest));
    failures
}

pub fn never_rests(address: &Address) -> Failure {
    NO_LOOPS.broken_at(address, "keeps changing")
}

pub fn unrest(idle: &Idle) -> Option<Failure> {
    let Idle {
        requests,
        writes,
        first_changed,
    } = idle;
    let detail = format!("{requests} requests while idle, and {writes} writes at a restart");
    (requests + writes > 0).then(|| match first_changed {
        Some(address) => QUIET.broken_at(address, format!("changes: {detail}")),
        None => QUIET.broken(detail),
    })
}

/// The checks that need no knowledge of the history.
pub fn in_any_log(changes: &[Change], troubles: &Troubles) -> Vec<Failure> {
    let mut failures = Vec::new();
    let mut last_status = BTreeMap::<String, &Change>::new();
    for change in changes.iter().filter(|it| it.actor.is_operator()) {
        let (address, new) = (&change.address, change.after());
        // A template may put a Secret's value into the data of its own object.
        let is_asked_for = address.plural == "secrets" || address.name.starts_with("index-");
        let shown = if is_asked_for { &new["metadata"] } else { new }.to_string();
        if TOKENS.iter().any(|token| shown.contains(token)) {
            failures.push(SECRETS.broken_at(address, format!("is {shown}")));
        }
        if !address.served().is_config() {
            continue;
        }
        if without_status(change.before()) != without_status(new) {
            failures.push(ONLY_STATUS.broken_at(address, "is changed"));
        }
        let last = last_status.insert(new["metadata"]["uid"].to_string(), change);
        let gap = last
            .filter(|it| it.actor == change.actor)
            .map(|it| change.time.since(it.time));
        if let Some(gap) =
            gap.filter(|it| *it < STATUS_PERIOD && !troubles.touch(change.time, change.time))
        {
            failures
                .push(ONLY_STATUS.broken_at(address, format!("is written again after {gap:?}")));
        }
    }
    failures
}

fn without_status(config: &Value) -> Value {
    let mut config = config.clone();
    config["status"].take();
    config["metadata"]["resourceVersion"].take();
    config
}

/// Through an update, or through making the Secret again for an immutable field.
fn lost_password(record: &Record, change: &Change) -> Option<Failure> {
    let (address, new) = (&change.address, change.new.as_ref()?);
    let previous = record
        .changes_to(address)
        .rfind(|it| it.version < change.version)?;
    let old = match &change.old {
        Some(old) => old,
        None => previous
            .old
            .as_ref()
            .filter(|_| super::deletions::is_recreation(record, previous))?,
    };
    let had = old.object["data"][PASSWORD]
        .as_str()
        .filter(|it| !it.is_empty())?;
    let is_data = said_of(record.until(change), address).all(|it| it.template().is_data());
    let is_lost = is_data && old.creator.is_operator() && new.object["data"][PASSWORD] != had;
    is_lost.then(|| PASSWORDS.broken_at(address, "loses its value"))
}

fn broken_suspension(record: &Record, change: &Change) -> Option<Failure> {
    let so_far = record.until(change);
    let (config, subject, address) = sole_claim(so_far, &change.address)?;
    let since_known = &so_far[so_far.iter().rposition(|it| it.calm >= Calm::CaughtUp)?..];
    let is_suspended = since_known.iter().all(|it| {
        it.config(config)
            .is_some_and(|it| it.suspends(subject, change.time))
    });
    let has_changed = content(change.before()) != content(change.after());
    (is_suspended && has_changed).then(|| SUSPENDED.broken_at(address, "is written"))
}

fn widened_list(_: &Record, change: &Change) -> Option<Failure> {
    let is_open =
        items(&change.after()["rules"]).any(|it| items(&it["resourceNames"]).next().is_none());
    is_open.then(|| NEVER_WIDER.broken_at(&change.address, "allows every name"))
}

fn copied_key(record: &Record, change: &Change) -> Option<Failure> {
    let key = record.moments[0]
        .objects
        .value(&Address::new("secrets", OWN_NAMESPACE, KEY_SECRET));
    let is_copy = change.after()["data"]["key"] == key["data"]["key"];
    is_copy.then(|| SECRETS.broken_at(&change.address, "holds the operator's key"))
}

/// A tenant has named a subject after another's namespace or object.
fn steered(record: &Record, change: &Change) -> Option<Failure> {
    let (address, so_far) = (&change.address, record.until(change));
    let (_, subject, _) = sole_claim(so_far, address)?;
    let is_computed = [&address.namespace, &address.name].contains(&subject)
        && !TENANTS.contains(&subject.as_str());
    let is_asked_for = said_of(so_far, address).any(|it| {
        !it.template().fields["adoptionPolicy"].is_null()
            || it.template().blueprint.namespace == subject
    });
    let is_anothers = !subject.is_empty() && !change.old.as_ref()?.creator.is_operator();
    (is_computed && is_anothers && !is_asked_for).then(|| STEERED.broken_at(address, "is written"))
}
