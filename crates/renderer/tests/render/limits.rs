//! These run on a test thread's 2 MiB stack, which is also what the operator's threads have.

use serde_json::json;

use crate::support::*;

fn alias_bomb() -> String {
    let levels = (1..30).map(|level| {
        format!(
            "a{level}: &a{level} [{}]\n",
            format!("*a{}, ", level - 1).repeat(9)
        )
    });
    format!("a0: &a0 x\n{}", String::from_iter(levels))
}

#[test]
fn go_templates_are_refused_past_a_limit() {
    for template in [
        format!("{{{{ {}1{} }}}}", "(".repeat(5000), ")".repeat(5000)),
        r#"{{ define "a" }}{{ template "b" }}{{ end }}{{ define "b" }}{{ include "a" . }}{{ end }}{{ template "a" }}"#.to_owned(),
        r#"{{ $s := "x" }}{{ range until 64 }}{{ $s = print $s $s }}{{ end }}"#.to_owned(),
        "{{ until 2000000000 }}".to_owned(),
        r#"{{ repeat 2000000000 "x" }}"#.to_owned(),
        "x".repeat(3 << 20),
    ] {
        assert_says(error(GO, &template), "limit");
    }
    assert_says(
        error(GO, r#"{{ $d := dict }}{{ set $d "a" $d }}"#),
        "cannot contain itself",
    );
}

#[test]
fn jinja_templates_are_refused_past_a_limit() {
    let grow = |start: &str, step: &str| {
        format!(
            "{{% set ns = namespace(x={start}) %}}{{% for i in range(100000) %}}{{% set ns.x = {step} %}}{{% endfor %}}{{{{ ns.x }}}}"
        )
    };
    for template in [
        format!("{{{{ {}1{} }}}}", "(".repeat(5000), ")".repeat(5000)),
        format!("{{{{ 1{} }}}}", " + 1".repeat(100_000)),
        format!("{{{{ name{} }}}}", " | lower".repeat(100_000)),
        format!(
            "{}{}",
            "{% if 1 %}".repeat(5000),
            "{% endif %}".repeat(5000)
        ),
        format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(50_000)),
        "{% macro a() %}{{ b() }}{% endmacro %}{% macro b() %}{{ a() }}{% endmacro %}{{ b() }}"
            .to_owned(),
        "{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}".to_owned(),
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}".to_owned(),
        grow("'x'", "ns.x ~ ns.x"),
        grow("[]", "[ns.x]"),
        grow("[]", "[ns.x, ns.x]"),
        grow("1", "ns"),
        grow("1", "namespace(y=ns.x)"),
        "{% set a = [] %}".to_owned() + &"{% set a = [[[[a]]]] %}".repeat(50_000),
        "{% set a = [1] %}".to_owned() + &"{% set a = a[0:] %}".repeat(50_000),
        "{% set a = 'x' * 999999 %}{{ ([a] * 9999) | string }}".to_owned(),
        "{% set a = 'x' * 999999 %}{{ ([a] * 9999) ~ '' }}".to_owned(),
        "{% set a = 'x' * 999999 %}{% set b = '' ~ [a] * --9999 %}".to_owned(),
        "{% set a = 'x' * 999999 %}{% if [a] * 9999 + [] not in name %}{% endif %}".to_owned(),
        "{% set a = 'x' * 999999 %}{{ ([a] * 9999) is in(name) }}".to_owned(),
        "{% set a = 'x' * 999999 %}{% macro m(x) %}{{ x ~ x }}{% endmacro %}{{ m([a] * 9999) }}"
            .to_owned(),
        "{% set a = 'x' * 999999 %}{{ ([a] * 9999) | sort | length }}".to_owned(),
        "{% set a = 'x' * 999999 %}{{ ([a] * 9999) | unique | length }}".to_owned(),
        "{{ 'x' * 90000000 }}".to_owned(),
        "{{ 'x' * 9000000 }}".to_owned(),
        "{{ until(2000000000) }}".to_owned(),
        "{{ 'x' | repeat(2000000000) }}".to_owned(),
        "{{ 'a\nb' | indent(2000000000) }}".to_owned(),
        "{{ ('x' * 99999) | replace('x', 'y' * 99999) }}".to_owned(),
        "{% set a = 'x' * 999999 %}{{ [a] * 9999 }}".to_owned(),
        "x".repeat(3 << 20),
    ] {
        assert_says(error(JINJA, &template), "limit");
    }
}

#[test]
fn templates_just_within_the_limits_on_depth_work() {
    assert_eq!(
        spec(
            JINJA,
            &format!("spec: {{{{ {}1{} }}}}", "(".repeat(30), ")".repeat(30)),
            &shop()
        ),
        1
    );
    assert_eq!(
        spec(
            JINJA,
            &format!("spec: {{{{ name{} }}}}", " | lower".repeat(199)),
            &shop()
        ),
        "shop"
    );
    assert_eq!(
        spec(
            JINJA,
            &format!(
                "spec: {{% if 0 %}}{}{{% else %}}1{{% endif %}}",
                "{% elif 0 %}".repeat(60)
            ),
            &shop()
        ),
        1
    );
}

#[test]
fn output_is_refused_past_a_limit() {
    assert_says(
        error(GO, &format!("{{{{ fromYaml {:?} }}}}", alias_bomb())),
        "aliases expand",
    );
    for engine in [GO, JINJA] {
        assert_says(error(engine, &alias_bomb()), "aliases expand");
        assert_says(error(engine, &"- ".repeat(5000)), "nest more than");
        assert_says(
            error(engine, &format!("{HEAD}---\n").repeat(1001)),
            "1000 objects",
        );
    }
    assert_says(
        error(GO, r#"[{{ repeat 300000 "a," }}]"#),
        "keys and values",
    );
    assert_says(error(GO, r#"[{{ repeat 120000 "{}," }}]"#), "64 MiB");
    assert_says(
        error(
            GO,
            r#"{{ range until 10001 }}{{ $_ := lookup "v1" "Pod" "a" "b" }}{{ end }}"#,
        ),
        "10000 lookups",
    );
    assert_says(
        compile(json!({"templates": vec![json!({"objectTemplate": ""}); 501]}))
            .err()
            .unwrap(),
        "500 templates",
    );
}

#[test]
fn many_heavy_templates_do_not_each_get_their_own_limits() {
    let heavy = json!({"objectTemplate": "{{ range 9999 }}{{ range 9999 }}{{ end }}{{ end }}"});
    let errors = render(
        &compile(json!({"templates": vec![heavy; 500]})).unwrap(),
        &shop(),
    )
    .errors;
    assert_eq!(
        errors.len(),
        500,
        "a template that was skipped must not seem to render nothing"
    );
    assert_says(&errors.last().unwrap().1, "limit on time");
}

#[test]
fn a_config_is_refused_as_a_whole_where_each_part_is_within_its_limits() {
    let templates = |text: &str, count| vec![json!({"objectTemplate": text}); count];
    let macros = (0..2700).map(|n| format!("{{% macro a{n}(x) %}}{{{{ x }}}}{{% endmacro %}}"));
    let macros = String::from_iter(macros);
    let labels = serde_json::Map::from_iter((0..501).map(|n| (format!("a{n}"), "x".into())));
    for (spec, wanted) in [
        (
            json!({"templates": templates(&"x".repeat(1 << 20), 5)}),
            "bytes of templates",
        ),
        (
            json!({"templateEngine": JINJA, "helpers": macros, "templates": templates("{{ a0(name) }}", 200)}),
            "bytes of templates",
        ),
        (
            json!({"templateEngine": JINJA, "helpers": macros, "templates": templates("{{ a0(name) }}", 20)}),
            "words and operators",
        ),
        (
            json!({"anyOf": [{"labelMatchTemplate": labels}]}),
            "500 match templates",
        ),
        (
            json!({"values": {"a": vec![json!({"b": 1}); 30_000]}}),
            "memory for values",
        ),
    ] {
        assert_says(compile(spec).err().unwrap(), wanted);
    }
    let unused = json!({"templateEngine": JINJA, "helpers": macros, "templates": templates("a0: {{ name }}", 20)});
    assert!(compile(unused).is_ok());
}
