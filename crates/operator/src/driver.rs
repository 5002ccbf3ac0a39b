//! Runs the engine against a real cluster and a real clock. One thread owns all state, so nothing is locked.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nsconfig_plan::Time;
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use crate::cluster::{Cluster, follow};
use crate::engine::{Effect, Engine};
use crate::pace::Nap;
use crate::probes::Health;
use crate::tasks::Event;
use crate::watches::{WatchEffect, WatchId};

/// How long the loop computes before it lets I/O run.
const SLICE: Duration = Duration::from_millis(8);
const SHUTDOWN_TIME_LIMIT: Duration = Duration::from_secs(5);
/// Small, so that a list is read no faster than it is taken in.
const INBOX_CAPACITY: usize = 128;

/// The time of day at its start, carried on by a clock that never steps.
pub struct Clock(Time, Instant);

impl Clock {
    pub fn start() -> Self {
        Self::start_at(jiff::Timestamp::now().into())
    }

    pub fn start_at(time: Time) -> Self {
        Self(time, Instant::now())
    }

    pub fn now(&self) -> Time {
        self.0 + self.1.elapsed()
    }
}

struct Io {
    cluster: Cluster,
    inbox: mpsc::Sender<Event>,
    watches: HashMap<WatchId, (AbortHandle, Arc<Notify>)>,
}

impl Io {
    fn carry_out(&mut self, effect: Effect) {
        let inbox = self.inbox.clone();
        match effect {
            Effect::Run(task) => {
                let work = task.run(self.cluster.clone());
                tokio::spawn(async move { inbox.send(work.await).await.ok() });
            }
            Effect::Watch(WatchEffect::Start(id, selection, account)) => {
                let cluster = self.cluster.acting_as(account.as_ref());
                let reconnect = Arc::<Notify>::default();
                let signal = reconnect.clone();
                let task = tokio::spawn(async move {
                    let inbox = &inbox;
                    let sink =
                        |event| async move { drop(inbox.send(Event::Watch(id, event)).await) };
                    follow(&cluster, &selection, &signal, sink).await;
                });
                self.watches.insert(id, (task.abort_handle(), reconnect));
            }
            Effect::Watch(WatchEffect::Stop(id)) => {
                if let Some((task, _)) = self.watches.remove(&id) {
                    task.abort();
                }
            }
            Effect::Watch(WatchEffect::Reconnect(id)) => {
                if let Some((_, reconnect)) = self.watches.get(&id) {
                    reconnect.notify_one();
                }
            }
        }
    }
}

pub async fn drive(
    mut engine: Engine,
    cluster: Cluster,
    health: Arc<Health>,
    nap: Arc<Nap>,
    stop: impl Future<Output = ()>,
) {
    let mut stop = std::pin::pin!(stop);
    let (inbox, mut events) = mpsc::channel(INBOX_CAPACITY);
    let mut io = Io {
        cluster,
        inbox,
        watches: HashMap::new(),
    };
    let clock = Clock::start();
    loop {
        let mut now = clock.now();
        let end_of_slice = now + SLICE;
        let mut has_more = true;
        while has_more && now < end_of_slice {
            has_more = engine.step(now);
            now = clock.now();
        }
        engine
            .take_effects(now)
            .for_each(|effect| io.carry_out(effect));
        health.beat();
        if engine.has_started() {
            health.set_ready();
        }
        let schedule = engine.model().view().schedule;
        let has_backlog = schedule.places().is_full() && schedule.has_queued();
        nap.set(has_backlog.then(|| schedule.places().queueing_time()));
        let first = tokio::select! {
            biased;
            _ = &mut stop => break,
            () = tokio::task::yield_now(), if has_more => None,
            event = events.recv(), if !has_more => event,
            () = sleep(engine.next_step().since(now)), if !has_more => None,
        };
        let waiting = events.len();
        let rest = std::iter::from_fn(|| events.try_recv().ok()).take(waiting);
        first
            .into_iter()
            .chain(rest)
            .for_each(|event| engine.handle(event, clock.now()));
    }
    let drain = async {
        while !engine.wind_down(clock.now()) {
            let effects = engine.take_effects(clock.now());
            effects.for_each(|effect| io.carry_out(effect));
            let Some(event) = events.recv().await else {
                break;
            };
            engine.handle(event, clock.now());
        }
    };
    timeout(SHUTDOWN_TIME_LIMIT, drain).await.ok();
    for (watch, _) in io.watches.values() {
        watch.abort();
    }
}
