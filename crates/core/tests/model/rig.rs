//! A router beside a map of objects, which its steps are carried out on.
#![allow(clippy::disallowed_types, reason = "the rig drives the router")]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use nsconfig_api::ConfigKind;
use nsconfig_core::config::SubjectType;
use nsconfig_core::configs::APPROVE_PRUNE;
use nsconfig_core::desired::{Environment, Listing};
use nsconfig_core::observed::Sighting;
use nsconfig_core::prune::{Names, VolumeClaimOwners};
use nsconfig_core::router::{Router, Tally, is_busy, tally};
use nsconfig_core::sources::{Clearance, Discovery, Permission};
use nsconfig_core::store::{Address, Saved, Shelf, Shown};
use nsconfig_core::{Outcome, Priority, Settings, Sight};
use nsconfig_object::{
    ConfigId, Goal, Keyring, Kind, Metadata, ObjectKey, Pair, Past, Planner, Problem, Reason, Time,
};
use nsconfig_protocol::Resource;
use nsconfig_renderer::{Document, LookupError, OfflineScopes, Query, Scopes};
use serde_json::{Value, json};

/// Its lookups find the ConfigMaps that are named in it.
#[derive(Default)]
pub struct Offline {
    scopes: OfflineScopes,
    pub sources: BTreeSet<String>,
}

impl Scopes for Offline {
    fn is_namespaced(&self, api_version: &str, kind: &str) -> Option<bool> {
        self.scopes.is_namespaced(api_version, kind)
    }
}

impl Environment for Offline {
    fn forget(&self, _: &Pair) {}

    fn lookup(&self, _: &Pair, query: &Query) -> Result<Option<Document>, LookupError> {
        let found = self.sources.get(&query.name);
        Ok(found.map(|name| Document::new(&json!({"metadata": {"name": name}}))))
    }

    fn why_unserved(&self, _: &Pair, _: &str, _: &str) -> Option<Problem> {
        None
    }
}

pub fn id(name: &str) -> ConfigId {
    ConfigId::new(ConfigKind::Namespace, name)
}

pub fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

pub struct Rig {
    pub router: Router,
    pub environment: Offline,
    pub objects: BTreeMap<ObjectKey, Value>,
    /// The server refuses objects in these namespaces, or of these names.
    pub refused: BTreeSet<String>,
    /// The server finds these objects invalid.
    pub is_invalid: fn(&Value) -> bool,
    pub probes: usize,
    /// What the direct reads before a deletion find. None where they fail.
    pub readings: Option<VolumeClaimOwners>,
    /// The namespaces that each of those reads asked for.
    pub namespaces_read: Vec<Names>,
    /// The subjects whose lookups were read again with them.
    pub lookups_read: Vec<Names>,
    pub attempts: usize,
    /// What every account may do.
    pub allows: fn(&Permission) -> bool,
    pub access_reviews: usize,
    /// A namespace of the config `busy` keeps changing, and is still to be rendered after each check.
    pub is_restless: bool,
    /// Turns begin after each render, as on a busy operator, and not after the last.
    pub is_hasty: bool,
    /// What the operator has stored.
    pub stored: BTreeMap<Address, Value>,
    /// The names of those that it has written or deleted.
    pub saves: Vec<String>,
    now: Time,
    serial: u64,
}

pub fn key_stored_as(uid: &str) -> Arc<Keyring> {
    let secret = Metadata::of(&json!({"metadata": {"uid": uid}}));
    Arc::new(Keyring::new(b"key", Past::default()).stored_in(&secret))
}

fn started(settings: Settings, stored: &BTreeMap<Address, Value>) -> Router {
    let mut router = Router::new(settings, 32);
    for (address, object) in stored.iter().filter(|(it, _)| it.shelf == Shelf::States) {
        router.observe_stored(address, &Shown::present(object.clone()), Time::default());
    }
    router.set_listing(SubjectType::namespaces(), Listing::Complete);
    router.honour_states();
    router
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Settings::default())
    }

    pub fn with(settings: Settings) -> Self {
        let keyring = key_stored_as("first");
        Self {
            router: started(
                Settings {
                    keyring,
                    ..settings
                },
                &BTreeMap::new(),
            ),
            stored: BTreeMap::new(),
            saves: Vec::new(),
            environment: Offline::default(),
            objects: BTreeMap::new(),
            refused: BTreeSet::new(),
            is_invalid: |_| false,
            probes: 0,
            readings: Some(VolumeClaimOwners::default()),
            namespaces_read: Vec::new(),
            lookups_read: Vec::new(),
            attempts: 0,
            allows: |_| true,
            access_reviews: 0,
            is_restless: false,
            is_hasty: false,
            now: "2030-01-01T00:00:00Z"
                .parse::<jiff::Timestamp>()
                .unwrap()
                .into(),
            serial: 0,
        }
    }

    /// The new model is still to be told of configs, namespaces and objects.
    pub fn restart(&mut self) {
        let settings = self.router.view().settings.clone();
        self.router = started(settings, &self.stored);
    }

    /// The same after a restore, which gives the key's Secret a new UID.
    pub fn restore(&mut self) {
        let keyring = key_stored_as(&self.next_serial().to_string());
        let settings = self.router.view().settings.clone();
        self.router = started(
            Settings {
                keyring,
                ..settings
            },
            &self.stored,
        );
    }

    /// The rig saves no record by itself, and a config with none and no waves stores no revisions.
    pub fn save_record(&mut self, config: &str) {
        let slot = self.router.view().configs.slot(&id(config)).unwrap();
        let (address, record) = (slot.address.clone(), slot.record().config_map());
        self.router
            .observe_stored(&address, &Shown::present(record), Time::default());
    }

    pub fn list(&mut self, kind: &str) {
        let kind = Kind::new("", kind);
        let began = self.router.advance(self.now);
        for (key, object) in self.objects.iter().filter(|(key, _)| key.kind == kind) {
            if object["metadata"]["labels"]["nsconfig.io/managed"].is_string() {
                self.router.observe(key, Sighting::of(object, began));
            }
        }
        self.router.end_list(&kind, None, began, self.serial);
    }

    /// Someone deletes all that the operator has stored.
    pub fn delete_stored(&mut self) {
        for (address, object) in std::mem::take(&mut self.stored) {
            let shown = Shown {
                object,
                is_deleted: true,
                version: self.next_serial(),
            };
            self.router
                .observe_stored(&address, &shown, Time::default());
        }
    }

    fn save(&mut self) {
        for (save, _) in self.router.take_saves(|shelf| shelf == Shelf::States) {
            self.saves.push(save.address.name.to_string());
            let shown = match save.object {
                Some(mut object) => {
                    object["metadata"]["resourceVersion"] = self.next_serial().to_string().into();
                    self.stored.insert(save.address.clone(), object.clone());
                    Shown::present(object)
                }
                None => {
                    self.stored.remove(&save.address);
                    Shown::absent()
                }
            };
            self.router
                .finish_save(&save.address, Ok(Saved::Done(shown)));
        }
    }

    pub fn next_serial(&mut self) -> u64 {
        self.router.advance(self.now);
        self.serial += 1;
        self.serial
    }

    /// The config selects namespaces with the label `<name>: on`, unless `spec` says otherwise.
    pub fn config(&mut self, name: &str, templates: &[&str], spec: Value) {
        self.annotated_config(name, templates, spec, json!({}));
    }

    pub fn annotated_config(
        &mut self,
        name: &str,
        templates: &[&str],
        extra: Value,
        annotations: Value,
    ) {
        let templates =
            Vec::from_iter(templates.iter().map(|text| json!({"objectTemplate": text})));
        let mut spec =
            json!({"labelSelector": {"matchLabels": {name: "on"}}, "templates": templates});
        spec.as_object_mut()
            .unwrap()
            .extend(extra.as_object().cloned().unwrap_or_default());
        let metadata = json!({"name": name, "uid": name, "generation": self.next_serial(), "annotations": annotations});
        self.router
            .observe_config(&id(name), &json!({"metadata": metadata, "spec": spec}));
    }

    /// Each of the labels has the value `on`.
    pub fn namespace(&mut self, name: &str, labels: &[&str]) {
        let labels: Value = labels.iter().map(|label| (*label, "on")).collect();
        let version = self.next_serial().to_string();
        let metadata =
            json!({"name": name, "uid": name, "resourceVersion": version, "labels": labels});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        self.router.observe_subject(
            SubjectType::namespaces(),
            &name.into(),
            namespace,
            Time::default(),
        );
    }

    /// Namespaces from `n0` on.
    pub fn namespaces(&mut self, numbers: std::ops::Range<usize>, labels: &[&str]) {
        numbers.for_each(|number| self.namespace(&format!("n{number}"), labels));
    }

    pub fn run_for(&mut self, seconds: u64) {
        let mut has_checked = false;
        for round in 0..seconds * 4 {
            let before = self.now;
            self.now = self.now + Duration::from_millis(250);
            self.router.advance(self.now);
            self.router.end_exceptions(before);
            self.router.end_waits();
            while self.probe() {}
            self.router.expire_made();
            self.router.tidy_clearances();
            if !(self.is_restless && has_checked) {
                self.work();
            }
            if self.is_restless {
                self.namespace("restless", &["busy", &format!("round-{round}")]);
            }
            let review = self.router.review();
            has_checked = !review.checks.is_empty();
            for (id, check) in review.checks {
                self.namespaces_read.extend(check.subjects.into_values());
                self.lookups_read.extend(check.lookups.into_values());
                self.router.end_check(&id, self.readings.as_ref());
            }
            self.router.supervise();
            self.save();
        }
    }

    fn work(&mut self) {
        self.take_turns();
        while self.review_access() {
            self.take_turns();
        }
    }

    fn probe(&mut self) -> bool {
        let resource = |_: &_| Some(Resource::new("v1", "configmaps", true));
        let probes = self.router.take_probes(&self.environment, resource);
        for probe in &probes {
            let answer = match probe.applies.iter().any(|it| (self.is_invalid)(&it.object)) {
                true => Err(Problem::new(Reason::Rejected, "invalid")),
                false => Ok(()),
            };
            self.router.handle_probe(&probe.config, answer);
        }
        self.probes += probes.len();
        !probes.is_empty()
    }

    fn review_access(&mut self) -> bool {
        let requests = self.router.take_access_requests(&Discovery::default());
        for request in &requests {
            let clearance = match request.review.any_of.iter().any(self.allows) {
                true => Clearance::Granted,
                false => Clearance::Refused(Problem::new(Reason::Forbidden, "no")),
            };
            self.router.handle_clearance(&request.review, clearance);
        }
        self.access_reviews += requests.len();
        !requests.is_empty()
    }

    fn take_turns(&mut self) {
        while self.router.evaluate_next(&self.environment).is_some() {
            self.router.advance(self.now);
            if self.is_hasty {
                self.take_due_turns();
            }
        }
        self.take_due_turns();
    }

    fn take_due_turns(&mut self) {
        while let Some(turn) = self.router.next_turn(Priority::Resync) {
            let Some(goal) = self.router.begin(&turn, None, &self.environment) else {
                continue;
            };
            let outcome = if goal.is_met() {
                Outcome::default()
            } else {
                self.router.take_place(&turn);
                self.carry_out(goal)
            };
            self.router.finish(&turn.key, outcome);
        }
    }

    fn carry_out(&mut self, goal: Goal) -> Outcome {
        let key = goal.key.clone();
        self.attempts += 1;
        if self.refused.contains(key.name.as_str()) || self.refused.contains(key.namespace.as_str())
        {
            return Outcome::failure(&goal, &Problem::new(Reason::Forbidden, "no"));
        }
        if goal
            .desired_objects
            .iter()
            .any(|it| (self.is_invalid)(&it.body))
        {
            return Outcome::failure(&goal, &Problem::new(Reason::Rejected, "invalid"));
        }
        let mut planner = Planner::new(goal);
        let mut object = self.objects.remove(&key);
        while let Some(step) = planner.next(object.as_ref()) {
            let is_new = object.is_none();
            planner.succeeded(&step, object.as_ref());
            object = step.foresee(object);
            if let Some(object) = &mut object {
                object["metadata"]["resourceVersion"] = self.next_serial().to_string().into();
                if is_new {
                    object["metadata"]["uid"] = object["metadata"]["resourceVersion"].clone();
                    object["metadata"]["creationTimestamp"] = self.now.to_string().into();
                }
            }
        }
        self.objects.extend(object.map(|object| (key, object)));
        Outcome {
            sight: Sight::Certain(planner.observed().cloned()),
            problems: planner.problems(),
            asks_deletion: planner.awaits_approval().map(|pair| pair.config.clone()),
            ..Outcome::default()
        }
    }

    /// Someone writes this over the object that is there.
    pub fn overwrite(&mut self, mut object: Value) {
        object["metadata"]["resourceVersion"] = self.next_serial().to_string().into();
        let key = ObjectKey::of(&object);
        self.router
            .observe(&key, Sighting::of(&object, Time::default()));
        self.objects.insert(key, object);
    }

    /// Someone deletes this ConfigMap.
    pub fn delete(&mut self, namespace: &str, name: &str) {
        let key = ObjectKey::new(Kind::new("", "ConfigMap"), namespace, name);
        self.objects.remove(&key).unwrap();
        let version = self.next_serial();
        self.router.observe(&key, Sighting::Lost { version });
    }

    /// Someone makes this object now, marks and all.
    pub fn put_back(&mut self, mut object: Value) {
        object["metadata"]["uid"] = self.next_serial().to_string().into();
        object["metadata"]["creationTimestamp"] = self.now.to_string().into();
        self.overwrite(object);
    }

    /// As `namespace/name`.
    pub fn names(&self) -> Vec<String> {
        self.objects
            .keys()
            .map(|key| format!("{}/{}", key.namespace, key.name))
            .collect()
    }

    #[track_caller]
    pub fn tally(&self, config: &str) -> Tally {
        assert!(!is_busy(&self.router, &id(config)), "{config} is busy");
        tally(&self.router, &id(config))
    }

    /// The annotations that approve what the config holds.
    pub fn approval(&self, config: &str) -> Value {
        let record = self
            .router
            .view()
            .configs
            .slot(&id(config))
            .unwrap()
            .record();
        json!({APPROVE_PRUNE: record.hold.as_ref().unwrap().token})
    }
}
