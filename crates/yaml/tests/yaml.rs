use nsconfig_yaml::{Content, MAX_DEPTH, Style, parse_documents, parse_nodes, write_document};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

/// Probes that are read otherwise than Kubernetes reads them, and their result here.
fn known_differences() -> Vec<(&'static str, Option<Value>)> {
    vec![
        // Stray tabs and JSON's escapes, which Kubernetes refuses.
        ("a: 1\n\t\nb: 2\n", Some(json!({"a": 1, "b": 2}))),
        ("a: \"1\"\n\t\nb: 2\n", Some(json!({"a": "1", "b": 2}))),
        (
            "a:\n  b: 1\n  \t\nc: 2\n",
            Some(json!({"a": {"b": 1}, "c": 2})),
        ),
        ("a: |\n  x\n\t\nb: 2\n", Some(json!({"a": "x\n", "b": 2}))),
        ("a: 1\n\t# c\nb: 2\n", Some(json!({"a": 1, "b": 2}))),
        ("a: |\n  \tx\n", Some(json!({"a": "\tx\n"}))),
        ("-\ta\n", Some(json!(["a"]))),
        ("a: \"\\/\"\n", Some(json!({"a": "/"}))),
        ("a: \"\\ud83d\\ude00\"\n", Some(json!({"a": "😀"}))),
        ("a: [a?b]\n", Some(json!({"a": ["a?b"]}))),
        // Only CR and LF break lines.
        ("a: b\u{85}c\n", Some(json!({"a": "b\u{85}c"}))),
        ("a: b\u{2028}c: d\n", None),
        // Not YAML, though Kubernetes reads it.
        ("a: [-]\n", None),
        ("a: \"a\"#c\n", None),
        ("a: [a]#c\n", None),
    ]
}

/// Go writes `-0`, and large whole floats with no exponent.
fn same(ours: &Value, theirs: &Value) -> bool {
    ours == theirs
        || (ours["a"].is_f64() || theirs["a"].is_f64())
            && ours["a"].as_f64() == theirs["a"].as_f64()
}

#[test]
fn probes_read_as_they_do_in_kubernetes() {
    let differences = known_differences();
    let mut wrong = Vec::new();
    let probes: Vec<&str> = include_str!("probes.jsonl").lines().collect();
    for line in &probes {
        let probe: Value = serde_json::from_str(line).unwrap();
        let text = probe["yaml"].as_str().unwrap();
        let mut expected = probe.get("json").cloned();
        if let Some((_, result)) = differences.iter().find(|(known, _)| *known == text) {
            assert_ne!(*result, expected, "{text:?} is no difference");
            expected = result.clone();
        }
        let read = parse_documents(text).map(|all| all.into_iter().next().unwrap_or_default());
        match (&read, &expected) {
            (Ok(ours), Some(theirs)) if same(ours, theirs) => {}
            (Err(_), None) => {}
            _ => wrong.push(format!("{text:?}: {read:?}, but Kubernetes gives {line}")),
        }
    }
    assert!(probes.len() > 250);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_document_is_read() {
    let text = "\u{feff}a: 1\r\n---\r\n# nothing\r\n---\r\n- b\t\r\n...\r\n---\r\n";
    let expected = [json!({"a": 1}), Value::Null, json!(["b"]), Value::Null];
    assert_eq!(parse_documents(text).unwrap(), expected);
}

#[test]
fn errors_have_a_line_and_column() {
    let error = parse_documents("a: 1\n---\né: b: c\n").unwrap_err();
    assert_eq!((error.line, error.column), (3, 5));
    let error = parse_documents("a:\n  b: .inf\n").unwrap_err();
    assert_eq!(
        error.to_string(),
        "line 2, column 6: JSON has no infinity or NaN"
    );
}

#[test]
fn scalars_keep_their_place_and_style() {
    let text = "- é\n- 'b'\n- [c]\n";
    let Content::Sequence(items) = parse_nodes(text).unwrap().remove(0).content else {
        panic!("not a list");
    };
    let Content::Scalar(quoted) = &items[1].content else {
        panic!("not a scalar");
    };
    assert_eq!(
        (&text[quoted.span.clone()], quoted.style),
        ("'b'", Style::SingleQuoted)
    );
}

#[test]
fn depth_is_limited_also_through_aliases() {
    let nested = |depth, inner| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(parse_documents(&nested(MAX_DEPTH, "")).is_ok());
    let through_alias = format!("a: &x {}\nb: {}", nested(60, ""), nested(60, "*x"));
    for text in [
        nested(MAX_DEPTH + 1, ""),
        "- ".repeat(100_000),
        through_alias,
    ] {
        assert!(parse_documents(&text).unwrap_err().message.contains("nest"));
    }
    assert!(parse_documents(&nested(100_000, "")).is_err());
}

#[test]
fn an_alias_bomb_is_refused() {
    let mut text = "a0: &a0 [x, x]\n".to_owned();
    for level in 1..40 {
        text += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    assert!(
        parse_documents(&text)
            .unwrap_err()
            .message
            .contains("aliases expand")
    );
}

#[test]
fn output_is_laid_out_as_kubectl_does() {
    let mut out = String::new();
    write_document(
        &mut out,
        &json!({"a": [{"b": "no", "c": {}}, "1:30"], "d": {"e": "x\ny\n"}}),
    );
    assert_eq!(
        out,
        "a:\n- b: \"no\"\n  c: {}\n- \"1:30\"\nd:\n  e: |\n    x\n    y\n"
    );
}

fn any_value() -> impl Strategy<Value = Value> {
    let text = || {
        prop_oneof![
            8 => "[a0-9 \n\t\r:#'\"\\\\<~.eé\u{85}\u{a0}\u{2028}\u{feff}|>{}\\[\\],-]{0,6}",
            4 => "[a \n\t#-]{0,8}",
            2 => "(yes|null|<<|---|0x1|1e3|a{130}|a{1100})",
            1 => any::<String>(),
        ]
    };
    let leaf = prop_oneof![
        8 => text().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => (-999..999).prop_map(|n| json!(f64::from(n) + 0.25)),
        1 => any::<Option<bool>>().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back(value in any_value()) {
        let mut out = String::new();
        write_document(&mut out, &value);
        prop_assert_eq!(parse_documents(&out), Ok(vec![value]), "{}", out);
    }

    #[test]
    fn no_text_panics(text in "[a1 \n\t:#'\"&*!<|>?%{}\\[\\],é-]{0,24}") {
        if let Err(error) = parse_documents(&text) {
            prop_assert!(error.offset <= text.len());
        }
    }
}

#[test]
fn a_file_means_what_it_means_to_kubectl() {
    let read = |text| nsconfig_yaml::parse_manifests(text).unwrap();
    assert_eq!(read("a: |\n  x"), [json!({"a": "x\n"})]);
    assert_eq!(
        read("a: \"x\"#note\nb: [y1]#note\nc: x\"#y"),
        [json!({"a": "x", "b": ["y1"], "c": "x\"#y"})]
    );
}
