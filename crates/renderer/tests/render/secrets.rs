//! Where a template makes or looks up a Secret, no diagnostic shows a line or a value.

use serde_json::json;

use crate::support::*;

const GO_DATA: &str = r#"{{ $s := (lookup "v1" "Secret" "infra" "token").data }}"#;
const JINJA_DATA: &str = r#"{% set s = lookup("v1", "Secret", "infra", "token").data %}"#;

#[track_caller]
fn assert_conceals(engine: &str, template: &str) {
    let error = error(engine, template);
    let shown = format!("{error}\n{}\n{error:?}", error.report("c", None, false));
    assert!(!shown.contains("hunter2"), "{template}\n{shown}");
}

#[test]
fn a_value_that_was_looked_up_stays_out_of_errors() {
    for body in [
        "a: {{ $s.awkward }}",
        "a: {{ $s.plain }}: b",
        "a: *{{ $s.plain }}",
        "a: !!int {{ $s.plain }}",
        "{{ fail $s.plain }}",
        "{{ required $s.plain nil }}",
        "{{ mustFromJson $s.awkward }}",
        "{{ mustRegexMatch $s.awkward \"\" }}",
        "{{ tpl (printf \"{{ %s }}\" $s.plain) . }}",
        "{{ include $s.plain . }}",
        "{{ index (dict) $s.plain }}",
        "{{ lookup \"v1\" \"Pod\" $s.plain \"/\" }}",
        "{apiVersion: v1, kind: Pod, metadata: {name: {{ $s.plain }}/x}}",
        "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: {{ $s.plain }}_}}",
    ] {
        assert_conceals(GO, &format!("{GO_DATA}{body}"));
    }
    for body in [
        "a: {{ s.awkward }}",
        "{{ fail(s.plain) }}",
        "{{ s.plain | int }}",
        "{{ labels[s.plain] }}",
        "{{ labels[s.plain].x }}",
        "{{ [1] | map(s.plain) | list }}",
        "{{ s[s.plain]() }}",
    ] {
        assert_conceals(JINJA, &format!("{JINJA_DATA}{body}"));
    }
}

#[test]
fn a_secret_that_the_template_spells_out_stays_out_of_errors() {
    for engine in [GO, JINJA] {
        for line in [
            "stringData: {a: hunter2",
            "stringData: {a: hunter2{{ ) }}}",
            "stringData: {a: hunter2{{ .Labels.absent }}}",
        ] {
            assert_conceals(
                engine,
                &format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\n{line}"),
            );
        }
    }
    assert_conceals(
        GO,
        "kind: \"\\x53ecret\"\ndata: {a: hunter2{{ .Labels.absent }}}",
    );
    assert_conceals(GO, "kind: {{ title \"secret\" }}\nstringData: {a: hunter2");
}

#[test]
fn the_place_and_the_reason_still_show() {
    assert_says(
        error(GO, &format!("{GO_DATA}\n{{{{ $s.absent }}}}")),
        "line 2, column 4: missing key \"absent\"",
    );
    assert_says(
        error(JINJA, &format!("{JINJA_DATA}\n{{{{ s.absent }}}}")),
        "s.absent",
    );
    assert_says(
        error(GO, "imagePullSecrets: a: b"),
        "`imagePullSecrets: a: b`",
    );
}

#[test]
fn objects_say_whether_a_secret_had_a_part() {
    let templates = [
        HEAD.to_owned(),
        format!("{GO_DATA}{HEAD}"),
        format!("{HEAD}---\n{{apiVersion: v1, kind: Secret, metadata: {{name: a}}}}"),
    ];
    let spec = json!({"templates": templates.map(|text| json!({"objectTemplate": text}))});
    let rendering = render(&compile(spec).unwrap(), &shop());
    assert_eq!(
        Vec::from_iter(rendering.unplaced.iter().map(|rendered| rendered.secret)),
        [false, true, true]
    );
    assert!(rendering.objects[0].secret);
}
