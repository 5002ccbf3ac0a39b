//! The watches of marked objects: one for each kind, or where that is not allowed, one for each kind and namespace.

use std::collections::BTreeMap;
use std::time::Duration;

use nsconfig_object::{Kind, Name, Problem, Reason, Time};
use nsconfig_protocol::Resource;

use super::{SyncState, Watch, Watched, Watches, marked};
use crate::config::SubjectType;
use crate::configs::WrittenKind;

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

/// One kind in a config's record.
pub struct WatchNeed<'a> {
    pub kind: &'a Kind,
    pub written: &'a WrittenKind,
    /// Those of its namespaces that are ours to look into.
    pub places: Vec<&'a Name>,
}

pub struct ObjectWatches {
    /// Whether a request may reach into every namespace.
    may_span: bool,
    kinds: BTreeMap<Kind, KindWatches>,
    /// Counts whatever may change which watches a record needs.
    changes: u64,
}

impl ObjectWatches {
    pub fn new(may_span: bool) -> Self {
        Self {
            may_span,
            kinds: BTreeMap::new(),
            changes: 0,
        }
    }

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

    /// Whether the lists for these needs have all ended, and the first that failed.
    pub fn listing<'a>(
        &self,
        needs: impl Iterator<Item = WatchNeed<'a>>,
        watches: &Watches,
    ) -> (bool, Option<Problem>) {
        let (mut has_ended, mut failure) = (true, None);
        for WatchNeed {
            kind,
            written,
            places,
        } in needs
        {
            let Some(of_kind) = self.kinds.get(kind) else {
                has_ended &= !written.anywhere && !written.has_retained && places.is_empty();
                continue;
            };
            let places = match of_kind {
                KindWatches {
                    is_unserved: true, ..
                } => continue,
                KindWatches {
                    is_narrow: true, ..
                } => places.into_iter().cloned().map(Some).collect(),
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

    fn of_kind(&mut self, kind: &Kind, resource: &Resource) -> &mut KindWatches {
        self.kinds
            .entry(kind.clone())
            .or_insert_with(|| KindWatches {
                resource: resource.clone(),
                places: BTreeMap::new(),
                is_narrow: resource.namespaced && !self.may_span,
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
        now: Time,
        watches: &'a mut Watches,
    ) -> Result<&'a Watch, Problem> {
        let count: usize = self
            .kinds
            .values()
            .map(|of_kind| of_kind.places.len())
            .sum();
        let of_kind = self.of_kind(kind, resource);
        let place = namespace.filter(|_| of_kind.is_narrow).cloned();
        if count >= MAX_WATCHES && place.is_some() && !of_kind.places.contains_key(&place) {
            let message = format!(
                "{MAX_WATCHES} namespaces and kinds are watched one by one already; allow nsconfig to list and watch {} in all namespaces",
                resource.plural
            );
            return Err(Problem::new(Reason::Forbidden, message));
        }
        of_kind.places.insert(place.clone(), now);
        let selection = || marked(&of_kind.resource, place.as_ref());
        Ok(watches.start(
            Watched::Objects(kind.clone(), place.clone()),
            selection,
            None,
        ))
    }
}

/// Changes.
impl ObjectWatches {
    pub fn note_change(&mut self) {
        self.changes += 1;
    }

    /// Watches these namespaces, of a kind that is watched in single ones.
    pub fn watch_each(&mut self, kind: &Kind, places: &[Name], watches: &mut Watches, now: Time) {
        if let Some(of_kind) = self.kinds.get(kind).filter(|it| it.is_narrow) {
            let resource = of_kind.resource.clone();
            for namespace in places {
                self.watch(kind, &resource, Some(namespace), now, watches)
                    .ok();
            }
        }
    }

    pub fn watch_recorded(
        &mut self,
        kind: &Kind,
        resource: &Resource,
        places: &[Name],
        watches: &mut Watches,
        now: Time,
    ) {
        if self.may_span || !resource.namespaced {
            self.watch(kind, resource, None, now, watches).ok();
        }
        self.of_kind(kind, resource);
        self.watch_each(kind, places, watches, now);
    }

    /// A list has ended. A cluster-wide one takes the place of the others.
    pub fn note_list(&mut self, kind: &Kind, place: Option<&Name>, watches: &mut Watches) {
        let Some(of_kind) = self.kinds.get_mut(kind) else {
            return;
        };
        of_kind.is_unserved = false;
        if place.is_none() && std::mem::take(&mut of_kind.is_narrow) {
            tracing::info!(%kind, "watching in all namespaces");
            for (narrow, _) in of_kind.places.extract_if(.., |place, _| place.is_some()) {
                watches.stop(&Watched::Objects(kind.clone(), narrow));
            }
        }
    }

    /// The cluster-wide watch is forbidden. Returns whether single namespaces are to be watched from now on.
    pub fn narrow(&mut self, kind: &Kind) -> bool {
        let of_kind = self.kinds.get_mut(kind);
        let Some(of_kind) = of_kind.filter(|it| it.resource.namespaced && !it.is_narrow) else {
            return false;
        };
        tracing::info!(%kind, "not allowed to watch in all namespaces; watching them one by one");
        of_kind.is_narrow = true;
        of_kind.search = SearchState::Due;
        true
    }

    /// Where to search for what was written under a cluster-wide watch, if that is due.
    pub fn begin_search(&mut self, kind: &Kind) -> Option<Resource> {
        let of_kind = self.kinds.get_mut(kind);
        let of_kind = of_kind.filter(|it| it.is_narrow && it.search == SearchState::Due)?;
        of_kind.search = SearchState::Running;
        Some(of_kind.resource.clone())
    }

    pub fn end_search(&mut self, kind: &Kind, occupied: &[Name], watches: &mut Watches, now: Time) {
        self.kinds
            .entry(kind.clone())
            .and_modify(|it| it.search = SearchState::Done);
        self.watch_each(kind, occupied, watches, now);
    }

    /// The kind is not served where it was, and is to be looked for at this time.
    pub fn locate(&mut self, kind: &Kind, time: Time) {
        self.kinds
            .entry(kind.clone())
            .and_modify(|it| it.locate_at = Some(time));
    }

    pub fn locate_later(&mut self, kind: &Kind, now: Time) {
        self.locate(kind, now + LINGER);
    }

    pub fn take_lost_kinds(&mut self, now: Time) -> Vec<Kind> {
        let due = self.kinds.iter_mut().filter_map(|(kind, of_kind)| {
            of_kind.locate_at.take_if(|time| *time <= now)?;
            Some(kind.clone())
        });
        due.collect()
    }

    pub fn note_unserved(&mut self, kind: &Kind) {
        self.kinds
            .entry(kind.clone())
            .and_modify(|it| it.is_unserved = true);
        self.note_change();
    }

    /// The watches that nobody has asked for lately. Each is returned again after the same time.
    pub fn take_doubtful(&mut self, now: Time) -> Vec<(Kind, Option<Name>)> {
        let mut doubtful = Vec::new();
        for (kind, of_kind) in &mut self.kinds {
            for (place, last_needed) in &mut of_kind.places {
                if now.since(*last_needed) > LINGER {
                    *last_needed = now;
                    doubtful.push((kind.clone(), place.clone()));
                }
            }
        }
        doubtful
    }

    /// Whether it is still listing, or is the cluster-wide one that may replace others.
    pub fn is_in_use(&self, kind: &Kind, place: Option<&Name>, watches: &Watches) -> bool {
        let watch = watches.get(&Watched::Objects(kind.clone(), place.cloned()));
        watch.is_some_and(|watch| watch.progress == SyncState::Listing)
            || (place.is_none() && self.kinds.get(kind).is_some_and(|it| it.places.len() > 1))
    }

    pub fn stop(&mut self, kind: &Kind, place: Option<&Name>, watches: &mut Watches) {
        if let Some(of_kind) = self.kinds.get_mut(kind) {
            of_kind.places.remove(&place.cloned());
        }
        watches.stop(&Watched::Objects(kind.clone(), place.cloned()));
    }

    pub fn stop_kind(&mut self, kind: &Kind, watches: &mut Watches) {
        let places = self.kinds.remove(kind).map(|old| old.places);
        for place in places.unwrap_or_default().into_keys() {
            watches.stop(&Watched::Objects(kind.clone(), place));
        }
    }

    pub fn forget_unwatched(&mut self, is_recorded: impl Fn(&Kind) -> bool) {
        self.kinds
            .retain(|kind, of_kind| !of_kind.places.is_empty() || is_recorded(kind));
    }
}
