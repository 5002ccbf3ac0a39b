//! The parts of the model, and what a change in one sets in motion in the others.
//!
//! Evaluating a (config, subject) pair turns it into claims on objects. An object whose claims or
//! observed state changed is enqueued, and its [`Goal`](crate::Goal) is worked out when its turn
//! comes. A mark that no claim backs is a stray, which [`Prune`] lets go once that is certain.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use nsconfig_api::ConfigKind;
use nsconfig_object::{ConfigId, Kind, Name, ObjectKey, Problem, Time};
use nsconfig_protocol::Resource;
use serde_json::Value;
pub use turn::{Adopters, Outcome, Sight};

use super::supervision::{Advance, Supervision};
use crate::config::Config;
use crate::configs::{
    Configs, Inquiry, MANY_SUBJECTS, Mode, Record, RecordError, RecordWrite, Whereabouts,
};
use crate::desired::{Desired, Subjects};
use crate::facts::{Admission, View};
use crate::observed::{Healths, Inventory};
use crate::prune::{CheckId, Prune, Review, Surroundings, VolumeClaimOwners};
use crate::queue::Priority;
use crate::rollout::{Rollouts, complete};
use crate::schedule::{Schedule, Waiting};
use crate::settings::Settings;
use crate::store::{RolloutProgress, States, StoredState, StoredStates};

/// A [`View`] that leaves `prune` free to be changed.
macro_rules! view {
    ($model:ident) => {
        crate::facts::View {
            settings: &$model.settings,
            configs: &$model.configs,
            subjects: &$model.subjects,
            desired: &$model.desired,
            inventory: &$model.inventory,
            schedule: &$model.schedule,
            states: &$model.states,
            rollouts: &$model.rollouts,
            healths: &$model.healths,
            now: $model.now,
        }
    };
}

mod observe;
mod turn;

pub struct Model {
    settings: Arc<Settings>,
    configs: Configs,
    subjects: Subjects,
    desired: Desired,
    inventory: Inventory,
    schedule: Schedule,
    prune: Prune,
    states: States,
    rollouts: Rollouts,
    healths: Healths,
    supervision: Supervision,
    /// Configs whose objects must be listed again, for their health.
    relists: Vec<ConfigId>,
    /// Of the turns under way.
    admissions: HashMap<ObjectKey, Admission>,
    /// Configs whose mode has changed, for those who keep something for each.
    changed: Vec<ConfigId>,
    now: Time,
}

impl Model {
    /// `concurrency` is how many objects may be worked on at once.
    pub fn new(settings: Settings, concurrency: usize) -> Self {
        let settings = Arc::new(settings);
        Self {
            configs: Configs::new(settings.clone()),
            settings,
            subjects: Subjects::default(),
            desired: Desired::default(),
            inventory: Inventory::default(),
            schedule: Schedule::new(concurrency),
            prune: Prune::default(),
            states: States::default(),
            rollouts: Rollouts::default(),
            healths: Healths::default(),
            supervision: Supervision::default(),
            relists: Vec::new(),
            admissions: HashMap::new(),
            changed: Vec::new(),
            now: Time::default(),
        }
    }

    pub fn view(&self) -> View<'_> {
        view!(self)
    }

    pub fn prune(&self) -> &Prune {
        &self.prune
    }

    pub fn supervision(&self) -> &Supervision {
        &self.supervision
    }

    /// Tells the time. It always moves on, so that it also tells the order of events.
    pub fn advance(&mut self, now: Time) -> Time {
        self.now = now.max(self.now + Duration::from_nanos(1));
        self.now
    }

    /// Ends the waiting whose time has come.
    pub fn tick(&mut self) {
        self.schedule.tick(self.now);
        if !self.schedule.has_queued() {
            self.desired.drop_renders();
        }
        let active = Vec::from_iter(self.configs.active().map(|config| config.id.clone()));
        for id in &active {
            self.note_size(id);
            self.desired.enqueue_aggregate_if_due(id, self.now);
            let is_whole = || self.view().renderable(id).is_some() && self.desired.is_whole(id);
            if self
                .states
                .get(id)
                .is_some_and(|state| state.once.has_idle())
            {
                let (is_whole, grace) = (is_whole(), self.configs.grace(id));
                let is_loading = is_whole
                    && self
                        .states
                        .get(id)
                        .is_some_and(|state| state.once.has_unknown());
                let rendered = if is_loading {
                    self.all_once_tokens(id)
                } else {
                    Vec::new()
                };
                self.states.change(id, |state| {
                    rendered
                        .into_iter()
                        .for_each(|token| state.once.note_rendered(token));
                    state.once.expire(is_whole, grace, self.now)
                });
            }
        }
    }

    pub fn wake(&mut self, waiting: &Waiting) {
        self.repeat_turns(|other| other == waiting);
        self.schedule.wake(waiting, self.now);
    }

    pub fn wake_where(&mut self, is_over: impl Fn(&Waiting) -> bool) {
        self.repeat_turns(&is_over);
        self.schedule.wake_where(is_over, self.now);
    }

    /// A turn under way may end in a wait for what has already come.
    fn repeat_turns(&mut self, is_over: impl Fn(&Waiting) -> bool) {
        for (key, admission) in &self.admissions {
            if admission.waits_for.as_ref().is_some_and(&is_over) {
                self.schedule.repeat(key);
            }
        }
    }

    /// Renders everything again and reads every object, behind all other work.
    pub fn resync(&mut self) {
        self.sweep_all(Priority::Resync);
        for key in Vec::from_iter(self.desired.claims().keys().cloned()) {
            self.inventory.doubt(&key);
            self.enqueue(&key, Priority::Resync);
        }
    }

    fn enqueue(&mut self, key: &ObjectKey, priority: Priority) {
        let stakeholders = self.view().stakeholders(key);
        self.schedule.enqueue(key, stakeholders, priority, self.now);
    }

    fn enqueue_all(&mut self, keys: Vec<ObjectKey>, priority: Priority) {
        keys.iter().for_each(|key| self.enqueue(key, priority));
    }

    fn keys_claimed_by(&self, id: &ConfigId) -> Vec<ObjectKey> {
        self.desired
            .selected(id)
            .flat_map(|(_, keys)| keys)
            .cloned()
            .collect()
    }
}

/// Configs and their records.
impl Model {
    pub fn observe_config(&mut self, id: &ConfigId, object: &Value) {
        self.change_configs(|configs, now| configs.observe(id, object, now));
        if self.rollouts.is_under_way(id) {
            self.supervision.touch(id);
        }
        if self.configs.prune_approvals(id).next().is_some() {
            self.prune.request_review(None);
        }
    }

    pub fn observe_config_deletion(&mut self, id: &ConfigId, last_state: &Value) {
        self.change_configs(|configs, now| configs.observe_deletion(id, last_state, now));
    }

    pub fn end_config_list(&mut self, kind: ConfigKind, began: Time) {
        self.change_configs(|configs, now| configs.end_list(kind, began, now));
    }

    pub fn observe_record(
        &mut self,
        config_map: &Value,
        version: u64,
        list_began: Time,
    ) -> Result<(), RecordError> {
        self.prune.note_record();
        let changed = self.change_configs(|configs, now| {
            configs.observe_record(config_map, version, list_began, now)
        })?;
        if let Some(id) = changed {
            self.wake(&Waiting::Record(id));
        }
        Ok(())
    }

    pub fn observe_record_deletion(&mut self, name: &str, version: u64) {
        self.change_configs(|configs, _| configs.observe_record_deletion(name, version));
    }

    pub fn end_record_list(&mut self, began: Time) {
        self.change_configs(|configs, _| configs.end_record_list(began));
    }

    /// `crd_is_known` tells the kinds whose present configs all come from one watch, and so share a CRD.
    pub fn take_record_writes(
        &mut self,
        crd_is_known: impl Fn(ConfigKind) -> bool,
    ) -> Vec<(ConfigId, RecordWrite)> {
        let own = self
            .settings
            .own_namespace
            .as_ref()
            .and_then(|name| self.subjects.namespace(name));
        let uid = own.map_or("", |namespace| &namespace.uid);
        self.configs.take_record_writes(uid, crd_is_known, self.now)
    }

    /// Takes what is stored now, with its version.
    pub fn finish_record_write(
        &mut self,
        id: &ConfigId,
        result: Result<Option<(Record, u64)>, Problem>,
    ) {
        if self.change_configs(|configs, now| configs.finish_record_write(id, result, now)) {
            self.schedule.wake(&Waiting::Record(id.clone()), self.now);
        }
    }

    /// Has the config's record say that such objects are written, in one namespace or anywhere.
    pub fn record_kind(
        &mut self,
        id: &ConfigId,
        kind: &Kind,
        resource: &Resource,
        namespace: Option<&Name>,
        subject: &Name,
    ) {
        self.note_size(id);
        if let Some(record) = self.configs.edit_record(id) {
            record.include(kind, resource, namespace, subject);
        }
    }

    pub fn edit_record(&mut self, id: &ConfigId) -> Option<&mut Record> {
        self.configs.edit_record(id)
    }

    /// The size must be on record by the time that the config is gone.
    fn note_size(&mut self, id: &ConfigId) {
        let is_noted = self
            .configs
            .slot(id)
            .is_some_and(|slot| slot.record().has_many_subjects);
        if !is_noted
            && self.desired.selected_count(id) > MANY_SUBJECTS
            && let Some(record) = self.configs.edit_record(id)
        {
            record.has_many_subjects = true;
        }
    }

    /// `is_listed` tells the kinds whose list has been answered, so that what is not known is missing.
    pub fn take_inquiries(&mut self, is_listed: impl Fn(ConfigKind) -> bool) -> Vec<Inquiry> {
        self.configs.take_inquiries(is_listed, self.now)
    }

    /// `finding` is none where the reads failed, or the records are not known.
    pub fn conclude(&mut self, inquiry: &Inquiry, finding: Option<Whereabouts>) {
        let uid = self.view().own_namespace_uid().map(str::to_owned);
        self.change_configs(|configs, now| configs.conclude(inquiry, finding, uid.as_deref(), now));
    }

    /// For a preview: the config is deleted now, and its grace period is over.
    pub fn assume_deleted(&mut self, id: &ConfigId) {
        self.change_configs(|configs, _| configs.assume_deleted(id));
    }

    /// The configs whose mode has changed since the last call.
    pub fn take_changed_configs(&mut self) -> Vec<ConfigId> {
        std::mem::take(&mut self.changed)
    }

    fn change_configs<T>(&mut self, change: impl FnOnce(&mut Configs, Time) -> T) -> T {
        let result = change(&mut self.configs, self.now);
        for (id, old) in self.configs.take_changed() {
            self.follow_mode(&id, old.as_deref());
            self.changed.push(id);
        }
        result
    }

    fn follow_mode(&mut self, id: &ConfigId, old: Option<&Config>) {
        let mode = self.configs.mode(id).clone();
        // An edit reaches the objects that it changes through their claims.
        let has_new_revisions = self.rollouts.follow(id, mode.active(), &mut self.states);
        let is_plain_edit = !has_new_revisions
            && old
                .zip(mode.active())
                .is_some_and(|(old, new)| old.is_written_like(new));
        if let Some(new) = mode.active().filter(|new| new.needs_health())
            && old.is_none_or(|old| !old.needs_health() || old.ready_when != new.ready_when)
        {
            self.relists.push(id.clone());
        }
        if matches!(mode, Mode::Gone(_)) || self.configs.slot(id).is_none() {
            self.states.discard(id);
        }
        let mut affected = if is_plain_edit {
            self.schedule.failing(id).cloned().collect()
        } else {
            self.keys_claimed_by(id)
        };
        self.desired.forget_troubles(id);
        if !mode.keeps_claims() {
            affected.clear();
            for (key, pair) in self.desired.drop_config(id) {
                self.follow_withdrawal(&key, &pair, Priority::Rollout);
            }
            self.schedule.forget_config(id);
        }
        for key in self.prune.unconfirm_config(id) {
            self.schedule.supersede(&key);
            if !self.desired.claims().on(&key).is_empty() {
                affected.push(key);
            }
        }
        self.enqueue_all(affected, Priority::Rollout);
        self.schedule.wake(&Waiting::Record(id.clone()), self.now);
        self.sweep(id, Priority::Rollout);
        let is_supervised = self
            .view()
            .revisions(id)
            .any(|config| config.needs_health() || !config.spec.waves().is_empty());
        self.supervision.follow(id, is_supervised);
    }
}

/// Revisions, waves and health.
impl Model {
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
            self.inventory.set_predecessor(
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

    fn follow_rollout(&mut self, id: &ConfigId) {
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

    /// The configs whose objects must be listed again, since their health has not been noted.
    pub fn take_relists(&mut self) -> Vec<ConfigId> {
        std::mem::take(&mut self.relists)
    }
}

/// Strays.
impl Model {
    pub fn request_review(&mut self) {
        self.prune.request_review(None);
    }

    /// Looks at the strays, where that is due.
    pub fn review(&mut self, surroundings: &Surroundings) -> Review {
        if self.prune.next_review().is_none_or(|time| self.now < time) {
            return Review::default();
        }
        let mut review = self.prune.review(view!(self), surroundings);
        for (id, spending, hold) in std::mem::take(&mut review.accounts) {
            let known = self.configs.slot(&id).map(|slot| slot.record());
            if known.is_some_and(|record| record.spending != spending || record.hold != hold)
                && let Some(record) = self.configs.edit_record(&id)
            {
                if record.hold != hold {
                    review.new_holds.push(id);
                }
                record.spending = spending;
                record.hold = hold;
            }
        }
        self.enqueue_all(std::mem::take(&mut review.released), Priority::Rollout);
        review
    }

    /// `owners` is none where the reads failed, or a watch stayed behind them.
    pub fn end_check(&mut self, id: &CheckId, owners: Option<&VolumeClaimOwners>) {
        self.prune.end_check(id, owners, self.now);
    }

    /// For a preview, which looks past grace periods and budgets: every stray that can go is released.
    pub fn release_all(&mut self, owners: &VolumeClaimOwners) {
        let released = self.prune.release_all(view!(self), owners);
        self.enqueue_all(released, Priority::Rollout);
    }
}
