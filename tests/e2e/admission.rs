//! The chart's admission policy for mistakes.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, eventually, try_render_chart};
use serde_json::{Value, json};

use crate::schema::{config, corpus_configs, impossible_specs, widening_mistakes};

/// Other tests store mistakes on purpose, so the policies bind only the sandbox's configs.
pub fn install_policies(s: &Sandbox, template: &str, values: &str) {
    let file = format!("--show-only=templates/{template}.yaml");
    let objects = try_render_chart(values, &[&file])
        .ok()
        .replace("nsconfig.ops", "$ID");
    for mut object in nsconfig_yaml::parse_documents(&objects).unwrap() {
        if object["kind"] == "ValidatingAdmissionPolicyBinding" {
            object["spec"]["matchResources"]["objectSelector"] =
                json!({"matchLabels": {"test": "$ID"}});
        }
        s.create(&object.to_string());
    }
}

/// Whether the server has admission policies. If not, it says that the test is skipped.
pub fn has_policies(s: &Sandbox) -> bool {
    let is_recent = s.serves_policies();
    if !is_recent {
        nsconfig_testkit::skip("admission policies need Kubernetes 1.30");
    }
    is_recent
}

pub fn enforce_policy(s: &Sandbox) {
    s.apply(&config("$ID-good", &json!({})));
    install_policies(s, "admission-policy", "");
    let mistake = config("$ID-probe", &json!({"a": 1}));
    s.create(&config("$ID-changed", &json!({})));
    let mut attempts = 0;
    eventually("the policy to apply", || {
        attempts += 1;
        let change = json!({"a": attempts});
        !warnings(s, mistake.parse().unwrap()).is_empty()
            && s.try_apply(&config("$ID-changed", &change)).is_err()
    });
    // It may have taken a mistake before the policy held, and a broken config defers deletions.
    s.delete(NAMESPACE_CONFIG, "$ID-changed");
}

/// What kubectl warns of when it creates this config, which must be admitted.
fn warnings(s: &Sandbox, mut config: Value) -> String {
    config["metadata"]["labels"]["test"] = json!("$ID");
    let create = ["create", "--dry-run=server", "--validate=false", "-f", "-"];
    let output = s.kubectl_with_input(&create, &config.to_string());
    assert_eq!(output.code, Some(0), "{output:?}");
    output.stderr
}

#[test]
fn a_mistake_is_named_in_a_warning_on_creation_and_refused_on_update() {
    let s = Sandbox::new();
    if !has_policies(&s) {
        return;
    }
    let old = s.create(&config("$ID-old", &json!({"matchLabels": {}})));
    enforce_policy(&s);

    for (spec, end) in impossible_specs().into_iter().chain(widening_mistakes()) {
        let warned = warnings(&s, config("$ID-new", &spec).parse().unwrap());
        assert!(warned.lines().any(|line| line.ends_with(end)), "{warned}");
        let error = s.try_apply(&config("$ID-good", &spec)).unwrap_err();
        assert!(error.message.ends_with(end), "{error}");
    }
    let mut misplaced =
        json!({"apiVersion": old["apiVersion"], "kind": "GroupConfig", "metadata": {"name": "a"}});
    misplaced["labelSelector"] = json!({});
    assert!(warnings(&s, misplaced).ends_with("unknown field labelSelector\n"));

    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    s.merge_patch(NAMESPACE_CONFIG, "$ID-old", finalizers(json!(["a.io/b"])));
    s.delete(NAMESPACE_CONFIG, "$ID-old");
    s.merge_patch(NAMESPACE_CONFIG, "$ID-old", finalizers(json!(null)));
    assert_eq!(s.try_get(NAMESPACE_CONFIG, "$ID-old"), None);
}

#[test]
fn sound_configs_pass_the_policy() {
    let s = Sandbox::new();
    if !has_policies(&s) {
        return;
    }
    enforce_policy(&s);
    let many = vec![json!({"objectTemplate": "", "recreate": true, "excludedPaths": []}); 500];
    for spec in [
        json!(null),
        json!({"values": {"a": null}, "anyOf": [{"labelSelector": {"matchLabels": {"a": "b"}}}]}),
        json!({"labelSelector": null, "matchRegex": {"labels": null}, "templates": null}),
        json!({"templates": many, "targetNamespace": {"name": "a", "create": true}}),
    ] {
        assert_eq!(warnings(&s, config("$ID", &spec).parse().unwrap()), "");
    }
    s.apply("{apiVersion: redhatcop.redhat.io/v1alpha1, kind: UserConfig, metadata: {name: $ID}}");
    s.apply(
        "{apiVersion: redhatcop.redhat.io/v1alpha1, kind: UserConfig, metadata: {name: $ID},
          spec: {providerName: ldap, identityExtraFieldSelector: {matchLabels: {a: b}}}}",
    );
    for config in corpus_configs() {
        assert_eq!(warnings(&s, config), "");
    }
}
