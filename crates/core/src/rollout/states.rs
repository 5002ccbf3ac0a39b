//! How each config's [`History`] and the specs of its revisions are stored.
//!
//! A spec may hold secret text, so both are Secrets. A spec is written once, in parts, and
//! the state that names it only after them.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_api::RolloutStatus;
use nsconfig_object::{ConfigId, Digest, Keyring};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::history::{History, Place};
use super::request::{APPROVE_WAVE, UserRequest};
use crate::configs::Record;
use crate::store::{Address, Shelf, Wanted, signed};

const STATE_KEY: &str = "state.json.deflate";
const REVISION_KEY: &str = "revision.json.deflate";
/// A Secret holds 1 MiB, and a config can be larger.
const PART_BYTES: usize = 700 << 10;

#[derive(Serialize, Deserialize)]
struct RevisionPart {
    config: ConfigId,
    revision: Digest,
    index: usize,
    count: usize,
    text: String,
}

#[derive(Default)]
struct StoredRollouts {
    state: History,
    /// No wave is released before it is stored.
    saved: Option<History>,

    /// By revision and index.
    parts: BTreeMap<(Digest, usize), RevisionPart>,
}

#[derive(Default)]
pub struct States {
    configs: BTreeMap<ConfigId, StoredRollouts>,
    owners: BTreeMap<Address, ConfigId>,
    touched: BTreeSet<Address>,
    /// A preview looks past waves.
    are_honoured: bool,
}

pub fn state_address(id: &ConfigId) -> Address {
    Shelf::States.address(format!("state-{}", Record::name_for(id)))
}

impl RevisionPart {
    fn address(&self) -> Address {
        let config = Digest::of(&self.config);
        Shelf::States.address(format!(
            "revision-{config}-{}-{}",
            self.revision, self.index
        ))
    }
}

/// Reading.
impl States {
    pub fn are_honoured(&self) -> bool {
        self.are_honoured
    }

    pub fn get(&self, id: &ConfigId) -> Option<&History> {
        self.configs.get(id).map(|stored| &stored.state)
    }

    pub fn histories(&self) -> impl Iterator<Item = (&ConfigId, &History)> {
        self.configs.iter().map(|(id, stored)| (id, &stored.state))
    }

    pub fn saved(&self, id: &ConfigId) -> Option<&History> {
        self.configs.get(id)?.saved.as_ref()
    }

    /// The cutoffs of the waves under way whose release is stored.
    pub(super) fn released(&self, id: &ConfigId) -> Vec<Option<Digest>> {
        let [decided, saved] = [self.get(id), self.saved(id)].map(|history| history?.under_way());
        let both = decided.zip(saved).filter(|(decided, saved)| {
            (decided.number, decided.identity) == (saved.number, saved.identity)
        });
        let waves = both
            .into_iter()
            .flat_map(|(decided, saved)| decided.waves.iter().zip(&saved.waves));
        waves
            .take_while(|(decided, saved)| decided.cutoff == saved.cutoff)
            .map(|(wave, _)| wave.cutoff)
            .collect()
    }

    /// Whether the Secret holds a config's history as it was at a point that ours has left behind.
    pub fn is_past(&self, secret: &Value, keyring: &Keyring) -> bool {
        let state = signed::read::<(ConfigId, History)>(secret, STATE_KEY, keyring);
        state.is_some_and(|(id, theirs)| self.saved(&id).is_some_and(|ours| ours.is_past(&theirs)))
    }

    /// Whether the request has been carried out.
    pub fn has_answered(&self, id: &ConfigId, request: &UserRequest) -> bool {
        self.get(id).is_some_and(|history| {
            history.answered.get(&request.wish.annotation()) == Some(&request.digest)
        })
    }

    /// A revision's spec, as JSON. None while a part is missing.
    pub fn spec(&self, id: &ConfigId, revision: Digest) -> Option<String> {
        let parts = &self.configs.get(id)?.parts;
        let count = parts.get(&(revision, 0))?.count;
        (0..count)
            .map(|index| Some(parts.get(&(revision, index))?.text.as_str()))
            .collect()
    }

    pub fn owner(&self, address: &Address) -> Option<&ConfigId> {
        self.owners.get(address)
    }

    pub fn addresses(&self, id: &ConfigId) -> impl Iterator<Item = Address> + use<'_> {
        let parts = self
            .configs
            .get(id)
            .into_iter()
            .flat_map(|it| it.parts.values());
        parts.map(RevisionPart::address).chain([state_address(id)])
    }

    /// What the document at this address is to hold. `has` tells those that are stored.
    pub fn document(
        &self,
        address: &Address,
        has: impl Fn(&Address) -> bool,
        keyring: &Keyring,
    ) -> Wanted {
        let Some((id, stored)) = self
            .owner(address)
            .and_then(|id| self.configs.get_key_value(id))
        else {
            return Wanted::Nothing;
        };
        let mut parts = stored.parts.values();
        if *address != state_address(id) {
            let part = parts.find(|part| part.address() == *address);
            return part.map_or(Wanted::Nothing, |part| {
                Wanted::Object(signed::secret(address, REVISION_KEY, part, keyring))
            });
        }
        let is_named = |part: &RevisionPart| stored.state.specs().any(|spec| spec == part.revision);
        if parts.any(|part| is_named(part) && !has(&part.address())) {
            return Wanted::Later;
        }
        Wanted::Object(signed::secret(
            address,
            STATE_KEY,
            &(id, &stored.state),
            keyring,
        ))
    }
}

/// Changing.
impl States {
    pub fn honour(&mut self) {
        self.are_honoured = true;
    }

    pub fn take_touched(&mut self) -> BTreeSet<Address> {
        std::mem::take(&mut self.touched)
    }

    fn touch(&mut self, id: &ConfigId, address: Address) {
        self.owners.insert(address.clone(), id.clone());
        self.touched.insert(address);
    }

    pub(crate) fn change<T>(&mut self, id: &ConfigId, change: impl FnOnce(&mut History) -> T) -> T {
        let state = &mut self.configs.entry(id.clone()).or_default().state;
        let before = state.clone();
        let result = change(state);
        if *state != before {
            self.save(id);
        }
        result
    }

    /// For a history that is stored in an earlier form, so that its released waves stay released.
    pub(crate) fn take_stored(&mut self, id: &ConfigId, history: History) {
        self.change(id, |state| *state = history.clone());
        self.configs.entry(id.clone()).or_default().saved = Some(history);
    }

    pub(super) fn save(&mut self, id: &ConfigId) {
        self.touch(id, state_address(id));
    }

    /// It is stored with the next save.
    pub(super) fn place_unsaved(&mut self, id: &ConfigId, subject: Digest, place: Place) {
        self.configs
            .entry(id.clone())
            .or_default()
            .state
            .places
            .insert(subject, place);
    }

    /// `present` are all requests that are on the config. Other retries are forgotten.
    pub(crate) fn note_answer(
        &mut self,
        id: &ConfigId,
        request: &UserRequest,
        present: &[UserRequest],
    ) {
        let present = BTreeSet::from_iter(present.iter().map(|it| it.wish.annotation()));
        self.change(id, |history| {
            history
                .answered
                .retain(|name, _| name == APPROVE_WAVE || present.contains(name));
            history
                .answered
                .insert(request.wish.annotation(), request.digest)
        });
    }

    /// Keeps the text of a spec for as long as a history names it, and returns that name.
    pub(crate) fn add_spec(&mut self, id: &ConfigId, mut text: &str) -> Digest {
        let revision = Digest::of(&text);
        let mut texts = Vec::new();
        while !text.is_empty() {
            let (part, rest) = text.split_at(text.floor_char_boundary(PART_BYTES));
            texts.push(part);
            text = rest;
        }
        for (index, text) in texts.iter().enumerate() {
            let parts = &mut self.configs.entry(id.clone()).or_default().parts;
            if let std::collections::btree_map::Entry::Vacant(place) =
                parts.entry((revision, index))
            {
                let part = RevisionPart {
                    config: id.clone(),
                    revision,
                    index,
                    count: texts.len(),
                    text: (*text).to_owned(),
                };
                let address = place.insert(part).address();
                self.touch(id, address);
            }
        }
        revision
    }

    /// Takes a Secret as it is stored, and returns its config where it is one of ours. A state
    /// that someone else wrote replaces ours, as after a restore.
    pub fn observe(
        &mut self,
        address: &Address,
        secret: &Value,
        is_foreign: bool,
        keyring: &Keyring,
    ) -> Option<ConfigId> {
        let id = if let Some(part) = signed::read::<RevisionPart>(secret, REVISION_KEY, keyring) {
            let id = (part.address() == *address).then(|| part.config.clone())?;
            let parts = &mut self.configs.entry(id.clone()).or_default().parts;
            parts.insert((part.revision, part.index), part);
            id
        } else {
            let state = signed::read::<(ConfigId, History)>(secret, STATE_KEY, keyring);
            let (id, state) = state.filter(|(id, _)| state_address(id) == *address)?;
            let stored = self.configs.entry(id.clone()).or_default();
            if is_foreign {
                // The config that we know may be later than a restored history, and must not be answered twice.
                let answered = std::mem::take(&mut stored.state.answered);
                stored.state = state.clone();
                stored.state.answered.extend(answered);
            } else {
                let is_named = |revision: Digest| {
                    state
                        .specs()
                        .chain(stored.state.specs())
                        .any(|spec| spec == revision)
                };
                let spent = stored
                    .parts
                    .extract_if(.., |(revision, _), _| !is_named(*revision));
                self.touched.extend(spent.map(|(_, part)| part.address()));
            }
            stored.saved = Some(state);
            id
        };
        self.owners.insert(address.clone(), id.clone());
        Some(id)
    }

    /// The document is not stored, and not wanted.
    pub fn forget_address(&mut self, address: &Address) {
        self.owners.remove(address);
    }

    /// Forgets the revisions of a history that the status has left behind, since its subjects would be taken back to them.
    pub(crate) fn forget_if_behind(&mut self, id: &ConfigId, status: &RolloutStatus) -> bool {
        let is_behind = self.get(id).is_some_and(|it| it.is_behind(status));
        if is_behind {
            self.change(id, |history| {
                history.revisions.clear();
                history.places.clear();
            });
            self.configs.entry(id.clone()).or_default().saved = None;
        }
        is_behind
    }

    pub(crate) fn note_departure(&mut self, id: &ConfigId) {
        if self.get(id).is_some() {
            self.change(id, |history| history.is_departed = true);
        }
    }

    /// The config is gone, and nothing is left of it.
    pub fn discard(&mut self, id: &ConfigId) {
        if self.configs.contains_key(id) {
            self.touched.extend(Vec::from_iter(self.addresses(id)));
            self.configs.remove(id);
        }
    }
}
