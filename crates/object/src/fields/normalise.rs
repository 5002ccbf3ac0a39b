//! From a rendered object to the body that is applied.

use base64::Engine as _;
use serde_json::{Map, Value, json};

use super::fieldset::{Steps, field};
use super::json::{is_spec, merge};
use crate::marks::remove_marks;
use crate::names::Kind;

/// A template may be a looked-up object, whose server-set fields must not be sent back.
const NOT_APPLIED: [&str; 9] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
];

/// Returns the fields that a null asks to have cleared.
pub fn normalise(kind: &Kind, object: &mut Value) -> Vec<Steps> {
    read_null_as_empty_text(kind, object);
    let mut cleared = Vec::new();
    let Value::Object(fields) = object else {
        return cleared;
    };
    // A top-level map that came out empty, as `data:` does over an empty range, says nothing.
    fields.retain(|name, value| !value.is_null() && name != "apiVersion" && name != "kind");
    for (name, value) in fields {
        if !is_spec(name) {
            take_nulls(value, None, &mut cleared);
        } else if kind.is_built_in() {
            take_nulls(value, Some(vec![field(name)]), &mut cleared);
        }
    }
    remove_marks(object);
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|name, _| !NOT_APPLIED.contains(&name.as_str()));
        if metadata.is_empty() {
            object
                .as_object_mut()
                .map(|fields| fields.remove("metadata"));
        }
    }
    if kind.is_secret() {
        fold_string_data(object);
    }
    cleared
}

fn read_null_as_empty_text(kind: &Kind, object: &mut Value) {
    let maps: [&[&str]; 4] = [
        &["metadata", "labels"],
        &["metadata", "annotations"],
        &["data"],
        &["stringData"],
    ];
    let maps = if kind.group().is_empty() {
        &maps[..]
    } else {
        &maps[..2]
    };
    for path in maps {
        let map = path
            .iter()
            .try_fold(&mut *object, |map, name| map.get_mut(name));
        let Some(Value::Object(texts)) = map else {
            continue;
        };
        for text in texts.values_mut().filter(|text| text.is_null()) {
            *text = "".into();
        }
    }
}

/// Those outside lists are noted in `cleared`, where `path` leads to `value`.
pub fn take_nulls(value: &mut Value, path: Option<Steps>, cleared: &mut Vec<Steps>) {
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            if !(value.is_null() || value.is_object() || value.is_array()) {
                return true;
            }
            // Others label and annotate pod templates, whose empty maps often come out as null.
            let path = path.as_ref().filter(|_| name != "metadata");
            let path = path.map(|path| [path.as_slice(), &[field(name)]].concat());
            if value.is_null() {
                cleared.extend(path);
                return false;
            }
            take_nulls(value, path, cleared);
            true
        }),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| take_nulls(item, None, cleared)),
        _ => {}
    }
}

/// The server moves `stringData` into `data`, where an apply that drops a key would leave it.
pub fn fold_string_data(secret: &mut Value) {
    let Some(Value::Object(texts)) = secret.get("stringData") else {
        return;
    };
    let encode = |(name, text): (&String, &Value)| Some((name.clone(), encoded(text.as_str()?)));
    // Anything malformed stays, for the server to refuse.
    if let Some(data) = texts
        .iter()
        .map(encode)
        .collect::<Option<Map<String, Value>>>()
    {
        secret
            .as_object_mut()
            .map(|fields| fields.remove("stringData"));
        merge(secret, json!({"data": data}));
    }
}

/// As it stands in a Secret's `data`.
pub fn encoded(text: &str) -> Value {
    base64::engine::general_purpose::STANDARD
        .encode(text)
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_looked_up_secret_is_reduced_to_its_content() {
        let mut secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": null, "data": {"a": "YQ==", "b": "b2xk"}, "stringData": {"b": "b", "c": null},
            "metadata": {"name": "s", "uid": "u", "resourceVersion": "5", "labels": {"nsconfig.io/managed": "true"}, "managedFields": []},
        });
        normalise(&Kind::new("", "Secret"), &mut secret);
        assert_eq!(secret, json!({"data": {"a": "YQ==", "b": "Yg==", "c": ""}}));
    }

    #[test]
    fn a_null_clears_in_a_built_in_kind_and_is_kept_in_a_custom_one() {
        let rendered = json!({"metadata": {"labels": null}, "spec": {"a": {"b": null}}});
        let mut custom = rendered.clone();
        assert!(normalise(&Kind::new("example.com", "Widget"), &mut custom).is_empty());
        assert_eq!(custom, json!({"spec": {"a": {"b": null}}}));
        let mut built_in = rendered;
        let cleared = normalise(&Kind::new("apps", "Deployment"), &mut built_in);
        assert_eq!(cleared, [["f:spec", "f:a", "f:b"]]);
        assert_eq!(built_in, json!({"spec": {"a": {}}}));
    }
}
