//! The chart's objects in the form that OLM takes.

use anyhow::{Context, Result, bail};
use nsconfig_api::ConfigKind;
use serde_json::{Value, json};

use super::{VERSION, versioned_name};
use crate::rendered::{NAME, OLDEST_KUBERNETES, is_admission_policy, kind};

const LISTING: &str = include_str!("listing.yaml");
const EXAMPLES: &str = include_str!("examples.yaml");

/// The ClusterServiceVersion, and the objects that OLM installs beside it.
pub fn from_chart(objects: Vec<Value>, image: Option<&str>) -> Result<Vec<Value>> {
    let mut csv = nsconfig_yaml::parse_first(LISTING)?;
    let (mut cluster_rights, mut own_rights) = (Vec::new(), Vec::new());
    let (mut deployment, mut manifests) = (None, Vec::new());
    for mut object in objects.iter().cloned() {
        // The Subscription chooses the namespace.
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("namespace");
        }
        match (kind(&object), bound_account(&object, &objects)) {
            ("ClusterRole", Some(account)) => cluster_rights.push(permission(account, &object)),
            ("Role", Some(account)) => own_rights.push(permission(account, &object)),
            ("Deployment", _) => deployment = Some(object),
            ("CustomResourceDefinition" | "ClusterRole" | "Service", _) => manifests.push(object),
            // OLM makes these from the permissions.
            ("ServiceAccount" | "ClusterRoleBinding" | "RoleBinding", _) => {}
            // A bundle cannot hold these, so the operator installs them.
            _ if is_admission_policy(&object) => {}
            (other, _) => bail!("the chart's {other} has no place in the bundle"),
        }
    }

    let mut deployment = deployment.context("the chart has no Deployment")?;
    let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
    let arguments = container["args"].as_array_mut().context("no arguments")?;
    arguments.push("--install-admission-policies".into());
    if let Some(image) = image {
        container["image"] = image.into();
    }
    let image = container["image"].clone();

    csv["metadata"]["name"] = versioned_name().into();
    let annotations = &mut csv["metadata"]["annotations"];
    annotations["containerImage"] = image.clone();
    annotations["operatorframework.io/suggested-namespace"] = NAME.into();
    let examples = Value::from(nsconfig_yaml::parse_documents(EXAMPLES)?);
    annotations["alm-examples"] = examples.to_string().into();
    let spec = &mut csv["spec"];
    spec["version"] = VERSION.into();
    spec["minKubeVersion"] = OLDEST_KUBERNETES.into();
    spec["relatedImages"] = json!([{"name": NAME, "image": image}]);
    spec["customresourcedefinitions"] = json!({"owned": ConfigKind::ALL.map(owned)});
    spec["install"] = json!({"strategy": "deployment", "spec": {
        "clusterPermissions": cluster_rights,
        "permissions": own_rights,
        "deployments": [{
            "name": deployment["metadata"]["name"],
            "label": deployment["metadata"]["labels"],
            "spec": deployment["spec"],
        }],
    }});
    manifests.insert(0, csv);
    Ok(manifests)
}

/// The account that a role is bound to. The roles for people have none.
fn bound_account<'a>(role: &Value, objects: &'a [Value]) -> Option<&'a Value> {
    let binding = objects.iter().find(|binding| {
        let bound = &binding["roleRef"];
        bound["kind"] == role["kind"] && bound["name"] == role["metadata"]["name"]
    });
    Some(&binding?["subjects"][0]["name"])
}

fn permission(account: &Value, role: &Value) -> Value {
    json!({"serviceAccountName": account, "rules": role["rules"]})
}

fn owned(kind: ConfigKind) -> Value {
    let crd = nsconfig_api::crd(kind);
    json!({
        "name": kind.crd_name(),
        "kind": kind.name(),
        "displayName": kind.name(),
        "version": nsconfig_api::VERSION,
        "description": crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"],
    })
}
