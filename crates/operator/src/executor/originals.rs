//! What a merge overwrote, where it is too large for a mark: ConfigMaps in the operator's namespace.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use nsconfig_client::{Cluster, WriteOptions};
use nsconfig_object::{Digest, Name, ObjectKey};
use nsconfig_protocol::{ApiError, Path, Resource, Write};
use serde_json::{Value, json};

/// A ConfigMap holds 1 MiB, and an object can be larger.
const PART_BYTES: usize = 768 << 10;

pub struct OriginalStore<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a Name,
}

impl OriginalStore<'_> {
    fn path(&self, name: Digest, part: usize) -> Path {
        Resource::new("v1", "configmaps", true)
            .path(self.namespace, &format!("originals-{name}-{part}"))
    }

    /// A part that is not full is the last, even if it is empty.
    pub async fn save(&self, name: Digest, of: &ObjectKey, json: &[u8]) -> Result<(), ApiError> {
        for part in 0..=json.len() / PART_BYTES {
            let bytes = &json[part * PART_BYTES..json.len().min((part + 1) * PART_BYTES)];
            let path = self.path(name, part);
            let metadata = json!({
                "name": path.name,
                "labels": {"nsconfig.io/originals": "true"},
                "annotations": {"nsconfig.io/object": of.to_string()},
            });
            let data = json!({"part": STANDARD.encode(bytes)});
            let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data});
            match self
                .cluster
                .write(Write::Create, &path, &WriteOptions::default(), &body)
                .await
            {
                Err(error) if !error.is_already_exists() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    pub async fn load(&self, name: Digest) -> Result<Option<Vec<u8>>, ApiError> {
        let decode = |stored: Value| STANDARD.decode(stored["binaryData"]["part"].as_str()?).ok();
        let mut json = Vec::new();
        loop {
            let path = self.path(name, json.len() / PART_BYTES);
            let Some(bytes) = self.cluster.get_if_present(&path).await?.and_then(decode) else {
                return Ok(None);
            };
            json.extend(&bytes);
            if bytes.len() != PART_BYTES {
                return Ok(Some(json));
            }
        }
    }

    pub async fn discard(&self, name: Digest) -> Result<(), ApiError> {
        for part in 0.. {
            match self
                .cluster
                .write(
                    Write::Delete,
                    &self.path(name, part),
                    &WriteOptions::default(),
                    &json!({}),
                )
                .await
            {
                Err(error) if error.is_absence() => break,
                reply => drop(reply?),
            }
        }
        Ok(())
    }
}
