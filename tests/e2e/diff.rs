//! `nsconfig diff`: what it predicts is what the operator then does.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Output, Sandbox, eventually};
use serde_json::{Value, json};

use crate::support::*;

const KINDS: [Kind; 6] = [
    NAMESPACE,
    CONFIG_MAP,
    RESOURCE_QUOTA,
    ROLE_BINDING,
    NETWORK_POLICY,
    SECRET,
];

pub fn diff(s: &Sandbox, configs: &[&Config], flags: &[&str]) -> Output {
    let texts = configs
        .iter()
        .map(|config| (*config).clone().labelled("test", "$ID").text());
    let files: &[&str] = if configs.is_empty() {
        &[]
    } else {
        &["-f", "-"]
    };
    let arguments = [&["diff", "--config-selector=test=$ID"], files, flags].concat();
    (s.account()).nsconfig_with_input(&arguments, &Vec::from_iter(texts).join("\n"))
}

#[track_caller]
pub fn report(s: &Sandbox, configs: &[&Config], flags: &[&str], code: i32) -> Value {
    let output = diff(s, configs, &[flags, &["-ojson"]].concat());
    assert_eq!(output.code, Some(code), "{output:?}");
    serde_json::from_str(&output.stdout.replace(s.id(), "$ID")).unwrap()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn label(kind: &Value, namespace: &Value, name: &Value) -> String {
    let [kind, namespace, name] = [kind, namespace, name].map(|v| v.as_str().unwrap_or_default());
    format!("{kind} {namespace}/{name}")
}

pub fn predicted(report: &Value) -> BTreeMap<String, String> {
    let groups = items(&report["changes"]);
    let objects =
        groups.flat_map(|group| items(&group["objects"]).map(move |object| (group, object)));
    let entry = |(group, o): (&Value, &Value)| {
        let action = group["action"]
            .as_str()
            .unwrap()
            .replace("withdraw", "change");
        (label(&o["kind"], &o["namespace"], &o["name"]), action)
    };
    objects.map(entry).collect()
}

/// Every object of the tenants.
/// The quota controller writes each quota's status in its own time.
fn without_controllers_changes(mut object: Value) -> Value {
    if object.pointer("/spec/hard").is_some() {
        object["status"].take();
        object["metadata"]["resourceVersion"].take();
        object["metadata"]["managedFields"].take();
    }
    object
}

fn snapshot(s: &Sandbox) -> BTreeMap<String, Value> {
    let mut objects = BTreeMap::new();
    for kind in KINDS {
        for object in s.list(kind, "", "") {
            let metadata = &object["metadata"];
            let name = label(&json!(kind.1), &metadata["namespace"], &metadata["name"]);
            let name = name.replace(s.id(), "$ID");
            if name.contains("$ID-")
                && !name.contains("$ID-system")
                && !name.ends_with("/kube-root-ca.crt")
            {
                objects.insert(name, without_controllers_changes(object));
            }
        }
    }
    objects
}

fn done(
    before: &BTreeMap<String, Value>,
    after: &BTreeMap<String, Value>,
) -> BTreeMap<String, String> {
    let names = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let deeds = names.into_iter().filter_map(|name| {
        let deed = match (before.get(name), after.get(name)) {
            (None, _) => "create",
            (_, None) => "delete",
            (Some(old), Some(new)) if old == new => return None,
            (Some(old), Some(new)) if uid(old) != uid(new) => "recreate",
            (_, Some(new)) if roles(new) == ["Retained"] => "retain",
            _ => "change",
        };
        Some((name.clone(), deed.to_owned()))
    });
    deeds.collect()
}

#[track_caller]
pub fn assert_comes_true(s: &Sandbox, report: &Value, act: impl FnOnce()) {
    let before = snapshot(s);
    act();
    eventually("the prediction to come true", || {
        let (predicted, done) = (predicted(report), done(&before, &snapshot(s)));
        (predicted == done)
            .then_some(())
            .ok_or(format!("predicted {predicted:#?}, done {done:#?}"))
    });
}

#[test]
fn what_it_predicts_is_what_the_operator_then_does() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    let in_companion = DENY_ALL.replace("deny-all}", "deny-all, namespace: '{{ .Name }}-argo'}");
    let companion = COMPANION.replace("-argo'", "-argo', labels: {test: $ID, filler: 'on'}");
    let base = |name: &str| {
        let selector = json!({"matchLabels": {"test": "$ID", name: "on"}});
        let theirs = config_map("name: theirs", "size: small");
        (config("main")
            .with("labelSelector", selector)
            .template(&companion))
        .template(&in_companion)
        .template(&theirs)
    };
    for (name, labels) in [
        ("stays", &["old", "new"][..]),
        ("lost", &["old"]),
        ("gained", &["new"]),
    ] {
        tenant(&s, name, labels);
        s.create(&config_map(
            &format!("name: theirs, namespace: $ID-{name}"),
            "size: large, own: x",
        ));
    }
    let filler = config("filler");
    filler
        .clone()
        .template(&config_map("name: filling", ""))
        .enforce(&s);
    let old = base("old")
        .template(&quota(4))
        .template(VIEWERS)
        .template(SETTINGS);
    old.enforce(&s);
    for name in ["stays", "lost"] {
        s.wait_for(CONFIG_MAP, &format!("$ID-{name}-argo/filling"));
    }
    assert_eq!(report(&s, &[&old], &[], 0)["changes"], json!([]));

    operator.stop();
    let new =
        (base("new").template(&quota(8))).template(&VIEWERS.replace("name: view}", "name: edit}"));
    let (audit, before) = (s.audit(), snapshot(&s));
    let edit = report(&s, &[&new], &[], 1);
    assert_eq!((audit.writes(), snapshot(&s)), (Vec::new(), before));
    let moves = items(&edit["configs"]).map(|config| json!([config["gained"], config["lost"]]));
    assert_eq!(
        Value::from_iter(moves),
        json!([[["$ID-gained-argo"], []], [["$ID-gained"], ["$ID-lost"]]])
    );
    assert_eq!(
        edit["summary"],
        json!({"deleted": 4, "recreated": 1, "retained": 2, "withdrawn": 1, "changed": 2, "created": 5, "refused": 0, "failed": 0})
    );
    let fields_of = |action: &str, kind: &str| {
        let mut groups = items(&edit["changes"]);
        let group = groups.find(|g| g["action"] == action && g["objects"][0]["kind"] == kind);
        group.unwrap()["fields"].clone()
    };
    assert_eq!(
        fields_of("change", "ResourceQuota"),
        json!([{"path": ".spec.hard.pods", "before": "4", "after": "8"}])
    );
    assert_eq!(
        fields_of("withdraw", "ConfigMap"),
        json!([{"path": ".data.size", "before": "small", "after": "large"}])
    );
    assert_comes_true(&s, &edit, || {
        new.apply(&s);
        operator.restart();
        new.ready(&s);
    });
    report(&s, &[&new], &[], 0);

    let deletion = report(&s, &[], &["--delete", "$ID-main"], 1);
    assert_eq!(deletion["summary"]["deleted"], 4);
    assert_comes_true(&s, &deletion, || new.delete(&s));
}

#[test]
fn one_change_in_many_namespaces_prints_once_and_takes_few_requests() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    (0..40).for_each(|index| drop(tenant(&s, &format!("n{index:02}"), &["fleet"])));
    let fleet = |size: &str| {
        let data = format!("size: '{{{{ .Name }}}}-{size}'");
        config("fleet").template(&config_map("name: settings", &data))
    };
    fleet("small").enforce(&s);
    operator.stop();

    let audit = s.audit();
    let output = diff(&s, &[&fleet("large")], &["--sample", "20"]);
    let text = output.stdout.replace(s.id(), "$ID");
    assert_eq!(output.code, Some(1), "{output:?}");
    assert!(
        text.contains("~ change ConfigMap $ID-n00/settings and 39 more"),
        "{text}"
    );
    assert_eq!(
        Vec::from_iter(text.lines().filter(|line| line.starts_with('+'))),
        ["+   .data.size: \"$ID-n00-large\""]
    );
    let requests = audit.entries();
    assert_eq!(
        requests.iter().filter(|request| request.dry_run).count(),
        20
    );
    assert!(
        !requests
            .iter()
            .any(|r| r.verb == "get" && r.resource == "configmaps")
    );

    let emptied = config("fleet").with("pruneLimit", 39);
    let markdown = diff(&s, &[&emptied], &["-o", "markdown"]).stdout;
    assert!(
        markdown.contains("**40**") && markdown.contains("held by pruneLimit 39"),
        "{markdown}"
    );
    assert_eq!(
        report(&s, &[&emptied.with("pruneLimit", 40)], &[], 1)["warnings"],
        json!([])
    );
    assert!(s.exists(CONFIG_MAP, "$ID-n00/settings"));
}

#[test]
fn no_value_of_a_secret_is_shown() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["copy"]);
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: source, namespace: $ID-shop}, stringData: {pin: hunter2}}");
    let copy = config_map(
        "name: copy",
        r#"pin: '{{ (lookup "v1" "Secret" .Name "source").data.pin | b64dec }}'"#,
    );
    let secret =
        |pin: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: made}}, {pin} }}");
    let old = config("copy")
        .template(&copy)
        .template(&secret("stringData: {pin: swordfish}"));
    let creation = diff(&s, &[&old], &[]);
    old.enforce(&s);
    let plain = config("copy").template(&config_map("name: copy", "pin: none"));
    let edited = plain.clone().template(&secret("stringData: {pin: marlin}"));
    let rejected = plain.template(&secret("data: {pin: 47114711}"));
    let mut outputs = vec![creation];
    for format in ["text", "json", "markdown"] {
        outputs.extend([&edited, &rejected].map(|config| diff(&s, &[config], &["-o", format])));
    }
    for Output { stdout, stderr, .. } in outputs {
        assert!(stdout.contains(".data.pin"), "{stdout}{stderr}");
        for value in [
            "hunter2",
            "aHVudGVy",
            "swordfish",
            "c3dvcmRm",
            "marlin",
            "bWFybGlu",
            "47114711",
        ] {
            assert!(
                !stdout.contains(value) && !stderr.contains(value),
                "{value} in {stdout}{stderr}"
            );
        }
    }
}

#[test]
fn refusals_differ_and_failures_are_errors() {
    let s = Sandbox::new();
    tenant(&s, "shop", &["bad"]);
    s.namespace("$ID-shop-argo", &[]);
    let reason = |template: &str, code| {
        let report = report(&s, &[&config("bad").template(template)], &[], code);
        assert_eq!(report["changes"], json!([]));
        report["failures"][0]["reason"].clone()
    };
    assert_eq!(reason(COMPANION, 1), "Conflict");
    assert_eq!(reason(&SETTINGS.replace(" data:", " date:"), 2), "Rejected");
    assert_eq!(
        reason(&config_map("name: a", "a: '{{ .Labels.absent }}'"), 2),
        "RenderFailed"
    );
    let misspelt = diff(&s, &[&config("bad").with("matchLabels", json!({}))], &[]);
    assert!(
        misspelt.code == Some(2) && misspelt.stderr.contains("matchLabels"),
        "{misspelt:?}"
    );
    assert_eq!(diff(&s, &[], &["--delete", "$ID-absent"]).code, Some(2));
}

#[test]
fn a_reader_gets_the_diff_and_is_told_that_it_is_not_validated() {
    let s = Sandbox::new().restricted();
    tenant(&s, "shop", &["quota"]);
    s.apply("
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID-read}, rules: [{apiGroups: ['', redhatcop.redhat.io], resources: [namespaces, resourcequotas, namespaceconfigs, groupconfigs, userconfigs], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $ID-read}, roleRef: {kind: ClusterRole, name: $ID-read}, subjects: [{kind: ServiceAccount, name: operator, namespace: $ID-system}]}");
    let quotas = config("quota").template(&quota(4));
    eventually("the grant", || diff(&s, &[&quotas], &[]).code == Some(1));
    let report = report(&s, &[&quotas], &[], 1);
    assert_eq!(
        (
            &report["summary"]["created"],
            &report["changes"][0]["dryRuns"]
        ),
        (&json!(1), &json!(0))
    );
    assert!(
        report["warnings"][0]
            .as_str()
            .unwrap()
            .contains("cannot patch"),
        "{report}"
    );
}

#[test]
fn render_takes_subjects_and_lookups_from_the_cluster_that_is_named() {
    let s = Sandbox::new();
    tenant(&s, "shop", &["copy"]);
    s.create(&config_map(
        "name: source, namespace: $ID-shop",
        "size: large",
    ));
    let copy = config_map(
        "name: copy",
        r#"size: '{{ (lookup "v1" "ConfigMap" .Name "source").data.size }}'"#,
    );
    let render = |context: &str| {
        let kubeconfig = s.account().kubeconfig().to_str().unwrap();
        let arguments = [
            "render",
            "-f-",
            "-ojson",
            "--from-cluster",
            "--kubeconfig",
            kubeconfig,
            "--context",
            context,
        ];
        s.nsconfig_with_input(&arguments, &config("copy").template(&copy).text())
    };
    let audit = s.audit();
    let list: Value = serde_json::from_str(&render("test").ok().replace(s.id(), "$ID")).unwrap();
    assert_eq!(
        list["items"],
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "copy", "namespace": "$ID-shop"}, "data": {"size": "large"}}])
    );
    assert!(
        audit
            .entries()
            .iter()
            .any(|request| request.name == "source")
    );
    assert!(render("absent").err().contains("absent"));
}

#[test]
fn a_bundle_is_followed_into_its_own_namespace_kind_and_lookups() {
    let s = Sandbox::new();
    let read =
        r#"size: '{{ dig "data" "size" "none" (lookup "v1" "ConfigMap" .Name "settings") }}'"#;
    let bundle = (config("bundle").with("labelSelector", Value::Null))
        .with(
            "targetNamespace",
            json!({"name": "$ID-tools", "create": true}),
        )
        .template(&open_crd("Widget", &["v1"]))
        .template("{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: a}}")
        .template(&config_map("name: copy", read))
        .template(SETTINGS);
    let report = report(&s, &[&bundle], &[], 1);
    assert_eq!(report["summary"]["created"], 5);
    let copy = items(&report["changes"]).find(|group| group["objects"][0]["name"] == "copy");
    assert_eq!(
        copy.unwrap()["fields"],
        json!([{"path": ".data.size", "after": "small"}])
    );
}

#[test]
fn beside_a_running_operator_it_says_the_same() {
    let s = Sandbox::new();
    let mut operator = s.operator().arg("--leader-elect").start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "bank", &["a", "rich"]);
    let base = || config("a").template(DENY_ALL).template(COMPANION);
    base().template(SETTINGS).template(&quota(1)).enforce(&s);
    let narrowed = json!({"matchLabels": {"test": "$ID", "rich": "on"}});
    let edits = [
        base().template(SETTINGS).template(&quota(2)),
        base().template(&quota(1)).template(VIEWERS),
        base().template(SETTINGS).with("labelSelector", narrowed),
    ];
    let reports = Vec::from_iter(edits.iter().map(|edit| report(&s, &[edit], &[], 1)));
    operator.stop();
    for (edit, brief) in edits.iter().zip(reports) {
        assert_eq!(report(&s, &[edit], &[], 1), brief);
    }
}

#[test]
fn what_is_only_in_the_base_counts_as_deleted() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    for name in ["shop", "infra"] {
        tenant(&s, name, &["a", "b"]);
    }
    s.create(&config_map("name: source, namespace: $ID-infra", "k: v"));
    let copy = format!(
        r#"{{{{ if lookup "v1" "ConfigMap" "$ID-infra" "source" }}}}{SETTINGS}{{{{ end }}}}"#
    );
    let (a, b) = (config("a").template(&copy), config("b").template(&quota(1)));
    a.enforce(&s);
    b.enforce(&s);
    let base = tempfile::NamedTempFile::new().unwrap();
    let source = config_map("name: source, namespace: $ID-infra", "k: v");
    std::fs::write(
        &base,
        s.expand(&[a.text(), b.text(), source].join("\n---\n")),
    )
    .unwrap();
    let report = report(&s, &[&a], &["--base", base.path().to_str().unwrap()], 1);
    assert_eq!(report["summary"]["deleted"], 4, "{report:#}");

    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: $ID-infra}}";
    std::fs::write(&base, s.expand(namespace)).unwrap();
    let report = self::report(&s, &[&a], &["--base", base.path().to_str().unwrap()], 1);
    // The two in it, and the copy of its source in the other.
    assert_eq!(report["summary"]["deleted"], 3, "{report:#}");
}

#[test]
fn a_file_gets_the_servers_defaults_and_loses_what_a_config_enforces() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let protocol = r#"{{ range (lookup "v1" "Service" .Name "").items }}{{ (index .spec.ports 0).protocol }}{{ end }}"#;
    let a = config("a")
        .template(SETTINGS)
        .template(&config_map("name: ports", &format!("all: '{protocol}'")));
    a.enforce(&s);
    let service = "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $ID-shop}, spec: {ports: [{port: 80}]} }";
    let settings = config_map("name: settings, namespace: $ID-shop", "size: theirs");
    let arguments = ["diff", "--config-selector=test=$ID", "-n$ID-system", "-f-"];
    let files = [a.labelled("test", "$ID").text(), service.into(), settings].join("\n---\n");
    let output = s.nsconfig_with_input(&arguments, &files);
    assert_eq!(output.code, Some(1), "{output:?}");
    assert!(
        output.stdout.contains("TCP") && output.stdout.contains("theirs"),
        "{output:?}"
    );
}

#[test]
fn an_object_whose_file_goes_is_made_by_the_config_that_renders_it() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a", "b"]);
    let binding = VIEWERS
        .replace("{name: viewers}", "{name: viewers, namespace: $ID-shop}")
        .replace("{{ .Name }}", "all");
    let settings = config_map("name: settings, namespace: $ID-shop", "own: value");
    s.create(&binding);
    s.create(&settings);
    config("b").template(SETTINGS).enforce(&s);
    let base = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&base, s.expand(&[binding, settings].join("\n---\n"))).unwrap();
    let a = config("a").template(&VIEWERS.replace("name: view}", "name: edit}"));
    let report = report(&s, &[&a], &["--base", base.path().to_str().unwrap()], 1);
    assert_eq!(report["summary"]["created"], 2, "{report:#}");
    assert!(report["changes"].to_string().contains("edit"));
}

#[test]
fn a_crd_that_is_only_in_the_base_takes_its_objects_and_stalls_their_config() {
    let s = Sandbox::new();
    let crd = open_crd("Widget", &["v1"]);
    s.apply(&crd);
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a")
        .template("{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: w} }");
    a.enforce(&s);
    let base = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&base, s.expand(&crd)).unwrap();
    let report = report(&s, &[&a], &["--base", base.path().to_str().unwrap()], 2);
    assert_eq!(report["summary"]["deleted"], 1, "{report:#}");
    assert!(report["errors"].to_string().contains("would stall"));
}

#[test]
fn a_previewer_who_reads_no_secrets_fails_only_where_the_change_touches_them() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: source, namespace: $ID-shop}, stringData: {k: v}}");
    let copy = |key: &str| {
        format!(
            r#"{{apiVersion: v1, kind: Secret, metadata: {{name: copy}}, data: {{ {key}: '{{{{ (lookup "v1" "Secret" .Name "source").data.k }}}}' }} }}"#
        )
    };
    let with = |pods: u32, secret: &str, key: &str| {
        let config = config("a")
            .template(&quota(pods))
            .template(&copy(key))
            .labelled("test", "$ID");
        match secret {
            "" => config,
            _ => config.template(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: own}}, stringData: {{k: {secret}}} }}")),
        }
    };
    with(1, "old", "k").enforce(&s);
    let unrelated = json!({"subject": {"apiVersion": "v1", "kind": "Service"}, "labelSelector": {"matchLabels": {"test": "$ID"}}});
    let metadata = json!({"name": "$ID-services", "labels": {"test": "$ID"}});
    let unrelated = json!({"apiVersion": "nsconfig.io/v1alpha1", "kind": "ResourceConfig", "metadata": metadata, "spec": unrelated});
    s.create(&unrelated.to_string());
    let roles = s.nsconfig_with_input(
        &["rbac", "-f-", "-n$ID-system", "--previewer=$ID-system/ci"],
        &with(1, "old", "k").text(),
    );
    s.create(&roles.ok());
    s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: ci, namespace: $ID-system}}");
    let previewer = s.as_service_account("$ID-system", "ci");
    let run = |edit: Config| {
        let arguments = ["diff", "--config-selector=test=$ID", "-n$ID-system", "-f-"];
        previewer.nsconfig_with_input(&arguments, &format!("{}\n---\n{unrelated}", edit.text()))
    };
    eventually("the role to count", || {
        run(with(1, "old", "k")).code == Some(0)
    });
    let output = run(with(2, "old", "k"));
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_eq!(
        output.stderr.matches("not compared").count(),
        1,
        "{output:?}"
    );
    let explained = previewer
        .nsconfig(&[
            "explain",
            "$ID-shop",
            "--config-selector=test=$ID",
            "-n$ID-system",
        ])
        .ok();
    assert!(
        explained.contains("you may not read Secret objects"),
        "{explained}"
    );
    for touching in [
        with(1, "new", "k"),
        with(1, "", "k"),
        with(1, "old", "other"),
        config("a")
            .template(&quota(1))
            .template(
                "{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {k: old} }",
            )
            .labelled("test", "$ID"),
    ] {
        let output = run(touching);
        assert_eq!(output.code, Some(2), "{output:?}");
    }
    let without_quota = config("a").template(&copy("k")).labelled("test", "$ID");
    let own = "{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {k: old} }";
    let output = run(without_quota.template(own));
    assert_eq!(output.code, Some(1), "{output:?}");
    assert!(output.stdout.contains("DELETE ResourceQuota"), "{output:?}");
    let labelled = "{apiVersion: v1, kind: Namespace, metadata: {name: $ID-shop, labels: {test: $ID, a: 'on', note: new} } }";
    let arguments = ["diff", "--config-selector=test=$ID", "-n$ID-system", "-f-"];
    let output = previewer.nsconfig_with_input(&arguments, labelled);
    assert_ne!(output.code, Some(2), "{output:?}");
    let source = "{apiVersion: v1, kind: Secret, metadata: {name: source, namespace: $ID-shop}, stringData: {k: new}}";
    let output = previewer.nsconfig_with_input(&arguments, source);
    assert_eq!(output.code, Some(2), "{output:?}");

    // Only the stored revisions could tell a revert, which waits for no wave.
    let gated =
        |pods| with(pods, "old", "k").with("rollout", json!({"waves": [{"approval": true}]}));
    gated(2)
        .apply(&s)
        .status_when(&s, |it| it["rollout"]["waitingFor"] == "Approval");
    let output = run(gated(3));
    assert!(
        output.stdout.contains("change ResourceQuota") && !output.stdout.contains("wave"),
        "{output:?}"
    );
    assert!(
        output
            .stderr
            .contains("which wave brings what is not compared"),
        "{output:?}"
    );
}

#[test]
fn it_shows_the_deletion_of_an_object_whose_marks_were_stripped() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(SETTINGS).enforce(&s);
    operator.stop();
    let stripped = json!({"metadata": {"labels": null, "annotations": null}});
    s.merge_patch(CONFIG_MAP, "$ID-shop/settings", stripped);
    assert_eq!(report(&s, &[&config("a")], &[], 1)["summary"]["deleted"], 1);
}

#[test]
fn an_orphaned_config_hides_no_deletion() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "bank", &["b"]);
    let a = config("a").template(SETTINGS);
    a.enforce(&s);
    config("b").template(SETTINGS).enforce(&s);
    let a = a.with("suspend", true).labelled("test", "$ID");
    a.apply(&s).status_when(&s, |_| true);
    a.delete(&s);
    assert_eq!(report(&s, &[&config("b")], &[], 1)["summary"]["deleted"], 1);
}
