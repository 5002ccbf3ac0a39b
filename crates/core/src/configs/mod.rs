//! Each config's life, from the first time that a watch shows it to the deletion of its record.

mod absence;
mod identity;
mod leftovers;
mod life;
mod mode;
mod record;
mod saving;
mod slot;
mod stored;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use absence::{Inquiry, MANY_SUBJECTS, Manner, Whereabouts};
pub use identity::ConfigIdentity;
use life::{Known, Life};
pub use mode::Mode;
use nsconfig_api::{ConfigKind, TextMap};
use nsconfig_object::{Account, ConfigId, Mark, Time};
use record::RecordOrigin;
pub use record::{Hold, HoldCause, Record, Spending, WrittenCondition, WrittenKind};
use serde_json::Value;
use slot::RecordSlot;
pub use stored::{APPROVE_PRUNE, Edition, INCUMBENTS_FINALIZERS, StoredConfig};

use crate::config::Config;
use crate::settings::Settings;
use crate::store::Address;

const MOST_EARLIER_SPECS: usize = 4;
const INQUIRY_PAUSE: Duration = Duration::from_secs(3);

pub struct Configs {
    settings: Arc<Settings>,
    known: BTreeMap<ConfigId, Known>,
    /// Whose record each is.
    owners: BTreeMap<Address, ConfigId>,
    /// Of a config that only marks tell of.
    strangers_mode: Mode,
    /// Each with the config that it ran as before.
    changed: BTreeMap<ConfigId, Option<Arc<Config>>>,
}

/// Reading.
impl Configs {
    pub fn new(settings: Arc<Settings>) -> Self {
        // Other installations have configs of their own, so one that we do not know need not be an orphan.
        let is_alone = settings.config_selector.is_empty();
        Self {
            settings,
            known: BTreeMap::new(),
            owners: BTreeMap::new(),
            strangers_mode: if is_alone {
                Mode::Orphaned
            } else {
                Mode::Foreign
            },
            changed: BTreeMap::new(),
        }
    }

    pub fn mode(&self, id: &ConfigId) -> &Mode {
        self.known
            .get(id)
            .map_or(&self.strangers_mode, |known| &known.mode)
    }

    pub fn modes(&self) -> impl Iterator<Item = (&ConfigId, &Mode)> {
        self.known.iter().map(|(id, known)| (id, &known.mode))
    }

    pub fn active(&self) -> impl Iterator<Item = &Arc<Config>> {
        self.known.values().filter_map(|known| known.mode.active())
    }

    /// The config, where it exists and is ours.
    pub fn stored(&self, id: &ConfigId) -> Option<&StoredConfig> {
        self.known.get(id)?.stored()
    }

    pub fn slot(&self, id: &ConfigId) -> Option<&RecordSlot> {
        self.known.get(id).map(|known| &known.slot)
    }

    /// From before recent edits of `valuesFor`, to repair an object whose change waits.
    pub fn earlier_specs(&self, id: &ConfigId) -> impl Iterator<Item = Box<str>> + use<'_> {
        let known = self.known.get(id).into_iter();
        known.flat_map(|known| known.earlier_specs.iter().cloned())
    }

    /// Those of this installation.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        let ours = self
            .known
            .values()
            .filter(|known| !matches!(known.mode, Mode::Foreign));
        ours.map(|known| known.slot.record())
    }

    pub fn account(&self, id: &ConfigId) -> Option<&Account> {
        let named = self.slot(id)?.record().account.as_ref();
        named.or(self.settings.default_account.as_ref())
    }

    /// Since when it has been missing, until its grace period is over.
    pub fn missing_since(&self, id: &ConfigId) -> Option<Time> {
        match self.known.get(id)?.life {
            Life::Missing { since, .. } => Some(since),
            _ => None,
        }
    }

    /// How it went, once its grace period is over.
    pub fn manner(&self, id: &ConfigId) -> Option<Manner> {
        match self.known.get(id)?.life {
            Life::Departed(manner) => Some(manner),
            _ => None,
        }
    }

    /// How long an object must be unwanted. Those of a config that is gone have had their time.
    pub fn grace(&self, id: &ConfigId) -> Duration {
        match self.known.get(id) {
            Some(Known {
                mode: Mode::Gone(_),
                ..
            })
            | None => Duration::ZERO,
            Some(known) => {
                let is_missing = known.stored().is_none();
                absence::grace(known.slot.record(), &self.settings, is_missing)
            }
        }
    }

    /// Whether the mark's config is gone, and was suspended for a subject that the mark may stand for.
    pub fn has_left_behind(&self, mark: &Mark) -> bool {
        let known = self.known.get(&mark.pair.config);
        let gone = known.filter(|known| matches!(known.mode, Mode::Gone(_)));
        gone.is_some_and(|known| {
            let (suspended, subject) = (&known.slot.record().suspended, &mark.pair.subject);
            // A ResourceConfig's pair names a Namespace twice.
            let namespace = subject
                .split_once('/')
                .filter(|(namespace, name)| namespace == name);
            suspended.contains(subject)
                || namespace.is_some_and(|(name, _)| suspended.contains(name))
                || (mark.shared && !suspended.is_empty())
        })
    }

    pub fn prune_approvals(&self, id: &ConfigId) -> impl Iterator<Item = &String> {
        self.known.get(id).into_iter().flat_map(|known| {
            let on_config = known
                .stored()
                .and_then(|stored| stored.prune_approval.as_ref());
            on_config.into_iter().chain(&known.approval)
        })
    }
}

/// What watches and replies show.
impl Configs {
    /// The configs whose mode has changed since the last call.
    pub(crate) fn take_changed(&mut self) -> BTreeMap<ConfigId, Option<Arc<Config>>> {
        std::mem::take(&mut self.changed)
    }

    pub(crate) fn edit_record(&mut self, id: &ConfigId) -> Option<&mut Record> {
        self.known.get_mut(id).map(|known| known.slot.edit())
    }

    pub(crate) fn observe(&mut self, id: &ConfigId, object: &Value, now: Time) {
        let labels = TextMap::from_json(&object["metadata"]["labels"]);
        let is_ours = self.settings.config_selector.matches(&labels);
        let known = self.known.entry(id.clone());
        let known = known.or_insert_with(|| Known::new(Record::new(id.clone()), now));
        self.owners.insert(known.slot.address.clone(), id.clone());
        let old = known.mode.active().cloned();
        known.observed_at = now;
        known.slot.edit().labels = stored::labels(object);
        if !is_ours {
            if !matches!(known.life, Life::Foreign { .. }) {
                self.changed.insert(id.clone(), None);
            }
            return known.live(Life::Foreign { is_present: true });
        }
        let same = known
            .stored()
            .filter(|old| old.edition == Edition::of(object));
        let compiled = same.map(|old| old.compiled.clone());
        let is_new_edition = compiled.is_none();
        let stored = StoredConfig::read(id, object, compiled);
        stored.note_in(known.slot.edit(), object, is_new_edition, now);
        known.live(Life::Present(Box::new(stored)));
        if let Some((old, new)) = old.as_ref().zip(known.mode.active())
            && old.has_dependencies()
            && old.spec.values_for != new.spec.values_for
        {
            known.earlier_specs.insert(0, old.text.clone());
            known.earlier_specs.truncate(MOST_EARLIER_SPECS);
        }
        if is_new_edition {
            self.changed.entry(id.clone()).or_insert(old);
        }
    }

    /// A watch showed the deletion. The config's last state may be news: suspended, or another installation's.
    pub(crate) fn observe_deletion(&mut self, id: &ConfigId, last_state: &Value, now: Time) {
        self.observe(id, last_state, now);
        let version = self.stored(id).map(|stored| stored.version);
        if let Some(record) = self.edit_record(id).filter(|_| version.is_some()) {
            record.was_deleted = true;
            record.origin.version = version;
        }
        self.known
            .entry(id.clone())
            .and_modify(|known| known.is_deletion_witnessed = true);
        self.remove(id, now);
    }

    pub(crate) fn end_list(&mut self, kind: ConfigKind, began: Time, now: Time) {
        let missed = self.ids_where(|id, known| id.kind() == kind && known.observed_at < began);
        for id in missed {
            // A list shows nothing of what came and went before it.
            self.known
                .entry(id.clone())
                .and_modify(|known| known.is_deletion_witnessed = false);
            self.remove(&id, now);
        }
    }

    fn remove(&mut self, id: &ConfigId, now: Time) {
        let Some(known) = self.known.get_mut(id) else {
            return;
        };
        match known.life {
            Life::Present(_) => {
                // What was not observed must be replayed before the server forgets it.
                let record = known.slot.record();
                let grace = absence::grace(record, &self.settings, true);
                let inquire_at = Some(if record.was_deleted { now + grace } else { now });
                known.live(Life::Missing {
                    since: now,
                    inquire_at,
                });
                self.changed.insert(id.clone(), None);
            }
            Life::Foreign { .. } if known.slot.saved().is_none() => self.forget(id),
            Life::Foreign { .. } => known.live(Life::Foreign { is_present: false }),
            Life::Missing { .. } | Life::Departed(_) => {}
        }
    }

    fn forget(&mut self, id: &ConfigId) {
        self.known.remove(id);
        self.owners.remove(&Record::address(id));
        self.changed.insert(id.clone(), None);
    }

    fn ids_where(&self, test: impl Fn(&ConfigId, &Known) -> bool) -> Vec<ConfigId> {
        let chosen = self.known.iter().filter(|(id, known)| test(id, known));
        chosen.map(|(id, _)| id.clone()).collect()
    }
}

/// Requests that fall due, and their results.
impl Configs {
    /// `is_listed` tells the kinds whose list has been answered, so that what is not known is missing.
    pub(crate) fn take_inquiries(
        &mut self,
        is_listed: impl Fn(ConfigKind) -> bool,
        now: Time,
    ) -> Vec<Inquiry> {
        let mut inquiries = Vec::new();
        for (id, known) in &mut self.known {
            if let Life::Missing { since, inquire_at } = &mut known.life
                && is_listed(id.kind())
                && inquire_at.take_if(|time| *time <= now).is_some()
            {
                let missing_since = *since;
                let version = known.slot.record().origin.version;
                inquiries.push(Inquiry {
                    config: id.clone(),
                    identity: ConfigIdentity::of(known),
                    missing_since,
                    replay_from: version.unwrap_or(known.slot.version()),
                });
            }
        }
        inquiries
    }

    /// `finding` is none where the reads failed, and `own_namespace_uid` while the records or that are not known.
    pub(crate) fn conclude(
        &mut self,
        inquiry: &Inquiry,
        finding: Option<Whereabouts>,
        own_namespace_uid: Option<&str>,
        now: Time,
    ) {
        let (id, since) = (&inquiry.config, inquiry.missing_since);
        let is_current = |known: &Known| matches!(known.life, Life::Missing { since: start, .. } if start == since);
        if !self.known.get(id).is_some_and(is_current) {
            return;
        }
        if let Some(Whereabouts::Absent { last_states, .. }) = &finding {
            self.follow_replay(id, last_states.as_deref(), now);
        }
        let end_of_grace = since + self.grace(id);
        let is_missing = |known: &&mut Known| matches!(known.life, Life::Missing { .. });
        let Some(known) = self.known.get_mut(id).filter(is_missing) else {
            return;
        };
        let ask_again = |time| Life::Missing {
            since,
            inquire_at: Some(time),
        };

        let manner = |crd_uid, own_uid| absence::manner(known.slot.record(), crd_uid, own_uid);
        known.live(match (&finding, own_namespace_uid) {
            (_, Some(_)) if known.slot.saved().is_none() => return self.forget(id),
            (None | Some(Whereabouts::Present), _) | (_, None) => ask_again(now + INQUIRY_PAUSE),
            _ if now < end_of_grace => ask_again(end_of_grace),
            (Some(Whereabouts::CrdRemoved), Some(own_uid)) => Life::Departed(manner(None, own_uid)),
            (Some(Whereabouts::Absent { crd_uid, .. }), Some(own_uid)) => {
                Life::Departed(manner(Some(crd_uid), own_uid))
            }
        });
        if matches!(known.life, Life::Departed(_)) {
            self.changed.insert(id.clone(), None);
        }
    }

    fn follow_replay(&mut self, id: &ConfigId, last_states: Option<&[Value]>, now: Time) {
        match (last_states, self.known.get_mut(id)) {
            (Some([earlier @ .., last]), _) => {
                earlier
                    .iter()
                    .for_each(|state| self.observe(id, state, now));
                self.observe_deletion(id, last, now);
            }
            (Some([]), Some(known)) => known.is_deletion_witnessed = true,
            (None, Some(known))
                if !known.is_deletion_witnessed && !known.slot.record().keeps_objects =>
            {
                known.slot.edit().was_deleted = false
            }
            _ => {}
        }
    }

    /// For a preview: the config is deleted now, and its grace period is over.
    pub(crate) fn assume_deleted(&mut self, id: &ConfigId) {
        if let Some(known) = self.known.get_mut(id) {
            known.slot.edit().was_deleted = true;
            let record = known.slot.record();
            let RecordOrigin { crd, namespace, .. } = &record.origin;
            known.live(Life::Departed(absence::manner(
                record,
                Some(crd),
                namespace,
            )));
            self.changed.insert(id.clone(), None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deletion_on_record_is_not_believed_across_a_gap_in_the_servers_history() {
        for (last_states, manner) in [(Some(Vec::new()), Manner::Deleted), (None, Manner::Unknown)]
        {
            let id = ConfigId::new(ConfigKind::Namespace, "a");
            let mut record = Record::new(id.clone());
            record.was_deleted = true;
            let mut configs = Configs::new(Arc::default());
            let later = Time::from_unix_seconds(60);
            configs
                .observe_record(&record.config_map(), false, Time::default())
                .unwrap();
            let inquiry = configs.take_inquiries(|_| true, later).remove(0);
            let finding = Whereabouts::Absent {
                crd_uid: String::new(),
                last_states,
            };
            configs.conclude(&inquiry, Some(finding), Some(""), later);
            assert_eq!(configs.manner(&id), Some(manner));
        }
    }
}
