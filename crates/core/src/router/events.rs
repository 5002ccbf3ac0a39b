//! Which part hears of which event.

use std::time::Duration;

use nsconfig_api::ConfigKind;
use nsconfig_object::{ConfigId, ObjectKey, Purpose, Reason, Time};
use nsconfig_protocol::{ApiError, WatchEvent};
use serde_json::Value;

use super::{Engine, dispatch, subject_watches};
use crate::configs::{Inquiry, Manner, Mode, Whereabouts};
use crate::messages::{Event, Report};
use crate::queue::Priority;
use crate::schedule::Waiting;
use crate::status::{Severity, notices};
use crate::store::StoredStates;
use crate::watches::{WatchNews, Watched};

const STATES_PAUSE: Duration = Duration::from_secs(2);

impl Engine {
    pub fn handle(&mut self, event: Event, now: Time) {
        let now = self.advance(now);
        self.clock.last_event = now;
        match event {
            Event::Watch(id, event) => {
                if let Some(origin) = self.watches.note(id, &event, now) {
                    self.handle_watch(&origin, event, now);
                }
            }
            Event::Reconciled(key, report) => self.handle_report(&key, *report),
            Event::Discovered(api_version, reply) => {
                let news = self
                    .sources
                    .discovery
                    .get_mut()
                    .learn(&api_version, reply, now);
                self.model
                    .reconsider_all(news.waiting.into_iter().collect());
                if news.affects_all {
                    self.model.sweep_all(Priority::Rollout);
                }
                self.follow_subjects();
            }
            Event::Located(kind, found) => {
                self.objects
                    .located(&kind, found, &mut self.model, &mut self.watches)
            }
            Event::Searched(kind, occupied) => {
                self.objects
                    .searched(&kind, &occupied, &mut self.model, &mut self.watches)
            }
            Event::LookedUp(answers, asked_at) => {
                let mut users = Vec::new();
                for (key, reply) in answers {
                    let (is_answered, pairs) = self.sources.lookups.get_mut().answer(&key, reply);
                    self.lookups
                        .fetched(&key, is_answered, asked_at, &self.watches, now);
                    users.extend(pairs);
                }
                self.model.reconsider_all(users);
            }
            Event::Checked(id, result) => {
                self.clock.is_tick_awaited = true;
                self.checks.read(&id, result, &mut self.model);
            }
            Event::Inquired(inquiry, finding) => self.handle_finding(&inquiry, finding),
            Event::RecordWritten(id, result) => {
                let stored =
                    result.map(|stored| stored.map(|(record, version)| (*record, version)));
                self.model
                    .finish_record_write(&id, stored.map_err(|error| error.problem()));
            }
            Event::StatusWritten {
                config,
                uid,
                status,
                reply,
            } => {
                self.tasks.extend(self.status.written(
                    &config,
                    &uid,
                    *status,
                    reply,
                    self.model.view(),
                ));
            }
            Event::StatesListed(reply) => self.handle_states(reply, now),
            Event::StateWritten(id, result) => self
                .model
                .finish_state_write(&id, result.map_err(|error| error.concealed_problem())),
            Event::HistoryWritten(result) => {
                let failure = result.err().map(|error| error.concealed_problem());
                if let Some(problem) = &failure {
                    tracing::warn!("cannot save the history of marks: {problem}");
                }
                self.model.finish_history_write(failure);
            }
            Event::Posted(path, result) => {
                self.failure_events.note_reply(result.is_err());
                result.unwrap_or_else(
                    |error| tracing::debug!(%path, %error, "cannot write an Event"),
                );
            }
        }
        self.follow_modes();
    }

    fn handle_watch(&mut self, origin: &WatchNews, event: WatchEvent, now: Time) {
        if let (WatchEvent::Failed(error), Some(watch)) =
            (&event, self.watches.get(&origin.watched))
            && error.is_unserved()
            && origin.is_news
        {
            self.sources
                .discovery
                .get_mut()
                .doubt(&watch.resource().api_version);
        }
        let (model, watches) = (&mut self.model, &mut self.watches);
        match &origin.watched {
            Watched::Configs(kind) => self.handle_config(*kind, origin, event),
            Watched::Records => self.handle_record(origin, event),
            Watched::Subjects(of) => {
                subject_watches::handle_subject(of, event, origin.list_began, model)
            }
            Watched::Identities => {
                subject_watches::handle_identity(event, origin.list_began, model)
            }
            Watched::Objects(kind, place) => {
                self.objects
                    .handle((kind, place.as_ref()), origin, event, model, watches)
            }
            Watched::Sources(key) => {
                self.clock.is_tick_awaited |= matches!(event, WatchEvent::ListEnded(_));
                let may_span = model.view().settings.may_span_namespaces();
                self.lookups
                    .handle(key, event, origin.is_news, may_span, watches, now);
            }
        }
    }

    fn handle_config(&mut self, kind: ConfigKind, origin: &WatchNews, event: WatchEvent) {
        let is_listing = self
            .watches
            .get(&origin.watched)
            .is_some_and(|watch| watch.version.is_none());
        match &event {
            WatchEvent::Put(item) | WatchEvent::Removed(item) => {
                let id = ConfigId::new(kind, &item.name);
                match item.value() {
                    Ok(object) if matches!(event, WatchEvent::Put(_)) => {
                        self.model.observe_config(&id, &object);
                        self.status.observe(&id, &object, is_listing);
                    }
                    Ok(object) => self.model.observe_config_deletion(&id, &object),
                    Err(error) => tracing::warn!(config = %id, %error, "cannot read a config"),
                }
            }
            WatchEvent::ListEnded(_) => self.model.end_config_list(kind, origin.list_began),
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

    fn handle_record(&mut self, origin: &WatchNews, event: WatchEvent) {
        match event {
            WatchEvent::Put(item) => {
                let config_map = item.value().unwrap_or_default();
                if let Err(error) =
                    self.model
                        .observe_record(&config_map, item.version(), origin.list_began)
                {
                    tracing::warn!(name = %item.name, "cannot read a record: {error}");
                }
            }
            WatchEvent::Removed(item) => self
                .model
                .observe_record_deletion(&item.name, item.version()),
            WatchEvent::ListEnded(_) => self.model.end_record_list(origin.list_began),
            WatchEvent::Failed(error) if origin.is_news => {
                tracing::warn!(%error, "cannot watch records")
            }
            WatchEvent::ListBegan | WatchEvent::Failed(_) => {}
        }
        if origin.is_news {
            self.model
                .wake_where(|waiting| matches!(waiting, Waiting::Record(_)));
        }
    }

    fn handle_states(&mut self, reply: Result<Vec<Value>, ApiError>, now: Time) {
        match reply {
            Ok(secrets) => {
                let stored = StoredStates::read(&secrets, self.model.view().settings);
                self.model.load_states(stored);
            }
            Err(error) => {
                self.clock.states_due = Some(now + STATES_PAUSE);
                let problem = error.concealed_problem();
                tracing::warn!("cannot list the Secrets that hold the operator's state: {problem}");
            }
        }
    }

    fn handle_report(&mut self, key: &ObjectKey, report: Report) {
        let repair = notices::of_writes(key, &report, self.model.view());
        self.metrics.drift_repairs.inc_by(repair.is_some().into());
        self.tasks.extend(repair);
        let mut is_counted = false;
        for written in &report.writes {
            let is_deletion = matches!(written.purpose, Purpose::Delete | Purpose::Recreate);
            self.metrics.deletions.inc_by(is_deletion.into());
            self.status.note_write(&written.pair.config);
            if let Some(drift) = &written
                .drift
                .as_ref()
                .filter(|_| !std::mem::replace(&mut is_counted, true))
            {
                self.fights
                    .note_repair(&written.pair.config, key, drift, self.model.view().now);
            }
        }
        if report
            .outcome
            .problems
            .iter()
            .any(|(_, problem)| problem.reason == Reason::KindNotServed)
        {
            let watched = self
                .objects
                .resource(&key.kind)
                .map(|resource| resource.api_version.as_str());
            if let Some(api_version) = self
                .model
                .view()
                .desired
                .api_version_of(&key.kind)
                .or(watched)
            {
                self.sources.discovery.get_mut().doubt(api_version);
            }
        }
        for (pair, problem) in dispatch::conclude(key, report, &mut self.model) {
            self.metrics
                .conflicts
                .inc_by((problem.reason == Reason::Conflict).into());
            let subject = self.model.view().shown_name(&pair.config, &pair.subject);
            tracing::warn!(config = %pair.config, %subject, object = %key, reason = %problem.reason, "{problem}");
        }
    }

    fn handle_finding(&mut self, inquiry: &Inquiry, finding: Result<Whereabouts, ApiError>) {
        let id = &inquiry.config;
        match &finding {
            Ok(Whereabouts::Present) => self.watches.reconnect(&Watched::Configs(id.kind())),
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(config = %id, %error, "cannot confirm that the config was deleted; its objects stay for now")
            }
        }
        let knows_records = self.watches.is_synced(&Watched::Records);
        self.model
            .conclude(inquiry, finding.ok().filter(|_| knows_records));
    }

    fn follow_modes(&mut self) {
        let changed = self.model.take_changed_configs();
        let view = self.model.view();
        for id in &changed {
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
                    if view.inventory.counts(id).enforced() > 0 {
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
        for id in self.model.take_relists() {
            let kinds = self
                .model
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
            self.follow_subjects();
        }
    }
}
