//! What a change does before any further wave is released. Subjects, lookups and exceptions act at
//! once, under the revision that each subject holds.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_object::{ConfigId, FieldChange, ObjectKey, content};
use serde_json::Value;

use crate::changes::{Change, Deed};
use crate::diff::{DiffRequest, Edits, rehearse};
use crate::dry_run::Tried;
use crate::preview::{Planned, Preview};
use crate::snapshot::{Intent, Snapshot};
use crate::waves::{is_rolling_out, is_staged};
use crate::{Error, Inspection};

#[derive(Default)]
pub struct Unstaged {
    pub tried: Tried,
    planned: BTreeMap<ObjectKey, Planned>,
}

impl Unstaged {
    /// `whole` has looked past all waves.
    pub async fn find(
        inspection: &Inspection<'_>,
        request: &DiffRequest,
        edits: &Edits,
        whole: &Preview<'_>,
    ) -> Result<Self, Error> {
        let configs = concerned(&whole.snapshot, request, edits);
        if configs.is_empty() {
            return Ok(Self::default());
        }
        let mut snapshot = Snapshot::open(inspection, Intent::Foresee).await?;
        snapshot.learn_kinds(&request.given.objects);
        snapshot.router.honour_states();
        let mut warnings = Vec::new();
        for (id, mut stored) in snapshot.configs.clone() {
            if snapshot.router.view().states.get(&id).is_some() {
                continue;
            }
            if !is_rolling_out(&stored) {
                // Without its waves, the stored spec is the revision that all subjects hold.
                if let Some(spec) = stored["spec"].as_object_mut() {
                    spec.remove("rollout");
                }
                snapshot.activate(&id, stored).await?;
            } else if configs.contains(&id) {
                warnings.push(format!(
                    "{id}: the revisions that its subjects hold cannot be read, so a change that is shown in a wave may come at once"
                ));
            }
        }
        snapshot.render_stored().await?;
        let (mut preview, _) = rehearse(snapshot, request, edits).await?;
        preview
            .planned
            .retain(|_, planned| configs.contains(&planned.pair.config));
        let tried = preview.try_changes(request.coverage).await;
        let shown = BTreeSet::from_iter(tried.changes.iter().map(|change| &change.key));
        preview.planned.retain(|key, _| shown.contains(key));
        Ok(Self {
            tried: Tried { warnings, ..tried },
            planned: preview.planned,
        })
    }

    /// What is left of a change for its wave to do, if anything. `whole` is the plan that it comes from.
    pub fn rest_of(&self, mut change: Change, whole: &Planned) -> Option<Change> {
        let Some(first) = self.planned.get(&change.key) else {
            return Some(change);
        };
        let [between, last] = [first, whole].map(|it| Some(content(it.after.as_ref()?.to_value())));
        match (between, last) {
            (None, None) => None,
            (Some(between), Some(last)) => {
                let is_secret = [first, whole]
                    .iter()
                    .any(|it| it.is_secret || it.was_secret);
                change.fields = FieldChange::foreseen(&change.key.kind, &between, &last);
                for field in &mut change.fields {
                    field.hide(is_secret, is_secret);
                }
                if change.deed == Deed::Create {
                    change.deed = Deed::Change;
                }
                (!change.fields.is_empty()).then_some(change)
            }
            _ => Some(change),
        }
    }
}

/// The configs whose subjects wait for a wave, and may have something to change before it.
fn concerned(snapshot: &Snapshot, request: &DiffRequest, edits: &Edits) -> BTreeSet<ConfigId> {
    let has_objects = !request.given.objects.is_empty() || !request.base.objects.is_empty();
    let is_concerned = |(id, stored): &(&ConfigId, &Value)| {
        let edited = edits.get(id).and_then(Option::as_ref).unwrap_or(stored);
        let has_waves = snapshot.runnable(id).is_ok_and(|config| {
            !config.spec.waves().is_empty()
                && is_staged(snapshot.router.view(), config, Some(stored))
        });
        has_waves
            && (has_objects
                || edited["spec"]["valuesFor"] != stored["spec"]["valuesFor"]
                || is_rolling_out(stored))
    };
    let concerned = snapshot.configs.iter().filter(is_concerned);
    concerned.map(|(id, _)| id.clone()).collect()
}
