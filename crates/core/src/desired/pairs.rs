//! The pairs that wait to be matched and rendered.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nsconfig_object::{ConfigId, Name, Pair, Time};

use crate::queue::{FairQueue, Priority};

/// Nothing else runs during an evaluation. So a pause follows one that takes this long, in which other configs' requests can go back and forth.
const SLOW: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, PartialEq, Eq, Hash)]
enum PairTask {
    /// The next subject of a config's sweep. Queuing every pair would take configs times subjects.
    Sweep(ConfigId),
    Pair(Pair),
}

/// Why a pair is queued.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Trigger {
    /// Something that it looked up has changed, which may go on without end.
    Source,
    Subject,
}

#[derive(Default)]
struct Backlog {
    /// A pass over all subjects in the order of their names, with the last that it has done.
    sweep: Option<Option<Name>>,
    queued: BTreeMap<Name, (Time, Trigger)>,
    /// How many of those were queued at each time.
    ages: BTreeMap<Time, usize>,
}

#[derive(Default)]
pub struct PairQueue {
    tasks: FairQueue<ConfigId, PairTask>,
    backlogs: BTreeMap<ConfigId, Backlog>,
    /// The configs whose last evaluation was slow.
    slow: BTreeSet<ConfigId>,
    no_slow_before: Time,
}

impl PairQueue {
    pub fn depth(&self, priority: Priority) -> usize {
        self.tasks.depth(priority)
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub(super) fn forget_pace(&mut self, id: &ConfigId) {
        self.slow.remove(id);
    }

    pub fn has_work_for(&self, id: &ConfigId) -> bool {
        self.backlogs.contains_key(id)
    }

    pub fn is_sweeping(&self, id: &ConfigId) -> bool {
        self.backlogs
            .get(id)
            .is_some_and(|backlog| backlog.sweep.is_some())
    }

    /// Whether any of the config's pairs has not taken in all that was known at `horizon`.
    pub fn is_behind(&self, id: &ConfigId, horizon: Time) -> bool {
        self.backlogs.get(id).is_some_and(|backlog| {
            let oldest = backlog.ages.keys().next();
            backlog.sweep.is_some() || oldest.is_some_and(|time| *time <= horizon)
        })
    }

    /// The same for one subject, whose own changes always count.
    pub fn is_behind_for(&self, id: &ConfigId, subject: &Name, horizon: Time) -> bool {
        self.backlogs.get(id).is_some_and(|backlog| {
            let is_unswept = |done: &Option<Name>| done.as_ref() < Some(subject);
            let counts = |(time, trigger): &(Time, Trigger)| {
                *time <= horizon || *trigger == Trigger::Subject
            };
            backlog.sweep.as_ref().is_some_and(is_unswept)
                || backlog.queued.get(subject).is_some_and(counts)
        })
    }

    pub(super) fn push(&mut self, pair: Pair, trigger: Trigger, priority: Priority, now: Time) {
        let backlog = self.backlogs.entry(pair.config.clone()).or_default();
        let (_, known) = backlog
            .queued
            .entry(pair.subject.clone())
            .or_insert_with(|| {
                *backlog.ages.entry(now).or_default() += 1;
                (now, trigger)
            });
        if trigger > *known {
            *known = trigger;
        }
        self.tasks
            .push(&pair.config.clone(), PairTask::Pair(pair), priority, now);
    }

    pub(super) fn begin_sweep(&mut self, id: &ConfigId, priority: Priority, now: Time) {
        self.backlogs.entry(id.clone()).or_default().sweep = Some(None);
        self.tasks
            .push(id, PairTask::Sweep(id.clone()), priority, now);
    }

    /// `next_subject` gives a sweep's subject after the one that it has done, if any is left.
    pub(super) fn pop(
        &mut self,
        next_subject: impl Fn(&ConfigId, Option<&Name>) -> Option<Name>,
        now: Time,
    ) -> Option<(Pair, Priority)> {
        loop {
            let may_go = |id: &ConfigId, _| now >= self.no_slow_before || !self.slow.contains(id);
            let next = self.tasks.pop(|_| true, may_go)?;
            let config = next.group;
            let backlog = self.backlogs.entry(config.clone()).or_default();
            let subject = match next.key {
                PairTask::Pair(pair) => {
                    backlog.dequeue(&pair.subject);
                    Some(pair.subject.clone())
                }
                PairTask::Sweep(_) => {
                    let done = backlog.sweep.take().flatten();
                    let subject = next_subject(&config, done.as_ref());
                    if subject.is_some() {
                        backlog.sweep = Some(subject.clone());
                        self.tasks
                            .push(&config, next.key, next.priority, next.queued_at);
                    }
                    subject
                }
            };
            if backlog.sweep.is_none() && backlog.queued.is_empty() {
                self.backlogs.remove(&config);
            }
            if let Some(subject) = subject {
                return Some((Pair::new(config, subject), next.priority));
            }
        }
    }

    pub(super) fn charge(&mut self, id: &ConfigId, priority: Priority, cost: Duration, now: Time) {
        if cost >= SLOW {
            self.slow.insert(id.clone());
            self.no_slow_before = now + cost.min(LONGEST_PAUSE);
        } else {
            self.slow.remove(id);
        }
        self.tasks.charge(id, priority, cost);
    }
}

impl Backlog {
    fn dequeue(&mut self, subject: &Name) {
        if let Some((time, _)) = self.queued.remove(subject)
            && let Some(count) = self.ages.get_mut(&time)
        {
            *count -= 1;
            if *count == 0 {
                self.ages.remove(&time);
            }
        }
    }
}
