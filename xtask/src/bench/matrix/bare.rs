//! A client that sends what the operator sent, ready-made: its watches, reads, dry runs and writes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Instant;

use anyhow::{Context, Result};
use nsconfig_testkit::kinds::{self, Kind};
use nsconfig_testkit::{AuditEntry, Client};
use serde_json::{Value, json};

use super::rows::{Setting, WIDGET};
use super::watches::Watches;
use crate::bench::results::Figures;
use crate::bench::rig::{Rig, in_parallel, send};
use crate::bench::workload::{TEMPLATES, collection};

/// The marked objects, by path.
#[derive(Default)]
pub struct Snapshot(BTreeMap<String, Object>);

struct Object {
    uid: Value,
    version: Value,
    /// Across all namespaces.
    collection: String,
    /// With its marks, and without what the server adds.
    body: String,
}

struct Change<'a> {
    path: &'a str,
    is_deleted: bool,
    applied: Option<&'a Object>,
}

/// What the operator asked beyond one write for each change.
#[derive(Default)]
struct Extras<'a> {
    reads: Vec<String>,
    /// By the object's path.
    applies: BTreeMap<&'a str, usize>,
    /// The objects in the bare client's own cluster, for the preconditions of deletions.
    live: Snapshot,
}

const APPLY: &str = "application/apply-patch+yaml";
const MANAGED_LABEL: &str = "nsconfig.io/managed";
const JSON: &str = "application/json";
const OPTIONS: &str = "timeout=10s&fieldManager=bare";
const NAMESPACES: (Kind, &str) = (kinds::NAMESPACE, "namespaces");

impl Snapshot {
    pub fn take(rig: &Rig) -> Self {
        let mut objects = BTreeMap::new();
        let templated = TEMPLATES.map(|(kind, plural, _)| (kind, plural));
        for (kind, plural) in templated
            .into_iter()
            .chain([NAMESPACES, (WIDGET, "widgets")])
        {
            for mut object in rig.sandbox.list(kind, "", MANAGED_LABEL) {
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
                        version: old["resourceVersion"].clone(),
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

    fn watches_in_each_namespace(&self, rig: &Rig) -> Result<Vec<String>> {
        let version = rig.version_of("/api/v1/namespaces")?;
        let query = format!(
            "watch=true&allowWatchBookmarks=true&resourceVersion={version}&labelSelector={MANAGED_LABEL}"
        );
        let collections = self
            .0
            .keys()
            .filter_map(|path| Some(path.rsplit_once('/')?.0));
        let collections = BTreeSet::from_iter(collections).into_iter();
        Ok(collections
            .map(|collection| format!("{collection}?{query}"))
            .collect())
    }

    /// On a fresh cluster: brings about this state, and measures the way from there to the other.
    pub fn replay(
        &self,
        after: &Self,
        requests: &[AuditEntry],
        rig: &Rig,
        setting: Setting,
    ) -> Result<Figures> {
        send_all(rig, Self::default().changes_to(self), &Extras::default())?;
        let mut narrow_watches = Vec::new();
        if setting == Setting::Restricted {
            narrow_watches = after.watches_in_each_namespace(rig)?;
        } else {
            let objects = self.0.values().chain(after.0.values());
            for collection in BTreeSet::from_iter(objects.map(|object| &object.collection)) {
                rig.watch_bare(collection)?;
            }
        }
        let changes = self.changes_to(after);
        let extras = Extras {
            live: Self::take(rig),
            ..Extras::of(requests)
        };
        let (start, plane_cpu) = (Instant::now(), rig.plane_cpu()?);
        let _watches = Watches::open(rig.sandbox.account(), &narrow_watches)?;
        send_all(rig, changes, &extras)?;
        Ok([
            ("seconds", start.elapsed().as_secs_f64()),
            ("plane_cpu_seconds", rig.plane_cpu()? - plane_cpu),
        ]
        .into())
    }
}

impl<'a> Extras<'a> {
    fn of(requests: &'a [AuditEntry]) -> Self {
        let mut extras = Self::default();
        for entry in requests {
            let path = entry.uri.split('?').next().unwrap_or_default();
            match entry.verb.as_str() {
                // A page's token is good only in its own cluster, so the first page stands in for it.
                "get" | "list" => {
                    let parts = entry.uri.split('&');
                    let parts = Vec::from_iter(parts.filter(|it| !it.starts_with("continue=")));
                    extras.reads.push(parts.join("&"));
                }
                "patch" if entry.is_write() && entry.code < 300 => {
                    *extras.applies.entry(path).or_default() += 1
                }
                _ => {}
            }
        }
        extras
    }
}

fn send_all(rig: &Rig, changes: Vec<Change>, extras: &Extras) -> Result<()> {
    let namespaces = collection(NAMESPACES.0, NAMESPACES.1, None);
    let is_namespace = |change: &Change| {
        change
            .applied
            .is_some_and(|object| object.collection == namespaces)
    };
    let (first, rest): (Vec<_>, Vec<_>) = changes.into_iter().partition(is_namespace);
    let client = rig.sandbox.account();
    in_parallel(extras.reads.len(), |index| {
        let (_, mut reply) = client.stream("GET", &extras.reads[index], &[], &[])?;
        Ok(io::copy(&mut reply, &mut io::sink()).map(drop)?)
    })?;
    for changes in [first, rest] {
        in_parallel(changes.len(), |index| changes[index].send(client, extras))?;
    }
    Ok(())
}

impl Change<'_> {
    fn send(&self, client: &Client, extras: &Extras) -> Result<()> {
        let path = self.path;
        if let Some(successor) = self.applied.filter(|_| self.is_deleted) {
            let (collection, _) = path.rsplit_once('/').context("a path")?;
            let dry_run = format!("{collection}?{OPTIONS}&dryRun=All&fieldValidation=Strict");
            let headers = [("Content-Type", JSON)];
            // It is refused, as the name is taken.
            let (_, mut reply) =
                client.stream("POST", &dry_run, &headers, successor.body.as_bytes())?;
            io::copy(&mut reply, &mut io::sink())?;
        }
        if let Some(live) = extras.live.0.get(path).filter(|_| self.is_deleted) {
            let preconditions = json!({"uid": live.uid, "resourceVersion": live.version});
            let options =
                json!({"propagationPolicy": "Background", "preconditions": preconditions});
            send(client, "DELETE", path, JSON, &options.to_string())?;
        }
        let Some(object) = self.applied else {
            return Ok(());
        };
        let apply = format!("{path}?{OPTIONS}&force=true&fieldValidation=Ignore");
        for step in 1..extras.applies.get(path).copied().unwrap_or(1) {
            let mut halfway: Value = object.body.parse()?;
            halfway["metadata"]["labels"]["step"] = step.to_string().into();
            send(client, "PATCH", &apply, APPLY, &halfway.to_string())?;
        }
        send(client, "PATCH", &apply, APPLY, &object.body)
    }
}
