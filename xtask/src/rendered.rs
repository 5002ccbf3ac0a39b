//! The chart's objects at its default values, for the installs that do without Helm.

use std::process::Command;

use anyhow::Result;
use nsconfig_testkit::{chart, try_program};
use serde_json::Value;

use crate::shell;

/// The release's name and its namespace.
pub const NAME: &str = "nsconfig";
/// The first with admission policies.
pub const OLDEST_KUBERNETES: &str = "1.30.0";

pub fn objects() -> Result<Vec<Value>> {
    let mut helm = Command::new(try_program("helm")?);
    helm.env_clear().env("KUBECONFIG", "/dev/null");
    helm.args(["template", NAME, &chart(), "--namespace", NAME]);
    let text = shell::output(helm.args(["--kube-version", OLDEST_KUBERNETES]))?;
    let mut objects = nsconfig_yaml::parse_documents(&text)?;
    objects.retain(Value::is_object);
    for object in &mut objects {
        for place in ["/metadata/labels", "/spec/template/metadata/labels"] {
            if let Some(Value::Object(labels)) = object.pointer_mut(place) {
                labels.remove("app.kubernetes.io/managed-by");
            }
        }
    }
    Ok(objects)
}

pub fn kind(object: &Value) -> &str {
    object["kind"].as_str().unwrap_or_default()
}

pub fn is_admission_policy(object: &Value) -> bool {
    kind(object).starts_with("ValidatingAdmissionPolicy")
}
