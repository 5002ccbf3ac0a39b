//! Grants, written as roles and bindings.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_object::Name;
use serde_json::{Value, json};

const RBAC: &str = "rbac.authorization.k8s.io";

/// A ServiceAccount.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grantee {
    pub namespace: Name,
    pub name: Name,
}

/// One verb on one resource. An empty namespace or name means all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub grantee: Grantee,
    pub namespace: Name,
    pub group: Name,
    pub resource: Name,
    pub name: Name,
    pub verb: &'static str,
}

impl Grant {
    fn is_covered_in(&self, all: &BTreeSet<Self>) -> bool {
        let (namespace, name) = (self.namespace.as_str(), self.name.as_str());
        [("", name), (namespace, ""), ("", "")]
            .into_iter()
            .any(|(namespace, name)| {
                let wider = Self {
                    namespace: namespace.into(),
                    name: name.into(),
                    ..self.clone()
                };
                wider != *self && all.contains(&wider)
            })
    }
}

/// A role and its binding for each grantee and namespace.
pub fn roles(all: &BTreeSet<Grant>) -> Vec<Value> {
    let needed = Vec::from_iter(all.iter().filter(|grant| !grant.is_covered_in(all)));
    let places = needed.chunk_by(|a, b| (&a.grantee, &a.namespace) == (&b.grantee, &b.namespace));
    places.flat_map(role).collect()
}

fn role(grants: &[&Grant]) -> [Value; 2] {
    let Grant {
        grantee, namespace, ..
    } = grants[0];
    let name = format!("nsconfig:{}:{}", grantee.namespace, grantee.name);
    let (kind, metadata) = match namespace.as_str() {
        "" => ("ClusterRole", json!({"name": name})),
        _ => ("Role", json!({"name": name, "namespace": namespace})),
    };
    let api_version = format!("{RBAC}/v1");
    [
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules(grants)}),
        json!({
            "apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": grantee.name, "namespace": grantee.namespace}],
        }),
    ]
}

/// Names that have the same verbs share a rule, and then resources that have the same of both.
fn rules(grants: &[&Grant]) -> Vec<Value> {
    let mut names = BTreeMap::<_, Vec<&Name>>::new();
    for alike in
        grants.chunk_by(|a, b| (&a.group, &a.resource, &a.name) == (&b.group, &b.resource, &b.name))
    {
        let Grant {
            group,
            resource,
            name,
            ..
        } = alike[0];
        let verbs = Vec::from_iter(alike.iter().map(|grant| grant.verb));
        let listed = names
            .entry((group, resource, verbs, name.is_empty()))
            .or_default();
        listed.extend((!name.is_empty()).then_some(name));
    }
    let mut resources = BTreeMap::<_, Vec<&Name>>::new();
    for ((group, resource, verbs, _), names) in names {
        resources
            .entry((group, verbs, names))
            .or_default()
            .push(resource);
    }
    let rules = resources
        .into_iter()
        .map(|((group, verbs, names), resources)| {
            let mut rule = json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
            if !names.is_empty() {
                rule["resourceNames"] = json!(names);
            }
            rule
        });
    rules.collect()
}
