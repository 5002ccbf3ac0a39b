//! Reaching the cluster as kubectl does, and noticing when it can no longer be heard.

use std::fs;
use std::time::Duration;

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{
    Output, Relay, Sandbox, eventually, eventually_within, nsconfig_binary, run,
};
use serde_json::{Value, json};

use crate::support::*;

fn file(s: &Sandbox, name: &str, content: &str) -> String {
    let path = s.kubeconfig().with_file_name(format!("{}-{name}", s.id()));
    fs::write(&path, content).unwrap();
    path.display().to_string()
}

/// The operator's kubeconfig, changed.
fn kubeconfig(s: &Sandbox, edit: impl FnOnce(&mut Value)) -> String {
    let mut content = serde_json::from_slice(&fs::read(s.account().kubeconfig()).unwrap()).unwrap();
    edit(&mut content);
    file(s, "kubeconfig", &Value::to_string(&content))
}

fn with_user(s: &Sandbox, user: Value) -> String {
    kubeconfig(s, |content| content["users"][0]["user"] = user)
}

fn through(s: &Sandbox, relay: &Relay) -> String {
    let server = format!("https://{}", relay.address());
    kubeconfig(s, |content| {
        content["clusters"][0]["cluster"]["server"] = server.into()
    })
}

fn explain(s: &Sandbox, environment: &[(&str, &str)]) -> Output {
    let arguments = ["explain", "$ID-system", "--config-selector=test=$ID"];
    run(
        s.command(&nsconfig_binary(), &arguments)
            .envs(environment.iter().copied()),
        "",
    )
}

#[test]
fn missing_files_and_an_empty_current_context_are_passed_over() {
    let s = Sandbox::new();
    let empty = file(
        &s,
        "empty",
        "{apiVersion: v1, kind: Config, current-context: ''}",
    );
    let list = format!("{empty}-absent::{empty}:{}", s.kubeconfig().display());
    explain(&s, &[("KUBECONFIG", &list)]).ok();
    assert!(
        explain(&s, &[("KUBECONFIG", &empty)])
            .err()
            .contains("use-context")
    );
}

#[test]
fn a_token_file_may_end_in_a_newline() {
    let s = Sandbox::new();
    let token = file(&s, "token", &format!("{}\r\n", s.credentials().0));
    explain(
        &s,
        &[("KUBECONFIG", &with_user(&s, json!({"tokenFile": token})))],
    )
    .ok();
}

#[test]
fn a_proxy_is_used_where_kubectl_would_use_it() {
    let s = Sandbox::new();
    let relay = Relay::to(&s);
    let proxy = relay.address().to_string();
    let nowhere = format!("127.0.0.1:{}", nsconfig_testkit::free_port());
    explain(
        &s,
        &[("HTTPS_PROXY", &nowhere), ("NO_PROXY", "a.example,,")],
    )
    .ok();

    // Only the proxy leads from this address to the server.
    let stated = kubeconfig(&s, |content| {
        let cluster = &mut content["clusters"][0]["cluster"];
        cluster["server"] = format!("https://{nowhere}").into();
        cluster["proxy-url"] = format!("http://user:p%40ss@{proxy}").into();
    });
    explain(&s, &[("KUBECONFIG", &stated), ("NO_PROXY", "*")]).ok();
}

#[test]
fn an_expired_oidc_token_is_left_for_kubectl_to_renew() {
    let s = Sandbox::new();
    let login = |token: &str| {
        let config = json!({"id-token": token, "refresh-token": "once"});
        with_user(
            &s,
            json!({"auth-provider": {"name": "oidc", "config": config}}),
        )
    };
    explain(&s, &[("KUBECONFIG", &login(s.account().credentials().0))]).ok();
    // Its claims are {"exp":1}.
    let error = explain(&s, &[("KUBECONFIG", &login("e30.eyJleHAiOjF9.x"))]).err();
    assert!(error.contains("run any kubectl command"), "{error}");
}

#[test]
fn an_exec_plugin_runs_once_for_a_process() {
    let s = Sandbox::new();
    let runs = file(&s, "runs", "");
    let api_version = "client.authentication.k8s.io/v1";
    let status = json!({"token": s.account().credentials().0, "expirationTimestamp": "2999-01-01T00:00:00Z"});
    let reply = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status});
    let script = format!("echo >> {runs}; echo '{reply}'");
    let plugin = json!({"apiVersion": api_version, "command": "sh", "args": ["-c", script], "interactiveMode": "Never"});
    let path = with_user(&s, json!({"exec": plugin}));
    explain(&s, &[("KUBECONFIG", &path)]).ok();
    assert_eq!(fs::read(&runs).unwrap().len(), 1);
    let _operator = s
        .operator()
        .arg("--leader-elect")
        .env("KUBECONFIG", &path)
        .start();
    tenant(&s, "shop", &["a"]);
    config("a").template(SETTINGS).enforce(&s);
    assert_eq!(fs::read(&runs).unwrap().len(), 2);
}

#[test]
fn an_account_gains_nothing_from_what_the_kubeconfig_impersonates() {
    let s = Sandbox::new();
    let user = json!({"token": s.account().credentials().0, "as": "deployer", "as-groups": ["system:masters"]});
    let _operator = s.operator().env("KUBECONFIG", &with_user(&s, user)).start();
    tenant(&s, "shop", &["a"]);
    let account = json!({"namespace": "$ID-system", "name": "powerless"});
    let bounded = config("a")
        .template(SETTINGS)
        .with("serviceAccountRef", account);
    let message = bounded.apply(&s).stalled(&s, "Forbidden");
    assert!(message.contains("powerless"), "{message}");
    assert!(!s.exists(CONFIG_MAP, "$ID-shop/settings"));
}

#[test]
fn many_watches_share_few_connections() {
    let s = restricted_sandbox();
    let relay = Relay::to(&s);
    let kinds = ["configmaps", "secrets", "serviceaccounts", "limitranges"];
    for index in 0..30 {
        let name = format!("n{index}");
        tenant(&s, &name, &["a"]);
        let rules = json!([rule("", &kinds, MANAGE)]);
        grant(
            &s,
            "operator",
            "manage",
            Some(&format!("$ID-{name}")),
            rules,
        );
    }
    let operator = s.operator().env("KUBECONFIG", &through(&s, &relay)).start();
    let mut wide = config("a");
    for kind in ["ConfigMap", "Secret", "ServiceAccount", "LimitRange"] {
        wide = wide.template(&format!(
            "{{apiVersion: v1, kind: {kind}, metadata: {{name: a}}}}"
        ));
    }
    wide.enforce(&s);
    eventually("more watches than one connection may carry", || {
        operator.metric("nsconfig_watches", &[]) >= Some(120.0)
    });
    // Two for the watches, and a second for the requests where more than 90 were under way at once.
    eventually("four connections", || relay.open_connections() <= 4);
}

#[test]
fn a_connection_that_goes_silent_is_replaced() {
    let s = Sandbox::new();
    let relay = Relay::to(&s);
    let _operator = s.operator().env("KUBECONFIG", &through(&s, &relay)).start();
    config("a").template(SETTINGS).enforce(&s);
    relay.silence();
    tenant(&s, "shop", &["a"]);
    eventually_within(
        Duration::from_secs(120),
        "the new namespace to be filled",
        || s.exists(CONFIG_MAP, "$ID-shop/settings"),
    );
}

#[test]
fn a_restore_of_etcd_ends_the_process_and_the_next_one_carries_on() {
    let s = Sandbox::exclusive();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(SETTINGS).enforce(&s);
    let before = s.get(CONFIG_MAP, "$ID-shop/settings");
    s.plane().back_up();
    for count in 0..500 {
        let annotations = json!({"count": count.to_string()});
        s.merge_patch(
            NAMESPACE,
            "$ID-shop",
            json!({"metadata": {"annotations": annotations}}),
        );
    }
    s.plane().restore();
    assert!(!operator.wait().success());
    assert!(operator.logs().contains("restore of etcd"));
    operator.restart();
    tenant(&s, "new", &["a"]);
    s.wait_for(CONFIG_MAP, "$ID-new/settings");
    assert_eq!(uid(&s.get(CONFIG_MAP, "$ID-shop/settings")), uid(&before));
}

/// A sandbox on a server of its own that has this flag, with tenants of the config `a`.
fn tenants_on_a_server_with(flag: &str, count: usize) -> (Sandbox, Vec<String>) {
    let s = Sandbox::exclusive();
    let names = (0..count).map(|index| {
        tenant(&s, &format!("n{index}"), &["a"]);
        s.expand(&format!("$ID-n{index}"))
    });
    let names = names.collect();
    s.plane().stop_api_server();
    s.plane().start_api_server_with(&[flag]);
    (s, names)
}

fn many_config_maps(count: usize) -> Config {
    let one = SETTINGS.replace("settings", "'m{{ . }}'");
    config("a").template(&format!(
        "{{{{ range until {count} }}}}\n---\n{one}\n{{{{ end }}}}"
    ))
}

#[test]
fn what_a_goaway_turns_away_is_sent_again() {
    // The most that the server allows. Of 1,000 writes, about 20 get a GOAWAY.
    let (s, _) = tenants_on_a_server_with("--goaway-chance=0.02", 10);
    let relay = Relay::to(&s);
    let operator = s.operator().env("KUBECONFIG", &through(&s, &relay)).start();
    many_config_maps(100).enforce(&s);
    assert!(relay.accepted_connections() > 4, "no GOAWAY came");
    let metrics = operator.metrics();
    let unanswered = metrics.lines().find(|line| line.contains(r#"code="0""#));
    assert_eq!(unanswered, None);
}

#[test]
fn watches_past_the_servers_limit_on_streams_get_another_connection() {
    let (s, names) = tenants_on_a_server_with("--http2-max-streams-per-connection=8", 20);
    let _operator = s
        .operator()
        .flag("--watch-namespaces", &names.join(","))
        .start();
    config("a").template(SETTINGS).enforce(&s);
    for name in names.iter().map(|name| format!("{name}/settings")) {
        s.delete(CONFIG_MAP, &name);
        s.wait_for(CONFIG_MAP, &name);
    }
}

#[test]
fn a_webhooks_denial_is_told_in_its_words_whatever_its_code() {
    let s = Sandbox::new();
    let codes = [404, 409, 429];
    for code in codes {
        let namespace = format!("$ID-n{code}");
        tenant(&s, &format!("n{code}"), &["a"]);
        let status = json!({"code": code, "message": "the parent has one"});
        s.deny_by_webhook("limitranges", &namespace, status);
        let probe = format!(
            "{{apiVersion: v1, kind: LimitRange, metadata: {{generateName: probe-, namespace: {namespace}}}}}"
        );
        eventually("the webhook to apply", || s.try_create(&probe).is_err());
    }
    let _operator = s.operator().start();
    let limits = config("a").template("{apiVersion: v1, kind: LimitRange, metadata: {name: a}}");
    let status = limits.apply(&s).status_when(&s, |status| {
        status["failures"].as_array().map(Vec::len) == Some(codes.len())
    });
    for failure in status["failures"].as_array().unwrap() {
        assert_eq!(failure["reason"], "Rejected");
        assert!(
            failure["message"]
                .as_str()
                .unwrap()
                .ends_with("the parent has one")
        );
    }
}

#[test]
fn a_command_waits_out_a_priority_level_that_rejects() {
    let s = Sandbox::exclusive();
    if s.plane().minor_version() < 29 {
        return nsconfig_testkit::skip("flowcontrol v1 needs Kubernetes 1.29");
    }
    tenant(&s, "shop", &["a"]);
    let level = json!({"type": "Limited", "limited": {"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}});
    let writes = json!({"verbs": ["patch"], "apiGroups": [""], "resources": ["configmaps"], "namespaces": ["*"]});
    let rule = json!({"subjects": [{"kind": "User", "user": {"name": s.user()}}], "resourceRules": [writes]});
    let schema = json!({"priorityLevelConfiguration": {"name": "narrow"}, "matchingPrecedence": 2, "rules": [rule]});
    for (kind, spec) in [
        ("PriorityLevelConfiguration", level),
        ("FlowSchema", schema),
    ] {
        let api_version = "flowcontrol.apiserver.k8s.io/v1";
        s.apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "narrow"}, "spec": spec}).to_string());
    }
    let audit = s.audit();
    let mut diff = s.command(&nsconfig_binary(), &["diff", "-f", "-"]);
    diff.env("KUBECONFIG", s.account().kubeconfig());
    eventually("a diff that is throttled", || {
        let output = run(&mut diff, &s.expand(&many_config_maps(24).text()));
        assert!(output.stdout.contains("validated 24 of 24"), "{output:?}");
        audit.entries().iter().any(|entry| entry.code == 429)
    });
}
