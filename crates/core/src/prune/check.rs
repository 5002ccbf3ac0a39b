//! The direct reads that confirm a stray. A watch that is behind would make a wanted object look unwanted.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_object::{ConfigId, Digest, Name, ObjectKey};

use crate::config::{Candidates, SubjectType};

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
    /// Objects whose claims could not be searched.
    pub unknown: BTreeMap<ObjectKey, SearchFailure>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SearchFailure {
    pub why: String,
    /// The server was busy or away. Otherwise a right is missing.
    pub may_pass: bool,
}

impl Names {
    pub fn add(&mut self, candidates: &Candidates) {
        match (&mut *self, candidates) {
            (Self::Only(names), Candidates::Only(more)) => names.extend(more.iter().cloned()),
            (_, Candidates::Any) => *self = Self::All,
            _ => {}
        }
    }
}
