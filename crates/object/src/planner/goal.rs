//! All that is wanted of one object.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use super::step::Purpose;
use super::{generated, priority};
use crate::desired_object::DesiredObject;
use crate::marks::Keyring;
use crate::names::{ConfigId, Name, ObjectKey, Pair};
use crate::observed::Observed;
use crate::policy::{Leaver, ObjectFacts, Provenance, Serial, release_of};
use crate::time::Time;

#[derive(Clone, Debug)]
pub struct Goal {
    pub key: ObjectKey,
    /// Highest priority first, then oldest config, then by subject name.
    pub desired_objects: Vec<DesiredObject>,
    /// The same as they were rendered, where they differ in priority.
    pub unconceded: Vec<DesiredObject>,

    pub leavers: Vec<Leaver>,
    /// Marks that stay, but whose fields a desired object may take. Any other mark holds its fields.
    pub yielding: Vec<Pair>,
    /// Those of them whose account may no longer write the object, so that their priority counts for nothing.
    pub powerless: Vec<Pair>,
    /// Those of them whose config has gone and left the object behind.
    pub orphaned: Vec<Pair>,
    /// Marks of configs that are not ours. Their own operator may remove them.
    pub unmanaged: Vec<Pair>,
    pub remembered: Option<Observed>,
    /// The object as it was when it was deleted to be made again.
    pub predecessor: Option<Arc<Value>>,
    pub provenance: Provenance,
    /// For the marks that this turn is the first to write.
    pub serial: Serial,
    /// What is remembered is not enough to act on.
    pub must_read: bool,
    /// Others like it were there before us, so trying to create it would likely be a request lost.
    pub likely_exists: bool,
    /// Someone who cannot write now still renders the object.
    pub kept_alive: bool,
    /// Its kind is never made again.
    pub is_data: bool,
    /// False while a deletion would need approval.
    pub may_delete: bool,
    /// The operator's.
    pub own_namespace: Option<Name>,
    pub keyring: Arc<Keyring>,
    pub now: Time,
    pub superseded: Arc<AtomicBool>,
}

impl Goal {
    /// `desired_objects` come oldest config first.
    pub fn new(
        key: ObjectKey,
        mut desired_objects: Vec<DesiredObject>,
        remembered: Option<Observed>,
        keyring: Arc<Keyring>,
    ) -> Self {
        desired_objects.sort_by_key(|desired| Reverse(desired.priority));

        let mut goal = Self {
            is_data: key.kind.holds_data(),
            key,
            unconceded: Vec::new(),
            desired_objects,

            leavers: Vec::new(),
            yielding: Vec::new(),
            powerless: Vec::new(),
            orphaned: Vec::new(),
            unmanaged: Vec::new(),
            remembered,
            predecessor: None,
            provenance: Provenance::default(),
            serial: Serial::default(),
            must_read: false,
            likely_exists: false,
            kept_alive: false,
            may_delete: false,
            own_namespace: None,
            keyring,
            now: Time::default(),
            superseded: Arc::default(),
        };
        goal.rank();
        goal.settle(None);
        goal
    }

    /// Drops the other pairs' renders.
    pub fn narrow_to(&mut self, is_meant: impl Fn(&Pair) -> bool) {
        self.desired_objects
            .retain(|desired| is_meant(&desired.pair));
        self.unconceded.retain(|desired| is_meant(&desired.pair));
    }

    fn has_ranks(&self) -> bool {
        let marks = self.remembered.iter().flat_map(Observed::marks);
        let others = marks.filter(|mark| self.desired(&mark.pair).is_none());
        let mut priorities = (self.desired_objects.iter().map(|desired| desired.priority))
            .chain(others.map(|mark| mark.details().priority.unwrap_or(0)));
        let first = priorities.next();
        priorities.any(|priority| Some(priority) != first)
    }

    /// Settles disputes between priorities anew, by the object as it is remembered and as it is.
    pub(super) fn concede(&mut self, live: Option<&Value>) {
        if self.rank() || self.key.kind.is_secret() {
            self.settle(live);
        }
    }

    /// Starts again from the renders as they were, and returns whether they differ in priority.
    fn rank(&mut self) -> bool {
        if !self.unconceded.is_empty() {
            self.desired_objects.clone_from(&self.unconceded);
        } else if self.has_ranks() {
            self.unconceded.clone_from(&self.desired_objects);
        }
        !self.unconceded.is_empty()
    }

    fn settle(&mut self, live: Option<&Value>) {
        let holdings = self.remembered.iter().flat_map(Observed::enforced);
        let is_absent = |pair: &Pair| !self.pairs().chain(&self.powerless).any(|it| it == pair);
        let absent = Vec::from_iter(holdings.filter(|it| is_absent(&it.mark.pair)).cloned());
        for index in 0..self.desired_objects.len() {
            let (before, rest) = self.desired_objects.split_at_mut(index);
            let desired = &mut rest[0];
            if let Some(observed) = &self.remembered {
                priority::concede_to_absent(desired, &absent, live);
                priority::concede(desired, before, observed, live);
                desired.keep_generated(generated::kept_keys(desired, observed, live));
            }
            // With the object's name in it, equal Secrets cannot be told to be equal.
            desired.keyed_digest = desired.digest_under(&self.keyring);
            // Without the key, values that are in place are the only sign that the render is the same.
            let observed = self
                .remembered
                .as_ref()
                .filter(|_| self.keyring.is_credulous());
            if let Some(holding) = observed.and_then(|observed| observed.holding(&desired.pair))
                && desired.replicas.is_none()
                && holding.has_values_of(&self.key.kind, &desired.body)
            {
                desired.keyed_digest = holding.mark.digest;
            }
        }
    }

    /// Whether what is wanted has changed since this goal was set. Nothing may be removed for it then.
    pub fn is_superseded(&self) -> bool {
        self.superseded.load(Ordering::Relaxed)
    }

    /// The object as it was last seen.
    pub fn remembered(&self) -> Option<&Observed> {
        self.remembered.as_ref()
    }

    /// Whether another process may have deleted the object to make it again, and stored its values.
    pub fn may_have_predecessor(&self) -> bool {
        let takes_over = |desired: &DesiredObject| {
            let leaves_any = !desired.excluded.is_empty() || desired.replicas.is_some();
            !desired.generate.is_empty() || (leaves_any && self.remembered.is_some())
        };
        let mut desired_objects = self.desired_objects.iter();
        desired_objects.any(|desired| desired.recreate && takes_over(desired))
    }

    /// The configs that a step could be taken for.
    pub fn configs(&self) -> impl Iterator<Item = &ConfigId> {
        self.pairs().map(|pair| &pair.config)
    }

    pub fn pairs(&self) -> impl Iterator<Item = &Pair> {
        let desiring = self.desired_objects.iter().map(|desired| &desired.pair);
        desiring.chain(self.leavers.iter().map(Leaver::pair))
    }

    pub(crate) fn desired(&self, pair: &Pair) -> Option<&DesiredObject> {
        self.desired_objects
            .iter()
            .find(|desired| desired.pair == *pair)
    }

    pub(crate) fn leaver(&self, pair: &Pair) -> Option<&Leaver> {
        self.leavers.iter().find(|leaver| leaver.pair == *pair)
    }

    pub(crate) fn standing<'a>(&'a self, observed: &'a Observed) -> ObjectFacts<'a> {
        let is_own_namespace =
            self.key.kind.is_namespace() && self.own_namespace.as_ref() == Some(&self.key.name);
        ObjectFacts {
            powerless: &self.powerless,
            key: &self.key,
            observed,
            is_own_namespace,
        }
    }

    /// Delete, Retain or Withdraw; none where the mark stays for now, or is not there.
    pub fn release_of(
        &self,
        leaver: &Leaver,
        observed: &Observed,
        is_wanted: bool,
    ) -> Option<Purpose> {
        release_of(
            self.standing(observed),
            &leaver.pair,
            &self.leavers,
            is_wanted,
        )
    }
}
