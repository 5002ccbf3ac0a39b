//! What the command line asks of a cluster. Each question fills the operator's own model from lists,
//! and runs its planner on a copy of the objects.

mod adopt;
mod changes;
mod diff;
mod dry_run;
mod explain;
mod live;
mod preview;
mod read;
mod snapshot;

use std::sync::Arc;

use nsconfig_plan::{ConfigId, Name, Settings};

pub use adopt::{Adoption, AdoptionRequest, ConfigAdoption, Standing, adopt};
pub use changes::{ChangeGroup, Deed, FailureGroup, Member, Ownership};
pub use diff::{ConfigDiff, Diff, diff};
pub use explain::{Decision, Explanation, ObjectState, State, explain};
pub use live::LiveCluster;

use crate::cluster::{ApiError, Cluster, Connection, Http, Protocol, Server};

pub trait Progress {
    /// `total` is none where it is not known.
    fn begin(&self, stage: &str, total: Option<usize>);
    fn advance(&self, count: usize);
}

pub struct Inspection<'a> {
    pub connection: Connection,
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

async fn connect(connection: &Connection) -> Result<Cluster, Error> {
    Ok(connect_in_namespace(connection).await?.0)
}

/// With the namespace of the kubeconfig's context.
async fn connect_in_namespace(connection: &Connection) -> Result<(Cluster, Name), Error> {
    let server = Server::find(connection)
        .await
        .map_err(|error| Error::Connect(error.into()))?;
    let namespace = server.default_namespace().into();
    let http = Http::new(Arc::new(server), Protocol::Http2, Arc::default());
    Ok((Cluster::new(Arc::new(http)), namespace))
}
