//! The time until which this process may write.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Open for ever by default. The clock runs on while the process is paused.
#[derive(Default)]
pub struct Fence(Mutex<Option<Instant>>);

impl Fence {
    pub fn open_until(&self, end: Instant) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(end);
    }

    pub fn close(&self) {
        self.open_until(Instant::now());
    }

    pub fn time_left(&self) -> Duration {
        let end = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        end.map_or(Duration::MAX, |end| {
            end.saturating_duration_since(Instant::now())
        })
    }
}
