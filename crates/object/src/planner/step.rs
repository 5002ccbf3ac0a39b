//! One request about one object.

use serde_json::Value;

use crate::digest::Digest;
use crate::names::Pair;

/// No object has this version, so an apply that names it can only create. That we made the object is then certain.
pub const CREATE_ONLY: &str = "1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Create,
    Update,
    /// Undoes what someone else did.
    Repair,
    /// Changes only marks and field managers.
    Bookkeeping,
    Withdraw,
    Retain,
    Delete,
    Recreate,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// A forced server-side apply.
    Apply(Value),
    /// A JSON merge patch.
    Patch(Value),
    Delete {
        uid: String,
        resource_version: Option<String>,
    },
}

#[derive(Clone, Debug)]
pub struct Step {
    /// On whose behalf, and with whose rights.
    pub pair: Pair,
    pub manager: String,
    pub action: Action,
    pub purpose: Purpose,
    /// It may change nothing, which only a dry run can tell.
    pub is_tentative: bool,
    /// What a merge overwrites, where the mark has no room for it. It must be stored first, under this name.
    pub stores: Option<(Digest, Vec<u8>)>,
    /// The pairs whose marks it removes or rewrites.
    pub forgets: Vec<Pair>,
    /// Afterwards, whatever the object holds beyond our fields is the server's own doing.
    pub leaves_only_defaults: bool,
    /// It removes what the template sets to null, which the server may have given the object for good.
    pub clears_nulls: bool,
}

impl Step {
    /// The same for any version of this very object. None where the step keeps or rewrites what it has read.
    pub fn for_any_version(&self) -> Option<Self> {
        let mut step = self.clone();
        match (&mut step.action, self.purpose) {
            (
                Action::Delete {
                    resource_version, ..
                },
                Purpose::Delete,
            ) => *resource_version = None,
            (Action::Apply(object), Purpose::Update | Purpose::Repair)
                if self.stores.is_none() && object["metadata"]["uid"].is_string() =>
            {
                object["metadata"]
                    .as_object_mut()?
                    .remove("resourceVersion");
            }
            _ => return None,
        }
        Some(step)
    }

    pub(crate) fn new(pair: &Pair, manager: &str, action: Action, purpose: Purpose) -> Self {
        Self {
            pair: pair.clone(),
            manager: manager.to_owned(),
            action,
            purpose,
            is_tentative: false,
            stores: None,
            forgets: Vec::new(),
            leaves_only_defaults: false,
            clears_nulls: false,
        }
    }
}
