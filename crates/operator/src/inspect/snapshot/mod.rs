//! The operator's model, filled from lists where the operator has watches.

mod answers;
mod objects;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use nsconfig_api::{ConfigKind, TextMap};
use nsconfig_plan::{
    Config, ConfigId, Kind, Listing, Mode, Model, Name, ObjectKey, Outline, Problem, Reason,
    Settings,
};
use serde_json::Value;
use tokio::task::JoinHandle;

use super::read::{list, typed};
use super::{Error, Inspection, Installation, Progress, connect};
use crate::cluster::{Account, Cluster, Detail, Item, Resource, Selection};
use crate::engine::INCUMBENTS_FINALIZERS;
use crate::record::Record;
use crate::sources::Sources;
use crate::sources::lookups::LookupKey;
use objects::Marked;
pub use objects::marked;

pub struct Snapshot<'a> {
    pub cluster: Cluster,
    pub installation: &'a Installation,
    pub progress: &'a dyn Progress,
    pub model: Model,
    pub sources: Sources,
    /// This installation's, as they are stored.
    pub configs: BTreeMap<ConfigId, Value>,
    pub foreign: BTreeSet<ConfigId>,
    pub records: BTreeMap<ConfigId, Record>,
    /// Empty where it is not known.
    pub own_namespace: Name,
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
    listed_subjects: [bool; 4],
}

pub fn is_held_by_incumbent(config: &Value) -> bool {
    let finalizers = config["metadata"]["finalizers"].as_array();
    (finalizers.into_iter().flatten())
        .any(|finalizer| INCUMBENTS_FINALIZERS.iter().any(|name| finalizer == name))
}

pub fn is_being_deleted(config: &Value) -> bool {
    !config["metadata"]["deletionTimestamp"].is_null()
}

/// The config as the operator would run it, or why it would not.
pub fn runnable(id: &ConfigId, object: &Value) -> Result<Arc<Config>, String> {
    if is_being_deleted(object) {
        return Err("it is being deleted".into());
    }
    if is_held_by_incumbent(object) {
        return Err(format!(
            "namespace-configuration-operator still holds it; stop that, then run `nsconfig adopt {}`",
            id.name()
        ));
    }
    let compiled = Config::compile(id.kind(), object);
    compiled
        .map(Arc::new)
        .map_err(|invalid| invalid.problem.message)
}

impl<'a> Snapshot<'a> {
    /// Reads configs and records. The model gets none of them yet.
    pub async fn open(inspection: &'a Inspection<'a>) -> Result<Self, Error> {
        let (installation, progress) = (&inspection.installation, inspection.progress);
        let cluster = connect(&inspection.connection).await?;
        progress.begin("reading configs", None);
        let (mut configs, mut foreign) = (BTreeMap::new(), BTreeSet::new());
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
                    foreign.insert(id);
                }
            }
        }
        let (records, own_namespace) = records(&cluster, installation, &configs).await?;
        let mut model = Model::new(Settings {
            retain_kinds: installation.retain_kinds.clone(),
            allow_system_namespaces: installation.allow_system_namespaces,
            own_namespace: own_namespace.clone(),
            scope: installation.scope.clone(),
            shares_cluster: !installation.config_selector.is_empty(),
        });
        for id in &foreign {
            model.set_config(id, Mode::Foreign);
        }
        Ok(Self {
            cluster,
            installation,
            progress,
            model,
            sources: Sources::default(),
            configs,
            foreign,
            records,
            own_namespace,
            gaps: BTreeSet::new(),
            resources: HashMap::new(),
            planned_kinds: HashMap::new(),
            questions: HashMap::new(),
            lists_under_way: HashMap::new(),
            listed_subjects: [false; 4],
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
            match runnable(&id, &object) {
                _ if is_excepted(&id) => {}
                Ok(config) => self.activate(config).await?,
                Err(_) => (self.model).set_config(&id, Mode::Unrendered(Outline::of(&object))),
            }
        }
        Ok(())
    }

    pub async fn activate(&mut self, config: Arc<Config>) -> Result<(), Error> {
        self.list_subjects(config.id.kind()).await?;
        if config.needs_identities() {
            self.list_identities().await?;
        }
        let id = config.id.clone();
        let named = config.spec.service_account_ref.as_ref();
        let named = named.map(|account| Account {
            namespace: account.namespace.clone(),
            name: account.name.clone(),
        });
        self.sources.forget_config(&id);
        match named.or_else(|| self.installation.default_account.clone()) {
            Some(account) => self.sources.accounts.insert(id.clone(), account),
            None => self.sources.accounts.remove(&id),
        };
        self.model.set_config(&id, Mode::Active(config));
        Ok(())
    }

    async fn list_subjects(&mut self, kind: ConfigKind) -> Result<(), Error> {
        if std::mem::replace(&mut self.listed_subjects[kind as usize], true) {
            return Ok(());
        }
        let (api_version, name) = kind.subject_type();
        let resource = Resource::of_subjects(kind);
        let (items, listing) = self.list_selectable(&resource, name).await?;
        for item in items {
            let object = typed(&item, api_version, name).map_err(Error::reading(name))?;
            self.model.put_subject(kind, object);
        }
        self.model.set_listing(kind, listing);
        if kind == ConfigKind::Namespace {
            self.resources.insert(Kind::namespace(), Some(resource));
        }
        Ok(())
    }

    async fn list_identities(&mut self) -> Result<(), Error> {
        if std::mem::replace(&mut self.listed_subjects[3], true) {
            return Ok(());
        }
        let resource = Resource::identities();
        let (items, listing) = self.list_selectable(&resource, "Identity").await?;
        for item in items {
            let object = item.value().map_err(Error::reading("Identity"))?;
            self.model.put_identity(&object);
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
        self.installation.scope.namespaces.is_empty()
    }
}

pub fn is_ours(installation: &Installation, config: &Value) -> bool {
    let labels = TextMap::from_json(&config["metadata"]["labels"]);
    installation.config_selector.matches(&labels)
}

/// The installation's records, and its namespace. Unless that is given, it is the one whose records
/// fit the most configs. One who may not read records does without them.
async fn records(
    cluster: &Cluster,
    installation: &Installation,
    configs: &BTreeMap<ConfigId, Value>,
) -> Result<(BTreeMap<ConfigId, Record>, Name), Error> {
    let given = installation.namespace.as_deref().unwrap_or_default();
    let items = match list(cluster.clone(), Record::selection(given)).await {
        Err(error) if error.is_forbidden() => Vec::new(),
        reply => reply.map_err(Error::reading("the operator's records"))?,
    };
    let mut by_namespace = BTreeMap::<Name, BTreeMap<ConfigId, Record>>::new();
    for item in items {
        let record = item.value().ok().and_then(|map| Record::read(&map).ok());
        let is_ours = |record: &Record| installation.config_selector.matches(&record.label_map());
        if let Some(record) = record.filter(is_ours) {
            let records = by_namespace.entry(item.namespace).or_default();
            records.insert(record.config.clone(), record);
        }
    }
    let fits = |record: &&Record| {
        let config = configs.get(&record.config);
        config.is_some_and(|config| config["metadata"]["uid"] == record.origin.config)
    };
    let best = (by_namespace.into_iter()).max_by_key(|(_, all)| all.values().filter(fits).count());
    let (namespace, records) = best.unwrap_or_else(|| (given.into(), BTreeMap::new()));
    Ok((records, namespace))
}
