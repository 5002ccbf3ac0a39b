//! A tenant gains nothing through names, labels or marks, and Secrets stay secret.

use nsconfig_testkit::Sandbox;
use nsconfig_testkit::kinds::*;
use serde_json::{Value, json};

use crate::support::*;

const SERVICE: Kind = ("v1", "Service");
const DATABASE: &str = "{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {type: ExternalName, externalName: db} }";

/// Takes the keys out of the operator's namespace.
fn lose_keys(s: &Sandbox) -> Vec<Value> {
    let keys = s.list(SECRET, "$ID-system", "nsconfig.io/key");
    for key in &keys {
        s.delete(
            SECRET,
            &format!("$ID-system/{}", key["metadata"]["name"].as_str().unwrap()),
        );
    }
    keys
}

#[test]
fn a_label_reaches_another_namespace_only_under_a_policy_and_never_the_operators() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "bank", &[]);
    s.namespace("$ID-shop", &[("a", "on"), ("tools", "$ID-bank")]);
    s.namespace("$ID-sly", &[("a", "on"), ("tools", "$ID-system")]);
    let steered = VIEWERS.replace(
        "name: viewers",
        "name: viewers, namespace: '{{ .Labels.tools }}'",
    );
    let a = config("a").template(&steered);
    a.apply(&s)
        .status_when(&s, |status| status["objects"]["failed"] == 2);
    assert!(!s.exists(ROLE_BINDING, "$ID-bank/viewers"));

    let stated = a.policy("adoptionPolicy", "Merge");
    stated
        .apply(&s)
        .status_when(&s, |status| status["objects"]["ready"] == 1);
    assert!(stated.stalled(&s, "Conflict").contains("literal"));
    assert!(
        s.exists(ROLE_BINDING, "$ID-bank/viewers") && !s.exists(ROLE_BINDING, "$ID-system/viewers")
    );
}

#[test]
fn a_name_takes_over_no_cluster_role_that_exists() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let before = s.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID-shop-reader}}");
    let a = config("a").template(CLUSTER_READER);
    assert!(
        a.apply(&s)
            .stalled(&s, "Conflict")
            .contains("nsconfig adopt")
    );
    assert_eq!(s.get(CLUSTER_ROLE, "$ID-shop-reader"), before);
}

#[test]
fn an_edited_mark_neither_has_an_object_deleted_nor_exempts_a_namespace() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    s.create(&config_map(
        "name: settings, namespace: $ID-shop",
        "theirs: x",
    ));
    let itself =
        "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}', labels: {x: z} } }";
    let a = config("a").template(itself).template(DENY_ALL);
    a.clone().template(SETTINGS).enforce(&s);
    operator.stop();
    let edit = |kind, name: &str, from: &str, to: &str| {
        let mut annotations = s.get(kind, name)["metadata"]["annotations"].take();
        for text in annotations.as_object_mut().unwrap().values_mut() {
            assert!(text.as_str().unwrap().contains(from), "{text}");
            *text = json!(text.as_str().unwrap().replace(from, to));
        }
        s.merge_patch(
            kind,
            name,
            json!({"metadata": {"annotations": annotations}}),
        );
    };
    edit(CONFIG_MAP, "$ID-shop/settings", "Merged", "Owner");
    edit(
        NAMESPACE,
        "$ID-shop",
        r#""details":{"#,
        r#""details":{"lineage":["NamespaceConfig/$ID-a"],"#,
    );
    let audit = s.audit();
    a.apply(&s);
    operator.restart();
    assert_eq!(a.ready(&s)["subjects"]["selected"], 1);
    assert_nothing_deleted(&s, &audit);
}

#[test]
fn a_stop_right_after_the_key_is_put_back_keeps_the_inventory() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(VIEWERS).enforce(&s);
    let pages = s.list(SECRET, "$ID-system", "nsconfig.io/state");
    s.delete(SECRET, "$ID-system/nsconfig-key");
    s.wait_until(SECRET, "$ID-system/nsconfig-key", |_| true);
    operator.stop();
    // As if it had had no time to save the inventory again.
    let is_page = |it: &Value| {
        it["metadata"]["name"]
            .as_str()
            .unwrap()
            .starts_with("inventory-")
    };
    for page in s
        .list(SECRET, "$ID-system", "nsconfig.io/state")
        .into_iter()
        .filter(is_page)
    {
        s.delete(
            SECRET,
            &format!("$ID-system/{}", page["metadata"]["name"].as_str().unwrap()),
        );
    }
    for mut page in pages.into_iter().filter(is_page) {
        (page["apiVersion"], page["kind"]) = ("v1".into(), "Secret".into());
        page["metadata"]["resourceVersion"].take();
        s.create(&page.to_string());
    }
    let stripped = json!({"metadata": {"labels": null, "annotations": null}});
    s.merge_patch(ROLE_BINDING, "$ID-shop/viewers", stripped);
    tenant(&s, "shop", &[]);
    let _operator = s.operator().start();
    s.wait_gone(ROLE_BINDING, "$ID-shop/viewers");
}

#[test]
fn a_lost_key_deletes_nothing_and_what_is_rendered_is_owned_again() {
    for loses_records in [false, true] {
        let s = Sandbox::new();
        let mut operator = s.operator().start();
        tenant(&s, "shop", &["a"]);
        tenant(&s, "gone", &["a"]);
        let companion = COMPANION.replace("-argo'", "-argo', labels: {test: $ID, a: 'on'} ");
        let a = config("a").template(&companion).template(DENY_ALL);
        a.enforce(&s);
        operator.stop();
        lose_keys(&s);
        for record in s
            .list(CONFIG_MAP, "$ID-system", "nsconfig.io/record")
            .iter()
            .filter(|_| loses_records)
        {
            s.delete(
                CONFIG_MAP,
                &format!(
                    "$ID-system/{}",
                    record["metadata"]["name"].as_str().unwrap()
                ),
            );
        }
        tenant(&s, "gone", &[]);
        s.merge_patch(
            NETWORK_POLICY,
            "$ID-shop/deny-all",
            json!({"spec": {"ingress": [{}]}}),
        );
        let audit = s.audit();
        operator.restart();
        s.wait_until(NETWORK_POLICY, "$ID-shop/deny-all", |policy| {
            policy["spec"]["ingress"].is_null()
        });
        s.wait_until(NETWORK_POLICY, "$ID-gone/deny-all", |policy| {
            roles(policy) == ["Retained"]
        });
        a.ready(&s);
        assert_nothing_deleted(&s, &audit);
        assert!(!s.exists(NAMESPACE, "$ID-shop-argo-argo"));

        operator.stop();
        tenant(&s, "shop", &[]);
        operator.restart();
        s.wait_gone(NETWORK_POLICY, "$ID-shop/deny-all");
    }
}

#[test]
fn a_key_that_is_restored_after_a_new_one_was_made_vouches_for_its_marks() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(COMPANION);
    a.enforce(&s);
    operator.stop();
    let backup = lose_keys(&s);
    let marks = s.get(NAMESPACE, "$ID-shop-argo")["metadata"]["annotations"].take();
    let set_marks = |marks: Value| {
        s.merge_patch(
            NAMESPACE,
            "$ID-shop-argo",
            json!({"metadata": {"annotations": marks}}),
        )
    };
    set_marks(Value::Null);
    operator.restart();
    set_marks(marks);
    a.stalled(&s, "Conflict");
    for key in backup {
        let metadata = json!({"name": key["metadata"]["name"], "namespace": "$ID-system", "labels": key["metadata"]["labels"]});
        s.try_create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": key["data"]}).to_string()).ok();
    }
    a.ready(&s);
    assert_eq!(roles(&s.get(NAMESPACE, "$ID-shop-argo")), ["Owner"]);
}

#[test]
fn equal_secrets_have_unequal_digests() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "bank", &["a"]);
    config("a")
        .template("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: '1'} }")
        .enforce(&s);
    let digest = |name: &str| {
        let annotations = s.get(SECRET, name)["metadata"]["annotations"].take();
        let mark = annotations
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap()
            .as_str()
            .unwrap();
        serde_json::from_str::<Value>(mark).unwrap()["digest"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_ne!(digest("$ID-shop/s"), digest("$ID-bank/s"));
}

#[test]
fn a_refusal_quotes_no_value_that_once_came_from_a_secret() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: source, namespace: $ID-shop}, stringData: {pin: lantern}}");
    let frozen = |value: &str| {
        config("a").template(&format!("{{apiVersion: batch/v1, kind: Job, metadata: {{name: j}}, spec: {{suspend: true, template: {{spec: {{restartPolicy: Never, containers: [{{name: c, image: '{value}'}}]}} }} }} }}"))
    };
    frozen(r#"{{ (lookup "v1" "Secret" .Name "source").data.pin | b64dec }}"#).enforce(&s);
    operator.restart();
    let message = frozen("plain").apply(&s).stalled(&s, "Rejected");
    assert!(
        message.contains("spec.template") && message.contains("recreate: true"),
        "{message}"
    );
    let told = format!(
        "{message} {} {}",
        operator.logs(),
        json!(s.list(EVENT, "$ID-shop", ""))
    );
    assert!(!told.contains("lantern"), "{told}");
}

#[test]
fn a_mark_that_was_kept_gets_no_later_object_of_its_name_deleted() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(DATABASE);
    a.enforce(&s);
    let kept = s.get(SERVICE, "$ID-shop/db")["metadata"].take();
    tenant(&s, "keeps-the-kind-watched", &["a"]);
    tenant(&s, "shop", &[]);
    s.wait_gone(SERVICE, "$ID-shop/db");
    operator.stop();

    s.create(&DATABASE.replace("name: db", "name: db, namespace: $ID-shop"));
    let audit = s.audit();
    let marks = json!({"labels": kept["labels"], "annotations": kept["annotations"]});
    s.merge_patch(SERVICE, "$ID-shop/db", json!({"metadata": marks}));
    operator.restart();
    let is_held = || assert!(a.stalled(&s, "DeletionDeferred").contains("copied"));
    is_held();
    // Nor does a render make the mark good.
    tenant(&s, "shop", &["a"]);
    a.ready(&s);
    tenant(&s, "shop", &[]);
    is_held();
    assert_nothing_deleted(&s, &audit);

    s.nsconfig(&["approve", "$ID-a", "-n$ID-system"]).ok();
    s.wait_gone(SERVICE, "$ID-shop/db");
}

#[test]
fn a_retained_object_stays_when_its_earlier_mark_is_put_back_while_the_operator_is_down() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(DATABASE).enforce(&s);
    let kept = s.get(SERVICE, "$ID-shop/db")["metadata"]["annotations"].take();
    let retaining = config("a").template(DATABASE);
    retaining
        .policy("deletionPolicy", json!("Retain"))
        .enforce(&s);
    let other = DATABASE.replace("name: db", "name: other");
    config("a").template(&other).enforce(&s);
    let is_retained = |service: &serde_json::Value| roles(service) == ["Retained"];
    s.wait_until(SERVICE, "$ID-shop/db", is_retained);
    operator.stop();

    let patch = json!({"metadata": {"annotations": kept}});
    assert_eq!(
        roles(&s.merge_patch(SERVICE, "$ID-shop/db", patch)),
        ["Owner"]
    );
    operator.restart();
    s.wait_until(SERVICE, "$ID-shop/db", is_retained);
}

#[test]
fn an_object_that_is_stripped_and_let_go_while_the_operator_is_down_is_revoked() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(DATABASE).enforce(&s);
    operator.stop();
    let stripped = json!({"labels": null, "annotations": null, "managedFields": [{}]});
    s.merge_patch(SERVICE, "$ID-shop/db", json!({"metadata": stripped}));
    tenant(&s, "shop", &[]);
    operator.restart();
    s.wait_gone(SERVICE, "$ID-shop/db");
}
