//! Staged roll-outs: which revision of its config each subject gets.

pub mod states;
mod waves;

use std::collections::BTreeMap;
use std::sync::Arc;

use nsconfig_api::Subject;
use nsconfig_object::{ConfigId, Digest, Name, Pair};
use serde_json::{Value, json};
pub use states::{ConfigState, RolloutProgress, States};
pub use waves::{divide, wave_count};

use crate::config::Config;

/// On a config, with `<revision>-<wave>`.
pub const APPROVE_WAVE: &str = "nsconfig.io/approve-wave";

#[derive(Clone, Copy)]
pub enum Revision<'a> {
    Current,
    /// Its wave has not come, and it stays on the last completed revision.
    Earlier(&'a Arc<Config>),
    /// Its wave has not come, and no earlier revision can be rendered. What it has stays as it is.
    Frozen,
}

/// A roll-out that is under way.
struct Rollout {
    config: Arc<Config>,
    earlier: Option<Arc<Config>>,
    released: Vec<Option<Digest>>,
    /// The subjects that either revision selects, each with how many of its objects wait for its wave.
    members: BTreeMap<Name, u32>,
}

#[derive(Default)]
pub struct Rollouts(BTreeMap<ConfigId, Rollout>);

impl Rollouts {
    pub fn is_under_way(&self, id: &ConfigId) -> bool {
        self.0.contains_key(id)
    }

    pub fn earlier(&self, id: &ConfigId) -> Option<&Arc<Config>> {
        self.0.get(id)?.earlier.as_ref()
    }

    pub fn released(&self, id: &ConfigId) -> &[Option<Digest>] {
        self.0.get(id).map_or(&[], |rollout| &rollout.released)
    }

    pub fn members(&self, id: &ConfigId) -> impl Iterator<Item = (&Name, u32)> + use<'_> {
        let members = self
            .0
            .get(id)
            .into_iter()
            .flat_map(|rollout| &rollout.members);
        members.map(|(name, pending)| (name, *pending))
    }

    /// `subject` is asked only while a roll-out is under way.
    pub fn revision<'a>(
        &self,
        pair: &Pair,
        subject: impl FnOnce() -> Option<&'a Subject>,
    ) -> Revision<'_> {
        let Some(rollout) = self.0.get(&pair.config) else {
            return Revision::Current;
        };
        let subject = subject();
        let is_released =
            waves::wave_of(&rollout.config, &rollout.released, &pair.subject, subject).is_some();
        // What was made for a subject that has been deleted goes under any revision.
        let is_deleted = subject.is_none()
            && !pair.is_aggregate()
            && rollout.config.bundle_namespace().is_none();
        match &rollout.earlier {
            _ if is_released => Revision::Current,
            Some(earlier) => Revision::Earlier(earlier),
            None if is_deleted => Revision::Current,
            None => Revision::Frozen,
        }
    }

    /// `pending` is none for a subject that neither revision selects.
    pub(crate) fn note_member(&mut self, pair: &Pair, pending: Option<u32>) {
        if let Some(rollout) = self.0.get_mut(&pair.config) {
            match pending {
                Some(pending) => rollout.members.insert(pair.subject.clone(), pending),
                None => rollout.members.remove(&pair.subject),
            };
        }
    }

    /// Follows a change of the config or of its state. Returns whether any subject may get another revision.
    pub(crate) fn follow(
        &mut self,
        id: &ConfigId,
        config: Option<&Arc<Config>>,
        states: &mut States,
    ) -> bool {
        let old = self.0.remove(id);
        let Some(config) = config.filter(|_| states.are_honoured()) else {
            return old.is_some();
        };
        let completed = states.get(id).and_then(|state| state.completed);
        if config.spec.waves().is_empty() || completed == Some(config.revision) {
            complete(config, states);
            return old.is_some();
        }
        let completed = completed.and_then(|revision| states.revision(id, revision));
        let completed = completed.and_then(|text| serde_json::from_str::<Value>(&text).ok());
        let identity = identity(config);
        states.change(id, |state| {
            state
                .progress
                .take_if(|progress| progress.rollout != identity);
        });
        let decided = states.get(id).and_then(|state| state.progress.as_ref());
        let both = decided.zip(
            states
                .saved(id)
                .and_then(|saved| saved.progress.as_ref())
                .filter(|saved| saved.rollout == identity),
        );
        let pairs = both
            .into_iter()
            .flat_map(|(decided, saved)| decided.released.iter().zip(&saved.released));
        let released = Vec::from_iter(
            pairs
                .take_while(|(decided, saved)| decided == saved)
                .map(|(cutoff, _)| *cutoff),
        );
        let (rollout, has_changed) = match old {
            Some(old)
                if Arc::ptr_eq(&old.config, config)
                    && old.earlier.is_some() == completed.is_some() =>
            {
                let has_changed = old.released != released;
                (Rollout { released, ..old }, has_changed)
            }
            old => {
                let earlier = completed.and_then(|spec| compile_earlier(config, spec));
                let has_changed = old.as_ref().is_none_or(|old| {
                    old.released != released || old.earlier.is_some() != earlier.is_some()
                });
                let members = old.map(|old| old.members).unwrap_or_default();
                (
                    Rollout {
                        config: config.clone(),
                        earlier,
                        released,
                        members,
                    },
                    has_changed,
                )
            }
        };
        self.0.insert(id.clone(), rollout);
        has_changed
    }
}

/// Makes the config's revision the last completed one.
pub(crate) fn complete(config: &Config, states: &mut States) {
    states.add_revision(&config.id, config.revision, &config.staged_spec);
    states.change(&config.id, |state| {
        *state = ConfigState {
            completed: Some(config.revision),
            progress: None,
        }
    });
}

/// Another revision, or another division into waves, starts again from the first wave.
pub(crate) fn identity(config: &Config) -> Digest {
    Digest::of(&(config.revision, config.division))
}

/// None where it cannot stand in for the present one: it must not gain that one's rights, and is
/// matched against that one's subjects.
fn compile_earlier(config: &Config, spec: Value) -> Option<Arc<Config>> {
    let metadata =
        json!({"name": config.id.name(), "uid": config.uid, "creationTimestamp": config.created});
    let earlier = Config::compile(
        config.id.kind(),
        &json!({"metadata": metadata, "spec": spec}),
    )
    .ok()?;
    let fits = earlier.spec.service_account_ref == config.spec.service_account_ref
        && earlier.subjects == config.subjects
        && (config.needs_identities() || !earlier.needs_identities());
    fits.then(|| Arc::new(earlier))
}
