//! The key that signs marks: a Secret in the operator's namespace, which is made once and never changed.
//!
//! Each key also has a copy under a name of its own. A backup that is restored after the operator has made
//! a new key cannot replace that one, but its copy arrives beside it, and its marks verify again.

use nsconfig_client::{Cluster, WriteOptions};
use nsconfig_core::LabelSelector;
use nsconfig_core::store::{KEY_BYTES, Shelf, key_secret, read_key};
use nsconfig_object::{KEY_SECRET, Keyring, Metadata, Name, Past};
use nsconfig_protocol::{ApiError, Detail, Path, Selection, Write};
use serde_json::Value;

use crate::migrate::take_census;

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("cannot read or make the Secret {KEY_SECRET}, whose key signs nsconfig's marks: {}", .0.concealed_problem())]
    Api(#[from] ApiError),
    #[error("the Secret {KEY_SECRET} is not as nsconfig made it: restore it, or delete it")]
    Malformed,
}

fn path(namespace: &str) -> Path {
    Shelf::Keys.resource().path(namespace, KEY_SECRET)
}

/// The Secret that signs, and all that hold a key.
async fn stored(
    cluster: &Cluster,
    namespace: &str,
) -> Result<(Option<Value>, Vec<Value>), ApiError> {
    let selection = Shelf::Keys.selection(Some(namespace));
    let mut pages = cluster.list(&selection);
    let mut all = Vec::new();
    while let Some(items) = pages.next().await? {
        all.extend(items.iter().filter_map(|item| item.value().ok()));
    }
    let signer = match all
        .iter()
        .find(|secret| secret["metadata"]["name"] == KEY_SECRET)
    {
        Some(signer) => Some(signer.clone()),
        None => cluster.get_if_present(&path(namespace)).await?,
    };
    Ok((signer, all))
}

fn keyring(signer: &Value, all: &[Value]) -> Result<Keyring, KeyError> {
    let (key, past) = read_key(signer).ok_or(KeyError::Malformed)?;
    let others = all.iter().filter_map(read_key).map(|(key, _)| key);
    let keyring = Keyring::new(&key, past).stored_in(&Metadata::of(signer));
    Ok(others.fold(keyring, |keyring, key| keyring.also_verifying(&key)))
}

/// None where there is no key yet.
pub async fn read(cluster: &Cluster, namespace: &str) -> Result<Option<Keyring>, KeyError> {
    let (signer, all) = stored(cluster, namespace).await?;
    signer.map(|signer| keyring(&signer, &all)).transpose()
}

/// The one namespace that has a key, if there is just one.
pub async fn find_namespace(cluster: &Cluster) -> Option<Name> {
    let selection = Selection {
        name: Some(KEY_SECRET.into()),
        ..Selection::all(Shelf::Keys.resource(), Detail::Metadata)
    };
    match &cluster.list(&selection).next().await.ok()??[..] {
        [only] => Some(only.namespace.clone()),
        _ => None,
    }
}

/// The first release must have stopped writing marks before they are counted.
pub async fn read_or_make(
    cluster: &Cluster,
    namespace: &str,
    configs: &LabelSelector,
) -> Result<Keyring, KeyError> {
    let (signer, all) = stored(cluster, namespace).await?;
    if let Some(signer) = signer {
        return keyring(&signer, &all);
    }
    let (path, options) = (path(namespace), WriteOptions::default());
    let latest = all
        .iter()
        .max_by_key(|copy| copy["metadata"]["creationTimestamp"].as_str());
    let (key, past) = match latest.and_then(read_key) {
        Some(copy) => copy,
        None => {
            let (key, past) = make(cluster, namespace, configs).await?;
            let name = format!(
                "{KEY_SECRET}-{}",
                Keyring::new(&key, Past::default()).digest(&"name")
            );
            cluster
                .write(
                    Write::Create,
                    &path,
                    &options,
                    &key_secret(&name, &key, &past),
                )
                .await?;
            (key, past)
        }
    };
    let signer = key_secret(KEY_SECRET, &key, &past);
    cluster
        .write(Write::Create, &path, &options, &signer)
        .await?;
    tracing::info!(
        unsigned_marks = past.unsigned_marks.len(),
        "made the Secret {KEY_SECRET}"
    );
    keyring(&signer, &all)
}

async fn make(
    cluster: &Cluster,
    namespace: &str,
    configs: &LabelSelector,
) -> Result<(Vec<u8>, Past), ApiError> {
    let mut key = vec![0; KEY_BYTES];
    getrandom::fill(&mut key).map_err(|_| ApiError::NoRandomness)?;
    let now = jiff::Timestamp::now().as_second();
    let past = take_census(
        cluster,
        namespace,
        configs,
        &Keyring::new(&key, Past::default()),
        now,
    )
    .await?;
    if past.key_was_lost {
        tracing::warn!(
            "the Secret {KEY_SECRET} was lost: what is still rendered is signed again, and nothing else is deleted"
        );
    }
    Ok((key, past))
}
