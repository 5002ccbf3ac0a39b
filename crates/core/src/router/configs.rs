//! Configs and their records.

use nsconfig_api::ConfigKind;
use nsconfig_object::{ConfigId, Kind, Metadata, Name, Time, believed_marks};
use nsconfig_protocol::{ApiError, Detail, Resource, Selection, WatchEvent};
use serde_json::Value;

use super::notices::Severity;
use super::{Router, notices};
use crate::config::Config;
use crate::configs::{Configs, Inquiry, MANY_SUBJECTS, Manner, Mode, Record, Whereabouts};
use crate::queue::Priority;
use crate::schedule::Waiting;
use crate::store::Shelf;
use crate::watches::{WatchNews, Watched};

impl Router {
    pub fn observe_config(&mut self, id: &ConfigId, object: &Value) {
        self.change_configs(|configs, now| configs.observe(id, object, now));
        if self.rollouts.is_under_way(id) {
            self.supervision.touch(id);
        }
        if self.configs.prune_approvals(id).next().is_some() {
            self.prune.request_review(None);
        }
    }

    pub fn observe_config_deletion(&mut self, id: &ConfigId, last_state: &Value) {
        self.change_configs(|configs, now| configs.observe_deletion(id, last_state, now));
    }

    pub fn end_config_list(&mut self, kind: ConfigKind, began: Time) {
        self.change_configs(|configs, now| configs.end_list(kind, began, now));
    }

    /// Has the config's record say that such objects are written, in one namespace or anywhere.
    pub fn record_kind(
        &mut self,
        id: &ConfigId,
        kind: &Kind,
        resource: &Resource,
        namespace: Option<&Name>,
        subject: &Name,
    ) {
        self.note_size(id);
        if let Some(record) = self.configs.edit_record(id) {
            record.include(kind, resource, namespace, subject);
        }
    }

    /// The size must be on record by the time that the config is gone.
    pub(super) fn note_size(&mut self, id: &ConfigId) {
        let is_noted = self
            .configs
            .slot(id)
            .is_some_and(|slot| slot.record().has_many_subjects);
        if !is_noted
            && self.desired.selected_count(id) > MANY_SUBJECTS
            && let Some(record) = self.configs.edit_record(id)
        {
            record.has_many_subjects = true;
        }
    }

    /// `finding` is none where the reads failed, or the records are not known.
    pub fn conclude(&mut self, inquiry: &Inquiry, finding: Option<Whereabouts>) {
        let is_saving = self.store.is_saving(&Record::address(&inquiry.config));
        let uid = self
            .view()
            .own_namespace_uid()
            .filter(|_| !is_saving)
            .map(str::to_owned);
        self.change_configs(|configs, now| configs.conclude(inquiry, finding, uid.as_deref(), now));
    }

    /// For a preview: the config is deleted now, and its grace period is over.
    pub fn assume_deleted(&mut self, id: &ConfigId) {
        self.change_configs(|configs, _| configs.assume_deleted(id));
    }

    pub(super) fn change_configs<T>(&mut self, change: impl FnOnce(&mut Configs, Time) -> T) -> T {
        let result = change(&mut self.configs, self.now);
        for (id, old) in self.configs.take_changed() {
            self.follow_mode(&id, old.as_deref());
            self.changed.push(id);
        }
        result
    }

    pub(super) fn follow_mode(&mut self, id: &ConfigId, old: Option<&Config>) {
        let mode = self.configs.mode(id).clone();
        let account = self.configs.account(id);
        self.sources
            .access
            .borrow_mut()
            .reset_config(id, account.is_some(), self.now);
        self.desired.note_account(id, account);
        let kin = self.pass_on_histories(id);
        // An edit reaches the objects that it changes through their claims.
        let has_new_revisions = self
            .rollouts
            .follow(id, mode.active(), &mut self.states, self.now);
        let is_plain_edit = !has_new_revisions
            && old
                .zip(mode.active())
                .is_some_and(|(old, new)| old.is_written_like(new));
        if let Some(new) = mode.active().filter(|new| new.needs_health())
            && old.is_none_or(|old| !old.needs_health() || old.ready_when != new.ready_when)
        {
            self.relists.push(id.clone());
        }
        let may_have_heir = || {
            self.configs
                .active()
                .any(|it| !it.spec.waves().is_empty() || it.has_dependencies())
        };
        if self.configs.slot(id).is_none() || (matches!(mode, Mode::Gone(_)) && !may_have_heir()) {
            self.states.discard(id);
        }
        if matches!(mode, Mode::Gone(_)) {
            self.states.note_departure(id);
            self.inventory.forget_restored(id);
            let keyring = self.settings.keyring.clone();
            self.forget_predecessors(|key, object| {
                let marks = believed_marks(&keyring, key, &Metadata::of(object));
                marks
                    .iter()
                    .all(|believed| believed.mark.pair.config == *id)
            });
        }
        let mut affected = if is_plain_edit {
            self.schedule.failing(id).cloned().collect()
        } else {
            self.keys_claimed_by(id)
        };
        self.desired.forget_troubles(id);
        if !mode.keeps_claims() {
            affected.clear();
            for (key, pair) in self.desired.drop_config(id) {
                self.follow_withdrawal(&key, &pair, Priority::Rollout);
            }
            self.schedule.forget_config(id);
        }
        for key in self.prune.unconfirm_config(id) {
            self.schedule.supersede(&key);
            if !self.desired.claims().on(&key).is_empty() {
                affected.push(key);
            }
        }
        self.enqueue_all(affected, Priority::Rollout);
        self.schedule.wake(&Waiting::Record(id.clone()), self.now);
        self.sweep(id, Priority::Rollout);
        let is_supervised = self
            .view()
            .revisions(id)
            .any(|config| config.needs_health() || !config.spec.waves().is_empty());
        self.supervision.follow(id, is_supervised);
        for other in kin.iter().filter(|other| *other != id) {
            self.follow_mode(other, None);
        }
    }

    /// Only the records tell which config each is, so they are listed first, unless that is refused.
    pub(super) fn watch_configs(&mut self) {
        if self.watches.is_answered(&Watched::Stored(Shelf::Records)) {
            for kind in ConfigKind::ALL {
                let selection = || Selection::all(Resource::of_configs(kind), Detail::Whole);
                self.watches.start(Watched::Configs(kind), selection, None);
            }
        }
    }

    pub(super) fn handle_config(
        &mut self,
        kind: ConfigKind,
        origin: &WatchNews,
        event: WatchEvent,
    ) {
        let is_listing = self
            .watches
            .get(&origin.watched)
            .is_some_and(|watch| watch.version.is_none());
        match &event {
            WatchEvent::Put(item) | WatchEvent::Removed(item) => {
                let object = match item.value() {
                    Ok(object) => object,
                    Err(error) => {
                        let id = ConfigId::new(kind, &item.name);
                        return tracing::warn!(config = %id, %error, "cannot read a config");
                    }
                };
                let id = self.configs.identify(kind, &object);
                if matches!(event, WatchEvent::Put(_)) {
                    self.observe_config(&id, &object);
                    self.status.observe(&id, &object, is_listing);
                } else {
                    self.observe_config_deletion(&id, &object);
                }
            }
            WatchEvent::ListEnded(_) => self.end_config_list(kind, origin.list_began),
            WatchEvent::Failed(error) if origin.is_news => match kind {
                _ if !error.is_unserved() => tracing::warn!(%kind, %error, "cannot watch configs"),
                ConfigKind::Namespace => {
                    tracing::warn!("the CRDs are not installed; `nsconfig crds` prints them")
                }
                _ => {}
            },
            WatchEvent::ListBegan | WatchEvent::Failed(_) => {}
        }
    }

    pub(super) fn handle_finding(
        &mut self,
        inquiry: &Inquiry,
        finding: Result<Whereabouts, ApiError>,
    ) {
        let id = &inquiry.config;
        match &finding {
            Ok(Whereabouts::Present) => self.watches.reconnect(&Watched::Configs(id.kind())),
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(config = %id, %error, "cannot confirm that the config was deleted; its objects stay for now")
            }
        }
        let knows_records = self.watches.is_synced(&Watched::Stored(Shelf::Records));
        self.conclude(inquiry, finding.ok().filter(|_| knows_records));
    }

    pub(super) fn follow_modes(&mut self) {
        let changed = std::mem::take(&mut self.changed);

        for id in &changed {
            let view = view!(self);
            self.sources.reset_config(id, view.configs.account(id));
            self.records.forget(id);
            match (view.configs.mode(id), view.configs.manner(id)) {
                (_, Some(Manner::Orphaned(why))) => {
                    tracing::warn!(config = %id, "the config is missing and its objects are kept: {why}")
                }
                (_, Some(Manner::Deleted)) => {
                    tracing::info!(config = %id, "the config was deleted; releasing its objects")
                }
                (Mode::Missing(_), _) if self.has_started && view.configs.stored(id).is_none() => {
                    let due_at = view.now + view.configs.grace(id);
                    let message = format!(
                        "{id} is gone; unless it returns or was meant to leave its objects, they go at {due_at}"
                    );
                    tracing::info!(config = %id, "{message}");
                    if view.observed.counts(id).enforced() > 0 {
                        self.tasks.push(notices::about_config(
                            id,
                            Severity::Normal,
                            "DeletionPending",
                            &message,
                            view,
                        ));
                    }
                }
                _ => {}
            }
        }
        for id in std::mem::take(&mut self.relists) {
            let kinds = self
                .view()
                .configs
                .slot(&id)
                .map(|slot| &slot.record().kinds);
            let is_its = |watched: &&Watched| matches!(watched, Watched::Objects(kind, _) if kinds.is_some_and(|kinds| kinds.contains_key(kind)));
            Vec::from_iter(self.watches.all().filter(is_its).cloned())
                .iter()
                .for_each(|watched| self.watches.relist(watched));
        }
        if !changed.is_empty() {
            self.follow_conditions(&changed);
            self.follow_subjects();
        }
    }
}
