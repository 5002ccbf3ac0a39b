//! The router's conclusions depend on where things stand, and not on how they came to.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use crate::rig::{Rig, id};

const CONFIGS: [&str; 3] = ["a", "b", "c"];
const NAMESPACES: [&str; 4] = ["n0", "n1", "n2", "n3"];
const TEMPLATES: [&str; 4] = [
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: own} }",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: shared, namespace: common} }",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: filled, namespace: common}, data: { {{ .Name }}: here} }",
    "{apiVersion: v1, kind: Secret, metadata: {name: '{{ if hasKey .Labels \"team\" }}team{{ else }}none{{ end }}'} }",
];

#[test]
fn any_history_ends_where_a_fresh_start_does() {
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let [mut rig, mut fresh] = [Rig::new(), Rig::new()];
        let (mut configs, mut namespaces) = (BTreeMap::new(), BTreeMap::new());
        rig.namespace("common", &[]);
        for _ in 0..25 {
            let config = random.choice(CONFIGS).unwrap();
            match random.u8(..8) {
                0 | 1 => {
                    let templates = Vec::from_iter(TEMPLATES.into_iter().filter(|_| random.bool()));
                    rig.config(config, &templates, json!({}));
                    configs.insert(config, templates);
                }
                2..=4 => {
                    let namespace = random.choice(NAMESPACES).unwrap();
                    let labels = Vec::from_iter(
                        CONFIGS
                            .into_iter()
                            .chain(["team"])
                            .filter(|_| random.bool()),
                    );
                    rig.namespace(namespace, &labels);
                    namespaces.insert(namespace, labels);
                }
                5 => {
                    rig.router.assume_deleted(&id(config));
                    configs.remove(config);
                }
                _ => rig.run_for(random.u64(..20)),
            }
        }
        fresh.namespace("common", &[]);
        namespaces
            .iter()
            .for_each(|(name, labels)| fresh.namespace(name, labels));
        configs
            .iter()
            .for_each(|(name, templates)| fresh.config(name, templates, json!({})));
        rig.run_for(70);
        fresh.run_for(1);
        let content =
            |rig: &Rig| Vec::from_iter(rig.objects.values().map(|object| object["data"].clone()));
        assert_eq!(
            (rig.names(), content(&rig)),
            (fresh.names(), content(&fresh)),
            "seed {seed}"
        );
        for config in CONFIGS {
            let [ours, theirs] = [&rig, &fresh].map(|rig| rig.tally(config));
            assert_eq!(
                (ours.subjects, ours.objects),
                (theirs.subjects, theirs.objects),
                "seed {seed}"
            );
        }
    }
}
