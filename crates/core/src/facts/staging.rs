//! Evaluating a pair under the revision that it has, and holding back what must not be written yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use nsconfig_object::{DesiredObject, Mark, Pair};

use super::View;
use super::goal::{Admission, goal};
use super::readiness::{awaits_dependency, is_made_once};
use crate::config::Config;
use crate::desired::{
    Environment, Evaluation, LookupFor, Membership, SubjectMatch, evaluate, evaluate_aggregate,
    select,
};
use crate::rollout::Revision;
use crate::schedule::Waiting;

pub struct Staged {
    /// The revision that `evaluation` is of.
    pub config: Arc<Config>,
    pub evaluation: Evaluation,
    /// During a roll-out, where either revision selects the subject: how many of its objects wait for its wave.
    pub pending: Option<u32>,
}

pub fn stage(view: View, pair: &Pair, environment: &dyn Environment) -> Option<Staged> {
    let current = view.renderable(&pair.config)?;
    environment.forget(pair);
    let latest = render(view, current, pair, environment);
    let takes_part = |evaluation: &Evaluation| {
        evaluation.membership() != Membership::Unselected && !evaluation.is_out_of_scope
    };
    let Revision::Earlier(earlier) = view.revision(pair) else {
        let was_selected = |earlier: &Arc<Config>| {
            let lookup = LookupFor::new(environment, pair, view.settings);
            matches!(
                select(earlier, pair, view.subjects, view.settings, &lookup),
                SubjectMatch::Selected(_)
            )
        };
        let is_member = takes_part(&latest)
            || view
                .rollouts
                .earlier(&pair.config)
                .is_some_and(was_selected);
        return Some(Staged {
            config: current.clone(),
            evaluation: latest,
            pending: is_member.then_some(0),
        });
    };
    let evaluation = render(view, earlier, pair, environment);
    let pending =
        (takes_part(&latest) || takes_part(&evaluation)).then(|| differences(&evaluation, &latest));
    Some(Staged {
        config: earlier.clone(),
        evaluation,
        pending,
    })
}

fn render(view: View, config: &Config, pair: &Pair, environment: &dyn Environment) -> Evaluation {
    let aggregate = view.desired.aggregate(&pair.config);
    let Some(aggregate) =
        aggregate.filter(|_| pair.is_aggregate() && config.renderer.has_aggregates())
    else {
        return evaluate(config, pair, view.subjects, view.settings, environment);
    };
    // It is never rendered from a part of its subjects.
    if view.desired.queue().is_sweeping(&pair.config) {
        return Evaluation::awaited();
    }
    if let Some(subject) = aggregate.first_doubted() {
        return match view
            .desired
            .trouble(&pair.config, subject)
            .filter(|trouble| !trouble.is_waiting)
        {
            Some(_) => Evaluation::undecided_on(subject),
            None => Evaluation::awaited(),
        };
    }
    evaluate_aggregate(config, pair, aggregate, view.settings, environment)
}

/// How many objects one has and the other lacks, or has otherwise.
fn differences(earlier: &Evaluation, latest: &Evaluation) -> u32 {
    let [earlier, mut latest] = [earlier, latest].map(|evaluation| {
        let objects = evaluation
            .objects
            .iter()
            .map(|(desired, _)| (&desired.key, desired.digest));
        BTreeMap::from_iter(objects)
    });
    let changed = earlier
        .into_iter()
        .filter(|(key, digest)| latest.remove(key) != Some(*digest))
        .count();
    (changed + latest.len()) as u32
}

/// Whether the object is to be left alone for this pair: it was made once, or waits for a dependency.
pub fn leaves_alone(view: View, desired: &DesiredObject, admission: &mut Admission) -> bool {
    let DesiredObject { key, pair, .. } = desired;
    let Some(claim) = view.desired.claims().get(key, pair) else {
        return false;
    };
    if is_made_once(view, key, claim) {
        return true;
    }
    let waits = view.states.are_honoured()
        && !was_written(view, desired)
        && awaits_dependency(view, key, claim);
    if waits {
        admission.held_back.push(pair.clone());
        admission
            .waits_for
            .get_or_insert(Waiting::Dependency(pair.clone()));
    }
    waits
}

/// Whether what is desired has been written, so that only drift can call for another write.
fn was_written(view: View, desired: &DesiredObject) -> bool {
    let digest = desired.digest_under(&view.settings.keyring);
    let is_its = |mark: &Mark| mark.pair == desired.pair && mark.digest == digest;
    view.observed.marks(&desired.key).any(is_its)
}

/// Of the pairs that are suspended, only those count as held back that have something to write.
pub fn drop_if_in_place(view: View, desired: DesiredObject, held_back: &mut Vec<Pair>) {
    let (key, pair) = (desired.key.clone(), desired.pair.clone());
    let is_shared = view
        .observed
        .marks(&key)
        .any(|mark| mark.pair == pair && mark.shared);
    if goal(view, &key, vec![desired], Vec::new()).is_met() {
        held_back.retain(|held| *held != pair && !(is_shared && held.config == pair.config));
    }
}
