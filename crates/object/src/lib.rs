//! One object, with no state: its key, its marks, how it compares with a render, and its health.
//!
//! A [`Goal`] is all that is wanted of an object. A [`Planner`] turns a goal and the live object into [`Step`]s.

mod account;
mod desired_object;
mod digest;
mod few;
mod fields;
mod incumbent;
mod kstatus;
mod marks;
mod migrate;
mod names;
mod observed;
mod planner;
mod policy;
mod pool;
mod problem;
mod time;
mod values;

pub use account::Account;
pub use desired_object::{DesiredObject, Entitlement, SelfLookup, TemplateId};
pub use digest::Digest;
pub use few::Few;
pub use fields::{
    FieldChange, FieldSet, content, fold_string_data, owner_references, without_name,
};
pub use incumbent::{ADOPTION_MANAGER, freeing_patch, has_incumbents_fields};
pub use kstatus::{Health, health, health_by};
pub use marks::{
    FOLLOWS_ANNOTATION, KEY_SECRET, Keyring, MANAGED_LABEL, Mark, Metadata, Past, RESET_MANAGER,
    RETAINED_LABEL, Role, Seal, believed_marks, hide_marks, mark_annotations, remove_marks,
};
pub use migrate::{ShortLived, is_left_by_upgrade, project_kind, unsigned_marks};
pub use names::{
    ALL_SUBJECTS, ConfigId, Kind, Name, ObjectKey, Pair, PairName, RetainKinds, of_kind, within,
};
pub use observed::{Observed, Traits};
pub use planner::{
    Action, CREATE_ONLY, Footprint, GENERATED_PLACEHOLDER, Goal, PLANNED_UID, Planner, Predecessor,
    Purpose, Recreation, Step, as_applied_over, patch_between, probing_apply,
};
pub use policy::{
    Access, Leaver, ObjectFacts, Provenance, Serial, Spent, SubjectIdentity, Tenant, Visitor,
    holds_secret, may_own_data, may_show, needs_claim_search, protects, recreates, release_of,
    retains,
};
pub use pool::Pool;
pub use problem::{Problem, Reason};
pub use time::{Time, backoff};
pub use values::parse_quantity;
