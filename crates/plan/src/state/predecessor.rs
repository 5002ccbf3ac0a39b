//! What a new object is to take over from one that is deleted to make way for it. It is stored
//! in a Secret for that while, so that a crash between the two requests loses nothing.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::stored::STATE_LABEL;
use crate::{Digest, Keyring, ObjectKey};

const KEY: &str = "predecessor.json";

/// The object, cut down to its identity, its metadata and the values that are carried over.
#[derive(Clone, Debug, PartialEq)]
pub struct Predecessor(pub Value);

impl Predecessor {
    pub fn name_for(key: &ObjectKey) -> String {
        let digest = Digest::of(&(&key.kind, &key.namespace, &key.name));
        format!("predecessor-{digest}")
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::of(&self.0)
    }

    pub fn secret(&self, keyring: &Keyring) -> Value {
        let text = self.0.to_string();
        let signature = keyring.sign(&signed_bytes(text.as_bytes()));
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": Self::name_for(&self.key()), "labels": {STATE_LABEL: "true"}},
            "data": {KEY: STANDARD.encode(text), "signature": STANDARD.encode(signature)},
        })
    }

    /// None where the Secret holds something else, or does not verify.
    pub fn read(secret: &Value, keyring: &Keyring) -> Option<Self> {
        let bytes = |key: &str| STANDARD.decode(secret["data"][key].as_str()?).ok();
        let (text, signature) = (bytes(KEY)?, bytes("signature")?);
        let is_ours = keyring.verify(&signed_bytes(&text), str::from_utf8(&signature).ok()?);
        serde_json::from_slice(&text)
            .ok()
            .filter(|_| is_ours)
            .map(Self)
    }
}

fn signed_bytes(text: &[u8]) -> Vec<u8> {
    [KEY.as_bytes(), text].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Past;

    #[test]
    fn the_stored_format_opens_whole_and_only_under_its_key() {
        let text = r#"{"apiVersion":"v1","data":{"pin":"MQ=="},"kind":"Secret","metadata":{"name":"a","namespace":"b"}}"#;
        let predecessor = Predecessor(text.parse().unwrap());
        let keyring = Keyring::new(b"key", Past::default());
        let secret = predecessor.secret(&keyring);
        assert_eq!(secret["data"][KEY], STANDARD.encode(text));
        assert_eq!(Predecessor::read(&secret, &keyring), Some(predecessor));
        let other = Keyring::new(b"other", Past::default());
        assert_eq!(Predecessor::read(&secret, &other), None);
    }
}
