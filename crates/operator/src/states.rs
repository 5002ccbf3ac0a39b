//! Reading and writing the Secrets that hold configs' revisions, objects' predecessors and the history of marks.

use nsconfig_plan::{Name, STATE_LABEL, StoredState};
use serde_json::{Value, json};

use crate::cluster::{ApiError, Cluster, Detail, Selection, Write, WriteOptions};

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

/// With no Secret, the stored one is deleted.
pub async fn write(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    secret: Option<&Value>,
) -> Result<(), ApiError> {
    let path = StoredState::resource().path(namespace, name);
    let reply = match secret {
        Some(secret) => {
            cluster
                .write(Write::Apply, &path, &WriteOptions::by("nsconfig"), secret)
                .await
        }
        None => {
            cluster
                .write(Write::Delete, &path, &WriteOptions::default(), &json!({}))
                .await
        }
    };
    match reply {
        Err(error) if secret.is_some() || !error.is_absence() => Err(error),
        _ => Ok(()),
    }
}
