//! The requests that read and write the documents in the operator's namespace.

use nsconfig_client::{Cluster, WriteOptions};
use nsconfig_core::store::{
    Address, ORIGINALS_PART_BYTES, Save, Saved, Shown, originals_address, read_originals_part,
};
use nsconfig_object::{CREATE_ONLY, Digest};
use nsconfig_protocol::{ApiError, Write, parse};
use serde_json::{Value, json};

/// The write names the version that it replaces, so one that arrives after its sender has died
/// cannot undo a successor's.
pub async fn save(cluster: &Cluster, namespace: &str, save: Save) -> Result<Saved, ApiError> {
    let (path, version) = (
        save.address.path(namespace),
        save.replaces.map(|it| it.to_string()),
    );
    let written = match save.object {
        Some(mut object) => {
            object["metadata"]["resourceVersion"] =
                version.as_deref().unwrap_or(CREATE_ONLY).into();
            let options = WriteOptions::by("nsconfig");
            let reply = cluster.write(Write::Apply, &path, &options, &object).await;
            reply.and_then(|reply| parse(&reply)).map(Shown::present)
        }
        None => {
            let body = json!({"preconditions": {"resourceVersion": version}});
            match cluster
                .write(Write::Delete, &path, &WriteOptions::default(), &body)
                .await
            {
                Err(error) if !error.is_absence() => Err(error),
                _ => Ok(Shown::absent()),
            }
        }
    };
    match written {
        Err(error) if error.is_conflict() => {
            let stored = cluster.get_if_present(&path).await?;
            Ok(Saved::Overtaken(
                stored.map_or_else(Shown::absent, Shown::present),
            ))
        }
        written => written.map(Saved::Done),
    }
}

/// Replaces whatever is stored there.
pub async fn overwrite(
    cluster: &Cluster,
    namespace: &str,
    address: Address,
    object: Value,
) -> Result<(), ApiError> {
    let mut replaces = None;
    for _ in 0..2 {
        let write = Save {
            address: address.clone(),
            object: Some(object.clone()),
            replaces,
        };
        match save(cluster, namespace, write).await? {
            Saved::Done(_) => return Ok(()),
            Saved::Overtaken(stored) => replaces = (!stored.is_deleted).then_some(stored.version),
        }
    }
    Err(ApiError::Contended)
}

/// None where a part is lost.
pub async fn load_originals(
    cluster: &Cluster,
    namespace: &str,
    name: Digest,
) -> Result<Option<Vec<u8>>, ApiError> {
    let mut json = Vec::new();
    loop {
        let address = originals_address(name, Some(json.len() / ORIGINALS_PART_BYTES));
        let stored = cluster.get_if_present(&address.path(namespace)).await?;
        let Some(bytes) = stored.as_ref().and_then(read_originals_part) else {
            return Ok(None);
        };
        json.extend(&bytes);
        if bytes.len() != ORIGINALS_PART_BYTES {
            return Ok(Some(json));
        }
    }
}
