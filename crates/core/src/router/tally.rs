//! A config's counts and failures, for its status.

use std::collections::BTreeSet;

use nsconfig_api::{Failure, MAX_LISTED_FAILURES, ObjectCounts, SubjectCounts};
use nsconfig_object::{ConfigId, Name, ObjectKey, Problem, Reason};

use super::Router;
use crate::desired::Listing;

#[derive(Default)]
pub struct Tally {
    pub subjects: SubjectCounts,
    pub objects: ObjectCounts,
    /// The gravest first.
    pub failures: Vec<Failure>,
    /// Why its subjects are not known.
    pub unlisted: Option<Problem>,
}

fn listing<'a>(router: &'a Router, id: &ConfigId) -> Option<&'a Listing> {
    let view = router.view();
    Some(view.subjects.listing(view.configs.mode(id).active()?))
}

/// Whether work for the config is under way. Trying a failure again does not count.
pub fn is_busy(router: &Router, id: &ConfigId) -> bool {
    let view = router.view();
    listing(router, id) == Some(&Listing::Pending)
        || view.desired.is_evaluating(id)
        || view.schedule.counts(id).busy > 0
        || router.prune().is_busy(id)
        || router.prune().is_outwaiting(id)
        || router.supervision().is_stale(id)
        || router.conditions.is_busy(id)
}

/// Every failure of the config: the subject, the object where there is one, and the cause.
pub fn problems<'a>(
    router: &'a Router,
    id: &'a ConfigId,
) -> impl Iterator<Item = (&'a Name, Option<&'a ObjectKey>, &'a Problem)> {
    let unhealthy = router
        .supervision()
        .get(id)
        .into_iter()
        .flat_map(|assessment| &assessment.unhealthy);
    let given_up =
        unhealthy.filter_map(|(key, it)| Some((&it.subject, Some(key), it.problem.as_ref()?)));
    router
        .view()
        .problems(id)
        .chain(router.prune().problems(id))
        .chain(given_up)
        .chain(
            router
                .conditions
                .problems(id)
                .map(|(subject, problem)| (subject, None, problem)),
        )
}

pub fn tally(router: &Router, id: &ConfigId) -> Tally {
    let mut failed = BTreeSet::new();
    let mut gravest = BTreeSet::<(Reason, &Name, Option<&ObjectKey>, &String)>::new();
    for (subject, key, problem) in problems(router, id) {
        failed.insert(subject);
        gravest.insert((problem.reason, subject, key, &problem.message));
        if gravest.len() > MAX_LISTED_FAILURES {
            gravest.pop_last();
        }
    }
    let failures = gravest
        .into_iter()
        .map(|(reason, subject, key, message)| Failure {
            subject: router.view().shown_name(id, subject).to_owned(),
            object: key.map(ToString::to_string).unwrap_or_default(),
            reason: reason.to_string(),
            message: message.clone(),
        });
    let view = router.view();
    let (work, marks) = (view.schedule.counts(id), view.observed.counts(id));
    let strays = router.prune().summary(id);
    let awaiting_waves: u32 = view
        .rollouts
        .members(id)
        .map(|(_, prospect)| prospect.changes + prospect.lost.len() as u32)
        .sum();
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
            pending: work.held_back + awaiting_waves + strays.map_or(0, |strays| strays.pending),
        },
        failures: failures.collect(),
        unlisted: match listing(router, id) {
            Some(Listing::Failed(problem)) => Some(problem.clone()),
            _ => None,
        },
    }
}
