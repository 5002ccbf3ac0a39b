//! Objects that need not be read: a running operator says that they are in place, and their renders stay the same.

use std::collections::HashSet;

use nsconfig_api::Status;
use nsconfig_client::lease;
use nsconfig_core::{Outcome, Priority};
use nsconfig_object::{ConfigId, Kind, ObjectKey};
use nsconfig_protocol::{Detail, Selection};
use serde::Deserialize;

use crate::read::list;
use crate::snapshot::Snapshot;

#[derive(Default)]
pub struct Settled {
    configs: HashSet<ConfigId>,
    objects: HashSet<ObjectKey>,
}

impl Settled {
    pub fn has_config(&self, id: &ConfigId) -> bool {
        self.configs.contains(id)
    }

    /// Takes the word of those of the configs that are Ready, unless no operator holds a lease.
    pub async fn among(snapshot: &Snapshot<'_>, ids: impl Iterator<Item = &ConfigId>) -> Self {
        let is_ready = |id: &&ConfigId| {
            let config = snapshot.configs.get(id);
            config.is_some_and(|config| {
                let status = Status::deserialize(&config["status"]).unwrap_or_default();
                config["metadata"]["generation"] == status.observed_generation
                    && status.is_true("Ready")
                    && status.objects.pending == 0
            })
        };
        let mut configs = HashSet::from_iter(ids.filter(is_ready).cloned());
        if !configs.is_empty() && !has_leader(snapshot).await {
            configs.clear();
        }
        Self {
            configs,
            ..Self::default()
        }
    }

    /// Ends the turns that the stored configs' renders have queued. An edit queues again what it changes.
    pub fn pass_over(&mut self, snapshot: &mut Snapshot) {
        if self.configs.is_empty() {
            return;
        }
        let (router, mut others) = (&mut snapshot.router, Vec::new());
        while let Some(turn) = router.next_turn(Priority::Resync) {
            let is_settled = |id: &ConfigId| self.configs.contains(id);
            if router
                .view()
                .desired
                .claims()
                .configs_on(&turn.key)
                .all(is_settled)
            {
                router.finish(&turn.key, Outcome::default());
                self.objects.insert(turn.key);
            } else {
                others.push(turn.key);
            }
        }
        for key in others {
            let outcome = Outcome {
                is_unfinished: true,
                ..Outcome::default()
            };
            router.finish(&key, outcome);
        }
    }

    pub fn has(&self, key: &ObjectKey, snapshot: &Snapshot) -> bool {
        self.objects.contains(key)
            && !snapshot.router.view().schedule.is_pending(key)
            && snapshot.overlay.get(key).is_none()
    }

    /// The kinds of those that are rendered no more.
    pub fn dropped_kinds(&self, snapshot: &Snapshot) -> HashSet<Kind> {
        let claims = snapshot.router.view().desired.claims();
        let dropped = self.objects.iter().filter(|key| claims.on(key).is_empty());
        dropped.map(|key| key.kind.clone()).collect()
    }
}

async fn has_leader(snapshot: &Snapshot<'_>) -> bool {
    let Some(namespace) = snapshot.router.view().settings.own_namespace.clone() else {
        return false;
    };
    let selection = Selection {
        namespace: Some(namespace),
        ..Selection::all(lease::resource(), Detail::Whole)
    };
    let leases = list(snapshot.cluster.clone(), selection).await;
    let mut leases = leases.iter().flatten().filter_map(|item| item.value().ok());
    leases.any(|lease| lease::is_ours(&lease) && lease::seconds_left(&lease).is_some())
}
