//! A brief absence changes nothing, one slip cannot empty the fleet, and unknown is not unwanted.

use std::time::Duration;

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Propagation, Sandbox, consistently, eventually};
use serde_json::{Value, json};

use crate::support::*;

const APPROVAL: &str = "nsconfig.io/approve-prune";
const PERSISTENT: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: database}}";

fn tenants(s: &Sandbox, count: u32, configs: &[&str]) {
    for number in 0..count {
        tenant(s, &format!("n{number}"), configs);
    }
}

fn record_of(s: &Sandbox, config: &Config) -> (String, Value) {
    let is_its = |map: &Value| {
        map["metadata"]["name"]
            .as_str()
            .unwrap()
            .contains(&s.expand(&config.name))
    };
    let map = s
        .list(CONFIG_MAP, "$ID-system", "nsconfig.io/record")
        .into_iter()
        .find(is_its)
        .unwrap();
    let record = serde_json::from_str(map["data"]["record.json"].as_str().unwrap()).unwrap();
    (
        format!("$ID-system/{}", map["metadata"]["name"].as_str().unwrap()),
        record,
    )
}

fn approve(s: &Sandbox, config: &Config) {
    let (name, token) = eventually("a hold on record", || {
        let (name, record) = record_of(s, config);
        record["hold"]["token"]
            .as_str()
            .map(|token| (name, token.to_owned()))
    });
    s.merge_patch(
        CONFIG_MAP,
        &name,
        json!({"metadata": {"annotations": {APPROVAL: token}}}),
    );
}

fn owned_by(owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": uid(owner)});
    json!({"metadata": {"ownerReferences": [reference]}})
}

#[test]
fn by_default_a_lost_match_waits_and_says_until_when() {
    let s = Sandbox::new();
    let _operator = s.operator().without("--deletion-grace").start();
    tenant(&s, "shop", &["a"]);
    let label = "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}', labels: {level: strict}}}";
    let a = config("a").template(SETTINGS).template(label);
    a.enforce(&s);
    let audit = s.audit();
    tenant(&s, "shop", &[]);
    a.status_when(&s, |status| status["objects"]["pending"] == 2);
    eventually("an Event that says when", || {
        let mut events = s.list(EVENT, "$ID-shop", "").into_iter();
        events.any(|event| {
            event["reason"] == "DeletionPending"
                && event["message"].as_str().unwrap().contains(" at 20")
        })
    });
    wait_for_a_prune(&s);
    tenant(&s, "shop", &["a"]);
    a.ready(&s);
    let shop = s.expand("$ID-shop");
    let touched = |entry: &&nsconfig_testkit::AuditEntry| {
        entry.resource != "events" && (entry.namespace == shop || entry.name == shop)
    };
    assert_eq!(audit.writes().iter().filter(touched).count(), 0);
}

#[test]
fn a_template_that_moves_to_another_config_in_two_steps_leaves_no_gap() {
    let s = Sandbox::new();
    let _operator = s.operator().flag("--deletion-grace", "5m").start();
    tenant(&s, "shop", &["a", "b"]);
    config("a")
        .template(SETTINGS)
        .template(DENY_ALL)
        .enforce(&s);
    let policy = s.get(NETWORK_POLICY, "$ID-shop/deny-all");
    let a = config("a").template(SETTINGS);
    a.apply(&s)
        .status_when(&s, |status| status["objects"]["pending"] == 1);
    config("b").template(DENY_ALL).enforce(&s);
    a.ready(&s);
    let moved = s.get(NETWORK_POLICY, "$ID-shop/deny-all");
    assert_eq!(
        (uid(&moved), roles(&moved)),
        (uid(&policy), vec!["Owner".to_owned()])
    );
}

#[test]
fn a_slip_that_would_empty_the_fleet_is_held_across_a_restart_until_it_is_approved() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenants(&s, 12, &["a"]);
    let a = config("a").template(SETTINGS);
    a.enforce(&s);
    let audit = s.audit();
    let slip = a.with(
        "labelSelector",
        json!({"matchLabels": {"test": "$ID", "a": "no"}}),
    );
    assert!(
        slip.apply(&s)
            .stalled(&s, "PruneLimitExceeded")
            .contains("12 deletions are held because most")
    );
    operator.restart();
    eventually("the metric", || {
        operator.metric("nsconfig_held_deletions", &[("config", &s.expand("$ID-a"))]) == Some(12.0)
    });
    assert_nothing_deleted(&s, &audit);
    approve(&s, &slip);
    slip.ready(&s);
    assert_eq!(deletions(&s, &audit).len(), 12);
}

#[test]
fn an_object_outlives_a_rename_that_the_server_refuses_until_that_is_approved() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(DENY_ALL).enforce(&s);
    let audit = s.audit();
    let renamed = config("a").template(&DENY_ALL.replace("deny-all", "deny_all"));
    renamed.apply(&s).status_when(&s, |status| {
        status["failures"].to_string().contains("likely successor")
    });
    assert_nothing_deleted(&s, &audit);
    approve(&s, &renamed);
    s.wait_gone(NETWORK_POLICY, "$ID-shop/deny-all");
}

#[test]
fn an_owner_of_a_volume_claim_stays_unless_its_template_says_delete() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    for (name, policy) in [("a", Value::Null), ("b", json!("Delete"))] {
        tenant(&s, name, &[name]);
        config(name)
            .template(PERSISTENT)
            .policy("deletionPolicy", policy)
            .enforce(&s);
        let at = |text: &str| {
            text.replace(
                "metadata: {",
                &format!("metadata: {{namespace: $ID-{name}, "),
            )
        };
        s.apply(&at(SETTINGS));
        s.apply(&at(CLAIM));
        let owner = s.get(CONFIG_MAP, &format!("$ID-{name}/database"));
        let between = s.merge_patch(
            CONFIG_MAP,
            &format!("$ID-{name}/settings"),
            owned_by(&owner),
        );
        s.merge_patch(
            PERSISTENT_VOLUME_CLAIM,
            &format!("$ID-{name}/data"),
            owned_by(&between),
        );
        tenant(&s, name, &[]);
    }
    s.wait_gone(CONFIG_MAP, "$ID-b/database");
    s.wait_until(CONFIG_MAP, "$ID-a/database", |object| {
        roles(object) == ["Retained"]
    });
}

#[test]
fn where_claims_may_not_be_listed_a_possible_owner_stays_and_status_says_so() {
    let s = restricted_sandbox();
    grant(
        &s,
        "operator",
        "$ID-services",
        None,
        json!([rule("", &["services"], MANAGE)]),
    );
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(
        "{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {ports: [{port: 1}]}}",
    );
    a.enforce(&s);
    tenant(&s, "shop", &[]);
    assert!(
        a.stalled(&s, "DeletionDeferred")
            .contains("persistentvolumeclaims")
    );
    grant(
        &s,
        "operator",
        "$ID-claims",
        None,
        json!([rule("", &["persistentvolumeclaims"], &["list"])]),
    );
    s.wait_gone(("v1", "Service"), "$ID-shop/db");
}

#[test]
fn how_a_config_went_while_the_operator_was_down_is_replayed() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["plain", "orphaned", "suspended"]);
    let [plain, orphaned, suspended] = ["plain", "orphaned", "suspended"]
        .map(|name| config(name).template(&config_map(&format!("name: {name}"), "")));
    for config in [&plain, &orphaned, &suspended] {
        config.enforce(&s);
    }
    operator.kill();
    plain.delete(&s);
    suspended.with("suspend", true).apply(&s).delete(&s);
    s.delete_with(NAMESPACE_CONFIG, &orphaned.name, Propagation::Orphan);
    s.wait_gone(NAMESPACE_CONFIG, &orphaned.name);
    operator.restart();
    s.wait_gone(CONFIG_MAP, "$ID-shop/plain");
    eventually("two orphans", || {
        operator.metric("nsconfig_orphaned_objects", &[]) == Some(2.0)
    });
}

#[test]
fn a_deletion_that_cannot_be_replayed_is_held_for_approval() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(SETTINGS);
    a.enforce(&s);
    operator.kill();
    a.delete(&s);
    // As after a compaction: nothing since the record's version tells of the deletion.
    let (name, mut record) = record_of(&s, &a);
    let later = config("later").apply(&s).name.clone();
    let version = s.get(NAMESPACE_CONFIG, &later)["metadata"]["resourceVersion"].clone();
    record["origin"]["version"] = version.as_str().unwrap().parse::<u64>().unwrap().into();
    s.merge_patch(
        CONFIG_MAP,
        &name,
        json!({"data": {"record.json": record.to_string()}}),
    );
    operator.restart();
    eventually("the metric", || {
        operator.metric("nsconfig_held_deletions", &[("config", &s.expand("$ID-a"))]) == Some(1.0)
    });
    consistently(Duration::from_secs(1), || {
        s.exists(CONFIG_MAP, "$ID-shop/settings")
    });
    approve(&s, &a);
    s.wait_gone(CONFIG_MAP, "$ID-shop/settings");
}

#[test]
fn a_deleted_config_delays_no_revocation_where_it_rendered_nothing() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "bank", &["b"]);
    let a = config("a").template(VIEWERS).with("deletionGrace", "1h");
    a.enforce(&s);
    config("b").template(VIEWERS).enforce(&s);
    a.delete(&s);
    operator.restart();
    tenant(&s, "bank", &[]);
    s.wait_gone(ROLE_BINDING, "$ID-bank/viewers");
    assert!(s.exists(ROLE_BINDING, "$ID-shop/viewers"));
}

#[test]
fn a_stripped_object_is_revoked_though_the_key_is_deleted_meanwhile() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let a = config("a").template(VIEWERS).with("deletionGrace", "1h");
    a.enforce(&s);
    tenant(&s, "shop", &[]);
    a.status_when(&s, |status| status["objects"]["pending"] == 1);
    let stripped = json!({"metadata": {"labels": null, "annotations": null}});
    s.merge_patch(ROLE_BINDING, "$ID-shop/viewers", stripped);
    s.delete(SECRET, "$ID-system/nsconfig-key");
    s.wait_for(SECRET, "$ID-system/nsconfig-key");
    a.with("deletionGrace", "1s").apply(&s);
    s.wait_gone(ROLE_BINDING, "$ID-shop/viewers");
}
