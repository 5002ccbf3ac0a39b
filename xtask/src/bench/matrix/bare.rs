//! The least that any client must send to bring about the objects that the operator did.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use nsconfig_testkit::kinds::{self, Kind};
use serde_json::{Value, json};

use super::rows::WIDGET;
use crate::bench::results::Figures;
use crate::bench::rig::{Rig, in_parallel, send};
use crate::bench::workload::{TEMPLATES, collection};

/// The marked objects, by path.
#[derive(Default)]
pub struct Snapshot(BTreeMap<String, Object>);

struct Object {
    uid: Value,
    collection: String,
    /// With its marks, and without what the server adds.
    body: String,
}

struct Change<'a> {
    path: &'a str,
    is_deleted: bool,
    applied: Option<&'a Object>,
}

const NAMESPACES: (Kind, &str) = (kinds::NAMESPACE, "namespaces");

impl Snapshot {
    pub fn take(rig: &Rig) -> Self {
        let mut objects = BTreeMap::new();
        let templated = TEMPLATES.map(|(kind, plural, _)| (kind, plural));
        for (kind, plural) in templated
            .into_iter()
            .chain([NAMESPACES, (WIDGET, "widgets")])
        {
            for mut object in rig.sandbox.list(kind, "", "nsconfig.io/managed") {
                let old = object["metadata"].take();
                let kept = ["name", "namespace", "labels", "annotations"]
                    .map(|field| (field, old[field].clone()));
                object["metadata"] = Value::from_iter(kept);
                object["apiVersion"] = kind.0.into();
                object["kind"] = kind.1.into();
                object
                    .as_object_mut()
                    .and_then(|fields| fields.remove("status"));
                let name = old["name"].as_str().unwrap_or_default();
                let path = format!(
                    "{}/{name}",
                    collection(kind, plural, old["namespace"].as_str())
                );
                let collection = collection(kind, plural, None);
                objects.insert(
                    path,
                    Object {
                        uid: old["uid"].clone(),
                        collection,
                        body: object.to_string(),
                    },
                );
            }
        }
        Self(objects)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn changes_to<'a>(&'a self, after: &'a Self) -> Vec<Change<'a>> {
        let paths = BTreeSet::from_iter(self.0.keys().chain(after.0.keys()));
        let change = |path: &'a String| {
            let (old, new) = (self.0.get(path), after.0.get(path));
            let is_deleted = old.is_some_and(|old| new.is_none_or(|new| new.uid != old.uid));
            let applied =
                new.filter(|new| is_deleted || old.is_none_or(|old| old.body != new.body));
            (is_deleted || applied.is_some()).then_some(Change {
                path,
                is_deleted,
                applied,
            })
        };
        paths.into_iter().filter_map(change).collect()
    }

    pub fn count_changes_to(&self, after: &Self) -> usize {
        self.changes_to(after).len()
    }

    /// On a fresh cluster: brings about this state, and measures the way from there to the other.
    pub fn replay(&self, after: &Self, rig: &Rig) -> Result<Figures> {
        send_all(rig, Self::default().changes_to(self))?;
        let objects = self.0.values().chain(after.0.values());
        for collection in BTreeSet::from_iter(objects.map(|object| &object.collection)) {
            rig.watch_bare(collection)?;
        }
        let changes = self.changes_to(after);
        let (start, plane_cpu) = (Instant::now(), rig.plane_cpu()?);
        send_all(rig, changes)?;
        Ok([
            ("seconds", start.elapsed().as_secs_f64()),
            ("plane_cpu_seconds", rig.plane_cpu()? - plane_cpu),
        ]
        .into())
    }
}

fn send_all(rig: &Rig, changes: Vec<Change>) -> Result<()> {
    let namespaces = collection(NAMESPACES.0, NAMESPACES.1, None);
    let is_namespace = |change: &Change| {
        change
            .applied
            .is_some_and(|object| object.collection == namespaces)
    };
    let (first, rest): (Vec<_>, Vec<_>) = changes.into_iter().partition(is_namespace);
    let client = rig.sandbox.account();
    for changes in [first, rest] {
        in_parallel(changes.len(), |index| {
            let Change {
                path,
                is_deleted,
                applied,
            } = changes[index];
            if is_deleted {
                let options = json!({"propagationPolicy": "Background"});
                send(
                    client,
                    "DELETE",
                    path,
                    "application/json",
                    &options.to_string(),
                )?;
            }
            let Some(object) = applied else { return Ok(()) };
            let path = format!("{path}?fieldManager=bare&force=true&fieldValidation=Ignore");
            send(
                client,
                "PATCH",
                &path,
                "application/apply-patch+yaml",
                &object.body,
            )
        })?;
    }
    Ok(())
}
