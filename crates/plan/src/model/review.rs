//! Letting go of strays, in three moves: find them, confirm that no watch is behind, release them.
//! Deletions are handed to the caller first, which may hold them back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::barrier::Barrier;
use super::entry::{Entry, Release};
use super::{Mode, Model};
use crate::{ConfigId, Digest, ObjectKey, Pair, Priority, Purpose};

#[derive(Default)]
pub struct Review {
    /// Pairs that seem to have left objects. See [`Model::begin_check`].
    pub unconfirmed: BTreeSet<Pair>,
    /// Whether other subjects than theirs may bear on those objects.
    pub has_common_objects: bool,
    pub deletions: BTreeMap<ConfigId, Deletions>,
    fresh: Vec<ObjectKey>,
}

#[derive(Default)]
pub struct Deletions {
    /// Each waits for [`Model::approve`]. The digest is of the object's UID.
    pub due: Vec<(ObjectKey, Digest)>,
    /// How many more are not confirmed yet.
    pub coming: usize,
    /// Yet more may follow once other configs have been rendered.
    pub is_partial: bool,
}

impl Model {
    pub fn needs_review(&self) -> bool {
        self.needs_review
    }

    /// `is_surveyed` tells whether the lists of a config's kinds have ended, so that its deletions are counted together.
    pub fn review(&mut self, is_surveyed: impl Fn(&ConfigId) -> bool) -> Review {
        let mut review = Review::default();
        let (mut starting, mut releasing, mut deferred) = (Vec::new(), Vec::new(), Vec::new());
        let surveyed: BTreeSet<&ConfigId> = self
            .configs
            .iter()
            .filter(|(id, state)| state.mode.outline().is_some() && is_surveyed(id))
            .map(|(id, _)| id)
            .collect();
        for (key, entry) in self
            .strays
            .iter()
            .filter_map(|key| self.entries.get_key_value(key))
        {
            let Some(observed) = entry
                .observed
                .as_ref()
                .filter(|observed| !observed.terminating)
            else {
                continue;
            };
            let is_under_way = entry.release >= Release::Started && entry.is_pending;
            if is_under_way
                || !entry.configs().any(|id| surveyed.contains(id))
                || self.namespace_problem(key).is_some()
            {
                continue;
            }
            let departures = self.departures(key, entry);
            for (pair, barrier) in departures.barred {
                match barrier {
                    Barrier::Evaluating => {
                        review
                            .deletions
                            .entry(pair.config.clone())
                            .or_default()
                            .is_partial = true;
                        releasing.push(pair.config);
                    }
                    // Another pair's desired object has the object in hand.
                    Barrier::Unknown(_) if is_wanted(entry) => {}
                    Barrier::Unknown(why) => deferred.push((pair, key.clone(), why)),
                }
            }
            let goal = self.bare_goal(key, entry, departures.leavers);
            let planned = goal.leavers.iter().find_map(|leaver| {
                Some((
                    &leaver.pair,
                    goal.release_of(leaver, observed, is_wanted(entry))?,
                ))
            });
            let deleter = entry.asks_deletion.as_ref().or(planned
                .filter(|(_, purpose)| *purpose == Purpose::Delete)
                .map(|(pair, _)| &pair.config));
            let Some(config) = deleter.or(planned.map(|(pair, _)| &pair.config)) else {
                continue;
            };
            // An edit that needs objects made again shows it one object at a time.
            let is_counted_later = entry.asks_deletion.is_some()
                && self
                    .configs
                    .get(config)
                    .is_some_and(|state| state.counts.pending > 0);
            if !surveyed.contains(config) {
                releasing.push(config.clone());
                continue;
            }
            let deletions =
                deleter.map(|config| review.deletions.entry(config.clone()).or_default());
            match (entry.release, deletions) {
                (Release::Fresh | Release::Checking, deletions) => {
                    deletions
                        .into_iter()
                        .for_each(|deletions| deletions.coming += 1);
                    releasing.push(config.clone());
                    if entry.release == Release::Fresh {
                        review
                            .unconfirmed
                            .extend(entry.marks().map(|mark| mark.pair.clone()));
                        review.has_common_objects |= entry
                            .marks()
                            .any(|mark| mark.shared || key.home() != Some(&mark.pair.subject));
                        review.fresh.push(key.clone());
                    }
                }
                (Release::Confirmed | Release::Started, Some(deletions)) if is_counted_later => {
                    deletions.is_partial = true;
                    releasing.push(config.clone());
                }
                (Release::Confirmed | Release::Started, Some(deletions)) => {
                    deletions.due.push((key.clone(), observed.uid))
                }
                (release, _)
                    if release == Release::Confirmed
                        || entry
                            .problems
                            .iter()
                            .all(|(pair, _)| entry.claim(pair).is_some()) =>
                {
                    starting.push(key.clone())
                }
                // It has failed, and is tried again in its own time.
                _ => {}
            }
        }
        for key in starting {
            self.update(&key, |entry| {
                entry.release = if entry.release == Release::Confirmed {
                    Release::Started
                } else {
                    entry.release
                }
            });
            self.touch(&key, Priority::Rollout);
        }
        self.configs.retain(|_, state| {
            state.is_declared || state.counts != Default::default() || state.unevaluated > 0
        });
        self.configs
            .values_mut()
            .for_each(|state| (state.releasing, state.deferred) = (0, Vec::new()));
        releasing
            .iter()
            .for_each(|config| self.state(config).releasing += 1);
        deferred.into_iter().for_each(|(pair, key, why)| {
            self.state(&pair.config)
                .deferred
                .push((key, pair.subject, why))
        });
        self.field_sets
            .retain(|fields| Arc::strong_count(fields) > 1);
        self.needs_review = self
            .configs
            .values()
            .any(|state| state.releasing > 0 && state.counts.pending > 0);
        review
    }

    /// The caller now reads configs and subjects directly, and waits until the model is as new as those reads.
    pub fn begin_check(&mut self, review: &Review) {
        for key in &review.fresh {
            self.entries
                .entry(key.clone())
                .and_modify(|entry| entry.release = Release::Checking);
        }
    }

    pub fn end_check(&mut self, is_confirmed: bool) {
        for key in &self.strays {
            if let Some(entry) = self
                .entries
                .get_mut(key)
                .filter(|entry| entry.release == Release::Checking)
            {
                entry.release = if is_confirmed {
                    Release::Confirmed
                } else {
                    Release::Fresh
                };
            }
        }
        self.needs_review = true;
    }

    pub fn approve(&mut self, key: &ObjectKey) {
        self.update(key, |entry| entry.release = Release::Approved);
        self.touch(key, Priority::Rollout);
    }

    pub fn request_review(&mut self) {
        self.needs_review = true;
    }

    /// Missing configs whose objects are kept, each with how many.
    pub fn orphans(&self) -> impl Iterator<Item = (&ConfigId, u32)> {
        let orphaned = self
            .configs
            .iter()
            .filter(|(_, state)| matches!(state.mode, Mode::Orphaned) && state.counts.marked > 0);
        orphaned.map(|(id, state)| (id, state.counts.marked))
    }
}

/// A claim that is in conflict does not keep another's object alive.
fn is_wanted(entry: &Entry) -> bool {
    let is_refused = |pair: &Pair| {
        entry
            .problems
            .iter()
            .any(|(failed, problem)| failed == pair && problem.reason == crate::Reason::Conflict)
    };
    entry
        .claims
        .iter()
        .any(|claim| !claim.is_forfeited && !is_refused(&claim.pair))
}
