//! Comparing objects, with no code of the operator's.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::history::config::{ConfigName, STAMP};
use crate::history::selection::items;
use crate::product::{MARK_PREFIX, OWN_NAMESPACE, RETAINED_LABEL};
use crate::store::admission::{CHECKED_AT, MIRROR};
use crate::store::{Address, Change, Stored};

/// The key of every generated value.
pub const PASSWORD: &str = "password";
const MISSPELT_PASSWORD: &str = "pasword";

/// Whether the object is of those that configs are there for: no config, Event or record.
pub fn is_outcome(address: &Address) -> bool {
    !address.served().is_config()
        && address.plural != "events"
        && address.namespace != OWN_NAMESPACE
}

pub fn is_retained(object: &Value) -> bool {
    !object["metadata"]["labels"][RETAINED_LABEL].is_null()
}

/// The config's version, as the object shows it.
pub fn stamp(object: &Value, config: ConfigName) -> Option<&str> {
    object["metadata"]["annotations"][format!("{STAMP}{config}")].as_str()
}

impl Change {
    pub fn before(&self) -> &Value {
        self.old.as_ref().map_or(&Value::Null, |it| &it.object)
    }

    pub fn after(&self) -> &Value {
        self.new.as_ref().map_or(&Value::Null, |it| &it.object)
    }

    pub fn is_deletion(&self) -> bool {
        let is_alive = |it: &Option<std::sync::Arc<Stored>>| {
            it.as_ref().is_some_and(|it| !it.is_terminating())
        };
        is_alive(&self.old) && !is_alive(&self.new)
    }

    pub fn is_creation(&self) -> bool {
        self.old.is_none()
    }
}

/// What people wrote or rely on: no marks, status, identity or times. Null for what is absent.
pub fn content(object: &Value) -> Value {
    let Some(mut fields) = object.as_object().cloned() else {
        return Value::Null;
    };
    let authored = |map: &'static str| {
        let entries = object["metadata"][map]
            .as_object()
            .cloned()
            .unwrap_or_default();
        let is_authored =
            |(name, _): &(String, Value)| !name.starts_with(MARK_PREFIX) && name != CHECKED_AT;
        (map, Map::from_iter(entries.into_iter().filter(is_authored)))
    };
    fields.remove("status");
    fields["metadata"] = Value::from_iter(["labels", "annotations"].map(authored));
    fields.into()
}

/// The same, as two runs can share it: generated values are random, and a webhook sees only what is written.
pub fn comparable(object: &Value) -> Value {
    let mut content = content(object);
    let generated = content.get_mut("data").and_then(|it| it.get_mut(PASSWORD));
    if let Some(password) = generated.filter(|it| **it != "") {
        *password = "generated".into();
    }
    // No edit removes a generated value, so one that a typo added stays.
    if let Some(Value::Object(data)) = content.get_mut("data") {
        data.remove(MISSPELT_PASSWORD);
    }
    if let Some(image) = content.pointer_mut("/spec/template/spec/containers/0/image") {
        *image = json!(image.as_str().map(|it| it.trim_start_matches(MIRROR)));
    }
    content
}

/// As `excludedPaths` and `diff` spell it.
fn descend(path: &str, name: &str) -> String {
    match name
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
    {
        true => format!("{path}.{name}"),
        false => format!("{path}['{name}']"),
    }
}

/// The paths at which two values differ. A list counts as one value.
pub fn differences(one: &Value, other: &Value, path: &str) -> Vec<String> {
    let is_map = |it: &Value| it.is_object() || it.is_null();
    if one == other {
        return Vec::new();
    }
    if !is_map(one) || !is_map(other) {
        return vec![path.into()];
    }
    let names = [one, other]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(Map::keys);
    let of_field = |name: &String| differences(&one[name], &other[name], &descend(path, name));
    BTreeSet::from_iter(names)
        .into_iter()
        .flat_map(of_field)
        .collect()
}

/// How an object differs from what it should be, in words.
pub fn describe_difference(expected: &Value, found: &Value) -> String {
    match (expected.is_null(), found.is_null()) {
        (true, _) => "exists".into(),
        (_, true) => "is absent".into(),
        _ => format!("differs in {}", differences(expected, found, "").join(", ")),
    }
}

/// The paths of the stated values that the live object does not hold.
pub fn unheld(stated: &Value, live: &Value, path: &str) -> Vec<String> {
    let is_held = match (stated, live) {
        (Value::Object(fields), _) => {
            let of_field =
                |(name, it): (&String, &Value)| unheld(it, &live[name], &descend(path, name));
            return fields.iter().flat_map(of_field).collect();
        }
        (Value::Array(list), _) => {
            let is_there = |item| items(live).any(|it| unheld(item, it, path).is_empty());
            let merges_by_name = path == ".imagePullSecrets";
            list.iter().all(is_there) && (merges_by_name || list.len() == items(live).count())
        }
        (Value::Null, _) | (Value::Bool(false), Value::Null) => true,
        (Value::Number(number), Value::String(text)) => number.to_string() == *text,
        (Value::String(text), Value::String(live)) => live.trim_start_matches(MIRROR) == text,
        _ => stated == live,
    };
    Vec::from_iter((!is_held).then(|| path.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stated_value_is_held_in_the_servers_spelling_and_no_other() {
        let stated = json!({"pods": 4, "hostNetwork": false, "subjects": [{"name": "a"}]});
        let live = json!({"pods": "4", "subjects": [{"name": "a", "apiGroup": "x"}], "other": 1});
        assert!(unheld(&stated, &live, "").is_empty());
        let live =
            json!({"pods": "5", "hostNetwork": true, "subjects": [{"name": "a"}, {"name": "b"}]});
        assert_eq!(
            unheld(&stated, &live, ""),
            [".hostNetwork", ".pods", ".subjects"]
        );
    }
}
