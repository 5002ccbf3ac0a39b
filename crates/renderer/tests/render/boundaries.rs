//! A subject gains nothing by the text that it chooses, or leaves empty.

use nsconfig_renderer::Origin::{self, *};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::*;

const GO_REGION: &str = r#"(lookup "v1" "ConfigMap" "infra" "settings").data.region"#;
const JINJA_REGION: &str = r#"lookup("v1", "ConfigMap", "infra", "settings").data.region"#;

fn origins(mut spec: Value, metadata: &str) -> (Origin, Origin) {
    spec["values"] = json!({"n": "given"});
    spec["templates"] =
        json!([{"objectTemplate": format!("apiVersion: v1\nkind: Pod\nmetadata:\n  {metadata}")}]);
    let rendering = render(&compile(spec).unwrap(), &shop());
    assert_eq!(rendering.errors, [], "{metadata}");
    let origin = rendering.objects[0].origin;
    (origin.name, origin.namespace)
}

#[test]
fn a_name_tells_who_chose_it() {
    for (engine, name, expected) in [
        (GO, "a", Literal),
        (
            GO,
            "{{ .Values.n }}-{{ range until 1 }}{{ . }}{{ end }}",
            Literal,
        ),
        (GO, "{{ if .Labels.team }}a{{ end }}", Literal),
        (GO, "{{ .Name }}-admin", Subject),
        (GO, "team-{{ .Labels.n | atoi }}", Subject),
        (GO, &format!("a-{{{{ {GO_REGION} }}}}"), LookedUp),
        (
            GO,
            &format!("{{{{ {GO_REGION} }}}}{{{{ .Labels.team }}}}"),
            Subject,
        ),
        (
            GO,
            r#"{{ (lookup "v1" "ConfigMap" "shop" "other").metadata.name }}"#,
            Subject,
        ),
        (
            GO,
            r#"{{ (first (lookup "v1" "ConfigMap" "" "").items).metadata.name }}"#,
            Subject,
        ),
        (JINJA, "{{ values.n ~ '-a' }}", Literal),
        (
            JINJA,
            "{% for n in ['a'] %}{{ n | quote }}{% endfor %}",
            Literal,
        ),
        (
            JINJA,
            "{% macro m(x) %}{{ x }}{% endmacro %}{{ m('a') }}",
            Literal,
        ),
        (
            JINJA,
            "{% macro m(x) %}{{ x }}{% endmacro %}{{ m(labels.team) }}",
            Subject,
        ),
        (
            JINJA,
            "{% set s = namespace(a='a') %}{% set t = s %}{% set t.a = labels.team %}{{ s.a }}",
            Subject,
        ),
        (JINJA, "team-{{ labels.n | int }}", Subject),
        (JINJA, &format!("a-{{{{ {JINJA_REGION} }}}}"), LookedUp),
        (
            JINJA,
            r#"{{ lookup("v1", "ConfigMap", "shop", "other").metadata.name }}"#,
            Subject,
        ),
    ] {
        let found = origins(json!({"templateEngine": engine}), &format!("name: {name}"));
        assert_eq!(found, (expected, Subject), "{name}");
    }
}

#[test]
fn a_namespace_tells_who_chose_it_also_where_it_is_filled_in() {
    for (engine, name, label) in [
        (GO, "{{ .Name }}", "{{ .Labels.team }}"),
        (JINJA, "{{ name }}", "{{ labels.team }}"),
    ] {
        let selecting = |target: &str| json!({"templateEngine": engine, "labelSelector": {}, "targetNamespace": {"name": target}});
        assert_eq!(origins(selecting("tools"), "name: a").1, Literal);
        assert_eq!(origins(selecting(label), "name: a").1, Subject);
        assert_eq!(
            origins(selecting(label), "name: a\n  namespace: b").1,
            Literal
        );
        assert_eq!(
            origins(selecting("tools"), &format!("name: a\n  namespace: {name}")).1,
            Subject
        );
        let bundle = json!({"templateEngine": engine, "targetNamespace": {"name": "shop"}});
        assert_eq!(
            origins(bundle, &format!("name: {name}\n  namespace: {label}")),
            (Literal, Subject)
        );
    }
}

/// Each keeps empty text empty. `X` is the text so far.
const GO_STEPS: [&str; 12] = [
    "trunc 40 X",
    "printf \"%s\" X",
    "replace \"_\" \"-\" X",
    "default \"\" X",
    "lower X",
    "trim X",
    "b64enc X",
    "or X \"\"",
    "join \",\" (list X)",
    "first (splitList \",\" X)",
    "include \"same\" X",
    "tpl X 0",
];
const JINJA_STEPS: [&str; 10] = [
    "X | trunc(40)",
    "X ~ ''",
    "X | replace('_', '-')",
    "X | default('', true)",
    "X | lower",
    "X | trim",
    "X or ''",
    "[X] | join(', ')",
    "same(X)",
    "printf('%s', X)",
];
const LISTS: [&str; 7] = [
    "[X]",
    "[a, X]",
    "[\n  X, a]",
    "\n- X",
    "\n- X\n- a",
    "[\"X\"]",
    "\n- 'X'",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 150, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn empty_text_widens_neither_a_list_nor_a_lookup(steps in prop::collection::vec(0..60_usize, 0..4), list in prop::sample::select(&LISTS[..])) {
        let engines = [
            (GO, &GO_STEPS[..], ".Labels.LABEL", r#"{{ define "same" }}{{ . }}{{ end }}"#, r#"{{ len (lookup "v1" "Pod" X "") }}"#),
            (JINJA, &JINJA_STEPS[..], "labels.LABEL", "{% macro same(x) %}{{ x }}{% endmacro %}", r#"{{ lookup("v1", "Pod", X, "") | length }}"#),
        ];
        for (engine, choices, start, helper, lookup) in engines {
            let text = steps.iter().fold(start.to_owned(), |text, step| format!("({})", choices[step % choices.len()].replace('X', &text)));
            for body in [list.replace('X', &format!("{{{{ {text} }}}}")), lookup.replace('X', &text)] {
                let render = |label| objects(engine, &format!("{helper}{HEAD}resourceNames: {}", body.replace("LABEL", label)), &shop());
                prop_assert!(render("team").is_ok(), "{body}: {:?}", render("team"));
                prop_assert!(render("empty").is_err(), "{body}: {:?}", render("empty"));
            }
        }
    }
}

#[test]
fn an_item_that_vanishes_within_a_function_is_noticed() {
    for (engine, list) in [
        (GO, r#"{{ printf "[%s]" .Labels.empty }}"#),
        (GO, r#"[{{ list "a" .Labels.empty | join ", " }}]"#),
        (GO, "{{ list .Labels.empty | toYaml | nindent 2 }}"),
        (GO, "[{{ .Labels.empty | indent 2 }}]"),
        (JINJA, "[{{ labels.empty | nindent(2) }}]"),
        (JINJA, "[{{ ['a', labels.empty] | join(', ') }}]"),
        (JINJA, "{{ [labels.empty] }}"),
    ] {
        assert_says(
            error(engine, &format!("{HEAD}resourceNames: {list}")),
            "a list item prints as nothing",
        );
    }
    assert_eq!(
        spec(GO, "spec: [{{ .Labels.empty | quote }}]", &shop()),
        json!([""])
    );
}

#[test]
fn jinja_may_compare_what_a_helper_gave() {
    for condition in [
        r#"(labels.team | quote) == '"blue"'"#,
        "labels | toYaml != ''",
        "'team: blue' in labels | toYaml",
        r#"'"blue"' in [labels.team | quote]"#,
        r#"(labels.team | quote) ~ 'x' == '"blue"x'"#,
        "labels.empty | quote | length == 2",
    ] {
        let body = format!(
            "{{% if {condition} %}}spec: {{{{ labels | toYaml | nindent(2) }}}}{{% endif %}}"
        );
        assert_eq!(spec(JINJA, &body, &shop())["team"], "blue", "{condition}");
    }
}

#[test]
fn a_copy_does_not_inherit_what_gets_it_deleted() {
    let metadata = json!({
        "name": "a",
        "labels": {"a": "b", "app.kubernetes.io/instance": "x", "app.kubernetes.io/managed-by": "Helm", "kustomize.toolkit.fluxcd.io/name": "x"},
        "annotations": {"argocd.argoproj.io/tracking-id": "x"},
        "finalizers": ["a.io/b"],
        "ownerReferences": [{"kind": "Certificate", "name": "a", "uid": "u-2"}],
    });
    let subject = namespace(
        json!({"name": "shop", "uid": "u-1", "annotations": {"m": metadata.to_string()}}),
    );
    for (engine, copy, name) in [
        (GO, ".Annotations.m | fromJson | toJson", ".Name"),
        (JINJA, "annotations.m | fromJson", "name"),
    ] {
        let render = |metadata: &str| {
            let template = format!("apiVersion: v1\nkind: Pod\nmetadata: {metadata}");
            render(&compile_one(engine, &template).unwrap(), &subject)
        };
        let copied = render(&format!("{{{{ {copy} }}}}"));
        let labels = json!({"a": "b", "app.kubernetes.io/instance": "x"});
        assert_eq!(
            copied.objects[0].object["metadata"],
            json!({"name": "a", "namespace": "shop", "labels": labels, "annotations": {}})
        );
        assert_says(&copied.warnings[0], "app.kubernetes.io/instance");

        let stated = render(
            &metadata
                .to_string()
                .replace("\"x\"", &format!(" {{{{ {name} }}}} ")),
        );
        let mut expected: Value = metadata
            .to_string()
            .replace("\"x\"", "\"shop\"")
            .parse()
            .unwrap();
        expected["namespace"] = "shop".into();
        assert_eq!(stated.objects[0].object["metadata"], expected);
        assert_eq!(stated.warnings, [""; 0]);
    }
}
