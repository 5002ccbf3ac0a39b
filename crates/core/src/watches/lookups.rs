//! Keeping the answers to `lookup` fresh.
//!
//! An answer is fetched as narrowly as it was asked for, and again when a watch shows a change. That
//! watch is as narrow too, until there are so many that a few wider ones take their place. These
//! watches carry no content, so a wide one caches nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use nsconfig_object::{Name, Time};
use nsconfig_protocol::{Detail, WatchEvent};

use super::{SyncState, Watched, Watches};
use crate::messages::{MAX_SINGLE_READS, Task};
use crate::sources::LookupKey;

/// For one kind and account. Past twice this, one watch serves all of the kind.
const NARROW_WATCHES: usize = 16;
const MAX_WATCHES: usize = 2000;
/// For an answer that failed, or that may be read but not watched.
const POLL_PERIOD: Duration = Duration::from_secs(10);
/// A source that never rests is read no more often.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(200);
/// While renders go on asking for more of a kind, their answers wait this long to be listed together.
const GATHERING_TIME: Duration = Duration::from_secs(1);

type Key = Arc<LookupKey>;

#[derive(Default)]
pub struct LookupWatches {
    /// The lookups that each watch serves.
    served: BTreeMap<Key, BTreeSet<Key>>,
    fetches: BTreeMap<Key, Fetch>,
    due: BTreeMap<Key, Time>,
    /// Wider watches that were not allowed.
    refused: BTreeSet<LookupKey>,
}

#[derive(Default)]
struct Fetch {
    watch: Option<Key>,
    is_running: bool,
    not_before: Time,
    /// When the read was asked for that gave the present answer.
    fresh_as_of: Option<Time>,
}

impl LookupWatches {
    /// Whether the answer was read at this time or later, or is no longer in use.
    pub fn is_fresh(&self, key: &LookupKey, time: Time) -> bool {
        self.fetches
            .get(key)
            .is_none_or(|fetch| fetch.fresh_as_of >= Some(time))
    }

    pub fn refresh(&mut self, key: &LookupKey, time: Time) {
        if let Some((key, fetch)) = self.fetches.get_key_value(key) {
            let time = time.max(fetch.not_before);
            let due = self.due.entry(key.clone()).or_insert(time);
            *due = time.min(*due);
        }
    }

    /// An answer is fetched once its watch is open, so that no change falls between the two.
    pub fn add(&mut self, key: &Key, may_span_namespaces: bool, watches: &mut Watches, now: Time) {
        let chosen = Arc::new(self.choose(key, may_span_namespaces));
        let is_possible = self.served.len() < MAX_WATCHES || self.served.contains_key(&chosen);
        self.fetches.entry(key.clone()).or_default().watch = is_possible.then(|| chosen.clone());
        if is_possible {
            self.served
                .entry(chosen.clone())
                .or_default()
                .insert(key.clone());
            let selection = || chosen.selection(Detail::Changes);
            let watch = watches.start(
                Watched::Sources(chosen.clone()),
                selection,
                chosen.account.as_ref(),
            );
            if watch.progress == SyncState::Listing {
                return;
            }
        }
        self.refresh(key, now);
    }

    /// The watch for a lookup: one that is there already, or else the narrowest that the numbers allow.
    fn choose(&self, key: &LookupKey, may_span_namespaces: bool) -> LookupKey {
        let all = key.about(None, None);
        let wider = [
            all.clone(),
            key.about(None, key.name.as_ref()),
            key.about(key.namespace.as_ref(), None),
        ];
        let is_allowed = |watch: &&LookupKey| {
            !self.refused.contains(*watch)
                && (may_span_namespaces || watch.namespace == key.namespace)
        };
        let wider = || wider.iter().filter(is_allowed);
        let siblings = || {
            let watches = self.served.keys();
            watches.filter(|watch| watch.account == key.account && watch.resource == key.resource)
        };
        let includes =
            |wide: &Option<Name>, narrow: &Option<Name>| wide.is_none() || wide == narrow;
        let is_shared = |wide: &&LookupKey| {
            **wide != all
                && siblings().any(|watch| {
                    includes(&wide.name, &watch.name) && includes(&wide.namespace, &watch.namespace)
                })
        };
        let existing = wider().find(|watch| self.served.contains_key(*watch));
        let chosen = existing.or_else(|| match siblings().count() / NARROW_WATCHES {
            0 => None,
            1 => wider().find(is_shared).or_else(|| wider().next()),
            _ => wider().next(),
        });
        chosen.unwrap_or(key).clone()
    }

    pub fn remove(&mut self, key: &LookupKey, watches: &mut Watches) {
        self.due.remove(key);
        if let Some(watch) = self.fetches.remove(key).and_then(|fetch| fetch.watch) {
            self.leave(&watch, key, watches);
        }
    }

    fn leave(&mut self, watch: &Key, key: &LookupKey, watches: &mut Watches) {
        let served = self.served.entry(watch.clone()).or_default();
        served.remove(key);
        if served.is_empty() {
            self.served.remove(watch);
            watches.stop(&Watched::Sources(watch.clone()));
        }
    }

    pub fn handle(
        &mut self,
        watch: &Key,
        event: WatchEvent,
        is_news: bool,
        may_span: bool,
        watches: &mut Watches,
        now: Time,
    ) {
        let served = || Vec::from_iter(self.served.get(watch).into_iter().flatten().cloned());
        match event {
            WatchEvent::Put(item) | WatchEvent::Removed(item) => {
                let namespace = Some(&item.namespace).filter(|name| !name.is_empty());
                for key in [
                    watch.about(namespace, Some(&item.name)),
                    watch.about(namespace, None),
                    watch.about(None, None),
                ] {
                    self.refresh(&key, now);
                }
            }
            WatchEvent::Failed(error) if is_news => {
                for key in served() {
                    if error.is_forbidden() && key != *watch {
                        self.refused.insert(LookupKey::clone(watch));
                        self.leave(watch, &key, watches);
                        self.add(&key, may_span, watches, now);
                    } else {
                        self.refresh(&key, now);
                    }
                }
            }
            WatchEvent::ListEnded(_) => served().iter().for_each(|key| self.refresh(key, now)),
            WatchEvent::ListBegan | WatchEvent::Failed(_) => {}
        }
    }

    /// `is_sweeping` tells that more lookups are likely to follow.
    pub fn fetch_due(&mut self, is_sweeping: bool, tasks: &mut Vec<Task>, now: Time) {
        // What one wide watch serves can be listed with the same rights.
        let mut batches = BTreeMap::<Key, (Time, Vec<Key>)>::new();
        for (key, time) in self.due.iter().filter(|(_, time)| **time <= now) {
            let Some(fetch) = self.fetches.get(key).filter(|fetch| !fetch.is_running) else {
                continue;
            };
            let wide = fetch.watch.as_ref().filter(|_| key.name.is_some());
            let (oldest, keys) = batches
                .entry(wide.unwrap_or(key).clone())
                .or_insert((*time, Vec::new()));
            *oldest = (*time).min(*oldest);
            keys.push(key.clone());
        }
        for (watch, (oldest, keys)) in batches {
            if is_sweeping && keys[0] != watch && now.since(oldest) < GATHERING_TIME {
                continue;
            }
            for key in &keys {
                self.due.remove(key);
                self.fetches.entry(key.clone()).and_modify(|fetch| {
                    fetch.is_running = true;
                    fetch.not_before = now + SHORTEST_INTERVAL;
                });
            }
            let (named, lists): (Vec<_>, Vec<_>) =
                keys.into_iter().partition(|key| key.name.is_some());
            let size = if named.len() > MAX_SINGLE_READS {
                named.len()
            } else {
                1
            };
            let batches = named.chunks(size).chain(lists.chunks(1));
            tasks.extend(batches.map(|keys| Task::LookUp(keys.to_vec(), now)));
        }
    }

    pub fn fetched(
        &mut self,
        key: &LookupKey,
        is_answered: bool,
        asked_at: Time,
        watches: &Watches,
        now: Time,
    ) {
        let Some(fetch) = self.fetches.get_mut(key) else {
            return;
        };
        fetch.is_running = false;
        fetch.fresh_as_of = Some(asked_at);
        let is_watched = fetch
            .watch
            .clone()
            .is_some_and(|watch| watches.is_synced(&Watched::Sources(watch)));
        if !is_answered || !is_watched {
            self.refresh(key, now + POLL_PERIOD.mul_f64(0.5 + fastrand::f64() / 2.0));
        }
    }
}
