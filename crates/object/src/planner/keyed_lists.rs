//! The lists of Pods and Services that the server merges item by item. No field manager shows that on an object from a file.

use serde_json::{Map, Value};

use crate::fields::{FieldSet, Steps, field};
use crate::names::{Kind, Name};

/// The fields that tell a list's items apart.
fn keys_of(list: &str) -> &'static [&'static str] {
    match list {
        "containers" | "initContainers" | "env" | "volumes" => &["name"],
        "volumeMounts" => &["mountPath"],
        "ports" => &["port", "containerPort", "protocol"],
        _ => &[],
    }
}

/// Adds to `schema` the items that `applied` has in such lists, where `live` has the list too.
pub fn add_to(schema: &mut FieldSet, kind: &Kind, live: &Value, applied: &Value) {
    let has_them = matches!(kind.group(), "apps" | "batch")
        || [Kind::new("", "Pod"), Kind::new("", "Service")].contains(kind);
    if has_them {
        visit(schema, &[field("spec")], &live["spec"], &applied["spec"]);
    }
}

fn visit(schema: &mut FieldSet, path: &[Name], live: &Value, applied: &Value) {
    for (name, value) in applied.as_object().into_iter().flatten() {
        let path: Steps = [path, &[field(name)]].concat();
        let (Value::Array(present), Value::Array(items)) = (&live[name], value) else {
            visit(schema, &path, &live[name], value);
            continue;
        };
        if schema.at(&path).is_some_and(|known| !known.is_empty()) {
            continue;
        }
        for item in items {
            let stated = keys_of(name)
                .iter()
                .filter_map(|key| Some((key.to_string(), item.get(key)?.clone())));
            let keys: Map<String, Value> = stated.collect();
            if keys.is_empty() {
                continue;
            }
            let is_same = |other: &&Value| {
                keys.iter()
                    .all(|(key, value)| other.get(key).is_none_or(|it| it == value))
            };
            let old = present.iter().find(is_same).unwrap_or(&Value::Null);
            let path: Steps = [&path[..], &[format!("k:{}", Value::Object(keys)).into()]].concat();
            schema.insert(&[&path[..], &[".".into()]].concat());
            visit(schema, &path, old, item);
        }
    }
}
