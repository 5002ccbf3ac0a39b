//! An object's turn: from its claims to its goal, and from its outcome to the parts.

use std::time::Duration;

use nsconfig_api::AdoptionPolicy;
use nsconfig_object::{ConfigId, Goal, Mark, ObjectKey, Observed, Pair, Problem, Reason};

use super::Router;
use crate::desired::Environment;
use crate::facts::{
    admit, drop_if_in_place, due_reversion, goal, is_made_once, leaves_alone, lost_its_protection,
    may_have_say, permit, retried_object, reversion_of,
};
use crate::messages::{Outcome, Sight};
use crate::queue::Priority;
use crate::schedule::{Turn, TurnResult, Waiting};

const REREAD_PAUSE: Duration = Duration::from_secs(15);

/// Pairs that take an object over, whatever the defaults say.
pub struct Adopters {
    /// Sorted.
    pub pairs: Vec<Pair>,
    /// Also where a template states another `adoptionPolicy`.
    pub overrules: bool,
}

impl Router {
    /// Starts the next turn that there is room for, of at least this priority.
    /// [`Self::begin`] or [`Self::finish`] must follow.
    pub fn next_turn(&mut self, lowest: Priority) -> Option<Turn> {
        self.schedule.next_turn(lowest, self.now)
    }

    /// Works out the turn's goal. Where there is one, [`Self::finish`] must follow.
    pub fn begin(
        &mut self,
        turn: &Turn,
        adoption: Option<&Adopters>,
        environment: &dyn Environment,
    ) -> Option<Goal> {
        let key = &turn.key;
        let adopts = |pair: &Pair, stated: Option<AdoptionPolicy>| {
            adoption.is_some_and(|it| {
                (it.overrules || stated.is_none()) && it.pairs.binary_search(pair).is_ok()
            })
        };
        if key.kind.is_namespace() {
            self.note_namespace(key, &adopts);
        }
        let is_unreachable = self.view().namespace_problem(key).is_some();
        if is_unreachable && self.observed.is_unsure(key) {
            self.record(key, None, turn.priority);
        }
        let unreleased = self
            .prune
            .stray(key)
            .filter(|(_, released)| released.is_none());
        let withdrawn_at = unreleased.and_then(|(circumstances, _)| circumstances.withdrawn_at);
        let mut admission = admit(self.view(), key, withdrawn_at);
        let is_decided = admission.waits_for != Some(Waiting::Clearance);
        if is_decided && self.desired.forfeit(key, &admission.forfeited) {
            self.prune.reconsider(&view!(self), key);
        }
        let view = self.view();
        let is_made = |pair: &Pair| {
            view.desired
                .claims()
                .get(key, pair)
                .is_some_and(|claim| is_made_once(view, key, claim))
        };
        admission.held_back.retain(|pair| !is_made(pair));
        let has_mark = |pair: &&Pair| self.observed.marks(key).any(|mark| mark.pair == **pair);
        let suspended = Vec::from_iter(admission.held_back.iter().filter(has_mark).cloned());
        for desired in self.renders_of(turn, &suspended, environment) {
            drop_if_in_place(self.view(), desired, &mut admission.held_back);
        }

        let mut desired_objects = self.renders_of(turn, &admission.leaders, environment);
        desired_objects.retain_mut(|desired| {
            if adopts(&desired.pair, desired.entitlement.adoption) {
                desired.adopt();
            }
            !leaves_alone(self.view(), desired, &mut admission, environment)
        });
        let mut former_holder = None;
        if let Some(due) = due_reversion(self.view(), key, environment) {
            desired_objects.retain(|other| other.pair != due.desired.pair);
            desired_objects.push(due.desired);
            admission.refused.extend(due.refusal);
            former_holder = due.leaver;
            admission.reverts = true;
        }
        let reversion = |desired| reversion_of(self.view(), desired);
        admission.reversions = desired_objects.iter().filter_map(reversion).collect();
        for desired in &mut desired_objects {
            desired.shared = admission
                .followers
                .iter()
                .any(|(_, leader)| *leader == desired.pair);
            if let Some(uid) = retried_object(self.view(), key, &desired.pair) {
                desired.replace(uid);
            }
        }
        let is_left_out =
            |pair: &&Pair| desired_objects.iter().all(|desired| desired.pair != **pair);
        let mut left_out = admission.leaders.iter().filter(is_left_out);
        let kept_alive = admission.keeps_alive
            || left_out.any(|pair| may_have_say(self.view(), &pair.config, key));
        let permit = permit(self.view(), key, self.prune.stray(key), &desired_objects);
        let mut goal = goal(self.view(), key, desired_objects, permit.leavers);
        goal.leavers.extend(former_holder);
        goal.yielding.extend(permit.yielding);
        goal.yielding.extend(admission.powerless.iter().cloned());
        goal.powerless.extend(admission.powerless.iter().cloned());
        goal.serial = self.inventory.fresh_serial(self.now);
        goal.kept_alive = kept_alive;
        goal.may_delete = permit.may_delete;
        goal.superseded = self.schedule.superseded(key);
        let has_failed = self
            .schedule
            .problems(key)
            .iter()
            .any(|(pair, _)| admission.leaders.contains(pair));
        // An object that is there and has no marks is in no watch.
        goal.must_read = self.observed.is_unsure(key) || (has_failed && goal.remembered.is_some());
        self.admissions.insert(key.clone(), admission);
        if goal.must_read || goal.pairs().next().is_some() {
            return Some(goal);
        }
        self.finish(key, Outcome::default());
        None
    }

    fn note_namespace(
        &mut self,
        key: &ObjectKey,
        adopts: &dyn Fn(&Pair, Option<AdoptionPolicy>) -> bool,
    ) {
        // The right to a namespace comes from its own marks alone, never from adopting what is in it.
        let claims = self.desired.claims().on(key).iter();
        let adopters = claims.filter(|claim| adopts(&claim.pair, claim.terms.entitlement.adoption));
        for pair in Vec::from_iter(adopters.map(|claim| claim.pair.clone())) {
            self.desired.adopt(key, &pair);
        }
        let is_unknown = self.observed.get(key).is_none() && !self.observed.is_unsure(key);
        if let Some(namespace) = self.subjects.namespace(&key.name)
            && is_unknown
            && !self.desired.claims().on(key).is_empty()
        {
            let unmarked = Observed::unmarked(&namespace.uid, namespace.terminating);
            self.observed.record(key, Some(unmarked), self.now);
        }
    }

    /// The turn sends requests.
    pub fn take_place(&mut self, turn: &Turn) {
        self.schedule.take_place(turn, self.now);
    }

    /// Counts the time that working out a goal took.
    pub fn charge_turn(&mut self, id: &ConfigId, priority: Priority, time: Duration) {
        self.schedule.charge_computing(id, priority, time);
    }

    /// Ends a turn, and returns whether its problems are news.
    pub fn finish(&mut self, key: &ObjectKey, mut outcome: Outcome) -> bool {
        let Some(priority) = self.schedule.flight(key) else {
            return false;
        };
        let admission = self.admissions.remove(key).unwrap_or_default();
        if !matches!(outcome.sight, Sight::Nothing) {
            self.set_predecessor(key, outcome.predecessor);
        }
        if let Some((template, existed)) = outcome.first_sight {
            self.observed.note_existence(template, existed);
        }
        match outcome.sight {
            Sight::Nothing => {}
            Sight::Certain(observed) => {
                // A turn that fails may have read a change before the watch shows it.
                if !outcome.problems.is_empty() && self.healths.damage(key).is_none() {
                    self.note_damage(key, observed.as_ref());
                }
                self.record(key, observed, priority)
            }
            Sight::Stale(observed) => {
                self.remember(key, observed, priority);
                self.observed.doubt(key);
                // No pair's failure and no release would bring another turn.
                let is_retained = |mark: &Mark| mark.is_retained();
                if outcome.problems.is_empty() && self.observed.marks(key).all(is_retained) {
                    outcome.waits_for = Some(Waiting::Time(self.now + REREAD_PAUSE));
                }
            }
        }
        // The present render gets its turns again where the server refuses the reversion too.
        let is_refused = |(_, it): &(Pair, Problem)| it.reason == Reason::Rejected;
        let is_hopeless = admission.reverts && outcome.problems.iter().any(is_refused);
        self.keep_reversion(key, &admission.reversions, is_hopeless);
        let asks_deletion = outcome.asks_deletion.and_then(|id| {
            let view = self.view();
            let mut marks = view.stray_marks(key).chain(view.observed.marks(key));
            Some(marks.find(|mark| mark.pair.config == id)?.pair.clone())
        });
        let mut problems = outcome.problems;
        // `prune` reports a deletion that awaits approval, so do not report it twice.
        problems.retain(|(pair, _)| Some(pair) != asks_deletion.as_ref());
        let is_final = problems.is_empty();
        let is_asking = asks_deletion.is_some();
        let is_as_rendered = is_final && !admission.leaders.is_empty();
        let is_dependent = matches!(admission.waits_for, Some(Waiting::Dependency(_)));
        for (follower, leader) in admission.followers {
            let shared = problems.iter().find(|(pair, _)| *pair == leader);
            problems.extend(shared.map(|(_, problem)| (follower, problem.clone())));
        }
        problems.extend(admission.refused);
        let is_undecided = admission.awaits_render
            || matches!(
                admission.waits_for,
                Some(Waiting::Namespace(_) | Waiting::Clearance)
            );
        let verdict = TurnResult {
            problems,
            held_back: admission.held_back,
            is_unfinished: outcome.is_unfinished || (is_final && is_undecided),
            waits_for: outcome.waits_for.or(admission
                .waits_for
                .filter(|_| is_final && !outcome.is_unfinished)),
            is_final: is_final || outcome.is_final,
            retry_after: outcome.retry_after,
            was_throttled: outcome.was_throttled,
        };

        let stakeholders = self.view().stakeholders(key);
        let has_news = self.schedule.finish(key, stakeholders, verdict, self.now);
        let is_concluded = !self.schedule.is_pending(key);
        if is_concluded {
            self.healths.set_outdated(key, is_asking);
            if !is_asking && !is_undecided {
                self.note_written(key);
                // A render that was not to be had has repaired nothing.
                if !admission.keeps_alive {
                    self.follow_damage(key, priority);
                }
            }
            if is_as_rendered && lost_its_protection(self.view(), key) {
                self.inventory.release(key);
            }
            self.prune.note_turn(&view!(self), key, asks_deletion);
        }
        if let Some(sighting) = self.observed.take_postponed(key) {
            self.observe(key, sighting);
        }
        // An object that waits must not wake itself.
        if is_concluded && !is_dependent {
            self.follow_readiness(key);
        } else {
            self.touch_conditions_on(key);
        }
        if key.kind.is_namespace() && is_concluded {
            self.wake(&Waiting::Namespace(key.name.clone()));
        }
        has_news
    }
}
