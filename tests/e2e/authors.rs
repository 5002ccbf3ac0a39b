//! Writing a config grants its author nothing.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Client, Sandbox, eventually, example, try_render_chart};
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

/// Someone who has one of the chart's roles for people, and nothing else.
fn holder_of(s: &Sandbox, role: &str) -> Client {
    let roles = try_render_chart("", &["--show-only=templates/user-roles.yaml"]).ok();
    let roles = nsconfig_yaml::parse_documents(&roles).unwrap();
    let name = format!("nsconfig.ops:{role}");
    let found = roles.iter().find(|it| it["metadata"]["name"] == name);
    s.apply(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {role}, namespace: $ID-system}}}}"));
    grant(
        s,
        role,
        &format!("$ID-{role}-role"),
        None,
        found.unwrap()["rules"].clone(),
    );
    let holder = s.as_service_account("$ID-system", role);
    let configs = s.path(NAMESPACE_CONFIG, "").unwrap();
    eventually("the role to count", || {
        holder.request("GET", &configs, "", &Value::Null)
    });
    holder
}

/// The refusal, if there is one. It is a dry run, so that each patch meets the same config.
fn refusal_of(client: &Client, name: &str, patch: &Value) -> Option<String> {
    let path = client.path(NAMESPACE_CONFIG, name).unwrap() + "?dryRun=All";
    let reply = client.request("PATCH", &path, "application/merge-patch+json", patch);
    reply.err().map(|error| error.message)
}

#[test]
fn each_change_takes_a_patcher_an_approver_or_an_author() {
    let s = Sandbox::new();
    if !has_policies(&s) {
        return;
    }
    let patcher = author(&s, "configSelector: 'shard!=b, zone in (a, note),!legacy'");
    let approver = holder_of(&s, "approver");
    for (name, account) in [("$ID-mine", "mine"), ("$ID-theirs", "theirs")] {
        let mut spec = acting_as(account);
        spec["pruneLimit"] = json!(1);
        s.create(&config(name, &spec));
        let approved = json!({"annotations": {"nsconfig.io/approve-wave": "1"}});
        s.merge_patch(NAMESPACE_CONFIG, name, json!({"metadata": approved}));
    }
    let metadata = |field: &str, value: Value| json!({"metadata": {field: value}});
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": "none", "uid": "0"});
    let harmless = [
        metadata("annotations", json!({"note": "a"})),
        metadata("labels", json!({"note": "a", "b": "a"})),
    ];
    let approvals = [
        metadata("annotations", json!({"nsconfig.io/approve-prune": "2"})),
        metadata("annotations", json!({"nsconfig.io/approve-wave": "2"})),
        metadata("annotations", Value::Null),
        json!({"spec": {"suspend": true}}),
        json!({"spec": {"suspendFor": [{"name": "shop"}]}}),
    ];
    let edits = [
        metadata("ownerReferences", json!([owner])),
        metadata("finalizers", json!(["orphan"])),
        metadata("managedFields", json!([{}])),
        metadata("annotations", json!({"note": "é".repeat(120_000)})),
        metadata(
            "annotations",
            json!({"kubectl.kubernetes.io/last-applied-configuration": "{}"}),
        ),
        metadata("labels", json!({"shard": "b"})),
        metadata("labels", json!({"zone": "b"})),
        metadata("labels", json!({"legacy": ""})),
        json!({"spec": {"suspend": true, "priority": 1}}),
        json!({"spec": {"pruneLimit": 2}}),
        json!({"spec": {"pruneLimit": null}}),
        json!({"labelSelector": {}}),
    ];
    for patch in harmless.iter().chain(&approvals).chain(&edits) {
        assert_eq!(refusal_of(&patcher, "$ID-mine", patch), None, "{patch}");
        let [of_patcher, of_approver] =
            [&patcher, &approver].map(|client| refusal_of(client, "$ID-theirs", patch));
        let says = |refusal: &Option<String>, end: &str| {
            refusal.as_ref().is_some_and(|text| text.ends_with(end))
        };
        let is_right = if harmless.contains(patch) {
            of_patcher.is_none() && of_approver.is_none()
        } else if approvals.contains(patch) {
            says(&of_patcher, "the verb approve on namespaceconfigs will do")
                && of_approver.is_none()
        } else {
            says(&of_patcher, "that account") && says(&of_approver, "that account")
        };
        assert!(is_right, "{patch}: {of_patcher:?}, {of_approver:?}");
    }
}

#[test]
fn an_approval_or_a_retry_cannot_be_in_anothers_name() {
    let s = Sandbox::new();
    if !has_policies(&s) {
        return;
    }
    author(&s, "");
    let approver = holder_of(&s, "approver");
    s.create(&config("$ID-theirs", &acting_as("theirs")));
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let review = approver
        .request("POST", path, "application/json", &review)
        .unwrap();
    let own = review["status"]["userInfo"]["username"].as_str().unwrap();
    for annotation in [
        "nsconfig.io/approve-wave",
        "nsconfig.io/retry",
        "nsconfig.io/retry-0123456789abcdef",
    ] {
        let refusals = [own, "ann", &format!("ann by {own}")].map(|name| {
            let patch = json!({"metadata": {"annotations": {annotation: format!("all uid 1 0 by {name}")}}});
            refusal_of(&approver, "$ID-theirs", &patch).map(|text| text.contains("in the name of the user"))
        });
        assert_eq!(refusals, [None, Some(true), Some(true)], "{annotation}");
    }
}

#[test]
fn an_approver_can_suspend_any_stored_config_and_not_replace_its_spec() {
    let s = Sandbox::new();
    if !has_policies(&s) {
        return;
    }
    author(&s, "");
    let approver = holder_of(&s, "approver");
    let large = vec![json!({"objectTemplate": "#".repeat(2000)}); 500];
    for (name, spec) in [
        ("$ID-bare", Value::Null),
        ("$ID-large", json!({"templates": large})),
    ] {
        s.create(&config(name, &spec));
        assert_eq!(
            refusal_of(&approver, name, &json!({"spec": {"suspend": true}})),
            None
        );
        assert!(refusal_of(&approver, name, &json!({"spec": "text"})).is_some());
    }
    // In place of a spec that cannot be read, this would give a sound config with no templates.
    s.create(&config("$ID-broken", &json!("text")));
    assert!(
        refusal_of(
            &approver,
            "$ID-broken",
            &json!({"spec": {"suspend": false}})
        )
        .is_some()
    );
}

#[test]
fn the_charts_roles_give_no_more_than_their_names_say() {
    let s = Sandbox::new();
    if !has_policies(&s) {
        return;
    }
    author(&s, "");
    // From here on, only the chart's role lets that account write configs.
    s.apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID-author}, rules: []}");
    s.create(&config("$ID", &json!({})));
    let suspension = json!({"spec": {"suspend": true}});
    for role in ["viewer", "approver", "author"] {
        let holder = holder_of(&s, role);
        let secrets = holder.request("GET", "/api/v1/secrets", "", &Value::Null);
        assert_eq!(secrets.unwrap_err().code, 403, "{role}");
        assert!(
            holder.try_create(&config("$ID-new", &json!({}))).is_err(),
            "{role}"
        );
        assert!(try_delete(&holder, "$ID").is_err(), "{role}");
        assert_eq!(
            refusal_of(&holder, "$ID", &suspension).is_none(),
            role == "approver"
        );
        if role == "author" {
            holder.create(&config("$ID-mine", &acting_as("mine")));
        }
    }
}
