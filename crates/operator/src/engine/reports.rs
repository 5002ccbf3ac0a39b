//! Writing status: only when it has changed, and at most once a second.

use std::time::{Duration, Instant};

use nsconfig_api::Status;
use nsconfig_plan::{ConfigId, Problem, Reason};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Engine;
use crate::cluster::{ApiError, Resource, Validation, Write, WriteOptions, parse};
use crate::ledger::APPROVAL;
use crate::pace::backoff;
use crate::record::Record;
use crate::status::{Situation, condition, is_true};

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
const SAMPLE_SIZE: usize = 3;

#[derive(Default)]
pub struct Reporter {
    stored: Status,
    version: u64,
    /// What was last sent. The incumbent's CRD stores only part of it, which is no reason to send it again.
    sent: Option<Status>,
    is_writing: bool,
    failures: u32,
    next_look: Option<Instant>,
    busy_since: Option<Instant>,
    /// Objects written in this spell of work since its status was.
    untold_writes: u32,
    is_in_metrics: bool,
    /// The generation and reason of the last Event.
    announced: Option<(i64, String)>,
}

impl Reporter {
    pub fn observe(&mut self, status: &Value, version: u64) {
        if version == 0 || version > self.version {
            let status = Status::deserialize(status).unwrap_or_default();
            self.sent.take_if(|_| status != self.stored);
            (self.stored, self.version) = (status, version);
        }
    }

    pub fn note_write(&mut self) {
        self.untold_writes += 1;
    }
}

impl Engine {
    pub(super) fn report(&mut self, now: Instant) {
        let is_due = |reporter: &Reporter| {
            !reporter.is_writing && reporter.next_look.is_none_or(|time| now >= time)
        };
        let due = self.tracked.iter().filter(|(_, tracked)| {
            tracked.present.as_ref().is_some_and(|present| {
                !present.edition.is_being_deleted && is_due(&present.reporter)
            })
        });
        for id in due.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.report_on(id, now);
        }
    }

    fn situation(&self, id: &ConfigId) -> Option<Situation> {
        let tracked = self.tracked.get(id)?;
        let present = tracked.present.as_ref()?;
        let (is_surveyed, unlisted) = self.survey_of(id);
        let mut tally = self.model.tally(id);
        tally.objects.held = tracked.held as u32;
        let is_suspended = present
            .compiled
            .as_ref()
            .is_ok_and(|config| config.spec.suspend);
        // Where a failure names the subject and the object, it says more than these.
        let unreadable = self
            .record_problem(id)
            .or(unlisted)
            .filter(|_| tally.failures.is_empty() && !is_suspended);
        let obstacle = present
            .compiled
            .clone()
            .err()
            .or(tally.unlisted.take())
            .or_else(|| self.hold_of(id))
            .or(unreadable);
        let is_busy = present.compiled.is_ok()
            && (self.model.is_busy(id) || !is_surveyed || tracked.slot.is_unsaved());
        Some(Situation {
            generation: present.edition.generation,
            tally,
            obstacle,
            is_suspended,
            is_busy,
        })
    }

    pub(super) fn hold_of(&self, id: &ConfigId) -> Option<Problem> {
        let tracked = self.tracked.get(id).filter(|tracked| tracked.held > 0)?;
        let offer = tracked.offers.latest()?;
        let sample: Vec<String> = offer
            .objects
            .iter()
            .take(SAMPLE_SIZE)
            .map(|(key, _)| key.to_string().chars().take(120).collect())
            .collect();
        let holder = match tracked.present {
            Some(_) => format!("{} {}", id.kind().name().to_lowercase(), id.name()),
            None => format!(
                "--namespace {} configmap {}",
                self.namespace,
                Record::name_for(id)
            ),
        };
        let (count, limit) = (offer.objects.len(), tracked.slot.record().prune_limit?);
        let command = format!(
            "kubectl annotate --overwrite {holder} {APPROVAL}={}",
            offer.token
        );
        Some(Problem::new(
            Reason::PruneLimitExceeded,
            format!(
                "{count} deletions are held by pruneLimit {limit}, such as {}; to approve exactly these, run: {command}",
                sample.join(", ")
            ),
        ))
    }

    fn report_on(&mut self, id: ConfigId, now: Instant) {
        let (start, configs) = (Instant::now(), self.tracked.len() as u32);
        let Some(situation) = self.situation(&id) else {
            return;
        };
        let Some(present) = self
            .tracked
            .get_mut(&id)
            .and_then(|tracked| tracked.present.as_mut())
        else {
            return;
        };
        let reporter = &mut present.reporter;
        // Looking at all configs takes a small share of the time, however many they and their failures are.
        reporter.next_look =
            Some(now + (start.elapsed() * 300 * configs).min(SHORTEST_INTERVAL / 2));
        reporter.busy_since = situation
            .is_busy
            .then(|| reporter.busy_since.unwrap_or(now));
        reporter.untold_writes *= u32::from(situation.is_busy);
        let known = reporter.sent.as_ref().unwrap_or(&reporter.stored);
        // A restart is work too, and must leave no trace where it finds nothing to do.
        let is_worth_telling = reporter.busy_since.is_none_or(|since| {
            let is_new_generation = known.observed_generation != situation.generation;
            let has_news = reporter.untold_writes > 0 || is_new_generation;
            let is_failing = situation.obstacle.is_some() || !situation.tally.failures.is_empty();
            let is_untold = is_new_generation || !is_true(known, "Reconciling");
            let is_due = is_failing
                || reporter.untold_writes >= WRITES_PER_PROGRESS
                || (is_untold && now >= self.next_aside);
            (has_news && is_due && now - since >= SHORT_WORK)
                || (is_failing && now - since >= LONG_WORK)
        });
        if !is_worth_telling {
            return;
        }
        let status = situation.status(known, &format!("{:.0}", jiff::Timestamp::now()));
        if !std::mem::replace(&mut reporter.is_in_metrics, true) || status != *known {
            self.metrics.show_config(&id, Some(&status));
        }
        if status == *known {
            return;
        }
        if reporter.busy_since.is_some() {
            self.next_aside = now + ASIDE_PERIOD;
        }
        (reporter.is_writing, reporter.untold_writes) = (true, 0);
        let uid = present.edition.uid.clone();
        let patch = json!([{"op": "test", "path": "/metadata/uid", "value": uid}, {"op": "add", "path": "/status", "value": status}]);
        let (cluster, path) = (
            self.cluster.clone(),
            Resource::of_configs(id.kind()).path("", id.name()).status(),
        );
        let work = async move {
            parse(
                &cluster
                    .write(
                        Write::JsonPatch,
                        &path,
                        &WriteOptions::by("nsconfig").validation(Validation::Ignore),
                        &patch,
                    )
                    .await?,
            )
        };
        let old = known.clone();
        self.inbox.after(work, move |engine, reply| {
            engine.on_status_written(&id, &uid, &old, status, reply)
        });
    }

    fn on_status_written(
        &mut self,
        id: &ConfigId,
        uid: &str,
        old: &Status,
        status: Status,
        reply: Result<Value, ApiError>,
    ) {
        let Some(present) = self
            .tracked
            .get_mut(id)
            .and_then(|tracked| tracked.present.as_mut())
            .filter(|present| present.edition.uid == uid)
        else {
            return;
        };
        let reporter = &mut present.reporter;
        reporter.is_writing = false;
        reporter.failures = if reply.is_ok() {
            0
        } else {
            reporter.failures + 1
        };
        reporter.next_look =
            Some(Instant::now() + backoff(reporter.failures, LONGEST_PAUSE).max(SHORTEST_INTERVAL));
        let config = match reply {
            Ok(config) => config,
            Err(error) if reporter.failures == 3 => {
                return tracing::warn!(config = %id, %error, "cannot write the status");
            }
            Err(_) => return,
        };
        reporter.observe(
            &config["status"],
            config["metadata"]["resourceVersion"]
                .as_str()
                .and_then(|version| version.parse().ok())
                .unwrap_or(0),
        );
        reporter.sent = Some(status.clone());
        let Some(holding) = ["Stalled", "Ready"]
            .into_iter()
            .find(|name| is_true(&status, name))
            .and_then(|name| condition(&status, name))
        else {
            return;
        };
        let verdict = Some((holding.observed_generation, holding.reason.clone()));
        let was_told = is_true(old, &holding.r#type)
            && condition(old, &holding.r#type)
                .map(|old| (old.observed_generation, old.reason.clone()))
                == verdict;
        if std::mem::replace(&mut reporter.announced, verdict) != reporter.announced && !was_told {
            let is_routine = holding.r#type == "Ready" && !is_true(old, "Stalled");
            let has_event = !is_routine || Instant::now() >= self.next_event;
            if is_routine && has_event {
                self.next_event = Instant::now() + ASIDE_PERIOD;
            }
            self.announce_condition(id, uid, holding, has_event);
        }
    }
}
