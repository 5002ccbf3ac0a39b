//! The decisions of nsconfig, with no I/O.
//!
//! The [`Model`] holds configs, subjects and digests of live objects, and says for one object what
//! is wanted of it: a [`Goal`]. A [`Planner`] turns a goal and the live object into [`Step`]s.

mod account;
mod change;
mod config;
mod desired_object;
mod digest;
mod excluded;
mod fieldset;
mod incumbent;
mod key;
mod kstatus;
mod mark;
mod model;
mod namespace;
mod observed;
mod outline;
pub mod ownership;
mod planner;
mod problem;
mod queue;
mod resource;
mod rights;
mod scope;

pub use account::Account;
pub use change::{FieldChange, content, may_read_secrets, without_name};
pub use config::{Config, InvalidConfig};
pub use desired_object::DesiredObject;
pub use digest::Digest;
pub use incumbent::{ADOPTION_MANAGER, freeing_patch, has_incumbents_fields};
pub use key::{ConfigId, Kind, Name, ObjectKey, Pair, RetainKinds};
pub use kstatus::{Health, health};
pub use mark::{MANAGED_LABEL, Mark, Role, remove_marks};
pub use model::{
    Deletions, Environment, Listing, Mode, Model, Outcome, Review, Settings, Sight, Tally,
};
pub use observed::{ManagedFields, Metadata, Observed};
pub use outline::{Answer, Candidates, Outline};
pub use planner::{Action, Goal, Leaver, Planner, Purpose, Step};
pub use planner::{PLANNED_UID, patch_between};
pub use problem::{Problem, Reason};
pub use queue::{FairQueue, Priority};
pub use resource::{Path, Resource, api_root, escape};
pub use rights::{Grantee, Rights, Setup};
pub use scope::{LabelSelector, Scope};
