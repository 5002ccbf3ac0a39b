//! Letting replies gather while the server is the limit.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const LONGEST: Duration = Duration::from_millis(8);

/// How long the engine's thread sleeps when it has nothing to do. While the server is the limit,
/// replies that are taken in together cost far less CPU than one by one with cold caches.
#[derive(Default)]
pub struct Nap {
    micros: AtomicU64,
}

impl Nap {
    /// A part of the time that requests wait at the server, so that it never runs out of them. None while there is no backlog.
    pub fn set(&self, queueing_time: Option<Duration>) {
        let nap = queueing_time.map_or(Duration::ZERO, |time| (time / 3).min(LONGEST));
        self.micros.store(nap.as_micros() as u64, Ordering::Relaxed);
    }

    pub fn take(&self) {
        std::thread::sleep(Duration::from_micros(self.micros.load(Ordering::Relaxed)));
    }
}
