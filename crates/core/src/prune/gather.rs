//! The first half of a review: how each stray stands by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nsconfig_object::{ConfigId, ObjectKey, Purpose};

use super::barrier::Barrier;
use super::check;
use super::check::{Check, CheckId};
use super::review::{ConfigReview, is_deletion};
use super::stray::{Release, Stray, StrayStage};
use crate::facts::View;

/// How long a check holds while renders catch up with it.
const CONFIRMATION_LIFETIME: Duration = Duration::from_secs(30);

/// What a review needs to know of the I/O around the model.
pub struct Surroundings<'a> {
    /// Whether the lists of all kinds in the config's record have ended.
    pub is_listed: &'a dyn Fn(&ConfigId) -> bool,
    pub has_lookups: &'a dyn Fn(&ConfigId) -> bool,
}

/// Assesses every stray, and starts the checks of those whose grace period is over.
pub fn gather(
    strays: &mut BTreeMap<ObjectKey, Stray>,
    is_checking: impl Fn(&CheckId) -> bool,
    view: View,
    listed: &BTreeSet<&ConfigId>,
    surroundings: &Surroundings,
    checks: &mut BTreeMap<CheckId, Check>,
) -> BTreeMap<ConfigId, ConfigReview> {
    let mut reviews = BTreeMap::<ConfigId, ConfigReview>::new();
    for (key, stray) in strays {
        let is_under_way =
            matches!(stray.stage, StrayStage::Released { .. }) && view.schedule.is_pending(key);
        if is_under_way
            || !stray.configs().any(|id| listed.contains(id))
            || view.namespace_problem(key).is_some()
        {
            continue;
        }
        let (barred, release) = stray.assess(view, key);
        // Renders have yet to take in what the check read. Beside a config that never rests, a
        // new check would only find them behind again.
        let is_catching_up = stray.stage == StrayStage::Confirmed
            && view.now.since(stray.facts.horizon) < CONFIRMATION_LIFETIME
            && !barred.is_empty()
            && barred
                .iter()
                .all(|(_, barrier)| *barrier == Barrier::Evaluating);
        for (pair, barrier) in barred {
            let review = reviews.entry(pair.config.clone()).or_default();
            review.is_partial |= barrier == Barrier::Evaluating
                && view
                    .desired
                    .queue()
                    .is_behind(&pair.config, stray.facts.horizon);
            review.note_barrier(key, stray, pair.subject.clone(), barrier);
        }
        let Some(release) = release else {
            // It must be confirmed anew once the barrier has lifted.
            if !is_catching_up {
                stray.stage = StrayStage::Unconfirmed;
            }
            continue;
        };
        let config = &release.pair.config;
        let review = reviews.entry(config.clone()).or_default();
        if !listed.contains(config) {
            review.summary.releasing += 1;
            continue;
        }
        let may_check = match &stray.stage {
            StrayStage::Unconfirmed => release.due_at <= view.now,
            StrayStage::Unsearched(_, retry_at) => *retry_at <= view.now,
            _ => false,
        };
        let obstacle = obstacle(stray, &release);
        if may_check {
            let id = check::check_id(view, key, config, surroundings.has_lookups);
            if !is_checking(&id) {
                checks
                    .entry(id.clone())
                    .or_default()
                    .add(view, key, is_deletion(&release));
                stray.stage = StrayStage::Checking(id);
            }
        }
        match (&stray.stage, obstacle) {
            (_, Some(why)) => {
                review.note_barrier(key, stray, release.pair.subject.clone(), Barrier::Firm(why))
            }
            // Its turn has failed or found nothing to do, and the schedule sees to the next.
            (StrayStage::Released { may_delete }, _) if *may_delete || !is_deletion(&release) => {}
            _ => {
                // An edit that needs objects made again shows it one object at a time.
                review.is_partial |=
                    release.purpose == Purpose::Recreate && view.schedule.counts(config).busy > 0;
                review.summary.subjects.insert(release.pair.subject.clone());
                review.releases.push((key.clone(), release));
            }
        }
    }
    reviews
}

/// Why a confirmed release cannot go ahead.
fn obstacle(stray: &Stray, release: &Release) -> Option<String> {
    match &stray.stage {
        StrayStage::Unsearched(why, _) => Some(format!(
            "it may own a volume claim, and {why}; grant that right, or state a deletionPolicy"
        )),
        _ if release.purpose == Purpose::Recreate && stray.facts.owns_volume_claim => Some(
            "it owns a volume claim, so it is not made again unless its deletionPolicy is Delete"
                .into(),
        ),
        _ => None,
    }
}
