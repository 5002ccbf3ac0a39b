//! The examples of authoring and the recipes, applied as they are written.

use std::process::Command;

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{ControlPlane, Sandbox, eventually, example, repository};
use serde_json::{Value, json};

use crate::examples::{apply_until_ready, start};

#[test]
fn teams() {
    let (s, _operator) = start();
    for object in nsconfig_yaml::parse_documents(&example("teams.yaml")).unwrap() {
        s.apply(&object.to_string());
    }
    let role = |stage| {
        s.wait_for(ROLE_BINDING, &format!("payments-{stage}/developers"))["roleRef"]["name"].take()
    };
    assert_eq!(["dev", "stage", "prod"].map(role), ["edit", "edit", "view"]);
    s.wait_ready(RESOURCE_CONFIG, "teams");
}

#[test]
fn values() {
    let (s, _operator) = start();
    s.namespace("vip-$ID", &[]);
    s.namespace("$ID", &[("example.com/size", "large")]);
    apply_until_ready(&s, "values.yaml");
    assert_eq!(
        s.get(CONFIG_MAP, "$ID/endpoints")["data"]["web"],
        s.expand("https://$ID.apps.example.com")
    );
    assert_eq!(
        s.get(CONFIG_MAP, "vip-$ID/alert-text")["data"]["summary"],
        "{{ $labels.pod }} is down"
    );
    assert!(!s.exists(CONFIG_MAP, "infra/endpoints"));
}

#[test]
fn app_project() {
    const PROJECT: Kind = ("argoproj.io/v1alpha1", "AppProject");
    let (s, _operator) = start();
    s.serve_stand_in(PROJECT, "Namespaced");
    apply_until_ready(&s, "app-project.yaml");
    s.namespace("$ID", &[("example.com/team", "new")]);
    s.wait_until(PROJECT, "infra/teams", |project| {
        let destinations = project["spec"]["destinations"].to_string();
        destinations.contains(r#""shop""#) && destinations.contains(s.id())
    });
}

#[test]
fn password() {
    let (s, _operator) = start();
    apply_until_ready(&s, "password.yaml");
    s.wait_for(SECRET, "shop/database-url");
    let read = |name: &str, key: &str| {
        let template = format!("-ogo-template={{{{ .data.{key} | base64decode }}}}");
        s.kubectl(&["get", "secret", name, "-nshop", &template])
            .ok()
    };
    let password = read("database", "password");
    assert_eq!(password.len(), 24);
    assert_eq!(
        read("database-url", "url"),
        format!("postgres://shop:{password}@db.example.com/shop")
    );
}

#[test]
fn namespace_override() {
    let (s, _operator) = start();
    apply_until_ready(&s, "override.yaml");
    assert!(s.exists(SERVICE_ACCOUNT, "monitoring/exporter"));
    assert_eq!(
        s.get(CLUSTER_ROLE_BINDING, "exporter")["subjects"][0]["namespace"],
        "monitoring"
    );
}

#[test]
fn helm_chart() {
    const RELEASE: Kind = ("helm.toolkit.fluxcd.io/v2", "HelmRelease");
    let (s, _operator) = start();
    s.serve_stand_in(RELEASE, "Namespaced");
    s.apply(&example("recipes/helm-chart.yaml"));
    assert_eq!(
        s.wait_for(RELEASE, "shop/gateway")["spec"]["values"]["host"],
        "shop.apps.example.com"
    );
    let is_ready = || {
        nsconfig_testkit::condition(&s.get(NAMESPACE_CONFIG, "helm-chart"), "Ready")["status"]
            == "True"
    };
    assert!(!is_ready());
    eventually("the config to be as ready as its releases", || {
        for release in s.list(RELEASE, "", "") {
            let name = format!(
                "{}/gateway",
                release["metadata"]["namespace"].as_str().unwrap()
            );
            s.merge_patch(
                RELEASE,
                &name,
                json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
            );
        }
        is_ready()
    });
}

#[test]
fn copy_on_request() {
    let (s, _operator) = start();
    for (name, shared) in [("offered", true), ("private", false)] {
        let metadata = json!({"name": name, "namespace": "infra", "labels": {"example.com/shared": shared.to_string()}});
        s.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"a": "Yg=="}}).to_string());
    }
    s.namespace("$ID", &[]);
    let ask = |names: &str| {
        s.merge_patch(
            NAMESPACE,
            "$ID",
            json!({"metadata": {"annotations": {"example.com/secrets": names}}}),
        )
    };
    ask("offered, ");
    apply_until_ready(&s, "recipes/copy-on-request.yaml");
    assert_eq!(s.get(SECRET, "$ID/offered")["data"]["a"], "Yg==");
    ask("offered,private");
    let withdrawal = json!({"metadata": {"labels": {"example.com/shared": null}}});
    s.merge_patch(SECRET, "infra/offered", withdrawal);
    s.wait_gone(SECRET, "$ID/offered");
    assert!(!s.exists(SECRET, "$ID/private"));
}

#[test]
fn rename_label() {
    let (s, _operator) = start();
    s.namespace("$ID", &[("team", "old")]);
    apply_until_ready(&s, "recipes/rename-label.yaml");
    let before = s.get(ROLE_BINDING, "$ID/team");
    s.namespace("$ID", &[("example.com/team", "new")]);
    let after = s.wait_until(ROLE_BINDING, "$ID/team", |binding| {
        binding["subjects"][0]["name"] == "new"
    });
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
}

#[test]
fn the_workflow_checks_the_gitops_layout_and_writes_its_diff() {
    let s = Sandbox::on(ControlPlane::start());
    let workflow =
        &nsconfig_yaml::parse_documents(&example("pull-request.workflow.yaml")).unwrap()[0];
    let steps = workflow["jobs"]["preview"]["steps"]
        .as_array()
        .unwrap()
        .iter();
    let scripts = steps.filter_map(|step: &Value| step["run"].as_str()?.strip_prefix("nsconfig"));
    let mut printed = String::new();
    for script in scripts {
        let output = Command::new("sh")
            .args([
                "-ec",
                &format!(
                    "\"$0\"{}",
                    script.replace("> diff.md", "").replace("base/", "")
                ),
                env!("CARGO_BIN_EXE_nsconfig"),
            ])
            .env("KUBECONFIG", s.account().kubeconfig())
            .current_dir(repository().join("examples/gitops"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        printed += &String::from_utf8_lossy(&output.stdout);
    }
    assert!(
        printed.contains("create RoleBinding billing/team"),
        "{printed}"
    );
}
