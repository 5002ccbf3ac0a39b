//! When something that is kept in a Secret is written next.

use std::time::Duration;

use nsconfig_object::{Problem, Reason, Time, backoff};

const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A failure that may pass by itself is told only once it has come this often.
const QUIET_FAILURES: u32 = 2;

#[derive(Default)]
pub struct Saving {
    is_dirty: bool,
    is_writing: bool,
    next_write: Time,
    failure: Option<(Problem, u32)>,
}

impl Saving {
    pub fn is_dirty(&self) -> bool {
        self.is_dirty
    }

    pub fn is_writing(&self) -> bool {
        self.is_writing
    }

    pub fn problem(&self) -> Option<&Problem> {
        let (problem, count) = self.failure.as_ref()?;
        (problem.reason != Reason::Unavailable || *count > QUIET_FAILURES).then_some(problem)
    }

    pub fn note_change(&mut self, has_changed: bool) {
        self.is_dirty |= has_changed;
    }

    /// Ends the wait for more changes.
    pub fn hasten(&mut self) {
        if self.failure.is_none() {
            self.next_write = Time::default();
        }
    }

    /// Whether a write begins, which must end in [`Self::finish`].
    pub fn begin(&mut self, now: Time) -> bool {
        let is_due = self.is_dirty && !self.is_writing && self.next_write <= now;
        if is_due {
            self.is_dirty = false;
            self.is_writing = true;
        }
        is_due
    }

    /// After a success, changes are gathered for `pause`.
    pub fn finish(&mut self, failure: Option<Problem>, pause: Duration, now: Time) {
        self.is_writing = false;
        let count = self.failure.take().map_or(1, |(_, count)| count + 1);
        self.next_write = now + pause;
        if let Some(problem) = failure {
            self.is_dirty = true;
            self.next_write = now + backoff(count, LONGEST_PAUSE);
            self.failure = Some((problem, count));
        }
    }
}
