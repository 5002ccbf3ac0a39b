//! The inventory: which objects are ours, by UID, and what was made once. It outlasts the process,
//! so it tells a mark from a copy of it, and finds an object whose marks were stripped.

mod entry;
mod order;
mod pages;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use entry::Entry;
pub use entry::{Fate, Made, Reversion};
use nsconfig_object::{
    ConfigId, Digest, Few, Kind, Name, ObjectKey, Observed, Provenance, Serial, Spent, Time,
    of_kind, within,
};
use pages::Pages;

use crate::settings::Settings;

pub struct Inventory {
    /// Boxed, since a tree that is filled in order stays half empty.
    entries: BTreeMap<ObjectKey, Box<Entry>>,
    spent: Arc<Spent>,
    highest: Serial,
    /// The stored originals that marks name.
    originals: BTreeSet<Digest>,
    /// Those that none names any more, until the router has heard of it.
    spent_originals: Vec<Digest>,
    /// Objects that were made once and may no longer be wanted, each with since when that is known.
    idle: BTreeMap<ObjectKey, Option<Time>>,
    /// The objects whose entry has a reversion.
    revertible: BTreeSet<ObjectKey>,
    pages: Pages,
}

/// Reading.
impl Inventory {
    pub fn new(settings: &Settings) -> Self {
        Self {
            entries: BTreeMap::new(),
            spent: Arc::default(),
            highest: Serial::default(),
            originals: BTreeSet::new(),
            spent_originals: Vec::new(),
            idle: BTreeMap::new(),
            revertible: BTreeSet::new(),
            pages: Pages::new(settings),
        }
    }

    pub fn provenance(&self, key: &ObjectKey) -> Provenance {
        let entry = self.entries.get(key);
        let marks = entry.into_iter().flat_map(|entry| entry.marks.iter());
        Provenance {
            listed: marks.map(|mark| mark.serial).collect(),
            uid: entry.and_then(|entry| entry.uid),
            spent: self.spent.clone(),
            short_lived: None,
        }
    }

    /// The object as far as the inventory tells.
    pub fn remembered(&self, key: &ObjectKey) -> Option<Observed> {
        let entry = self.entries.get(key)?;
        Some(Observed::remembered(entry.uid?, &entry.marks))
    }

    /// The objects that it takes to exist. No namespace means all.
    pub fn keys_of<'a>(
        &'a self,
        kind: &'a Kind,
        namespace: Option<&'a Name>,
    ) -> impl Iterator<Item = &'a ObjectKey> {
        let entries = of_kind(&self.entries, kind, namespace);
        entries
            .filter(|(_, entry)| entry.uid.is_some())
            .map(|(key, _)| key)
    }

    /// Its own copy of a key, so that each is stored once.
    pub fn interned(&self, key: &ObjectKey) -> Option<&ObjectKey> {
        self.entries.get_key_value(key).map(|(key, _)| key)
    }

    pub fn is_kept(&self, key: &ObjectKey) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.is_kept)
    }

    pub fn made(&self, key: &ObjectKey) -> &[Made] {
        self.entries.get(key).map_or(&[], |entry| &entry.made)
    }

    pub fn reversion(&self, key: &ObjectKey) -> Option<&Reversion> {
        self.entries.get(key)?.reversion.as_deref()
    }

    pub fn revertible(&self) -> impl Iterator<Item = &ObjectKey> {
        self.revertible.iter()
    }

    pub fn names_originals(&self, name: Digest) -> bool {
        self.originals.contains(&name)
    }
}

/// Changing.
impl Inventory {
    /// Every change of an entry passes through here.
    fn update(&mut self, key: &ObjectKey, change: impl FnOnce(&mut Entry)) {
        let old = self
            .entries
            .get(key)
            .map(|old| Entry::clone(old))
            .unwrap_or_default();
        let mut new = old.clone();
        change(&mut new);
        if new == old || (new.is_empty() && old.is_empty()) {
            return;
        }
        for mark in old.marks.iter() {
            if new.marks.iter().all(|kept| kept.serial != mark.serial) {
                Arc::make_mut(&mut self.spent).insert(mark.serial);
            }
        }
        for name in old
            .originals()
            .filter(|name| new.originals().all(|it| it != *name))
        {
            self.originals.remove(&name);
            self.spent_originals.push(name);
        }
        self.pages
            .note_change(key, old.configs().chain(new.configs()));
        self.put(key, new);
    }

    fn put(&mut self, key: &ObjectKey, entry: Entry) {
        self.originals.extend(entry.originals());
        self.highest = entry
            .marks
            .iter()
            .map(|mark| mark.serial)
            .fold(self.highest, Serial::max);
        match entry.reversion.is_some() && !entry.is_empty() {
            true => self.revertible.insert(key.clone()),
            false => self.revertible.remove(key),
        };
        // Removing first has the map take this copy of the key.
        self.entries.remove(key);
        if !entry.is_empty() {
            self.entries.insert(key.clone(), Box::new(entry));
        }
    }

    pub fn fresh_serial(&mut self, now: Time) -> Serial {
        self.highest = self.highest.max(self.spent.highest()).next(now);
        self.highest
    }

    /// Takes what is certain of an object, whose marks have been judged. `is_protected` tells that it is to stay.
    pub fn note(&mut self, key: &ObjectKey, observed: Option<&Observed>, is_protected: bool) {
        let marks = observed.into_iter().flat_map(Observed::marks);
        let is_ordered = self.order(key).depth > 0;
        let marks = Few::from_iter(marks.filter(|mark| !mark.is_copy).map(|mark| {
            let mut reminder = mark.reminder();
            // Its next change may wait, and if it is deleted meanwhile, only this tells what it had.
            if is_ordered {
                reminder.digest = mark.digest;
            }
            reminder
        }));
        let uid = observed
            .map(|observed| observed.uid)
            .filter(|_| !marks.is_empty());
        self.update(key, |entry| {
            // A restored object may be still to come.
            if entry.uid.is_some() || uid.is_some() {
                let is_same = entry.uid.is_none() || entry.uid == uid;
                entry.is_kept = uid.is_some() && (is_protected || (entry.is_kept && is_same));
                (entry.uid, entry.marks) = (uid, marks);
            }
        });
    }

    pub fn note_reversion(&mut self, key: &ObjectKey, reversion: Option<Reversion>) {
        if self.reversion(key) != reversion.as_ref() {
            self.update(key, |entry| entry.reversion = reversion.map(Box::new));
        }
    }

    /// A template has said that the object may be deleted after all.
    pub fn release(&mut self, key: &ObjectKey) {
        self.update(key, |entry| entry.is_kept = false);
    }

    pub fn forget_namespace(&mut self, name: &str) {
        for key in Vec::from_iter(within(&self.entries, name).map(|(key, _)| key.clone())) {
            self.update(&key, |entry| *entry = Entry::default());
        }
    }

    /// The config is gone, so what a backup held for it is awaited no longer.
    pub fn forget_restored(&mut self, id: &ConfigId) {
        let awaited = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.uid.is_none() && entry.configs().all(|config| config == id));
        for key in Vec::from_iter(awaited.map(|(key, _)| key.clone())) {
            // What was made once may be wanted by a successor.
            self.update(&key, |entry| {
                let made = entry
                    .made
                    .iter()
                    .filter(|made| !made.is_restored)
                    .cloned()
                    .collect();
                *entry = Entry {
                    made,
                    ..Entry::default()
                };
            });
            self.reconsider_made(&key);
        }
    }

    pub fn take_spent_originals(&mut self) -> Vec<Digest> {
        std::mem::take(&mut self.spent_originals)
    }
}

/// What is made once.
impl Inventory {
    /// It replaces what was made for the same subject before.
    pub fn note_made(&mut self, key: &ObjectKey, made: Made) {
        self.update(key, |entry| {
            let is_earlier = |old: &Made| old.pair == made.pair || old.covers(&made);
            let mut all = std::mem::take(&mut entry.made).into_vec();
            match all.iter().position(is_earlier) {
                Some(index) => all[index] = made,
                None => all.push(made),
            }
            entry.made = all.into();
        });
    }

    /// The object's claims have changed.
    pub fn reconsider_made(&mut self, key: &ObjectKey) {
        if !self.made(key).is_empty() {
            self.idle.insert(key.clone(), None);
        }
    }

    pub fn idle(&self) -> impl Iterator<Item = (&ObjectKey, Option<Time>)> {
        self.idle.iter().map(|(key, since)| (key, *since))
    }

    /// Sets what is remembered as made, and whether any of it is idle, and known to be since when.
    pub fn settle_made(&mut self, key: &ObjectKey, made: Vec<Made>, idle: Option<Option<Time>>) {
        self.update(key, |entry| entry.made = made.into());
        match idle {
            Some(since) => self.idle.insert(key.clone(), since),
            None => self.idle.remove(key),
        };
    }
}
