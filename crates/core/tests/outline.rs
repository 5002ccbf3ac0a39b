//! What an outline says of templates that are not rendered.

use nsconfig_core::config::{Answer, Candidates, Outline};
use nsconfig_object::{Kind, ObjectKey, RetainKinds};
use nsconfig_renderer::Source;
use serde_json::{Value, json};

fn outline(spec: Value) -> Outline {
    let config = json!({"apiVersion": "redhatcop.redhat.io/v1alpha1", "kind": "NamespaceConfig", "spec": spec});
    let outline = Outline::of(&config);
    assert_eq!(
        serde_json::from_value::<Outline>(json!(outline)).unwrap(),
        outline
    );
    outline
}

/// From `Kind namespace name`.
fn key(text: &str) -> ObjectKey {
    let parts: Vec<&str> = text.split(' ').collect();
    ObjectKey::new(Kind::new("", parts[0]), parts[1], parts[2])
}

/// Each case is a template after `apiVersion: v1`, an object, and the answer for the subject `shop`.
fn assert_answers(engine: &str, helpers: &str, cases: &[(&str, &str, Answer)]) {
    for (template, object, expected) in cases {
        let templates = json!([{"objectTemplate": format!("apiVersion: v1\n{template}")}]);
        let spec = json!({"templateEngine": engine, "helpers": helpers, "values": {"n": "given"}, "templates": templates});
        let answer = outline(spec).renders(None, &key(object), Some("shop"));
        assert_eq!(answer, *expected, "{template}\n{object}");
    }
}

#[test]
fn go_templates_are_followed() {
    use Answer::*;
    let many = format!(
        "kind: {{{{ if .a }}}}Pod\n{{{{ else }}}}Secret\n{{{{ end }}}}metadata:\n{{{{ if .b }}}}  name: a\n{{{{ else }}}}  name: b\n{{{{ end }}}}{}",
        "{{ if .c }}x: y\n{{ end }}".repeat(9)
    );
    assert_answers(
        "Go",
        r#"{{ define "name" }}{{ .Name }}-{{ .Values.n }}{{ end }}"#,
        &[
            (
                "kind: Pod\nmetadata: {name: a}\nref: {kind: Role, name: b}",
                "Pod shop a",
                Yes,
            ),
            (
                "kind: Pod\nmetadata: {name: a}\nref: {kind: Role, name: b}",
                "Role shop b",
                No,
            ),
            ("kind: Pod\nmetadata: {name: a}", "Pod other a", No),
            (
                "metadata:\n  labels: {name: b}\n  'name': a\n\"kind\": >-\n  Pod",
                "Pod shop a",
                Yes,
            ),
            (
                "kind: Pod\nmetadata:\n  name: {{ printf \"%s-x\" .Name | quote }}",
                "Pod shop shop-x",
                Yes,
            ),
            (
                "kind: Pod\nmetadata:\n  name: {{ include \"name\" . }}",
                "Pod shop shop-given",
                Yes,
            ),
            (
                "kind: Pod\nmetadata:\n  name: a-{{ .Labels.x }}",
                "Pod shop a-1",
                Unknown,
            ),
            (
                "kind: Pod\nmetadata:\n  name: a-{{ .Labels.x }}",
                "Pod shop b-1",
                No,
            ),
            (
                "kind: Pod\nmetadata:\n  name: {{ with .Labels }}{{ .Name }}{{ end }}",
                "Pod shop b",
                Unknown,
            ),
            (
                "{{ $n := \"a\" }}{{ range .x }}---\nkind: Pod\nmetadata: {name: {{ $n }}}\n{{ $n = \"b\" }}{{ end }}",
                "Pod shop b",
                Unknown,
            ),
            (
                "kind: Pod\nmetadata:\n  name: a\n  labels:\n    b: c\n    {{- toYaml .Labels | nindent 4 }}",
                "Secret shop a",
                No,
            ),
            (
                "kind: Pod\nmetadata:\n  name: a\n  {{- toYaml .Labels | nindent 2 }}",
                "Pod other b",
                Unknown,
            ),
            (
                "kind: Pod\nmetadata: {name: a}\n{{ toYaml .x }}",
                "Secret other b",
                Unknown,
            ),
            (
                "kind: Pod\nmetadata: {name: a}\n---\n{{ toYaml .x }}",
                "Secret other b",
                Unknown,
            ),
            (
                "kind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: a}}",
                "Pod shop a",
                Yes,
            ),
            (
                "kind: Pod\nmetadata: {name: {{ oops }}}",
                "Pod shop b",
                Unknown,
            ),
            (
                "kind: Pod\nmetadata: {name: {{ oops }}}",
                "Secret shop b",
                No,
            ),
            (
                "kind: Pod\nmetadata:\n  name: {{ .Name }\n{{ if oops }}\na: b",
                "Secret shop b",
                No,
            ),
            (
                "kind: {{ oops }}\nmetadata: {name: a}",
                "Secret shop b",
                Unknown,
            ),
            (&many, "Pod shop b", Unknown),
            (&many, "Pod shop c", No),
        ],
    );
}

#[test]
fn jinja_templates_are_followed() {
    use Answer::*;
    assert_answers(
        "Jinja",
        "{% macro full(x) %}{{ name }}-{{ x }}{% endmacro %}",
        &[
            (
                "kind: Pod\nmetadata: {name: {{ name ~ '-x' }} }",
                "Pod shop shop-x",
                Yes,
            ),
            (
                "kind: Pod\nmetadata: {name: {{ full(values.n) }} }",
                "Pod shop shop-given",
                Yes,
            ),
            (
                "kind: Pod\nmetadata: {name: {{ full(values.n) }} }",
                "Pod shop shop-x",
                No,
            ),
            (
                "kind: {% if labels.a %}Pod{% else %}Secret{% endif %}\nmetadata: {name: a}",
                "Secret shop a",
                Unknown,
            ),
            (
                "kind: {% if labels.a %}Pod{% else %}Secret{% endif %}\nmetadata: {name: a}",
                "Role shop a",
                No,
            ),
            (
                "{% if labels.a %}{% set name = 'b' %}{% endif %}kind: Pod\nmetadata: {name: {{ name }} }",
                "Pod shop c",
                Unknown,
            ),
            (
                "kind: Pod\nmetadata: {name: a}\n---\n{{ labels.a | fromYaml }}",
                "Role shop a",
                Unknown,
            ),
            (
                "kind: Pod\nmetadata: {name: a}\n{% what %}",
                "Role shop a",
                Unknown,
            ),
            (
                "kind: Pod\nmetadata: {name: a}\n{% if ) %}\na: {{ b | oops }}",
                "Role shop a",
                No,
            ),
        ],
    );
}

#[test]
fn an_object_leads_back_to_its_subject() {
    let object = |kind: &str, metadata: &str| json!({"objectTemplate": format!("{{apiVersion: v1, kind: {kind}, metadata: {{ {metadata} }} }}")});
    let outline = outline(json!({"templates": [
        object("Pod", "name: a"),
        object("Namespace", "name: {{ .Name }}-argo"),
        object("Secret", "name: a, namespace: shared"),
    ]}));
    let only = |name: &str| Candidates::Only(vec![name.into()]);
    assert_eq!(outline.subjects_for(&key("Pod shop a")), only("shop"));
    assert_eq!(
        outline.subjects_for(&key("Namespace  shop-argo")),
        only("shop")
    );
    assert_eq!(
        outline.subjects_for(&key("Namespace  shop")),
        Candidates::None
    );
    assert_eq!(
        outline.subjects_for(&key("Secret shared a")),
        Candidates::Any
    );
    assert_eq!(
        outline.renders(Some(Source::Template(1)), &key("Pod shop a"), None),
        Answer::No
    );
}

#[test]
fn a_spec_that_is_not_understood_may_render_anything_and_no_value_is_kept() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {name: hunter2}}";
    let misspelt = outline(json!({"template": [{"objectTemplate": secret}]}));
    assert_eq!(
        misspelt.renders(None, &key("Pod a b"), None),
        Answer::Unknown
    );
    let moved = outline(json!({"targetNamespce": {}, "templates": [{"objectTemplate": secret}]}));
    assert_eq!(
        moved.renders(None, &key("Secret b a"), Some("shop")),
        Answer::Unknown
    );
    assert!(!moved.may_render_kind(&Kind::new("", "Pod")));
    assert!(!json!(moved).to_string().contains("hunter2"));
}

#[test]
fn the_template_that_points_at_an_object_decides_whether_it_stays() {
    let parsed = outline(json!({"templates": [
        {"objectTemplate": "{apiVersion: v1, kind: Pod, metadata: {name: a}}"},
        {"objectTemplate": "{{ toYaml .x }}", "deletionPolicy": "Retain"},
    ]}));
    let stored =
        json!([[{"kinds": ["Pod"], "names": ["a"]}, null], [{"kinds": [], "names": []}, "Retain"]]);
    let guessed: Outline = serde_json::from_value(stored).unwrap();
    assert_eq!(
        guessed.renders(None, &key("Role a b"), None),
        Answer::Unknown
    );
    for outline in [parsed, guessed] {
        let retains = |object| outline.retains(&key(object), "shop", &RetainKinds::new(&[]));
        assert!(!retains("Pod shop a") && retains("Pod shop b"));
    }
}
