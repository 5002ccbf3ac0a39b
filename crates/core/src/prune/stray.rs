//! One object on its way out, and how it stands at a review.

use std::time::Duration;

use nsconfig_object::{ConfigId, Digest, Name, ObjectKey, Pair, Purpose, Time};

use super::check::{CheckId, SearchFailure};
use super::facts::{Barrier, Circumstances, DeletionTerms, Departures, StrayFacts};
use super::review::is_deletion;

/// A sync makes the new config first, and deletes the old one within this time.
const LONGEST_RENAME: Duration = Duration::from_secs(60);

/// unwanted → grace → confirmed → budget → released.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum StrayStage {
    /// In its grace period, or not even known to be unwanted.
    #[default]
    Unconfirmed,
    /// Direct reads are checking that no watch is behind.
    Checking(CheckId),
    /// It waits for its config's budget.
    Confirmed,
    /// Its volume claims could not be searched, for this reason. That is tried again.
    Unsearched(Box<SearchFailure>, Time),
    /// Its next turn may withdraw or retain, and where `may_delete`, delete.
    Released { may_delete: bool },
}

/// An object with a mark that no claim backs, or that must be deleted to be made again.
#[derive(Default)]
pub struct Stray {
    pub uid: Digest,
    pub pairs: Vec<Pair>,
    pub circumstances: Circumstances,
    /// Its last claim went with an edit of the config.
    pub left_by_edit: bool,
    /// It left an aggregate along with members, who have been counted.
    pub left_with_members: bool,
    pub unwanted_since: Option<Time>,
    pub stage: StrayStage,
    /// The pair for which the planner last asked to delete the object, and was not allowed to.
    pub asks_deletion: Option<Pair>,
    pub is_announced: bool,
    /// At its last review it was kept until someone should mend something.
    pub was_doubted: bool,
    /// At its last review the budget held it.
    pub was_held: bool,
}

/// What a release would do, and for whom.
pub struct Release {
    pub pair: Pair,
    pub purpose: Purpose,
    /// The end of its grace period.
    pub due_at: Time,
}

impl Release {
    /// Whom it harms. Each object of an aggregate stands for a subject of its own.
    pub fn loser(&self, key: &ObjectKey) -> Name {
        match self.pair.is_aggregate() {
            true => format!("{}{key}", self.pair.subject).into(),
            false => self.pair.subject.clone(),
        }
    }
}

impl Stray {
    /// The barred pairs, and the release where there is one to make.
    pub fn assess(
        &mut self,
        facts: &impl StrayFacts,
        key: &ObjectKey,
    ) -> (Vec<(Pair, Barrier)>, Option<Release>) {
        // A search that another stray asked for finds this one's claims too.
        self.circumstances.owns_volume_claim &= facts.may_be_data(key);
        let Departures {
            leavers,
            mut barred,
        } = facts.departures(key, self.circumstances);
        // The grace does not begin while the render that tells is still to come.
        let has_left = |(pair, barrier): &(Pair, Barrier)| {
            !facts.is_suspended(pair)
                && (self.unwanted_since.is_some() || *barrier != Barrier::Evaluating)
        };
        let is_unwanted = !leavers.is_empty() || barred.iter().any(has_left);
        // What lifts a doubt may be a slip, which gets a whole grace period to be undone in.
        let is_doubted = barred
            .iter()
            .any(|(_, it)| matches!(it, Barrier::Doubt(_) | Barrier::Firm(_)));
        let was_doubted = std::mem::replace(&mut self.was_doubted, is_doubted);
        if was_doubted && !is_doubted && !self.circumstances.is_approved {
            self.unwanted_since = None;
        }
        self.unwanted_since = is_unwanted.then(|| self.unwanted_since.unwrap_or(facts.now()));
        // A doubt keeps the leaver's fields, also on an object that stays, so it is told and can be approved.
        if facts.is_wanted(key) {
            barred.retain(|(_, it)| it.is_temporary() || matches!(it, Barrier::Doubt(_)));
        }
        let graces = leavers
            .iter()
            .map(|leaver| facts.grace(&leaver.pair.config));
        let due_at = self.unwanted_since.unwrap_or(facts.now()) + graces.max().unwrap_or_default();

        let planned = facts.first_release(key, &leavers);
        let has_left = |pair: &Pair| leavers.iter().any(|leaver| leaver.pair == *pair);
        let release = match (self.asks_deletion.clone(), planned) {
            (Some(pair), _) if has_left(&pair) && !self.circumstances.owns_volume_claim => {
                Some(Release {
                    pair,
                    purpose: Purpose::Delete,
                    due_at,
                })
            }
            (Some(pair), _) if !self.pairs.contains(&pair) => Some(Release {
                pair,
                purpose: Purpose::Recreate,
                due_at: Time::default(),
            }),
            (_, planned) => planned.map(|(pair, purpose)| Release {
                pair,
                purpose,
                due_at,
            }),
        };
        (barred, release)
    }

    /// A held object stops counting when its subject is deleted. That may be a forced sync, so the grace begins anew.
    pub fn leave_hold(&mut self, facts: &impl StrayFacts, release: &mut Release) {
        if std::mem::take(&mut self.was_held) && !self.circumstances.is_approved {
            self.unwanted_since = Some(facts.now());
            self.stage = StrayStage::Unconfirmed;
            release.due_at = facts.now() + facts.grace(&release.pair.config);
        }
    }

    /// Whether the release counts against its config's budget.
    pub fn counts(
        &self,
        facts: &impl StrayFacts,
        terms: &DeletionTerms,
        key: &ObjectKey,
        release: &Release,
    ) -> bool {
        let is_renamed = || {
            let times = terms
                .succeeded_at
                .zip(self.unwanted_since.or(Some(facts.now())));
            times.is_some_and(|(made, deleted)| deleted <= made + LONGEST_RENAME)
        };
        match terms.record.prune_limit {
            _ if self.circumstances.is_approved => false,
            _ if terms.is_unexplained => true,
            Some(_) => is_deletion(release),
            // A rename must not release what a slip has left waiting, nor hide one.
            None if terms.is_gone && (terms.record.is_held_by_default_budget() || is_renamed()) => {
                release.purpose != Purpose::Retain
            }
            None if self.left_with_members => false,
            None => facts.harms_subject(key, release, self.left_by_edit),
        }
    }

    pub fn configs(&self) -> impl Iterator<Item = &ConfigId> {
        self.pairs
            .iter()
            .chain(&self.asks_deletion)
            .map(|pair| &pair.config)
    }
}
