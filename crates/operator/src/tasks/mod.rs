//! The requests that the engine asks for, and the events that they end in.

mod check;
mod lookups;
mod records;
mod search;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use nsconfig_api::Status;
use nsconfig_plan::{
    CheckId, ConfigId, Goal, Inquiry, Kind, Name, ObjectKey, Record, RecordWrite, RolloutProgress,
    StoredState, Time, Whereabouts,
};
use serde_json::{Value, json};

pub use check::{Readings, Reads};
pub use lookups::{MAX_SINGLE_READS, fetch_all};

use crate::cluster::{
    Account, ApiError, Cluster, Path, Resource, Validation, WatchEvent, Write, WriteOptions, parse,
};
use crate::executor::{Job, Report};
use crate::sources::lookups::{Found, LookupKey};
use crate::states;
use crate::watches::WatchId;

/// One or a few requests. It needs nothing but a [`Cluster`], so it runs against a simulated one too.
#[derive(Debug)]
pub enum Task {
    Reconcile {
        goal: Box<Goal>,
        resource: Resource,
        accounts: BTreeMap<ConfigId, Account>,
        keeps_object: bool,
    },
    Discover(String),
    /// Finds a kind whose version is no longer served.
    Locate(Kind),
    /// Looks through these namespaces for marked objects.
    Search(Kind, Resource, Vec<Name>),
    /// Of one kind and account.
    LookUp(Vec<Arc<LookupKey>>, Time),
    Check(CheckId, Reads),
    Inquire(Inquiry),
    WriteRecord {
        config: ConfigId,
        namespace: Name,
        write: RecordWrite,
    },
    WriteStatus {
        config: ConfigId,
        uid: String,
        status: Box<Status>,
    },
    /// In the operator's namespace.
    ListStates(Name),
    /// With no Secret, the stored one is deleted.
    WriteState {
        config: ConfigId,
        namespace: Name,
        secret: Option<Value>,
        progress: Option<RolloutProgress>,
    },
    /// The Secret with the history of marks, in the operator's namespace.
    WriteHistory(Name, Value),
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
    Checked(CheckId, Result<Readings, ApiError>),
    Inquired(Inquiry, Result<Whereabouts, ApiError>),
    /// With what is stored now, and its version.
    RecordWritten(ConfigId, Result<Option<(Box<Record>, u64)>, ApiError>),
    /// With the config as it is stored now.
    StatusWritten {
        config: ConfigId,
        uid: String,
        status: Box<Status>,
        reply: Result<Value, ApiError>,
    },
    StatesListed(Result<Vec<Value>, ApiError>),
    /// With the progress that is stored now.
    StateWritten(ConfigId, Result<Option<RolloutProgress>, ApiError>),
    HistoryWritten(Result<(), ApiError>),
    Posted(Path, Result<(), ApiError>),
}

impl Task {
    pub async fn run(self, cluster: Cluster) -> Event {
        match self {
            Self::Reconcile {
                goal,
                resource,
                accounts,
                keeps_object,
            } => {
                let key = goal.key.clone();
                let job = Job::new(cluster, resource, *goal, accounts);
                let job = if keeps_object {
                    job.keeping_object()
                } else {
                    job
                };
                Event::Reconciled(key, Box::new(job.run().await))
            }
            Self::Discover(api_version) => {
                let reply = cluster.discover(&api_version).await;
                Event::Discovered(api_version, reply)
            }
            Self::Locate(kind) => {
                let reply = cluster.find(&kind).await;
                Event::Located(kind, reply)
            }
            Self::Search(kind, resource, namespaces) => Event::Searched(
                kind,
                search::occupied(&cluster, &resource, namespaces).await,
            ),
            Self::LookUp(keys, asked_at) => {
                Event::LookedUp(Box::pin(fetch_all(&cluster, keys)).await, asked_at)
            }
            Self::Check(id, reads) => Event::Checked(id, Box::pin(reads.run(&cluster)).await),
            Self::Inquire(inquiry) => {
                let finding = Box::pin(records::inquire(&cluster, &inquiry)).await;
                Event::Inquired(inquiry, finding)
            }
            Self::WriteRecord {
                config,
                namespace,
                write,
            } => {
                let result = Box::pin(records::write(&cluster, &config, &namespace, write)).await;
                Event::RecordWritten(config, result)
            }
            Self::WriteStatus {
                config,
                uid,
                status,
            } => {
                let reply = write_status(&cluster, &config, &uid, &status).await;
                Event::StatusWritten {
                    config,
                    uid,
                    status,
                    reply,
                }
            }
            Self::ListStates(namespace) => {
                Event::StatesListed(states::list(&cluster, namespace).await)
            }
            Self::WriteState {
                config,
                namespace,
                secret,
                progress,
            } => {
                let name = StoredState::name_for(&config);
                let result = states::replace(&cluster, &namespace, &name, secret).await;
                Event::StateWritten(config, result.map(|()| progress))
            }
            Self::WriteHistory(namespace, secret) => {
                let name = secret["metadata"]["name"].as_str().unwrap_or_default();
                let name = name.to_owned();
                let result = states::replace(&cluster, &namespace, &name, Some(secret)).await;
                Event::HistoryWritten(result)
            }
            Self::Post(write, path, body) => {
                let reply = cluster
                    .write(write, &path, &WriteOptions::by("nsconfig"), &body)
                    .await;
                Event::Posted(path, reply.map(drop))
            }
        }
    }
}

async fn write_status(
    cluster: &Cluster,
    id: &ConfigId,
    uid: &str,
    status: &Status,
) -> Result<Value, ApiError> {
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": uid},
        {"op": "add", "path": "/status", "value": status},
    ]);
    let path = Resource::of_configs(id.kind()).path("", id.name()).status();
    let options = WriteOptions::by("nsconfig").validation(Validation::Ignore);
    parse(
        &cluster
            .write(Write::JsonPatch, &path, &options, &patch)
            .await?,
    )
}
