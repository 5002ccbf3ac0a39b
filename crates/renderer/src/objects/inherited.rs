//! Keeps a copy from inheriting what would make others delete it, or keep it from being deleted.

use serde_json::{Map, Value};

use super::parts::Part;

/// By these, Argo CD, Flux, Helm and `kubectl apply --prune` take an object for one of theirs.
const TRACKING_KEYS: [&str; 11] = [
    "applyset.kubernetes.io/part-of",
    "argocd.argoproj.io/installation-id",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
    "kubectl.kubernetes.io/last-applied-configuration",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
];
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Argo CD may track by it, but it is an ordinary label too.
pub(crate) const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

/// Drops what the template's own text does not state. Returns whether [`INSTANCE_LABEL`] is inherited.
pub(super) fn drop_inherited(
    metadata: &mut Map<String, Value>,
    part: Part,
    subject_uid: Option<&str>,
) -> bool {
    for name in ["labels", "annotations"] {
        if let Some(Value::Object(entries)) = metadata.get_mut(name) {
            let is_foreign =
                |key: &str| part.field(name).is_none_or(|map| map.has_foreign_key(key));
            entries.retain(|key, value| {
                let is_tracking =
                    TRACKING_KEYS.contains(&key.as_str()) || (key == MANAGED_BY && value == "Helm");
                !(is_tracking && is_foreign(key))
            });
        }
    }
    drop_items(metadata, part, "ownerReferences", |owner, part| {
        part.has_foreign_key("uid") && owner["uid"].as_str() != subject_uid
    });
    drop_items(metadata, part, "finalizers", |_, part| {
        part.is_foreign_text()
    });
    let has_instance = metadata
        .get("labels")
        .is_some_and(|labels| labels.get(INSTANCE_LABEL).is_some());
    has_instance
        && part
            .field("labels")
            .is_none_or(|labels| labels.has_foreign_key(INSTANCE_LABEL))
}

fn drop_items(
    metadata: &mut Map<String, Value>,
    part: Part,
    name: &str,
    is_inherited: impl Fn(&Value, Part) -> bool,
) {
    let Some(Value::Array(items)) = metadata.get_mut(name) else {
        return;
    };
    let count = items.len();
    let mut parts = part.field(name).into_iter().flat_map(Part::items);
    items.retain(|item| parts.next().is_some_and(|part| !is_inherited(item, part)));
    if items.is_empty() && count > 0 {
        metadata.remove(name);
    }
}
