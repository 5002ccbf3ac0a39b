//! Takes what is no longer written out of records, so that its watches end and its rights can be revoked.

use std::collections::BTreeMap;

use nsconfig_plan::{ConfigId, MANY_SUBJECTS, Mode, Model, Name, is_busy};

use crate::object_watches::ObjectWatches;
use crate::watches::Watches;

/// Each config's counts when its record was last cleared, so that this is not done again for nothing.
#[derive(Default)]
pub struct RecordTidier(BTreeMap<ConfigId, (u32, u32, u64)>);

impl RecordTidier {
    pub fn forget(&mut self, id: &ConfigId) {
        self.0.remove(id);
    }

    pub fn tidy(&mut self, model: &mut Model, objects: &ObjectWatches, watches: &Watches) {
        let view = model.view();
        let mut changed = Vec::new();
        for (id, mode) in view.configs.modes() {
            let Some(slot) = view.configs.slot(id).filter(|slot| slot.is_settled()) else {
                continue;
            };
            let is_known = matches!(mode, Mode::Gone(_)) || view.configs.stored(id).is_some();
            let state = (
                view.desired.claims().count(id),
                view.inventory.counts(id).enforced(),
                objects.changes(),
            );
            if !is_known || is_busy(model, id) || self.0.get(id) == Some(&state) {
                continue;
            }
            // Another config's turn may have left an object of one of these kinds in doubt.
            if view.schedule.is_at_rest() {
                self.0.insert(id.clone(), state);
            }
            let mut kinds = slot.record().kinds.clone();
            kinds.retain(|kind, written| {
                let is_clear = |namespace: Option<&Name>| {
                    objects.has_observed_all(kind, namespace, watches)
                        && !view.has_business(Some(id), kind, namespace)
                };
                written.anywhere &= !is_clear(None);
                written.namespaces.retain(|name, _| {
                    view.subjects.namespace(name).is_some() && !is_clear(Some(name))
                });
                written.anywhere || !written.namespaces.is_empty()
            });
            let has_shrunk = slot.record().has_many_subjects
                && view.desired.is_whole(id)
                && view.renderable(id).is_some()
                && view.desired.selected_count(id) <= MANY_SUBJECTS
                && objects.listing(id, view, watches) == (true, None)
                && model.prune().summary(id).is_none();
            if has_shrunk
                || kinds != slot.record().kinds
                || (kinds.is_empty() && matches!(mode, Mode::Gone(_)))
            {
                changed.push((id.clone(), kinds, has_shrunk));
            }
        }
        for (id, kinds, has_shrunk) in changed {
            if let Some(record) = model.edit_record(&id) {
                record.kinds = kinds;
                record.has_many_subjects &= !has_shrunk;
            }
        }
    }
}
