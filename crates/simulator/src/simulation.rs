//! The virtual clock, and everything that happens by it, in an order that the seed decides.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use futures::channel::oneshot;
use nsconfig_core::watches::WatchId;
use nsconfig_core::{Event, Settings};
use nsconfig_histories::{Fault, RequestFault, WatchFault};
use nsconfig_object::Time;
use nsconfig_protocol::{ApiError, REQUEST_TIME_LIMIT, WatchEvent};
use serde_json::json;

use crate::network::Network;
use crate::process::Process;
use crate::store::{Actor, Address, Change, Store, refusals};
use crate::transport::{Call, Reply};

/// Histories are written for a grace period of 2 s. This makes it the default of 30 s.
pub const STRETCH: u32 = 15;
const START: Duration = Duration::from_secs(1_900_000_000);

enum Action {
    Serve(usize, Call, Option<RequestFault>),
    Answer(usize, oneshot::Sender<Reply>, Reply),
    Kill(usize),
    Start,
    /// The garbage collector or the namespace controller takes a deletion one step further.
    Finalize(Address),
}

enum Next {
    Action,
    Router(usize),
    Watch(usize, WatchId),
}

/// A change by the operator, for the checks.
pub struct Act {
    pub time: Time,
    pub change: Change,
    /// When a request last met a fault, or the end of that fault.
    pub disturbed: Time,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub requests: u64,
    pub writes: u64,
    pub faults: u64,
    pub starts: usize,
    /// How often two leaders ran at once, or a dead one's write arrived.
    pub overlaps: usize,
}

pub struct Simulation {
    pub store: Store,
    pub network: Network,
    pub counts: Counts,
    pub is_traced: bool,
    /// The resource for which the operator's requests are refused. Its watches go on.
    pub forbidden: Option<&'static str>,
    now: Time,
    rng: Rng,
    settings: Settings,
    processes: BTreeMap<usize, Process>,
    is_down: bool,
    agenda: BTreeMap<(Time, u64), Action>,
    scheduled: u64,
    /// Watches have been offered the changes up to this version.
    published: u64,
    acts: Vec<Act>,
    disturbed: Time,
}

impl Simulation {
    /// The operator is down until [`Fault::Start`].
    pub fn new(seed: u64, settings: Settings) -> Self {
        let mut rng = Rng::with_seed(seed);
        // The core's own jitter comes from this thread's generator.
        fastrand::seed(rng.u64(..));
        Self {
            store: Store::default(),
            network: Network::new(rng.fork()),
            counts: Counts::default(),
            is_traced: false,
            forbidden: None,
            now: Time::default() + START,
            rng,
            settings,
            processes: BTreeMap::new(),
            is_down: true,
            agenda: BTreeMap::new(),
            scheduled: 0,
            published: 0,
            acts: Vec::new(),
            disturbed: Time::default(),
        }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn take_acts(&mut self) -> Vec<Act> {
        std::mem::take(&mut self.acts)
    }

    pub fn trace(&self, line: std::fmt::Arguments) {
        if self.is_traced {
            println!(
                "{:9.3} {line}",
                self.now.since(Time::default() + START).as_secs_f64()
            );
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
        let end = self.now + duration;
        self.publish();
        while let Some((time, next)) = self.next().filter(|(time, _)| *time <= end) {
            self.now = self.now.max(time);
            match next {
                Next::Action => {
                    let (_, action) = self.agenda.pop_first().expect("it was found there");
                    self.act(action);
                    self.publish();
                }
                Next::Router(number) => self.run_engine(number),
                Next::Watch(number, id) => self.deliver(number, id),
            }
        }
        self.now = self.now.max(end);
    }

    pub fn inject(&mut self, fault: Fault) {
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
                    self.counts.overlaps += 1;
                    self.start_process();
                }
            }
            Fault::RestartApiServer => {
                let outage = Duration::from_millis(self.rng.u64(..2000));
                self.network.down_until = self.now + outage * STRETCH;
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
        let watches = self
            .processes
            .values_mut()
            .flat_map(|process| process.watches.values_mut());
        for watch in watches.filter(|watch| of.is_none_or(|resource| watch.resource() == resource))
        {
            match fault {
                WatchFault::Drop => watch.cut_off(self.now + self.network.latency()),
                WatchFault::Stall(delay) => watch.hold_until(self.now + delay * STRETCH),
                WatchFault::Gone(delay) => watch.cut_off(self.now + delay * STRETCH),
            }
        }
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
            watches.chain([(process.due, Next::Router(number))])
        });
        action
            .into_iter()
            .chain(of_processes)
            .min_by_key(|(time, _)| *time)
    }

    fn schedule(&mut self, delay: Duration, action: Action) {
        self.scheduled += 1;
        self.agenda
            .insert((self.now + delay, self.scheduled), action);
    }

    fn start_process(&mut self) {
        self.counts.starts += 1;
        self.trace(format_args!("#{} starts", self.counts.starts));
        let concurrency = [1, 4, 32][self.rng.usize(..3)];
        self.processes.insert(
            self.counts.starts,
            Process::new(self.settings.clone(), concurrency, self.now),
        );
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Serve(number, call, fault) => self.serve(number, call, fault),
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
            Action::Finalize(address)
                if self
                    .store
                    .get(&address)
                    .is_some_and(|it| it.is_terminating()) =>
            {
                let inside = if address.plural == "namespaces" {
                    self.store.inside(&address.name)
                } else {
                    Vec::new()
                };
                self.store.remove(
                    &self.rng.choice(inside).unwrap_or(address.clone()),
                    Actor::Other,
                );
                self.finalize_later(address);
            }
            Action::Finalize(_) => {}
        }
    }

    fn finalize_later(&mut self, address: Address) {
        let delay = Duration::from_millis(self.rng.u64(..1000));
        self.schedule(delay, Action::Finalize(address));
    }

    fn run_engine(&mut self, number: usize) {
        // Few steps at a time let events come between them.
        let steps = [1, 3, 50][self.rng.usize(..3)];
        if let Some(process) = self.processes.get_mut(&number) {
            process.run(steps, &mut self.now, || self.rng.u8(..4) == 0);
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
            watch.hold_until(self.now + self.network.latency());
        }
        let line = self
            .is_traced
            .then(|| format!("#{number} hears of {}: {event:?}", watch.resource()));
        process.handle(Event::Watch(id, event), self.now);
        self.trace(format_args!("{}", line.unwrap_or_default()));
    }

    fn poll(&mut self, number: usize) {
        let process = self.processes.get_mut(&number);
        for call in process
            .map(|process| process.poll(self.now))
            .unwrap_or_default()
        {
            self.counts.requests += 1;
            self.counts.writes += u64::from(call.operation.is_write());
            let fault = self.network.next_fault(call.operation.is_write(), self.now);
            let delay = match fault {
                Some(RequestFault::Stall(delay)) => (delay * STRETCH).min(REQUEST_TIME_LIMIT),
                _ => self.network.latency(),
            };
            if fault.is_some() {
                self.counts.faults += 1;
                self.disturbed = self.disturbed.max(self.now + delay);
            }
            self.schedule(delay, Action::Serve(number, call, fault));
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
            _ if self.forbidden.is_some() && self.forbidden == call.operation.resource() => {
                Err(refusals::status(403, "Forbidden", "no right", json!({})))
            }
            _ => call
                .operation
                .carry_out(&mut self.store, Actor::Operator(number), self.now),
        };
        let (operation, version) = (&call.operation, self.store.version());
        if version != before && !self.processes.contains_key(&number) {
            self.counts.overlaps += 1;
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

    /// Sends the store's new changes on their way to the watches.
    pub fn publish(&mut self) {
        let changes = self.store.changes_after(self.published).to_vec();
        self.published = self.store.version();
        for change in changes {
            for watch in self
                .processes
                .values_mut()
                .flat_map(|process| process.watches.values_mut())
            {
                if watch.resource() == change.address.plural {
                    watch.offer(&change, self.now + self.network.latency());
                }
            }
            let [was_terminating, is_terminating] = [&change.old, &change.new]
                .map(|it| it.as_ref().is_some_and(|it| it.is_terminating()));
            if is_terminating && !was_terminating {
                self.finalize_later(change.address.clone());
            }
            if change.actor != Actor::Other {
                self.acts.push(Act {
                    time: self.now,
                    change,
                    disturbed: self.disturbed,
                });
            }
        }
    }
}
