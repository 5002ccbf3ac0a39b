//! What Argo CD does with a config: judge its health, and sync it again and again.

use std::process::Command;
use std::time::Duration;

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{
    Propagation, Sandbox, condition, consistently, eventually, example, program, run,
};
use serde_json::{Value, json};

use crate::admission::{enforce_policy, has_policies};

/// As it stands in Git. `kubectl` does not add the sandbox's label, so it is written out.
fn config(revision: u32) -> String {
    format!(
        r#"
apiVersion: redhatcop.redhat.io/v1alpha1
kind: NamespaceConfig
metadata: {{name: $ID, labels: {{test: $ID}}}}
spec:
  labelSelector: {{matchLabels: {{test: $ID}}}}
  templates:
  - objectTemplate: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {{name: settings, labels: {{test: $ID}}}}
      data: {{revision: "{revision}", team: "{{{{ .Labels.team }}}}"}}
"#
    )
}

fn to_lua(value: &Value) -> String {
    let entries: Vec<String> = match value {
        Value::Null => return "nil".to_owned(),
        Value::String(text) => {
            let bytes: String = text.bytes().map(|byte| format!("\\{byte}")).collect();
            return format!("'{bytes}'");
        }
        Value::Bool(_) | Value::Number(_) => return value.to_string(),
        Value::Array(items) => items.iter().map(to_lua).collect(),
        Value::Object(fields) => {
            let entry = |(key, value)| format!("[{}]={}", to_lua(&json!(key)), to_lua(value));
            fields.iter().map(entry).collect()
        }
    };
    format!("{{{}}}", entries.join(","))
}

/// `Status: message`, from the script as users install it. Argo CD gives it no string library.
pub fn health(config: &Value) -> String {
    let patch = nsconfig_yaml::parse_documents(&example("argocd/argocd-cm.patch.yaml")).unwrap();
    let kind = config["kind"].as_str().unwrap();
    let script =
        &patch[0]["data"][format!("resource.customizations.health.redhatcop.redhat.io_{kind}")];
    let harness = format!(
        "local globals = {{obj = {}, ipairs = ipairs, pairs = pairs, table = table}}
         local script = {}
         getmetatable('').__index = nil
         local check = setfenv and setfenv(loadstring(script), globals) or load(script, 'check', 't', globals)
         local health = check()
         io.write(health.status, ': ', health.message or '')",
        to_lua(config),
        to_lua(script)
    );
    run(Command::new(program("lua")).arg("-"), &harness).ok()
}

#[test]
fn the_health_check_follows_the_operator() {
    let s = Sandbox::new();
    s.namespace("$ID-a", &[("team", "a")]);
    let assert_health = |config: Value, wanted: &str| {
        let health = health(&config);
        assert!(health.starts_with(wanted), "{health}\n{config:#}");
        health
    };
    assert_health(s.apply(&config(1)), "Progressing");
    let _operator = s.operator().start();
    assert_health(s.wait_ready(NAMESPACE_CONFIG, "$ID"), "Healthy");
    // Still Ready, but for the spec before this one.
    assert_health(s.apply(&config(2)), "Progressing");

    s.namespace("$ID-no-team", &[]);
    let stalled = s.wait_condition(NAMESPACE_CONFIG, "$ID", "Stalled");
    let message = assert_health(stalled, "Degraded");
    assert!(message.contains("-no-team"), "{message}");

    s.namespace("$ID-no-team", &[("team", "b")]);
    s.wait_ready(NAMESPACE_CONFIG, "$ID");
    s.merge_patch(NAMESPACE_CONFIG, "$ID", json!({"spec": {"suspend": true}}));
    let suspended = s.wait_until(NAMESPACE_CONFIG, "$ID", |config| {
        condition(config, "Ready")["reason"] == "Suspended"
    });
    assert_health(suspended, "Suspended");
}

#[test]
fn syncing_in_a_loop_under_load_changes_nothing_but_what_git_changed() {
    const ROUNDS: u32 = 3;
    let s = Sandbox::new();
    let grace = Duration::from_secs(10);
    let grace_flag = format!("{}s", grace.as_secs());
    let _operator = s.operator().flag("--deletion-grace", &grace_flag).start();
    let add_namespace = |index: u32| s.namespace(&format!("$ID-{index}"), &[("team", "a")]);
    (0..20).for_each(|index| drop(add_namespace(index)));
    let sync = |verb: &[&str], revision| {
        let synced = s.kubectl_with_input(&[verb, &["-f", "-"]].concat(), &config(revision));
        synced.ok();
        let in_git = nsconfig_yaml::parse_documents(&s.expand(&config(revision))).unwrap();
        assert_eq!(s.get(NAMESPACE_CONFIG, "$ID")["spec"], in_git[0]["spec"]);
    };
    sync(&["apply"], 0);
    s.wait_ready(NAMESPACE_CONFIG, "$ID");
    let objects = || s.list(CONFIG_MAP, "", "test=$ID");
    let uids = || -> Vec<Value> {
        let uid = |object: &Value| object["metadata"]["uid"].clone();
        objects().iter().map(uid).collect()
    };
    let before = uids();
    assert_eq!(before.len(), 20);
    let audit = s.audit();

    std::thread::scope(|scope| {
        let syncs = scope.spawn(|| {
            for revision in 1..=ROUNDS {
                // Without --force-conflicts: a field that the operator owned would fail this.
                sync(&["apply", "--server-side"], revision);
                sync(&["replace", "--force", "--save-config"], revision);
                sync(&["apply"], revision);
            }
        });
        for index in (20..120).take_while(|_| !syncs.is_finished()) {
            add_namespace(index);
            let drift = json!({"data": {"team": "drift"}});
            s.merge_patch(CONFIG_MAP, &format!("$ID-{}/settings", index % 20), drift);
            std::thread::sleep(Duration::from_millis(100));
        }
    });

    let namespaces = s.list(NAMESPACE, "", "test=$ID").len();
    let wanted = json!({"revision": ROUNDS.to_string(), "team": "a"});
    eventually("every object to be current", || {
        let current = objects()
            .into_iter()
            .filter(|object| object["data"] == wanted);
        current.count() == namespaces
    });
    consistently(grace + Duration::from_secs(1), || {
        let now = uids();
        before.iter().all(|uid| now.contains(uid))
    });
    s.wait_ready(NAMESPACE_CONFIG, "$ID");
    s.kubectl_with_input(&["diff", "-f", "-"], &config(ROUNDS))
        .ok();
    for write in audit.writes() {
        let touches_spec = write.resource == "namespaceconfigs" && write.subresource != "status";
        let deletes_object = write.verb == "delete" && write.name == "settings";
        assert!(!touches_spec && !deletes_object, "{write:?}");
    }
}

/// The requests are those that Argo CD 3.5 sends for each kind of sync.
#[test]
fn a_forced_sync_of_a_mistake_loses_nothing_and_a_prune_cleans_up() {
    let s = Sandbox::new();
    if !has_policies(&s) {
        return;
    }
    enforce_policy(&s);
    s.namespace("$ID-a", &[("team", "a")]);
    let _operator = s.operator().flag("--deletion-grace", "3s").start();
    let force = |text: &str| {
        s.delete_with(NAMESPACE_CONFIG, "$ID", Propagation::Background);
        s.create(text)
    };
    s.create(&config(1));
    s.wait_ready(NAMESPACE_CONFIG, "$ID");
    let settings = s.get(CONFIG_MAP, "$ID-a/settings");

    let mistaken = format!("{}  pruneLimt: 20\n", config(1));
    let refused = s.kubectl_with_input(&["apply", "-f", "-"], &mistaken);
    assert!(refused.stderr.contains("spec.pruneLimt"), "{refused:?}");
    force(&mistaken);
    let health = health(&s.wait_condition(NAMESPACE_CONFIG, "$ID", "Stalled"));
    assert!(health.starts_with("Degraded: spec.pruneLimt"), "{health}");
    consistently(Duration::from_secs(4), || {
        s.get(CONFIG_MAP, "$ID-a/settings") == settings
    });

    force(&config(1));
    s.wait_ready(NAMESPACE_CONFIG, "$ID");
    let uid = |object: &Value| object["metadata"]["uid"].clone();
    assert_eq!(uid(&s.get(CONFIG_MAP, "$ID-a/settings")), uid(&settings));
    s.delete_with(NAMESPACE_CONFIG, "$ID", Propagation::Foreground);
    s.wait_gone(CONFIG_MAP, "$ID-a/settings");
}

#[test]
fn a_wave_is_suspended_until_it_is_approved_and_degraded_when_it_fails() {
    let s = Sandbox::new();
    s.namespace("$ID-a", &[("team", "a")]);
    s.namespace("$ID-b", &[("team", "b")]);
    let _operator = s.operator().start();
    let wait_for_health = |wanted: &str| {
        eventually(wanted, || {
            let health = health(&s.get(NAMESPACE_CONFIG, "$ID"));
            health.starts_with(wanted).then_some(()).ok_or(health)
        })
    };
    let waves = "  rollout: {waves: [{size: 1}, {approval: true}]}\n";
    s.apply(&(config(1) + waves));
    wait_for_health("Suspended");
    s.nsconfig(&["approve", "$ID"]).ok();
    wait_for_health("Healthy");
    s.apply(&(config(2).replace("revision:", "'no key':") + waves));
    wait_for_health("Degraded: the roll-out is halted");
}
