//! The index of objects: what changes an entry, and what that sets in motion.

use std::sync::atomic::Ordering;

use super::dispatch::Late;
use super::entry::{Claim, Entry, Release, Terms};
use super::{Mode, Model};
use crate::{
    ConfigId, Digest, Kind, Mark, Metadata, Name, ObjectKey, Observed, Pair, Priority, Role,
};

pub type ReadMetadata = Box<dyn FnOnce() -> Option<Metadata> + Send + Sync>;

impl Model {
    /// Every change to an entry passes through here, which keeps counts and strays in step.
    pub(super) fn update<T>(&mut self, key: &ObjectKey, change: impl FnOnce(&mut Entry) -> T) -> T {
        let entry = self.entries.entry(key.clone()).or_default();
        let was_stray = entry.is_stray();
        let before = entry.shares();
        let result = change(entry);
        let after = entry.shares();
        let is_stray = entry.is_stray();
        if entry.is_void() {
            self.entries.remove(key);
        }
        if is_stray != was_stray {
            if is_stray {
                self.strays.insert(key.clone())
            } else {
                self.strays.remove(key)
            };
        }
        self.needs_review |= is_stray || was_stray;
        if before != after {
            for (config, counts) in before {
                let state = self.state(&config);
                state.counts.combine(counts, |total, share| total - share);
                if counts.failed > 0 {
                    state.failing.remove(key);
                }
            }
            for (config, counts) in after {
                let state = self.state(&config);
                state.counts.combine(counts, |total, share| total + share);
                state
                    .failing
                    .extend((counts.failed > 0).then(|| key.clone()));
            }
        }
        result
    }

    /// Queues an object, and returns whether the model knows it.
    pub fn touch(&mut self, key: &ObjectKey, priority: Priority) -> bool {
        if let Some(flight) = self.flights.get_mut(key) {
            flight.again = Some(
                flight
                    .again
                    .map_or(priority, |earlier| earlier.min(priority)),
            );
        } else if let Some((key, entry)) = self.entries.get_key_value(key) {
            let (key, lane, is_pending) = (
                key.clone(),
                entry.configs().next().cloned(),
                entry.is_pending,
            );
            if !is_pending {
                self.update(&key, |entry| entry.is_pending = true);
            }
            self.work.push(&lane, key, priority);
        } else {
            return false;
        }
        true
    }

    pub(super) fn touch_all(&mut self, keys: &[ObjectKey], priority: Priority) {
        for key in keys {
            self.touch(key, priority);
        }
    }

    pub(super) fn supersede(&mut self, key: &ObjectKey) {
        if let Some(flight) = self.flights.get_mut(key) {
            flight.superseded.store(true, Ordering::Relaxed);
            flight.again.get_or_insert(Priority::Rollout);
        }
    }

    /// The model's own copy of a key, so that each is stored once.
    pub(super) fn interned(&self, key: &ObjectKey) -> ObjectKey {
        match (
            self.entries.get_key_value(key),
            self.versions.get_key_value(&key.kind),
        ) {
            (Some((known, _)), _) => known.clone(),
            (None, Some((kind, _))) => ObjectKey::new(kind.clone(), &key.namespace, &key.name),
            (None, None) => key.clone(),
        }
    }

    pub(super) fn stake_claim(
        &mut self,
        key: &ObjectKey,
        pair: &Pair,
        terms: Terms,
        priority: Priority,
    ) {
        if self
            .entries
            .get(key)
            .and_then(|entry| entry.claim(pair))
            .is_some_and(|claim| claim.terms == terms)
        {
            return;
        }
        self.update(key, |entry| {
            match entry.position(pair) {
                Ok(index) => entry.claims[index].terms = terms,
                Err(index) => {
                    entry
                        .claims
                        .reserve_exact(usize::from(entry.claims.is_empty()));
                    entry.claims.insert(
                        index,
                        Claim {
                            pair: pair.clone(),
                            terms,
                            is_forfeited: false,
                        },
                    );
                }
            }
            (entry.release, entry.asks_deletion, entry.is_pending) = (Release::Fresh, None, true);
        });
        self.supersede(key);
        self.touch(key, priority);
    }

    pub(super) fn withdraw_claim(&mut self, key: &ObjectKey, pair: &Pair, priority: Priority) {
        let needs_turn = self.update(key, |entry| {
            if let Ok(index) = entry.position(pair) {
                entry.claims.remove(index);
            }
            entry.problems = entry
                .problems
                .iter()
                .filter(|(failed, _)| failed != pair)
                .cloned()
                .collect();
            (entry.release, entry.asks_deletion) = (Release::Fresh, None);
            !entry.claims.is_empty() || entry.is_pending || entry.is_unsure
        });
        self.supersede(key);
        if needs_turn {
            self.touch(key, priority);
        }
    }

    /// A watch or a list showed this object.
    pub fn observe(&mut self, kind: &Kind, metadata: Metadata) {
        let key = ObjectKey::new(kind.clone(), &metadata.namespace, &metadata.name);
        self.observe_unread(key, metadata.version(), Box::new(|| Some(metadata)));
    }

    /// The same, for metadata that need not be parsed if it is only the echo of our own write.
    pub fn observe_unread(&mut self, key: ObjectKey, version: u64, read: ReadMetadata) {
        if let Some(flight) = self.flights.get_mut(&key) {
            flight.late = Some(Late::Present(version, read));
            return;
        }
        let entry = self.entries.get(&key);
        let known = entry.and_then(|entry| entry.observed.as_ref());
        if let Some(known) = known.filter(|known| version != 0 && version <= known.version) {
            if version == known.version {
                let clock = self.clock;
                self.entries
                    .entry(key)
                    .and_modify(|entry| entry.stamp = clock);
            }
            return;
        }
        let Some(metadata) = read() else { return };
        let remembered = entry
            .into_iter()
            .flat_map(Entry::marks)
            .filter(|mark| self.is_managed(mark));
        let observed = Observed::read(
            &key,
            &metadata,
            known.map_or(Digest::default(), |known| known.uid),
            remembered,
        );
        // Its lists of secrets are not ours field by field, so their drift does not show in metadata.
        let has_changed =
            !known.is_some_and(|known| known.is_like(&observed)) || key.kind.is_service_account();
        let priority = if known.is_some() {
            Priority::Live
        } else {
            Priority::Rollout
        };
        let is_claimed = entry.is_some_and(|entry| !entry.claims.is_empty());
        if entry.is_some() || !observed.holdings.is_empty() {
            let key = self.interned(&key);
            self.record_sight(&key, Some(observed), priority);
            if has_changed && is_claimed {
                self.touch(&key, priority);
            }
        }
    }

    /// The object left its watch: it was deleted, or its label was stripped.
    pub fn lose(&mut self, key: &ObjectKey, version: u64) {
        if let Some(flight) = self.flights.get_mut(key) {
            flight.late = Some(Late::Lost(version));
            return;
        }
        let Some(entry) = self.entries.get(key).filter(|entry| {
            entry
                .observed
                .as_ref()
                .is_some_and(|observed| version == 0 || version >= observed.version)
        }) else {
            return;
        };
        let matters = !entry.claims.is_empty()
            || entry
                .marks()
                .any(|mark| mark.role != Role::Retained && self.is_managed(mark));
        let is_gone = entry
            .observed
            .as_ref()
            .is_some_and(|observed| observed.terminating);
        if matters && !is_gone {
            self.update(key, |entry| entry.is_unsure = true);
        } else {
            self.record_sight(key, None, Priority::Live);
        }
        if matters {
            self.touch(key, Priority::Live);
        }
    }

    pub(super) fn is_managed(&self, mark: &Mark) -> bool {
        self.mode(&mark.pair.config).outline().is_some()
    }

    pub(super) fn record_sight(
        &mut self,
        key: &ObjectKey,
        mut observed: Option<Observed>,
        priority: Priority,
    ) {
        if let Some(observed) = &mut observed {
            observed.share_fields(&mut self.field_sets);
            for holding in &mut observed.holdings {
                if let Some((id, _)) = self.configs.get_key_value(&holding.mark.pair.config) {
                    holding.mark.pair.config = id.clone();
                }
            }
        }
        let clock = self.clock;
        let (has_new_makers, has_new_life) = self.update(key, |entry| {
            let old = std::mem::replace(&mut entry.observed, observed);
            let life = |observed: &Option<Observed>| {
                observed
                    .as_ref()
                    .map(|observed| (observed.uid, observed.terminating))
            };
            let old_marks = || old.iter().flat_map(Observed::marks);
            let has_new_life = life(&old) != life(&entry.observed);
            if has_new_life || !old_marks().eq(entry.marks()) {
                (entry.release, entry.asks_deletion) = (Release::Fresh, None);
            }
            (entry.stamp, entry.is_unsure) = (clock, false);
            (
                !old_marks()
                    .filter(|mark| mark.is_makers())
                    .eq(entry.marks().filter(|mark| mark.is_makers())),
                has_new_life,
            )
        });
        if key.kind.is_namespace() && (has_new_makers || has_new_life) {
            self.touch_within(&key.name, priority, |entry| {
                has_new_makers || !entry.problems.is_empty()
            });
        }
    }

    /// Returns what [`Self::end_list`] needs.
    pub fn begin_list(&mut self) -> u32 {
        self.clock += 1;
        self.clock
    }

    /// Whatever of this kind the finished list did not show has left its watch. An empty namespace means all.
    pub fn end_list(&mut self, kind: &Kind, namespace: &str, began: u32) {
        let missed = self
            .entries_of(kind, namespace)
            .filter(|(_, entry)| entry.observed.is_some() && entry.stamp < began);
        for key in missed.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.lose(&key, 0);
        }
        self.needs_review = true;
    }

    /// These objects are no longer watched.
    pub fn forget(&mut self, kind: &Kind, namespace: &str) {
        for key in self
            .entries_of(kind, namespace)
            .map(|(key, _)| key.clone())
            .collect::<Vec<_>>()
        {
            self.record_sight(&key, None, Priority::Resync);
        }
    }

    /// Whether the config, or any of ours, renders or has yet to release such an object. An empty namespace means all.
    pub fn has_business(&self, config: Option<&ConfigId>, kind: &Kind, namespace: &str) -> bool {
        self.entries_of(kind, namespace).any(|(_, entry)| {
            let is_open = |mark: &Mark| match config {
                Some(config) => mark.pair.config == *config,
                None => {
                    !matches!(self.mode(&mark.pair.config), Mode::Foreign)
                        && self.is_in_scope(&mark.pair)
                }
            };
            entry.is_unsure
                || entry
                    .claims
                    .iter()
                    .any(|claim| config.is_none_or(|config| claim.pair.config == *config))
                || entry
                    .marks()
                    .any(|mark| mark.role != Role::Retained && is_open(mark))
        })
    }

    /// The namespaces in which objects of this kind are rendered or marked.
    pub fn namespaces_with(&self, kind: &Kind) -> Vec<Name> {
        let mut namespaces: Vec<Name> = self
            .entries_of(kind, "")
            .map(|(key, _)| key.namespace.clone())
            .collect();
        namespaces.dedup();
        namespaces
    }

    /// Every object that is rendered or marked, with its marks where it exists.
    pub fn objects(&self) -> impl Iterator<Item = (&ObjectKey, Option<&Observed>)> {
        self.entries
            .iter()
            .map(|(key, entry)| (key, entry.observed.as_ref()))
    }

    fn entries_of<'a>(
        &'a self,
        kind: &'a Kind,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a ObjectKey, &'a Entry)> {
        let entries = self
            .entries
            .range(ObjectKey::new(kind.clone(), namespace, "")..);
        let within = entries.take_while(move |(key, _)| {
            namespace.is_empty() || (key.namespace == namespace && key.kind == *kind)
        });
        within.filter(move |(key, _)| key.kind == *kind)
    }

    pub(super) fn entries_within<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a ObjectKey, &'a Entry)> {
        self.entries
            .range(ObjectKey::new(Kind::new("", ""), namespace, "")..)
            .take_while(move |(key, _)| key.namespace == namespace)
    }

    pub(super) fn touch_within(
        &mut self,
        namespace: &str,
        priority: Priority,
        is_chosen: impl Fn(&Entry) -> bool,
    ) {
        let chosen = self
            .entries_within(namespace)
            .filter(|(_, entry)| !entry.claims.is_empty() && is_chosen(entry));
        let mut keys: Vec<ObjectKey> = chosen.map(|(key, _)| key.clone()).collect();
        keys.sort_by_key(|key| key.kind.rank());
        self.touch_all(&keys, priority);
        self.needs_review = true;
    }
}

impl Entry {
    fn is_stray(&self) -> bool {
        self.asks_deletion.is_some() || self.stray_marks().next().is_some()
    }
}
