//! A change to a live object and its field managers, sent as one conditional merge patch.

use serde_json::{Map, Value, json};

use super::{Action, Live, Purpose, Step};
use crate::desired_object::{map_at, merge};
use crate::fieldset::FieldSet;
use crate::{MANAGED_LABEL, ManagedFields, Mark, ObjectKey, Pair, Role, mark};

/// Holds the values that nsconfig put back or left behind. It is not one of our managers: they are no longer ours.
pub const RELEASED_MANAGER: &str = "nsconfig-released";

pub struct Edit<'a> {
    key: &'a ObjectKey,
    live: &'a Live<'a>,
    pub object: Value,
    pub managers: Vec<ManagedFields>,
    forgets: Vec<Pair>,
}

impl<'a> Edit<'a> {
    pub fn of(key: &'a ObjectKey, live: &'a Live<'a>) -> Self {
        Self {
            key,
            live,
            object: live.object.clone(),
            managers: live.metadata.managed_fields.clone(),
            forgets: Vec::new(),
        }
    }

    pub fn write_mark(&mut self, mark: &Mark) {
        add_mark(&mut self.object, self.key, mark);
        self.forgets.push(mark.pair.clone());
    }

    pub fn remove_mark(&mut self, pair: &Pair) {
        if let Some(Value::Object(annotations)) = self.object.pointer_mut("/metadata/annotations") {
            annotations.remove(&mark::annotation(self.key, pair));
        }
        self.forgets.push(pair.clone());
    }

    pub fn remove_label(&mut self) {
        if let Some(Value::Object(labels)) = self.object.pointer_mut("/metadata/labels") {
            labels.remove(MANAGED_LABEL);
        }
    }

    /// Removes the pair's managers, and returns what they held.
    pub fn take_fields(&mut self, pair: &Pair) -> Option<ManagedFields> {
        let name = mark::manager(self.key, pair, Role::Owner);
        self.managers
            .extract_if(.., |entry| entry.is(&name))
            .reduce(|mut all, entry| {
                all.fields.add(&entry.fields);
                all
            })
    }

    pub fn give_fields(&mut self, taken: ManagedFields, manager: &str, operation: &str) {
        match self
            .managers
            .iter_mut()
            .find(|entry| entry.manager == manager && entry.operation == operation)
        {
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
        self.managers
            .iter_mut()
            .filter(|entry| which(entry))
            .for_each(|entry| entry.fields = change(&entry.fields));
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
            pair: pair.clone(),
            manager: manager.to_owned(),
            action: Action::Patch(patch),
            purpose,
            forgets: self.forgets,
        })
    }
}

pub fn add_mark(object: &mut Value, key: &ObjectKey, mark: &Mark) {
    let metadata = map_at(object, "metadata");
    map_at(metadata, "labels")[MANAGED_LABEL] = "true".into();
    map_at(metadata, "annotations")[mark::annotation(key, &mark.pair)] = mark.text().into();
}

pub(super) fn difference(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed = old
        .keys()
        .filter(|name| !new.contains_key(*name))
        .map(|name| (name.clone(), Value::Null));
    let changed = new.iter().filter_map(|(name, value)| {
        Some((
            name.clone(),
            difference(old.get(name).unwrap_or(&Value::Null), value)?,
        ))
    });
    let patch: Map<String, Value> = removed.chain(changed).collect();
    (!patch.is_empty()).then(|| patch.into())
}
