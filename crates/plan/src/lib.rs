//! The decisions of nsconfig, with no I/O.
//!
//! The [`Model`] holds configs, subjects and digests of live objects, and says for one object what
//! is wanted of it: a [`Goal`]. A [`Planner`] turns a goal and the live object into [`Step`]s.

mod account;
mod adoption;
mod change;
mod config;
mod configs;
mod desired;
mod desired_object;
mod digest;
mod excluded;
mod fieldset;
mod goal;
mod incumbent;
mod inventory;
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
mod prune;
mod queue;
mod resource;
mod retention;
mod rights;
mod schedule;
mod scope;
mod settings;
mod tally;
mod time;
mod view;

pub use account::Account;
pub use adoption::may_adopt;
pub use change::{FieldChange, content, may_read_secrets, without_name};
pub use config::{Config, InvalidConfig};
pub use configs::{
    APPROVE_PRUNE, Configs, Edition, Finding, Hold, HoldCause, INCUMBENTS_FINALIZERS, Inquiry,
    Manner, Mode, Origin, RECORD_LABEL, Record, RecordError, RecordSlot, RecordWrite, Spending,
    StoredConfig, Written,
};
pub use desired::{
    Claim, Desired, Environment, Listing, LookupFor, Selection, SubjectType, Subjects, select,
};
pub use desired_object::DesiredObject;
pub use digest::Digest;
pub use incumbent::{ADOPTION_MANAGER, freeing_patch, has_incumbents_fields};
pub use inventory::{Inventory, Sighting};
pub use key::{ConfigId, Kind, Name, ObjectKey, Pair, RetainKinds};
pub use kstatus::{Health, health};
pub use mark::{MANAGED_LABEL, Mark, Role, remove_marks};
pub use model::{Adoption, Model, Outcome, Sight};
pub use observed::{ManagedFields, Metadata, Observed};
pub use outline::{Answer, Candidates, Outline};
pub use planner::{Action, Goal, Leaver, Planner, Purpose, Step};
pub use planner::{PLANNED_UID, patch_between};
pub use problem::{Problem, Reason};
pub use prune::{
    Announcement, Budget, Check, CheckId, ClaimOwners, Expense, Limit, Names, Prune, Review,
    Surroundings,
};
pub use queue::{FairQueue, Priority};
pub use resource::{Path, Resource, api_root, escape};
pub use rights::{Grantee, Rights, Setup};
pub use schedule::{Schedule, Turn, Waiting};
pub use scope::{LabelSelector, Scope};
pub use settings::Settings;
pub use tally::{Tally, is_busy, problems, tally};
pub use time::{Time, backoff};
pub use view::View;
