//! What the API server makes of a config, given the CRDs alone.

use nsconfig_api::{ConfigKind, parse_spec};
use nsconfig_testkit::Sandbox;
use nsconfig_testkit::kinds::*;
use serde_json::{Value, json};

pub fn config(name: &str, spec: &Value) -> String {
    let (api_version, kind) = NAMESPACE_CONFIG;
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
        .to_string()
}

/// Specs that would select more if the server dropped a part, each with the field at fault.
pub fn widening_mistakes() -> [(Value, &'static str); 13] {
    [
        (
            json!({"anyOf": [{"matchRegex": {"name": "a"}}, {"labelSelector": {"matchExpressions": [{"key": "a", "operator": "Exists", "value": "b"}]}}]}),
            "spec.anyOf[].labelSelector.matchExpressions[].value",
        ),
        (
            json!({"rollout": {"waves": [{"selector": {"env": "dev"}}]}}),
            "spec.rollout.waves[].selector.env",
        ),
        (json!({"matchLabels": {"a": "b"}}), "spec.matchLabels"),
        (json!({"providerName": "ldap"}), "spec.providerName"),
        (
            json!({"labelSelector": {"matchLabel": {"a": "b"}}}),
            "spec.labelSelector.matchLabel",
        ),
        (
            json!({"labelSelector": {"matchLabels": {"a": null}}}),
            "spec.labelSelector.matchLabels.a",
        ),
        (
            json!({"annotationSelector": {"matchExpressions": [{"key": "a", "operator": "Exists", "value": "b"}]}}),
            "spec.annotationSelector.matchExpressions[].value",
        ),
        (
            json!({"labelMatchTemplate": {"a": null}}),
            "spec.labelMatchTemplate.a",
        ),
        (
            json!({"annotationMatchTemplate": {"a": null, "b": "c"}}),
            "spec.annotationMatchTemplate.a",
        ),
        (
            json!({"matchRegex": {"names": "a"}}),
            "spec.matchRegex.names",
        ),
        (
            json!({"matchRegex": {"labels": {"a": null}}}),
            "spec.matchRegex.labels.a",
        ),
        (
            json!({"matchRegex": {"annotations": {"a": null}}}),
            "spec.matchRegex.annotations.a",
        ),
        (
            json!({"templates": [{"objectTemplate": ""}, {"objectTemplate": "", "labelSelector": {}}]}),
            "spec.templates[].labelSelector",
        ),
    ]
}

/// Users' real configs. Where they are absent, it says that the test is skipped.
pub fn corpus_configs() -> Vec<Value> {
    let Ok(cases) = nsconfig_testkit::repository()
        .join("../shared/corpus")
        .read_dir()
    else {
        nsconfig_testkit::skip("no corpus at ../shared/corpus");
        return Vec::new();
    };
    let files = cases.map(|case| case.unwrap().path().join("config.yaml"));
    let texts = files.filter_map(|file| std::fs::read_to_string(file).ok());
    let objects = texts.flat_map(|text| nsconfig_yaml::parse_documents(&text).unwrap());
    let configs: Vec<_> = objects
        .filter(|object| ConfigKind::of_config(object).is_some())
        .collect();
    assert!(configs.len() >= 46, "{}", configs.len());
    configs
}

#[test]
fn a_mistake_that_would_widen_a_selection_is_never_dropped() {
    let s = Sandbox::new();
    for (index, (spec, _)) in widening_mistakes().iter().enumerate() {
        let created = s.create(&config(&format!("$ID-created-{index}"), spec));
        let applied = s.apply(&config(&format!("$ID-applied-{index}"), spec));
        for stored in [created, applied] {
            assert_eq!(&stored["spec"], spec);
            assert!(parse_spec(ConfigKind::Namespace, &stored).is_err());
        }
    }
    let beside_spec = s.create(
        "{apiVersion: redhatcop.redhat.io/v1alpha1, kind: NamespaceConfig, metadata: {name: $ID}, labelSelector: {}}",
    );
    assert_eq!(beside_spec["labelSelector"], json!({}));
}

/// Specs that can never work, each with the end of the admission policy's message.
pub fn impossible_specs() -> Vec<(Value, &'static str)> {
    let expression = |requirement| json!({"labelSelector": {"matchExpressions": [requirement]}});
    let template =
        |field: &str, value: Value| json!({"templates": [{"objectTemplate": "", field: value}]});
    let operator = "take none: spec.labelSelector.matchExpressions[].operator";
    vec![
        (expression(json!({"key": "a", "operator": "In"})), operator),
        (
            expression(json!({"key": "a", "operator": "Exists", "values": ["b"]})),
            operator,
        ),
        (
            expression(json!({"key": "a", "operator": "Is"})),
            "DoesNotExist: spec.labelSelector.matchExpressions[].operator",
        ),
        (
            expression(json!({"key": "a", "operator": "In", "values": [1]})),
            "list of text: spec.labelSelector.matchExpressions[].values",
        ),
        (
            json!({"labelSelector": {"matchLabels": {"a": true}}}),
            "must be text: spec.labelSelector.matchLabels.a",
        ),
        (
            json!({"targetNamespace": {"name": " "}}),
            "not be empty: spec.targetNamespace.name",
        ),
        (
            json!({"targetNamespace": "tools"}),
            "a map: spec.targetNamespace",
        ),
        (
            json!({"serviceAccountRef": {"name": "a:b", "namespace": "c"}}),
            "Kubernetes name: spec.serviceAccountRef.name",
        ),
        (
            json!({"serviceAccountRef": {"name": "a"}}),
            "missing field spec.serviceAccountRef.namespace",
        ),
        (json!("text"), "a map: spec"),
        (json!([{"labelSelector": {}}]), "a map: spec"),
        (
            json!({"labelSelector": "team=a"}),
            "a map: spec.labelSelector",
        ),
        (
            json!({"annotationSelector": []}),
            "a map: spec.annotationSelector",
        ),
        (json!({"pruneLimit": -1}), "a count: spec.pruneLimit"),
        (json!({"suspend": "yes"}), "true or false: spec.suspend"),
        (
            json!({"templates": {"objectTemplate": ""}}),
            "list of maps: spec.templates",
        ),
        (
            json!({"templates": ["text"]}),
            "list of maps: spec.templates",
        ),
        (
            json!({"templates": [{}]}),
            "missing field spec.templates[].objectTemplate",
        ),
        (
            template("objectTemplate", json!({"kind": "Secret"})),
            "text: spec.templates[].objectTemplate",
        ),
        (
            template("deletionPolicy", json!("Keep")),
            "Retain: spec.templates[].deletionPolicy",
        ),
    ]
}

#[test]
fn what_can_never_work_is_stored_and_stalls() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    for (index, (spec, _)) in impossible_specs().iter().enumerate() {
        let applied = format!("$ID-applied-{index}");
        assert_eq!(
            &s.create(&config(&format!("$ID-created-{index}"), spec))["spec"],
            spec
        );
        s.wait_condition(NAMESPACE_CONFIG, &format!("$ID-created-{index}"), "Stalled");
        // On 1.25, server-side apply still wants a map or a list where the schema describes one.
        if s.plane().minor_version() >= 30 {
            assert_eq!(&s.apply(&config(&applied, spec))["spec"], spec);
        }
    }
}

#[test]
fn a_spec_is_stored_as_written() {
    let s = Sandbox::new();
    let specs = [
        json!({}),
        json!({"values": {"a": [{"b": null}]}, "rollout": {"waves": [{"size": 1}, {"size": "5%"}]}}),
        json!({"labelSelector": {}, "annotationSelector": {}, "templates": [{"objectTemplate": "", "excludedPaths": [".metadata", ".status"]}]}),
        json!({"pruneLimit": u32::MAX, "targetNamespace": {"name": "{{ .Name }}"}}),
        json!({"labelSelector": {"matchExpressions": [{"key": "a", "operator": "Exists", "values": []}]}}),
    ];
    for spec in specs {
        assert_eq!(s.apply(&config("$ID", &spec))["spec"], spec);
    }
}

#[test]
fn every_config_in_the_corpus_is_accepted() {
    let s = Sandbox::new();
    for object in corpus_configs() {
        let kind = ConfigKind::of_config(&object).unwrap();
        let path = s.path((NAMESPACE_CONFIG.0, kind.name()), "").unwrap() + "?dryRun=All";
        let stored = s.request("POST", &path, "application/json", &object);
        let (stored, written) = (stored.unwrap(), parse_spec(kind, &object).unwrap());
        assert_eq!(parse_spec(kind, &stored).unwrap(), written);
    }
}

#[test]
fn kubectl_explains_the_fields() {
    let field = "namespaceconfig.spec.templates.adoptionPolicy";
    let s = Sandbox::new();
    if s.plane().minor_version() < 30 {
        return nsconfig_testkit::skip(
            "an old kubectl explains nothing inside a field that keeps unknown ones",
        );
    }
    let text = nsconfig_testkit::eventually("the published schema", || {
        Some(s.kubectl(&["explain", field])).filter(|output| output.code == Some(0))
    });
    assert!(text.stdout.contains("already exists"), "{}", text.stdout);
}

#[test]
fn a_clause_that_an_apply_could_not_remove_stalls_its_config() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let selecting = |key: &str| json!({"labelSelector": {"matchLabels": {key: "$ID"}}});
    let mut managers =
        s.apply(&config("$ID", &selecting("old")))["metadata"]["managedFields"].take();
    // As it is held under a CRD whose selectors are atomic.
    managers[0]["fieldsV1"]["f:spec"]["f:labelSelector"] = json!({});
    s.merge_patch(
        NAMESPACE_CONFIG,
        "$ID",
        json!({"metadata": {"managedFields": managers}}),
    );
    s.wait_ready(NAMESPACE_CONFIG, "$ID");

    s.apply(&config("$ID", &selecting("new")));
    let stalled = s.wait_condition(NAMESPACE_CONFIG, "$ID", "Stalled");
    assert!(
        stalled["status"]
            .to_string()
            .contains("spec.labelSelector.matchLabels.old"),
        "{stalled}"
    );
    let removal = json!({"labelSelector": {"matchLabels": {"old": null}}});
    s.merge_patch(NAMESPACE_CONFIG, "$ID", json!({"spec": removal}));
    s.wait_ready(NAMESPACE_CONFIG, "$ID");
}
