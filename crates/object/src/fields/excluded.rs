//! `excludedPaths`: fields that are set at creation and then left to others.

use std::sync::LazyLock;

use nsconfig_api::{FieldPath, Segment};
use serde_json::{Map, Value};

use super::fieldset::{FieldSet, Steps, field};

/// The server stores a Secret's `stringData` in `data`.
pub fn as_stored_in_secret(path: FieldPath, rendered: &Value) -> Vec<FieldPath> {
    let keys: Vec<&str> = match path.segments() {
        [Segment::Key(map), Segment::Key(key)] if map == "stringData" => vec![key],
        [Segment::Key(map)] if map == "stringData" => {
            let texts = rendered[map].as_object().into_iter().flatten();
            texts.map(|(key, _)| key.as_str()).collect()
        }
        _ => return vec![path],
    };
    let in_data = |key| FieldPath::of_keys(&["data", key]);
    keys.into_iter().map(in_data).collect()
}

pub fn status() -> &'static FieldPath {
    static PATH: LazyLock<FieldPath> = LazyLock::new(|| FieldPath::of_keys(&["status"]));
    &PATH
}

pub fn replicas() -> &'static FieldPath {
    static PATH: LazyLock<FieldPath> = LazyLock::new(|| FieldPath::of_keys(&["spec", "replicas"]));
    &PATH
}

/// The fields that lead to `path`, up to its first list.
pub fn fields_of(path: &FieldPath) -> Steps {
    let keys = path.segments().iter().map_while(|segment| match segment {
        Segment::Key(key) => Some(field(key)),
        Segment::Index(_) => None,
    });
    keys.collect()
}

fn enters_a_list(path: &FieldPath) -> bool {
    fields_of(path).len() < path.segments().len()
}

pub fn get<'a>(value: &'a Value, segments: &[Segment]) -> Option<&'a Value> {
    segments
        .iter()
        .try_fold(value, |value, segment| match segment {
            Segment::Key(key) => value.get(key),
            Segment::Index(index) => value.get(index),
        })
}

/// Removes a field, and any maps that this leaves empty. A list item stays, lest the others shift.
pub fn remove(value: &mut Value, segments: &[Segment]) -> bool {
    match (value, segments) {
        (Value::Object(fields), [Segment::Key(key), rest @ ..]) => {
            let Some(child) = fields.get_mut(key) else {
                return false;
            };
            let removed = rest.is_empty() || remove(child, rest);
            if removed && (rest.is_empty() || child.as_object().is_some_and(Map::is_empty)) {
                fields.remove(key);
            }
            removed
        }
        (Value::Array(items), [Segment::Index(index), rest @ ..]) => {
            items.get_mut(*index).is_some_and(|item| remove(item, rest))
        }
        _ => false,
    }
}

pub fn set(value: &mut Value, segments: &[Segment], new: Value) {
    match (value, segments) {
        (value, []) => *value = new,
        (Value::Object(fields), [Segment::Key(key), rest @ ..])
            if fields.contains_key(key)
                || rest
                    .iter()
                    .all(|segment| matches!(segment, Segment::Key(_))) =>
        {
            set(
                fields.entry(key).or_insert_with(|| Map::new().into()),
                rest,
                new,
            );
        }
        (Value::Array(items), [Segment::Index(index), rest @ ..]) => {
            if let Some(item) = items.get_mut(*index) {
                set(item, rest, new);
            }
        }
        _ => {}
    }
}

/// Whether an apply that left `path` out could change it.
pub fn needs_carrying(path: &FieldPath, ours: &FieldSet) -> bool {
    enters_a_list(path) || holder(&fields_of(path), ours).is_some()
}

/// Our part of the value at `fields`, which is all of it inside an atomic value of ours.
fn holder<'a>(fields: &Steps, ours: &'a FieldSet) -> Option<&'a FieldSet> {
    let (first, rest) = fields.split_first()?;
    rest.iter().try_fold(ours.child(first)?, |set, step| {
        if set.is_empty() {
            Some(set)
        } else {
            set.child(step)
        }
    })
}

/// Makes the values at `paths` those of `live`, also where it has none.
pub fn copy<'a>(body: &mut Value, paths: impl IntoIterator<Item = &'a FieldPath>, live: &Value) {
    for path in paths {
        match get(live, path.segments()) {
            Some(value) => set(body, path.segments(), value.clone()),
            None => drop(remove(body, path.segments())),
        }
    }
}

/// Copies live values into `body`, since an apply removes whatever we hold and leave out.
pub fn carry<'a>(
    body: &mut Value,
    paths: impl IntoIterator<Item = &'a FieldPath>,
    live: &Value,
    ours: &FieldSet,
) {
    for path in paths {
        let Some(value) = get(live, path.segments()) else {
            continue;
        };
        if enters_a_list(path) {
            set(body, path.segments(), value.clone());
        } else if let Some(held) = holder(&fields_of(path), ours) {
            set(body, path.segments(), held.project(value));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_an_apply_would_reset_is_carried() {
        let paths = [
            ".spec.replicas",
            ".data",
            ".rules[0].verbs",
            ".selector.app",
        ]
        .map(|path| path.parse().unwrap());
        let ours =
            serde_json::from_value(json!({"f:data": {"f:a": {}}, "f:selector": {}})).unwrap();
        let live = json!({"spec": {"replicas": 7}, "data": {"a": "1", "b": "2"}, "rules": [{"verbs": ["get"]}], "selector": {"app": "x"}});
        let mut body = json!({"rules": [{"resources": ["pods"]}]});
        carry(&mut body, &paths, &live, &ours);
        assert_eq!(
            body,
            json!({"data": {"a": "1"}, "rules": [{"resources": ["pods"], "verbs": ["get"]}], "selector": {"app": "x"}})
        );
    }
}
