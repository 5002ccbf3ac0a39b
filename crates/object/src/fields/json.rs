//! Reading, merging and comparing objects as JSON.

use serde_json::{Map, Value};

/// The map under `name` in a map, which replaces anything else that is there.
pub fn map_at<'a>(map: &'a mut Value, name: &str) -> &'a mut Value {
    let value = &mut map[name];
    if !value.is_object() {
        *value = Map::new().into();
    }
    value
}

pub fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            for (name, value) in from {
                merge(into.entry(name).or_insert(Value::Null), value);
            }
        }
        (into, from) => *into = from,
    }
}

/// The first field to which the two give different values.
pub fn dispute(a: &Value, b: &Value) -> Option<String> {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => a
            .iter()
            .find_map(|(name, value)| Some(format!(".{name}{}", dispute(value, b.get(name)?)?))),
        _ => (a != b).then(String::new),
    }
}

/// Gives every field that both have the value of `winner`.
pub fn concede(loser: &mut Value, winner: &Value) {
    match (loser, winner) {
        (Value::Object(loser), Value::Object(winner)) => {
            for (name, value) in loser {
                if let Some(theirs) = winner.get(name) {
                    concede(value, theirs);
                }
            }
        }
        (loser, winner) => *loser = winner.clone(),
    }
}

/// The JSON merge patch that turns `old` into `new`. None where they are equal.
pub fn difference(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed = old.keys().filter(|name| !new.contains_key(*name));
    let mut patch: Map<String, Value> = removed.map(|name| (name.clone(), Value::Null)).collect();
    for (name, value) in new {
        if let Some(change) = difference(old.get(name).unwrap_or(&Value::Null), value) {
            patch.insert(name.clone(), change);
        }
    }
    (!patch.is_empty()).then(|| patch.into())
}

/// All but an object's type, metadata and status.
pub fn spec_of(object: &Value) -> Value {
    let fields = object.as_object().into_iter().flatten();
    let fields = fields.filter(|(name, _)| is_spec(name));
    fields
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// As [`spec_of`], with no copy.
pub fn into_spec(object: Value) -> Value {
    let mut fields = match object {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    fields.retain(|name, _| is_spec(name));
    fields.into()
}

/// Whether [`spec_of`] the object is `spec`.
pub fn has_spec(object: &Value, spec: &Value) -> bool {
    let fields = object.as_object().into_iter().flatten();
    let wanted = spec.as_object().into_iter().flatten();
    fields.filter(|(name, _)| is_spec(name)).eq(wanted)
}

pub fn is_spec(top_field: &str) -> bool {
    !matches!(top_field, "apiVersion" | "kind" | "metadata" | "status")
}

/// Whether a map has this key, or a list an entry of this name.
pub fn has_name(holder: &Value, name: &str) -> bool {
    match holder {
        Value::Array(entries) => entries.iter().any(|entry| entry["name"] == name),
        // An empty value only holds the place for one.
        _ => holder.get(name).is_some_and(|value| value != ""),
    }
}

pub fn owner_references(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_field_with_two_values_is_in_dispute() {
        let ours = json!({"data": {"a": "1", "b": "2"}});
        assert_eq!(dispute(&ours, &json!({"data": {"a": "1", "c": "3"}})), None);
        assert_eq!(
            dispute(&ours, &json!({"data": {"b": "3"}})).as_deref(),
            Some(".data.b")
        );
    }
}
