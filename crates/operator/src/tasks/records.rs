//! Finding out under which CRD a config is stored, and what became of one that is missing.

use nsconfig_api::ConfigKind;
use nsconfig_client::Cluster;
use nsconfig_core::configs::{Inquiry, Record, Whereabouts};
use nsconfig_object::ConfigId;
use nsconfig_protocol::{ApiError, Detail, Item, Path, Resource, Selection};
use serde_json::Value;

fn path_of(id: &ConfigId) -> Path {
    Resource::of_configs(id.kind()).path("", id.name())
}

pub async fn with_crd(cluster: &Cluster, mut record: Record) -> Result<Record, ApiError> {
    let id = &record.config;
    let crd = crd_uid(cluster, id.kind()).await?;
    // The config is read last: if it stands then, this CRD is the one that it is stored under.
    let config = cluster.get(&path_of(id)).await?;
    let crd = crd.filter(|_| config["metadata"]["uid"] == record.origin.config);
    record.origin.crd = crd.ok_or(ApiError::Replaced)?;
    Ok(record)
}

/// The UID of a config kind's CRD, unless that is absent or being removed.
async fn crd_uid(cluster: &Cluster, kind: ConfigKind) -> Result<Option<String>, ApiError> {
    let crd = cluster
        .get_if_present(&Resource::crds().path("", &kind.crd_name()))
        .await?;
    let standing = crd.filter(|crd| crd["metadata"]["deletionTimestamp"].is_null());
    Ok(standing.and_then(|crd| Some(crd["metadata"]["uid"].as_str()?.to_owned())))
}

/// The CRD is read last: if it stands then, it stood when the config was found absent.
pub async fn inquire(cluster: &Cluster, inquiry: &Inquiry) -> Result<Whereabouts, ApiError> {
    let id = &inquiry.config;
    let last_states = replay(cluster, inquiry).await;
    let config = cluster.get_if_present(&path_of(id)).await;
    let Some(crd_uid) = crd_uid(cluster, id.kind()).await? else {
        return Ok(Whereabouts::CrdRemoved);
    };
    Ok(match config?.filter(|it| inquiry.identity.fits(it)) {
        Some(_) => Whereabouts::Present,
        None => Whereabouts::Absent {
            crd_uid,
            last_states: last_states?,
        },
    })
}

/// No states, unless the replay ends in a deletion. None where it does not, and the server has forgotten a part.
async fn replay(cluster: &Cluster, inquiry: &Inquiry) -> Result<Option<Vec<Value>>, ApiError> {
    let selection = Selection {
        name: Some(inquiry.config.name().into()),
        ..Selection::all(Resource::of_configs(inquiry.config.kind()), Detail::Whole)
    };
    let mut history = cluster.replay(&selection, inquiry.replay_from).await;
    let is_whole = history.is_ok();
    // The deletion's own event has the config's last state, so what came before it may be lost.
    if let Some(oldest) = history.as_ref().err().and_then(ApiError::oldest_version) {
        history = cluster.replay(&selection, oldest).await;
    }
    // Another config may have taken the name since.
    let is_anothers = |item: &Item| item.value().is_ok_and(|it| !inquiry.identity.fits(&it));
    if let Ok(history) = &mut history {
        history.retain(|(_, item)| !is_anothers(item));
    }
    match history {
        Ok(history) if history.last().is_some_and(|(is_deletion, _)| *is_deletion) => history
            .iter()
            .map(|(_, item)| item.value().map(Some))
            .collect(),
        Err(error) if !error.is_expired() => Err(error),
        _ => Ok(is_whole.then(Vec::new)),
    }
}
