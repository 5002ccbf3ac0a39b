//! One protocol for all that the operator keeps in its namespace.
//!
//! Each [`Shelf`] is listed and then watched. The part that owns a document says what it should
//! hold, and the store writes that where it differs, conditional on the version that it knows.
//! What someone else wrote goes to the owner to be taken up, and what was deleted is asked for again.

mod keys;
mod originals;
mod predecessor;
mod shelf;
pub mod signed;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use keys::{KEY_BYTES, key_secret, read_key};
use nsconfig_object::{Digest, Metadata, Problem, Reason, Time, backoff};
pub use originals::{
    ORIGINALS_PART_BYTES, originals_address, originals_name, originals_parts, read_originals_part,
};
pub use predecessor::{predecessor_address, predecessor_secret, read_predecessor};
use serde_json::Value;
pub use shelf::{Address, Shelf};

const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A failure that may pass by itself is told only once it has come this often.
const QUIET_FAILURES: u32 = 2;
/// Another writer, as a second leader is, gets an answer no more often than this.
const CONTENTION_PAUSE: Duration = Duration::from_secs(1);

/// A write, which must end in [`Store::finish`].
#[derive(Debug)]
pub struct Save {
    pub address: Address,
    /// None to delete it.
    pub object: Option<Value>,
    /// The version that it replaces. None where it is absent.
    pub replaces: Option<u64>,
}

/// A document as a watch, a list or a reply shows it.
#[derive(Clone, Debug)]
pub struct Shown {
    /// Of a deleted one, its last state where that is known.
    pub object: Value,
    pub is_deleted: bool,
    pub version: u64,
}

impl Shown {
    pub fn present(object: Value) -> Self {
        Self {
            version: Metadata::of(&object).version(),
            object,
            is_deleted: false,
        }
    }

    pub fn absent() -> Self {
        Self {
            object: Value::Null,
            is_deleted: true,
            version: 0,
        }
    }
}

#[derive(Debug)]
pub enum Saved {
    Done(Shown),
    /// Someone else has written it since, and this is what is stored.
    Overtaken(Shown),
}

/// What a sighting means for the document's owner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StoreNews {
    /// It holds what this process wrote or has read before.
    Familiar,
    Foreign,
    Deleted,
}

#[derive(Default)]
struct Slot {
    /// The latest that is known, also once it has been deleted.
    version: u64,
    /// Of what it holds. None where it is absent.
    stored: Option<Digest>,
    /// Of the last write, whose reply may have been lost.
    sent: Option<Digest>,
    seen_at: Time,
    is_saving: bool,
    /// What a watch showed during the write. It may be only the echo.
    postponed: Option<(Shown, Time)>,
    written_at: Time,
    not_before: Time,
    failure: Option<(Problem, u32)>,
}

#[derive(Default)]
pub struct Store {
    slots: BTreeMap<Address, Slot>,
    /// What their owners want may differ from what is stored.
    touched: BTreeSet<Address>,
    saves_under_way: usize,
}

fn content_of(object: &Value) -> Digest {
    Digest::of(&(&object["data"], &object["binaryData"]))
}

/// Reading.
impl Store {
    pub fn has(&self, address: &Address) -> bool {
        self.slots
            .get(address)
            .is_some_and(|slot| slot.stored.is_some())
    }

    /// Those that are stored, and whose names begin with this one's.
    pub fn starting_with<'a>(&'a self, prefix: &'a Address) -> impl Iterator<Item = &'a Address> {
        let rest = self.slots.range(prefix..).map(|(address, _)| address);
        rest.take_while(|it| it.shelf == prefix.shelf && it.name.starts_with(&*prefix.name))
            .filter(|it| self.has(it))
    }

    /// Whether this version came after the one that is known. After a restore of etcd, it does not.
    pub fn is_followed_by(&self, address: &Address, version: u64) -> bool {
        self.slots
            .get(address)
            .is_some_and(|slot| version > slot.version)
    }

    pub fn is_saving(&self, address: &Address) -> bool {
        self.slots.get(address).is_some_and(|slot| slot.is_saving)
    }

    pub fn saves_under_way(&self) -> usize {
        self.saves_under_way
    }

    /// Whether what its owner wants is stored.
    pub fn is_settled(&self, address: &Address) -> bool {
        !self.touched.contains(address) && !self.is_saving(address)
    }

    pub fn has_failed(&self, address: &Address) -> bool {
        self.slots
            .get(address)
            .is_some_and(|slot| slot.failure.is_some())
    }

    /// Why it cannot be saved.
    pub fn problem(&self, address: &Address) -> Option<&Problem> {
        let (problem, count) = self.slots.get(address)?.failure.as_ref()?;
        (problem.reason != Reason::Unavailable || *count > QUIET_FAILURES).then_some(problem)
    }

    pub fn missed_by_list(&self, shelf: Shelf, began: Time) -> Vec<Address> {
        let missed = self.slots.iter().filter(|(address, slot)| {
            address.shelf == shelf && slot.stored.is_some() && slot.seen_at < began
        });
        missed.map(|(address, _)| address.clone()).collect()
    }
}

/// Changing.
impl Store {
    pub fn touch(&mut self, address: Address) {
        self.touched.insert(address);
    }

    /// None where the sighting is old, or has to wait for the end of a write.
    pub fn observe(
        &mut self,
        address: &Address,
        shown: &Shown,
        list_began: Time,
        now: Time,
    ) -> Option<StoreNews> {
        let slot = self.slots.entry(address.clone()).or_default();
        if slot.is_saving {
            slot.seen_at = if shown.is_deleted { slot.seen_at } else { now };
            slot.postponed = Some((shown.clone(), list_began));
            return None;
        }
        // After a restore of etcd, a list shows an earlier version than the one that we know.
        let is_relisted =
            slot.seen_at < list_began && (shown.version != slot.version || slot.stored.is_none());
        let is_later = shown.version == 0 || shown.version > slot.version || is_relisted;
        if shown.is_deleted {
            let is_gone = is_later || shown.version == slot.version;
            let was_stored = is_gone && slot.stored.take().is_some();
            if was_stored {
                slot.version = slot.version.max(shown.version);
                self.touched.insert(address.clone());
            } else if is_gone && !self.touched.contains(address) {
                self.slots.remove(address);
            }
            return was_stored.then_some(StoreNews::Deleted);
        }
        slot.seen_at = now;
        if !is_later {
            return None;
        }
        slot.version = shown.version;
        let content = Some(content_of(&shown.object));
        if std::mem::replace(&mut slot.stored, content) == content || slot.sent.take() == content {
            return Some(StoreNews::Familiar);
        }
        slot.not_before = slot.not_before.max(slot.written_at + CONTENTION_PAUSE);
        Some(StoreNews::Foreign)
    }

    /// The documents to ask their owners for now. Each answer goes to [`Self::begin`].
    pub fn take_due(&mut self, is_listed: impl Fn(Shelf) -> bool, now: Time) -> Vec<Address> {
        let is_due = |address: &Address| {
            let slot = self.slots.get(address);
            is_listed(address.shelf)
                && slot.is_none_or(|slot| !slot.is_saving && slot.not_before <= now)
        };
        self.touched.extract_if(.., is_due).collect()
    }

    /// Nothing is to be written for the document after all.
    pub fn leave(&mut self, address: &Address) {
        if let Some(slot) = self.slots.get_mut(address) {
            slot.failure = None;
        }
    }

    /// None where that is stored already. With no object, the document is deleted.
    pub fn begin(&mut self, address: &Address, object: Option<Value>) -> Option<Save> {
        let content = object.as_ref().map(content_of);
        let slot = self.slots.entry(address.clone()).or_default();
        // A write that failed may have been carried out.
        if slot.stored == content && slot.failure.is_none() {
            if content.is_none() {
                self.slots.remove(address);
            }
            return None;
        }
        self.saves_under_way += usize::from(!std::mem::replace(&mut slot.is_saving, true));
        slot.sent = content;
        Some(Save {
            address: address.clone(),
            object,
            replaces: slot.stored.map(|_| slot.version),
        })
    }

    /// Returns the sightings to [observe](Self::observe) next, each with when its list began.
    pub fn finish(
        &mut self,
        address: &Address,
        result: &Result<Saved, Problem>,
        now: Time,
    ) -> Vec<(Shown, Time)> {
        let slot = self.slots.entry(address.clone()).or_default();
        let mut next = Vec::from_iter(slot.postponed.take());
        let count = slot.failure.take().map_or(1, |(_, count)| count + 1);
        self.saves_under_way -= usize::from(std::mem::take(&mut slot.is_saving));
        slot.written_at = now;
        match result {
            Ok(Saved::Done(shown)) => {
                slot.stored = (!shown.is_deleted).then(|| content_of(&shown.object));
                slot.version = if shown.is_deleted {
                    slot.version
                } else {
                    shown.version
                };
                (slot.seen_at, slot.sent) = (now, None);
                // A list that was under way says nothing of this write.
                next.retain(|(shown, _)| shown.version != 0);
                return next;
            }
            Ok(Saved::Overtaken(shown)) => {
                slot.not_before = now + backoff(1, LONGEST_PAUSE);
                slot.seen_at = Time::default();
                next.insert(0, (shown.clone(), now));
            }
            Err(problem) => {
                slot.not_before = now + backoff(count, LONGEST_PAUSE);
                slot.failure = Some((problem.clone(), count));
            }
        }
        self.touched.insert(address.clone());
        next
    }
}

/// What a document's owner says that it is to hold.
pub enum Wanted {
    Object(Value),
    /// It is to be deleted.
    Nothing,
    /// It stays as it is.
    AsStored,
    /// Another document must be saved first.
    Later,
}
