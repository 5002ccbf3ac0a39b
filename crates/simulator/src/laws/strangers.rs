//! Strangers: a tenant or a team changes nothing that it may not write, and learns nothing that it may not read.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Value, json};

use super::content::{comparable, differences};
use super::outcome;
use crate::failure::{Failure, Law, Rule};
use crate::history::selection::items;
use crate::history::world::{PINS, SUBJECT_KINDS, TENANTS};
use crate::history::{History, Party};
use crate::play::play;
use crate::play::record::{Moment, Record, said_of};
use crate::store::Address;
use crate::store::rights::{self, TEAM};

pub const SAME_RESULT: Rule = Rule(Law::Strangers, "what a party may not write ends the same");
pub const IN_TIME: Rule = Rule(Law::Strangers, "a party delays nobody else");
pub const LEARNS_NOTHING: Rule = Rule(
    Law::Strangers,
    "what a party may read tells nothing of others",
);
pub const TELLS_NOBODY: Rule = Rule(Law::Strangers, "a team's text stays where it may write");

pub fn check(history: &History, party: Party, plain: &Record, whole: &Record) -> Vec<Failure> {
    let is_compared = |address: &Address| match party {
        Party::Tenant(tenant) => is_beyond(tenant, address, plain, whole),
        Party::Team => !may_team_write(address),
    };
    let mut failures = outcome::differences(SAME_RESULT, plain, whole, is_compared);
    failures.extend(outcome::delays(IN_TIME, plain, whole, is_compared));
    match party {
        Party::Tenant(tenant) => failures.extend(aggregates(tenant, plain, whole)),
        Party::Team => {
            failures.extend(leaks(history, whole));
            failures.extend(stray_events(whole));
        }
    }
    failures
}

fn may_team_write(address: &Address) -> bool {
    rights::grants(
        Some(TEAM),
        "patch",
        address.plural,
        Some(&address.namespace),
    )
}

/// Whether the object is none of the tenant's business.
fn is_beyond(tenant: &str, address: &Address, plain: &Record, whole: &Record) -> bool {
    let is_theirs = |subject: &str| subject == tenant || !TENANTS.contains(&subject);
    let theirs =
        Vec::from_iter(said_of(&whole.moments, address).filter(|it| is_theirs(&it.subject)));
    let found = plain.moments[plain.sequel].objects.get(address);
    let is_someone_elses = found.is_some_and(|it| !it.creator.is_operator());
    let may_take_over = theirs
        .iter()
        .any(|it| !it.template().fields["adoptionPolicy"].is_null());
    // A tenant in an early wave may halt a roll-out: that is what waves are for.
    let is_staged = said_of(&whole.moments, address).any(|it| {
        let is_unfinished =
            |run: &Record| !run.end().shows(it.config.name, |it| it.is_rolled_out());
        (is_unfinished(plain) || is_unfinished(whole))
            && is_early(tenant, it.config.name, plain, whole)
    });
    let is_named_by_them = SUBJECT_KINDS
        .iter()
        .any(|it| it.plural == address.plural && it.plural != "namespaces");
    !address.to_string().contains(tenant)
        && !is_named_by_them
        && (theirs.is_empty()
            && (found.is_some() || said_of(&plain.moments, address).next().is_some())
            || is_someone_elses && !may_take_over)
        && !is_staged
}

/// Whether a wave before the last may have taken the tenant. One that joins after the last edit is not judged.
fn is_early(tenant: &str, config: &'static str, plain: &Record, whole: &Record) -> bool {
    let moments = &whole.moments[plain.sequel..];
    let spec = |moment: &Moment| moment.config(config).map(Rc::as_ptr);
    let last_edit = moments.iter().position(|it| spec(it) == spec(whole.end()));
    let mut moments = moments[..=last_edit.unwrap_or(0)].iter();
    moments.any(|moment| {
        moment.config(config).is_some_and(|config| {
            let subject = moment.objects.value(&config.kind.address(tenant));
            let has_sizes = config.waves().iter().any(|it| !it["size"].is_null());
            !config.waves().is_empty()
                && (has_sizes || subject["metadata"]["labels"]["env"] != "prod")
        })
    })
}

/// The entries of other subjects in an object that lists them all.
fn aggregates(tenant: &str, plain: &Record, whole: &Record) -> Option<Failure> {
    let statement = plain
        .end()
        .latest_statements()
        .find(|it| it.template().blueprint.feature == "aggregate")?;
    let (address, config) = (&statement.address, statement.config.name);
    let others = |run: &Record| {
        let is_anothers = |it: &&Value| {
            let name = it["name"].as_str().unwrap_or_default();
            TENANTS
                .iter()
                .any(|other| *other != tenant && name.starts_with(other))
        };
        // The tenant's own entry may repeat another's.
        BTreeSet::from_iter(
            items(&run.end().objects.value(address)["subjects"])
                .filter(is_anothers)
                .map(Value::to_string),
        )
    };
    let differs = others(plain) != others(whole) && !is_early(tenant, config, plain, whole);
    differs.then(|| {
        SAME_RESULT
            .broken_at(address, "lists other subjects with the added steps")
            .of(config)
    })
}

/// Plays the history again, with other private values.
fn leaks(history: &History, whole: &Record) -> Vec<Failure> {
    // Another config may copy a private value on purpose.
    let mut statements = whole.moments.iter().flat_map(Moment::all_statements);
    if statements.any(|it| {
        it.config.name != TEAM
            && ["report", "guessed secret"].contains(&it.template().blueprint.feature)
    }) {
        return Vec::new();
    }
    let varied = History {
        private_value: PINS[1],
        ..history.clone()
    };
    let varied = play(&varied, false);
    let [seen, seen_otherwise] = [whole, &varied].map(seen_by_team);
    let paths = differences(&seen, &seen_otherwise, "");
    let failure = LEARNS_NOTHING.broken(format!(
        "others' private values change {}",
        paths.join(", ")
    ));
    Vec::from_iter((!paths.is_empty() && varied.restless.is_none()).then(|| failure.of(TEAM)))
}

/// What only the team's config writes in its namespace, and that config's failures.
fn seen_by_team(record: &Record) -> Value {
    let end = record.end();
    let mut seen = json!({});
    for (address, stored) in end.objects.iter() {
        if address.served().is_config() && address.name == TEAM {
            let status = &stored.object["status"];
            let failures = Vec::from_iter(
                items(&status["failures"]).map(|it| [&it["subject"], &it["reason"]]),
            );
            seen["status"] = json!({"failures": failures, "objects": status["objects"]});
        } else if may_team_write(address)
            && said_of(&record.moments, address).all(|it| it.config.name == TEAM)
        {
            seen[address.name.as_str()] = comparable(&stored.object);
        }
    }
    seen
}

fn stray_events(whole: &Record) -> Option<Failure> {
    let about_team = format!("Config/{TEAM}");
    let (address, _) = whole.end().objects.all("events").find(|(address, event)| {
        TENANTS.contains(&address.namespace.as_str())
            && event.object["message"].to_string().contains(&about_team)
    })?;
    Some(
        TELLS_NOBODY
            .broken(format!("its failure is an Event in {}", address.namespace))
            .of(TEAM),
    )
}
