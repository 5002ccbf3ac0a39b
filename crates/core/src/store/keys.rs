//! The Secrets that hold a signing key.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use nsconfig_object::{Digest, Past};
use serde_json::{Value, json};

use super::shelf::Shelf;
use super::signed;

pub const KEY_BYTES: usize = 32;

pub fn key_secret(name: &str, key: &[u8], past: &Past) -> Value {
    let marks = Vec::from_iter(past.unsigned_marks.iter().flat_map(|mark| mark.to_bytes()));
    let data = json!({
        "key": STANDARD.encode(key),
        "past.json": STANDARD.encode(json!(past).to_string()),
        "unsigned-marks": STANDARD.encode(marks),
    });
    Shelf::Keys.address(name).holding("data", data)
}

/// A Secret with a `key` alone is enough, so that one can be provided.
pub fn read_key(secret: &Value) -> Option<(Vec<u8>, Past)> {
    let key = signed::decoded(secret, "key").filter(|key| key.len() >= KEY_BYTES)?;
    let mut past = match signed::decoded(secret, "past.json") {
        Some(json) => serde_json::from_slice(&json).ok()?,
        None => Past::default(),
    };
    let marks = signed::decoded(secret, "unsigned-marks").unwrap_or_default();
    past.unsigned_marks = marks.chunks(8).map(Digest::from_hash).collect();
    Some((key, past))
}

#[cfg(test)]
mod tests {
    use nsconfig_object::KEY_SECRET;

    use super::*;

    #[test]
    fn the_stored_format_opens_whole() {
        let past = r#"{"keyWasLost":true,"resourceVersion":7,"unixSeconds":9,"unlistedKinds":["Widget.example.com"]}"#;
        let data = json!({"key": STANDARD.encode([b'k'; KEY_BYTES]), "past.json": STANDARD.encode(past), "unsigned-marks": "AAAAAAAAAP8="});
        let (key, past) = read_key(&json!({"data": data})).unwrap();
        assert_eq!(key_secret(KEY_SECRET, &key, &past)["data"], data);
        assert!(read_key(&json!({"data": {"key": "c2hvcnQ="}})).is_none());
    }
}
