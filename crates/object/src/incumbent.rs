//! Freeing a config from namespace-configuration-operator.

use serde_json::{Value, json};

use crate::fields::{FieldSet, field};
use crate::marks::Metadata;

/// The incumbent's field manager, which is named after its binary.
const MANAGER: &str = "manager";
const EMPTY_SELECTORS: [&str; 3] = [
    "labelSelector",
    "annotationSelector",
    "identityExtraFieldSelector",
];
pub const ADOPTION_MANAGER: &str = "nsconfig-adopt";
const ADOPTED: &str = "nsconfig.io/adopted";

/// Whether the incumbent, or another controller of the same make, wrote to the object.
pub fn has_incumbents_fields(metadata: &Metadata) -> bool {
    let mut entries = metadata.managed_fields.iter();
    entries.any(|entry| entry.manager == MANAGER && !entry.is_apply() && !entry.is_status())
}

/// The merge patch that takes `finalizers` and the incumbent's hold on fields off a config.
/// None where it has neither.
pub fn freeing_patch(config: &Value, finalizers: &[&str]) -> Option<Value> {
    let metadata = Metadata::of(config);
    let all = config["metadata"]["finalizers"].as_array();
    let (dropped, kept): (Vec<&Value>, Vec<&Value>) = (all.into_iter().flatten())
        .partition(|finalizer| finalizers.iter().any(|name| *finalizer == name));
    if dropped.is_empty() && !has_incumbents_fields(&metadata) {
        return None;
    }
    let mut managers = metadata.managed_fields;
    managers.retain(|entry| entry.manager != MANAGER || entry.is_apply());
    let mut patch = json!({"metadata": {"resourceVersion": metadata.resource_version, "finalizers": kept, "managedFields": managers}});
    // On an object with no manager at all, the server gives every field to a made-up one at the next apply.
    if managers.iter().all(|entry| entry.is_status()) {
        let fields = json!({"f:metadata": {"f:annotations": {field(ADOPTED): {}}}});
        patch["metadata"]["annotations"] = json!({ADOPTED: "true"});
        patch["metadata"]["managedFields"] = json!([{
            "manager": ADOPTION_MANAGER, "operation": "Update", "apiVersion": config["apiVersion"], "fieldsType": "FieldsV1", "fieldsV1": fields,
        }]);
    }
    // No apply would ever remove these. Beside a targetNamespace they decide whether it is a bundle.
    let held = FieldSet::union(managers.iter().map(|entry| &entry.fields));
    for name in EMPTY_SELECTORS {
        if config["spec"][name] == json!({})
            && config["spec"]["targetNamespace"].is_null()
            && held.at(&[field("spec"), field(name)]).is_none()
        {
            patch["spec"][name] = Value::Null;
        }
    }
    Some(patch)
}
