//! `nsconfig status` and `nsconfig approve`.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Output, Sandbox, eventually};
use serde_json::{Value, json};

use crate::diff::items;
use crate::support::*;

fn nsconfig(s: &Sandbox, arguments: &[&str]) -> Output {
    let mut output = s.nsconfig_with_input(
        &[arguments, &["--config-selector=test=$ID", "-n$ID-system"]].concat(),
        "",
    );
    output.stdout = output.stdout.replace(s.id(), "$ID");
    output
}

fn status(s: &Sandbox, flag: &str) -> Value {
    nsconfig(s, &["status", flag, "-ojson"])
        .ok()
        .parse()
        .unwrap()
}

#[test]
fn every_failing_subject_is_listed_under_its_cause() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    (0..25).for_each(|index| drop(tenant(&s, &format!("n{index:02}"), &["a"])));
    for index in 0..3 {
        s.namespace(&format!("$ID-z{index}"), &[("a", "on"), ("pods", "many")]);
    }
    let a = config("a").template(&quota(0).replace("pods: 0", "pods: '{{ .Labels.pods }}'"));
    a.apply(&s)
        .status_when(&s, |status| status["subjects"]["failed"] == 28);
    let fleet = status(&s, "--failing");
    let groups = items(&fleet["failures"])
        .map(|group| json!([group["reason"], items(&group["objects"]).count()]));
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(Value::to_string);
    assert_eq!(
        groups,
        [json!(["Rejected", 3]), json!(["RenderFailed", 25])],
        "{fleet}"
    );
    let text = nsconfig(&s, &["status"]).ok();
    assert!(
        text.contains("$ID-n24") && text.contains("$ID-z2"),
        "{text}"
    );
}

#[test]
fn held_deletions_are_shown_and_approved_also_once_their_config_is_gone() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "blog", &["a"]);
    let a = config("a")
        .with("pruneLimit", 1)
        .template(SETTINGS)
        .template(CLAIM);
    a.clone().template(DENY_ALL).enforce(&s);
    assert!(
        nsconfig(&s, &["approve", "$ID-a"])
            .err()
            .contains("no deletions and no wave")
    );

    a.apply(&s).stalled(&s, "PruneLimitExceeded");
    eventually("the hold", || status(&s, "--held")["held"][0]["count"] == 2);
    assert!(
        nsconfig(&s, &["approve", "$ID-a"])
            .ok()
            .contains("approved 2 deletions")
    );
    s.wait_gone(NETWORK_POLICY, "$ID-shop/deny-all");
    a.ready(&s);

    a.delete(&s);
    eventually("the next hold", || {
        status(&s, "--held")["held"][0]["objects"]
            .to_string()
            .contains("settings")
    });
    assert!(s.exists(CONFIG_MAP, "$ID-shop/settings"));
    nsconfig(&s, &["approve", "$ID-a"]).ok();
    s.wait_gone(CONFIG_MAP, "$ID-shop/settings");
    eventually("the claims to be listed", || {
        let fleet = status(&s, "--retained");
        Vec::from_iter(items(&fleet["retained"]).map(|claim| &claim["subject"]))
            == ["$ID-blog", "$ID-shop"]
    });
}

#[test]
fn a_wave_is_shown_and_approved() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    tenant(&s, "blog", &["a"]);
    let waves = json!([{"size": 1}, {"size": 1, "approval": true}]);
    let a = config("a")
        .template(SETTINGS)
        .with("rollout", json!({"waves": waves}));
    a.apply(&s)
        .status_when(&s, |status| status["rollout"]["waitingFor"] == "Approval");
    let text = nsconfig(&s, &["status", "$ID-a"]).ok();
    assert!(
        text.contains("wave 1  [####################]  1/1"),
        "{text}"
    );
    assert!(
        text.contains("wave 2  [....................]  0/1  waiting for Approval"),
        "{text}"
    );
    assert!(
        nsconfig(&s, &["approve", "$ID-a"])
            .ok()
            .contains("approved wave 2")
    );
    assert_eq!(a.ready(&s)["objects"]["ready"], 2);
}

#[test]
fn explain_and_diff_show_what_resuming_a_resource_config_would_do() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &[]);
    s.create(&config_map(
        "name: request, namespace: $ID-shop, labels: {test: $ID, a: 'on'}",
        "",
    ));
    let a = (config("a").of_kind(RESOURCE_CONFIG))
        .with("subject", json!({"apiVersion": "v1", "kind": "ConfigMap"}))
        .with("suspend", true)
        .template(DENY_ALL);
    a.apply(&s)
        .status_when(&s, |status| status["objects"]["pending"] == 1);
    let text = nsconfig(&s, &["explain", "$ID-shop"]).ok();
    assert!(
        text.contains("$ID-shop/request")
            && text.contains("to be created, once the config is resumed"),
        "{text}"
    );
    let text = crate::diff::diff(&s, &[&a], &[]).stdout;
    assert!(
        text.contains("create NetworkPolicy") && text.contains("once resumed"),
        "{text}"
    );
}

#[test]
fn every_unhealthy_subject_is_listed() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    (0..23).for_each(|index| drop(tenant(&s, &format!("n{index:02}"), &["a"])));
    let a = config("a")
        .template(CLAIM)
        .with("wait", true)
        .with("timeout", "1s");
    a.apply(&s)
        .status_when(&s, |status| status["subjects"]["failed"] == 23);
    let fleet = status(&s, "--failing");
    assert_eq!(fleet["failures"][0]["reason"], "NotReady", "{fleet}");
    assert_eq!(
        items(&fleet["failures"][0]["objects"]).count(),
        23,
        "{fleet}"
    );
}
