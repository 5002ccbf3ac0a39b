//! Objects that are made once, and aggregates.

use serde_json::{Value, json};

use crate::rig::{Rig, config_map};

fn configure(rig: &mut Rig, template: &str, policy: (&str, &str), mut spec: Value) {
    spec["templates"] = json!([{"objectTemplate": template, policy.0: policy.1}]);
    rig.config("a", &[], spec);
    rig.run_for(2);
}

/// Someone deletes every object. Returns how many are made again.
fn made_again(rig: &mut Rig) -> usize {
    rig.objects.clear();
    rig.router.resync();
    rig.run_for(1);
    rig.objects.len()
}

#[test]
fn an_object_is_made_once_for_each_content_and_each_stay_of_its_subject() {
    let once = |rig: &mut Rig, value: &str| {
        let template = format!("{}data:\n  a: {value}\n", config_map("own"));
        configure(rig, &template, ("enforcement", "Once"), json!({}));
    };
    let mut rig = Rig::new();
    rig.namespace("n0", &["a"]);
    for value in ["one", "two", "one"] {
        once(&mut rig, value);
        assert_eq!((rig.objects.len(), made_again(&mut rig)), (1, 0), "{value}");
    }
    for (absence, count) in [(20, 0), (40, 1)] {
        rig.namespace("n0", &[]);
        rig.run_for(absence);
        rig.namespace("n0", &["a"]);
        rig.run_for(1);
        assert_eq!(rig.objects.len(), count);
    }
}

#[test]
fn an_undecided_subject_stays_in_an_aggregate_or_out_of_it_as_it_was() {
    let listing = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: all, namespace: infra}\ndata:\n  all: '{{ range .Subjects }}{{ .Name }} {{ end }}'";
    let spec = json!({"labelMatchTemplate": {"a": "{{ if hasKey .Labels \"known\" }}on{{ else }}{{ div 1 0 }}{{ end }}"}});
    let listed = |rig: &Rig| rig.objects.values().next().unwrap()["data"]["all"].clone();
    let mut rig = Rig::new();
    rig.namespace("infra", &[]);
    rig.namespaces(0..3, &["a", "known"]);
    configure(&mut rig, listing, ("scope", "Config"), spec);
    assert_eq!(listed(&rig), "n0 n1 n2 ");
    rig.namespace("n0", &[]);
    rig.namespace("n1", &["a"]);
    rig.namespace("n9", &["a"]);
    rig.run_for(33);
    assert_eq!(listed(&rig), "n1 n2 ");
}

#[test]
fn what_was_merged_into_once_can_be_adopted() {
    let mut rig = Rig::new();
    rig.namespace("n0", &["a"]);
    let metadata = json!({"name": "own", "namespace": "n0"});
    rig.put_back(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    for policy in ["Merge", "Adopt"] {
        let template = json!({"enforcement": "Once", "adoptionPolicy": policy, "objectTemplate": config_map("own")});
        rig.config("a", &[], json!({"templates": [template]}));
        rig.run_for(5);
    }
    rig.namespace("n0", &[]);
    rig.run_for(60);
    assert!(rig.objects.is_empty());
}
