//! Rights that are narrow, missing, granted late or revoked.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, eventually};
use serde_json::{Value, json};

use crate::support::*;

fn allow_config_maps(s: &Sandbox, account: &str, namespace: &str, verbs: &[&str]) {
    grant(
        s,
        account,
        "config-maps",
        Some(namespace),
        json!([rule("", &["configmaps"], verbs)]),
    );
}

fn failure_of<'a>(status: &'a Value, subject: &str) -> &'a str {
    let failure = status["failures"]
        .as_array()
        .unwrap()
        .iter()
        .find(|failure| failure["subject"] == subject && failure["reason"] == "Forbidden");
    failure.map_or("", |failure| failure["message"].as_str().unwrap())
}

#[test]
fn watches_fall_back_to_single_namespaces_and_return_when_allowed() {
    let s = restricted_sandbox();
    let mut operator = s.operator().start();
    for name in ["n1", "n2", "n3"] {
        tenant(&s, name, &["a"]);
        allow_config_maps(&s, "operator", &format!("$ID-{name}"), MANAGE);
    }
    let watches = |operator: &nsconfig_testkit::Operator, count: f64| {
        // Configs, namespaces and the store's four shelves are watched besides.
        eventually("the watches", || {
            Some(operator.metric("nsconfig_watches", &[])).filter(|open| *open == Some(count + 6.0))
        });
    };
    config("a").template(SETTINGS).enforce(&s);
    watches(&operator, 3.0);
    s.merge_patch(
        CONFIG_MAP,
        "$ID-n1/settings",
        json!({"data": {"size": "theirs"}}),
    );
    s.wait_until(CONFIG_MAP, "$ID-n1/settings", |object| {
        object["data"]["size"] == "small"
    });

    operator.kill();
    tenant(&s, "n3", &[]);
    operator.restart();
    s.wait_gone(CONFIG_MAP, "$ID-n3/settings");
    watches(&operator, 2.0);

    grant(
        &s,
        "operator",
        "$ID-everywhere",
        None,
        json!([rule("", &["configmaps"], &["list", "watch"])]),
    );
    watches(&operator, 1.0);
    s.delete(CONFIG_MAP, "$ID-n1/settings");
    s.wait_for(CONFIG_MAP, "$ID-n1/settings");

    operator.kill();
    s.delete(CLUSTER_ROLE_BINDING, "$ID-everywhere");
    tenant(&s, "n2", &[]);
    operator.restart();
    s.wait_gone(CONFIG_MAP, "$ID-n2/settings");
}

#[test]
fn a_missing_right_is_named_blocks_nothing_else_and_heals_when_granted() {
    let s = restricted_sandbox();
    let _operator = s.operator().start();
    for name in ["allowed", "closed", "read-only"] {
        tenant(&s, name, &["a"]);
    }
    allow_config_maps(&s, "operator", "$ID-allowed", MANAGE);
    allow_config_maps(&s, "operator", "$ID-read-only", &MANAGE[..3]);
    let a = config("a").template(SETTINGS);
    let status = a.apply(&s).status_when(&s, |status| {
        status["objects"]["ready"] == 1 && status["objects"]["failed"] == 2
    });
    for (namespace, verb) in [("$ID-closed", "list"), ("$ID-read-only", "patch")] {
        let (namespace, message) = (
            s.expand(namespace),
            failure_of(&status, &s.expand(namespace)),
        );
        assert!(message.contains(&format!("cannot {verb} resource \"configmaps\" in API group \"\" in the namespace \"{namespace}\"")), "{status}");
        allow_config_maps(&s, "operator", &namespace, MANAGE);
    }
    assert_eq!(a.ready(&s)["objects"]["ready"], 3);
}

#[test]
fn a_refused_list_deletes_nothing_and_is_reported() {
    let s = restricted_sandbox();
    grant(
        &s,
        "operator",
        "$ID-objects",
        None,
        json!([
            rule("", &["configmaps"], MANAGE),
            rule("rbac.authorization.k8s.io", &["clusterroles"], &["*"])
        ]),
    );
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(SETTINGS).template(CLUSTER_READER);
    a.enforce(&s);
    let audit = s.audit();
    let rules = s.get(CLUSTER_ROLE, "$ID-base")["rules"].take();
    s.json_patch(
        CLUSTER_ROLE,
        "$ID-base",
        json!([{"op": "remove", "path": "/rules/2"}]),
    );
    operator.restart();
    assert!(
        a.stalled(&s, "Forbidden")
            .contains("cannot list resource \"namespaces\"")
    );

    s.merge_patch(CLUSTER_ROLE, "$ID-base", json!({"rules": rules}));
    a.ready(&s);
    assert_nothing_deleted(&s, &audit);
}

#[test]
fn a_right_revoked_mid_run_deletes_nothing() {
    let s = restricted_sandbox();
    let mut operator = s.operator().start();
    for name in ["shop", "canary"] {
        tenant(&s, name, &[]);
        allow_config_maps(&s, "operator", &format!("$ID-{name}"), MANAGE);
    }
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(SETTINGS);
    a.enforce(&s);
    let audit = s.audit();
    allow_config_maps(&s, "operator", "$ID-shop", &["delete"]);
    s.merge_patch(
        CONFIG_MAP,
        "$ID-shop/settings",
        json!({"data": {"size": "theirs"}}),
    );
    a.stalled(&s, "Forbidden");
    operator.restart();
    assert_nothing_deleted(&s, &audit);
    allow_config_maps(&s, "operator", "$ID-shop", MANAGE);
    s.wait_until(CONFIG_MAP, "$ID-shop/settings", |object| {
        object["data"]["size"] == "small"
    });
}

#[test]
fn a_config_has_only_its_accounts_rights_even_for_its_clean_up() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    allow_config_maps(&s, "robot", "$ID-shop", &["create", "patch"]);
    let audit = s.audit();
    let a = config("a")
        .with(
            "serviceAccountRef",
            json!({"namespace": "$ID-system", "name": "robot"}),
        )
        .template(SETTINGS)
        .template(VIEWERS);
    assert!(
        a.apply(&s)
            .stalled(&s, "Forbidden")
            .contains(":robot\" cannot patch resource \"rolebindings\"")
    );
    s.wait_for(CONFIG_MAP, "$ID-shop/settings");

    operator.kill();
    a.delete(&s);
    operator.restart();
    eventually("a refused deletion", || {
        audit
            .writes()
            .iter()
            .any(|entry| entry.verb == "delete" && entry.code == 403)
    });
    allow_config_maps(&s, "robot", "$ID-shop", MANAGE);
    s.wait_gone(CONFIG_MAP, "$ID-shop/settings");
    let mut writes = audit
        .writes()
        .into_iter()
        .filter(|entry| entry.namespace == s.expand("$ID-shop") && entry.resource != "events");
    assert!(writes.all(|entry| entry.impersonated_user.ends_with(":robot")));
}

#[test]
fn no_config_is_shown_what_only_another_could_look_up() {
    let s = Sandbox::new();
    let _operator = s
        .operator()
        .flag("--default-service-account", "$ID-system/robot")
        .start();
    tenant(&s, "shop", &["trusted", "default"]);
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: pin, namespace: $ID-system}, stringData: {pin: '1'}}");
    allow_config_maps(&s, "robot", "$ID-shop", MANAGE);
    let copy = |name: &str| {
        config(name).template(&config_map(
            &format!("name: {name}"),
            r#"pin: '{{ (lookup "v1" "Secret" "$ID-system" "pin").data.pin }}'"#,
        ))
    };
    copy("trusted")
        .with(
            "serviceAccountRef",
            json!({"namespace": "$ID-system", "name": "operator"}),
        )
        .enforce(&s);
    assert!(
        copy("default")
            .apply(&s)
            .stalled(&s, "Forbidden")
            .contains(":robot")
    );
    assert!(!s.exists(CONFIG_MAP, "$ID-shop/default"));

    grant(
        &s,
        "robot",
        "pin",
        Some("$ID-system"),
        json!([rule("", &["secrets"], &MANAGE[..3])]),
    );
    s.wait_for(CONFIG_MAP, "$ID-shop/default");
    s.delete(ROLE_BINDING, "$ID-system/pin");
    s.merge_patch(
        SECRET,
        "$ID-system/pin",
        json!({"stringData": {"pin": "2"}}),
    );
    s.wait_until(CONFIG_MAP, "$ID-shop/trusted", |copy| {
        copy["data"]["pin"] == "Mg=="
    });
    copy("default").stalled(&s, "Forbidden");
    assert_eq!(s.get(CONFIG_MAP, "$ID-shop/default")["data"]["pin"], "MQ==");
}

#[test]
fn a_priority_lends_a_config_no_other_configs_rights() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["platform", "team"]);
    let platform = config("platform").template(VIEWERS);
    platform.enforce(&s);
    let stated = s.get(ROLE_BINDING, "$ID-shop/viewers")["subjects"].take();
    config("team")
        .with(
            "serviceAccountRef",
            json!({"namespace": "$ID-system", "name": "robot"}),
        )
        .with("priority", 1)
        .template(&VIEWERS.replace("name: '{{ .Name }}'", "name: intruders"))
        .apply(&s)
        .stalled(&s, "Forbidden");
    assert_eq!(s.get(ROLE_BINDING, "$ID-shop/viewers")["subjects"], stated);
    s.delete(ROLE_BINDING, "$ID-shop/viewers");
    assert_eq!(
        s.wait_for(ROLE_BINDING, "$ID-shop/viewers")["subjects"],
        stated
    );
    platform.ready(&s);
}
