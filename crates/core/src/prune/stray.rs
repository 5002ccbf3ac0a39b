//! One object on its way out, and how it stands at a review.

use nsconfig_object::{ConfigId, Digest, ObjectKey, Pair, Purpose, Reason, Time};

use super::barrier::{Barrier, Circumstances, Departures, departures};
use super::check::CheckId;
use crate::config::Answer;
use crate::configs::Mode;
use crate::desired::Lack;
use crate::facts::{View, goal};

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
    Unsearched(Box<str>, Time),
    /// Its next turn may withdraw or retain, and where `may_delete`, delete.
    Released { may_delete: bool },
}

/// An object with a mark that no claim backs, or that must be deleted to be made again.
#[derive(Default)]
pub struct Stray {
    pub uid: Digest,
    pub pairs: Vec<Pair>,
    pub facts: Circumstances,
    /// Its last claim went with an edit of the config.
    pub left_by_edit: bool,
    pub unwanted_since: Option<Time>,
    pub stage: StrayStage,
    /// The pair for which the planner last asked to delete the object, and was not allowed to.
    pub asks_deletion: Option<Pair>,
    pub is_announced: bool,
}

/// What a release would do, and for whom.
pub struct Release {
    pub pair: Pair,
    pub purpose: Purpose,
    /// The end of its grace period.
    pub due_at: Time,
}

impl Stray {
    /// The barred pairs, and the release where there is one to make.
    pub fn assess(
        &mut self,
        view: View,
        key: &ObjectKey,
    ) -> (Vec<(Pair, Barrier)>, Option<Release>) {
        let Departures {
            leavers,
            mut barred,
        } = departures(view, key, self.facts);
        // The grace does not begin while the render that tells is still to come.
        let has_left = |(pair, barrier): &(Pair, Barrier)| {
            view.suspension(pair).is_none()
                && (self.unwanted_since.is_some() || *barrier != Barrier::Evaluating)
        };
        let is_unwanted = !leavers.is_empty() || barred.iter().any(has_left);
        self.unwanted_since = is_unwanted.then(|| self.unwanted_since.unwrap_or(view.now));
        let is_wanted = is_wanted(view, key);
        // Another pair's render has the object in hand.
        barred.retain(|(_, barrier)| !is_wanted || *barrier < Barrier::Doubt(String::new()));
        let graces = leavers
            .iter()
            .map(|leaver| view.configs.grace(&leaver.pair.config));
        let due_at = self.unwanted_since.unwrap_or(view.now) + graces.max().unwrap_or_default();

        let goal = goal(view, key, Vec::new(), leavers);
        let planned = view.inventory.get(key).and_then(|observed| {
            let mut leavers = goal.leavers.iter();
            leavers.find_map(|leaver| {
                Some((
                    leaver.pair.clone(),
                    goal.release_of(leaver, observed, is_wanted)?,
                ))
            })
        });
        let has_left = |pair: &Pair| goal.leavers.iter().any(|leaver| leaver.pair == *pair);
        let release = match (self.asks_deletion.clone(), planned) {
            (Some(pair), _) if has_left(&pair) && !self.facts.owns_volume_claim => Some(Release {
                pair,
                purpose: Purpose::Delete,
                due_at,
            }),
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

    /// Whether the release counts against the default budget: a subject that is still there loses
    /// all that it had, or loses something because a source of its lookups went.
    pub fn harms_subject(&self, view: View, key: &ObjectKey, release: &Release) -> bool {
        let pair = &release.pair;
        let Mode::Active(config) = view.configs.mode(&pair.config) else {
            return false;
        };
        let lost_source = || {
            view.desired
                .lack(pair)
                .is_some_and(|lack| lack == Lack::Object || !self.left_by_edit)
                && config.outline.renders(None, key, Some(&pair.subject)) != Answer::No
        };
        matches!(release.purpose, Purpose::Delete | Purpose::Withdraw)
            && view
                .subject(pair)
                .is_some_and(|subject| !subject.terminating)
            && (view.desired.claimed_by(pair).is_none_or(<[_]>::is_empty) || lost_source())
    }

    pub fn configs(&self) -> impl Iterator<Item = &ConfigId> {
        self.pairs
            .iter()
            .chain(&self.asks_deletion)
            .map(|pair| &pair.config)
    }
}

/// A claim that is in conflict does not keep another's object alive.
fn is_wanted(view: View, key: &ObjectKey) -> bool {
    let problems = view.schedule.problems(key);
    let is_refused = |pair: &Pair| {
        problems
            .iter()
            .any(|(failed, problem)| failed == pair && problem.reason == Reason::Conflict)
    };
    let mut claims = view.desired.claims().on(key).iter();
    claims.any(|claim| !claim.is_forfeited && !is_refused(&claim.pair))
}
