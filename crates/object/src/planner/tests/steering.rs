//! How far a name reaches that a subject has a say in.

use super::*;

fn object(kind: &str, metadata: &str) -> String {
    let api_version = if kind == "ClusterRole" {
        "rbac.authorization.k8s.io/v1"
    } else {
        "v1"
    };
    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{ {metadata} }} }}")
}

/// What becomes of an absent object and of someone else's, with no policy and then under `Merge`.
fn outcomes(kind: ConfigKind, subject: &str, template: &str) -> String {
    let pair = Pair::new(ConfigId::new(kind, "a"), subject.into());
    let mut outcomes = Vec::new();
    for policy in [Value::Null, json!("Merge")] {
        let desired = desired_by(&pair, template, json!({"adoptionPolicy": policy}));
        for live in [None, theirs(&desired, json!({}))] {
            outcomes.push(Played::take(wanting(&[&desired]), live).summary());
        }
    }
    outcomes.join(" ")
}

#[test]
fn a_computed_name_reaches_only_what_is_the_subjects() {
    const FREE: &str = "Owner Merged Owner Merged";
    const IF_STATED: &str = "Conflict Conflict Owner Merged";
    const NEW_OR_STATED: &str = "Owner Conflict Owner Merged";
    const ONLY_NEW: &str = "Owner Conflict Owner Conflict";
    const NEVER: &str = "Conflict Conflict Conflict Conflict";
    let (tenant, group, resource) = (
        ConfigKind::Namespace,
        ConfigKind::Group,
        ConfigKind::Resource,
    );
    let rows = [
        (tenant, "shop", "ConfigMap", "name: '{{ .Name }}'", FREE),
        (tenant, "kube-system", "ConfigMap", "name: a", FREE),
        (
            tenant,
            "shop",
            "ConfigMap",
            "name: a, namespace: kube-system",
            FREE,
        ),
        (
            tenant,
            "shop",
            "ConfigMap",
            "name: a, namespace: '{{ .Name }}-tools'",
            IF_STATED,
        ),
        (
            tenant,
            "shop",
            "ConfigMap",
            "name: '{{ .Name }}', namespace: tools",
            NEW_OR_STATED,
        ),
        (
            tenant,
            "shop",
            "ConfigMap",
            "name: '{{ .Name }}', namespace: kube-system",
            ONLY_NEW,
        ),
        (
            tenant,
            "shop",
            "ConfigMap",
            "name: '{{ .Name }}', namespace: nsconfig",
            ONLY_NEW,
        ),
        (
            tenant,
            "kube",
            "ConfigMap",
            "name: a, namespace: '{{ .Name }}-system'",
            NEVER,
        ),
        (
            tenant,
            "ns",
            "ConfigMap",
            "name: a, namespace: '{{ .Name }}config'",
            NEVER,
        ),
        (
            tenant,
            "open",
            "ConfigMap",
            "name: a, namespace: '{{ .Name }}shift'",
            NEVER,
        ),
        (
            tenant,
            "kube",
            "Namespace",
            "name: '{{ .Name }}-system'",
            NEVER,
        ),
        (
            tenant,
            "shop",
            "ClusterRole",
            "name: '{{ .Name }}-admin'",
            NEW_OR_STATED,
        ),
        (
            tenant,
            "cluster",
            "ClusterRole",
            "name: '{{ .Name }}-admin'",
            NEVER,
        ),
        (
            tenant,
            "node",
            "ClusterRole",
            "name: 'system:{{ .Name }}'",
            ONLY_NEW,
        ),
        (tenant, "shop", "ClusterRole", "name: cluster-admin", FREE),
        (
            group,
            "shop",
            "ConfigMap",
            "name: a, namespace: '{{ .Name }}'",
            NEW_OR_STATED,
        ),
        (
            group,
            "shop",
            "ConfigMap",
            "name: '{{ .Name }}', namespace: tools",
            NEW_OR_STATED,
        ),
        (
            resource,
            "shop",
            "ConfigMap",
            "name: a, namespace: '{{ .Name }}'",
            IF_STATED,
        ),
        (
            resource,
            "shop",
            "ConfigMap",
            "name: '{{ .Name }}', namespace: tools",
            NEW_OR_STATED,
        ),
        (
            resource,
            "shop/web",
            "ConfigMap",
            "name: '{{ .Name }}'",
            NEW_OR_STATED,
        ),
        (resource, "shop/web", "ConfigMap", "name: a", FREE),
        (
            group,
            "default",
            "ConfigMap",
            "name: a, namespace: '{{ .Name }}'",
            NEVER,
        ),
        (
            group,
            "shop",
            "ClusterRole",
            "name: '{{ .Name }}'",
            NEW_OR_STATED,
        ),
    ];
    for (config_kind, subject, kind, metadata, expected) in rows {
        let actual = outcomes(config_kind, subject, &object(kind, metadata));
        assert_eq!(actual, expected, "{kind} {metadata} for {subject}");
    }
}

#[test]
fn what_is_enforced_stays_so_and_anothers_object_is_not_joined() {
    let template = object("ConfigMap", "name: a, namespace: '{{ .Name }}-tools'");
    let stated = desired_with(&template, json!({"adoptionPolicy": "Merge"}));
    assert_eq!(
        created(&stated)
            .then(wanting(&[&desired(&template)]))
            .summary(),
        "Owner"
    );

    let role = |name: &str, label: &str| {
        object(
            "ClusterRole",
            &format!("name: '{name}', labels: {{ {label}: x }}"),
        )
    };
    let platforms = created(&desired_by(
        &pair("b", "infra"),
        &role("shop", "theirs"),
        json!({}),
    ));
    let neighbours = created(&desired_by(
        &pair("a", "blog"),
        &role("shop", "theirs"),
        json!({}),
    ));
    let namesake = desired(&role("{{ .Name }}", "ours"));
    for made in [platforms, neighbours] {
        assert_eq!(made.then(wanting(&[&namesake])).summary(), "Owner Conflict");
    }
}

#[test]
fn groups_share_a_namespace_that_no_users_name_reaches() {
    let by = |kind: ConfigKind, config: &str| {
        let pair = Pair::new(ConfigId::new(kind, config), "shop".into());
        desired_by(&pair, COMPANION, json!({}))
    };
    let made = created(&by(ConfigKind::Group, "a"));
    for (kind, expected) in [
        (ConfigKind::Group, "Owner Owner"),
        (ConfigKind::User, "Owner Conflict"),
    ] {
        assert_eq!(made.then(wanting(&[&by(kind, "b")])).summary(), expected);
    }
}
