//! How a config stands, gathered from the model and the watches.

use std::collections::BTreeSet;

use nsconfig_api::{Exception, ExceptionState, ExceptionStatus, MAX_LISTED_WARNINGS};
use nsconfig_object::{ConfigId, Name, Pair, Problem, Reason, Time};

use super::Router;

use super::tally::{is_busy, tally};
use crate::config::{Config, has_run_out};
use crate::configs::{APPROVE_PRUNE, Record};
use crate::desired::Skip;
use crate::facts::View;
use crate::rollout::{Assessment, unreachable_waves};
use crate::status::{Fights, Situation};

const MAX_WARNINGS: usize = 5;
const SAMPLE_SIZE: usize = 3;

pub fn situation(id: &ConfigId, router: &Router) -> Option<Situation> {
    let view = router.view();
    let (stored, slot) = (view.configs.stored(id)?, view.configs.slot(id)?);
    if stored.edition.is_being_deleted {
        return None;
    }
    let (is_listed, unlisted) = view.listing(id);
    let mut tally = tally(router, id);
    let is_suspended = stored
        .compiled
        .as_ref()
        .is_ok_and(|config| config.spec.suspend);
    // Where a failure names the subject and the object, it says more than these.
    let unreadable = view.record_problem(id).or(unlisted);
    let unreadable = unreadable.filter(|_| tally.failures.is_empty() && !is_suspended);
    let held = hold(id, view).filter(|_| tally.objects.held > 0);
    let assessment = router.supervision().get(id);
    let waves = assessment.and_then(|assessment| assessment.waves.as_ref());
    let states = view
        .states
        .addresses(id)
        .filter(|_| view.rollouts.is_under_way(id));
    let pages = Vec::from_iter(view.inventory.unsaved_for(id).cloned());
    let unsaved = states.chain(pages.iter().cloned()).find_map(|address| {
        let problem = view.store.problem(&address)?;
        Some(Problem::new(
            problem.reason,
            format!("cannot save the Secret {}: {problem}", address.name),
        ))
    });
    let is_saving = (view.store.is_saving(&slot.address) && !view.store.has_failed(&slot.address))
        || !pages.is_empty();
    let halt = waves.and_then(|waves| waves.halt.clone()).or(unsaved);
    let obstacle = stored
        .compiled
        .clone()
        .err()
        .or(tally.unlisted.take())
        .or(held)
        .or(halt)
        .or(unreadable);
    let config = view.configs.mode(id).active();
    let exceptions = config.map_or(Vec::new(), |config| exceptions(view, config));
    Some(Situation {
        generation: stored.edition.generation,
        tally,
        obstacle,
        is_suspended,
        awaited: assessment.and_then(awaited),
        rollout: waves.map(|waves| waves.status.clone()),
        grace_ends: router
            .prune()
            .summary(id)
            .and_then(|strays| strays.next_due),
        warnings: warnings(id, view, &router.fights, &exceptions),
        exceptions,
        is_releasing: router
            .prune()
            .summary(id)
            .is_some_and(|strays| strays.releasing > 0),
        is_throttled: view.schedule.places().is_shut_out(),
        is_busy: stored.compiled.is_ok() && (is_busy(router, id) || !is_listed || is_saving),
    })
}

/// The reason and message, where the config waits for a wave or for health.
fn awaited(assessment: &Assessment) -> Option<(&'static str, String)> {
    let unhealthy = assessment.unhealthy.first_key_value().map(|(key, first)| {
        match assessment.unhealthy.len() - 1 {
            0 => format!("{key} is not healthy yet: {}", first.why),
            more => format!("{key} and {more} more are not healthy yet: {}", first.why),
        }
    });
    match (
        assessment
            .waves
            .as_ref()
            .and_then(|waves| waves.waiting.clone()),
        unhealthy,
    ) {
        (Some(wave), Some(unhealthy)) => Some(("RollingOut", format!("{wave}; {unhealthy}"))),
        (Some(wave), None) => Some(("RollingOut", wave)),
        (None, unhealthy) => unhealthy.map(|message| ("Progressing", message)),
    }
}

fn exceptions(view: View, config: &Config) -> Vec<ExceptionStatus> {
    let status = |exception: &Exception| {
        let subject = config.subjects.name_in_pairs(&exception.name);
        let pair = Pair::new(config.id.clone(), subject);
        let is_unselected = view.renderable(&config.id).is_some()
            && view.desired.is_settled(&pair)
            && view.desired.claimed_by(&pair).is_none();
        ExceptionStatus {
            name: exception.name.clone(),
            until: exception.until.map(|end| Time::from(end).to_string()),
            state: match () {
                _ if has_run_out(exception, view.now) => ExceptionState::Expired,
                _ if is_unselected => ExceptionState::NotSelected,
                _ if view.awaits_revision(&pair) => ExceptionState::Waiting,
                _ => ExceptionState::InForce,
            },
        }
    };
    config.spec.values_for.iter().map(status).collect()
}

fn of_exceptions(exceptions: &[ExceptionStatus]) -> impl Iterator<Item = String> {
    let named = |state: ExceptionState| {
        let found = exceptions.iter().filter(|it| it.state == state);
        listed(found.map(|it| it.name.as_str()).collect())
    };
    let unselected = named(ExceptionState::NotSelected)
        .map(|names| format!("valuesFor names {names}, but no such subject is selected"));
    let expired = named(ExceptionState::Expired)
        .map(|names| format!("valuesFor has expired for {names}, and can be removed there"));
    let waiting = named(ExceptionState::Waiting).map(|names| {
        format!("valuesFor waits for the wave of {names}, who can be rendered from no revision before it")
    });
    [unselected, expired, waiting].into_iter().flatten()
}

/// The first few, unless there are none.
fn listed(names: Vec<&str>) -> Option<String> {
    (!names.is_empty()).then(|| names[..names.len().min(MAX_WARNINGS)].join(", "))
}

fn warnings(
    id: &ConfigId,
    view: View,
    fights: &Fights,
    exceptions: &[ExceptionStatus],
) -> Vec<String> {
    let of_renders = BTreeSet::from_iter(view.desired.warnings(id).take(MAX_WARNINGS).cloned());
    let config = view.configs.mode(id).active();
    let of_waves = config
        .and_then(|config| unreachable_waves(config))
        .map(|wave| {
            format!(
                "wave {wave} can never take a subject, as an earlier wave takes all that it would"
            )
        });
    let all = of_waves
        .into_iter()
        .chain(config.into_iter().flat_map(|config| {
            of_suspensions(view, config)
                .chain(of_skips(view, config))
                .chain(of_lost_sources(view, config))
        }));
    all.chain(of_exceptions(exceptions))
        .chain(fights.warnings(id))
        .chain(of_renders)
        .take(MAX_LISTED_WARNINGS)
        .collect()
}

fn of_lost_sources(view: View, config: &Config) -> Option<String> {
    let grace = view.configs.grace(&config.id);
    let mut lost = view.desired.lost_sources(&config.id);
    let (key, _) = lost.find(|(_, since)| view.now < *since + grace)?;
    // A name that the config does not spell out may come from a Secret.
    let source = match config.text.contains(key.name.as_str()) {
        true => format!("the {} {}", key.kind, key.name),
        false => format!("a {}", key.kind),
    };
    Some(format!(
        "{source} that templates look up has gone, so their changes wait for the grace period"
    ))
}

fn of_skips(view: View, config: &Config) -> impl Iterator<Item = String> {
    let reasons = [
        (Skip::SystemNamespace, "are in system namespaces"),
        (Skip::Descendant, "descend from this config"),
    ];
    reasons.into_iter().filter_map(move |(skip, reason)| {
        let names = view.desired.skipped(&config.id, skip).take(MAX_WARNINGS);
        let names = listed(names.map(|name| config.subjects.shown_name(name)).collect())?;
        Some(format!(
            "subjects that {reason} are skipped, such as {names}"
        ))
    })
}

fn of_suspensions(view: View, config: &Config) -> impl Iterator<Item = String> {
    let entries = config.spec.suspend_for.iter();
    let in_force = entries.filter(|entry| entry.until.is_none_or(|end| view.now < end.into()));
    let names = BTreeSet::from_iter(in_force.map(|entry| entry.name.as_str()));
    // One that is no longer selected still keeps its objects, so any subject that exists counts.
    // Under an account, that would tell which subjects there are.
    let has_account = view.configs.account(&config.id).is_some();
    let is_told = |name: &Name| {
        let pair = Pair::new(config.id.clone(), name.clone());
        !has_account || view.desired.claimed_by(&pair).is_some()
    };
    let subjects = view
        .subjects
        .all(&config.subjects)
        .take_while(|_| !names.is_empty());
    let subjects = subjects
        .filter(|(name, _)| is_told(name))
        .map(|(name, _)| config.subjects.shown_name(name))
        .chain(config.bundle_namespace());
    let mut found = BTreeSet::from_iter(subjects.filter(|name| names.contains(name)));
    if view.renderable(&config.id).is_none() {
        found.clone_from(&names);
    }
    let suspended = listed(found.iter().copied().collect())
        .map(|names| format!("nothing is written or deleted for {names}"));
    let unknown =
        listed(names.difference(&found).copied().collect()).map(|names| match has_account {
            true => format!("suspendFor names {names}, but no such subject is selected"),
            false => format!("suspendFor names {names}, but no subject has such a name"),
        });
    suspended.into_iter().chain(unknown)
}

/// What is held for approval, and how to give it.
pub fn hold(id: &ConfigId, view: View) -> Option<Problem> {
    let hold = view.configs.slot(id)?.record().hold.as_ref()?;
    let why = hold.cause;
    let holder = match (view.configs.stored(id), &view.settings.own_namespace) {
        (None, Some(namespace)) => {
            format!("--namespace {namespace} configmap {}", Record::name_for(id))
        }
        _ => format!("{} {}", id.kind().name().to_lowercase(), id.name()),
    };
    let shortened = |object: &String| String::from_iter(object.chars().take(100));
    let sample = Vec::from_iter(hold.sample.iter().take(SAMPLE_SIZE).map(shortened)).join(", ");
    let waves = match view.rollouts.is_under_way(id) {
        true => " (counting those of later waves, which may ask again)",
        false => "",
    };
    let message = format!(
        "{} deletions are held {why}{waves}, such as {sample}; to approve exactly these, use `nsconfig approve`, or run: kubectl annotate --overwrite {holder} {APPROVE_PRUNE}={}",
        hold.count, hold.token
    );
    Some(Problem::new(Reason::PruneLimitExceeded, message))
}
