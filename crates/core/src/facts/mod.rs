//! The parts of the model side by side, for the questions that need several of them.

mod adoption;
mod authority;
mod barriers;
mod checks;
mod earlier;
mod echoes;
pub mod goal;
mod members;
mod purge;
mod readiness;
mod retention;
mod reversions;
mod staging;
mod strays;
mod subject_conditions;
mod tenants;
mod watching;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use adoption::may_adopt;
pub use authority::{may_have_say, may_tell};
pub use checks::{reads_for, watches_behind};
pub use echoes::{may_be_read, wrote_source, wrote_subject};
pub use goal::{Admission, admit, goal};
pub use members::members;
use nsconfig_api::Subject;
use nsconfig_object::{
    ConfigId, Kind, Mark, Name, ObjectKey, Observed, Pair, Problem, Provenance, Reason, Time,
};
pub use purge::why_not_purged;
pub use readiness::{
    findings, is_made_once, making, objects_before, observed_health, retried_object,
    was_made_formerly,
};
pub use retention::{is_undeletable, lost_its_protection};
pub use reversions::{due_reversion, reversion_of};
pub use staging::{Staged, drop_if_in_place, leaves_alone, render, stage};
pub use strays::permit;
pub use subject_conditions::{is_spent, read_condition};
pub use tenants::{audiences, tenants_failure};

use crate::config::Config;
use crate::configs::{Configs, Mode};
use crate::desired::{Desired, Listing, Subjects};
use crate::inventory::Inventory;
use crate::migrate::Former;
use crate::observed::{Healths, Observations};
use crate::rollout::{Held, Rollouts, States};
use crate::schedule::{Schedule, Stakeholder, Stakeholders};
use crate::settings::Settings;
use crate::sources::Sources;
use crate::store::Store;
use crate::watches::{ObjectWatches, Watches};

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub settings: &'a Settings,
    pub configs: &'a Configs,
    pub subjects: &'a Subjects,
    pub desired: &'a Desired,
    pub observed: &'a Observations,
    pub schedule: &'a Schedule,
    pub inventory: &'a Inventory,
    pub former: &'a Former,
    pub store: &'a Store,
    pub states: &'a States,
    pub rollouts: &'a Rollouts,
    pub healths: &'a Healths,
    pub watches: &'a Watches,
    pub objects: &'a ObjectWatches,
    pub sources: &'a Sources,
    pub now: Time,
}

/// Nothing is written or deleted for a pair under one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Suspension {
    pub until: Option<Time>,
}

/// The config, where it is active and its subjects are known.
pub(crate) fn renderable<'a>(
    configs: &'a Configs,
    subjects: &Subjects,
    id: &ConfigId,
) -> Option<&'a Arc<Config>> {
    let config = configs.mode(id).active()?;
    (*subjects.listing(config) == Listing::Complete).then_some(config)
}

/// Whether a subject that the config does not select may still be in its roll-out or its aggregate, or have its condition.
pub(crate) fn tracks_unselected(configs: &Configs, rollouts: &Rollouts, config: &Config) -> bool {
    let record = configs.slot(&config.id).map(|slot| slot.record());
    rollouts.is_under_way(&config.id)
        || config.renderer.has_aggregates()
        || record.is_some_and(|record| !record.members.is_empty() || !record.conditions.is_empty())
}

impl<'a> View<'a> {
    pub fn renderable(self, id: &ConfigId) -> Option<&'a Arc<Config>> {
        renderable(self.configs, self.subjects, id)
    }

    /// A preview is fed from lists, and looks past grace periods.
    pub fn is_preview(self) -> bool {
        self.watches.all().next().is_none()
    }

    pub fn held(self, pair: &Pair) -> Held<'a> {
        self.rollouts.held(pair, self.states, || self.subject(pair))
    }

    /// Whether the subject's wave has not come, and it holds no revision that can be rendered.
    pub fn awaits_revision(self, pair: &Pair) -> bool {
        matches!(self.held(pair), Held::Nothing | Held::Unrenderable(_))
    }

    /// The revision of its config that the pair is rendered from.
    pub fn revision_of(self, pair: &Pair) -> Option<&'a Arc<Config>> {
        match self.held(pair) {
            Held::Earlier(earlier) => Some(earlier),
            _ => self.configs.mode(&pair.config).active(),
        }
    }

    /// The config, and during a roll-out its earlier revisions.
    pub fn revisions(self, id: &ConfigId) -> impl Iterator<Item = &'a Arc<Config>> + use<'a> {
        self.configs
            .mode(id)
            .active()
            .into_iter()
            .chain(self.rollouts.earlier(id))
    }

    /// The failures of the config's renders and turns: the subject, the object where there is one, and the cause.
    pub fn problems(
        self,
        id: &'a ConfigId,
    ) -> impl Iterator<Item = (&'a Name, Option<&'a ObjectKey>, &'a Problem)> {
        let is_too_early = move |subject: &Name, template: usize| {
            readiness::is_too_early(self, &Pair::new(id.clone(), subject.clone()), template)
        };
        let of_subjects = self.desired.problems(id, is_too_early);
        let of_objects = self.schedule.failing(id).flat_map(move |key| {
            let own = self
                .schedule
                .problems(key)
                .iter()
                .filter(move |(pair, _)| pair.config == *id);
            own.map(move |(pair, problem)| (&pair.subject, Some(key), problem))
        });
        of_subjects.chain(of_objects)
    }

    pub fn suspension(self, pair: &Pair) -> Option<Suspension> {
        self.stated_suspension(pair)
            .filter(|_| !self.settings.ignores_suspensions)
    }

    pub fn stated_suspension(self, pair: &Pair) -> Option<Suspension> {
        let config = self.configs.mode(&pair.config).active()?;
        let spec = &config.spec;
        if spec.suspend {
            return Some(Suspension { until: None });
        }
        let entries = spec
            .suspend_for
            .iter()
            .filter(|entry| entry.name == config.subjects.shown_name(&pair.subject));
        entries
            .map(|entry| Suspension {
                until: entry.until.map(Time::from),
            })
            .find(|suspension| suspension.until.is_none_or(|end| self.now < end))
    }

    /// What people call one of the config's subjects.
    pub fn shown_name<'n>(self, id: &ConfigId, subject: &'n str) -> &'n str {
        let config = self.configs.mode(id).active();
        config.map_or(subject, |config| config.subjects.shown_name(subject))
    }

    /// None where it does not exist, or its config is not there to tell where to look.
    pub fn subject(self, pair: &Pair) -> Option<&'a Subject> {
        let of = &self.configs.mode(&pair.config).active()?.subjects;
        Some(&self.subjects.get(of, &pair.subject)?.subject)
    }

    pub fn is_in_scope(self, pair: &Pair) -> bool {
        self.subjects.is_in_scope(pair, &self.settings.scope)
    }

    pub fn is_namespace_in_scope(self, name: &str) -> bool {
        self.subjects
            .is_namespace_in_scope(name, &self.settings.scope)
    }

    pub fn own_namespace_uid(self) -> Option<&'a str> {
        let name = self.settings.own_namespace.as_ref()?;
        Some(&self.subjects.namespace(name)?.uid)
    }

    /// Whether the mark is ours to act on.
    pub fn is_managed(self, mark: &Mark) -> bool {
        self.configs.mode(&mark.pair.config).outline().is_some()
    }

    /// The marks of pairs that may no longer render the object.
    pub fn stray_marks(self, key: &'a ObjectKey) -> impl Iterator<Item = &'a Mark> {
        self.observed.marks(key).filter(move |mark| {
            let claim = self.desired.claims().get(key, &mark.pair);
            mark.is_enforced() && claim.is_none_or(|claim| claim.is_forfeited)
        })
    }

    /// The configs that render the object, then those that only have a mark on it.
    pub fn stakeholders(self, key: &ObjectKey) -> Stakeholders {
        let claiming = self
            .desired
            .claims()
            .configs_on(key)
            .map(|config| (config, true));
        let marking = self
            .observed
            .marks(key)
            .map(|mark| (&mark.pair.config, false));
        let mut all = Stakeholders::new();
        for (config, renders_it) in claiming.chain(marking) {
            if all.iter().all(|known| known.config != *config) {
                all.push(Stakeholder {
                    config: config.clone(),
                    renders_it,
                });
            }
        }
        all
    }

    /// The pairs that render the object, then those that have a mark on it.
    pub fn pairs_of(self, key: &ObjectKey) -> impl Iterator<Item = &'a Pair> + use<'a> {
        let claiming = self
            .desired
            .claims()
            .on(key)
            .iter()
            .map(|claim| &claim.pair);
        claiming.chain(self.observed.marks(key).map(|mark| &mark.pair))
    }

    /// Every object that is rendered or marked.
    pub fn objects(self) -> BTreeSet<&'a ObjectKey> {
        let observed = self.observed.objects().map(|(key, _)| key);
        self.desired.claims().keys().chain(observed).collect()
    }

    pub fn provenance(self, key: &ObjectKey) -> Provenance {
        Provenance {
            short_lived: self.former.short_lived(key),
            ..self.inventory.provenance(key)
        }
    }

    /// Whether any config of ours enforces the object, or did until now.
    pub fn is_enforced_by_us(self, observed: &Observed) -> bool {
        observed
            .enforced()
            .any(|holding| self.is_managed(&holding.mark))
    }

    /// The marked Namespace of this name.
    pub fn home(self, name: &str) -> Option<&'a Observed> {
        self.observed.get(&ObjectKey::of_namespace(name))
    }

    /// Why nothing can be written in the object's namespace.
    pub fn namespace_problem(self, key: &ObjectKey) -> Option<Problem> {
        let name = Some(&key.namespace).filter(|name| !name.is_empty())?;
        // One that we have just made may not have shown in the watch yet.
        let made = || {
            let key = ObjectKey::of_namespace(name);
            let observed = self
                .observed
                .get(&key)
                .filter(|_| !self.observed.is_unsure(&key));
            observed.map(|observed| observed.terminating)
        };
        let listed = self
            .subjects
            .namespace(name)
            .map(|namespace| namespace.terminating);
        let (reason, state) = match listed.or_else(made) {
            Some(false) => return None,
            Some(true) => (Reason::Terminating, "is being deleted"),
            None if self.settings.assumes_namespaces
                && self
                    .desired
                    .claims()
                    .on(&ObjectKey::new(Kind::namespace(), "", name))
                    .is_empty() =>
            {
                return None;
            }
            None => (Reason::NamespaceMissing, "does not exist"),
        };
        Some(Problem::new(reason, format!("Namespace {name} {state}")))
    }

    /// Whether the config, or any of ours, renders or has yet to release such an object. No namespace means all.
    pub fn has_business(
        self,
        config: Option<&ConfigId>,
        kind: &Kind,
        namespace: Option<&Name>,
    ) -> bool {
        let claims = self.desired.claims();
        let is_claimed =
            |key| config.is_none_or(|id| claims.configs_on(key).any(|other| other == id));
        let is_open = |mark: &Mark| match config {
            _ if mark.is_retained() => false,
            Some(config) => mark.pair.config == *config,
            None => {
                !matches!(self.configs.mode(&mark.pair.config), Mode::Foreign)
                    && self.is_in_scope(&mark.pair)
            }
        };
        let is_marked = |key| self.observed.is_unsure(key) || self.observed.marks(key).any(is_open);
        let has_claim = match config.filter(|_| namespace.is_none()) {
            // Among many configs, its own keys are far fewer than the kind's.
            Some(id) => {
                let mut keys = self.desired.selected(id).flat_map(|(_, keys)| keys);
                keys.any(|key| key.kind == *kind)
            }
            None => claims.keys_of(kind, namespace).any(is_claimed),
        };
        has_claim
            || self.observed.keys_of(kind, namespace).any(is_marked)
            || self.schedule.has_superseded_turn(kind)
    }

    /// The namespaces in which objects of this kind are rendered or marked.
    pub fn namespaces_with(self, kind: &Kind) -> BTreeSet<Name> {
        let keys = self
            .desired
            .claims()
            .keys_of(kind, None)
            .chain(self.observed.keys_of(kind, None));
        keys.map(|key| key.namespace.clone()).collect()
    }
}
