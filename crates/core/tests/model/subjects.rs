//! Subjects that are made again, deleted, terminating, unreadable or no longer listed.

use nsconfig_api::ConfigKind;
use nsconfig_core::config::SubjectType;
use nsconfig_core::desired::Listing;
use nsconfig_core::prune::{Names, VolumeClaimOwners};
use nsconfig_core::router::{Tally, tally};
use nsconfig_object::{ConfigId, Digest, Time};
use nsconfig_protocol::Item;
use serde_json::{Value, json};

use crate::rig::{Rig, config_map, id};

const COMPANION: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: '{{ .Name }}'} }";
const IN_COMPANION: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: '{{ .Name }}'} }";
const IN_HUB: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Name }}', namespace: hub} }";

/// The ResourceConfig `a`, with its subjects.
struct Fleet {
    rig: Rig,
    of: SubjectType,
    edits: u64,
}

fn config_id() -> ConfigId {
    ConfigId::new(ConfigKind::Resource, "a")
}

fn of_kind(kind: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind})
}

impl Fleet {
    fn new(subject: Value, templates: &Value) -> Self {
        let mut fleet = Self {
            rig: Rig::new(),
            of: SubjectType::namespaces().clone(),
            edits: 0,
        };
        fleet.rig.namespace("hub", &[]);
        fleet.configure(subject, templates);
        fleet
    }

    fn configure(&mut self, subject: Value, templates: &Value) {
        self.edits += 1;
        let metadata = json!({"name": "a", "uid": "a", "generation": self.edits});
        let spec = json!({"subject": subject, "labelSelector": {}, "templates": templates});
        let router = &mut self.rig.router;
        router.observe_config(&config_id(), &json!({"metadata": metadata, "spec": spec}));
        self.of = router
            .view()
            .configs
            .mode(&config_id())
            .active()
            .unwrap()
            .subjects
            .clone();
        router.set_listing(&self.of, Listing::Complete);
    }

    fn put(&mut self, metadata: Value, spec: Value) {
        let json = serde_json::value::to_raw_value(&json!({"metadata": metadata, "spec": spec}));
        let item = Item::read(&json.unwrap()).unwrap();
        self.rig
            .router
            .observe_listed_subject(&self.of, &item, Time::default());
        self.rig.run_for(1);
    }

    fn delete(&mut self, name: &str) {
        self.rig
            .router
            .observe_subject_deletion(&self.of, &name.into(), 0);
    }

    fn tally(&self) -> Tally {
        tally(&self.rig.router, &config_id())
    }

    fn reasons(&self) -> Vec<String> {
        self.tally()
            .failures
            .into_iter()
            .map(|it| it.reason)
            .collect()
    }
}

#[test]
fn only_a_subject_that_is_soon_made_again_alike_gets_its_data_back() {
    let companion = json!([{"objectTemplate": COMPANION}, {"objectTemplate": IN_COMPANION}]);
    let data = json!([{"objectTemplate": IN_HUB, "deletionPolicy": "Retain"}]);
    for templates in [companion, data] {
        for (kind, owner, absence, is_same) in [
            ("Node", "bob", 20, true),
            ("Node", "bob", 40, false),
            ("Node", "ann", 20, false),
            ("PersistentVolume", "bob", 20, false),
        ] {
            let mut fleet = Fleet::new(of_kind("Node"), &templates);
            for owner in ["ann", "bob"] {
                fleet.put(json!({"name": "lab", "uid": "1"}), json!({"owner": owner}));
            }
            fleet.delete("lab");
            fleet.rig.run_for(absence);
            fleet.configure(of_kind(kind), &templates);
            fleet.put(json!({"name": "lab", "uid": "2"}), json!({"owner": owner}));
            fleet.rig.run_for(40);
            let reasons = fleet.reasons();
            assert_eq!(
                reasons.is_empty(),
                is_same,
                "{kind} {owner} {absence} {templates}"
            );
            assert!(
                reasons.iter().all(|reason| reason == "Conflict"),
                "{reasons:?}"
            );
        }
    }
}

#[test]
fn a_slip_in_the_subjects_kind_or_namespace_is_held() {
    let subject =
        |kind, namespace| json!({"apiVersion": "v1", "kind": kind, "namespace": namespace});
    let templates = json!([{"objectTemplate": IN_HUB}]);
    for slip in [subject("Service", "hbu"), subject("Pod", "hub")] {
        let mut fleet = Fleet::new(subject("Service", "hub"), &templates);
        for number in 0..11 {
            fleet.put(
                json!({"name": format!("s{number}"), "namespace": "hub"}),
                json!({}),
            );
        }
        fleet.configure(slip, &templates);
        fleet.rig.run_for(40);
        assert_eq!(
            (fleet.rig.objects.len(), fleet.tally().objects.held),
            (11, 11)
        );
    }
}

#[test]
fn deleted_subjects_count_only_where_data_goes_with_them() {
    for (template, left) in [(COMPANION, 11), (IN_HUB, 0)] {
        let templates = json!([{"objectTemplate": template, "deletionPolicy": "Delete"}]);
        let mut fleet = Fleet::new(of_kind("Node"), &templates);
        let names = Vec::from_iter((0..11).map(|number| format!("s{number}")));
        names
            .iter()
            .for_each(|name| fleet.put(json!({"name": name}), json!({})));
        names.iter().for_each(|name| fleet.delete(name));
        fleet.rig.run_for(40);
        assert_eq!(fleet.rig.objects.len(), left, "{template}");
    }
}

#[test]
fn a_terminating_or_unreadable_subject_keeps_what_it_has() {
    let deep = (0..150).fold(json!({}), |inner, _| json!({"a": inner}));
    for (deleted_at, spec, reasons) in [
        (json!("2030-01-01T00:00:00Z"), json!({}), vec![]),
        (Value::Null, deep, vec!["MatchFailed"]),
    ] {
        let mut fleet = Fleet::new(of_kind("Node"), &json!([{"objectTemplate": IN_HUB}]));
        fleet.put(json!({"name": "lab"}), json!({}));
        fleet.put(
            json!({"name": "lab", "deletionTimestamp": deleted_at}),
            spec,
        );
        fleet.rig.run_for(100);
        assert_eq!(fleet.rig.names(), ["hub/lab"]);
        assert_eq!(fleet.reasons(), reasons);
        fleet.delete("lab");
        fleet.rig.run_for(33);
        assert_eq!(fleet.rig.objects.len(), 0);
    }
}

#[test]
fn a_suspended_subjects_objects_outlast_the_config() {
    let mut rig = Rig::new();
    rig.namespaces(0..3, &["a"]);
    rig.config("a", &[&config_map("own")], json!({}));
    rig.run_for(1);
    let suspensions = json!([{"name": "n0"}, {"name": "n1", "until": "2020-01-01T00:00:00Z"}]);
    rig.config(
        "a",
        &[&config_map("own")],
        json!({"suspendFor": suspensions}),
    );
    rig.router.assume_deleted(&id("a"));
    rig.run_for(40);
    assert_eq!(rig.names(), ["n0/own"]);
}

#[test]
fn every_subjects_lookups_are_read_before_an_object_goes_that_any_could_render() {
    let mut rig = Rig::new();
    rig.namespace("hub", &[]);
    rig.namespaces(0..2, &["a"]);
    rig.config(
        "a",
        &[&IN_HUB.replace(".Name", "sha256sum .Name")],
        json!({}),
    );
    rig.run_for(1);
    rig.namespace("n0", &[]);
    rig.run_for(33);
    assert_eq!(rig.lookups_read, [Names::All]);
}

#[test]
fn a_volume_claim_keeps_no_account() {
    let mut rig = Rig::new();
    rig.namespace("n0", &["a"]);
    let account = config_map("robot").replace("ConfigMap", "ServiceAccount");
    rig.config("a", &[&account, &config_map("own")], json!({}));
    rig.run_for(1);
    let uids = rig
        .objects
        .values()
        .map(|object| Digest::of(&object["metadata"]["uid"]));
    rig.readings = Some(VolumeClaimOwners {
        uids: uids.collect(),
        ..VolumeClaimOwners::default()
    });
    rig.namespace("n0", &[]);
    rig.run_for(33);
    assert_eq!(rig.names(), ["n0/own"]);
}

#[test]
fn a_template_that_fails_keeps_no_revoked_binding_and_no_exception_that_has_run_out() {
    let failing = |kind: &str| {
        format!(
            "{{{{ if hasKey .Labels \"bad\" }}}}{{{{ fail \"bad\" }}}}{{{{ end }}}}\n{}",
            object(kind, "other")
        )
    };
    fn object(kind: &str, name: &str) -> String {
        match kind {
            "ConfigMap" => config_map(name),
            _ => format!(
                "apiVersion: rbac.authorization.k8s.io/v1\nkind: {kind}\nmetadata:\n  name: {name}\nroleRef: {{kind: Role, name: a}}\n"
            ),
        }
    }
    let run_out = json!([{"name": "n0", "values": {}, "until": "2020-01-01T00:00:00Z"}]);
    // The object's kind, the failing template's, whether the object's template is removed, whether the subject is the only one, the exceptions, and whether it stays.
    for (kind, failing_kind, is_removed, is_alone, exceptions, stays) in [
        ("RoleBinding", "ConfigMap", true, true, json!([]), true),
        ("RoleBinding", "RoleBinding", false, false, json!([]), false),
        ("RoleBinding", "RoleBinding", true, false, json!([]), false),
        ("ConfigMap", "ConfigMap", false, true, run_out, false),
        ("ConfigMap", "ConfigMap", false, false, json!([]), true),
    ] {
        let given = format!(
            "{{{{ if .Values.on }}}}\n{}{{{{ end }}}}",
            object(kind, "given")
        );
        let templates = [&*failing(failing_kind), &given];
        let mut rig = Rig::new();
        rig.namespace("n0", &["a"]);
        rig.namespaces(1..usize::from(!is_alone) + 1, &["a"]);
        rig.config("a", &templates, json!({"values": {"on": true}}));
        rig.run_for(2);
        rig.namespace("n0", &["a", "bad"]);
        let spec = json!({"values": {"on": false}, "valuesFor": exceptions});
        rig.config("a", &templates[..2 - usize::from(is_removed)], spec);
        rig.run_for(40);
        let expected = &["n0/given", "n0/other"][usize::from(!stays)..];
        let mut names = rig.names();
        names.retain(|name| name.starts_with("n0/"));
        names.sort();
        assert_eq!(names, expected, "{kind} {failing_kind} {is_removed}");
    }
}

#[test]
fn each_of_many_configs_finds_its_subjects_as_labels_and_selectors_change() {
    let mut rig = Rig::new();
    let selecting = |label: &str| json!({"labelSelector": {"matchLabels": {label: "on"}}});
    rig.namespaces(0..3, &["red"]);
    for index in 0..20 {
        rig.config(&format!("idle-{index}"), &[], selecting("red"));
    }
    rig.run_for(1);
    rig.namespace("n1", &["blue"]);
    rig.namespace("n3", &["red"]);
    rig.config("a", &[&config_map("own")], selecting("red"));
    rig.run_for(1);
    assert_eq!(rig.names(), ["n0/own", "n2/own", "n3/own"]);
    rig.config("a", &[&config_map("own")], selecting("blue"));
    rig.run_for(60);
    assert_eq!(rig.names(), ["n1/own"]);
}
