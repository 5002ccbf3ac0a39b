//! `subjectCondition`, on Namespaces and on a custom kind.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, condition, eventually};
use serde_json::{Value, json};

use crate::support::*;

const TYPE: &str = "Provisioned";

fn provisioning(config: Config) -> Config {
    config.with("subjectCondition", TYPE)
}

fn sized() -> String {
    config_map("name: sized", "size: '{{ .Labels.size }}'")
}

/// Waits until the condition has this status, or with null is absent, and returns the subject.
#[track_caller]
fn when(s: &Sandbox, kind: Kind, name: &str, status: impl Into<Value>) -> Value {
    let status = status.into();
    s.wait_until(kind, name, |subject| {
        condition(subject, TYPE)["status"] == status
    })
}

#[test]
fn it_is_true_once_all_configs_are_and_leaves_with_the_last() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    let (a, b) = (
        provisioning(config("a").template(SETTINGS)),
        provisioning(config("b").template(&sized())),
    );
    a.enforce(&s);
    b.enforce(&s);
    tenant(&s, "shop", &["a", "b"]);
    let theirs =
        json!({"type": "Audited", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let failing = when(&s, NAMESPACE, "$ID-shop", "False");
    assert!(
        condition(&failing, TYPE)["message"]
            .to_string()
            .contains("size")
    );
    s.json_patch(
        NAMESPACE,
        "/$ID-shop/status",
        json!([{"op": "add", "path": "/status/conditions/0", "value": theirs}]),
    );

    s.namespace("$ID-shop", &[("a", "on"), ("b", "on"), ("size", "small")]);
    s.kubectl(&["wait", "namespace/$ID-shop", "--for=condition=Provisioned"])
        .ok();
    assert!(s.exists(CONFIG_MAP, "$ID-shop/settings") && s.exists(CONFIG_MAP, "$ID-shop/sized"));

    b.delete(&s);
    s.wait_gone(CONFIG_MAP, "$ID-shop/sized");
    when(&s, NAMESPACE, "$ID-shop", "True");
    operator.stop();
    a.delete(&s);
    operator.restart();
    let left = when(&s, NAMESPACE, "$ID-shop", Value::Null);
    assert_eq!(left["status"]["conditions"], json!([theirs]));
    eventually("the records to go", || {
        s.list(CONFIG_MAP, "$ID-system", "nsconfig.io/record")
            .is_empty()
    });
}

#[test]
fn an_invalid_config_holds_back_only_the_subjects_that_it_may_select() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    provisioning(config("a").template(SETTINGS)).enforce(&s);
    let invalid = provisioning(config("b").template("{{ nofunc }}"));
    invalid.apply(&s).stalled(&s, "InvalidSpec");
    tenant(&s, "bank", &["a", "b"]);
    s.wait_for(CONFIG_MAP, "$ID-bank/settings");
    tenant(&s, "shop", &["a"]);
    when(&s, NAMESPACE, "$ID-shop", "True");
    assert!(condition(&s.get(NAMESPACE, "$ID-bank"), TYPE).is_null());
    tenant(&s, "shop", &[]);
    when(&s, NAMESPACE, "$ID-shop", Value::Null);
}

#[test]
fn it_is_false_once_a_suspended_subject_loses_an_object() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = provisioning(config("a").template(SETTINGS));
    a.enforce(&s);
    when(&s, NAMESPACE, "$ID-shop", "True");
    let suspended = a.with("suspendFor", json!([{"name": "$ID-shop"}]));
    suspended
        .apply(&s)
        .status_when(&s, |status| status["warnings"].is_array());
    s.delete(CONFIG_MAP, "$ID-shop/settings");
    when(&s, NAMESPACE, "$ID-shop", "False");
}

#[test]
fn it_costs_one_write_and_no_render_and_nothing_at_a_restart() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    let a = provisioning(config("a").template(SETTINGS));
    tenant(&s, "first", &["a"]);
    a.enforce(&s);
    let audit = s.audit();
    let writes = || {
        let all = audit.writes().into_iter();
        all.filter(|it| it.resource == "namespaces" && it.subresource == "status")
            .count()
    };
    tenant(&s, "shop", &["a"]);
    when(&s, NAMESPACE, "$ID-shop", "True");
    a.status_when(&s, |status| status["objects"]["ready"] == 2);
    assert_eq!(writes(), 1);
    operator.restart();
    wait_for_a_prune(&s);
    assert_eq!(writes(), 1);

    // A template that prints the version would otherwise chase it.
    let versioned = config_map("name: seen", "at: '{{ .ResourceVersion }}'");
    let b = config("b")
        .template(&versioned)
        .with("subjectCondition", "Seen");
    let made = tenant(&s, "bank", &["b"]);
    b.enforce(&s);
    s.wait_until(NAMESPACE, "$ID-bank", |it| {
        condition(it, "Seen")["status"] == "True"
    });
    wait_for_a_prune(&s);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-bank/seen")["data"]["at"],
        made["metadata"]["resourceVersion"]
    );
}

#[test]
fn on_a_team_it_follows_the_generation_and_goes_with_the_field() {
    let s = Sandbox::new();
    serve_teams(
        &s,
        Some(json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})),
    );
    let _operator = s.operator().start();
    tenant(&s, "infra", &[]);
    let plain = team_config("a").template(&config_map(
        "name: '{{ .Name }}', namespace: $ID-infra",
        "size: '{{ .Object.spec.size }}'",
    ));
    provisioning(plain.clone()).enforce(&s);
    team(&s, "shop", json!({"size": "small"}));
    when(&s, TEAM, "$ID-shop", "True");
    team(&s, "shop", json!({"sise": "large"}));
    assert_eq!(
        condition(&when(&s, TEAM, "$ID-shop", "False"), TYPE)["observedGeneration"],
        2
    );
    eventually("an Event on the Team", || {
        let events = s.list(EVENT, "default", "").into_iter();
        let mut own = events.filter(|it| it["involvedObject"]["name"] == s.expand("$ID-shop"));
        own.any(|it| it["type"] == "Warning" && it["message"].to_string().contains("size"))
    });
    team(&s, "shop", json!({"size": "large"}));
    assert_eq!(
        condition(&when(&s, TEAM, "$ID-shop", "True"), TYPE)["observedGeneration"],
        3
    );
    let nested = format!("{}1{}", r#"{"a":"#.repeat(150), "}".repeat(150));
    for (deep, status) in [(nested.as_str(), "False"), ("null", "True")] {
        let patch = format!(r#"--patch={{"status":{{"deep":{deep}}}}}"#);
        let team = "teams.$ID.example.com/$ID-shop";
        s.kubectl(&[
            "patch",
            team,
            "--subresource=status",
            "--type=merge",
            &patch,
        ])
        .ok();
        s.kubectl(&["wait", team, &format!("--for=condition={TYPE}={status}")])
            .ok();
    }
    plain.enforce(&s);
    when(&s, TEAM, "$ID-shop", Value::Null);
}

#[test]
fn a_kind_that_cannot_hold_conditions_is_reported() {
    let pruning = json!({"type": "object", "properties": {"phase": {"type": "string"}}});
    for (status, why) in [(None, "no status subresource"), (Some(pruning), "schema")] {
        let s = Sandbox::new();
        serve_teams(&s, status);
        let _operator = s.operator().start();
        team(&s, "shop", json!({}));
        let message = provisioning(team_config("a"))
            .apply(&s)
            .stalled(&s, "Rejected");
        assert!(
            message.contains("cannot hold conditions") && message.contains(why),
            "{message}"
        );
    }
}

#[test]
fn an_account_that_may_not_write_it_has_no_say() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a", "team"]);
    s.create(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: team, namespace: $ID-system}}",
    );
    grant(
        &s,
        "team",
        "team",
        Some("$ID-shop"),
        json!([rule("", &["configmaps"], MANAGE)]),
    );
    let account = json!({"namespace": "$ID-system", "name": "team"});
    let failing =
        provisioning(config("team").template(&sized())).with("serviceAccountRef", account);
    assert!(
        failing
            .apply(&s)
            .stalled(&s, "Forbidden")
            .contains("namespaces/status")
    );
    when(&s, NAMESPACE, "$ID-shop", Value::Null);
    provisioning(config("a").template(SETTINGS)).enforce(&s);
    when(&s, NAMESPACE, "$ID-shop", "True");
}
