//! Whom a spec selects, by the manual and with no code of the operator's.

use std::cell::RefCell;
use std::collections::BTreeMap;

use regex::Regex;
use serde_json::Value;

use super::holes::{self, Scene};
use crate::store::Address;

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// An absent selector takes all.
pub fn matches(selector: &Value, map: &Value) -> bool {
    let meets = |requirement: &Value| {
        let value = &map[requirement["key"].as_str().unwrap_or_default()];
        let is_listed = items(&requirement["values"]).any(|it| it == value);
        match requirement["operator"].as_str() {
            Some("In") => is_listed,
            Some("NotIn") => !is_listed,
            Some("Exists") => !value.is_null(),
            _ => value.is_null(),
        }
    };
    entries(&selector["matchLabels"]).all(|(key, value)| map[key] == *value)
        && items(&selector["matchExpressions"]).all(meets)
}

fn matches_regex(pattern: &Value, text: &Value) -> bool {
    thread_local!(static COMPILED: RefCell<BTreeMap<String, Regex>> = RefCell::default());
    let (Some(pattern), Some(text)) = (pattern.as_str(), text.as_str()) else {
        return pattern.is_null();
    };
    COMPILED.with_borrow_mut(|compiled| {
        let compile = || Regex::new(&format!("^(?:{pattern})$")).expect("a sound expression");
        let regex = compiled.entry(pattern.into()).or_insert_with(compile);
        regex.is_match(text)
    })
}

/// `fields` are a spec's, or those of an entry of its `anyOf`.
pub fn selects(fields: &Value, scene: Scene) -> bool {
    let metadata = &scene.subject["metadata"];
    let holds_for = |map: &str, selector: &str, templates: &str| {
        let values = &metadata[map];
        let equals_template = |(key, template): (&String, &Value)| {
            let expected = holes::fill(template.as_str().unwrap_or_default(), scene);
            expected.is_some_and(|expected| values[key] == expected)
        };
        matches(&fields[selector], values)
            && entries(&fields[templates]).all(equals_template)
            && entries(&fields["matchRegex"][map]).all(|(key, it)| matches_regex(it, &values[key]))
    };
    let name = metadata["name"].as_str().unwrap_or_default();
    let identity = scene.objects.value(&Address::new("identities", "", name));
    let provider = &fields["providerName"];
    holds_for("labels", "labelSelector", "labelMatchTemplate")
        && holds_for(
            "annotations",
            "annotationSelector",
            "annotationMatchTemplate",
        )
        && matches_regex(&fields["matchRegex"]["name"], &metadata["name"])
        && (provider.is_null() || *provider == identity["providerName"])
        && matches(&fields["identityExtraFieldSelector"], &identity["extra"])
        && (fields["anyOf"].is_null() || items(&fields["anyOf"]).any(|it| selects(it, scene)))
}
