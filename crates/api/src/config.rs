//! The strict reading of a config's spec.

use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::crd::all_fields_schema;
use crate::kind::ConfigKind;
use crate::spec::Spec;
use crate::validate::{SpecError, validate};

/// Reads the spec of a whole config object. Anything unknown is an error: a field that was
/// silently dropped could widen the selection.
pub fn parse_spec(kind: ConfigKind, config: &Value) -> Result<Spec, SpecError> {
    const TOP_LEVEL: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
    let mut fields = config
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys());
    if let Some(field) = fields.find(|field| !TOP_LEVEL.contains(&field.as_str())) {
        return Err(SpecError::new(
            field,
            format!("unknown field `{field}` beside `spec`"),
        ));
    }
    let mut spec = match &config["spec"] {
        Value::Null => Value::Object(Default::default()),
        spec => spec.clone(),
    };
    drop_unset_fields(&mut spec);
    static SCHEMA: LazyLock<Value> = LazyLock::new(all_fields_schema);
    let schema = &SCHEMA["properties"]["spec"];
    let of_selection = &schema["properties"]["anyOf"]["items"]["properties"];
    if let Some(path) = list_in_place_of_map(&spec, schema) {
        return Err(SpecError::new(
            format!("spec{path}"),
            "must be a map, not a list",
        ));
    }
    // A list that a generator left with no entries must not turn into no condition.
    if let Some(unset @ Value::Null) = spec.get_mut("anyOf") {
        *unset = Value::Array(Vec::new());
    }
    let selection = of_selection.as_object().into_iter().flatten();
    let selection = selection.filter_map(|(name, _)| spec.as_object_mut()?.remove_entry(name));
    let spec = Spec {
        kind,
        selection: read(selection.collect())?,
        ..read(spec)?
    };
    validate(kind, &spec)?;
    Ok(spec)
}

fn read<T: DeserializeOwned>(fields: Value) -> Result<T, SpecError> {
    serde_path_to_error::deserialize(fields).map_err(|error| {
        let field = format!("spec.{}", error.path());
        SpecError::new(field.trim_end_matches('.'), error.inner())
    })
}

/// serde reads a struct from a list too, and an empty one would select everything.
fn list_in_place_of_map(value: &Value, schema: &Value) -> Option<String> {
    match value {
        Value::Array(_) if schema["type"] == "object" => Some(String::new()),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            let rest = list_in_place_of_map(item, schema.get("items")?)?;
            Some(format!("[{index}]{rest}"))
        }),
        Value::Object(fields) => fields.iter().find_map(|(name, field)| {
            let known = schema["properties"].get(name);
            let rest = list_in_place_of_map(field, known.or(schema.get("additionalProperties"))?)?;
            Some(format!(".{name}{rest}"))
        }),
        _ => None,
    }
}

/// `key:` with no value leaves a field unset. In a map of users' own keys it stays, to be refused.
fn drop_unset_fields(value: &mut Value) {
    const USER_MAPS: [&str; 7] = [
        "values",
        "generate",
        "matchLabels",
        "labelMatchTemplate",
        "annotationMatchTemplate",
        "labels",
        "annotations",
    ];
    const OPTIONAL_WITH_DEFAULT: [&str; 18] = [
        "valuesFor",
        "templates",
        "templateEngine",
        "suspend",
        "ownerReferences",
        "matchExpressions",
        "suspendFor",
        "priority",
        "wait",
        "waves",
        "approval",
        "optional",
        "override",
        "after",
        "scope",
        "raw",
        "create",
        "excludedPaths",
    ];
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_unset_fields),
        Value::Object(fields) => fields.retain(|name, value| {
            let is_user_map = USER_MAPS.contains(&name.as_str());
            if !is_user_map {
                drop_unset_fields(value);
            }
            !(value.is_null() && (is_user_map || OPTIONAL_WITH_DEFAULT.contains(&name.as_str())))
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn error_of(spec: Value) -> String {
        parse_spec(ConfigKind::Namespace, &json!({"spec": spec}))
            .unwrap_err()
            .to_string()
    }

    #[test]
    fn anything_that_could_widen_a_selection_is_named() {
        assert!(
            error_of(json!({"labelSelector": null, "matchLabels": {"a": "b"}}))
                .contains("`matchLabels`")
        );
        assert!(
            error_of(json!({"labelSelector": {"team": "a"}}))
                .starts_with("spec.labelSelector.team: unknown")
        );
        assert!(
            error_of(json!({"labelSelector": {"matchLabels": {"a": null}}}))
                .starts_with("spec.labelSelector.matchLabels.a")
        );
        assert!(error_of(json!({"providerName": "ldap"})).starts_with("spec.providerName"));
        let beside_spec = json!({"spec": {}, "labelSelector": {}});
        assert_eq!(
            parse_spec(ConfigKind::Namespace, &beside_spec)
                .unwrap_err()
                .field,
            "labelSelector"
        );
    }

    #[test]
    fn a_field_with_no_value_is_unset() {
        let spec = json!({"labelSelector": {"matchLabels": null}, "templates": [{"objectTemplate": "", "excludedPaths": null}]});
        let spec = parse_spec(ConfigKind::Namespace, &json!({"spec": spec})).unwrap();
        assert!(!spec.has_selection());
        assert_eq!(spec.templates.len(), 1);
    }

    #[test]
    fn a_bad_excluded_path_names_its_place() {
        let spec = json!({"templates": [{"objectTemplate": "", "excludedPaths": [".a", ".b["]}]});
        assert!(error_of(spec).starts_with("spec.templates[0].excludedPaths[1]"));
    }

    #[test]
    fn a_bad_value_is_refused_by_name() {
        let wave = |wave: Value| json!({"rollout": {"waves": [{}, wave]}});
        let template = |mut fields: Value| {
            fields["objectTemplate"] = "".into();
            json!({"templates": [{"objectTemplate": "", "name": "a", "after": ["b"]}, fields]})
        };
        let generate = |value: Value| template(json!({"name": "b", "generate": {"k": value}}));
        let cases = [
            (
                json!({"deletionGrace": "soon"}),
                "spec.deletionGrace: \"soon\" is not a duration",
            ),
            (json!({"timeout": "-5m"}), "spec.timeout"),
            (json!([]), "spec: must be a map"),
            (json!("text"), "spec: invalid type"),
            (
                json!({"labelSelector": []}),
                "spec.labelSelector: must be a map",
            ),
            (json!({"matchRegex": []}), "spec.matchRegex: must be a map"),
            (
                wave(json!({"selector": []})),
                "waves[1].selector: must be a map",
            ),
            (generate(json!([])), "generate.k: must be a map"),
            (json!({"timeout": "9999999h"}), "longer than a year"),
            (
                json!({"suspendFor": [{"name": "a", "until": "2030-01-01"}]}),
                "spec.suspendFor[0].until",
            ),
            (
                json!({"valuesFor": [{"name": "a"}]}),
                "spec.valuesFor[0]: missing field `values`",
            ),
            (
                json!({"valuesFor": [{"name": "", "values": {}}]}),
                "spec.valuesFor[0].name",
            ),
            (
                json!({"valuesFor": [{"name": "a", "values": {}, "untill": "x"}]}),
                "spec.valuesFor[0].untill",
            ),
            (
                json!({"subjectCondition": "is ready"}),
                "spec.subjectCondition: must",
            ),
            (json!({"subjectCondition": ""}), "spec.subjectCondition"),
            (json!({"anyOf": []}), "spec.anyOf: must not be empty"),
            (json!({"anyOf": null}), "spec.anyOf: must not be empty"),
            (
                json!({"anyOf": [{"labelSelector": {}}]}),
                "spec.anyOf[0]: must not",
            ),
            (
                json!({"anyOf": [{"matchLabels": {}}]}),
                "spec.anyOf[0].matchLabels",
            ),
            (
                json!({"anyOf": [{"providerName": "a"}]}),
                "only a UserConfig",
            ),
            (wave(json!({"soak": "10"})), "spec.rollout.waves[1].soak"),
            (wave(json!({"size": "101%"})), "spec.rollout.waves[1].size"),
            (wave(json!({"size": 0})), "spec.rollout.waves[1].size"),
            (wave(json!({"size": 1, "selector": {}})), "not both"),
            (
                template(json!({})),
                "[0].after: no template is called \"b\"",
            ),
            (template(json!({"name": "a"})), "[1].name: another"),
            (
                template(json!({"name": "b", "after": ["a"]})),
                "cycle: a after b after a",
            ),
            (
                template(json!({"name": "b", "after": ["b"]})),
                "[1].after: forms a cycle: b after b",
            ),
            (generate(json!({"length": 0})), "generate['k'].length"),
            (generate(json!({"charset": "a-z"})), "generate['k'].charset"),
            (generate(json!({"charset": "a"})), "generate['k'].charset"),
        ];
        for (spec, expected) in cases {
            let error = error_of(spec);
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn values_are_typed_and_a_users_own_stay_as_written() {
        let spec = json!({
            "deletionGrace": "1h30m",
            "values": {"create": null},
            "rollout": {"waves": [{"size": "10%"}, {"size": 3}]},
            "templates": [{"objectTemplate": "", "after": ["a"]}, {"objectTemplate": "", "name": "a"}],
        });
        let spec = parse_spec(ConfigKind::Namespace, &json!({"spec": spec})).unwrap();
        assert_eq!(spec.deletion_grace.unwrap().as_secs(), 5400);
        assert_eq!(spec.values["create"], Value::Null);
        let sizes = spec.waves().iter().map(|wave| wave.size.unwrap().of(11));
        assert_eq!(Vec::from_iter(sizes), [2, 3]);
        assert_eq!(spec.dependencies(), [vec![1], vec![]]);
    }
}
