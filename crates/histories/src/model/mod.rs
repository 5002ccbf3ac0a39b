//! What the cluster may look like after a round. It shares no code with the operator.
//!
//! The operator may see any of a round's moments or none, and each of its watches at another
//! moment. Where that decides the outcome, both are allowed, and the next round starts from the
//! one that came about.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::key::{HUB, Key};
use crate::template::{Template, could_render};
use crate::world::{CONFIGS, Demand, Health, World};

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub uid: String,
    pub content: Value,
    pub is_marked: bool,
}

pub type Objects = BTreeMap<Key, Object>;

/// A config, a subject and an object.
type Claim = (&'static str, String, Key);

#[derive(Clone, Default)]
pub struct Model {
    /// Every moment of this round, from the end of the last.
    moments: Vec<World>,
    /// The cluster at the end of the last round.
    before: Objects,
    /// What others made, as they made it.
    bystanders: BTreeMap<Key, Value>,
    subjects: BTreeSet<String>,
    /// By others, in this round.
    deleted: BTreeSet<Key>,
    edited: BTreeSet<Key>,
    /// Stripped of their marks where the operator may not have seen it, and so anyone's from then on.
    disowned: BTreeSet<Key>,
    /// Claims that the operator must know of.
    certain: BTreeSet<Claim>,
    /// Claims that it may have made and not given up.
    possible: BTreeSet<Claim>,
}

/// The rules for the end of a round.
pub struct Expectation {
    /// The model as the next round finds it.
    next: Model,
    required: BTreeMap<Key, Value>,
    /// Rendered or held by a config that is failing or suspended.
    unsettled: BTreeSet<Key>,
    /// Wanted, or not known to be unwanted, at every moment.
    protected: BTreeSet<Key>,
    /// Bindings that may have needed another `roleRef`.
    replaceable: BTreeSet<Key>,
    writable: BTreeSet<Key>,
    ever_claimed: BTreeSet<Key>,
    deleted: BTreeSet<Key>,
    edited: BTreeSet<Key>,
}

impl Model {
    pub fn note(&mut self, world: &World) {
        for (name, tenant) in &world.tenants {
            if self.subjects.insert(name.clone()) {
                self.bystanders.extend(tenant.own_objects(name));
            }
        }
        self.moments.push(world.clone());
    }

    pub fn note_bystander(&mut self, key: Key, content: Value) {
        self.bystanders.insert(key, content);
    }

    pub fn note_deletion(&mut self, key: &Key) {
        self.certain.retain(|claim| claim.2 != *key);
        self.deleted.insert(key.clone());
    }

    pub fn note_edit(&mut self, key: &Key) {
        self.edited.insert(key.clone());
    }

    pub fn note_disowned(&mut self, keys: impl IntoIterator<Item = Key>) {
        self.disowned.extend(keys);
    }

    pub fn has_disowned(&self) -> bool {
        !self.disowned.is_empty()
    }

    fn demands(&self, world: &World) -> BTreeMap<(&'static str, String), Demand> {
        let pairs = CONFIGS.iter().flat_map(|config| {
            self.subjects
                .iter()
                .map(|subject| (*config, subject.clone()))
        });
        pairs
            .map(|(config, subject)| ((config, subject.clone()), world.demand(config, &subject)))
            .collect()
    }

    /// The tenants of each moment with the configs of each, as two watches may show them.
    fn views(&self) -> Vec<World> {
        let source = self.moments.iter().find_map(|moment| moment.source);
        let mut all_tenants = Vec::from_iter(self.moments.iter().map(|moment| &moment.tenants));
        let mut all_configs = Vec::from_iter(self.moments.iter().map(|moment| &moment.configs));
        all_tenants.dedup();
        all_configs.dedup();
        let mut views = Vec::new();
        for tenants in all_tenants {
            views.extend(all_configs.iter().map(|&configs| World {
                tenants: tenants.clone(),
                configs: configs.clone(),
                source,
            }));
        }
        views
    }

    fn replaceable(&self) -> BTreeSet<Key> {
        let configs = self
            .moments
            .iter()
            .filter_map(|moment| moment.configs.get("base"));
        let versions = BTreeSet::from_iter(configs.map(|config| format!("v{}", config.version)));
        let bindings = self
            .subjects
            .iter()
            .map(|subject| Key::new("rolebindings", subject, "editors"));
        let has_other_role = |key: &Key| {
            let earlier = self
                .before
                .get(key)
                .map(|object| &object.content[0]["name"]);
            versions.len() > 1
                || earlier.is_some_and(|role| versions.iter().any(|version| role != version))
        };
        bindings.filter(has_other_role).collect()
    }

    pub fn expectation(&self) -> Expectation {
        let mut next = self.clone();
        let views = self.views();
        // A handover is no deletion, so it does not wait for a watch that is behind.
        for demands in views.iter().map(|view| self.demands(view)) {
            next.certain.retain(|(config, subject, key)| {
                let demand = &demands[&(*config, subject.clone())];
                let is_taken = || demands.values().any(|it| it.required.contains_key(key));
                demand.must_keep || demand.required.contains_key(key) || !is_taken()
            });
        }
        let mut protected: Option<BTreeSet<Key>> = None;
        for moment in &self.moments {
            let demands = self.demands(moment);
            next.certain.retain(|(config, subject, key)| {
                let demand = &demands[&(*config, subject.clone())];
                // Another config may take over what an orphaned one left, and then delete it.
                let state = moment.configs.get(config);
                let is_orphaned = state.is_some_and(|it| it.health == Health::Orphaned);
                // One subject's mark stands for all on a shared object, and goes with its template.
                let is_dropped = key.namespace == HUB
                    && state.is_some_and(|it| {
                        !it.health.is_frozen() && !it.templates.contains(&Template::Shared)
                    });
                let is_free = is_dropped || is_orphaned && could_render(config, key);
                (demand.must_keep && !is_free) || demand.required.contains_key(key)
            });
            let required = demands.values().flat_map(|demand| demand.required.keys());
            let now: BTreeSet<Key> = required
                .chain(next.certain.iter().map(|claim| &claim.2))
                .cloned()
                .collect();
            protected = Some(protected.map_or_else(|| now.clone(), |earlier| &earlier & &now));
        }

        // Whatever a config held, it may have withdrawn at a moment when it was free to.
        let was_free = |config: &str| {
            let mut states = self.moments.iter().map(|moment| moment.configs.get(config));
            states.any(|state| state.is_none_or(|state| state.health == Health::Sound))
        };
        let released = self.possible.iter().filter(|(config, ..)| was_free(config));
        next.edited.extend(released.map(|(.., key)| key.clone()));

        let mut writable = BTreeSet::new();
        for view in &views {
            for ((config, subject), demand) in self.demands(view) {
                for key in demand.required.into_keys().chain(demand.optional) {
                    if !view.configs[config].health.is_frozen() {
                        writable.insert(key.clone());
                    }
                    next.possible.insert((config, subject.clone(), key));
                }
            }
        }
        let ever_claimed = next.possible.iter().map(|claim| claim.2.clone()).collect();

        let demands = self.demands(self.moments.last().expect("a first moment"));
        // A release also waits for any other pair that might render the object, and is failing.
        let lingers = |(config, subject, key): &Claim| {
            demands.iter().any(|((other, its_subject), demand)| {
                let is_near = its_subject == subject || key.namespace == HUB;
                // So it does for a refused object that, after a restart, looks like its successor.
                let may_succeed =
                    demand.has_conflict && other == config && key.resource == "configmaps";
                is_near
                    && (may_succeed
                        || demand.may_keep && (other == config || could_render(other, key)))
            })
        };
        next.possible.retain(lingers);
        let lingering = next.possible.clone();
        let mut required = BTreeMap::new();
        for ((config, subject), demand) in &demands {
            for (key, content) in &demand.required {
                let claim = (*config, subject.clone(), key.clone());
                // A stopped config may still be the holder.
                if !lingering
                    .iter()
                    .any(|other| other.2 == *key && other.0 != *config)
                {
                    required.insert(key.clone(), content.clone());
                    next.certain.insert(claim.clone());
                }
                next.possible.insert(claim);
            }
        }
        next.moments.drain(..self.moments.len() - 1);
        Expectation {
            required,
            unsettled: lingering.into_iter().map(|claim| claim.2).collect(),
            protected: protected.unwrap_or_default(),
            replaceable: self.replaceable(),
            writable,
            ever_claimed,
            deleted: std::mem::take(&mut next.deleted),
            edited: std::mem::take(&mut next.edited),
            next,
        }
    }
}

impl Expectation {
    /// Why the operator must not have deleted this in the round.
    pub fn objection_to_deleting(&self, key: &Key) -> Option<&'static str> {
        if self.next.bystanders.contains_key(key)
            || !self.ever_claimed.contains(key) && !key.is_retained()
        {
            Some("a bystander")
        } else if key.is_retained() {
            Some("retained data")
        } else {
            let is_protected = self.protected.contains(key) && !self.may_be_made_again(key);
            is_protected.then_some("wanted throughout")
        }
    }

    fn may_be_made_again(&self, key: &Key) -> bool {
        self.replaceable.contains(key)
    }

    pub fn differences(&self, cluster: &Objects) -> Vec<String> {
        let Model {
            before,
            bystanders,
            subjects,
            moments,
            disowned,
            ..
        } = &self.next;
        // The namespace controller empties a deleted namespace in its own time.
        let is_going = |key: &Key| {
            subjects.contains(key.home()) && !moments[0].tenants.contains_key(key.home())
        };
        let is_disowned =
            |key: &Key| disowned.contains(key) || disowned.contains(&Key::namespace(key.home()));
        let keys = cluster
            .keys()
            .chain(before.keys())
            .chain(bystanders.keys())
            .chain(self.required.keys());
        let keys: BTreeSet<&Key> = keys
            .filter(|key| !is_going(key) && !is_disowned(key))
            .collect();
        let describe = |key: &Key| {
            Some(format!(
                "{key:?}: {}",
                self.difference(key, cluster.get(key))?
            ))
        };
        keys.into_iter().filter_map(describe).collect()
    }

    fn difference(&self, key: &Key, found: Option<&Object>) -> Option<String> {
        let earlier = self
            .next
            .before
            .get(key)
            .filter(|_| !self.deleted.contains(key));
        if let (Some(earlier), Some(why)) = (earlier, self.objection_to_deleting(key))
            && found.is_none_or(|found| found.uid != earlier.uid)
        {
            return Some(format!("is gone or replaced, and is {why}"));
        }
        let (required, original) = (self.required.get(key), self.next.bystanders.get(key));
        let is_unsettled = self.unsettled.contains(key);
        let Some(found) = found else {
            return required
                .or(original)
                .map(|content| format!("is missing; expected {content}"));
        };
        let is_untouched = !self.writable.contains(key) && !self.edited.contains(key);
        let unchanged = earlier
            .filter(|_| is_untouched)
            .map(|earlier| &earlier.content);
        if let Some(content) = required
            .or(original.filter(|_| !is_unsettled))
            .or(unchanged)
            && found.content != *content
        {
            return Some(format!("is {}; expected {content}", found.content));
        }
        let may_exist = earlier.is_some() || self.writable.contains(key);
        match (required, original) {
            (Some(_), _) => (!found.is_marked).then(|| "has no marks".into()),
            (None, Some(_)) => None,
            _ if may_exist && (is_unsettled || key.is_retained()) => None,
            _ => Some("exists, and is not wanted".into()),
        }
    }

    pub fn next_round(mut self, cluster: Objects) -> Model {
        self.next
            .certain
            .retain(|claim| cluster.contains_key(&claim.2));
        Model {
            before: cluster,
            ..self.next
        }
    }
}

#[cfg(test)]
mod tests;
