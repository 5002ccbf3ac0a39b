//! What an installation keeps in the cluster: its configs, its records, its key and its states.

use std::collections::BTreeMap;
use std::sync::Arc;

use nsconfig_api::{ConfigKind, TextMap};
use nsconfig_plan::{ConfigId, Name, Record, Settings, StoredStates};
use serde_json::Value;

use crate::cluster::{Cluster, Detail, Http, Protocol, Resource, Selection, Server};
use crate::inspect::offline::EmptyCluster;
use crate::inspect::read::list;
use crate::inspect::{Access, Error, Inspection};
use crate::{key, states};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To tell how things stand.
    Report,
    /// To tell what would happen, also where a config is suspended.
    Foresee,
    /// The same, for someone who may be unable to read configs.
    Render,
    /// To write marks. That needs the key, which is made where the operator has not run yet.
    Adopt,
}

pub struct Stored {
    pub cluster: Cluster,
    pub settings: Settings,
    pub configs: BTreeMap<ConfigId, Value>,
    /// Those of other installations.
    pub foreign: BTreeMap<ConfigId, Value>,
    /// Each with its ConfigMap.
    pub records: Vec<(Record, Value)>,
    pub states: StoredStates,
    pub notes: Vec<String>,
}

impl Stored {
    pub async fn read(inspection: &Inspection<'_>, purpose: Purpose) -> Result<Self, Error> {
        let mut stored = Self {
            cluster: Cluster::new(Arc::new(EmptyCluster)),
            settings: Settings {
                ignores_suspensions: matches!(purpose, Purpose::Foresee | Purpose::Render),
                assumes_namespaces: inspection.access.is_none(),
                ..inspection.installation.clone()
            },
            configs: BTreeMap::new(),
            foreign: BTreeMap::new(),
            records: Vec::new(),
            states: StoredStates::default(),
            notes: Vec::new(),
        };
        if let Some(access) = &inspection.access {
            let default_namespace = stored.connect(access).await?;
            stored.read_configs(purpose).await?;
            let (records, own_namespace) =
                records(&stored.cluster, &stored.settings, &stored.configs).await?;
            stored.records = records;
            stored.settings.own_namespace = own_namespace;
            stored.read_secrets(purpose, default_namespace).await?;
        }
        Ok(stored)
    }

    /// Returns the namespace of the kubeconfig's context.
    async fn connect(&mut self, access: &Access) -> Result<Name, Error> {
        let connection = match access {
            Access::Kubeconfig(connection) => connection,
            Access::Simulated(cluster, _) => {
                self.cluster = cluster.clone();
                return Ok("default".into());
            }
        };
        let server = Server::find(connection)
            .await
            .map_err(|error| Error::Connect(error.into()))?;
        let namespace = server.default_namespace().into();
        self.cluster = Cluster::new(Arc::new(Http::new(
            Arc::new(server),
            Protocol::Http2,
            Arc::default(),
        )));
        Ok(namespace)
    }

    async fn read_configs(&mut self, purpose: Purpose) -> Result<(), Error> {
        for kind in ConfigKind::ALL {
            let selection = Selection::all(Resource::of_configs(kind), Detail::Whole);
            let items = match list(self.cluster.clone(), selection).await {
                Err(error) if error.is_unserved() => continue,
                // A role may be older than this kind.
                Err(error)
                    if error.is_forbidden()
                        && (kind == ConfigKind::Resource || purpose == Purpose::Render) =>
                {
                    self.notes.push(format!(
                        "the cluster's {} are left out: {error}",
                        kind.plural()
                    ));
                    continue;
                }
                reply => reply.map_err(Error::reading(kind.plural()))?,
            };
            for item in items {
                let id = ConfigId::new(kind, &item.name);
                let object = item.value().map_err(Error::reading(&id))?;
                let labels = TextMap::from_json(&object["metadata"]["labels"]);
                match self.settings.config_selector.matches(&labels) {
                    true => self.configs.insert(id, object),
                    false => self.foreign.insert(id, object),
                };
            }
        }
        Ok(())
    }

    /// One who only reads, and may not read these, does without them.
    async fn read_secrets(
        &mut self,
        purpose: Purpose,
        default_namespace: Name,
    ) -> Result<(), Error> {
        let Self {
            cluster, settings, ..
        } = self;
        if settings.own_namespace.is_none() && purpose == Purpose::Adopt {
            settings.own_namespace = key::find_namespace(cluster)
                .await
                .or(Some(default_namespace));
        }
        let Some(namespace) = settings.own_namespace.clone() else {
            return Ok(());
        };
        let keyring = if purpose == Purpose::Adopt {
            let keyring = key::read_or_make(cluster, &namespace, &settings.config_selector).await;
            Some(keyring.map_err(|error| Error::Key(namespace.clone(), error))?)
        } else {
            key::read(cluster, &namespace).await.unwrap_or_default()
        };
        settings.keyring = Arc::new(keyring.unwrap_or_default());
        let secrets = states::list(cluster, namespace).await.unwrap_or_default();
        self.states = StoredStates::read(&secrets, settings);
        Ok(())
    }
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
