//! Staged roll-outs.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, eventually};
use serde_json::{Value, json};

use crate::support::*;

fn sized(size: &str) -> Config {
    let waves = json!([{"selector": {"matchLabels": {"canary": "on"}}}, {"size": "100%", "approval": true}]);
    config("a")
        .template(&config_map("name: settings", &format!("size: {size}")))
        .with("rollout", json!({"waves": waves}))
}

/// `canary` and `prod` have the size `old`, from before the config had waves.
fn fleet(s: &Sandbox) {
    tenant(s, "canary", &["a", "canary"]);
    tenant(s, "prod", &["a"]);
    sized("old").with("rollout", Value::Null).enforce(s);
    eventually("the revision to be stored", || {
        let secrets = s.list(SECRET, "$ID-system", "nsconfig.io/state");
        secrets
            .iter()
            .any(|it| it["data"]["state.json.deflate"].is_string())
    });
}

#[track_caller]
fn wait_for_size(s: &Sandbox, name: &str, size: &str) {
    s.wait_until(CONFIG_MAP, &format!("$ID-{name}/settings"), |object| {
        object["data"]["size"] == size
    });
}

#[track_caller]
fn wait_for_approval(s: &Sandbox, config: &Config) -> Value {
    config.status_when(s, |status| status["rollout"]["waitingFor"] == "Approval")
}

fn approve(s: &Sandbox, config: &Config) {
    let rollout = &wait_for_approval(s, config)["rollout"];
    let token = format!(
        "{}-{}",
        rollout["revision"].as_str().unwrap(),
        rollout["wave"]
    );
    s.merge_patch(
        NAMESPACE_CONFIG,
        &config.name,
        json!({"metadata": {"annotations": {"nsconfig.io/approve-wave": token}}}),
    );
}

#[test]
fn later_waves_keep_the_last_revision_through_a_crash_and_a_forced_sync() {
    let s = Sandbox::new();
    let mut operator = s.operator().flag("--deletion-grace", "5m").start();
    fleet(&s);
    operator.kill();
    let new = sized("new");
    new.apply(&s);
    operator.spawn();
    let status = wait_for_approval(&s, &new);
    assert_eq!(
        (&status["rollout"]["updated"], &status["objects"]["pending"]),
        (&json!(1), &json!(1))
    );
    wait_for_size(&s, "canary", "new");

    let audit = s.audit();
    operator.kill();
    operator.spawn();
    new.delete(&s);
    wait_for_approval(&s, new.apply(&s));
    let is_settings = |entry: &&nsconfig_testkit::AuditEntry| entry.name == "settings";
    assert_eq!(audit.writes().iter().filter(is_settings).count(), 0);
    s.delete(CONFIG_MAP, "$ID-prod/settings");
    tenant(&s, "late", &["a"]);
    tenant(&s, "late-canary", &["a", "canary"]);
    for (name, size) in [("prod", "old"), ("late", "old"), ("late-canary", "new")] {
        assert_eq!(
            s.wait_for(CONFIG_MAP, &format!("$ID-{name}/settings"))["data"]["size"],
            size
        );
    }

    approve(&s, &new);
    let status = new.ready(&s);
    assert_eq!(
        (
            &status["rollout"]["updated"],
            &status["rollout"]["waitingFor"]
        ),
        (&json!(4), &Value::Null)
    );
    wait_for_size(&s, "prod", "new");
}

#[test]
fn a_bad_edit_halts_at_its_canary_and_a_revert_restores_it_at_once() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    fleet(&s);
    let bad = sized("new").template(&config_map("name: Not_A_Name", ""));
    let message = bad.apply(&s).stalled(&s, "RolloutHalted");
    assert!(message.contains(&s.expand("$ID-canary")), "{message}");
    wait_for_size(&s, "canary", "new");
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-prod/settings")["data"]["size"],
        "old"
    );
    sized("old").enforce(&s);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-canary/settings")["data"]["size"],
        "old"
    );
}

#[test]
fn a_revision_that_someone_else_wrote_is_never_rendered() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    fleet(&s);
    operator.stop();
    for secret in s.list(SECRET, "$ID-system", "nsconfig.io/state") {
        let name = format!(
            "$ID-system/{}",
            secret["metadata"]["name"].as_str().unwrap()
        );
        s.merge_patch(
            SECRET,
            &name,
            json!({"stringData": {"signature": "forged"}}),
        );
    }
    s.merge_patch(
        CONFIG_MAP,
        "$ID-prod/settings",
        json!({"data": {"size": "drifted"}}),
    );
    let new = sized("new");
    new.apply(&s);
    operator.spawn();
    wait_for_approval(&s, &new);
    assert_eq!(
        s.get(CONFIG_MAP, "$ID-prod/settings")["data"]["size"],
        "drifted"
    );
    new.delete(&s);
    eventually("its state to go with it", || {
        let secrets = s.list(SECRET, "$ID-system", "nsconfig.io/state");
        secrets
            .iter()
            .all(|it| it["data"]["state.json.deflate"].is_null())
    });
}
