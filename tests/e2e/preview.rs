//! `nsconfig diff` on what a pull request holds besides an edited config.

use nsconfig_testkit::Sandbox;
use serde_json::{Value, json};

use crate::diff::{assert_comes_true, diff, items, predicted, report};
use crate::support::*;

fn report_on_files(s: &Sandbox, files: &str, flags: &[&str]) -> Value {
    let arguments = [
        &["diff", "--config-selector=test=$ID", "-f-", "-ojson"],
        flags,
    ]
    .concat();
    let output = s.account().nsconfig_with_input(&arguments, files);
    assert_eq!(output.code, Some(1), "{output:?}");
    serde_json::from_str(&output.stdout.replace(s.id(), "$ID")).unwrap()
}

#[test]
fn tenants_and_sources_in_the_files_are_laid_over_the_cluster() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["copy"]);
    let source = |text: &str| config_map("name: ca, namespace: $ID-system", &format!("ca: {text}"));
    s.apply(&source("old"));
    let data = r#"ca: '{{ (lookup "v1" "ConfigMap" "$ID-system" "ca").data.ca }}'"#;
    config("copy")
        .template(&config_map("name: ca", data))
        .enforce(&s);

    let rotation = report_on_files(&s, &source("new"), &[]);
    assert_eq!(
        rotation["changes"][0]["fields"],
        json!([{"path": ".data.ca", "before": "old", "after": "new"}])
    );
    assert_comes_true(&s, &rotation, || drop(s.apply(&source("new"))));

    let tenants = "{apiVersion: v1, kind: Namespace, metadata: {name: $ID-shop, labels: {test: $ID, copy: 'off'}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: $ID-blog, labels: {test: $ID, copy: 'on'}}}";
    assert_eq!(
        json!(predicted(&report_on_files(&s, tenants, &[]))),
        json!({"ConfigMap $ID-blog/ca": "create", "ConfigMap $ID-shop/ca": "delete"})
    );
}

#[test]
fn prune_shows_the_loss_of_a_config_and_what_the_default_budget_would_hold() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    (0..12).for_each(|index| drop(tenant(&s, &format!("n{index}"), &["kept", "lost"])));
    let kept = config("kept").template(SETTINGS);
    kept.enforce(&s);
    config("lost").template(DENY_ALL).enforce(&s);
    report(&s, &[&kept], &[], 0);
    assert_eq!(
        report(&s, &[&kept], &["--prune"], 1)["summary"]["deleted"],
        12
    );

    let misspelt = kept.with("labelSelector", json!({"matchLabels": {"kpet": "on"}}));
    let warnings = report(&s, &[&misspelt], &[], 1)["warnings"].to_string();
    assert!(
        warnings.contains("12 deletions would be held"),
        "{warnings}"
    );
}

#[test]
fn it_tells_which_wave_gets_what() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "canary", &["a", "canary"]);
    tenant(&s, "prod", &["a"]);
    config("a").template(&quota(4)).enforce(&s);
    let waves = json!([{"selector": {"matchLabels": {"canary": "on"}}}, {"size": "100%", "approval": true}]);
    let staged = config("a")
        .template(&quota(8))
        .with("rollout", json!({"waves": waves}));
    let text = diff(&s, &[&staged], &[]).stdout.replace(s.id(), "$ID");
    for line in [
        "wave 1: 1 change (0 deletions) for 1 subject: $ID-canary",
        "wave 2, after approval: 1 change (0 deletions) for 1 subject: $ID-prod",
    ] {
        assert!(text.contains(line), "{text}");
    }
}

#[test]
fn one_rejection_among_many_is_found_and_the_gravest_change_comes_first() {
    let s = Sandbox::new();
    for index in 0..30 {
        let memory = if index == 27 { "8GB" } else { "8Gi" };
        s.namespace(
            &format!("$ID-n{index:02}"),
            &[("a", "on"), ("memory", memory)],
        );
    }
    let memory = quota(0).replace("pods: 0", "memory: '{{ .Labels.memory }}'");
    let a = config("a")
        .template(SETTINGS)
        .template(&memory)
        .template(VIEWERS);
    let report = report(&s, &[&a], &[], 2);
    let failed =
        Vec::from_iter(items(&report["failures"][0]["objects"]).map(|object| &object["namespace"]));
    assert_eq!(failed, ["$ID-n27"]);
    assert_eq!(report["changes"][0]["objects"][0]["kind"], "RoleBinding");
}

#[test]
fn a_secret_stays_hidden_through_a_chain_of_copies() {
    let s = Sandbox::new();
    tenant(&s, "shop", &["a"]);
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: source, namespace: $ID-shop}, stringData: {pin: hunter2}}");
    let first = r#"pin: '{{ (lookup "v1" "Secret" .Name "source").data.pin | b64dec }}'"#;
    let second = r#"pin: '{{ dig "data" "pin" "none" (lookup "v1" "ConfigMap" .Name "first") }}'"#;
    let a = config("a")
        .template(&config_map("name: first", first))
        .template(&config_map("name: second", second));
    let report = report(&s, &[&a], &[], 1);
    assert_eq!(report["summary"]["created"], 2);
    assert!(!report.to_string().contains("hunter2"), "{report}");
}
