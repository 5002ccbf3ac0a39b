//! Mistakes and hostile text stay small, and secrets stay secret.

use std::time::Duration;

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, consistently, eventually};
use serde_json::json;

use crate::support::*;

#[test]
fn one_failure_stays_one_failure() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    s.namespace("$ID-good", &[("a", "on"), ("endless", "on"), ("team", "x")]);
    tenant(&s, "bad", &["a", "endless"]);
    config("endless")
        .template("{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}")
        .apply(&s);
    let rejected = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {nonsense: 1} }";
    let a = config("a")
        .template(&config_map("name: team", "team: '{{ .Labels.team }}'"))
        .template(rejected)
        .template(SETTINGS);
    let status = a.apply(&s).status_when(&s, |status| {
        status["objects"]["ready"] == 3 && status["objects"]["failed"] == 2
    });
    assert_eq!(status["failures"][1]["reason"], "Rejected", "{status}");
    config("endless").stalled(&s, "RenderFailed");

    s.delete(CONFIG_MAP, "$ID-bad/settings");
    s.wait_for(CONFIG_MAP, "$ID-bad/settings");
    tenant(&s, "good", &[]);
    s.wait_gone(CONFIG_MAP, "$ID-good/team");
}

#[test]
fn a_subjects_text_stays_text() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let annotate = |name: &str, team: &str| {
        s.namespace(name, &[("a", "on")]);
        s.merge_patch(
            NAMESPACE,
            name,
            json!({"metadata": {"annotations": {"team": team}}}),
        );
    };
    let number = format!("0{}", u32::from_str_radix(&s.id()[1..], 16).unwrap());
    let unusual = "é \u{7f}\u{85}\u{2028}\u{feff} 😀";
    annotate(&number, "no");
    annotate("$ID-intruder", "x\n- kind: User\n  name: intruder");
    annotate("$ID-unusual", unusual);
    let binding = VIEWERS.replace(
        "[{kind: Group, name: '{{ .Name }}'}]",
        "\n- kind: Group\n  name: {{ .Annotations.team }}",
    );
    let copy = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: copy\n  namespace: {{ .Name }}\ndata:\n  team: {{ quote .Annotations.team }}";
    let a = config("a").template(&binding).template(copy);
    a.apply(&s).stalled(&s, "RenderFailed");

    assert_eq!(
        s.wait_for(ROLE_BINDING, &format!("{number}/viewers"))["subjects"][0]["name"],
        "no"
    );
    assert_eq!(
        s.wait_for(CONFIG_MAP, "$ID-unusual/copy")["data"]["team"],
        unusual
    );
    s.wait_for(CONFIG_MAP, "$ID-intruder/copy");
    assert!(!s.exists(ROLE_BINDING, "$ID-intruder/viewers"));
}

#[test]
fn a_typo_never_widens_a_selection() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a")
        .with("matchLabels", json!({"team": "other"}))
        .template(SETTINGS);
    s.create(&a.text());
    assert!(a.stalled(&s, "InvalidSpec").contains("matchLabels"));
    assert!(!s.exists(CONFIG_MAP, "$ID-shop/settings"));
}

#[test]
fn an_object_in_a_fight_is_reported_and_slowed() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(SETTINGS).template(DENY_ALL);
    a.enforce(&s);
    let drift = || {
        s.merge_patch(
            CONFIG_MAP,
            "$ID-shop/settings",
            json!({"data": {"size": "theirs"}}),
        )
    };
    for _ in 0..11 {
        drift();
        s.wait_until(CONFIG_MAP, "$ID-shop/settings", |object| {
            object["data"]["size"] == "small"
        });
    }
    a.stalled(&s, "WriteLoop");
    drift();
    s.delete(NETWORK_POLICY, "$ID-shop/deny-all");
    s.wait_for(NETWORK_POLICY, "$ID-shop/deny-all");
    consistently(Duration::from_secs(2), || {
        s.get(CONFIG_MAP, "$ID-shop/settings")["data"]["size"] == "theirs"
    });
    s.wait_until(CONFIG_MAP, "$ID-shop/settings", |object| {
        object["data"]["size"] == "small"
    });
}

#[test]
fn secrets_reach_no_log_event_or_status() {
    let s = Sandbox::new();
    let operator = s.operator().flag("--log-level", "debug").start();
    tenant(&s, "shop", &["a"]);
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: source, namespace: $ID-shop}, stringData: {pin: 'hunter2 !'}}");
    let pin = r#"{{ (lookup "v1" "Secret" .Name "source").data.pin | b64dec }}"#;
    let a = config("a")
        .template(
            "{apiVersion: v1, kind: Secret, metadata: {name: number}, data: {pin: 47114711} }",
        )
        .template(
            "apiVersion: v1\nkind: Secret\nmetadata: {name: broken}\nstringData: {pin: [hunter2}",
        )
        .template(&config_map(
            &format!("name: leak, labels: {{pin: '{pin}'}}"),
            "",
        ))
        .template(&format!(
            "{{{{ fail ({}) }}}}",
            pin.trim_matches(['{', '}'])
        ));
    let status = a.apply(&s).status_when(&s, |status| {
        status["failures"].as_array().unwrap().len() == 4
    });
    let events = eventually("the Event", || {
        Some(json!(s.list(EVENT, "default", "")).to_string())
            .filter(|events| events.contains(s.id()))
    });

    let told = format!("{status}{}{events}", operator.logs());
    assert!(
        !["hunter2", "47114711", "aHVudGVy"]
            .iter()
            .any(|secret| told.contains(secret)),
        "{told}"
    );
    assert!(
        told.contains(".data.pin") && told.contains("metadata.labels"),
        "{status}"
    );
}

#[test]
fn a_kind_whose_requests_hang_does_not_hold_up_the_others() {
    let s = Sandbox::new();
    let _operator = s.operator().flag("--concurrency", "2").start();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let webhook = json!({
        "name": "silent.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://{}", silent.local_addr().unwrap())},
        "namespaceSelector": {"matchLabels": {"test": "$ID"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE"]}],
    });
    s.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "$ID"}, "webhooks": [webhook]}).to_string());
    (0..20).for_each(|number| drop(tenant(&s, &format!("n{number}"), &["a"])));
    eventually("the webhook to hold", || {
        let path = "/api/v1/namespaces/$ID-n19/secrets?dryRun=All&timeout=1s";
        let secret = json!({"metadata": {"name": "probe"}});
        s.request("POST", path, "application/json", &secret)
            .is_err()
    });
    let audit = s.audit();
    config("a")
        .template("{apiVersion: v1, kind: Secret, metadata: {name: s} }")
        .template(SETTINGS)
        .apply(&s);
    let count = |name: &str| {
        audit
            .writes()
            .iter()
            .filter(|entry| entry.name == name)
            .count()
    };
    eventually("every ConfigMap", || count("settings") == 20);
    assert!(
        count("s") < 10,
        "they waited for the Secrets: {:#?}",
        audit.writes()
    );
}

#[test]
fn a_refused_deletion_does_not_reveal_what_a_secret_gave_the_object() {
    let s = Sandbox::new();
    if !crate::admission::has_policies(&s) {
        return;
    }
    let operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: source, namespace: $ID-shop}, stringData: {pin: hunter2}}");
    let pin = r#"pin: '{{ (lookup "v1" "Secret" .Name "source").data.pin | b64dec }}'"#;
    let a = config("a").template(&config_map("name: copy", pin));
    a.enforce(&s);
    s.apply("
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $ID}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {test: $ID}}
    resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [DELETE]}]
  validations: [{expression: 'false', messageExpression: 'string(oldObject.data.pin)'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $ID}
spec: {policyName: $ID, validationActions: [Deny]}");
    let path = "/api/v1/namespaces/$ID-shop/configmaps/copy";
    eventually("the policy to quote the value", || {
        let reply = s.request(
            "DELETE",
            path,
            "application/json",
            &json!({"dryRun": ["All"]}),
        );
        reply.is_err_and(|error| error.message.contains("hunter2"))
    });

    tenant(&s, "shop", &[]);
    let told = a.stalled(&s, "Rejected") + &operator.logs();
    assert!(!told.contains("hunter2"), "{told}");
}
