//! An API server's data, in memory: objects, versions and the log that watches are served from.

mod address;
pub mod admission;
mod fields;
pub mod kinds;
pub mod reads;
pub mod refusals;
pub mod rights;
pub mod writes;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

pub use self::address::Address;
use self::admission::Webhook;
use self::fields::Managers;
use self::rights::Rights;
use crate::product::{Selection, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Actor {
    /// With the number of its process.
    Operator(usize),
    User,
    Controller,
    /// Takes objects away and brings them back, which changes nothing.
    Restore,
}

impl Actor {
    pub fn is_operator(self) -> bool {
        matches!(self, Self::Operator(_))
    }
}

pub struct Stored {
    /// Without `managedFields`, which only [`Self::json`] has.
    pub object: Value,
    pub creator: Actor,
    managers: Managers,
    json: OnceLock<String>,
}

impl Stored {
    fn new(object: Value, creator: Actor, managers: Managers) -> Self {
        Self {
            object,
            creator,
            managers,
            json: OnceLock::new(),
        }
    }

    pub fn json(&self) -> &str {
        self.json.get_or_init(|| self.whole().to_string())
    }

    pub fn whole(&self) -> Value {
        let mut object = self.object.clone();
        let api_version = self.object["apiVersion"].as_str().unwrap_or_default();
        object["metadata"]["managedFields"] = self.managers.to_json(api_version);
        object
    }

    pub fn is_terminating(&self) -> bool {
        !self.object["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn is_selected(&self, address: &Address, selection: &Selection) -> bool {
        let labels = &self.object["metadata"]["labels"];
        let has_label = |label: &str| match label.split_once('=') {
            Some((key, value)) => labels[key] == value,
            None => !labels[label].is_null(),
        };
        let namespace = selection
            .namespace
            .as_ref()
            .filter(|_| selection.resource.namespaced);
        selection.resource.plural == address.plural
            && namespace.is_none_or(|namespace| *namespace == address.namespace)
            && selection
                .name
                .as_ref()
                .is_none_or(|name| *name == address.name)
            && selection.label.is_none_or(has_label)
    }

    /// As a deletion's event shows it.
    pub fn at_version(&self, version: u64) -> String {
        let mut object = self.whole();
        object["metadata"]["resourceVersion"] = json!(version.to_string());
        object.to_string()
    }
}

#[derive(Clone)]
pub struct Change {
    pub version: u64,
    pub time: Time,
    pub address: Address,
    pub actor: Actor,
    pub old: Option<Arc<Stored>>,
    pub new: Option<Arc<Stored>>,
}

/// A copy is cheap, and keeps the objects as they were.
#[derive(Clone, Default)]
pub struct Objects(BTreeMap<Address, Arc<Stored>>);

impl Objects {
    pub fn get(&self, address: &Address) -> Option<&Arc<Stored>> {
        self.0.get(address)
    }

    /// Null where it is absent.
    pub fn value(&self, address: &Address) -> &Value {
        self.get(address).map_or(&Value::Null, |it| &it.object)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Address, &Arc<Stored>)> {
        self.0.iter()
    }

    pub fn all(&self, plural: &'static str) -> impl Iterator<Item = (&Address, &Arc<Stored>)> {
        self.0
            .range(Address::new(plural, "", "")..)
            .take_while(move |(address, _)| address.plural == plural)
    }

    pub fn addresses(&self, is_wanted: impl Fn(&Address, &Stored) -> bool) -> Vec<Address> {
        let wanted = self.iter().filter(|(address, it)| is_wanted(address, it));
        wanted.map(|(address, _)| address.clone()).collect()
    }
}

#[derive(Default)]
pub struct Store {
    /// The one clock of a simulation.
    pub now: Time,
    pub rights: Rights,
    pub default_class: Option<&'static str>,
    pub webhook: Option<Webhook>,
    objects: Objects,
    log: Vec<Change>,
    /// A watch can start from no earlier version.
    compacted: u64,
}

/// An apply gives version 1 to mean "only if absent", so no object may have it.
const FIRST_VERSION: u64 = 100;

impl Store {
    pub fn version(&self) -> u64 {
        FIRST_VERSION + self.log.len() as u64
    }

    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    pub fn changes_after(&self, version: u64) -> &[Change] {
        let known = version.saturating_sub(FIRST_VERSION) as usize;
        self.log.get(known..).unwrap_or_default()
    }

    pub fn compact(&mut self) {
        self.compacted = self.version();
    }

    /// Removes an object whatever its finalizers.
    pub fn remove(&mut self, address: &Address, actor: Actor) {
        if self.objects.get(address).is_some() {
            self.commit(address, actor, None);
        }
    }

    /// Makes an object of a backup again, with a new UID, unless its name is taken.
    pub fn restore(&mut self, address: &Address, saved: &Stored) {
        if self.objects.get(address).is_none() {
            let mut object = saved.object.clone();
            self.set_identity(&mut object["metadata"]);
            // As in Velero: the UIDs that they name are gone.
            if let Some(metadata) = object["metadata"].as_object_mut() {
                metadata.remove("ownerReferences");
            }
            let restored = Stored::new(object, saved.creator, saved.managers.clone());
            self.commit(address, Actor::Restore, Some(restored));
        }
    }

    fn set_identity(&self, metadata: &mut Value) {
        metadata["uid"] = format!("00000000-0000-4000-8000-{:012}", self.version()).into();
        metadata["creationTimestamp"] = self.now.to_string().into();
    }

    fn commit(
        &mut self,
        address: &Address,
        actor: Actor,
        new: Option<Stored>,
    ) -> Option<Arc<Stored>> {
        let version = self.version() + 1;
        let new = new.map(|mut new| {
            new.object["metadata"]["resourceVersion"] = json!(version.to_string());
            Arc::new(new)
        });
        let old = match &new {
            Some(new) => self.objects.0.insert(address.clone(), new.clone()),
            None => self.objects.0.remove(address),
        };
        self.log.push(Change {
            version,
            time: self.now,
            address: address.clone(),
            actor,
            old,
            new: new.clone(),
        });
        new
    }
}
