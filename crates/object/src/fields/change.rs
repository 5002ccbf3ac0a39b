//! How two states of an object differ, as people are shown it.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::marks::remove_marks;
use crate::names::Kind;
use crate::values::{canonical, keep_spelling};

const HIDDEN: &str = "***";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    /// As `excludedPaths` would name it.
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
}

impl FieldChange {
    /// Compares two results of [`content`].
    pub fn between(before: &Value, after: &Value) -> Vec<Self> {
        let mut changes = Vec::new();
        compare(String::new(), Some(before), Some(after), &mut changes);
        changes
    }

    /// The same for an update that no server has tried: a default that it would set again does not go.
    pub fn foreseen(kind: &Kind, before: &Value, after: &Value) -> Vec<Self> {
        let after = &mut after.clone();
        keep_spelling(kind, before, after);
        let mut changes = Self::between(before, after);
        if changes.iter().any(|change| change.after.is_none()) {
            let [before, after] = [before, &*after].map(|object| canonical(kind, object.clone()));
            let real = Self::between(&before, &after);
            let is_within = |inner: &str, outer: &str| {
                inner
                    .strip_prefix(outer)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
            };
            let is_real = |path: &str| {
                real.iter()
                    .any(|change| is_within(path, &change.path) || is_within(&change.path, path))
            };
            changes.retain(|change| change.after.is_some() || is_real(&change.path));
        }
        changes
    }

    pub fn hide(&mut self, before: bool, after: bool) {
        for (value, hides) in [(&mut self.before, before), (&mut self.after, after)] {
            if hides && value.is_some() {
                *value = Some(HIDDEN.into());
            }
        }
    }
}

/// An object without its identity, its status, our marks and what the server keeps about it.
pub fn content(mut object: Value) -> Value {
    const AUTHORED: [&str; 4] = ["labels", "annotations", "ownerReferences", "finalizers"];
    remove_marks(&mut object);
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|name, _| AUTHORED.contains(&name.as_str()));
    }
    if let Value::Object(fields) = &mut object {
        fields.retain(|name, value| match name.as_str() {
            "apiVersion" | "kind" | "status" => false,
            "metadata" => value.as_object().is_some_and(|map| !map.is_empty()),
            _ => true,
        });
    }
    object
}

fn compare(path: String, old: Option<&Value>, new: Option<&Value>, out: &mut Vec<FieldChange>) {
    let (no_fields, no_items) = (Map::new(), Vec::new());
    match (old, new) {
        _ if old == new => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) => compare_maps(&path, old, new, out),
        (Some(Value::Object(old)), None) if !old.is_empty() => {
            compare_maps(&path, old, &no_fields, out)
        }
        (None, Some(Value::Object(new))) if !new.is_empty() => {
            compare_maps(&path, &no_fields, new, out)
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => compare_lists(&path, old, new, out),
        (Some(Value::Array(old)), None) if !old.is_empty() => {
            compare_lists(&path, old, &no_items, out)
        }
        (None, Some(Value::Array(new))) if !new.is_empty() => {
            compare_lists(&path, &no_items, new, out)
        }
        _ => out.push(FieldChange {
            path,
            before: old.cloned(),
            after: new.cloned(),
        }),
    }
}

fn compare_maps(
    path: &str,
    old: &Map<String, Value>,
    new: &Map<String, Value>,
    out: &mut Vec<FieldChange>,
) {
    let added = new.keys().filter(|name| !old.contains_key(*name));
    for name in old.keys().chain(added) {
        let is_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let path = if !name.is_empty() && name.chars().all(is_word) {
            format!("{path}.{name}")
        } else {
            format!("{path}['{name}']")
        };
        compare(path, old.get(name), new.get(name), out);
    }
}

/// Items that moved in between are told as removed and added, and the others are compared in place.
fn compare_lists(path: &str, old: &[Value], new: &[Value], out: &mut Vec<FieldChange>) {
    let at = |index: usize| format!("{path}[{index}]");
    let whole = |index: usize, before: Option<&Value>, after: Option<&Value>| FieldChange {
        path: at(index),
        before: before.cloned(),
        after: after.cloned(),
    };
    let [old_texts, new_texts] =
        [old, new].map(|items| Vec::from_iter(items.iter().map(Value::to_string)));
    for operation in similar::capture_diff_slices(similar::Algorithm::Myers, &old_texts, &new_texts)
    {
        let (tag, removed, added) = operation.as_tag_tuple();
        if tag == similar::DiffTag::Equal {
            continue;
        }
        if removed.len() == added.len() {
            for (from, to) in removed.zip(added) {
                compare(at(to), Some(&old[from]), Some(&new[to]), out);
            }
        } else {
            out.extend(removed.map(|index| whole(index, Some(&old[index]), None)));
            out.extend(added.map(|index| whole(index, None, Some(&new[index]))));
        }
    }
}

/// `text` with a fixed word wherever `name` stands by itself, so that what differs only by it compares equal.
pub fn without_name(text: &str, name: &str) -> String {
    let (mut general, mut copied) = (String::with_capacity(text.len()), 0);
    for (start, _) in text.match_indices(name).filter(|_| !name.is_empty()) {
        let end = start + name.len();
        if !text[..start].ends_with(char::is_alphanumeric)
            && !text[end..].starts_with(char::is_alphanumeric)
        {
            general.extend([&text[copied..start], "\0"]);
            copied = end;
        }
    }
    general + &text[copied..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn changes_are_named_by_their_paths() {
        let before = json!({"data": {"a.b": "1", "same": "1"}, "rules": [1, 2, 3]});
        let after = json!({"data": {"same": "1"}, "rules": [1, 3], "spec": {"x": {}}});
        assert_eq!(
            json!(FieldChange::between(&before, &after)),
            json!([{"path": ".data['a.b']", "before": "1"}, {"path": ".rules[1]", "before": 2}, {"path": ".spec.x", "after": {}}])
        );
    }

    #[test]
    fn a_name_counts_only_as_a_whole_word() {
        assert_eq!(without_name("a-argo small a", "a"), "\0-argo small \0");
    }
}
