//! What the command line asks. Each command fills the operator's own router from lists and files, and
//! runs its planner on copies of the objects.

mod adopt;
mod approve;
mod as_stored;
mod changes;
mod contents;
mod diff;
mod dry_run;
mod explain;
mod finding;
mod focus;
mod history;
mod offline;
mod order;
mod preview;
mod purge;
mod read;
mod reader;
mod render;
mod report;
mod rights;
mod search;

mod snapshot;
mod stages;
mod status;
mod unplanned;
mod unseen;
mod waves;

pub use adopt::{Adoption, AdoptionRequest, IncumbentHold, adopt};
pub use approve::{Approval, approve, approve_all, retry};
pub use changes::{ChangeGroup, Deed, FailureGroup, Member};
pub use diff::{Diff, DiffRequest, diff};
pub use dry_run::{Coverage, Validated};
pub use explain::{Explanation, State, explain};
pub use finding::{Fault, Finding, Idleness};
pub use history::{RevisionLog, config_at, history};
use nsconfig_client::{Cluster, Connection};
use nsconfig_core::Settings;
use nsconfig_object::{ConfigId, Name, Time};
use nsconfig_operator::KeyError;
use nsconfig_protocol::ApiError;
pub use preview::Ownership;
pub use purge::{Fate, Purge, PurgeRequest, purge};
pub use render::{Occasion, render};
pub use rights::{Grantee, Rights, Setup};
use serde_json::Value;
pub use status::{ConfigStatus, Fleet, Holding, Retained, StatusRequest, status};

/// What the files hold.
#[derive(Default)]
pub struct Given {
    pub configs: Vec<(ConfigId, Value)>,
    /// Subjects, sources of lookups and CRDs, to be laid over the cluster.
    pub objects: Vec<Value>,
}

pub trait Progress {
    /// `total` is none where it is not known.
    fn begin(&self, stage: &str, total: Option<usize>);
    fn advance(&self, count: usize);
}

/// How a command reaches a cluster.
pub enum Reach {
    Kubeconfig(Connection),
    /// The simulator's cluster, and the time on its clock.
    #[doc(hidden)]
    Simulated(Cluster, Time),
}

pub struct Inspection<'a> {
    /// None to work from files alone.
    pub access: Option<Reach>,
    /// Of the operator whose work is foreseen. With no namespace, its records are looked for in all.
    pub installation: Settings,
    pub progress: &'a dyn Progress,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find the cluster: {0}")]
    Connect(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot read {0}: {1}")]
    Read(String, String),
    #[error("cannot write {0}: {1}")]
    Write(String, String),
    #[error("{0} has no deletions and no wave that wait for approval")]
    NothingWaits(ConfigId),
    #[error("the operator has not yet reported on the latest edit of {0}; try again in a moment")]
    NotSeen(ConfigId),
    #[error("{0} is suspended; resume it first, and then approve")]
    Suspended(ConfigId),
    #[error(
        "{0} holds deletions, but its record was not found; give --namespace, and the right to list ConfigMaps there"
    )]
    NoRecord(ConfigId),
    #[error(
        "no history of {0} was found; reading it takes the right to read Secrets in the operator's namespace"
    )]
    NoHistory(ConfigId),
    #[error("the cluster has no {0}")]
    Absent(String),
    #[error("no config in the files selects from a subject called {0:?}")]
    NoSuchSubject(String),
    #[error("{0} and {1} have the same name; give the kind too")]
    Ambiguous(ConfigId, ConfigId),
    #[error("operators have records in the namespaces {}; say which is meant with --namespace", .0.join(" and "))]
    WhichOperator(Vec<Name>),
    #[error("{0} and {1} have that name; give {2} too")]
    AmbiguousSubject(String, String, &'static str),
    #[error(
        "the marks cannot be verified, so nothing is deleted; that takes the right to read Secrets in the operator's namespace, and perhaps --namespace"
    )]
    Unverified,
    #[error("{0} is outside --config-selector")]
    Foreign(ConfigId),
    #[error("{0} is both given and to be deleted")]
    Contradiction(ConfigId),
    #[error(
        "namespace-configuration-operator is running: its lease in {0} is live for another {1} s. Stop it, and wait until then"
    )]
    IncumbentRuns(String, i64),
    #[error("in the namespace {0}, {1}")]
    Key(Name, KeyError),
    #[error("cannot start: {0}")]
    Start(#[from] std::io::Error),
}

impl Error {
    fn reading(what: impl ToString) -> impl FnOnce(ApiError) -> Self {
        move |error| Self::Read(what.to_string(), error.to_string())
    }
}

/// Replies are received on other threads while this one renders.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
}
