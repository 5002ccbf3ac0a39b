//! One spelling for values that the server treats alike. Equal spellings prove equal meanings;
//! where they differ, only the server can tell.

use serde_json::{Map, Value};

use super::defaults::{is_default, settle_dependent};
use super::quantity::parse_quantity;
use crate::names::Kind;

/// `body` is an object, or a part of one, from the top.
pub fn canonical(kind: &Kind, mut body: Value) -> Value {
    if kind.is_built_in() {
        respell(kind.name(), "", &mut body);
    } else if let Some(metadata) = body.get_mut("metadata") {
        respell(kind.name(), "metadata", metadata);
        if metadata.as_object().is_some_and(Map::is_empty) {
            body.as_object_mut().map(|fields| fields.remove("metadata"));
        }
    }
    body
}

fn respell(kind: &str, parent: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| respell(kind, parent, item)),
        Value::Object(fields) => {
            settle_dependent(kind, parent, fields);
            fields.retain(|name, value| {
                respell(kind, name, value);
                if is_quantity(parent, name) {
                    respell_quantity(value);
                }
                !is_default(parent, name, value)
            });
        }
        _ => {}
    }
}

/// Gives each quantity in `new` the spelling that it has in `old`, where the amount is the same.
pub fn keep_spelling(kind: &Kind, old: &Value, new: &mut Value) {
    fn within(parent: &str, old: &Value, new: &mut Value) {
        match new {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    within(parent, &old[index], item);
                }
            }
            Value::Object(fields) => {
                for (name, value) in fields {
                    let amount = amount_of(value).filter(|_| is_quantity(parent, name));
                    match amount.is_some() && amount == amount_of(&old[name]) {
                        true => *value = old[name].clone(),
                        false => within(name, &old[name], value),
                    }
                }
            }
            _ => {}
        }
    }
    if kind.is_built_in() {
        within("", old, new);
    }
}

fn is_quantity(parent: &str, name: &str) -> bool {
    matches!(
        (parent, name),
        ("hard" | "limits" | "requests" | "capacity" | "podFixed", _)
            | (
                "max" | "min" | "default" | "defaultRequest" | "maxLimitRequestRatio",
                _
            )
            | ("emptyDir", "sizeLimit")
            | ("resourceFieldRef", "divisor")
            | ("target", "value" | "averageValue")
    )
}

fn amount_of(value: &Value) -> Option<i128> {
    match value {
        Value::String(text) => parse_quantity(text),
        Value::Number(number) => parse_quantity(&number.to_string()),
        _ => None,
    }
}

fn respell_quantity(value: &mut Value) {
    if let Some(amount) = amount_of(value) {
        *value = if amount == 0 {
            "0".into()
        } else {
            format!("{amount}n").into()
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_alike(kind: &str, a: &str, b: &str) -> bool {
        let read = |text: &str| {
            let body = nsconfig_yaml::parse_documents(text).unwrap().remove(0);
            canonical(&kind.to_owned().into(), body)
        };
        read(a) == read(b)
    }

    #[test]
    fn what_the_server_stores_alike_is_alike() {
        let rows = [
            (
                "ResourceQuota",
                "spec: {hard: {pods: 4, cpu: 1000m} }",
                "spec: {hard: {pods: '4', cpu: '1'} }",
            ),
            (
                "NetworkPolicy.networking.k8s.io",
                "spec: {ingress: [], egress: [{ports: [{port: 53}]}]}",
                "spec: {podSelector: {}, egress: [{ports: [{port: 53, protocol: TCP}]}], policyTypes: [Ingress, Egress]}",
            ),
            (
                "LimitRange",
                "spec: {limits: [{type: Container, max: {cpu: 2} }]}",
                "spec: {limits: [{type: Container, max: {cpu: '2'}, default: {cpu: '2'}, defaultRequest: {cpu: '2'} }]}",
            ),
            (
                "RoleBinding.rbac.authorization.k8s.io",
                "subjects: [{kind: Group, name: a}]",
                "subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: a}]",
            ),
            (
                "Widget.example.com",
                "{metadata: {labels: {} }, spec: 1}",
                "spec: 1",
            ),
        ];
        for (kind, template, stored) in rows {
            assert!(are_alike(kind, template, stored), "{template}");
        }
    }

    #[test]
    fn what_means_something_else_differs() {
        let rows = [
            (
                "NetworkPolicy.networking.k8s.io",
                "spec: {ingress: [{}]}",
                "spec: {ingress: []}",
            ),
            (
                "NetworkPolicy.networking.k8s.io",
                "spec: {ingress: [{from: [{podSelector: {} }]}]}",
                "spec: {ingress: [{from: [{}]}]}",
            ),
            (
                "ServiceAccount",
                "automountServiceAccountToken: false",
                "{}",
            ),
            (
                "ResourceQuota",
                "spec: {hard: {pods: 0} }",
                "spec: {hard: {} }",
            ),
            (
                "ConfigMap",
                "data: {limits: 1000m, type: Opaque}",
                "data: {limits: '1'}",
            ),
            ("Widget.example.com", "spec: {paused: false}", "spec: {}"),
        ];
        for (kind, a, b) in rows {
            assert!(!are_alike(kind, a, b), "{a}");
        }
    }
}
