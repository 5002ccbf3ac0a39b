//! What the commands make of an object in a file is what a server makes of it.

use nsconfig_schema::{Extent, Schemas};
use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, eventually, nsconfig_binary, run};
use serde_json::{Value, json};

const TEAMS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: teams.$ID.example.com}
spec:
  group: $ID.example.com
  scope: Cluster
  names: {kind: Team, plural: teams}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [group]
            properties:
              group: {type: string, pattern: '^[a-z]+$'}
              stages: {type: array, default: [dev], maxItems: 2, items: {type: string, enum: [dev, prod]}}
              quota: {type: object, default: {}, properties: {pods: {type: integer, minimum: 1, default: 10}}}
              note: {type: string, nullable: true, default: none}
              owners:
                type: array
                items: {type: object, properties: {role: {type: string, default: view}}}";

fn team(s: &Sandbox, spec: &str) -> String {
    s.expand(&format!(
        "{{apiVersion: $ID.example.com/v1, kind: Team, metadata: {{name: $ID}}, spec: {spec} }}"
    ))
}

/// Serves Teams, and returns the schemas that know of them.
fn serve_teams(s: &Sandbox) -> Schemas {
    let mut schemas = Schemas::default();
    schemas.learn(&s.apply(TEAMS));
    eventually("Teams to be served", || {
        dry_run(s, &team(s, "{group: a}")).is_some()
    });
    schemas
}

fn dry_run(s: &Sandbox, object: &str) -> Option<Value> {
    let create = [
        "create",
        "--dry-run=server",
        "--validate=strict",
        "-n=$ID-system",
        "-o=json",
        "-f",
        "-",
    ];
    let object = nsconfig_yaml::parse_first(object).unwrap().to_string();
    s.kubectl_with_input(&create, &object).stdout.parse().ok()
}

#[test]
fn defaults_and_verdicts_are_those_of_the_server() {
    let s = Sandbox::new();
    let schemas = serve_teams(&s);
    let teams = [
        "{group: a}",
        "{group: a, stages: null, note: null, quota: {}, owners: [{}, {role: edit}]}",
        "{group: a, stages: [], quota: {pods: 1}}",
        "{}",
        "{group: A}",
        "{group: a, stages: [qa]}",
        "{group: a, stages: [dev, dev, dev]}",
        "{group: a, quota: {pods: 0}}",
        "{group: a, quota: {pods: 1.5}}",
        "{group: a, owners: [{rol: edit}]}",
    ];
    let built_in = [
        (
            "ResourceQuota",
            "spec: {hard: {pods: 4, cpu: 0.5, memory: 1e9}}",
        ),
        ("ResourceQuota", "spec: {hard: {memory: 8GB}}"),
        ("ConfigMap", "data: {a: 1}"),
        ("ConfigMap", "date: {a: b}"),
        ("Secret", "data: {a: \"aGk=\\n\"}"),
        ("Secret", "data: {a: aGk}"),
    ];
    let built_in = built_in.map(|(kind, rest)| {
        format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: a}}, {rest} }}")
    });
    for text in teams.map(|spec| team(&s, spec)).into_iter().chain(built_in) {
        let mut ours = nsconfig_yaml::parse_first(&text).unwrap();
        schemas.fill_defaults(&mut ours);
        let violations = schemas.validate(&ours, Extent::Whole);
        let stored = dry_run(&s, &text);
        assert_eq!(
            violations.is_empty(),
            stored.is_some(),
            "{text}: {violations:?}"
        );
        if let Some(stored) = stored.filter(|stored| stored["kind"] == "Team") {
            assert_eq!(ours["spec"], stored["spec"]);
        }
    }
}

#[test]
fn a_file_that_leaves_a_field_to_its_default_differs_in_nothing() {
    let s = Sandbox::new();
    serve_teams(&s);
    let file = team(&s, "{group: a}");
    s.create(&file);
    let template = "{{ range .Object.spec.stages }}\n- {apiVersion: v1, kind: Namespace, metadata: {name: '{{ $.Name }}-{{ . }}'}}\n{{ end }}";
    let spec = json!({"subject": {"apiVersion": "$ID.example.com/v1", "kind": "Team"}, "templates": [{"objectTemplate": template}]});
    let metadata = json!({"name": "$ID", "labels": {"test": "$ID"}});
    s.apply(&json!({"apiVersion": "nsconfig.io/v1alpha1", "kind": "ResourceConfig", "metadata": metadata, "spec": spec}).to_string());
    let _operator = s.operator().start();
    s.wait_for(NAMESPACE, "$ID-dev");
    s.wait_ready(("nsconfig.io/v1alpha1", "ResourceConfig"), "$ID");

    let diff = |file: &str| {
        let arguments = [
            "diff",
            "-f",
            "-",
            "--config-selector=test=$ID",
            "-n=$ID-system",
        ];
        run(&mut s.command(&nsconfig_binary(), &arguments), file)
    };
    diff(&file).ok();
    let companion = s.expand("{apiVersion: v1, kind: Namespace, metadata: {name: $ID-dev}}");
    diff(&format!("{companion}\n---\n{companion}")).ok();
    let newcomer = diff(&file.replace(&s.expand("name: $ID"), &s.expand("name: $ID-new")));
    assert!(
        newcomer
            .stdout
            .contains(&s.expand("create Namespace $ID-new-dev")),
        "{newcomer:?}"
    );
    let with_tier = TEAMS.replace(
        "              note:",
        "              tier: {type: string, default: big}\n              note:",
    );
    let by_tier = "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}-{{ dig \"tier\" \"dev\" .Object.spec }}'}}";
    s.merge_patch(
        RESOURCE_CONFIG,
        "$ID",
        json!({"spec": {"templates": [{"objectTemplate": by_tier}]}}),
    );
    let defaulted = diff(&s.expand(&with_tier));
    assert!(
        defaulted
            .stdout
            .contains(&s.expand("create Namespace $ID-big")),
        "{defaulted:?}"
    );
    let invalid = diff(&team(&s, "{group: A}"));
    assert!(
        invalid.code == Some(2) && invalid.stderr.contains("spec.group"),
        "{invalid:?}"
    );
}
