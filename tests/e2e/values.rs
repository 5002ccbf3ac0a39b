//! What must hold of one object's values: nothing is lost, nothing is left over, and it takes few requests.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Audit, Sandbox, Signal, eventually};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn drift_under_our_own_managers_name_is_repaired_also_across_a_restart() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a")
        .template(DENY_ALL)
        .template(SETTINGS)
        .enforce(&s);
    let as_us = |kind, name: &str, change: Value| {
        let managers = s.get(kind, name)["metadata"]["managedFields"].take();
        s.merge_patch(kind, name, change);
        s.try_get(kind, name)
            .map(|_| s.merge_patch(kind, name, json!({"metadata": {"managedFields": managers}})));
    };
    for is_stopped in [true, false] {
        if is_stopped {
            operator.stop();
        }
        as_us(
            NETWORK_POLICY,
            "$ID-shop/deny-all",
            json!({"spec": {"ingress": [{}]}}),
        );
        as_us(
            CONFIG_MAP,
            "$ID-shop/settings",
            json!({"data": {"size": "huge"}}),
        );
        if is_stopped {
            operator.restart();
        }
        s.wait_until(NETWORK_POLICY, "$ID-shop/deny-all", |policy| {
            policy["spec"]["ingress"].is_null()
        });
        s.wait_until(CONFIG_MAP, "$ID-shop/settings", |object| {
            object["data"]["size"] == "small"
        });
    }
}

#[test]
fn a_changed_union_is_undone_and_what_others_added_elsewhere_stays() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template("
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web} }
  template:
    metadata: {labels: {app: web} }
    spec: {containers: [{name: web, image: 'web:1', env: [{name: A, value: ours}], livenessProbe: {exec: {command: [ours]} } }]}").enforce(&s);
    let containers = "/spec/template/spec/containers";
    s.json_patch(DEPLOYMENT, "$ID-shop/web", json!([
        {"op": "replace", "path": format!("{containers}/0/env/0"), "value": {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}},
        {"op": "replace", "path": format!("{containers}/0/livenessProbe"), "value": {"tcpSocket": {"port": 1}}},
        {"op": "add", "path": format!("{containers}/-"), "value": {"name": "sidecar", "image": "theirs"}},
    ]));
    let web = s.wait_until(DEPLOYMENT, "$ID-shop/web", |web| {
        web.pointer(containers).unwrap()[0]["env"] == json!([{"name": "A", "value": "ours"}])
    });
    let containers = web.pointer(containers).unwrap();
    assert_eq!(
        (
            containers[0]["livenessProbe"].get("tcpSocket"),
            &containers[1]["name"]
        ),
        (None, &json!("sidecar"))
    );
}

#[test]
fn a_policy_that_a_finalizer_holds_is_still_repaired() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(DENY_ALL).enforce(&s);
    let edit = |change: Value| s.merge_patch(NETWORK_POLICY, "$ID-shop/deny-all", change);
    edit(json!({"metadata": {"finalizers": ["example.com/keep"]}}));
    s.delete(NETWORK_POLICY, "$ID-shop/deny-all");
    edit(json!({"spec": {"ingress": [{}]}}));
    s.wait_until(NETWORK_POLICY, "$ID-shop/deny-all", |policy| {
        policy["spec"]["ingress"].is_null()
    });
    edit(json!({"metadata": {"finalizers": null}}));
}

#[test]
fn a_binding_that_will_not_go_grants_nothing_and_is_reported() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(VIEWERS);
    a.enforce(&s);
    let hold = |finalizers: Value| {
        s.merge_patch(
            ROLE_BINDING,
            "$ID-shop/viewers",
            json!({"metadata": {"finalizers": finalizers}}),
        )
    };
    let is_emptied = || {
        s.wait_until(ROLE_BINDING, "$ID-shop/viewers", |binding| {
            binding["subjects"].is_null()
        })
    };
    hold(json!(["example.com/keep"]));
    tenant(&s, "shop", &[]);
    assert!(a.stalled(&s, "Terminating").contains("example.com/keep"));
    is_emptied();
    let regain = || {
        s.merge_patch(
            ROLE_BINDING,
            "$ID-shop/viewers",
            json!({"subjects": [{"kind": "Group", "name": "back"}]}),
        )
    };
    regain();
    is_emptied();
    operator.stop();
    regain();
    operator.restart();
    is_emptied();
    hold(Value::Null);
    a.ready(&s);
}

#[test]
fn a_value_too_large_for_a_mark_is_merged_over_and_put_back() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let bundle = "0123456789\n".repeat(90_000);
    let theirs = json!({"metadata": {"name": "settings"}, "data": {"size": bundle}});
    s.request(
        "POST",
        &s.path(CONFIG_MAP, "$ID-shop/").unwrap(),
        "application/json",
        &theirs,
    )
    .unwrap();
    config("a").template(SETTINGS).enforce(&s);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-shop/settings")["data"]["size"],
        "small"
    );
    operator.restart();
    tenant(&s, "shop", &[]);
    let after = s.wait_until(CONFIG_MAP, "$ID-shop/settings", |object| {
        roles(object).is_empty()
    });
    assert!(after["data"]["size"] == bundle);
    eventually("no stored originals", || {
        s.list(CONFIG_MAP, "$ID-system", "nsconfig.io/originals")
            .is_empty()
    });
}

#[test]
fn a_source_in_a_selected_namespace_is_rotated_and_deleted_for_good() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "certs", &["a"]);
    s.create(&config_map("name: ca, namespace: $ID-certs", "pem: '0'"));
    let copy = config_map("name: ca", "pem: '{{ .data.pem }}'");
    config("a")
        .template(&format!(
            "{{{{ with lookup \"v1\" \"ConfigMap\" \"$ID-certs\" \"ca\" }}}}{copy}{{{{ end }}}}"
        ))
        .enforce(&s);
    let audit = s.audit();
    for turn in ["1", "2", "3"] {
        s.merge_patch(CONFIG_MAP, "$ID-certs/ca", json!({"data": {"pem": turn}}));
        s.wait_until(CONFIG_MAP, "$ID-shop/ca", |copy| {
            copy["data"]["pem"] == turn
        });
        assert_eq!(s.get(CONFIG_MAP, "$ID-certs/ca")["data"]["pem"], turn);
    }
    s.delete(CONFIG_MAP, "$ID-certs/ca");
    s.wait_gone(CONFIG_MAP, "$ID-shop/ca");
    assert!(!s.exists(CONFIG_MAP, "$ID-certs/ca"));
    assert_eq!(deletions(&s, &audit), ["configmaps $ID-shop/ca"]);
}

#[test]
fn a_generated_password_outlasts_an_edit_a_restart_a_recreation_and_its_config() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "bank", &["a"]);
    let secret = |rest: &str| {
        config("a")
            .template(&format!(
                "{{apiVersion: v1, kind: Secret, metadata: {{name: db}}, {rest} }}"
            ))
            .policy(
                "generate",
                json!({"password": {"length": 48, "charset": "ab"}}),
            )
            .policy("recreate", true)
    };
    let password = |name: &str| {
        s.get(SECRET, name)["data"]["password"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    secret("stringData: {username: ann}").enforce(&s);
    let first = password("$ID-shop/db");
    assert!(
        first.len() == 64 && first != password("$ID-bank/db"),
        "{first}"
    );
    secret("stringData: {username: bo}").enforce(&s);
    operator.restart();
    let typed = secret("type: kubernetes.io/basic-auth");
    typed.enforce(&s);
    typed.delete(&s);
    let kept = s.wait_until(SECRET, "$ID-shop/db", |secret| {
        roles(secret) == ["Retained"]
    });
    assert_eq!(kept["data"], json!({"password": first}));
    assert_eq!(kept["metadata"]["labels"]["nsconfig.io/retained"], "true");
}

#[test]
fn two_operators_at_once_never_change_a_generated_password() {
    let s = Sandbox::new();
    let _operators = [s.operator().start(), s.operator().start()];
    (0..20).for_each(|index| drop(tenant(&s, &format!("n{index}"), &["a"])));
    let audit = s.audit();
    config("a")
        .template("{apiVersion: v1, kind: Secret, metadata: {name: db}}")
        .policy("generate", json!({"password": {"length": 32}}))
        .enforce(&s);
    wait_for_a_prune(&s);
    let writes = audit.writes().into_iter().filter(|it| it.name == "db");
    let (accepted, refused): (Vec<_>, Vec<_>) = writes.partition(|it| it.code < 300);
    assert_eq!(accepted.len(), 20, "beside {} that lost", refused.len());
}

#[test]
fn a_binding_made_again_keeps_the_subjects_that_are_left_to_others_even_across_a_crash() {
    crash_while_making_a_binding_again(false);
}

#[test]
fn a_second_leader_finishes_making_a_binding_again_with_what_the_first_stored() {
    crash_while_making_a_binding_again(true);
}

fn crash_while_making_a_binding_again(has_second_leader: bool) {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let with_role = |role: &str| {
        config("a")
            .template(&VIEWERS.replace("name: view}", role))
            .policy("excludedPaths", json!([".subjects"]))
    };
    with_role("name: view}").enforce(&s);
    let change = json!({"metadata": {"finalizers": ["example.com/keep"]}, "subjects": [{"kind": "Group", "name": "successors"}]});
    let before = s.merge_patch(ROLE_BINDING, "$ID-shop/viewers", change);
    let mut second = has_second_leader.then(|| s.operator().start());
    if let Some(second) = &mut second {
        operator.kill();
        wait_for_a_prune(&s);
        second.signal(Signal::Stop);
        operator.restart();
    }
    with_role("name: edit}")
        .apply(&s)
        .stalled(&s, "Terminating");
    operator.kill();
    s.merge_patch(
        ROLE_BINDING,
        "$ID-shop/viewers",
        json!({"metadata": {"finalizers": null}}),
    );
    match &mut second {
        Some(second) => second.signal(Signal::Cont),
        None => operator.restart(),
    }
    let after = s.wait_until(ROLE_BINDING, "$ID-shop/viewers", |binding| {
        binding["roleRef"]["name"] == "edit"
    });
    assert_eq!(after["subjects"], before["subjects"]);
    nsconfig_testkit::eventually("the stored values to go", || {
        let secrets = s.list(SECRET, "$ID-system", "nsconfig.io/state");
        secrets
            .iter()
            .all(|it| it["data"]["predecessor.json"].is_null())
    });
}

/// The verbs of the requests about single objects of this name.
fn requests(s: &Sandbox, audit: &Audit, name: &str) -> Vec<String> {
    let entries = audit
        .entries()
        .into_iter()
        .filter(|entry| entry.name == s.expand(name));
    entries.map(|entry| entry.verb).collect()
}

#[test]
fn one_request_creates_changes_or_deletes_an_object_and_three_make_a_binding_again() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let with = |value: &str| {
        config("a")
            .template(&COMPANION.replace("-argo'", &format!("-argo', labels: {{v: {value}}} ")))
            .template(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: robot}}, imagePullSecrets: [{{name: {value}}}]}}"))
            .template(&VIEWERS.replace("'{{ .Name }}'", value))
    };
    for value in ["one", "two"] {
        let audit = s.audit();
        with(value).enforce(&s);
        assert_eq!(requests(&s, &audit, "robot"), ["patch"]);
        assert_eq!(requests(&s, &audit, "viewers"), ["patch"]);
        // A second one corrects the mark, where a busy server took over a second to answer.
        let namespace = requests(&s, &audit, "$ID-shop-argo");
        assert!(
            namespace == ["patch"] || (value == "one" && namespace == ["patch"; 2]),
            "{namespace:?}"
        );
    }
    let audit = s.audit();
    config("a")
        .template(&VIEWERS.replace("name: view}", "name: edit}"))
        .enforce(&s);
    assert_eq!(
        requests(&s, &audit, "viewers"),
        ["create", "delete", "patch"]
    );
    let audit = s.audit();
    tenant(&s, "shop", &[]);
    s.wait_gone(ROLE_BINDING, "$ID-shop/viewers");
    eventually("one deletion", || {
        requests(&s, &audit, "viewers") == ["delete"]
    });
}

#[test]
fn two_requests_merge_once_the_template_is_known_to_merge() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    config("a").template(SETTINGS).enforce(&s);
    for (name, expected) in [
        ("first", &["patch", "get", "patch"][..]),
        ("second", &["get", "patch"]),
    ] {
        tenant(&s, name, &[]);
        s.create(&config_map(
            &format!("name: settings, namespace: $ID-{name}"),
            "",
        ));
        let audit = s.audit();
        tenant(&s, name, &["a"]);
        s.wait_until(CONFIG_MAP, &format!("$ID-{name}/settings"), |object| {
            roles(object) == ["Merged"]
        });
        eventually("the requests", || {
            requests(&s, &audit, "settings") == expected
        });
    }
}

#[test]
fn no_edit_removes_or_replaces_a_generated_value() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: $ID-shop}, data: {password: ''}}");
    let secret = |rest: &str| {
        config("a").template(&format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: db}} {rest} }}"
        ))
    };
    let generating = |key: &str| secret("").policy("generate", json!({key: {}}));
    let password = || s.get(SECRET, "$ID-shop/db")["data"]["password"].take();
    generating("password").enforce(&s);
    let first = password();
    assert_ne!(first, "");
    for edit in [generating("pasword"), secret(""), generating("password")] {
        edit.enforce(&s);
        assert_eq!(password(), first);
    }
    let literal = secret(", stringData: {password: x}");
    assert!(
        literal
            .apply(&s)
            .stalled(&s, "Conflict")
            .contains("remove that key")
    );
    assert_eq!(password(), first);
    s.merge_patch(SECRET, "$ID-shop/db", json!({"data": {"password": null}}));
    literal.ready(&s);
    assert_eq!(password(), "eA==");
}

#[test]
fn an_object_that_is_rendered_only_while_it_is_absent_stays_and_is_left_to_others() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let unless = |test: &str, object: &str| format!("{{{{ if not {test} }}}}{object}{{{{ end }}}}");
    let a = config("a")
        .template(&unless(
            r#"(lookup "v1" "ConfigMap" .Name "settings")"#,
            &format!("{SETTINGS}\n---\n{VIEWERS}"),
        ))
        .template(&unless(
            r#"(lookup "v1" "ResourceQuota" .Name "").items"#,
            &quota(1),
        ));
    let audit = s.audit();
    a.enforce(&s);
    wait_for_a_prune(&s);
    s.merge_patch(
        CONFIG_MAP,
        "$ID-shop/settings",
        json!({"data": {"size": "theirs"}}),
    );
    operator.restart();
    wait_for_a_prune(&s);
    a.ready(&s);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-shop/settings")["data"]["size"],
        "theirs"
    );
    let deleted = deletions(&s, &audit);
    assert!(deleted.iter().all(|it| !it.contains("shop")), "{deleted:?}");
    let mut renamed = a.clone();
    renamed.name = "$ID-renamed".into();
    renamed.enforce(&s);
    a.delete(&s);
    s.wait_until(CONFIG_MAP, "$ID-shop/settings", |it| roles(it).len() == 1);
    wait_for_a_prune(&s);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-shop/settings")["data"]["size"],
        "theirs"
    );
    tenant(&s, "shop", &[]);
    s.wait_gone(CONFIG_MAP, "$ID-shop/settings");
    s.wait_gone(RESOURCE_QUOTA, "$ID-shop/quota");
}

#[test]
fn a_config_that_undoes_itself_stalls_and_still_revokes_for_others_changes() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["label", "pair"]);
    let label =
        "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}', labels: {done: 'y'} } }";
    let by_label = config("label").template(&format!(
        "{{{{ if not .Labels.done }}}}{label}\n---\n{SETTINGS}{{{{ end }}}}"
    ));
    let only_if = |test: &str, other: &str, name: &str| {
        let object = config_map(&format!("name: {name}"), "");
        format!(
            r#"{{{{ if {test} (lookup "v1" "ConfigMap" .Name "{other}") }}}}{object}{{{{ end }}}}"#
        )
    };
    let by_lookups = config("pair")
        .template(&only_if("not", "second", "first"))
        .template(&only_if("", "first", "second"));
    for config in [by_label.apply(&s), by_lookups.apply(&s)] {
        assert!(
            config
                .stalled(&s, "DeletionDeferred")
                .contains("reads what it writes")
        );
    }
    let audit = s.audit();
    wait_for_a_prune(&s);
    assert!(deletions(&s, &audit).iter().all(|it| !it.contains("shop")));
    tenant(&s, "shop", &[]);
    for name in ["settings", "first", "second"] {
        s.wait_gone(CONFIG_MAP, &format!("$ID-shop/{name}"));
    }
}

#[test]
fn a_source_that_is_replaced_within_the_grace_period_empties_no_copy() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let source = |value: &str| {
        s.create(&config_map(
            "name: source, namespace: $ID-system",
            &format!("k: {value}"),
        ))
    };
    source("old");
    let copy = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {{ (lookup "v1" "ConfigMap" "$ID-system" "source").data | toJson }} }"#;
    let a = config("a").template(copy).with("deletionGrace", "1h");
    a.enforce(&s);
    let before = s.get(CONFIG_MAP, "$ID-shop/copy");
    s.delete(CONFIG_MAP, "$ID-system/source");
    a.status_when(&s, |it| {
        it["warnings"]
            .to_string()
            .contains("ConfigMap source that templates look up has gone")
    });
    assert_eq!(s.get(CONFIG_MAP, "$ID-shop/copy"), before);
    source("new");
    s.wait_until(CONFIG_MAP, "$ID-shop/copy", |it| it["data"]["k"] == "new");
}

#[test]
fn a_null_clears_a_pods_account_under_both_of_its_names() {
    const DEPLOYMENT: Kind = ("apps/v1", "Deployment");
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let template = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent} }
  template:
    metadata: {labels: {app: agent} }
    spec: {serviceAccountName: null, containers: [{name: agent, image: agent}]}";
    config("a").template(template).enforce(&s);
    let pod = json!({"serviceAccountName": "power"});
    s.merge_patch(
        DEPLOYMENT,
        "$ID-shop/agent",
        json!({"spec": {"template": {"spec": pod}}}),
    );
    s.wait_until(DEPLOYMENT, "$ID-shop/agent", |it| {
        it["spec"]["template"]["spec"]["serviceAccountName"].is_null()
    });
}

#[test]
fn a_null_leaves_the_class_that_a_claim_was_given() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let claim = |label: &str| {
        config("a").template(&format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: work, labels: {{v: {label}}} }}, spec: {{accessModes: [ReadWriteOnce], storageClassName: null, resources: {{requests: {{storage: 1Gi}} }} }} }}"
    ))
    };
    claim("one").enforce(&s);
    let kind = ("v1", "PersistentVolumeClaim");
    s.merge_patch(
        kind,
        "$ID-shop/work",
        json!({"spec": {"storageClassName": "standard"}}),
    );
    claim("two").enforce(&s);
    s.apply(
        &claim("three")
            .text()
            .replace("storageClassName: null", "storageClassName: standard"),
    );
    claim("three").ready(&s);
    claim("four").enforce(&s);
    assert_eq!(
        s.get(kind, "$ID-shop/work")["spec"]["storageClassName"],
        "standard"
    );
}

#[test]
fn an_exception_keeps_its_value_while_it_is_suspended_and_stalls_nothing() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a", "b"]);
    let exception = config("b").template(&quota(500)).with("priority", 10);
    config("a").template(&quota(1)).enforce(&s);
    exception.enforce(&s);
    exception
        .clone()
        .with("suspend", true)
        .apply(&s)
        .status_when(&s, |_| true);
    let pods = |quota: &Value| quota["spec"]["hard"]["pods"].clone();
    config("a").template(&quota(2)).enforce(&s);
    assert_eq!(pods(&s.get(RESOURCE_QUOTA, "$ID-shop/quota")), "500");
    exception.enforce(&s);
    exception.delete(&s);
    s.wait_until(RESOURCE_QUOTA, "$ID-shop/quota", |quota| pods(quota) == "2");
}

#[test]
fn an_exception_changes_a_bindings_role_and_its_end_changes_it_back() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a", "b"]);
    config("a").template(VIEWERS).enforce(&s);
    let has_role = |role: &'static str| {
        s.wait_until(ROLE_BINDING, "$ID-shop/viewers", move |it| {
            it["roleRef"]["name"] == role
        })
    };
    let wider = VIEWERS.replace("name: view}", "name: edit}");
    config("b").template(&wider).with("priority", 5).enforce(&s);
    has_role("edit");
    config("a").ready(&s);
    tenant(&s, "shop", &["a"]);
    has_role("view");
    config("a").ready(&s);
}

#[test]
fn a_merge_that_is_stripped_while_the_operator_is_down_is_still_undone() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    s.create(&config_map(
        "name: settings, namespace: $ID-shop",
        "size: huge",
    ));
    config("a").template(SETTINGS).enforce(&s);
    operator.stop();
    let stripped =
        json!({"metadata": {"labels": null, "annotations": null, "managedFields": [{}]}});
    s.merge_patch(CONFIG_MAP, "$ID-shop/settings", stripped);
    tenant(&s, "shop", &[]);
    operator.restart();
    s.wait_until(CONFIG_MAP, "$ID-shop/settings", |it| {
        it["data"]["size"] == "huge"
    });
}
