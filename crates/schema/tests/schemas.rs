use nsconfig_schema::{Extent, Schemas};
use serde_json::{Value, json};

const TEAMS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  group: example.com
  names: {kind: Team}
  versions:
  - {name: v0, served: false}
  - name: v1
    served: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [group]
            properties:
              group: {type: string, pattern: '^[a-z]+$', maxLength: 5}
              stages: {type: array, minItems: 1, default: [dev], items: {type: string, enum: [dev, prod]}}
              quota: {type: object, default: {}, properties: {pods: {type: integer, minimum: 1, default: 10}}}
              owners:
                type: object
                additionalProperties: {type: object, properties: {role: {type: string, default: view}}}
              note: {type: string, nullable: true, default: none}
              port: {x-kubernetes-int-or-string: true}
              extra: {type: object, x-kubernetes-preserve-unknown-fields: true}";

fn yaml(text: &str) -> Value {
    nsconfig_yaml::parse_first(text).unwrap()
}

fn schemas() -> Schemas {
    let mut schemas = Schemas::default();
    schemas.learn(&yaml(TEAMS));
    schemas
}

/// Each row has the apiVersion and the kind, the other fields, and what is wrong with them.
#[track_caller]
fn assert_verdicts(extent: Extent, rows: &[(&str, &str, &str)]) {
    for (head, fields, wanted) in rows {
        let (api_version, kind) = head.split_once(' ').unwrap();
        let object = yaml(&format!(
            "{{apiVersion: {api_version}, kind: {kind}, {fields}}}"
        ));
        let violations = schemas().validate(&object, extent);
        let found = Vec::from_iter(violations.iter().map(ToString::to_string));
        assert_eq!(found.join("\n"), *wanted, "{object}");
    }
}

#[test]
fn built_in_kinds_are_held_to_kubernetes_schemas() {
    let policy = "networking.k8s.io/v1 NetworkPolicy";
    assert_verdicts(
        Extent::Part,
        &[
            (
                policy,
                "spec: {podSelector: null, ingress: [{ports: [{port: 80}, {port: web}]}]}",
                "",
            ),
            (
                policy,
                "spec: {policyTyps: []}",
                ".spec.policyTyps is no field in Kubernetes 1.37; did you mean `policyTypes`?",
            ),
            (
                policy,
                "spec: {ingress: [{}, {ports: {}}]}",
                ".spec.ingress[1].ports must be a list, and is a map",
            ),
            (
                policy,
                "metadata: {labels: {a.io/b: 1}}",
                ".metadata.labels['a.io/b'] must be text, and is a number",
            ),
            (
                "apps/v1 Deployment",
                "spec: {replicas: '2'}",
                ".spec.replicas must be a whole number, and is text",
            ),
            ("apps/v1 ControllerRevision", "data: {any: [thing]}", ""),
            (
                "v1 ResourceQuota",
                "spec: {hard: {pods: 4, cpu: 0.5, memory: 8Gi, a: 1e3, b: '.5m'}}",
                "",
            ),
            (
                "v1 ResourceQuota",
                "spec: {hard: {memory: 8GB}}",
                ".spec.hard.memory must be a quantity, such as 500m or 8Gi",
            ),
            (
                "v1 Secret",
                r#"data: {a: "aGk=\n", b: hunter2}"#,
                ".data.b must be base64",
            ),
            (
                "v1 Configmap",
                "data: {}",
                ".kind is not known in Kubernetes 1.37; did you mean `ConfigMap`?",
            ),
            (
                "app/v1 Deployment",
                "spec: {}",
                ".apiVersion is not known in Kubernetes 1.37; did you mean `apps/v1`?",
            ),
            (
                "v1 Service",
                "spec: {ports: [{port: 99999999999}]}",
                ".spec.ports[0].port must be a whole number of 32 bits",
            ),
            (
                "batch/v1beta1 CronJob",
                "spec: {}",
                ".apiVersion is not known in Kubernetes 1.37; did you mean `batch/v1`?",
            ),
            (
                "other.io/v1 Thing",
                "spec: {any: thing}, metadata: {name: 1}",
                ".metadata.name must be text, and is a number",
            ),
        ],
    );
    assert_eq!(schemas().validate(&yaml(TEAMS), Extent::Whole), []);
}

#[test]
fn custom_kinds_are_held_to_their_crd() {
    let team = "example.com/v1 Team";
    assert_verdicts(
        Extent::Whole,
        &[
            (
                team,
                "metadata: {name: a}, spec: {group: a, port: 1, extra: {a: {b: c}}, owners: {ann: {}}}",
                "",
            ),
            (
                team,
                "spec: {grup: a}",
                ".spec.grup is no field in its CRD; did you mean `group`?\n.spec.group is required",
            ),
            (
                team,
                "spec: {group: A}",
                ".spec.group must match `^[a-z]+$`",
            ),
            (
                team,
                "spec: {group: abcdef}",
                ".spec.group must have at most 5 characters",
            ),
            (
                team,
                "spec: {group: a, stages: [qa]}",
                r#".spec.stages[0] must be one of "dev", "prod""#,
            ),
            (
                team,
                "spec: {group: a, stages: [null]}",
                ".spec.stages[0] must not be null",
            ),
            (
                team,
                "spec: {group: a, stages: []}",
                ".spec.stages must have at least 1 items",
            ),
            (
                team,
                "spec: {group: a, quota: {pods: 0}}",
                ".spec.quota.pods must be at least 1",
            ),
            (
                team,
                "spec: {group: a, port: true}",
                ".spec.port must be a whole number or text, and is a boolean",
            ),
            (
                "example.com/v0 Team",
                "spec: {}",
                ".apiVersion is not served by its CRD; did you mean `example.com/v1`?",
            ),
        ],
    );
    assert_verdicts(Extent::Part, &[(team, "spec: {stages: []}", "")]);
}

#[test]
fn only_what_kubernetes_does_not_know_may_be_newer() {
    let may_be_newer = |text: &str| schemas().validate(&yaml(text), Extent::Part)[0].may_be_newer;
    assert!(may_be_newer("{apiVersion: v1, kind: Pod, spec: {new: 1}}"));
    assert!(!may_be_newer(
        "{apiVersion: v1, kind: Pod, spec: {hostPID: 1}}"
    ));
    assert!(!may_be_newer(
        "{apiVersion: example.com/v1, kind: Team, new: 1}"
    ));
}

#[test]
fn defaults_fill_what_is_absent_or_null_at_any_depth() {
    let defaulted = |spec: Value| {
        let mut team = json!({"apiVersion": "example.com/v1", "kind": "Team", "spec": spec});
        schemas().fill_defaults(&mut team);
        team["spec"].take()
    };
    assert_eq!(
        defaulted(json!({})),
        json!({"stages": ["dev"], "quota": {"pods": 10}, "note": "none"})
    );
    assert_eq!(
        defaulted(
            json!({"group": null, "stages": null, "note": null, "quota": {"pods": 2}, "owners": {"ann": {}}})
        ),
        json!({"stages": ["dev"], "note": null, "quota": {"pods": 2}, "owners": {"ann": {"role": "view"}}})
    );
}

#[test]
fn names_and_labels_follow_the_rules_of_their_kind() {
    for (head, metadata, bad_field) in [
        ("v1 ConfigMap", "{name: a.b, namespace: shop}", ""),
        ("v1 ConfigMap", "{name: Not_A_Name}", ".metadata.name"),
        (
            "v1 ConfigMap",
            "{name: a, namespace: a.b}",
            ".metadata.namespace",
        ),
        ("v1 Namespace", "{name: a.b}", ".metadata.name"),
        (
            "batch/v1 CronJob",
            &format!("{{name: {}}}", "a".repeat(53)),
            ".metadata.name",
        ),
        ("rbac/v1 Role", "{name: a}", ".apiVersion"),
        ("example.com/v1 Team", "{name: 'a:b'}", ".metadata.name"),
        ("rbac.authorization.k8s.io/v1 Role", "{name: 'A:b'}", ""),
        ("user.openshift.io/v1 User", "{name: a@b}", ""),
        ("user.openshift.io/v1 User", "{name: a/b}", ".metadata.name"),
        (
            "v1 Secret",
            "{labels: {owner: a@b}}",
            ".metadata.labels.owner",
        ),
        (
            "v1 Secret",
            "{annotations: {a_: x, Example.com/b: x}}",
            ".metadata.annotations.a_",
        ),
    ] {
        let (api_version, kind) = head.split_once(' ').unwrap();
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": yaml(metadata)});
        let found = schemas().validate(&object, Extent::Part);
        let text = String::from_iter(found.iter().map(ToString::to_string));
        assert_eq!(text.split(' ').next(), Some(bad_field), "{head} {metadata}");
    }
}
