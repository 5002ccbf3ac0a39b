//! Subjects and their watches. Apart from Namespaces, a kind is watched only while a config selects from it.

use std::collections::BTreeSet;
use std::sync::Arc;

use nsconfig_api::{ConfigKind, Subject};
use nsconfig_object::{ConfigId, Kind, Name, ObjectKey, Pair, Time, mark_annotations};
use nsconfig_protocol::{Detail, Item, Resource, Selection, WatchEvent};
use serde_json::Value;

use super::Router;
use crate::config::{Config, SubjectType};
use crate::desired::{Extent, Listing, SubjectChange, Trigger};
use crate::facts::tracks_unselected;
use crate::observed::Sighting;
use crate::queue::Priority;
use crate::watches::{Watched, failed_listing, subject_selection};

impl Router {
    /// Namespaces' own marks are read here too, as all of them are watched.
    pub fn observe_subject(
        &mut self,
        of: &SubjectType,
        name: &Name,
        object: Value,
        list_began: Time,
    ) {
        self.take_in_subject(of, name, object, true, list_began);
    }

    /// The same for what a list or a watch gave, which a tenant may have nested too deep to be read.
    pub fn observe_listed_subject(&mut self, of: &SubjectType, item: &Item, list_began: Time) {
        let whole = item.value();
        let is_readable = whole.is_ok();
        let mut object = whole.unwrap_or_else(|_| item.outline());
        // Items of a list leave these out, and a subject must not differ by how it came.
        object["apiVersion"] = of.api_version.as_str().into();
        object["kind"] = of.kind.as_str().into();
        let name = of.name_of(&item.namespace, &item.name);
        self.take_in_subject(of, &name, object, is_readable, list_began);
    }

    fn take_in_subject(
        &mut self,
        of: &SubjectType,
        name: &Name,
        object: Value,
        is_readable: bool,
        list_began: Time,
    ) {
        let is_namespace = of == SubjectType::namespaces();
        let key = ObjectKey::new(Kind::namespace(), "", name);
        let is_of_interest = mark_annotations(&object).next().is_some()
            || self.observed.interned(&key).is_some()
            || self.inventory.interned(&key).is_some()
            || self.schedule.flight(&key).is_some()
            || !self.desired.claims().on(&key).is_empty();
        let sighting = (is_namespace && is_of_interest).then(|| Sighting::of(&object, list_began));
        let old_content = self.subjects.identity(of, name).content;
        let selecting = self.revisions_that_may_abridge(of);
        let allows_system = self.settings.allow_system_namespaces;
        let extent = |subject: &Subject| match &selecting {
            _ if !is_readable => Extent::Unreadable,
            Some(all)
                if all
                    .iter()
                    .all(|it| it.matcher.rules_out(subject, allows_system)) =>
            {
                Extent::Abridged
            }
            _ => Extent::Whole,
        };
        let change = self
            .subjects
            .put(of, name, object, extent, &self.settings.keyring, self.now);
        if let Some(sighting) = sighting {
            self.observe(&key, sighting);
        }
        if is_namespace && change >= SubjectChange::Life {
            let priority = self.schedule.flight(&key).unwrap_or(Priority::Live);
            self.enqueue_within(name, priority, |_, _| true);
        }
        self.conditions.touch(&of.key_of(name));
        let is_replaced = change == SubjectChange::Replacement;
        if is_replaced || self.subjects.identity(of, name).content != old_content {
            // Its claims may be the same, but not its right to a predecessor's data, nor what marks say of it.
            let names_subject = |key: &&ObjectKey| {
                self.observed
                    .marks(key)
                    .any(|mark| mark.details().tenancy.is_some())
            };
            let pairs = self.pairs_of(of, name);
            let keys = pairs
                .iter()
                .filter_map(|pair| self.desired.claimed_by(pair))
                .flatten();
            let keys = keys.filter(|key| is_replaced || names_subject(key));
            self.enqueue_all(keys.cloned().collect(), Priority::Live);
        }
        if change == SubjectChange::Status {
            self.follow_status(of, name);
        } else if change > SubjectChange::None {
            self.reconsider_subject(of, name);
            if is_namespace {
                // It decides whether the subjects in it are in scope, and what they descend from.
                for (of, name) in self.subjects.within(name) {
                    self.reconsider_subject(&of, &name);
                }
            }
        }
    }

    /// All that select from a ResourceConfig's subjects. None where those could not be listed again, as in a preview.
    fn revisions_that_may_abridge(&self, of: &SubjectType) -> Option<Vec<Arc<Config>>> {
        let is_watched = || self.watches.get(&Watched::Subjects(of.clone())).is_some();
        (of.config_kind == ConfigKind::Resource && is_watched()).then(|| {
            let revisions = self
                .configs_of(of)
                .into_iter()
                .flat_map(|id| self.view().revisions(&id));
            revisions.cloned().collect()
        })
    }

    /// Lists subjects again where a pair waits for one that was abridged.
    pub(super) fn complete_subjects(&mut self) {
        let configs = self
            .configs
            .active()
            .filter(|config| config.id.kind() == ConfigKind::Resource);
        let lacks_one = |config: &&Arc<Config>| {
            let troubles = self.desired.troubles(&config.id);
            let waiting = troubles
                .filter(|(_, it)| it.is_waiting)
                .map(|(name, _)| name);
            // Only a revision whose wave is still to come may select it.
            let members = self.rollouts.members(&config.id);
            let foreseen = members
                .filter(|(_, it)| it.is_waiting)
                .map(|(name, _)| name);
            waiting.chain(foreseen).any(|name| {
                self.subjects
                    .get(&config.subjects, name)
                    .is_some_and(|it| it.extent == Extent::Abridged)
                    && !self
                        .desired
                        .queue()
                        .is_behind_for(&config.id, name, self.now)
            })
        };
        for of in BTreeSet::from_iter(configs.filter(lacks_one).map(|it| it.subjects.clone())) {
            let watched = Watched::Subjects(of);
            if self
                .watches
                .get(&watched)
                .is_some_and(|watch| watch.version.is_some())
            {
                self.watches.relist(&watched);
            }
        }
    }

    pub fn observe_subject_deletion(&mut self, of: &SubjectType, name: &Name, version: u64) {
        self.subjects.remove(of, name);
        self.conditions.touch(&of.key_of(name));
        if of == SubjectType::namespaces() {
            self.observe(
                &ObjectKey::new(Kind::namespace(), "", name),
                Sighting::Lost { version },
            );
            self.enqueue_within(name, Priority::Live, |_, _| true);
            self.inventory.forget_namespace(name);
            self.forget_predecessors(|key, _| key.namespace == *name);
        }
        self.reconsider_subject(of, name);
    }

    pub fn end_subject_list(&mut self, of: &SubjectType, began: Time, version: u64) {
        for name in self.subjects.missed_by_list(of, began) {
            self.observe_subject_deletion(of, &name, 0);
        }
        if of == SubjectType::namespaces() {
            self.end_list(&Kind::namespace(), None, began, version);
        }
        self.set_listing(of, Listing::Complete);
    }

    pub fn set_listing(&mut self, of: &SubjectType, listing: Listing) {
        if self.subjects.set_listing(of, listing) {
            self.follow_listing(of);
        }
    }

    /// Their CRD is being deleted, and those that have gone went with it.
    pub fn note_kind_removal(&mut self, of: &SubjectType) {
        self.subjects.note_outage(of);
    }

    /// They are no longer watched.
    pub fn forget_subjects(&mut self, of: &SubjectType) {
        self.subjects.forget(of);
    }

    pub fn observe_identity(&mut self, name: &Name, object: &Value) {
        self.observe_identity_deletion(name);
        let user = self.subjects.put_identity(name, object, self.now);
        self.reconsider_subject(&SubjectType::built_in(ConfigKind::User), &user);
    }

    pub fn observe_identity_deletion(&mut self, name: &Name) {
        if let Some(user) = self.subjects.remove_identity(name) {
            self.reconsider_subject(&SubjectType::built_in(ConfigKind::User), &user);
        }
    }

    pub fn end_identity_list(&mut self, began: Time) {
        for name in self.subjects.identities_missed_by_list(began) {
            self.observe_identity_deletion(&name);
        }
        self.set_identity_listing(Listing::Complete);
    }

    pub fn set_identity_listing(&mut self, listing: Listing) {
        if self.subjects.set_identity_listing(listing) {
            self.follow_listing(&SubjectType::built_in(ConfigKind::User));
        }
    }

    fn configs_of(&self, of: &SubjectType) -> Vec<ConfigId> {
        let selecting = self
            .configs
            .active()
            .filter(|config| config.subjects == *of);
        selecting.map(|config| config.id.clone()).collect()
    }

    /// The subject's pairs, less those with configs that it means nothing to.
    fn pairs_of(&self, of: &SubjectType, name: &Name) -> Vec<Pair> {
        let subject = self.subjects.get(of, name).map(|known| &known.subject);
        let is_concerned = |config: &&Arc<Config>| {
            self.desired.concerns(config, name, subject)
                || tracks_unselected(&self.configs, &self.rollouts, config)
                // An earlier match may have left lookups, which only an evaluation lets go of.
                || config.matcher.has_templates()
        };
        let configs = self.configs.active().filter(|it| it.subjects == *of);
        let pair = |config: &Arc<Config>| Pair::new(config.id.clone(), name.clone());
        configs.filter(is_concerned).map(pair).collect()
    }

    fn follow_listing(&mut self, of: &SubjectType) {
        for id in self.configs_of(of) {
            self.sweep(&id, Priority::Rollout);
            // Turns that came while the subjects were not known did nothing.
            self.enqueue_all(self.keys_claimed_by(&id), Priority::Rollout);
        }
    }

    /// Controllers update statuses all the time, and few templates read them.
    fn follow_status(&mut self, of: &SubjectType, name: &Name) {
        for pair in self.pairs_of(of, name) {
            if self.desired.reads_status(&pair.config) {
                self.reconsider(pair, Trigger::Subject, Priority::Live);
            } else if let Some(known) = self.subjects.get(of, name) {
                self.desired.note_unread_status(&pair, &known.subject);
            }
        }
    }

    fn reconsider_subject(&mut self, of: &SubjectType, name: &Name) {
        self.prune.request_review(None);
        // The end of the list brings a sweep.
        if *self.subjects.listing_of(of) != Listing::Complete {
            return;
        }
        for pair in self.pairs_of(of, name) {
            self.reconsider(pair, Trigger::Subject, Priority::Live);
        }
    }

    /// Call it whenever configs have changed, and from time to time while a kind is not served.
    pub(super) fn follow_subjects(&mut self) {
        if !self.states.are_honoured() {
            return;
        }
        // Namespaces are always watched.
        let configs = self.configs.active();
        let configs = configs.filter(|it| it.id.kind() != ConfigKind::Namespace);
        let configs = Vec::from_iter(configs.cloned());
        let selected = configs
            .iter()
            .map(|it| (it.id.clone(), it.subjects.clone()));
        // A condition is removed from subjects that its config no longer selects from.
        let reported_on = self
            .conditions
            .written()
            .map(|(id, it)| (id.clone(), it.subjects.clone()));
        let users = BTreeSet::from_iter(selected.chain(reported_on));
        let types = users
            .iter()
            .map(|(_, of)| of)
            .chain([SubjectType::namespaces()]);
        let mut needed = BTreeSet::from_iter(types.cloned().map(Watched::Subjects));
        if configs.iter().any(|config| config.needs_identities()) {
            needed.insert(Watched::Identities);
            self.watches.start(
                Watched::Identities,
                || Selection::all(Resource::identities(), Detail::Whole),
                None,
            );
        }
        let present = self
            .watches
            .all()
            .filter(|watched| matches!(watched, Watched::Subjects(_) | Watched::Identities));
        for watched in Vec::from_iter(present.filter(|watched| !needed.contains(watched)).cloned())
        {
            self.watches.stop(&watched);
            match watched {
                Watched::Subjects(of) => self.forget_subjects(&of),
                _ => self.set_identity_listing(Listing::Pending),
            }
        }
        let namespaces = Watched::Subjects(SubjectType::namespaces().clone());
        self.watches.start(
            namespaces,
            || Selection::all(Resource::namespaces(), Detail::Whole),
            None,
        );
        for (id, of) in &users {
            let watched = Watched::Subjects(of.clone());
            let selection = subject_selection(id, of, &mut self.sources.discovery.borrow_mut());
            match selection {
                Ok(selection) => {
                    if self
                        .watches
                        .get(&watched)
                        .is_some_and(|watch| *watch.resource() != selection.resource)
                    {
                        self.watches.stop(&watched);
                    }
                    self.watches
                        .start(watched, || selection, of.account(&self.settings));
                }
                Err(listing) => {
                    self.watches.stop(&watched);
                    self.set_listing(of, listing);
                }
            }
        }
    }

    pub(super) fn handle_subject(&mut self, of: &SubjectType, event: WatchEvent, list_began: Time) {
        match event {
            WatchEvent::ListBegan => {}
            WatchEvent::Put(item) => self.observe_listed_subject(of, &item, list_began),
            WatchEvent::Removed(item) => self.observe_subject_deletion(
                of,
                &of.name_of(&item.namespace, &item.name),
                item.version(),
            ),
            WatchEvent::ListEnded(version) => self.end_subject_list(of, list_began, version),
            WatchEvent::Failed(error) => {
                self.set_listing(of, failed_listing(&error, &of.kind, &of.api_version))
            }
        }
    }

    pub(super) fn handle_identity(&mut self, event: WatchEvent, list_began: Time) {
        match event {
            WatchEvent::ListBegan => {}
            WatchEvent::Put(item) => match item.value() {
                Ok(object) => self.observe_identity(&item.name, &object),
                Err(error) => tracing::warn!(name = %item.name, %error, "cannot read an Identity"),
            },
            WatchEvent::Removed(item) => self.observe_identity_deletion(&item.name),
            WatchEvent::ListEnded(_) => self.end_identity_list(list_began),
            WatchEvent::Failed(error) => self.set_identity_listing(failed_listing(
                &error,
                "Identity",
                &Resource::identities().api_version,
            )),
        }
    }
}
