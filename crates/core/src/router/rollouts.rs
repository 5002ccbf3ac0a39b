//! Revisions, waves and health.

use nsconfig_object::ConfigId;

use super::Router;
use super::supervision::Advance;
use super::tally::is_busy;
use crate::config::Config;
use crate::configs::Mode;
use crate::migrate::{Former, FormerState};
use crate::queue::Priority;
use crate::rollout::{ConfigState, complete};

impl Router {
    /// Looks over the configs that wait for health or for a wave, where that is due.
    pub fn supervise(&mut self) {
        for (id, advance) in self.supervision.assess(view!(self), &self.prune) {
            match (advance, self.configs.mode(&id).active()) {
                (Advance::Progress(progress), _) => self.states.change(&id, |state| {
                    state.progress = Some(progress);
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

    /// All that is stored has been read. From now on waves are honoured.
    pub fn honour_states(&mut self) {
        self.states.honour();
        for id in Vec::from_iter(self.configs.active().map(|config| config.id.clone())) {
            self.follow_mode(&id, None);
        }
    }

    /// What is stored of the config's roll-outs has changed.
    pub(super) fn follow_state(&mut self, id: &ConfigId, is_foreign: bool) {
        if is_foreign && self.configs.mode(id).active().is_some() {
            self.follow_mode(id, None);
        } else if self.rollouts.is_under_way(id) {
            self.follow_rollout(id);
        }
    }

    /// The config has a record, so from now on its revision is worth keeping.
    pub(super) fn save_states_of(&mut self, id: &ConfigId) {
        for address in self.states.addresses(id) {
            if self.states.owner(&address).is_some() && !self.store.has(&address) {
                self.store.touch(address);
            }
        }
    }

    pub(super) fn take_up_former(&mut self, former: FormerState) {
        let id = &former.config;
        if self.states.saved(id).is_some() {
            return;
        }
        let spec = former
            .completed
            .as_deref()
            .and_then(|text| Some((text, serde_json::from_str(text).ok()?)));
        let completed = spec.map(|(text, spec)| {
            let revision = Config::revision_of(&spec);
            self.states.add_revision(id, revision, text);
            revision
        });
        let progress = former.progress;
        self.states.take_stored(
            id,
            ConfigState {
                completed,
                progress,
            },
        );
        self.follow_state(id, true);
    }

    /// Deletes the Secrets of release 0.2 whose content is stored in today's form.
    pub(super) fn retire_former(&mut self) {
        for id in Vec::from_iter(self.former.configs().cloned()) {
            let is_moved = match self.configs.mode(&id) {
                Mode::Active(_) => {
                    self.desired.is_whole(&id)
                        && !is_busy(self, &id)
                        && self.view().renderable(&id).is_some()
                        && self.states.saved(&id).is_some()
                        && self
                            .states
                            .addresses(&id)
                            .all(|address| self.store.is_settled(&address))
                        && self.inventory.is_saved()
                }
                mode => matches!(mode, Mode::Gone(_)),
            };
            if is_moved {
                self.former.forget(&id);
                self.store.touch(Former::address(&id));
            }
        }
    }
}
