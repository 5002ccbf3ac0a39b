//! The key that signs marks: a Secret in the operator's namespace, which is made once and never changed.
//!
//! Each key also has a copy under a name of its own. A backup that is restored after the operator has made
//! a new key cannot replace that one, but its copy arrives beside it, and its marks verify again.

mod census;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use nsconfig_client::{Cluster, WriteOptions, follow};
use nsconfig_core::LabelSelector;
use nsconfig_object::{Digest, KEY_SECRET, Keyring, Metadata, Name, Past};
use nsconfig_protocol::{ApiError, Detail, Path, Resource, Selection, WatchEvent, Write};
use serde_json::{Value, json};
use tokio::sync::Notify;

const LABEL: &str = "nsconfig.io/key";
const KEY_BYTES: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("cannot read or make the Secret {KEY_SECRET}, whose key signs nsconfig's marks: {}", .0.concealed_problem())]
    Api(#[from] ApiError),
    #[error("the Secret {KEY_SECRET} is not as nsconfig made it: restore it, or delete it")]
    Malformed,
}

fn resource() -> Resource {
    Resource::new("v1", "secrets", true)
}

fn path(namespace: &str) -> Path {
    resource().path(namespace, KEY_SECRET)
}

fn labelled(namespace: &str) -> Selection {
    Selection {
        namespace: Some(namespace.into()),
        label: Some(LABEL),
        ..Selection::all(resource(), Detail::Whole)
    }
}

/// The Secret that signs, and all that hold a key.
async fn stored(
    cluster: &Cluster,
    namespace: &str,
) -> Result<(Option<Value>, Vec<Value>), ApiError> {
    let selection = labelled(namespace);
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
    let (key, past) = open(signer).ok_or(KeyError::Malformed)?;
    let others = all.iter().filter_map(open).map(|(key, _)| key);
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
        ..Selection::all(resource(), Detail::Metadata)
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
    let (key, past) = match latest.and_then(open) {
        Some(copy) => copy,
        None => {
            let (key, past) = make(cluster, namespace, configs).await?;
            let name = format!(
                "{KEY_SECRET}-{}",
                Keyring::new(&key, Past::default()).digest(&"name")
            );
            cluster
                .write(Write::Create, &path, &options, &secret(&name, &key, &past))
                .await?;
            (key, past)
        }
    };
    let signer = secret(KEY_SECRET, &key, &past);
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
    let past = census::take(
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

/// Returns once a key has arrived that `keyring` lacks.
pub async fn wait_for_another(cluster: &Cluster, namespace: &str, keyring: &Keyring) {
    let arrived = Notify::new();
    let sink = |event| {
        if let WatchEvent::Put(item) = event
            && let Some((key, _)) = item.value().ok().as_ref().and_then(open)
            && !keyring.has(&key)
        {
            arrived.notify_one();
        }
        std::future::ready(())
    };
    let (selection, never) = (labelled(namespace), Notify::new());
    tokio::select! {
        () = follow(cluster, &selection, &never, sink) => {}
        () = arrived.notified() => {}
    }
}

fn secret(name: &str, key: &[u8], past: &Past) -> Value {
    let marks = Vec::from_iter(past.unsigned_marks.iter().flat_map(|mark| mark.to_bytes()));
    let data = json!({
        "key": STANDARD.encode(key),
        "past.json": STANDARD.encode(json!(past).to_string()),
        "unsigned-marks": STANDARD.encode(marks),
    });
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": {LABEL: "true"}}, "data": data})
}

/// A Secret with a `key` alone is enough, so that one can be provided.
fn open(secret: &Value) -> Option<(Vec<u8>, Past)> {
    let bytes = |name: &str| {
        STANDARD
            .decode(secret["data"][name].as_str().unwrap_or_default())
            .ok()
    };
    let key = bytes("key").filter(|key| key.len() >= KEY_BYTES)?;
    let json = bytes("past.json")?;
    let mut past = if json.is_empty() {
        Past::default()
    } else {
        serde_json::from_slice(&json).ok()?
    };
    past.unsigned_marks = bytes("unsigned-marks")?
        .chunks(8)
        .map(Digest::from_hash)
        .collect();
    Some((key, past))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_opens_whole() {
        let past = r#"{"keyWasLost":true,"resourceVersion":7,"unixSeconds":9,"unlistedKinds":["Widget.example.com"]}"#;
        let data = json!({"key": STANDARD.encode([b'k'; KEY_BYTES]), "past.json": STANDARD.encode(past), "unsigned-marks": "AAAAAAAAAP8="});
        let (key, past) = open(&json!({"data": data})).unwrap();
        assert_eq!(secret(KEY_SECRET, &key, &past)["data"], data);
        assert!(open(&json!({"data": {"key": "c2hvcnQ="}})).is_none());
    }
}
