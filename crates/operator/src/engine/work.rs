//! Giving objects their turns. None is written before its kind is listed and on record.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nsconfig_api::ConfigKind;
use nsconfig_plan::{Goal, Kind, ObjectKey, Outcome, Priority, Problem, Purpose, Reason};

use super::Engine;
use super::inbox::Progress;
use super::running::Running;
use crate::cluster::Resource;
use crate::executor::{Job, Report};
use crate::pace::{Nap, Retries, Window, WriteLog};

/// Objects wait this long, at most, for renders that may dispute them: live ones, then all others.
const PATIENCE: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// A failure that may pass by itself is reported only once it has been tried again this often.
const QUIET_FAILURES: u32 = 2;

/// Parking takes no place among the running, so the whole queue could drain into it while a list is
/// under way, and come back in an order that needs more renders. So only this many are parked in this time.
const PARKING_RATE: (u32, Duration) = (64, Duration::from_millis(40));

pub type Parked = BTreeMap<ObjectKey, Priority>;

pub struct Work {
    running: Running,
    window: Window,
    /// A moving average.
    turn_time: Duration,
    nap: Arc<Nap>,
    retries: Retries,
    writes: WriteLog,
    /// Since when pairs have been waiting to be rendered: live ones, and any.
    evaluating_since: [Option<Instant>; 2],
    /// How many objects were parked since when.
    parked: (u32, Instant),
}

impl Work {
    pub fn new(concurrency: usize, nap: Arc<Nap>) -> Self {
        Self {
            running: Running::default(),
            turn_time: Duration::ZERO,
            nap,
            window: Window::new(concurrency),
            retries: Retries::default(),
            writes: WriteLog::default(),
            evaluating_since: [None; 2],
            parked: (0, Instant::now()),
        }
    }

    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn has_retries(&self) -> bool {
        !self.retries.is_empty()
    }
}

enum Gate {
    Open(Resource),
    /// The object has been parked with what it waits for.
    Wait,
    Closed(Problem),
}

impl Engine {
    /// Returns whether it stopped for lack of time.
    pub(super) fn dispatch(&mut self, until: Instant) -> bool {
        let now = Instant::now();
        let [awaits_live, awaits_any] = [0, 1].map(|index| {
            let since = &mut self.work.evaluating_since[index];
            *since = self
                .model
                .has_evaluations(index == 0)
                .then(|| since.unwrap_or(now));
            since.is_some_and(|since| now - since < PATIENCE[index])
        });
        if now - self.work.parked.1 > PARKING_RATE.1 {
            self.work.parked = (0, now);
        }
        self.work.running.count_hanging(now);
        // Live work has places of its own, so that it never waits for a roll-out's requests.
        let width = self.work.window.width();
        while !awaits_live
            && self.work.running.places_taken() < width + width.div_ceil(4)
            && let Some((key, priority, wait)) = self.model.next_object(
                awaits_any
                    || self.work.running.places_taken() >= width
                    || self.work.parked.0 >= PARKING_RATE.0,
            )
        {
            self.metrics.observe_wait(priority, wait);
            self.take_up(key, priority, now);
            if Instant::now() >= until {
                return true;
            }
        }
        let has_backlog = self.work.running.places_taken() >= width && self.model.has_work();
        self.work
            .nap
            .set(has_backlog.then_some(self.work.turn_time));
        false
    }

    fn take_up(&mut self, key: ObjectKey, priority: Priority, now: Instant) {
        // Live work gets through for longer, as what hangs may be particular to other namespaces.
        let width = self.work.window.width();
        let limit = if priority == Priority::Live {
            2 * width
        } else {
            width.div_ceil(2)
        };
        if let Some(room) = self.work.running.waiting_room(&key.kind, limit) {
            self.work.parked.0 += 1;
            return park(room, key, priority);
        }
        // This spares a render that would only end in waiting.
        let feed = self
            .watches
            .get_mut(&key.kind)
            .and_then(|watch| watch.feed(&key.namespace));
        if let Some(feed) = feed.filter(|feed| feed.followed.progress == Progress::Listing) {
            self.work.parked.0 += 1;
            return park(&mut feed.parked, key, priority);
        }
        let Some(mut goal) = self.model.begin(&key, priority, &self.sources) else {
            return self.work.retries.clear(&key);
        };
        let next_write = self.work.writes.next_write(&key).filter(|time| now < *time);
        let problem = match self.gate(&goal, priority, now) {
            Gate::Wait => {
                self.work.parked.0 += 1;
                return self.model.finish(
                    &key,
                    Outcome {
                        is_unfinished: true,
                        ..Outcome::default()
                    },
                );
            }
            Gate::Closed(problem) => problem,
            Gate::Open(_) if next_write.is_some() => {
                self.work
                    .retries
                    .fail(&key, Reason::WriteLoop, next_write.unwrap_or(now));
                write_loop()
            }
            Gate::Open(_) if goal.is_met() => {
                self.work.retries.clear(&key);
                return self.model.finish(&key, Outcome::default());
            }
            Gate::Open(resource) => {
                let records = goal
                    .configs()
                    .filter_map(|id| Some((id, self.tracked.get(id)?.slot.saved()?)));
                goal.signing_keys = records
                    .filter(|_| key.kind.is_rbac())
                    .map(|(id, record)| (id.clone(), record.signing_key.clone()))
                    .collect();
                let accounts = goal
                    .configs()
                    .filter_map(|id| Some((id.clone(), self.account_of(id)?)))
                    .collect();
                self.work.running.start(key.clone(), now);
                return self.inbox.after(
                    Job::new(self.cluster.clone(), resource, goal, accounts).run(),
                    move |engine, report| engine.on_report(&key, report),
                );
            }
        };
        let problems = goal
            .pairs()
            .map(|pair| (pair.clone(), problem.clone()))
            .collect();
        self.model.finish(
            &key,
            Outcome {
                problems,
                ..Outcome::default()
            },
        );
    }

    fn gate(&mut self, goal: &Goal, priority: Priority, now: Instant) -> Gate {
        let key = &goal.key;
        let rendered = goal.desired_objects.first().and_then(|desired| {
            self.sources
                .discovery
                .get_mut()
                .resource(&desired.api_version, key.kind.name())
                .cloned()
        });
        if let Some(resource) = rendered.as_ref().filter(|_| {
            self.watches
                .get_mut(&key.kind)
                .and_then(|watch| watch.feed(&key.namespace))
                .is_some_and(|feed| feed.followed.is_unserved())
        }) {
            self.move_watch(&key.kind, resource);
        }
        let (resource, place) = if key.kind == Kind::namespace() {
            (Resource::of_subjects(ConfigKind::Namespace), "")
        } else {
            let Some(resource) = self
                .watches
                .get(&key.kind)
                .map(|watch| watch.resource.clone())
                .or(rendered)
            else {
                self.work.retries.fail(key, Reason::KindNotServed, now);
                return Gate::Closed(Problem::new(
                    Reason::KindNotServed,
                    format!("the cluster does not serve {}", key.kind),
                ));
            };
            let watch = match self.watch(&key.kind, &resource, &key.namespace, now) {
                Ok(watch) => watch,
                Err(problem) => {
                    self.work.retries.fail(key, problem.reason, now);
                    return Gate::Closed(problem);
                }
            };
            if watch.followed.is_unserved() {
                watch.followed.feed.reconnect();
            }
            if !watch.followed.is_synced() {
                park(&mut watch.parked, key.clone(), priority);
                return if let Progress::Failed(error) = &watch.followed.progress {
                    Gate::Closed(error.problem())
                } else {
                    Gate::Wait
                };
            }
            (
                resource,
                self.watches
                    .get(&key.kind)
                    .map_or("", |watch| watch.place(&key.namespace)),
            )
        };
        let mut unsaved = None;
        for pair in goal.pairs() {
            let Some(slot) = self
                .tracked
                .get_mut(&pair.config)
                .map(|tracked| &mut tracked.slot)
            else {
                continue;
            };
            if !slot.record().covers(&key.kind, place) {
                slot.edit().note(&key.kind, &resource, place, &pair.subject);
            }
            let is_counted = !goal.may_delete
                || slot
                    .saved()
                    .is_some_and(|saved| saved.ledger == slot.record().ledger);
            if !slot.covers(&key.kind, place) || !is_counted {
                park(&mut slot.parked, key.clone(), priority);
                unsaved = Some(&pair.config);
            }
        }
        unsaved.map_or(Gate::Open(resource), |id| {
            self.record_problem(id).map_or(Gate::Wait, Gate::Closed)
        })
    }

    pub(super) fn unpark(&mut self, parked: Parked) {
        let mut parked: Vec<_> = parked.into_iter().collect();
        parked.sort_by(|(a, _), (b, _)| {
            (&a.namespace, a.kind.rank()).cmp(&(&b.namespace, b.kind.rank()))
        });
        for (key, priority) in parked {
            self.model.touch(&key, priority);
        }
    }

    fn on_report(&mut self, key: &ObjectKey, report: Report) {
        let (now, failures) = (Instant::now(), self.work.retries.failures(key));
        let (turn_time, parked) = self.work.running.end(key, now);
        self.work.turn_time = (self.work.turn_time * 15 + turn_time) / 16;
        self.unpark(parked);
        self.announce(key, &report);
        let Report {
            mut outcome,
            writes,
            interruption,
            ..
        } = report;
        for written in &writes {
            self.work.writes.note(key, now);
            self.metrics
                .deletions
                .inc_by(matches!(written.purpose, Purpose::Delete | Purpose::Recreate).into());
            if let Some(present) = self
                .tracked
                .get_mut(&written.pair.config)
                .and_then(|tracked| tracked.present.as_mut())
            {
                present.reporter.note_write();
            }
        }
        match &interruption {
            Some(error) if error.is_throttled() => self.work.window.narrow(now),
            _ => self.work.window.widen(),
        }
        let next_write = self.work.writes.next_write(key);
        if let (Some(_), Some(written)) = (
            next_write,
            writes
                .last()
                .filter(|written| written.purpose != Purpose::Delete),
        ) {
            outcome.problems.push((written.pair.clone(), write_loop()));
        }
        // What was written alongside, such as a role or a quota, may take a moment to count.
        let may_pass = |problem: &Problem| {
            matches!(
                problem.reason,
                Reason::Unavailable
                    | Reason::Forbidden
                    | Reason::Rejected
                    | Reason::NamespaceMissing
                    | Reason::Terminating
            )
        };
        let has_failed = interruption.is_some() || !outcome.problems.is_empty();
        let is_passing = has_failed
            && outcome.asks_deletion.is_none()
            && outcome
                .problems
                .iter()
                .all(|(_, problem)| may_pass(problem));
        outcome.is_unfinished |= is_passing && failures < QUIET_FAILURES;
        if failures == if is_passing { QUIET_FAILURES } else { 0 } {
            for (pair, problem) in &outcome.problems {
                self.metrics
                    .conflicts
                    .inc_by((problem.reason == Reason::Conflict).into());
                tracing::warn!(config = %pair.config, subject = %pair.subject, object = %key, reason = %problem.reason, "{problem}");
            }
        }
        if let Some(watch) = self.watches.get(&key.kind).filter(|_| {
            outcome
                .problems
                .iter()
                .any(|(_, problem)| problem.reason == Reason::KindNotServed)
        }) {
            self.sources.discovery.get_mut().doubt(
                self.model
                    .api_version_of(&key.kind)
                    .unwrap_or(&watch.resource.api_version),
            );
        }
        let reason = outcome
            .problems
            .iter()
            .map(|(_, problem)| problem.reason)
            .max()
            .or(interruption.as_ref().map(|error| error.problem().reason));
        match reason {
            Some(reason) => self.work.retries.fail(
                key,
                reason,
                next_write.unwrap_or(
                    now + interruption.map_or(Duration::ZERO, |error| error.retry_after()),
                ),
            ),
            None => self.work.retries.clear(key),
        }
        self.model.finish(key, outcome);
    }

    pub(super) fn retry_due(&mut self, now: Instant) {
        self.work.writes.expire(now);
        while let Some(key) = self.work.retries.pop_due(now) {
            let is_fresh = self.work.retries.failures(&key) <= QUIET_FAILURES;
            if !self.model.touch(
                &key,
                if is_fresh {
                    Priority::Rollout
                } else {
                    Priority::Resync
                },
            ) {
                self.work.retries.clear(&key);
            }
        }
    }
}

fn park(parked: &mut Parked, key: ObjectKey, priority: Priority) {
    parked
        .entry(key)
        .and_modify(|earlier| *earlier = priority.min(*earlier))
        .or_insert(priority);
}

fn write_loop() -> Problem {
    Problem::new(
        Reason::WriteLoop,
        "it was written more than 10 times in a minute, and is now written at most every 30 s; another controller, or a template that reads its own output, keeps changing it",
    )
}
