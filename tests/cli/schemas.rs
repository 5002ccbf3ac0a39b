//! Objects in files are defaulted and validated by their schemas.

use serde_json::json;

use crate::support::*;

const TEAMS: &str = "---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: teams.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Team, plural: teams}
  versions:
  - name: v1
    served: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, required: [size], properties: {size: {type: string, enum: [small, large], default: small}}}
";

fn team(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: example.com/v1\nkind: Team\nmetadata: {{name: {name}}}\nspec:\n  {spec}\n"
    )
}

fn over_teams(data: &str) -> String {
    let selection = "subject: {apiVersion: example.com/v1, kind: Team}\n  targetNamespace: {name: '{{ .Name }}', create: true}";
    config("a", selection, data)
        .replace("redhatcop.redhat.io", "nsconfig.io")
        .replace("NamespaceConfig", "ResourceConfig")
        + TEAMS
}

fn with_template(template: &str) -> String {
    let lines = template.lines().map(|line| format!("      {line}\n"));
    config("a", "", "") + "  - objectTemplate: |\n" + &String::from_iter(lines)
}

fn check(input: &str, flags: &[&str]) -> Outcome {
    run(
        nsconfig(&["check", "-f", "-", "-o", "github"]).args(flags),
        input,
    )
}

/// The check fails, and annotates just the line that ends in `# here`.
#[track_caller]
fn assert_points_here(input: &str, said: &str) {
    let outcome = check(input, &[]);
    outcome.assert(1, said);
    let line = 1 + input
        .lines()
        .position(|line| line.ends_with("# here"))
        .unwrap();
    assert!(
        outcome.stdout.lines().count() == 1 && outcome.stdout.contains(&format!(",line={line}::")),
        "line {line}: {outcome:?}"
    );
}

const POLICY: &str =
    "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata:\n  name: a\nspec:\n";

#[test]
fn a_fault_in_a_rendered_object_is_told_with_its_line() {
    let service =
        "apiVersion: v1\nkind: Service\nmetadata: {name: a}\nspec:\n  ports:\n  - port: 80\n";
    for (template, said) in [
        (
            format!("{POLICY}  policyTyps: [Ingress] # here"),
            "did you mean `policyTypes`?",
        ),
        (
            format!(
                "{POLICY}  ingress:\n  - ports: []\n  egress:\n  {{{{- if true }}}}\n  - ports: 80 # here\n  {{{{- end }}}}"
            ),
            ".spec.egress[0].ports must be a list",
        ),
        (
            format!("{service}  - port: web # here\n  - port: {{{{ 443 }}}}"),
            ".spec.ports[1].port must be a whole number",
        ),
        (
            format!("{service}  - port: {{{{ .Name }}}} # here"),
            ".spec.ports[1].port must be a whole number",
        ),
        (
            format!("{service}---\n{POLICY}  ports: [] # here"),
            ".spec.ports is no field",
        ),
        (
            format!("{POLICY}  podSelector: {{{{ dict (print \"a\" \"b\") 1 | toJson }}}} # here"),
            ".spec.podSelector.ab is no field",
        ),
    ] {
        assert_points_here(&(with_template(&template) + &namespace("shop", "")), said);
    }
}

#[test]
fn a_fault_in_a_secret_shows_no_value() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata: {pin: hunter2}";
    let outcome = check(&(with_template(secret) + &namespace("shop", "")), &[]);
    outcome.assert(1, ".data.pin must be base64");
    assert!(!format!("{outcome:?}").contains("hunter2"));
}

#[test]
fn a_subject_is_held_to_its_crd() {
    let input = over_teams("") + &team("shop", "{}") + &team("blog", "size: huge # here");
    assert_points_here(
        &input,
        r#"Team blog: .spec.size must be one of "small", "large""#,
    );
}

#[test]
fn the_flag_that_the_message_names_lets_a_newer_field_through_and_no_wrong_type() {
    let input = |field: &str| with_template(&format!("{POLICY}  {field}")) + &namespace("shop", "");
    let flag = "--allow-unknown-fields";
    check(&input("future: true"), &[]).assert(1, flag);
    check(&input("future: true"), &[flag]).assert(0, "warning: NamespaceConfig/a");
    check(&input("ingress: true"), &[flag]).assert(1, "must be a list");
    check(&(over_teams("") + &team("shop", "future: true")), &[flag])
        .assert(1, "is no field in its CRD");
}

#[test]
fn one_cause_is_told_once_with_a_count() {
    let tenants = String::from_iter((0..66).map(|index| namespace(&format!("t{index}"), "")));
    for template in [
        format!("{POLICY}  policyTyps: []"),
        r#"{{ (lookup "v1" "ConfigMap" .Name "absent").data }}"#.to_owned(),
        "{{ .Name }}: a: b".to_owned(),
    ] {
        let outcome = check(&(with_template(&template) + &tenants), &[]);
        outcome.assert(1, "66 times in all");
        assert_eq!(outcome.stderr.matches("error").count(), 1, "{outcome:?}");
    }
}

#[test]
fn a_config_that_renders_nothing_is_pointed_out() {
    let silent =
        config("a", "", "").replace("apiVersion: v1", "{{ if false }}") + "      {{ end }}\n";
    for (input, why) in [
        (config("a", "", ""), "there is no Namespace"),
        (
            config("a", "matchRegex: {name: x}", "") + &namespace("shop", ""),
            "it selects nothing",
        ),
        (
            silent + &namespace("shop", ""),
            "its templates give no object",
        ),
    ] {
        check(&input, &[]).assert(
            0,
            &format!("warning: NamespaceConfig/a renders nothing: {why}"),
        );
    }
}

#[test]
fn an_object_in_a_file_is_what_a_server_would_store() {
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: infra}, stringData: {pin: '4711'}}\n";
    let fields = r#"{{ .Object.spec.size }} {{ (lookup "v1" "Secret" "infra" "s").data.pin | b64dec }} {{ .Object.metadata.creationTimestamp }} {{ .Object.metadata.uid }}"#;
    let texts = |teams: &[String]| {
        let items = render(over_teams(fields) + secret + &teams.concat()).items();
        Vec::from_iter(
            items
                .iter()
                .filter_map(|item| Some(item["data"]["text"].as_str()?.to_owned())),
        )
    };
    let both = texts(&[team("blog", "{}"), team("shop", "{}")]);
    assert!(
        both[0].starts_with("small 4711 2000-01-01T00:00:00Z "),
        "{both:?}"
    );
    assert_ne!(both[0], both[1]);
    assert_eq!(texts(&[team("shop", "{}")]), both[1..]);
    let own = team("shop", "size: large").replace("name: shop", "name: shop, uid: own");
    assert_eq!(texts(&[own]), ["large 4711 2000-01-01T00:00:00Z own\n"]);
}

#[test]
fn a_user_with_no_uid_still_has_the_identity_that_names_one() {
    let identity = json!({"apiVersion": "user.openshift.io/v1", "kind": "Identity", "metadata": {"name": "ldap:ann"}, "providerName": "ldap", "user": {"name": "ann", "uid": "u-1"}});
    let user =
        json!({"apiVersion": "user.openshift.io/v1", "kind": "User", "metadata": {"name": "ann"}});
    let config = config(
        "a",
        "providerName: ldap\n  targetNamespace: {name: people}",
        "{{ .UID }}",
    );
    let input = format!(
        "{}---\n{identity}\n---\n{user}\n",
        config.replace("NamespaceConfig", "UserConfig")
    );
    assert_eq!(render(input).names(), ["people/a"]);
}
