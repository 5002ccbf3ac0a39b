//! The field sets of `managedFields`. They describe their own schema, so none is needed here.
//!
//! A step is `f:name` (a field), `k:{…}` (the list item with these keys), `v:…` (the list item with
//! this value) or `.` (the parent itself). A node with no children is a whole value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::names::Name;

const ITSELF: &str = ".";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FieldSet(BTreeMap<Name, FieldSet>);

pub type Steps = Vec<Name>;

pub fn field(name: &str) -> Name {
    Name::from_iter(["f:", name])
}

impl FieldSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn child(&self, step: &str) -> Option<&Self> {
        self.0.get(step)
    }

    pub fn at(&self, path: &[Name]) -> Option<&Self> {
        path.iter().try_fold(self, |set, step| set.child(step))
    }

    pub fn insert(&mut self, path: &[Name]) {
        path.iter()
            .fold(self, |set, step| set.0.entry(step.clone()).or_default());
    }

    pub fn add(&mut self, other: &Self) {
        for (step, child) in &other.0 {
            self.0.entry(step.clone()).or_default().add(child);
        }
    }

    pub fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sets = sets.into_iter();
        let mut union = sets.next().cloned().unwrap_or_default();
        sets.for_each(|set| union.add(set));
        union
    }

    /// Removes `path` with all below it, and any parents that this leaves empty.
    pub fn remove(&mut self, path: &[Name]) -> bool {
        let Some((step, rest)) = path.split_first() else {
            return false;
        };
        let Some(child) = self.0.get_mut(step) else {
            return false;
        };
        let removed = rest.is_empty() || child.remove(rest);
        if removed && (rest.is_empty() || child.is_empty()) {
            self.0.remove(step);
        }
        removed
    }

    /// The fields that `other` does not touch.
    pub fn minus(&self, other: &Self) -> Self {
        self.filtered(other, false)
    }

    /// The same, but a list item that `other` holds goes whole, with its defaulted fields.
    pub fn minus_items(&self, other: &Self) -> Self {
        self.filtered(other, true)
    }

    fn filtered(&self, other: &Self, whole_items: bool) -> Self {
        let kept = self
            .0
            .iter()
            .filter_map(|(step, child)| match other.child(step) {
                None if step == ITSELF && !other.is_empty() => None,
                None => Some((step.clone(), child.clone())),
                Some(_) if whole_items && step.starts_with("k:") => None,
                Some(theirs) => Some((step.clone(), child.filtered(theirs, whole_items)))
                    .filter(|(_, rest)| !rest.is_empty()),
            });
        Self(kept.collect())
    }

    /// Whether both hold the same whole value anywhere.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().any(|(step, child)| {
            step != ITSELF
                && other.child(step).is_some_and(|theirs| {
                    (child.is_empty() && theirs.is_empty()) || child.overlaps(theirs)
                })
        })
    }

    /// Whether a value of `wanted` is plainly not in this set. Whoever edits or removes a field takes it out.
    pub fn lacks(&self, wanted: &Value) -> bool {
        let lacks = |set: Option<&Self>, value: &Value| match set {
            Some(set) => !set.is_empty() && set.lacks(value),
            // The server records an empty map or list only where it is atomic.
            None => !is_hollow(value),
        };
        match wanted {
            Value::Object(fields) => fields
                .iter()
                .any(|(name, value)| lacks(self.child(&field(name)), value)),
            Value::Array(items) => items.iter().any(|item| lacks(self.item(item), item)),
            _ => false,
        }
    }

    /// Whether this set holds a whole value where `wanted` states an empty list or map.
    pub fn fills(&self, wanted: &Value) -> bool {
        let fills = |set: Option<&Self>, value: &Value| {
            set.is_some_and(|set| {
                if set.is_empty() {
                    is_hollow(value)
                } else {
                    set.fills(value)
                }
            })
        };
        match wanted {
            Value::Object(fields) => fields
                .iter()
                .any(|(name, value)| fills(self.child(&field(name)), value)),
            Value::Array(items) => items.iter().any(|item| fills(self.item(item), item)),
            _ => false,
        }
    }

    /// What this set, of a list, holds of one item.
    pub fn item(&self, item: &Value) -> Option<&Self> {
        self.child(self.step_to(item)?)
    }

    fn step_to(&self, item: &Value) -> Option<&Name> {
        self.0.keys().find(|step| names_item(step, item))
    }

    /// The fields that tell the items of this list apart. None where it is atomic, or a set.
    pub fn key_names(&self) -> Option<Vec<String>> {
        let keys = self.0.keys().find_map(|step| item_keys(step))?;
        Some(keys.into_iter().map(|(name, _)| name).collect())
    }

    /// The paths of the whole values in `wanted`, split as finely as this set shows the schema to allow.
    pub fn leaves<'a>(&self, wanted: &'a Value) -> Vec<(Steps, &'a Value)> {
        let mut leaves = Vec::new();
        collect_leaves(Some(self), wanted, &mut Steps::new(), &mut leaves);
        leaves
    }

    /// The part of `value` that this set holds.
    pub fn project(&self, value: &Value) -> Value {
        match value {
            Value::Object(fields) if !self.is_empty() => {
                let held = fields.iter().filter_map(|(name, value)| {
                    let set = self.child(&field(name))?;
                    let mut held = set.project(value);
                    // Whoever states no labels or annotations holds the bare map, and nothing in it.
                    for map in ["labels", "annotations"]
                        .into_iter()
                        .filter(|_| name == "metadata")
                    {
                        if set.child(&field(map)).is_some_and(Self::is_empty)
                            && held[map].is_object()
                        {
                            held[map] = Map::new().into();
                        }
                    }
                    Some((name.clone(), held))
                });
                Value::Object(held.collect())
            }
            Value::Array(items) if !self.is_empty() => items
                .iter()
                .filter_map(|item| Some(self.item(item)?.project(item)))
                .collect(),
            _ => value.clone(),
        }
    }

    /// Cuts each branch that `other` does not enter, so that it stands for the whole value there.
    pub fn cut_outside(&self, other: &Self) -> Self {
        let cut = |(step, child): (&Name, &Self)| {
            let child = other.child(step).map(|theirs| child.cut_outside(theirs));
            (step.clone(), child.unwrap_or_default())
        };
        Self(self.0.iter().map(cut).collect())
    }

    /// Removes these fields from `value`, but for those in `keep`.
    pub fn erase(&self, value: &mut Value, keep: &Self) {
        for (step, child) in &self.0 {
            let Some(inner) = step_into_mut(value, step) else {
                continue;
            };
            let gone = match keep.child(step) {
                Some(kept) => {
                    let mut child = child.clone();
                    item_keys(step)
                        .iter()
                        .flat_map(Map::keys)
                        .for_each(|key| drop(child.0.remove(&field(key))));
                    child.erase(inner, kept);
                    false
                }
                None if child.is_empty()
                    || (step.starts_with("k:") && child.0.contains_key(ITSELF)) =>
                {
                    true
                }
                None => {
                    child.erase(inner, &Self::default());
                    inner.as_object().is_some_and(Map::is_empty)
                        || inner.as_array().is_some_and(Vec::is_empty)
                }
            };
            match value {
                Value::Object(fields) if gone => drop(fields.remove(&step[2..])),
                Value::Array(items) if gone => items.retain(|item| !names_item(step, item)),
                _ => {}
            }
        }
    }
}

fn collect_leaves<'a>(
    schema: Option<&FieldSet>,
    wanted: &'a Value,
    path: &mut Steps,
    leaves: &mut Vec<(Steps, &'a Value)>,
) {
    // An Update entry shows a bare map as a whole value too, and these two never are.
    let is_text_map = matches!(
        path.last().map(Name::as_str),
        Some("f:labels" | "f:annotations" | "f:data")
    );
    let is_atomic = !path.is_empty() && !is_text_map && schema.is_some_and(FieldSet::is_empty);
    let children: Vec<(Name, &Value)> = match (wanted, schema) {
        (Value::Object(fields), _) if !is_atomic => fields
            .iter()
            .map(|(name, value)| (field(name), value))
            .collect(),
        (Value::Array(items), Some(schema)) if !is_atomic => items
            .iter()
            .filter_map(|item| Some((step_for(schema, item)?, item)))
            .collect(),
        _ => Vec::new(),
    };
    if children.is_empty() && !path.is_empty() {
        leaves.push((path.clone(), wanted));
    }
    for (step, value) in children {
        let below = schema.and_then(|schema| schema.child(&step));
        path.push(step);
        collect_leaves(below, value, path, leaves);
        path.pop();
    }
}

/// The step that names `item`, shaped after those of its neighbours.
fn step_for(list: &FieldSet, item: &Value) -> Option<Name> {
    if let Some(step) = list.step_to(item) {
        return Some(step.clone());
    }
    let neighbour = list.0.keys().find(|step| *step != ITSELF)?;
    let Some(mut keys) = item_keys(neighbour) else {
        return Some(format!("v:{item}").into());
    };
    for (name, value) in &mut keys {
        // A key that the item leaves out is defaulted, as a port's protocol is.
        *value = item.get(name).unwrap_or(value).clone();
    }
    Some(format!("k:{}", Value::Object(keys)).into())
}

fn item_keys(step: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(step.strip_prefix("k:")?).ok()
}

fn names_item(step: &str, item: &Value) -> bool {
    match item_keys(step) {
        Some(keys) => {
            item.is_object()
                && keys
                    .iter()
                    .all(|(name, value)| item.get(name).is_none_or(|actual| actual == value))
        }
        None => step
            .strip_prefix("v:")
            .and_then(|json| serde_json::from_str::<Value>(json).ok())
            .is_some_and(|value| value == *item),
    }
}

fn step_into_mut<'a>(value: &'a mut Value, step: &str) -> Option<&'a mut Value> {
    match value {
        Value::Object(fields) => fields.get_mut(step.strip_prefix("f:")?),
        Value::Array(items) => items.iter_mut().find(|item| names_item(step, item)),
        _ => None,
    }
}

pub fn value_at<'a>(value: &'a Value, path: &[Name]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, step| match value {
        Value::Object(fields) => fields.get(step.strip_prefix("f:")?),
        Value::Array(items) => items.iter().find(|item| names_item(step, item)),
        _ => None,
    })
}

pub fn value_at_mut<'a>(value: &'a mut Value, path: &[Name]) -> Option<&'a mut Value> {
    path.iter()
        .try_fold(value, |value, step| step_into_mut(value, step))
}

/// A path for people. It leaves out list items' keys, which are values.
pub fn describe(path: &[Name]) -> String {
    path.iter()
        .map(|step| {
            step.strip_prefix("f:")
                .map_or("[]".to_owned(), |name| format!(".{name}"))
        })
        .collect()
}

pub fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_hollow),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set(value: Value) -> FieldSet {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn a_field_that_left_our_set_is_lacking() {
        let wanted =
            json!({"spec": {"ports": [{"port": 80, "name": "web"}], "selector": {"app": "a"}}});
        let port = "k:{\"port\":80,\"protocol\":\"TCP\"}";
        let whole = set(
            json!({"f:spec": {"f:selector": {}, "f:ports": {port: {".": {}, "f:port": {}, "f:name": {}}}}}),
        );
        let renamed =
            set(json!({"f:spec": {"f:selector": {}, "f:ports": {port: {".": {}, "f:port": {}}}}}));
        assert!(!whole.lacks(&wanted));
        assert!(renamed.lacks(&wanted) && FieldSet::default().lacks(&wanted));
    }

    #[test]
    fn a_bare_map_of_annotations_holds_none_that_a_webhook_adds() {
        let ours = set(json!({"f:template": {"f:metadata": {"f:annotations": {}}}}));
        let live = json!({"template": {"metadata": {"annotations": {"stamp": "now"}}}});
        assert_eq!(
            ours.project(&live),
            json!({"template": {"metadata": {"annotations": {}}}})
        );
    }

    #[test]
    fn erasing_spares_kept_fields_and_the_keys_of_kept_items() {
        let mut live = json!({"env": [{"name": "a", "value": "1", "from": "x"}, {"name": "b", "value": "2"}], "data": {"k": "v"}});
        let item = json!({".": {}, "f:name": {}, "f:value": {}});
        let ours = set(
            json!({"f:env": {"k:{\"name\":\"a\"}": item, "k:{\"name\":\"b\"}": item}, "f:data": {"f:k": {}}}),
        );
        ours.erase(
            &mut live,
            &set(json!({"f:env": {"k:{\"name\":\"a\"}": {"f:from": {}}}})),
        );
        assert_eq!(live, json!({"env": [{"name": "a", "from": "x"}]}));
    }
}
