//! Gives each object, and the references in it, the namespace that the template left out.

use serde_json::{Map, Value};

use crate::Diagnostic;
use crate::names::{group_of, is_namespace_name};
use crate::output::Origin;

pub(crate) const TARGET_FIELD: &str = "spec.targetNamespace.name";
const NAMESPACE_RULE: &str =
    "a namespace's name is up to 63 lowercase letters, digits and inner hyphens";

/// Where one subject's objects go.
pub(crate) enum Home {
    Namespace {
        name: String,
        origin: Origin,
        is_secret: bool,
    },
    /// With a hint at the cure.
    Nowhere(&'static str),
    Failed(Diagnostic),
}

impl Home {
    pub(crate) fn at(name: &str, origin: Origin) -> Self {
        Self::Namespace {
            name: name.to_owned(),
            origin,
            is_secret: false,
        }
    }

    /// `what` needs it.
    pub(crate) fn name(&self, field: &str, what: &str) -> Result<&str, Diagnostic> {
        match self {
            Self::Namespace { name, .. } => Ok(name),
            Self::Nowhere(hint) => {
                Err(Diagnostic::new(field, format!("{what} names no namespace")).with_hint(*hint))
            }
            Self::Failed(cause) => Err(cause.blocking(field)),
        }
    }

    fn fill(
        &self,
        field: &str,
        holder: &mut Map<String, Value>,
        what: &str,
    ) -> Result<(), Diagnostic> {
        if holder
            .get("namespace")
            .is_some_and(|name| !name.is_null() && name != "")
        {
            return Ok(());
        }
        holder.insert("namespace".to_owned(), self.name(field, what)?.into());
        Ok(())
    }
}

pub(crate) fn check_target(name: &str) -> Result<(), Diagnostic> {
    if is_namespace_name(name) {
        return Ok(());
    }
    Err(
        Diagnostic::new(TARGET_FIELD, "the result is not a namespace's name")
            .with_detail(format!("{name:?} is not a namespace's name"))
            .with_hint(NAMESPACE_RULE),
    )
}

pub(crate) fn place(
    field: &str,
    object: &mut Value,
    namespaced: bool,
    home: &Home,
) -> Result<(), Diagnostic> {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        if namespaced {
            home.fill(field, metadata, "a namespaced object")?;
            check_namespace(field, &metadata["namespace"])?;
        } else {
            metadata.remove("namespace");
        }
    }
    if !namespaced {
        let is_binding = object["kind"] == "ClusterRoleBinding";
        for reference in references(object)
            .into_iter()
            .filter(|reference| !is_binding || reference["kind"] == "ServiceAccount")
            .filter_map(Value::as_object_mut)
        {
            home.fill(
                field,
                reference,
                "a reference to a ServiceAccount or Service",
            )?;
        }
    }
    Ok(())
}

fn check_namespace(field: &str, namespace: &Value) -> Result<(), Diagnostic> {
    if namespace.as_str().is_some_and(is_namespace_name) {
        return Ok(());
    }
    Err(
        Diagnostic::new(field, "metadata.namespace is not a namespace's name")
            .with_detail(format!(
                "metadata.namespace is {namespace}, which is not a namespace's name"
            ))
            .with_hint(NAMESPACE_RULE),
    )
}

/// The subjects of a binding, and the Services that an object points at.
pub(crate) fn references(object: &mut Value) -> Vec<&mut Value> {
    fn items<'a>(
        object: &'a mut Value,
        list: &str,
    ) -> impl Iterator<Item = &'a mut Value> + use<'a> {
        object
            .get_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
    }
    let group = group_of(object["apiVersion"].as_str().unwrap_or_default());
    match (group, object["kind"].as_str().unwrap_or_default()) {
        (
            "rbac.authorization.k8s.io" | "authorization.openshift.io",
            "ClusterRoleBinding" | "RoleBinding",
        ) => items(object, "subjects").collect(),
        (
            "admissionregistration.k8s.io",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        ) => items(object, "webhooks")
            .filter_map(|webhook| webhook.pointer_mut("/clientConfig/service"))
            .collect(),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            Vec::from_iter(object.pointer_mut("/spec/conversion/webhook/clientConfig/service"))
        }
        ("apiregistration.k8s.io", "APIService") => {
            Vec::from_iter(object.pointer_mut("/spec/service"))
        }
        _ => Vec::new(),
    }
}
