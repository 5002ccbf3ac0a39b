//! `targetNamespace.override`: references follow the objects that were moved.

use std::collections::BTreeSet;

use nsconfig_api::is_system_namespace;
use serde_json::Value;

use crate::placement::references;

/// The objects that name a namespace of their own, by namespace, kind and name.
#[derive(Clone, Default)]
pub(crate) struct Moved {
    objects: BTreeSet<[String; 3]>,
    namespaces: BTreeSet<String>,
}

impl Moved {
    pub(crate) fn note(&mut self, object: &Value) {
        let metadata = &object["metadata"];
        let fields = [&metadata["namespace"], &object["kind"], &metadata["name"]];
        if let [Some(namespace), Some(kind), Some(name)] = fields.map(Value::as_str)
            && !namespace.is_empty()
        {
            self.objects
                .insert([namespace, kind, name].map(str::to_owned));
            self.namespaces.insert(namespace.to_owned());
        }
    }

    /// A bundle that has an object in `kube-system` does not own the rest of it.
    fn left(&self, namespace: &str) -> bool {
        self.namespaces.contains(namespace)
            && (namespace == "default" || !is_system_namespace(namespace))
    }

    fn holds(&self, namespace: &str, kind: &str, name: &str) -> bool {
        self.left(namespace)
            || self
                .objects
                .contains(&[namespace, kind, name].map(str::to_owned))
    }

    /// Returns whether the object is a Namespace that was left, and now stands for the target.
    pub(crate) fn redirect(&self, object: &mut Value, target: &str) -> bool {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if object["kind"] == "Namespace" && self.left(&text(&object["metadata"]["name"])) {
            object["metadata"]["name"] = target.into();
            return true;
        }
        for reference in references(object)
            .into_iter()
            .filter(|reference| reference.is_object())
        {
            let name = text(&reference["name"]);
            match reference["kind"].as_str().unwrap_or("Service") {
                "User" | "Group" => {
                    if let Some(name) = self.account_name(&name, target) {
                        reference["name"] = name.into();
                    }
                }
                kind if self.holds(&text(&reference["namespace"]), kind, &name) => {
                    reference["namespace"] = target.into();
                }
                _ => {}
            }
        }
        false
    }

    /// The user name of a ServiceAccount, or the group of all in a namespace, once they have moved.
    fn account_name(&self, name: &str, target: &str) -> Option<String> {
        if let Some(namespace) = name.strip_prefix("system:serviceaccounts:") {
            return self
                .left(namespace)
                .then(|| format!("system:serviceaccounts:{target}"));
        }
        let (namespace, account) = name
            .strip_prefix("system:serviceaccount:")?
            .split_once(':')?;
        self.holds(namespace, "ServiceAccount", account)
            .then(|| format!("system:serviceaccount:{target}:{account}"))
    }
}
