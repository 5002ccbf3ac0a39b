//! What a new object is to take over from one that is deleted to make way for it. It is stored
//! in a Secret for that while, so that a crash between the two requests loses nothing.

use nsconfig_object::{Keyring, ObjectKey, Predecessor};
use serde_json::Value;

use super::signed;

const KEY: &str = "predecessor.json";

pub fn predecessor_name(key: &ObjectKey) -> String {
    format!("predecessor-{}", key.digest())
}

pub fn predecessor_secret(predecessor: &Predecessor, keyring: &Keyring) -> Value {
    let name = predecessor_name(&ObjectKey::of(&predecessor.0));
    signed::secret(&name, KEY, &predecessor.0, keyring)
}

pub fn read_predecessor(secret: &Value, keyring: &Keyring) -> Option<Predecessor> {
    signed::read(secret, KEY, keyring).map(Predecessor)
}

#[cfg(test)]
mod tests {
    use base64::Engine as _;
    use base64::engine::general_purpose::STANDARD;
    use nsconfig_object::Past;

    use super::*;

    #[test]
    fn the_stored_format_opens_whole_and_only_under_its_key() {
        let text = r#"{"apiVersion":"v1","data":{"pin":"MQ=="},"kind":"Secret","metadata":{"name":"a","namespace":"b"}}"#;
        let predecessor = Predecessor(text.parse().unwrap());
        let keyring = Keyring::new(b"key", Past::default());
        let secret = predecessor_secret(&predecessor, &keyring);
        assert_eq!(secret["data"][KEY], STANDARD.encode(text));
        assert_eq!(read_predecessor(&secret, &keyring), Some(predecessor));
        let other = Keyring::new(b"other", Past::default());
        assert_eq!(read_predecessor(&secret, &other), None);
    }
}
