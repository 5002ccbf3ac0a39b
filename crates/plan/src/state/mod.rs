//! What must be remembered of each config beyond its record: its last completed revision, how far its
//! roll-out has come, and what was made once. A spec may hold secret text, so this is kept in a Secret.

mod once;
mod predecessor;
mod stored;

use std::collections::BTreeMap;
use std::time::Duration;

pub use once::MadeOnce;
pub use predecessor::Predecessor;
pub use stored::{Progress, STATE_LABEL, StoredState};

use crate::{ConfigId, Problem, Reason, Time, backoff};

/// Many objects that are made once are noted together. Until then, a crash forgets them.
const PAUSE_PER_TOKEN: Duration = Duration::from_millis(2);
const LONGEST_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A failure that may pass by itself is told only once it has come this often.
const QUIET_FAILURES: u32 = 2;

#[derive(Default)]
enum Loading {
    /// A preview looks past waves, and takes nothing as made.
    #[default]
    Unwanted,
    Awaited,
    Failed(Problem),
    Done,
}

#[derive(Default)]
pub struct State {
    /// The staged part of the spec, as JSON.
    pub completed: Option<Box<str>>,
    pub progress: Option<Progress>,
    pub once: MadeOnce,
}

#[derive(Default)]
struct Slot {
    state: State,
    /// The progress that is stored. No wave is released before that.
    saved_progress: Option<Progress>,
    is_stored: bool,
    is_dirty: bool,
    is_writing: bool,
    is_doomed: bool,
    next_write: Time,
    failure: Option<(Problem, u32)>,
}

#[derive(Default)]
pub struct States {
    loading: Loading,
    slots: BTreeMap<ConfigId, Slot>,
}

impl States {
    pub fn is_wanted(&self) -> bool {
        !matches!(self.loading, Loading::Unwanted)
    }

    /// Whether their list has ended, well or badly.
    pub fn is_answered(&self) -> bool {
        !matches!(self.loading, Loading::Awaited)
    }

    pub fn is_loaded(&self) -> bool {
        matches!(self.loading, Loading::Done)
    }

    pub fn get(&self, id: &ConfigId) -> Option<&State> {
        self.slots.get(id).map(|slot| &slot.state)
    }

    pub fn saved_progress(&self, id: &ConfigId) -> Option<&Progress> {
        self.slots.get(id)?.saved_progress.as_ref()
    }

    pub fn is_saved(&self, id: &ConfigId) -> bool {
        self.slots
            .get(id)
            .is_none_or(|slot| !slot.is_dirty && !slot.is_writing)
    }

    pub fn is_writing(&self) -> bool {
        self.slots.values().any(|slot| slot.is_writing)
    }

    /// Why the config's state cannot be read or saved.
    pub fn problem(&self, id: &ConfigId) -> Option<Problem> {
        let (problem, deed) = match (
            &self.loading,
            self.slots.get(id).and_then(|slot| slot.failure.as_ref()),
        ) {
            (Loading::Failed(problem), _) => (problem, "read"),
            (_, Some((problem, count)))
                if problem.reason != Reason::Unavailable || *count > QUIET_FAILURES =>
            {
                (problem, "save")
            }
            _ => return None,
        };
        let message = format!(
            "cannot {deed} the Secret that holds the config's revisions and what it made once: {problem}"
        );
        Some(Problem::new(problem.reason, message))
    }

    pub(crate) fn expect(&mut self) {
        self.loading = Loading::Awaited;
    }

    /// Takes in what was made once, and still looks past waves.
    pub(crate) fn recall(&mut self, stored: Vec<StoredState>) {
        self.load(Ok(stored));
        self.loading = Loading::Unwanted;
    }

    pub(crate) fn load(&mut self, result: Result<Vec<StoredState>, Problem>) {
        match result {
            Err(problem) => self.loading = Loading::Failed(problem),
            Ok(all) => {
                self.loading = Loading::Done;
                for stored in all {
                    let slot = self.slots.entry(stored.config).or_default();
                    slot.state.completed = stored.completed;
                    slot.state.progress = stored.progress.clone();
                    slot.state.once.load(stored.once);
                    slot.saved_progress = stored.progress;
                    slot.is_stored = true;
                }
            }
        }
    }

    /// `change` returns whether what is to be stored has changed.
    pub(crate) fn change(&mut self, id: &ConfigId, change: impl FnOnce(&mut State) -> bool) {
        let slot = self.slots.entry(id.clone()).or_default();
        slot.is_dirty |= change(&mut slot.state) || std::mem::take(&mut slot.is_doomed);
    }

    pub(crate) fn hasten(&mut self) {
        for slot in self
            .slots
            .values_mut()
            .filter(|slot| slot.failure.is_none())
        {
            slot.next_write = Time::default();
        }
    }

    /// The config is gone for good.
    pub(crate) fn discard(&mut self, id: &ConfigId) {
        match self.slots.get_mut(id) {
            Some(slot) if slot.is_stored || slot.is_writing => {
                slot.state = State::default();
                slot.saved_progress = None;
                slot.is_doomed = true;
                slot.is_dirty = true;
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
        for (id, slot) in self
            .slots
            .iter_mut()
            .filter(|_| matches!(self.loading, Loading::Done))
        {
            if slot.is_dirty
                && !slot.is_writing
                && slot.next_write <= now
                && (slot.is_stored || slot.is_doomed || is_needed(id))
            {
                slot.is_dirty = false;
                slot.is_writing = true;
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
        result: Result<Option<Progress>, Problem>,
        now: Time,
    ) {
        let Some(slot) = self.slots.get_mut(id) else {
            return;
        };
        slot.is_writing = false;
        let failures = slot.failure.take().map_or(1, |(_, count)| count + 1);
        match result {
            Ok(_) if slot.is_doomed && !slot.is_dirty => drop(self.slots.remove(id)),
            Ok(progress) => {
                slot.saved_progress = progress;
                slot.is_stored = true;
                let pause = PAUSE_PER_TOKEN * slot.state.once.tokens().len() as u32;
                slot.next_write = now + pause.min(LONGEST_INTERVAL);
            }
            Err(problem) => {
                slot.is_dirty = true;
                slot.next_write = now + backoff(failures, LONGEST_PAUSE);
                slot.failure = Some((problem, failures));
            }
        }
    }
}
