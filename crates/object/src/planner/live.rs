//! A live object, read.

use std::collections::BTreeMap;

use serde_json::Value;

use super::goal::Goal;
use crate::desired_object::DesiredObject;
use crate::digest::Digest;
use crate::fields::FieldSet;
use crate::marks::{Metadata, Original, Role};
use crate::observed::Observed;

/// The originals that marks name and do not hold, by that name. None for those that are lost.
pub type StoredOriginals = BTreeMap<Digest, Option<Vec<Original>>>;

pub struct Live<'a> {
    pub goal: &'a Goal,
    pub object: &'a Value,
    pub metadata: &'a Metadata,
    pub observed: &'a Observed,
    pub stored: &'a StoredOriginals,
}

impl Live<'_> {
    /// All managers' fields together show which lists have keys, and which maps are atomic.
    pub fn schema(&self) -> FieldSet {
        self.metadata.fields_of(|_| true)
    }
}

/// A desired object that may be written, in its role.
#[derive(Clone, Copy)]
pub struct Contribution<'a> {
    pub desired: &'a DesiredObject,
    pub role: Role,
}
