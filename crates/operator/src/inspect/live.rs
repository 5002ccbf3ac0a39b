//! A cluster as the source of subjects, lookups and scopes for `render`.

use std::cell::RefCell;
use std::collections::HashMap;

use nsconfig_plan::remove_marks;
use nsconfig_renderer::{Document, Lookup, LookupError, Query, Scopes};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::read::{list, typed};
use super::{Error, connect, runtime};
use crate::cluster::{Cluster, Connection, Detail, Resource, Selection};
use crate::sources::lookups::{LookupKey, lookup_error};

type Served = Result<HashMap<String, Resource>, String>;
type Answer = Result<Option<Document>, LookupError>;

/// Each question is put once, with the caller's own rights.
pub struct LiveCluster {
    runtime: Runtime,
    cluster: Cluster,
    kinds: RefCell<HashMap<String, Served>>,
    answers: RefCell<HashMap<Query, Answer>>,
}

impl LiveCluster {
    pub fn connect(connection: &Connection) -> Result<Self, Error> {
        let runtime = runtime()?;
        Ok(Self {
            cluster: runtime.block_on(connect(connection))?,
            runtime,
            kinds: RefCell::default(),
            answers: RefCell::default(),
        })
    }

    /// Every object of a kind, without marks.
    pub fn objects(&self, api_version: &str, kind: &str) -> Result<Vec<Value>, Error> {
        let resource = self.resource(api_version, kind);
        let resource = resource.map_err(|why| Error::Read(format!("{kind} objects"), why))?;
        let selection = Selection::all(resource, Detail::Whole);
        let items = (self.runtime).block_on(list(self.cluster.clone(), selection));
        let read = |item| {
            let mut object = typed(&item, api_version, kind)?;
            remove_marks(&mut object);
            Ok(object)
        };
        (items.and_then(|items| items.into_iter().map(read).collect()))
            .map_err(Error::reading(format!("{kind} objects")))
    }

    fn resource(&self, api_version: &str, kind: &str) -> Result<Resource, String> {
        let mut kinds = self.kinds.borrow_mut();
        let served = kinds.entry(api_version.to_owned()).or_insert_with(|| {
            let reply = self.runtime.block_on(self.cluster.discover(api_version));
            reply.map_err(|error| error.to_string())
        });
        let resource = served.as_ref().map_err(String::clone)?.get(kind).cloned();
        resource.ok_or_else(|| format!("the cluster does not serve {kind} in {api_version}"))
    }

    fn fetch(&self, query: &Query) -> Answer {
        let resource = self
            .resource(&query.api_version, &query.kind)
            .map_err(LookupError::Failed)?;
        let key = LookupKey::new(None, resource, query)?;
        let found = self.runtime.block_on(key.fetch(&self.cluster));
        found.map_err(|error| lookup_error(&error))
    }
}

impl Scopes for LiveCluster {
    fn is_namespaced(&self, api_version: &str, kind: &str) -> Option<bool> {
        Some(self.resource(api_version, kind).ok()?.namespaced)
    }
}

impl Lookup for LiveCluster {
    fn lookup(&self, query: &Query) -> Answer {
        let mut answers = self.answers.borrow_mut();
        let answer = answers.entry(query.clone());
        (answer.or_insert_with(|| self.fetch(query))).clone()
    }
}
