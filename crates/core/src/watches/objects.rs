//! The watches of marked objects: one for each kind, or where that is not allowed, one for each kind and namespace.

use std::collections::BTreeMap;
use std::time::Duration;

use nsconfig_object::{ConfigId, Kind, Name, ObjectKey, Pair, Problem, Reason, Time};
use nsconfig_protocol::{ApiError, Resource, WatchEvent};

use super::{SyncState, Watch, WatchNews, Watched, Watches, marked};
use crate::config::SubjectType;
use crate::configs::{Record, WrittenKind};
use crate::facts::View;
use crate::messages::Task;
use crate::observed::Sighting;
use crate::router::Model;
use crate::schedule::Waiting;

/// Each takes a stream here and a cache's attention at the API server.
const MAX_WATCHES: usize = 10_000;
/// A write whose reply was lost may still show up.
const LINGER: Duration = Duration::from_secs(3);

struct KindWatches {
    resource: Resource,
    /// When each was last needed, by namespace. The cluster-wide one keeps asking while it is refused.
    places: BTreeMap<Option<Name>, Time>,
    is_narrow: bool,
    search: SearchState,
    /// No version of the kind is served, so no such object exists.
    is_unserved: bool,
    locate_at: Option<Time>,
}

/// The search of every namespace for objects that were written under a cluster-wide watch, once there is none.
#[derive(Clone, Copy, PartialEq)]
enum SearchState {
    Due,
    Running,
    Done,
}

#[derive(Default)]
pub struct ObjectWatches {
    kinds: BTreeMap<Kind, KindWatches>,
    /// Counts whatever may change which watches a record needs.
    changes: u64,
}

impl ObjectWatches {
    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn resources(&self) -> impl Iterator<Item = (&Kind, &Resource)> {
        self.kinds.iter().map(|(kind, it)| (kind, &it.resource))
    }

    pub fn resource(&self, kind: &Kind) -> Option<&Resource> {
        self.kinds.get(kind).map(|of_kind| &of_kind.resource)
    }

    /// The namespace of the watch that shows this one, or none for the cluster-wide one.
    pub fn place<'a>(&self, kind: &Kind, namespace: &'a Name) -> Option<&'a Name> {
        self.kinds.get(kind)?.is_narrow.then_some(namespace)
    }

    pub fn watch_of<'a>(
        &self,
        kind: &Kind,
        namespace: &Name,
        watches: &'a Watches,
    ) -> Option<&'a Watch> {
        watches.get(&Watched::Objects(
            kind.clone(),
            self.place(kind, namespace).cloned(),
        ))
    }

    /// Whether every marked object of this kind is known, in one namespace or all.
    pub fn has_observed_all(
        &self,
        kind: &Kind,
        namespace: Option<&Name>,
        watches: &Watches,
    ) -> bool {
        if *kind == Kind::namespace() {
            return watches.is_synced(&Watched::Subjects(SubjectType::namespaces().clone()));
        }
        let place = namespace.and_then(|name| self.place(kind, name));
        self.kinds.get(kind).is_some_and(|of_kind| {
            of_kind.is_unserved
                || watches.is_synced(&Watched::Objects(kind.clone(), place.cloned()))
        })
    }

    /// How the lists of a config's recorded kinds stand: whether all have ended, and the first that failed.
    pub fn listing(&self, id: &ConfigId, view: View, watches: &Watches) -> (bool, Option<Problem>) {
        let (mut has_ended, mut failure) = (true, None);
        let records = view.configs.slot(id).map(|slot| slot.record());
        for (kind, written) in records.into_iter().flat_map(recorded_kinds) {
            let mut recorded = recorded_places(view, id, written);
            let Some(of_kind) = self.kinds.get(kind) else {
                has_ended &=
                    !written.anywhere && !written.has_retained && recorded.next().is_none();
                continue;
            };
            let places = match of_kind {
                KindWatches {
                    is_unserved: true, ..
                } => continue,
                KindWatches {
                    is_narrow: true, ..
                } => recorded.cloned().map(Some).collect(),
                _ => vec![None],
            };
            has_ended &=
                !(of_kind.is_narrow && written.anywhere) || of_kind.search == SearchState::Done;
            for place in places {
                match watches
                    .get(&Watched::Objects(kind.clone(), place))
                    .map(|watch| &watch.progress)
                {
                    Some(SyncState::Synced) => {}
                    Some(SyncState::Failed(_))
                        if !written.anywhere && written.namespaces.is_empty() => {}
                    Some(SyncState::Failed(error)) => {
                        failure = failure.or_else(|| Some(error.problem()))
                    }
                    _ => has_ended = false,
                }
            }
        }
        (has_ended, failure)
    }

    fn of_kind(&mut self, kind: &Kind, resource: &Resource, view: View) -> &mut KindWatches {
        self.kinds
            .entry(kind.clone())
            .or_insert_with(|| KindWatches {
                resource: resource.clone(),
                places: BTreeMap::new(),
                is_narrow: resource.namespaced && !view.settings.may_span_namespaces(),
                search: SearchState::Due,
                is_unserved: false,
                locate_at: None,
            })
    }

    /// Makes sure that objects of this kind in this namespace are watched.
    pub fn watch<'a>(
        &mut self,
        kind: &Kind,
        resource: &Resource,
        namespace: Option<&Name>,
        view: View,
        watches: &'a mut Watches,
    ) -> Result<&'a Watch, Problem> {
        let count: usize = self
            .kinds
            .values()
            .map(|of_kind| of_kind.places.len())
            .sum();
        let of_kind = self.of_kind(kind, resource, view);
        let place = namespace.filter(|_| of_kind.is_narrow).cloned();
        if count >= MAX_WATCHES && place.is_some() && !of_kind.places.contains_key(&place) {
            let message = format!(
                "{MAX_WATCHES} namespaces and kinds are watched one by one already; allow nsconfig to list and watch {} in all namespaces",
                resource.plural
            );
            return Err(Problem::new(Reason::Forbidden, message));
        }
        of_kind.places.insert(place.clone(), view.now);
        let selection = || marked(&of_kind.resource, place.as_ref());
        Ok(watches.start(
            Watched::Objects(kind.clone(), place.clone()),
            selection,
            None,
        ))
    }

    pub fn handle(
        &mut self,
        (kind, place): (&Kind, Option<&Name>),
        origin: &WatchNews,
        event: WatchEvent,
        model: &mut Model,
        watches: &mut Watches,
    ) {
        let Some(of_kind) = self.kinds.get_mut(kind) else {
            return;
        };
        match event {
            WatchEvent::ListBegan => {}
            WatchEvent::Put(item) => {
                let key = ObjectKey::new(kind.clone(), &item.namespace, &item.name);
                model.observe(&key, Sighting::of_item(item, origin.list_began));
            }
            WatchEvent::Removed(item) => {
                let key = ObjectKey::new(kind.clone(), &item.namespace, &item.name);
                model.observe(
                    &key,
                    Sighting::Lost {
                        version: item.version(),
                    },
                );
            }
            WatchEvent::ListEnded(version) => {
                model.end_list(kind, place, origin.list_began, version);
                of_kind.is_unserved = false;
                if place.is_none() && std::mem::take(&mut of_kind.is_narrow) {
                    tracing::info!(%kind, "watching in all namespaces");
                    for (narrow, _) in of_kind.places.extract_if(.., |place, _| place.is_some()) {
                        watches.stop(&Watched::Objects(kind.clone(), narrow));
                    }
                }
            }
            WatchEvent::Failed(error) => {
                if error.is_forbidden() && of_kind.resource.namespaced && !of_kind.is_narrow {
                    self.narrow(kind, model.view(), watches);
                } else if error.is_unserved() && origin.is_news {
                    of_kind.locate_at = Some(model.view().now);
                }
            }
        }
        if origin.is_news {
            self.changes += 1;
            model.request_review();
            wake(model, kind, place);
        }
    }

    fn narrow(&mut self, kind: &Kind, view: View, watches: &mut Watches) {
        let Some(of_kind) = self.kinds.get_mut(kind) else {
            return;
        };
        tracing::info!(%kind, "not allowed to watch in all namespaces; watching them one by one");
        of_kind.is_narrow = true;
        of_kind.search = SearchState::Due;
        let resource = of_kind.resource.clone();
        for namespace in view.namespaces_with(kind) {
            if view.subjects.namespace(&namespace).is_some()
                && view.has_business(None, kind, Some(&namespace))
            {
                self.watch(kind, &resource, Some(&namespace), view, watches)
                    .ok();
            }
        }
    }

    pub fn located(
        &mut self,
        kind: &Kind,
        found: Result<Option<Resource>, ApiError>,
        model: &mut Model,
        watches: &mut Watches,
    ) {
        let Some(of_kind) = self.kinds.get_mut(kind) else {
            return;
        };
        match found {
            Ok(Some(resource)) => self.relocate(kind, &resource, model, watches),
            Ok(None) => {
                of_kind.is_unserved = true;
                model.forget(kind, None);
                self.changes += 1;
            }
            Err(_) => of_kind.locate_at = Some(model.view().now + LINGER),
        }
    }

    /// Starts the kind's watches again at another place, if that is where it is served now.
    pub fn relocate(
        &mut self,
        kind: &Kind,
        resource: &Resource,
        model: &mut Model,
        watches: &mut Watches,
    ) {
        if self.resource(kind).is_none_or(|known| known == resource) {
            return;
        }
        let records = model.view().configs.records();
        for id in Vec::from_iter(records.map(|record| record.config.clone())) {
            if let Some(written) = model
                .edit_record(&id)
                .and_then(|record| record.kinds.get_mut(kind))
            {
                written.resource = resource.clone();
            }
        }
        for place in self
            .kinds
            .remove(kind)
            .into_iter()
            .flat_map(|old| old.places.into_keys())
        {
            watches.stop(&Watched::Objects(kind.clone(), place));
        }
        wake(model, kind, None);
    }

    pub fn searched(
        &mut self,
        kind: &Kind,
        occupied: &[Name],
        model: &mut Model,
        watches: &mut Watches,
    ) {
        let Some(of_kind) = self.kinds.get_mut(kind) else {
            return;
        };
        of_kind.search = SearchState::Done;
        let resource = of_kind.resource.clone();
        for namespace in occupied {
            self.watch(kind, &resource, Some(namespace), model.view(), watches)
                .ok();
        }
        model.request_review();
    }

    /// Starts what the records call for.
    pub fn follow_records(&mut self, view: View, watches: &mut Watches, tasks: &mut Vec<Task>) {
        for record in view.configs.records() {
            for (kind, written) in recorded_kinds(record) {
                let resource = &written.resource;
                if view.settings.may_span_namespaces() || !resource.namespaced {
                    self.watch(kind, resource, None, view, watches).ok();
                }
                let of_kind = self.of_kind(kind, resource, view);
                if !of_kind.is_narrow {
                    continue;
                }
                if written.anywhere && of_kind.search == SearchState::Due {
                    of_kind.search = SearchState::Running;
                    let names = view
                        .subjects
                        .all(SubjectType::namespaces())
                        .map(|(name, _)| name);
                    let in_scope = names
                        .filter(|name| view.is_namespace_in_scope(name))
                        .cloned();
                    tasks.push(Task::Search(
                        kind.clone(),
                        of_kind.resource.clone(),
                        in_scope.collect(),
                    ));
                }
                for namespace in recorded_places(view, &record.config, written) {
                    self.watch(kind, resource, Some(namespace), view, watches)
                        .ok();
                }
            }
        }
        for (kind, of_kind) in &mut self.kinds {
            if of_kind
                .locate_at
                .take_if(|time| *time <= view.now)
                .is_some()
            {
                tasks.push(Task::Locate(kind.clone()));
            }
        }
    }

    pub fn stop_idle(&mut self, model: &mut Model, watches: &mut Watches) {
        let (view, mut stopped) = (model.view(), Vec::new());
        self.kinds.retain(|kind, of_kind| {
            let has_narrow_ones = of_kind.places.len() > 1;
            let idle = of_kind.places.extract_if(.., |place, last_needed| {
                if view.now.since(*last_needed) <= LINGER {
                    return false;
                }
                *last_needed = view.now;
                let watch = watches.get(&Watched::Objects(kind.clone(), place.clone()));
                let is_void = place
                    .as_ref()
                    .is_some_and(|name| view.subjects.namespace(name).is_none());
                let is_needed = watch.is_some_and(|watch| watch.progress == SyncState::Listing)
                    || (place.is_none() && has_narrow_ones)
                    || view.has_business(None, kind, place.as_ref());
                is_void || !is_needed
            });
            stopped.extend(idle.map(|(place, _)| (kind.clone(), place)));
            !of_kind.places.is_empty()
                || view
                    .configs
                    .records()
                    .any(|record| record.kinds.contains_key(kind))
        });
        for (kind, place) in stopped {
            model.forget(&kind, place.as_ref());
            wake(model, &kind, place.as_ref());
            watches.stop(&Watched::Objects(kind, place));
        }
    }
}

/// News of the cluster-wide watch concerns those who wait for any namespace.
fn wake(model: &mut Model, kind: &Kind, place: Option<&Name>) {
    match place {
        Some(_) => model.wake(&Waiting::List(kind.clone(), place.cloned())),
        None => {
            model.wake_where(|waiting| matches!(waiting, Waiting::List(other, _) if other == kind))
        }
    }
}

/// Namespaces are all watched as subjects.
fn recorded_kinds(record: &Record) -> impl Iterator<Item = (&Kind, &WrittenKind)> {
    record
        .kinds
        .iter()
        .filter(|(kind, _)| **kind != Kind::namespace())
}

/// The namespaces of a record's entry that are ours to look into.
fn recorded_places<'a>(
    view: View<'a>,
    id: &'a ConfigId,
    written: &'a WrittenKind,
) -> impl Iterator<Item = &'a Name> {
    let is_ours = move |namespace: &Name, subject: &Name| {
        let pair = Pair::new(id.clone(), subject.clone());
        view.subjects.namespace(namespace).is_some() && view.is_in_scope(&pair)
    };
    let places = written
        .namespaces
        .iter()
        .filter(move |(namespace, subject)| is_ours(namespace, subject));
    places.map(|(namespace, _)| namespace)
}
