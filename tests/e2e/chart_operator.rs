//! The operator, run with the arguments, environment and rights that the chart gives its pod.

use std::time::Duration;

use nsconfig_api::{ConfigKind, crd};
use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{
    Audit, AuditEntry, ControlPlane, Operator, Sandbox, consistently, eventually,
};
use serde_json::json;

const POD: &str = "$ID-system/nsconfig";
const SETTINGS: &str = "$ID-a/settings";

const CONFIG: &str = r#"
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata: {name: $ID}
spec:
  labelSelector: {matchLabels: {test: $ID}}
  templates:
  - objectTemplate: "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}"
"#;

/// Installs as a second installation does, and returns the record of its requests.
fn install_beside_others(s: &Sandbox, values: &str) -> Audit {
    let common = "
crds: {enabled: false}
admissionPolicy: {enabled: false}
configSelector: test=$ID
deletionGrace: 1s";
    let values = format!("{common}\n{values}");
    s.install_chart("$ID-system", &values, &[]).ok();
    let user = s.expand("system:serviceaccount:$ID-system:nsconfig");
    s.plane().audit().by(&user)
}

/// Uses every right that the operator needs: creation, repair with an event, and clean-up.
fn create_repair_and_remove(s: &Sandbox) {
    s.apply(CONFIG);
    s.wait_ready(NAMESPACE_CONFIG, "$ID");
    s.merge_patch(CONFIG_MAP, SETTINGS, json!({"data": {"a": "drift"}}));
    s.wait_until(CONFIG_MAP, SETTINGS, |map| map["data"]["a"] == "b");
    eventually("an event", || !s.list(EVENT, "$ID-a", "").is_empty());
    s.delete(NAMESPACE_CONFIG, "$ID");
    s.wait_gone(CONFIG_MAP, SETTINGS);
}

fn refused(audit: &Audit) -> Vec<AuditEntry> {
    let mut entries = audit.entries();
    entries.retain(|entry| entry.code == 403);
    entries
}

fn can(s: &Sandbox, action: &str) -> bool {
    let who = "--as=system:serviceaccount:$ID-system:nsconfig";
    let action: Vec<&str> = action.split(' ').collect();
    let answer = s.kubectl(&[&["auth", "can-i", who], &action[..]].concat());
    answer.stdout.starts_with("yes")
}

#[test]
fn install_upgrade_uninstall_and_reinstall_lose_nothing() {
    let s = Sandbox::on(ControlPlane::bare());
    s.install_chart("ops", "deletionGrace: 1s", &["--create-namespace"])
        .ok();
    let mut operator = Operator::of_deployment(&s, "ops/nsconfig").start();
    let container = &s.get(DEPLOYMENT, "ops/nsconfig")["spec"]["template"]["spec"]["containers"][0];
    for probe in ["livenessProbe", "readinessProbe"] {
        let path = container[probe]["httpGet"]["path"].as_str().unwrap();
        assert_eq!(operator.probe(path), Some(200));
    }
    s.namespace("$ID-a", &[]);
    s.apply(CONFIG);
    s.wait_ready(NAMESPACE_CONFIG, "$ID");
    let settings = s.get(CONFIG_MAP, SETTINGS);

    // As an older chart would have left it.
    let name = ConfigKind::Namespace.crd_name();
    let mut older = s.get(CRD, &name);
    older["metadata"]["managedFields"].take();
    older["spec"]["versions"][0]["additionalPrinterColumns"] = json!([]);
    s.apply_as("helm", &older.to_string());
    let upgraded = "{deletionGrace: 1s, replicas: 2, logFormat: json, retainKinds: [Secret]}";
    s.install_chart("ops", upgraded, &[]).ok();
    let ours = crd(ConfigKind::Namespace);
    assert_eq!(
        s.get(CRD, &name)["spec"]["versions"],
        ours["spec"]["versions"]
    );
    assert!(s.exists(("policy/v1", "PodDisruptionBudget"), "ops/nsconfig"));

    let mut successor = Operator::of_deployment(&s, "ops/nsconfig").start();
    assert!(operator.stop().success());
    s.namespace("$ID-b", &[]);
    s.wait_for(CONFIG_MAP, "$ID-b/settings");
    for line in successor.logs().lines() {
        serde_json::from_str::<serde_json::Value>(line).expect(line);
    }

    // The pod outlives its rights for a moment.
    s.helm(&["uninstall", "nsconfig", "-n", "ops"]).ok();
    assert!(!s.exists(DEPLOYMENT, "ops/nsconfig") && s.exists(CRD, &name));
    successor.stop();
    assert!(s.exists(NAMESPACE_CONFIG, "$ID"));

    s.install_chart("ops", "deletionGrace: 1s", &[]).ok();
    let _operator = Operator::of_deployment(&s, "ops/nsconfig").start();
    s.namespace("$ID-c", &[]);
    s.wait_for(CONFIG_MAP, "$ID-c/settings");
    consistently(Duration::from_secs(2), || {
        s.get(CONFIG_MAP, SETTINGS) == settings
    });
    s.delete(NAMESPACE_CONFIG, "$ID");
    s.wait_gone(CONFIG_MAP, SETTINGS);
}

#[test]
fn rules_for_the_rendered_kinds_are_enough() {
    let s = Sandbox::new();
    s.namespace("$ID-a", &[("tier", "dev")]);
    s.namespace("$ID-b", &[]);
    let audit = install_beside_others(
        &s,
        "
namespaceSelector: tier in (dev,test)
rbac:
  rules: [{apiGroups: [''], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}]",
    );
    let _operator = Operator::of_deployment(&s, POD).start();
    create_repair_and_remove(&s);
    assert_eq!(refused(&audit), []);
    let outside = s.expand("$ID-b");
    assert!(
        !audit
            .writes()
            .iter()
            .any(|write| write.namespace == outside)
    );
    assert!(can(&s, "delete configmaps -n $ID-b") && !can(&s, "get secrets -n $ID-a"));
}

#[test]
fn a_watch_list_needs_no_right_in_other_namespaces() {
    let s = Sandbox::new();
    s.namespace("$ID-a", &[]);
    s.namespace("$ID-b", &[]);
    let audit = install_beside_others(&s, "watchNamespaces: [$ID-a]");
    let _operator = Operator::of_deployment(&s, POD).start();
    create_repair_and_remove(&s);
    // It may ask for one watch across the cluster before it settles for one in each namespace.
    let mut refused = refused(&audit);
    refused.retain(|entry| entry.is_write() || !entry.namespace.is_empty());
    assert_eq!(refused, []);
    assert!(can(&s, "create secrets -n $ID-a") && !can(&s, "get configmaps -n $ID-b"));
}

#[test]
fn with_a_default_account_the_operator_itself_cannot_write() {
    let s = Sandbox::new();
    s.namespace("$ID-a", &[]);
    // The sandbox's account has every right.
    let audit = install_beside_others(&s, "defaultServiceAccount: $ID-system/operator");
    let _operator = Operator::of_deployment(&s, POD).start();
    create_repair_and_remove(&s);
    assert_eq!(refused(&audit), []);
    assert!(!can(&s, "create configmaps -n $ID-a"));
    assert!(can(
        &s,
        "impersonate serviceaccounts/operator -n $ID-system"
    ));
    assert!(!can(
        &s,
        "impersonate serviceaccounts/default -n $ID-system"
    ));
}
