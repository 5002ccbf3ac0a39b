//! The one place where an event meets the parts. It reads no clock and waits for nothing.
//!
//! Evaluating a (config, subject) pair turns it into claims on objects. An object whose claims or
//! observed state changed is enqueued, and its goal is worked out when its turn comes. A mark that
//! no claim backs is a stray, which [`Prune`] lets go once that is certain.

/// A [`View`] that leaves `prune` free to be changed.
macro_rules! view {
    ($router:ident) => {
        crate::facts::View {
            settings: &$router.settings,
            configs: &$router.configs,
            subjects: &$router.subjects,
            desired: &$router.desired,
            observed: &$router.observed,
            schedule: &$router.schedule,
            inventory: &$router.inventory,
            former: &$router.former,
            store: &$router.store,
            states: &$router.states,
            rollouts: &$router.rollouts,
            healths: &$router.healths,
            watches: &$router.watches,
            objects: &$router.objects,
            sources: &$router.sources,
            now: $router.now,
        }
    };
}

mod access;
mod aggregates;
mod clock;
mod conditions;
mod configs;
mod events;
mod inheritance;
mod inventory;
mod notices;
mod objects;
mod pairs;
mod reports;
mod requests;
mod rollouts;
mod situation;
mod storage;
mod strays;
mod subjects;

mod tally;
mod tidier;
mod turns;
mod watching;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use clock::Timers;
use nsconfig_object::{ConfigId, Name, ObjectKey, Pair, Time};
use serde_json::Value;

pub use tally::{Tally, is_busy, problems, tally};
use tidier::RecordTidier;
pub use turns::Adopters;

use crate::configs::Configs;
use crate::desired::{Desired, Subjects};
use crate::facts::{Admission, View};
use crate::inventory::Inventory;
use crate::messages::Task;
use crate::migrate::Former;
use crate::observed::{Healths, Observations};
use crate::prune::Prune;
use crate::queue::Priority;
use crate::rollout::{Rollouts, States, Supervision};
use crate::schedule::{Pacing, Schedule, Waiting};
use crate::settings::Settings;
use crate::sources::Sources;
use crate::status::{FailureEvents, Fights, Metrics, StatusWriter, SubjectConditions};
use crate::store::{Address, Shelf, Store};
use crate::watches::{Checks, LookupWatches, ObjectWatches, Watched, Watches};

pub struct Router {
    settings: Arc<Settings>,
    configs: Configs,
    subjects: Subjects,
    desired: Desired,
    observed: Observations,
    healths: Healths,
    schedule: Schedule,
    pacing: Pacing,
    prune: Prune,
    checks: Checks,
    inventory: Inventory,
    former: Former,
    store: Store,
    /// Stored documents that no part can make again, as they are to be put back.
    copies: BTreeMap<Address, Value>,
    /// Whose predecessor each stored one is.
    predecessors: BTreeMap<Address, ObjectKey>,
    states: States,
    rollouts: Rollouts,
    supervision: Supervision,
    sources: Rc<Sources>,
    watches: Watches,
    objects: ObjectWatches,
    lookups: LookupWatches,
    records: RecordTidier,
    status: StatusWriter,
    conditions: SubjectConditions,
    fights: Fights,
    failure_events: FailureEvents,
    metrics: Arc<Metrics>,
    /// Configs whose objects must be listed again, for their health.
    relists: Vec<ConfigId>,
    /// Of the turns under way.
    admissions: HashMap<ObjectKey, Admission>,
    /// Configs whose mode has changed during the present event.
    changed: Vec<ConfigId>,
    tasks: Vec<Task>,
    sync_period: Option<Duration>,
    timers: Timers,
    now: Time,
    /// Every first list has been answered, so what is not known does not exist.
    has_started: bool,
    has_new_keys: bool,
}

impl Router {
    /// One that its caller feeds from lists, as a preview does. `concurrency` is how many objects may be worked on at once.
    pub fn new(settings: Settings, concurrency: usize) -> Self {
        let settings = Arc::new(settings);
        Self {
            configs: Configs::new(settings.clone()),
            objects: ObjectWatches::new(settings.may_span_namespaces()),
            schedule: Schedule::new(concurrency),
            inventory: Inventory::new(&settings),
            former: Former::default(),
            store: Store::default(),
            copies: BTreeMap::new(),
            predecessors: BTreeMap::new(),
            settings,
            subjects: Subjects::default(),
            desired: Desired::default(),
            observed: Observations::default(),
            healths: Healths::default(),
            pacing: Pacing::default(),
            prune: Prune::default(),
            checks: Checks::default(),
            states: States::default(),
            rollouts: Rollouts::default(),
            supervision: Supervision::default(),
            sources: Rc::default(),
            watches: Watches::default(),
            lookups: LookupWatches::default(),
            records: RecordTidier::default(),
            status: StatusWriter::default(),
            conditions: SubjectConditions::default(),
            fights: Fights::default(),
            failure_events: FailureEvents::default(),
            metrics: Arc::default(),
            relists: Vec::default(),
            admissions: HashMap::default(),
            changed: Vec::default(),
            tasks: Vec::default(),
            timers: Timers::default(),
            now: Time::default(),
            sync_period: None,
            has_started: false,
            has_new_keys: false,
        }
    }

    /// One that asks for its own watches. `settings` must name the operator's namespace.
    pub fn watching(
        settings: Settings,
        concurrency: usize,
        sync_period: Option<Duration>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let mut router = Self {
            sync_period,
            metrics,
            ..Self::new(settings, concurrency)
        };
        let namespace = router.namespace();
        for shelf in Shelf::ALL {
            router.watches.start(
                Watched::Stored(shelf),
                || shelf.selection(Some(&namespace)),
                None,
            );
        }
        router
    }

    pub fn has_started(&self) -> bool {
        self.has_started
    }

    /// Whether a key has arrived or been put back, so that a new router must take this one's place.
    /// That waits while stored documents are being deleted, as only this one can put them back.
    pub fn has_new_keys(&self) -> bool {
        const CALM: Duration = Duration::from_secs(3);
        let is_calm = self
            .timers
            .last_loss
            .is_none_or(|time| self.now.since(time) >= CALM);
        self.has_new_keys && is_calm
    }

    fn namespace(&self) -> Name {
        self.settings.own_namespace.clone().unwrap_or_default()
    }

    pub fn view(&self) -> View<'_> {
        view!(self)
    }

    pub fn prune(&self) -> &Prune {
        &self.prune
    }

    pub fn supervision(&self) -> &Supervision {
        &self.supervision
    }

    /// Tells the time. It always moves on, so that it also tells the order of events.
    pub fn advance(&mut self, now: Time) -> Time {
        self.now = now.max(self.now + Duration::from_nanos(1));
        self.now
    }

    pub fn wake(&mut self, waiting: &Waiting) {
        self.repeat_turns(|other| other == waiting);
        self.schedule.wake(waiting, self.now);
    }

    pub fn wake_where(&mut self, is_over: impl Fn(&Waiting) -> bool) {
        self.repeat_turns(&is_over);
        self.schedule.wake_where(is_over, self.now);
    }

    /// A turn under way may end in a wait for what has already come.
    fn repeat_turns(&mut self, is_over: impl Fn(&Waiting) -> bool) {
        for (key, admission) in &self.admissions {
            if admission.waits_for.as_ref().is_some_and(&is_over) {
                self.schedule.repeat(key);
            }
        }
    }

    /// Renders everything again and reads every object, behind all other work.
    pub fn resync(&mut self) {
        self.sweep_all(Priority::Resync);
        for key in Vec::from_iter(self.desired.claims().keys().cloned()) {
            self.observed.doubt(&key);
            self.enqueue(&key, Priority::Resync);
        }
    }

    /// For a preview, which has passed over them: the pair's objects get a turn.
    pub fn revisit(&mut self, pair: &Pair) {
        let keys = self.desired.claimed_by(pair).unwrap_or_default();
        self.enqueue_all(keys.to_vec(), Priority::Rollout);
    }

    fn enqueue(&mut self, key: &ObjectKey, priority: Priority) {
        let stakeholders = self.view().stakeholders(key);
        self.schedule.enqueue(key, stakeholders, priority, self.now);
        self.touch_conditions_on(key);
    }

    fn enqueue_all(&mut self, keys: Vec<ObjectKey>, priority: Priority) {
        keys.iter().for_each(|key| self.enqueue(key, priority));
    }

    fn keys_claimed_by(&self, id: &ConfigId) -> Vec<ObjectKey> {
        self.desired
            .selected(id)
            .flat_map(|(_, keys)| keys)
            .cloned()
            .collect()
    }
}
