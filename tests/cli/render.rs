use crate::support::*;

#[test]
fn a_failing_subject_or_config_fails_alone() {
    let input = [
        config("a", "", "{{ .Labels.team }}"),
        "---\n".to_owned(),
        config("b", "matchLabels: {}", ""),
        namespace("blog", ""),
        namespace("docs", ""),
        namespace("shop", "team: blue"),
    ];
    let outcome = render(input.concat());
    assert_eq!(outcome.names(), ["shop/a"]);
    for said in [
        "missing key \"team\"",
        "for Namespace blog",
        "2 times in all, also for Namespace docs",
        "NamespaceConfig b (standard input)",
        "unknown field `matchLabels`",
    ] {
        outcome.assert(1, said);
    }
}

#[test]
fn an_aggregate_goes_without_a_failing_subject_and_names_it() {
    let config = "apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata: {name: all}
spec:
  labelSelector: {}
  templates:
  - scope: Config
    objectTemplate: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: teams, namespace: platform}
      data: { {{ range .Subjects }}{{ .Name }}: {{ .Labels.team }}, {{ end }} }
";
    let outcome = render(
        [
            config,
            &namespace("blog", ""),
            &namespace("shop", "team: blue"),
        ]
        .concat(),
    );
    outcome.assert(1, "for Namespace blog");
    assert_eq!(
        outcome.items()[0]["data"],
        serde_json::json!({"shop": "blue"})
    );
}

#[test]
fn yaml_and_json_hold_the_same_objects() {
    let input = config("a", "", "{{ .Name }}") + &namespace("'007'", "") + &namespace("'no'", "");
    let yaml = run(&mut nsconfig(&["render", "-f", "-"]), &input);
    assert_eq!(render(&input).names(), ["007/a", "no/a"]);
    assert_eq!(
        nsconfig_yaml::parse_documents(&yaml.stdout).unwrap(),
        render(&input).items()
    );
}

#[test]
fn an_object_rendered_alike_twice_is_printed_once() {
    let selection = "labelSelector: {}\n  targetNamespace: {name: shared}";
    assert_eq!(
        render(config("a", selection, "x") + &namespace("blog", "") + &namespace("shop", ""))
            .names(),
        ["shared/a"]
    );
}

#[test]
fn a_bundle_needs_no_subject_and_its_crds_give_scopes() {
    let bundle = config(
        "a",
        "targetNamespace: {name: tools, create: true}",
        "{{ .Name }}",
    )
        + "  - objectTemplate: '{apiVersion: example.org/v1, kind: Thing, metadata: {name: b}}'
  - objectTemplate: |
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: things.example.org}
      spec: {group: example.org, scope: Namespaced, names: {kind: Thing, plural: things}}
";
    assert_eq!(
        render(bundle).names(),
        ["/tools", "tools/a", "tools/b", "/things.example.org"]
    );
}

#[test]
fn configs_with_no_subject_say_so() {
    render(config("a", "", "")).assert(
        1,
        "no Namespace to render for: add some with -f, or take a cluster's with --from-cluster",
    );
    let unmatched = render(config("a", "matchRegex: {name: x}", "") + &namespace("shop", ""));
    unmatched.assert(0, "selects nothing; for \"shop\", the name is \"shop\"");
    assert_eq!(unmatched.names(), [""; 0]);
}

#[test]
fn system_namespaces_are_selected_on_request() {
    let input = config("a", "", "") + &namespace("kube-system", "");
    for (allowed, count) in [("true", 1), ("false", 0), ("", 0)] {
        let outcome = run(
            nsconfig(&["render", "-f", "-", "-o", "json"]).env("ALLOW_SYSTEM_NAMESPACES", allowed),
            &input,
        );
        assert_eq!(outcome.items().len(), count, "{allowed}");
    }
}

#[test]
fn a_selector_finds_the_label_that_a_server_would_add() {
    let selection = "labelSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [blog]}]}";
    assert_eq!(
        render(config("a", selection, "") + &namespace("blog", "") + &namespace("shop", ""))
            .names(),
        ["shop/a"]
    );
}

const TOOLS: &str = "targetNamespace: {name: tools, create: true}";

#[test]
fn a_plain_config_sees_the_subjects_and_objects_that_a_bundle_makes() {
    let reader = r#"{{ (lookup "v1" "ConfigMap" "tools" "bundle").data.text }}"#;
    let configs = [config("plain", "", reader), config("bundle", TOOLS, "made")];
    let outcome = render(configs.join("---\n") + &namespace("shop", ""));
    assert_eq!(
        outcome.names(),
        ["/tools", "tools/bundle", "shop/plain", "tools/plain"]
    );
    assert_eq!(outcome.items()[2]["data"]["text"], "made\n");
}

#[test]
fn a_dispute_is_found_in_a_namespace_that_only_a_bundle_makes() {
    let rival = config("rival", "", "other").replace("        name: rival", "        name: bundle");
    let outcome = render([rival, config("bundle", TOOLS, "made")].join("---\n"));
    outcome.assert(1, "Conflict: ConfigMap tools/bundle");
}

#[test]
fn a_chain_of_lookups_is_followed_through_a_namespace_that_a_bundle_makes() {
    let mut configs = vec![config("c0", TOOLS, "made")];
    for link in 1..6 {
        let earlier = format!(r#"lookup "v1" "ConfigMap" "tools" "c{}""#, link - 1);
        // Each link is selected, and so renders, only once the one before it exists.
        let selection = format!(
            "labelMatchTemplate: {{kubernetes.io/metadata.name: '{{{{ if {earlier} }}}}tools{{{{ else }}}}none{{{{ end }}}}'}}"
        );
        configs.push(config(&format!("c{link}"), &selection, "x"));
    }
    let names = render(configs.join("---\n")).names();
    assert_eq!((names.len(), names[6].as_str()), (7, "tools/c5"));
}

#[test]
fn one_subject_shows_its_own_objects_and_who_passes_it_over() {
    let configs = [
        config("a", "", "{{ .Labels.team }}"),
        config("b", "matchRegex: {name: blog}", ""),
    ];
    let input = configs.join("---\n") + &namespace("shop", "team: blue") + &namespace("blog", "");
    let only = |subject| {
        run(
            &mut nsconfig(&["render", "-f", "-", "-o", "json", "--subject", subject]),
            &input,
        )
    };
    for subject in ["shop", "namespace/shop"] {
        only(subject).assert(
            0,
            "NamespaceConfig/b does not select Namespace shop: the name is",
        );
        assert_eq!(only(subject).names(), ["shop/a"]);
    }
    only("blog").assert(1, "missing key");
    only("shp").assert(1, "a subject called \"shp\"");
}
