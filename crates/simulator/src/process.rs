//! One operator process: the real engine, with its tasks polled by hand.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::product::{Engine, Event, Time, WatchEffect, WatchId, Work};
use crate::transport::{Call, Outbox};
use crate::watch::Watch;

/// What the engine's work costs on the virtual clock.
const STEP_TIME: Duration = Duration::from_micros(100);
const TICK_TIME_PER_OBJECT: Duration = Duration::from_micros(1);
/// A timer may always fire late. The longer nothing has happened, the later it does here, which spares most idle ticks.
const LATEST_TIMER: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub struct Process {
    engine: Engine,
    outbox: Arc<Outbox>,
    tasks: Vec<(Arc<Woken>, LocalBoxFuture<'static, Event>)>,
    pub watches: BTreeMap<WatchId, Watch>,
    /// When the engine wants to run next.
    pub due: Time,
    last_event: Time,
}

impl Process {
    pub fn new(engine: Engine, now: Time) -> Self {
        Self {
            engine,
            outbox: Arc::default(),
            tasks: Vec::new(),
            watches: BTreeMap::new(),
            due: now,
            last_event: now,
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) {
        self.engine.handle(event, now);
        self.last_event = now;
        self.due = self.due.min(now + STEP_TIME);
    }

    /// Lets the engine take at most this many steps in a cluster of this many objects, and starts what it asks for.
    pub fn run(
        &mut self,
        steps: u32,
        objects: u32,
        now: &mut Time,
        mut reconnects: impl FnMut() -> bool,
    ) {
        let mut has_more = true;
        for _ in 0..steps {
            let work = self.engine.step(*now);
            *now = *now + STEP_TIME;
            has_more = work != Work::Nothing;
            match work {
                Work::Nothing => break,
                Work::Piece => {}
                Work::Tick => {
                    *now = *now + TICK_TIME_PER_OBJECT * objects;
                    // The real driver takes in events after any long step.
                    break;
                }
            }
        }
        let (watches, tasks) = self.engine.take_effects(self.outbox.clone(), *now);
        let awake = |task| (Arc::new(Woken(true.into())), task);
        self.tasks.extend(tasks.into_iter().map(awake));
        for effect in watches {
            match effect {
                WatchEffect::Start(id, selection, account) => {
                    self.watches
                        .insert(id, Watch::new(selection, account, *now));
                }
                WatchEffect::Stop(id) => drop(self.watches.remove(&id)),
                WatchEffect::Reconnect(id) => {
                    if let Some(watch) = self.watches.get_mut(&id).filter(|_| reconnects()) {
                        watch.release(*now);
                    }
                }
            }
        }
        self.due = if has_more {
            *now
        } else {
            let lateness = now.since(self.last_event).min(LATEST_TIMER);
            self.engine.next_step() + lateness
        };
    }

    /// Polls the tasks that can go on, and returns their new requests.
    pub fn poll(&mut self, now: Time) -> Vec<Call> {
        let mut ended = Vec::new();
        self.tasks.retain_mut(|(woken, work)| {
            while woken.0.swap(false, Ordering::Relaxed) {
                let waker = Waker::from(woken.clone());
                if let Poll::Ready(event) = work.poll_unpin(&mut Context::from_waker(&waker)) {
                    ended.push(event);
                    return false;
                }
            }
            true
        });
        for event in ended {
            self.handle(event, now);
        }
        self.outbox.take()
    }
}
