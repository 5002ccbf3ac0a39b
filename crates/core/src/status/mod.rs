//! Writing status: only when it has changed, and at most once a second.

mod conditions;
mod failure_events;
mod fights;
mod metrics;
mod subject_conditions;
mod tenants_failure;

use std::collections::BTreeMap;
use std::time::Duration;

pub use conditions::Situation;
pub use failure_events::{Audience, FailureEvents, Notice};
pub use fights::Fights;
pub use metrics::Metrics;
use nsconfig_api::{Condition, RolloutStatus, Status};
use nsconfig_object::{ConfigId, Reason, Time, backoff};
use nsconfig_protocol::ApiError;
use serde::Deserialize;
use serde_json::Value;
pub use subject_conditions::{Cause, ConditionKey, Reading, SubjectConditions, Verdict};
pub use tenants_failure::TenantsFailure;

use crate::messages::Task;

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// Work that ends sooner is never reported as under way.
const SHORT_WORK: Duration = Duration::from_secs(1);
/// After this long, failures are reported even if nothing has been written.
const LONG_WORK: Duration = Duration::from_secs(10);
/// Mere progress is told only after this many writes, so that status stays a small share of all requests.
const WRITES_PER_PROGRESS: u32 = 250;
/// Among all configs, how often one may tell that its work has begun, or post an Event that it has ended well.
const ASIDE_PERIOD: Duration = Duration::from_millis(1500);
/// Looking at all configs takes a small share of the time, however many they and their failures are.
const PAUSE_PER_CONFIG: Duration = Duration::from_millis(4);
const PAUSE_PER_FAILURE: Duration = Duration::from_micros(100);

/// One config's.
#[derive(Default)]
struct ConfigReporter {
    uid: String,
    stored: Status,
    version: u64,
    /// What was last sent. The incumbent's CRD stores only part of it, which is no reason to send it again.
    sent: Option<Status>,
    is_writing: bool,
    failures: u32,
    next_look: Time,
    busy_since: Option<Time>,
    /// Objects written in this spell of work since its status was.
    untold_writes: u32,
    is_in_metrics: bool,
    /// The generation and reason of the last Event.
    announced: Option<(i64, String)>,
}

#[derive(Default)]
pub struct StatusWriter {
    reporters: BTreeMap<ConfigId, ConfigReporter>,
    next_aside: Time,
    next_event: Time,
}

impl ConfigReporter {
    fn known(&self) -> &Status {
        self.sent.as_ref().unwrap_or(&self.stored)
    }

    fn observe(&mut self, config: &Value, is_listed: bool) {
        let version = config["metadata"]["resourceVersion"].as_str();
        let version = version.and_then(|text| text.parse().ok()).unwrap_or(0);
        // After a restore of etcd, a list shows an earlier version than the one that we know.
        if version == 0 || version > self.version || is_listed {
            let status = Status::deserialize(&config["status"]).unwrap_or_default();
            self.sent.take_if(|_| status != self.stored);
            self.stored = status;
            self.version = version;
        }
    }

    /// Whether the roll-out has ended, or waits for something new. Nobody could otherwise approve
    /// the wave of a config that is never idle.
    fn has_moved_on(&self, situation: &Situation) -> bool {
        let stage = |it: &RolloutStatus| (it.wave, it.waiting_for.clone());
        situation.rollout.as_ref().is_some_and(|rollout| {
            rollout.waiting_for.as_deref() != Some(RolloutStatus::OBJECTS)
                && Some(stage(rollout)) != self.known().rollout.as_ref().map(stage)
        })
    }

    /// A restart is work too, and must leave no trace where it finds nothing to do.
    fn is_worth_telling(&self, situation: &Situation, may_tell_beginning: bool, now: Time) -> bool {
        let Some(since) = self.busy_since else {
            return true;
        };
        let is_new_generation = self.known().observed_generation != situation.generation;
        let has_failures = !situation.tally.failures.is_empty();
        let has_news = self.untold_writes > 0
            || is_new_generation
            || (has_failures && self.known().is_true("Ready"));
        let is_urgent =
            situation.obstacle.is_some() || has_failures || self.has_moved_on(situation);
        let is_untold = is_new_generation || !self.known().is_true("Reconciling");
        let is_due = is_urgent
            || self.untold_writes >= WRITES_PER_PROGRESS
            || (is_untold && may_tell_beginning);
        // A deletion that cannot be confirmed writes nothing, and must not pass for Ready.
        let has_lasted =
            now.since(since) >= LONG_WORK && (is_urgent || (is_untold && situation.is_releasing));
        (has_news && is_due && now.since(since) >= SHORT_WORK) || has_lasted
    }
}

impl StatusWriter {
    /// `is_listed` tells an item of a list from a watch event.
    pub fn observe(&mut self, id: &ConfigId, config: &Value, is_listed: bool) {
        let uid = config["metadata"]["uid"].as_str().unwrap_or_default();
        let reporter = self.reporters.entry(id.clone()).or_default();
        if reporter.uid != uid {
            *reporter = ConfigReporter {
                uid: uid.into(),
                ..ConfigReporter::default()
            };
        }
        reporter.observe(config, is_listed);
    }

    pub fn note_write(&mut self, id: &ConfigId) {
        if let Some(reporter) = self.reporters.get_mut(id) {
            reporter.untold_writes += 1;
        }
    }

    pub fn report(
        &mut self,
        is_ours: impl Fn(&ConfigId) -> bool,
        situation: impl Fn(&ConfigId) -> Option<Situation>,
        metrics: &Metrics,
        now: Time,
    ) -> Vec<Task> {
        let (mut tasks, configs) = (Vec::new(), self.reporters.len() as u32);
        self.reporters.retain(|id, _| {
            let is_ours = is_ours(id);
            if !is_ours {
                metrics.show_config(id, None);
            }
            is_ours
        });
        for (id, reporter) in &mut self.reporters {
            let is_due = !reporter.is_writing && reporter.next_look <= now;
            let Some(situation) = is_due.then(|| situation(id)).flatten() else {
                continue;
            };
            let pause =
                PAUSE_PER_CONFIG * configs + PAUSE_PER_FAILURE * situation.tally.subjects.failed;
            reporter.next_look = now + pause.min(SHORTEST_INTERVAL / 2);
            if situation.is_busy {
                reporter.busy_since.get_or_insert(now);
            } else {
                reporter.busy_since = None;
                reporter.untold_writes = 0;
            }
            if !reporter.is_worth_telling(&situation, now >= self.next_aside, now) {
                continue;
            }
            let status = situation.status(reporter.known(), &now.to_string());
            let has_changed = status != *reporter.known();
            if !std::mem::replace(&mut reporter.is_in_metrics, true) || has_changed {
                metrics.show_config(id, Some(&status));
            }
            if has_changed {
                if reporter.busy_since.is_some() {
                    self.next_aside = now + ASIDE_PERIOD;
                }
                reporter.is_writing = true;
                reporter.untold_writes = 0;
                tasks.push(Task::WriteStatus {
                    config: id.clone(),
                    uid: reporter.uid.clone(),
                    status: Box::new(status),
                });
            }
        }
        tasks
    }

    /// Returns the condition that an Event is to tell of.
    pub fn written(
        &mut self,
        id: &ConfigId,
        uid: &str,
        status: Status,
        reply: Result<Value, ApiError>,
        now: Time,
    ) -> Option<Condition> {
        let reporter = self
            .reporters
            .get_mut(id)
            .filter(|reporter| reporter.uid == uid)?;
        reporter.is_writing = false;
        reporter.failures = if reply.is_ok() {
            0
        } else {
            reporter.failures + 1
        };
        reporter.next_look = now + backoff(reporter.failures, LONGEST_PAUSE).max(SHORTEST_INTERVAL);
        if let (Err(error), 3) = (&reply, reporter.failures) {
            tracing::warn!(config = %id, %error, "cannot write the status");
        }
        let reply = reply.ok()?;
        reporter.observe(&reply, false);
        // The watch may already have shown another writer's status over ours.
        if reporter.stored != Status::deserialize(&reply["status"]).unwrap_or_default() {
            reporter.sent = None;
            return None;
        }
        // Each halt of a roll-out is news.
        let waits_for = status
            .rollout
            .as_ref()
            .and_then(|it| it.waiting_for.as_deref());
        if waits_for.is_some_and(|it| it != RolloutStatus::RECOVERY) {
            reporter
                .announced
                .take_if(|(_, reason)| *reason == Reason::RolloutHalted.to_string());
        }
        let verdict = verdict(reporter.sent.insert(status))?.clone();
        let Condition {
            reason,
            message,
            observed_generation: generation,
            ..
        } = &verdict;
        let earlier = reporter.announced.replace((*generation, reason.clone()));
        if earlier == reporter.announced {
            return None;
        }
        if verdict.r#type == "Stalled" {
            tracing::warn!(config = %id, reason, "stalled: {message}");
            return Some(verdict);
        }
        tracing::info!(config = %id, generation, "ready");
        let ends_a_stall = earlier.is_some_and(|(_, earlier)| earlier != *reason);
        if !ends_a_stall {
            if now < self.next_event {
                return None;
            }
            self.next_event = now + ASIDE_PERIOD;
        }
        Some(verdict)
    }
}

/// The condition that says how work has ended, where it has.
fn verdict(status: &Status) -> Option<&Condition> {
    let name = ["Stalled", "Ready"]
        .into_iter()
        .find(|name| status.is_true(name))?;
    status.condition(name)
}

#[cfg(test)]
mod tests {
    use nsconfig_api::Failure;

    use super::*;

    #[test]
    fn a_ready_config_that_fails_says_so_while_its_work_goes_on_and_writes_nothing() {
        let reporter = ConfigReporter {
            stored: Situation::default().status(&Status::default(), "then"),
            busy_since: Some(Time::default()),
            ..ConfigReporter::default()
        };
        let (mut situation, now) = (Situation::default(), Time::default() + SHORT_WORK);
        assert!(!reporter.is_worth_telling(&situation, true, now));
        situation.tally.failures.push(Failure::default());
        assert!(reporter.is_worth_telling(&situation, true, now));
    }
}
