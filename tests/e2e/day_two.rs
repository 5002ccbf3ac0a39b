//! Readiness, dependencies, objects that are made once, aggregates, and what tenants and administrators are told.

use std::time::Duration;

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, condition, consistently, eventually};
use serde_json::{Value, json};

use crate::support::*;

const JOB: Kind = ("batch/v1", "Job");
const SERVER: Kind = ("$ID.example.com/v1", "Server");
const A_SERVER: &str =
    "{apiVersion: $ID.example.com/v1, kind: Server, metadata: {name: main}, spec: {size: 1}}";

/// With no node, it never becomes available.
const WORKLOAD: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent}
spec:
  replicas: 1
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent} }, spec: {containers: [{name: c, image: agent}]} }";

fn job(image: &str) -> String {
    let pod = format!("{{restartPolicy: Never, containers: [{{name: c, image: {image}}}]}}");
    format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: set-up}}, spec: {{template: {{spec: {pod} }} }} }}"
    )
}

fn warnings_in(s: &Sandbox, namespace: &str) -> Vec<String> {
    let events = s.list(EVENT, namespace, "").into_iter();
    let ours = events
        .filter(|event| event["type"] == "Warning" && event["source"]["component"] == "nsconfig");
    ours.map(|event| event["message"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn under_wait_an_unhealthy_object_is_in_progress_and_then_stalls() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(WORKLOAD);
    a.enforce(&s);
    let waiting = a.with("wait", true);
    let status = waiting
        .apply(&s)
        .status_when(&s, |status| status.to_string().contains("Deployment"));
    assert_eq!(
        condition(&json!({"status": status}), "Reconciling")["status"],
        "True"
    );
    let impatient = waiting.with("timeout", "2s");
    assert!(
        impatient
            .apply(&s)
            .stalled(&s, "NotReady")
            .contains("agent")
    );
    config("a")
        .template(&WORKLOAD.replace("replicas: 1", "replicas: 0"))
        .with("wait", true)
        .enforce(&s);
    let audit = s.audit();
    operator.restart();
    wait_for_a_prune(&s);
    assert!(
        audit
            .writes()
            .iter()
            .all(|entry| entry.name != s.expand("$ID-a"))
    );
}

#[test]
fn an_object_follows_the_one_that_it_comes_after_and_is_not_removed_with_its_health() {
    let s = Sandbox::new();
    s.apply(&open_crd("Server", &["v1"]));
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a")
        .template(A_SERVER)
        .policy("name", "server")
        .policy("readyWhen", "{{ eq .status.phase \"Available\" }}")
        .template(SETTINGS)
        .policy("after", json!(["server"]));
    let status = a.apply(&s).status_when(&s, |status| {
        status["objects"]["pending"] == 1 && status["objects"]["ready"] == 1
    });
    assert_eq!(
        condition(&json!({"status": status}), "Ready")["status"],
        "False"
    );
    assert!(!s.exists(CONFIG_MAP, "$ID-shop/settings"));
    s.merge_patch(
        SERVER,
        "$ID-shop/main",
        json!({"status": {"phase": "Available"}}),
    );
    a.ready(&s);
    s.merge_patch(
        SERVER,
        "$ID-shop/main",
        json!({"status": {"phase": "Down"}}),
    );
    s.delete(CONFIG_MAP, "$ID-shop/settings");
    wait_for_a_prune(&s);
    s.merge_patch(
        SERVER,
        "$ID-shop/main",
        json!({"status": {"phase": "Available"}}),
    );
    s.wait_for(CONFIG_MAP, "$ID-shop/settings");
}

#[test]
fn a_job_runs_once_for_each_content_also_across_a_restart() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(&job("one"));
    a.enforce(&s);
    s.delete_with(
        JOB,
        "$ID-shop/set-up",
        nsconfig_testkit::Propagation::Background,
    );
    wait_for_a_prune(&s);
    operator.restart();
    wait_for_a_prune(&s);
    assert_eq!(a.ready(&s)["objects"]["ready"], 1);
    assert!(!s.exists(JOB, "$ID-shop/set-up"));
    config("a").template(&job("two")).enforce(&s);
    assert!(s.get(JOB, "$ID-shop/set-up").to_string().contains("two"));
}

#[test]
fn a_value_that_the_server_refuses_fails_its_subject_alone_in_an_aggregate() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "infra", &[]);
    tenant(&s, "n0", &["a"]);
    tenant(&s, "n1", &["a"]);
    let binding = r#"apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: viewers, namespace: $ID-infra}
roleRef: {kind: ClusterRole, name: view}
subjects:
{{- range .Subjects }}
- {kind: Group, name: {{ ternary "" .Name (hasKey .Labels "blank") | quote }} }
{{- end }}"#;
    let a = config("a").template(binding).policy("scope", "Config");
    a.enforce(&s);
    let wait_for_groups = |names: &[&str]| {
        let names = Vec::from_iter(names.iter().map(|name| s.expand(&format!("$ID-{name}"))));
        s.wait_until(ROLE_BINDING, "$ID-infra/viewers", |binding| {
            let subjects = binding["subjects"].as_array().unwrap().iter();
            subjects.map(|it| &it["name"]).eq(&names)
        });
    };
    tenant(&s, "n2", &["a"]);
    tenant(&s, "n0", &["a", "blank"]);
    tenant(&s, "n3", &["a"]);
    wait_for_groups(&["n0", "n1", "n2", "n3"]);
    a.status_when(&s, |it| it["failures"][0]["subject"] == s.expand("$ID-n0"));
    operator.restart();
    tenant(&s, "n1", &[]);
    wait_for_groups(&["n0", "n2", "n3"]);
}

#[test]
fn an_aggregate_lists_every_subject_and_costs_few_writes() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "infra", &[]);
    tenant(&s, "n0", &["a"]);
    let listing = config_map(
        "name: tenants, namespace: $ID-infra",
        "all: '{{ range .Subjects }}{{ .Name }} {{ end }}'",
    );
    let a = config("a").template(&listing).policy("scope", "Config");
    assert_eq!(a.enforce(&s)["subjects"]["selected"], 1);
    let audit = s.audit();
    let writes = || {
        audit
            .writes()
            .iter()
            .filter(|entry| entry.name == "tenants")
            .count()
    };
    for number in 1..30 {
        tenant(&s, &format!("n{number}"), &["a"]);
    }
    let count = |object: &Value| {
        object["data"]["all"]
            .as_str()
            .unwrap()
            .split_whitespace()
            .count()
    };
    s.wait_until(CONFIG_MAP, "$ID-infra/tenants", |object| {
        count(object) == 30
    });
    let spent = writes();
    assert!(spent < 10, "{spent}");
    tenant(&s, "n0", &["a", "unrelated"]);
    operator.restart();
    wait_for_a_prune(&s);
    assert_eq!(writes(), spent);
    tenant(&s, "n0", &[]);
    s.wait_until(CONFIG_MAP, "$ID-infra/tenants", |object| {
        count(object) == 29
    });
}

#[test]
fn a_tenant_reads_why_something_is_missing_and_nothing_of_other_tenants() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "infra", &[]);
    tenant(&s, "bank", &["a"]);
    let disputed = config_map("name: disputed, namespace: $ID-infra", "by: '{{ .Name }}'");
    let a = config("a").template(&disputed).template(&config_map(
        "name: sized",
        "size: '{{ .Labels.shirtsize }}'",
    ));
    a.apply(&s);
    s.wait_for(CONFIG_MAP, "$ID-infra/disputed");
    tenant(&s, "shop", &["a"]);
    eventually(
        "both causes in one Event",
        || matches!(&warnings_in(&s, "$ID-shop")[..], [only] if only.contains("shirtsize") && only.contains("Conflict")),
    );
    consistently(Duration::from_secs(2), || {
        !warnings_in(&s, "$ID-shop").concat().contains("bank")
    });
}

#[test]
fn a_slow_fight_is_a_warning_that_does_not_end_ready() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(SETTINGS);
    a.enforce(&s);
    for _ in 0..3 {
        s.apply_as(
            "self-heal",
            &config_map("name: settings, namespace: $ID-shop", "size: git"),
        );
        s.wait_until(CONFIG_MAP, "$ID-shop/settings", |object| {
            object["data"]["size"] == "small"
        });
    }
    a.status_when(&s, |status| {
        let warning = status["warnings"][0].as_str().unwrap_or_default();
        warning.contains("settings") && warning.contains("self-heal")
    });
    a.ready(&s);
}

#[test]
fn a_suspended_config_reports_what_it_would_do() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "bank", &["a"]);
    let audit = s.audit();
    let a = config("a").template(SETTINGS).template(DENY_ALL);
    let pending = |config: Config, count: u32| {
        config
            .apply(&s)
            .status_when(&s, |status| status["objects"]["pending"] == count)
    };
    pending(a.clone().with("suspend", true), 4);
    assert!(audit.writes().iter().all(|entry| entry.name != "settings"));
    pending(
        a.clone().with("suspendFor", json!([{"name": "$ID-shop"}])),
        2,
    );
    s.wait_for(CONFIG_MAP, "$ID-bank/settings");
    assert!(!s.exists(CONFIG_MAP, "$ID-shop/settings"));
    a.enforce(&s);
    pending(a.with("suspend", true), 0);
    s.merge_patch(
        CONFIG_MAP,
        "$ID-shop/settings",
        json!({"data": {"size": "edited"}}),
    );
    config("a").status_when(&s, |status| status["objects"]["pending"] == 1);
}

#[test]
fn the_higher_config_takes_a_disputed_field_and_the_lower_gets_it_back() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["low", "high"]);
    let low = config("low").template(&config_map("name: settings", "size: small, zone: a"));
    low.enforce(&s);
    let before = s.get(CONFIG_MAP, "$ID-shop/settings");
    let high = config("high").template(&config_map("name: settings", "size: large"));
    high.with("priority", 10).enforce(&s);
    let has_size = |size: &str| {
        s.wait_until(CONFIG_MAP, "$ID-shop/settings", |settings| {
            settings["data"] == json!({"size": size, "zone": "a"})
        })
    };
    has_size("large");
    low.ready(&s);
    tenant(&s, "shop", &["low"]);
    assert_eq!(uid(&has_size("small")), uid(&before));
}
