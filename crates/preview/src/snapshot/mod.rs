//! The operator's model, filled from lists where the operator has watches.

mod applied;
mod inputs;
mod objects;
mod operators;
mod overlay;
mod stored;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

pub use inputs::with_name_label;
use nsconfig_client::Cluster;
use nsconfig_core::Settings;
use nsconfig_core::config::{Config, SubjectType};
use nsconfig_core::configs::{Edition, Record, StoredConfig};
use nsconfig_core::router::Router;
use nsconfig_core::store::{Shelf, Shown};
use nsconfig_object::{Account, ConfigId, Kind, Name, ObjectKey, PLANNED_UID, Pair, Time};
use nsconfig_operator::Clock;
use nsconfig_protocol::{ApiError, Detail, Resource, Selection};
use objects::Marked;
use overlay::Overlay;
use serde_json::{Value, json};
use stored::Installed;
pub use stored::Intent;
use tokio::task::JoinHandle;

use self::applied::applied_spec;
pub use self::applied::needs_replacing;
use crate::{Error, Inspection, Progress, Reach};

pub struct Snapshot<'a> {
    pub cluster: Cluster,
    pub installation: &'a Settings,
    pub progress: &'a dyn Progress,
    pub router: Router,
    pub overlay: Overlay,
    /// This installation's, as they are stored.
    pub configs: BTreeMap<ConfigId, Value>,
    pub foreign: BTreeSet<ConfigId>,
    pub records: BTreeMap<ConfigId, Record>,
    /// What could not be read, and may be missing from the answer.
    pub gaps: BTreeSet<String>,
    /// The kinds that the caller may list nowhere, each with its gap.
    pub hidden: BTreeMap<Kind, String>,
    /// The same, where it is unlikely to matter.
    pub notes: Vec<String>,
    /// The kinds whose marked objects the model has been shown.
    pub resources: HashMap<Kind, Option<Resource>>,
    /// The accounts whose rights the caller may not ask for.
    pub unreviewed: BTreeSet<Account>,
    /// Where there are some, a namespace that cannot be read matters only if these configs write in it.
    pub concerned: Option<BTreeSet<ConfigId>>,
    /// What the files make, change or delete, so that the server has it otherwise.
    pub overwritten: BTreeSet<ObjectKey>,
    clock: Clock,
    lists_under_way: HashMap<Kind, JoinHandle<Marked>>,
    /// Those that have been listed.
    subject_types: BTreeSet<SubjectType>,
    /// Those of them that the caller may not list.
    refused_subjects: BTreeMap<SubjectType, ApiError>,
    has_identities: bool,
}

pub fn is_held_by_incumbent(config: &Value) -> bool {
    Edition::of(config).needs_adoption
}

/// By `name`, or by `kind/name` as kubectl takes it.
pub fn is_called(id: &ConfigId, text: &str) -> bool {
    let (kind, name) = match text.split_once('/') {
        Some((kind, name)) => (kind.split('.').next(), name),
        None => (None, text),
    };
    id.name() == name && kind.is_none_or(|kind| id.kind().is_called(kind))
}

pub fn is_being_deleted(config: &Value) -> bool {
    Edition::of(config).is_being_deleted
}

impl<'a> Snapshot<'a> {
    /// Reads configs and records. The model gets none of this installation's configs yet.
    pub async fn open(inspection: &'a Inspection<'a>, purpose: Intent) -> Result<Self, Error> {
        Self::read(inspection, purpose, None).await
    }

    /// For a command about one config, which may be all that the caller can read.
    pub async fn open_for(inspection: &'a Inspection<'a>, config: &str) -> Result<Self, Error> {
        Self::read(inspection, Intent::Report, Some(config)).await
    }

    async fn read(
        inspection: &'a Inspection<'a>,
        purpose: Intent,
        named: Option<&str>,
    ) -> Result<Self, Error> {
        inspection.progress.begin("reading configs", None);
        let stored = Installed::read(inspection, purpose, named).await?;
        let mut router = Router::new(stored.settings, 1);
        let clock = match inspection.access {
            Some(Reach::Simulated(_, now)) => Clock::start_at(now),
            _ => Clock::start(),
        };
        router.advance(clock.now());
        for item in stored.states {
            let shown = Shown::present(item.value().unwrap_or_default());
            router.observe_stored(&Shelf::States.address(item.name), &shown, Time::default());
        }
        let mut records = BTreeMap::new();
        for (record, config_map) in stored.records {
            router.observe_stored(
                &Record::address(&record.config),
                &Shown::present(config_map),
                Time::default(),
            );
            records.insert(record.config.clone(), record);
        }
        let [configs, foreign] = [stored.configs, stored.foreign].map(|all| {
            let identified = all
                .into_iter()
                .map(|(id, object)| (router.view().configs.identify(id.kind(), &object), object));
            BTreeMap::from_iter(identified)
        });
        for (id, object) in &foreign {
            router.observe_config(id, object);
        }
        Ok(Self {
            cluster: stored.cluster,
            installation: &inspection.installation,
            progress: inspection.progress,
            router,
            overlay: Overlay::new(inspection.access.is_some()),
            configs,
            foreign: foreign.into_keys().collect(),
            records,
            gaps: BTreeSet::new(),
            unreviewed: BTreeSet::new(),
            concerned: None,
            overwritten: BTreeSet::new(),
            hidden: BTreeMap::new(),
            notes: stored.notes,
            resources: HashMap::new(),
            clock,
            lists_under_way: HashMap::new(),
            subject_types: BTreeSet::new(),
            refused_subjects: BTreeMap::new(),
            has_identities: false,
        })
    }

    /// `name`, or `kind/name` as kubectl takes it.
    pub fn find_config(&self, text: &str) -> Result<ConfigId, Error> {
        self.find(text, self.configs.keys().chain(&self.foreign).collect())
    }

    /// Also a config that is gone, while its record is not.
    pub fn find_config_or_record(&self, text: &str) -> Result<ConfigId, Error> {
        let present = self.configs.keys().chain(&self.foreign);
        let mut among = BTreeSet::from_iter(present);
        for id in self.records.keys() {
            if !among.iter().any(|other| other.is_namesake_of(id)) {
                among.insert(id);
            }
        }
        self.find(text, among)
    }

    /// The stored config that a given one is an edit of, or else what it would be as a new one.
    pub fn identify(&self, id: &ConfigId, given: &Value) -> ConfigId {
        let mut present = self.configs.keys().chain(&self.foreign);
        let stored = present.find(|other| other.is_namesake_of(id)).cloned();
        let as_new = || self.as_applied(id, given.clone());
        stored.unwrap_or_else(|| self.router.view().configs.identify(id.kind(), &as_new()))
    }

    fn find(&self, text: &str, among: BTreeSet<&ConfigId>) -> Result<ConfigId, Error> {
        let mut found = among.into_iter().filter(|id| is_called(id, text));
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
        if let Some(stored) = self.configs.get(id) {
            given["spec"] = applied_spec(stored, given["spec"].take());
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
            .router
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
        self.require_subjects(|of| of == SubjectType::namespaces())?;
        self.resources
            .insert(Kind::namespace(), Some(Resource::namespaces()));
        for (id, object) in self.configs.clone() {
            if !is_excepted(&id) {
                self.activate(&id, object).await?;
            }
        }
        let kinds = self.refused_subjects.keys().map(|of| &of.kind);
        let note = |kind| {
            format!(
                "configs that select {kind} objects are left out, for want of the right to list those"
            )
        };
        self.notes
            .extend(BTreeSet::from_iter(kinds).into_iter().map(note));
        Ok(())
    }

    pub fn is_refused(&self, of: &SubjectType) -> bool {
        self.refused_subjects.contains_key(of)
    }

    /// Fails where the caller may not list subjects that the command is about.
    pub fn require_subjects(&self, is_needed: impl Fn(&SubjectType) -> bool) -> Result<(), Error> {
        match self.refused_subjects.iter().find(|(of, _)| is_needed(of)) {
            Some((of, error)) => Err(Error::reading(format!("{} objects", of.kind))(
                error.clone(),
            )),
            None => Ok(()),
        }
    }

    /// The same, for a command about these configs.
    pub fn require_subjects_of(&self, is_meant: impl Fn(&ConfigId) -> bool) -> Result<(), Error> {
        let configs = self.router.view().configs;
        self.require_subjects(|of| {
            configs
                .active()
                .any(|it| it.subjects == *of && is_meant(&it.id))
        })
    }

    /// Renders all stored configs.
    pub async fn render_stored(&mut self) -> Result<(), Error> {
        self.activate_stored(|_| false).await?;
        self.evaluate().await;
        Ok(())
    }

    /// Shows the model a config as if it had just been stored so.
    pub async fn activate(&mut self, id: &ConfigId, mut object: Value) -> Result<(), Error> {
        let earlier = self
            .router
            .view()
            .configs
            .stored(id)
            .map(|stored| stored.edition.generation);
        object["metadata"]["generation"] = earlier.map_or(1, |generation| generation + 1).into();
        self.router.advance(self.clock.now());
        self.router.observe_config(id, &object);
        let configs = self.router.view().configs;
        self.overlay.sources.reset_config(id, configs.account(id));
        if let Some(config) = configs.mode(id).active().cloned() {
            self.list_inputs_of(&config).await?;
        }
        Ok(())
    }

    /// The config as the operator would run it, or why it would not.
    pub fn runnable(&self, id: &ConfigId) -> Result<&Arc<Config>, String> {
        let configs = self.router.view().configs;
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
