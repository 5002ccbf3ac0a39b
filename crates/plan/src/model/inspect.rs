//! What the command line asks of a model, beyond what the operator does.

use nsconfig_api::AdoptionPolicy;
use serde_json::Value;

use super::entry::Entry;
use super::{Environment, Model};
use crate::{ConfigId, DesiredObject, Goal, Name, ObjectKey, Pair, Priority, Role};

impl Model {
    /// The pairs that render the object.
    pub fn claimants(&self, key: &ObjectKey) -> impl Iterator<Item = &Pair> {
        let claims = self.entries.get(key).into_iter().flat_map(|e| &e.claims);
        claims.map(|claim| &claim.pair)
    }

    /// The pairs that render the object, then those that have a mark on it.
    pub fn pairs_of(&self, key: &ObjectKey) -> impl Iterator<Item = &Pair> {
        let marks = self.entries.get(key).into_iter().flat_map(Entry::marks);
        self.claimants(key).chain(marks.map(|mark| &mark.pair))
    }

    /// Ends the turn of an object that the caller does not ask about.
    pub fn pass_over(&mut self, key: &ObjectKey) {
        self.update(key, |entry| entry.is_pending = false);
    }

    /// As of the last review: objects that stay though no longer rendered, each with its subject and why.
    pub fn deferred(&self, id: &ConfigId) -> &[(ObjectKey, Name, String)] {
        self.configs.get(id).map_or(&[], |state| &state.deferred)
    }

    /// As [`Self::begin`], with the chosen pairs taking the object over. `overrules` includes those
    /// whose templates state another `adoptionPolicy`.
    pub fn begin_adoption(
        &mut self,
        key: &ObjectKey,
        environment: &dyn Environment,
        overrules: bool,
        is_chosen: impl Fn(&Pair) -> bool,
    ) -> Option<Goal> {
        let adopters: Vec<Pair> = self
            .claimants(key)
            .filter(|pair| is_chosen(pair) && self.may_adopt(key, pair))
            .cloned()
            .collect();
        let adopts = |pair: &Pair, stated: Option<AdoptionPolicy>| {
            (overrules || stated.is_none()) && adopters.binary_search(pair).is_ok()
        };
        // The right to a namespace comes from its own marks alone, never from adopting what is in it.
        if key.kind.is_namespace() {
            self.update(key, |entry| {
                for claim in entry
                    .claims
                    .iter_mut()
                    .filter(|claim| adopts(&claim.pair, claim.terms.entitlement.adoption))
                {
                    claim.terms.entitlement.adoption = Some(AdoptionPolicy::Adopt);
                }
            });
        }
        let mut goal = self.begin(key, Priority::Rollout, environment)?;
        let desired_objects = goal.desired_objects.iter_mut();
        desired_objects
            .filter(|desired| adopts(&desired.pair, desired.entitlement.adoption))
            .for_each(DesiredObject::adopt);
        Some(goal)
    }

    /// Never one of the config's subjects, nor the companion that another subject still has.
    fn may_adopt(&self, key: &ObjectKey, pair: &Pair) -> bool {
        if !key.kind.is_namespace() {
            return true;
        }
        let is_selected = key.is_subject_of(&Pair {
            config: pair.config.clone(),
            subject: key.name.clone(),
        }) && (self.configs.get(&pair.config))
            .is_some_and(|state| state.claimed.contains_key(&key.name));
        let twins = ObjectKey::of_namespace(&key.name);
        let mut marks = twins
            .iter()
            .filter_map(|twin| self.entries.get(twin))
            .flat_map(Entry::marks);
        !is_selected
            && !marks.any(|mark| {
                let tenancy = mark.details().tenancy.as_ref();
                mark.role == Role::Owner
                    && mark.pair.subject != pair.subject
                    && tenancy.is_some_and(|tenancy| tenancy.companion)
            })
    }
}

impl DesiredObject {
    /// The labels and annotations that the template declares, where `excludedPaths` covers all of `.metadata`.
    pub fn unenforced_metadata(&self) -> Option<&Value> {
        let declared = self.initial.as_ref()?.get("metadata");
        declared.filter(|_| self.body.get("metadata").is_none())
    }
}
