//! Writing a config grants its author nothing.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Client, Sandbox, eventually, example};
use serde_json::{Value, json};

use crate::admission::{has_policies, install_policies};
use crate::schema::config;
use crate::support::{grant, rule};

fn acting_as(name: &str) -> Value {
    json!({"serviceAccountRef": {"namespace": "$ID-system", "name": name}})
}

/// Someone who may write configs, and impersonate the account `mine`.
fn author(s: &Sandbox, values: &str) -> Client {
    s.apply(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: author, namespace: $ID-system}}",
    );
    let verbs = [
        "get",
        "list",
        "create",
        "patch",
        "delete",
        "deletecollection",
    ];
    grant(
        s,
        "author",
        "$ID-author",
        None,
        json!([rule("redhatcop.redhat.io", &["*"], &verbs)]),
    );
    let mut own = rule("", &["serviceaccounts"], &["impersonate"]);
    own["resourceNames"] = json!(["mine"]);
    grant(s, "author", "mine", Some("$ID-system"), json!([own]));
    install_policies(s, "authorization-policy", values);
    let author = s.as_service_account("$ID-system", "author");
    eventually("the policy to apply", || {
        let probe = author.try_create(&config("$ID-probe", &acting_as("theirs")));
        probe.is_err_and(|error| error.message.contains("impersonate"))
    });
    author
}

fn try_delete(client: &Client, name: &str) -> Result<Value, nsconfig_testkit::ApiError> {
    client.request(
        "DELETE",
        &client.path(NAMESPACE_CONFIG, name)?,
        "",
        &Value::Null,
    )
}

#[test]
fn an_author_needs_the_rights_that_the_config_had_and_will_have() {
    let s = Sandbox::new();
    if !has_policies(&s) {
        return;
    }
    let author = author(&s, "");
    let refusal =
        |name: &str, spec: Value| author.try_apply(&config(name, &spec)).unwrap_err().message;
    author.apply(&config("$ID-mine", &acting_as("mine")));
    assert!(refusal("$ID-mine", acting_as("theirs")).contains("/theirs, so"));
    for spec in [
        json!({"suspend": true}),
        json!({"serviceAccountRef": "mine"}),
        json!({"serviceAccountRef": {"name": "mine", "namespace": ""}}),
    ] {
        for name in ["$ID-mine", "$ID-new"] {
            let message = refusal(name, spec.clone());
            assert!(message.contains("escalate"), "{spec}: {message}");
        }
    }

    s.create(&config("$ID-theirs", &acting_as("theirs")));
    s.create(&config("$ID-mighty", &json!({})));
    for name in ["$ID-theirs", "$ID-mighty"] {
        assert!(refusal(name, acting_as("mine")).contains("so writing or deleting it takes"));
        assert_eq!(try_delete(&author, name).unwrap_err().code, 403);
        author.merge_patch(
            NAMESPACE_CONFIG,
            name,
            json!({"metadata": {"annotations": {"a": "b"}}}),
        );
    }
    try_delete(&author, "$ID-mine").unwrap();
    let all = author.path(NAMESPACE_CONFIG, "").unwrap() + "?labelSelector=test=$ID";
    assert!(author.request("DELETE", &all, "", &Value::Null).is_err());
    assert!(s.exists(NAMESPACE_CONFIG, "$ID-theirs") && s.exists(NAMESPACE_CONFIG, "$ID-mighty"));

    grant(
        &s,
        "author",
        "$ID-escalate",
        None,
        json!([rule(
            "redhatcop.redhat.io",
            &["namespaceconfigs"],
            &["escalate"]
        )]),
    );
    eventually("the verb to count", || {
        try_delete(&author, "$ID-mighty").is_ok()
    });
}

#[test]
fn a_config_without_an_account_is_judged_by_the_default_one() {
    let s = Sandbox::new();
    if has_policies(&s) {
        let author = author(&s, &s.expand("defaultServiceAccount: $ID-system/mine"));
        author.create(&config("$ID", &json!({})));
    }
}

#[test]
fn a_team_writes_its_own_config_as_the_example_shows() {
    let s = Sandbox::new();
    if !has_policies(&s) {
        return;
    }
    author(&s, "");
    let text = example("team-configs.yaml")
        .replace("shop", "$ID-shop")
        .replace("retail", "$ID");
    let mut objects = nsconfig_yaml::parse_documents(&text).unwrap();
    let mut own = objects.pop().unwrap();
    own["metadata"]["labels"] = json!({"test": "$ID"});
    s.namespace("$ID-shop", &[("example.com/team", "$ID")]);
    for object in objects {
        s.apply(&object.to_string());
    }
    let _operator = s.operator().start();
    let apply = |config: &Value| {
        let arguments = [
            "apply",
            "--server-side",
            "--as=ann",
            "--as-group=team-$ID",
            "-f",
            "-",
        ];
        s.kubectl_with_input(&arguments, &config.to_string())
    };
    eventually("the team's rights", || apply(&own).code == Some(0));
    s.wait_for(CONFIG_MAP, "$ID-shop/team-settings");
    own["spec"]
        .as_object_mut()
        .unwrap()
        .remove("serviceAccountRef");
    assert!(apply(&own).err().contains("escalate"));
}
