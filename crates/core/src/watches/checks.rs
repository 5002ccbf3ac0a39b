//! Confirming strays: what they rest on is read directly, and they wait until the watches have caught up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nsconfig_api::ConfigKind;
use nsconfig_object::Time;
use nsconfig_protocol::{ApiError, Detail, Resource, Selection};

use super::lookups::LookupWatches;
use super::{Watched, Watches};
use crate::facts::View;
use crate::messages::{Readings, Reads, Task};
use crate::prune::{Check, CheckId, Names};
use crate::router::Model;
use crate::sources::{LookupKey, Sources};

/// Lets the second half of a move arrive, as when one `kubectl apply` edits two configs.
const SETTLING_TIME: Duration = Duration::from_millis(300);
const RECONNECT_AFTER: Duration = Duration::from_secs(2);
/// For more subjects than this, one list of all is cheaper.
const MAX_SINGLE_READS: usize = 8;

enum CheckStage {
    Settling(Check),
    Reading,
    /// For the watches to reach what was read.
    Waiting(Readings),
}

struct Pending {
    stage: CheckStage,
    /// When its present stage began.
    since: Time,
    /// They must have been read at this time or later.
    lookups: (Vec<Arc<LookupKey>>, Time),
}

#[derive(Default)]
pub struct Checks(BTreeMap<CheckId, Pending>);

impl Checks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn begin(&mut self, id: CheckId, check: Check, now: Time) {
        let pending = Pending {
            stage: CheckStage::Settling(check),
            since: now,
            lookups: (Vec::new(), now),
        };
        self.0.insert(id, pending);
    }

    pub fn read(&mut self, id: &CheckId, result: Result<Readings, ApiError>, model: &mut Model) {
        match (result, self.0.get_mut(id)) {
            (Ok(readings), Some(pending)) => {
                pending.stage = CheckStage::Waiting(readings);
                pending.since = model.view().now;
            }
            (Ok(_), None) => {}
            (Err(error), _) => {
                tracing::warn!(%error, "cannot confirm that objects are no longer wanted; they stay for now");
                self.0.remove(id);
                model.end_check(id, None);
            }
        }
    }

    pub fn start_reads(
        &mut self,
        view: View,
        watches: &Watches,
        sources: &Sources,
        lookups: &mut LookupWatches,
        tasks: &mut Vec<Task>,
    ) {
        for (id, pending) in &mut self.0 {
            if let CheckStage::Settling(check) = &mut pending.stage
                && view.now.since(pending.since) >= SETTLING_TIME
            {
                let keys = sources.lookups.borrow().keys_of(&check.lookups);
                keys.iter().for_each(|key| lookups.refresh(key, view.now));
                pending.lookups = (keys, view.now);
                tasks.push(Task::Check(
                    id.clone(),
                    reads(std::mem::take(check), view, watches),
                ));
                pending.stage = CheckStage::Reading;
            }
        }
    }

    pub fn conclude(&mut self, model: &mut Model, watches: &mut Watches, lookups: &LookupWatches) {
        let now = model.view().now;
        self.0.retain(|id, pending| {
            let CheckStage::Waiting(readings) = &pending.stage else {
                return true;
            };
            let behind = watches_behind(readings, model.view(), watches);
            let (keys, asked_at) = &pending.lookups;
            if behind.is_empty() && keys.iter().all(|key| lookups.is_fresh(key, *asked_at)) {
                for of in &readings.removed_kinds {
                    model.note_kind_removal(of);
                }
                model.end_check(id, Some(&readings.owners));
                return false;
            }
            let gives_up = !behind.is_empty() && now.since(pending.since) > RECONNECT_AFTER;
            if gives_up {
                behind.iter().for_each(|watched| watches.reconnect(watched));
                model.end_check(id, None);
            }
            !gives_up
        });
    }
}

/// The watches that have yet to show a change, or a config's deletion, that the reads found.
fn watches_behind(readings: &Readings, view: View, watches: &Watches) -> Vec<Watched> {
    let is_behind = |(watched, version): &&(Watched, u64)| {
        let watch = watches.get(watched);
        watch.is_some_and(|watch| watch.version.unwrap_or(0) < *version)
    };
    let deleted = view.configs.modes().filter_map(|(id, _)| {
        let (names, version) = readings.configs.get(&id.kind())?;
        let has_gone = view.configs.stored(id)?.version <= *version && !names.contains(id.name());
        has_gone.then(|| Watched::Configs(id.kind()))
    });
    let behind = readings.versions.iter().filter(is_behind);
    behind
        .map(|(watched, _)| watched.clone())
        .chain(deleted)
        .collect()
}

fn reads(check: Check, view: View, watches: &Watches) -> Reads {
    let mut selections = Vec::new();
    let all = |resource: &Resource| Selection::all(resource.clone(), Detail::Metadata);
    for kind in ConfigKind::ALL {
        // Configs that we can no longer read may have changed, so the check fails with them.
        let has_configs = || {
            view.configs
                .modes()
                .any(|(id, _)| id.kind() == kind && view.configs.stored(id).is_some())
        };
        let watched = Watched::Configs(kind);
        if let Some(watch) = watches.get(&watched)
            && (!watch.is_refused() || (has_configs() && !watch.is_unserved()))
        {
            selections.push((watched, all(watch.resource())));
        }
    }
    let identities = check
        .needs_identities
        .then_some((Watched::Identities, Names::All));
    let subjects = check
        .subjects
        .into_iter()
        .map(|(of, names)| (Watched::Subjects(of), names));
    for (watched, names) in subjects.chain(identities) {
        let Some(watch) = watches.get(&watched).filter(|watch| !watch.is_refused()) else {
            continue;
        };
        let mut selection = all(watch.resource());
        if let Watched::Subjects(of) = &watched {
            selection.namespace = of.namespace.clone();
        }
        match names {
            Names::Only(names) if names.len() <= MAX_SINGLE_READS => {
                for name in names {
                    let (namespace, name) = match name.split_once('/') {
                        Some((namespace, name)) => (
                            watch.resource().namespaced.then(|| namespace.into()),
                            name.into(),
                        ),
                        None => (None, name),
                    };
                    let one = Selection {
                        namespace,
                        name: Some(name),
                        ..selection.clone()
                    };
                    selections.push((watched.clone(), one));
                }
            }
            _ => selections.push((watched, selection)),
        }
    }
    Reads {
        selections,
        possible_owners: check.possible_owners,
        may_span_namespaces: view.settings.may_span_namespaces(),
    }
}
