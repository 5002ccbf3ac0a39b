//! What others change is put right, and what they add stays.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, eventually};
use serde_json::{Value, json};

use crate::support::*;

const DEPLOYMENT_TEMPLATE: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web} }
  template:
    metadata: {labels: {app: web} }
    spec: {containers: [{name: web, image: 'web:1', ports: [{containerPort: 80}]}]}";

#[test]
fn an_edit_a_removal_and_a_deletion_are_repaired_and_leave_events() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(SETTINGS).enforce(&s);
    let repaired = |words: &str| {
        let events = || s.list(EVENT, "$ID-shop", "");
        let event = eventually(words, || {
            events()
                .into_iter()
                .find(|event| event["message"].as_str().unwrap().contains(words))
        });
        let object = s.get(CONFIG_MAP, "$ID-shop/settings");
        assert_eq!(
            (&object["data"]["size"], &event["involvedObject"]["uid"]),
            (&json!("small"), &object["metadata"]["uid"])
        );
        assert!(
            event["message"]
                .as_str()
                .unwrap()
                .contains(&s.expand("$ID-a")),
            "{event}"
        );
    };
    s.apply_as(
        "meddler",
        &config_map("name: settings, namespace: $ID-shop", "size: huge"),
    );
    repaired("meddler");
    s.merge_patch(CONFIG_MAP, "$ID-shop/settings", json!({"data": null}));
    repaired("removed");
    s.delete(CONFIG_MAP, "$ID-shop/settings");
    repaired("deleted");
}

#[test]
fn marks_stripped_along_with_an_edit_are_put_back() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(SETTINGS).enforce(&s);
    s.merge_patch(CONFIG_MAP, "$ID-shop/settings", json!({"metadata": {"labels": null, "annotations": null, "managedFields": [{}]}, "data": {"size": "huge"}}));
    s.wait_until(CONFIG_MAP, "$ID-shop/settings", |object| {
        object["data"]["size"] == "small" && roles(object) == ["Owner"]
    });
    tenant(&s, "shop", &[]);
    s.wait_gone(CONFIG_MAP, "$ID-shop/settings");
}

#[test]
fn exact_removes_what_others_add_and_declared_leaves_it() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let declared = DENY_ALL.replace("deny-all", "declared");
    config("a")
        .template(DENY_ALL)
        .template(&quota(4))
        .template(SETTINGS)
        .policy("enforcement", "Exact")
        .template(&declared)
        .policy("enforcement", "Declared")
        .enforce(&s);
    let allow_all = json!({"metadata": {"labels": {"theirs": "x"}}, "spec": {"ingress": [{}]}});
    let left = s.merge_patch(NETWORK_POLICY, "$ID-shop/declared", allow_all.clone());
    s.merge_patch(NETWORK_POLICY, "$ID-shop/deny-all", allow_all);
    s.merge_patch(
        RESOURCE_QUOTA,
        "$ID-shop/quota",
        json!({"spec": {"hard": {"services": "9"}}}),
    );
    s.merge_patch(
        CONFIG_MAP,
        "$ID-shop/settings",
        json!({"data": {"extra": "x"}}),
    );

    let policy = s.wait_until(NETWORK_POLICY, "$ID-shop/deny-all", |policy| {
        policy["spec"]["ingress"].is_null()
    });
    assert_eq!(policy["metadata"]["labels"]["theirs"], "x");
    s.wait_until(RESOURCE_QUOTA, "$ID-shop/quota", |quota| {
        quota["spec"] == json!({"hard": {"pods": "4"}})
    });
    s.wait_until(CONFIG_MAP, "$ID-shop/settings", |object| {
        object["data"] == json!({"size": "small"})
    });
    assert_eq!(s.get(NETWORK_POLICY, "$ID-shop/declared"), left);

    s.merge_patch(
        NETWORK_POLICY,
        "$ID-shop/deny-all",
        json!({"spec": {"podSelector": {"matchLabels": {"none": "x"}}}}),
    );
    s.wait_until(NETWORK_POLICY, "$ID-shop/deny-all", |policy| {
        policy["spec"]["podSelector"] == json!({})
    });
}

#[test]
fn a_field_dropped_from_a_template_leaves_the_object_and_so_does_a_secrets_key() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let secret = |labels: &str, data: &str| {
        config("a").template(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s, labels: {{ {labels} }} }}, stringData: {{ {data} }} }}"))
    };
    secret("old: x", "a: a, b: b").enforce(&s);
    secret("", "a: a").enforce(&s);
    let stored = s.get(SECRET, "$ID-shop/s");
    assert_eq!(
        (&stored["data"], &stored["metadata"]["labels"]["old"]),
        (&json!({"a": "YQ=="}), &Value::Null)
    );
}

#[test]
fn what_other_controllers_add_stays_with_no_fight() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let aggregated = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $ID-all}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'} }]}
rules: []";
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, imagePullSecrets: [{name: ours}]}";
    let with_image = |image: &str| {
        config("a")
            .template(&DEPLOYMENT_TEMPLATE.replace("web:1", image))
            .template(account)
            .template(&config_map("name: ca, labels: {inject: 'true'}", ""))
            .template(aggregated)
    };
    with_image("web:1").enforce(&s);
    assert_eq!(s.get(DEPLOYMENT, "$ID-shop/web")["spec"]["replicas"], 2);
    with_image("web:2").enforce(&s);
    assert_eq!(s.get(DEPLOYMENT, "$ID-shop/web")["spec"]["replicas"], 2);
    s.wait_until(CLUSTER_ROLE, "$ID-all", |role| role["rules"][0].is_object());

    let audit = s.audit();
    s.merge_patch(
        DEPLOYMENT,
        "$ID-shop/web/scale",
        json!({"spec": {"replicas": 7}}),
    );
    s.json_patch(
        SERVICE_ACCOUNT,
        "$ID-shop/robot",
        json!([{"op": "add", "path": "/imagePullSecrets/-", "value": {"name": "theirs"}}]),
    );
    s.merge_patch(
        CONFIG_MAP,
        "$ID-shop/ca",
        json!({"data": {"ca.crt": "injected"}}),
    );
    wait_for_a_prune(&s);
    assert_eq!(
        audit
            .writes()
            .into_iter()
            .filter(
                |entry| entry.namespace == s.expand("$ID-shop") || entry.resource == "clusterroles"
            )
            .collect::<Vec<_>>(),
        []
    );

    with_image("web:3").enforce(&s);
    assert_eq!(s.get(DEPLOYMENT, "$ID-shop/web")["spec"]["replicas"], 7);
    assert_eq!(
        s.get(SERVICE_ACCOUNT, "$ID-shop/robot")["imagePullSecrets"],
        json!([{"name": "ours"}, {"name": "theirs"}])
    );
    s.json_patch(DEPLOYMENT, "$ID-shop/web", json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "other"}]));
    s.wait_until(DEPLOYMENT, "$ID-shop/web", |web| {
        web["spec"]["template"]["spec"]["containers"][0]["image"] == "web:3"
    });
}

#[test]
fn excluded_paths_are_set_at_creation_and_then_left_to_others() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let with_data = |data: &str| {
        config("a")
            .template(&config_map("name: settings, labels: {tier: gold}", data))
            .policy(
                "excludedPaths",
                json!([".data['x.y']", "$.data.seed", ".metadata"]),
            )
    };
    with_data("x.y: first, seed: first, size: small").enforce(&s);
    s.merge_patch(CONFIG_MAP, "$ID-shop/settings", json!({"metadata": {"labels": {"tier": "theirs"}}, "data": {"x.y": "theirs", "size": "theirs"}}));
    s.wait_until(CONFIG_MAP, "$ID-shop/settings", |object| {
        object["data"]["size"] == "small"
    });
    with_data("x.y: second, seed: second, size: large").enforce(&s);
    let object = s.get(CONFIG_MAP, "$ID-shop/settings");
    assert_eq!(
        (&object["data"], &object["metadata"]["labels"]["tier"]),
        (
            &json!({"x.y": "theirs", "seed": "first", "size": "large"}),
            &json!("theirs")
        )
    );
}

#[test]
fn a_pull_secret_joins_the_default_account_beside_its_other_entries() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &[]);
    s.wait_for(SERVICE_ACCOUNT, "$ID-shop/default");
    let set = |names: Value| {
        s.merge_patch(
            SERVICE_ACCOUNT,
            "$ID-shop/default",
            json!({"imagePullSecrets": names}),
        )
    };
    let has = |names: Value| {
        s.wait_until(SERVICE_ACCOUNT, "$ID-shop/default", |account| {
            account["imagePullSecrets"] == names
        })
    };
    set(json!([{"name": "theirs"}]));
    tenant(&s, "shop", &["a"]);
    config("a").template("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: ours}]}").enforce(&s);
    has(json!([{"name": "theirs"}, {"name": "ours"}]));
    set(json!([{"name": "newer"}]));
    has(json!([{"name": "newer"}, {"name": "ours"}]));
    tenant(&s, "shop", &[]);
    has(json!([{"name": "newer"}]));
}

#[test]
fn pod_security_labels_return_to_what_others_last_set_when_the_config_goes() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let mut before = s.namespace(
        "$ID-shop",
        &[
            ("a", "on"),
            ("pod-security.kubernetes.io/enforce", "baseline"),
        ],
    );
    let a = config("a").template("
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Name }}
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}");
    a.enforce(&s);
    s.merge_patch(
        NAMESPACE,
        "$ID-shop",
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}}}),
    );
    s.wait_until(NAMESPACE, "$ID-shop", |namespace| {
        namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    });
    a.delete(&s);
    let after = s.wait_until(NAMESPACE, "$ID-shop", |namespace| {
        roles(namespace).is_empty()
    });
    before["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = json!("privileged");
    assert_eq!(after["metadata"]["labels"], before["metadata"]["labels"]);
}

#[test]
fn a_custom_object_that_loses_every_field_is_repaired() {
    let s = Sandbox::new();
    s.apply(&open_crd("Widget", &["v1"]));
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template("{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: w}, spec: {size: 1, parts: [a]} }").enforce(&s);
    let widget = (&*s.expand("$ID.example.com/v1"), "Widget");
    for spec in [
        json!({"size": null, "parts": null}),
        json!({"size": 2, "parts": []}),
        Value::Null,
    ] {
        s.merge_patch(widget, "$ID-shop/w", json!({"spec": spec}));
        s.wait_until(widget, "$ID-shop/w", |widget| {
            widget["spec"] == json!({"size": 1, "parts": ["a"]})
        });
    }
}

#[test]
fn a_stated_default_that_someone_changes_is_put_back() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let template = "
apiVersion: batch/v1
kind: CronJob
metadata: {name: backup}
spec:
  schedule: '0 3 1 1 *'
  suspend: false
  jobTemplate:
    spec:
      template:
        spec: {hostNetwork: false, tolerations: [], restartPolicy: Never, containers: [{name: app, image: 'app:1'}]}";
    config("a").template(template).enforce(&s);
    let (kind, name) = (("batch/v1", "CronJob"), "$ID-shop/backup");
    let stated = s.get(kind, name)["spec"].take();
    let in_pod = |spec: Value| json!({"jobTemplate": {"spec": {"template": {"spec": spec}}}});
    for drift in [
        json!({"suspend": true}),
        in_pod(json!({"hostNetwork": true})),
        in_pod(json!({"tolerations": [{"operator": "Exists"}]})),
    ] {
        s.merge_patch(kind, name, json!({"spec": drift}));
        s.wait_until(kind, name, |object| object["spec"] == stated);
    }
}

#[test]
fn a_repaired_value_that_two_configs_state_outlasts_either() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a", "b"]);
    tenant(&s, "bank", &["a", "b"]);
    let sized = config_map("name: sized", "size: small");
    for name in ["a", "b"] {
        config(name).template(&sized).enforce(&s);
    }
    for (name, staying) in [("shop", "a"), ("bank", "b")] {
        let path = format!("$ID-{name}/sized");
        s.merge_patch(CONFIG_MAP, &path, json!({"data": {"size": "drift"}}));
        s.wait_until(CONFIG_MAP, &path, |it| it["data"]["size"] == "small");
        tenant(&s, name, &[staying]);
        let left = s.wait_until(CONFIG_MAP, &path, |it| roles(it).len() == 1);
        assert_eq!(left["data"]["size"], "small");
    }
}
