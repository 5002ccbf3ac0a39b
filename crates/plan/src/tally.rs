//! A config's counts and failures, for its status.

use std::collections::BTreeSet;

use nsconfig_api::{Failure, MAX_LISTED_FAILURES, ObjectCounts, SubjectCounts};

use crate::{ConfigId, Listing, Model, Name, ObjectKey, Problem, Reason};

#[derive(Default)]
pub struct Tally {
    pub subjects: SubjectCounts,
    pub objects: ObjectCounts,
    /// The gravest first.
    pub failures: Vec<Failure>,
    /// Why its subjects are not known.
    pub unlisted: Option<Problem>,
}

fn listing<'a>(model: &'a Model, id: &ConfigId) -> Option<&'a Listing> {
    let view = model.view();
    Some(view.subjects.listing(view.configs.mode(id).active()?))
}

/// Whether work for the config is under way. Trying a failure again does not count.
pub fn is_busy(model: &Model, id: &ConfigId) -> bool {
    let view = model.view();
    listing(model, id) == Some(&Listing::Pending)
        || view.desired.is_evaluating(id)
        || view.schedule.counts(id).busy > 0
        || model.prune().is_busy(id)
}

/// Every failure of the config: the subject, the object where there is one, and the cause.
pub fn problems<'a>(
    model: &'a Model,
    id: &'a ConfigId,
) -> impl Iterator<Item = (&'a Name, Option<&'a ObjectKey>, &'a Problem)> {
    let view = model.view();
    let of_subjects = view.desired.troubles(id).flat_map(|(subject, trouble)| {
        trouble
            .problems
            .iter()
            .map(move |(key, problem)| (subject, key.as_ref(), problem))
    });
    let of_objects = view.schedule.failing(id).flat_map(move |key| {
        let own = view
            .schedule
            .problems(key)
            .iter()
            .filter(move |(pair, _)| pair.config == *id);
        own.map(move |(pair, problem)| (&pair.subject, Some(key), problem))
    });
    let deferred = model
        .prune()
        .summary(id)
        .into_iter()
        .flat_map(|summary| &summary.deferred);
    let deferred = deferred.map(|(key, subject, problem)| (subject, Some(key), problem));
    of_subjects.chain(of_objects).chain(deferred)
}

pub fn tally(model: &Model, id: &ConfigId) -> Tally {
    let mut failed = BTreeSet::new();
    let mut gravest = BTreeSet::<(Reason, &Name, Option<&ObjectKey>, &String)>::new();
    for (subject, key, problem) in problems(model, id) {
        failed.insert(subject);
        gravest.insert((problem.reason, subject, key, &problem.message));
        if gravest.len() > MAX_LISTED_FAILURES {
            gravest.pop_last();
        }
    }
    let failures = gravest
        .into_iter()
        .map(|(reason, subject, key, message)| Failure {
            subject: subject.to_string(),
            object: key.map(ToString::to_string).unwrap_or_default(),
            reason: reason.to_string(),
            message: message.clone(),
        });
    let view = model.view();
    let (work, marks) = (view.schedule.counts(id), view.inventory.counts(id));
    let strays = model.prune().summary(id);
    let desired = view.desired.claims().count(id);
    Tally {
        subjects: SubjectCounts {
            selected: view.desired.selected_count(id) as u32,
            failed: failed.len() as u32,
        },
        objects: ObjectCounts {
            desired,
            ready: desired.saturating_sub(work.unready),
            merged: marks.merged,
            failed: work.failed,
            retained: marks.retained,
            held: strays.map_or(0, |strays| strays.held),
            pending: work.held_back + strays.map_or(0, |strays| strays.pending),
        },
        failures: failures.collect(),
        unlisted: match listing(model, id) {
            Some(Listing::Failed(problem)) => Some(problem.clone()),
            _ => None,
        },
    }
}
