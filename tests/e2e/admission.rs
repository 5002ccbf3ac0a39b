//! The chart's ValidatingAdmissionPolicy.

use nsconfig_api::ConfigKind;
use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{ApiError, Sandbox, eventually, render_from_chart};
use serde_json::{Value, json};

use crate::schema::{config, corpus_configs, widening_mistakes};

/// Other tests store mistakes on purpose, so the policy binds only the sandbox's configs.
fn enforce_policy(s: &Sandbox) {
    let mut policy = render_from_chart("ValidatingAdmissionPolicy", "");
    let mut binding = render_from_chart("ValidatingAdmissionPolicyBinding", "");
    policy["metadata"] = json!({"name": "$ID"});
    binding["metadata"] = json!({"name": "$ID"});
    binding["spec"]["policyName"] = json!("$ID");
    binding["spec"]["matchResources"] = json!({"objectSelector": {"matchLabels": {"test": "$ID"}}});
    s.create(&format!("{policy}\n---\n{binding}"));
    let mistake = config("$ID-probe", &json!({"a": 1}));
    eventually("the policy to apply", || {
        dry_run(s, mistake.parse().unwrap()).is_err()
    });
}

fn dry_run(s: &Sandbox, mut config: Value) -> Result<Value, ApiError> {
    config["metadata"]["labels"]["test"] = json!("$ID");
    let kind = ConfigKind::of_config(&config).unwrap();
    let path = s.path((NAMESPACE_CONFIG.0, kind.name()), "")? + "?dryRun=All";
    s.request("POST", &path, "application/json", &config)
}

#[test]
fn a_mistake_is_refused_by_name_when_it_is_applied() {
    let s = Sandbox::new();
    let old = s.create(&config("$ID-old", &json!({"matchLabels": {}})));
    s.create(&config("$ID-good", &json!({})));
    enforce_policy(&s);

    for (spec, field) in widening_mistakes() {
        let created = s.try_create(&config("$ID-new", &spec)).unwrap_err();
        let updated = s.try_apply(&config("$ID-good", &spec)).unwrap_err();
        for error in [created, updated] {
            assert!(error.message.ends_with(&format!(" {field}")), "{error}");
        }
    }
    let mut misplaced =
        json!({"apiVersion": old["apiVersion"], "kind": "GroupConfig", "metadata": {"name": "a"}});
    misplaced["labelSelector"] = json!({});
    let error = dry_run(&s, misplaced).unwrap_err();
    assert!(
        error.message.ends_with("unknown field labelSelector"),
        "{error}"
    );

    let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
    s.merge_patch(NAMESPACE_CONFIG, "$ID-old", finalizers(json!(["a.io/b"])));
    s.delete(NAMESPACE_CONFIG, "$ID-old");
    s.merge_patch(NAMESPACE_CONFIG, "$ID-old", finalizers(json!(null)));
    assert_eq!(s.try_get(NAMESPACE_CONFIG, "$ID-old"), None);
}

#[test]
fn sound_configs_pass_the_policy() {
    let s = Sandbox::new();
    enforce_policy(&s);
    let many = vec![json!({"objectTemplate": "", "recreate": true, "excludedPaths": []}); 500];
    for spec in [
        json!(null),
        json!({"values": {"a": null}, "anyOf": [{"labelSelector": {"matchLabels": {"a": "b"}}}]}),
        json!({"labelSelector": null, "matchRegex": {"labels": null}, "templates": null}),
        json!({"templates": many, "targetNamespace": {"name": "a", "create": true}}),
    ] {
        dry_run(&s, config("$ID", &spec).parse().unwrap()).unwrap();
    }
    s.apply(
        "{apiVersion: redhatcop.redhat.io/v1alpha1, kind: UserConfig, metadata: {name: $ID},
          spec: {providerName: ldap, identityExtraFieldSelector: {matchLabels: {a: b}}}}",
    );
    for config in corpus_configs() {
        dry_run(&s, config).unwrap();
    }
}
