//! What an error says, and where it points.

use nsconfig_gotemplate::{Budget, ErrorKind, Limits, NoHost, Template, Text, Value, call};
use serde_json::json;

use crate::cluster::{run, run_with, subject};

#[test]
fn an_error_points_at_its_cause_and_hints_at_the_cure() {
    use ErrorKind::{Execution, MissingKey, Syntax, Unrepeatable};
    for (source, kind, place, hint) in [
        ("é {{ .Nmae }}", Execution, ".Nmae", "`.Name`"),
        ("{{ .Name | uper }}", Syntax, "uper", "`upper`"),
        ("{{ $team := 1 }}{{ $taem }}", Syntax, "$taem", "`$team`"),
        ("{{ .Labels.my-key }}", Syntax, "-", "index"),
        ("{{ 'text' }}", Syntax, "'text'", "double quotes"),
        (r#"{{ "\d" }}"#, Syntax, r#""\d""#, "raw string"),
        (
            "{{ if false }}{{ genCA }}{{ end }}",
            Unrepeatable,
            "genCA",
            "generate",
        ),
        (
            "{{ .Labels.absent }}",
            MissingKey,
            ".Labels.absent",
            "default",
        ),
        (
            "{{ upper .Labels.absent }}",
            MissingKey,
            "upper .Labels.absent",
            "default",
        ),
        (
            r#"{{ set .Labels "a" "b" }}"#,
            Execution,
            r#"set .Labels "a" "b""#,
            "merge",
        ),
    ] {
        let error = run(source).unwrap_err();
        assert_eq!(
            (error.kind(), &source[error.span().unwrap()]),
            (kind, place),
            "{source}"
        );
        assert!(
            error.hint().unwrap().contains(hint),
            "{source}: {:?}",
            error.hint()
        );
    }
}

#[test]
fn a_missing_key_is_named_however_it_would_reach_the_output() {
    for pipeline in [
        "$x",
        "print $x",
        "toString $x | upper",
        r#"printf "%s-a" $x | b64enc"#,
        r#"printf "%v" $x | quote"#,
        "list $x",
        r#"(dict "k" $x).k"#,
        "dict $x 1 | toYaml",
        "toString $x | list | toJson",
        "html $x",
        r#"toString $x | splitList "i" | first"#,
        r#"toString $x | default "d""#,
        r#"coalesce $x """#,
        r#"or "" $x"#,
    ] {
        let error = run(&format!(
            "{{{{ $x := .Labels.absent }}}}{{{{ {pipeline} }}}}"
        ))
        .unwrap_err();
        assert_eq!(error.redacted(), r#"missing key "absent""#, "{pipeline}");
    }
    let unprinted = r#"{{ $x := toString .Labels.absent }}{{ ternary $x "b" (eq $x "true") }}"#;
    assert_eq!(run(unprinted).unwrap().text, "b");
}

#[test]
fn the_budget_tells_which_absent_key_was_read() {
    let mut budget = Budget::new(Limits::default());
    let template = Template::compile(r#"{{ index .Labels "absent" }}"#, budget.limits()).unwrap();
    assert_eq!(
        template
            .execute(&subject(), &NoHost, &mut budget)
            .unwrap()
            .text,
        ""
    );
    assert_eq!(budget.missing_key(), Some(&"absent".into()));
}

#[test]
fn the_redacted_form_and_the_hint_hold_no_value() {
    let data = Value::from_json(&json!({"s": "hunter2", "n": 7391}), true);
    for pipeline in [
        "fail .s",
        "required .s nil",
        "index (dict) .s",
        "index (list) .n",
        "include .s .",
        "semver .s",
        "semverCompare .s .s",
        r#"urlParse (print ":" .s)"#,
        r#"tpl (print "{{ " .s " }}") ."#,
        "mustFromJson .s",
        r#"regexFind (print "(" .s) """#,
        "substr .n 1 .s",
        "mustToDate .s .s | fail",
        "len .n",
        "lt .s .n",
        "index (dict) (toString .n)",
        "index (dict) (print .n | b64enc | b64dec)",
    ] {
        let error = run_with(&format!("{{{{ {pipeline} }}}}"), &data).unwrap_err();
        let shown = format!("{} {:?}", error.redacted(), error.hint());
        assert!(
            !shown.contains("hunter2") && !shown.contains("7391"),
            "{pipeline}: {shown}"
        );
    }
    assert_eq!(
        run_with("{{ fail .s }}", &data).unwrap_err().to_string(),
        "the template failed: hunter2"
    );
}

#[test]
fn a_failed_lookup_is_an_error_with_its_cause() {
    let mut budget = Budget::new(Limits::default());
    let template = Template::compile(
        r#"{{ lookup "v1" "Secret" "a" "b" | default 1 }}"#,
        budget.limits(),
    )
    .unwrap();
    let error = template
        .execute(&Value::Nil, &NoHost, &mut budget)
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Host);
    assert_eq!(
        error.host_error().unwrap().to_string(),
        "lookup is not available here"
    );
}

#[test]
fn call_changes_no_argument_and_knows_its_bounds() {
    let budget = &mut Budget::new(Limits::default());
    let dict = call("dict", &["a".into(), Value::Int(1)], &NoHost, budget).unwrap();
    let changed = call(
        "set",
        &[dict.clone(), "b".into(), true.into()],
        &NoHost,
        budget,
    )
    .unwrap();
    assert_eq!(changed.to_json(budget).unwrap(), json!({"a": 1, "b": true}));
    assert_eq!(dict.to_json(budget).unwrap(), json!({"a": 1}));
    let missing = [Value::Missing(Text::from("k"))];
    assert_eq!(
        call("toString", &missing, &NoHost, budget)
            .unwrap_err()
            .kind(),
        ErrorKind::MissingKey
    );
    assert_eq!(
        call("upper", &[], &NoHost, budget).unwrap_err().to_string(),
        "wrong number of arguments for upper: want 1, got 0"
    );
}
