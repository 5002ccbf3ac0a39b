//! What a merge overwrote, where it is too large for a mark. Its name is a keyed digest of it.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use nsconfig_object::{Digest, ObjectKey};
use serde_json::{Value, json};

use super::Save;
use super::shelf::{Address, Shelf};

/// A ConfigMap holds 1 MiB, and an object can be larger. A part that is not full is the last, even if it is empty.
pub const ORIGINALS_PART_BYTES: usize = 768 << 10;

/// With no part, what the names of all its parts begin with.
pub fn originals_address(name: Digest, part: Option<usize>) -> Address {
    let part = part.map(|part| part.to_string()).unwrap_or_default();
    Shelf::Originals.address(format!("originals-{name}-{part}"))
}

pub fn originals_name(address: &Address) -> Option<Digest> {
    address.name.split('-').nth(1)?.to_owned().try_into().ok()
}

pub fn originals_parts(name: Digest, of: &ObjectKey, json: &[u8]) -> Vec<Save> {
    let part = |index: usize| {
        let address = originals_address(name, Some(index));
        let bytes =
            &json[index * ORIGINALS_PART_BYTES..json.len().min((index + 1) * ORIGINALS_PART_BYTES)];
        let mut object = address.holding("binaryData", json!({"part": STANDARD.encode(bytes)}));
        object["metadata"]["annotations"] = json!({"nsconfig.io/object": of.to_string()});
        Save {
            address,
            object: Some(object),
            replaces: None,
        }
    };
    (0..=json.len() / ORIGINALS_PART_BYTES).map(part).collect()
}

pub fn read_originals_part(config_map: &Value) -> Option<Vec<u8>> {
    STANDARD
        .decode(config_map["binaryData"]["part"].as_str()?)
        .ok()
}
