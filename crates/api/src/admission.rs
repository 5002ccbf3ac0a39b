//! A ValidatingAdmissionPolicy that refuses the mistakes which the CRDs keep. A CRD's own rules
//! cannot see a field that its schema lacks.

use serde_json::{Value, json};

use crate::crd::{USER_FIELDS, config_schema};
use crate::{ConfigKind, GROUP, VERSION};

/// The policy's `spec`. It uses only the CEL of Kubernetes 1.30.
pub fn admission_policy_spec() -> Value {
    let mut rules = Rules::default();
    let schema = config_schema(ConfigKind::User);
    let root = Place {
        path: String::new(),
        depth: 0,
    };
    rules.visit(&root, "[dyn(object)]".to_owned(), &schema);
    json!({
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [{
            "apiGroups": [GROUP],
            "apiVersions": [VERSION],
            "operations": ["CREATE", "UPDATE"],
            "resources": ConfigKind::ALL.map(ConfigKind::plural),
        }]},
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
            return self.refuse(place, "o[k] == null", "no value for");
        };
        let known: Vec<&String> = fields.keys().collect();
        self.refuse(place, &format!("!(k in {})", json!(known)), "unknown field");
        if fields.contains_key(USER_FIELDS[0]) {
            let is_wrong = format!("object.kind != 'UserConfig' && k in {}", json!(USER_FIELDS));
            self.refuse(place, &is_wrong, "only a UserConfig has the field");
        }

        for (field, schema) in fields {
            let path = join(&place.path, field);
            let is_free_form = path == "spec.values";
            if !path.starts_with("spec") || is_free_form {
                continue;
            }
            let values = place.within_lists(|objects| {
                format!("{objects}.filter(o, '{field}' in o && o['{field}'] != null).map(o, o['{field}'])")
            });
            if schema["items"]["properties"].is_object() {
                let items = Place {
                    path: format!("{path}[]"),
                    depth: place.depth + 1,
                };
                self.visit(&items, values, &schema["items"]);
            } else if schema["type"] == "object" {
                let object = Place {
                    path,
                    depth: place.depth,
                };
                self.visit(&object, values, schema);
            }
        }
    }

    /// Refuses a config where `is_wrong` holds for a key `k` of an object `o` at `place`.
    fn refuse(&mut self, place: &Place, is_wrong: &str, problem: &str) {
        let mut holds_mistake = format!("o.exists(k, {is_wrong})");
        let mut first_key =
            format!(".map(o, o.filter(k, {is_wrong})).filter(keys, size(keys) > 0)[0][0]");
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
