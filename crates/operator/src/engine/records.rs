//! Keeping each config's record saved.

use std::time::{Duration, Instant};

use nsconfig_api::ConfigKind;
use nsconfig_plan::{ConfigId, Kind, Mode, Problem};
use serde_json::{Value, json};

use super::Engine;
use super::configs::Tracked;
use super::departure::{Departure, crd_uid};
use super::inbox::Progress;
use super::work::Parked;
use crate::cluster::{
    ApiError, Cluster, Item, Resource, WatchEvent, Write, WriteOptions, metadata_in,
};
use crate::ledger::APPROVAL;
use crate::pace::backoff;
use crate::record::{Origin, Record};

const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const QUIET_FAILURES: u32 = 2;

/// A record as it should be, and as it is stored.
pub struct Slot {
    wanted: Record,
    saved: Option<Record>,
    version: u64,
    /// The model's clock when it was last seen or saved.
    stamp: u32,
    may_differ: bool,
    is_saving: bool,
    /// With how often it has failed, and when to try again.
    failure: Option<(ApiError, u32, Instant)>,
    pub approval: Option<String>,
    /// Objects that wait for it to be saved.
    pub parked: Parked,
    /// The config's counts when the record was last cleared of what is no longer written.
    tidied_at: Option<(u32, u32, u64)>,
}

impl Slot {
    pub fn new(wanted: Record) -> Self {
        Self {
            wanted,
            saved: None,
            version: 0,
            stamp: 0,
            may_differ: true,
            is_saving: false,
            failure: None,
            approval: None,
            parked: Parked::new(),
            tidied_at: None,
        }
    }

    pub fn record(&self) -> &Record {
        &self.wanted
    }

    pub fn saved(&self) -> Option<&Record> {
        self.saved.as_ref()
    }

    pub fn edit(&mut self) -> &mut Record {
        self.may_differ = true;
        &mut self.wanted
    }

    pub fn is_saving(&self) -> bool {
        self.is_saving
    }

    /// Whether a first try to save it is under way.
    pub fn is_unsaved(&self) -> bool {
        self.is_saving && self.failure.is_none()
    }

    /// Whether the stored record covers such an object, and will go on doing so.
    pub fn covers(&self, kind: &Kind, namespace: &str) -> bool {
        self.wanted.covers(kind, namespace)
            && self
                .saved
                .as_ref()
                .is_some_and(|saved| saved.covers(kind, namespace))
    }

    pub fn problem(&self) -> Option<Problem> {
        let (error, ..) = self
            .failure
            .as_ref()
            .filter(|(error, failures, _)| !error.is_transient() || *failures > QUIET_FAILURES)?;
        Some(Problem::new(
            error.problem().reason,
            format!("cannot save the config's record: {error}"),
        ))
    }
}

impl Engine {
    pub(super) fn on_record_event(&mut self, event: WatchEvent) {
        let has_progressed = self.record_feed.note(&event, &mut self.model);
        let began = self.record_feed.began;
        match event {
            WatchEvent::ListBegan => {}
            WatchEvent::Put(item) => match item
                .value()
                .map_err(|error| error.to_string())
                .and_then(|object| Ok((Record::read(&object)?, object)))
            {
                Ok((record, object)) => self.put_record(record, &object, &item),
                Err(why) => tracing::warn!(name = %item.name, "cannot read a record: {why}"),
            },
            WatchEvent::Removed(item) => self.lose_records(|id, slot| {
                Record::name_for(id) == item.name && item.version() >= slot.version
            }),
            WatchEvent::ListEnded(_) => {
                self.lose_records(|_, slot| slot.saved.is_some() && slot.stamp < began)
            }
            WatchEvent::Failed(error) if has_progressed => {
                tracing::warn!(%error, "cannot watch records")
            }
            WatchEvent::Failed(_) => {}
        }
        if has_progressed {
            self.tracked
                .keys()
                .cloned()
                .collect::<Vec<_>>()
                .iter()
                .for_each(|id| self.unpark_for_record(id));
        }
    }

    pub(super) fn record_problem(&self, id: &ConfigId) -> Option<Problem> {
        match &self.record_feed.progress {
            Progress::Failed(error) => Some(Problem::new(
                error.problem().reason,
                format!("cannot read the config's record: {error}"),
            )),
            _ => self.tracked.get(id)?.slot.problem(),
        }
    }

    fn put_record(&mut self, stored: Record, config_map: &Value, item: &Item) {
        let id = stored.config.clone();
        let is_new = !self.tracked.contains_key(&id);
        let tracked = self
            .tracked
            .entry(id.clone())
            .or_insert_with(|| Tracked::new(stored.clone()));
        let foreign = self.foreign.get(&id);
        if is_new
            && (foreign.is_some() || !self.options.config_selector.matches(&stored.label_map()))
        {
            tracked.departure = Departure::Disowned;
        }
        let slot = &mut tracked.slot;
        slot.stamp = self.record_feed.began;
        slot.approval = config_map["metadata"]["annotations"][APPROVAL]
            .as_str()
            .map(str::to_owned);
        if slot.approval.is_some() {
            self.model.request_review();
        }
        if (item.version() != 0 && item.version() <= slot.version)
            || (slot.is_saving && slot.saved.is_some())
        {
            return;
        }
        if tracked.departure == Departure::Disowned {
            *slot.edit() = stored.clone();
            slot.wanted.labels = foreign
                .map_or(&stored.labels, |foreign| &foreign.labels)
                .clone();
        } else if slot.saved.as_ref() != Some(&stored) && !slot.is_saving {
            if tracked
                .present
                .as_ref()
                .is_some_and(|present| present.compiled.is_err())
            {
                (slot.wanted.account, slot.wanted.prune_limit) =
                    (stored.account.clone(), stored.prune_limit);
            }
            slot.edit().inherit(&stored);
        }
        (slot.saved, slot.version) = (Some(stored), item.version());
        if is_new && tracked.departure != Departure::Disowned {
            let outline = slot.wanted.outline.clone();
            self.set_mode(&id, Mode::Unrendered(outline));
            self.notice_departures();
        }
    }

    fn lose_records(&mut self, is_lost: impl Fn(&ConfigId, &Slot) -> bool) {
        let lost: Vec<ConfigId> = self
            .tracked
            .iter()
            .filter(|(id, tracked)| is_lost(id, &tracked.slot))
            .map(|(id, _)| id.clone())
            .collect();
        for id in lost {
            match self.tracked.get_mut(&id) {
                Some(tracked) if tracked.present.is_some() => {
                    (
                        tracked.slot.saved,
                        tracked.slot.version,
                        tracked.slot.may_differ,
                    ) = (None, 0, true)
                }
                _ => self.untrack(&id),
            }
        }
    }

    pub(super) fn save_records(&mut self, now: Instant) {
        if !self.record_feed.is_synced() {
            return;
        }
        let namespace_uid = self
            .model
            .subject(ConfigKind::Namespace, &self.namespace)
            .map_or("", |namespace| &namespace.uid);
        if !self.tracked.values().any(|tracked| tracked.slot.may_differ) {
            return;
        }
        let crd_uids = ConfigKind::ALL.map(|kind| self.known_crd_uid(kind));
        for (id, Tracked { slot, present, .. }) in &mut self.tracked {
            if !slot.may_differ
                || slot.is_saving
                || slot.failure.as_ref().is_some_and(|(_, _, due)| now < *due)
            {
                continue;
            }
            slot.may_differ = false;
            let origin = present
                .as_ref()
                .filter(|present| !present.edition.is_being_deleted)
                .map(|present| Origin {
                    config: present.edition.uid.clone(),
                    crd: crd_uids[id.kind() as usize].clone().unwrap_or_default(),
                    namespace: namespace_uid.into(),
                });
            let origin = origin.filter(|new| {
                (&new.config, &new.namespace)
                    != (&slot.wanted.origin.config, &slot.wanted.origin.namespace)
            });
            // Of a config that has left for another installation, only that is saved, and only once.
            let is_needed = match &slot.saved {
                Some(saved) => {
                    present.is_some() || self.options.config_selector.matches(&saved.label_map())
                }
                None => present.is_some() && !slot.wanted.kinds.is_empty(),
            };
            if !is_needed
                || (origin.is_none()
                    && slot.failure.is_none()
                    && slot.saved.as_ref() == Some(&slot.wanted))
            {
                slot.failure = None;
                continue;
            }
            slot.is_saving = true;
            // Until the reply, either may be what is stored.
            if let Some(saved) = &mut slot.saved {
                saved.narrow_to(&slot.wanted);
            }
            let id = id.clone();
            self.inbox.after(
                save(
                    self.cluster.clone(),
                    self.namespace.to_string(),
                    slot.wanted.clone(),
                    origin,
                ),
                move |engine, result| engine.on_saved(&id, result),
            );
        }
    }

    /// Removing a CRD removes its configs first. So all configs that one watch shows together share a CRD.
    fn known_crd_uid(&self, kind: ConfigKind) -> Option<String> {
        let is_listing = self.config_feeds[kind as usize].version == 0;
        let of_kind = self
            .tracked
            .iter()
            .filter(|(id, _)| id.kind() == kind && !is_listing);
        let mut origins = of_kind.filter_map(|(_, tracked)| {
            Some((&tracked.slot.wanted.origin, tracked.present.as_ref()?))
        });
        origins
            .find(|(origin, present)| origin.config == present.edition.uid)
            .map(|(origin, _)| origin.crd.clone())
    }

    fn on_saved(&mut self, id: &ConfigId, result: Result<(Record, u64), ApiError>) {
        let Some(slot) = self.tracked.get_mut(id).map(|tracked| &mut tracked.slot) else {
            return;
        };
        (slot.is_saving, slot.may_differ) = (false, true);
        match result {
            Ok((record, version)) => {
                slot.wanted.origin = record.origin.clone();
                (slot.saved, slot.version, slot.stamp, slot.failure) =
                    (Some(record), version, self.record_feed.began, None);
            }
            Err(error) => {
                let failures = slot
                    .failure
                    .as_ref()
                    .map_or(1, |(_, failures, _)| failures + 1);
                slot.failure = Some((
                    error,
                    failures,
                    Instant::now() + backoff(failures, LONGEST_PAUSE),
                ));
                if failures > QUIET_FAILURES + 1 {
                    return;
                }
            }
        }
        self.unpark_for_record(id);
    }

    fn unpark_for_record(&mut self, id: &ConfigId) {
        let parked = self
            .tracked
            .get_mut(id)
            .map(|tracked| std::mem::take(&mut tracked.slot.parked));
        self.unpark(parked.unwrap_or_default());
    }

    /// Takes what is no longer written out of records, so that its watches end and its rights can be revoked.
    pub(super) fn tidy_records(&mut self) {
        for id in self.tracked.keys().cloned().collect::<Vec<_>>() {
            let Some(tracked) = self
                .tracked
                .get(&id)
                .filter(|tracked| !tracked.slot.is_saving && !tracked.slot.may_differ)
            else {
                continue;
            };
            let is_gone = tracked.departure == Departure::Gone;
            if is_gone && tracked.slot.wanted.kinds.is_empty() {
                self.delete_record(id);
                continue;
            }
            let state = Some((
                self.model.desired(&id),
                self.model.marked(&id),
                self.watch_changes,
            ));
            if !(is_gone || tracked.present.is_some())
                || tracked.slot.tidied_at == state
                || self.model.is_busy(&id)
            {
                continue;
            }
            let mut kinds = tracked.slot.wanted.kinds.clone();
            kinds.retain(|kind, written| {
                let is_clear = |namespace: &str| {
                    self.has_seen_all(kind, namespace)
                        && !self.model.has_business(Some(&id), kind, namespace)
                };
                written.anywhere &= !is_clear("");
                written.namespaces.retain(|namespace, _| {
                    self.model
                        .subject(ConfigKind::Namespace, namespace)
                        .is_some()
                        && !is_clear(namespace)
                });
                written.anywhere || !written.namespaces.is_empty()
            });
            let Some(slot) = self.tracked.get_mut(&id).map(|tracked| &mut tracked.slot) else {
                continue;
            };
            slot.tidied_at = state;
            if is_gone && kinds.is_empty() {
                slot.wanted.kinds.clear();
                self.delete_record(id);
            } else if kinds != slot.wanted.kinds {
                slot.edit().kinds = kinds;
            }
        }
    }

    fn delete_record(&mut self, id: ConfigId) {
        let Some(slot) = self
            .tracked
            .get_mut(&id)
            .map(|tracked| &mut tracked.slot)
            .filter(|slot| {
                slot.failure
                    .as_ref()
                    .is_none_or(|(_, _, due)| Instant::now() >= *due)
            })
        else {
            return;
        };
        slot.is_saving = true;
        let (cluster, path) = (
            self.cluster.clone(),
            Record::resource().path(&self.namespace, &Record::name_for(&id)),
        );
        let work = async move {
            cluster
                .write(Write::Delete, &path, &WriteOptions::default(), &json!({}))
                .await
        };
        self.inbox.after(work, move |engine, result| {
            let Some(slot) = engine.tracked.get_mut(&id).map(|tracked| &mut tracked.slot) else {
                return;
            };
            slot.is_saving = false;
            match result {
                Err(error) if !error.is_absence() => {
                    slot.failure = Some((error, 1, Instant::now() + LONGEST_PAUSE))
                }
                _ => engine.lose_records(|lost, _| *lost == id),
            }
        });
    }
}

/// `origin` is given where it has changed, and may lack the CRD's UID.
async fn save(
    cluster: Cluster,
    namespace: String,
    mut record: Record,
    mut origin: Option<Origin>,
) -> Result<(Record, u64), ApiError> {
    if let Some(origin) = origin.take_if(|origin| !origin.crd.is_empty()) {
        record.origin = origin;
    }
    if let Some(origin) = origin {
        let crd = crd_uid(&cluster, record.config.kind()).await?;
        // The config is read last: if it stands then, this CRD is the one that it is stored under.
        let config = cluster
            .get(&Resource::of_configs(record.config.kind()).path("", record.config.name()))
            .await?;
        let crd = crd
            .filter(|_| config["metadata"]["uid"] == origin.config)
            .ok_or(ApiError::Replaced)?;
        record.origin = Origin { crd, ..origin };
    }
    let path = Record::resource().path(&namespace, &Record::name_for(&record.config));
    let reply = cluster
        .write(
            Write::Apply,
            &path,
            &WriteOptions::by("nsconfig"),
            &record.config_map(),
        )
        .await?;
    Ok((record, metadata_in(&reply)?.version()))
}
