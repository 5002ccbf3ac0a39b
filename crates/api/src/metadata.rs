//! What the API server accepts as an object's name, labels and annotations.

use serde_json::Value;

pub const KEY_RULE: &str = "a key is an optional DNS name and `/`, then up to 63 letters, digits and inner `-`, `_` and `.`";
pub const LABEL_VALUE_RULE: &str =
    "a label value is up to 63 letters, digits and inner `-`, `_` and `.`";

/// What a kind allows as a name.
#[derive(Clone, Copy)]
pub enum NameRule {
    DnsLabel,
    DnsName,
    /// The name goes into a label, and for a CronJob with a suffix.
    OfJob,
    OfCronJob,
    PathSegment,
}

impl NameRule {
    /// The rule in words, where the name breaks it.
    pub fn broken_by(self, name: &str) -> Option<&'static str> {
        let (holds, words) = match self {
            Self::DnsLabel => (
                is_dns_name(name) && name.len() <= 63 && !name.contains('.'),
                "a name is up to 63 lower-case letters, digits and inner `-`",
            ),
            Self::DnsName => (
                is_dns_name(name),
                "a name is up to 253 lower-case letters, digits and inner `-` and `.`",
            ),
            Self::OfJob => (
                is_dns_name(name) && name.len() <= 63,
                "a Job's name is up to 63 lower-case letters, digits and inner `-` and `.`",
            ),
            Self::OfCronJob => (
                is_dns_name(name) && name.len() <= 52,
                "a CronJob's name is up to 52 lower-case letters, digits and inner `-` and `.`",
            ),
            Self::PathSegment => (
                !name.contains(['/', '%']) && !matches!(name, "." | ".."),
                "a name holds no `/` or `%`, and is not `.` or `..`",
            ),
        };
        (!holds && !name.is_empty()).then_some(words)
    }
}

/// A label or an annotation that the server refuses.
pub struct BadEntry<'a> {
    /// `labels` or `annotations`.
    pub map: &'static str,
    pub key: &'a str,
    pub rule: &'static str,
}

pub fn bad_entries(metadata: &Value) -> Vec<BadEntry<'_>> {
    let mut found = Vec::new();
    for map in ["labels", "annotations"] {
        for (key, value) in metadata[map].as_object().into_iter().flatten() {
            let rule = match value {
                // The server lets an annotation's key be in any case.
                _ if map == "annotations" && !is_key(&key.to_lowercase()) => KEY_RULE,
                _ if map == "labels" && !is_key(key) => KEY_RULE,
                Value::String(text) if map == "labels" && !is_label_value(text) => LABEL_VALUE_RULE,
                Value::String(_) | Value::Null => continue,
                _ => "must be text, so put it in quotes",
            };
            found.push(BadEntry { map, key, rule });
        }
    }
    found
}

pub fn is_key(key: &str) -> bool {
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

pub fn is_label_value(value: &str) -> bool {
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
