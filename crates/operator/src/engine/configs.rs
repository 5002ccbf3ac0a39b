//! Configs as they come and change.

use std::collections::BTreeMap;
use std::sync::Arc;

use nsconfig_api::{ConfigKind, TextMap};
use nsconfig_plan::{Config, ConfigId, Mode, Outline, Problem, Reason};
use serde::Deserialize;
use serde_json::Value;

use super::Engine;
use super::departure::Departure;
use super::records::Slot;
use super::reports::Reporter;
use crate::cluster::{Account, WatchEvent};
use crate::ledger::{APPROVAL, Offers};
use crate::record::Record;

/// While a config holds one of these, the incumbent would delete its objects along with it.
pub const INCUMBENTS_FINALIZERS: [&str; 4] = [
    "namespaceconfig-controller",
    "groupconfig-controller",
    "userconfig-controller",
    "namespace-config-operator",
];

/// A config of ours that exists, or whose record does.
pub struct Tracked {
    pub present: Option<Present>,
    pub departure: Departure,
    pub slot: Slot,
    pub offers: Offers,
    /// How many deletions wait for approval.
    pub held: usize,
}

pub struct Present {
    pub edition: Edition,
    pub compiled: Result<Arc<Config>, Problem>,
    pub approval: Option<String>,
    pub reporter: Reporter,
    /// The model's clock when it was last seen.
    stamp: u32,
}

/// All of a config that bears on its mode.
#[derive(PartialEq)]
pub struct Edition {
    pub uid: String,
    pub generation: i64,
    pub is_being_deleted: bool,
    needs_adoption: bool,
}

/// Another installation's config.
pub struct Foreign {
    pub labels: BTreeMap<String, String>,
    stamp: u32,
}

impl Tracked {
    pub fn new(record: Record) -> Self {
        Self {
            present: None,
            departure: Departure::Unnoticed,
            slot: Slot::new(record),
            offers: Offers::default(),
            held: 0,
        }
    }
}

impl Engine {
    pub(super) fn on_config_event(&mut self, kind: ConfigKind, event: WatchEvent) {
        let feed = &mut self.config_feeds[kind as usize];
        let has_progressed = feed.note(&event, &mut self.model);
        let began = feed.began;
        match event {
            WatchEvent::Put(item) => match item.value() {
                Ok(object) => self.put_config(
                    ConfigId::new(kind, &item.name),
                    &object,
                    item.version(),
                    began,
                ),
                Err(error) => {
                    tracing::warn!(%kind, name = %item.name, %error, "cannot read a config")
                }
            },
            WatchEvent::Removed(item) => {
                // Its last state may be news: suspended, or another installation's.
                let id = ConfigId::new(kind, &item.name);
                item.value()
                    .iter()
                    .for_each(|object| self.put_config(id.clone(), object, item.version(), began));
                self.remove_config(&id);
            }
            WatchEvent::ListEnded(_) => {
                let stamps = self
                    .tracked
                    .iter()
                    .filter_map(|(id, tracked)| Some((id, &tracked.present.as_ref()?.stamp)))
                    .chain(
                        self.foreign
                            .iter()
                            .map(|(id, foreign)| (id, &foreign.stamp)),
                    );
                let missed: Vec<ConfigId> = stamps
                    .filter(|(id, stamp)| id.kind() == kind && **stamp < began)
                    .map(|(id, _)| id.clone())
                    .collect();
                missed.iter().for_each(|id| self.remove_config(id));
                self.notice_departures();
            }
            WatchEvent::Failed(error) if has_progressed => {
                match (kind, error.is_unserved()) {
                    (ConfigKind::Namespace, true) => {
                        tracing::warn!("the CRDs are not installed; `nsconfig crds` prints them")
                    }
                    (_, true) => {}
                    _ => tracing::warn!(%kind, %error, "cannot watch configs"),
                }
                self.notice_departures();
            }
            _ => {}
        }
    }

    fn put_config(&mut self, id: ConfigId, object: &Value, version: u64, stamp: u32) {
        let metadata = &object["metadata"];
        let labels = BTreeMap::deserialize(&metadata["labels"]).unwrap_or_default();
        if !self
            .options
            .config_selector
            .matches(&TextMap::from_json(&metadata["labels"]))
        {
            return self.disown(&id, labels, stamp);
        }
        self.foreign.remove(&id);
        if !self.tracked.contains_key(&id) {
            match Record::new(id.clone()) {
                Ok(record) => self.tracked.insert(id.clone(), Tracked::new(record)),
                Err(error) => {
                    return tracing::error!(config = %id, %error, "the system gives no random numbers");
                }
            };
        }
        let Some(tracked) = self.tracked.get_mut(&id) else {
            return;
        };
        let has_finalizer = |name: &str| {
            metadata["finalizers"]
                .as_array()
                .is_some_and(|all| all.iter().any(|finalizer| finalizer == name))
        };
        let edition = Edition {
            uid: metadata["uid"].as_str().unwrap_or_default().to_owned(),
            generation: metadata["generation"].as_i64().unwrap_or_default(),
            is_being_deleted: !metadata["deletionTimestamp"].is_null(),
            needs_adoption: INCUMBENTS_FINALIZERS.into_iter().any(has_finalizer),
        };
        let old = tracked
            .present
            .take()
            .filter(|old| old.edition.uid == edition.uid);
        let is_new = old.as_ref().is_none_or(|old| old.edition != edition);
        let (compiled, mut reporter) = match old {
            Some(old) if !is_new => (old.compiled, old.reporter),
            old => (
                compile(&id, object, &edition),
                old.map(|old| old.reporter).unwrap_or_default(),
            ),
        };
        reporter.observe(&object["status"], version);

        let record = tracked.slot.edit();
        record.labels = labels;
        let was_orphaning = edition.is_being_deleted && record.keeps_objects;
        record.keeps_objects = object["spec"]["suspend"] == true
            || edition.needs_adoption
            || was_orphaning
            || (edition.is_being_deleted && has_finalizer("orphan"));
        if is_new {
            record.outline = Outline::of(object);
        }
        if let Ok(config) = &compiled {
            record.account = config
                .spec
                .service_account_ref
                .as_ref()
                .map(|account| Account {
                    namespace: account.namespace.clone(),
                    name: account.name.clone(),
                });
            record.ledger.is_held &= record.prune_limit == config.spec.prune_limit;
            record.prune_limit = config.spec.prune_limit;
        }
        let mode = match &compiled {
            Ok(config) if !edition.is_being_deleted => Mode::Active(config.clone()),
            _ => Mode::Unrendered(record.outline.clone()),
        };
        let approval = metadata["annotations"][APPROVAL]
            .as_str()
            .map(str::to_owned);
        if approval.is_some() && tracked.held > 0 {
            self.model.request_review();
        }
        tracked.departure = Departure::Unnoticed;
        tracked.present = Some(Present {
            edition,
            compiled,
            approval,
            reporter,
            stamp,
        });
        if is_new {
            self.set_mode(&id, mode);
        }
    }

    pub(super) fn set_mode(&mut self, id: &ConfigId, mode: Mode) {
        self.sources.forget_config(id);
        match self.account_of(id) {
            Some(account) => self.sources.accounts.insert(id.clone(), account),
            None => self.sources.accounts.remove(id),
        };
        self.model.set_config(id, mode);
        self.watch_changes += 1;
        self.follow_subjects();
    }

    pub(super) fn account_of(&self, id: &ConfigId) -> Option<Account> {
        self.tracked
            .get(id)?
            .slot
            .record()
            .account
            .clone()
            .or_else(|| self.options.default_account.clone())
    }

    /// The config is another installation's. Its record is kept, with the labels that say so, in case it returns.
    fn disown(&mut self, id: &ConfigId, labels: BTreeMap<String, String>, stamp: u32) {
        if self
            .foreign
            .insert(
                id.clone(),
                Foreign {
                    labels: labels.clone(),
                    stamp,
                },
            )
            .is_none()
        {
            self.metrics.show_config(id, None);
            if let Some(tracked) = self.tracked.get_mut(id) {
                (tracked.present, tracked.departure) = (None, Departure::Disowned);
            }
            self.set_mode(id, Mode::Foreign);
        }
        if let Some(tracked) = self.tracked.get_mut(id) {
            tracked.slot.edit().labels = labels;
        }
    }

    fn remove_config(&mut self, id: &ConfigId) {
        self.metrics.show_config(id, None);
        if self.foreign.remove(id).is_some() {
            self.model.remove_config(id);
        } else if let Some(tracked) = self.tracked.get_mut(id) {
            tracked.present = None;
            self.notice_departures();
        }
    }
}

fn compile(id: &ConfigId, object: &Value, edition: &Edition) -> Result<Arc<Config>, Problem> {
    if edition.needs_adoption {
        let message = format!(
            "namespace-configuration-operator still holds this config; stop it, then run `nsconfig adopt {}`",
            id.name()
        );
        return Err(Problem::new(Reason::NeedsAdoption, message));
    }
    let compiled = std::panic::catch_unwind(|| Config::compile(id.kind(), object));
    let compiled = compiled.map_err(|_| {
        Problem::new(
            Reason::InvalidSpec,
            "the template engine failed; this is a fault in nsconfig",
        )
    })?;
    compiled.map(Arc::new).map_err(|invalid| invalid.problem)
}
