//! A subject's text stays text.

use std::sync::LazyLock;

use nsconfig_api::Subject;
use nsconfig_renderer::Renderer;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::*;

fn annotated(text: &str) -> Subject {
    namespace(json!({"name": "shop", "annotations": {"x": text}}))
}

/// `X` stands for the annotation.
fn printing(engine: &str, body: &str) -> String {
    body.replace(
        'X',
        if engine == GO {
            "{{ .Annotations.x }}"
        } else {
            "{{ annotations.x }}"
        },
    )
}

#[test]
fn an_annotation_cannot_add_a_subject() {
    for engine in [GO, JINJA] {
        for (body, text) in [
            (
                "subjects:\n- kind: Group\n  name: X",
                "devs\n- kind: User\n  name: mallory",
            ),
            ("subjects:\n- name: \"X\"", "devs\"\n- name: \"mallory"),
            ("subjects:\n- name: 'X'", "devs'\n- name: 'mallory"),
            ("subjects: [{name: X}]", "devs}, {name: mallory"),
            ("users: [X]", "devs, mallory"),
            (
                "name: X",
                "devs\n---\napiVersion: v1\nkind: Pod\nmetadata: {name: a}",
            ),
            ("users:\n- X", "name: mallory"),
            ("name: X-viewers", "admins #"),
            ("name: X", "[a, b]"),
            ("name: X", "&a admins"),
            ("name: X", "!!binary YWRtaW5z"),
            ("a: &a admins\nname: X", "*a"),
            ("a: \"X\"\nb: \"c\"\nd: \" # \"", "\\"),
            ("# for X\na: b", "devs\nname: mallory"),
            ("a: |\n  X\n  rest", "devs\nb: |"),
            ("a: |\n  X rest", "devs\n#"),
            ("X: {a: b}", "<<"),
        ] {
            let result = objects(
                engine,
                &format!("{HEAD}{}", printing(engine, body)),
                &annotated(text),
            );
            assert_says(
                result.expect_err(body),
                "does not stay within one YAML value",
            );
        }
    }
}

#[test]
fn jinja_offers_no_way_round() {
    for body in [
        "{{ annotations.x | safe }}",
        "{% autoescape false %}{{ annotations.x }}{% endautoescape %}",
        "{% macro m(x) %}{{ x }}{% endmacro %}{{ m(annotations.x) }}",
        "{% set a %}{{ annotations.x }}{% endset %}{{ a[0:] }}",
        "{% set a %}{{ annotations.x }}{% endset %}{{ a | lower }}",
        "{% set a %}{{ annotations.x }}{% endset %}{{ a if ',' in a else 'x' }}",
        "{% set a %}z{% endset %}{{ a ~ annotations.x }}",
        "{% set a %}z{% endset %}{{ a | replace('z', annotations.x) }}",
        "{% set a %}%s{% endset %}{{ a | format(annotations.x) }}",
        "{% set a %}z{% endset %}{{ [a, annotations.x] | join('-') }}",
        "{% filter trim %}{{ annotations.x }}{% endfilter %}",
        "{{ annotations.x | b64enc | b64dec }}",
    ] {
        let result = objects(
            JINJA,
            &format!("{HEAD}users: [{body}]"),
            &annotated("devs, mallory"),
        );
        assert_says(
            result.expect_err(body),
            "does not stay within one YAML value",
        );
    }
}

#[test]
fn a_key_from_the_subject_cannot_replace_the_templates_own() {
    for engine in [GO, JINJA] {
        let result = objects(
            engine,
            &format!(
                "{HEAD}{}",
                printing(engine, "spec:\n  owner: platform\n  X: mallory")
            ),
            &annotated("owner"),
        );
        assert_says(result.unwrap_err(), "would replace an earlier field");
        assert_eq!(
            spec(
                engine,
                &printing(engine, "spec:\n  X: mallory\n  owner: platform"),
                &annotated("owner")
            ),
            json!({"owner": "platform"})
        );
    }
}

#[test]
fn an_empty_value_cannot_drop_a_list_item_or_a_selectors_label() {
    for engine in [GO, JINJA] {
        let body = printing(engine, "spec:\n  matchLabels:\n    team: X\n");
        assert_eq!(
            spec(engine, &body, &annotated("")),
            json!({"matchLabels": {"team": ""}})
        );
        let result = objects(
            engine,
            &format!("{HEAD}{}", printing(engine, "resourceNames: [X]")),
            &annotated(""),
        );
        assert_says(result.expect_err(engine), "a list item prints as nothing");
    }
}

#[test]
fn a_list_may_be_empty_on_purpose() {
    assert_eq!(
        spec(GO, "spec: [{{ .Finalizers | join \", \" }}]", &shop()),
        json!([])
    );
    assert_eq!(
        spec(JINJA, "spec: [{{ [] | join(', ') }}]", &shop()),
        json!([])
    );
    for engine in [GO, JINJA] {
        assert_eq!(
            spec(engine, &printing(engine, "spec: 'a,X,b'"), &annotated("")),
            "a,,b"
        );
        assert_eq!(
            spec(
                engine,
                &printing(engine, "spec: [[], [ X, X ]]"),
                &annotated("a")
            ),
            json!([[], ["a", "a"]])
        );
    }
}

#[test]
fn a_name_is_text_wherever_it_stands() {
    for name in ["123", "no", "007", "null", "1e3", "0x1f", "true"] {
        let subject = namespace(json!({"name": name, "labels": {"n": "123"}}));
        let wanted = json!({"owner": name, name: [name], "count": 123});
        assert_eq!(
            spec(
                GO,
                "spec:\n  owner: {{ .Name }}\n  {{ .Name }}: [{{ .ObjectMeta.Name | lower }}]\n  count: {{ .Labels.n }}",
                &subject
            ),
            wanted
        );
        assert_eq!(
            spec(
                JINJA,
                "spec:\n  owner: {{ name }}\n  {{ name }}: [{{ name | lower }}]\n  count: {{ labels.n }}",
                &subject
            ),
            wanted
        );
    }
}

#[test]
fn other_text_is_a_number_except_where_kubernetes_wants_text() {
    let body = "spec: {replicas: X, labels: {a: X}, env: [{name: X, value: X}], value: X, storageClassName: X, data: {a: X}}";
    let wanted = json!({"replicas": 3, "labels": {"a": "3"}, "env": [{"name": "3", "value": "3"}], "value": 3, "storageClassName": "3", "data": {"a": 3}});
    for engine in [GO, JINJA] {
        assert_eq!(
            spec(engine, &printing(engine, body), &annotated("3")),
            wanted
        );
        assert_eq!(
            spec(engine, &printing(engine, "spec: X"), &annotated("null")),
            "null"
        );
        let config_map = printing(
            engine,
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  version: X",
        );
        assert_eq!(
            objects(engine, &config_map, &annotated("1.10")).unwrap()[0]["data"]["version"],
            "1.10"
        );
    }
}

fn awkward_text() -> impl Strategy<Value = String> {
    const PIECES: [&str; 48] = [
        "a",
        "b",
        "1",
        "é",
        "\u{1f600}",
        " ",
        "  ",
        "\n",
        "\n  ",
        "\n    ",
        "\r",
        "\t",
        "- ",
        "-",
        ": ",
        ":",
        "? ",
        " #",
        "#",
        ",",
        "[",
        "]",
        "{",
        "}",
        "\"",
        "'",
        "\\",
        "\n---\n",
        "\n...\n",
        "&a ",
        "*a",
        "!!str ",
        "!",
        "|",
        ">",
        "%",
        "<<",
        "~",
        "k: v",
        "\u{85}",
        "\u{2028}",
        "\u{feff}",
        "\u{e000}",
        "\u{f003a}",
        "\u{100000}",
        "\0",
        "null",
        "a long run of words that a writer of YAML will want to fold over lines ",
    ];
    prop::collection::vec(prop::sample::select(&PIECES[..]), 1..6)
        .prop_map(|pieces| pieces.concat())
}

/// Compiled once, so that what a renderer keeps from one subject meets the next.
fn compiled(bodies: impl IntoIterator<Item = (&'static str, String)>) -> Vec<(String, Renderer)> {
    let compile = |(engine, body)| {
        (
            format!("{engine} {body}"),
            compile_one(engine, &format!("{HEAD}{body}")).unwrap(),
        )
    };
    bodies.into_iter().map(compile).collect()
}

static RAW: LazyLock<Vec<(String, Renderer)>> = LazyLock::new(|| {
    let bodies = [
        "spec:\n- k: X\n  z: end",
        "spec:\n  - X\n  - z",
        "spec:\n  k: pre-X-post\n  z: end",
        "spec:\n  k: X-post\n  z: end",
        "spec:\n  k: \"pre-X-post\"\n  z: \"end\"",
        "spec:\n  k: 'pre-X-post'\n  z: 'end'",
        "spec: [X, z]",
        "spec: {k: X, z: [X-post]}",
        "spec:\n  k: |\n    pre-X-post\n  z: end",
        "spec:\n  k: >\n    X\n    -post\n  z: end",
        "spec: # X\n  z: end",
        "spec:\n  y: &a end\n  k: X\n  z: *a",
    ];
    compiled(
        [GO, JINJA]
            .into_iter()
            .flat_map(|engine| bodies.map(|body| (engine, printing(engine, body)))),
    )
});

static ENCODED: LazyLock<Vec<(String, Renderer)>> = LazyLock::new(|| {
    let bodies = [
        (GO, "spec:\n  x: {{ .Annotations.x | quote }}\n"),
        (GO, "spec: {{ toJson .Annotations }}\n"),
        (GO, "spec: {{- toYaml .Annotations | nindent 2 }}\nz: end"),
        (JINJA, "spec:\n  x: {{ annotations.x | quote }}\n"),
        (JINJA, "spec: {{ annotations }}\n"),
        (
            JINJA,
            "spec: {{- annotations | toYaml | nindent(2) }}\nz: end",
        ),
        (
            JINJA,
            "{% macro m(x) %}x: {{ x | tojson }}{% endmacro %}spec:\n  {{ m(annotations.x) }}\n",
        ),
    ];
    compiled(bodies.map(|(engine, body)| (engine, body.to_owned())))
});

/// Whether `found` is `harmless` but for the text that stands in place of `WORD`.
fn differs_only_in_text(harmless: &Value, found: &Value) -> bool {
    match (harmless, found) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| differs_only_in_text(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys())
                && a.values()
                    .zip(b.values())
                    .all(|(a, b)| differs_only_in_text(a, b))
        }
        (Value::String(word), Value::Number(_) | Value::Bool(_)) => word == "WORD",
        (Value::String(a), Value::String(b)) => match a.split_once("WORD") {
            Some((before, after)) => b.starts_with(before) && b.ends_with(after.trim_start()),
            None => a == b,
        },
        _ => harmless == found,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn printed_text_changes_one_scalar_or_fails(text in awkward_text()) {
        for (body, renderer) in RAW.iter() {
            let harmless = Value::from(objects_of(render(renderer, &annotated("WORD"))).unwrap());
            if let Ok(found) = objects_of(render(renderer, &annotated(&text))).map(Value::from) {
                prop_assert!(differs_only_in_text(&harmless, &found), "{body}\n{found}");
            }
        }
    }

    #[test]
    fn encoded_text_arrives_unchanged(text in awkward_text()) {
        for (body, renderer) in ENCODED.iter() {
            let found = objects_of(render(renderer, &annotated(&text))).map(|objects| objects[0]["spec"].clone());
            prop_assert_eq!(found.map_err(|error| error.to_string()), Ok(json!({"x": text})), "{}", body);
        }
    }
}
