//! A config's state as its Secret holds it.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use nsconfig_object::{ConfigId, Digest, Keyring};
use nsconfig_protocol::Resource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::configs::Record;

pub const STATE_LABEL: &str = "nsconfig.io/state";
const FORMAT: u32 = 1;

/// How far a roll-out has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutProgress {
    /// Of the revision, and of the rules that divide subjects into waves.
    pub rollout: Digest,
    /// One for each released wave: of a wave with a size, the last place in the order of subjects that it takes.
    pub released: Vec<Option<Digest>>,
    /// The Unix time since which the latest released wave has been well.
    pub well_since: Option<i64>,
    /// The failures that the released subjects had before.
    pub known_failures: BTreeSet<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredState {
    pub config: ConfigId,
    pub completed: Option<Box<str>>,
    pub progress: Option<RolloutProgress>,
    /// Stored apart, at 8 bytes each.
    #[serde(skip)]
    pub once: Vec<Digest>,
}

impl StoredState {
    pub fn resource() -> Resource {
        Resource::new("v1", "secrets", true)
    }

    pub fn name_for(config: &ConfigId) -> String {
        Record::name_for(config)
    }

    pub fn secret(&self, keyring: &Keyring) -> Value {
        let mut state = json!(self);
        state["format"] = FORMAT.into();
        let state = state.to_string();
        let once = Vec::from_iter(self.once.iter().flat_map(|token| token.to_bytes()));
        let signature = keyring.sign(state.as_bytes());
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": Self::name_for(&self.config), "labels": {STATE_LABEL: "true"}},
            "data": {
                "state.json": STANDARD.encode(state),
                "signature": STANDARD.encode(signature),
                "once": STANDARD.encode(once),
            },
        })
    }

    /// None where it is no state of this format. A revision that does not verify is left out, so it
    /// is never rendered; what was made once can only keep an object from being made again.
    pub fn read(secret: &Value, keyring: &Keyring) -> Option<Self> {
        let bytes = |key: &str| {
            STANDARD
                .decode(secret["data"][key].as_str().unwrap_or_default())
                .ok()
        };
        let text = bytes("state.json")?;
        let fields: Value = serde_json::from_slice(&text).ok()?;
        let mut state = Self::deserialize(&fields)
            .ok()
            .filter(|_| fields["format"] == FORMAT)?;
        if !keyring.verify(&text, str::from_utf8(&bytes("signature")?).ok()?) {
            state.completed = None;
            state.progress = None;
        }
        state.once = bytes("once")?
            .as_chunks()
            .0
            .iter()
            .map(|bytes: &[u8; 8]| Digest::from_hash(bytes))
            .collect();
        (secret["metadata"]["name"] == Self::name_for(&state.config)).then_some(state)
    }
}
