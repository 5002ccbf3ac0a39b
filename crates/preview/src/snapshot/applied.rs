//! A config's spec once its file is applied. What someone has patched in beside the file stays.

use nsconfig_object::Metadata;
use serde_json::Value;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn applied_spec(stored: &Value, mut given: Value) -> Value {
    if let Some(earlier) = earlier_file(stored) {
        keep_additions(&mut given, &stored["spec"], &earlier["spec"]);
    }
    given
}

/// Whether the file drops something of a config that was never applied. Only replacing that does so.
pub fn needs_replacing(stored: &Value, given: &Value) -> bool {
    let mut applied = given.clone();
    keep_additions(&mut applied, &stored["spec"], &Value::Null);
    earlier_file(stored).is_none() && applied != *given
}

/// None for a config that was never applied, whose file is taken to replace it.
fn earlier_file(stored: &Value) -> Option<Value> {
    let applied = Metadata::of(stored).applied_fields();
    let by_server = Some(applied)
        .filter(|it| !it.is_empty())
        .map(|it| it.project(stored));
    let by_client =
        || serde_json::from_str(stored["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok();
    by_server
        .filter(|it| it["spec"].is_object())
        .or_else(by_client)
}

fn keep_additions(given: &mut Value, stored: &Value, earlier: &Value) {
    let (Value::Object(given), Value::Object(stored)) = (given, stored) else {
        return;
    };
    for (name, value) in stored {
        match given.get_mut(name) {
            Some(stated) => keep_additions(stated, value, &earlier[name]),
            None if earlier.get(name).is_none() => drop(given.insert(name.clone(), value.clone())),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_removes_only_what_an_earlier_file_stated() {
        let spec = json!({"wait": true, "suspend": true, "values": {"old": 1, "patched": 1}});
        let earlier = json!({"spec": {"wait": true, "values": {"old": 1}}});
        let fields = json!({"f:spec": {"f:wait": {}, "f:values": {"f:old": {}}}});
        let given = json!({"values": {"new": 1}});
        let merged = json!({"suspend": true, "values": {"new": 1, "patched": 1}});
        for (metadata, expected) in [
            (
                json!({"annotations": {LAST_APPLIED: earlier.to_string()}}),
                &merged,
            ),
            (
                json!({"managedFields": [{"manager": "argocd", "operation": "Apply", "fieldsV1": fields}]}),
                &merged,
            ),
            (json!({}), &given),
        ] {
            let stored = json!({"metadata": metadata, "spec": spec});
            assert_eq!(needs_replacing(&stored, &given), *expected == given);
            assert_eq!(applied_spec(&stored, given.clone()), *expected, "{stored}");
        }
    }
}
