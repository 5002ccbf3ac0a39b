//! The virtual clock, and everything that happens by it, in an order that the seed decides.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::channel::oneshot;
use nsconfig_histories::{Fault, RequestFault, WatchFault};
use serde_json::json;

use crate::controllers::Controllers;
use crate::installation;
use crate::network::Network;
use crate::process::Process;
use crate::product::{ApiError, Engine, Event, REQUEST_TIME_LIMIT, Time, WatchEvent, WatchId};
use crate::store::rights::Revocation;
use crate::store::{Actor, Store, refusals};
use crate::transport::{Call, Reply, directly};
use crate::troubles::Troubles;
use crate::watch::Watch;

/// Faults are written for a grace period of 2 s. This makes it the default of 30 s.
pub const STRETCH: u32 = 15;
const START: Duration = Duration::from_secs(1_900_000_000);

enum Action {
    Serve(usize, Box<Call>, Option<RequestFault>),
    Answer(usize, oneshot::Sender<Reply>, Reply),
    Kill(usize),
    Start,
}

enum Next {
    Action,
    Controller,
    Engine(usize),
    Watch(usize, WatchId),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub requests: u64,
    pub writes: u64,
    pub faults: u64,
    pub starts: usize,
}

pub struct Simulation {
    pub store: Store,
    pub network: Network,
    pub controllers: Controllers,
    pub counts: Counts,
    pub troubles: Troubles,
    /// How many objects at rest the engine is charged for, beyond those in the store.
    pub crowd: u32,
    /// Of each process that starts. With none, the seed decides.
    pub concurrency: Option<usize>,
    /// The real time that the operator's own code has taken.
    pub operator_time: Duration,
    is_traced: bool,
    rng: Rng,
    processes: BTreeMap<usize, Process>,
    is_down: bool,
    agenda: BTreeMap<(Time, u64), Action>,
    scheduled: u64,
    /// Watches have been offered the changes up to this version.
    published: u64,
}

impl Simulation {
    /// A cluster with nsconfig installed, and running.
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        // The core's own jitter comes from this thread's generator.
        fastrand::seed(rng.u64(..));
        let mut simulation = Self {
            store: Store::default(),
            network: Network::new(rng.fork()),
            controllers: Controllers::new(rng.fork()),
            counts: Counts::default(),
            troubles: Troubles::default(),
            crowd: 0,
            concurrency: None,
            operator_time: Duration::ZERO,
            is_traced,
            rng,
            processes: BTreeMap::new(),
            is_down: true,
            agenda: BTreeMap::new(),
            scheduled: 0,
            published: 0,
        };
        simulation.store.now = Time::default() + START;
        installation::install(&mut simulation.store);
        simulation.inject(Fault::Start);
        simulation
    }

    pub fn now(&self) -> Time {
        self.store.now
    }

    pub fn is_running(&self) -> bool {
        !self.processes.is_empty()
    }

    /// Takes a right away, or with none, gives all back.
    pub fn revoke(&mut self, revocation: Option<Revocation>) {
        let now = self.now();
        if let Some(since) = self.store.rights.revoke(revocation, now) {
            self.troubles.faults.push((since, now));
        }
        let renewal = now + Duration::from_secs(self.rng.u64(1..12));
        for watch in watches(&mut self.processes) {
            watch.notice_rights(&self.store, renewal);
        }
    }

    pub fn trace(&self, line: std::fmt::Arguments) {
        if self.is_traced {
            println!("{:9.3} {line}", seconds(self.now()));
        }
    }

    /// Whether no request, event or fault is under way.
    pub fn is_idle(&self) -> bool {
        let mut watches = self
            .processes
            .values()
            .flat_map(|process| process.watches.values());
        self.agenda.is_empty() && watches.all(|watch| watch.due().is_none())
    }

    pub fn run_for(&mut self, duration: Duration) {
        let end = self.store.now + duration;
        self.publish();
        while let Some((time, next)) = self.next().filter(|(time, _)| *time <= end) {
            self.store.now = self.store.now.max(time);
            match next {
                Next::Action => {
                    let (_, action) = self.agenda.pop_first().expect("it was found there");
                    self.act(action);
                    self.publish();
                }
                Next::Controller => {
                    self.controllers.act(&mut self.store);
                    self.publish();
                }
                Next::Engine(number) => self.run_engine(number),
                Next::Watch(number, id) => self.deliver(number, id),
            }
        }
        self.store.now = self.store.now.max(end);
    }

    pub fn inject(&mut self, fault: Fault) {
        self.publish();
        self.counts.faults += u64::from(!matches!(fault, Fault::Start));
        match fault {
            Fault::Kill => {
                self.is_down = true;
                self.processes.clear();
            }
            Fault::Start => {
                self.is_down = false;
                self.act(Action::Start);
            }
            Fault::TwoLeaders(overlap) => {
                if let Some(&number) = self.processes.keys().next_back() {
                    self.schedule(overlap * STRETCH, Action::Kill(number));
                    self.troubles.overlaps.push(self.now() + overlap * STRETCH);
                    self.disturb(overlap * STRETCH);
                    self.start_process();
                }
            }
            Fault::RestartApiServer => {
                let outage = Duration::from_millis(self.rng.u64(..2000));
                self.network.down_until = self.store.now + outage * STRETCH;
                self.fail_watches(WatchFault::Gone(outage), None);
            }
            Fault::Requests {
                fault,
                after,
                count,
            } => self.network.arm(fault, after, count),
            Fault::Watches { fault, of } => self.fail_watches(fault, of),
        }
    }

    fn fail_watches(&mut self, fault: WatchFault, of: Option<&str>) {
        if matches!(fault, WatchFault::Gone(_)) {
            self.store.compact();
        }
        let delay = match fault {
            WatchFault::Drop => self.network.latency(),
            WatchFault::Stall(delay) | WatchFault::Gone(delay) => delay * STRETCH,
        };
        let is_hit = |watch: &&mut Watch| of.is_none_or(|resource| watch.resource() == resource);
        for watch in watches(&mut self.processes).filter(is_hit) {
            match fault {
                WatchFault::Stall(_) => watch.hold_until(self.store.now + delay),
                WatchFault::Drop | WatchFault::Gone(_) => watch.cut_off(self.store.now + delay),
            }
        }
        self.disturb(delay);
    }

    fn disturb(&mut self, duration: Duration) {
        (self.troubles.faults).push((self.now(), self.now() + duration));
    }

    fn next(&self) -> Option<(Time, Next)> {
        let action = self
            .agenda
            .keys()
            .next()
            .map(|(time, _)| (*time, Next::Action));
        let of_processes = self.processes.iter().flat_map(|(&number, process)| {
            let watches = process.watches.iter();
            let watches = watches
                .filter_map(move |(id, watch)| Some((watch.due()?, Next::Watch(number, *id))));
            watches.chain([(process.due, Next::Engine(number))])
        });
        action
            .into_iter()
            .chain(self.controllers.due().map(|time| (time, Next::Controller)))
            .chain(of_processes)
            .min_by_key(|(time, _)| *time)
    }

    fn schedule(&mut self, delay: Duration, action: Action) {
        self.scheduled += 1;
        self.agenda
            .insert((self.store.now + delay, self.scheduled), action);
    }

    fn start_process(&mut self) {
        // A real process waits until it may read its key.
        if self
            .store
            .rights
            .check(None, "list", "secrets", None)
            .is_err()
        {
            return self.schedule(Duration::from_secs(5), Action::Start);
        }
        self.counts.starts += 1;
        self.trace(format_args!("#{} starts", self.counts.starts));
        let concurrency = self.concurrency.unwrap_or([1, 4, 32][self.rng.usize(..3)]);
        installation::provide_key(&mut self.store);
        let engine = directly(&mut self.store, |it| Engine::start(it, concurrency));
        let process = Process::new(engine, self.now());
        self.processes.insert(self.counts.starts, process);
        self.troubles.starts.push(self.now());
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Serve(number, call, fault) => self.serve(number, *call, fault),
            Action::Answer(number, reply_to, reply) => {
                reply_to.send(reply).ok();
                self.poll(number);
            }
            Action::Kill(number) => {
                self.trace(format_args!("#{number} is killed"));
                self.processes.remove(&number);
                let pause = Duration::from_millis(self.rng.u64(..3000));
                self.schedule(pause, Action::Start);
            }
            Action::Start if self.is_down || !self.processes.is_empty() => {}
            Action::Start => self.start_process(),
        }
    }

    fn run_engine(&mut self, number: usize) {
        // Few steps at a time let events come between them.
        let steps = [1, 3, 50][self.rng.usize(..3)];
        if let Some(process) = self.processes.get_mut(&number) {
            let objects = self.store.objects().iter().len() as u32 + self.crowd;
            let reconnects = || self.rng.u8(..4) == 0;
            timed(&mut self.operator_time, || {
                process.run(steps, objects, &mut self.store.now, reconnects)
            });
        }
        self.poll(number);
    }

    fn deliver(&mut self, number: usize, id: WatchId) {
        let process = self.processes.get_mut(&number).expect("it was found there");
        let watch = process.watches.get_mut(&id).expect("it was found there");
        let Some(event) = watch.advance(&self.store) else {
            return;
        };
        if matches!(event, WatchEvent::ListBegan) || self.rng.u8(..4) == 0 {
            watch.hold_until(self.store.now + self.network.latency());
        }
        let line = self
            .is_traced
            .then(|| format!("#{number} hears of {}: {event:?}", watch.resource()));
        timed(&mut self.operator_time, || {
            process.handle(Event::Watch(id, event), self.store.now)
        });
        self.trace(format_args!("{}", line.unwrap_or_default()));
    }

    fn poll(&mut self, number: usize) {
        let process = self.processes.get_mut(&number);
        let calls = timed(&mut self.operator_time, || {
            process.map(|it| it.poll(self.store.now))
        });
        for call in calls.unwrap_or_default() {
            self.counts.requests += 1;
            self.counts.writes += u64::from(call.operation.is_write());
            let fault = self
                .network
                .next_fault(call.operation.is_write(), self.store.now);
            let delay = match fault {
                Some(RequestFault::Stall(delay)) => (delay * STRETCH).min(REQUEST_TIME_LIMIT),
                _ => self.network.latency(),
            };
            if fault.is_some() {
                self.counts.faults += 1;
                self.disturb(delay);
            }
            self.schedule(delay, Action::Serve(number, call.into(), fault));
        }
    }

    /// A request is served also where its process has died since.
    fn serve(&mut self, number: usize, call: Call, fault: Option<RequestFault>) {
        let before = self.store.version();
        let mut reply = match fault {
            Some(RequestFault::TooManyRequests) => Err(refusals::status(
                429,
                "TooManyRequests",
                "slow down",
                json!({"retryAfterSeconds": 1}),
            )),
            Some(RequestFault::ServerError) => {
                Err(refusals::status(500, "InternalError", "a fault", json!({})))
            }
            _ => call.operation.carry_out(
                &mut self.store,
                Actor::Operator(number),
                call.account.as_ref(),
            ),
        };
        let (operation, version) = (&call.operation, self.store.version());
        if version != before && !self.processes.contains_key(&number) {
            self.troubles.overlaps.push(self.store.now);
        }
        self.trace(format_args!(
            "#{number} @{version} {:?} {fault:?} {operation:#}",
            reply.as_ref().err().map(ApiError::code)
        ));
        match fault {
            Some(RequestFault::KillAfterWrite) => return self.act(Action::Kill(number)),
            Some(RequestFault::LostReply) => {
                reply = Err(ApiError::Unanswered("the connection closed".into()))
            }
            _ => {}
        }
        let delay = self.network.latency();
        self.schedule(delay, Action::Answer(number, call.reply_to, reply));
    }

    /// Sends the store's new changes on their way to the watches and the controllers.
    fn publish(&mut self) {
        let changes = self.store.changes_after(self.published);
        for change in changes {
            for watch in watches(&mut self.processes) {
                if watch.resource() == change.address.plural {
                    watch.offer(change, self.store.now + self.network.latency());
                }
            }
            self.controllers.notice(change, &self.store);
        }
        self.published = self.store.version();
    }
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed();
    result
}

fn watches(processes: &mut BTreeMap<usize, Process>) -> impl Iterator<Item = &mut Watch> {
    let processes = processes.values_mut();
    processes.flat_map(|process| process.watches.values_mut())
}

/// Since the history began.
pub fn seconds(time: Time) -> f64 {
    time.since(Time::default() + START).as_secs_f64()
}

pub fn moment_after(duration: Duration) -> Time {
    Time::default() + START + duration
}
