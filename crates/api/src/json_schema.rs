//! A JSON schema of configs for editors and linters. Unlike the CRDs, it rejects unknown fields.

use serde_json::{Value, json};

use crate::crd::{INT_OR_STRING, config_schema};
use crate::kind::ConfigKind;

pub fn json_schema(kinds: &[ConfigKind]) -> Value {
    let mut schema = match kinds {
        [kind] => of_kind(*kind),
        _ => {
            let case = |kind: &ConfigKind| json!({"if": {"properties": {"kind": {"const": kind.name()}}}, "then": of_kind(*kind)});
            json!({
                "type": "object",
                "required": ["kind"],
                "properties": {"kind": {"enum": kinds}},
                "allOf": Vec::from_iter(kinds.iter().map(case)),
            })
        }
    };
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema
}

fn of_kind(kind: ConfigKind) -> Value {
    let mut schema = config_schema(kind);
    close(&mut schema);
    schema["required"] = json!(["apiVersion", "kind", "metadata"]);
    let fields = &mut schema["properties"];
    fields["apiVersion"] = json!({"enum": [kind.api_version()]});
    fields["kind"] = json!({"enum": [kind.name()]});
    fields["status"] = json!({"type": "object"});
    let any_of = &mut fields["spec"]["properties"]["anyOf"];
    any_of["type"] = "array".into();
    any_of["minItems"] = 1.into();
    any_of["items"]["minProperties"] = 1.into();
    schema
}

/// Leaves out Kubernetes' own keywords. A field with no value counts as unset, unless it is required.
fn close(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    if keywords.contains_key(INT_OR_STRING) {
        keywords.insert("type".into(), json!(["integer", "string"]));
    }
    keywords.retain(|name, _| !name.starts_with("x-kubernetes-") && name != "nullable");
    for name in ["items", "additionalProperties"] {
        keywords.get_mut(name).into_iter().for_each(close);
    }
    let required = keywords
        .get("required")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    if let Some(Value::Object(fields)) = keywords.get_mut("properties") {
        for (name, field) in fields {
            close(field);
            if field["type"].is_string()
                && field["enum"].is_null()
                && !required.contains(&name.as_str().into())
            {
                field["type"] = json!([field["type"], "null"]);
            }
        }
        keywords.insert("additionalProperties".into(), false.into());
    }
}
