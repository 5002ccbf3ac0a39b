//! A team or a tenant changes, keeps and learns nothing but its own.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, eventually};
use serde_json::{Value, json};

use crate::support::*;

const APP: Kind = ("$ID.example.com/v1", "App");

/// Its account may write ConfigMaps in `shop`, and nothing else.
fn team(s: &Sandbox) -> Config {
    let rules = json!([rule("", &["configmaps"], MANAGE)]);
    grant(s, "team", "team", Some("$ID-shop"), rules);
    config("team").with(
        "serviceAccountRef",
        json!({"namespace": "$ID-system", "name": "team"}),
    )
}

fn over_apps(s: &Sandbox) -> Config {
    tenant(s, "shop", &[]);
    s.apply(&open_crd("App", &["v1"]));
    let subject = json!({"apiVersion": APP.0, "kind": APP.1});
    config("apps")
        .of_kind(RESOURCE_CONFIG)
        .with("subject", subject)
}

fn add_app(s: &Sandbox, name: &str, spec: Value) {
    let metadata =
        json!({"name": name, "namespace": "$ID-shop", "labels": {"test": "$ID", "apps": "on"}});
    let app = json!({"apiVersion": APP.0, "kind": APP.1, "metadata": metadata, "spec": spec});
    eventually("the kind to be served", || {
        s.try_apply(&app.to_string()).is_ok()
    });
}

#[test]
fn a_teams_config_neither_keeps_a_revoked_object_nor_delays_its_deletion() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    for name in ["shop", "bank"] {
        tenant(&s, name, &["platform", "team"]);
    }
    config("platform")
        .template(VIEWERS)
        .template(SETTINGS)
        .enforce(&s);
    team(&s)
        .template(VIEWERS)
        .template(SETTINGS)
        .apply(&s)
        .stalled(&s, "Forbidden");
    tenant(&s, "shop", &["team"]);
    s.wait_gone(ROLE_BINDING, "$ID-shop/viewers");

    team(&s)
        .template("{{ does not compile")
        .apply(&s)
        .stalled(&s, "InvalidSpec");
    tenant(&s, "bank", &["team"]);
    s.wait_gone(ROLE_BINDING, "$ID-bank/viewers");
    s.wait_gone(CONFIG_MAP, "$ID-bank/settings");
    assert!(s.exists(CONFIG_MAP, "$ID-shop/settings"));
}

#[test]
fn a_teams_config_learns_of_a_namespace_only_once_its_account_may_read_it() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    for name in ["shop", "bank"] {
        tenant(&s, name, &["team"]);
    }
    let names = config_map(
        "name: all, namespace: $ID-shop",
        "{{ range .Subjects }}{{ .Name }}: x, {{ end }}",
    );
    let status = team(&s)
        .template(&names)
        .policy("scope", "Config")
        .enforce(&s);
    assert_eq!(status["subjects"]["selected"], 1);
    let count = |all: &Value| all["data"].as_object().unwrap().len();
    assert_eq!(count(&s.get(CONFIG_MAP, "$ID-shop/all")), 1);

    grant(
        &s,
        "team",
        "team",
        Some("$ID-bank"),
        json!([rule("", &["namespaces"], &["get"])]),
    );
    s.wait_until(CONFIG_MAP, "$ID-shop/all", |all| count(all) == 2);
}

#[test]
fn a_later_namespace_of_the_same_name_gets_neither_the_old_data_nor_a_copy() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "vault", &[]);
    tenant(&s, "shop", &["a"]);
    let copy = config_map(
        "name: copy",
        r#"found: '{{ len (lookup "v1" "Secret" "$ID-vault" .Name) | min 1 }}'"#,
    );
    let a = config("a")
        .template(
            "{apiVersion: v1, kind: Secret, metadata: {name: '{{ .Name }}', namespace: $ID-vault}}",
        )
        .policy("generate", json!({"password": {}}))
        .template(&copy);
    a.enforce(&s);
    s.delete(NAMESPACE, "$ID-shop");
    eventually("the namespace to go", || {
        s.try_get(NAMESPACE, "$ID-shop").is_none()
    });
    tenant(&s, "shop", &["a"]);
    a.status_when(&s, |status| {
        status["failures"]
            .to_string()
            .matches("data of an earlier")
            .count()
            == 2
    });
    assert!(!s.exists(CONFIG_MAP, "$ID-shop/copy"));
}

#[test]
fn neither_an_owner_reference_nor_a_finalizer_exempts_a_subject_from_a_policy() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let apps = over_apps(&s)
        .template(&DENY_ALL.replace("deny-all", "'{{ .Name }}'"))
        .template("{apiVersion: v1, kind: Service, metadata: {name: '{{ .Name }}'}, spec: {clusterIP: None}}");
    for name in ["first", "owned", "leaving"] {
        add_app(&s, name, json!({}));
    }
    apps.enforce(&s);
    let service = ("v1", "Service");
    let first = s.get(service, "$ID-shop/first");
    let owner = json!({"apiVersion": "v1", "kind": "Service", "name": "first", "uid": uid(&first), "controller": true});
    s.merge_patch(
        APP,
        "$ID-shop/leaving",
        json!({"metadata": {"finalizers": ["example.com/stay"]}}),
    );
    s.delete(APP, "$ID-shop/leaving");
    s.merge_patch(
        APP,
        "$ID-shop/owned",
        json!({"metadata": {"ownerReferences": [owner]}}),
    );
    s.wait_gone(service, "$ID-shop/owned");
    for name in ["$ID-shop/owned", "$ID-shop/leaving"] {
        s.delete(NETWORK_POLICY, name);
        s.wait_for(NETWORK_POLICY, name);
    }
    assert!(s.exists(service, "$ID-shop/leaving"));
    s.merge_patch(
        APP,
        "$ID-shop/leaving",
        json!({"metadata": {"finalizers": null}}),
    );
    s.wait_gone(NETWORK_POLICY, "$ID-shop/leaving");
}

#[test]
fn a_forced_sync_of_a_subject_keeps_its_companion_though_the_operator_misses_it() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    let apps = over_apps(&s).template(COMPANION).template(&config_map(
        "name: settings, namespace: '{{ .Name }}-argo'",
        "",
    ));
    let mut make_again = |owner: &str| {
        operator.kill();
        s.delete(APP, "$ID-shop/$ID-lab");
        add_app(&s, "$ID-lab", json!({"owner": owner}));
        operator.restart();
    };
    add_app(&s, "$ID-lab", json!({"owner": "ann"}));
    apps.enforce(&s);
    let audit = s.audit();
    make_again("ann");
    let successor = s.get(APP, "$ID-shop/$ID-lab");
    s.wait_until(NAMESPACE, "$ID-lab-argo", |companion| {
        companion.to_string().contains(uid(&successor))
    });
    assert_nothing_deleted(&s, &audit);
    make_again("eve");
    assert!(apps.stalled(&s, "Conflict").contains("an earlier"));
}

#[test]
fn a_subject_that_a_secrets_value_was_written_into_is_secret() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a", "b"]);
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: pin, namespace: $ID-shop}, stringData: {pin: hunter2}}");
    let pin = r#"'{{ (lookup "v1" "Secret" .Name "pin").data.pin | b64dec }}'"#;
    let itself = "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}', annotations: {pin: PIN} } }";
    config("a")
        .template(&itself.replace("PIN", pin))
        .enforce(&s);
    let message = config("b")
        .template("{{ fail .Annotations.pin }}")
        .apply(&s)
        .stalled(&s, "RenderFailed");
    assert!(!message.contains("hunter2"), "{message}");
}

#[test]
fn a_priority_counts_for_nothing_once_its_account_may_not_write() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a", "b"]);
    s.create(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: team, namespace: $ID-shop}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID-team}, rules: [{apiGroups: [''], resources: [namespaces], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $ID-team}, roleRef: {kind: ClusterRole, name: $ID-team}, subjects: [{kind: ServiceAccount, name: team, namespace: $ID-shop}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: team, namespace: $ID-shop}, roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: team, namespace: $ID-shop}]}",
    );
    config("a").template(&quota(10)).enforce(&s);
    let account = json!({"name": "team", "namespace": "$ID-shop"});
    let team = config("b").template(&quota(999)).with("priority", 5);
    team.with("serviceAccountRef", account).enforce(&s);
    operator.stop();
    s.delete(ROLE_BINDING, "$ID-shop/team");
    config("a").template(&quota(5)).apply(&s);
    operator.restart();
    s.wait_until(RESOURCE_QUOTA, "$ID-shop/quota", |it| {
        it["spec"]["hard"]["pods"] == "5"
    });
}

#[test]
fn suspend_for_tells_a_team_nothing_of_which_namespaces_exist() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["team"]);
    tenant(&s, "bank", &["team"]);
    let names = json!([{"name": "$ID-bank"}, {"name": "$ID-none"}]);
    let status = team(&s)
        .template(SETTINGS)
        .with("suspendFor", names)
        .enforce(&s);
    let alike = "suspendFor names $ID-bank, $ID-none, but no such subject is selected";
    assert_eq!(status["warnings"][0], s.expand(alike));
}

#[test]
fn an_account_adopts_only_what_it_may_delete() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["team"]);
    s.create(&config_map(
        "name: settings, namespace: $ID-shop",
        "theirs: x",
    ));
    let adopting = team(&s)
        .template(SETTINGS)
        .policy("adoptionPolicy", "Adopt");
    let rules = json!([rule("", &["configmaps"], &["get", "create", "patch"])]);
    grant(&s, "team", "team", Some("$ID-shop"), rules);
    let message = adopting.apply(&s).stalled(&s, "Forbidden");
    assert!(message.contains("delete"), "{message}");
    assert!(roles(&s.get(CONFIG_MAP, "$ID-shop/settings")).is_empty());
    adopting.policy("deletionPolicy", "Retain").enforce(&s);
}

#[test]
fn a_teams_config_gets_nothing_by_taking_the_name_of_a_deleted_one() {
    for is_down in [false, true] {
        let s = Sandbox::new();
        let mut operator = s.operator().flag("--deletion-grace", "3s").start();
        for name in ["shop", "bank"] {
            tenant(&s, name, &["team"]);
        }
        let platform = config("team").template(VIEWERS).template(SETTINGS);
        platform.enforce(&s);
        let settings = s.get(CONFIG_MAP, "$ID-shop/settings");
        let squatter = team(&s).template(SETTINGS);
        let squatter = squatter.with("deletionGrace", json!("1h"));
        if is_down {
            operator.kill();
        }
        platform.delete(&s);
        squatter.apply(&s);
        if is_down {
            operator.spawn();
        }
        for name in ["shop", "bank"] {
            s.wait_gone(ROLE_BINDING, &format!("$ID-{name}/viewers"));
        }
        s.wait_gone(CONFIG_MAP, "$ID-bank/settings");
        let status = squatter.status_when(&s, |it| it["objects"]["ready"] == 1);
        assert!(!status.to_string().contains("bank"), "{status}");

        operator.kill();
        operator.spawn();
        let kept = s.wait_until(CONFIG_MAP, "$ID-shop/settings", |it| roles(it).len() == 1);
        assert_eq!(uid(&kept), uid(&settings));
        let explained = s.nsconfig(&["explain", "$ID-shop", "-n$ID-system"]).ok();
        assert!(explained.contains("Owned"), "{explained}");
        squatter.with("deletionGrace", Value::Null).enforce(&s);
        s.delete(NAMESPACE_CONFIG, &platform.name);
        s.wait_gone(CONFIG_MAP, "$ID-shop/settings");
    }
}

#[test]
fn a_render_that_the_server_refuses_or_whose_account_has_lost_the_right_keeps_nothing() {
    for is_revoked in [false, true] {
        let s = Sandbox::new();
        let _operator = s.operator().start();
        tenant(&s, "shop", &["platform", "team"]);
        let settings = |data: &str| config_map("name: settings", data);
        config("platform").template(&settings("a: b")).enforce(&s);
        if is_revoked {
            let team = team(&s).template(&settings("a: b"));
            let team = team.with("deletionGrace", "1000h");
            team.enforce(&s);
            team.delete(&s);
            s.delete(ROLE_BINDING, "$ID-shop/team");
            // An account's rights are reviewed again at a restart, or within 30 s.
            drop(_operator);
            let _operator = s.operator().start();
            tenant(&s, "shop", &["team"]);
            s.wait_gone(CONFIG_MAP, "$ID-shop/settings");
        } else {
            let refused = team(&s).template(&settings("a: b, 'no key!': c"));
            refused.apply(&s).stalled(&s, "Rejected");
            tenant(&s, "shop", &["team"]);
            s.wait_gone(CONFIG_MAP, "$ID-shop/settings");
        }
    }
}

#[test]
fn a_config_that_is_made_again_with_an_account_and_waves_loses_no_binding() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let rules = json!([rule("*", &["*"], &["*"])]);
    grant(&s, "team", "team", Some("$ID-shop"), rules);
    let first = config("a").template(VIEWERS);
    first.enforce(&s);
    let binding = s.get(ROLE_BINDING, "$ID-shop/viewers");
    first.delete(&s);
    let account = json!({"namespace": "$ID-system", "name": "team"});
    let second = config("a")
        .template(&VIEWERS.replace("kind: Group", "kind: User"))
        .with("serviceAccountRef", account)
        .with("rollout", json!({"waves": [{"approval": true}]}));
    second.apply(&s);
    let kept = s.wait_until(ROLE_BINDING, "$ID-shop/viewers", |it| {
        roles(it).len() == 1 && it["metadata"]["annotations"].to_string().contains('@')
    });
    assert_eq!(
        (uid(&kept), &kept["subjects"]),
        (uid(&binding), &binding["subjects"])
    );
    second.status_when(&s, |it| it["rollout"]["waitingFor"] == "Approval");
    s.nsconfig(&["approve", &second.name, "-n$ID-system"]).ok();
    let changed = s.wait_until(ROLE_BINDING, "$ID-shop/viewers", |it| {
        it["subjects"][0]["kind"] == "User"
    });
    assert_eq!(uid(&changed), uid(&binding));
}

#[test]
fn a_subject_cannot_pick_anothers_object_from_a_lookup() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "bank", &[]);
    s.apply(&config_map("name: theirs, namespace: $ID-bank", "a: own"));
    let picked = config_map(
        "name: theirs, namespace: '{{ .metadata.name }}'",
        "a: taken",
    );
    let template = format!(
        r#"{{{{ range (lookup "v1" "Namespace" "" "").items }}}}{{{{ if eq .metadata.name $.Object.spec.peer }}}}
{picked}
{{{{ end }}}}{{{{ end }}}}"#
    );
    let apps = over_apps(&s).template(&template);
    add_app(&s, "web", json!({"peer": "$ID-bank"}));
    apps.apply(&s).stalled(&s, "Conflict");
    assert_eq!(s.get(CONFIG_MAP, "$ID-bank/theirs")["data"]["a"], "own");
}
