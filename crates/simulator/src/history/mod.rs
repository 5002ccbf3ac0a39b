//! What users do and what goes wrong, as data that can be played, shrunk and printed.

pub mod blueprints;
pub mod builder;
pub mod config;
pub mod holes;
pub mod selection;
pub mod statement;
mod words;
pub mod world;

use std::time::Duration;

use nsconfig_histories::{Fault, Propagation};
use serde_json::Value;

use self::config::{ConfigName, Edit};
use self::world::SubjectKind;
use crate::product::Name;
use crate::store::Address;
use crate::store::admission::Webhook;
use crate::store::rights::Revocation;

/// The name of a field, a template or a step, by which coverage is counted.
pub type Feature = &'static str;

/// From the start of a history. No `until` is later.
pub const LAST_SUSPENSION_END: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct History {
    /// Decides all that the steps do not: delays, orders and further faults.
    pub schedule: u64,
    pub tenants: usize,
    /// Of the subjects and of one Secret. No team may read it.
    pub private_value: &'static str,
    /// Every run plays these alike, with faults.
    pub past: Vec<Step>,
    /// Played with no faults: once whole, and once without the steps that are added.
    pub sequel: Vec<Step>,
    pub comparison: Comparison,
}

/// The law by which the two runs are compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    SameMeaning,
    Strangers(Party),
    Busy,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Party {
    Tenant(&'static str),
    /// Writes one config, which runs as its account.
    Team,
}

#[derive(Clone)]
pub struct Step {
    pub feature: Feature,
    pub action: Action,
    pub is_added: bool,
}

/// An action on something that is absent does nothing, so any step can be left out.
#[derive(Clone)]
pub enum Action {
    /// Edits a config's file, which starts empty, and applies it.
    Apply(ConfigName, &'static SubjectKind, Vec<Edit>),
    DeleteConfig(ConfigName, Propagation),
    /// Rests, runs `diff` for one of the two above, does it, and approves all that follows.
    Previewed(Box<Action>),
    Approve(ConfigName),
    Create(Value),
    Patch(Address, Value),
    Delete(Address),
    Tamper(Address, Tampering),
    /// While this holds, no workload in the namespace is healthy.
    Outage(Name, bool),
    InstallWebhook(Webhook),
    /// Until the next rest.
    Revoke(Revocation),
    Fault(Fault),
    Wait(Duration),
    /// Waits until the operator has changed nothing for a while.
    Rest,
    /// Rests and approves until nothing waits for a person.
    Finish,
    Noise(Noise),
    Churn(Churn),
}

#[derive(Clone)]
pub enum Tampering {
    /// Applies a patch under the name of the operator's own field manager.
    Impersonate(Value),
    StripMarks,
    /// Puts back the first marks that it had.
    ReplayMarks,
    /// Makes another object that carries its marks.
    CopyMarks,
    /// Makes a volume claim that names it as its owner.
    OwnVolume,
    /// Names it as the controller of this subject.
    Control(Address),
}

/// What means nothing.
#[derive(Clone)]
pub enum Noise {
    Rename(ConfigName),
    /// Splits a config in two, or merges its halves.
    Divide(ConfigName),
    Reorder(ConfigName),
    ForceSync(ConfigName),
    /// Deletes an object, and makes it again within the grace period.
    Remake(Address),
    /// Takes the label that configs select off a subject, for less than the grace period.
    Flap(Address),
    /// An edit that is undone within the grace period.
    Slip(ConfigName, Edit),
    Restart,
    FailOver,
    Restore {
        is_beside_operator: bool,
    },
    /// Deletes what the operator keeps in its namespace, and restarts it later.
    DeleteStored,
    /// The same for its key.
    DeleteKey,
}

/// What is harmless, and never ends.
#[derive(Clone)]
pub enum Churn {
    StatusUpdates(&'static SubjectKind, Duration),
    /// Subjects with this `env` label come at this period, and each goes a while later.
    Previews(&'static SubjectKind, &'static str, Duration),
    /// Another config is edited.
    Edits(Duration),
    /// The engine is charged for this many more objects, which are at rest.
    Crowd(u32),
}

impl History {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.past.iter().chain(&self.sequel)
    }

    pub fn without_added_steps(&self) -> Self {
        let mut plain = self.clone();
        plain.sequel.retain(|step| !step.is_added);
        plain
    }
}

impl Action {
    /// Itself, or what it previews.
    pub fn inner(&self) -> &Self {
        match self {
            Self::Previewed(action) => action,
            _ => self,
        }
    }

    pub fn edits_mut(&mut self) -> Option<&mut Vec<Edit>> {
        match self {
            Self::Apply(_, _, edits) => Some(edits),
            Self::Previewed(action) => action.edits_mut(),
            _ => None,
        }
    }
}
