//! What `kubectl apply` does without `--server-side`: it goes by its last file, and not by field managers.

use serde_json::Value;

use crate::fields::{FieldSet, field};

/// `live` once `file` has followed `last`. `schema` tells the lists that are merged by key; any other is replaced.
pub fn merge(live: &Value, last: &Value, file: &Value, schema: Option<&FieldSet>) -> Value {
    let is_keyed = |list: &&FieldSet| list.key_names().is_some();
    match (live, file) {
        (Value::Object(present), Value::Object(stated)) => {
            let mut merged = present.clone();
            merged.retain(|name, _| last.get(name).is_none() || stated.contains_key(name));
            for (name, value) in stated {
                let below = schema.and_then(|it| it.child(&field(name)));
                // Its other fields depend on its type, so Kubernetes has it replaced when it changes.
                let is_union = schema.is_some() && name == "strategy" && last[name] != *value;
                match value {
                    Value::Null => merged.remove(name),
                    _ if is_union => merged.insert(name.clone(), value.clone()),
                    _ => merged.insert(name.clone(), merge(&live[name], &last[name], value, below)),
                };
            }
            merged.into()
        }
        (Value::Array(present), Value::Array(stated))
            if let Some(list) = schema.filter(is_keyed) =>
        {
            let find = |items: &Value, like: &Value| {
                let same = |it: &&Value| {
                    list.item(it)
                        .zip(list.item(like))
                        .is_some_and(|(a, b)| std::ptr::eq(a, b))
                };
                items.as_array()?.iter().find(same).cloned()
            };
            let merged = stated.iter().map(|item| {
                let [live, last] = [live, last].map(|items| find(items, item).unwrap_or_default());
                merge(&live, &last, item, list.item(item))
            });
            let is_others = |item: &&Value| find(last, item).or(find(file, item)).is_none();
            merged
                .chain(present.iter().filter(is_others).cloned())
                .collect()
        }
        _ if last == file && !live.is_null() && holds(live, file) => live.clone(),
        _ => file.clone(),
    }
}

/// Whether `whole` is `part` with more fields, such as defaults.
pub fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(part)) => {
            part.iter().all(|(name, value)| holds(&whole[name], value))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len()
                && whole
                    .iter()
                    .zip(part)
                    .all(|(whole, part)| holds(whole, part))
        }
        _ => whole == part,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_removes_what_the_last_file_stated_and_keeps_the_rest() {
        let item = json!({".": {}, "f:port": {}, "f:protocol": {}});
        let key = |port: u16| format!(r#"k:{{"port":{port},"protocol":"TCP"}}"#);
        let schema = json!({"f:ports": {key(80): item, key(81): item, key(82): item}});
        let schema = serde_json::from_value(schema).unwrap();
        let stored = |port: u16| json!({"port": port, "protocol": "TCP"});
        let stated = |port: u16| json!({"port": port});
        for (live, last, file, expected) in [
            (
                json!({"a": "patched", "default": 1}),
                json!({"a": "1"}),
                json!({}),
                json!({"default": 1}),
            ),
            (
                json!({"data": {"a": 1, "patched": 1}}),
                json!({"data": {"a": 1}}),
                json!({}),
                json!({}),
            ),
            (
                json!({"ports": [stored(80), stored(81), stored(82)]}),
                json!({"ports": [stated(80), stated(81)]}),
                json!({"ports": [stated(90), stated(80)]}),
                json!({"ports": [stated(90), stored(80), stored(82)]}),
            ),
            (
                json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {}}}),
                json!({}),
                json!({"strategy": {"type": "Recreate"}}),
                json!({"strategy": {"type": "Recreate"}}),
            ),
        ] {
            assert_eq!(merge(&live, &last, &file, Some(&schema)), expected);
        }
    }
}
