//! What a roll-out is told of its subjects.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_object::{ConfigId, Mark, Name, ObjectKey, Pair, Problem, Reason};

use super::View;
use super::readiness::claims_of;
use crate::desired::ClaimState;
use crate::prune::Prune;
use crate::rollout::{Held, MemberFacts, MemberState, Unhealthy};

/// What is wrong with one subject.
#[derive(Default)]
struct Ailments<'a> {
    failure: Option<&'a Problem>,
    is_unhealthy: bool,
    /// The server is busy or away, or has yet to show an object. That says nothing of the revision.
    is_unknown: bool,
    was_excused_formerly: bool,
}

fn ailments<'a>(
    view: View<'a>,
    prune: &'a Prune,
    id: &'a ConfigId,
    unhealthy: &'a BTreeMap<ObjectKey, Unhealthy>,
) -> BTreeMap<&'a Name, Ailments<'a>> {
    let mut all = BTreeMap::<_, Ailments>::new();
    for (subject, key, problem) in view.problems(id).chain(prune.problems(id)) {
        let found = all.entry(subject).or_default();
        found.was_excused_formerly |= view.former.knew_failure(id, subject, key, problem.reason);
        match problem.reason {
            Reason::Unavailable | Reason::LookupFailed => found.is_unknown = true,
            _ => found.failure = found.failure.or(Some(problem)),
        }
    }
    for (key, object) in unhealthy {
        let found = all.entry(&object.subject).or_default();
        found.was_excused_formerly |=
            view.former
                .knew_failure(id, &object.subject, Some(key), Reason::NotReady);
        if object.is_unobserved {
            found.is_unknown = true;
        } else {
            found.is_unhealthy = true;
            found.failure = found.failure.or(object.problem.as_ref());
        }
    }
    all
}

/// The members of the config's roll-out, or its subjects where none is under way.
pub fn members<'a>(
    view: View<'a>,
    prune: &'a Prune,
    id: &'a ConfigId,
    unhealthy: &'a BTreeMap<ObjectKey, Unhealthy>,
) -> Vec<MemberFacts> {
    let aggregate = Pair::aggregate(id);
    let names: BTreeSet<&Name> = if view.rollouts.is_under_way(id) {
        let awaited = view.desired.aggregate(id).map(|_| &aggregate.subject);
        view.rollouts
            .members(id)
            .map(|(name, _)| name)
            .chain(awaited)
            .collect()
    } else {
        view.desired.selected(id).map(|(name, _)| name).collect()
    };
    let (mut ailments, leaving) = (
        ailments(view, prune, id, unhealthy),
        prune.leaving(&view, id),
    );
    let is_listed = view.listing(id).0;
    let are_all_listed = view
        .configs
        .records()
        .all(|record| view.listing(&record.config).0);
    let member = |name: &Name| {
        let pair = Pair::new(id.clone(), name.clone());
        let (subject, ailments) = (
            view.subject(&pair),
            ailments.remove(name).unwrap_or_default(),
        );
        let trouble = view.desired.trouble(id, name);
        let is_rendered = !trouble.is_some_and(|trouble| trouble.is_waiting);
        let (mut is_settled, mut is_held_back, mut has_waiting_objects) =
            (is_listed && is_rendered, false, false);
        for (key, claim) in claims_of(view, &pair) {
            let has_problems = !view.schedule.problems(key).is_empty();
            is_settled &= !view.schedule.is_pending(key);
            if claim.terms.standing == ClaimState::Foreseen {
                // It may be another config's, in a list that is still to come.
                is_settled &= are_all_listed
                    || view.observed.get(key).is_some()
                    || view.inventory.interned(key).is_none();
                has_waiting_objects |= has_problems
                    || view.schedule.is_pending(key)
                    || view.schedule.is_held_back(key, &pair);
            } else {
                is_held_back |=
                    view.schedule.is_held_back(key, &pair) || view.healths.is_outdated(key);
            }
        }
        let is_leaving = leaving.contains(name);
        let is_whole = trouble.is_none_or(|trouble| !trouble.is_incomplete());
        let state = match ailments.failure {
            _ if subject.is_some_and(|subject| subject.terminating) => MemberState::Departing,
            _ if view.suspension(&pair).is_some() => MemberState::Suspended,
            Some(problem) => MemberState::Failed(problem.clone()),
            None if ailments.is_unhealthy => MemberState::Unhealthy,
            None if !is_settled
                || !is_whole
                || is_held_back
                || is_leaving
                || ailments.is_unknown =>
            {
                MemberState::UnderWay
            }
            None => MemberState::Well,
        };
        let dropped = view
            .rollouts
            .prospect(&pair)
            .map_or(&[][..], |it| &it.dropped);
        MemberFacts {
            hands_over: !dropped.is_empty()
                && dropped.iter().all(|key| is_taken_over(view, key, id)),
            name: name.clone(),
            is_left_behind: state == MemberState::Suspended && is_held_back,
            state,
            is_settled,
            has_waiting_objects: has_waiting_objects
                || (is_leaving && !matches!(view.held(&pair), Held::Earlier(_))),
            was_excused_formerly: ailments.was_excused_formerly,
        }
    };
    names.into_iter().map(member).collect()
}

/// Whether another config has written what this one has, and will go on rendering it.
fn is_taken_over(view: View, key: &ObjectKey, id: &ConfigId) -> bool {
    let marks = || view.observed.marks(key).filter(|mark| mark.is_enforced());
    let is_heirs = |mark: &&Mark| {
        let prospect = view.rollouts.prospect(&mark.pair);
        mark.pair.config != *id
            && view.desired.claims().get(key, &mark.pair).is_some()
            && view.renderable(&mark.pair.config).is_some()
            && prospect.is_none_or(|it| !it.dropped.contains(key))
    };
    let heirs = || marks().filter(is_heirs);
    heirs().next().is_some()
        && marks()
            .filter(|own| own.pair.config == *id)
            .all(|own| heirs().any(|heir| heir.digest == own.digest))
}

/// Where a roll-out has reached any of `losers`: a subject for each expense that its later waves will have.
pub fn losses_of_later_waves(view: View, id: &ConfigId, losers: &[&Name]) -> Vec<Name> {
    let pair = |name: &Name| Pair::new(id.clone(), name.clone());
    let is_reached = |name: &&Name| {
        view.rollouts.is_member(&pair(name)) && matches!(view.held(&pair(name)), Held::Latest)
    };
    if !losers.iter().any(is_reached) {
        return Vec::new();
    }
    let counts_objects = view
        .configs
        .slot(id)
        .is_some_and(|slot| slot.record().prune_limit.is_some());
    let is_deleted = |key: &&ObjectKey| {
        view.desired
            .claims()
            .configs_on(key)
            .all(|config| config == id)
            && view.observed.marks(key).any(|mark| mark.is_owners())
    };
    let mut counted = BTreeSet::new();
    let mut losses = Vec::new();
    for (name, prospect) in view.rollouts.members(id) {
        let count = match counts_objects {
            true => prospect
                .lost
                .iter()
                .filter(is_deleted)
                .filter(|key| counted.insert(*key))
                .count(),
            false => prospect.loses_all.into(),
        };
        losses.extend(std::iter::repeat_n(name.clone(), count));
    }
    losses
}
