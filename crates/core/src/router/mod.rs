//! Routes events to the parts, and what they ask for to I/O. It reads no clock and waits for nothing.

mod dispatch;
mod events;
mod model;
pub mod subject_watches;
mod supervision;
mod tidier;

use std::sync::Arc;
use std::time::Duration;

pub use dispatch::record_problem;
use dispatch::{Dispatcher, Gate};
pub use model::{Adopters, Model, Outcome, Sight};
use nsconfig_api::ConfigKind;
use nsconfig_object::{ConfigId, Name, Time};
use nsconfig_protocol::{Detail, Resource, Selection};
pub use supervision::Assessment;
use tidier::RecordTidier;

use crate::config::SubjectType;
use crate::configs::Mode;
use crate::messages::{Effect, Task};
use crate::prune::Surroundings;
use crate::queue::Priority;
use crate::settings::Settings;
use crate::sources::Sources;
use crate::status::{FailureEvents, Fights, Metrics, StatusWriter, hold, notices, situation};
use crate::watches::{Checks, LookupWatches, ObjectWatches, Watched, Watches, record_selection};

const TICK: Duration = Duration::from_millis(50);
const PROMPT_TICK: Duration = Duration::from_millis(5);
const IDLE_TICK: Duration = Duration::from_millis(500);
/// The engine counts as idle this long after its last event.
const ALERT_TIME: Duration = Duration::from_secs(2);
/// Evaluations and turns alternate in slices of this length.
const SLICE: Duration = Duration::from_millis(4);
const SHORTEST_CHARGE: Duration = Duration::from_micros(1);

/// The piece of work that the last step did. The next step's time tells what it cost.
enum Chargeable {
    Evaluation(ConfigId, Priority),
    Turn(ConfigId, Priority),
}

#[derive(Default)]
struct Timers {
    last_event: Time,
    last_tick: Time,
    /// Something has ended whose sequel only a tick starts: a sweep, a check's reads, or the list before a lookup.
    is_tick_awaited: bool,
    last_tidying: Time,
    last_resync: Time,
    /// When to try again to list the states.
    states_due: Option<Time>,
    last_work: Option<(Chargeable, Time)>,
}

pub struct Engine {
    namespace: Name,
    sync_period: Option<Duration>,
    metrics: Arc<Metrics>,
    model: Model,
    sources: Sources,
    watches: Watches,
    objects: ObjectWatches,
    lookups: LookupWatches,
    dispatcher: Dispatcher,
    checks: Checks,
    records: RecordTidier,
    status: StatusWriter,
    fights: Fights,
    failure_events: FailureEvents,
    tasks: Vec<Task>,
    clock: Timers,
    /// Every first list has been answered, so what is not known does not exist.
    has_started: bool,
}

impl Engine {
    /// `settings` must name the operator's own namespace.
    pub fn new(
        settings: Settings,
        concurrency: usize,
        sync_period: Option<Duration>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let namespace = settings.own_namespace.clone().unwrap_or_default();
        let mut model = Model::new(settings, concurrency);
        let mut watches = Watches::default();
        for kind in ConfigKind::ALL {
            watches.start(
                Watched::Configs(kind),
                || Selection::all(Resource::of_configs(kind), Detail::Whole),
                None,
            );
        }
        watches.start(
            Watched::Records,
            || record_selection(Some(&namespace)),
            None,
        );
        let mut sources = Sources::default();
        subject_watches::follow(&mut model, &mut watches, sources.discovery.get_mut());
        model.expect_states();
        let tasks = vec![Task::ListStates(namespace.clone())];
        Self {
            namespace,
            sync_period,
            metrics,
            model,
            sources,
            watches,
            objects: ObjectWatches::default(),
            lookups: LookupWatches::default(),
            dispatcher: Dispatcher::default(),
            checks: Checks::default(),
            records: RecordTidier::default(),
            status: StatusWriter::default(),
            fights: Fights::default(),
            failure_events: FailureEvents::default(),
            tasks,
            clock: Timers::default(),
            has_started: false,
        }
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn has_started(&self) -> bool {
        self.has_started
    }

    /// Does one piece of work, and returns false where there was none. Call it again at once while
    /// it returns true, and otherwise after the next event or at [`Self::next_step`].
    pub fn step(&mut self, now: Time) -> bool {
        let now = self.advance(now);
        if !self.has_started && !self.start(now) {
            return false;
        }
        if now >= self.next_step() {
            self.tick(now);
            return true;
        }
        let is_slice_of_turns = now.since(Time::default()).as_nanos() / SLICE.as_nanos() % 2 == 1;
        let mut work = [Self::evaluate, Self::take_turn];
        if is_slice_of_turns {
            work.reverse();
        }
        work.into_iter().any(|work| work(self, now))
    }

    pub fn next_step(&self) -> Time {
        let view = self.model.view();
        let timers = [view.schedule.next_due(), self.model.prune().next_review()];
        let soon = view.now + IDLE_TICK;
        let is_alert = view.now.since(self.clock.last_event) < ALERT_TIME
            || view.schedule.has_queued()
            || !self.checks.is_empty()
            || timers.into_iter().flatten().any(|time| time < soon);
        match is_alert {
            _ if !self.has_started => soon,
            _ if self.clock.is_tick_awaited => self.clock.last_tick + PROMPT_TICK,
            true => self.clock.last_tick + TICK,
            false => self.clock.last_tick + IDLE_TICK,
        }
    }

    /// In place of [`Self::step`], once the process is to end. Returns whether all is done: no object
    /// is left deleted that was being made again, and what was made once is stored.
    pub fn wind_down(&mut self, now: Time) -> bool {
        self.advance(now);
        self.model.hasten_states();
        self.keep_states();
        let view = self.model.view();
        view.schedule.places().is_empty() && !view.states.is_writing()
    }

    /// What must be done for the events and steps so far.
    pub fn take_effects(&mut self, now: Time) -> impl Iterator<Item = Effect> + use<> {
        self.advance(now);
        if self.has_started {
            self.ask_sources();
            self.write_records();
        }
        let watches = self.watches.take_effects().into_iter().map(Effect::Watch);
        watches.chain(std::mem::take(&mut self.tasks).into_iter().map(Effect::Run))
    }

    fn advance(&mut self, now: Time) -> Time {
        if let Some((work, began)) = self.clock.last_work.take() {
            let cost = now.since(began).max(SHORTEST_CHARGE);
            match work {
                Chargeable::Evaluation(id, priority) => {
                    self.model.charge_evaluation(&id, priority, cost)
                }
                Chargeable::Turn(id, priority) => self.model.charge_turn(&id, priority, cost),
            }
        }
        self.model.advance(now)
    }

    fn start(&mut self, now: Time) -> bool {
        if self.clock.states_due.take_if(|time| *time <= now).is_some() {
            self.tasks.push(Task::ListStates(self.namespace.clone()));
        }
        let others = [
            Watched::Records,
            Watched::Subjects(SubjectType::namespaces().clone()),
        ];
        let mut first_lists = ConfigKind::ALL
            .map(Watched::Configs)
            .into_iter()
            .chain(others);
        self.has_started = first_lists.all(|watched| self.watches.is_answered(&watched))
            && self.model.view().states.is_loaded();
        if self.has_started {
            self.clock.last_resync = now;
            self.records.note_start(self.model.view());
            tracing::info!(
                configs = self.model.view().configs.records().count(),
                "watching"
            );
        }
        self.has_started
    }

    fn evaluate(&mut self, now: Time) -> bool {
        let had_backlog = self.has_rollout_to_evaluate();
        let evaluated = self.model.evaluate_next(&self.sources);
        self.clock.is_tick_awaited |= had_backlog && !self.has_rollout_to_evaluate();
        let Some((pair, priority)) = evaluated else {
            return false;
        };
        let trouble = self
            .model
            .view()
            .desired
            .trouble(&pair.config, &pair.subject);
        self.metrics
            .count_reconcile(trouble.is_none_or(|trouble| trouble.problems.is_empty()));
        self.clock.last_work = Some((Chargeable::Evaluation(pair.config.clone(), priority), now));
        true
    }

    fn has_rollout_to_evaluate(&self) -> bool {
        self.model.view().desired.queue().depth(Priority::Rollout) > 0
    }

    fn take_turn(&mut self, now: Time) -> bool {
        let Some(turn) = self.dispatcher.next_turn(&mut self.model) else {
            return false;
        };
        self.metrics.observe_wait(turn.priority, turn.waited);
        let gate = Gate {
            model: &mut self.model,
            sources: &mut self.sources,
            watches: &mut self.watches,
            objects: &mut self.objects,
        };
        self.tasks.extend(self.dispatcher.take_up(&turn, gate));
        self.clock.last_work = turn
            .lane
            .map(|id| (Chargeable::Turn(id, turn.priority), now));
        true
    }

    fn ask_sources(&mut self) {
        let view = self.model.view();
        let due = self.sources.discovery.get_mut().take_due(view.now);
        self.tasks.extend(due.into_iter().map(Task::Discover));
        let new = self.sources.lookups.get_mut().take_new();
        for key in &new {
            self.lookups.add(
                key,
                view.settings.may_span_namespaces(),
                &mut self.watches,
                view.now,
            );
        }
        if !new.is_empty() && view.desired.queue().is_empty() {
            self.lookups.fetch_due(false, &mut self.tasks, view.now);
        }
    }

    fn write_records(&mut self) {
        if self.watches.is_synced(&Watched::Records) {
            // Removing a CRD removes its configs first. So all configs that one watch shows together share a CRD.
            let is_watching = |kind| {
                self.watches
                    .get(&Watched::Configs(kind))
                    .is_some_and(|watch| watch.version.is_some())
            };
            for (config, write) in self.model.take_record_writes(is_watching) {
                self.tasks.push(Task::WriteRecord {
                    config,
                    namespace: self.namespace.clone(),
                    write,
                });
            }
        }
    }

    fn tick(&mut self, now: Time) {
        self.clock.last_tick = now;
        self.clock.is_tick_awaited = false;
        self.model.tick();
        if now.since(self.clock.last_tidying) >= IDLE_TICK {
            self.tidy(now);
        }
        let inquiries = self
            .model
            .take_inquiries(|kind| self.watches.is_answered(&Watched::Configs(kind)));
        self.tasks.extend(inquiries.into_iter().map(Task::Inquire));
        self.prune(now);
        self.model.supervise();
        self.keep_states();
        self.failure_events
            .post_due(&self.model, self.sources.lookups.get_mut(), &mut self.tasks);
        let is_sweeping = self.has_rollout_to_evaluate();
        self.lookups.fetch_due(is_sweeping, &mut self.tasks, now);
        let view = self.model.view();
        let situation =
            |id: &ConfigId| situation(id, &self.model, &self.objects, &self.watches, &self.fights);
        self.status
            .report(view, situation, &self.metrics, &mut self.tasks);
        for priority in Priority::ALL {
            let depth = view.schedule.depth(priority) + view.desired.queue().depth(priority);
            self.metrics.set_queue_depth(priority, depth);
        }
    }

    fn keep_states(&mut self) {
        if let Some(secret) = self.model.take_history_write() {
            self.tasks
                .push(Task::WriteHistory(self.namespace.clone(), secret));
        }
        for (config, state) in self.model.take_state_writes() {
            let secret = state
                .as_ref()
                .map(|state| state.secret(&self.model.view().settings.keyring));
            let progress = state.and_then(|state| state.progress);
            self.tasks.push(Task::WriteState {
                config,
                namespace: self.namespace.clone(),
                secret,
                progress,
            });
        }
    }

    fn prune(&mut self, now: Time) {
        self.checks
            .conclude(&mut self.model, &mut self.watches, &self.lookups);
        let view = self.model.view();
        if self
            .model
            .prune()
            .next_review()
            .is_some_and(|time| time <= now)
        {
            let modes = view.configs.modes();
            let listed = modes.filter(|(id, _)| self.objects.listing(id, view, &self.watches).0);
            let listed = Vec::from_iter(listed.map(|(id, _)| id.clone()));
            let review = self.model.review(&Surroundings {
                is_listed: &|id| listed.binary_search(id).is_ok(),
                has_lookups: &|id| self.sources.lookups.borrow().is_used_by(id),
            });
            let view = self.model.view();
            review
                .checks
                .into_iter()
                .for_each(|(id, check)| self.checks.begin(id, check, now));
            self.tasks.extend(
                review
                    .announcements
                    .iter()
                    .flat_map(|it| notices::of_grace(it, view)),
            );
            // A config that has gone has no status to say so in.
            for id in review
                .new_holds
                .iter()
                .filter(|id| matches!(view.configs.mode(id), Mode::Gone(_)))
            {
                hold(id, view).inspect(
                    |problem| tracing::warn!(config = %id, reason = %problem.reason, "{problem}"),
                );
            }
        }
        self.checks.start_reads(
            self.model.view(),
            &self.watches,
            &self.sources,
            &mut self.lookups,
            &mut self.tasks,
        );
    }

    fn follow_subjects(&mut self) {
        subject_watches::follow(
            &mut self.model,
            &mut self.watches,
            self.sources.discovery.get_mut(),
        );
    }

    fn tidy(&mut self, now: Time) {
        self.clock.last_tidying = now;
        self.fights.expire(now);
        self.follow_subjects();
        self.records
            .tidy(&mut self.model, &self.objects, &self.watches);
        self.objects
            .follow_records(self.model.view(), &mut self.watches, &mut self.tasks);
        self.objects.stop_idle(&mut self.model, &mut self.watches);
        // A sweep that is still on its way may ask again.
        if self.model.view().desired.queue().is_empty() {
            for key in self.sources.lookups.get_mut().take_unused(now) {
                self.lookups.remove(&key, &mut self.watches);
            }
        }
        self.metrics.show_departed(&self.model);
        if self
            .sync_period
            .is_some_and(|period| now.since(self.clock.last_resync) >= period)
        {
            self.clock.last_resync = now;
            self.model.resync();
        }
    }
}
