//! The ownership table, row by row, and each template's policies.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, eventually};
use serde_json::{Value, json};

use crate::support::*;

const THEIRS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: $ID-shop}, data: {size: huge, theirs: '1'}}";

#[test]
fn an_absent_object_is_created_and_later_deleted() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a")
        .template(SETTINGS)
        .template(DENY_ALL)
        .enforce(&s);
    let marks = s.get(CONFIG_MAP, "$ID-shop/settings")["metadata"]["annotations"].to_string();
    assert!(
        marks.contains(&s.expand("NamespaceConfig/$ID-a")) && marks.contains(&s.expand("$ID-shop")),
        "{marks}"
    );

    config("a").template(DENY_ALL).enforce(&s);
    assert!(!s.exists(CONFIG_MAP, "$ID-shop/settings"));
    assert!(s.exists(NETWORK_POLICY, "$ID-shop/deny-all"));
}

#[test]
fn a_retained_object_is_let_go_and_taken_back() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a")
        .template(SETTINGS)
        .policy("deletionPolicy", "Retain");
    a.enforce(&s);
    tenant(&s, "shop", &[]);
    a.status_when(&s, |status| status["objects"]["retained"] == 1);
    let let_go = s.merge_patch(
        CONFIG_MAP,
        "$ID-shop/settings",
        json!({"data": {"size": "mine now"}}),
    );
    wait_for_a_prune(&s);
    assert_eq!(s.get(CONFIG_MAP, "$ID-shop/settings"), let_go);

    tenant(&s, "shop", &["a"]);
    let taken_back = s.wait_until(CONFIG_MAP, "$ID-shop/settings", |object| {
        object["data"]["size"] == "small"
    });
    assert_eq!(
        (uid(&taken_back), roles(&taken_back)),
        (uid(&let_go), vec!["Owner".to_owned()])
    );
}

#[test]
fn a_merge_wins_and_is_withdrawn_to_what_was_there() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let before = s.create(THEIRS);
    let merging = |data: &str| config("a").template(&config_map("name: settings", data));
    assert_eq!(
        merging("size: small, ours: '1'").enforce(&s)["objects"]["merged"],
        1
    );
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-shop/settings")["data"],
        json!({"size": "small", "ours": "1", "theirs": "1"})
    );
    merging("size: large, theirs: '2'").enforce(&s);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-shop/settings")["data"],
        json!({"size": "large", "theirs": "2"})
    );
    merging("size: large, ours: '2'").enforce(&s);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-shop/settings")["data"],
        json!({"size": "large", "ours": "2", "theirs": "1"})
    );

    config("a").delete(&s);
    let after = s.wait_until(CONFIG_MAP, "$ID-shop/settings", |object| {
        roles(object).is_empty()
    });
    assert_eq!(
        (uid(&after), &after["data"], &after["metadata"]["labels"]),
        (uid(&before), &before["data"], &Value::Null)
    );
}

#[test]
fn a_secrets_value_is_overwritten_only_on_request_and_ours_leave_with_us() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let before = s.create("{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $ID-shop}, stringData: {pin: old-pin, theirs: x}}");
    let a = config("a").template(
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: new, extra: x} }",
    );
    assert!(a.apply(&s).stalled(&s, "Conflict").contains("pin"));
    assert_eq!(s.get(SECRET, "$ID-shop/s"), before);

    a.policy("adoptionPolicy", "Merge").enforce(&s);
    assert!(
        !s.get(SECRET, "$ID-shop/s")
            .to_string()
            .contains("b2xkLXBpbg")
    );
    tenant(&s, "shop", &[]);
    let after = s.wait_until(SECRET, "$ID-shop/s", |secret| roles(secret).is_empty());
    assert_eq!(after["data"], json!({"theirs": "eA=="}));
}

#[test]
fn a_merged_role_gets_its_rules_back_but_not_forged_ones() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    let role = |metadata: &str, resource: &str| {
        format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{ {metadata} }}, rules: [{{apiGroups: [''], resources: [{resource}], verbs: [get]}}]}}"
        )
    };
    for name in ["honest", "forger"] {
        tenant(&s, name, &["a"]);
        s.create(&role(&format!("name: r, namespace: $ID-{name}"), "pods"));
    }
    config("a")
        .template(&role("name: r", "services"))
        .enforce(&s);
    operator.stop();
    let annotations = s.get(ROLE, "$ID-forger/r")["metadata"]["annotations"]
        .to_string()
        .replace("pods", "secrets");
    s.merge_patch(
        ROLE,
        "$ID-forger/r",
        json!({"metadata": {"annotations": serde_json::from_str::<Value>(&annotations).unwrap()}}),
    );
    config("a").apply(&s);
    operator.restart();

    let rules =
        |name: &str| s.wait_until(ROLE, name, |role| roles(role).is_empty())["rules"].to_string();
    assert!(rules("$ID-honest/r").contains("pods"));
    assert_eq!(rules("$ID-forger/r"), rules("$ID-honest/r"));
}

#[test]
fn an_adopted_object_is_owned_in_place() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let before = s.create(THEIRS);
    let adopting = |data: &str| {
        config("a")
            .template(&config_map("name: settings", data))
            .policy("adoptionPolicy", "Adopt")
    };
    assert_eq!(
        adopting("size: huge, ours: '1'").enforce(&s)["objects"]["merged"],
        0
    );
    adopting("ours: '1'").enforce(&s);
    let after = s.get(CONFIG_MAP, "$ID-shop/settings");
    assert_eq!(
        (uid(&after), &after["data"]),
        (uid(&before), &json!({"ours": "1", "theirs": "1"}))
    );
    tenant(&s, "shop", &[]);
    s.wait_gone(CONFIG_MAP, "$ID-shop/settings");
}

#[test]
fn a_refused_object_is_reported_and_never_touched() {
    let s = Sandbox::new();
    let operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "infra", &["a"]);
    let before = s.create(THEIRS);
    let a = config("a")
        .template(SETTINGS)
        .policy("adoptionPolicy", "Refuse");
    assert!(
        a.apply(&s)
            .stalled(&s, "Conflict")
            .contains(&s.expand("ConfigMap $ID-shop/settings"))
    );
    assert_eq!(operator.metric("nsconfig_conflicts_total", &[]), Some(1.0));
    s.wait_for(CONFIG_MAP, "$ID-infra/settings");
    a.delete(&s);
    s.wait_gone(CONFIG_MAP, "$ID-infra/settings");
    assert_eq!(s.get(CONFIG_MAP, "$ID-shop/settings"), before);
}

#[test]
fn an_object_rendered_alike_waits_for_the_last_of_its_subjects_and_configs() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "common", &[]);
    let shared = config_map("name: shared, namespace: $ID-common", "a: b");
    for (name, selected_by) in [("n1", "a"), ("n2", "a"), ("n3", "b")] {
        tenant(&s, name, &[selected_by]);
    }
    assert_eq!(
        config("a").template(&shared).enforce(&s)["objects"]["desired"],
        1
    );
    config("b").template(&shared).enforce(&s);
    let audit = s.audit();

    tenant(&s, "n3", &[]);
    s.wait_until(CONFIG_MAP, "$ID-common/shared", |object| {
        roles(object).len() == 1
    });
    operator.kill();
    tenant(&s, "n1", &[]);
    operator.restart();
    assert_nothing_deleted(&s, &audit);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-common/shared")["data"],
        json!({"a": "b"})
    );
    tenant(&s, "n2", &[]);
    s.wait_gone(CONFIG_MAP, "$ID-common/shared");
}

#[test]
fn in_a_dispute_the_holder_wins_then_the_oldest_config_then_the_first_subject() {
    let s = Sandbox::new();
    tenant(&s, "common", &[]);
    let disputed = |by: &str| {
        config(by).template(&config_map(
            "name: disputed, namespace: $ID-common",
            &format!("winner: '{by} {{{{ .Name }}}}'"),
        ))
    };
    let (older, newer) = (disputed("z"), disputed("a"));
    older.apply(&s);
    // Creation times are in whole seconds.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    newer.apply(&s);
    for (name, selected_by) in [("n1", "a"), ("n4", "z"), ("n3", "z")] {
        tenant(&s, name, &[selected_by]);
    }
    let _operator = s.operator().start();
    let won_by = |winner: &str| {
        s.wait_until(CONFIG_MAP, "$ID-common/disputed", |object| {
            object["data"]["winner"] == s.expand(winner)
        })
    };
    let first = won_by("z $ID-n3");
    assert!(newer.stalled(&s, "Conflict").contains(".data.winner"));

    tenant(&s, "n2", &["z"]);
    older.status_when(&s, |status| {
        status["subjects"] == json!({"selected": 3, "failed": 2})
    });
    won_by("z $ID-n3");
    tenant(&s, "n3", &[]);
    won_by("z $ID-n2");
    older.delete(&s);
    assert_eq!(uid(&won_by("a $ID-n1")), uid(&first));
    newer.ready(&s);
}

#[test]
fn configs_can_each_set_their_own_fields_of_one_object() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a", "b"]);
    config("a")
        .template(&config_map("name: settings", "a: '1', both: x"))
        .enforce(&s);
    config("b")
        .template(&config_map("name: settings", "b: '2', both: x"))
        .enforce(&s);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-shop/settings")["data"],
        json!({"a": "1", "b": "2", "both": "x"})
    );
    tenant(&s, "shop", &["b"]);
    s.wait_until(CONFIG_MAP, "$ID-shop/settings", |object| {
        object["data"] == json!({"b": "2", "both": "x"})
    });
}

#[test]
fn relabelling_from_one_config_to_another_updates_the_object_in_place() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["small"]);
    config("small")
        .template(&quota(4).replace("pods: 4", "pods: 4, services: 1"))
        .enforce(&s);
    config("large").template(&quota(40)).enforce(&s);
    let (before, audit) = (s.get(RESOURCE_QUOTA, "$ID-shop/quota"), s.audit());
    tenant(&s, "shop", &["large"]);
    let after = s.wait_until(RESOURCE_QUOTA, "$ID-shop/quota", |quota| {
        quota["spec"]["hard"] == json!({"pods": "40"}) && roles(quota).len() == 1
    });
    assert_eq!(uid(&after), uid(&before));
    assert_nothing_deleted(&s, &audit);
}

#[test]
fn a_changed_api_version_is_the_same_object() {
    let s = Sandbox::new();
    s.apply(&open_crd("Widget", &["v1", "v2"]));
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let widgets = |version: &str, spec: &str| {
        config("a").template(&format!("{{apiVersion: $ID.example.com/{version}, kind: Widget, metadata: {{name: w}}, spec: {{ {spec} }} }}"))
    };
    let widget = || s.get((&s.expand("$ID.example.com/v2"), "Widget"), "$ID-shop/w");
    widgets("v1", "a: 1").enforce(&s);
    let (before, audit) = (widget(), s.audit());
    widgets("v2", "b: 2").enforce(&s);
    assert_eq!(
        (uid(&widget()), &widget()["spec"]),
        (uid(&before), &json!({"b": 2}))
    );
    widgets("v3", "b: 2").apply(&s).stalled(&s, "KindNotServed");
    assert_nothing_deleted(&s, &audit);

    widgets("v2", "b: 2").enforce(&s);
    s.json_patch(
        CRD,
        "widgets.$ID.example.com",
        json!([{"op": "replace", "path": "/spec/versions/0/served", "value": false}]),
    );
    tenant(&s, "shop", &[]);
    s.wait_gone((&s.expand("$ID.example.com/v2"), "Widget"), "$ID-shop/w");
}

#[test]
fn a_binding_is_made_again_for_a_new_role_and_other_kinds_only_on_request() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let frozen = |value: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: frozen}}, immutable: true, data: {{a: {value}}} }}"
        )
    };
    config("a")
        .template(VIEWERS)
        .template(&frozen("old"))
        .enforce(&s);
    let audit = s.audit();

    let invalid = VIEWERS
        .replace("name: view}", "name: edit}")
        .replace("kind: Group", "kind: Crowd");
    config("a")
        .template(&invalid)
        .template(&frozen("new"))
        .apply(&s)
        .status_when(&s, |status| status["objects"]["failed"] == 2);
    assert_nothing_deleted(&s, &audit);

    config("a")
        .template(&VIEWERS.replace("name: view}", "name: edit}"))
        .template(&frozen("new"))
        .policy("recreate", true)
        .enforce(&s);
    assert_eq!(
        s.get(ROLE_BINDING, "$ID-shop/viewers")["roleRef"]["name"],
        "edit"
    );
    assert_eq!(s.get(CONFIG_MAP, "$ID-shop/frozen")["data"]["a"], "new");
}

#[test]
fn a_claim_is_never_made_again_whatever_the_template_asks() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(CLAIM).enforce(&s);
    let audit = s.audit();
    config("a")
        .template(&CLAIM.replace("ReadWriteOnce", "ReadWriteMany"))
        .policy("recreate", true)
        .apply(&s)
        .stalled(&s, "Rejected");
    assert_nothing_deleted(&s, &audit);
}

#[test]
fn owner_references_go_only_on_what_would_be_deleted() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    s.create(THEIRS);
    let fence = DENY_ALL.replace(
        "name: deny-all",
        "name: deny-all, namespace: '{{ .Name }}-argo'",
    );
    let a = config("a")
        .with("ownerReferences", true)
        .template(SETTINGS)
        .template(CLAIM)
        .template(COMPANION)
        .template(&fence)
        .template(VIEWERS);
    a.enforce(&s);
    let owners = |kind, name| s.get(kind, name)["metadata"]["ownerReferences"].take();
    assert_eq!(
        owners(ROLE_BINDING, "$ID-shop/viewers")[0]["uid"],
        uid(&s.get(NAMESPACE_CONFIG, "$ID-a"))
    );
    for (kind, name) in [
        (CONFIG_MAP, "$ID-shop/settings"),
        (PERSISTENT_VOLUME_CLAIM, "$ID-shop/data"),
        (NAMESPACE, "$ID-shop-argo"),
        (NETWORK_POLICY, "$ID-shop-argo/deny-all"),
    ] {
        assert_eq!(owners(kind, name), Value::Null, "{name}");
    }
    a.policy("deletionPolicy", "Retain").enforce(&s);
    eventually("the reference to go", || {
        owners(ROLE_BINDING, "$ID-shop/viewers").is_null()
    });
}

#[test]
fn a_suspended_config_writes_nothing_and_keeps_its_objects_when_deleted() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "infra", &["a"]);
    let a = config("a").template(SETTINGS);
    a.enforce(&s);
    let suspended = a.clone().with("suspend", true);
    suspended.apply(&s).status_when(&s, |status| {
        status["conditions"][0]["reason"] == "Suspended"
    });
    let audit = s.audit();
    s.merge_patch(
        CONFIG_MAP,
        "$ID-shop/settings",
        json!({"data": {"size": "drifted"}}),
    );
    tenant(&s, "infra", &[]);
    tenant(&s, "new", &["a"]);
    wait_for_a_prune(&s);
    suspended.delete(&s);
    wait_for_a_clean_up(&s);
    assert_eq!(
        audit
            .writes()
            .into_iter()
            .filter(|entry| entry.name == "settings")
            .collect::<Vec<_>>(),
        []
    );

    a.enforce(&s);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-shop/settings")["data"]["size"],
        "small"
    );
    assert!(
        s.exists(CONFIG_MAP, "$ID-new/settings") && !s.exists(CONFIG_MAP, "$ID-infra/settings")
    );
}

#[test]
fn a_config_deleted_with_cascade_orphan_keeps_its_objects_even_past_a_restart() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(SETTINGS).enforce(&s);
    let audit = s.audit();
    s.kubectl(&["delete", "--cascade=orphan", "namespaceconfig/$ID-a"])
        .ok();
    eventually("a report", || {
        operator.metric("nsconfig_orphaned_objects", &[]) == Some(1.0)
    });
    operator.restart();
    wait_for_a_clean_up(&s);
    assert_eq!(deletions(&s, &audit), [""; 0]);
}

#[test]
fn refuse_holds_for_the_subject_and_the_default_account_too() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let namespace = tenant(&s, "shop", &["a"]);
    let account = s.wait_for(SERVICE_ACCOUNT, "$ID-shop/default");
    let labelled = |kind: &str, name: &str| {
        format!(
            "{{apiVersion: v1, kind: {kind}, metadata: {{name: '{name}', labels: {{x: z}} }} }}"
        )
    };
    config("a")
        .template(&labelled("Namespace", "{{ .Name }}"))
        .policy("adoptionPolicy", "Refuse")
        .template(&labelled("ServiceAccount", "default"))
        .policy("adoptionPolicy", "Refuse")
        .apply(&s)
        .status_when(&s, |status| status["objects"]["failed"] == 2);
    assert_eq!(
        (
            s.get(NAMESPACE, "$ID-shop"),
            s.get(SERVICE_ACCOUNT, "$ID-shop/default")
        ),
        (namespace, account)
    );
}
