//! Reading and writing the Secrets that hold configs' revisions, objects' predecessors and the history of marks.

use nsconfig_client::{Cluster, WriteOptions};
use nsconfig_core::store::{STATE_LABEL, StoredState};
use nsconfig_object::{CREATE_ONLY, Name};
use nsconfig_protocol::{ApiError, Detail, Selection, Write};
use serde_json::{Value, json};

/// Only the leader writes them, so they are read once and not watched.
pub async fn list(cluster: &Cluster, namespace: Name) -> Result<Vec<Value>, ApiError> {
    let selection = Selection {
        namespace: Some(namespace),
        label: Some(STATE_LABEL),
        ..Selection::all(StoredState::resource(), Detail::Whole)
    };
    let (mut pages, mut secrets) = (cluster.list(&selection), Vec::new());
    while let Some(items) = pages.next().await? {
        for item in items {
            secrets.push(item.value()?);
        }
    }
    Ok(secrets)
}

pub async fn read(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<Option<Value>, ApiError> {
    let path = StoredState::resource().path(namespace, name);
    cluster.get_if_present(&path).await
}

/// With no Secret, the stored one is deleted. The write names the version that it replaces, so
/// one that arrives after its sender has died cannot undo a successor's.
pub async fn replace(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    secret: Option<Value>,
) -> Result<(), ApiError> {
    let stored = read(cluster, namespace, name).await?;
    let version = stored.map(|mut stored| stored["metadata"]["resourceVersion"].take());
    match (secret, version) {
        (Some(mut secret), version) => {
            secret["metadata"]["resourceVersion"] = version.unwrap_or_else(|| CREATE_ONLY.into());
            apply(cluster, namespace, name, &secret).await
        }
        (None, Some(version)) => {
            let options = json!({"preconditions": {"resourceVersion": version}});
            delete(cluster, namespace, name, &options).await
        }
        (None, None) => Ok(()),
    }
}

pub async fn apply(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    secret: &Value,
) -> Result<(), ApiError> {
    let path = StoredState::resource().path(namespace, name);
    let options = WriteOptions::by("nsconfig");
    let reply = cluster.write(Write::Apply, &path, &options, secret).await;
    reply.map(drop)
}

pub async fn delete(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    options: &Value,
) -> Result<(), ApiError> {
    let path = StoredState::resource().path(namespace, name);
    let reply = cluster
        .write(Write::Delete, &path, &WriteOptions::default(), options)
        .await;
    match reply {
        Err(error) if !error.is_absence() => Err(error),
        _ => Ok(()),
    }
}
