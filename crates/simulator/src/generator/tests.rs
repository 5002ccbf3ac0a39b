use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::*;
use crate::history::config::Config;
use crate::history::selection::items;
use crate::product::spec_schema;

/// Every field as `.a[].b`, and every choice of one as `.a[].b=Choice`.
fn offered(schema: &Value, path: &str, paths: &mut BTreeSet<String>) {
    paths.insert(path.into());
    paths.extend(items(&schema["enum"]).map(|choice| format!("{path}={choice}")));
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        offered(field, &format!("{path}.{name}"), paths);
    }
    for (keyword, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[keyword].is_object() {
            offered(&schema[keyword], &format!("{path}{step}"), paths);
        }
    }
}

fn used(value: &Value, schema: &Value, path: &str, paths: &mut BTreeSet<String>) {
    paths.insert(path.into());
    if schema["enum"].is_array() {
        paths.insert(format!("{path}={value}"));
    }
    for (name, child) in value.as_object().into_iter().flatten() {
        match schema["properties"].get(name) {
            Some(field) => used(child, field, &format!("{path}.{name}"), paths),
            None => used(
                child,
                &schema["additionalProperties"],
                &format!("{path}.*"),
                paths,
            ),
        }
    }
    for item in items(value) {
        used(item, &schema["items"], &format!("{path}[]"), paths);
    }
}

fn never_set(schema: &Value) -> Vec<String> {
    let (mut all, mut set) = (BTreeSet::new(), BTreeSet::new());
    offered(schema, "", &mut all);
    for seed in 0..20_000 {
        let mut author = Author::new(seed);
        let Some(Action::Apply(name, kind, edits)) = author.new_config() else {
            panic!("the first config has a name");
        };
        for manifest in Config::new(name, kind).edited(&edits, None).manifests() {
            used(&manifest["spec"], schema, "", &mut set);
        }
    }
    all.difference(&set).cloned().collect()
}

#[test]
fn every_field_and_choice_of_the_spec_is_generated() {
    let mut schema = spec_schema();
    schema["properties"]["invented"] = json!({"type": "string"});
    assert_eq!(never_set(&schema), [".invented"]);
}

#[test]
fn every_feature_has_one_name() {
    let mut features = common_features();
    features.extend(added_features().concat());
    assert_eq!(BTreeSet::from_iter(&features).len(), features.len());
    assert!(
        SHARED_MOVES
            .iter()
            .chain(&WAITING_FEATURES)
            .all(|it| features.contains(it))
    );
}
