//! The lists and watches that are wanted, and how far each has come.

mod checks;
mod lookups;
mod objects;
mod subjects;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use checks::{CheckEnd, Checks};
pub use lookups::LookupWatches;
use nsconfig_api::ConfigKind;
use nsconfig_object::{Account, Kind, MANAGED_LABEL, Name, Time};
use nsconfig_protocol::{ApiError, Detail, Resource, Selection, WatchEvent};
pub use objects::{ObjectWatches, WatchNeed};
pub use subjects::{failed_listing, subject_selection};

use crate::config::SubjectType;
use crate::sources::LookupKey;
use crate::store::Shelf;

/// Never used twice, so that nothing is heard of a watch once it is stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WatchId(u64);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watched {
    Configs(ConfigKind),
    Stored(Shelf),
    Subjects(SubjectType),
    Identities,
    /// The marked objects of a kind, in one namespace or all.
    Objects(Kind, Option<Name>),
    /// Changes of what is looked up. It carries no content.
    Sources(Arc<LookupKey>),
}

#[derive(Debug)]
pub enum WatchEffect {
    /// List and then watch, through any failure, until it is stopped.
    Start(WatchId, Selection, Option<Account>),
    Stop(WatchId),
    /// It is known to be behind.
    Reconnect(WatchId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum SyncState {
    Listing,
    Synced,
    Failed(ApiError),
}

pub struct Watch {
    id: WatchId,
    selection: Selection,
    account: Option<Account>,
    pub progress: SyncState,
    /// When its latest list began.
    pub began: Time,
    /// Every change up to this version has been observed. None while it lists.
    pub version: Option<u64>,
}

impl Watch {
    pub fn resource(&self) -> &Resource {
        &self.selection.resource
    }

    pub fn is_synced(&self) -> bool {
        self.progress == SyncState::Synced
    }

    pub fn failure(&self) -> Option<&ApiError> {
        match &self.progress {
            SyncState::Failed(error) => Some(error),
            _ => None,
        }
    }

    pub fn is_unserved(&self) -> bool {
        self.failure().is_some_and(ApiError::is_unserved)
    }

    pub fn is_refused(&self) -> bool {
        self.failure().is_some_and(ApiError::is_refusal)
    }
}

/// What a watch event is about.
pub struct WatchNews {
    pub watched: Watched,
    pub list_began: Time,
    /// Its progress has changed.
    pub is_news: bool,
}

#[derive(Default)]
pub struct Watches {
    watches: BTreeMap<Watched, Watch>,
    by_id: HashMap<WatchId, Watched>,
    started: u64,
    effects: Vec<WatchEffect>,
}

impl Watches {
    pub fn get(&self, watched: &Watched) -> Option<&Watch> {
        self.watches.get(watched)
    }

    pub fn all(&self) -> impl Iterator<Item = &Watched> {
        self.watches.keys()
    }

    pub fn is_synced(&self, watched: &Watched) -> bool {
        self.get(watched).is_some_and(Watch::is_synced)
    }

    /// Whether what it has not shown does not exist, or cannot be known.
    pub fn is_answered(&self, watched: &Watched) -> bool {
        self.get(watched)
            .is_some_and(|watch| watch.is_synced() || watch.is_refused())
    }

    /// Whether a list that began after this time has ended, or none can be had.
    pub fn is_answered_since(&self, watched: &Watched, time: Time) -> bool {
        self.get(watched).is_none_or(|watch| {
            watch.is_refused() || (watch.began >= time && watch.version.is_some())
        })
    }

    /// Does nothing where it is watched already.
    pub fn start(
        &mut self,
        watched: Watched,
        selection: impl FnOnce() -> Selection,
        account: Option<&Account>,
    ) -> &Watch {
        self.watches.entry(watched).or_insert_with_key(|watched| {
            self.started += 1;
            let id = WatchId(self.started);
            let selection = selection();

            self.by_id.insert(id, watched.clone());
            self.effects
                .push(WatchEffect::Start(id, selection.clone(), account.cloned()));
            Watch {
                id,
                selection,
                account: account.cloned(),
                progress: SyncState::Listing,
                began: Time::default(),
                version: None,
            }
        })
    }

    /// Returns whether it was watched.
    pub fn stop(&mut self, watched: &Watched) -> bool {
        let Some(watch) = self.watches.remove(watched) else {
            return false;
        };
        self.by_id.remove(&watch.id);
        self.effects.push(WatchEffect::Stop(watch.id));
        true
    }

    /// Has a watch list again. It counts as synced meanwhile.
    pub fn relist(&mut self, watched: &Watched) {
        let Some(watch) = self
            .watches
            .get_mut(watched)
            .filter(|watch| watch.is_synced() || watch.began > Time::default())
        else {
            return;
        };
        self.started += 1;
        let old = std::mem::replace(&mut watch.id, WatchId(self.started));
        self.by_id.remove(&old);
        self.by_id.insert(watch.id, watched.clone());
        self.effects.extend([
            WatchEffect::Stop(old),
            WatchEffect::Start(watch.id, watch.selection.clone(), watch.account.clone()),
        ]);
    }

    pub fn reconnect(&mut self, watched: &Watched) {
        let watch = self.watches.get(watched);
        self.effects
            .extend(watch.map(|watch| WatchEffect::Reconnect(watch.id)));
    }

    /// None where the watch has been stopped.
    pub fn note(&mut self, id: WatchId, event: &WatchEvent, now: Time) -> Option<WatchNews> {
        let watched = self.by_id.get(&id)?.clone();
        let watch = self.watches.get_mut(&watched)?;
        let progress = match event {
            WatchEvent::ListBegan => {
                watch.began = now;
                watch.version = None;
                None
            }
            // A list is in the order of names, so its items say nothing of how far it has come.
            WatchEvent::Put(item) | WatchEvent::Removed(item) => {
                watch.version = watch.version.map(|_| item.version());
                None
            }
            WatchEvent::ListEnded(version) => {
                watch.version = Some(*version);
                Some(SyncState::Synced)
            }
            WatchEvent::Failed(error) => Some(SyncState::Failed(error.clone())),
        };
        let is_news = progress
            .is_some_and(|new| std::mem::replace(&mut watch.progress, new) != watch.progress);
        Some(WatchNews {
            watched,
            list_began: watch.began,
            is_news,
        })
    }

    pub fn take_effects(&mut self) -> Vec<WatchEffect> {
        std::mem::take(&mut self.effects)
    }
}

/// No namespace means all.
pub fn marked(resource: &Resource, namespace: Option<&Name>) -> Selection {
    Selection {
        namespace: namespace.cloned(),
        label: Some(MANAGED_LABEL),
        ..Selection::all(resource.clone(), Detail::Whole)
    }
}
