//! The chart's alerts and dashboard, against promtool and the operator's real metrics.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{
    ProcessGroup, Sandbox, eventually, program, render_from_chart, repository, run,
};
use serde_json::{Value, json};

const VALUES: &str = "
monitoring: {serviceMonitor: {enabled: true}, alerts: {enabled: true}, dashboard: {enabled: true}}";

fn alert_rules() -> Value {
    render_from_chart("PrometheusRule", VALUES)["spec"].take()
}

fn dashboard_queries() -> Vec<String> {
    let map = render_from_chart("ConfigMap", VALUES);
    let dashboard: Value = map["data"]["nsconfig.json"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    let query = |target: &Value| {
        target["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "5m")
    };
    targets.map(query).collect()
}

/// Runs in a folder that holds `rules` as rules.yaml, and the alerts' test cases.
fn promtool(arguments: &[&str], rules: &Value) -> String {
    let scratch = ProcessGroup::default();
    let cases = repository().join("tests/e2e/alert_cases.yaml");
    fs::copy(cases, scratch.folder().join("cases.yaml")).unwrap();
    fs::write(scratch.folder().join("rules.yaml"), rules.to_string()).unwrap();
    let mut promtool = Command::new(program("promtool"));
    run(promtool.args(arguments).current_dir(scratch.folder()), "").ok()
}

#[test]
fn each_alert_fires_on_its_fault_and_on_no_other() {
    promtool(&["test", "rules", "cases.yaml"], &alert_rules());
}

#[test]
fn the_dashboard_holds_valid_queries() {
    let queries = dashboard_queries();
    let record = |(index, query)| json!({"record": format!("panel_{index}"), "expr": query});
    let records: Vec<Value> = queries.iter().enumerate().map(record).collect();
    let rules = json!({"groups": [{"name": "dashboard", "rules": records}]});
    let report = promtool(&["check", "rules", "rules.yaml"], &rules);
    assert!(report.contains(&format!("{} rules found", queries.len())));
}

#[test]
fn the_service_monitor_reaches_the_metrics_port() {
    let [monitor, service, deployment] =
        ["ServiceMonitor", "Service", "Deployment"].map(|kind| render_from_chart(kind, VALUES));
    let selects = |selector: &Value, object: &Value| {
        let mut wanted = selector.as_object().unwrap().iter();
        wanted.all(|(key, value)| object["metadata"]["labels"][key] == *value)
    };
    let (pod, port) = (
        &deployment["spec"]["template"],
        &service["spec"]["ports"][0],
    );
    assert!(selects(
        &monitor["spec"]["selector"]["matchLabels"],
        &service
    ));
    assert!(selects(&service["spec"]["selector"], pod));
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], port["name"]);
    assert_eq!(
        port["targetPort"],
        pod["spec"]["containers"][0]["ports"][0]["name"]
    );
    // The Service's name becomes the `job` that the alerts select.
    assert_eq!(service["metadata"]["name"], "nsconfig");
}

#[test]
fn the_operator_exposes_all_that_alerts_and_dashboard_use() {
    let s = Sandbox::new();
    let operator = s.operator().start();
    s.apply(
        "{apiVersion: redhatcop.redhat.io/v1alpha1, kind: NamespaceConfig, metadata: {name: $ID}, spec: {
          pruneLimit: 0, labelSelector: {matchLabels: {test: $ID}},
          templates: [{objectTemplate: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}'}]}}",
    );
    s.wait_ready(NAMESPACE_CONFIG, "$ID");
    s.namespace("$ID-tenant", &[]);
    s.wait_for(CONFIG_MAP, "$ID-tenant/a");
    let stays = "{apiVersion: redhatcop.redhat.io/v1alpha1, kind: NamespaceConfig, metadata: {name: $ID-stays},
        spec: {labelSelector: {matchLabels: {nobody: $ID}}}}";
    s.apply(stays);
    s.delete(NAMESPACE_CONFIG, "$ID");
    eventually("leftovers", || {
        operator.metric("nsconfig_leftover_objects", &[]) > Some(0.0)
    });
    eventually("a hold", || {
        operator.metric("nsconfig_held_deletions", &[]) == Some(1.0)
    });
    s.wait_ready(NAMESPACE_CONFIG, "$ID-stays");

    let metrics = operator.metrics();
    let mut promtool = Command::new(program("promtool"));
    run(promtool.args(["check", "metrics"]), &metrics).ok();
    assert!(!metrics.contains("-tenant"), "{metrics}");

    let rules = alert_rules();
    let rules = rules["groups"][0]["rules"].as_array().unwrap().iter();
    let alerts = rules.map(|rule| rule["expr"].as_str().unwrap().to_owned());
    let queries = alerts.chain(dashboard_queries()).collect::<String>();
    let selectors = queries.split("nsconfig_").skip(1);
    let selectors: BTreeSet<_> = selectors
        .filter_map(|rest| rest.split_once('}')?.0.split_once('{'))
        .collect();
    assert!(selectors.len() > 15, "{selectors:?}");
    for (name, matchers) in selectors {
        // Prometheus adds the first two labels, `namespace` and `job`.
        let own = matchers
            .split(',')
            .skip(2)
            .filter_map(|matcher| matcher.split_once("=\""));
        let labels: Vec<_> = own
            .map(|(key, value)| (key, value.trim_end_matches('"')))
            .collect();
        let value = operator.metric(&format!("nsconfig_{name}"), &labels);
        assert!(value.is_some(), "no {name} with {labels:?} in:\n{metrics}");
    }
}
