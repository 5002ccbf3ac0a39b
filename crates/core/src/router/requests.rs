//! Starting the requests of a turn, and taking in what came of them. No object is written before its kind is listed and on record.

use std::collections::BTreeSet;

use nsconfig_object::{
    ConfigId, Goal, Kind, Name, ObjectKey, Pair, Problem, Purpose, Reason, Time,
};
use nsconfig_protocol::Resource;

use super::clock::Chargeable;
use super::{Router, notices};
use crate::facts::may_be_read;
use crate::messages::{Outcome, Report, Sight, Task};
use crate::queue::Priority;
use crate::schedule::{Turn, Waiting};
use crate::watches::{SyncState, Watched};

impl Router {
    /// Returns whether any object had its turn.
    pub(super) fn take_turn(&mut self, now: Time) -> bool {
        let queue = self.desired.queue();
        let lowest =
            self.pacing
                .lowest_priority(queue.depth(Priority::Live) > 0, !queue.is_empty(), now);
        let Some(turn) = lowest.and_then(|lowest| self.next_turn(lowest)) else {
            return false;
        };
        self.metrics.observe_wait(turn.priority, turn.waited);
        match self.pass(&turn) {
            Ok(task) => self.tasks.extend(task),
            Err(outcome) => {
                if outcome.is_unfinished {
                    self.pacing.note_waiting();
                }
                self.finish(&turn.key, *outcome);
            }
        }
        self.timers.last_work = turn
            .lane
            .map(|id| (Chargeable::Turn(id, turn.priority), now));
        true
    }

    /// An error ends the turn with no request.
    fn pass(&mut self, turn: &Turn) -> Result<Option<Task>, Box<Outcome>> {
        let key = &turn.key;
        // This spares a render that would only end in waiting.
        let watch = self
            .objects
            .watch_of(&key.kind, &key.namespace, &self.watches);
        if watch.is_some_and(|watch| watch.progress == SyncState::Listing) {
            return Err(Outcome::waiting(self.list_of(key)).into());
        }
        let Some(goal) = self.begin(turn, None, &*self.sources.clone()) else {
            // What is held back can be told only from a list.
            if self.view().schedule.has_held_back(key) {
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
            let problem = self.view().record_problem(&id);
            let waiting = Waiting::Record(id);
            return Err(match problem {
                Some(problem) => fail(problem, Some(waiting)).into(),
                None => Outcome::waiting(waiting).into(),
            });
        }
        let view = self.view();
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
        self.take_place(turn);
        Ok(Some(Task::Reconcile {
            goal: Box::new(goal),
            resource,
            accounts,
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
        let version = self.desired.api_version_of(kind);
        let rendered = version.and_then(|version| {
            self.sources
                .discovery
                .borrow()
                .resource(version, kind.name())
                .cloned()
        });
        let watch = self.objects.watch_of(kind, &key.namespace, &self.watches);
        if let Some(resource) = rendered
            .as_ref()
            .filter(|_| watch.is_some_and(|watch| watch.is_unserved()))
        {
            self.relocate(kind, resource);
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
            self.now,
            &mut self.watches,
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
            let Some(slot) = self.view().configs.slot(&pair.config) else {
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
                self.record_kind(&pair.config, kind, resource, place, &pair.subject);
                for (namespace, subject) in self.unrecorded_places(&pair.config, kind) {
                    self.record_kind(&pair.config, kind, resource, Some(&namespace), &subject);
                }
            }
        }
        unsaved
    }

    /// The other namespaces, each with its subject, that are listed one by one and would wait for
    /// the record next. One save then does for all.
    fn unrecorded_places(&self, id: &ConfigId, kind: &Kind) -> Vec<(Name, Name)> {
        let view = self.view();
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

    pub(super) fn handle_report(&mut self, key: &ObjectKey, report: Report) {
        self.tasks
            .extend(notices::of_writes(key, &report, view!(self)));
        let is_repair = report.writes.iter().any(|written| written.drift.is_some());
        self.metrics.drift_repairs.inc_by(is_repair.into());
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
                    .note_repair(&written.pair.config, key, drift, self.view().now);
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
            if let Some(api_version) = self.view().desired.api_version_of(&key.kind).or(watched) {
                self.sources.discovery.borrow_mut().doubt(api_version);
            }
        }
        for (pair, problem) in self.conclude_turn(key, report) {
            self.metrics
                .conflicts
                .inc_by((problem.reason == Reason::Conflict).into());
            let subject = self.view().shown_name(&pair.config, &pair.subject);
            tracing::warn!(config = %pair.config, %subject, object = %key, reason = %problem.reason, "{problem}");
        }
    }

    /// Ends a turn that sent requests, and returns the problems that are news.
    fn conclude_turn(&mut self, key: &ObjectKey, report: Report) -> Vec<(Pair, Problem)> {
        let mut outcome = report.outcome;
        if !report.writes.is_empty() && may_be_read(self.view(), key) {
            let version = match &outcome.sight {
                Sight::Certain(Some(observed)) => observed.version,
                _ => 0,
            };
            self.desired.loops_mut().note_write(key, version, self.now);
        }
        // A first creation is no part of a loop: making an object again counts as a repair, or follows a deletion.
        let writes = report
            .writes
            .iter()
            .filter(|written| written.purpose != Purpose::Create);
        let is_repair = writes.clone().any(|written| written.drift.is_some());
        // One change can take several steps.
        for pair in BTreeSet::from_iter(writes.map(|written| &written.pair)) {
            let aggregate = self.desired.aggregate(&pair.config);
            let roster = aggregate
                .filter(|_| pair.is_aggregate())
                .map_or(0, |it| it.roster());
            // An author's edits are no loop, and nor are subjects that join an aggregate.
            let latest = self.states.get(&pair.config).and_then(|it| it.latest());
            let cause = roster.wrapping_add(latest.map_or(0, |it| it.number));
            let cause = if is_repair { 0 } else { cause };
            self.schedule.note_write(key, pair, cause, self.now);
        }
        if let Some(last) = report
            .writes
            .last()
            .filter(|last| last.purpose != Purpose::Delete)
            && self.view().schedule.next_write(key).is_some()
        {
            outcome.problems.push((last.pair.clone(), write_loop()));
        }
        if let Some(error) = &report.interruption {
            outcome.retry_after = error.retry_after();
            outcome.was_throttled = error.is_throttled();
        }
        let problems = outcome.problems.clone();
        if self.finish(key, outcome) {
            problems
        } else {
            Vec::new()
        }
    }
}

fn write_loop() -> Problem {
    Problem::new(
        Reason::WriteLoop,
        "it was written more than 10 times in a minute, and is now written at most every 30 s; another controller keeps changing it, or what its template reads keeps changing",
    )
}
