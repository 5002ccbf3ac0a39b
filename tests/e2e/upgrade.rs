//! What version 0.1.0 stored in a cluster opens whole.
//!
//! The cluster is filled from `upgrade.json`, which that version wrote. With `NSCONFIG_OLD_BIN` set to
//! its binary, that fills the cluster instead; `NSCONFIG_RECORD=1` then writes the file again.

use std::path::Path;

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Operator, Sandbox, repository};
use serde_json::{Value, json};

use crate::support::*;

const BEFORE: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: operator}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {old: 'on'}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop-tools}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: openshift, labels: {all: 'on'}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, data: {size: huge}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r, namespace: shop}, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}";

const OBJECTS: [(Kind, &str); 8] = [
    (NAMESPACE, "shop-argo"),
    (CONFIG_MAP, "shop/settings"),
    (ROLE, "shop/r"),
    (SECRET, "shop/s"),
    (NETWORK_POLICY, "shop-argo/deny-all"),
    (ROLE_BINDING, "shop-tools/viewers"),
    (CONFIG_MAP, "shop/dropped"),
    (CONFIG_MAP, "openshift/settings"),
];

fn old_config() -> Config {
    let mut old = config("old")
        .with("labelSelector", json!({"matchLabels": {"old": "on"}}))
        .labelled("test", "old");
    old.name = "old".into();
    old.template(COMPANION)
        .policy("deletionPolicy", "Delete")
        .template(SETTINGS)
        .template("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [{apiGroups: [''], resources: [services], verbs: [get]}]}")
        .template("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: '1'} }")
        .template(&DENY_ALL.replace("name: deny-all", "name: deny-all, namespace: '{{ .Name }}-argo'"))
        .template(&VIEWERS.replace("name: viewers", "name: viewers, namespace: '{{ .Name }}-tools'"))
}

/// It selects a namespace that is now a system namespace.
fn config_for_all() -> Config {
    let mut all = config("all")
        .with("labelSelector", json!({"matchLabels": {"all": "on"}}))
        .labelled("test", "old");
    all.name = "all".into();
    all.template(SETTINGS)
}

fn operator(s: &Sandbox) -> Operator {
    s.operator()
        .without("--config-selector")
        .flag("--namespace", "operator")
}

fn fill_with_old_binary(s: &Sandbox, binary: &Path) {
    s.create(BEFORE);
    let mut old = operator(s).program(binary).start();
    old_config()
        .template(&config_map("name: dropped", ""))
        .enforce(s);
    config_for_all().enforce(s);
    old.stop();
    if std::env::var_os("NSCONFIG_RECORD").is_none() {
        return;
    }
    let mut objects = Vec::from_iter(
        ["operator", "shop", "shop-tools", "openshift"].map(|name| s.get(NAMESPACE, name)),
    );
    objects.extend(OBJECTS.map(|(kind, name)| s.get(kind, name)));
    for record in s.list(CONFIG_MAP, "operator", "nsconfig.io/record") {
        objects.push(s.get(
            CONFIG_MAP,
            &format!("operator/{}", record["metadata"]["name"].as_str().unwrap()),
        ));
    }
    let lines = Vec::from_iter(objects.iter().map(Value::to_string));
    std::fs::write(
        repository().join("tests/e2e/upgrade.json"),
        format!("[\n{}\n]\n", lines.join(",\n")),
    )
    .unwrap();
}

fn fill_from_samples(s: &Sandbox) {
    for mut object in serde_json::from_str::<Vec<Value>>(include_str!("upgrade.json")).unwrap() {
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|name, _| name != "uid" && name != "resourceVersion");
        let managers = metadata.remove("managedFields");
        let stored = s.create(&object.to_string());
        let text = |pointer| {
            stored
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let name = format!("{}/{}", text("/metadata/namespace"), text("/metadata/name"));
        s.merge_patch(
            (text("/apiVersion"), text("/kind")),
            &name,
            json!({"metadata": {"managedFields": managers}}),
        );
    }
}

#[test]
fn marks_of_format_1_are_signed_in_place_and_believed_only_once() {
    let s = Sandbox::exclusive();
    match std::env::var_os("NSCONFIG_OLD_BIN") {
        Some(binary) => fill_with_old_binary(&s, binary.as_ref()),
        None => fill_from_samples(&s),
    }
    let before = OBJECTS.map(|(kind, name)| s.get(kind, name));
    let old = old_config();
    old.apply(&s);
    config_for_all().apply(&s);
    let audit = s.audit();
    let mut new = operator(&s).start();
    s.wait_gone(CONFIG_MAP, "shop/dropped");
    s.wait_until(CONFIG_MAP, "openshift/settings", |object| {
        roles(object) == ["Retained"]
    });
    old.ready(&s);
    for ((kind, name), before) in OBJECTS.iter().zip(&before).take(6) {
        let after = s.wait_until(*kind, name, |object| {
            object["metadata"]["annotations"]
                .to_string()
                .contains("mac")
        });
        assert_eq!(
            (uid(&after), roles(&after)),
            (uid(before), roles(before)),
            "{name}"
        );
    }
    assert_eq!(deletions(&s, &audit), ["configmaps shop/dropped"]);

    new.stop();
    let marks = &before[6]["metadata"];
    let copy = json!({"name": "dropped", "namespace": "shop", "labels": marks["labels"], "annotations": marks["annotations"]});
    s.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": copy}).to_string());
    s.merge_patch(
        NAMESPACE,
        "shop",
        json!({"metadata": {"labels": {"old": null}}}),
    );
    new.restart();
    for (kind, name) in &OBJECTS[3..6] {
        s.wait_gone(*kind, name);
    }
    s.wait_until(NAMESPACE, "shop-argo", |namespace| {
        namespace["status"]["phase"] == "Terminating"
    });
    let withdrawn = |kind, name| s.wait_until(kind, name, |object| roles(object).is_empty());
    assert_eq!(
        withdrawn(CONFIG_MAP, "shop/settings")["data"]["size"],
        "huge"
    );
    assert_eq!(
        withdrawn(ROLE, "shop/r")["rules"][0]["resources"][0],
        "pods"
    );
    assert!(s.exists(CONFIG_MAP, "shop/dropped"));
}
