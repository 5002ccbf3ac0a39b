//! What pruning must be told of the rest of the fleet.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nsconfig_object::{ConfigId, Digest, Leaver, Name, ObjectKey, Pair, Purpose, Time};

use super::check::{Check, CheckId};
use super::dropouts::Dropout;
use super::stray::Release;
use crate::configs::Record;

/// Why a pair that does not render an object may not leave it yet. The firmest comes last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Barrier {
    /// Work that is under way will tell.
    Evaluating,
    /// A suspension, or another config's grace period.
    Paused,
    /// It stays until someone mends what the text names, or approves the deletion.
    Doubt(String),
    /// It stays until what the text names changes.
    Firm(String),
    /// The same, where that is a missing right.
    Forbidden(String),
}

/// What is known of a stray beyond the model's other parts.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    /// All that was known at this time must have been rendered.
    pub horizon: Time,
    /// When its last claim was withdrawn, unless that was before this process began.
    pub withdrawn_at: Option<Time>,
    pub is_approved: bool,
    pub owns_volume_claim: bool,
}

#[derive(Default)]
pub struct Departures {
    pub leavers: Vec<Leaver>,
    pub barred: Vec<(Pair, Barrier)>,
}

impl Barrier {
    /// Whether it lifts by itself.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::Evaluating | Self::Paused)
    }
}

/// How a config stands, as far as its deletions go.
pub struct DeletionTerms<'a> {
    pub record: &'a Record,
    /// It is gone, and how it was deleted cannot be learnt.
    pub is_unexplained: bool,
    /// Its marks are ours to act on.
    pub is_managed: bool,
    /// It has gone, and may yet return.
    pub is_missing: bool,
    pub is_gone: bool,
    /// Where it is gone: when the newest config with the same templates was made.
    pub succeeded_at: Option<Time>,
    /// The lists of all kinds in its record have ended.
    pub is_listed: bool,
    pub is_sweeping: bool,
    /// All that it renders is known.
    pub is_evaluated: bool,
    /// Some of its objects are being worked on.
    pub is_writing: bool,
    /// The tokens that people have given.
    pub approvals: Vec<&'a String>,
}

pub trait StrayFacts {
    fn now(&self) -> Time;
    /// Of this installation's configs.
    fn terms(&self) -> BTreeMap<&ConfigId, DeletionTerms<'_>>;
    fn grace(&self, id: &ConfigId) -> Duration;
    /// Whether any of the config's pairs has not taken in all that was known at `horizon`.
    fn is_behind(&self, id: &ConfigId, horizon: Time) -> bool;
    /// How many subjects get objects from the config, apart from these.
    fn subjects_served_beside(&self, id: &ConfigId, others: &BTreeSet<&Name>) -> usize;
    /// Where a roll-out has reached any of `losers`: a subject for each expense that its later waves will have.
    fn losses_of_later_waves(&self, id: &ConfigId, losers: &[&Name]) -> Vec<Name>;
    fn is_suspended(&self, pair: &Pair) -> bool;

    /// None where the object is not known to exist.
    fn uid(&self, key: &ObjectKey) -> Option<Digest>;
    /// The pairs that have a mark on the object, and no claim.
    fn unbacked(&self, key: &ObjectKey) -> Vec<Pair>;
    /// Whether anything can be written where the object is.
    fn is_reachable(&self, key: &ObjectKey) -> bool;
    /// Whether another pair's render has the object in hand.
    fn is_wanted(&self, key: &ObjectKey) -> bool;
    fn dropouts(&self, id: &ConfigId) -> Vec<Dropout>;
    fn has_turn_due(&self, key: &ObjectKey) -> bool;
    /// Whether its last turn failed, or it is terminating.
    fn is_stuck(&self, key: &ObjectKey) -> bool;
    /// Whether it would be data if it owned a volume claim.
    fn may_be_data(&self, key: &ObjectKey) -> bool;
    fn departures(&self, key: &ObjectKey, circumstances: Circumstances) -> Departures;
    /// What the policy would do first for these leavers, and for whom.
    fn first_release(&self, key: &ObjectKey, leavers: &[Leaver]) -> Option<(Pair, Purpose)>;
    /// Whether the release counts against the default budget.
    fn harms_subject(&self, key: &ObjectKey, release: &Release, left_by_edit: bool) -> bool;
    fn check_id(&self, key: &ObjectKey, config: &ConfigId) -> CheckId;
    /// Adds all that bears on whether the object is wanted.
    fn add_to_check(&self, check: &mut Check, key: &ObjectKey, is_deletion: bool);
}
