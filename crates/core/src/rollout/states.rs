//! What is stored of each config's roll-outs: its last completed revision, and how far the next has come.
//!
//! A spec may hold secret text, so both are Secrets. A revision is written once, in parts, and
//! the state that names it only after them.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_object::{ConfigId, Digest, Keyring};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::configs::Record;
use crate::store::{Address, Shelf, Wanted, signed};

const STATE_KEY: &str = "state.json.deflate";
const REVISION_KEY: &str = "revision.json.deflate";
/// A Secret holds 1 MiB, and a config can be larger.
const PART_BYTES: usize = 700 << 10;

/// How far a roll-out has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutProgress {
    /// Of the revision, and of the rules that divide subjects into waves.
    pub rollout: Digest,
    /// One for each released wave: of a wave with a size, the last place in the order of subjects that it takes.
    pub released: Vec<Option<Digest>>,
    /// The Unix time since which the latest released wave has been well.
    pub well_since: Option<i64>,
    /// The failures that the released subjects had before.
    pub known_failures: BTreeSet<Digest>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ConfigState {
    /// Names a revision.
    pub completed: Option<Digest>,
    pub progress: Option<RolloutProgress>,
}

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
    state: ConfigState,
    /// No wave is released before it is stored.
    saved: Option<ConfigState>,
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

    pub fn get(&self, id: &ConfigId) -> Option<&ConfigState> {
        self.configs.get(id).map(|stored| &stored.state)
    }

    pub fn saved(&self, id: &ConfigId) -> Option<&ConfigState> {
        self.configs.get(id)?.saved.as_ref()
    }

    /// The staged part of its spec, as JSON. None while a part is missing.
    pub fn revision(&self, id: &ConfigId, revision: Digest) -> Option<String> {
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
        if parts.any(|part| Some(part.revision) == stored.state.completed && !has(&part.address()))
        {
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

    pub fn change(&mut self, id: &ConfigId, change: impl FnOnce(&mut ConfigState)) {
        let state = &mut self.configs.entry(id.clone()).or_default().state;
        let before = state.clone();
        change(state);
        if *state != before {
            self.touch(id, state_address(id));
        }
    }

    /// For a state that is stored in an earlier form, so that its released waves stay released.
    pub fn take_stored(&mut self, id: &ConfigId, stored: ConfigState) {
        self.change(id, |state| *state = stored.clone());
        self.configs.entry(id.clone()).or_default().saved = Some(stored);
    }

    /// Keeps the text of a revision, for as long as a state names it.
    pub fn add_revision(&mut self, id: &ConfigId, revision: Digest, mut text: &str) {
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
            let state = signed::read::<(ConfigId, ConfigState)>(secret, STATE_KEY, keyring);
            let (id, state) = state.filter(|(id, _)| state_address(id) == *address)?;
            let stored = self.configs.entry(id.clone()).or_default();
            if is_foreign {
                stored.state = state.clone();
            } else {
                let is_named = |revision: Digest| {
                    [state.completed, stored.state.completed].contains(&Some(revision))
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

    /// The config is gone for good.
    pub fn discard(&mut self, id: &ConfigId) {
        if self.configs.contains_key(id) {
            self.touched.extend(Vec::from_iter(self.addresses(id)));
            self.configs.remove(id);
        }
    }
}
