//! `lookup` in a live cluster.

use nsconfig_testkit::kinds::*;
use nsconfig_testkit::{Audit, Sandbox, eventually};
use serde_json::json;

use crate::support::*;

fn requests(audit: &Audit, verb: &str, resource: &str) -> Vec<String> {
    audit
        .entries()
        .into_iter()
        .filter(|entry| entry.verb == verb && entry.resource == resource)
        .map(|entry| entry.uri)
        .collect()
}

#[test]
fn a_subject_renders_again_when_what_it_looked_up_appears_changes_or_goes() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    tenant(&s, "shop", &["go", "jinja"]);
    let go = r#"value: '{{ dig "data" "size" "none" (lookup "v1" "ConfigMap" .Name "source") }}', count: '{{ len (lookup "v1" "Secret" .Name "").items }}'"#;
    config("go")
        .template(&config_map("name: go", go))
        .enforce(&s);
    let jinja =
        r#"value: '{{ (lookup("v1", "ConfigMap", name, "source").data or {}).size or "none" }}'"#;
    config("jinja")
        .with("templateEngine", "Jinja")
        .template(&config_map("name: jinja", jinja))
        .enforce(&s);
    let shows = |value: &str| {
        ["go", "jinja"].map(|name| {
            s.wait_until(CONFIG_MAP, &format!("$ID-shop/{name}"), |object| {
                object["data"]["value"] == value
            })
        })
    };
    shows("none");
    for size in ["small", "large"] {
        s.apply(&config_map(
            "name: source, namespace: $ID-shop",
            &format!("size: {size}"),
        ));
        shows(size);
    }
    s.delete(CONFIG_MAP, "$ID-shop/source");
    shows("none");
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $ID-shop}}");
    s.wait_until(CONFIG_MAP, "$ID-shop/go", |object| {
        object["data"]["count"] == "1"
    });
}

#[test]
fn one_secret_for_all_namespaces_costs_one_narrow_watch_that_ends_with_its_use() {
    let s = Sandbox::new();
    let operator = s.operator().start();
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: pull, namespace: $ID-system}, stringData: {a: b}}");
    (0..10).for_each(|number| drop(tenant(&s, &format!("n{number}"), &["a"])));
    let audit = s.audit();
    config("a")
        .template(&config_map(
            "name: copy",
            r#"a: '{{ (lookup "v1" "Secret" "$ID-system" "pull").data.a }}'"#,
        ))
        .enforce(&s);
    let watches = requests(&audit, "watch", "secrets");
    assert!(
        matches!(&watches[..], [uri] if uri.contains(&s.expand("/$ID-system/")) && uri.contains("metadata.name%3Dpull")),
        "{watches:?}"
    );
    let mut reads = requests(&audit, "get", "secrets");
    reads.retain(|uri| uri.contains("/secrets/pull"));
    assert_eq!(
        (reads.len(), requests(&audit, "list", "secrets").len()),
        (1, 1)
    );

    let open = operator.metric("nsconfig_watches", &[]).unwrap();
    config("a")
        .template(&config_map("name: copy", ""))
        .enforce(&s);
    eventually("the watch to end", || {
        operator.metric("nsconfig_watches", &[]) == Some(open - 1.0)
    });
}

#[test]
fn lookups_in_many_namespaces_share_a_few_watches() {
    let s = Sandbox::new();
    let _operator = s.operator().start();
    (0..30).for_each(|number| drop(tenant(&s, &format!("n{number}"), &["a"])));
    let audit = s.audit();
    config("a")
        .template(&config_map(
            "name: copy",
            r#"found: '{{ not (empty (lookup "v1" "Secret" .Name "source")) }}'"#,
        ))
        .enforce(&s);
    assert!(requests(&audit, "watch", "secrets").len() <= 17);
    for namespace in ["$ID-n0", "$ID-n9"] {
        s.create(&format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: source, namespace: {namespace}}}}}"
        ));
        s.wait_until(CONFIG_MAP, &format!("{namespace}/copy"), |copy| {
            copy["data"]["found"] == "true"
        });
    }
}

#[test]
fn a_failed_lookup_is_an_error_that_deletes_nothing_and_heals() {
    let s = restricted_sandbox();
    grant(
        &s,
        "operator",
        "$ID-objects",
        None,
        json!([rule("", &["configmaps"], MANAGE)]),
    );
    let _operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    config("a").template(SETTINGS).enforce(&s);
    let audit = s.audit();
    let if_found = |api_version: &str, kind: &str| {
        config("a").template(&format!(
            r#"{{{{ if lookup "{api_version}" "{kind}" .Name "switch" }}}}{SETTINGS}{{{{ end }}}}"#
        ))
    };
    assert!(
        if_found("$ID.example.com/v1", "Widget")
            .apply(&s)
            .stalled(&s, "LookupFailed")
            .contains("does not serve")
    );
    assert!(
        if_found("v1", "Secret")
            .apply(&s)
            .stalled(&s, "Forbidden")
            .contains("cannot get resource \"secrets\"")
    );
    assert_nothing_deleted(&s, &audit);

    grant(
        &s,
        "operator",
        "only-get",
        Some("$ID-shop"),
        json!([rule("", &["secrets"], &["get"])]),
    );
    s.wait_gone(CONFIG_MAP, "$ID-shop/settings");
    s.create("{apiVersion: v1, kind: Secret, metadata: {name: switch, namespace: $ID-shop}}");
    s.wait_for(CONFIG_MAP, "$ID-shop/settings");
}

#[test]
fn a_default_outlives_a_failure_of_its_body_and_the_loss_of_its_marks() {
    let s = Sandbox::new();
    let mut operator = s.operator().start();
    tenant(&s, "shop", &["a"]);
    let seed = |value: &str| {
        let object = config_map("name: seed", &format!("k: {value}"));
        let guard = r#"{{ if not (lookup "v1" "ConfigMap" .Name "seed") }}"#;
        config("a").template(&format!("{guard}{object}{{{{ end }}}}"))
    };
    seed("v").enforce(&s);
    let made = s.wait_until(CONFIG_MAP, "$ID-shop/seed", |it| {
        it["metadata"]["annotations"]
            .to_string()
            .contains("isDefault")
    });
    seed("'{{ .Values.misspelt }}'")
        .apply(&s)
        .stalled(&s, "RenderFailed");
    wait_for_a_prune(&s);
    seed("v").enforce(&s);
    operator.stop();
    let stripped = json!({"metadata": {"labels": null, "annotations": null}});
    s.merge_patch(CONFIG_MAP, "$ID-shop/seed", stripped);
    operator.spawn();
    wait_for_a_prune(&s);
    assert_eq!(uid(&s.get(CONFIG_MAP, "$ID-shop/seed")), uid(&made));
    tenant(&s, "shop", &[]);
    eventually("it to go", || !s.exists(CONFIG_MAP, "$ID-shop/seed"));
}
