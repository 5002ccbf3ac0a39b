//! Slices and maps.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::document::JsonMap;
use crate::{Budget, Error, Result, Text, Value};

/// An immutable Go slice.
#[derive(Clone)]
pub struct List(Arc<Items>);

struct Items {
    type_name: &'static str,
    nil: bool,
    values: Vec<Value>,
}

impl List {
    pub(crate) const ANY: &str = "[]interface {}";
    pub(crate) const STRINGS: &str = "[]string";

    /// A `[]interface {}`.
    pub fn new(values: Vec<Value>) -> Self {
        Self::typed(Self::ANY, values)
    }

    /// A `[]string`.
    pub fn of_strings(values: impl IntoIterator<Item = Text>) -> Self {
        Self::typed(
            Self::STRINGS,
            values.into_iter().map(Value::String).collect(),
        )
    }

    /// A slice of a type such as `[]v1.OwnerReference`.
    pub fn typed(type_name: &'static str, values: Vec<Value>) -> Self {
        Self(Arc::new(Items {
            type_name,
            nil: false,
            values,
        }))
    }

    /// A nil slice: empty, but `null` in JSON.
    pub fn nil(type_name: &'static str) -> Self {
        Self(Arc::new(Items {
            type_name,
            nil: true,
            values: Vec::new(),
        }))
    }

    pub fn type_name(&self) -> &'static str {
        self.0.type_name
    }

    pub fn is_nil(&self) -> bool {
        self.0.nil
    }

    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.values
    }
}

pub(crate) type Entries = BTreeMap<Text, Value>;

/// A Go map with string keys. Clones share their entries.
///
/// A template can change only the dicts that it made itself, so a map from a public
/// constructor is safe to share between executions.
#[derive(Clone)]
pub struct Map(Arc<Table>);

struct Table {
    of_strings: bool,
    nil: bool,
    mutable: bool,
    /// It is the same in every execution.
    is_own: bool,
    store: Store,
}

enum Store {
    /// Copied on write, so that no lock is held while entries are walked.
    Entries(Mutex<Arc<Entries>>),
    Json(JsonMap),
}

impl Map {
    /// A `map[string]interface {}`.
    pub fn new(entries: impl IntoIterator<Item = (Text, Value)>) -> Self {
        Self::build(entries.into_iter().collect(), false, false, false)
    }

    /// A `map[string]string`, where `index` gives `""` for an absent key.
    pub fn of_strings(entries: impl IntoIterator<Item = (Text, Text)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key, value.into()));
        Self::build(entries.collect(), true, false, false)
    }

    /// A nil `map[string]string`: empty, but `null` in JSON.
    pub fn nil_of_strings() -> Self {
        Self::build(Entries::new(), true, true, false)
    }

    pub(super) fn own(entries: Entries) -> Self {
        Self(Arc::new(Table {
            of_strings: false,
            nil: false,
            mutable: false,
            is_own: true,
            store: Store::Entries(Mutex::new(Arc::new(entries))),
        }))
    }

    pub(crate) fn nil() -> Self {
        Self::build(Entries::new(), false, true, false)
    }

    /// A `map[string]interface {}` that the template may change.
    pub(crate) fn dict(entries: Entries) -> Self {
        Self::build(entries, false, false, true)
    }

    fn build(entries: Entries, of_strings: bool, nil: bool, mutable: bool) -> Self {
        Self(Arc::new(Table {
            of_strings,
            nil,
            mutable,
            is_own: false,
            store: Store::Entries(Mutex::new(Arc::new(entries))),
        }))
    }

    pub(super) fn of_json(json: JsonMap) -> Self {
        Self(Arc::new(Table {
            of_strings: false,
            nil: false,
            mutable: false,
            is_own: false,
            store: Store::Json(json),
        }))
    }

    /// Charges for parsing it once more, where it is still text.
    pub(crate) fn pay_for_reading(&self, budget: &mut Budget) -> Result<()> {
        match &self.0.store {
            Store::Json(json) => budget.allocate(json.transient_bytes()),
            Store::Entries(_) => Ok(()),
        }
    }

    /// For a function that would change it. A template may change what it looked up.
    pub(crate) fn refuse_if_shared(&self, budget: &Budget) -> Result<()> {
        if budget.shares_lookups() && matches!(self.0.store, Store::Json(_)) {
            return Err(Error::new(
                crate::ErrorKind::Shared,
                "a shared dict cannot be changed",
            ));
        }
        Ok(())
    }

    pub fn type_name(&self) -> &'static str {
        if self.0.of_strings {
            "map[string]string"
        } else {
            "map[string]interface {}"
        }
    }

    pub fn is_nil(&self) -> bool {
        self.0.nil
    }

    pub fn len(&self) -> usize {
        self.entries().len()
    }

    pub fn is_empty(&self) -> bool {
        match &self.0.store {
            Store::Entries(entries) => lock(entries).is_empty(),
            Store::Json(json) => json.is_empty(),
        }
    }

    pub fn get(&self, key: &[u8]) -> Option<Value> {
        match &self.0.store {
            Store::Entries(entries) => lock(entries).get(key).cloned(),
            Store::Json(json) => json.get(key),
        }
    }

    /// What reading a key gives that is not there.
    pub(crate) fn missing(&self, key: &Text, budget: &mut Budget) -> Value {
        if self.0.is_own && key.is_literal() {
            return Value::Missing(key.as_mistaken_key());
        }
        budget.note_missing(key);
        Value::Missing(key.clone())
    }

    /// The entries as they are now, sorted by key.
    pub fn entries(&self) -> Arc<BTreeMap<Text, Value>> {
        match &self.0.store {
            Store::Entries(entries) => lock(entries).clone(),
            Store::Json(json) => json.entries(),
        }
    }

    pub(crate) fn holds_strings(&self) -> bool {
        self.0.of_strings
    }

    pub(crate) fn is_mutable(&self) -> bool {
        self.0.mutable
    }

    /// Refuses to close a cycle, which could be neither printed nor freed.
    pub(crate) fn insert(&self, key: Text, value: Value, budget: &mut Budget) -> Result<()> {
        if self.is_inside(&value, budget)? {
            return Err(Error::execution("a dict cannot contain itself"));
        }
        self.change(budget, |entries| entries.insert(key, value))
    }

    pub(crate) fn remove(&self, key: &[u8], budget: &mut Budget) -> Result<()> {
        self.change(budget, |entries| entries.remove(key))
    }

    fn change(
        &self,
        budget: &mut Budget,
        edit: impl FnOnce(&mut Entries) -> Option<Value>,
    ) -> Result<()> {
        self.refuse_if_shared(budget)?;
        let (Store::Entries(entries), true) = (&self.0.store, self.0.mutable) else {
            return Err(
                Error::execution(format!("this {} is read-only", self.type_name()))
                    .with_hint("make a dict from it with `merge (dict) ...`"),
            );
        };
        let mut entries = lock(entries);
        budget.items(if Arc::strong_count(&entries) > 1 {
            entries.len() + 1
        } else {
            1
        })?;
        edit(Arc::make_mut(&mut entries));
        Ok(())
    }

    fn is_inside(&self, value: &Value, budget: &mut Budget) -> Result<bool> {
        if !is_container(value) {
            return Ok(false);
        }
        let mut seen = HashSet::new();
        let mut pending = vec![value.clone()];
        while let Some(value) = pending.pop() {
            match &value {
                Value::Map(map) if Arc::ptr_eq(&map.0, &self.0) => return Ok(true),
                Value::Map(map) if map.0.mutable && seen.insert(Arc::as_ptr(&map.0).addr()) => {
                    budget.step(map.len() + 2)?;
                    pending.extend(map.entries().values().filter(|v| is_container(v)).cloned());
                }
                Value::List(list) if seen.insert(Arc::as_ptr(&list.0).addr()) => {
                    budget.step(list.len() + 2)?;
                    pending.extend(list.iter().filter(|v| is_container(v)).cloned());
                }
                _ => {}
            }
        }
        Ok(false)
    }
}

fn lock(entries: &Mutex<Arc<Entries>>) -> MutexGuard<'_, Arc<Entries>> {
    entries.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_container(value: &Value) -> bool {
    matches!(value, Value::List(_) | Value::Map(_))
}

impl Items {
    fn give_up_children(&mut self, pending: &mut Vec<Value>) {
        pending.extend(self.values.drain(..).filter(is_container));
    }
}

impl Table {
    fn give_up_children(&mut self, pending: &mut Vec<Value>) {
        let Store::Entries(entries) = &mut self.store else {
            return;
        };
        let entries = entries.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(entries) = Arc::get_mut(entries) {
            pending.extend(std::mem::take(entries).into_values().filter(is_container));
        }
    }
}

/// A loop can nest values deeper than the stack could follow, so they are freed without recursion.
fn free(mut pending: Vec<Value>) {
    while let Some(value) = pending.pop() {
        match value {
            Value::List(list) => {
                if let Some(mut items) = Arc::into_inner(list.0) {
                    items.give_up_children(&mut pending);
                }
            }
            Value::Map(map) => {
                if let Some(mut table) = Arc::into_inner(map.0) {
                    table.give_up_children(&mut pending);
                }
            }
            _ => {}
        }
    }
}

impl Drop for Items {
    fn drop(&mut self) {
        free(std::mem::take(&mut self.values));
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        let mut pending = Vec::new();
        self.give_up_children(&mut pending);
        free(pending);
    }
}
