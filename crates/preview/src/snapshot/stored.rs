//! What an installation keeps in the cluster: its configs, its records, its key and its states.

use std::collections::BTreeMap;
use std::sync::Arc;

use nsconfig_api::{ConfigKind, TextMap};
use nsconfig_client::{Cluster, Http, Protocol, Server, Traffic};
use nsconfig_core::Settings;

use nsconfig_core::store::Shelf;
use nsconfig_object::{ConfigId, Keyring, Name};
use nsconfig_operator::key;
use nsconfig_protocol::{Detail, Item, Resource, Selection};
use serde_json::Value;

use super::operators::{Records, records};
use crate::offline::EmptyCluster;
use crate::read::list;
use crate::reader::ElseAsCaller;
use crate::{Error, Inspection, Reach};

#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    /// To tell how things stand.
    Report,
    /// To tell what would happen, also where a config is suspended.
    Foresee,
    /// The same, for someone who may be unable to read configs.
    Render,
    /// To write marks. That needs the key, which is made where the operator has not run yet.
    Adopt,
}

pub struct Installed {
    pub cluster: Cluster,
    pub settings: Settings,
    pub configs: BTreeMap<ConfigId, Value>,
    /// Those of other installations.
    pub foreign: BTreeMap<ConfigId, Value>,
    pub records: Records,
    /// The Secrets of [`Shelf::States`].
    pub states: Vec<Item>,
    pub notes: Vec<String>,
}

impl Installed {
    /// `named` is a config that the caller may be allowed to get, though not to list.
    pub async fn read(
        inspection: &Inspection<'_>,
        purpose: Intent,
        named: Option<&str>,
    ) -> Result<Self, Error> {
        let mut stored = Self {
            cluster: Cluster::new(Arc::new(EmptyCluster)),
            settings: Settings {
                ignores_suspensions: matches!(purpose, Intent::Foresee | Intent::Render),
                ignores_order: true,
                assumes_namespaces: inspection.access.is_none(),
                keyring: Arc::new(Keyring::credulous()),
                ..inspection.installation.clone()
            },
            configs: BTreeMap::new(),
            foreign: BTreeMap::new(),
            records: Vec::new(),
            states: Vec::new(),
            notes: Vec::new(),
        };
        if let Some(access) = &inspection.access {
            let default_namespace = stored.connect(access).await?;
            stored.read_configs(purpose, named).await?;
            let (records, own_namespace) =
                match records(&stored.cluster, &stored.settings, &stored.configs, named).await {
                    // What a template gives does not rest on which operator runs it.
                    Err(Error::WhichOperator(_)) if matches!(purpose, Intent::Render) => {
                        Default::default()
                    }
                    found => found?,
                };
            stored.records = records;
            stored.settings.own_namespace = own_namespace;
            stored.read_secrets(purpose, default_namespace).await?;
        }
        Ok(stored)
    }

    /// Returns the namespace of the kubeconfig's context.
    async fn connect(&mut self, access: &Reach) -> Result<Name, Error> {
        let connection = match access {
            Reach::Kubeconfig(connection) => connection,
            Reach::Simulated(cluster, _) => {
                self.cluster = cluster.clone();
                return Ok("default".into());
            }
        };
        let server = Server::find(connection)
            .await
            .map_err(|error| Error::Connect(error.into()))?;
        let namespace = server.default_namespace().into();
        let http = Http::new(Arc::new(server), Protocol::Http2, Traffic::default());
        self.cluster = Cluster::new(Arc::new(ElseAsCaller(http.waiting_out_throttling())));
        Ok(namespace)
    }

    async fn read_configs(&mut self, purpose: Intent, named: Option<&str>) -> Result<(), Error> {
        for kind in ConfigKind::ALL {
            let selection = Selection::all(Resource::of_configs(kind), Detail::Whole);
            let items = match list(self.cluster.clone(), selection).await {
                Err(error) if error.is_unserved() => continue,
                Err(error) if error.is_forbidden() && named.is_some() => {
                    let name = named
                        .and_then(|text| text.rsplit('/').next())
                        .unwrap_or_default();
                    let path = Resource::of_configs(kind).path("", name);
                    if let Ok(Some(config)) = self.cluster.get_if_present(&path).await {
                        self.configs.insert(ConfigId::new(kind, name), config);
                    }
                    continue;
                }
                // A role may be older than this kind.
                Err(error)
                    if error.is_forbidden()
                        && (kind == ConfigKind::Resource || purpose == Intent::Render) =>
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
        purpose: Intent,
        default_namespace: Name,
    ) -> Result<(), Error> {
        let Self {
            cluster, settings, ..
        } = self;
        if settings.own_namespace.is_none() && purpose == Intent::Adopt {
            settings.own_namespace = key::find_namespace(cluster)
                .await
                .or(Some(default_namespace));
        }
        let Some(namespace) = settings.own_namespace.clone() else {
            return Ok(());
        };
        let keyring = if purpose == Intent::Adopt {
            let keyring = key::read_or_make(cluster, &namespace, &settings.config_selector).await;
            Some(keyring.map_err(|error| Error::Key(namespace.clone(), error))?)
        } else {
            key::read(cluster, &namespace).await.unwrap_or_default()
        };
        if let Some(keyring) = keyring {
            settings.keyring = Arc::new(keyring);
            if purpose != Intent::Report {
                let selection = Shelf::States.selection(Some(&namespace));
                self.states = list(cluster.clone(), selection).await.unwrap_or_default();
            }
        }
        Ok(())
    }
}
