//! Revisions, waves and health.

use std::sync::Arc;
use std::time::Duration;

use nsconfig_object::{ConfigId, ObjectKey, Problem, Time};
use nsconfig_protocol::ApiError;
use serde_json::Value;

use super::Router;
use super::supervision::Advance;
use crate::messages::Task;
use crate::queue::Priority;
use crate::rollout::complete;
use crate::store::{RolloutProgress, StoredState, StoredStates};

impl Router {
    /// From now on waves and `Once` are honoured, and need [`Self::load_states`].
    pub fn expect_states(&mut self) {
        self.states.expect();
    }

    /// For a preview, which need only know what was made once.
    pub fn recall_states(&mut self, stored: StoredStates) {
        self.states.recall(stored);
    }

    pub fn load_states(&mut self, mut stored: StoredStates) {
        for predecessor in std::mem::take(&mut stored.predecessors) {
            self.observed.set_predecessor(
                &ObjectKey::of(&predecessor.0),
                Some(Arc::new(predecessor.0)),
            );
        }
        self.states.load(stored);
        for id in Vec::from_iter(self.configs.active().map(|config| config.id.clone())) {
            self.follow_mode(&id, None);
        }
    }

    /// The Secret to store. That must end in [`Self::finish_history_write`].
    pub fn take_history_write(&mut self) -> Option<Value> {
        let history = self.states.take_history_write(self.now)?;
        Some(history.secret(&self.settings))
    }

    pub fn finish_history_write(&mut self, failure: Option<Problem>) {
        self.states.finish_history_write(failure, self.now);
    }

    /// The process is about to end, so no state waits for more changes.
    pub fn hasten_states(&mut self) {
        self.states.hasten();
    }

    /// What to store, or none to delete. Each must end in [`Self::finish_state_write`].
    pub fn take_state_writes(&mut self) -> Vec<(ConfigId, Option<StoredState>)> {
        // A config that has no record has written nothing that an earlier revision could keep.
        let is_needed = |id: &ConfigId| {
            self.rollouts.is_under_way(id)
                || self
                    .configs
                    .slot(id)
                    .is_some_and(|slot| slot.saved().is_some())
        };
        self.states.take_writes(is_needed, self.now)
    }

    /// Takes the progress that is stored now.
    pub fn finish_state_write(
        &mut self,
        id: &ConfigId,
        result: Result<Option<RolloutProgress>, Problem>,
    ) {
        self.states.finish_write(id, result, self.now);
        if self.rollouts.is_under_way(id) {
            self.follow_rollout(id);
        }
    }

    /// Looks over the configs that wait for health or for a wave, where that is due.
    pub fn supervise(&mut self) {
        for (id, advance) in self.supervision.assess(view!(self), &self.prune) {
            match (advance, self.configs.mode(&id).active()) {
                (Advance::Progress(progress), _) => self.states.change(&id, |state| {
                    state.progress = Some(progress);
                    true
                }),
                (Advance::Complete, Some(config)) => {
                    complete(config, &mut self.states);
                    self.follow_rollout(&id);
                }
                (Advance::Complete, None) => {}
            }
        }
    }

    pub(super) fn follow_rollout(&mut self, id: &ConfigId) {
        self.supervision.touch(id);
        if self
            .rollouts
            .follow(id, self.configs.mode(id).active(), &mut self.states)
        {
            let keys = self.keys_claimed_by(id).into_iter();
            self.enqueue_all(
                keys.filter(|key| self.schedule.has_held_back(key))
                    .collect(),
                Priority::Rollout,
            );
            self.sweep(id, Priority::Rollout);
        }
    }

    pub(super) fn handle_states(&mut self, reply: Result<Vec<Value>, ApiError>, now: Time) {
        match reply {
            Ok(secrets) => {
                let stored = StoredStates::read(&secrets, self.view().settings);
                self.load_states(stored);
            }
            Err(error) => {
                self.timers.states_due = Some(now + STATES_PAUSE);
                let problem = error.concealed_problem();
                tracing::warn!("cannot list the Secrets that hold the operator's state: {problem}");
            }
        }
    }

    pub(super) fn keep_states(&mut self) {
        if let Some(secret) = self.take_history_write() {
            self.tasks
                .push(Task::WriteHistory(self.namespace(), secret));
        }
        for (config, state) in self.take_state_writes() {
            let secret = state
                .as_ref()
                .map(|state| state.secret(&self.view().settings.keyring));
            let progress = state.and_then(|state| state.progress);
            self.tasks.push(Task::WriteState {
                config,
                namespace: self.namespace(),
                secret,
                progress,
            });
        }
    }
}

const STATES_PAUSE: Duration = Duration::from_secs(2);
