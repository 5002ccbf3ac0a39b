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
mod few;
mod fieldset;
mod goal;
mod healths;
mod incumbent;
mod inventory;
mod json;
mod key;
mod keyring;
mod kstatus;
mod mark;
mod metadata;
mod model;
mod normalise;
mod observed;
mod outline;
pub mod ownership;
mod planner;
mod pool;
mod problem;
mod prune;
mod queue;
mod readiness;
mod resource;
mod retention;
mod rights;
mod rollout;
mod schedule;
mod scope;
mod seal;
mod settings;
mod staging;
mod state;
mod step;
mod subject_type;
mod supervision;
mod tally;
mod time;
mod values;
mod view;

pub use account::Account;
pub use adoption::may_adopt;
pub use change::{FieldChange, content, without_name};
pub use config::{Config, InvalidConfig};
pub use configs::{
    APPROVE_PRUNE, Configs, Edition, Hold, HoldCause, INCUMBENTS_FINALIZERS, Inquiry,
    MANY_SUBJECTS, Manner, Mode, RECORD_LABEL, Record, RecordError, RecordOrigin, RecordSlot,
    RecordWrite, Spending, StoredConfig, Whereabouts, WrittenKind,
};
pub use desired::{
    Claim, Desired, Environment, Listing, LookupFor, SubjectMatch, Subjects, select,
};
pub use desired_object::{DesiredObject, SelfLookup};
pub use digest::Digest;
pub use incumbent::{ADOPTION_MANAGER, freeing_patch, has_incumbents_fields};
pub use inventory::{Inventory, Sighting};
pub use key::{ConfigId, Kind, Name, ObjectKey, Pair, RetainKinds};
pub use keyring::{KEY_SECRET, Keyring, Past};
pub use kstatus::{Health, health};
pub use mark::{MANAGED_LABEL, Mark, RETAINED_LABEL, Role, mark_annotations, remove_marks};
pub use metadata::{ManagedFields, Metadata};
pub use model::{Adopters, Model, Outcome, Sight};
pub use observed::Observed;
pub use outline::{Answer, Candidates, Outline};
pub use ownership::Leaver;
pub use planner::{
    Footprint, GENERATED_PLACEHOLDER, Goal, PLANNED_UID, Planner, Recreation, as_applied_over,
    patch_between,
};
pub use problem::{Problem, Reason};
pub use prune::{
    Announcement, Budget, Check, CheckId, Expense, Limit, Names, Prune, Review, Surroundings,
    VolumeClaimOwners,
};
pub use queue::{FairQueue, Priority};
pub use resource::{Path, Resource, api_root, escape};
pub use rights::{Grantee, Rights, Setup};
pub use rollout::{APPROVE_WAVE, Revision, divide};
pub use schedule::{Schedule, Turn, Waiting};
pub use scope::{LabelSelector, Scope};
pub use seal::{believed_marks, unsigned_marks};
pub use settings::Settings;
pub use state::{
    MarkHistory, Predecessor, RolloutProgress, STATE_LABEL, StoredState, StoredStates,
};
pub use step::{Action, CREATE_ONLY, Purpose, Step};
pub use subject_type::SubjectType;
pub use supervision::{Assessment, Supervision};
pub use tally::{Tally, is_busy, problems, tally};
pub use time::{Time, backoff};
pub use values::parse_quantity;
pub use view::View;
