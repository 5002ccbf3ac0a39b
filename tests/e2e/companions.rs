//! A tenant chooses its namespace's name and labels, and cannot steer a template into another's namespace.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, eventually};
use serde_json::json;

use crate::support::*;

const NAMED_BY_LABEL: &str =
    "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Labels.argo }}'} }";

fn in_namespace(template: &str, namespace: &str) -> String {
    template.replacen(
        "metadata: {",
        &format!("metadata: {{namespace: '{namespace}', "),
        1,
    )
}

fn remove_namespace(s: &Sandbox, name: &str) {
    s.delete(NAMESPACE, name);
    eventually("the namespace to go", || {
        s.try_get(NAMESPACE, name).is_none()
    });
}

#[test]
fn a_companion_belongs_to_its_subject() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let own_name = config_map("name: '{{ .Name }}', namespace: '{{ .Labels.argo }}'", "");
    s.namespace("$ID-shop", &[("a", "on"), ("argo", "$ID-shop-argo")]);
    let a = config("a").template(NAMED_BY_LABEL).template(&own_name);
    a.enforce(&s);

    s.namespace(
        "$ID-intruder",
        &[("a", "on"), ("b", "on"), ("argo", "$ID-shop-argo")],
    );
    assert!(
        a.stalled(&s, "Conflict")
            .contains(&s.expand("is the companion of $ID-shop"))
    );
    config("b")
        .template(&own_name)
        .apply(&s)
        .stalled(&s, "Conflict");
    assert!(!s.exists(CONFIG_MAP, "$ID-shop-argo/$ID-intruder"));

    config("b")
        .template(&own_name)
        .policy("adoptionPolicy", "Merge")
        .enforce(&s);
    assert!(s.exists(CONFIG_MAP, "$ID-shop-argo/$ID-intruder"));
}

#[test]
fn a_tenant_that_takes_a_companions_name_first_gets_nothing_of_it() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let squatter = tenant(&s, "shop-argo", &[]);
    tenant(&s, "shop", &["a"]);
    let inside = in_namespace(SETTINGS, "{{ .Name }}-argo");
    config("a")
        .template(COMPANION)
        .template(&inside)
        .template(DENY_ALL)
        .apply(&s)
        .stalled(&s, "Conflict");
    s.wait_for(NETWORK_POLICY, "$ID-shop/deny-all");
    config("a")
        .template("{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Labels.broken }}'}}")
        .template(&inside)
        .apply(&s)
        .stalled(&s, "RenderFailed");
    wait_for_a_prune(&s);
    assert_eq!(s.get(NAMESPACE, "$ID-shop-argo"), squatter);
    assert!(!s.exists(CONFIG_MAP, "$ID-shop-argo/settings"));

    // Each object is judged by its own template's policy.
    let merging = config("a")
        .template(COMPANION)
        .policy("adoptionPolicy", "Merge")
        .template(&inside);
    assert!(
        merging
            .apply(&s)
            .stalled(&s, "Conflict")
            .contains("ConfigMap")
    );
    merging.policy("adoptionPolicy", "Merge").enforce(&s);
    assert!(s.exists(CONFIG_MAP, "$ID-shop-argo/settings"));
}

#[test]
fn a_literal_target_namespace_may_exist_already() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let tools = tenant(&s, "tools", &[]);
    tenant(&s, "shop", &["a"]);
    tenant(&s, "infra", &["a"]);
    let target = json!({"name": "$ID-tools", "create": true, "deletionPolicy": "Delete"});
    let a = config("a")
        .with("targetNamespace", target)
        .template(&config_map("name: '{{ .Name }}'", ""));
    a.enforce(&s);
    assert!(s.exists(CONFIG_MAP, "$ID-tools/$ID-shop"));
    a.delete(&s);
    s.wait_gone(CONFIG_MAP, "$ID-tools/$ID-infra");
    wait_for_a_prune(&s);
    assert_eq!(s.get(NAMESPACE, "$ID-tools"), tools);
}

#[test]
fn a_retained_namespace_keeps_its_guards_and_goes_back_only_to_the_same_subject() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let inside = |template: &str| in_namespace(template, "{{ .Name }}-argo");
    let a = config("a")
        .template(COMPANION)
        .template(&inside(DENY_ALL))
        .template(&inside(&quota(4)))
        .template(&inside(VIEWERS));
    a.enforce(&s);

    tenant(&s, "shop", &[]);
    s.wait_gone(ROLE_BINDING, "$ID-shop-argo/viewers");
    a.status_when(&s, |status| status["objects"]["retained"] == 3);
    tenant(&s, "shop", &["a"]);
    s.wait_for(ROLE_BINDING, "$ID-shop-argo/viewers");
    a.status_when(&s, |status| status["objects"]["retained"] == 0);

    remove_namespace(&s, "$ID-shop");
    tenant(&s, "shop", &["a"]);
    assert!(a.stalled(&s, "Conflict").contains("made for an earlier"));
    wait_for_a_prune(&s);
    assert!(!s.exists(ROLE_BINDING, "$ID-shop-argo/viewers"));
    assert!(
        s.exists(NETWORK_POLICY, "$ID-shop-argo/deny-all")
            && s.exists(RESOURCE_QUOTA, "$ID-shop-argo/quota")
    );
}

#[test]
fn a_subject_replaced_during_an_outage_does_not_inherit_the_companion() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a")
        .template(COMPANION)
        .template(&in_namespace(VIEWERS, "{{ .Name }}-argo"));
    a.enforce(&s);
    operator.kill();
    remove_namespace(&s, "$ID-shop");
    tenant(&s, "shop", &["a"]);
    operator.restart();
    a.stalled(&s, "Conflict");
    s.wait_gone(ROLE_BINDING, "$ID-shop-argo/viewers");
    s.wait_until(NAMESPACE, "$ID-shop-argo", |namespace| {
        roles(namespace) == ["Retained"]
    });
}

#[test]
fn no_config_selects_a_namespace_that_descends_from_itself() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let child = |suffix: &str| {
        format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: '{{{{ .Name }}}}-{suffix}', labels: {{test: $ID, a: 'on', b: 'on'}} }} }}"
        )
    };
    let (a, b) = (
        config("a").template(&child("a")),
        config("b").template(&child("b")),
    );
    a.enforce(&s);
    b.enforce(&s);
    tenant(&s, "n", &["a"]);
    let grandchild = s.wait_for(NAMESPACE, "$ID-n-a-b");
    let marks: serde_json::Map<_, _> = grandchild["metadata"]["annotations"]
        .as_object()
        .unwrap()
        .keys()
        .map(|name| (name.clone(), json!(null)))
        .collect();
    s.merge_patch(
        NAMESPACE,
        "$ID-n-a-b",
        json!({"metadata": {"annotations": marks}}),
    );
    s.wait_until(NAMESPACE, "$ID-n-a-b", |namespace| {
        roles(namespace) == ["Owner"]
    });
    wait_for_a_prune(&s);
    let names: Vec<_> = s
        .list(NAMESPACE, "", "test=$ID,a=on")
        .iter()
        .map(|namespace| namespace["metadata"]["name"].clone())
        .collect();
    assert_eq!(
        names,
        ["$ID-n", "$ID-n-a", "$ID-n-a-b"].map(|name| json!(s.expand(name)))
    );
}
