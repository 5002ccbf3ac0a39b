//! The files of `deploy/`, for `kubectl apply -k`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::rendered::{NAME, is_admission_policy, kind};

/// Each file's path, and its documents.
pub fn files(objects: &[Value]) -> Vec<(String, Vec<Value>)> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAME}});
    let mut files = BTreeMap::<&str, Vec<Value>>::new();
    for object in [&namespace].into_iter().chain(objects).cloned() {
        let (file, object) = match kind(&object) {
            "Namespace" => ("namespace.yaml", never_pruned(object)),
            "CustomResourceDefinition" => ("crds.yaml", never_pruned(object)),
            _ if is_admission_policy(&object) => ("admission-policies.yaml", object),
            kind if kind.contains("Role") => ("rbac.yaml", object),
            _ => ("operator.yaml", object),
        };
        files.entry(file).or_default().push(object);
    }
    let kustomization = json!({
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": Vec::from_iter(files.keys()),
    });
    files.insert("kustomization.yaml", vec![kustomization]);
    let in_folder = |(file, documents)| (format!("deploy/{file}"), documents);
    files.into_iter().map(in_folder).collect()
}

/// The configs would go with their CRDs, and the operator's key and records with its namespace.
fn never_pruned(mut object: Value) -> Value {
    let annotations = &mut object["metadata"]["annotations"];
    annotations["argocd.argoproj.io/sync-options"] = "Prune=false,Delete=false".into();
    annotations["kustomize.toolkit.fluxcd.io/prune"] = "disabled".into();
    object
}
