//! Notices a pair whose own objects make it stop rendering them, so that each deletion would bring them back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nsconfig_object::{ConfigId, Kind, ObjectKey, Pair, Time};

/// A write has come back through its watch by then.
const ECHO: Duration = Duration::from_secs(10);

/// What a pair has stopped rendering since anyone but nsconfig last changed what it reads.
#[derive(Default)]
struct Withdrawals {
    once: BTreeSet<ObjectKey>,
    again: BTreeSet<ObjectKey>,
}

#[derive(Default)]
pub struct Loops {
    /// Our recent writes to objects that a pair may read, each with the version that it gave.
    written: BTreeMap<ObjectKey, (Time, u64)>,
    withdrawals: BTreeMap<Pair, Withdrawals>,
}

impl Loops {
    /// Whether the object has gone and come back by our own writes alone, and would again.
    pub fn would_return(&self, pair: &Pair, key: &ObjectKey) -> bool {
        let withdrawals = self.withdrawals.get(pair);
        withdrawals.is_some_and(|it| it.again.contains(key))
    }

    pub fn is_suspected(&self, pair: &Pair) -> bool {
        self.withdrawals.contains_key(pair)
    }

    pub fn version_written(&self, key: &ObjectKey) -> Option<u64> {
        Some(self.written.get(key)?.1)
    }

    pub fn recently_written(&self, kind: &Kind) -> impl Iterator<Item = &ObjectKey> {
        self.written.keys().filter(move |key| key.kind == *kind)
    }

    pub(crate) fn note_write(&mut self, key: &ObjectKey, version: u64, now: Time) {
        self.written.insert(key.clone(), (now, version));
    }

    /// A write of ours has made the pair stop rendering the object.
    pub(crate) fn note_withdrawal(&mut self, pair: &Pair, key: &ObjectKey) {
        let withdrawals = self.withdrawals.entry(pair.clone()).or_default();
        if !withdrawals.once.insert(key.clone()) {
            withdrawals.again.insert(key.clone());
        }
    }

    /// Someone else has changed what the pair reads, which may revoke for good.
    pub(crate) fn forget(&mut self, pair: &Pair) {
        self.withdrawals.remove(pair);
    }

    pub(crate) fn forget_config(&mut self, id: &ConfigId) {
        self.withdrawals.retain(|pair, _| pair.config != *id);
    }

    pub(crate) fn expire(&mut self, now: Time) {
        self.written.retain(|_, (time, _)| now.since(*time) < ECHO);
    }
}
