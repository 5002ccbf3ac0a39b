//! A ValidatingAdmissionPolicy that finds the mistakes which the CRDs keep. The chart binds it to
//! warn of them on creation, and to refuse them on update.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::crd::{INT_OR_STRING, USER_FIELDS, all_fields_schema};
use crate::{ConfigKind, VERSION};

/// What a schema cannot say: the end of a place's path, a field there, when an object `o` that has
/// the field is wrong, and the problem.
const FIELD_RULES: [(&str, &str, &str, &str); 4] = [
    (
        "matchExpressions[]",
        "operator",
        "(o.operator in ['In', 'NotIn']) != ('values' in o && type(o.values) == list && size(o.values) > 0)",
        "In and NotIn need at least one value, and Exists and DoesNotExist take none:",
    ),
    (
        "targetNamespace",
        "name",
        "o.name.trim() == ''",
        "must not be empty:",
    ),
    (
        "serviceAccountRef",
        "name",
        NOT_A_NAME,
        "must be a Kubernetes name:",
    ),
    (
        "serviceAccountRef",
        "namespace",
        NOT_A_NAME,
        "must be a Kubernetes name:",
    ),
];
const NOT_A_NAME: &str = "!o[k].matches('^[a-z0-9.-]+$')";

/// The policy's `spec`. It uses only the CEL of Kubernetes 1.30.
pub fn admission_policy_spec() -> Value {
    let mut rules = Rules::default();
    let schema = all_fields_schema();
    let root = Place {
        path: String::new(),
        depth: 0,
    };
    rules.visit(&root, "[dyn(object)]".to_owned(), &schema);
    json!({
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": ConfigKind::ALL.map(|kind| json!({
            "apiGroups": [kind.group()],
            "apiVersions": [VERSION],
            "operations": ["CREATE", "UPDATE"],
            "resources": [kind.plural()],
        }))},
        // A config that was stored with a mistake must still be able to lose a finalizer.
        "matchConditions": [{
            "name": "more-than-metadata-changes",
            "expression": "oldObject == null || object.metadata.generation != oldObject.metadata.generation",
        }],
        "variables": rules.variables,
        "validations": rules.validations,
    })
}

/// Each variable lists the objects that a config has at one place.
#[derive(Default)]
struct Rules {
    variables: Vec<Value>,
    validations: Vec<Value>,
}

impl Rules {
    fn visit(&mut self, place: &Place, objects: String, schema: &Value) {
        let definition = json!({"name": place.name(), "expression": objects});
        self.variables.push(definition);
        let Some(fields) = schema["properties"].as_object() else {
            self.refuse(place, "o", "o[k] == null", "no value for");
            if let Some((test, expected)) = type_test(&schema["additionalProperties"]) {
                let is_wrong = format!("o[k] != null && !({test})");
                self.refuse(place, "o", &is_wrong, &format!("must be {expected}:"));
            }
            return;
        };
        let known: Vec<&String> = fields.keys().collect();
        self.refuse(
            place,
            "o",
            &format!("!(k in {})", json!(known)),
            "unknown field",
        );
        if fields.contains_key(USER_FIELDS[0]) {
            let is_wrong = format!("object.kind != 'UserConfig' && k in {}", json!(USER_FIELDS));
            self.refuse(place, "o", &is_wrong, "only a UserConfig has the field");
        }
        if fields.contains_key("subject") {
            let is_wrong = "object.kind != 'ResourceConfig' && k == 'subject'";
            self.refuse(place, "o", is_wrong, "only a ResourceConfig has the field");
        }
        if place.path.starts_with("spec") {
            self.check_values(place, schema, fields);
        } else {
            let is_wrong = "k in o && o[k] != null && type(o[k]) != map";
            self.refuse(place, "['spec']", is_wrong, "must be a map:");
        }

        for (field, schema) in fields {
            let path = join(&place.path, field);
            let is_free_form = ["spec.values", "spec.valuesFor[].values"].contains(&path.as_str());
            if !path.starts_with("spec") || is_free_form {
                continue;
            }
            let values_of_type = |name: &str, then: &str| {
                place.within_lists(|objects| {
                    format!("{objects}.filter(o, '{field}' in o && type(o['{field}']) == {name}).map(o, o['{field}']{then})")
                })
            };
            if schema["items"]["properties"].is_object() {
                let items = Place {
                    path: format!("{path}[]"),
                    depth: place.depth + 1,
                };
                let values = values_of_type("list", ".filter(item, type(item) == map)");
                self.visit(&items, values, &schema["items"]);
            } else if schema["type"] == "object" {
                let object = Place {
                    path,
                    depth: place.depth,
                };
                self.visit(&object, values_of_type("map", ""), schema);
            }
        }
    }

    fn check_values(&mut self, place: &Place, schema: &Value, fields: &Map<String, Value>) {
        if let Some(required) = schema.get("required") {
            self.refuse(
                place,
                &required.to_string(),
                "!(k in o) || o[k] == null",
                "missing field",
            );
        }
        let mut by_type = BTreeMap::<_, Vec<&String>>::new();
        for (field, schema) in fields {
            if let Some(test) = type_test(schema) {
                by_type.entry(test).or_default().push(field);
            }
        }
        for ((test, expected), names) in by_type {
            let is_wrong = format!("k in o && o[k] != null && !({test})");
            self.refuse(
                place,
                &json!(names).to_string(),
                &is_wrong,
                &format!("must be {expected}:"),
            );
        }
        for (end, field, is_wrong, problem) in FIELD_RULES {
            if place.path.ends_with(end) {
                let is_wrong = format!("k in o && type(o[k]) == string && {is_wrong}");
                self.refuse(place, &format!("['{field}']"), &is_wrong, problem);
            }
        }
    }

    /// Refuses a config where `is_wrong` holds for an object `o` at `place` and a `k` among `keys`.
    fn refuse(&mut self, place: &Place, keys: &str, is_wrong: &str, problem: &str) {
        let mut holds_mistake = format!("{keys}.exists(k, {is_wrong})");
        let mut first_key =
            format!(".map(o, {keys}.filter(k, {is_wrong})).filter(keys, size(keys) > 0)[0][0]");
        let mut item = "o".to_owned();
        for level in 0..place.depth {
            let list = format!("l{level}");
            holds_mistake = format!("{list}.exists({item}, {holds_mistake})");
            first_key = format!(".filter({list}, {holds_mistake})[0]{first_key}");
            item = list;
        }
        let variable = format!("variables.{}", place.name());
        self.validations.push(json!({
            "expression": format!("!{variable}.exists({item}, {holds_mistake})"),
            "messageExpression": format!("'{problem} {}' + {variable}{first_key}", join(&place.path, "")),
        }));
    }
}

/// When `o[k]` fits a schema, and that in words.
fn type_test(schema: &Value) -> Option<(String, String)> {
    if let Some(choices) = schema["enum"].as_array() {
        let names: Vec<&str> = choices.iter().filter_map(Value::as_str).collect();
        return Some((
            format!("o[k] in {}", json!(names)),
            format!("one of {}", names.join(", ")),
        ));
    }
    if schema[INT_OR_STRING] == true {
        return Some((
            "type(o[k]) == int || type(o[k]) == string".into(),
            "a number or text".into(),
        ));
    }
    let list_of = |name| format!("type(o[k]) == list && o[k].all(item, type(item) == {name})");
    let (test, words) = match schema["type"].as_str()? {
        "string" => ("type(o[k]) == string".into(), "text"),
        "boolean" => ("type(o[k]) == bool".into(), "true or false"),
        "object" => ("type(o[k]) == map".into(), "a map"),
        "integer" if schema["minimum"].is_null() => ("type(o[k]) == int".into(), "a whole number"),
        "integer" => (
            format!("type(o[k]) == int && o[k] >= 0 && o[k] <= {}", u32::MAX),
            "a count",
        ),
        "array" if schema["items"]["type"] == "string" => (list_of("string"), "a list of text"),
        "array" => (list_of("map"), "a list of maps"),
        _ => return None,
    };
    Some((test, words.into()))
}

struct Place {
    path: String,
    /// How many lists the path passes through. This CEL cannot flatten, so each adds a level to the variable.
    depth: usize,
}

impl Place {
    fn name(&self) -> String {
        format!("at_{}", self.path.replace('.', "_").replace("[]", ""))
    }

    /// The variable, with `change` made to each innermost list.
    fn within_lists(&self, change: impl Fn(&str) -> String) -> String {
        let mut list = format!("variables.{}", self.name());
        let mut opened = String::new();
        for level in 0..self.depth {
            opened += &format!("{list}.map(l{level}, ");
            list = format!("l{level}");
        }
        format!("{opened}{}{}", change(&list), ")".repeat(self.depth))
    }
}

fn join(path: &str, field: &str) -> String {
    match path {
        "" => field.to_owned(),
        _ => format!("{path}.{field}"),
    }
}
