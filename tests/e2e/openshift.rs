//! GroupConfig and UserConfig, on stand-ins for OpenShift's kinds. Projects and the legacy authorization
//! kinds have none: OpenShift stores them as Namespaces and RBAC objects, and any request for one would fail here.

use std::sync::{Arc, LazyLock};

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{ControlPlane, Sandbox};
use serde_json::json;

use crate::support::*;

const GROUP: Kind = ("user.openshift.io/v1", "Group");

fn stand_in(group: &str, kind: &str, plural: &str) -> String {
    open_crd(kind, &["v1"])
        .replace(&format!("{}s", kind.to_lowercase()), plural)
        .replace("$ID.example.com", group)
        .replace("Namespaced", "Cluster")
}

fn openshift() -> Sandbox {
    static PLANE: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| {
        let plane = ControlPlane::start();
        for (kind, plural) in [
            ("Group", "groups"),
            ("User", "users"),
            ("Identity", "identities"),
        ] {
            plane.apply(&stand_in("user.openshift.io", kind, plural));
        }
        plane.into()
    });
    Sandbox::on(PLANE.clone())
}

fn group(s: &Sandbox, name: &str, users: &[&str]) {
    let metadata = json!({"name": name, "labels": {"test": "$ID", "teams": "on"}});
    s.apply(
        &json!({"apiVersion": GROUP.0, "kind": GROUP.1, "metadata": metadata, "users": users})
            .to_string(),
    );
}

#[test]
fn a_group_config_makes_namespaces_that_a_namespace_config_then_fills() {
    let s = openshift();
    let _operator = s.operator().start();
    group(&s, "$ID-shop", &["ann"]);
    config("fill").template(SETTINGS).enforce(&s);
    let teams = config("teams")
        .of_kind(GROUP_CONFIG)
        .template("{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}-dev', labels: {test: $ID, fill: 'on'} } }")
        .template(&config_map("name: members, namespace: '{{ .Name }}-dev'", r#"users: '{{ join "," .Users }}'"#));
    teams.enforce(&s);
    s.wait_for(CONFIG_MAP, "$ID-shop-dev/settings");
    group(&s, "$ID-shop", &["ann", "bo"]);
    s.wait_until(CONFIG_MAP, "$ID-shop-dev/members", |members| {
        members["data"]["users"] == "ann,bo"
    });

    s.delete(GROUP, "$ID-shop");
    s.wait_gone(CONFIG_MAP, "$ID-shop-dev/members");
    s.wait_until(NAMESPACE, "$ID-shop-dev", |namespace| {
        roles(namespace) == ["Retained"]
    });
    assert!(s.exists(CONFIG_MAP, "$ID-shop-dev/settings"));
}

#[test]
fn a_user_config_follows_identities() {
    let s = openshift();
    let _operator = s.operator().start();
    let user = s.create("{apiVersion: user.openshift.io/v1, kind: User, metadata: {name: $ID-ann, labels: {test: $ID, staff: 'on'}}}");
    let identity = |provider: &str, department: &str| {
        let identity = json!({"apiVersion": GROUP.0, "kind": "Identity", "metadata": {"name": "$ID-ann"}, "providerName": provider, "extra": {"department": department}, "user": {"name": "$ID-ann", "uid": uid(&user)}});
        s.apply(&identity.to_string());
    };
    identity("github", "sales");
    let staff = config("staff")
        .of_kind(USER_CONFIG)
        .with("providerName", "ldap")
        .with(
            "identityExtraFieldSelector",
            json!({"matchLabels": {"department": "sales"}}),
        )
        .template(CLUSTER_READER);
    assert_eq!(staff.enforce(&s)["subjects"]["selected"], 0);
    identity("ldap", "sales");
    s.wait_for(CLUSTER_ROLE, "$ID-ann-reader");
    identity("ldap", "legal");
    s.wait_gone(CLUSTER_ROLE, "$ID-ann-reader");
}

#[test]
fn projects_and_legacy_bindings_are_written_as_what_openshift_stores() {
    let s = openshift();
    let _operator = s.operator().start();
    group(&s, "$ID-shop", &[]);
    group(&s, "$ID-taken", &[]);
    let taken = tenant(&s, "taken", &[]);
    let teams = config("teams")
        .of_kind(GROUP_CONFIG)
        .template("{apiVersion: project.openshift.io/v1, kind: Project, metadata: {name: '{{ .Name }}'} }")
        .template("{apiVersion: project.openshift.io/v1, kind: ProjectRequest, metadata: {name: '{{ .Name }}-dev'}, displayName: Dev}")
        .template("{apiVersion: authorization.openshift.io/v1, kind: RoleBinding, metadata: {name: team, namespace: '{{ .Name }}'}, roleRef: {name: edit}, groupNames: ['{{ .Name }}']}");
    teams.apply(&s).stalled(&s, "Conflict");
    let binding = s.wait_for(ROLE_BINDING, "$ID-shop/team");
    assert_eq!(binding["roleRef"]["kind"], "ClusterRole");
    assert_eq!(binding["subjects"][0]["name"], s.expand("$ID-shop"));
    let requested = s.wait_for(NAMESPACE, "$ID-shop-dev");
    assert_eq!(
        requested["metadata"]["annotations"]["openshift.io/display-name"],
        "Dev"
    );
    teams.delete(&s);
    s.wait_gone(ROLE_BINDING, "$ID-shop/team");
    s.wait_until(NAMESPACE, "$ID-shop", |namespace| {
        roles(namespace) == ["Retained"]
    });
    assert_eq!(s.get(NAMESPACE, "$ID-taken"), taken);
    assert!(!s.exists(ROLE_BINDING, "$ID-taken/team"));
}

#[test]
fn a_group_config_is_taken_over_from_the_incumbent_in_place() {
    let s = openshift();
    group(&s, "$ID-shop", &[]);
    let teams = config("teams")
        .of_kind(GROUP_CONFIG)
        .template("{apiVersion: project.openshift.io/v1, kind: Project, metadata: {name: '{{ .Name }}'} }")
        .template(&VIEWERS.replace("name: viewers", "name: viewers, namespace: '{{ .Name }}'"));
    teams.apply(&s);
    s.merge_patch(
        GROUP_CONFIG,
        &teams.name,
        json!({"metadata": {"finalizers": ["groupconfig-controller"]}}),
    );
    let namespace = s.create("{apiVersion: v1, kind: Namespace, metadata: {name: $ID-shop}}");
    let binding = VIEWERS.replace("name: viewers", "name: viewers, namespace: $ID-shop");
    let binding = s.create(&binding.replace("{{ .Name }}", "$ID-shop"));
    let _operator = s.operator().start();
    teams.stalled(&s, "NeedsAdoption");

    s.account()
        .nsconfig_with_input(&["adopt", "--config-selector=test=$ID", "--yes"], "")
        .ok();
    teams.ready(&s);
    for (kind, name, before) in [
        (NAMESPACE, "$ID-shop", namespace),
        (ROLE_BINDING, "$ID-shop/viewers", binding),
    ] {
        let after = s.get(kind, name);
        assert_eq!(
            (uid(&after), roles(&after)),
            (uid(&before), vec!["Owner".to_owned()])
        );
    }
    s.delete(GROUP, "$ID-shop");
    s.wait_gone(ROLE_BINDING, "$ID-shop/viewers");
}

#[test]
fn groups_cost_nothing_until_a_config_needs_them_and_it_starts_once_they_are_served() {
    let s = Sandbox::exclusive();
    let audit = s.audit();
    let _operator = s.operator().start();
    wait_for_a_prune(&s);
    assert!(
        audit
            .entries()
            .iter()
            .all(|entry| !entry.uri.contains("openshift"))
    );

    let teams = config("teams")
        .of_kind(GROUP_CONFIG)
        .template(CLUSTER_READER);
    teams.apply(&s).stalled(&s, "KindNotServed");
    wait_for_a_prune(&s);
    s.apply(&stand_in("user.openshift.io", "Group", "groups"));
    group(&s, "$ID-shop", &[]);
    s.wait_for(CLUSTER_ROLE, "$ID-shop-reader");
}
