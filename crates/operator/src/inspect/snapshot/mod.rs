//! The operator's model, filled from lists where the operator has watches.

mod inputs;
mod objects;
mod overlay;
mod stored;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use nsconfig_plan::{
    Config, ConfigId, Edition, Kind, Model, Name, PLANNED_UID, Pair, Record, Settings,
    StoredConfig, SubjectType, Time,
};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{Access, Error, Inspection, Progress};
use crate::cluster::{Cluster, Detail, Resource, Selection};
use crate::driver::Clock;
pub use inputs::{NAME_LABEL, with_name_label};
use objects::Marked;
use overlay::Overlay;
pub use stored::Purpose;
use stored::Stored;

pub struct Snapshot<'a> {
    pub cluster: Cluster,
    pub installation: &'a Settings,
    pub progress: &'a dyn Progress,
    pub model: Model,
    pub overlay: Overlay,
    /// This installation's, as they are stored.
    pub configs: BTreeMap<ConfigId, Value>,
    pub foreign: BTreeSet<ConfigId>,
    pub records: BTreeMap<ConfigId, Record>,
    /// What could not be read, and may be missing from the answer.
    pub gaps: BTreeSet<String>,
    /// The same, where it is unlikely to matter.
    pub notes: Vec<String>,
    /// The kinds whose marked objects the model has been shown.
    pub resources: HashMap<Kind, Option<Resource>>,
    clock: Clock,
    lists_under_way: HashMap<Kind, JoinHandle<Marked>>,
    /// Those that have been listed.
    subject_types: BTreeSet<SubjectType>,
    has_identities: bool,
}

pub fn is_held_by_incumbent(config: &Value) -> bool {
    Edition::of(config).needs_adoption
}

pub fn is_being_deleted(config: &Value) -> bool {
    Edition::of(config).is_being_deleted
}

impl<'a> Snapshot<'a> {
    /// Reads configs and records. The model gets none of this installation's configs yet.
    pub async fn open(inspection: &'a Inspection<'a>, purpose: Purpose) -> Result<Self, Error> {
        inspection.progress.begin("reading configs", None);
        let stored = Stored::read(inspection, purpose).await?;
        let mut model = Model::new(stored.settings, 1);
        let clock = match inspection.access {
            Some(Access::Simulated(_, now)) => Clock::start_at(now),
            _ => Clock::start(),
        };
        model.advance(clock.now());
        model.recall_states(stored.states);
        let mut records = BTreeMap::new();
        for (record, config_map) in stored.records {
            model.observe_record(&config_map, 0, Time::default()).ok();
            records.insert(record.config.clone(), record);
        }
        for (id, object) in &stored.foreign {
            model.observe_config(id, object);
        }
        Ok(Self {
            cluster: stored.cluster,
            installation: &inspection.installation,
            progress: inspection.progress,
            model,
            overlay: Overlay::new(inspection.access.is_some()),
            configs: stored.configs,
            foreign: stored.foreign.into_keys().collect(),
            records,
            gaps: BTreeSet::new(),
            notes: stored.notes,
            resources: HashMap::new(),
            clock,
            lists_under_way: HashMap::new(),
            subject_types: BTreeSet::new(),
            has_identities: false,
        })
    }

    /// `name`, or `kind/name` as kubectl takes it.
    pub fn find_config(&self, text: &str) -> Result<ConfigId, Error> {
        self.find(text, self.configs.keys().chain(&self.foreign).collect())
    }

    /// Also a config that is gone, while its record is not.
    pub fn find_config_or_record(&self, text: &str) -> Result<ConfigId, Error> {
        self.find(
            text,
            self.configs
                .keys()
                .chain(&self.foreign)
                .chain(self.records.keys())
                .collect(),
        )
    }

    fn find(&self, text: &str, among: BTreeSet<&ConfigId>) -> Result<ConfigId, Error> {
        let (kind, name) = match text.split_once('/') {
            Some((kind, name)) => (kind.split('.').next(), name),
            None => (None, text),
        };
        let mut found = among
            .into_iter()
            .filter(|id| id.name() == name && kind.is_none_or(|kind| id.kind().is_called(kind)));
        match (found.next().cloned(), found.next().cloned()) {
            (None, _) => Err(Error::Absent(format!("config {text}"))),
            (Some(one), Some(other)) => Err(Error::Ambiguous(one, other)),
            (Some(id), None) if self.foreign.contains(&id) => Err(Error::Foreign(id)),
            (Some(id), None) => Ok(id),
        }
    }

    /// A given config as the cluster would store it.
    pub fn as_applied(&self, id: &ConfigId, mut given: Value) -> Value {
        let mut metadata = match self.configs.get(id) {
            Some(stored) => stored["metadata"].clone(),
            None => json!({"name": id.name(), "uid": PLANNED_UID}),
        };
        for (key, value) in given["metadata"]["labels"]
            .as_object()
            .into_iter()
            .flatten()
        {
            metadata["labels"][key] = value.clone();
        }
        // They tell of the stored spec, and not of this one.
        metadata["managedFields"].take();
        given["metadata"] = metadata;
        given
    }

    /// The kinds of the CRDs among these objects count as served.
    pub fn learn_kinds(&mut self, objects: &[Value]) {
        for object in objects {
            self.overlay.learn(object);
        }
    }

    pub fn selected(&self, id: &ConfigId) -> BTreeSet<Name> {
        let aggregate = Pair::aggregate(id).subject.clone();
        let subjects = self
            .model
            .view()
            .desired
            .selected(id)
            .map(|(subject, _)| subject);
        subjects
            .filter(|subject| **subject != aggregate)
            .cloned()
            .collect()
    }

    /// Gives the model the stored configs, but for those that the caller gives itself.
    pub async fn activate_stored(
        &mut self,
        is_excepted: impl Fn(&ConfigId) -> bool,
    ) -> Result<(), Error> {
        let namespaces = Selection::all(Resource::namespaces(), Detail::Whole);
        self.list_subjects(SubjectType::namespaces(), Ok(namespaces))
            .await?;
        self.resources
            .insert(Kind::namespace(), Some(Resource::namespaces()));
        for (id, object) in self.configs.clone() {
            if !is_excepted(&id) {
                self.activate(&id, object).await?;
            }
        }
        Ok(())
    }

    /// Shows the model a config as if it had just been stored so.
    pub async fn activate(&mut self, id: &ConfigId, mut object: Value) -> Result<(), Error> {
        let earlier = self
            .model
            .view()
            .configs
            .stored(id)
            .map(|stored| stored.edition.generation);
        object["metadata"]["generation"] = earlier.map_or(1, |generation| generation + 1).into();
        self.model.advance(self.clock.now());
        self.model.observe_config(id, &object);
        let configs = self.model.view().configs;
        self.overlay.sources.reset_config(id, configs.account(id));
        if let Some(config) = configs.mode(id).active().cloned() {
            self.list_inputs_of(&config).await?;
        }
        Ok(())
    }

    /// The config as the operator would run it, or why it would not.
    pub fn runnable(&self, id: &ConfigId) -> Result<&Arc<Config>, String> {
        let configs = self.model.view().configs;
        configs
            .mode(id)
            .active()
            .ok_or_else(|| match configs.stored(id) {
                None => "it is outside --config-selector".into(),
                Some(StoredConfig {
                    edition,
                    compiled: Err(problem),
                    ..
                }) if !edition.is_being_deleted => problem.message.clone(),
                Some(_) => "it is being deleted".into(),
            })
    }

    /// Whether a request may reach into every namespace.
    pub fn may_span(&self) -> bool {
        self.installation.may_span_namespaces()
    }
}
