//! How a config stands, gathered from the model and the watches.

use nsconfig_plan::{
    APPROVE_PRUNE, ConfigId, HoldCause, Model, Problem, Reason, Record, View, is_busy, tally,
};

use super::conditions::Situation;
use crate::dispatch::record_problem;
use crate::object_watches::ObjectWatches;
use crate::watches::Watches;

const SAMPLE_SIZE: usize = 3;

pub fn situation(
    id: &ConfigId,
    model: &Model,
    objects: &ObjectWatches,
    watches: &Watches,
) -> Option<Situation> {
    let view = model.view();
    let (stored, slot) = (view.configs.stored(id)?, view.configs.slot(id)?);
    let (is_listed, unlisted) = objects.listing(id, view, watches);
    let mut tally = tally(model, id);
    let is_suspended = stored
        .compiled
        .as_ref()
        .is_ok_and(|config| config.spec.suspend);
    // Where a failure names the subject and the object, it says more than these.
    let unreadable = record_problem(id, view, watches).or(unlisted);
    let unreadable = unreadable.filter(|_| tally.failures.is_empty() && !is_suspended);
    let held = hold(id, view).filter(|_| tally.objects.held > 0);
    let obstacle = stored
        .compiled
        .clone()
        .err()
        .or(tally.unlisted.take())
        .or(held)
        .or(unreadable);
    Some(Situation {
        generation: stored.edition.generation,
        tally,
        obstacle,
        is_suspended,
        is_releasing: model
            .prune()
            .summary(id)
            .is_some_and(|strays| strays.releasing > 0),
        is_busy: stored.compiled.is_ok() && (is_busy(model, id) || !is_listed || slot.is_unsaved()),
    })
}

/// What is held for approval, and how to give it.
pub fn hold(id: &ConfigId, view: View) -> Option<Problem> {
    let hold = view.configs.slot(id)?.record().hold.as_ref()?;
    let why = match hold.cause {
        HoldCause::PruneLimit(limit) => format!("by pruneLimit {limit}"),
        HoldCause::DefaultBudget => {
            "because most of the config's subjects would lose their objects".into()
        }
        HoldCause::UnknownManner => "because it cannot be learnt how the config was deleted".into(),
        HoldCause::Deferred => "for a successor, or for a config that fails".into(),
    };
    let holder = match (view.configs.stored(id), &view.settings.own_namespace) {
        (None, Some(namespace)) => {
            format!("--namespace {namespace} configmap {}", Record::name_for(id))
        }
        _ => format!("{} {}", id.kind().name().to_lowercase(), id.name()),
    };
    let shortened = |object: &String| String::from_iter(object.chars().take(100));
    let sample = Vec::from_iter(hold.sample.iter().take(SAMPLE_SIZE).map(shortened)).join(", ");
    let message = format!(
        "{} deletions are held {why}, such as {sample}; to approve exactly these, use `nsconfig approve`, or run: kubectl annotate --overwrite {holder} {APPROVE_PRUNE}={}",
        hold.count, hold.token
    );
    Some(Problem::new(Reason::PruneLimitExceeded, message))
}
