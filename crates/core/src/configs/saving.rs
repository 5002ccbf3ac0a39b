//! What the store asks and tells of records.

use nsconfig_api::ConfigKind;
use nsconfig_object::{ConfigId, Metadata, Time};
use serde_json::Value;

use super::Configs;
use super::life::{Known, Life};
use super::mode::Mode;
use super::record::{Record, RecordError, RecordOrigin};
use super::stored::{APPROVE_PRUNE, annotation};
use crate::store::{Address, Wanted};

impl Configs {
    pub fn take_touched(&mut self) -> impl Iterator<Item = Address> {
        self.known
            .values_mut()
            .filter_map(|known| known.slot.take_touched())
    }

    pub fn owner(&self, address: &Address) -> Option<&ConfigId> {
        self.owners.get(address)
    }

    /// Takes a record as it is stored, and returns its config. `is_own` tells the reply to our own write.
    pub fn observe_record(
        &mut self,
        config_map: &Value,
        is_own: bool,
        now: Time,
    ) -> Result<ConfigId, RecordError> {
        let saved = Record::read(config_map)?;
        let id = saved.config.clone();
        let known = self.known.entry(id.clone()).or_insert_with(|| {
            self.changed.insert(id.clone(), None);
            let mut known = Known::new(saved.clone(), now);
            self.owners.insert(known.slot.address.clone(), id.clone());
            if !self.settings.config_selector.matches(&saved.label_map()) {
                known.live(Life::Foreign { is_present: false });
            }
            known
        });
        known.approval = annotation(config_map, APPROVE_PRUNE);
        let is_broken = known
            .stored()
            .is_some_and(|stored| stored.compiled.is_err());
        let is_news = !is_own && known.slot.saved() != Some(&saved);
        let record = known.slot.edit();
        match known.life {
            _ if is_own => record.origin = saved.origin.clone(),
            Life::Foreign { is_present } => {
                let labels = std::mem::replace(record, saved.clone()).labels;
                if is_present {
                    record.labels = labels;
                }
            }
            _ if is_news => {
                if is_broken {
                    record.account = record.account.take().or(saved.account.clone());
                    record.prune_limit = saved.prune_limit;
                    record.deletion_grace = saved.deletion_grace;
                }
                record.inherit(&saved);
            }
            _ => {}
        }
        known
            .slot
            .set_saved(Some(saved), Metadata::of(config_map).version());
        Ok(id)
    }

    /// The record is not stored. It is put back while its config exists, or has objects to clean up.
    pub fn lose_record(&mut self, id: &ConfigId) {
        let Some(known) = self.known.get_mut(id) else {
            return;
        };
        match known.life {
            Life::Present(_) | Life::Foreign { is_present: true } => {}
            _ if known.has_objects_to_release() => {}
            _ => return self.forget(id),
        }
        known.slot.set_saved(None, 0);
    }

    /// What is to be stored for the config. A record that comes with it still lacks the UID of its CRD.
    /// `is_crd_shared` tells that the present configs of its kind all come from one watch.
    pub fn document(
        &mut self,
        id: &ConfigId,
        own_namespace_uid: &str,
        is_crd_shared: bool,
    ) -> (Wanted, Option<Record>) {
        let crd = self.crd_uid(id.kind()).filter(|_| is_crd_shared);
        let Some(known) = self.known.get_mut(id) else {
            return (Wanted::AsStored, None);
        };
        let has_traces = known.slot.record().has_traces();
        if matches!(known.mode, Mode::Gone(_) | Mode::Orphaned) && !has_traces {
            return (Wanted::Nothing, None);
        }
        let lasting = known
            .stored()
            .filter(|stored| !stored.edition.is_being_deleted);
        let origin = lasting.map(|stored| RecordOrigin {
            config: stored.edition.uid.clone(),
            crd: crd.unwrap_or_default(),
            namespace: own_namespace_uid.into(),
            version: Some(stored.version),
        });
        // Of a config that has left for another installation, only that is saved, and only once.
        let (is_present, is_lasting) = (known.stored().is_some(), origin.is_some());
        let is_needed = match known.slot.saved() {
            Some(saved) => is_present || self.settings.config_selector.matches(&saved.label_map()),
            None => {
                let was_saved = known.slot.record().origin != RecordOrigin::default();
                (is_present && (has_traces || was_saved))
                    || (was_saved && known.has_objects_to_release())
            }
        };
        match is_needed.then(|| known.slot.begin_save(origin)).flatten() {
            Some(record) => (
                Wanted::Object(record.config_map()),
                Some(record).filter(|it| is_lasting && it.origin.crd.is_empty()),
            ),
            None => (Wanted::AsStored, None),
        }
    }

    fn crd_uid(&self, kind: ConfigKind) -> Option<String> {
        let mut of_kind = self.known.iter().filter(|(id, _)| id.kind() == kind);
        of_kind.find_map(|(_, known)| {
            let origin = &known.slot.record().origin;
            (origin.config == known.stored()?.edition.uid).then(|| origin.crd.clone())
        })
    }
}
