//! What earlier releases stored in the operator's namespace, and is in another form now.
//!
//! Release 0.2 kept one Secret for each config, with its whole last revision and a token for each
//! object that was made once, and one Secret with a history of marks.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_api::DeletionPolicy;
use nsconfig_object::{ConfigId, Digest, Name, ObjectKey, Observed, Reason, ShortLived, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Binding, Config, Pattern};
use crate::configs::Record;
use crate::rollout::{Ending, History, ReleasedWave, Revision};
use crate::settings::Settings;
use crate::store::{Address, Shelf, signed};

/// A record's outline of release 0.1: a guess for each template. What it leaves out proves nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FormerOutline(Vec<(Guess, Option<DeletionPolicy>)>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Guess {
    kinds: Vec<String>,
    names: Vec<Pattern>,
}

impl FormerOutline {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For each template: whether it points at the object, and its policy.
    pub fn policies(&self, key: &ObjectKey, subject: &str) -> Vec<(bool, Option<DeletionPolicy>)> {
        let is_name =
            |name: &Pattern| !name.is_anything() && name.matches(&key.name, Binding::of(subject));
        let points_at = |guess: &Guess| {
            guess.kinds.iter().any(|kind| kind == key.kind.name())
                && guess.names.iter().any(is_name)
        };
        Vec::from_iter(
            self.0
                .iter()
                .map(|(guess, policy)| (points_at(guess), *policy)),
        )
    }
}

/// A config's Secret of release 0.2.
#[derive(Deserialize)]
pub struct FormerState {
    pub config: ConfigId,
    /// The staged part of the spec, as JSON.
    completed: Option<String>,
    progress: Option<FormerProgress>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FormerProgress {
    /// The identity of the revision under way.
    rollout: Digest,
    /// The cutoff of each released wave.
    released: Vec<Option<Digest>>,
    well_since: Option<i64>,
    /// The failures that the released subjects had before.
    known_failures: BTreeSet<Digest>,
}

impl FormerState {
    /// `add_spec` stores the text of a spec, and returns its name.
    pub fn history(self, add_spec: impl FnOnce(&str) -> Digest, now: Time) -> History {
        let now = now.unix_seconds();
        let completed = self.completed.and_then(|text| {
            Some(Revision {
                content: Config::content_of(&serde_json::from_str(&text).ok()?),
                spec: Some(add_spec(&text)),
                end: Some((Ending::Completed, now)),
                ..Revision::default()
            })
        });
        let wave = |cutoff| ReleasedWave {
            cutoff,
            released_at: now,
            ..ReleasedWave::default()
        };
        let under_way = self.progress.map(|progress| Revision {
            identity: progress.rollout,
            waves: progress.released.into_iter().map(wave).collect(),
            proven_since: progress.well_since,
            lacks_members: true,
            ..Revision::default()
        });
        let numbered = |(revision, number)| Revision {
            number,
            began_at: now,
            ..revision
        };
        History::of_revisions(
            completed
                .into_iter()
                .chain(under_way)
                .zip(1..)
                .map(numbered)
                .collect(),
        )
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct MarkHistory {
    /// By a digest of the object's kind, namespace and name.
    short_lived: BTreeMap<Digest, ShortLived>,
    /// Objects that are to stay, by a digest of the UID.
    kept: BTreeMap<Digest, u32>,
}

/// What is still to be moved into the inventory, object by object as they are seen.
#[derive(Default)]
pub struct Former {
    history: MarkHistory,
    made_once: BTreeMap<ConfigId, BTreeSet<Digest>>,
    known_failures: BTreeMap<ConfigId, BTreeSet<Digest>>,
}

impl Former {
    /// Takes in a Secret of release 0.2, and returns it where it is a config's.
    pub fn take_up(&mut self, secret: &Value, settings: &Settings) -> Option<FormerState> {
        let (name, keyring) = (secret["metadata"]["name"].as_str()?, &settings.keyring);
        if name == format!("mark-history-{}", Digest::of(&settings.config_selector)) {
            self.history = signed::read(secret, "mark-history.json", keyring)?;
            return None;
        }
        let text = signed::decoded(secret, "state.json")?;
        let mut state: FormerState = serde_json::from_slice(&text).ok()?;
        (name == Self::address(&state.config).name).then_some(())?;
        // What was made once can only keep an object from being made again, so it needs no signature.
        let signature = signed::decoded(secret, "signature")?;
        if !keyring.verify(&text, str::from_utf8(&signature).ok()?) {
            (state.completed, state.progress) = (None, None);
        }
        let tokens = signed::decoded(secret, "once").unwrap_or_default();
        let tokens = tokens.chunks(8).map(Digest::from_hash).collect();
        self.made_once.insert(state.config.clone(), tokens);
        if let Some(progress) = &mut state.progress {
            self.known_failures.insert(
                state.config.clone(),
                std::mem::take(&mut progress.known_failures),
            );
        }
        Some(state)
    }

    pub fn address(id: &ConfigId) -> Address {
        Shelf::States.address(Record::name_for(id))
    }

    /// Those whose Secret is still stored.
    pub fn configs(&self) -> impl Iterator<Item = &ConfigId> {
        self.made_once.keys()
    }

    pub fn forget(&mut self, id: &ConfigId) {
        self.made_once.remove(id);
        self.known_failures.remove(id);
    }

    /// Whether the subject failed so before its wave was released.
    pub fn knew_failure(
        &self,
        id: &ConfigId,
        subject: &Name,
        key: Option<&ObjectKey>,
        reason: Reason,
    ) -> bool {
        let known = self.known_failures.get(id);
        known.is_some_and(|known| {
            known.contains(&Digest::of(&(
                subject,
                key.map(ToString::to_string),
                reason.to_string(),
            )))
        })
    }

    pub fn was_made(
        &self,
        id: &ConfigId,
        subject_uid: &str,
        key: &ObjectKey,
        content: Digest,
    ) -> bool {
        let tokens = self.made_once.get(id);
        tokens.is_some_and(|tokens| {
            tokens.contains(&Digest::of(&(subject_uid, key.to_string(), content)))
        })
    }

    pub fn short_lived(&self, key: &ObjectKey) -> Option<ShortLived> {
        let any = Some(&self.history.short_lived).filter(|all| !all.is_empty())?;
        any.get(&key.digest()).copied()
    }

    /// Whether the object was to stay, and has a mark of that release still.
    pub fn is_kept(&self, observed: &Observed) -> bool {
        self.history.kept.contains_key(&observed.uid)
            && observed.marks().any(|mark| mark.serial.is_former())
    }
}
