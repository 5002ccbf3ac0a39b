//! What the command line asks. Each command fills the operator's own model from lists and files, and
//! runs its planner on copies of the objects.

mod adopt;
mod approve;
mod changes;
mod diff;
mod dry_run;
mod explain;
mod focus;
mod offline;
mod preview;
mod read;
mod render;
mod search;
mod settled;
mod snapshot;
mod status;
mod unplanned;
mod waves;

use nsconfig_plan::{ConfigId, Name, Settings, Time};
use serde_json::Value;

pub use adopt::{Adoption, AdoptionRequest, ConfigAdoption, Standing, adopt};
pub use approve::{Approval, approve};
pub use changes::{ChangeGroup, Deed, FailureGroup, Member};
pub use diff::{ConfigDiff, Diff, DiffRequest, WaveDiff, diff};
pub use dry_run::{Coverage, Validated};
pub use explain::{Decision, Explanation, ObjectState, State, explain};
pub use preview::Ownership;
pub use render::{Finding, render};
pub use status::{ConfigStatus, Fleet, Held, Retained, StatusRequest, status};

use crate::cluster::{ApiError, Cluster, Connection};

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
pub enum Access {
    Kubeconfig(Connection),
    /// The simulator's cluster, and the time on its clock.
    #[doc(hidden)]
    Simulated(Cluster, Time),
}

pub struct Inspection<'a> {
    /// None to work from files alone.
    pub access: Option<Access>,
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
    #[error(
        "{0} holds deletions, but its record was not found; give --namespace, and the right to list ConfigMaps there"
    )]
    NoRecord(ConfigId),
    #[error("the cluster has no {0}")]
    Absent(String),
    #[error("{0} and {1} have the same name; give the kind too")]
    Ambiguous(ConfigId, ConfigId),
    #[error("{0} is outside --config-selector")]
    Foreign(ConfigId),
    #[error("{0} is both given and to be deleted")]
    Contradiction(ConfigId),
    #[error(
        "namespace-configuration-operator is running: its lease in {0} is live for another {1} s. Stop it, and wait until then"
    )]
    IncumbentRuns(String, i64),
    #[error("in the namespace {0}, {1}")]
    Key(Name, crate::key::KeyError),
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
