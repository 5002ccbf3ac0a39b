//! Discovery, lists and the events of a watch.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::kinds::{SERVED, Served};
use super::{Change, Store, refusals};
use crate::product::{ApiError, Detail, Discovery, Selection};

pub fn discover(about: Discovery) -> Result<String, ApiError> {
    let versions = |group: Option<&str>| {
        let of_group = SERVED
            .iter()
            .filter(|served| group.is_none_or(|group| served.group() == group));
        let versions = BTreeSet::from_iter(of_group.map(|served| served.api_version));
        Vec::from_iter(
            versions
                .iter()
                .map(|version| json!({"groupVersion": version})),
        )
    };
    let (field, entries): (_, Vec<Value>) = match about {
        Discovery::Groups => ("groups", vec![json!({"versions": versions(None)})]),
        Discovery::Versions { group } => ("versions", versions(Some(group))),
        Discovery::Resources { api_version } => {
            let describe = |it: &Served| json!({"name": it.plural, "kind": it.kind, "namespaced": it.namespaced});
            let of_version = SERVED
                .iter()
                .filter(|served| served.api_version == api_version);
            ("resources", of_version.map(describe).collect())
        }
    };
    if entries.is_empty() {
        return Err(refusals::unserved());
    }
    Ok(json!({field: entries}).to_string())
}

fn as_selected(json: &str, selection: &Selection) -> String {
    if selection.detail == Detail::Whole {
        return json.to_owned();
    }
    // The rest may be nested too deep for a `Value`.
    let fields: BTreeMap<&str, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": fields.get("metadata")}).to_string()
}

pub fn items(store: &Store, selection: &Selection) -> Result<Vec<String>, ApiError> {
    let served = Served::find(&selection.resource.plural).ok_or_else(refusals::unserved)?;
    let selected = store
        .objects()
        .all(served.plural)
        .filter(|(address, stored)| stored.is_selected(address, selection));
    Ok(selected
        .map(|(_, stored)| as_selected(stored.json(), selection))
        .collect())
}

/// Always one page.
pub fn list(store: &Store, selection: &Selection) -> Result<String, ApiError> {
    let (version, items) = (store.version(), items(store, selection)?.join(","));
    Ok(format!(
        r#"{{"metadata":{{"resourceVersion":"{version}"}},"items":[{items}]}}"#
    ))
}

/// What a watch shows of a change, if anything: whether the object has left, and its JSON.
pub fn event(change: &Change, selection: &Selection) -> Option<(bool, String)> {
    let [old, new] = [&change.old, &change.new].map(|stored| {
        stored
            .as_ref()
            .filter(|stored| stored.is_selected(&change.address, selection))
    });
    match (old, new) {
        (_, Some(new)) => Some((false, as_selected(new.json(), selection))),
        (Some(old), None) => Some((
            true,
            as_selected(&old.at_version(change.version), selection),
        )),
        (None, None) => None,
    }
}

/// The body of a watch that ends once it has caught up.
pub fn replay(store: &Store, selection: &Selection, version: u64) -> Result<String, ApiError> {
    if version < store.compacted {
        return Err(refusals::expired());
    }
    let events = store
        .changes_after(version)
        .iter()
        .filter_map(|change| event(change, selection));
    let line = |(has_left, json)| {
        let what = if has_left { "DELETED" } else { "MODIFIED" };
        format!("{{\"type\":\"{what}\",\"object\":{json}}}\n")
    };
    Ok(events.map(line).collect())
}
