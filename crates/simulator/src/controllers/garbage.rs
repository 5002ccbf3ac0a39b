//! The garbage collector and the namespace controller.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::product::Write;
use crate::store::{Actor, Address, Change, Objects, Store, Stored};

fn owners(stored: &Stored) -> impl Iterator<Item = &Value> {
    let references = stored.object["metadata"]["ownerReferences"].as_array();
    references.into_iter().flatten().map(|it| &it["uid"])
}

fn uid(stored: &Stored) -> &Value {
    &stored.object["metadata"]["uid"]
}

fn dependents(objects: &Objects, owner: &Stored) -> Vec<Address> {
    objects.addresses(|_, it| owners(it).any(|other| other == uid(owner)))
}

/// The objects that may have become garbage.
pub fn concerned_by(change: &Change, objects: &Objects) -> Vec<Address> {
    match (&change.old, &change.new) {
        _ if change.actor == Actor::Restore => Vec::new(),
        (_, Some(new)) if new.is_terminating() || owners(new).next().is_some() => {
            vec![change.address.clone()]
        }
        (Some(old), None) => dependents(objects, old),
        _ => Vec::new(),
    }
}

/// Takes a deletion one step further, and returns whether there may be more steps.
pub fn collect(store: &mut Store, address: &Address, rng: &mut Rng) -> bool {
    let Some(stored) = store.objects().get(address).cloned() else {
        return false;
    };
    let write = |store: &mut Store, verb, address: &Address, body| {
        (store.write(Actor::Controller, "garbage-collector", verb, address, &body)).ok();
    };
    if !stored.is_terminating() {
        let exists = |owner| store.objects().iter().any(|(_, it)| uid(it) == owner);
        if owners(&stored).next().is_some() && !owners(&stored).any(exists) {
            write(store, Write::Delete, address, json!({}));
        }
        return false;
    }
    match stored.object["metadata"]["finalizers"][0].as_str() {
        Some("orphan") => {
            for dependent in dependents(store.objects(), &stored) {
                let patch = json!({"metadata": {"ownerReferences": null}});
                write(store, Write::MergePatch, &dependent, patch);
            }
        }
        Some("foregroundDeletion") | None => {}
        Some(_) => return false,
    }
    let is_inside =
        |it: &Address, _: &Stored| address.plural == "namespaces" && it.namespace == address.name;
    let next = rng.choice(store.objects().addresses(is_inside));
    store.remove(next.as_ref().unwrap_or(address), Actor::Controller);
    next.is_some()
}
