//! When each object gets its turn: the queue, the turns under way, and what the others wait for.
//!
//! An object that is in place and has nothing to wait for is not known here.

mod pacing;
mod places;
mod waiting;
mod window;
mod work;
mod write_log;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nsconfig_object::{ConfigId, Kind, ObjectKey, Pair, Problem, Reason, Time};
pub use pacing::Pacing;
use places::{Lane, Places};
pub use waiting::Waiting;
use waiting::{Cause, WaitingRoom};
pub use work::{Stakeholder, Stakeholders, TurnResult};
use work::{Work, WorkCounts, WorkStage};
use write_log::WriteLog;

use crate::queue::{FairQueue, Priority, has_room_to_spare};

/// A failure that may pass by itself is reported only once it has been tried again this often.
const QUIET_FAILURES: u32 = 2;
const COST_OF_REFUSAL: Duration = Duration::from_secs(1);

pub struct Turn {
    pub key: ObjectKey,
    pub priority: Priority,
    pub waited: Duration,
    /// The config that it is counted against.
    pub lane: Option<ConfigId>,
}

pub struct Schedule {
    objects: HashMap<ObjectKey, Arc<Work>>,
    /// A roll-out queues all of a config's objects at once, and until their turns one `Work` does for them all.
    untouched: HashMap<Stakeholders, Arc<Work>>,
    queue: FairQueue<Lane, ObjectKey>,
    room: WaitingRoom,
    places: Places,
    writes: WriteLog,
    /// Until when the objects wait that were refused with a 429.
    throttled: VecDeque<Time>,
    counts: BTreeMap<ConfigId, WorkCounts>,
    failing: BTreeMap<ConfigId, BTreeSet<ObjectKey>>,
}

/// Reading.
impl Schedule {
    pub fn new(concurrency: usize) -> Self {
        Self {
            objects: HashMap::new(),
            untouched: HashMap::new(),
            queue: FairQueue::default(),
            room: WaitingRoom::default(),
            places: Places::new(concurrency),
            writes: WriteLog::default(),
            throttled: VecDeque::new(),
            counts: BTreeMap::new(),
            failing: BTreeMap::new(),
        }
    }

    pub fn places(&self) -> &Places {
        &self.places
    }

    pub fn counts(&self, id: &ConfigId) -> WorkCounts {
        self.counts.get(id).copied().unwrap_or_default()
    }

    pub fn depth(&self, priority: Priority) -> usize {
        self.queue.depth(priority)
    }

    /// Whether every object's last turn has given a verdict.
    pub fn is_at_rest(&self) -> bool {
        self.places.is_empty() && self.counts.values().all(|counts| counts.busy == 0)
    }

    pub fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn next_due(&self) -> Option<Time> {
        let pause = self.places.pause_end();
        self.room.next_due().into_iter().chain(pause).min()
    }

    /// Whether a turn is to come or under way, whose result is not known yet.
    pub fn is_pending(&self, key: &ObjectKey) -> bool {
        self.objects.get(key).is_some_and(|work| !work.is_finished)
    }

    pub fn problems(&self, key: &ObjectKey) -> &[(Pair, Problem)] {
        self.objects.get(key).map_or(&[], |work| work.problems())
    }

    pub fn is_held_back(&self, key: &ObjectKey, pair: &Pair) -> bool {
        self.objects
            .get(key)
            .is_some_and(|work| work.held_back().contains(pair))
    }

    pub fn has_held_back(&self, key: &ObjectKey) -> bool {
        self.objects
            .get(key)
            .is_some_and(|work| !work.held_back().is_empty())
    }

    pub fn failing(&self, id: &ConfigId) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        self.failing.get(id).into_iter().flatten()
    }

    /// The priority of the object's turn, where one is under way.
    pub fn flight(&self, key: &ObjectKey) -> Option<Priority> {
        match self.objects.get(key)?.stage {
            WorkStage::InFlight { priority, .. } => Some(priority),
            _ => None,
        }
    }

    /// Such a turn may still write a mark that no claim tells of.
    pub fn has_superseded_turn(&self, kind: &Kind) -> bool {
        let mut keys = self.places.holders().filter(|key| key.kind == *kind);
        keys.any(|key| self.superseded(key).load(Ordering::Relaxed))
    }

    /// For an object that is caught in a write loop, when it may next be written.
    pub fn next_write(&self, key: &ObjectKey) -> Option<Time> {
        self.writes.next_write(key)
    }
}

/// Changing.
impl Schedule {
    /// Every change to an object's work passes through here, which keeps the counts in step.
    fn update(&mut self, key: &ObjectKey, change: impl FnOnce(&mut Work)) {
        let work = self.objects.entry(key.clone()).or_default();
        let before = work.shares();
        change(Arc::make_mut(work));
        let after = work.shares();
        if work.is_untouched() {
            let shared = self.untouched.entry(work.stakeholders.clone());
            *work = shared.or_insert_with(|| work.clone()).clone();
        } else if work.is_done() {
            self.objects.remove(key);
            if has_room_to_spare(self.objects.len(), self.objects.capacity()) {
                self.objects.shrink_to_fit();
            }
        }
        if before == after {
            return;
        }
        for (config, share) in before {
            if share.failed > 0 {
                self.failing.entry(config.clone()).or_default().remove(key);
            }
            self.counts
                .entry(config)
                .or_default()
                .combine(share, |total, part| total - part);
        }
        for (config, share) in after {
            if share.failed > 0 {
                self.failing
                    .entry(config.clone())
                    .or_default()
                    .insert(key.clone());
            }
            self.counts
                .entry(config)
                .or_default()
                .combine(share, |total, part| total + part);
        }
    }

    /// Gives the object a turn, whatever it waited for.
    pub(crate) fn enqueue(
        &mut self,
        key: &ObjectKey,
        stakeholders: Stakeholders,
        priority: Priority,
        now: Time,
    ) {
        let lane = stakeholders.first().map(|first| first.config.clone());
        let mut left = None;
        self.update(key, |work| {
            work.stakeholders = stakeholders;
            work.is_finished = false;
            match &mut work.stage {
                WorkStage::InFlight { again, .. } => {
                    *again = Some(again.map_or(priority, |old| old.min(priority)))
                }
                stage => left = Some(std::mem::replace(stage, WorkStage::Queued)),
            }
        });
        let earlier = match left {
            None => return,
            Some(WorkStage::Waiting(waiting)) => self.room.leave(&waiting, key),
            Some(_) => None,
        };
        let priority = earlier.map_or(priority, |earlier| earlier.min(priority));
        self.queue.push(&lane, key.clone(), priority, now);
    }

    /// The turn under way is followed by another.
    pub(crate) fn repeat(&mut self, key: &ObjectKey) {
        if let Some(WorkStage::InFlight {
            again, priority, ..
        }) = self.flight_mut(key)
        {
            again.get_or_insert(*priority);
        }
    }

    /// What is wanted of the object has changed, so a turn under way must remove nothing.
    pub(crate) fn supersede(&mut self, key: &ObjectKey) {
        if let Some(WorkStage::InFlight {
            superseded, again, ..
        }) = self.flight_mut(key)
        {
            superseded.store(true, Ordering::Relaxed);
            again.get_or_insert(Priority::Rollout);
        }
    }

    fn flight_mut(&mut self, key: &ObjectKey) -> Option<&mut WorkStage> {
        let work = self.objects.get_mut(key)?;
        matches!(work.stage, WorkStage::InFlight { .. }).then(|| &mut Arc::make_mut(work).stage)
    }

    /// The pair no longer renders the object. Returns whether the object has other work.
    pub(crate) fn forget_pair(&mut self, key: &ObjectKey, pair: &Pair) -> bool {
        let is_known = self.objects.contains_key(key);
        if is_known {
            self.update(key, |work| {
                if let Some(history) = &mut work.history {
                    history.problems.retain(|(failed, _)| failed != pair);
                    history.held_back.retain(|held| held != pair);
                }
                // Its next turn clears what is left.
                if matches!(work.stage, WorkStage::Idle) {
                    work.stage = WorkStage::Queued;
                }
            });
        }
        is_known
    }

    pub(crate) fn forget_config(&mut self, id: &ConfigId) {
        self.places.forget(id);
        self.counts
            .retain(|_, counts| *counts != WorkCounts::default());
        self.failing.retain(|_, keys| !keys.is_empty());
    }

    /// Ends one kind of waiting. The objects of one render go together, the lowest rank first.
    pub(crate) fn wake(&mut self, waiting: &Waiting, now: Time) {
        let mut objects = self.room.first(waiting, usize::MAX);
        objects.sort_by_cached_key(|(key, _)| (key.namespace.clone(), key.kind.rank()));
        self.requeue(objects, now);
    }

    pub(crate) fn wake_where(&mut self, is_over: impl Fn(&Waiting) -> bool, now: Time) {
        let over = Vec::from_iter(
            self.room
                .reasons()
                .filter(|waiting| is_over(waiting))
                .cloned(),
        );
        over.iter().for_each(|waiting| self.wake(waiting, now));
    }

    fn requeue(&mut self, objects: Vec<(ObjectKey, Priority)>, now: Time) {
        for (key, priority) in objects {
            if let Some(work) = self.objects.get(&key) {
                // Nothing has changed, so the last verdict stands until the turn has ended.
                let is_finished = work.is_finished;
                self.enqueue(&key, work.stakeholders.clone(), priority, now);
                self.update(&key, |work| work.is_finished = is_finished);
            }
        }
    }

    pub(crate) fn tick(&mut self, now: Time) {
        self.writes.expire(now);
        self.untouched.retain(|_, work| Arc::strong_count(work) > 1);
        self.places.count_hanging(now);
        let due = self.room.due(now);
        self.requeue(due, now);
    }

    /// Starts the next turn that there is room for, of at least this priority. [`Self::finish`] must follow.
    pub(crate) fn next_turn(&mut self, lowest: Priority, now: Time) -> Option<Turn> {
        if self.places.is_paused(now) {
            return None;
        }
        loop {
            let next = self.queue.pop(
                |priority| priority <= lowest && self.places.has_room(priority),
                |lane, priority| self.places.has_room_for_lane(lane, priority),
            )?;
            let (key, priority) = (next.key, next.priority);
            if self
                .places
                .has_room_for_kind(&next.group, &key.kind, priority)
            {
                let superseded = Arc::default();
                self.update(&key, |work| {
                    work.stage = WorkStage::InFlight {
                        priority,
                        superseded,
                        again: None,
                    }
                });
                return Some(Turn {
                    key,
                    priority,
                    waited: now.since(next.queued_at),
                    lane: next.group,
                });
            }
            let waiting = Waiting::Place(next.group, key.kind.clone());
            self.room.enter(&waiting, &key, priority);
            self.update(&key, |work| {
                work.stage = WorkStage::Waiting(Box::new(waiting))
            });
        }
    }

    /// The flag that tells the turn that what is wanted has changed.
    pub(crate) fn superseded(&self, key: &ObjectKey) -> Arc<AtomicBool> {
        match self.objects.get(key).map(|work| &work.stage) {
            Some(WorkStage::InFlight { superseded, .. }) => superseded.clone(),
            _ => Arc::default(),
        }
    }

    /// The turn sends requests. Its config is charged what its turns have been taking.
    pub(crate) fn take_place(&mut self, turn: &Turn, now: Time) {
        let lane = self.objects.get(&turn.key).and_then(|work| work.lane());
        self.places.take(&turn.key, &lane, now);
        self.queue
            .charge(&lane, turn.priority, self.places.turn_time(&lane));
    }

    /// Rendering blocks every worker, so charge its time once for each.
    pub(crate) fn charge_computing(
        &mut self,
        config: &ConfigId,
        priority: Priority,
        time: Duration,
    ) {
        self.queue.charge(
            &Some(config.clone()),
            priority,
            time * self.places.width() as u32,
        );
    }

    pub(crate) fn note_write(&mut self, key: &ObjectKey, pair: &Pair, cause: u32, now: Time) {
        self.writes.note(key, pair, cause, now);
    }

    /// The server has taken an object's request, so those that it throttled need wait no longer.
    fn note_served(&mut self, now: Time) {
        self.places.note_served(now);
        for end in std::mem::take(&mut self.throttled) {
            self.wake(&Waiting::Time(end), now);
        }
    }

    /// Ends a turn, and returns whether its problems are news.
    pub(crate) fn finish(
        &mut self,
        key: &ObjectKey,
        stakeholders: Stakeholders,
        mut verdict: TurnResult,
        now: Time,
    ) -> bool {
        let Some(work) = self.objects.get(key) else {
            return false;
        };
        let WorkStage::InFlight {
            mut priority,
            again,
            ..
        } = work.stage
        else {
            return false;
        };
        // A server that is busy has found no fault. The object waits as long as it was told to,
        // unless the server takes another's request sooner.
        let throttled_for = verdict.was_throttled.then_some(verdict.retry_after);
        if let Some(pause) = throttled_for {
            let is_singled_out = self.places.is_singled_out(&key.kind, now);
            let waits = !pause.is_zero() && (is_singled_out || !self.places.was_overtaken(key));
            let end = waits.then(|| now + pause);
            while self
                .throttled
                .pop_front_if(|earlier| *earlier <= now)
                .is_some()
            {}
            self.throttled.extend(end.filter(|_| !is_singled_out));
            // A refusal takes no time, so its config would otherwise keep every turn.
            self.queue
                .charge(&work.lane(), priority, pause.max(COST_OF_REFUSAL));
            if self.places.is_refused(&key.kind, now) {
                priority = priority.max(Priority::Rollout);
            }
            verdict = TurnResult {
                is_unfinished: true,
                waits_for: end.map(Waiting::Time),
                ..TurnResult::default()
            };
        }
        let (lane, had_problems) = (work.lane(), !work.problems().is_empty());
        let (old_cause, mut failures) = match &work.history {
            Some(history) => (history.cause.clone(), history.failures),
            None => (None, 0),
        };
        let reasons = || verdict.problems.iter().map(|(_, problem)| problem.reason);
        let is_retried = verdict.waits_for.is_none() && !verdict.is_final;
        let cause = match reasons().max().filter(|_| is_retried) {
            Some(reason) => Some(Cause {
                lane,
                kind: key.kind.clone(),
                reason,
            }),
            None => old_cause.clone().filter(|_| verdict.is_unfinished),
        };
        self.room.note_cause(old_cause.as_ref(), cause.as_ref());
        if let Some(cause) = cause
            .as_ref()
            .filter(|_| is_retried && !verdict.problems.is_empty())
        {
            failures += 1;
            let not_before = self.next_write(key).unwrap_or(now + verdict.retry_after);
            let waiting = self.room.retry(cause, failures, not_before, now);
            let is_alone = matches!(waiting, Waiting::Time(_));
            verdict.is_unfinished |=
                is_alone && failures <= QUIET_FAILURES && reasons().all(Reason::may_pass);
            verdict.waits_for = Some(waiting);
        }
        let next_priority = match failures {
            _ if cause.is_none() => priority,
            0..=QUIET_FAILURES => Priority::Rollout,
            _ => Priority::Resync,
        };
        if let Some(waiting) = &verdict.waits_for {
            self.room.enter(waiting, key, next_priority);
        }
        let has_news = !verdict.is_unfinished && !had_problems && !verdict.problems.is_empty();
        let has_recovered = cause.is_none() && verdict.problems.is_empty();

        let is_dropped = verdict.is_unfinished && verdict.waits_for.is_none();
        self.update(key, |work| {
            work.conclude(stakeholders.clone(), verdict, cause, failures)
        });
        if let Some(lane) = self.places.give_up(key, throttled_for, now) {
            // While turns hang, one that ends makes way for one more. Otherwise all may go.
            let has_room = self
                .places
                .has_room_for_kind(&lane, &key.kind, Priority::Rollout);
            let count = if has_room { usize::MAX } else { 1 };
            let next = self
                .room
                .first(&Waiting::Place(lane, key.kind.clone()), count);
            self.requeue(next, now);
            if throttled_for.is_none() {
                self.note_served(now);
            }
            // One success shows that the cure has come.
            if let Some(cause) = old_cause.filter(|_| has_recovered) {
                self.wake(&Waiting::Backoff(cause), now);
            }
        }
        if let Some(priority) = again.or(is_dropped.then_some(priority)) {
            self.enqueue(key, stakeholders, priority, now);
        }
        has_news
    }
}
