//! `nsconfig rbac`: the operator runs with exactly its output.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Audit, Operator, Sandbox, eventually};
use serde_json::json;

use crate::support::*;

const ROLE_OF_EDITORS: &str = "
{{- if .Labels.editors }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: editors}
rules: [{apiGroups: [''], resources: [pods], verbs: ['*']}]
{{- end }}";

const PULL_SECRET: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: pull}
data: {token: '{{ (lookup "v1" "Secret" "$ID-vault" "pull").data.token }}'}"#;

fn tenants(role: &str) -> Config {
    (config("main").template(&quota(4)).template(ROLE_OF_EDITORS))
        .template(&VIEWERS.replace("name: view}", &format!("name: {role}}}")))
        .template(PULL_SECRET)
}

fn set_token(s: &Sandbox, token: &str) {
    s.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: pull, namespace: $ID-vault}}, data: {{token: {token}}} }}"));
}

fn sandbox() -> Sandbox {
    let s = Sandbox::new().restricted();
    tenant(&s, "vault", &[]);
    set_token(&s, "YQ==");
    tenant(&s, "shop", &["main", "editors"]);
    s
}

/// Applies the roles for this config.
fn grant(s: &Sandbox, config: &Config, flags: &[&str]) {
    let arguments = [
        &["rbac", "-f-", "-n$ID-system", "--service-account=operator"],
        flags,
    ]
    .concat();
    let output = s.nsconfig_with_input(&arguments, &config.text());
    assert_eq!(output.stderr, "");
    let roles = output.ok();
    s.apply(&roles);
}

fn can(s: &Sandbox, account: &str, request: &str) -> bool {
    let user = format!("--as=system:serviceaccount:{account}");
    let arguments = ["auth", "can-i", &user]
        .into_iter()
        .chain(request.split(' '));
    s.kubectl(&Vec::from_iter(arguments)).code == Some(0)
}

/// Creation, repair, a fresh lookup, recreation, pruning and clean-up.
fn live_a_whole_life(
    s: &Sandbox,
    operator: Operator,
    shape: impl Fn(Config) -> Config,
    flags: &[&str],
) -> Audit {
    let config = shape(tenants("view"));
    grant(s, &config, flags);
    let own = "$ID-system:operator";
    eventually("the grant", || {
        can(s, own, "list namespaces") && can(s, own, "create leases -n$ID-system")
    });
    let audit = s.audit();
    let _operator = operator.arg("--leader-elect").start();
    config.enforce(s);
    s.delete(ROLE, "$ID-shop/editors");
    s.wait_for(ROLE, "$ID-shop/editors");
    eventually("an Event", || !s.list(EVENT, "$ID-shop", "").is_empty());
    set_token(s, "Yg==");
    s.wait_until(SECRET, "$ID-shop/pull", |secret| {
        secret["data"]["token"] == "Yg=="
    });
    let edited = shape(tenants("edit"));
    grant(s, &edited, flags);
    edited.enforce(s);
    assert_eq!(
        s.get(ROLE_BINDING, "$ID-shop/viewers")["roleRef"]["name"],
        "edit"
    );
    tenant(s, "shop", &["main"]);
    s.wait_gone(ROLE, "$ID-shop/editors");
    edited.delete(s);
    s.wait_gone(RESOURCE_QUOTA, "$ID-shop/quota");
    s.wait_gone(SECRET, "$ID-shop/pull");
    eventually("the record to go", || {
        s.list(CONFIG_MAP, "$ID-system", "nsconfig.io/record")
            .is_empty()
    });
    audit
}

/// A right that is granted while the operator runs may take a moment to count.
#[track_caller]
fn assert_nothing_refused(audit: &Audit) {
    let mut refused = audit.entries();
    refused
        .retain(|request| request.code == 403 && !(request.name == "viewers" || request.dry_run));
    assert_eq!(refused, []);
}

#[test]
fn cluster_wide() {
    let s = sandbox();
    let with_companions = |config: Config| config.template(COMPANION).template(CLUSTER_READER);
    assert_nothing_refused(&live_a_whole_life(&s, s.operator(), with_companions, &[]));
    for request in [
        "delete namespaces",
        "list pods",
        "update secrets",
        "bind clusterroles/cluster-admin",
        "escalate roles/other",
        "patch namespaceconfigs",
    ] {
        assert!(!can(&s, "$ID-system:operator", request), "{request}");
    }
}

#[test]
fn with_a_watch_list() {
    let s = sandbox();
    let operator = s.operator().flag("--watch-namespaces", "$ID-shop");
    assert_nothing_refused(&live_a_whole_life(
        &s,
        operator,
        |config| config,
        &["--watch-namespaces=$ID-shop"],
    ));
    for request in [
        "list secrets -A",
        "get secrets/other -n$ID-vault",
        "create resourcequotas -n$ID-vault",
    ] {
        assert!(!can(&s, "$ID-system:operator", request), "{request}");
    }
}

#[test]
fn with_a_service_account_ref() {
    let s = sandbox();
    let account = json!({"namespace": "$ID-vault", "name": "writer"});
    let as_writer = |config: Config| config.with("serviceAccountRef", account.clone());
    assert_nothing_refused(&live_a_whole_life(&s, s.operator(), as_writer, &[]));
    assert!(!can(&s, "$ID-system:operator", "patch secrets -n$ID-shop"));
    assert!(!can(
        &s,
        "$ID-system:operator",
        "impersonate serviceaccounts/other -n$ID-vault"
    ));
    assert!(!can(&s, "$ID-vault:writer", "list secrets -n$ID-shop"));
}

#[test]
fn a_kind_that_the_text_does_not_tell_needs_a_subject() {
    let s = Sandbox::new();
    let computed = config("main")
        .template("{apiVersion: v1, kind: '{{ .Labels.kind | default \"LimitRange\" }}', metadata: {name: a}}")
        .text();
    assert!(
        s.nsconfig_with_input(&["rbac", "-f-"], &computed)
            .err()
            .contains("spec.templates[0]")
    );
    let subject = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    assert!(
        s.nsconfig_with_input(&["rbac", "-f-"], &format!("{computed}{subject}"))
            .ok()
            .contains("limitranges")
    );
}

#[test]
fn a_resource_config_with_waves_health_and_a_generated_secret() {
    let s = sandbox();
    s.create(&config_map(
        "name: request, namespace: $ID-shop, labels: {test: $ID, main: 'on'}",
        "",
    ));
    let config = (config("main").of_kind(RESOURCE_CONFIG))
        .with("subject", json!({"apiVersion": "v1", "kind": "ConfigMap"}))
        .with("wait", true)
        .with("rollout", json!({"waves": [{"size": 1}]}))
        .template("{apiVersion: v1, kind: Secret, metadata: {name: '{{ .Name }}'}}")
        .policy("generate", json!({"password": {}}))
        .template(&quota(4))
        .policy("enforcement", "Once");
    grant(&s, &config, &[]);
    eventually("the grant", || {
        can(&s, "$ID-system:operator", "list configmaps -A")
    });
    let audit = s.audit();
    let _operator = s.operator().start();
    config.enforce(&s);
    s.delete(CONFIG_MAP, "$ID-shop/request");
    s.wait_gone(RESOURCE_QUOTA, "$ID-shop/quota");
    assert!(s.exists(SECRET, "$ID-shop/request"));
    assert_nothing_refused(&audit);
}
