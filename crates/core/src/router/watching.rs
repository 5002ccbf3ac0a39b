//! Starting, following and stopping the watches of marked objects.

use nsconfig_object::{Kind, Name, ObjectKey};
use nsconfig_protocol::{ApiError, Item, Resource, WatchEvent};

use super::Router;
use crate::config::SubjectType;
use crate::messages::Task;
use crate::observed::Sighting;
use crate::schedule::Waiting;
use crate::watches::WatchNews;

impl Router {
    pub(super) fn handle_object(
        &mut self,
        kind: &Kind,
        place: Option<&Name>,
        news: &WatchNews,
        event: WatchEvent,
    ) {
        let key_of = |item: &Item| ObjectKey::new(kind.clone(), &item.namespace, &item.name);
        match event {
            WatchEvent::ListBegan => {}
            WatchEvent::Put(item) => {
                self.observe(&key_of(&item), Sighting::of_item(item, news.list_began))
            }
            WatchEvent::Removed(item) => {
                let version = item.version();
                self.observe(&key_of(&item), Sighting::Lost { version });
            }
            WatchEvent::ListEnded(version) => {
                self.end_list(kind, place, news.list_began, version);
                self.objects.note_list(kind, place, &mut self.watches);
            }
            WatchEvent::Failed(error) if error.is_forbidden() && self.objects.narrow(kind) => {
                let view = self.view();
                let is_needed = |name: &Name| {
                    view.subjects.namespace(name).is_some()
                        && view.has_business(None, kind, Some(name))
                };
                let places =
                    Vec::from_iter(view.namespaces_with(kind).into_iter().filter(is_needed));
                self.objects
                    .watch_each(kind, &places, &mut self.watches, self.now);
            }
            WatchEvent::Failed(error) if error.is_unserved() && news.is_news => {
                self.objects.locate(kind, self.now)
            }
            WatchEvent::Failed(_) => {}
        }
        if news.is_news {
            self.objects.note_change();
            self.request_review();
            self.wake_for_list(kind, place);
        }
    }

    pub(super) fn handle_location(
        &mut self,
        kind: &Kind,
        found: Result<Option<Resource>, ApiError>,
    ) {
        match found {
            Ok(Some(resource)) => self.relocate(kind, &resource),
            Ok(None) => {
                self.objects.note_unserved(kind);
                self.forget(kind, None);
            }
            Err(_) => self.objects.locate_later(kind, self.now),
        }
    }

    /// Starts the kind's watches again at another place, if that is where it is served now.
    pub(super) fn relocate(&mut self, kind: &Kind, resource: &Resource) {
        if self
            .objects
            .resource(kind)
            .is_none_or(|known| known == resource)
        {
            return;
        }
        for id in Vec::from_iter(self.configs.records().map(|record| record.config.clone())) {
            let record = self.configs.edit_record(&id);
            if let Some(written) = record.and_then(|record| record.kinds.get_mut(kind)) {
                written.resource = resource.clone();
            }
        }
        self.objects.stop_kind(kind, &mut self.watches);
        self.wake_for_list(kind, None);
    }

    /// Starts what the records call for, and stops what nothing needs.
    pub(super) fn follow_records(&mut self) {
        let view = self.view();
        let needs = view
            .configs
            .records()
            .flat_map(|record| view.needs_of(record));
        let needs = Vec::from_iter(needs.map(|need| {
            (
                need.kind.clone(),
                need.written.resource.clone(),
                need.written.anywhere,
                Vec::from_iter(need.places.into_iter().cloned()),
            )
        }));
        for (kind, resource, is_anywhere, places) in needs {
            self.objects
                .watch_recorded(&kind, &resource, &places, &mut self.watches, self.now);
            if let Some(resource) = is_anywhere
                .then(|| self.objects.begin_search(&kind))
                .flatten()
            {
                let names = self
                    .subjects
                    .all(SubjectType::namespaces())
                    .map(|(name, _)| name);
                let in_scope = names.filter(|name| self.view().is_namespace_in_scope(name));
                self.tasks
                    .push(Task::Search(kind, resource, in_scope.cloned().collect()));
            }
        }
        self.tasks.extend(
            self.objects
                .take_lost_kinds(self.now)
                .into_iter()
                .map(Task::Locate),
        );

        for (kind, place) in self.objects.take_doubtful(self.now) {
            let is_void = place
                .as_ref()
                .is_some_and(|name| self.subjects.namespace(name).is_none());
            let is_needed = self.objects.is_in_use(&kind, place.as_ref(), &self.watches)
                || self.view().has_business(None, &kind, place.as_ref());
            if is_void || !is_needed {
                self.objects.stop(&kind, place.as_ref(), &mut self.watches);
                self.forget(&kind, place.as_ref());
                self.wake_for_list(&kind, place.as_ref());
            }
        }
        self.objects.forget_unwatched(|kind| {
            self.configs
                .records()
                .any(|record| record.kinds.contains_key(kind))
        });
    }

    /// News of the cluster-wide watch concerns those who wait for any namespace.
    fn wake_for_list(&mut self, kind: &Kind, place: Option<&Name>) {
        match place {
            Some(_) => self.wake(&Waiting::List(kind.clone(), place.cloned())),
            None => self
                .wake_where(|waiting| matches!(waiting, Waiting::List(other, _) if other == kind)),
        }
    }
}
