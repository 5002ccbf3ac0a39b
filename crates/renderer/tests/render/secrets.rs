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

#[test]
fn a_message_that_the_template_spells_out_shows() {
    for (engine, template) in [
        (
            GO,
            format!(r#"{GO_DATA}{{{{ required "ask \"infra\"" $s.absent }}}}"#),
        ),
        (GO, format!(r#"{GO_DATA}{{{{ fail `ask "infra"` }}}}"#)),
        (
            JINJA,
            format!(r#"{JINJA_DATA}{{{{ s.absent | required('ask "infra"') }}}}"#),
        ),
        (
            JINJA,
            format!(r#"{JINJA_DATA}{{{{ fail("ask \"infra\"") }}}}"#),
        ),
    ] {
        assert_says(error(engine, &template), r#": ask "infra""#);
    }
}

#[test]
fn a_missing_source_is_named_unless_a_secret_chose_it() {
    for (engine, template) in [
        (
            GO,
            r#"{{ (lookup "v1" "Secret" "central" .Name).data.key }}"#.to_owned(),
        ),
        (
            GO,
            format!(
                r#"{GO_DATA}{{{{ required (print .Name "!") (lookup "v1" "Secret" "central" .Name).data }}}}"#
            ),
        ),
        (
            JINJA,
            format!(r#"{JINJA_DATA}{{{{ lookup("v1", "Secret", "central", name).data }}}}"#),
        ),
    ] {
        let wanted = r#"the lookup of v1 Secret "shop" in "central" found nothing"#;
        assert_says(error(engine, &template), wanted);
    }
    let steered = format!(r#"{GO_DATA}{{{{ (lookup "v1" "Secret" "central" $s.plain).data }}}}"#);
    assert_conceals(GO, &steered);
    assert_says(error(GO, &steered), "a lookup found nothing");
}

#[test]
fn a_secrets_value_is_no_name_and_no_key() {
    let values = [
        (GO, GO_DATA, "{{ $s.plain }}"),
        (GO, GO_DATA, "{{ $s.plain | sha256sum | trunc 8 }}"),
        (
            GO,
            GO_DATA,
            "{{ if eq $s.plain \"hunter2\" }}{{ $s.plain }}{{ else }}{{ fail \"\" }}{{ end }}",
        ),
        (JINJA, JINJA_DATA, "{{ s.plain | reverse }}"),
    ];
    for (engine, data, value) in values {
        for object in [
            "{apiVersion: a/X, kind: Secret, metadata: {name: a}}",
            "{apiVersion: v1, kind: Secret, metadata: {name: a-X}}",
            "{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: a-X}}",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a-X: b}}",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {a-X: b}}}",
        ] {
            let template = format!("{data}{}", object.replace('X', &format!("{value} ")));
            assert_says(error(engine, &template), "is used as a name or a key");
            assert_conceals(engine, &template);
        }
    }
    let target = json!({"name": format!("{GO_DATA}{{{{ $s.plain }}}}"), "create": true});
    let rendering = render(
        &compile(json!({"targetNamespace": target})).unwrap(),
        &shop(),
    );
    assert_says(
        objects_of(rendering).unwrap_err(),
        "is used as a name or a key",
    );
}

#[test]
fn a_secret_as_the_subject_lends_its_name_and_keys_but_no_value() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db", "namespace": "shop"}, "data": {"user": "aHVudGVyMg=="}});
    let subject = nsconfig_api::Subject::new(nsconfig_api::ConfigKind::Resource, &secret);
    let copy = |name: &str| {
        let template = format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: {name} }}, data: {{{{ toJson .Object.data }}}} }}"
        );
        objects(GO, &template, &subject)
    };
    assert_eq!(
        copy("{{ .Name | upper }}").unwrap()[0]["data"],
        secret["data"]
    );
    assert_says(
        copy("{{ .Object.data.user | b64dec }}").unwrap_err(),
        "is used as a name or a key",
    );
}

#[test]
fn a_secrets_value_stays_secret_in_a_label_or_an_annotation() {
    for (map, field) in [("labels", ".Labels"), ("annotations", ".Annotations")] {
        let writer = format!(
            "{GO_DATA}{{apiVersion: v1, kind: Namespace, metadata: {{name: shop, {map}: {{x: {{{{ $s.plain }}}}, team: blue}} }} }}"
        );
        let written = objects(GO, &writer, &shop()).unwrap().remove(0);
        let mut subject = nsconfig_api::Subject::new(nsconfig_api::ConfigKind::Namespace, &written);
        subject.holds_secret = true;
        let named_by = |key: &str| {
            let template = format!(
                "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a-{{{{ {field}.{key} }}}} }} }}"
            );
            objects(GO, &template, &subject)
        };
        assert_says(named_by("x").unwrap_err(), "is used as a name or a key");
        assert_eq!(named_by("team").unwrap()[0]["metadata"]["name"], "a-blue");
    }
}

#[test]
fn a_secrets_own_keys_and_the_subjects_text_may_name_things() {
    let copy = "{apiVersion: v1, kind: Secret, metadata: {name: {{ .Labels.team | sha256sum | trunc 8 }}-{{ .Labels.team }} }, data: {{ toJson $s }} }";
    for template in [
        format!("{GO_DATA}{copy}"),
        format!("{GO_DATA}{{{{ if eq $s.plain \"hunter2\" }}}}{copy}{{{{ end }}}}"),
    ] {
        let objects = objects(GO, &template, &shop()).unwrap();
        assert_eq!(objects[0]["data"]["plain"], "hunter2");
    }
}

#[test]
fn only_a_secret_can_be_generated() {
    let generating = |template: &str| {
        let spec =
            json!({"templates": [{"generate": {"password": {}}, "objectTemplate": template}]});
        compile(spec).and_then(|renderer| objects_of(render(&renderer, &shop())))
    };
    let of_kind = |kind: &str| format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: a}}}}\n");
    assert_says(
        generating(&of_kind("ConfigMap")).unwrap_err(),
        "spec.templates[0].generate: `generate` is only for a Secret",
    );
    assert_says(
        generating(&of_kind("{{ .Labels.team | title }}")).unwrap_err(),
        "only for a Secret",
    );
    let both = format!("{}---\n{}", of_kind("Secret"), of_kind("ConfigMap"));
    assert_eq!(generating(&both).unwrap().len(), 2);
    assert_eq!(
        generating(&format!("{{{{ if .Labels.empty }}}}{both}{{{{ end }}}}"))
            .unwrap()
            .len(),
        0
    );
}
