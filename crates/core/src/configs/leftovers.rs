//! Clauses that server-side apply leaves behind in a selector.
//!
//! Earlier CRDs made selectors atomic, and so refused one of the wrong type, which a forced sync
//! cannot afford. An applier that still holds a selector whole does not remove the clauses that it drops.

use serde_json::Value;

const SELECTORS: [&str; 3] = [
    "labelSelector",
    "annotationSelector",
    "identityExtraFieldSelector",
];

/// The path of a clause that no field manager holds, though one holds others beside it.
pub fn unheld_clause(config: &Value) -> Option<String> {
    SELECTORS.into_iter().find_map(|name| {
        let entries = config["metadata"]["managedFields"].as_array()?.iter();
        let held = entries.map(|entry| &entry["fieldsV1"]["f:spec"][format!("f:{name}")]);
        let held = Vec::from_iter(held.filter_map(Value::as_object));
        let is_held_whole = held.iter().any(|it| it.is_empty() || it.contains_key("."));
        if held.is_empty() || is_held_whole {
            return None;
        }
        let holds = |clause: &str| Vec::from_iter(held.iter().filter_map(|it| it.get(clause)));
        let selector = &config["spec"][name];
        if !selector["matchExpressions"].is_null() && holds("f:matchExpressions").is_empty() {
            return Some(format!("spec.{name}.matchExpressions"));
        }
        let labels = holds("f:matchLabels");
        let mut keys = selector["matchLabels"].as_object()?.keys();
        let key = keys.find(|key| labels.iter().all(|it| it[format!("f:{key}")].is_null()))?;
        Some(format!("spec.{name}.matchLabels.{key}"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_clause_beside_ones_that_are_held_singly_is_left_over() {
        let selector = json!({"matchLabels": {"a": "1", "b": "1"}, "matchExpressions": []});
        let b = json!({"f:matchLabels": {"f:b": {}}, "f:matchExpressions": {}});
        let both = json!({"f:matchLabels": {"f:a": {}, "f:b": {}}});
        for (managers, expected) in [
            (vec![], None),
            (vec![json!({})], None),
            (vec![json!({}), b.clone()], None),
            (vec![json!({".": {}, "f:matchLabels": {"f:b": {}}})], None),
            (vec![b.clone(), both.clone()], None),
            (vec![b], Some("spec.labelSelector.matchLabels.a")),
            (vec![both], Some("spec.labelSelector.matchExpressions")),
        ] {
            let entry = |held| json!({"fieldsV1": {"f:spec": {"f:labelSelector": held}}});
            let metadata = json!({"managedFields": Value::from_iter(managers.iter().map(entry))});
            let config = json!({"metadata": metadata, "spec": {"labelSelector": selector}});
            assert_eq!(unheld_clause(&config).as_deref(), expected, "{config}");
        }
    }
}
