//! Giving objects their turns. None is written before its kind is listed and on record.

use std::collections::BTreeSet;
use std::time::Duration;

use nsconfig_object::{
    ConfigId, Goal, Kind, Name, ObjectKey, Pair, Problem, Purpose, Reason, Time,
};
use nsconfig_protocol::Resource;

use super::model::{Model, Outcome};
use crate::facts::View;
use crate::messages::{Report, Task};
use crate::queue::Priority;
use crate::schedule::{Turn, Waiting};
use crate::sources::Sources;
use crate::watches::{ObjectWatches, SyncState, Watched, Watches};

/// Objects wait this long, at most, for renders that may dispute them.
const PATIENCE: Duration = Duration::from_secs(1);
/// The same for the renders of live changes.
const LIVE_PATIENCE: Duration = Duration::from_millis(200);
/// Patience comes back this many times more slowly than it is spent, so that a config that keeps rendering slows no other.
const RECOVERY: u32 = 5;

/// Waiting takes no place, so the whole queue could drain into it while a list is under way, and
/// come back in an order that needs more renders. So only this many begin to wait in this time.
const WAITING_RATE: (u32, Duration) = (64, Duration::from_millis(40));

#[derive(Default)]
pub struct Dispatcher {
    live: Patience,
    any: Patience,
    last_asked: Time,
    /// How many objects have begun to wait since when.
    waiting: (u32, Time),
}

#[derive(Default)]
struct Patience {
    spent: Duration,
    was_needed: bool,
}

impl Patience {
    /// Whether objects go on waiting. `elapsed` is the time since the last call.
    fn lasts(&mut self, is_needed: bool, limit: Duration, elapsed: Duration) -> bool {
        self.spent = if std::mem::replace(&mut self.was_needed, is_needed) {
            limit.min(self.spent + elapsed)
        } else {
            self.spent.saturating_sub(elapsed / RECOVERY)
        };
        is_needed && self.spent < limit
    }
}

/// The parts that decide whether a goal can be worked on.
pub struct Gate<'a> {
    pub model: &'a mut Model,
    pub sources: &'a mut Sources,
    pub watches: &'a mut Watches,
    pub objects: &'a mut ObjectWatches,
}

impl Dispatcher {
    pub fn next_turn(&mut self, model: &mut Model) -> Option<Turn> {
        let view = model.view();
        let queue = view.desired.queue();
        let elapsed = view
            .now
            .since(std::mem::replace(&mut self.last_asked, view.now));
        let awaits_live = self
            .live
            .lasts(queue.depth(Priority::Live) > 0, LIVE_PATIENCE, elapsed);
        let awaits_any = self.any.lasts(!queue.is_empty(), PATIENCE, elapsed);
        if view.now.since(self.waiting.1) > WAITING_RATE.1 {
            self.waiting = (0, view.now);
        }
        match awaits_any || self.waiting.0 >= WAITING_RATE.0 {
            _ if awaits_live => None,
            true => model.next_turn(Priority::Live),
            false => model.next_turn(Priority::Resync),
        }
    }

    /// Returns the requests that the turn needs. Without any, it has ended.
    pub fn take_up(&mut self, turn: &Turn, mut gate: Gate) -> Option<Task> {
        match gate.pass(turn) {
            Ok(task) => task,
            Err(outcome) => {
                self.waiting.0 += u32::from(outcome.is_unfinished);
                gate.model.finish(&turn.key, *outcome);
                None
            }
        }
    }
}

impl Gate<'_> {
    /// An error ends the turn with no request.
    fn pass(&mut self, turn: &Turn) -> Result<Option<Task>, Box<Outcome>> {
        let key = &turn.key;
        // This spares a render that would only end in waiting.
        let watch = self
            .objects
            .watch_of(&key.kind, &key.namespace, self.watches);
        if watch.is_some_and(|watch| watch.progress == SyncState::Listing) {
            return Err(Outcome::waiting(self.list_of(key)).into());
        }
        let Some(goal) = self.model.begin(turn, None, self.sources) else {
            // What is held back can be told only from a list.
            if self.model.view().schedule.has_held_back(key) {
                self.open_watch(key).ok();
            }
            return Ok(None);
        };
        let fail = |problem: Problem, waits_for| Outcome {
            waits_for,
            ..Outcome::failure(&goal, &problem)
        };
        let (resource, progress) = self
            .open_watch(key)
            .map_err(|problem| fail(problem, None))?;
        match progress {
            SyncState::Synced => {}
            SyncState::Listing => return Err(Outcome::waiting(self.list_of(key)).into()),
            SyncState::Failed(error) => {
                return Err(fail(error.problem(), Some(self.list_of(key))).into());
            }
        }
        if let Some(id) = self.unrecorded(&goal, &resource) {
            let problem = record_problem(&id, self.model.view(), self.watches);
            let waiting = Waiting::Record(id);
            return Err(match problem {
                Some(problem) => fail(problem, Some(waiting)).into(),
                None => Outcome::waiting(waiting).into(),
            });
        }
        let view = self.model.view();
        if view
            .schedule
            .next_write(key)
            .is_some_and(|time| view.now < time)
        {
            return Err(fail(write_loop(), None).into());
        }
        if goal.is_met() {
            return Err(Box::default());
        }
        let account = |id: &ConfigId| Some((id.clone(), view.configs.account(id)?.clone()));
        let accounts = goal.configs().filter_map(account).collect();
        self.model.take_place(turn);
        Ok(Some(Task::Reconcile {
            goal: Box::new(goal),
            resource,
            accounts,
            keeps_object: false,
        }))
    }

    fn list_of(&self, key: &ObjectKey) -> Waiting {
        Waiting::List(
            key.kind.clone(),
            self.objects.place(&key.kind, &key.namespace).cloned(),
        )
    }

    /// Where the object's kind is served, and how far its watch has come.
    fn open_watch(&mut self, key: &ObjectKey) -> Result<(Resource, SyncState), Problem> {
        let kind = &key.kind;
        if *kind == Kind::namespace() {
            return Ok((Resource::namespaces(), SyncState::Synced));
        }
        let discovery = self.sources.discovery.get_mut();
        let version = self.model.view().desired.api_version_of(kind);
        let rendered = version
            .and_then(|version| discovery.resource(version, kind.name()))
            .cloned();
        let watch = self.objects.watch_of(kind, &key.namespace, self.watches);
        if let Some(resource) = rendered
            .as_ref()
            .filter(|_| watch.is_some_and(|watch| watch.is_unserved()))
        {
            self.objects
                .relocate(kind, resource, self.model, self.watches);
        }
        let resource = self.objects.resource(kind).cloned().or(rendered);
        let unserved = || {
            Problem::new(
                Reason::KindNotServed,
                format!("the cluster does not serve {kind}"),
            )
        };
        let resource = resource.ok_or_else(unserved)?;
        let watch = self.objects.watch(
            kind,
            &resource,
            Some(&key.namespace),
            self.model.view(),
            self.watches,
        )?;
        let progress = watch.progress.clone();
        if watch.is_unserved() {
            let place = self.objects.place(kind, &key.namespace).cloned();
            self.watches
                .reconnect(&Watched::Objects(kind.clone(), place));
        }
        Ok((resource, progress))
    }

    /// A config whose saved record does not yet include the object, or the count of its deletion.
    fn unrecorded(&mut self, goal: &Goal, resource: &Resource) -> Option<ConfigId> {
        let kind = &goal.key.kind;
        let place = self.objects.place(kind, &goal.key.namespace);
        let mut unsaved = None;
        for pair in goal.pairs() {
            let Some(slot) = self.model.view().configs.slot(&pair.config) else {
                continue;
            };
            let record = slot.record();
            let is_counted = !goal.may_delete
                || record.prune_limit.is_none()
                || slot
                    .saved()
                    .is_some_and(|saved| saved.spending == record.spending);
            if !slot.includes(kind, place) || !is_counted {
                unsaved = Some(pair.config.clone());
            }
            if !record.includes(kind, place) {
                self.model
                    .record_kind(&pair.config, kind, resource, place, &pair.subject);
                for (namespace, subject) in self.unrecorded_places(&pair.config, kind) {
                    self.model.record_kind(
                        &pair.config,
                        kind,
                        resource,
                        Some(&namespace),
                        &subject,
                    );
                }
            }
        }
        unsaved
    }

    /// The other namespaces, each with its subject, that are listed one by one and would wait for
    /// the record next. One save then does for all.
    fn unrecorded_places(&self, id: &ConfigId, kind: &Kind) -> Vec<(Name, Name)> {
        let view = self.model.view();
        let claims = view.desired.claims();
        let unrecorded = |key: &ObjectKey| {
            let place = self.objects.place(kind, &key.namespace)?;
            let claim = claims.on(key).iter().find(|it| it.pair.config == *id)?;
            let is_due = !view.configs.slot(id)?.record().includes(kind, Some(place))
                && self
                    .watches
                    .is_synced(&Watched::Objects(kind.clone(), Some(place.clone())));
            is_due.then(|| (place.clone(), claim.pair.subject.clone()))
        };
        claims.keys_of(kind, None).filter_map(unrecorded).collect()
    }
}

/// Why the config's record cannot be read or saved.
pub fn record_problem(id: &ConfigId, view: View, watches: &Watches) -> Option<Problem> {
    match watches.get(&Watched::Records)?.failure() {
        Some(error) => Some(Problem::new(
            error.problem().reason,
            format!("cannot read the config's record: {error}"),
        )),
        None => view.configs.slot(id)?.problem(),
    }
}

/// Ends a turn that sent requests, and returns the problems that are news.
pub fn conclude(key: &ObjectKey, report: Report, model: &mut Model) -> Vec<(Pair, Problem)> {
    let mut outcome = report.outcome;
    // A first creation is no part of a loop: making an object again counts as a repair, or follows a deletion.
    let writes = report
        .writes
        .iter()
        .filter(|written| written.purpose != Purpose::Create);
    // One change can take several steps.
    for pair in BTreeSet::from_iter(writes.map(|written| &written.pair)) {
        model.note_write(key, pair);
    }
    if let Some(last) = report
        .writes
        .last()
        .filter(|last| last.purpose != Purpose::Delete)
        && model.view().schedule.next_write(key).is_some()
    {
        outcome.problems.push((last.pair.clone(), write_loop()));
    }
    if let Some(error) = &report.interruption {
        outcome.retry_after = error.retry_after();
        outcome.was_throttled = error.is_throttled();
    }
    let problems = outcome.problems.clone();
    if model.finish(key, outcome) {
        problems
    } else {
        Vec::new()
    }
}

fn write_loop() -> Problem {
    Problem::new(
        Reason::WriteLoop,
        "it was written more than 10 times in a minute, and is now written at most every 30 s; another controller, or a template that reads its own output, keeps changing it",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renders_that_keep_coming_hold_objects_up_for_a_small_share_of_the_time() {
        let mut patience = Patience::default();
        // Nine tenths of each second go to rendering.
        let waits = Vec::from_iter(
            (0..6000)
                .map(|tick| patience.lasts(tick % 100 < 90, PATIENCE, Duration::from_millis(10))),
        );
        assert!(waits[..90].iter().all(|waits| *waits));
        assert!(waits.iter().filter(|waits| **waits).count() < 300);
    }
}
