//! Exceptions, answers and offboarding, and the commands of docs/day-two.md as they are written.

use std::path::Path;
use std::time::{Duration, SystemTime};

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{
    Operator, Sandbox, eventually, example, nsconfig_binary, program, repository, run,
};
use serde_json::{Value, json};

use crate::support::*;

const PAGE: &str = include_str!("../../docs/day-two.md");

/// Runs the commands under a heading of the page, and returns what they print.
#[track_caller]
fn follow(s: &Sandbox, heading: &str, backup: &Path) -> String {
    let section = PAGE
        .split("\n## ")
        .find(|it| it.starts_with(heading))
        .unwrap();
    let blocks = section.split("```sh\n").skip(1);
    let script = String::from_iter(blocks.map(|block| block.split("```").next().unwrap()));
    let programs =
        [nsconfig_binary(), program("kubectl")].map(|it| it.parent().unwrap().to_owned());
    let usual = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(programs.into_iter().chain(std::env::split_paths(&usual)));
    let mut shell = s.command(Path::new("sh"), &["-ec", &script]);
    shell.env("PATH", path.unwrap()).env("BACKUP", backup);
    run(shell.current_dir(repository().join("examples")), "").ok()
}

#[test]
fn the_page_on_day_two_works_as_written() {
    let s = Sandbox::exclusive();
    s.namespace("nsconfig", &[]);
    let operator = Operator::new(s.account()).flag("--namespace", "nsconfig");
    let operator = operator.flag("--deletion-grace", "2s").start();
    let apply = |file: &str| s.plane().apply(&example(file));
    let quotas = ["quotas.yaml", "password.yaml", "gitops/configs/access.yaml"].map(apply);
    s.wait_ready(
        NAMESPACE_CONFIG,
        quotas[0]["metadata"]["name"].as_str().unwrap(),
    );
    apply("teams.yaml");
    let backup = tempfile::tempdir().unwrap();
    let followed = std::cell::Cell::new(0);
    let follow = |heading: &str| {
        followed.set(followed.get() + 1);
        follow(&s, heading, backup.path())
    };
    let password =
        |stage: &str| s.get(SECRET, &format!("shop-{stage}/database"))["data"]["password"].take();
    let hard =
        |stage: &str| s.get(RESOURCE_QUOTA, &format!("shop-{stage}/limits"))["spec"]["hard"].take();

    assert!(follow("Onboard").contains("shop-prod/developers"));
    let first = ["dev", "prod"].map(password);
    assert_eq!(hard("prod")["pods"], "10");

    assert!(follow("Make an exception").contains("valuesFor sets .hard.pods until 2099"));
    assert_eq!(
        hard("prod"),
        json!({"pods": "50", "requests.storage": "50Gi"})
    );

    follow("Rotate");
    let second = eventually("new passwords", || {
        let now = ["dev", "prod"].map(password);
        now.iter()
            .all(|it| it.is_string() && !first.contains(it))
            .then_some(now)
    });
    eventually("the Event", || {
        s.list(EVENT, "shop-prod", "")
            .iter()
            .any(|it| it["reason"] == "ValueRegenerated")
    });
    assert!(operator.logs().contains("shop-prod/database"));
    let events = s.list(EVENT, "shop-prod", "");
    assert!(events.iter().all(|it| it["reason"] != "DriftRepaired"));

    let binding = s.wait_for(ROLE_BINDING, "shop-prod/team");
    follow("Rename");
    let renamed = s.wait_until(ROLE_BINDING, "shop-prod/team", |it| roles(it).len() == 1);
    assert_eq!(uid(&renamed), uid(&binding));

    assert!(follow("Hotfix").contains("approved all"));
    assert_eq!(
        hard("prod"),
        json!({"pods": "50", "requests.storage": "80Gi"})
    );

    follow("Restore");
    s.wait_ready(NAMESPACE_CONFIG, "password");
    assert_eq!(password("prod"), second[1]);

    let answer = follow("Answer");
    let row = [
        "shop-dev",
        "NamespaceConfig/quotas",
        "2",
        "ResourceQuota",
        "shop-dev/limits",
        "Owner",
    ];
    assert!(
        answer.lines().any(|line| line.split_whitespace().eq(row)),
        "{answer}"
    );

    let report = follow("Offboard");
    assert!(
        report.contains(
            "shop-prod is still filled by NamespaceConfig/password, NamespaceConfig/quotas\n"
        ),
        "{report}"
    );
    assert!(!s.exists(NAMESPACE, "shop-dev") && !s.exists(NAMESPACE, "shop-prod"));
    assert!(s.exists(NAMESPACE, "payments-prod"));
    assert_eq!(followed.get(), PAGE.matches("\n## ").count());
}

#[test]
fn an_exception_acts_at_once_in_mid_roll_out_and_ends_by_itself() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let sized = config_map(
        "name: sized",
        "size: '{{ .Values.size }}', zone: '{{ .Values.zone }}'",
    );
    let a = config("a")
        .template(&sized)
        .with("values", json!({"size": "small", "zone": "a"}));
    a.enforce(&s);
    let end =
        humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(8)).to_string();
    let exceptions = json!([
        {"name": "$ID-shop", "values": {"size": "large"}, "until": end},
        {"name": "$ID-shpo", "values": {"size": "large"}},
    ]);
    let gated = a.with("rollout", json!({"waves": [{"approval": true}]}));
    let edited = gated
        .with("values", json!({"size": "small", "zone": "b"}))
        .with("valuesFor", exceptions);
    let arguments = [
        "diff",
        "--config-selector=test=$ID",
        "-n=$ID-system",
        "-f-",
        "-o=json",
    ];
    let diff = s.nsconfig_with_input(&arguments, &edited.clone().labelled("test", "$ID").text());
    let diff: Value = diff.stdout.parse().expect(&diff.stderr);
    let told = |it: &Value| json!([it["fields"][0]["path"], it["objects"][0]["wave"]]);
    assert_eq!(
        Value::from_iter(diff["changes"].as_array().unwrap().iter().map(told)),
        json!([[".data.size", null], [".data.zone", 1]])
    );
    edited.apply(&s);
    for size in ["large", "small"] {
        s.wait_until(CONFIG_MAP, "$ID-shop/sized", |it| {
            it["data"] == json!({"size": size, "zone": "a"})
        });
    }
    let status = edited.status_when(&s, |status| status["exceptions"][0]["state"] == "Expired");
    assert_eq!(status["exceptions"][0]["until"], end);
    assert_eq!(status["exceptions"][1]["state"], "NotSelected");
    assert!(
        status["warnings"][0].to_string().contains("shpo"),
        "{status}"
    );
}

/// It keeps namespaces while any API group is away, so its tests cannot share a cluster.
fn purge(s: &Sandbox, subject: &str, more: &[&str]) -> (Option<i32>, Vec<String>) {
    let arguments = [
        "purge",
        "$ID-a",
        "--config-selector=test=$ID",
        "-n=$ID-system",
        "-o=json",
        "--subject",
        subject,
    ];
    let output = s.nsconfig(&[&arguments, more].concat());
    let report: Value = output
        .stdout
        .replace(s.id(), "$ID")
        .parse()
        .expect(&output.stderr);
    let objects = report["objects"].as_array().unwrap().iter();
    let fates = objects.map(|it| format!("{} {}", it["name"], it["fate"]).replace('"', ""));
    (output.code, fates.collect())
}

#[test]
fn purge_leaves_what_is_rendered_shared_or_forged() {
    let s = Sandbox::exclusive();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "bank", &["a"]);
    let a = config("a")
        .template(COMPANION)
        .template(SETTINGS)
        .policy("deletionPolicy", "Retain");
    a.enforce(&s);
    assert_eq!(purge(&s, "$ID-shop", &["--yes"]), (Some(0), vec![]));

    tenant(&s, "shop", &[]);
    let retained = s.wait_until(CONFIG_MAP, "$ID-shop/settings", |it| {
        roles(it) == ["Retained"]
    });
    s.wait_until(NAMESPACE, "$ID-shop-argo", |it| roles(it) == ["Retained"]);
    let [labels, annotations] = ["labels", "annotations"].map(|map| &retained["metadata"][map]);
    let metadata = json!({"name": "theirs", "namespace": "$ID-shop", "labels": labels, "annotations": annotations});
    s.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string());
    let guest = config("guest")
        .with("labelSelector", Value::Null)
        .with("targetNamespace", json!({"name": "$ID-shop-argo"}));
    let guest = guest.template(SETTINGS).policy("adoptionPolicy", "Merge");
    guest.enforce(&s);

    assert_eq!(
        purge(&s, "$ID-shop", &[]),
        (
            Some(0),
            vec!["$ID-shop-argo Kept".into(), "settings ToDelete".into()]
        )
    );
    assert!(s.exists(CONFIG_MAP, "$ID-shop/settings"));
    assert_eq!(purge(&s, "$ID-shop", &["--yes"]).0, Some(1));
    assert!(!s.exists(CONFIG_MAP, "$ID-shop/settings") && s.exists(NAMESPACE, "$ID-shop-argo"));

    guest.delete(&s);
    s.wait_gone(CONFIG_MAP, "$ID-shop-argo/settings");
    assert_eq!(
        purge(&s, "$ID-shop", &["--yes"]),
        (Some(0), vec!["$ID-shop-argo Deleted".into()])
    );
    assert!(s.exists(CONFIG_MAP, "$ID-shop/theirs") && s.exists(NAMESPACE, "$ID-bank-argo"));
}

#[test]
fn purge_leaves_what_a_failing_config_may_render_or_it_cannot_see_into() {
    let s = Sandbox::exclusive();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a")
        .template(COMPANION)
        .template(SETTINGS)
        .policy("deletionPolicy", "Retain");
    a.enforce(&s);
    tenant(&s, "shop", &["b"]);
    s.wait_until(CONFIG_MAP, "$ID-shop/settings", |it| {
        roles(it) == ["Retained"]
    });
    s.wait_until(NAMESPACE, "$ID-shop-argo", |it| roles(it) == ["Retained"]);
    let successor =
        config("b").template(&config_map("name: settings", "size: '{{ .Labels.size }}'"));
    successor.apply(&s).stalled(&s, "RenderFailed");
    // An object counts as retained once the inventory says so too.
    eventually("the namespace to be offered", || {
        purge(&s, "$ID-shop", &[]).1 == ["$ID-shop-argo ToDelete", "settings Kept"]
    });

    let roles = s.nsconfig_with_input(
        &["rbac", "-f-", "-n$ID-system", "--previewer=$ID-system/ci"],
        &a.text(),
    );
    s.create(&roles.ok());
    s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: ci, namespace: $ID-system}}");
    let viewer = s.as_service_account("$ID-system", "ci");
    let arguments = [
        "purge",
        "$ID-a",
        "--config-selector=test=$ID",
        "-n=$ID-system",
        "--subject=$ID-shop",
    ];
    eventually("the namespace to be kept", || {
        viewer
            .nsconfig(&arguments)
            .stdout
            .contains("another subject's data might go with it")
    });

    let rules = json!([rule("", &["configmaps"], MANAGE)]);
    grant(&s, "team", "team", Some("$ID-shop-argo"), rules);
    let account = json!({"namespace": "$ID-system", "name": "team"});
    let powerless = successor
        .template("{{ broken")
        .with("serviceAccountRef", account);
    powerless.apply(&s).stalled(&s, "InvalidSpec");
    assert_eq!(purge(&s, "$ID-shop", &[]).1[1], "settings ToDelete");
}

#[test]
fn a_password_that_its_own_config_looks_up_is_not_replaced_in_silence() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let copy = r#"{{ with (lookup "v1" "Secret" .Name "db").data }}{apiVersion: v1, kind: Secret, metadata: {name: url}, data: {k: {{ .password }} } }{{ end }}"#;
    let a = config("a").template("{apiVersion: v1, kind: Secret, metadata: {name: db}}");
    a.policy("generate", json!({"password": {}}))
        .template(copy)
        .enforce(&s);
    s.wait_for(SECRET, "$ID-shop/url");
    s.delete(SECRET, "$ID-shop/db");
    eventually("the Event", || {
        s.list(EVENT, "$ID-shop", "")
            .iter()
            .any(|it| it["reason"] == "ValueRegenerated")
    });
}

#[test]
fn explain_names_who_overrides_a_field_and_a_repair_names_the_field() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["low", "high"]);
    config("low")
        .template(&config_map("name: settings", "size: small, zone: a"))
        .enforce(&s);
    config("high")
        .template(&config_map("name: settings", "size: large"))
        .with("priority", 1)
        .enforce(&s);
    let text = s
        .nsconfig(&["explain", "ns/$ID-shop", "--config-selector=test=$ID"])
        .ok();
    assert!(
        text.contains(&s.expand("$ID-high overrides .data.size\n")),
        "{text}"
    );

    s.merge_patch(
        CONFIG_MAP,
        "$ID-shop/settings",
        json!({"data": {"zone": "b"}}),
    );
    eventually("the Event", || {
        let events = s.list(EVENT, "$ID-shop", "");
        events.iter().any(|it| {
            it["reason"] == "DriftRepaired" && it["message"].to_string().contains(": .data.zone")
        })
    });
}

#[test]
fn a_rename_keeps_what_is_left_to_others_or_was_made_once() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["old", "new"]);
    let named = |name: &str| {
        let once = config(name)
            .template(&config_map("name: once", "size: small"))
            .policy("enforcement", "Once");
        once.template(SETTINGS)
            .policy("excludedPaths", json!([".data.size"]))
    };
    named("old").enforce(&s);
    named("new").enforce(&s);
    named("old").delete(&s);
    for name in ["$ID-shop/once", "$ID-shop/settings"] {
        let passed = s.wait_until(CONFIG_MAP, name, |it| {
            !it["metadata"]["annotations"].to_string().contains("-old")
        });
        assert_eq!(
            (&passed["data"]["size"], roles(&passed)),
            (&json!("small"), vec!["Owner".into()]),
            "{name}"
        );
    }
}

#[test]
fn purge_leaves_what_the_revision_that_a_subject_holds_renders() {
    let s = Sandbox::exclusive();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "bank", &["a"]);
    let a = config("a")
        .template(SETTINGS)
        .policy("deletionPolicy", "Retain");
    a.enforce(&s);
    tenant(&s, "shop", &[]);
    s.wait_until(CONFIG_MAP, "$ID-shop/settings", |it| {
        roles(it) == ["Retained"]
    });
    let emptied = config("a").with("rollout", json!({"waves": [{"approval": true}]}));
    emptied
        .apply(&s)
        .status_when(&s, |status| status["rollout"]["waitingFor"] == "Approval");
    operator.stop();

    tenant(&s, "shop", &["a"]);
    assert_eq!(purge(&s, "$ID-shop", &[]).1, ["settings Kept"]);
}

#[test]
fn status_names_a_config_that_only_labels_a_retained_namespace() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(COMPANION).enforce(&s);
    tenant(&s, "shop", &[]);
    s.wait_until(NAMESPACE, "$ID-shop-argo", |it| roles(it) == ["Retained"]);
    let selected = json!({"metadata": {"labels": {"test": s.id(), "b": "on"}}});
    s.merge_patch(NAMESPACE, "$ID-shop-argo", selected);
    let label = "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}', labels: {audit: all} } }";
    config("b").template(label).enforce(&s);

    let arguments = [
        "status",
        "--retained",
        "--config-selector=test=$ID",
        "-n=$ID-system",
    ];
    let output = s.nsconfig(&arguments);
    let told = s.expand("$ID-shop-argo is still filled by NamespaceConfig/$ID-b\n");
    assert!(output.stdout.contains(&told), "{output:?}");
}

#[test]
fn a_renamed_config_can_drop_a_field_from_what_it_retains() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["old", "new"]);
    let keeping = |name: &str, data: &str| {
        let template =
            json!({"deletionPolicy": "Retain", "objectTemplate": config_map("name: kept", data)});
        config(name).with("templates", json!([template]))
    };
    let old = keeping("old", "a: b, c: d");
    old.enforce(&s);
    keeping("new", "a: b, c: d").enforce(&s);
    old.delete(&s);
    s.wait_until(CONFIG_MAP, "$ID-shop/kept", |it| roles(it).len() == 1);
    keeping("new", "a: b").enforce(&s);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-shop/kept")["data"],
        json!({"a": "b"})
    );
}
