//! What Kubernetes deletes along with a Namespace or a CRD that is no longer in the files.

use std::collections::HashSet;

use nsconfig_object::{Kind, Name, ObjectKey};
use serde_json::Value;

use crate::Error;
use crate::changes::{Change, Deed};
use crate::snapshot::Snapshot;

#[derive(Default)]
pub struct Containers {
    namespaces: HashSet<Name>,
    kinds: HashSet<Kind>,
}

impl Containers {
    /// Those of the `dropped` objects that the snapshot has taken away.
    pub fn among(dropped: &[Value], snapshot: &Snapshot) -> Self {
        let mut containers = Self::default();
        for object in dropped {
            let key = ObjectKey::of(object);
            let key = ObjectKey::new(key.kind.clone(), "", &key.name);
            if !matches!(snapshot.overlay.get(&key), Some(None)) {
                continue;
            }
            if key.kind.is_namespace() {
                containers.namespaces.insert(key.name.clone());
            } else if key.kind.is_crd() {
                let spec = &object["spec"];
                let [group, kind] = [&spec["group"], &spec["names"]["kind"]]
                    .map(|text| text.as_str().unwrap_or_default());
                containers.kinds.insert(Kind::new(group, kind));
            }
        }
        containers
    }

    /// The deletions of the marked objects in them, whichever config those are of.
    pub async fn deletions(&self, snapshot: &mut Snapshot<'_>) -> Result<Vec<Change>, Error> {
        snapshot.stop_serving(&self.kinds);
        let mut kinds = snapshot.recorded_kinds(|_| true);
        kinds.retain(|kind| !self.namespaces.is_empty() || self.kinds.contains(kind));
        snapshot.list_kinds(&kinds).await?;
        let objects = snapshot.router.view().observed.objects();
        let inside = objects.filter(|(key, _)| {
            self.namespaces.contains(&key.namespace) || self.kinds.contains(&key.kind)
        });
        let deletions = inside.filter_map(|(key, observed)| {
            Some(Change {
                key: key.clone(),
                pair: observed.marks().next()?.pair.clone(),
                deed: Deed::Delete,
                ownership: None,
                fields: Vec::new(),
                was_tried: false,
                is_suspended: false,
                after: Vec::new(),
                wave: None,
            })
        });
        Ok(deletions.collect())
    }

    /// An error for each config that selects or renders a kind whose CRD goes.
    pub fn stalls(&self, snapshot: &Snapshot) -> Vec<String> {
        let mut errors = Vec::new();
        for config in snapshot.router.view().configs.active() {
            let needed = config.kinds().chain([config.subjects.kind()]);
            errors.extend(needed.filter(|kind| self.kinds.contains(kind)).map(|kind| {
                let id = &config.id;
                format!("{id}: it would stall, as the CRD of {kind} is no longer in the files")
            }));
        }
        errors
    }
}
