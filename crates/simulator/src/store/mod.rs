//! An API server's data, in memory: objects, versions and the log that watches are served from.

mod fields;
pub mod kinds;
pub mod reads;
pub mod refusals;
pub mod writes;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use nsconfig_object::Name;
use nsconfig_protocol::Selection;
use serde_json::{Value, json};

use self::fields::Managers;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub plural: &'static str,
    /// Empty for what is cluster-scoped.
    pub namespace: Name,
    pub name: Name,
}

impl Address {
    pub fn of_namespace(name: &str) -> Self {
        Self {
            plural: "namespaces",
            namespace: Name::default(),
            name: name.into(),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.plural, self.namespace, self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Actor {
    /// With the number of its process.
    Operator(usize),
    Other,
}

pub struct Stored {
    /// Without `managedFields`, which only [`Self::json`] has.
    pub object: Value,
    pub creator: Actor,
    managers: Managers,
    json: OnceCell<String>,
}

impl Stored {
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
    pub address: Address,
    pub actor: Actor,
    pub old: Option<Rc<Stored>>,
    pub new: Option<Rc<Stored>>,
}

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<Address, Rc<Stored>>,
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

    pub fn get(&self, address: &Address) -> Option<&Rc<Stored>> {
        self.objects.get(address)
    }

    pub fn all(&self, plural: &'static str) -> impl Iterator<Item = (&Address, &Rc<Stored>)> {
        let first = Address {
            plural,
            namespace: Name::default(),
            name: Name::default(),
        };
        self.objects
            .range(first..)
            .take_while(move |(address, _)| address.plural == plural)
    }

    pub fn inside(&self, namespace: &str) -> Vec<Address> {
        self.objects
            .keys()
            .filter(|address| address.namespace == namespace)
            .cloned()
            .collect()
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
        if self.objects.contains_key(address) {
            self.commit(address, actor, None);
        }
    }

    fn commit(
        &mut self,
        address: &Address,
        actor: Actor,
        new: Option<(Value, Managers)>,
    ) -> Option<Rc<Stored>> {
        let version = self.version() + 1;
        let old = self.objects.remove(address);
        let new = new.map(|(mut object, managers)| {
            object["metadata"]["resourceVersion"] = json!(version.to_string());
            let creator = old.as_ref().map_or(actor, |old| old.creator);
            Rc::new(Stored {
                object,
                creator,
                managers,
                json: OnceCell::new(),
            })
        });
        self.objects
            .extend(new.clone().map(|new| (address.clone(), new)));
        self.log.push(Change {
            version,
            address: address.clone(),
            actor,
            old,
            new: new.clone(),
        });
        new
    }
}
