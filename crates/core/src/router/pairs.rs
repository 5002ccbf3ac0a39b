//! Evaluating pairs, and what a change of their claims sets in motion.

use std::sync::Arc;
use std::time::Duration;

use nsconfig_object::{ConfigId, DesiredObject, ObjectKey, Pair, Time};

use super::Router;
use crate::config::Config;
use crate::desired::{ClaimChange, Environment, Membership, Render, Trigger};
use crate::facts::{Staged, renderable, stage, tracks_unselected, wrote_source, wrote_subject};
use crate::queue::Priority;
use crate::schedule::{Turn, Waiting};

/// When more pairs than this must be rendered again at once, that is a roll-out.
pub(super) const MAX_LIVE_BATCH: usize = 100;
/// Past this many configs, an index of subjects is worth its memory.
const MANY_CONFIGS: usize = 16;

impl Router {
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
        let is_echo = |view| match trigger {
            Trigger::Subject => wrote_subject(view, &pair),
            Trigger::Source => wrote_subject(view, &pair) || wrote_source(view, &pair),
        };
        if self.desired.loops().is_suspected(&pair) && !is_echo(self.view()) {
            self.desired.loops_mut().forget(&pair);
        }
        if self.view().renderable(&pair.config).is_some() {
            self.desired.enqueue(pair, trigger, priority, self.now);
        }
    }

    /// Queues the pairs whose exception has run out since then.
    pub fn end_exceptions(&mut self, since: Time) {
        let ending = self.configs.active().flat_map(|config| {
            let subjects = config.exceptions_ending(since, self.now);
            subjects.map(|subject| Pair::new(config.id.clone(), subject))
        });
        for pair in Vec::from_iter(ending) {
            self.reconsider(pair, Trigger::Subject, Priority::Live);
        }
    }

    pub fn sweep_all(&mut self, priority: Priority) {
        let active = Vec::from_iter(self.configs.active().map(|config| config.id.clone()));
        active.iter().for_each(|id| self.sweep(id, priority));
    }

    pub(super) fn sweep(&mut self, id: &ConfigId, priority: Priority) {
        if let Some(config) = renderable(&self.configs, &self.subjects, id) {
            if self.configs.modes().nth(MANY_CONFIGS).is_some() {
                self.subjects.index_for(config);
            }
            self.desired
                .sweep(config, &self.subjects, priority, self.now);
            if self.configs.account(id).is_some() {
                self.desired
                    .enqueue(Pair::whole(id), Trigger::Subject, priority, self.now);
            }
            let has_aggregate = self
                .view()
                .revisions(id)
                .any(|config| config.renderer.has_aggregates());
            if has_aggregate && self.desired.aggregate(id).is_none() {
                self.inherit_members(id);
            }
            self.desired.expect_aggregate(id, has_aggregate, self.now);
            // A member that was deleted is in no list of subjects.
            let stored = self
                .states
                .get(id)
                .into_iter()
                .flat_map(|it| it.fallbacks.keys());
            for name in stored {
                let pair = Pair::new(id.clone(), name.clone());
                self.desired
                    .enqueue(pair, Trigger::Subject, priority, self.now);
            }
        }
        self.prune.request_review(Some(id));
        self.supervision.touch(id);
    }

    pub fn has_evaluations(&self) -> bool {
        !self.desired.queue().is_empty()
    }

    /// Evaluates the next pair, if any is queued. The caller [charges](Self::charge_evaluation) the time.
    pub fn evaluate_next(&mut self, environment: &dyn Environment) -> Option<(Pair, Priority)> {
        let renderable = |id: &ConfigId| renderable(&self.configs, &self.subjects, id);
        let tracks = |config: &Config| tracks_unselected(&self.configs, &self.rollouts, config);
        let (pair, priority) =
            self.desired
                .next_pair(&self.subjects, renderable, tracks, self.now)?;
        if let Some(membership) = self.evaluate(&pair, priority, environment) {
            self.note_membership(&pair, membership);
            self.wake_dependents(&pair);
        }
        Some((pair, priority))
    }

    pub fn charge_evaluation(&mut self, id: &ConfigId, priority: Priority, time: Duration) {
        self.desired.charge(id, priority, time, self.now + time);
    }

    /// Brings the pair's claims up to date.
    pub(super) fn evaluate(
        &mut self,
        pair: &Pair,
        priority: Priority,
        environment: &dyn Environment,
    ) -> Option<Membership> {
        let Staged {
            config,
            evaluation,
            membership,
            prospect,
        } = stage(self.view(), pair, environment)?;

        let pair = &if evaluation.objects.is_empty() {
            pair.clone()
        } else {
            self.observed.interned_pair(pair)
        };
        let subject = self
            .subjects
            .get(&config.subjects, &pair.subject)
            .map(|known| &known.subject);
        let is_sweeping = self.desired.queue().is_sweeping(&pair.config);
        self.rollouts
            .note_member(pair, subject, prospect, is_sweeping, &mut self.states);
        if pair.is_aggregate() && !evaluation.trouble.is_waiting {
            self.rollouts.note_aggregate(&config);
        }

        for (key, change) in self.desired.take_in(
            &config,
            pair,
            evaluation,
            |key| {
                self.observed
                    .interned(key)
                    .or(self.inventory.interned(key))
                    .cloned()
            },
            self.now,
        ) {
            if change == ClaimChange::Withdrawn {
                self.follow_withdrawal(&key, pair, priority);
            } else {
                self.inventory.reconsider_made(&key);
                self.prune.unconfirm(&view!(self), &key);
                self.schedule.supersede(&key);
                self.enqueue(&key, priority);
            }
        }

        let has_read_status =
            |it: &Arc<Config>| it.renderer.has_read_status() || it.matcher.has_read_status();
        if has_read_status(&config) || self.view().revisions(&pair.config).any(has_read_status) {
            self.desired.note_reading_of_status(&pair.config);
        }
        self.note_size(&pair.config);
        self.consider_reversions(pair, priority);
        self.note_order(&config, pair);
        self.conditions.touch_pair(pair);
        self.prune.request_review(Some(&pair.config));
        self.supervision.touch(&pair.config);
        Some(membership)
    }

    /// Something that the pair's objects may come after has changed.
    pub(super) fn wake_dependents(&mut self, pair: &Pair) {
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
        self.note_fate(key);
        self.touch_conditions_on(key);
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

    pub(super) fn follow_withdrawal(&mut self, key: &ObjectKey, pair: &Pair, priority: Priority) {
        let by_edit = self.desired.queue().is_sweeping(&pair.config);
        if !by_edit && (wrote_subject(self.view(), pair) || wrote_source(self.view(), pair)) {
            self.desired.loops_mut().note_withdrawal(pair, key);
        }
        let aggregate = self.desired.aggregate(&pair.config);
        let with_members =
            pair.is_aggregate() && aggregate.is_some_and(|it| it.has_just_lost_members());
        self.prune
            .note_withdrawal(&view!(self), key, by_edit, with_members);
        self.inventory.reconsider_made(key);
        self.schedule.supersede(key);
        self.healths.set_damage(key, None);
        let is_claimed = !self.desired.claims().on(key).is_empty();
        if self.schedule.forget_pair(key, pair) || is_claimed || self.observed.is_unsure(key) {
            self.enqueue(key, priority);
        } else {
            self.observed.forget_if_unmarked(key);
        }
    }

    /// What the pairs render as this object now.
    pub(super) fn renders_of(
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
