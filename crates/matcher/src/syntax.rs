//! What the API server accepts as a label's or an annotation's key, and as a label's value.

use nsconfig_renderer::Diagnostic;
use serde_json::Value;

/// A config that the server refuses is lost in a forced sync, which has deleted it by then.
pub fn check_metadata(metadata: &Value) -> Result<(), Diagnostic> {
    let name = metadata["name"].as_str().unwrap_or_default();
    if !name.is_empty() && !is_dns_name(name) {
        let rule = "a name is up to 253 lower-case letters, digits and inner `-` and `.`";
        return Err(Diagnostic::new("metadata.name", rule));
    }
    for map in ["labels", "annotations"] {
        for (key, value) in metadata[map].as_object().into_iter().flatten() {
            let broken_rule = match value {
                // The server lets an annotation's key be in any case.
                _ if map == "annotations" && !is_key(&key.to_lowercase()) => KEY_RULE,
                _ if map == "labels" && !is_key(key) => KEY_RULE,
                Value::String(text) if map == "labels" && !is_label_value(text) => {
                    "a label value is up to 63 letters, digits and inner `-`, `_` and `.`"
                }
                Value::String(_) | Value::Null => continue,
                _ => "must be text, so put it in quotes",
            };
            return Err(Diagnostic::new(
                &format!("metadata.{map}['{key}']"),
                broken_rule,
            ));
        }
    }
    Ok(())
}

pub(crate) const KEY_RULE: &str = "a key is an optional DNS name and `/`, then up to 63 letters, digits and inner `-`, `_` and `.`";
pub(crate) const LABEL_VALUE_RULE: &str = "a label value is up to 63 letters, digits and inner `-`, `_` and `.`; for patterns use spec.matchRegex";

pub(crate) fn is_key(key: &str) -> bool {
    let is_name = |name: &str| name.len() <= 63 && is_word(name, b"-_.");
    match key.split_once('/') {
        None => is_name(key),
        Some((prefix, name)) => is_name(name) && is_dns_name(prefix),
    }
}

fn is_dns_name(name: &str) -> bool {
    name.len() <= 253
        && !name.bytes().any(|byte| byte.is_ascii_uppercase())
        && name.split('.').all(|part| is_word(part, b"-"))
}

pub(crate) fn is_label_value(value: &str) -> bool {
    value.is_empty() || value.len() <= 63 && is_word(value, b"-_.")
}

fn is_word(text: &str, inner: &[u8]) -> bool {
    let is_edge = |character: char| character.is_ascii_alphanumeric();
    text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || inner.contains(&byte))
}
