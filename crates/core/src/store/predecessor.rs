//! What a new object is to take over from one that is deleted to make way for it. It is stored
//! for that while, so that a crash between the two requests loses nothing.

use nsconfig_object::{Keyring, ObjectKey, Predecessor};
use serde_json::Value;

use super::shelf::{Address, Shelf};
use super::signed;

const KEY: &str = "predecessor.json";

pub fn predecessor_address(key: &ObjectKey) -> Address {
    Shelf::States.address(format!("predecessor-{}", key.digest()))
}

pub fn predecessor_secret(object: &Value, keyring: &Keyring) -> Value {
    signed::secret(
        &predecessor_address(&ObjectKey::of(object)),
        KEY,
        object,
        keyring,
    )
}

pub fn read_predecessor(secret: &Value, keyring: &Keyring) -> Option<Predecessor> {
    signed::read(secret, KEY, keyring).map(Predecessor)
}
