//! The subjects of ResourceConfigs.

use nsconfig_api::ConfigKind;
use nsconfig_core::Settings;
use nsconfig_core::desired::Listing;
use nsconfig_core::router::tally;
use nsconfig_object::{ConfigId, Time};
use serde_json::{Value, json};

use crate::rig::{Rig, config_map};

fn id() -> ConfigId {
    ConfigId::new(ConfigKind::Resource, "a")
}

/// A config that selects all of `subjects`, which are of one core kind and given by their metadata.
fn configure(rig: &mut Rig, kind: &str, template: &str, mut spec: Value, subjects: &[Value]) {
    spec["subject"] = json!({"apiVersion": "v1", "kind": kind});
    spec["labelSelector"] = json!({});
    spec["templates"] = json!([{"objectTemplate": template}]);
    let metadata = json!({"name": "a", "uid": "a", "generation": 1});
    rig.router
        .observe_config(&id(), &json!({"metadata": metadata, "spec": spec}));
    let config = rig.router.view().configs.mode(&id()).active().cloned();
    let of = &config.unwrap().subjects;
    for metadata in subjects {
        let text = |field: &str| metadata[field].as_str().unwrap_or_default();
        let name = of.name_of(text("namespace"), text("name"));
        let object = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
        rig.router
            .observe_subject(of, &name, object, Time::default());
    }
    rig.router.set_listing(of, Listing::Complete);
    rig.run_for(1);
}

fn scoped_rig() -> Rig {
    let mut settings = Settings::default();
    settings.scope.selector = "inside".parse().unwrap();
    Rig::with(settings)
}

#[test]
fn only_a_subject_with_a_namespace_is_called_by_two_names() {
    for (kind, metadata, called) in [
        ("Namespace", json!({"name": "shop"}), "shop"),
        ("Node", json!({"name": "shop"}), "shop"),
        (
            "Service",
            json!({"name": "shop", "namespace": "shop"}),
            "shop/shop",
        ),
    ] {
        let mut rig = Rig::new();
        rig.namespace("shop", &[]);
        configure(&mut rig, kind, "{{ fail .Name }}", json!({}), &[metadata]);
        assert_eq!(tally(&rig.router, &id()).failures[0].subject, called);
    }
}

#[test]
fn a_namespace_is_suspended_by_its_name_and_left_alone_outside_the_scope() {
    let mut rig = scoped_rig();
    rig.namespace("bank", &["inside"]);
    rig.namespace("blog", &[]);
    rig.namespace("shop", &["inside"]);
    let subjects = ["bank", "blog", "shop"].map(|name| json!({"name": name}));
    let spec = json!({"suspendFor": [{"name": "bank"}]});
    configure(&mut rig, "Namespace", &config_map("own"), spec, &subjects);
    assert_eq!(rig.names(), ["shop/own"]);
}

#[test]
fn subjects_come_into_scope_with_their_namespace() {
    for (kind, metadata) in [
        ("Service", json!({"name": "web", "namespace": "shop"})),
        ("Namespace", json!({"name": "shop"})),
    ] {
        let mut rig = scoped_rig();
        rig.namespace("shop", &[]);
        configure(&mut rig, kind, &config_map("own"), json!({}), &[metadata]);
        assert_eq!(rig.names(), [""; 0], "{kind}");
        rig.namespace("shop", &["inside"]);
        rig.run_for(1);
        assert_eq!(rig.names(), ["shop/own"], "{kind}");
    }
}

#[test]
fn an_update_of_a_status_is_rendered_only_where_a_template_reads_it() {
    for (value, renders) in [
        (".Object.metadata.name", 0),
        (r#"dig "status" "phase" "none" .Object"#, 1),
    ] {
        let mut rig = Rig::new();
        rig.namespace("shop", &[]);
        let metadata = json!({"name": "web", "namespace": "shop", "resourceVersion": "1"});
        let template = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: own}}\ndata:\n  a: {{{{ {value} }}}}"
        );
        configure(
            &mut rig,
            "Service",
            &template,
            json!({}),
            std::slice::from_ref(&metadata),
        );
        let config = rig.router.view().configs.mode(&id()).active().cloned();
        let of = &config.unwrap().subjects;
        let mut object = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata});
        for (part, expected) in [("status", renders), ("spec", 1)] {
            object[part] = json!({"phase": "Up"});
            object["metadata"]["resourceVersion"] = rig.next_serial().to_string().into();
            let name = of.name_of("shop", "web");
            rig.router
                .observe_subject(of, &name, object.clone(), Time::default());
            let evaluations = std::iter::from_fn(|| rig.router.evaluate_next(&rig.environment));
            assert_eq!(
                evaluations.count(),
                expected,
                "{value} after an update of {part}"
            );
        }
    }
}
