//! What the router does by itself as time passes: its steps, its ticks and its tidying.

use std::time::Duration;

use nsconfig_api::ConfigKind;
use nsconfig_object::{ConfigId, Time};

use super::Router;
use crate::config::SubjectType;
use crate::messages::{Effect, Task};
use crate::queue::Priority;
use crate::store::Shelf;
use crate::watches::Watched;

const TICK: Duration = Duration::from_millis(50);
const PROMPT_TICK: Duration = Duration::from_millis(5);
const IDLE_TICK: Duration = Duration::from_millis(500);
/// The router counts as idle this long after its last event.
const ALERT_TIME: Duration = Duration::from_secs(2);
/// Evaluations and turns alternate in slices of this length.
const SLICE: Duration = Duration::from_millis(4);
/// However long a tick takes, other work gets this many times as long before the next.
const WORK_PER_TICK: u32 = 4;
/// A process that was frozen in mid tick is not slow.
const LONGEST_TICK_PAUSE: Duration = Duration::from_secs(2);
const SHORTEST_CHARGE: Duration = Duration::from_micros(1);

/// The piece of work that the last step did. The next step's time tells what it cost.
pub enum Chargeable {
    Evaluation(ConfigId, Priority),
    Turn(ConfigId, Priority),
    Tick,
}

#[derive(Default)]
pub struct Timers {
    pub last_event: Time,
    last_tick: Time,
    no_tick_before: Time,
    /// When evaluations and turns last had their chance.
    last_served: Time,
    /// Something has ended whose sequel only a tick starts: a sweep, a check's reads, or the list before a lookup.
    pub is_tick_awaited: bool,
    /// An object went back in time then, so nothing is written until configs and their histories are listed anew.
    pub rereads_since: Option<Time>,
    /// When a stored document was last seen to be deleted.
    pub last_loss: Option<Time>,
    last_tidying: Time,
    last_resync: Time,

    pub last_work: Option<(Chargeable, Time)>,
}

impl Router {
    /// Does one piece of work, and returns false where there was none. Call it again at once while
    /// it returns true, and otherwise after the next event or at [`Self::next_step`].
    pub fn step(&mut self, now: Time) -> bool {
        let now = self.charge_and_advance(now);
        if !self.has_started && !self.start(now) {
            return false;
        }
        if now >= self.next_step() {
            self.tick(now);
            self.timers.last_work = Some((Chargeable::Tick, now));
            return true;
        }
        self.timers.last_served = now;
        if self.is_rereading_revisions() {
            return false;
        }
        let slice = now.since(Time::default()).as_nanos() / SLICE.as_nanos();
        let is_slice_of_turns = slice % 2 == 1;
        let mut work = [Self::evaluate_one, Self::take_turn];
        if is_slice_of_turns {
            work.reverse();
        }
        // Subjects' conditions come last, but for their share of the slices.
        let is_slice_of_conditions = slice.is_multiple_of(5);
        (is_slice_of_conditions && self.judge_condition())
            || work.into_iter().any(|work| work(self, now))
            || self.judge_condition()
    }

    pub fn next_step(&self) -> Time {
        let view = self.view();
        let timers = [
            view.schedule.next_due(),
            self.prune().next_review(),
            self.conditions.next_due(),
        ];
        let soon = view.now + IDLE_TICK;
        let is_alert = view.now.since(self.timers.last_event) < ALERT_TIME
            || view.schedule.has_queued()
            || !self.checks.is_empty()
            || !self.inventory.is_saved()
            || timers.into_iter().flatten().any(|time| time < soon);
        let pause = match is_alert {
            _ if !self.has_started => return soon,
            _ if self.timers.is_tick_awaited => PROMPT_TICK,
            true => TICK,
            false => IDLE_TICK,
        };
        self.timers
            .no_tick_before
            .max(self.timers.last_tick + pause)
    }

    /// Whether the work that was due at `time` has been looked at.
    pub fn has_served_since(&self, time: Time) -> bool {
        !self.has_started || self.timers.last_served >= time
    }

    /// In place of [`Self::step`], once the process is to end. Returns whether all is done: no object
    /// is left deleted that was being made again, and what was made once is stored.
    pub fn wind_down(&mut self, now: Time) -> bool {
        self.charge_and_advance(now);
        self.inventory.hasten();
        if self.has_started {
            self.save_what_is_due();
        }
        self.schedule.places().is_empty() && self.store.saves_under_way() == 0
    }

    /// What must be done for the events and steps so far.
    pub fn take_effects(&mut self, now: Time) -> impl Iterator<Item = Effect> + use<> {
        self.charge_and_advance(now);
        if self.has_started {
            self.ask_sources();
            self.save_what_is_due();
        }
        let watches = self.watches.take_effects().into_iter().map(Effect::Watch);
        watches.chain(std::mem::take(&mut self.tasks).into_iter().map(Effect::Run))
    }

    pub(super) fn charge_and_advance(&mut self, now: Time) -> Time {
        if let Some((work, began)) = self.timers.last_work.take() {
            let cost = now.since(began).max(SHORTEST_CHARGE);
            match work {
                Chargeable::Evaluation(id, priority) => self.charge_evaluation(&id, priority, cost),
                Chargeable::Turn(id, priority) => self.charge_turn(&id, priority, cost),
                Chargeable::Tick => {
                    self.timers.no_tick_before =
                        now + (WORK_PER_TICK * cost).min(LONGEST_TICK_PAUSE)
                }
            }
        }
        self.advance(now)
    }

    fn start(&mut self, now: Time) -> bool {
        // Marks are judged by the inventory and the configs, so those come before any Namespace.
        let mut first_lists = ConfigKind::ALL
            .map(Watched::Configs)
            .into_iter()
            .chain([Watched::Stored(Shelf::Records)]);
        if !self.states.are_honoured()
            && first_lists.all(|watched| self.watches.is_answered(&watched))
            && self.watches.is_synced(&Watched::Stored(Shelf::States))
        {
            self.honour_states();
            self.follow_subjects();
        }
        self.has_started = self
            .watches
            .is_answered(&Watched::Subjects(SubjectType::namespaces().clone()));
        if self.has_started {
            self.timers.last_resync = now;
            self.records.note_start(view!(self));
            tracing::info!(configs = self.view().configs.records().count(), "watching");
        }
        self.has_started
    }

    fn evaluate_one(&mut self, now: Time) -> bool {
        let had_backlog = self.has_rollout_to_evaluate();
        let evaluated = self.evaluate_next(&*self.sources.clone());
        self.timers.is_tick_awaited |= had_backlog && !self.has_rollout_to_evaluate();
        let Some((pair, priority)) = evaluated else {
            return false;
        };
        let trouble = self.view().desired.trouble(&pair.config, &pair.subject);
        self.metrics
            .count_reconcile(trouble.is_none_or(|trouble| trouble.problems.is_empty()));
        self.timers.last_work = Some((Chargeable::Evaluation(pair.config.clone(), priority), now));
        true
    }

    fn has_rollout_to_evaluate(&self) -> bool {
        self.view().desired.queue().depth(Priority::Rollout) > 0
    }

    fn ask_sources(&mut self) {
        let requests = self.take_access_requests(&self.sources.discovery.borrow());
        self.tasks
            .extend(requests.into_iter().map(Task::ReviewAccess));
        let due = self.sources.discovery.borrow_mut().take_due(self.now);
        self.tasks.extend(due.into_iter().map(Task::Discover));
        let new = self.sources.lookups.borrow_mut().take_new();
        for key in &new {
            self.lookups.add(
                key,
                self.settings.may_span_namespaces(),
                &mut self.watches,
                self.now,
            );
        }
        if !new.is_empty() && self.desired.queue().is_empty() {
            self.lookups.fetch_due(false, &mut self.tasks, self.now);
        }
    }

    fn tick(&mut self, now: Time) {
        self.timers.last_tick = now;
        self.timers.is_tick_awaited = false;
        self.end_waits();
        let sources = self.sources.clone();
        let probes = self.take_probes(&*sources, |desired| {
            let discovery = sources.discovery.borrow();
            discovery
                .resource(&desired.api_version, desired.key.kind.name())
                .cloned()
        });
        self.tasks.extend(probes.into_iter().map(Task::Probe));
        self.conditions.tick(now);
        if now.since(self.timers.last_tidying) >= IDLE_TICK {
            self.tidy(now);
        }
        let inquiries = self.configs.take_inquiries(
            |kind| self.watches.is_answered(&Watched::Configs(kind)),
            now,
        );
        self.tasks.extend(inquiries.into_iter().map(Task::Inquire));
        self.review_strays();
        self.supervise();

        let is_sweeping = self.has_rollout_to_evaluate();
        self.lookups.fetch_due(is_sweeping, &mut self.tasks, now);
        self.report();
    }

    fn tidy(&mut self, now: Time) {
        let since = std::mem::replace(&mut self.timers.last_tidying, now);
        self.end_exceptions(since);
        self.tidy_conditions();
        self.fights.expire(now);
        self.desired.loops_mut().expire(now);
        self.follow_subjects();
        self.complete_subjects();
        self.forget_spent_members();
        self.tidy_records();
        self.tidy_clearances();
        self.expire_made();
        self.retire_former();
        self.follow_records();
        // A sweep that is still on its way may ask again.
        if self.view().desired.queue().is_empty() {
            for key in self.sources.lookups.borrow_mut().take_unused(now) {
                self.lookups.remove(&key, &mut self.watches);
            }
        }
        self.show_departed();
        if self
            .sync_period
            .is_some_and(|period| now.since(self.timers.last_resync) >= period)
        {
            self.timers.last_resync = now;
            self.resync();
        }
    }

    /// Ends the waiting whose time has come.
    pub fn end_waits(&mut self) {
        self.schedule.tick(self.now);
        if !self.schedule.has_queued() {
            self.desired.drop_renders();
        }
        let aggregating = self.desired.aggregating();
        let active = aggregating.filter(|id| self.configs.mode(id).active().is_some());
        for id in &Vec::from_iter(active.cloned()) {
            self.conclude_aggregate(id);
            let grace = self.grace_of_faulty_members(id);
            self.desired.enqueue_aggregate_if_due(id, grace, self.now);
        }
    }
}
