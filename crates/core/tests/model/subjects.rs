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
