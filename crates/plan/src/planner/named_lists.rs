//! A ServiceAccount's lists of secrets. An apply would replace others' entries, so they are patched by name.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::edit::Edit;
use crate::{DesiredObject, Mark, Observed};

fn names(entries: &[Value]) -> impl Iterator<Item = &str> {
    entries.iter().filter_map(|entry| entry["name"].as_str())
}

fn has(object: &Value, list: &str, name: &str) -> bool {
    object[list]
        .as_array()
        .is_some_and(|entries| names(entries).any(|present| present == name))
}

fn has_added(mark: &Mark, list: &str, name: &str) -> bool {
    mark.details()
        .added
        .get(list)
        .is_some_and(|names| names.contains(name))
}

/// The names that are there because of nsconfig. One that someone else had put there is never removed.
pub fn added(
    desired: &DesiredObject,
    observed: Option<&Observed>,
    live: Option<&Value>,
) -> BTreeMap<String, BTreeSet<String>> {
    let is_ours = |list: &str, name: &str| {
        live.is_none_or(|object| !has(object, list, name))
            || observed
                .into_iter()
                .flat_map(Observed::marks)
                .any(|mark| has_added(mark, list, name))
    };
    let lists = desired.named.iter().map(|(list, entries)| {
        (
            list.clone(),
            names(entries)
                .filter(|name| is_ours(list, name))
                .map(str::to_owned)
                .collect(),
        )
    });
    lists
        .filter(|(_, names): &(String, BTreeSet<String>)| !names.is_empty())
        .collect()
}

pub fn add_missing<'a>(desired: &DesiredObject, mut edit: Edit<'a>) -> Edit<'a> {
    for (list, entries) in &desired.named {
        for entry in entries {
            if !has(
                &edit.object,
                list,
                entry["name"].as_str().unwrap_or_default(),
            ) {
                let present = edit.object[list].as_array().into_iter().flatten();
                edit.object[list] = present.chain([entry]).cloned().collect();
            }
        }
    }
    edit
}

/// Removes the names that `mark` added and that neither `desired` nor another pair still wants.
pub fn remove_dropped(
    mark: &Mark,
    desired: Option<&DesiredObject>,
    observed: &Observed,
    edit: &mut Edit,
) {
    for list in mark.details().added.keys() {
        let is_wanted = |name: &str| {
            desired
                .and_then(|desired| desired.named.get(list))
                .is_some_and(|entries| names(entries).any(|wanted| wanted == name))
                || observed
                    .marks()
                    .any(|other| other.pair != mark.pair && has_added(other, list, name))
        };
        if let Some(Value::Array(entries)) = edit.object.get_mut(list) {
            entries.retain(|entry| {
                entry["name"]
                    .as_str()
                    .is_none_or(|name| !has_added(mark, list, name) || is_wanted(name))
            });
        }
    }
}
