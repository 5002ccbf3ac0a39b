//! The watches of marked objects: one for each kind, or where that is not allowed, one for each kind and namespace.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nsconfig_api::ConfigKind;
use nsconfig_plan::{ConfigId, Kind, MANAGED_LABEL, Name, ObjectKey, Problem, Reason};

use super::Engine;
use super::departure::Departure;
use super::inbox::{Followed, Progress};
use super::work::Parked;
use crate::cluster::{Cluster, Detail, Resource, Selection, WatchEvent};
use crate::record::Written;

/// Each is a connection, here and at the API server.
const MAX_WATCHES: usize = 10_000;
/// A write whose reply was lost may still show up.
const LINGER: Duration = Duration::from_secs(3);

pub struct KindWatch {
    pub resource: Resource,
    /// By namespace. The empty name is the cluster-wide one, which keeps asking while it is refused.
    feeds: BTreeMap<Name, Watch>,
    is_narrow: bool,
    survey: Survey,
    /// No version of the kind is served, so no such object exists.
    is_unserved: bool,
}

pub struct Watch {
    pub followed: Followed,
    /// Objects that wait for its list.
    pub parked: Parked,
    last_needed: Instant,
}

/// The search of every namespace for objects that were written under a cluster-wide watch, once there is none.
#[derive(Clone, Copy, PartialEq)]
enum Survey {
    Due,
    Running,
    Done,
}

impl KindWatch {
    /// The key of the feed that shows this namespace.
    pub fn place<'a>(&self, namespace: &'a str) -> &'a str {
        if self.is_narrow { namespace } else { "" }
    }

    pub fn feed(&mut self, namespace: &str) -> Option<&mut Watch> {
        self.feeds.get_mut(self.place(namespace))
    }

    fn progress(&self, namespace: &str) -> Option<&Progress> {
        self.feeds
            .get(self.place(namespace))
            .map(|watch| &watch.followed.progress)
    }
}

fn marked(resource: &Resource, namespace: &str, detail: Detail) -> Selection {
    Selection {
        namespace: (!namespace.is_empty()).then(|| namespace.into()),
        label: Some(MANAGED_LABEL),
        ..Selection::all(resource.clone(), detail)
    }
}

impl Engine {
    /// Makes sure that objects of this kind in this namespace are watched.
    pub(super) fn watch(
        &mut self,
        kind: &Kind,
        resource: &Resource,
        namespace: &str,
        now: Instant,
    ) -> Result<&mut Watch, Problem> {
        let is_full = self
            .watches
            .values()
            .map(|watch| watch.feeds.len())
            .sum::<usize>()
            >= MAX_WATCHES;
        let is_narrow = resource.namespaced && !self.options.scope.namespaces.is_empty();
        let watch = self
            .watches
            .entry(kind.clone())
            .or_insert_with(|| KindWatch {
                resource: resource.clone(),
                feeds: BTreeMap::new(),
                is_narrow,
                survey: Survey::Due,
                is_unserved: false,
            });
        let place = Name::new(watch.place(namespace));
        if is_full && !place.is_empty() && !watch.feeds.contains_key(&place) {
            let message = format!(
                "{MAX_WATCHES} namespaces and kinds are watched one by one already; allow nsconfig to list and watch {} in all namespaces",
                resource.plural
            );
            return Err(Problem::new(Reason::Forbidden, message));
        }
        let feed = watch.feeds.entry(place.clone()).or_insert_with(|| {
            let (kind, selection) = (
                kind.clone(),
                marked(&watch.resource, &place, Detail::Metadata),
            );
            let feed = self
                .inbox
                .follow(self.cluster.clone(), selection, move |engine, event| {
                    engine.on_object_event(&kind, &place, event)
                });
            Watch {
                followed: Followed::new(feed),
                parked: Parked::new(),
                last_needed: now,
            }
        });
        feed.last_needed = now;
        Ok(feed)
    }

    fn on_object_event(&mut self, kind: &Kind, place: &Name, event: WatchEvent) {
        let Some(kind_watch) = self.watches.get_mut(kind) else {
            return;
        };
        let Some(watch) = kind_watch.feeds.get_mut(place) else {
            return;
        };
        let has_progressed = watch.followed.note(&event, &mut self.model);
        let mut parked = if has_progressed {
            std::mem::take(&mut watch.parked)
        } else {
            Parked::new()
        };
        match event {
            WatchEvent::ListBegan => {}
            WatchEvent::Put(item) => {
                let (key, version) = (
                    ObjectKey::new(kind.clone(), &item.namespace, &item.name),
                    item.version(),
                );
                let read = move || {
                    item.metadata().inspect_err(|error| tracing::warn!(namespace = %item.namespace, name = %item.name, %error, "cannot read an object")).ok()
                };
                self.model.observe_unread(key, version, Box::new(read));
            }
            WatchEvent::Removed(item) => self.model.lose(
                &ObjectKey::new(kind.clone(), &item.namespace, &item.name),
                item.version(),
            ),
            WatchEvent::ListEnded(_) => {
                self.model.end_list(kind, place, watch.followed.began);
                kind_watch.is_unserved = false;
                if place.is_empty() && kind_watch.is_narrow {
                    tracing::info!(%kind, "watching in all namespaces");
                    kind_watch.is_narrow = false;
                    parked.extend(
                        kind_watch
                            .feeds
                            .extract_if(.., |place, _| !place.is_empty())
                            .flat_map(|(_, watch)| watch.parked),
                    );
                }
            }
            WatchEvent::Failed(error)
                if error.is_forbidden()
                    && place.is_empty()
                    && kind_watch.resource.namespaced
                    && !kind_watch.is_narrow =>
            {
                tracing::info!(%kind, "not allowed to watch in all namespaces; watching them one by one");
                (kind_watch.is_narrow, kind_watch.survey) = (true, Survey::Due);
                let (resource, now) = (kind_watch.resource.clone(), Instant::now());
                self.model
                    .namespaces_with(kind)
                    .iter()
                    .for_each(|namespace| self.watch_if_needed(kind, &resource, namespace, now));
                self.follow_recorded_kinds(now);
            }
            WatchEvent::Failed(error) if error.is_unserved() && has_progressed => {
                self.sources
                    .discovery
                    .get_mut()
                    .doubt(&kind_watch.resource.api_version);
                self.relocate(kind.clone(), Duration::ZERO);
            }
            WatchEvent::Failed(_) => {}
        }
        if has_progressed {
            self.watch_changes += 1;
            self.model.request_review();
            self.unpark(parked);
        }
    }

    fn watch_if_needed(&mut self, kind: &Kind, resource: &Resource, namespace: &str, now: Instant) {
        if self
            .model
            .subject(ConfigKind::Namespace, namespace)
            .is_some()
            && self.model.has_business(None, kind, namespace)
        {
            self.watch(kind, resource, namespace, now).ok();
        }
    }

    /// Looks for a kind whose version is no longer served.
    fn relocate(&self, kind: Kind, pause: Duration) {
        let cluster = self.cluster.clone();
        let work = async move {
            tokio::time::sleep(pause).await;
            (cluster.find(&kind).await, kind)
        };
        self.inbox.after(work, |engine, (found, kind)| {
            match (found, engine.watches.get_mut(&kind)) {
                (Ok(Some(resource)), _) => engine.move_watch(&kind, &resource),
                (Ok(None), Some(watch)) => {
                    watch.is_unserved = true;
                    engine.model.forget(&kind, "");
                    engine.watch_changes += 1;
                }
                (Err(_), Some(_)) => engine.relocate(kind, LINGER),
                (_, None) => {}
            }
        });
    }

    /// Starts the kind's watches again at another place, if that is where it is served now.
    pub(super) fn move_watch(&mut self, kind: &Kind, resource: &Resource) {
        if self
            .watches
            .get(kind)
            .is_none_or(|watch| watch.resource == *resource)
        {
            return;
        }
        for tracked in self
            .tracked
            .values_mut()
            .filter(|tracked| tracked.departure != Departure::Disowned)
        {
            tracked
                .slot
                .edit()
                .kinds
                .entry(kind.clone())
                .and_modify(|written| written.resource = resource.clone());
        }
        let old = self
            .watches
            .remove(kind)
            .into_iter()
            .flat_map(|watch| watch.feeds.into_values());
        self.unpark(old.flat_map(|watch| watch.parked).collect());
        self.follow_recorded_kinds(Instant::now());
    }

    /// The namespaces of a record's entry that are ours to look into.
    fn recorded_places<'a>(
        &'a self,
        id: &'a ConfigId,
        written: &'a Written,
    ) -> impl Iterator<Item = &'a Name> {
        let is_in_scope = |subject: &Name| {
            id.kind() != ConfigKind::Namespace || self.model.is_namespace_in_scope(subject)
        };
        let places = written
            .namespaces
            .iter()
            .filter(move |(namespace, subject)| {
                self.model
                    .subject(ConfigKind::Namespace, namespace)
                    .is_some()
                    && is_in_scope(subject)
            });
        places.map(|(namespace, _)| namespace)
    }

    fn recorded_kinds(&self, id: &ConfigId) -> impl Iterator<Item = (&Kind, &Written)> {
        let ours = self
            .tracked
            .get(id)
            .filter(|tracked| tracked.departure != Departure::Disowned);
        // Namespaces are all watched as subjects.
        ours.into_iter()
            .flat_map(|tracked| &tracked.slot.record().kinds)
            .filter(|(kind, _)| **kind != Kind::namespace())
    }

    pub(super) fn follow_recorded_kinds(&mut self, now: Instant) {
        let has_watch_list = !self.options.scope.namespaces.is_empty();
        let (mut needed, mut surveys) = (Vec::new(), Vec::new());
        for id in self.tracked.keys() {
            for (kind, written) in self.recorded_kinds(id) {
                let is_confined = has_watch_list && written.resource.namespaced;
                needed
                    .extend((!is_confined).then(|| (kind.clone(), written.resource.clone(), None)));
                if is_confined || self.watches.get(kind).is_some_and(|watch| watch.is_narrow) {
                    needed.extend(self.recorded_places(id, written).map(|place| {
                        (kind.clone(), written.resource.clone(), Some(place.clone()))
                    }));
                    surveys.extend(
                        written
                            .anywhere
                            .then(|| (kind.clone(), written.resource.clone())),
                    );
                }
            }
        }
        for (kind, resource, place) in needed {
            self.watch(&kind, &resource, place.as_deref().unwrap_or_default(), now)
                .ok();
        }
        for (kind, resource) in surveys {
            self.survey(kind, resource);
        }
    }

    fn survey(&mut self, kind: Kind, resource: Resource) {
        let watch = self
            .watches
            .entry(kind.clone())
            .or_insert_with(|| KindWatch {
                resource,
                feeds: BTreeMap::new(),
                is_narrow: true,
                survey: Survey::Due,
                is_unserved: false,
            });
        if watch.survey != Survey::Due {
            return;
        }
        watch.survey = Survey::Running;
        let namespaces = self
            .model
            .subjects(ConfigKind::Namespace)
            .map(|namespace| Name::new(&namespace.name));
        let in_scope = namespaces
            .filter(|namespace| self.model.is_namespace_in_scope(namespace))
            .collect();
        self.inbox.after(
            occupied(self.cluster.clone(), watch.resource.clone(), in_scope),
            move |engine, namespaces| {
                let Some(watch) = engine.watches.get_mut(&kind) else {
                    return;
                };
                watch.survey = Survey::Done;
                let resource = watch.resource.clone();
                namespaces.iter().for_each(|namespace| {
                    drop(engine.watch(&kind, &resource, namespace, Instant::now()))
                });
                engine.model.request_review();
            },
        );
    }

    pub(super) fn stop_idle_watches(&mut self, now: Instant) {
        let (mut stopped, mut parked) = (Vec::new(), Parked::new());
        let is_recorded = |kind: &Kind| {
            self.tracked
                .values()
                .any(|tracked| tracked.slot.record().kinds.contains_key(kind))
        };
        self.watches.retain(|kind, watch| {
            let has_narrow_feeds = watch.feeds.len() > 1;
            let idle = watch.feeds.extract_if(.., |place, feed| {
                let is_void =
                    !place.is_empty() && self.model.subject(ConfigKind::Namespace, place).is_none();
                let is_needed = || {
                    feed.followed.progress == Progress::Listing
                        || (place.is_empty() && has_narrow_feeds)
                        || self.model.has_business(None, kind, place)
                };
                now - feed.last_needed > LINGER && {
                    feed.last_needed = now;
                    is_void || !is_needed()
                }
            });
            for (place, feed) in idle {
                parked.extend(feed.parked);
                stopped.push((kind.clone(), place));
            }
            !watch.feeds.is_empty() || is_recorded(kind)
        });
        stopped
            .iter()
            .for_each(|(kind, place)| self.model.forget(kind, place));
        self.unpark(parked);
    }

    /// Whether every marked object of this kind in this namespace, or with no name in all, is known.
    pub(super) fn has_seen_all(&self, kind: &Kind, namespace: &str) -> bool {
        match self.watches.get(kind) {
            _ if *kind == Kind::namespace() => self.subject_feeds[ConfigKind::Namespace as usize]
                .as_ref()
                .is_some_and(Followed::is_synced),
            watch => watch.is_some_and(|watch| {
                watch.is_unserved || watch.progress(namespace) == Some(&Progress::Synced)
            }),
        }
    }

    /// How the lists of a config's recorded kinds stand: whether all have ended, and the first that failed.
    pub(super) fn survey_of(&self, id: &ConfigId) -> (bool, Option<Problem>) {
        let (mut has_ended, mut failure) = (true, None);
        for (kind, written) in self.recorded_kinds(id) {
            let Some(watch) = self.watches.get(kind).filter(|watch| !watch.is_unserved) else {
                has_ended &= self.watches.contains_key(kind)
                    || (!written.anywhere && self.recorded_places(id, written).next().is_none());
                continue;
            };
            has_ended &= !(watch.is_narrow && written.anywhere) || watch.survey == Survey::Done;
            let narrow = self
                .recorded_places(id, written)
                .take_while(|_| watch.is_narrow)
                .map(Name::as_str);
            for place in narrow.chain((!watch.is_narrow).then_some("")) {
                match watch.progress(place) {
                    Some(Progress::Synced) => {}
                    Some(Progress::Failed(error)) => {
                        failure = failure.or_else(|| Some(error.problem()))
                    }
                    _ => has_ended = false,
                }
            }
        }
        (has_ended, failure)
    }
}

/// The namespaces that hold marked objects, or may. Those that we may not look into are left out.
async fn occupied(cluster: Cluster, resource: Resource, namespaces: Vec<Name>) -> Vec<Name> {
    let mut occupied = Vec::new();
    for namespace in namespaces {
        let page = cluster
            .list(&marked(&resource, &namespace, Detail::Metadata))
            .next()
            .await;
        if page.map_or_else(
            |error| !error.is_refusal(),
            |items| items.is_some_and(|items| !items.is_empty()),
        ) {
            occupied.push(namespace);
        }
    }
    occupied
}
