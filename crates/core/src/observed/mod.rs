//! Marked objects as they were last observed.

mod healths;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

pub use healths::{Damage, Healths, by_template};
use nsconfig_object::{
    ConfigId, DesiredObject, FieldSet, Kind, Mark, Name, ObjectKey, Observed, Pair, PairName, Pool,
    Role, TemplateId, Time, Traits, of_kind,
};
use nsconfig_protocol::Item;
use serde_json::Value;
use serde_json::value::RawValue;

/// What a watch showed of an object.
pub enum Sighting {
    /// The JSON is not parsed where it is only the echo of our own write.
    Present {
        version: u64,
        json: Box<RawValue>,
        list_began: Time,
    },
    /// It left its watch: it was deleted, or its label was stripped.
    Lost { version: u64 },
}

impl Sighting {
    pub fn of_item(item: Item, list_began: Time) -> Self {
        Self::Present {
            version: item.version(),
            json: item.into_json(),
            list_began,
        }
    }

    pub fn of(object: &Value, list_began: Time) -> Self {
        let version = object["metadata"]["resourceVersion"].as_str();
        Self::Present {
            version: version.and_then(|text| text.parse().ok()).unwrap_or(0),
            json: serde_json::value::to_raw_value(object).unwrap_or_default(),
            list_began,
        }
    }
}

/// Objects with a mark of one config.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MarkCounts {
    pub owned: u32,
    pub merged: u32,
    pub retained: u32,
}

impl MarkCounts {
    pub fn enforced(self) -> u32 {
        self.owned + self.merged
    }

    fn of(&mut self, role: Role) -> &mut u32 {
        match role {
            Role::Owner => &mut self.owned,
            Role::Merged => &mut self.merged,
            Role::Retained => &mut self.retained,
        }
    }
}

#[derive(Default)]
struct Entry {
    observed: Option<Observed>,
    observed_at: Time,
    /// When the list began whose watch last showed it. A reply does not count.
    listed_at: Time,
}

#[derive(Default)]
pub struct Observations {
    /// Boxed, since a tree that is filled in order stays half empty.
    entries: BTreeMap<ObjectKey, Box<Entry>>,
    /// They left their watch, or a write went unanswered, so what was observed is only a memory.
    unsure: BTreeSet<ObjectKey>,
    counts: BTreeMap<ConfigId, MarkCounts>,
    /// The latest sightings of objects that are being worked on. Each may be an echo of that work.
    postponed: HashMap<ObjectKey, Sighting>,
    field_sets: Pool<FieldSet>,
    traits: Pool<Traits>,
    pairs: Pool<PairName>,
    /// Objects that were deleted to be made again, until that is done.
    predecessors: HashMap<ObjectKey, Arc<Value>>,
    /// The templates whose latest new object turned out to be there already.
    merging: HashSet<TemplateId>,
    doubts_ended: u64,
}

impl Observations {
    pub fn get(&self, key: &ObjectKey) -> Option<&Observed> {
        self.entries.get(key)?.observed.as_ref()
    }

    pub fn marks(&self, key: &ObjectKey) -> impl Iterator<Item = &Mark> + Clone + use<'_> {
        self.get(key).into_iter().flat_map(Observed::marks)
    }

    pub fn is_unsure(&self, key: &ObjectKey) -> bool {
        self.unsure.contains(key)
    }

    /// How often an object that was in doubt has become known.
    pub fn doubts_ended(&self) -> u64 {
        self.doubts_ended
    }

    pub fn counts(&self, id: &ConfigId) -> MarkCounts {
        self.counts.get(id).copied().unwrap_or_default()
    }

    /// The configs that have any mark.
    pub fn configs(&self) -> impl Iterator<Item = (&ConfigId, MarkCounts)> {
        self.counts.iter().map(|(id, counts)| (id, *counts))
    }

    pub fn objects(&self) -> impl Iterator<Item = (&ObjectKey, &Observed)> {
        let entries = self.entries.iter();
        entries.filter_map(|(key, entry)| Some((key, entry.observed.as_ref()?)))
    }

    /// Those that are observed or in doubt. No namespace means all.
    pub fn keys_of<'a>(
        &'a self,
        kind: &'a Kind,
        namespace: Option<&'a Name>,
    ) -> impl Iterator<Item = &'a ObjectKey> {
        of_kind(&self.entries, kind, namespace).map(|(key, _)| key)
    }

    /// The inventory's own copy of a key, so that each is stored once.
    pub(crate) fn interned(&self, key: &ObjectKey) -> Option<&ObjectKey> {
        self.entries.get_key_value(key).map(|(key, _)| key)
    }

    /// One copy of each pair serves its claims and its marks.
    pub(crate) fn interned_pair(&mut self, pair: &Pair) -> Pair {
        let known = self.counts.get_key_value(&pair.config);
        let config = known.map_or(&pair.config, |(id, _)| id);
        let mut pair = Pair::new(config.clone(), pair.subject.clone());
        pair.intern(&mut self.pairs);
        pair
    }

    /// Whether this version or a later one is known already.
    pub(crate) fn confirm(
        &mut self,
        key: &ObjectKey,
        version: u64,
        list_began: Time,
        now: Time,
    ) -> bool {
        let Some(entry) = self.entries.get_mut(key).filter(|_| version != 0) else {
            return false;
        };
        match entry.observed.as_ref().map(|observed| observed.version) {
            Some(known) if known == version => {
                entry.observed_at = now;
                true
            }
            // After a restore of etcd, a list shows an earlier version than the one that we know.
            Some(known) => known > version && entry.observed_at >= list_began,
            None => false,
        }
    }

    /// Sets what is certain of the object, and returns what was known before.
    pub(crate) fn record(
        &mut self,
        key: &ObjectKey,
        mut observed: Option<Observed>,
        now: Time,
    ) -> Option<Observed> {
        if let Some(observed) = &mut observed {
            observed.intern(&mut self.field_sets, &mut self.traits);
            for holding in observed.holdings.iter_mut() {
                holding.mark.pair = self.interned_pair(&holding.mark.pair);
            }
            for (config, role) in roles(observed) {
                *self.counts.entry(config.clone()).or_default().of(role) += 1;
            }
        }
        let old = if observed.is_some() {
            let entry = Entry {
                observed,
                observed_at: now,
                listed_at: self
                    .entries
                    .get(key)
                    .map_or_else(Time::default, |it| it.listed_at),
            };
            self.entries.insert(key.clone(), Box::new(entry))
        } else {
            self.entries.remove(key)
        };
        self.doubts_ended += u64::from(self.unsure.remove(key));
        let old = old?.observed?;
        for (config, role) in roles(&old) {
            let counts = self.counts.entry(config.clone()).or_default();
            *counts.of(role) -= 1;
            if *counts == MarkCounts::default() {
                self.counts.remove(config);
            }
        }
        Some(old)
    }

    pub(crate) fn doubt(&mut self, key: &ObjectKey) {
        self.entries.entry(key.clone()).or_default();
        self.unsure.insert(key.clone());
    }

    /// An object without marks is of interest only while something renders it.
    pub(crate) fn forget_if_unmarked(&mut self, key: &ObjectKey) {
        if !self.is_unsure(key) && self.marks(key).next().is_none() {
            self.entries.remove(key);
        }
    }

    pub(crate) fn note_shown(&mut self, key: &ObjectKey, list_began: Time) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.listed_at = list_began;
        }
    }

    /// How a finished list of this version tells that the object is gone, if it did not show it.
    pub(crate) fn missed_by_list(
        &self,
        key: &ObjectKey,
        began: Time,
        version: u64,
    ) -> Option<Sighting> {
        if matches!(self.postponed.get(key), Some(Sighting::Present { list_began, .. }) if *list_began >= began)
        {
            return None;
        }
        match self.entries.get(key).filter(|it| it.observed.is_some()) {
            Some(entry) if entry.observed_at < began => Some(Sighting::Lost { version: 0 }),
            Some(entry) if entry.listed_at >= began || self.marks(key).next().is_none() => None,
            // A reply may have come during the list, from a write that the list is later than.
            _ => Some(Sighting::Lost { version }),
        }
    }

    pub(crate) fn predecessor(&self, key: &ObjectKey) -> Option<Arc<Value>> {
        self.predecessors.get(key).cloned()
    }

    pub(crate) fn set_predecessor(&mut self, key: &ObjectKey, predecessor: Option<Arc<Value>>) {
        match predecessor {
            Some(object) => self.predecessors.insert(key.clone(), object),
            None => self.predecessors.remove(key),
        };
    }

    pub(crate) fn likely_exists(&self, desired: &DesiredObject) -> bool {
        desired.key.is_default_service_account() || self.merging.contains(&desired.template_id())
    }

    pub(crate) fn note_existence(&mut self, template: TemplateId, existed: bool) {
        if existed {
            self.merging.insert(template);
        } else {
            self.merging.remove(&template);
        }
    }

    pub(crate) fn postpone(&mut self, key: &ObjectKey, sighting: Sighting) {
        self.postponed.insert(key.clone(), sighting);
    }

    pub(crate) fn take_postponed(&mut self, key: &ObjectKey) -> Option<Sighting> {
        self.postponed.remove(key)
    }
}

/// Each config's roles on an object, once each.
fn roles(observed: &Observed) -> Vec<(&ConfigId, Role)> {
    let mut roles = Vec::with_capacity(1);
    for role in observed.marks().map(|mark| (&mark.pair.config, mark.role)) {
        if !roles.contains(&role) {
            roles.push(role);
        }
    }
    roles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_objects_entry_keeps_to_its_allocation_size() {
        assert!(size_of::<Entry>() <= 128);
    }
}
