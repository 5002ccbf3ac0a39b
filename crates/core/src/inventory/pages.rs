//! The inventory as Secrets, each with one range of its keys, so that a save costs what changed.
//!
//! The page that a range is split from is saved last, so a crash leaves entries twice and never loses one.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use nsconfig_object::{ConfigId, Digest, Keyring, ObjectKey, Pair, Spent, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Inventory;
use super::entry::Entry;
use crate::settings::Settings;
use crate::store::{Address, Shelf, Wanted, signed};

const KEY: &str = "inventory.json.deflate";
const MOST_ENTRIES: usize = 500;
/// As JSON. Marks with large details fill a page sooner.
const MOST_BYTES: usize = 512 << 10;
/// Changes gather for this long for each page that was last saved, so that saves stay a small share of all requests.
const PAUSE_PER_PAGE: Duration = Duration::from_millis(250);
const USUAL_LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// With a fixed pause, a roll-out's saves would grow with the square of the fleet.
const LEAST_PAUSE_PER_PAGE: Duration = Duration::from_millis(50);

/// The first key of a page. The first page has none.
type Start = Option<ObjectKey>;

#[derive(Serialize, Deserialize)]
struct PageDocument<'a> {
    /// Of the signing key's Secret. Another shows that the page was restored.
    epoch: Digest,
    start: Start,
    spent: Cow<'a, Spent>,
    entries: Vec<(Cow<'a, ObjectKey>, Cow<'a, Entry>)>,
}

struct Page {
    address: Address,
    is_stored: bool,
    has_changed: bool,
    /// The configs whose changes are not saved yet.
    concerns: BTreeSet<ConfigId>,
}

pub struct Pages {
    /// Installations that share a namespace differ in the configs that they select.
    prefix: String,
    keyring: Arc<Keyring>,
    pages: BTreeMap<Start, Page>,
    /// Pages of another epoch, which go once ours hold their entries.
    outdated: BTreeSet<Address>,
    flushed_at: Time,
    pause: Duration,
}

impl Pages {
    pub(super) fn new(settings: &Settings) -> Self {
        let mut pages = Self {
            prefix: format!("inventory-{}-", Digest::of(&settings.config_selector)),
            keyring: settings.keyring.clone(),
            pages: BTreeMap::new(),
            outdated: BTreeSet::new(),
            flushed_at: Time::default(),
            pause: Duration::ZERO,
        };
        pages.open(None);
        pages
    }

    fn open(&mut self, start: Start) -> &mut Page {
        let name = format!(
            "{}{}",
            self.prefix,
            Digest::of(&(self.keyring.epoch(), &start))
        );
        self.pages.entry(start).or_insert_with(|| Page {
            address: Shelf::States.address(name),
            is_stored: false,
            has_changed: false,
            concerns: BTreeSet::new(),
        })
    }

    fn holding(&mut self, key: Start) -> (&Start, &mut Page) {
        self.pages
            .range_mut(..=key)
            .next_back()
            .expect("the first page is always there")
    }

    fn after(&self, start: &Start) -> impl Iterator<Item = (&Start, &Page)> + use<'_> {
        self.pages
            .range((Bound::Excluded(start.clone()), Bound::Unbounded))
    }

    pub(super) fn note_change<'a>(
        &mut self,
        key: &ObjectKey,
        configs: impl Iterator<Item = &'a ConfigId>,
    ) {
        let (_, page) = self.holding(Some(key.clone()));
        page.has_changed = true;
        page.concerns.extend(configs.cloned());
    }
}

impl Inventory {
    pub fn owns(&self, address: &Address) -> bool {
        address.name.starts_with(&self.pages.prefix)
    }

    /// The pages with changes of this config that are not saved yet.
    pub fn unsaved_for(&self, id: &ConfigId) -> impl Iterator<Item = &Address> {
        let pages = self.pages.pages.values();
        pages
            .filter(move |page| page.concerns.contains(id))
            .map(|page| &page.address)
    }

    pub fn is_saved(&self) -> bool {
        self.pages
            .pages
            .values()
            .all(|page| !page.has_changed && page.concerns.is_empty())
    }

    /// Takes in a page that this process did not write, and returns the keys that are news.
    /// Once it `has_started`, what it knows itself is the later word.
    pub fn take_up(
        &mut self,
        address: &Address,
        secret: &Value,
        has_started: bool,
        mut interned: impl FnMut(&Pair) -> Pair,
    ) -> Vec<ObjectKey> {
        let Some(document) = signed::read::<PageDocument>(secret, KEY, &self.pages.keyring) else {
            return Vec::new();
        };
        let is_outdated = document.epoch != self.pages.keyring.epoch();
        if is_outdated {
            self.pages.outdated.insert(address.clone());
        } else {
            let page = self.pages.open(document.start.clone());
            page.is_stored = true;
            page.has_changed |= has_started;
        }
        Arc::make_mut(&mut self.spent).add(&document.spent);
        let (mut news, mut kinds) = (Vec::new(), BTreeSet::new());
        for (key, entry) in document.entries {
            // With a kind and a pair of its own, an entry takes twice the memory.
            kinds.insert(key.kind.clone());
            let kind = kinds.get(&key.kind).unwrap_or(&key.kind).clone();
            let (key, mut entry) = (
                ObjectKey::new(kind, &key.namespace, &key.name),
                entry.into_owned(),
            );
            for mark in entry.marks.iter_mut() {
                mark.pair = interned(&mark.pair);
            }
            let is_in_range = *self.pages.holding(Some(key.clone())).0 == document.start;
            if self.entries.contains_key(&key) && (has_started || is_outdated || !is_in_range) {
                continue;
            }
            if self.pages.keyring.is_restored(document.epoch) {
                entry.unbind();
            }
            if is_outdated {
                self.pages.note_change(&key, entry.configs());
            }
            self.put(&key, entry);
            self.reconsider_made(&key);
            news.push(key);
        }
        news
    }

    /// The documents to save or delete now. `is_settled` tells those with no write to come.
    pub fn flush(
        &mut self,
        is_at_rest: bool,
        is_settled: impl Fn(&Address) -> bool,
        now: Time,
    ) -> Vec<Address> {
        for page in self.pages.pages.values_mut() {
            if !page.has_changed && !page.concerns.is_empty() && is_settled(&page.address) {
                page.concerns.clear();
            }
        }
        if self.is_saved() {
            return Vec::from_iter(std::mem::take(&mut self.pages.outdated));
        }
        let pause = if is_at_rest {
            self.pages.pause.min(PAUSE_PER_PAGE)
        } else {
            self.pages.pause
        };
        if now < self.pages.flushed_at + pause {
            return Vec::new();
        }
        let mut due = Vec::new();
        let changed = self.pages.pages.iter().filter(|(_, page)| page.has_changed);
        for start in Vec::from_iter(changed.map(|(start, _)| start.clone())) {
            due.extend(self.resize(start));
        }
        for page in self.pages.pages.values_mut() {
            due.extend(std::mem::take(&mut page.has_changed).then(|| page.address.clone()));
        }
        if !due.is_empty() {
            self.pages.flushed_at = now;
            let count = due.len() as u32;
            let usual = USUAL_LONGEST_PAUSE.min(PAUSE_PER_PAGE * count);
            self.pages.pause = usual.max(LEAST_PAUSE_PER_PAGE * count);
        }
        due
    }

    /// The process is about to end, so no page waits for more changes.
    pub fn hasten(&mut self) {
        self.pages.pause = Duration::ZERO;
    }

    fn entries_of(&self, start: &Start) -> impl Iterator<Item = (&ObjectKey, &Entry)> + use<'_> {
        let end = self
            .pages
            .after(start)
            .next()
            .and_then(|(end, _)| end.clone());
        let range = (
            start.clone().map_or(Bound::Unbounded, Bound::Included),
            end.map_or(Bound::Unbounded, Bound::Excluded),
        );
        self.entries
            .range(range)
            .map(|(key, entry)| (key, &**entry))
    }

    /// Splits a page that is too large, or closes an empty one and returns its address.
    fn resize(&mut self, start: Start) -> Option<Address> {
        let (mut count, mut bytes, mut splits) = (0, 0, Vec::new());
        for (key, entry) in self.entries_of(&start) {
            if count >= MOST_ENTRIES || bytes >= MOST_BYTES {
                splits.push(key.clone());
                (count, bytes) = (0, 0);
            }
            count += 1;
            bytes += serde_json::to_vec(entry).map_or(0, |json| json.len());
        }
        let concerns = self.pages.pages[&start].concerns.clone();
        let closed = (count == 0 && start.is_some())
            .then(|| self.pages.pages.remove(&start))
            .flatten();
        for key in &splits {
            self.pages.open(Some(key.clone()));
        }
        for key in splits.iter().chain(&start) {
            self.pages.note_change(key, concerns.iter());
        }
        closed.map(|page| page.address)
    }

    /// What the document at this address is to hold.
    pub fn document(&self, address: &Address) -> Wanted {
        let mut pages = self.pages.pages.iter();
        let Some((start, page)) = pages.find(|(_, page)| page.address == *address) else {
            return Wanted::Nothing;
        };
        if page.is_stored && self.pages.after(start).any(|(_, later)| !later.is_stored) {
            return Wanted::Later;
        }
        let entries = self.entries_of(start);
        let document = PageDocument {
            epoch: self.pages.keyring.epoch(),
            start: start.clone(),
            spent: Cow::Borrowed(&self.spent),
            entries: entries
                .map(|(key, entry)| (Cow::Borrowed(key), Cow::Borrowed(entry)))
                .collect(),
        };
        Wanted::Object(signed::secret(address, KEY, &document, &self.pages.keyring))
    }

    pub fn note_stored(&mut self, address: &Address, is_stored: bool) {
        let mut pages = self.pages.pages.values_mut();
        if let Some(page) = pages.find(|page| page.address == *address) {
            page.is_stored = is_stored;
        }
    }
}
