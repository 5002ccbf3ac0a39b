//! Values, helpers, raw templates, aggregates, `readyWhen` and `override`.

use nsconfig_api::Subject;
use nsconfig_renderer::{GivenObjects, OfflineScopes};
use serde_json::{Value, json};

use crate::support::*;

fn with_helpers(
    engine: &str,
    helpers: &str,
    body: &str,
) -> Result<Value, nsconfig_renderer::Diagnostic> {
    let templates = json!([{"objectTemplate": format!("{HEAD}{body}")}]);
    let values = json!({"domain": "example.com", "block": "{a: [1]}"});
    let renderer = compile(
        json!({"templateEngine": engine, "helpers": helpers, "values": values, "templates": templates}),
    )?;
    Ok(objects_of(render(&renderer, &shop()))?[0]["spec"].clone())
}

#[test]
fn values_and_helpers_reach_every_template() {
    for (engine, helpers, body) in [
        (
            GO,
            "\n{{ define \"host\" }}{{ .Name }}.{{ .Values.domain }}{{ end }}\n",
            "spec: [{{ include \"host\" . }}, {{ .Values.block }}]",
        ),
        (
            JINJA,
            "\n{% macro host() %}{{ name }}.{{ values.domain }}{% endmacro %}\n",
            "spec: [{{ host() }}, {{ values.block }}]",
        ),
    ] {
        assert_eq!(
            with_helpers(engine, helpers, body),
            Ok(json!(["shop.example.com", {"a": [1]}]))
        );
    }
}

#[test]
fn an_error_in_the_helpers_points_at_their_line() {
    for (engine, helpers, body, place) in [
        (
            GO,
            "{{ define \"a\" }}\n{{ oops }}{{ end }}",
            "",
            "spec.helpers, line 2",
        ),
        (
            GO,
            "{{ define \"a\" }}\n{{ .Labels.no }}{{ end }}",
            "{{ include \"a\" . }}",
            "spec.helpers, line 2",
        ),
        (
            GO,
            "{{ define \"a\" }}{{ end }}\ntext",
            "",
            "spec.helpers, line 2",
        ),
        (
            GO,
            "{{ define \"a\" }}{{ end }}",
            "{{ include \"a\" . }}{{ .Labels.no }}",
            "objectTemplate, line 4",
        ),
        (
            JINJA,
            "{% macro a() %}\n{{ oops }}{% endmacro %}",
            "",
            "spec.helpers, line 2",
        ),
        (
            JINJA,
            "{% macro a() %}\n{{ labels.no }}{% endmacro %}",
            "{{ a() }}",
            "spec.helpers, line 2",
        ),
        (
            JINJA,
            "{% macro a() %}{% endmacro %}\ntext",
            "",
            "spec.helpers, line 2",
        ),
        (
            JINJA,
            "\n{% macro a() %}{% endmacro %}",
            "{{ a() }}{{ labels.no }}",
            "objectTemplate, line 4",
        ),
    ] {
        assert_says(with_helpers(engine, helpers, body).unwrap_err(), place);
    }
}

#[test]
fn a_raw_template_keeps_its_braces() {
    let templates =
        json!([{"raw": true, "objectTemplate": format!("{HEAD}spec: '{{{{ $labels.job }}}}'")}]);
    let objects = objects_of(render(
        &compile(json!({"templates": templates})).unwrap(),
        &shop(),
    ));
    assert_eq!(objects.unwrap()[0]["spec"], "{{ $labels.job }}");
}

#[test]
fn an_aggregate_renders_once_from_ten_thousand_subjects_in_order() {
    let subjects = Vec::from_iter(
        (0..10_000)
            .rev()
            .map(|n| namespace(json!({"name": format!("t-{n:04}"), "labels": {"a": "b"}}))),
    );
    let subjects: Vec<&Subject> = subjects.iter().collect();
    for (engine, body) in [
        (
            GO,
            "{{ range .Subjects }}\n- {n: {{ .Name }}, a: {{ .Labels.a }} }{{ end }}",
        ),
        (
            JINJA,
            "{% for s in subjects %}\n- {n: {{ s.name }}, a: {{ s.labels.a }} }{% endfor %}",
        ),
    ] {
        let templates = json!([{"scope": "Config", "objectTemplate": format!("{HEAD}spec:{}", body.replace("{n:", "{name:"))}]);
        let renderer = compile(json!({"templateEngine": engine, "templates": templates})).unwrap();
        assert!(renderer.has_aggregates());
        assert_eq!(objects_of(render(&renderer, &shop())), Ok(Vec::new()));
        let rendering = renderer.render_aggregate(
            &subjects,
            &GivenObjects::default(),
            &OfflineScopes::default(),
        );
        let list = objects_of(rendering).unwrap()[0]["spec"].take();
        assert_eq!(
            (&list[0]["name"], &list[9_999]["name"]),
            (&json!("t-0000"), &json!("t-9999"))
        );
    }
}

#[test]
fn ready_when_takes_a_missing_key_for_not_yet() {
    for (engine, condition) in [
        (GO, r#"{{ eq .status.phase "Available" }}"#),
        (GO, r#"{{ ne .status.phase "Failed" }}"#),
        (JINJA, r#"{{ object.status.phase == "Available" }}"#),
        (JINJA, r#"{{ object.status.phase != "Failed" }}"#),
    ] {
        let templates =
            json!([{"objectTemplate": "", "readyWhen": condition}, {"objectTemplate": ""}]);
        let renderer = compile(json!({"templateEngine": engine, "templates": templates})).unwrap();
        for (object, expected) in [
            (json!({}), false),
            (json!({"status": {}}), false),
            (json!({"status": {"phase": "Failed"}}), false),
            (json!({"status": {"phase": "Available"}}), true),
        ] {
            assert_eq!(
                renderer.is_ready(0, &object, None),
                Some(Ok(expected)),
                "{condition} {object}"
            );
        }
        assert_eq!(renderer.is_ready(1, &json!({}), None), None);
    }
}

#[test]
fn override_moves_a_bundle_with_its_references_and_leaves_others_alone() {
    let accounts =
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: upstream}}";
    let references = "
- {apiVersion: v1, kind: Namespace, metadata: {name: upstream}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: a, namespace: kube-system}
  subjects:
  - {kind: ServiceAccount, name: a, namespace: upstream}
  - {kind: ServiceAccount, name: b, namespace: kube-system}
  - {kind: Group, name: 'system:serviceaccounts:upstream'}
- {apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: a}, spec: {service: {name: a, namespace: upstream}}}";
    let templates = [references, accounts].map(|text| json!({"objectTemplate": text, "raw": true}));
    let renderer = compile(
        json!({"targetNamespace": {"name": "tools", "override": true}, "templates": templates}),
    );
    let objects = Value::from(objects_of(render(&renderer.unwrap(), &shop())).unwrap());
    for (pointer, expected) in [
        ("/0/metadata/name", "tools"),
        ("/1/metadata/namespace", "tools"),
        ("/1/subjects/0/namespace", "tools"),
        ("/1/subjects/1/namespace", "kube-system"),
        ("/1/subjects/2/name", "system:serviceaccounts:tools"),
        ("/2/spec/service/namespace", "tools"),
        ("/3/metadata/namespace", "tools"),
    ] {
        assert_eq!(objects.pointer(pointer).unwrap(), expected, "{pointer}");
    }
}

#[test]
fn a_renderer_knows_whether_it_has_read_a_status() {
    for padding in [0, 2000] {
        let metadata = json!({"name": "a", "namespace": "shop", "resourceVersion": "1"});
        let spec = json!({"size": 1, "padding": "x".repeat(padding)});
        let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        let subject = Subject::new(nsconfig_api::ConfigKind::Resource, &object);
        for (engine, expression, reads) in [
            (GO, ".Name", false),
            (GO, ".Object.spec.size", false),
            (GO, ".Object.metadata.name", false),
            (GO, "len .Object.spec", false),
            (GO, ".Object.metadata.resourceVersion", true),
            (GO, r#"hasKey .Object "status""#, true),
            (GO, r#"dig "status" "phase" "" .Object"#, true),
            (GO, "keys .Object | len", true),
            (GO, "toJson .Object.metadata | len", true),
            (GO, "toJson . | len", true),
            (JINJA, "object.spec.size", false),
            (JINJA, "object.status is defined", true),
            (JINJA, "object | length", true),
            (JINJA, "object | tojson | length", true),
        ] {
            let template = format!("{HEAD}spec: {{a: \"{{{{ {expression} }}}}\"}}");
            let renderer = compile_one(engine, &template).unwrap();
            objects_of(render(&renderer, &subject)).unwrap();
            assert_eq!(renderer.has_read_status(), reads, "{expression}");
        }
    }
}
