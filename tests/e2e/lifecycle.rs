//! Configs, CRDs and the operator itself come and go.

use std::time::Duration;

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, consistently, eventually};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn deleting_and_creating_a_config_within_the_grace_period_changes_nothing() {
    let s = Sandbox::new();
    let mut operator = s.operator().flag("--deletion-grace", "5m").start();
    tenant(&s, "shop", &["a"]);
    let a = config("a")
        .template(SETTINGS)
        .template(CLUSTER_READER)
        .template(COMPANION);
    a.enforce(&s);
    let audit = s.audit();
    a.delete(&s);
    wait_for_a_prune(&s);
    operator.restart();
    wait_for_a_prune(&s);
    a.enforce(&s);
    let on_objects = audit
        .writes()
        .into_iter()
        .filter(|entry| entry.name == "settings" || entry.name.contains("shop"));
    assert_eq!(on_objects.collect::<Vec<_>>(), []);
}

#[test]
fn a_crash_loses_nothing_and_what_changed_meanwhile_is_caught_up() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    for name in ["stays", "leaves", "stripped"] {
        tenant(&s, name, &["a", "b"]);
    }
    config("a").template(SETTINGS).template(VIEWERS).enforce(&s);
    config("b").template(CLUSTER_READER).enforce(&s);
    operator.kill();
    config("a").template(SETTINGS).apply(&s);
    config("b").delete(&s);
    tenant(&s, "leaves", &[]);
    tenant(&s, "joins", &["a"]);
    s.merge_patch(
        CONFIG_MAP,
        "$ID-stays/settings",
        json!({"data": {"size": "drifted"}}),
    );
    s.merge_patch(
        CONFIG_MAP,
        "$ID-stripped/settings",
        json!({"metadata": {"labels": null, "annotations": null}}),
    );
    operator.restart();

    config("a").ready(&s);
    for name in ["stays", "joins", "stripped"] {
        let settings = s.get(CONFIG_MAP, &format!("$ID-{name}/settings"));
        assert_eq!(
            (&settings["data"]["size"], roles(&settings)),
            (&json!("small"), vec!["Owner".to_owned()]),
            "{name}"
        );
    }
    assert!(!s.exists(CONFIG_MAP, "$ID-leaves/settings"));
    for name in ["stays", "leaves", "stripped"] {
        assert!(!s.exists(ROLE_BINDING, &format!("$ID-{name}/viewers")));
        s.wait_gone(CLUSTER_ROLE, &format!("$ID-{name}-reader"));
    }
}

#[test]
fn removing_and_reinstalling_the_crds_deletes_nothing() {
    let s = Sandbox::exclusive();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(SETTINGS).template(CLUSTER_READER);
    a.enforce(&s);
    let audit = s.audit();
    let orphans = |operator: &nsconfig_testkit::Operator, count: f64| {
        eventually("orphans", || {
            operator.metric("nsconfig_orphaned_objects", &[]) == Some(count)
        })
    };
    let remove_crd = || {
        s.kubectl(&[
            "delete",
            "--timeout=60s",
            "crd/namespaceconfigs.redhatcop.redhat.io",
        ])
        .ok()
    };

    remove_crd();
    orphans(&operator, 2.0);
    s.plane().install_crds();
    a.enforce(&s);
    orphans(&operator, 0.0);

    operator.kill();
    remove_crd();
    s.plane().install_crds();
    operator.restart();
    orphans(&operator, 2.0);
    wait_for_a_clean_up(&s);
    assert_eq!(deletions(&s, &audit), [""; 0]);

    a.enforce(&s);
    a.delete(&s);
    s.wait_gone(CONFIG_MAP, "$ID-shop/settings");
}

#[test]
fn a_restore_with_new_uids_deletes_nothing_and_keeps_ownership() {
    let a = config("a").template(COMPANION).template(&config_map(
        "name: settings, namespace: '{{ .Name }}-argo'",
        "a: '1', b: '2'",
    ));
    let old = Sandbox::new();
    let backup: Vec<Value> = {
        let _operator = old.operator().start();
        tenant(&old, "shop", &["a"]);
        a.enforce(&old);
        let objects = [
            (NAMESPACE, "$ID-system"),
            (SECRET, "$ID-system/nsconfig-key"),
            (NAMESPACE, "$ID-shop-argo"),
            (CONFIG_MAP, "$ID-shop-argo/settings"),
        ];
        objects
            .map(|(kind, name)| old.get(kind, name))
            .into_iter()
            .chain(old.list(CONFIG_MAP, "$ID-system", "nsconfig.io/record"))
            .collect()
    };

    let s = Sandbox::exclusive();
    for mut object in backup {
        let metadata = &object["metadata"];
        object["metadata"] = json!({"name": metadata["name"], "namespace": metadata["namespace"], "labels": metadata["labels"], "annotations": metadata["annotations"]});
        (object["apiVersion"], object["kind"]) = (
            "v1".into(),
            object["kind"].as_str().unwrap_or("ConfigMap").into(),
        );
        s.create(&object.to_string());
    }
    let audit = s.audit();
    let operator = s
        .operator()
        .without("--config-selector")
        .flag("--namespace", &old.expand("$ID-system"))
        .start();
    eventually("a report", || {
        operator.metric("nsconfig_orphaned_objects", &[]) == Some(2.0)
    });
    let is_inventory = |write: &nsconfig_testkit::AuditEntry| write.name.starts_with("inventory-");
    assert!(audit.writes().iter().all(is_inventory));

    let (name, settings) = (old.expand("$ID-a"), old.expand("$ID-shop-argo/settings"));
    s.apply(&old.expand(&a.text()));
    s.wait_condition(NAMESPACE_CONFIG, &name, "Stalled");
    s.namespace(&old.expand("$ID-shop"), &[("test", old.id()), ("a", "on")]);
    s.wait_ready(NAMESPACE_CONFIG, &name);
    s.apply(&old.expand(&a.text().replace(", b: '2'", "")));
    s.wait_until(CONFIG_MAP, &settings, |object| {
        object["data"] == json!({"a": "1"}) && roles(object) == ["Owner"]
    });
    assert_eq!(deletions(&s, &audit), [""; 0]);
    s.delete(NAMESPACE_CONFIG, &name);
    s.wait_gone(CONFIG_MAP, &settings);
}

#[test]
fn only_a_configs_status_is_written_and_at_most_once_a_second() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let audit = s.audit();
    let a = config("a").template(SETTINGS);
    let mut applied = s.apply(&a.text());
    for index in 0..12 {
        tenant(&s, &format!("n{index}"), &["a"]);
        s.wait_for(CONFIG_MAP, &format!("$ID-n{index}/settings"));
        std::thread::sleep(Duration::from_millis(200));
    }
    a.status_when(&s, |status| status["objects"]["ready"] == 12);

    let mut stored = s.get(NAMESPACE_CONFIG, "$ID-a");
    for config in [&mut applied, &mut stored] {
        (
            config["status"],
            config["metadata"]["managedFields"],
            config["metadata"]["resourceVersion"],
        ) = Default::default();
    }
    assert_eq!(stored, applied);
    let writes: Vec<_> = audit
        .writes()
        .into_iter()
        .filter(|entry| entry.resource == "namespaceconfigs")
        .collect();
    assert!(
        writes.len() > 1 && writes.iter().all(|entry| entry.subresource == "status"),
        "{writes:?}"
    );
    assert!(
        writes
            .windows(2)
            .all(|pair| pair[1].time >= pair[0].time + Duration::from_secs(1)),
        "{writes:?}"
    );
}

#[test]
fn an_idle_operator_is_quiet_and_a_restart_writes_nothing() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    s.create(&config_map(
        "name: settings, namespace: $ID-shop",
        "size: huge",
    ));
    // The server stores each of these in another form than it is written in.
    let limits = "{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, max: {cpu: 1000m, memory: 1024Mi} }]} }";
    let open_selector = "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: open}\nspec:\n  podSelector:\n  ingress: []";
    let service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]} }";
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: b, empty: ''} }";
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: s}]}";
    let lookup = config_map(
        "name: copy",
        r#"a: '{{ (lookup "v1" "ServiceAccount" "$ID-system" "operator").metadata.name }}'"#,
    );
    let templates = [
        SETTINGS,
        DENY_ALL,
        VIEWERS,
        COMPANION,
        CLAIM,
        &quota(4),
        limits,
        open_selector,
        service,
        secret,
        account,
        &lookup,
    ];
    templates
        .iter()
        .fold(config("a"), |a, template| a.template(template))
        .enforce(&s);
    eventually("the Event", || {
        s.list(EVENT, "default", "")
            .iter()
            .any(|event| event["involvedObject"]["name"] == s.expand("$ID-a"))
    });

    let (audit, logs) = (s.audit(), operator.logs());
    consistently(Duration::from_secs(4), || {
        audit
            .entries()
            .into_iter()
            .find(|entry| entry.verb != "watch")
            .map_or(Ok(()), |entry| Err(format!("{entry:?}")))
    });
    assert_eq!(operator.logs(), logs);

    operator.restart();
    eventually("the config to be seen", || {
        operator.metric("nsconfig_config_ready", &[]) == Some(1.0)
    });
    consistently(Duration::from_secs(2), || {
        audit
            .writes()
            .first()
            .map_or(Ok(()), |entry| Err(format!("{entry:?}")))
    });
    let read_singly = audit.entries().into_iter().filter(|entry| {
        entry.verb == "get"
            && !entry.name.is_empty()
            && entry.resource != "serviceaccounts"
            && entry.name != "open"
    });
    assert_eq!(read_singly.collect::<Vec<_>>(), []);
}

#[test]
fn an_edit_of_one_template_writes_only_its_objects() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a")
        .template(DENY_ALL)
        .template(VIEWERS)
        .template(&quota(4))
        .enforce(&s);
    let audit = s.audit();
    config("a")
        .template(DENY_ALL)
        .template(VIEWERS)
        .template(&quota(8))
        .enforce(&s);
    let requests: Vec<_> = audit
        .entries()
        .into_iter()
        .filter(|entry| entry.namespace == s.expand("$ID-shop"))
        .map(|entry| (entry.verb, entry.name))
        .collect();
    assert_eq!(requests, [("patch".to_owned(), "quota".to_owned())]);
}

#[test]
fn a_config_that_the_incumbent_still_holds_is_left_alone() {
    let s = Sandbox::new();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(SETTINGS);
    a.apply(&s);
    s.merge_patch(
        NAMESPACE_CONFIG,
        "$ID-a",
        json!({"metadata": {"finalizers": ["namespaceconfig-controller"]}}),
    );
    let _operator = s.operator().start();
    assert!(a.stalled(&s, "NeedsAdoption").contains("nsconfig adopt"));
    assert!(!s.exists(CONFIG_MAP, "$ID-shop/settings"));
    s.merge_patch(
        NAMESPACE_CONFIG,
        "$ID-a",
        json!({"metadata": {"finalizers": null}}),
    );
    s.wait_for(CONFIG_MAP, "$ID-shop/settings");
}

#[test]
fn a_sync_period_reads_every_object_again() {
    let s = Sandbox::new();
    let _operator = s.operator().env("SYNC_PERIOD_SECONDS", "1").start();
    tenant(&s, "shop", &["a"]);
    config("a").template(SETTINGS).enforce(&s);
    let audit = s.audit();
    eventually("two reads", || {
        audit
            .entries()
            .iter()
            .filter(|entry| entry.verb == "get" && entry.name == "settings")
            .count()
            >= 2
    });
    assert!(audit.writes().iter().all(|entry| entry.name != "settings"));
}

#[test]
fn an_object_that_is_restored_before_its_key_is_owned_again_once_the_key_is_back() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(VIEWERS);
    a.enforce(&s);
    operator.stop();
    let key = s.get(SECRET, "$ID-system/nsconfig-key");
    let binding = s.get(ROLE_BINDING, "$ID-shop/viewers");
    for (kind, label) in [
        (SECRET, "nsconfig.io/key"),
        (SECRET, "nsconfig.io/state"),
        (CONFIG_MAP, "nsconfig.io/record"),
    ] {
        for own in s.list(kind, "$ID-system", label) {
            s.delete(
                kind,
                &format!("$ID-system/{}", own["metadata"]["name"].as_str().unwrap()),
            );
        }
    }
    s.delete(ROLE_BINDING, "$ID-shop/viewers");
    tenant(&s, "shop", &[]);
    operator.restart();
    let restore = |mut object: Value, name: &str| {
        let old = object["metadata"].take();
        object["metadata"] = json!({"name": name, "namespace": old["namespace"], "labels": old["labels"], "annotations": old["annotations"]});
        s.create(&object.to_string());
    };
    restore(binding, "viewers");
    tenant(&s, "shop", &["a"]);
    s.wait_until(ROLE_BINDING, "$ID-shop/viewers", |it| {
        roles(it) == ["Merged"]
    });
    restore(key, "nsconfig-key-restored");
    s.wait_until(ROLE_BINDING, "$ID-shop/viewers", |it| {
        roles(it) == ["Owner"]
    });
    tenant(&s, "shop", &[]);
    s.wait_gone(ROLE_BINDING, "$ID-shop/viewers");
}
