//! What a change does before any further wave is released. Subjects, lookups and exceptions act at
//! once, under the revision that each subject holds.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nsconfig_object::{ConfigId, FieldChange, ObjectKey, content};
use serde_json::{Value, json};

use crate::changes::{Change, Deed, PairFailure};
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
        let claims = snapshot.router.view().desired.claims();
        let as_stored = HashSet::<_>::from_iter(claims.keys().flat_map(|key| {
            let renders = claims.on(key).iter();
            renders.map(|claim| (key.clone(), claim.terms.likeness))
        }));
        let (mut preview, _) = rehearse(snapshot, request, edits).await?;
        preview
            .planned
            .retain(|_, planned| configs.contains(&planned.pair.config));
        let mut tried = preview.try_changes(request.coverage).await;
        // A revision that is refused already is not this change's doing, which may well be its mend.
        let claims = preview.snapshot.router.view().desired.claims();
        let is_old = |failure: &PairFailure| {
            let key = failure.key.clone()?;
            let likeness = claims.get(&key, &failure.pair)?.terms.likeness;
            as_stored.get(&(key, likeness))
        };
        tried.refused.retain(|failure| is_old(failure).is_none());
        let shown = BTreeSet::from_iter(tried.changes.iter().map(|change| &change.key));
        preview.planned.retain(|key, _| shown.contains(key));
        Ok(Self {
            tried: Tried { warnings, ..tried },
            planned: preview.planned,
        })
    }

    /// What a wave brings back of what changes at once, where the whole plan leaves the object as it is.
    pub fn undone(&self, whole: &Preview<'_>) -> Vec<Change> {
        let undo = |change: &Change| {
            let first = &self.planned[&change.key];
            let [between, last] =
                [&first.after, &first.before].map(|it| Some(content(it.as_ref()?.to_value())));
            let deed = match (&between, &last) {
                (None, _) => Deed::Create,
                (_, None) => Deed::Delete,
                _ if change.deed == Deed::Recreate => Deed::Recreate,
                _ => Deed::Change,
            };
            let between = between.unwrap_or(json!({}));
            let mut fields = last.map_or(Vec::new(), |last| {
                FieldChange::foreseen(&change.key.kind, &between, &last)
            });
            let is_secret = first.is_secret || first.was_secret;
            fields
                .iter_mut()
                .for_each(|it| it.hide(is_secret, is_secret));
            Change {
                key: change.key.clone(),
                pair: change.pair.clone(),
                deed,
                ownership: None,
                fields,
                was_tried: false,
                is_suspended: change.is_suspended,
                wave: None,
            }
        };
        let changes = self.tried.changes.iter();
        let undone = changes.filter(|it| !whole.planned.contains_key(&it.key));
        undone.map(undo).filter(|it| !it.is_invisible()).collect()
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
