//! Staged roll-outs.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Sandbox, eventually};
use serde_json::{Value, json};

use crate::diff::items;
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
    wait_for_approval(s, config);
    s.nsconfig(&["approve", &config.name, "-n$ID-system"]).ok();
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
fn an_old_backup_takes_no_subject_back() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    fleet(&s);
    let backup = s.list(SECRET, "$ID-system", "nsconfig.io/state");
    let new = sized("new");
    approve(&s, new.apply(&s));
    new.ready(&s);
    operator.stop();
    for mut secret in backup {
        secret["metadata"] = json!({"name": secret["metadata"]["name"], "namespace": "$ID-system", "labels": secret["metadata"]["labels"]});
        (secret["apiVersion"], secret["kind"]) = ("v1".into(), "Secret".into());
        s.apply(&secret.to_string());
    }
    let audit = s.audit();
    operator.spawn();
    new.status_when(&s, |it| {
        it["rollout"]["revision"] == "1" && it["rollout"]["waitingFor"].is_null()
    });
    assert!(audit.writes().iter().all(|entry| entry.name != "settings"));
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

const JOB: Kind = ("batch/v1", "Job");
const POD: Kind = ("v1", "Pod");

/// Gives the Pods of this image the status that a kubelet would, until `is_done`.
fn run_pods(s: &Sandbox, namespace: &str, image: &str, status: &Value, is_done: impl Fn() -> bool) {
    eventually("the Pods' controller to follow", || {
        for pod in s.list(POD, namespace, "") {
            if pod["spec"]["containers"][0]["image"] == image && pod["status"]["phase"] == "Pending"
            {
                let name = format!("{namespace}/{}", pod["metadata"]["name"].as_str().unwrap());
                let path = s.path(POD, &name).unwrap() + "/status";
                s.request(
                    "PATCH",
                    &path,
                    "application/merge-patch+json",
                    &json!({"status": status}),
                )
                .ok();
            }
        }
        is_done()
    });
}

#[test]
fn a_failed_job_halts_after_its_time_to_live_until_a_retry_and_a_deployment_proves_the_wave() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    fleet(&s);
    let job = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate}\nspec:\n  backoffLimit: 0\n  ttlSecondsAfterFinished: 2\n  template:\n    spec: {restartPolicy: Never, containers: [{name: a, image: migrate}]}\n";
    let web = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  selector: {matchLabels: {app: web}}\n  template:\n    metadata: {labels: {app: web}}\n    spec: {containers: [{name: a, image: web}]}\n";
    let new = sized("new")
        .template(job)
        .policy("name", "migrate")
        .template(web)
        .policy("after", json!(["migrate"]))
        .with("wait", true);
    new.apply(&s);
    let (canary, migration) = ("$ID-canary", "$ID-canary/migrate");
    let waits_for =
        || s.get(NAMESPACE_CONFIG, &new.name)["status"]["rollout"]["waitingFor"].clone();
    let nsconfig = |arguments: &[&str]| {
        s.nsconfig(&[arguments, &[&new.name, "-n$ID-system"]].concat())
            .ok()
    };

    s.wait_for(JOB, migration);
    run_pods(&s, canary, "migrate", &json!({"phase": "Failed"}), || {
        !s.exists(JOB, migration)
    });
    new.status_when(&s, |status| {
        status["failures"][0]["message"]
            .as_str()
            .is_some_and(|it| it.contains("nsconfig retry"))
    });
    assert_eq!(
        (waits_for(), s.exists(DEPLOYMENT, "$ID-canary/web")),
        (json!("Recovery"), false)
    );

    nsconfig(&["retry", "--subject", canary]);
    run_pods(
        &s,
        canary,
        "migrate",
        &json!({"phase": "Succeeded"}),
        || s.exists(DEPLOYMENT, "$ID-canary/web"),
    );
    eventually("the Job to go", || !s.exists(JOB, migration));
    assert_eq!(waits_for(), "Health");
    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    run_pods(&s, canary, "web", &running, || waits_for() == "Approval");
    assert!(!s.exists(JOB, "$ID-prod/migrate"));

    nsconfig(&["approve", "--all"]);
    s.wait_for(JOB, "$ID-prod/migrate");
    eventually("the history to be stored", || {
        nsconfig(&["history"]).contains("approved all that was left")
    });
    assert!(nsconfig(&["history"]).contains("halted at wave 1"));
    assert!(nsconfig(&["history", "--revision=1"]).contains("size: old"));
}

#[test]
fn a_retry_replaces_a_failed_job_that_is_still_there() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let job = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate}\nspec:\n  backoffLimit: 0\n  template:\n    spec: {restartPolicy: Never, containers: [{name: a, image: migrate}]}\n";
    let config = config("a").template(job).with("wait", true);
    config.apply(&s);
    let first = s.wait_for(JOB, "$ID-shop/migrate");
    let has_failed = || s.get(NAMESPACE_CONFIG, &config.name)["status"]["subjects"]["failed"] == 1;
    run_pods(
        &s,
        "$ID-shop",
        "migrate",
        &json!({"phase": "Failed"}),
        has_failed,
    );
    s.nsconfig(&["retry", &config.name, "-n$ID-system"]).ok();
    s.wait_until(JOB, "$ID-shop/migrate", |job| uid(job) != uid(&first));
    run_pods(
        &s,
        "$ID-shop",
        "migrate",
        &json!({"phase": "Succeeded"}),
        || s.get(JOB, "$ID-shop/migrate")["status"]["succeeded"] == 1,
    );
    config.ready(&s);
}

#[test]
fn status_and_diff_tell_what_is_skipped_and_who_holds_what() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    fleet(&s);
    let new = sized("new").with("suspendFor", json!([{"name": "nobody"}]));
    let status = wait_for_approval(&s, new.apply(&s));
    assert_eq!(
        status["warnings"],
        json!(["suspendFor names nobody, but no subject has such a name"])
    );
    assert_eq!(
        status["rollout"]["revisions"],
        json!([{"revision": "2", "subjects": 1}, {"revision": "1", "subjects": 1}])
    );
    let waves_for = |size: &str| {
        let output = s.nsconfig_with_input(
            &["diff", "-f-", "-ojson", "-n$ID-system"],
            &sized(size).text(),
        );
        serde_json::from_str::<Value>(&output.stdout).unwrap()["configs"][0]["waves"].take()
    };
    let waves = waves_for("newer");
    assert_eq!(
        [&waves[0]["holds"], &waves[1]["holds"]],
        [&json!([2]), &json!([1])]
    );
    assert_eq!(waves_for("old"), Value::Null);
}

#[test]
fn a_halt_outlasts_a_brief_absence_of_the_member_that_fails() {
    let s = Sandbox::new();
    let mut operator = s.operator().flag("--deletion-grace", "5m").start();
    tenant(&s, "sound", &["a", "canary"]);
    fleet(&s);
    let failing = r#"{{ if eq .Name "$ID-canary" }}{{ fail "no" }}{{ end }}"#;
    let bad = sized("new").template(failing);
    bad.apply(&s).stalled(&s, "RolloutHalted");
    wait_for_size(&s, "sound", "new");

    tenant(&s, "canary", &["canary"]);
    let status = bad.status_when(&s, |status| status["subjects"]["failed"] == 0);
    assert_eq!(status["rollout"]["waitingFor"], "Recovery");

    operator.restart();
    let says = |status: &Value| status.to_string().contains("when it was last selected");
    assert_eq!(
        bad.status_when(&s, says)["rollout"]["waitingFor"],
        "Recovery"
    );
}

#[test]
fn every_wave_counts_as_ready_after_a_revision_that_is_completed_at_once() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    fleet(&s);
    let more = sized("old").template(VIEWERS);
    wait_for_approval(&s, more.apply(&s));
    let reverted = sized("old");
    reverted.enforce(&s);
    s.wait_gone(ROLE_BINDING, "$ID-canary/viewers");
    let ready = json!({"ready": 1, "subjects": 1});
    reverted.status_when(&s, |status| {
        status["rollout"]["progress"] == json!([ready, ready, {"ready": 0, "subjects": 0}])
    });
}

#[test]
fn diff_tells_what_comes_at_once_from_what_waits_for_a_wave() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    let zoned = |size: &str| {
        let zone = r#"{{ if index .Labels "zone" }}zone: a{{ end }}"#;
        sized(size)
            .template(&config_map("name: zone", &format!("size: {size}, {zone}")))
            .labelled("test", "$ID")
    };
    for (name, labels) in [
        ("canary", &["a", "canary"][..]),
        ("prod", &["a"]),
        ("old", &["a"]),
    ] {
        tenant(&s, name, labels);
    }
    zoned("old").with("rollout", Value::Null).enforce(&s);
    wait_for_approval(&s, zoned("new").apply(&s));

    let relabelled = |name: &str, labels: Value| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
    let files = [
        relabelled("$ID-prod", json!({"test": "$ID", "a": "on", "zone": "on"})),
        relabelled("$ID-old", json!({"test": "$ID", "a": "off"})),
    ];
    let arguments = [
        "diff",
        "--config-selector=test=$ID",
        "-n$ID-system",
        "-f-",
        "-ojson",
    ];
    let output = s.nsconfig_with_input(&arguments, &files.map(|it| it.to_string()).join("\n---\n"));
    let diff: Value = output
        .stdout
        .replace(s.id(), "")
        .parse()
        .expect(&output.stderr);
    let mut told = Vec::new();
    for group in items(&diff["changes"]) {
        let paths = Value::from_iter(items(&group["fields"]).map(|it| it["path"].clone()));
        for it in items(&group["objects"]) {
            let line = format!(
                "{} {} {} {} {paths}",
                it["subject"], it["name"], group["action"], it["wave"]
            );
            told.push(line.replace('"', ""));
        }
    }
    told.sort();
    assert_eq!(
        told,
        [
            "-old settings delete null []",
            "-old zone delete null []",
            "-prod settings change 2 [.data.size]",
            "-prod zone change 2 [.data.size]",
            "-prod zone change null [.data.zone]",
        ]
    );
}

fn stored_state(s: &Sandbox) -> Value {
    let secrets = s.list(SECRET, "$ID-system", "nsconfig.io/state");
    let is_state = |it: &Value| it["data"]["state.json.deflate"].is_string();
    secrets.into_iter().find(is_state).unwrap()
}

#[test]
fn an_old_backup_of_its_state_takes_no_subject_back() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    fleet(&s);
    let new = sized("new");
    wait_for_approval(&s, new.apply(&s));
    let backup = stored_state(&s);
    approve(&s, &new);
    new.ready(&s);

    let audit = s.audit();
    let path = format!(
        "$ID-system/{}",
        backup["metadata"]["name"].as_str().unwrap()
    );
    s.merge_patch(SECRET, &path, json!({"data": backup["data"]}));
    s.wait_until(SECRET, &path, |it| it["data"] != backup["data"]);
    assert!(audit.writes().iter().all(|entry| entry.name != "settings"));
    assert_eq!(new.ready(&s)["rollout"]["updated"], 2);
}

#[test]
fn revisions_that_are_deleted_just_after_the_key_are_put_back() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    fleet(&s);
    wait_for_approval(&s, sized("new").apply(&s));
    let stored = s.list(SECRET, "$ID-system", "nsconfig.io/state");
    s.delete(SECRET, "$ID-system/nsconfig-key");
    s.wait_for(SECRET, "$ID-system/nsconfig-key");
    for secret in stored {
        let name = secret["metadata"]["name"].as_str().unwrap();
        if name.starts_with("revision-") {
            s.delete(SECRET, &format!("$ID-system/{name}"));
        }
    }
    s.delete(CONFIG_MAP, "$ID-prod/settings");
    wait_for_size(&s, "prod", "old");
}

#[test]
fn an_exception_ends_and_a_shared_object_waits_while_a_wave_awaits_approval() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "canary", &["a", "canary"]);
    tenant(&s, "prod", &["a"]);
    s.namespace("$ID-hub", &[]);
    let edition = |is_for_all: bool, exceptions: Value| {
        let favour = config_map("name: favour", "a: b");
        let size = format!("size: '{is_for_all}'");
        sized("old")
            .template(&format!("{{{{ if .Values.on }}}}\n{favour}\n{{{{ end }}}}"))
            .template(&config_map("name: shared, namespace: $ID-hub", &size))
            .with("values", json!({"on": is_for_all}))
            .with("valuesFor", exceptions)
    };
    let exception = json!([{"name": "$ID-prod", "values": {"on": true}}]);
    let first = edition(false, exception.clone());
    approve(&s, first.apply(&s));
    s.wait_ready(NAMESPACE_CONFIG, &first.name);
    wait_for_approval(&s, edition(true, exception).apply(&s));
    s.wait_for(CONFIG_MAP, "$ID-canary/favour");

    operator.kill();
    let last = edition(true, json!([]));
    last.apply(&s);
    operator.spawn();
    s.wait_gone(CONFIG_MAP, "$ID-prod/favour");
    assert_eq!(s.get(CONFIG_MAP, "$ID-hub/shared")["data"]["size"], "false");
    approve(&s, &last);
    s.wait_for(CONFIG_MAP, "$ID-prod/favour");
    s.wait_until(CONFIG_MAP, "$ID-hub/shared", |it| {
        it["data"]["size"] == "true"
    });
}

#[test]
fn diff_tells_what_follows_another_configs_wave() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    fleet(&s);
    tenant(&s, "prod", &["a", "b"]);
    let copy = r#"size: '{{ (lookup "v1" "ConfigMap" .Name "settings").data.size }}'"#;
    config("b")
        .template(&config_map("name: copy", copy))
        .enforce(&s);
    let output = s.nsconfig_with_input(
        &["diff", "-f-", "-ojson", "-n$ID-system"],
        &sized("new").text(),
    );
    let diff: Value = serde_json::from_str(&output.stdout).unwrap();
    let copied = items(&diff["changes"])
        .find(|it| it["objects"][0]["name"] == "copy")
        .unwrap();
    assert_eq!(copied["objects"][0]["wave"], 2, "{diff}");
    assert_eq!(
        copied["wavesOf"],
        format!("NamespaceConfig/{}", s.expand("$ID-a"))
    );
}

#[test]
fn a_split_that_changes_no_object_asks_for_no_approval() {
    let s = Sandbox::new();
    let _operator = s.operator().flag("--deletion-grace", "3s").start();
    tenant(&s, "canary", &["a", "b", "canary"]);
    tenant(&s, "prod", &["a", "b"]);
    let moved = config_map("name: moved", "a: b");
    let whole = sized("old").template(&moved);
    approve(&s, whole.apply(&s));
    whole.ready(&s);
    let before = s.get(CONFIG_MAP, "$ID-prod/moved");
    let half = sized("old");
    half.apply(&s)
        .status_when(&s, |it| it["rollout"]["revision"] == "2");
    config("b").template(&moved).enforce(&s);
    half.ready(&s);
    assert_eq!(uid(&s.get(CONFIG_MAP, "$ID-prod/moved")), uid(&before));
}
