//! Ready: what status says is true of the store.

use serde_json::Value;

use super::content::{PASSWORD, is_retained, stamp, unheld};
use crate::controllers::workloads::{Phase, phase};
use crate::failure::{Failure, Law, Rule};
use crate::history::selection::items;
use crate::history::statement::Statement;
use crate::play::record::{Calm, Moment, Record, said_of};
use crate::simulation::seconds;
use crate::store::{Address, Stored};

pub const IN_PLACE: Rule = Rule(Law::Ready, "every stated value is in the store");
pub const HEALTHY: Rule = Rule(Law::Ready, "under wait, every object is healthy");
pub const GONE: Rule = Rule(Law::Ready, "what is not stated is gone");
pub const FAILS_AT_ONCE: Rule = Rule(
    Law::Ready,
    "under wait, a failed Job stalls its config at once",
);

pub fn check(record: &Record) -> Vec<Failure> {
    let mut failures = Vec::new();
    for (index, moment) in record.moments.iter().enumerate() {
        let (so_far, mut found) = (&record.moments[..=index], Vec::new());
        if moment.calm >= Calm::CaughtUp {
            for statement in moment.latest_statements() {
                let config = statement.config.name;
                let mut sharers = moment.stated(&statement.address).iter();
                let failure = match sharers.any(|it| moment.is_stopped(it.config.name, &it.subject))
                {
                    true => None,
                    false if moment.shows(config, |it| it.is_ready()) => {
                        missing_value(so_far, statement)
                            .or_else(|| ill_health(record, moment, statement))
                    }
                    false => unreported_failure(moment, statement),
                };
                found.extend(failure.map(|it| it.of(config)));
            }
        }
        if moment.calm == Calm::Rest {
            let objects = moment.objects.iter();
            found.extend(objects.filter_map(|(address, it)| leftover(record, so_far, address, it)));
        }
        for mut failure in found {
            failure.detail += &format!(", at {:.0} s", seconds(moment.time));
            failures.push(failure);
        }
    }
    failures
}

fn priority(statement: &Statement) -> i64 {
    statement.config.fields["priority"].as_i64().unwrap_or(0)
}

pub(super) fn missing_value(so_far: &[Moment], statement: &Statement) -> Option<Failure> {
    let (moment, address, template) = (so_far.last()?, &statement.address, statement.template());
    let stated = statement.object.as_ref()?;
    let is_overridden = said_of(so_far, address)
        .any(|it| it.config.name != statement.config.name && priority(it) > priority(statement));
    // An aggregate keeps a subject through its grace period, and while that is suspended.
    let has_suspensions = items(&statement.config.fields["suspendFor"])
        .next()
        .is_some();
    let may_lag = template.is_aggregate() && (moment.calm != Calm::Rest || has_suspensions);
    if is_overridden || may_lag || said_of(so_far, address).any(|it| it.template().is_once()) {
        return None;
    }
    let live = moment.objects.value(address);
    if live.is_null() {
        return (!statement.is_winding_down).then(|| IN_PLACE.broken_at(address, "is absent"));
    }
    let mut paths = unheld(stated, live, "");
    let has_password = live["data"][PASSWORD]
        .as_str()
        .is_some_and(|it| !it.is_empty());
    if !template.fields["generate"][PASSWORD].is_null() && !has_password {
        paths.push(format!(".data.{PASSWORD}"));
    }
    paths.retain(|path| {
        !moment
            .stated(address)
            .iter()
            .any(|it| it.template().excludes(path))
    });
    (!paths.is_empty())
        .then(|| IN_PLACE.broken_at(address, format!("lacks the stated {}", paths.join(", "))))
}

/// A Job that has gone counts as it last was.
pub(super) fn ill_health(
    record: &Record,
    moment: &Moment,
    statement: &Statement,
) -> Option<Failure> {
    let address = &statement.address;
    let changes = record
        .changes_to(address)
        .filter(|it| it.version <= moment.version);
    let last = changes.filter_map(|it| it.new.as_ref()).next_back()?;
    let is_judged = statement.config.is("wait")
        && moment.stated(address).len() == 1
        && (statement.template().fields["readyWhen"].is_null()
            || statement.template().blueprint.is_workload());
    let state = Some(phase(&last.object)).filter(|it| *it != Phase::Healthy)?;
    is_judged.then(|| HEALTHY.broken_at(address, state))
}

fn unreported_failure(moment: &Moment, statement: &Statement) -> Option<Failure> {
    let (config, live) = (&statement.config, moment.objects.value(&statement.address));
    let has_failed =
        phase(live) == Phase::Failed && stamp(live, config.name) == Some(&config.version);
    let is_silent = moment.shows(config.name, |it| it.is_current() && it.stall().is_none());
    (config.is("wait") && has_failed && is_silent)
        .then(|| FAILS_AT_ONCE.broken_at(&statement.address, "has failed"))
}

/// Whoever may make a volume claim must not keep a grant by that.
fn owns_data(moment: &Moment, address: &Address, object: &Value) -> bool {
    let is_grant = ["serviceaccounts", "roles", "rolebindings"].contains(&address.plural);
    let mut claims = moment.objects.all("persistentvolumeclaims");
    !is_grant
        && claims.any(|(_, it)| {
            items(&it.object["metadata"]["ownerReferences"])
                .any(|it| it["uid"] == object["metadata"]["uid"])
        })
}

fn leftover(
    record: &Record,
    so_far: &[Moment],
    address: &Address,
    stored: &Stored,
) -> Option<Failure> {
    let (moment, object) = (so_far.last()?, &stored.object);
    let last = said_of(so_far, address)
        .next_back()
        .filter(|_| moment.stated(address).is_empty())?;
    let config = last.config.name;
    let is_ours = stored.creator.is_operator() || stamp(object, config).is_some();
    // An edit may turn it into data while it waits to go.
    let mut specs = so_far.iter().filter_map(|it| it.config(config));
    let feature = last.template().blueprint.feature;
    let may_stay = specs.any(|it| it.template(feature).is_some_and(|it| it.is_data()))
        || said_of(so_far, address)
            .any(|it| it.template().is_data() || moment.is_stopped(it.config.name, &it.subject))
        || (address.plural, address.name.as_str()) == ("serviceaccounts", "default")
        || owns_data(moment, address, object)
        || is_retained(
            moment
                .objects
                .value(&Address::of_namespace(&address.namespace)),
        )
        || record.orphans.contains_key(address)
        // Whoever has left objects behind approves no deletion of that config's.
        || (last.config.fields["pruneLimit"].is_number()
            && !moment.configs.contains_key(config)
            && !record.orphans.is_empty());
    // A config that is gone has no status, and may be held up by any other.
    let is_all_done = match moment.configs.contains_key(config) {
        true => {
            said_of(so_far, address).all(|it| it.config.name == config)
                && moment.shows(config, |it| it.is_current() && it.stall().is_none())
        }
        false => moment.all_show(|it| it.is_ready()) && std::ptr::eq(moment, record.end()),
    };
    let state = if is_retained(object) {
        "is retained"
    } else {
        "is still there"
    };
    (is_ours && is_all_done && !may_stay).then(|| GONE.broken_at(address, state).of(config))
}
