//! The model's conclusions depend on where things stand, and not on how they came to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use nsconfig_api::ConfigKind::Namespace;
use nsconfig_plan::{
    Action, Config, ConfigId, Environment, Listing, Metadata, Mode, Model, ObjectKey, Outcome,
    Pair, Planner, Problem, Purpose,
};
use nsconfig_renderer::{LookupError, OfflineScopes, Query, Scopes};
use serde_json::{Value, json};

const CONFIGS: [&str; 3] = ["a", "b", "c"];
const NAMESPACES: [&str; 4] = ["n0", "n1", "n2", "n3"];
const TEMPLATES: [&str; 4] = [
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: own} }",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: shared, namespace: common} }",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: disputed, namespace: common}, data: {by: '{{ .Name }}'} }",
    "{apiVersion: v1, kind: Secret, metadata: {name: '{{ .Labels.team }}'} }",
];

#[derive(Default)]
struct Offline(OfflineScopes);

impl Scopes for Offline {
    fn is_namespaced(&self, api_version: &str, kind: &str) -> Option<bool> {
        self.0.is_namespaced(api_version, kind)
    }
}

impl Environment for Offline {
    fn forget(&self, _: &Pair) {}

    fn lookup(&self, _: &Pair, _: &Query) -> Result<Option<Arc<Value>>, LookupError> {
        Err(LookupError::Failed("no cluster".into()))
    }

    fn why_unserved(&self, _: &Pair, _: &str, _: &str) -> Option<Problem> {
        None
    }
}

fn put_config(model: &mut Model, name: &str, templates: &[&str]) {
    let templates: Vec<Value> = templates
        .iter()
        .map(|text| json!({"objectTemplate": text}))
        .collect();
    let object = json!({"metadata": {"name": name}, "spec": {"labelSelector": {"matchLabels": {name: "on"}}, "templates": templates}});
    let config = Config::compile(Namespace, &object).ok().unwrap();
    model.set_config(
        &ConfigId::new(Namespace, name),
        Mode::Active(Arc::new(config)),
    );
}

fn put_namespace(model: &mut Model, name: &str, labels: &Value) {
    model.put_subject(
        Namespace,
        json!({"metadata": {"name": name, "uid": name, "labels": labels}}),
    );
}

fn new_model() -> Model {
    let mut model = Model::default();
    model.set_listing(Namespace, Listing::Complete);
    put_namespace(&mut model, "common", &json!({}));
    model
}

/// Gives every queued object its turn, and returns the planner for each.
fn drain(model: &mut Model, environment: &Offline) -> Vec<Planner> {
    while model.evaluate_next(environment).is_some() {}
    let mut planners = Vec::new();
    while let Some((key, priority, _)) = model.next_object(false) {
        planners.extend(model.begin(&key, priority, environment).map(Planner::new));
        model.finish(&key, Outcome::default());
    }
    planners
}

fn desired_objects(model: &mut Model, environment: &Offline) -> BTreeMap<ObjectKey, Vec<Pair>> {
    model.resync();
    let planners = drain(model, environment);
    let wished = planners
        .iter()
        .map(Planner::goal)
        .filter(|goal| !goal.desired_objects.is_empty());
    wished
        .map(|goal| (goal.key.clone(), goal.pairs().cloned().collect()))
        .collect()
}

#[test]
fn any_history_ends_where_a_fresh_start_does() {
    let environment = Offline::default();
    for seed in 0..60 {
        let (mut random, mut model) = (Rng::with_seed(seed), new_model());
        let (mut configs, mut namespaces) = (BTreeMap::new(), BTreeMap::new());
        for _ in 0..30 {
            let (config, namespace) = (
                random.choice(CONFIGS).unwrap(),
                random.choice(NAMESPACES).unwrap(),
            );
            match random.u8(..9) {
                0 | 1 => {
                    let templates: Vec<&str> =
                        TEMPLATES.into_iter().filter(|_| random.bool()).collect();
                    put_config(&mut model, config, &templates);
                    configs.insert(config, templates);
                }
                2..=4 => {
                    let labels: Value = CONFIGS
                        .into_iter()
                        .chain(["team"])
                        .filter(|_| random.bool())
                        .map(|key| (key, "on"))
                        .collect();
                    put_namespace(&mut model, namespace, &labels);
                    namespaces.insert(namespace, labels);
                }
                5 => {
                    model.remove_config(&ConfigId::new(Namespace, config));
                    configs.remove(config);
                }
                6 => {
                    model.remove_subject(Namespace, &namespace.into(), 0);
                    namespaces.remove(namespace);
                }
                7 => (0..random.u8(..4)).for_each(|_| _ = model.evaluate_next(&environment)),
                _ => drop(drain(&mut model, &environment)),
            }
        }
        let mut fresh = new_model();
        namespaces
            .iter()
            .for_each(|(name, labels)| put_namespace(&mut fresh, name, labels));
        configs
            .iter()
            .for_each(|(name, templates)| put_config(&mut fresh, name, templates));
        for model in [&mut model, &mut fresh] {
            drain(model, &environment);
        }
        assert_eq!(
            desired_objects(&mut model, &environment),
            desired_objects(&mut fresh, &environment),
            "seed {seed}"
        );
        for id in CONFIGS.map(|name| ConfigId::new(Namespace, name)) {
            let (ours, theirs) = (model.tally(&id), fresh.tally(&id));
            assert_eq!(
                (ours.subjects, ours.failures, model.is_busy(&id)),
                (theirs.subjects, theirs.failures, false),
                "seed {seed}"
            );
        }
    }
}

/// A model in which the config `a` has made n0/own and no longer selects n0, with that object as it was applied.
fn with_a_stray(environment: &Offline) -> (Model, Value) {
    let mut model = new_model();
    put_namespace(&mut model, "n0", &json!({"a": "on"}));
    put_config(&mut model, "a", &TEMPLATES[..1]);
    let Action::Apply(object) = drain(&mut model, environment)[0].shortcut().unwrap().action else {
        panic!("an apply")
    };
    model.observe(&ObjectKey::of(&object).kind, Metadata::of(&object));
    put_namespace(&mut model, "n0", &json!({"b": "on"}));
    drain(&mut model, environment);
    (model, object)
}

fn due(model: &mut Model) -> BTreeSet<ObjectKey> {
    model
        .review(|_| true)
        .deletions
        .into_values()
        .flat_map(|deletions| deletions.due)
        .map(|(key, _)| key)
        .collect()
}

fn confirm(model: &mut Model, is_confirmed: bool) {
    let review = model.review(|_| true);
    model.begin_check(&review);
    model.end_check(is_confirmed);
}

#[test]
fn a_deletion_needs_confirmation_and_then_approval() {
    let environment = Offline::default();
    let (mut model, object) = with_a_stray(&environment);
    let key = ObjectKey::of(&object);
    let next_step = |model: &mut Model| {
        model.resync();
        model.touch(&key, nsconfig_plan::Priority::Live);
        drain(model, &environment)
            .iter_mut()
            .find_map(|planner| planner.next(Some(&object)))
            .map(|step| step.purpose)
    };
    confirm(&mut model, false);
    assert_eq!((due(&mut model).len(), next_step(&mut model)), (0, None));
    confirm(&mut model, true);
    assert_eq!(
        (due(&mut model), next_step(&mut model)),
        ([key.clone()].into(), None)
    );
    model.approve(&key);
    assert_eq!(next_step(&mut model), Some(Purpose::Delete));
}

#[test]
fn a_deletion_waits_for_a_config_that_is_not_rendered_yet_and_may_render_that_kind() {
    let environment = Offline::default();
    for (template, deletions) in [(TEMPLATES[1], 0), (TEMPLATES[3], 1)] {
        let (mut model, _) = with_a_stray(&environment);
        confirm(&mut model, true);
        put_config(&mut model, "b", &[template]);
        assert_eq!(due(&mut model).len(), deletions);
        drain(&mut model, &environment);
        assert_eq!(due(&mut model).len(), 1);
    }
}

#[test]
fn an_object_whose_turn_came_while_subjects_were_not_known_gets_another() {
    let (environment, mut model) = (Offline::default(), new_model());
    put_namespace(&mut model, "n0", &json!({"a": "on"}));
    put_config(&mut model, "a", &TEMPLATES[..1]);
    while model.evaluate_next(&environment).is_some() {}
    model.set_listing(Namespace, Listing::Pending);
    assert_eq!(drain(&mut model, &environment).len(), 0);
    model.set_listing(Namespace, Listing::Complete);
    assert_eq!(drain(&mut model, &environment).len(), 1);
}
