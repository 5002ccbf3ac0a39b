//! `nsconfig explain`.

use nsconfig_testkit::Sandbox;
use nsconfig_testkit::kinds::*;
use serde_json::{Value, json};

use crate::support::*;

fn explain(s: &Sandbox, namespace: &str, format: &str) -> String {
    let arguments = [
        "explain",
        namespace,
        "--config-selector=test=$ID",
        "-o",
        format,
    ];
    s.nsconfig(&arguments).ok().replace(s.id(), "$ID")
}

/// `Kind name: State` for each object.
fn states(s: &Sandbox, namespace: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(&explain(s, namespace, "json")).unwrap();
    let objects = report["objects"].as_array().unwrap().iter();
    let states = objects.map(|o| format!("{} {}: {}", o["kind"], o["name"], o["state"]));
    let mut states = Vec::from_iter(states.map(|state| state.replace('"', "")));
    states.sort();
    states
}

#[test]
fn it_names_the_clause_that_decides_with_both_values() {
    let s = Sandbox::new();
    s.namespace(
        "$ID-infra",
        &[
            ("managed-by", "openshift-gitops"),
            ("argo", "on"),
            ("quota", "on"),
        ],
    );
    let wanted = json!({"managed-by": "{{ .Name }}-argo"});
    config("argo").with("labelMatchTemplate", wanted).apply(&s);
    config("other").apply(&s);
    config("quota")
        .template(&config_map("name: a", "a: '{{ .Labels.size }}'"))
        .apply(&s);
    config("broken").template("{{ end }}").apply(&s);
    let text = explain(&s, "$ID-infra", "text");
    let line = |start: &str| {
        text.lines()
            .find(|line| line.starts_with(start))
            .unwrap_or_default()
    };
    assert!(
        line("$ID-argo")
            .contains(r#"managed-by is "openshift-gitops", the template gives "$ID-infra-argo""#),
        "{text}"
    );
    assert!(
        line("$ID-other").contains("label other is absent"),
        "{text}"
    );
    assert!(
        line("$ID-quota").contains("yes") && text.contains(r#"missing key "size""#),
        "{text}"
    );
    assert!(line("$ID-broken").contains("stalled"), "{text}");
    assert!(
        s.nsconfig(&["explain", "$ID-absent", "--config-selector=test=$ID"])
            .err()
            .contains("has no namespace")
    );
}

#[test]
fn it_gives_each_objects_state_and_finds_those_that_no_config_names() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["main", "kept", "orphan"]);
    s.create(&config_map("name: theirs, namespace: $ID-shop", ""));
    let named = |name: &str| config_map(&format!("name: {name}"), "a: b");
    let main = ["theirs", "fine", "edited", "deleted"].iter();
    let main = main.fold(config("main"), |main, name| main.template(&named(name)));
    main.clone().template(&named("dropped")).enforce(&s);
    let kept = config("kept")
        .template(COMPANION)
        .template(DENY_ALL)
        .policy("deletionPolicy", "Retain");
    kept.enforce(&s);
    let orphan = config("orphan").template(VIEWERS);
    orphan.enforce(&s);
    orphan
        .clone()
        .with("suspend", true)
        .apply(&s)
        .status_when(&s, |_| true);
    orphan.delete(&s);
    kept.delete(&s);
    s.wait_until(NETWORK_POLICY, "$ID-shop/deny-all", |policy| {
        roles(policy) == ["Retained"]
    });
    s.wait_until(NAMESPACE, "$ID-shop-argo", |namespace| {
        roles(namespace) == ["Retained"]
    });
    wait_for_a_clean_up(&s);
    operator.stop();

    main.template(&named("rejected").replace(" data:", " date:"))
        .apply(&s);
    s.merge_patch(CONFIG_MAP, "$ID-shop/edited", json!({"data": {"a": "c"}}));
    s.delete(CONFIG_MAP, "$ID-shop/deleted");
    assert_eq!(
        states(&s, "$ID-shop"),
        [
            "ConfigMap deleted: Missing",
            "ConfigMap dropped: Leaving",
            "ConfigMap edited: Differs",
            "ConfigMap fine: Owned",
            "ConfigMap rejected: Failed",
            "ConfigMap theirs: Merged",
            "Namespace $ID-shop-argo: Retained",
            "NetworkPolicy deny-all: Retained",
            "RoleBinding viewers: Orphaned",
        ]
    );
    assert_eq!(
        states(&s, "$ID-shop-argo"),
        ["Namespace $ID-shop-argo: Retained"]
    );
}
