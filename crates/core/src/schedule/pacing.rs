//! Holding turns back for a moment, while renders that may dispute their objects are still to come.

use std::time::Duration;

use nsconfig_object::Time;

use crate::queue::Priority;

/// Objects wait this long, at most, for renders that may dispute them.
const PATIENCE: Duration = Duration::from_secs(1);
/// The same for the renders of live changes.
const LIVE_PATIENCE: Duration = Duration::from_millis(200);
/// Patience comes back this many times more slowly than it is spent, so that a config that keeps rendering slows no other.
const RECOVERY: u32 = 5;
/// Waiting takes no place, so the whole queue could drain into it while a list is under way, and
/// come back in an order that needs more renders. So only this many begin to wait in this time.
const WAITING_RATE: (u32, Duration) = (64, Duration::from_millis(40));

#[derive(Default)]
pub struct Pacing {
    live: Patience,
    any: Patience,
    last_asked: Time,
    /// How many objects have begun to wait since when.
    waiting: (u32, Time),
}

#[derive(Default)]
struct Patience {
    spent: Duration,
    was_needed: bool,
}

impl Patience {
    /// Whether objects go on waiting. `elapsed` is the time since the last call.
    fn lasts(&mut self, is_needed: bool, limit: Duration, elapsed: Duration) -> bool {
        self.spent = if std::mem::replace(&mut self.was_needed, is_needed) {
            limit.min(self.spent + elapsed)
        } else {
            self.spent.saturating_sub(elapsed / RECOVERY)
        };
        is_needed && self.spent < limit
    }
}

impl Pacing {
    /// The lowest priority that may have a turn now, if any, by whether live renders and any renders are queued.
    pub fn lowest_priority(
        &mut self,
        has_live: bool,
        has_any: bool,
        now: Time,
    ) -> Option<Priority> {
        let elapsed = now.since(std::mem::replace(&mut self.last_asked, now));
        let awaits_live = self.live.lasts(has_live, LIVE_PATIENCE, elapsed);
        let awaits_any = self.any.lasts(has_any, PATIENCE, elapsed);
        if now.since(self.waiting.1) > WAITING_RATE.1 {
            self.waiting = (0, now);
        }
        match awaits_any || self.waiting.0 >= WAITING_RATE.0 {
            _ if awaits_live => None,
            true => Some(Priority::Live),
            false => Some(Priority::Resync),
        }
    }

    /// A turn has ended in waiting.
    pub fn note_waiting(&mut self) {
        self.waiting.0 += 1;
    }
}
