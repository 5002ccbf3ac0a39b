//! Other values for one subject. Doc comments here are the text of `kubectl explain`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::scalars;

/// Values for one subject.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    /// The subject's name, or namespace/name where it has a namespace.
    pub name: String,
    /// Merged over the config's values, map by map. A list replaces a list, and a null sets nothing.
    pub values: Map<String, Value>,
    /// When the exception ends by itself, as 2030-01-01T00:00:00Z.
    #[serde(default, deserialize_with = "scalars::time")]
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
}

impl Exception {
    pub fn merge_over(&self, values: &mut Map<String, Value>) {
        merge(values, &self.values);
    }
}

fn merge(under: &mut Map<String, Value>, over: &Map<String, Value>) {
    for (name, value) in over {
        match value {
            // `kubectl apply` stores a null when it creates a config, and drops it from an edit.
            Value::Null => {}
            Value::Object(over) => {
                let mut merged = match under.remove(name) {
                    Some(Value::Object(old)) => old,
                    _ => Map::new(),
                };
                merge(&mut merged, over);
                under.insert(name.clone(), merged.into());
            }
            _ => drop(under.insert(name.clone(), value.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn maps_are_merged_and_all_else_but_null_replaces() {
        let over = json!({"hard": {"pods": 50}, "groups": ["c"], "limit": {"cpu": 1, "gpu": null}, "note": null});
        let exception = Exception::deserialize(json!({"name": "shop", "values": over})).unwrap();
        let mut values =
            json!({"hard": {"pods": 4, "cpu": 2}, "groups": ["a", "b"], "limit": 3, "note": "x"});
        exception.merge_over(values.as_object_mut().unwrap());
        assert_eq!(
            values,
            json!({"hard": {"pods": 50, "cpu": 2}, "groups": ["c"], "limit": {"cpu": 1}, "note": "x"})
        );
    }
}
