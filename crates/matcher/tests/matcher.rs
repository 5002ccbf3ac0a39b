use nsconfig_api::{ConfigKind, Identity, Subject, parse_spec};
use nsconfig_matcher::{Matcher, Verdict};
use nsconfig_renderer::{Diagnostic, GivenObjects, OfflineScopes};
use serde_json::{Value, json};

fn compile(kind: ConfigKind, spec: &Value) -> Result<Matcher, Diagnostic> {
    Matcher::compile(&parse_spec(kind, &json!({"spec": spec})).unwrap())
}

fn words(verdict: Verdict) -> String {
    match verdict {
        Verdict::Match => "match".to_owned(),
        Verdict::NoMatch(why) => why.to_string(),
        Verdict::Undecided(why) => format!("undecided: {why}"),
    }
}

fn decide(spec: &Value, metadata: Value, allow_system: bool) -> String {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "n"}, "data": {"k": "hunter2"}});
    let given = GivenObjects::new([secret], &OfflineScopes::default());
    let subject = Subject::new(ConfigKind::Namespace, &json!({"metadata": metadata}));
    words(
        compile(ConfigKind::Namespace, spec)
            .unwrap()
            .decide(&subject, &[], allow_system, &given),
    )
}

fn for_infra(spec: Value) -> String {
    let metadata = json!({"name": "infra", "labels": {"managed-by": "openshift-gitops", "team": "infra"}, "annotations": {"note": "any text: here"}});
    decide(&spec, metadata, false)
}

#[test]
fn each_clause_matches_or_gives_wanted_and_actual_values() {
    let expression = |key, operator, values: &[&str]| json!({"labelSelector": {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}});
    for (spec, wanted) in [
        (json!({}), "match"),
        (
            json!({"labelSelector": {"matchLabels": {"team": "infra"}}, "annotationSelector": {"matchLabels": {"note": "any text: here"}}}),
            "match",
        ),
        (
            json!({"labelSelector": {"matchLabels": {"team": "a"}}}),
            r#"label team is "infra", labelSelector wants "a""#,
        ),
        (
            json!({"annotationSelector": {"matchLabels": {"team": "a"}}}),
            r#"annotation team is absent, annotationSelector wants "a""#,
        ),
        (
            expression("team", "In", &["a", "b"]),
            r#"label team is "infra", labelSelector wants "a" or "b""#,
        ),
        (
            expression("team", "NotIn", &["infra"]),
            r#"label team is "infra", labelSelector wants anything but "infra""#,
        ),
        (expression("tier", "NotIn", &["infra"]), "match"),
        (
            expression("tier", "Exists", &[]),
            "label tier is absent, labelSelector wants it present",
        ),
        (
            expression("team", "DoesNotExist", &[]),
            r#"label team is "infra", labelSelector wants it absent"#,
        ),
        (
            json!({"matchRegex": {"name": "in|inf.*", "annotations": {"note": "any.*"}}}),
            "match",
        ),
        (
            json!({"matchRegex": {"name": "inf|x"}}),
            r#"the name is "infra", matchRegex wants all of it to match `inf|x`"#,
        ),
        (
            json!({"labelMatchTemplate": {"team": "{{ .Name }}\n"}}),
            "match",
        ),
        (
            json!({"labelMatchTemplate": {"team": "{{ name }}"}, "templateEngine": "Jinja"}),
            "match",
        ),
        (
            json!({"labelMatchTemplate": {"managed-by": "{{ .Name }}-argo"}}),
            r#"label managed-by is "openshift-gitops", the template gives "infra-argo""#,
        ),
        (
            json!({"annotationMatchTemplate": {"owner": ""}}),
            "annotation owner is absent, annotationMatchTemplate wants it present",
        ),
    ] {
        assert_eq!(for_infra(spec.clone()), wanted, "{spec}");
    }
}

#[test]
fn only_a_missing_key_turns_a_failure_into_no_match() {
    for (engine, template, is_undecided) in [
        ("Go", "{{ .Labels.absent }}", false),
        ("Jinja", "{{ labels.absent }}", false),
        ("Go", "{{ .Values.team }}-{{ .Labels.absent }}", false),
        ("Go", "{{ index .Values .Name }}", false),
        ("Jinja", "{{ values[name] }}", false),
        ("Go", "{{ .Values.tema }}", true),
        ("Go", "{{ $.Values.tema|upper }}", true),
        ("Go", "{{ index .Values \"tema\" }}", true),
        ("Jinja", "{{ values.tema }}", true),
        ("Jinja", "{{ values['tema'] | upper }}", true),
        ("Go", "{{ with .Values }}{{ .tema }}{{ end }}", true),
        (
            "Go",
            "{{ $v := .Values.deep }}{{ printf \"%s\" $v.b }}",
            true,
        ),
        ("Go", "{{ range .Values.list }}{{ .b }}{{ end }}", true),
        (
            "Go",
            "{{ .Values.absent | default 1 }}{{ .Labels.absent }}",
            false,
        ),
        ("Jinja", "{% set v = values.deep %}{{ v.b }}", true),
        ("Jinja", "{{ values.tema.a }}", true),
        (
            "Jinja",
            "{% for it in values.list %}{{ it['b'] }}{% endfor %}",
            true,
        ),
        (
            "Jinja",
            "{{ values.x | default(1) }}{{ labels.absent }}",
            false,
        ),
        ("Go", "{{ .Nmae }}", true),
        ("Go", "{{ fail \"no\" }}", true),
        ("Jinja", "{{ name + 1 }}", true),
        ("Jinja", "{{ lookup('', '', '', '').data }}", true),
    ] {
        let verdict = for_infra(json!({
            "templateEngine": engine,
            "values": {"team": "a", "deep": {"a": 1}, "list": [{"a": 1}]},
            "labelMatchTemplate": {"team": template},
        }));
        assert_eq!(
            verdict.starts_with("undecided"),
            is_undecided,
            "{template}: {verdict}"
        );
        assert!(
            verdict.contains("spec.labelMatchTemplate['team']"),
            "{verdict}"
        );
    }
}

#[test]
fn a_value_from_a_secret_is_withheld() {
    let verdict = for_infra(
        json!({"labelMatchTemplate": {"team": r#"{{ (lookup "v1" "Secret" "n" "s").data.k }}"#}}),
    );
    assert_eq!(
        verdict,
        r#"label team is "infra", the template gives another value, from a Secret"#
    );
}

#[test]
fn system_namespaces_are_left_out_and_terminating_ones_are_not() {
    for name in ["default", "kube-system", "openshift-config"] {
        assert!(decide(&json!({}), json!({"name": name}), false).contains("system namespace"));
        assert_eq!(decide(&json!({}), json!({"name": name}), true), "match");
    }
    assert_eq!(
        decide(
            &json!({}),
            json!({"name": "a", "deletionTimestamp": "2024-01-01T00:00:00Z"}),
            true
        ),
        "match"
    );
}

#[test]
fn one_identity_must_pass_both_clauses() {
    let spec = json!({"providerName": "ldap", "identityExtraFieldSelector": {"matchLabels": {"site": "a"}}});
    let matcher = compile(ConfigKind::User, &spec).unwrap();
    let user = Subject::new(ConfigKind::User, &json!({"metadata": {"name": "ann"}}));
    let decide = |identities: &[(&str, &str)]| {
        let identity = |(provider, site): &(&str, &str)| {
            Identity::from_json(&json!({"providerName": provider, "extra": {"site": site}}))
        };
        words(matcher.decide(
            &user,
            &Vec::from_iter(identities.iter().map(identity)),
            false,
            &GivenObjects::default(),
        ))
    };
    assert_eq!(decide(&[("github", "b"), ("ldap", "a")]), "match");
    assert_eq!(
        decide(&[("ldap", "b"), ("github", "a")]),
        r#"the identity's extra field site is "b", identityExtraFieldSelector wants "a""#
    );
    assert_eq!(decide(&[]), "the user has no identity");
}

#[test]
fn a_clause_that_cannot_be_meant_does_not_compile() {
    for (spec, wanted) in [
        (
            json!({"labelSelector": {"matchExpressions": [{"key": "a", "operator": "NotIn"}]}}),
            "needs at least one value",
        ),
        (
            json!({"labelSelector": {"matchExpressions": [{"key": "a b", "operator": "DoesNotExist"}]}}),
            "not a valid key",
        ),
        (
            json!({"labelSelector": {"matchLabels": {"a": "{{ .Name }}"}}}),
            "use spec.labelMatchTemplate",
        ),
        (
            json!({"matchRegex": {"name": "a)|(b"}}),
            "spec.matchRegex.name, line 1, column 2: invalid regular expression",
        ),
        (
            json!({"labelMatchTemplate": {"a": "{{ nmae }}"}, "templateEngine": "Jinja"}),
            "did you mean `name`?",
        ),
    ] {
        let error = compile(ConfigKind::Namespace, &spec)
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn one_entry_of_any_of_must_hold_beside_the_rest() {
    let team = |name: &str| json!({"labelSelector": {"matchLabels": {"team": name}}});
    let failing = json!({"labelMatchTemplate": {"team": "{{ fail .Name }}"}});
    for (spec, wanted) in [
        (
            json!({"anyOf": [team("a"), failing, team("infra")]}),
            "match",
        ),
        (
            json!({"anyOf": [team("a"), team("b")]}),
            "no entry of anyOf holds: label team",
        ),
        (
            json!({"anyOf": [team("infra")], "matchRegex": {"name": "a"}}),
            "the name is",
        ),
        (
            json!({"anyOf": [team("a"), failing]}),
            "undecided: spec.anyOf[1].labelMatchTemplate",
        ),
    ] {
        let verdict = for_infra(spec);
        assert!(verdict.starts_with(wanted), "{verdict}");
    }
}

#[test]
fn match_templates_share_one_limit_on_time() {
    let heavy = "{{ range 9999 }}{{ range 9999 }}{{ end }}{{ end }}";
    let keys = (0..400).map(|n| format!("a{n}"));
    let labels = serde_json::Map::from_iter(keys.clone().map(|key| (key, "x".into())));
    let mut templates = serde_json::Map::from_iter(keys.map(|key| (key, heavy.into())));
    // It would decide, if its turn came.
    templates.insert("a99".to_owned(), "y".into());
    let verdict = decide(
        &json!({"labelMatchTemplate": templates}),
        json!({"name": "shop", "labels": labels}),
        false,
    );
    assert!(verdict.starts_with("undecided"), "{verdict}");
}

#[test]
fn regular_expressions_share_their_limits() {
    let refusal = |pattern: &str, count: usize| {
        let spec = json!({"anyOf": vec![json!({"matchRegex": {"name": pattern}}); count]});
        compile(ConfigKind::Namespace, &spec)
            .err()
            .unwrap()
            .to_string()
    };
    for (refusal, wanted) in [
        (
            refusal(&"a".repeat(2000), 40),
            "bytes of regular expressions",
        ),
        (refusal(&r"\pL".repeat(501), 1), "classes of characters"),
        (
            refusal(r"\w{60}", 50),
            "bytes of compiled regular expressions",
        ),
    ] {
        assert!(refusal.contains(wanted), "{refusal}");
    }
}

#[test]
fn a_long_value_under_a_large_regular_expression_is_undecided() {
    let verdict = |pattern: &str| {
        let spec = json!({"matchRegex": {"annotations": {"note": pattern}}});
        decide(
            &spec,
            json!({"name": "shop", "annotations": {"note": "a".repeat(250_000)}}),
            false,
        )
    };
    assert_eq!(verdict("[a-z]+"), "match");
    assert!(
        verdict("(.*a){1000}").starts_with(
            "undecided: spec.matchRegex.annotations['note']: the value passes the limit"
        )
    );
}
