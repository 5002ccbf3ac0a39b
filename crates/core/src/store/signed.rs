//! A value as JSON in a Secret, under a signature.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use nsconfig_object::Keyring;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::stored::STATE_LABEL;

/// `key` names the JSON in the Secret. It is signed too, so that no value can stand for another sort.
pub fn secret(name: &str, key: &str, value: &impl Serialize, keyring: &Keyring) -> Value {
    let text = serde_json::to_vec(value).unwrap_or_default();
    let signature = keyring.sign(&[key.as_bytes(), &text].concat());
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": {STATE_LABEL: "true"}},
        "data": {key: STANDARD.encode(text), "signature": STANDARD.encode(signature)},
    })
}

/// None where the Secret holds something else, or does not verify.
pub fn read<T: DeserializeOwned>(secret: &Value, key: &str, keyring: &Keyring) -> Option<T> {
    let bytes = |key: &str| STANDARD.decode(secret["data"][key].as_str()?).ok();
    let (text, signature) = (bytes(key)?, bytes("signature")?);
    let signed = [key.as_bytes(), &text].concat();
    let is_ours = keyring.verify(&signed, str::from_utf8(&signature).ok()?);
    serde_json::from_slice(&text).ok().filter(|_| is_ours)
}
