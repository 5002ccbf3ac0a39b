//! The verbs that change the store, with the preconditions that the real server checks.

use std::cell::OnceCell;
use std::rc::Rc;

use nsconfig_client::WriteOptions;
use nsconfig_histories::merge_patch;
use nsconfig_object::Time;
use nsconfig_protocol::{ApiError, Write};
use serde_json::{Value, json};

use super::fields::Managers;
use super::kinds::Served;
use super::{Actor, Address, Store, Stored, refusals};

pub struct Writing<'a> {
    pub verb: Write,
    pub served: &'static Served,
    pub address: &'a Address,
    pub options: &'a WriteOptions,
    pub body: &'a Value,
    pub actor: Actor,
    pub now: Time,
}

impl Writing<'_> {
    /// Returns the object as the reply has it.
    pub fn carry_out(&self, store: &mut Store) -> Result<Rc<Stored>, ApiError> {
        let old = store.get(self.address).cloned();
        let (mut object, mut managers) = match (&old, self.verb) {
            (Some(old), Write::Delete) => return self.delete(store, old),
            (Some(_), Write::Create) => return Err(self.refusal_to_create_again(store)),
            (Some(old), _) => (old.object.clone(), old.managers.clone()),
            (None, Write::Create | Write::Apply) => (self.blank(store)?, Managers::default()),
            (None, _) => return Err(refusals::absent(self.address)),
        };
        self.check_preconditions(old.as_deref(), &self.body["metadata"])?;
        self.change(&mut object, &mut managers, old.as_deref())?;
        self.served.finish(&mut object);
        let validity = self
            .served
            .validate(old.as_ref().map(|old| &old.object), &object);
        validity.map_err(|(field, problem)| refusals::invalid(self.address, field, problem))?;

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
        if self.options.is_dry_run {
            return Ok(Rc::new(Stored {
                object,
                creator: self.actor,
                managers,
                json: OnceCell::new(),
            }));
        }
        Ok(store
            .commit(self.address, self.actor, Some((object, managers)))
            .expect("it was stored"))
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
                self.served.normalize(&mut applied);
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
        self.served.normalize(object);
        managers.update(&before, object, manager);
        Ok(())
    }

    fn blank(&self, store: &Store) -> Result<Value, ApiError> {
        let Address {
            namespace, name, ..
        } = self.address;
        let mut metadata = json!({
            "name": name.as_str(),
            "uid": format!("00000000-0000-4000-8000-{:012}", store.version()),
            "creationTimestamp": self.now.to_string(),
        });
        if self.served.namespaced {
            let home = Address::of_namespace(namespace);
            if store
                .get(&home)
                .ok_or_else(|| refusals::absent(&home))?
                .is_terminating()
            {
                return Err(refusals::terminating());
            }
            metadata["namespace"] = namespace.as_str().into();
        }
        if self.served.is_config() {
            metadata["generation"] = 1.into();
        }
        Ok(
            json!({"apiVersion": self.served.api_version, "kind": self.served.kind, "metadata": metadata}),
        )
    }

    /// That the name is taken is found last.
    fn refusal_to_create_again(&self, store: &Store) -> ApiError {
        match (self.blank(store), self.served.validate(None, self.body)) {
            (Err(refusal), _) => refusal,
            (_, Err((field, problem))) => refusals::invalid(self.address, field, problem),
            _ => refusals::already_exists(self.address),
        }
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

    fn delete(&self, store: &mut Store, old: &Rc<Stored>) -> Result<Rc<Stored>, ApiError> {
        self.check_preconditions(Some(old), &self.body["preconditions"])?;
        if self.options.is_dry_run || old.is_terminating() {
            return Ok(old.clone());
        }
        let finalizer = match self.body["propagationPolicy"].as_str() {
            Some("Orphan") => Some("orphan"),
            Some("Foreground") => Some("foregroundDeletion"),
            _ => None,
        };
        if finalizer.is_none() && self.served.kind != "Namespace" {
            store.remove(self.address, self.actor);
            return Ok(old.clone());
        }
        let mut object = old.object.clone();
        let metadata = &mut object["metadata"];
        metadata["deletionTimestamp"] = self.now.to_string().into();
        if let Some(finalizer) = finalizer {
            metadata["finalizers"] = json!([finalizer]);
        }
        if let Some(generation) = metadata["generation"].as_u64() {
            metadata["generation"] = json!(generation + 1);
        }
        Ok(store
            .commit(
                self.address,
                self.actor,
                Some((object, old.managers.clone())),
            )
            .expect("it was stored"))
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
            "test" if fields.get(&name) == Some(value) => {}
            "add" | "replace" => drop(fields.insert(name, value.clone())),
            "remove" => drop(fields.remove(&name)?),
            _ => return None,
        }
    }
    Some(())
}
