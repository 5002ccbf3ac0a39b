//! The verbs that change the store, with the preconditions that the real server checks.

use std::sync::Arc;

use nsconfig_histories::merge_patch;
use serde_json::{Value, json};

use super::fields::Managers;
use super::{Actor, Address, Store, Stored, admission, refusals};
use crate::product::{ApiError, Write, WriteOptions};

pub struct Writing<'a> {
    pub verb: Write,
    pub address: &'a Address,
    pub options: &'a WriteOptions,
    pub body: &'a Value,
    pub actor: Actor,
}

impl Store {
    /// A write by anyone but the operator.
    pub fn write(
        &mut self,
        actor: Actor,
        manager: &str,
        verb: Write,
        address: &Address,
        body: &Value,
    ) -> Result<Arc<Stored>, ApiError> {
        let options = &WriteOptions::by(manager);
        let writing = Writing {
            verb,
            address,
            options,
            body,
            actor,
        };
        writing.carry_out(self)
    }
}

impl Writing<'_> {
    /// Returns the object as the reply has it.
    pub fn carry_out(&self, store: &mut Store) -> Result<Arc<Stored>, ApiError> {
        let old = store.objects.get(self.address).cloned();
        let (mut object, mut managers) = match (&old, self.verb) {
            (Some(old), Write::Delete) => return self.delete(store, old),
            (Some(_), Write::Create) => return Err(self.refusal_to_create_again(store)),
            (Some(old), _) => (old.object.clone(), old.managers.clone()),
            (None, Write::Create | Write::Apply) => (self.blank(store)?, Managers::default()),
            (None, _) => return Err(refusals::absent(self.address)),
        };
        self.check_preconditions(old.as_deref(), &self.body["metadata"])?;
        self.change(&mut object, &mut managers, old.as_deref())?;
        let old_object = old.as_ref().map(|old| &old.object);
        if let (None, Some(class)) = (&old, store.default_class) {
            admission::choose_class(class, &mut object);
        }
        admission::complete(&mut object);
        if let Some(webhook) = store.webhook.filter(|_| self.actor != Actor::Controller) {
            webhook.mutate(&mut object, store.now);
        }
        self.validate(old_object, &object)?;

        if let Some(old) = &old {
            if old.object == object && old.managers == managers {
                return Ok(old.clone());
            }
            if let Some(generation) = object["metadata"]["generation"].as_u64()
                && old.object["spec"] != object["spec"]
            {
                object["metadata"]["generation"] = json!(generation + 1);
            }
        }
        let creator = old.map_or(self.actor, |old| old.creator);
        Ok(self.save(store, Stored::new(object, creator, managers)))
    }

    fn save(&self, store: &mut Store, new: Stored) -> Arc<Stored> {
        if self.options.is_dry_run {
            return Arc::new(new);
        }
        let stored = store.commit(self.address, self.actor, Some(new));
        stored.expect("it was stored")
    }

    fn validate(&self, old: Option<&Value>, new: &Value) -> Result<(), ApiError> {
        admission::validate(self.address.served(), old, new)
            .map_err(|(field, problem)| refusals::invalid(self.address, &field, problem))
    }

    fn change(
        &self,
        object: &mut Value,
        managers: &mut Managers,
        old: Option<&Stored>,
    ) -> Result<(), ApiError> {
        let manager = self.options.manager.as_deref().unwrap_or("unnamed");
        let before = object.clone();
        match self.verb {
            Write::Apply => {
                let mut applied = self.body.clone();
                admission::normalize(self.address.served(), &mut applied);
                managers.apply(object, &applied, manager);
                return Ok(());
            }
            Write::JsonPatch => {
                *object = old.map(Stored::whole).unwrap_or_default();
                json_patch(object, self.body).ok_or_else(|| {
                    refusals::invalid(self.address, "", "the patch does not apply")
                })?;
            }
            Write::Replace => {
                *object = self.body.clone();
                for field in ["uid", "resourceVersion", "creationTimestamp", "generation"] {
                    object["metadata"][field] = before["metadata"][field].clone();
                }
            }
            _ => merge_patch(object, self.body),
        }
        // A writer may also set the managers themselves.
        let stated = object["metadata"]
            .as_object_mut()
            .and_then(|metadata| metadata.remove("managedFields"));
        if let Some(entries) = stated.filter(|entries| *entries != json!([])) {
            *managers = Managers::read(&entries);
        }
        // Unlike an apply, any other write gets the defaults as its own.
        admission::complete(object);
        managers.update(&before, object, manager);
        Ok(())
    }

    fn blank(&self, store: &Store) -> Result<Value, ApiError> {
        let Address {
            namespace, name, ..
        } = self.address;
        let served = self.address.served();
        let mut metadata = json!({"name": name.as_str()});
        store.set_identity(&mut metadata);
        if served.namespaced {
            let home = Address::of_namespace(namespace);
            if store
                .objects
                .get(&home)
                .ok_or_else(|| refusals::absent(&home))?
                .is_terminating()
            {
                return Err(refusals::terminating());
            }
            metadata["namespace"] = namespace.as_str().into();
        }
        if served.has_generation {
            metadata["generation"] = 1.into();
        }
        Ok(json!({"apiVersion": served.api_version, "kind": served.kind, "metadata": metadata}))
    }

    /// That the name is taken is found last.
    fn refusal_to_create_again(&self, store: &Store) -> ApiError {
        let refusal = self.blank(store).and(self.validate(None, self.body)).err();
        refusal.unwrap_or_else(|| refusals::already_exists(self.address))
    }

    fn check_preconditions(&self, old: Option<&Stored>, stated: &Value) -> Result<(), ApiError> {
        let Some(old) = old else {
            return if stated["uid"].is_null() {
                Ok(())
            } else {
                Err(refusals::conflict(self.address))
            };
        };
        let differs = |field: &str| {
            !stated[field].is_null() && stated[field] != old.object["metadata"][field]
        };
        if differs("resourceVersion") || (differs("uid") && self.verb == Write::Delete) {
            return Err(refusals::conflict(self.address));
        }
        if differs("uid") {
            return Err(refusals::invalid(
                self.address,
                "metadata.uid",
                "field is immutable",
            ));
        }
        Ok(())
    }

    fn delete(&self, store: &mut Store, old: &Arc<Stored>) -> Result<Arc<Stored>, ApiError> {
        self.check_preconditions(Some(old), &self.body["preconditions"])?;
        if self.options.is_dry_run || old.is_terminating() {
            return Ok(old.clone());
        }
        let finalizer = match self.body["propagationPolicy"].as_str() {
            Some("Orphan") => Some("orphan"),
            Some("Foreground") => Some("foregroundDeletion"),
            _ => None,
        };
        let mut object = old.object.clone();
        let metadata = &mut object["metadata"];
        if let Some(finalizer) = finalizer {
            metadata["finalizers"] = json!([finalizer]);
        }
        if metadata["finalizers"].is_null() && self.address.plural != "namespaces" {
            store.remove(self.address, self.actor);
            return Ok(old.clone());
        }
        metadata["deletionTimestamp"] = store.now.to_string().into();
        if let Some(generation) = metadata["generation"].as_u64() {
            metadata["generation"] = json!(generation + 1);
        }
        Ok(self.save(
            store,
            Stored::new(object, old.creator, old.managers.clone()),
        ))
    }
}

/// Only on the keys of maps. None where an operation fails.
fn json_patch(object: &mut Value, operations: &Value) -> Option<()> {
    for operation in operations.as_array()? {
        let (path, value) = (operation["path"].as_str()?, &operation["value"]);
        let (parent, name) = path.rsplit_once('/')?;
        let name = name.replace("~1", "/").replace("~0", "~");
        let fields = object.pointer_mut(parent)?.as_object_mut()?;
        match operation["op"].as_str()? {
            "test" if fields.get(&name).unwrap_or(&Value::Null) == value => {}
            "add" | "replace" => drop(fields.insert(name, value.clone())),
            "remove" => drop(fields.remove(&name)?),
            _ => return None,
        }
    }
    Some(())
}
