//! What a new object is to take over from one that is deleted to make way for it. It is stored
//! in a Secret for that while, so that a crash between the two requests loses nothing.

use serde_json::Value;

use super::signed;
use crate::{Keyring, ObjectKey};

const KEY: &str = "predecessor.json";

/// The object, cut down to its identity, its metadata and the values that are carried over.
#[derive(Clone, Debug, PartialEq)]
pub struct Predecessor(pub Value);

impl Predecessor {
    pub fn name_for(key: &ObjectKey) -> String {
        format!("predecessor-{}", key.digest())
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::of(&self.0)
    }

    pub fn secret(&self, keyring: &Keyring) -> Value {
        signed::secret(&Self::name_for(&self.key()), KEY, &self.0, keyring)
    }

    pub fn read(secret: &Value, keyring: &Keyring) -> Option<Self> {
        signed::read(secret, KEY, keyring).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine as _;
    use base64::engine::general_purpose::STANDARD;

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
