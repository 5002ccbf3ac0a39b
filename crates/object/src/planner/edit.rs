//! A change to a live object and its field managers, sent as one conditional merge patch.

use serde_json::{Value, json};

use super::goal::Goal;
use super::live::Live;
use super::step::{Action, Purpose, Step};
use crate::fields::{FieldSet, difference, map_at, merge};
use crate::marks::{MANAGED_LABEL, ManagedFields, Mark, Seal, sign};
use crate::names::Pair;
use crate::policy::serial_after;

pub struct Edit<'a> {
    live: &'a Live<'a>,
    pub object: Value,
    pub managers: Vec<ManagedFields>,
    forgets: Vec<Pair>,
}

impl<'a> Edit<'a> {
    pub fn of(live: &'a Live<'a>) -> Self {
        Self {
            live,
            object: live.object.clone(),
            managers: live.metadata.managed_fields.clone(),
            forgets: Vec::new(),
        }
    }

    pub fn write_mark(&mut self, mark: &Mark) {
        let goal = self.live.goal;
        let mut mark = mark.clone();
        mark.serial = serial_after(Some(&mark), mark.is_copy, goal.serial);
        self.remove_mark(&mark.pair);
        add_mark(&mut self.object, goal, &mark);
    }

    pub fn remove_mark(&mut self, pair: &Pair) {
        if let Some(Value::Object(annotations)) = self.object.pointer_mut("/metadata/annotations") {
            for seal in Seal::all(&self.live.goal.key, pair) {
                annotations.remove(&seal.annotation);
            }
        }
        self.forgets.push(pair.clone());
    }

    pub fn remove_label(&mut self, name: &str) {
        if let Some(Value::Object(labels)) = self.object.pointer_mut("/metadata/labels") {
            labels.remove(name);
        }
    }

    /// Removes the pair's managers, and returns what they held.
    pub fn take_fields(&mut self, pair: &Pair) -> Option<ManagedFields> {
        let seals = Seal::all(&self.live.goal.key, pair);
        let taken = self
            .managers
            .extract_if(.., |entry| seals.iter().any(|seal| seal.names(entry)));
        taken.reduce(|mut all, entry| {
            all.fields.add(&entry.fields);
            all
        })
    }

    pub fn give_fields(&mut self, taken: ManagedFields, manager: &str, operation: &str) {
        let mut entries = self.managers.iter_mut();
        match entries.find(|entry| entry.manager == manager && entry.operation == operation) {
            Some(entry) => entry.fields.add(&taken.fields),
            None => self.managers.push(ManagedFields {
                manager: manager.to_owned(),
                operation: operation.into(),
                ..taken
            }),
        }
    }

    pub fn change_managers(
        &mut self,
        which: impl Fn(&ManagedFields) -> bool,
        change: impl Fn(&FieldSet) -> FieldSet,
    ) {
        for entry in self.managers.iter_mut().filter(|entry| which(entry)) {
            entry.fields = change(&entry.fields);
        }
    }

    /// None where nothing has changed.
    pub fn into_step(mut self, pair: &Pair, manager: &str, purpose: Purpose) -> Option<Step> {
        let mut patch = difference(self.live.object, &self.object);
        if self.managers != self.live.metadata.managed_fields {
            self.managers.retain(|entry| !entry.fields.is_empty());
            // The server reads an empty list as "leave them", and one empty entry as "none".
            let managers = if self.managers.is_empty() {
                json!([{}])
            } else {
                json!(self.managers)
            };
            merge(
                patch.get_or_insert_default(),
                json!({"metadata": {"managedFields": managers}}),
            );
        }
        // Marks that were only remembered need no write to be removed, but must be forgotten.
        let mut patch = patch.or_else(|| (!self.forgets.is_empty()).then(Value::default))?;
        merge(
            &mut patch,
            json!({"metadata": {"resourceVersion": self.live.metadata.resource_version}}),
        );
        Some(Step {
            forgets: self.forgets,
            ..Step::new(pair, manager, Action::Patch(patch), purpose)
        })
    }
}

pub fn add_mark(object: &mut Value, goal: &Goal, mark: &Mark) {
    let annotation = Seal::new(&goal.key, &mark.pair).annotation;
    let metadata = map_at(object, "metadata");
    map_at(metadata, "labels")[MANAGED_LABEL] = "true".into();
    map_at(metadata, "annotations")[annotation] = sign(&goal.keyring, &goal.key, mark).into();
}
