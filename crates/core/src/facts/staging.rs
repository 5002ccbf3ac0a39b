//! Evaluating a pair under the revision that it has, and holding back what must not be written yet.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::sync::Arc;

use nsconfig_api::AdoptionPolicy;
use nsconfig_object::{DesiredObject, Mark, ObjectKey, Pair, retains};

use super::View;
use super::authority::{is_untried, within_rights};
use super::earlier::{confined_repair, last_written, left_to, render_confined, was_written};
use super::goal::{Admission, goal};
use super::readiness::{awaits_dependency, awaits_source, claims_of, is_made_once};
use crate::config::Config;
use crate::desired::{
    Claim, ClaimState, Environment, Evaluation, LentLookups, LookupFor, Membership, SubjectMatch,
    evaluate, evaluate_aggregate, select,
};
use crate::observed::Damage;
use crate::rollout::{Held, Prospect};
use crate::schedule::Waiting;

pub struct Staged {
    /// The revision that `evaluation` is of.
    pub config: Arc<Config>,
    pub evaluation: Evaluation,
    /// Under the revision that the subject holds.
    pub membership: Membership,
    /// During a roll-out, where a revision in use selects the subject.
    pub prospect: Option<Prospect>,
}

pub fn stage(view: View, pair: &Pair, environment: &dyn Environment) -> Option<Staged> {
    let current = view.renderable(&pair.config)?;
    environment.forget(pair);
    view.sources.access.borrow_mut().forget(pair);
    let latest = render(view, current, pair, environment);
    let takes_part = |evaluation: &Evaluation| {
        // A subject that gets only policies is in no aggregate, but it is in a wave.
        (evaluation.is_selected
            || !matches!(
                evaluation.membership(),
                Membership::Unselected | Membership::Hidden
            ))
            && !evaluation.is_out_of_scope
    };
    // A subject that the account may not see is in no wave, which would tell of it.
    if pair.is_whole() || latest.is_hidden {
        return Some(Staged {
            config: current.clone(),
            membership: latest.membership(),
            evaluation: latest,
            prospect: None,
        });
    }
    let may_select = |earlier: &Arc<Config>| {
        let environment = match current.may_render(earlier) {
            true => environment,
            false => &LentLookups::new(environment, None),
        };
        let lookup = &LookupFor::new(environment, pair, view.settings);
        let found = (earlier.subjects == current.subjects).then(|| {
            select(
                earlier,
                pair,
                view.subjects,
                view.settings,
                lookup,
                view.now,
            )
        });
        matches!(
            found,
            Some(SubjectMatch::Selected(_) | SubjectMatch::Undecided(_) | SubjectMatch::Abridged)
        )
    };
    let is_member = takes_part(&latest)
        || (pair.is_aggregate() && view.desired.aggregate(&pair.config).is_some());
    let mut membership = latest.membership();
    let mut prospect = Prospect {
        is_waiting: latest.trouble.is_waiting,
        ..Prospect::default()
    };
    let (config, mut evaluation, was_selected) = match view.held(pair) {
        Held::Latest => {
            let is_member = is_member || view.rollouts.earlier(&pair.config).any(may_select);
            return Some(Staged {
                config: current.clone(),
                evaluation: latest,
                membership,
                prospect: is_member.then_some(prospect),
            });
        }
        Held::Earlier(earlier) => {
            let evaluation = render(view, earlier, pair, environment);
            compare(view, &evaluation, &latest, &mut prospect);
            membership = evaluation.membership();
            let was_selected = takes_part(&evaluation);
            (earlier, evaluation, was_selected)
        }
        held => {
            let was_selected = match held {
                Held::Unrenderable(Some(earlier)) => may_select(earlier),
                // Where no place tells, any subject may be one, but an account must not learn of all.
                Held::Unrenderable(None) => {
                    view.subject(pair).is_some()
                        && view
                            .rollouts
                            .was_member(pair, view.states)
                            .unwrap_or_else(|| view.configs.account(&pair.config).is_none())
                }
                _ => false,
            };
            if let Some(own) = render_confined(view, pair, environment) {
                compare(view, &own, &latest, &mut prospect);
                prospect.knows_dropped = !own.trouble.is_incomplete();
            }
            prospect.is_doubtful = was_selected || !latest.trouble.problems.is_empty();
            prospect.loses_all =
                was_selected && !is_member && matches!(held, Held::Unrenderable(Some(_)));
            (current, latest.without_objects(), was_selected)
        }
    };
    evaluation.foresee(latest, current, pair);
    let inherits = matches!(view.held(pair), Held::Nothing)
        && foresee_inheritance(view, current, pair, environment, &mut evaluation);
    prospect.changes += u32::from(inherits);
    let older = view.rollouts.earlier(&pair.config);
    for older in older.skip_while(|it| !Arc::ptr_eq(it, config)).skip(1) {
        if current.may_render(older) {
            evaluation.note_put_back(|| render(view, older, pair, environment));
        }
    }
    Some(Staged {
        config: config.clone(),
        evaluation,
        membership,
        prospect: (is_member || was_selected || inherits).then_some(prospect),
    })
}

/// What an earlier revision was to take over from another config stays until the subject's wave, also where
/// the latest drops it. Returns whether there is any such object.
fn foresee_inheritance(
    view: View,
    current: &Config,
    pair: &Pair,
    environment: &dyn Environment,
    evaluation: &mut Evaluation,
) -> bool {
    let may_be_anothers = |key: &ObjectKey| match view.observed.get(key) {
        Some(object) => object.marks().any(|mark| mark.pair.config != pair.config),
        None => view.inventory.interned(key).is_some(),
    };
    let count = evaluation.objects.len();
    let earlier = view.rollouts.earlier(&pair.config);
    for earlier in earlier.filter(|it| current.may_render(it)) {
        let mut rendered = render(view, earlier, pair, environment);
        rendered.objects.retain(|(it, _)| may_be_anothers(&it.key));
        evaluation.foresee(rendered, earlier, pair);
    }
    evaluation.objects.len() > count
}

pub fn render(
    view: View,
    config: &Config,
    pair: &Pair,
    environment: &dyn Environment,
) -> Evaluation {
    let aggregate = view.desired.aggregate(&pair.config);
    let Some(aggregate) =
        aggregate.filter(|_| pair.is_aggregate() && config.renderer.has_aggregates())
    else {
        let evaluation = evaluate(
            config,
            pair,
            view.subjects,
            view.settings,
            environment,
            view.now,
        );
        return within_rights(view, config, pair, evaluation);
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
            None if !view
                .desired
                .is_hidden(&Pair::new(pair.config.clone(), subject.clone())) =>
            {
                Evaluation::awaited()
            }
            _ => Evaluation::undecided_on(subject),
        };
    }
    evaluate_aggregate(config, pair, aggregate, view.settings, environment)
}

/// Notes what becomes of the earlier revision's objects under the latest.
fn compare(view: View, earlier: &Evaluation, latest: &Evaluation, prospect: &mut Prospect) {
    let coming = BTreeMap::from_iter(
        latest
            .objects
            .iter()
            .map(|(desired, _)| (&desired.key, desired)),
    );
    for (old, _) in &earlier.objects {
        match coming.get(&old.key) {
            Some(new) => prospect.changes += u32::from(old.terms() != new.terms()),
            None => {
                prospect.dropped.push(old.key.clone());
                if !latest.trouble.is_incomplete()
                    && !retains(old.deletion_policy, &old.key, &view.settings.retain_kinds)
                {
                    prospect.lost.push(old.key.clone());
                }
            }
        }
    }
    prospect.loses_all = coming.is_empty() && !prospect.lost.is_empty();
    prospect.is_doubtful = latest.trouble.problems.len() > earlier.trouble.problems.len();
}

/// The number of the revision that the pair's claim on the object comes from.
pub fn revision_rendered(view: View, key: &ObjectKey, pair: &Pair) -> Option<NonZeroU16> {
    let latest = view.states.get(&pair.config)?.latest()?.number;
    let claim = view.desired.claims().get(key, pair)?;
    let held = (claim.terms.standing != ClaimState::Foreseen).then(|| earlier_number(view, pair));
    NonZeroU16::new(
        held.flatten()
            .unwrap_or(latest)
            .try_into()
            .unwrap_or(u16::MAX),
    )
}

fn earlier_number(view: View, pair: &Pair) -> Option<u32> {
    match view.held(pair) {
        Held::Earlier(earlier) => view.rollouts.number_of(earlier),
        _ => None,
    }
}

/// Whether the claim is foreseen, and the subject's own revision had the object and has let it go, as when
/// an exception ends. What a later revision brought stays: it was handed over early, or the history is older than it.
pub fn has_lapsed(view: View, key: &ObjectKey, claim: &Claim) -> bool {
    if claim.terms.standing != ClaimState::Foreseen || claim.terms.is_put_back {
        return false;
    }
    let marks = view.observed.marks(key);
    let own = marks.filter(|mark| mark.is_enforced() && mark.pair.config == claim.pair.config);
    let brought_by = own
        .map(|mark| mark.revision.map_or(0, NonZeroU16::get))
        .max();
    brought_by.is_some_and(|number| {
        number < u16::MAX && earlier_number(view, &claim.pair) >= Some(number.into())
    })
}

/// Whether the revision that the subject holds gives it any object.
pub fn is_served(view: View, pair: &Pair) -> bool {
    claims_of(view, pair).any(|(_, claim)| claim.terms.standing != ClaimState::Foreseen)
}

/// Whether the pair's mark stays on the object until a wave comes: its own, where its revision cannot be
/// rendered, or that of another config, which will change the object then.
pub fn awaits_wave(view: View, key: &ObjectKey, pair: &Pair) -> bool {
    let is_heir = |claim: &Claim| {
        claim.terms.standing == ClaimState::Foreseen
            && super::may_have_say(view, &claim.pair.config, key)
            && view
                .observed
                .marks(key)
                .all(|mark| mark.pair.config != claim.pair.config)
    };
    let may_keep = |prospect: &Prospect| !prospect.knows_dropped || prospect.dropped.contains(key);
    (view.rollouts.prospect(pair).is_some_and(may_keep) && view.awaits_revision(pair))
        || view.desired.claims().on(key).iter().any(is_heir)
}

/// Whether the object is to be left alone for this pair: it was made once, or waits for a wave or a dependency.
/// Where it waits and needs a repair, `desired` becomes what it was last given.
pub fn leaves_alone(
    view: View,
    desired: &mut DesiredObject,
    admission: &mut Admission,
    environment: &dyn Environment,
) -> bool {
    let (key, pair) = (&desired.key.clone(), &desired.pair.clone());
    let Some(claim) = view.desired.claims().get(key, pair) else {
        return false;
    };
    if is_made_once(view, key, claim) {
        // Without a mark of this pair's, it would be let go with the config that made it.
        let ours = view
            .observed
            .get(key)
            .filter(|it| view.is_enforced_by_us(it) && !it.terminating);
        let adopts = desired.entitlement.adoption == Some(AdoptionPolicy::Adopt);
        let is_outdated = |mark: &Mark| {
            (adopts && !mark.is_owners()) || (desired.is_default && !mark.details().is_default)
        };
        // One that has left its watch may have lost its marks.
        let lacks_mark = ours.is_some_and(|it| {
            let own = it.holding(pair);
            view.observed.is_unsure(key)
                || own.is_none_or(|own| !own.intact || is_outdated(&own.mark))
        });
        // A holder with no render at hand keeps its fields, but not against a higher priority.
        let priority = |pair: &Pair| view.revision_of(pair).map(|it| it.spec.priority);
        let mut others = admission.leaders.iter();
        let is_outranked = ours.is_some() && others.any(|it| priority(it) > priority(pair));
        desired.only_mark();
        return !lacks_mark && !is_outranked;
    }
    let damage = view
        .healths
        .damage(key)
        .filter(|_| claim.terms.once.is_none());
    if claim.terms.standing == ClaimState::Foreseen {
        let waits = !was_written(view, desired, |mark| {
            mark.is_enforced() && (mark.pair == *pair || mark.pair.config != pair.config)
        });
        admission.held_back.extend(waits.then(|| pair.clone()));
        let left = || damage.and_then(|_| left_to(view, desired, environment));
        if waits && let Some(earlier) = confined_repair(view, desired, environment).or_else(left) {
            *desired = earlier;
            return false;
        }
        // Only a write shows that an account may keep another's role or binding until its wave.
        let must_show_right = waits
            && key.kind.is_rbac()
            && is_untried(view, key, pair)
            && view.stray_marks(key).any(Mark::is_owners);
        if must_show_right {
            desired.only_mark();
        }
        return waits && !must_show_right;
    }
    let source_due = awaits_source(view, key, claim);
    let waits = !view.settings.ignores_order
        && !was_written(view, desired, |mark| mark.pair == *pair)
        && (source_due.is_some() || awaits_dependency(view, key, claim));
    if !waits {
        let mut problems = view.schedule.problems(key).iter();
        if damage == Some(Damage::Refused)
            && let Some(refusal) = problems.find(|(failed, _)| failed == pair)
            && let Some(earlier) = last_written(view, desired, environment)
        {
            *desired = earlier;
            admission.refused.push(refusal.clone());
        }
        return false;
    }
    let earlier = damage.and_then(|_| {
        last_written(view, desired, environment).or_else(|| left_to(view, desired, environment))
    });
    let is_repaired = earlier.is_some();
    match earlier {
        Some(earlier) => *desired = earlier,
        // What it was rendered from has changed, so only the present render can repair it.
        None if damage.is_some_and(|it| it != Damage::Possible) => return false,
        None => {}
    }
    admission.held_back.push(pair.clone());
    admission
        .waits_for
        .get_or_insert(source_due.map_or(Waiting::Dependency(pair.clone()), Waiting::Time));
    !is_repaired
}

/// Of the pairs that are suspended, only those count as held back that have something to write.
pub fn drop_if_in_place(view: View, desired: DesiredObject, held_back: &mut Vec<Pair>) {
    let (key, pair) = (desired.key.clone(), desired.pair.clone());
    let is_shared = view
        .observed
        .marks(&key)
        .any(|mark| mark.pair == pair && mark.shared);
    // What is remembered of an object that has left its watch proves nothing.
    if !view.observed.is_unsure(&key) && goal(view, &key, vec![desired], Vec::new()).is_met() {
        held_back.retain(|held| *held != pair && !(is_shared && held.config == pair.config));
    }
}
