//! OpenShift's kinds that are views of Kubernetes' own, and are written as those.
//!
//! An apply cannot create a Project, and a Project takes no label or annotation of ours. The legacy
//! authorization kinds cannot be watched. The conversions follow openshift-apiserver's.

use serde_json::{Map, Value, json};

use crate::names::group_of;

const RBAC: &str = "rbac.authorization.k8s.io";

pub fn to_kubernetes(object: &mut Value) {
    let group = group_of(object["apiVersion"].as_str().unwrap_or_default()).to_owned();
    let kind = object["kind"].as_str().unwrap_or_default().to_owned();
    let Value::Object(fields) = object else {
        return;
    };
    match (group.as_str(), kind.as_str()) {
        ("project.openshift.io", "Project" | "ProjectRequest") => return to_namespace(fields),
        ("authorization.openshift.io", "Role" | "ClusterRole") => to_role(fields),
        ("authorization.openshift.io", "RoleBinding" | "ClusterRoleBinding") => to_binding(fields),
        _ => return,
    }
    fields.insert("apiVersion".into(), format!("{RBAC}/v1").into());
}

fn to_namespace(project: &mut Map<String, Value>) {
    project.insert("apiVersion".into(), "v1".into());
    project.insert("kind".into(), "Namespace".into());
    for (field, annotation) in [
        ("displayName", "openshift.io/display-name"),
        ("description", "openshift.io/description"),
    ] {
        if let Some(text) = project.remove(field)
            && let Some(Value::Object(metadata)) = project.get_mut("metadata")
            && let annotations @ (Value::Null | Value::Object(_)) =
                metadata.entry("annotations").or_insert(Value::Null)
        {
            annotations[annotation] = text;
        }
    }
}

fn to_role(role: &mut Map<String, Value>) {
    let Some(Value::Array(rules)) = role.get_mut("rules") else {
        return;
    };
    // OpenShift ignores such a rule, and without its restrictions it would grant more.
    rules.retain(|rule| rule["attributeRestrictions"].is_null());
    let mut for_urls = Vec::new();
    for rule in rules.iter_mut().filter_map(Value::as_object_mut) {
        rule.remove("attributeRestrictions");
        if !has_items(rule.get("resources")) {
            continue;
        }
        if !has_items(rule.get("apiGroups")) {
            let allows_all =
                Value::Object(rule.clone()) == json!({"verbs": ["*"], "resources": ["*"]});
            rule.insert(
                "apiGroups".into(),
                json!([if allows_all { "*" } else { "" }]),
            );
        }
        if let Some(urls) = rule
            .remove("nonResourceURLs")
            .filter(|urls| has_items(Some(urls)))
        {
            for_urls.push(json!({"verbs": rule.get("verbs"), "nonResourceURLs": urls}));
        }
    }
    rules.extend(for_urls);
}

fn has_items(list: Option<&Value>) -> bool {
    list.and_then(Value::as_array)
        .is_some_and(|items| !items.is_empty())
}

fn to_binding(binding: &mut Map<String, Value>) {
    if let Some(role @ Value::Object(_)) = binding.get_mut("roleRef") {
        // Only the namespace tells a Role from a ClusterRole: OpenShift does not read the kind.
        let is_local = role["namespace"]
            .as_str()
            .is_some_and(|name| !name.is_empty());
        let kind = if is_local { "Role" } else { "ClusterRole" };
        *role = json!({"apiGroup": RBAC, "kind": kind, "name": role["name"]});
    }
    // These two older lists count instead of the subjects, wherever either is given.
    let [users, groups] =
        ["userNames", "groupNames"].map(|list| binding.remove(list).unwrap_or_default());
    if users.is_array() || groups.is_array() {
        let users = users.as_array().into_iter().flatten().map(user_subject);
        let groups = groups.as_array().into_iter().flatten();
        let groups = groups.map(|name| json!({"kind": "Group", "name": name}));
        binding.insert("subjects".into(), users.chain(groups).collect());
    }
    let subjects = binding.get_mut("subjects").and_then(Value::as_array_mut);
    for subject in subjects.into_iter().flatten() {
        let name = &subject["name"];
        *subject = match subject["kind"].as_str() {
            Some("User" | "SystemUser") => json!({"apiGroup": RBAC, "kind": "User", "name": name}),
            Some("Group" | "SystemGroup") => {
                json!({"apiGroup": RBAC, "kind": "Group", "name": name})
            }
            _ => json!({"kind": subject["kind"], "name": name, "namespace": subject["namespace"]}),
        };
    }
}

fn user_subject(name: &Value) -> Value {
    let account = name
        .as_str()
        .and_then(|name| name.strip_prefix("system:serviceaccount:"));
    match account.and_then(|account| account.split_once(':')) {
        Some((namespace, name)) => {
            json!({"kind": "ServiceAccount", "namespace": namespace, "name": name})
        }
        None => json!({"kind": "User", "name": name}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_view_becomes_the_object_behind_it() {
        let rows = [
            (
                "{apiVersion: project.openshift.io/v1, kind: ProjectRequest, metadata: {name: a}, displayName: A}",
                "{apiVersion: v1, kind: Namespace, metadata: {name: a, annotations: {openshift.io/display-name: A}}}",
            ),
            (
                "{apiVersion: authorization.openshift.io/v1, kind: Role, rules: [{resources: [pods], verbs: [get], attributeRestrictions: null}, {resources: [secrets], attributeRestrictions: {}}]}",
                "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}",
            ),
            (
                "{apiVersion: authorization.openshift.io/v1, kind: RoleBinding, roleRef: {name: r, namespace: a}, subjects: [{kind: SystemGroup, name: g}]}",
                "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}, subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: g}]}",
            ),
            (
                "{apiVersion: authorization.openshift.io/v1, kind: RoleBinding, roleRef: {name: r}, userNames: ['system:serviceaccount:a:b'], subjects: [{kind: User, name: ignored}]}",
                "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: r}, subjects: [{kind: ServiceAccount, namespace: a, name: b}]}",
            ),
            (
                "{apiVersion: config.openshift.io/v1, kind: Project}",
                "{apiVersion: config.openshift.io/v1, kind: Project}",
            ),
        ];
        let read = |text| nsconfig_yaml::parse_documents(text).unwrap().remove(0);
        for (view, expected) in rows {
            let mut object = read(view);
            to_kubernetes(&mut object);
            assert_eq!(object, read(expected));
        }
    }
}
