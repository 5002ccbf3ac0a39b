//! The operator's model, filled from lists where the operator has watches.

mod answers;
mod objects;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use nsconfig_api::{ConfigKind, TextMap};
use nsconfig_plan::{
    Config, ConfigId, Edition, Kind, Listing, Model, Name, ObjectKey, Problem, Reason, Record,
    Settings, StoredConfig, SubjectType, Time,
};
use serde_json::Value;
use tokio::task::JoinHandle;

use super::read::{list, typed};
use super::{Error, Inspection, Progress, connect_in_namespace};
use crate::cluster::{Cluster, Detail, Item, Resource, Selection};
use crate::driver::Clock;
use crate::key;
use crate::sources::Sources;
use crate::sources::lookups::LookupKey;
use objects::Marked;

pub struct Snapshot<'a> {
    pub cluster: Cluster,
    pub installation: &'a Settings,
    pub progress: &'a dyn Progress,
    pub model: Model,
    pub sources: Sources,
    /// This installation's, as they are stored.
    pub configs: BTreeMap<ConfigId, Value>,
    pub foreign: BTreeSet<ConfigId>,
    pub records: BTreeMap<ConfigId, Record>,
    pub clock: Clock,
    /// What could not be read, and may be missing from the answer.
    pub gaps: BTreeSet<String>,
    /// The kinds whose marked objects the model has been shown.
    pub resources: HashMap<Kind, Option<Resource>>,
    /// The kinds of CRDs that are planned, by `apiVersion`.
    pub planned_kinds: HashMap<String, HashMap<String, Resource>>,
    /// The lookups of single objects, and the answers that planned writes give them.
    questions: HashMap<ObjectKey, Vec<Arc<LookupKey>>>,
    lists_under_way: HashMap<Kind, JoinHandle<Marked>>,
    /// Namespaces, Groups, Users and Identities.
    listed_subjects: [bool; 5],
}

pub fn is_held_by_incumbent(config: &Value) -> bool {
    Edition::of(config).needs_adoption
}

pub fn is_being_deleted(config: &Value) -> bool {
    Edition::of(config).is_being_deleted
}

impl<'a> Snapshot<'a> {
    /// Reads configs and records. The model gets none of them yet.
    pub async fn open(inspection: &'a Inspection<'a>) -> Result<Self, Error> {
        Self::open_for(inspection, false).await
    }

    /// One that `writes` marks needs the key, and makes it where the operator has not run yet.
    pub async fn open_for(inspection: &'a Inspection<'a>, writes: bool) -> Result<Self, Error> {
        let (installation, progress) = (&inspection.installation, inspection.progress);
        let (cluster, default_namespace) = connect_in_namespace(&inspection.connection).await?;
        progress.begin("reading configs", None);
        let (mut configs, mut foreign) = (BTreeMap::new(), BTreeMap::new());
        for kind in ConfigKind::ALL {
            let selection = Selection::all(Resource::of_configs(kind), Detail::Whole);
            let items = match list(cluster.clone(), selection).await {
                Err(error) if error.is_unserved() => Vec::new(),
                reply => reply.map_err(Error::reading(kind.plural()))?,
            };
            for item in items {
                let id = ConfigId::new(kind, &item.name);
                let object = item.value().map_err(Error::reading(&id))?;
                if is_ours(installation, &object) {
                    configs.insert(id, object);
                } else {
                    foreign.insert(id, object);
                }
            }
        }
        let (config_maps, mut own_namespace) = records(&cluster, installation, &configs).await?;
        if own_namespace.is_none() && writes {
            own_namespace = key::find_namespace(&cluster)
                .await
                .or(Some(default_namespace));
        }
        let keyring = match &own_namespace {
            Some(namespace) if writes => {
                let keyring =
                    key::read_or_make(&cluster, namespace, &installation.config_selector).await;
                Some(keyring.map_err(|error| Error::Key(namespace.clone(), error))?)
            }
            Some(namespace) => key::read(&cluster, namespace).await.unwrap_or_default(),
            None => None,
        };
        let mut model = Model::new(
            Settings {
                own_namespace,
                keyring: Arc::new(keyring.unwrap_or_default()),
                ..installation.clone()
            },
            1,
        );
        let clock = Clock::start();
        model.advance(clock.now());
        let mut records = BTreeMap::new();
        for (record, config_map) in config_maps {
            model.observe_record(&config_map, 0, Time::default()).ok();
            records.insert(record.config.clone(), record);
        }
        for (id, object) in &foreign {
            model.observe_config(id, object);
        }
        Ok(Self {
            cluster,
            installation,
            progress,
            model,
            sources: Sources::default(),
            configs,
            foreign: foreign.into_keys().collect(),
            records,
            clock,
            gaps: BTreeSet::new(),
            resources: HashMap::new(),
            planned_kinds: HashMap::new(),
            questions: HashMap::new(),
            lists_under_way: HashMap::new(),
            listed_subjects: [false; 5],
        })
    }

    /// `name`, or `kind/name` as kubectl takes it.
    pub fn find_config(&self, text: &str) -> Result<ConfigId, Error> {
        let (kind, name) = text.split_once('/').unwrap_or(("", text));
        let kind = kind.split('.').next().unwrap_or_default().to_lowercase();
        let mut found = self.configs.keys().chain(&self.foreign).filter(|id| {
            id.name() == name
                && (kind.is_empty()
                    || kind == id.kind().plural()
                    || kind == id.kind().name().to_lowercase())
        });
        match (found.next().cloned(), found.next().cloned()) {
            (None, _) => Err(Error::Absent(format!("config {text}"))),
            (Some(one), Some(other)) => Err(Error::Ambiguous(one, other)),
            (Some(id), None) if self.foreign.contains(&id) => Err(Error::Foreign(id)),
            (Some(id), None) => Ok(id),
        }
    }

    /// Gives the model the stored configs, but for those that the caller gives itself.
    pub async fn activate_stored(
        &mut self,
        is_excepted: impl Fn(&ConfigId) -> bool,
    ) -> Result<(), Error> {
        self.list_subjects(ConfigKind::Namespace).await?;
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
        self.sources.reset_config(id, configs.account(id));
        if let Some(config) = configs.mode(id).active().cloned() {
            self.list_subjects(id.kind()).await?;
            if config.needs_identities() {
                self.list_identities().await?;
            }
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

    async fn list_subjects(&mut self, kind: ConfigKind) -> Result<(), Error> {
        if std::mem::replace(&mut self.listed_subjects[kind as usize], true) {
            return Ok(());
        }
        let Some(((api_version, name), resource)) =
            kind.subject_type().zip(Resource::of_subjects(kind))
        else {
            return Ok(());
        };
        let (items, listing) = self.list_selectable(&resource, name).await?;
        for item in items {
            let object = typed(&item, api_version, name).map_err(Error::reading(name))?;
            self.model.observe_subject(
                &SubjectType::built_in(kind),
                &item.name,
                object,
                Time::default(),
            );
        }
        self.model
            .set_listing(&SubjectType::built_in(kind), listing);
        if kind == ConfigKind::Namespace {
            self.resources.insert(Kind::namespace(), Some(resource));
        }
        Ok(())
    }

    async fn list_identities(&mut self) -> Result<(), Error> {
        if std::mem::replace(&mut self.listed_subjects[4], true) {
            return Ok(());
        }
        let resource = Resource::identities();
        let (items, listing) = self.list_selectable(&resource, "Identity").await?;
        for item in items {
            let object = item.value().map_err(Error::reading("Identity"))?;
            self.model.observe_identity(&item.name, &object);
        }
        self.model.set_identity_listing(listing);
        Ok(())
    }

    async fn list_selectable(
        &self,
        resource: &Resource,
        kind: &str,
    ) -> Result<(Vec<Item>, Listing), Error> {
        let plural = &resource.plural;
        self.progress.begin(&format!("reading {plural}"), None);
        let selection = Selection::all(resource.clone(), Detail::Whole);
        match list(self.cluster.clone(), selection).await {
            Err(error) if error.is_unserved() && kind != "Namespace" => {
                let version = &resource.api_version;
                let why = format!("the cluster does not serve {kind} in {version}");
                let problem = Problem::new(Reason::KindNotServed, why);
                Ok((Vec::new(), Listing::Failed(problem)))
            }
            reply => Ok((reply.map_err(Error::reading(plural))?, Listing::Complete)),
        }
    }

    /// Whether a request may reach into every namespace.
    pub fn may_span(&self) -> bool {
        self.installation.may_span_namespaces()
    }
}

pub fn is_ours(installation: &Settings, config: &Value) -> bool {
    let labels = TextMap::from_json(&config["metadata"]["labels"]);
    installation.config_selector.matches(&labels)
}

/// The installation's records, and its namespace. Unless that is given, it is the one whose records
/// fit the most configs. One who may not read records does without them.
async fn records(
    cluster: &Cluster,
    installation: &Settings,
    configs: &BTreeMap<ConfigId, Value>,
) -> Result<(Vec<(Record, Value)>, Option<Name>), Error> {
    let given = installation.own_namespace.as_ref();
    let items = match list(cluster.clone(), crate::watches::records(given)).await {
        Err(error) if error.is_forbidden() => Vec::new(),
        reply => reply.map_err(Error::reading("the operator's records"))?,
    };
    let mut by_namespace = BTreeMap::<Name, Vec<(Record, Value)>>::new();
    for item in items {
        if let Ok(config_map) = item.value()
            && let Ok(record) = Record::read(&config_map)
            && installation.config_selector.matches(&record.label_map())
        {
            by_namespace
                .entry(item.namespace)
                .or_default()
                .push((record, config_map));
        }
    }
    let fits = |(record, _): &&(Record, Value)| {
        let config = configs.get(&record.config);
        config.is_some_and(|config| config["metadata"]["uid"] == record.origin.config)
    };
    let best = by_namespace
        .into_iter()
        .max_by_key(|(_, all)| all.iter().filter(fits).count());
    Ok(
        best.map_or((Vec::new(), given.cloned()), |(namespace, records)| {
            (records, Some(namespace))
        }),
    )
}
