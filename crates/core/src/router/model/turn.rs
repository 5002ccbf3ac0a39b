//! The model's two kinds of work: evaluating a pair, and an object's turn.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nsconfig_api::AdoptionPolicy;
use nsconfig_object::{
    ConfigId, DesiredObject, Digest, Goal, Mark, Name, ObjectKey, Observed, Pair, Problem, Role,
    TemplateId,
};
use serde_json::Value;

use super::Model;
use crate::desired::{ClaimChange, ClaimState, Environment, Membership, Render, Trigger};
use crate::facts::{
    Staged, admit, drop_if_in_place, goal, is_made_once, leaves_alone, lost_its_protection,
    renderable, stage,
};
use crate::queue::Priority;
use crate::schedule::{Turn, TurnResult, Waiting};

/// When more pairs than this must be rendered again at once, that is a roll-out.
const MAX_LIVE_BATCH: usize = 100;
const REREAD_PAUSE: Duration = Duration::from_secs(15);

/// What a turn showed of the object.
#[derive(Debug, Default)]
pub enum Sight {
    #[default]
    Nothing,
    /// None where it does not exist.
    Certain(Option<Observed>),
    /// A request went unanswered, and this is what was known before.
    Stale(Option<Observed>),
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub sight: Sight,
    pub problems: Vec<(Pair, Problem)>,
    pub asks_deletion: Option<ConfigId>,
    /// The object as it was when it was deleted to be made again, until that is done.
    pub predecessor: Option<Arc<Value>>,
    /// For a new object: its template, and whether it turned out to be there already.
    pub first_sight: Option<(TemplateId, bool)>,
    /// The object needs another turn before anything can be told of it.
    pub is_unfinished: bool,
    /// Without this, an object with problems is tried again after a pause.
    pub waits_for: Option<Waiting>,
    /// Its problems stand at once, and are not tried again.
    pub is_final: bool,
    /// The server's own request to wait.
    pub retry_after: Duration,
    pub was_throttled: bool,
}

impl Outcome {
    pub fn waiting(waiting: Waiting) -> Self {
        Self {
            is_unfinished: true,
            waits_for: Some(waiting),
            ..Self::default()
        }
    }

    /// Every pair of the goal fails alike.
    pub fn failure(goal: &Goal, problem: &Problem) -> Self {
        let problems = goal.pairs().map(|pair| (pair.clone(), problem.clone()));
        Self {
            problems: problems.collect(),
            ..Self::default()
        }
    }
}

/// Pairs that take an object over, whatever the defaults say.
pub struct Adopters {
    /// Sorted.
    pub pairs: Vec<Pair>,
    /// Also where a template states another `adoptionPolicy`.
    pub overrules: bool,
}

/// Pairs.
impl Model {
    /// Queues the pairs that depend on an answer that has come or changed.
    pub fn reconsider_all(&mut self, pairs: Vec<Pair>) {
        let are_few = pairs.len() <= MAX_LIVE_BATCH;
        for pair in pairs {
            let is_live = are_few && !self.desired.queue().is_sweeping(&pair.config);
            let priority = if is_live {
                Priority::Live
            } else {
                Priority::Rollout
            };
            self.reconsider(pair, Trigger::Source, priority);
        }
    }

    pub(super) fn reconsider(&mut self, pair: Pair, trigger: Trigger, priority: Priority) {
        if self.view().renderable(&pair.config).is_some() {
            self.desired.enqueue(pair, trigger, priority, self.now);
        }
    }

    pub fn sweep_all(&mut self, priority: Priority) {
        let active = Vec::from_iter(self.configs.active().map(|config| config.id.clone()));
        active.iter().for_each(|id| self.sweep(id, priority));
    }

    pub(super) fn sweep(&mut self, id: &ConfigId, priority: Priority) {
        if let Some(config) = renderable(&self.configs, &self.subjects, id) {
            self.desired
                .sweep(config, &self.subjects, priority, self.now);
            let has_aggregate = self
                .view()
                .revisions(id)
                .any(|config| config.renderer.has_aggregates());
            self.desired.expect_aggregate(id, has_aggregate, self.now);
        }
        self.prune.request_review(Some(id));
    }

    pub fn has_evaluations(&self) -> bool {
        !self.desired.queue().is_empty()
    }

    /// Evaluates the next pair, if any is queued. The caller [charges](Self::charge_evaluation) the time.
    pub fn evaluate_next(&mut self, environment: &dyn Environment) -> Option<(Pair, Priority)> {
        let renderable = |id: &ConfigId| renderable(&self.configs, &self.subjects, id);
        let (pair, priority) = self.desired.next_pair(&self.subjects, renderable)?;
        if let Some(membership) = self.evaluate(&pair, priority, environment) {
            let has_history = self
                .configs
                .slot(&pair.config)
                .is_some_and(|slot| slot.saved().is_some());
            self.desired
                .note_membership(&pair, membership, has_history, self.now);
            self.wake_dependents(&pair);
        }
        Some((pair, priority))
    }

    pub fn charge_evaluation(&mut self, id: &ConfigId, priority: Priority, time: Duration) {
        self.desired.charge(id, priority, time);
    }

    /// Brings the pair's claims up to date.
    fn evaluate(
        &mut self,
        pair: &Pair,
        priority: Priority,
        environment: &dyn Environment,
    ) -> Option<Membership> {
        let Staged {
            config,
            evaluation,
            pending,
        } = stage(self.view(), pair, environment)?;
        let pair = &if evaluation.objects.is_empty() {
            pair.clone()
        } else {
            self.inventory.interned_pair(pair)
        };
        let membership = evaluation.membership();
        self.rollouts.note_member(pair, pending);
        let tokens_before = self.once_tokens(pair);
        for (key, change) in
            self.desired
                .take_in(&config, pair, evaluation, &self.inventory, self.now)
        {
            if change == ClaimChange::Withdrawn {
                self.follow_withdrawal(&key, pair, priority);
            } else {
                self.prune.unconfirm(view!(self), &key);
                self.schedule.supersede(&key);
                self.enqueue(&key, priority);
            }
        }
        let tokens = self.once_tokens(pair);
        if !(tokens.is_empty() && tokens_before.is_empty()) {
            let grace = self.configs.grace(&pair.config);
            self.states.change(&pair.config, |state| {
                state.once.follow(&tokens_before, &tokens, grace, self.now)
            });
        }
        self.prune.request_review(Some(&pair.config));
        self.supervision.touch(&pair.config);
        Some(membership)
    }

    pub(super) fn all_once_tokens(&self, id: &ConfigId) -> Vec<Digest> {
        let pair = |(subject, _): (&Name, _)| Pair::new(id.clone(), subject.clone());
        let pairs = self.desired.selected(id).map(pair);
        pairs
            .flat_map(|pair| self.once_tokens(&pair).into_values())
            .collect()
    }

    fn once_tokens(&self, pair: &Pair) -> BTreeMap<ObjectKey, Digest> {
        let has_any = self
            .states
            .get(&pair.config)
            .is_some_and(|state| !state.once.is_empty());
        let keys = has_any
            .then(|| self.desired.claimed_by(pair))
            .flatten()
            .into_iter()
            .flatten();
        keys.filter_map(|key| {
            Some((
                key.clone(),
                self.desired.claims().get(key, pair)?.terms.once?,
            ))
        })
        .collect()
    }

    /// Something that the pair's objects may come after has changed.
    fn wake_dependents(&mut self, pair: &Pair) {
        if !self
            .view()
            .revisions(&pair.config)
            .any(|config| config.has_dependencies())
        {
            return;
        }
        if pair.is_aggregate() {
            self.wake_where(|waiting| matches!(waiting, Waiting::Dependency(other) if other.config == pair.config));
        } else {
            self.wake(&Waiting::Dependency(pair.clone()));
        }
    }

    /// The object's state or health has changed.
    pub(super) fn follow_readiness(&mut self, key: &ObjectKey) {
        for id in Vec::from_iter(self.desired.claims().configs_on(key).cloned()) {
            if self.supervision.get(&id).is_some() {
                self.supervision.touch(&id);
                let claims = self
                    .desired
                    .claims()
                    .on(key)
                    .iter()
                    .filter(|claim| claim.pair.config == id);
                Vec::from_iter(claims.map(|claim| claim.pair.clone()))
                    .iter()
                    .for_each(|pair| self.wake_dependents(pair));
            }
        }
    }

    fn note_made(&mut self, key: &ObjectKey) {
        for claim in self.desired.claims().on(key) {
            let pair = &claim.pair;
            if let Some(token) = claim.terms.once
                && self.states.is_loaded()
                && claim.terms.standing == ClaimState::Rendered
                && self
                    .inventory
                    .marks(key)
                    .any(|mark| mark.pair.config == pair.config)
                && !self.schedule.is_held_back(key, pair)
                && self
                    .schedule
                    .problems(key)
                    .iter()
                    .all(|(failed, _)| failed != pair)
            {
                self.states
                    .change(&pair.config, |state| state.once.note_made(token));
            }
        }
    }

    pub(super) fn follow_withdrawal(&mut self, key: &ObjectKey, pair: &Pair, priority: Priority) {
        let by_edit = self.desired.queue().is_sweeping(&pair.config);
        self.prune.note_withdrawal(view!(self), key, by_edit);
        self.schedule.supersede(key);
        let is_claimed = !self.desired.claims().on(key).is_empty();
        if self.schedule.forget_pair(key, pair) || is_claimed || self.inventory.is_unsure(key) {
            self.enqueue(key, priority);
        } else {
            self.inventory.forget_if_unmarked(key);
        }
    }

    /// What the pairs render as this object now.
    fn renders_of(
        &mut self,
        turn: &Turn,
        pairs: &[Pair],
        environment: &dyn Environment,
    ) -> Vec<DesiredObject> {
        let mut render = |pair: &Pair| -> Option<Render> {
            self.desired.cached_render(pair).or_else(|| {
                self.evaluate(pair, turn.priority, environment);
                self.desired.cached_render(pair)
            })
        };
        let find = |render: Render| {
            let index = render.binary_search_by(|desired| desired.key.cmp(&turn.key));
            index.ok().map(|index| render[index].clone())
        };
        pairs
            .iter()
            .filter_map(|pair| find(render(pair)?))
            .collect()
    }
}

/// Objects.
impl Model {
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
        if is_unreachable && self.inventory.is_unsure(key) {
            self.record(key, None, turn.priority);
        }
        let mut admission = admit(self.view(), key);
        if self.desired.forfeit(key, &admission.forfeited) {
            self.prune.reconsider(view!(self), key);
        }
        let view = self.view();
        let is_made = |pair: &Pair| {
            view.desired
                .claims()
                .get(key, pair)
                .is_some_and(|claim| is_made_once(view, claim))
        };
        admission.held_back.retain(|pair| !is_made(pair));
        let has_mark = |pair: &&Pair| self.inventory.marks(key).any(|mark| mark.pair == **pair);
        let suspended = Vec::from_iter(admission.held_back.iter().filter(has_mark).cloned());
        for desired in self.renders_of(turn, &suspended, environment) {
            drop_if_in_place(self.view(), desired, &mut admission.held_back);
        }

        let mut desired_objects = self.renders_of(turn, &admission.leaders, environment);
        desired_objects.retain(|desired| !leaves_alone(self.view(), desired, &mut admission));
        for desired in &mut desired_objects {
            desired.shared = admission
                .followers
                .iter()
                .any(|(_, leader)| *leader == desired.pair);
            if adopts(&desired.pair, desired.entitlement.adoption) {
                desired.adopt();
            }
        }
        let kept_alive = admission.keeps_alive || desired_objects.len() < admission.leaders.len();
        let permit = self.prune.permit(self.view(), key, &desired_objects);
        let mut goal = goal(self.view(), key, desired_objects, permit.leavers);
        goal.yielding.extend(permit.yielding);
        goal.kept_alive = kept_alive;
        goal.may_delete = permit.may_delete;
        goal.superseded = self.schedule.superseded(key);
        let has_failed = self
            .schedule
            .problems(key)
            .iter()
            .any(|(pair, _)| admission.leaders.contains(pair));
        // An object that is there and has no marks is in no watch.
        goal.must_read = self.inventory.is_unsure(key) || (has_failed && goal.remembered.is_some());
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
        let is_unknown = self.inventory.get(key).is_none() && !self.inventory.is_unsure(key);
        if let Some(namespace) = self.subjects.namespace(&key.name)
            && is_unknown
            && !self.desired.claims().on(key).is_empty()
        {
            let unmarked = Observed::unmarked(&namespace.uid, namespace.terminating);
            self.inventory.record(key, Some(unmarked), self.now);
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

    /// Counts a write towards the limit on one object's writes.
    pub fn note_write(&mut self, key: &ObjectKey, pair: &Pair) {
        self.schedule.note_write(key, pair, self.now);
    }

    /// Ends a turn, and returns whether its problems are news.
    pub fn finish(&mut self, key: &ObjectKey, mut outcome: Outcome) -> bool {
        let Some(priority) = self.schedule.flight(key) else {
            return false;
        };
        let admission = self.admissions.remove(key).unwrap_or_default();
        if !matches!(outcome.sight, Sight::Nothing) {
            self.inventory.set_predecessor(key, outcome.predecessor);
        }
        if let Some((template, existed)) = outcome.first_sight {
            self.inventory.note_existence(template, existed);
        }
        match outcome.sight {
            Sight::Nothing => {}
            Sight::Certain(observed) => self.record(key, observed, priority),
            Sight::Stale(observed) => {
                self.record(key, observed, priority);
                self.inventory.doubt(key);
                // No pair's failure and no release would bring another turn.
                let is_retained = |mark: &Mark| mark.role == Role::Retained;
                if outcome.problems.is_empty() && self.inventory.marks(key).all(is_retained) {
                    outcome.waits_for = Some(Waiting::Time(self.now + REREAD_PAUSE));
                }
            }
        }
        let asks_deletion = outcome.asks_deletion.and_then(|id| {
            let view = self.view();
            let mut marks = view.stray_marks(key).chain(view.inventory.marks(key));
            Some(marks.find(|mark| mark.pair.config == id)?.pair.clone())
        });
        let mut problems = outcome.problems;
        // From here on, its way out tells how it stands.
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
        let awaits_namespace =
            is_final && matches!(admission.waits_for, Some(Waiting::Namespace(_)));
        let verdict = TurnResult {
            problems,
            held_back: admission.held_back,
            is_unfinished: outcome.is_unfinished || awaits_namespace,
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
            if !is_asking {
                self.note_made(key);
            }
            if is_as_rendered
                && lost_its_protection(self.view(), key)
                && let Some(uid) = self.inventory.get(key).map(|observed| observed.uid)
            {
                self.states.change_history(|history| history.release(uid));
            }
            self.prune.note_turn(view!(self), key, asks_deletion);
        }
        if let Some(sighting) = self.inventory.take_postponed(key) {
            self.observe(key, sighting);
        }
        // An object that waits must not wake itself.
        if is_concluded && !is_dependent {
            self.follow_readiness(key);
        }
        if key.kind.is_namespace() && is_concluded {
            self.wake(&Waiting::Namespace(key.name.clone()));
        }
        has_news
    }
}
