//! The direct reads that confirm a stray. A watch that is behind would make a wanted object look unwanted.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_api::{ConfigKind, DeletionPolicy};
use nsconfig_object::{ConfigId, Digest, Kind, Name, ObjectKey};

use super::barrier::{candidates, is_open_to_newcomers};
use crate::config::{Candidates, SubjectType};
use crate::facts::View;

/// Strays are checked together, apart from those of a config whose reads may hang by themselves.
pub type CheckId = Option<ConfigId>;

/// Some of a kind, or all.
#[derive(Clone, Debug, PartialEq)]
pub enum Names {
    Only(BTreeSet<Name>),
    All,
}

/// What must be read again, besides the configs.
#[derive(Debug, Default)]
pub struct Check {
    pub subjects: BTreeMap<SubjectType, Names>,
    pub needs_identities: bool,
    /// The subjects of each config whose lookups the strays rest on.
    pub lookups: BTreeMap<ConfigId, Names>,
    /// Objects that are data if they own a volume claim.
    pub possible_owners: Vec<ObjectKey>,
}

/// What the search for volume claims found.
#[derive(Debug, Default)]
pub struct VolumeClaimOwners {
    /// Of the UIDs of all that own a claim, directly or through others.
    pub uids: BTreeSet<Digest>,
    /// Objects whose claims could not be searched, each with why.
    pub unknown: BTreeMap<ObjectKey, String>,
}

impl Names {
    fn add(&mut self, candidates: &Candidates) {
        match (&mut *self, candidates) {
            (Self::Only(names), Candidates::Only(more)) => names.extend(more.iter().cloned()),
            (_, Candidates::Any) => *self = Self::All,
            _ => {}
        }
    }
}

impl Check {
    /// Adds all that bears on whether the object is wanted.
    pub(super) fn add(&mut self, view: View, key: &ObjectKey, is_deletion: bool) {
        let none = || Names::Only(BTreeSet::new());
        for mark in view.inventory.marks(key) {
            for config in view.configs.active() {
                let candidates = candidates(view, &config.id, key, mark);
                if matches!(candidates, Candidates::None) {
                    continue;
                }
                let subjects = self
                    .subjects
                    .entry(config.subjects.clone())
                    .or_insert_with(none);
                subjects.add(&candidates);
                if config.id == mark.pair.config
                    && is_open_to_newcomers(view, config, key, &mark.pair)
                {
                    *subjects = Names::All;
                }
                self.lookups
                    .entry(config.id.clone())
                    .or_insert_with(none)
                    .add(&candidates);
                self.needs_identities |= config.needs_identities();
            }
        }
        if is_deletion && may_be_data(view, key) {
            self.possible_owners.push(key.clone());
        }
    }
}

/// `has_lookups` tells the configs that depend on any.
pub(super) fn check_id(
    view: View,
    key: &ObjectKey,
    config: &ConfigId,
    has_lookups: &dyn Fn(&ConfigId) -> bool,
) -> CheckId {
    let may_hang = |id: &ConfigId| has_lookups(id) || id.kind() != ConfigKind::Namespace;
    let bears_on_it = |id: &ConfigId| {
        let mut marks = view.inventory.marks(key);
        marks.any(|mark| !matches!(candidates(view, id, key, mark), Candidates::None))
    };
    let mut active = view.configs.active().map(|other| &other.id);
    active
        .any(|id| may_hang(id) && bears_on_it(id))
        .then(|| config.clone())
}

/// A tenant could keep a grant, a quota or a network rule by making it a claim's owner, so those are never data that way.
pub fn may_be_data(view: View, key: &ObjectKey) -> bool {
    let is_decided = view
        .inventory
        .marks(key)
        .all(|mark| mark.deletion_policy == Some(DeletionPolicy::Delete));
    !is_decided && may_own_data(&key.kind)
}

fn may_own_data(kind: &Kind) -> bool {
    !kind.is_rbac() && !kind.is_guard()
}

/// Whether the volume claims around such an object are listed before it is deleted.
pub fn needs_claim_search(kind: &Kind, policy: Option<DeletionPolicy>) -> bool {
    policy != Some(DeletionPolicy::Delete) && may_own_data(kind)
}
