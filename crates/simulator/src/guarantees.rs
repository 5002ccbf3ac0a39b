//! What must hold of every change that the operator makes, in any history.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nsconfig_histories::{GRACE, Key, OWN_NAMESPACE, TOKENS};
use nsconfig_object::Time;

use crate::failure::{Failure, ensure};
use crate::simulation::{Act, STRETCH};
use crate::store::Actor;
use crate::store::kinds::Served;
use crate::user::key_of;

/// Between the reads that confirm a deletion and the deletion, the object may become wanted again.
const CONFIRMATION_TIME: Duration = Duration::from_secs(10);
/// A request that failed is tried again within this.
const RECOVERY_TIME: Duration = Duration::from_secs(60);
/// Two writes that were sent a second apart may arrive closer.
const STATUS_PERIOD: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Guarantees {
    /// Since when each object that is wanted has been so without a break.
    wanted_since: BTreeMap<Key, Time>,
    /// When each object was first unwanted, since the operator was last at rest.
    first_unwanted: BTreeMap<Key, Time>,
    /// By the config's UID.
    status_writes: BTreeMap<String, (Actor, Time)>,
    pub deletions: u64,
}

impl Guarantees {
    pub fn note_wanted(&mut self, wanted: BTreeSet<Key>, now: Time) {
        for (key, _) in self
            .wanted_since
            .extract_if(.., |key, _| !wanted.contains(key))
        {
            self.first_unwanted.entry(key).or_insert(now);
        }
        for key in wanted {
            self.wanted_since.entry(key).or_insert(now);
        }
    }

    pub fn note_absence(&mut self, key: Key, now: Time) {
        self.first_unwanted.entry(key).or_insert(now);
    }

    pub fn note_rest(&mut self) {
        self.first_unwanted
            .retain(|key, _| !self.wanted_since.contains_key(key));
    }

    /// Returns the object that was deleted, if the operator deleted one that is not its own record.
    pub fn check(&mut self, act: &Act) -> Result<Option<Key>, Failure> {
        let change = &act.change;
        let key = key_of(&change.address);
        if Served::find(change.address.plural).is_some_and(Served::is_config) {
            self.check_status(act, &key)?;
        }
        let new = change.new.as_ref().filter(|new| !new.is_terminating());
        if let Some(new) = new {
            let mut shown = new.json().to_owned();
            if change.address.plural == "secrets" {
                shown = new.object["metadata"].to_string();
            }
            ensure!(
                !TOKENS.iter().any(|token| shown.contains(token)),
                "Secrets stay secret",
                "{key:?} is {shown}"
            );
        }
        let Some(old) = change
            .old
            .as_ref()
            .filter(|old| new.is_none() && !(old.is_terminating() && change.new.is_some()))
        else {
            return Ok(None);
        };
        ensure!(
            old.creator != Actor::Other,
            "it deletes only what it owns",
            "{key:?} was someone else's"
        );
        ensure!(!key.is_retained(), "data stays", "{key:?} was deleted");
        self.deletions += 1;
        Ok(Some(key).filter(|key| key.namespace != OWN_NAMESPACE))
    }

    /// For a deletion that is not a step in making the object again.
    pub fn check_timing(&self, act: &Act, key: &Key) -> Result<(), Failure> {
        if let Some(first) = self.first_unwanted.get(key) {
            let absence = act.time.since(*first);
            ensure!(
                absence >= GRACE * STRETCH,
                "a brief absence changes nothing",
                "{key:?} was deleted after {absence:?}"
            );
        }
        if let Some(since) = self.wanted_since.get(key)
            && act.time.since(act.disturbed) > RECOVERY_TIME
        {
            let wanted = act.time.since(*since);
            ensure!(
                wanted <= CONFIRMATION_TIME,
                "a stale view deletes nothing",
                "{key:?} had been wanted for {wanted:?}"
            );
        }
        Ok(())
    }

    fn check_status(&mut self, act: &Act, key: &Key) -> Result<(), Failure> {
        const GUARANTEE: &str = "it writes only a config's status, at most once a second";
        let [old, new] = [&act.change.old, &act.change.new].map(|stored| {
            let mut object = stored.as_ref()?.object.clone();
            object["status"].take();
            object["metadata"]["resourceVersion"].take();
            Some(object)
        });
        ensure!(old == new, GUARANTEE, "{key:?} was changed");
        let uid = new.unwrap_or_default()["metadata"]["uid"].to_string();
        let last = self.status_writes.insert(uid, (act.change.actor, act.time));
        if let Some((_, time)) = last.filter(|(actor, _)| *actor == act.change.actor) {
            let gap = act.time.since(time);
            let was_delayed = act.time.since(act.disturbed) < RECOVERY_TIME;
            ensure!(
                gap >= STATUS_PERIOD || was_delayed,
                GUARANTEE,
                "{key:?} was written after {gap:?}"
            );
        }
        Ok(())
    }
}
