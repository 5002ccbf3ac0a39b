//! The order of the steps: contributions, then tidying, then releases.

use super::apply::Generated;
use super::edit::Edit;
use super::live::{Contribution, Live};
use super::step::{Purpose, Step};
use super::{apply, disputes, handover, named_lists, originals, release, reset, tidy, ties};
use crate::marks::{Mark, RELEASED_MANAGER};
use crate::names::Pair;
use crate::problem::Problem;

/// What the turn has brought so far.
#[derive(Default)]
pub struct TurnSoFar {
    /// The pairs whose applies the object shows, each as often as it applied.
    pub applied: Vec<Pair>,
    /// Whether any has applied, even if the object has changed again since.
    pub has_applied: bool,
    /// The pairs that take no more steps in this turn, and keep what they have.
    pub stopped: Vec<Pair>,
    /// Those of them that the server refused.
    pub failed: Vec<Pair>,
    pub generated: Generated,
}

/// The next step, if any, and what is wrong once there is none.
pub fn plan(live: &Live, progress: &TurnSoFar) -> (Option<Step>, Vec<(Pair, Problem)>) {
    let goal = live.goal;
    if live.observed.terminating {
        return while_terminating(live, progress);
    }
    let (winners, mut problems) = disputes::winners(live, &progress.stopped);
    let working = || {
        winners
            .iter()
            .copied()
            .filter(|winner| !progress.stopped.contains(&winner.desired.pair))
    };
    // A render that the server refuses keeps nothing but what its config has written before.
    let keeps = |Contribution { desired, .. }: &Contribution| {
        let has_written = || {
            live.observed
                .enforced()
                .any(|it| it.mark.pair.config == desired.pair.config)
        };
        !desired.is_subject && (!progress.failed.contains(&desired.pair) || has_written())
    };
    let is_wanted = goal.kept_alive || winners.iter().any(keeps);
    let step = working()
        .find_map(|winner| contribute(live, winner, progress))
        .or_else(|| {
            // What a pair that failed has dropped is not ours to remove.
            let is_settled = progress
                .stopped
                .iter()
                .all(|pair| goal.desired(pair).is_none() || live.observed.mark(pair).is_none());
            working()
                .filter(|_| is_settled)
                .find_map(|winner| tidy(live, winner, progress))
        })
        .or_else(|| {
            let mut leavers = goal
                .leavers
                .iter()
                .filter(|leaver| !progress.stopped.contains(&leaver.pair));
            leavers.find_map(|leaver| {
                release::release(
                    live,
                    &leaver.pair,
                    goal.release_of(leaver, live.observed, is_wanted)?,
                )
            })
        });
    for winner in working() {
        let problem = tidy::holds_others_values(goal, winner, live.observed);
        problems.extend(problem.map(|problem| (winner.desired.pair.clone(), problem)));
    }
    (step, problems)
}

fn contribute(live: &Live, contribution: Contribution, progress: &TurnSoFar) -> Option<Step> {
    let desired = contribution.desired;
    let has_applied = progress.applied.contains(&desired.pair);
    ties::cut(live, contribution)
        .or_else(|| handover::take_over(live, contribution))
        .or_else(|| originals::put_back_dropped(live, desired))
        .or_else(|| handover::end_sharing(live, contribution))
        .or_else(|| (!has_applied).then(|| reset::undo_renames(live, contribution))?)
        .or_else(|| apply::enforce(live, contribution, &progress.generated))
        .or_else(|| {
            let mut edit = (!desired.named.is_empty()).then(|| Edit::of(live))?;
            named_lists::add_missing(desired, &mut edit.object);
            edit.into_step(&desired.pair, RELEASED_MANAGER, follow_up(progress))
        })
}

fn tidy(live: &Live, contribution: Contribution, progress: &TurnSoFar) -> Option<Step> {
    let purpose = follow_up(progress);
    tidy::remove_unwanted_fields(live, contribution, purpose)
        .or_else(|| tidy::remove_leftovers(live, contribution, purpose))
}

/// A step that completes an apply is no repair of its own.
fn follow_up(progress: &TurnSoFar) -> Purpose {
    if progress.has_applied {
        Purpose::Update
    } else {
        Purpose::Repair
    }
}

/// A finalizer can hold an object for ever, so grants and credentials are taken out of it, and it is repaired.
fn while_terminating(live: &Live, progress: &TurnSoFar) -> (Option<Step>, Vec<(Pair, Problem)>) {
    let goal = live.goal;
    let mut problems = Vec::new();
    let mut steps = Vec::new();
    for desired in &goal.desired_objects {
        problems.push((
            desired.pair.clone(),
            release::terminating(live.object, true),
        ));
        steps.extend(release::empty_subjects(live, &desired.pair));
    }
    let kind = &goal.key.kind;
    for winner in disputes::winners(live, &progress.stopped).0 {
        // An edit waits for the next object, which may be why this one goes. A policy cannot wait.
        let is_due = |mark: &Mark| {
            mark.is_enforced() && (kind.is_policy() || mark.digest == winner.desired.keyed_digest)
        };
        if !kind.is_binding()
            && !kind.is_namespace()
            && live.observed.mark(&winner.desired.pair).is_some_and(is_due)
        {
            let repair = contribute(live, winner, progress);
            steps.extend(repair.or_else(|| tidy(live, winner, progress)));
        }
    }
    for leaver in &goal.leavers {
        match goal.release_of(leaver, live.observed, false) {
            Some(Purpose::Delete) => {
                problems.push((
                    leaver.pair.clone(),
                    release::terminating(live.object, false),
                ));
                steps.extend(release::empty_subjects(live, &leaver.pair));
            }
            Some(purpose) => steps.extend(release::release(live, &leaver.pair, purpose)),
            None => {}
        }
    }
    let step = steps
        .into_iter()
        .find(|step| !progress.stopped.contains(&step.pair));
    (step, problems)
}
