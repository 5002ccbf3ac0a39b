//! The first half of a review: how each stray stands by itself.

use std::collections::BTreeMap;
use std::time::Duration;

use nsconfig_object::{ConfigId, ObjectKey, Purpose};

use super::check::{Check, CheckId};
use super::facts::{Barrier, DeletionTerms, StrayFacts};
use super::review::{ConfigReview, is_deletion};
use super::stray::{Release, Stray, StrayStage};

/// How long a check holds while renders catch up with it.
const CONFIRMATION_LIFETIME: Duration = Duration::from_secs(30);

/// Assesses every stray, and starts the checks of those whose grace period is over.
pub fn gather(
    strays: &mut BTreeMap<ObjectKey, Stray>,
    is_checking: impl Fn(&CheckId) -> bool,
    facts: &impl StrayFacts,
    terms: &BTreeMap<&ConfigId, DeletionTerms>,
    checks: &mut BTreeMap<CheckId, Check>,
) -> BTreeMap<ConfigId, ConfigReview> {
    let mut reviews = BTreeMap::<ConfigId, ConfigReview>::new();
    let is_listed = |id: &ConfigId| terms.get(id).is_some_and(|terms| terms.is_listed);
    for (key, stray) in strays {
        let is_under_way =
            matches!(stray.stage, StrayStage::Released { .. }) && facts.has_turn_due(key);
        if is_under_way || !stray.configs().any(is_listed) || !facts.is_reachable(key) {
            continue;
        }
        let (barred, release) = stray.assess(facts, key);
        // Renders have yet to take in what the check read. Beside a config that never rests, a
        // new check would only find them behind again.
        let is_catching_up = stray.stage == StrayStage::Confirmed
            && facts.now().since(stray.circumstances.horizon) < CONFIRMATION_LIFETIME
            && !barred.is_empty()
            && barred
                .iter()
                .all(|(_, barrier)| *barrier == Barrier::Evaluating);
        for (pair, barrier) in barred {
            let review = reviews.entry(pair.config.clone()).or_default();
            review.is_partial |= barrier == Barrier::Evaluating
                && facts.is_behind(&pair.config, stray.circumstances.horizon);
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
        if !is_listed(config) {
            review.summary.releasing += 1;
            continue;
        }
        let may_check = match &stray.stage {
            StrayStage::Unconfirmed => release.due_at <= facts.now(),
            StrayStage::Unsearched(_, retry_at) => *retry_at <= facts.now(),
            _ => false,
        };
        let obstacle = obstacle(stray, &release);
        if may_check {
            let id = facts.check_id(key, config);
            if !is_checking(&id) {
                facts.add_to_check(
                    checks.entry(id.clone()).or_default(),
                    key,
                    is_deletion(&release),
                );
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
                    release.purpose == Purpose::Recreate && terms[config].is_writing;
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
        StrayStage::Unsearched(failure, _) => {
            let advice = match failure.may_pass {
                true => "that is tried again",
                false => "grant that right, or state a deletionPolicy",
            };
            Some(format!(
                "it may own a volume claim, and {}; {advice}",
                failure.why
            ))
        }
        _ if release.purpose == Purpose::Recreate && stray.circumstances.owns_volume_claim => Some(
            "it owns a volume claim, so it is not made again unless its deletionPolicy is Delete"
                .into(),
        ),
        _ => None,
    }
}
