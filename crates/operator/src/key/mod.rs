//! The key that signs marks: a Secret in the operator's namespace, which is made once and never changed.

mod census;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use nsconfig_plan::{Digest, Keyring, LabelSelector, Name, Past};
use serde_json::{Value, json};

use crate::cluster::{ApiError, Cluster, Detail, Path, Resource, Selection, Write, WriteOptions};

const NAME: &str = nsconfig_plan::KEY_SECRET;
const KEY_BYTES: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("cannot read or make the Secret {NAME}, whose key signs nsconfig's marks: {}", .0.concealed_problem())]
    Api(#[from] ApiError),
    #[error(
        "the Secret {NAME} is not as nsconfig made it: restore it, or delete it to have a new key made"
    )]
    Malformed,
}

fn resource() -> Resource {
    Resource::new("v1", "secrets", true)
}

fn path(namespace: &str) -> Path {
    resource().path(namespace, NAME)
}

/// None where there is no key yet.
pub async fn read(cluster: &Cluster, namespace: &str) -> Result<Option<Keyring>, KeyError> {
    let secret = cluster.get_if_present(&path(namespace)).await?;
    secret
        .map(|secret| open(&secret).ok_or(KeyError::Malformed))
        .transpose()
}

/// The one namespace that has a key, if there is just one.
pub async fn find_namespace(cluster: &Cluster) -> Option<Name> {
    let selection = Selection {
        name: Some(NAME.into()),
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
    if let Some(keyring) = read(cluster, namespace).await? {
        return Ok(keyring);
    }
    let mut key = [0; KEY_BYTES];
    getrandom::fill(&mut key).map_err(|_| ApiError::NoRandomness)?;
    let unix_seconds = jiff::Timestamp::now().as_second();
    let past = census::take(
        cluster,
        namespace,
        configs,
        &Keyring::new(&key, Past::default()),
        unix_seconds,
    )
    .await?;
    cluster
        .write(
            Write::Create,
            &path(namespace),
            &WriteOptions::default(),
            &secret(&key, &past),
        )
        .await?;
    if past.key_was_lost {
        tracing::warn!(
            "the Secret {NAME} was lost: what is still rendered is signed again, and nothing else is deleted"
        );
    }
    tracing::info!(
        unsigned_marks = past.unsigned_marks.len(),
        "made the Secret {NAME}"
    );
    Ok(Keyring::new(&key, past))
}

fn secret(key: &[u8], past: &Past) -> Value {
    let marks = Vec::from_iter(past.unsigned_marks.iter().flat_map(|mark| mark.to_bytes()));
    let data = json!({
        "key": STANDARD.encode(key),
        "past.json": STANDARD.encode(json!(past).to_string()),
        "unsigned-marks": STANDARD.encode(marks),
    });
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": NAME}, "immutable": true, "data": data})
}

/// A Secret with a `key` alone is enough, so that one can be provided.
fn open(secret: &Value) -> Option<Keyring> {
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
    Some(Keyring::new(&key, past))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_opens_whole() {
        let past = r#"{"keyWasLost":true,"resourceVersion":7,"unixSeconds":9,"unlistedKinds":["Widget.example.com"]}"#;
        let key = [b'k'; KEY_BYTES];
        let data = json!({"key": STANDARD.encode(key), "past.json": STANDARD.encode(past), "unsigned-marks": "AAAAAAAAAP8="});
        let keyring = open(&json!({"data": data})).unwrap();
        assert_eq!(secret(&key, keyring.past())["data"], data);
        assert!(keyring.verify(b"a", &Keyring::new(&key, Past::default()).sign(b"a")));
        assert!(open(&json!({"data": {"key": "c2hvcnQ="}})).is_none());
    }
}
