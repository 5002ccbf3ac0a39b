//! Lookups answered from objects at hand, in place of a cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use crate::names::group_of;
use crate::{Document, Lookup, LookupError, Query, Scopes};

/// Objects by namespace and name. Cluster-scoped ones have an empty namespace.
type Objects = BTreeMap<(String, String), Document>;

#[derive(Debug, Default)]
pub struct GivenObjects {
    /// By API group and kind, since a server gives each object in every version.
    kinds: HashMap<(String, String), Objects>,
    /// Built once, however many subjects ask.
    lists: Mutex<HashMap<Query, Document>>,
}

impl GivenObjects {
    /// As with `kubectl apply`, the later of two copies counts, and a namespaced object that names no namespace is in `default`.
    pub fn new(objects: impl IntoIterator<Item = Value>, scopes: &dyn Scopes) -> Self {
        let mut given = Self::default();
        for object in objects {
            let metadata = &object["metadata"];
            let [api_version, kind, namespace, name] = [
                &object["apiVersion"],
                &object["kind"],
                &metadata["namespace"],
                &metadata["name"],
            ]
            .map(|field| field.as_str().unwrap_or_default());
            let namespace = match scopes.is_namespaced(api_version, kind) {
                Some(false) => "",
                Some(true) if namespace.is_empty() => "default",
                _ => namespace,
            };
            let key = (namespace.to_owned(), name.to_owned());
            let objects = given.kinds.entry(kind_key(api_version, kind)).or_default();
            objects.insert(key, Document::new(&object));
        }
        given
    }

    /// Every object of a kind, in the order of namespace and name.
    pub fn of_kind<'a>(
        &'a self,
        api_version: &str,
        kind: &str,
    ) -> impl Iterator<Item = Value> + use<'a> {
        let objects = self.kinds.get(&kind_key(api_version, kind));
        objects
            .into_iter()
            .flat_map(|objects| objects.values().map(Document::to_value))
    }

    fn list(&self, query: &Query, objects: Option<&Objects>) -> Document {
        let mut lists = self.lists.lock().unwrap_or_else(PoisonError::into_inner);
        let list = lists.entry(query.clone()).or_insert_with(|| {
            let is_wanted = |namespace: &str| {
                namespace.is_empty() || query.namespace.is_empty() || namespace == query.namespace
            };
            let items = objects
                .into_iter()
                .flatten()
                .filter(|((namespace, _), _)| is_wanted(namespace));
            Document::list(
                &query.api_version,
                &query.kind,
                items.map(|(_, object)| object.json()),
            )
        });
        list.clone()
    }
}

impl Lookup for GivenObjects {
    fn lookup(&self, query: &Query) -> Result<Option<Document>, LookupError> {
        let objects = self.kinds.get(&kind_key(&query.api_version, &query.kind));
        if query.name.is_empty() {
            return Ok(Some(self.list(query, objects)));
        }
        let find = |namespace: &str| objects?.get(&(namespace.to_owned(), query.name.clone()));
        Ok(find(&query.namespace).or_else(|| find("")).cloned())
    }
}

fn kind_key(api_version: &str, kind: &str) -> (String, String) {
    (group_of(api_version).to_owned(), kind.to_owned())
}
