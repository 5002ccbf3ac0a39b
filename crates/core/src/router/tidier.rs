//! Takes what is no longer written out of records, so that its watches end and its rights can be revoked.

use std::collections::BTreeMap;

use nsconfig_object::{ConfigId, Kind, Name, Time};
use nsconfig_protocol::REQUEST_TIME_LIMIT;

use super::Router;
use super::tally::is_busy;
use crate::configs::{MANY_SUBJECTS, Mode, Record, WrittenKind};
use crate::facts::View;
use crate::watches::Watched;

type Kinds = BTreeMap<Kind, WrittenKind>;

#[derive(Default)]
pub struct RecordTidier {
    /// Each config's counts when its record was last cleared, so that this is not done again for nothing.
    cleared: BTreeMap<ConfigId, Counts>,
    /// Configs that an earlier process wrote for, with the time by which its last request has landed.
    inherited: BTreeMap<ConfigId, Time>,
}

#[derive(PartialEq)]
struct Counts {
    claims: u32,
    enforced: u32,
    retained: u32,
    /// An object whose write failed is in doubt until it has been read.
    doubts_ended: u64,
    watch_changes: u64,
    record_version: Option<u64>,
}

impl RecordTidier {
    pub fn note_start(&mut self, view: View) {
        let written = view.configs.records().filter(|it| !it.kinds.is_empty());
        let end = view.now + REQUEST_TIME_LIMIT;
        self.inherited = written.map(|it| (it.config.clone(), end)).collect();
    }

    pub fn forget(&mut self, id: &ConfigId) {
        self.cleared.remove(id);
    }

    /// For each record that is to change: its new kinds, if any, and whether its config has few subjects again.
    fn tidy(&mut self, router: &Router) -> Vec<(ConfigId, Option<Kinds>, bool)> {
        let view = router.view();
        self.inherited.retain(|_, end| view.now < *end);
        let mut changed = Vec::new();
        for (id, mode) in view.configs.modes() {
            let is_gone = matches!(mode, Mode::Gone(_));
            let slot = view
                .configs
                .slot(id)
                .filter(|slot| view.store.is_settled(&slot.address));
            let Some(record) = slot.map(|slot| slot.record()) else {
                continue;
            };
            if !(is_gone || view.configs.stored(id).is_some()) || is_busy(router, id) {
                // Its counts may end as they began, with one object gained and another lost.
                self.cleared.remove(id);
                continue;
            }
            let marks = view.observed.counts(id);
            let state = Counts {
                claims: view.desired.claims().count(id),
                enforced: marks.enforced(),
                retained: marks.retained,
                doubts_ended: view.observed.doubts_ended(),
                watch_changes: view.objects.changes(),
                record_version: slot.map(|slot| slot.version()),
            };
            let mut kinds = None;
            if self.cleared.get(id) != Some(&state) && !self.inherited.contains_key(id) {
                // Another config's turn may have left an object of one of these kinds in doubt.
                if view.schedule.is_at_rest() {
                    self.cleared.insert(id.clone(), state);
                }
                let needed = needed_kinds(record, view);
                kinds =
                    (needed != record.kinds || (is_gone && needed.is_empty())).then_some(needed);
            }
            let has_shrunk = record.has_many_subjects
                && view.desired.selected_count(id) <= MANY_SUBJECTS
                && view.renderable(id).is_some()
                && view.desired.is_whole(id)
                && view.listing(id) == (true, None)
                && router.prune().summary(id).is_none();
            if has_shrunk || kinds.is_some() {
                changed.push((id.clone(), kinds, has_shrunk));
            }
        }
        changed
    }
}

impl Router {
    pub(super) fn tidy_records(&mut self) {
        let mut tidier = std::mem::take(&mut self.records);
        let changed = tidier.tidy(self);
        self.records = tidier;
        for (id, kinds, has_shrunk) in changed {
            if let Some(record) = self.configs.edit_record(&id) {
                record.has_many_subjects &= !has_shrunk;
                if let Some(kinds) = kinds {
                    record.kinds = kinds;
                }
            }
        }
    }
}

fn needed_kinds(record: &Record, view: View) -> Kinds {
    let View {
        objects, watches, ..
    } = view;
    let id = &record.config;
    let mut kinds = record.kinds.clone();
    // What a namesake retained is counted, and must be after a restart too.
    let has_retained = view.observed.counts(id).retained > 0;
    for (kind, resource) in objects.resources().filter(|_| has_retained) {
        if objects.has_observed_all(kind, None, watches) && !view.has_business(Some(id), kind, None)
        {
            kinds.entry(kind.clone()).or_insert_with(|| WrittenKind {
                resource: resource.clone(),
                anywhere: false,
                namespaces: BTreeMap::new(),
                has_retained: true,
            });
        }
    }
    kinds.retain(|kind, written| {
        let is_clear = |namespace: Option<&Name>| {
            objects.has_observed_all(kind, namespace, watches)
                && !view.has_business(Some(id), kind, namespace)
        };
        if is_clear(None) {
            let mut marks = view
                .observed
                .keys_of(kind, None)
                .flat_map(|key| view.observed.marks(key));
            written.has_retained = (written.anywhere || written.has_retained)
                && view.configs.stored(id).is_some()
                && marks.any(|mark| mark.pair.config == *id && mark.is_retained());
            written.anywhere = false;
        }
        let everywhere = watches.get(&Watched::Objects(kind.clone(), None));
        written.has_retained &= !everywhere.is_some_and(|watch| watch.is_refused());
        written
            .namespaces
            .retain(|name, _| view.subjects.namespace(name).is_some() && !is_clear(Some(name)));
        written.anywhere || written.has_retained || !written.namespaces.is_empty()
    });
    kinds
}
