//! Every kind of waiting, and the objects that wait.

use std::collections::BTreeMap;
use std::time::Duration;

use nsconfig_object::{ConfigId, Kind, Name, ObjectKey, Pair, Reason, Time, backoff};

use super::places::Lane;
use crate::queue::Priority;

/// Up to this many objects that fail alike are each tried again. Past it, they take turns as probes.
const FEW: usize = 16;
const PROBED_SHARE: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waiting {
    /// For a retry of its own, or for the end of a suspension. It sorts first, by its time.
    Time(Time),
    /// For a retry that it shares with many others.
    Backoff(Cause),
    /// For the list of its kind, in one namespace or all.
    List(Kind, Option<Name>),
    /// For the config's record to be saved.
    Record(ConfigId),
    /// For the turn of the Namespace that it is in.
    Namespace(Name),
    /// For the server to say whether an account may write it.
    Clearance,
    /// For one of the turns that hang to end.
    Place(Lane, Kind),
    /// For the objects that its template comes after to be healthy.
    Dependency(Pair),
}

/// What failures have in common that likely have one cure.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    pub lane: Lane,
    pub kind: Kind,
    pub reason: Reason,
}

struct Backoff {
    rounds: u32,
    probe_at: Time,
    last_probed: Option<ObjectKey>,
}

#[derive(Default)]
pub struct WaitingRoom {
    objects: BTreeMap<Waiting, BTreeMap<ObjectKey, Priority>>,
    /// How many objects failed for each cause at their last turn.
    failing: BTreeMap<Cause, usize>,
    backoffs: BTreeMap<Cause, Backoff>,
}

impl WaitingRoom {
    pub fn enter(&mut self, waiting: &Waiting, key: &ObjectKey, priority: Priority) {
        self.objects
            .entry(waiting.clone())
            .or_default()
            .insert(key.clone(), priority);
    }

    /// Returns the priority that it came with.
    pub fn leave(&mut self, waiting: &Waiting, key: &ObjectKey) -> Option<Priority> {
        let objects = self.objects.get_mut(waiting)?;
        let priority = objects.remove(key);
        if objects.is_empty() {
            self.objects.remove(waiting);
        }
        priority
    }

    pub fn first(&self, waiting: &Waiting, count: usize) -> Vec<(ObjectKey, Priority)> {
        let objects = self.objects.get(waiting).into_iter().flatten().take(count);
        objects
            .map(|(key, priority)| (key.clone(), *priority))
            .collect()
    }

    pub fn reasons(&self) -> impl Iterator<Item = &Waiting> {
        self.objects.keys()
    }

    /// Notes what an object fails for, now and before.
    pub fn note_cause(&mut self, old: Option<&Cause>, new: Option<&Cause>) {
        if let Some(cause) = new {
            *self.failing.entry(cause.clone()).or_default() += 1;
        }
        match old.and_then(|cause| Some((cause, self.failing.get_mut(cause)?))) {
            Some((_, count)) if *count > 1 => *count -= 1,
            Some((cause, _)) => {
                self.failing.remove(cause);
                self.backoffs.remove(cause);
            }
            None => {}
        }
    }

    /// How an object that has failed this often waits for its next try.
    pub fn retry(&mut self, cause: &Cause, failures: u32, not_before: Time, now: Time) -> Waiting {
        let is_shared = self.failing.get(cause).is_some_and(|count| *count > FEW);
        if !is_shared || cause.reason == Reason::WriteLoop {
            return Waiting::Time(not_before.max(now + pause(cause.reason, failures)));
        }
        let shared = self
            .backoffs
            .entry(cause.clone())
            .or_insert_with(|| Backoff {
                rounds: 2,
                probe_at: now + pause(cause.reason, 2),
                last_probed: None,
            });
        shared.probe_at = shared.probe_at.max(not_before);
        Waiting::Backoff(cause.clone())
    }

    /// The objects whose time has come, and the probes of each back-off that is due.
    pub fn due(&mut self, now: Time) -> Vec<(ObjectKey, Priority)> {
        let timed = self
            .objects
            .range(..=Waiting::Time(now))
            .flat_map(|(_, objects)| objects);
        let mut due = Vec::from_iter(timed.map(|(key, priority)| (key.clone(), *priority)));
        for (cause, shared) in self
            .backoffs
            .iter_mut()
            .filter(|(_, shared)| shared.probe_at <= now)
        {
            let Some(objects) = self.objects.get(&Waiting::Backoff(cause.clone())) else {
                continue;
            };
            let done = objects
                .keys()
                .take_while(|key| Some(*key) <= shared.last_probed.as_ref());
            let count = FEW.max(objects.len() / PROBED_SHARE).min(objects.len());
            for key in objects.keys().cycle().skip(done.count()).take(count) {
                shared.last_probed = Some(key.clone());
                due.push((key.clone(), Priority::Resync));
            }
            shared.rounds += 1;
            shared.probe_at = now + pause(cause.reason, shared.rounds);
        }
        due
    }

    pub fn next_due(&self) -> Option<Time> {
        let timed = match self.objects.keys().next() {
            Some(Waiting::Time(time)) => Some(*time),
            _ => None,
        };
        let is_in_use = |cause: &Cause| self.objects.contains_key(&Waiting::Backoff(cause.clone()));
        let shared = self.backoffs.iter().filter(|(cause, _)| is_in_use(cause));
        shared.map(|(_, shared)| shared.probe_at).chain(timed).min()
    }
}

fn pause(reason: Reason, failures: u32) -> Duration {
    let longest = match reason {
        Reason::Unavailable | Reason::KindNotServed => 8,
        Reason::Forbidden | Reason::Conflict | Reason::NamespaceMissing | Reason::Terminating => 20,
        Reason::WriteLoop => 0,
        _ => 60,
    };
    backoff(failures, Duration::from_secs(longest))
}
