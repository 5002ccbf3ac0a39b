//! A ServiceAccount's lists of secrets. An apply would replace others' entries, so they are patched by name.

use serde_json::Value;

use super::edit::Edit;
use crate::desired_object::DesiredObject;
use crate::fields::has_name;
use crate::marks::{Mark, NamesByList};
use crate::observed::Observed;

fn names(entries: &[Value]) -> impl Iterator<Item = &str> {
    entries.iter().filter_map(|entry| entry["name"].as_str())
}

fn has_added(mark: &Mark, list: &str, name: &str) -> bool {
    let added = mark.details().added.get(list);
    added.is_some_and(|names| names.contains(name))
}

fn chosen(desired: &DesiredObject, is_chosen: impl Fn(&str, &str) -> bool) -> NamesByList {
    let mut chosen = NamesByList::new();
    for (list, entries) in &desired.named {
        for name in names(entries).filter(|name| is_chosen(list, name)) {
            chosen
                .entry(list.clone())
                .or_default()
                .insert(name.to_owned());
        }
    }
    chosen
}

pub fn wanted(desired: &DesiredObject) -> NamesByList {
    chosen(desired, |_, _| true)
}

/// The names that are there because of nsconfig. One that someone else had put there is never removed.
pub fn added(
    desired: &DesiredObject,
    observed: Option<&Observed>,
    live: Option<&Value>,
) -> NamesByList {
    let old = observed.and_then(|observed| observed.mark(&desired.pair));
    let is_present = |list: &str, name: &str| match live {
        Some(object) => has_name(&object[list], name),
        None => old
            .and_then(|old| old.details().required.get(list))
            .is_some_and(|names| names.contains(name)),
    };
    let marks = || observed.into_iter().flat_map(Observed::marks);
    chosen(desired, |list, name| {
        !is_present(list, name) || marks().any(|mark| has_added(mark, list, name))
    })
}

pub fn add_missing(desired: &DesiredObject, object: &mut Value) {
    for (list, entries) in &desired.named {
        for entry in entries {
            if !has_name(&object[list], entry["name"].as_str().unwrap_or_default()) {
                let present = object[list].as_array().into_iter().flatten();
                object[list] = present.chain([entry]).cloned().collect();
            }
        }
    }
}

/// Removes the names that `mark` added and that neither `desired` nor another pair still wants.
pub fn remove_dropped(
    mark: &Mark,
    desired: Option<&DesiredObject>,
    observed: &Observed,
    edit: &mut Edit,
) {
    for list in mark.details().added.keys() {
        let wanted = desired.and_then(|desired| desired.named.get(list));
        let is_wanted = |name: &str| {
            let mut others = observed.marks().filter(|other| other.pair != mark.pair);
            wanted.is_some_and(|entries| names(entries).any(|wanted| wanted == name))
                || others.any(|other| has_added(other, list, name))
        };
        let is_dropped = |name: &str| has_added(mark, list, name) && !is_wanted(name);
        if let Some(Value::Array(entries)) = edit.object.get_mut(list) {
            entries.retain(|entry| !entry["name"].as_str().is_some_and(is_dropped));
        }
    }
}
