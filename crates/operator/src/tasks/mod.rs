//! The requests that the router asks for, and the events that they end in.

mod access;
mod check;
mod lookups;
mod probe;
mod records;
mod search;

pub use access::review_access;
pub use check::confirm;
pub use lookups::fetch_all;
use nsconfig_api::Status;
use nsconfig_client::{Cluster, Validation, WriteOptions};
use nsconfig_core::sources::Clearance;
use nsconfig_core::{Event, Task};
use nsconfig_object::ConfigId;
use nsconfig_protocol::{ApiError, Resource, Write, parse};
pub use probe::send_probe;
use serde_json::{Value, json};

use crate::executor::LiveServer;
use crate::storage::save;

/// It needs nothing but a [`Cluster`], so it runs against a simulated one too.
pub async fn perform(task: Task, cluster: Cluster) -> Event {
    match task {
        Task::Reconcile {
            goal,
            resource,
            accounts,
        } => {
            let key = goal.key.clone();
            let server = LiveServer::new(cluster, resource, &goal, accounts);
            Event::Reconciled(key, Box::new(server.take_turn(*goal).await))
        }
        Task::Discover(api_version) => {
            let reply = cluster.discover(&api_version).await;
            Event::Discovered(api_version, reply)
        }
        Task::Locate(kind) => {
            let reply = cluster.find(&kind).await;
            Event::Located(kind, reply)
        }
        Task::Search(kind, resource, namespaces) => Event::Searched(
            kind,
            search::occupied(&cluster, &resource, namespaces).await,
        ),
        Task::LookUp(keys, asked_at) => {
            Event::LookedUp(Box::pin(fetch_all(&cluster, keys)).await, asked_at)
        }
        Task::ReviewAccess(request) => {
            let clearance = match Box::pin(review_access(&cluster, &request)).await {
                Ok(clearance) => clearance,
                Err(error) if error.is_transient() => Clearance::Pending,
                Err(error) => Clearance::Refused(error.problem()),
            };
            Event::AccessReviewed(request.review, clearance)
        }
        Task::Probe(probe) => {
            let answer = Box::pin(send_probe(&cluster, &probe)).await;
            Event::Probed(probe.config, answer)
        }
        Task::Check(id, reads) => Event::Checked(id, Box::pin(confirm(reads, &cluster)).await),
        Task::Inquire(inquiry) => {
            let finding = Box::pin(records::inquire(&cluster, &inquiry)).await;
            Event::Inquired(inquiry, finding)
        }
        Task::Save {
            namespace,
            save: mut write,
            record,
        } => {
            let address = write.address.clone();
            let work = async {
                if let Some(record) = record {
                    write.object = Some(records::with_crd(&cluster, *record).await?.config_map());
                }
                save(&cluster, &namespace, write).await
            };
            Event::Saved(address, Box::pin(work).await)
        }
        Task::WriteStatus {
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

        Task::WriteCondition {
            key,
            path,
            patch,
            account,
        } => {
            let options = WriteOptions::by("nsconfig").validation(Validation::Ignore);
            let cluster = cluster.acting_as(account.as_ref());
            let reply = cluster
                .write(Write::JsonPatch, &path, &options, &patch)
                .await;
            let status = reply.and_then(|reply| nsconfig_protocol::status_conditions(&reply));
            Event::ConditionWritten(key, status.map(|it| it["conditions"].clone()))
        }
        Task::Post(write, path, body) => {
            let reply = cluster
                .write(write, &path, &WriteOptions::by("nsconfig"), &body)
                .await;
            Event::Posted(path, reply.map(drop))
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
