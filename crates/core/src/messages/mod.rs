//! All that the core asks for, and all that it hears.

mod report;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use nsconfig_api::{ConfigKind, Status};
use nsconfig_object::{Account, ConfigId, Goal, Kind, Name, ObjectKey, Problem, Time};
use nsconfig_protocol::{ApiError, Path, Resource, Selection, WatchEvent, Write};
pub use report::{Drift, Outcome, Report, Sight, WriteReport};
use serde_json::Value;

use crate::config::SubjectType;
use crate::configs::{Inquiry, Record, Whereabouts};
use crate::prune::{CheckId, VolumeClaimOwners};
use crate::sources::{AccessReview, Clearance, Found, LookupKey};
use crate::status::ConditionKey;
use crate::store::{Address, Save, Saved};
use crate::watches::{WatchEffect, WatchId, Watched};

/// For more objects of a kind than this, lists are cheaper.
pub const MAX_SINGLE_READS: usize = 32;

#[derive(Debug)]
pub enum Effect {
    Watch(WatchEffect),
    Run(Task),
}

/// One or a few requests.
#[derive(Debug)]
pub enum Task {
    Reconcile {
        goal: Box<Goal>,
        resource: Resource,
        accounts: BTreeMap<ConfigId, Account>,
    },
    Discover(String),
    /// Finds a kind whose version is no longer served.
    Locate(Kind),
    /// Looks through these namespaces for marked objects.
    Search(Kind, Resource, Vec<Name>),
    /// Of one kind and account.
    LookUp(Vec<Arc<LookupKey>>, Time),
    ReviewAccess(AccessRequest),
    Probe(Probe),
    Check(CheckId, Reads),
    Inquire(Inquiry),
    /// In the operator's namespace. With a record, the UID of its CRD is read and filled in first.
    Save {
        namespace: Name,
        save: Save,
        record: Option<Box<Record>>,
    },
    WriteStatus {
        config: ConfigId,
        uid: String,
        status: Box<Status>,
    },

    /// A JSON patch of a subject's status.
    WriteCondition {
        key: ConditionKey,
        path: Path,
        patch: Value,
        account: Option<Account>,
    },
    /// Makes or renews an Event.
    Post(Write, Path, Value),
}

/// All that the engine ever hears.
pub enum Event {
    Watch(WatchId, WatchEvent),
    Reconciled(ObjectKey, Box<Report>),
    Discovered(String, Result<HashMap<String, Resource>, ApiError>),
    Located(Kind, Result<Option<Resource>, ApiError>),
    /// With the namespaces that hold marked objects, or may.
    Searched(Kind, Vec<Name>),
    /// With when the reads were asked for.
    LookedUp(Vec<(Arc<LookupKey>, Result<Found, ApiError>)>, Time),
    AccessReviewed(Arc<AccessReview>, Clearance),
    Probed(ConfigId, Result<(), Problem>),
    Checked(CheckId, Result<Readings, ApiError>),
    Inquired(Inquiry, Result<Whereabouts, ApiError>),
    Saved(Address, Result<Saved, ApiError>),
    /// With the config as it is stored now.
    StatusWritten {
        config: ConfigId,
        uid: String,
        status: Box<Status>,
        reply: Result<Value, ApiError>,
    },

    /// With the subject's conditions as they are stored now.
    ConditionWritten(ConditionKey, Result<Value, ApiError>),
    Posted(Path, Result<(), ApiError>),
}

#[derive(Debug)]
pub struct AccessRequest {
    pub review: Arc<AccessReview>,
    /// Where its kinds are served, as far as that is known.
    pub resources: BTreeMap<Kind, Resource>,
}

/// Dry runs of an aggregate's objects, as they would be with some of its subjects.
#[derive(Debug)]
pub struct Probe {
    pub config: ConfigId,
    pub account: Option<Account>,
    pub applies: Vec<ProbingApply>,
}

#[derive(Debug)]
pub struct ProbingApply {
    pub path: Path,
    pub manager: String,
    pub object: Value,
    /// The server's words about it may not be shown.
    pub is_secret: bool,
}

#[derive(Debug)]
pub struct Reads {
    pub selections: Vec<(Watched, Selection)>,
    pub possible_owners: Vec<ObjectKey>,
    pub may_span_namespaces: bool,
}

#[derive(Default)]
pub struct Readings {
    /// The version that each watch must reach.
    pub versions: Vec<(Watched, u64)>,
    /// The configs that exist, of each kind that was read, as of a version. A deletion raises no item's version.
    pub configs: BTreeMap<ConfigKind, (BTreeSet<Name>, u64)>,
    pub owners: VolumeClaimOwners,
    /// Subjects whose CRD is being deleted.
    pub removed_kinds: Vec<SubjectType>,
}
