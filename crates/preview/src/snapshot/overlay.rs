//! Objects that are laid over the cluster: those in the files, and those that planned writes leave.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use nsconfig_core::desired::Environment;
use nsconfig_core::sources::{LookupKey, Sources, as_looked_up, list_of};
use nsconfig_object::{Kind, Name, ObjectKey, Pair, Problem, Reason};
use nsconfig_protocol::Resource;
use nsconfig_renderer::{Document, LookupError, OfflineScopes, Query, Scopes};
use nsconfig_schema::Schemas;
use serde_json::Value;

/// The objects that a lookup is about. `None` stands for any namespace, or any name.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Extent {
    kind: Kind,
    namespace: Option<Name>,
    name: Option<Name>,
}

impl Extent {
    fn around(key: &ObjectKey) -> [Self; 3] {
        let namespace = Some(key.namespace.clone()).filter(|name| !name.is_empty());
        let extent = |namespace, name| Self {
            kind: key.kind.clone(),
            namespace,
            name,
        };
        [
            extent(namespace.clone(), Some(key.name.clone())),
            extent(namespace, None),
            extent(None, None),
        ]
    }
}

/// It answers renders in the cluster's place, and asks the cluster for the rest.
pub struct Overlay {
    pub sources: Sources,
    pub schemas: Schemas,
    has_cluster: bool,
    /// `None` for an object that is deleted.
    objects: HashMap<Kind, BTreeMap<ObjectKey, Option<Document>>>,
    /// All that is in them goes too.
    deleted_namespaces: HashSet<Name>,
    scopes: OfflineScopes,
    /// The kinds of the CRDs among the objects.
    defined: HashSet<Kind>,
    answers: RefCell<HashMap<Extent, Option<Document>>>,
    readers: RefCell<HashMap<Extent, HashSet<Pair>>>,
    /// The pairs that were refused a lookup of something that is laid over the cluster.
    blinded: RefCell<HashSet<Pair>>,
}

impl Overlay {
    pub fn new(has_cluster: bool) -> Self {
        Self {
            sources: Sources::default(),
            schemas: Schemas::default(),
            has_cluster,
            objects: HashMap::new(),
            deleted_namespaces: HashSet::new(),
            scopes: OfflineScopes::default(),
            defined: HashSet::new(),
            answers: RefCell::default(),
            readers: RefCell::default(),
            blinded: RefCell::default(),
        }
    }

    pub fn has_cluster(&self) -> bool {
        self.has_cluster
    }

    /// The outer `None` leaves it to the cluster.
    pub fn get(&self, key: &ObjectKey) -> Option<Option<&Document>> {
        Some(self.objects.get(&key.kind)?.get(key)?.as_ref())
    }

    pub fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.objects.values().flat_map(BTreeMap::keys)
    }

    pub fn of_kind(
        &self,
        kind: &Kind,
    ) -> impl Iterator<Item = (&ObjectKey, &Option<Document>)> + use<'_> {
        self.objects.get(kind).into_iter().flatten()
    }

    /// Takes note of `object` if it is a CRD, and says whether that was news.
    pub fn learn(&mut self, object: &Value) -> bool {
        self.schemas.learn(object);
        let is_news = self.scopes.learn(object);
        if is_news {
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let spec = &object["spec"];
            self.defined.insert(Kind::new(
                &text(&spec["group"]),
                &text(&spec["names"]["kind"]),
            ));
        }
        is_news
    }

    /// Returns the pairs that have looked the object up.
    pub fn put(&mut self, key: &ObjectKey, object: Option<Document>) -> Vec<Pair> {
        let is_deleted = object.is_none();
        self.objects
            .entry(key.kind.clone())
            .or_default()
            .insert(key.clone(), object);
        let mut extents = Vec::from(Extent::around(key));
        if key.kind.is_namespace() && is_deleted != self.deleted_namespaces.contains(&key.name) {
            match is_deleted {
                true => self.deleted_namespaces.insert(key.name.clone()),
                false => self.deleted_namespaces.remove(&key.name),
            };
            let read = self.readers.get_mut().keys();
            let may_be_within = |it: &&Extent| {
                it.namespace
                    .as_ref()
                    .map_or(it.name.is_none(), |it| *it == key.name)
            };
            extents.extend(read.filter(may_be_within).cloned());
        }
        let mut readers = Vec::new();
        for extent in extents {
            self.answers.get_mut().remove(&extent);
            readers.extend(self.readers.get_mut().remove(&extent).into_iter().flatten());
        }
        readers
    }

    /// Whether the pair looks up an object of the files, and the caller may not read that in the cluster.
    pub fn is_blinded(&self, pair: &Pair) -> bool {
        self.blinded.borrow().contains(pair)
    }

    fn note_reader(&self, extent: &Extent, pair: &Pair) {
        let mut readers = self.readers.borrow_mut();
        readers
            .entry(extent.clone())
            .or_default()
            .insert(pair.clone());
    }

    fn note_refusal(&self, pair: &Pair, query: &Query) {
        let Ok(extent) = self.extent(query) else {
            return;
        };
        self.note_reader(&extent, pair);
        let mut laid = self.of_kind(&extent.kind);
        if laid.any(|(key, _)| Extent::around(key).contains(&extent)) {
            self.blinded.borrow_mut().insert(pair.clone());
        }
    }

    pub fn is_looked_up(&self, key: &ObjectKey) -> bool {
        let readers = self.readers.borrow();
        Extent::around(key)
            .iter()
            .any(|extent| readers.contains_key(extent))
    }

    pub fn resource(&self, api_version: &str, kind: &str) -> Option<Resource> {
        let served = self
            .sources
            .discovery
            .borrow()
            .resource(api_version, kind)
            .cloned();
        served.or_else(|| {
            let plural = self
                .scopes
                .plural(api_version, kind)
                .filter(|_| self.stands_in_for(api_version, kind))?;
            Some(Resource::new(
                api_version,
                plural,
                self.scopes.is_namespaced(api_version, kind)?,
            ))
        })
    }

    /// Whether the kind counts as served, whatever a cluster says.
    pub fn stands_in_for(&self, api_version: &str, kind: &str) -> bool {
        !self.has_cluster || self.defined.contains(&Kind::of(api_version, kind))
    }

    fn extent(&self, query: &Query) -> Result<Extent, LookupError> {
        let kind = Kind::of(&query.api_version, &query.kind);
        let resource = self
            .resource(&query.api_version, &query.kind)
            .unwrap_or_else(|| {
                let mut given = self.of_kind(&kind);
                let is_namespaced = given
                    .next()
                    .map_or(!query.namespace.is_empty(), |(key, _)| {
                        !key.namespace.is_empty()
                    });
                Resource::new(&query.api_version, "", is_namespaced)
            });
        let LookupKey {
            namespace, name, ..
        } = LookupKey::new(None, resource, query)?;
        Ok(Extent {
            kind,
            namespace,
            name,
        })
    }

    fn answer(&self, query: &Query, extent: &Extent, stored: Option<Document>) -> Option<Document> {
        let visible = |object: &Document| as_looked_up(object.to_value());
        if let Some(name) = &extent.name {
            let key = ObjectKey::new(
                extent.kind.clone(),
                extent.namespace.as_deref().unwrap_or_default(),
                name,
            );
            let found = self.get(&key).map_or(stored, |object| object.map(visible));
            return found.filter(|_| !self.deleted_namespaces.contains(&key.namespace));
        }
        let is_within = |key: &ObjectKey| {
            extent
                .namespace
                .as_ref()
                .is_none_or(|name| *name == key.namespace)
        };
        let mut laid = self
            .of_kind(&extent.kind)
            .filter(|(key, _)| is_within(key))
            .peekable();
        if stored.is_some() && laid.peek().is_none() && self.deleted_namespaces.is_empty() {
            return stored;
        }
        let mut items = BTreeMap::new();
        for item in stored.iter().flat_map(Document::items) {
            let item = Document::from_json(item)
                .secret_if(stored.as_ref().is_some_and(Document::is_secret));
            items.insert(ObjectKey::of(&item.to_value()), item);
        }
        for (key, object) in laid {
            match object {
                Some(object) => items.insert(key.clone(), visible(object)),
                None => items.remove(key),
            };
        }
        items.retain(|key, _| !self.deleted_namespaces.contains(&key.namespace));
        Some(list_of(
            &query.api_version,
            &query.kind,
            &Vec::from_iter(items.into_values()),
        ))
    }
}

impl Scopes for Overlay {
    fn is_namespaced(&self, api_version: &str, kind: &str) -> Option<bool> {
        let served = self.sources.is_namespaced(api_version, kind);
        served.or_else(|| {
            self.scopes
                .is_namespaced(api_version, kind)
                .filter(|_| self.stands_in_for(api_version, kind))
        })
    }
}

impl Environment for Overlay {
    fn forget(&self, pair: &Pair) {
        self.sources.forget(pair);
    }

    fn lookup(&self, pair: &Pair, query: &Query) -> Result<Option<Document>, LookupError> {
        let stored = match self.has_cluster.then(|| self.sources.lookup(pair, query)) {
            Some(Err(LookupError::Failed(_)))
                if self.stands_in_for(&query.api_version, &query.kind) =>
            {
                None
            }
            Some(Err(refusal @ LookupError::Forbidden(_))) => {
                self.note_refusal(pair, query);
                return Err(refusal);
            }
            stored => stored.transpose()?.flatten(),
        };
        let extent = self.extent(query)?;
        self.note_reader(&extent, pair);
        let is_untouched =
            !self.objects.contains_key(&extent.kind) && self.deleted_namespaces.is_empty();
        if is_untouched && stored.is_some() {
            return Ok(stored);
        }
        let mut answers = self.answers.borrow_mut();
        Ok(answers
            .entry(extent)
            .or_insert_with_key(|extent| self.answer(query, extent, stored))
            .clone())
    }

    fn why_unserved(&self, pair: &Pair, api_version: &str, kind: &str) -> Option<Problem> {
        match self.has_cluster {
            true => self.sources.why_unserved(pair, api_version, kind),
            false => Some(Problem::new(
                Reason::KindNotServed,
                format!("the files hold no CRD for {kind}"),
            )),
        }
    }
}
