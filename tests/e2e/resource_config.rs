//! Any kind as the subject.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, eventually};
use serde_json::{Value, json};

use crate::support::*;

/// Namespaced.
const APP: Kind = ("$ID.example.com/v1", "App");

fn selecting((api_version, kind): Kind) -> Config {
    let subject = json!({"apiVersion": api_version, "kind": kind});
    config("main")
        .of_kind(RESOURCE_CONFIG)
        .with("subject", subject)
}

fn add(s: &Sandbox, (api_version, kind): Kind, mut metadata: Value, spec: Value) {
    metadata["labels"] = json!({"test": "$ID", "main": "on"});
    let team = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
    eventually("the kind to be served", || {
        s.try_apply(&team.to_string()).is_ok()
    });
}

#[test]
fn a_team_gets_its_namespaces_once_its_kind_is_served_and_a_bad_one_fails_alone() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let config = selecting(TEAM).template(
        "{{ range .Object.spec.stages }}
- {apiVersion: v1, kind: Namespace, metadata: {name: '{{ $.Name }}-{{ . }}'}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: '{{ $.Name }}-{{ . }}'}, data: {size: {{ $.Object.spec.size }} }}
{{ end }}",
    );
    config.apply(&s).stalled(&s, "KindNotServed");
    s.apply(&open_crd("Team", &["v1"]).replace("Namespaced", "Cluster"));
    add(
        &s,
        TEAM,
        json!({"name": "$ID-a"}),
        json!({"stages": ["dev", "b-dev"], "size": 3}),
    );
    assert_eq!(s.wait_for(CONFIG_MAP, "$ID-a-b-dev/a")["data"]["size"], "3");
    config.ready(&s);

    let audit = s.audit();
    s.merge_patch(TEAM, "$ID-a", json!({"status": {"unread": true}}));
    add(
        &s,
        TEAM,
        json!({"name": "$ID-a-b"}),
        json!({"stages": ["dev"], "size": 4}),
    );
    assert!(config.stalled(&s, "Conflict").contains("companion"));
    assert!(
        audit
            .writes()
            .iter()
            .all(|write| write.resource != "configmaps" || write.name != "a")
    );
    s.delete(TEAM, "$ID-a");
    s.wait_gone(CONFIG_MAP, "$ID-a-dev/a");
}

#[test]
fn a_namespaced_subject_stays_in_its_namespace_and_what_it_makes_is_not_selected() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &[]);
    tenant(&s, "bank", &[]);
    let labels = "labels: {test: $ID, main: 'on'}";
    s.apply(&config_map(
        &format!("name: a, namespace: $ID-shop, {labels}"),
        "to: $ID-bank",
    ));
    let config = selecting(CONFIG_MAP)
        .with("templateEngine", "Jinja")
        .template(&config_map(
            &format!("name: '{{{{ name }}}}-copy', {labels}"),
            "from: '{{ namespace }}'",
        ))
        .template("{apiVersion: v1, kind: ServiceAccount, metadata: {name: '{{ name }}'}}");
    config.enforce(&s);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-shop/a-copy")["data"]["from"],
        s.expand("$ID-shop")
    );
    assert!(s.exists(SERVICE_ACCOUNT, "$ID-shop/a"));
    s.apply(&config_map(
        &format!("name: $ID, namespace: default, {labels}"),
        "",
    ));
    let skipped = json!([
        s.expand("subjects that are in system namespaces are skipped, such as default/$ID"),
        s.expand("subjects that descend from this config are skipped, such as $ID-shop/a-copy"),
    ]);
    config.status_when(&s, |status| status["warnings"] == skipped);

    let steered = config.template(&config_map(
        "name: b, namespace: '{{ object.data.to }}'",
        "",
    ));
    let message = steered.apply(&s).stalled(&s, "Conflict");
    assert!(message.contains(&s.expand("$ID-shop/a")), "{message}");
    assert_eq!(steered.status_when(&s, |_| true)["subjects"]["selected"], 1);
    assert!(!s.exists(CONFIG_MAP, "$ID-bank/b") && !s.exists(CONFIG_MAP, "$ID-shop/a-copy-copy"));
}

#[test]
fn removing_the_subjects_crd_deletes_nothing_even_once_it_is_back() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &[]);
    s.apply(&open_crd("App", &["v1"]));
    add(
        &s,
        APP,
        json!({"name": "a", "namespace": "$ID-shop"}),
        json!({}),
    );
    // This one keeps the CRD terminating while the other has gone.
    add(
        &s,
        APP,
        json!({"name": "b", "namespace": "$ID-shop", "finalizers": ["a.io/b"]}),
        json!({}),
    );
    let config = selecting(APP).template(&config_map("name: '{{ .Name }}'", ""));
    config.enforce(&s);

    let audit = s.audit();
    let crd = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    s.delete(crd, "apps.$ID.example.com");
    s.wait_gone(APP, "$ID-shop/a");
    assert_nothing_deleted(&s, &audit);
    s.merge_patch(APP, "$ID-shop/b", json!({"metadata": {"finalizers": null}}));
    config.stalled(&s, "KindNotServed");
    s.apply(&open_crd("App", &["v1"]));
    assert!(
        config
            .stalled(&s, "DeletionDeferred")
            .contains("went with its CRD")
    );
    assert_nothing_deleted(&s, &audit);
}

#[test]
fn secrets_are_read_with_the_configs_account_and_never_quoted() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &[]);
    s.apply("{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: $ID-shop, labels: {test: $ID, main: 'on'}}, stringData: {k: hunter2}}");
    let config = selecting(SECRET).template("{{ fail (b64dec .Object.data.k) }}");
    assert!(
        !config
            .apply(&s)
            .stalled(&s, "RenderFailed")
            .contains("hunter2")
    );
    let bounded = config.with(
        "serviceAccountRef",
        json!({"namespace": "$ID-system", "name": "team"}),
    );
    bounded.apply(&s).stalled(&s, "Forbidden");
}

#[test]
fn subjects_come_into_scope_with_their_namespace() {
    let s = Sandbox::new();
    let _operator = s
        .operator()
        .flag("--namespace-selector", "zone notin (outside)")
        .start();
    s.namespace("$ID-shop", &[("zone", "outside")]);
    s.create(&config_map(
        "name: request, namespace: $ID-shop, labels: {test: $ID, main: 'on'}",
        "",
    ));
    assert_eq!(
        selecting(CONFIG_MAP).template(DENY_ALL).enforce(&s)["subjects"]["selected"],
        0
    );
    s.namespace("$ID-shop", &[]);
    s.wait_for(NETWORK_POLICY, "$ID-shop/deny-all");
}

#[test]
fn a_namespace_as_the_subject_is_called_by_its_name() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    s.namespace("$ID-shop", &[("main", "on")]);
    let failing = selecting(NAMESPACE).template("{{ fail .Name }}");
    failing.apply(&s).stalled(&s, "RenderFailed");
    assert_eq!(
        failing.status_when(&s, |_| true)["failures"][0]["subject"],
        s.expand("$ID-shop")
    );
    selecting(NAMESPACE).template(DENY_ALL).enforce(&s);
    assert!(s.exists(NETWORK_POLICY, "$ID-shop/deny-all"));
}

#[test]
fn what_a_controller_makes_for_a_rendered_object_is_not_selected() {
    const POD: Kind = ("v1", "Pod");
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &[]);
    s.wait_for(SERVICE_ACCOUNT, "$ID-shop/default");
    let (labels, spec) = (
        "{test: $ID, main: 'on'}",
        "{containers: [{name: c, image: c}]}",
    );
    s.create(&format!("{{apiVersion: v1, kind: Pod, metadata: {{name: first, namespace: $ID-shop, labels: {labels} }}, spec: {spec} }}"));
    let config = selecting(POD).template(&format!(
        "
apiVersion: apps/v1
kind: Deployment
metadata: {{name: 'for-{{{{ .Name }}}}'}}
spec:
  selector: {{matchLabels: {labels} }}
  template: {{metadata: {{labels: {labels} }}, spec: {spec} }}"
    ));
    config.enforce(&s);
    eventually("its Pod", || s.list(POD, "$ID-shop", "").len() > 1);
    operator.restart();
    wait_for_a_prune(&s);
    assert_eq!(config.ready(&s)["subjects"]["selected"], 1);
    assert_eq!(s.list(DEPLOYMENT, "$ID-shop", "").len(), 1);
}

#[test]
fn an_edit_gets_the_whole_of_a_subject_that_was_not_selected_before() {
    let s = Sandbox::new();
    serve_teams(&s, None);
    let _operator = s.operator().start();
    tenant(&s, "infra", &[]);
    team(&s, "shop", json!({"size": "large"}));
    let sized = config_map(
        "name: sized, namespace: $ID-infra",
        "size: '{{ .Object.spec.size }}'",
    );
    let all = team_config("a").template(&sized);
    let none = all
        .clone()
        .with("labelSelector", json!({"matchLabels": {"absent": "yes"}}));
    assert_eq!(none.enforce(&s)["subjects"]["selected"], 0);
    all.enforce(&s);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-infra/sized")["data"]["size"],
        "large"
    );
}
