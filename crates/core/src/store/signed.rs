//! A value as JSON in a Secret, under a signature.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use miniz_oxide::{deflate, inflate};
use nsconfig_object::Keyring;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::shelf::Address;

const COMPRESSED: &str = ".deflate";

/// `key` names the JSON in the Secret, which is compressed if that ends in `.deflate`. The key is
/// signed too, so that no value can stand for another sort.
pub fn secret(address: &Address, key: &str, value: &impl Serialize, keyring: &Keyring) -> Value {
    let mut bytes = serde_json::to_vec(value).unwrap_or_default();
    if key.ends_with(COMPRESSED) {
        bytes = deflate::compress_to_vec(&bytes, 2);
    }
    let signature = keyring.sign(&[key.as_bytes(), &bytes].concat());
    address.holding(
        "data",
        json!({key: STANDARD.encode(bytes), "signature": STANDARD.encode(signature)}),
    )
}

/// None where the Secret holds something else, or does not verify.
pub fn read<T: DeserializeOwned>(secret: &Value, key: &str, keyring: &Keyring) -> Option<T> {
    let (mut bytes, signature) = (decoded(secret, key)?, decoded(secret, "signature")?);
    let signed = [key.as_bytes(), &bytes].concat();
    keyring
        .verify(&signed, str::from_utf8(&signature).ok()?)
        .then_some(())?;
    if key.ends_with(COMPRESSED) {
        bytes = inflate::decompress_to_vec(&bytes).ok()?;
    }
    serde_json::from_slice(&bytes).ok()
}

pub fn decoded(secret: &Value, key: &str) -> Option<Vec<u8>> {
    STANDARD.decode(secret["data"][key].as_str()?).ok()
}
