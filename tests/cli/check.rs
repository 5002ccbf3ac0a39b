//! `check`, and what `render` makes of configs that meet.

use serde_json::{Value, json};

use crate::support::*;

fn check(input: &str, flags: &[&str]) -> Outcome {
    run(
        &mut nsconfig(&[&["check", "-f", "-"], flags].concat()),
        input,
    )
}

fn with_spec(name: &str, spec: Value) -> String {
    let config = json!({"apiVersion": "redhatcop.redhat.io/v1alpha1", "kind": "NamespaceConfig", "metadata": {"name": name}, "spec": spec});
    format!("---\n{config}\n")
}

fn writing(name: &str, priority: i32, data: &str) -> String {
    let text =
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: shared}}, data: {data} }}");
    with_spec(
        name,
        json!({"priority": priority, "templates": [{"objectTemplate": text}]}),
    )
}

#[test]
fn check_needs_no_subject_and_reports_each_config_that_cannot_work() {
    check(&config("a", "", "{{ .Labels.team }}"), &[]).assert(0, "1 config checked, 0 faults");
    let input = config("a", "", "{{ uper .Name }}") + "---\n" + &config("b", "timeout: soon", "x");
    let outcome = check(&input, &[]);
    outcome.assert(1, "uper");
    outcome.assert(1, "spec.timeout");
}

#[test]
fn check_annotates_the_line_of_the_file() {
    let input = namespace("shop", "") + "---\n" + &config("a", "", "{{ .Labels.team }}");
    let line = 1 + input
        .lines()
        .position(|line| line.contains(".Labels.team"))
        .unwrap();
    let outcome = check(&input, &["-o", "github"]);
    outcome.assert(1, "1 fault");
    assert!(outcome.stdout.starts_with("::error file="), "{outcome:?}");
    assert!(
        outcome.stdout.contains(&format!(
            ",line={line}::NamespaceConfig/a, for Namespace shop"
        )),
        "{outcome:?}"
    );
}

#[test]
fn a_conflict_is_a_fault_unless_priority_decides_it() {
    let input = |priority| {
        namespace("shop", "")
            + &writing("a", 0, "{k: a, own: a}")
            + &writing("b", priority, "{k: b}")
    };
    check(&input(0), &[]).assert(1, "Conflict");
    render(input(0)).assert(1, "Conflict");
    let outcome = render(input(1));
    outcome.assert(0, "");
    assert_eq!(
        Vec::from_iter(outcome.items().iter().map(|item| &item["data"])),
        [&json!({"k": "b", "own": "a"})]
    );
}

#[test]
fn render_follows_one_config_into_the_next() {
    let companion = "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}-argo', labels: {argo: 'on'}}}";
    let input = namespace("shop", "team: a")
        + &with_spec(
            "companions",
            json!({"labelSelector": {"matchLabels": {"team": "a"}}, "templates": [{"objectTemplate": companion}]}),
        )
        + "---\n"
        + &config(
            "filling",
            "labelSelector: {matchLabels: {argo: 'on'}}",
            "{{ .Name }}",
        );
    assert_eq!(render(input).names(), ["/shop-argo", "shop-argo/filling"]);

    let reader = config(
        "reader",
        "",
        r#"{{ dig "data" "k" "absent" (lookup "v1" "ConfigMap" .Name "shared") }}"#,
    );
    let outcome = render(reader + &namespace("shop", "") + &writing("a", 0, "{k: made}"));
    assert_eq!(outcome.items()[0]["data"]["text"], "made\n");
}

#[test]
fn render_shows_a_placeholder_for_what_is_generated_and_one_object_for_all() {
    let all = "{apiVersion: v1, kind: ConfigMap, metadata: {name: all, namespace: shop}, data: {names: '{{ range .Subjects }}{{ .Name }};{{ end }}'}}";
    let templates = json!([
        {"generate": {"pin": {}}, "objectTemplate": "{apiVersion: v1, kind: Secret, metadata: {name: s}}"},
        {"scope": "Config", "objectTemplate": all},
    ]);
    let items = render(
        namespace("shop", "")
            + &namespace("blog", "")
            + &with_spec("a", json!({"templates": templates})),
    )
    .items();
    assert_eq!(
        items[0]["stringData"]["pin"],
        nsconfig_object::GENERATED_PLACEHOLDER
    );
    assert_eq!(items[2]["data"]["names"], "blog;shop;");
}

#[test]
fn the_json_schema_rejects_unknown_fields_but_not_in_values() {
    let schema: Value = run(
        &mut nsconfig(&["crds", "NamespaceConfig", "-o", "jsonschema"]),
        "",
    )
    .stdout
    .parse()
    .unwrap();
    let spec = &schema["properties"]["spec"];
    assert_eq!(spec["additionalProperties"], false, "{schema}");
    assert_ne!(spec["properties"]["values"]["additionalProperties"], false);
}

#[test]
fn a_misspelt_switch_in_the_environment_is_an_error() {
    let outcome = run(
        nsconfig(&["check", "-f", "examples/values.yaml"]).env("ALLOW_SYSTEM_NAMESPACES", "ture"),
        "",
    );
    outcome.assert(2, "expected true or false");
}

#[test]
fn check_refuses_the_metadata_that_a_server_would() {
    let cases = [
        (json!({"name": "Quotas"}), "metadata.name"),
        (
            json!({"name": "a", "labels": {"a": "no good"}}),
            "metadata.labels['a']",
        ),
        (
            json!({"name": "a", "annotations": {"wave": 1}}),
            "in quotes",
        ),
    ];
    for (metadata, expected) in cases {
        let config = json!({"apiVersion": "redhatcop.redhat.io/v1alpha1", "kind": "NamespaceConfig", "metadata": metadata});
        check(&config.to_string(), &[]).assert(1, expected);
    }
}
