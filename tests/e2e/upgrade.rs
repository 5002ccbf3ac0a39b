//! What earlier releases stored in a cluster opens whole.
//!
//! The cluster is filled from `upgrade-<release>.json`, which that release wrote. With `NSCONFIG_0_1_BIN` or
//! `NSCONFIG_0_2_BIN` set to its binary, that fills the cluster instead; `NSCONFIG_RECORD=1` then writes the file again.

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
    let namespaces = ["shop", "shop-tools", "openshift"].map(|name| (NAMESPACE, name));
    record(s, "upgrade-0.1.json", namespaces.into_iter().chain(OBJECTS));
}

/// Writes these objects and the operator's own to the file, where that is asked for.
fn record<'a>(s: &Sandbox, file: &str, objects: impl Iterator<Item = (Kind<'a>, &'a str)>) {
    if std::env::var_os("NSCONFIG_RECORD").is_none() {
        return;
    }
    let mut all = vec![s.get(NAMESPACE, "operator")];
    for (kind, label) in [
        (SECRET, "nsconfig.io/key"),
        (SECRET, "nsconfig.io/state"),
        (CONFIG_MAP, "nsconfig.io/record"),
    ] {
        for own in s.list(kind, "operator", label) {
            all.push(s.get(
                kind,
                &format!("operator/{}", own["metadata"]["name"].as_str().unwrap()),
            ));
        }
    }
    all.extend(objects.map(|(kind, name)| s.get(kind, name)));
    let lines = Vec::from_iter(all.iter().map(Value::to_string));
    let text = format!("[\n{}\n]\n", lines.join(",\n"));
    std::fs::write(repository().join("tests/e2e").join(file), text).unwrap();
}

fn fill_from_samples(s: &Sandbox, samples: &str) {
    for mut object in serde_json::from_str::<Vec<Value>>(samples).unwrap() {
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
    match std::env::var_os("NSCONFIG_0_1_BIN") {
        Some(binary) => fill_with_old_binary(&s, binary.as_ref()),
        None => fill_from_samples(&s, include_str!("upgrade-0.1.json")),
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

const MID_WAY: [(Kind, &str); 7] = [
    (NAMESPACE, "canary"),
    (NAMESPACE, "prod"),
    (NAMESPACE, "canary-argo"),
    (NAMESPACE, "prod-argo"),
    (CONFIG_MAP, "canary/settings"),
    (CONFIG_MAP, "prod/settings"),
    (ROLE_BINDING, "prod/viewers"),
];

/// An edit changes the ConfigMap, and has the binding made again.
fn staged(size: &str, role: &str) -> Config {
    let waves = json!([{"selector": {"matchLabels": {"canary": "on"}}}, {"size": "100%", "approval": true}]);
    let mut staged = config("staged")
        .with("labelSelector", json!({"matchLabels": {"staged": "on"}}))
        .with("rollout", json!({"waves": waves}))
        .labelled("test", "old");
    staged.name = "staged".into();
    staged
        .template(COMPANION)
        .template(&config_map("name: settings", &format!("size: {size}")))
        .template(&VIEWERS.replace("name: view}", &format!("name: {role}}}")))
        .policy("excludedPaths", json!([".subjects"]))
}

/// The canary has the edit, but its binding is deleted and not yet made again.
fn stop_old_binary_mid_way(s: &Sandbox, binary: &Path) {
    s.create(
        "{apiVersion: v1, kind: Namespace, metadata: {name: operator}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: canary, labels: {staged: 'on', canary: 'on'}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: prod, labels: {staged: 'on'}}}",
    );
    let mut old = operator(s).program(binary).start();
    staged("old", "view")
        .with("rollout", Value::Null)
        .enforce(s);
    nsconfig_testkit::eventually("the revision to be stored", || {
        !s.list(SECRET, "operator", "nsconfig.io/state").is_empty()
    });
    let change = json!({"metadata": {"finalizers": ["example.com/keep"]}, "subjects": [{"kind": "Group", "name": "successors"}]});
    s.merge_patch(ROLE_BINDING, "canary/viewers", change);
    staged("new", "edit").apply(s);
    s.wait_until(CONFIG_MAP, "canary/settings", |it| {
        it["data"]["size"] == "new"
    });
    s.wait_until(ROLE_BINDING, "canary/viewers", |it| {
        it["metadata"]["deletionTimestamp"].is_string()
    });
    old.kill();
    s.merge_patch(
        ROLE_BINDING,
        "canary/viewers",
        json!({"metadata": {"finalizers": null}}),
    );
    record(s, "upgrade-0.2.json", MID_WAY.into_iter());
}

#[test]
fn a_roll_out_and_a_recreation_that_release_0_2_began_are_finished() {
    let s = Sandbox::exclusive();
    match std::env::var_os("NSCONFIG_0_2_BIN") {
        Some(binary) => stop_old_binary_mid_way(&s, binary.as_ref()),
        None => fill_from_samples(&s, include_str!("upgrade-0.2.json")),
    }
    let before = MID_WAY.map(|(kind, name)| s.get(kind, name));
    let staged = staged("new", "edit");
    staged.apply(&s);
    let audit = s.audit();
    let mut new = operator(&s).start();
    let binding = s.wait_for(ROLE_BINDING, "canary/viewers");
    assert_eq!(
        (&binding["roleRef"]["name"], &binding["subjects"][0]["name"]),
        (&json!("edit"), &json!("successors"))
    );
    let waits = |status: &Value| status["rollout"]["waitingFor"] == "Approval";
    staged.status_when(&s, waits);
    new.restart();
    s.delete(CONFIG_MAP, "prod/settings");
    assert_eq!(
        s.wait_for(CONFIG_MAP, "prod/settings")["data"]["size"],
        "old"
    );
    for ((kind, name), before) in MID_WAY.iter().zip(&before) {
        assert!(
            *name == "prod/settings" || uid(&s.get(*kind, name)) == uid(before),
            "{name}"
        );
    }
    assert!(deletions(&s, &audit).is_empty());

    s.nsconfig(&["approve", "staged", "-noperator"]).ok();
    staged.ready(&s);
    assert_eq!(
        s.get(ROLE_BINDING, "prod/viewers")["roleRef"]["name"],
        "edit"
    );
    s.merge_patch(
        NAMESPACE,
        "canary",
        json!({"metadata": {"labels": {"staged": null}}}),
    );
    s.wait_gone(CONFIG_MAP, "canary/settings");
}
