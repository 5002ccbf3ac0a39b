//! `nsconfig adopt`: from what namespace-configuration-operator leaves, and for retained namespaces.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Output, Sandbox, eventually};
use serde_json::{Value, json};

use crate::support::*;

const MERGE_PATCH: &str = "application/merge-patch+json";

fn adopt(s: &Sandbox, arguments: &[&str], input: &str) -> Output {
    let arguments = [&["adopt", "--config-selector=test=$ID"], arguments].concat();
    let mut output = s.account().nsconfig_with_input(&arguments, input);
    output.stdout = output.stdout.replace(s.id(), "$ID");
    output
}

/// As the incumbent writes: a plain create by `manager`, and no marks.
fn incumbent_creates(s: &Sandbox, kind: Kind, namespace: &str, mut object: Value) -> Value {
    (object["apiVersion"], object["kind"]) = (kind.0.into(), kind.1.into());
    let path = s.path(kind, &format!("{namespace}/")).unwrap() + "?fieldManager=manager";
    s.request("POST", &path, "application/json", &object)
        .unwrap()
}

/// Git's config, once the incumbent has added its finalizer, excluded paths and empty selectors.
fn incumbent_holds(s: &Sandbox, config: &Config) {
    config.apply(s);
    let mut spec = s.get(NAMESPACE_CONFIG, &config.name)["spec"].take();
    for template in spec["templates"].as_array_mut().unwrap() {
        template["excludedPaths"] = json!([".metadata", ".status", ".spec.replicas"]);
    }
    for selector in ["labelSelector", "annotationSelector"] {
        if spec[selector].is_null() {
            spec[selector] = json!({});
        }
    }
    let patch = json!({"metadata": {"finalizers": ["namespaceconfig-controller"]}, "spec": spec});
    let path = s.path(NAMESPACE_CONFIG, &config.name).unwrap() + "?fieldManager=manager";
    s.request("PATCH", &path, MERGE_PATCH, &patch).unwrap();
}

/// A server-side apply that is not forced.
fn sync_from_git(s: &Sandbox, config: &Config) -> Output {
    let arguments = ["apply", "--server-side", "--field-manager=test", "-f-"];
    s.kubectl_with_input(&arguments, &config.clone().labelled("test", "$ID").text())
}

#[test]
fn what_the_incumbent_left_is_taken_over_in_place() {
    let s = Sandbox::new();
    tenant(&s, "shop", &["main"]);
    let labelled =
        "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}', labels: {seen: 'yes'}}}";
    let in_git = |data: &str| {
        let settings = config_map(
            "name: settings, namespace: '{{ .Name }}-argo', labels: {tier: gold}",
            data,
        );
        (config("main")
            .template(COMPANION)
            .template(labelled)
            .template(&quota(4))
            .template(VIEWERS))
        .template(&format!(
            "{settings}\n---\n{}",
            config_map("name: later", "")
        ))
    };
    let main = in_git("a: '1', b: '2'");
    incumbent_holds(&s, &main);
    let binding = json!({"metadata": {"name": "viewers"}, "roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "Group", "name": "$ID-shop"}]});
    let left = [
        (NAMESPACE, "", json!({"metadata": {"name": "$ID-shop-argo"}})),
        (CONFIG_MAP, "$ID-shop-argo", json!({"metadata": {"name": "settings", "labels": {"tier": "tin"}}, "data": {"a": "1", "b": "2"}})),
        (RESOURCE_QUOTA, "$ID-shop", json!({"metadata": {"name": "quota"}, "spec": {"hard": {"pods": "4", "secrets": "9"}}})),
        (ROLE_BINDING, "$ID-shop", binding),
    ]
    .map(|(kind, namespace, object)| {
        let name = format!("{namespace}/{}", object["metadata"]["name"].as_str().unwrap());
        (kind, name, incumbent_creates(&s, kind, namespace, object))
    });
    assert!(sync_from_git(&s, &main).err().contains("conflict"));

    let audit = s.audit();
    let misspelt = main.clone().with("matchLabels", json!({})).text();
    let listing = adopt(&s, &["-f-"], &misspelt).ok();
    for expected in [
        "NamespaceConfig/$ID-main: 4 to adopt; held by",
        "spec.templates[4] has documents after its first",
        "+ create ConfigMap $ID-shop/later",
        "-   .spec.hard.secrets: \"9\"",
        "+   .metadata.labels.tier: \"gold\"",
        "unknown field `matchLabels`",
    ] {
        assert!(listing.contains(expected), "{expected} in {listing}");
    }
    assert!(!listing.contains("apiGroup"), "{listing}");
    assert_eq!(audit.writes(), []);

    let mut operator = s.operator().start();
    assert!(main.stalled(&s, "NeedsAdoption").contains("nsconfig adopt"));
    assert!(
        adopt(&s, &["--yes"], "")
            .ok()
            .contains("4 adopted; freed from")
    );
    main.ready(&s);
    for (kind, name, before) in &left {
        let now = s.get(*kind, name);
        assert_eq!(
            (uid(&now), roles(&now)),
            (uid(before), vec!["Owner".to_owned()]),
            "{name}"
        );
    }
    assert_eq!(roles(&s.get(NAMESPACE, "$ID-shop")), ["Merged"]);
    operator.stop();
    let audit = s.audit();
    assert!(adopt(&s, &["--yes"], "").ok().contains("0 adopted\n"));
    assert_eq!(audit.writes(), []);

    operator.restart();
    let edited = in_git("a: '1'");
    sync_from_git(&s, &edited).ok();
    edited.ready(&s);
    let stored = s.get(NAMESPACE_CONFIG, "$ID-main");
    let sent: Value = serde_json::from_str(&s.expand(&edited.text())).unwrap();
    assert_eq!(
        (&stored["spec"], &stored["metadata"]["finalizers"]),
        (&sent["spec"], &Value::Null)
    );
    let settings = s.get(CONFIG_MAP, "$ID-shop-argo/settings");
    assert_eq!(
        (&settings["data"], &settings["metadata"]["labels"]["tier"]),
        (&json!({"a": "1"}), &json!("gold"))
    );
    edited.delete(&s);
    s.wait_gone(ROLE_BINDING, "$ID-shop/viewers");
    s.wait_until(NAMESPACE, "$ID-shop-argo", |namespace| {
        roles(namespace) == ["Retained"]
    });
}

#[test]
fn what_cannot_be_taken_over_in_place_keeps_its_config_held() {
    let s = Sandbox::new();
    tenant(&s, "shop", &["main"]);
    s.apply(&open_crd("Database", &["v1"]));
    let database = "{apiVersion: $ID.example.com/v1, kind: Database, metadata: {name: db}}";
    let system = "{apiVersion: v1, kind: Namespace, metadata: {name: kube-$ID}}";
    let main = config("main")
        .template(VIEWERS)
        .template(database)
        .template(system);
    incumbent_holds(
        &s,
        &main.template(&config_map("name: a", "a: '{{ .Labels.absent }}'")),
    );
    s.create(&database.replace("db}", "db, namespace: $ID-shop}"));
    s.create(system);
    let binding = json!({"metadata": {"name": "viewers"}, "roleRef": {"kind": "ClusterRole", "name": "edit"}});
    let binding = incumbent_creates(&s, ROLE_BINDING, "$ID-shop", binding);

    let output = adopt(&s, &["--yes"], "");
    assert_eq!(output.code, Some(1), "{output:?}");
    for expected in [
        "1 adopted; held by",
        "roleRef cannot be changed",
        "<no value>",
        "Database.$ID.example.com is deleted once",
    ] {
        assert!(output.stdout.contains(expected), "{expected} in {output:?}");
    }
    assert_eq!(s.get(ROLE_BINDING, "$ID-shop/viewers"), binding);
    assert_eq!(roles(&s.get(NAMESPACE, "kube-$ID")), [""; 0]);
    s.delete(ROLE_BINDING, "$ID-shop/viewers");
    assert!(adopt(&s, &["--yes"], "").ok().contains("freed from"));
}

#[test]
fn it_refuses_while_the_incumbents_lease_is_live() {
    // The lease would stop every other test's adoption.
    let s = Sandbox::exclusive();
    let lease = |renewed: &str| {
        let spec =
            json!({"holderIdentity": "pod", "leaseDurationSeconds": 15, "renewTime": renewed});
        let metadata = json!({"name": "b0b2f089.redhat.io", "namespace": "$ID-system"});
        s.apply(
            &json!({"apiVersion": LEASE.0, "kind": LEASE.1, "metadata": metadata, "spec": spec})
                .to_string(),
        );
    };
    // With only templates in Git, the incumbent is left as the config's only field manager.
    let all = json!({"apiVersion": NAMESPACE_CONFIG.0, "kind": NAMESPACE_CONFIG.1, "metadata": {"name": "all", "finalizers": ["namespace-config-operator"]}, "spec": {"templates": [{"objectTemplate": "", "excludedPaths": [".metadata"]}]}});
    incumbent_creates(&s, NAMESPACE_CONFIG, "", all.clone());
    lease("2999-01-01T00:00:00.000000Z");
    assert!(s.nsconfig(&["adopt"]).stderr.contains("is running"));
    assert!(s.nsconfig(&["adopt", "--yes"]).err().contains("is running"));
    assert_eq!(
        s.get(NAMESPACE_CONFIG, "all")["metadata"]["finalizers"],
        all["metadata"]["finalizers"]
    );
    lease("2020-01-01T00:00:00.000000Z");
    assert!(s.nsconfig(&["adopt", "--yes"]).ok().contains("freed from"));
    let in_git = json!({"apiVersion": all["apiVersion"], "kind": all["kind"], "metadata": {"name": "all"}, "spec": {"templates": [{"objectTemplate": ""}]}});
    s.kubectl_with_input(&["apply", "--server-side", "-f-"], &in_git.to_string())
        .ok();
}

#[test]
fn a_retained_namespace_goes_to_a_new_subject_and_only_to_the_one_named() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let inside = DENY_ALL.replace("deny-all}", "deny-all, namespace: '{{ .Name }}-argo'}");
    let main = config("main").template(COMPANION).template(&inside);
    for name in ["shop", "blog"] {
        tenant(&s, name, &["main"]);
    }
    main.enforce(&s);
    let policy = s.get(NETWORK_POLICY, "$ID-shop-argo/deny-all");
    for name in ["shop", "blog"] {
        s.delete(NAMESPACE, &format!("$ID-{name}"));
        s.wait_until(NAMESPACE, &format!("$ID-{name}-argo"), |argo| {
            roles(argo) == ["Retained"]
        });
    }
    for name in ["shop", "blog"] {
        eventually("the namespace to go", || {
            s.try_get(NAMESPACE, &format!("$ID-{name}")).is_none()
        });
        tenant(&s, name, &["main"]);
    }
    main.status_when(&s, |status| status["subjects"]["failed"] == 2);

    let text = adopt(&s, &["$ID-main", "--subject=$ID-shop", "--yes"], "").ok();
    assert!(
        text.contains("Namespace $ID-shop-argo") && text.contains("takes it back"),
        "{text}"
    );
    let status = main.status_when(&s, |status| status["subjects"]["failed"] == 1);
    assert_eq!(status["failures"][0]["subject"], s.expand("$ID-blog"));
    let now = s.get(NETWORK_POLICY, "$ID-shop-argo/deny-all");
    assert_eq!(
        (uid(&now), roles(&now)),
        (uid(&policy), vec!["Owner".to_owned()])
    );
    assert_eq!(roles(&s.get(NAMESPACE, "$ID-blog-argo")), ["Retained"]);
}

#[test]
fn another_subjects_companion_is_never_adopted() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let chosen = "{{ .Labels.tools }}";
    let main = config("main")
        .with("targetNamespace", json!({"name": chosen, "create": true}))
        .template(SETTINGS);
    s.namespace("$ID-shop", &[("main", "on"), ("tools", "$ID-tools")]);
    main.enforce(&s);
    s.namespace("$ID-rival", &[("main", "on"), ("tools", "$ID-tools")]);
    main.stalled(&s, "Conflict");
    let before = s.get(NAMESPACE, "$ID-tools");
    let text = adopt(&s, &["--subject=$ID-rival", "--yes"], "").ok();
    assert!(
        text.contains("0 adopted") && text.contains("is the companion of $ID-shop"),
        "{text}"
    );
    assert_eq!(s.get(NAMESPACE, "$ID-tools"), before);
}

#[test]
fn a_stated_adoption_policy_yields_only_where_its_config_is_named() {
    let s = Sandbox::new();
    tenant(&s, "shop", &["main"]);
    s.create(&config_map("name: settings, namespace: $ID-shop", ""));
    config("main")
        .template(SETTINGS)
        .policy("adoptionPolicy", "Merge")
        .apply(&s);
    adopt(&s, &["--yes"], "").ok();
    assert_eq!(roles(&s.get(CONFIG_MAP, "$ID-shop/settings")), [""; 0]);
    adopt(&s, &["namespaceconfig/$ID-main", "--yes"], "").ok();
    assert_eq!(roles(&s.get(CONFIG_MAP, "$ID-shop/settings")), ["Owner"]);
}
