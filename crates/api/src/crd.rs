//! The CustomResourceDefinitions, generated from the types of the spec and the status.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::{ConfigKind, Selection, Spec, Status, VERSION};

pub(crate) const USER_FIELDS: [&str; 2] = ["providerName", "identityExtraFieldSelector"];
pub(crate) const INT_OR_STRING: &str = "x-kubernetes-int-or-string";

const KEEP_UNKNOWN_FIELDS: &str = "x-kubernetes-preserve-unknown-fields";

pub fn crd(kind: ConfigKind) -> Value {
    let condition = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": kind.crd_name(),
            // Deleting a CRD deletes every config of its kind.
            "annotations": {
                "helm.sh/resource-policy": "keep",
                "kustomize.toolkit.fluxcd.io/prune": "disabled",
                "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
            },
        },
        "spec": {
            "group": kind.group(),
            "scope": "Cluster",
            "names": {
                "kind": kind.name(),
                "listKind": format!("{kind}List"),
                "plural": kind.plural(),
                "singular": kind.name().to_lowercase(),
            },
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    {"name": "Ready", "type": "string", "jsonPath": condition("status")},
                    {"name": "Reason", "type": "string", "jsonPath": condition("reason")},
                    {"name": "Subjects", "type": "integer", "jsonPath": ".status.subjects.selected"},
                    {"name": "Objects", "type": "integer", "jsonPath": ".status.objects.desired"},
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
                "schema": {"openAPIV3Schema": stored_schema(kind)},
            }],
        },
    })
}

/// A forced sync deletes a config before it creates the next, so a refusal would leave none. The
/// server therefore stores almost any spec, and the operator and the admission policy judge it.
fn stored_schema(kind: ConfigKind) -> Value {
    let mut schema = config_schema(kind);
    admit_anything(&mut schema["properties"]["spec"]);
    schema
}

fn admit_anything(schema: &mut Value) {
    for_each_child(schema, admit_anything);
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    for constraint in ["enum", "required", "minimum", "maximum", INT_OR_STRING] {
        keywords.remove(constraint);
    }
    keywords.insert(KEEP_UNKNOWN_FIELDS.into(), true.into());

    // `kubectl explain` would show a scalar without a type as an object.
    if let Some(Value::String(name)) = keywords.remove("type")
        && !["object", "array"].contains(&name.as_str())
        && let Some(Value::String(description)) = keywords.get_mut("description")
    {
        description.insert_str(0, &format!("({name}) "));
    }
}

fn for_each_child(schema: &mut Value, change: fn(&mut Value)) {
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.values_mut().for_each(change);
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(child) = schema.get_mut(keyword) {
            change(child);
        }
    }
}

/// The schema of a sound config.
pub fn config_schema(kind: ConfigKind) -> Value {
    let subject = kind
        .subject_type()
        .map_or("object of one kind", |(_, subject)| subject);
    json!({
        "type": "object",
        "description": format!("Keeps templated objects in place for every {subject} that it selects."),
        KEEP_UNKNOWN_FIELDS: true,
        "properties": {
            "apiVersion": {"type": "string", "description": kind.api_version()},
            "kind": {"type": "string", "description": kind.name()},
            "metadata": {"type": "object"},
            "spec": spec_schema(kind),
            "status": status_schema(),
        },
    })
}

/// The fields of every kind of config together.
pub fn all_fields_schema() -> Value {
    let mut schema = config_schema(ConfigKind::User);
    let subject = spec_schema(ConfigKind::Resource)["properties"]["subject"].take();
    schema["properties"]["spec"]["properties"]["subject"] = subject;
    schema
}

/// kstatus takes an object with no `observedGeneration` for healthy, even if no operator has seen it.
fn status_schema() -> Value {
    let mut status = schema_of::<Status>();
    status["default"] = json!({"observedGeneration": -1});
    status
}

fn spec_schema(kind: ConfigKind) -> Value {
    let mut spec = schema_of::<Spec>();
    let selection = schema_of::<Selection>();
    for (name, field) in selection["properties"].as_object().into_iter().flatten() {
        spec["properties"][name] = field.clone();
    }
    keep_mistakes(&mut spec);
    constrain_selection(kind, &mut spec);
    let fields = &mut spec["properties"];
    constrain_selection(kind, &mut fields["anyOf"]["items"]);
    fields["anyOf"]["nullable"] = true.into();

    fields["values"][KEEP_UNKNOWN_FIELDS] = true.into();
    fields["valuesFor"]["items"]["properties"]["values"][KEEP_UNKNOWN_FIELDS] = true.into();
    fields["pruneLimit"]["maximum"] = u32::MAX.into();
    if kind == ConfigKind::Resource {
        spec["required"] = json!(["subject"]);
    } else if let Some(fields) = fields.as_object_mut() {
        fields.remove("subject");
    }
    spec
}

fn constrain_selection(kind: ConfigKind, selection: &mut Value) {
    let Some(fields) = selection["properties"].as_object_mut() else {
        return;
    };
    fields.retain(|name, _| kind == ConfigKind::User || !USER_FIELDS.contains(&name.as_str()));
}

/// The server drops unknown fields and null map values without a word, and a selector that loses
/// a clause selects more. Stored as written, they reach the operator, which refuses them by name.
fn keep_mistakes(schema: &mut Value) {
    for_each_child(schema, keep_mistakes);
    if schema.get("properties").is_some() {
        schema[KEEP_UNKNOWN_FIELDS] = true.into();
    }
    if let Some(values) = schema.get_mut("additionalProperties") {
        values["nullable"] = true.into();
    }
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    structural(settings.into_generator().root_schema_for::<T>().as_value())
}

/// The part of a JSON schema that Kubernetes takes. Defaults stay out, so that the stored spec
/// equals the one in Git.
fn structural(schema: &Value) -> Value {
    let keywords = schema.as_object().into_iter().flatten();
    let kept = keywords.filter_map(|(keyword, value)| {
        let value = match keyword.as_str() {
            "type" | "description" | "required" | "minimum" | INT_OR_STRING => value.clone(),
            "enum" => {
                let choices = value.as_array()?.iter();
                choices.filter(|name| !name.is_null()).cloned().collect()
            }
            "items" | "additionalProperties" if value.is_object() => structural(value),
            "properties" => {
                let fields = value.as_object()?.iter();
                fields
                    .map(|(name, field)| (name.clone(), structural(field)))
                    .collect()
            }
            _ => return None,
        };
        Some((keyword.clone(), value))
    });
    Value::Object(kept.collect::<Map<_, _>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every field below `schema`, with its path.
    fn fields(path: &str, schema: &Value) -> Vec<(String, Value)> {
        let schema = schema.get("items").unwrap_or(schema);
        let own = schema["properties"].as_object().into_iter().flatten();
        own.flat_map(|(name, field)| {
            let path = format!("{path}.{name}");
            let mut found = fields(&path, field);
            found.push((path, field.clone()));
            found
        })
        .collect()
    }

    #[test]
    fn every_field_has_a_type_and_a_description_and_only_status_a_default() {
        let fields = fields("", &config_schema(ConfigKind::User));
        assert!(fields.len() > 60, "{}", fields.len());
        for (path, field) in fields.iter().filter(|(path, _)| path != ".metadata") {
            assert!(
                field["type"].is_string() || field[INT_OR_STRING] == true,
                "{path}"
            );
            assert!(field["description"].is_string(), "{path}");
            assert_eq!(field.get("default").is_some(), path == ".status", "{path}");
        }
    }

    #[test]
    fn only_a_user_config_has_the_identity_fields() {
        for kind in ConfigKind::ALL {
            for name in USER_FIELDS {
                let has_field = spec_schema(kind)["properties"].get(name).is_some();
                assert_eq!(has_field, kind == ConfigKind::User, "{kind} {name}");
            }
        }
    }
}
