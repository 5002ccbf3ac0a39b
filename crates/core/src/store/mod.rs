//! What must be remembered of each config beyond its record: its last completed revision, how far its
//! roll-out has come, and what was made once. A spec may hold secret text, so this is kept in a Secret.

mod mark_history;
mod once;
mod predecessor;
mod saving;
mod signed;
mod stored;

use std::collections::BTreeMap;
use std::time::Duration;

use mark_history::MarkHistory;
use nsconfig_object::{ConfigId, Predecessor, Problem, Time};
use once::MadeOnce;
pub use predecessor::{predecessor_name, predecessor_secret, read_predecessor};
use saving::Saving;
use serde_json::Value;
pub use stored::{RolloutProgress, STATE_LABEL, StoredState};

use crate::settings::Settings;

/// Many objects that are made once are noted together. Until then, a crash forgets them.
const PAUSE_PER_TOKEN: Duration = Duration::from_millis(2);
const LONGEST_INTERVAL: Duration = Duration::from_millis(250);
/// The marks' history is written whole, so the longer it is, the more seldom.
const PAUSE_PER_ENTRY: Duration = Duration::from_millis(1);

/// All that the Secrets with [`STATE_LABEL`] hold.
#[derive(Default)]
pub struct StoredStates {
    pub(crate) of_configs: Vec<StoredState>,
    pub(crate) predecessors: Vec<Predecessor>,
    pub(crate) mark_history: MarkHistory,
}

impl StoredStates {
    pub fn read(secrets: &[Value], settings: &Settings) -> Self {
        let (keyring, all) = (&settings.keyring, || secrets.iter());
        let history = all().find_map(|secret| MarkHistory::read(secret, settings));
        Self {
            of_configs: Vec::from_iter(all().filter_map(|it| StoredState::read(it, keyring))),
            predecessors: Vec::from_iter(all().filter_map(|it| read_predecessor(it, keyring))),
            mark_history: history.unwrap_or_default(),
        }
    }
}

#[derive(Default)]
enum Loading {
    /// A preview looks past waves, and takes nothing as made.
    #[default]
    Unwanted,
    Awaited,
    Done,
}

#[derive(Default)]
pub struct ConfigState {
    /// The staged part of the spec, as JSON.
    pub completed: Option<Box<str>>,
    pub progress: Option<RolloutProgress>,
    pub once: MadeOnce,
}

#[derive(Default)]
struct Slot {
    state: ConfigState,
    /// The progress that is stored. No wave is released before that.
    saved_progress: Option<RolloutProgress>,
    is_stored: bool,
    is_doomed: bool,
    saving: Saving,
}

#[derive(Default)]
pub struct States {
    loading: Loading,
    slots: BTreeMap<ConfigId, Slot>,
    mark_history: MarkHistory,
    history_saving: Saving,
}

impl States {
    pub fn is_wanted(&self) -> bool {
        !matches!(self.loading, Loading::Unwanted)
    }

    pub fn is_loaded(&self) -> bool {
        matches!(self.loading, Loading::Done)
    }

    pub fn get(&self, id: &ConfigId) -> Option<&ConfigState> {
        self.slots.get(id).map(|slot| &slot.state)
    }

    pub fn saved_progress(&self, id: &ConfigId) -> Option<&RolloutProgress> {
        self.slots.get(id)?.saved_progress.as_ref()
    }

    pub fn is_saved(&self, id: &ConfigId) -> bool {
        self.slots
            .get(id)
            .is_none_or(|slot| !slot.saving.is_dirty() && !slot.saving.is_writing())
    }

    pub fn is_writing(&self) -> bool {
        self.history_saving.is_writing() || self.slots.values().any(|it| it.saving.is_writing())
    }

    /// Why the config's state cannot be saved.
    pub fn problem(&self, id: &ConfigId) -> Option<Problem> {
        let problem = self.slots.get(id)?.saving.problem()?;
        let message = format!(
            "cannot save the Secret that holds the config's revisions and what it made once: {problem}"
        );
        Some(Problem::new(problem.reason, message))
    }

    pub(crate) fn expect(&mut self) {
        self.loading = Loading::Awaited;
    }

    /// Takes in what was made once, and still looks past waves.
    pub(crate) fn recall(&mut self, stored: StoredStates) {
        self.load(stored);
        self.loading = Loading::Unwanted;
    }

    pub(crate) fn load(&mut self, stored: StoredStates) {
        self.loading = Loading::Done;
        self.mark_history.load(stored.mark_history);
        for stored in stored.of_configs {
            let slot = self.slots.entry(stored.config).or_default();
            slot.state.completed = stored.completed;
            slot.state.progress = stored.progress.clone();
            slot.state.once.load(stored.once);
            slot.saved_progress = stored.progress;
            slot.is_stored = true;
        }
    }

    /// `change` returns whether what is to be stored has changed.
    pub(crate) fn change(&mut self, id: &ConfigId, change: impl FnOnce(&mut ConfigState) -> bool) {
        let slot = self.slots.entry(id.clone()).or_default();
        let was_doomed = std::mem::take(&mut slot.is_doomed);
        let has_changed = change(&mut slot.state) || was_doomed;
        slot.saving.note_change(has_changed);
    }

    pub(crate) fn hasten(&mut self) {
        self.history_saving.hasten();
        self.slots.values_mut().for_each(|it| it.saving.hasten());
    }

    /// The config is gone for good.
    pub(crate) fn discard(&mut self, id: &ConfigId) {
        match self.slots.get_mut(id) {
            Some(slot) if slot.is_stored || slot.saving.is_writing() => {
                slot.state = ConfigState::default();
                slot.saved_progress = None;
                slot.is_doomed = true;
                slot.saving.note_change(true);
            }
            _ => drop(self.slots.remove(id)),
        }
    }

    /// What to store, or none to delete. Each must end in [`Self::finish_write`].
    pub(crate) fn take_writes(
        &mut self,
        is_needed: impl Fn(&ConfigId) -> bool,
        now: Time,
    ) -> Vec<(ConfigId, Option<StoredState>)> {
        let mut writes = Vec::new();
        let is_loaded = self.is_loaded();
        for (id, slot) in self.slots.iter_mut().filter(|_| is_loaded) {
            if (slot.is_stored || slot.is_doomed || is_needed(id)) && slot.saving.begin(now) {
                let stored = (!slot.is_doomed).then(|| StoredState {
                    config: id.clone(),
                    completed: slot.state.completed.clone(),
                    progress: slot.state.progress.clone(),
                    once: slot.state.once.tokens().collect(),
                });
                writes.push((id.clone(), stored));
            }
        }
        writes
    }

    /// Takes the progress that is stored now.
    pub(crate) fn finish_write(
        &mut self,
        id: &ConfigId,
        result: Result<Option<RolloutProgress>, Problem>,
        now: Time,
    ) {
        let Some(slot) = self.slots.get_mut(id) else {
            return;
        };
        let pause = PAUSE_PER_TOKEN * slot.state.once.tokens().len() as u32;
        let failure = result.as_ref().err().cloned();
        slot.saving
            .finish(failure, pause.min(LONGEST_INTERVAL), now);
        match result {
            Ok(_) if slot.is_doomed && !slot.saving.is_dirty() => drop(self.slots.remove(id)),
            Ok(progress) => {
                slot.saved_progress = progress;
                slot.is_stored = true;
            }
            Err(_) => {}
        }
    }
}

/// The marks' history.
impl States {
    pub fn mark_history(&self) -> &MarkHistory {
        &self.mark_history
    }

    /// `change` returns whether it has changed anything.
    pub(crate) fn change_history(&mut self, change: impl FnOnce(&mut MarkHistory) -> bool) {
        self.history_saving
            .note_change(change(&mut self.mark_history));
    }

    /// What to store. That must end in [`Self::finish_history_write`].
    pub(crate) fn take_history_write(&mut self, now: Time) -> Option<&MarkHistory> {
        (self.is_loaded() && self.history_saving.begin(now)).then_some(&self.mark_history)
    }

    pub(crate) fn finish_history_write(&mut self, failure: Option<Problem>, now: Time) {
        let pause = PAUSE_PER_ENTRY * self.mark_history.len() as u32;
        self.history_saving
            .finish(failure, pause.max(LONGEST_INTERVAL), now);
    }
}

#[cfg(test)]
mod tests {
    use nsconfig_api::ConfigKind;

    use super::*;

    #[test]
    fn a_config_that_returns_before_its_state_is_deleted_has_it_stored() {
        let id = ConfigId::new(ConfigKind::Namespace, "a");
        let complete = |state: &mut ConfigState| state.completed.replace("{}".into()).is_none();
        let mut states = States::default();
        states.load(StoredStates::default());
        states.change(&id, complete);
        states.take_writes(|_| true, Time::default());
        states.discard(&id);
        states.change(&id, complete);
        states.finish_write(&id, Ok(None), Time::default());
        let writes = states.take_writes(|_| true, Time::default());
        assert!(matches!(writes[..], [(_, Some(_))]));
    }
}
