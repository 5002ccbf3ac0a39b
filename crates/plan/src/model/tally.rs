//! A config's counts and failures, for its status.

use std::collections::BTreeSet;

use nsconfig_api::{Failure, MAX_LISTED_FAILURES, ObjectCounts, SubjectCounts};

use super::{Listing, Mode, Model};
use crate::{ConfigId, Name, ObjectKey, Problem, Reason};

#[derive(Default)]
pub struct Tally {
    pub subjects: SubjectCounts,
    pub objects: ObjectCounts,
    /// The gravest first.
    pub failures: Vec<Failure>,
    /// Why its subjects are not known.
    pub unlisted: Option<Problem>,
}

impl Model {
    /// Whether work for the config is under way. Trying a failure again does not count.
    pub fn is_busy(&self, id: &ConfigId) -> bool {
        self.configs.get(id).is_some_and(|state| {
            let awaits_subjects = matches!(&state.mode, Mode::Active(config) if *self.subjects.listing(config) == Listing::Pending);
            awaits_subjects || state.is_evaluating() || state.counts.pending > 0 || state.releasing > 0 || (state.counts.stray > 0 && self.needs_review)
        })
    }

    /// Whether all that the config renders is known, so that a review leaves out none of its deletions.
    pub fn is_certain(&self, id: &ConfigId) -> bool {
        let is_enforced = matches!(self.mode(id), Mode::Gone(_))
            || (self.mode(id).writable().is_some() && self.renderable(id).is_some());
        is_enforced
            && self
                .configs
                .get(id)
                .is_some_and(|state| !state.is_evaluating() && state.deferred.is_empty())
    }

    /// How many objects the config renders.
    pub fn desired(&self, id: &ConfigId) -> u32 {
        self.configs.get(id).map_or(0, |state| state.counts.desired)
    }

    /// How many objects the config owns or has merged into.
    pub fn marked(&self, id: &ConfigId) -> u32 {
        self.configs.get(id).map_or(0, |state| state.counts.marked)
    }

    pub fn selected(&self, id: &ConfigId) -> impl Iterator<Item = (&Name, &[ObjectKey])> {
        self.configs
            .get(id)
            .into_iter()
            .flat_map(|state| &state.claimed)
            .map(|(subject, keys)| (subject, &**keys))
    }

    /// Every failure of the config: the subject, the object where there is one, and the cause.
    pub fn problems(
        &self,
        id: &ConfigId,
    ) -> impl Iterator<Item = (&Name, Option<&ObjectKey>, &Problem)> {
        let id = id.clone();
        self.configs.get(&id).into_iter().flat_map(move |state| {
            let id = id.clone();
            let of_subjects = state.troubles.iter().flat_map(|(subject, trouble)| {
                trouble
                    .problems
                    .iter()
                    .map(move |(key, problem)| (subject, key.as_ref(), problem))
            });
            let entries = state
                .failing
                .iter()
                .filter_map(|key| self.entries.get_key_value(key));
            let of_objects = entries.flat_map(|(key, entry)| {
                entry
                    .problems
                    .iter()
                    .map(move |(pair, problem)| (pair, key, problem))
            });
            of_subjects.chain(
                of_objects
                    .filter(move |(pair, _, _)| pair.config == id)
                    .map(|(pair, key, problem)| (&pair.subject, Some(key), problem)),
            )
        })
    }

    pub fn tally(&self, id: &ConfigId) -> Tally {
        let Some(state) = self.configs.get(id) else {
            return Tally::default();
        };
        let deferred: Vec<_> = state
            .deferred
            .iter()
            .map(|(key, subject, why)| {
                (
                    subject,
                    key,
                    Problem::new(Reason::DeletionDeferred, format!("it is kept, as {why}")),
                )
            })
            .collect();
        let (mut failed, mut gravest) = (BTreeSet::new(), BTreeSet::new());
        for (subject, key, problem) in self.problems(id).chain(
            deferred
                .iter()
                .map(|(subject, key, problem)| (*subject, Some(*key), problem)),
        ) {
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
        let counts = state.counts;
        let listing = if let Mode::Active(config) = &state.mode {
            Some(self.subjects.listing(config))
        } else {
            None
        };
        Tally {
            subjects: SubjectCounts {
                selected: state.claimed.len() as u32,
                failed: failed.len() as u32,
            },
            objects: ObjectCounts {
                pending: 0,
                desired: counts.desired,
                ready: counts.ready,
                merged: counts.merged,
                failed: counts.failed,
                retained: counts.retained,
                held: 0,
            },
            failures: failures.collect(),
            unlisted: if let Some(Listing::Failed(problem)) = listing {
                Some(problem.clone())
            } else {
                None
            },
        }
    }
}
