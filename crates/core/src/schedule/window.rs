//! How many turns may be under way at once: as many as raise the rate, and no more than the server takes.

use std::time::Duration;

use nsconfig_object::Time;

/// Enough to keep a server next door busy.
const USUAL_WIDTH: f64 = 32.0;
/// Beyond the usual width, so many requests may wait at the server.
const MOST_QUEUED: f64 = 16.0;
/// At the width that was last refused, one more place is tried after so many turns.
const TURNS_PER_PROBE: f64 = 64.0;
const FIRST_PAUSE: Duration = Duration::from_millis(5);
/// For a refusal that names no time.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Window {
    ceiling: f64,
    width: f64,
    /// The width at which the server last answered 429.
    refused_width: f64,
    narrowed_at: Time,
    /// It doubles for as long as even a single turn is refused.
    pause: Duration,
    paused_until: Option<Time>,
}

impl Window {
    pub fn new(ceiling: usize) -> Self {
        Self {
            ceiling: ceiling as f64,
            width: USUAL_WIDTH.min(ceiling as f64),
            refused_width: f64::INFINITY,
            narrowed_at: Time::default(),
            pause: Duration::ZERO,
            paused_until: None,
        }
    }

    pub fn width(&self) -> usize {
        self.width as usize
    }

    /// Whether the server has refused requests at about this width.
    pub fn is_limited(&self) -> bool {
        self.refused_width.is_finite()
    }

    pub fn is_shut(&self) -> bool {
        self.pause >= LONGEST_PAUSE
    }

    pub fn pause_end(&self) -> Option<Time> {
        self.paused_until
    }

    pub fn is_paused(&mut self, now: Time) -> bool {
        self.paused_until.take_if(|end| *end <= now);
        self.paused_until.is_some()
    }

    /// `waiting` is the share of a turn's time that it spends in the server's queue.
    pub fn note_success(&mut self, in_use: usize, waiting: f64) {
        self.pause = Duration::ZERO;
        let step = if self.width >= USUAL_WIDTH && self.width * waiting > MOST_QUEUED {
            (USUAL_WIDTH - self.width).max(-0.25)
        } else if in_use < self.width() / 2 && self.width >= USUAL_WIDTH {
            0.0
        } else if self.width + 1.0 < self.refused_width {
            if self.is_limited() {
                1.0 / self.width
            } else {
                1.0
            }
        } else {
            1.0 / TURNS_PER_PROBE
        };
        self.width = self.ceiling.min(self.width + step);
        if self.width > self.refused_width + 2.0 {
            self.forget_limit();
        }
    }

    pub fn forget_limit(&mut self) {
        self.refused_width = f64::INFINITY;
    }

    /// Requests that were sent together are refused together, which counts once.
    pub fn note_refusal(&mut self, began: Time, retry_after: Duration, now: Time) {
        if began < self.narrowed_at {
            return;
        }
        self.narrowed_at = now;
        if self.width < 2.0 {
            self.pause = (2 * self.pause).clamp(FIRST_PAUSE, retry_after.max(LONGEST_PAUSE));
            self.paused_until = Some(now + self.pause);
        }
        self.refused_width = self.width.floor();
        self.width = (self.width * 0.7).floor().max(1.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays rounds of requests against a server with so many seats. Returns the served and the refused.
    fn against_seats(seats: usize) -> (usize, usize) {
        let (mut window, mut served, mut refused) = (Window::new(256), 0, 0);
        for round in 0..10_000 {
            let [began, now] =
                [round, round + 1].map(|it| Time::default() + Duration::from_millis(it));
            let sent = window.width();
            (seats..sent).for_each(|_| window.note_refusal(began, Duration::ZERO, now));
            (0..sent.min(seats)).for_each(|_| window.note_success(sent, 0.0));
            served += sent.min(seats);
            refused += sent.saturating_sub(seats);
        }
        (served, refused)
    }

    #[test]
    fn under_a_limit_most_seats_are_used_and_few_requests_are_refused() {
        for seats in [1, 2, 3, 8, 20, 100] {
            let (served, refused) = against_seats(seats);
            assert!(served * 10 >= 8 * seats * 10_000, "{seats}: {served}");
            assert!(refused * 20 < served, "{seats}: {refused}");
        }
    }

    #[test]
    fn it_widens_for_a_far_server_and_not_for_a_busy_one() {
        let width_after = |ceiling, in_use: fn(usize) -> usize, waiting| {
            let mut window = Window::new(ceiling);
            (0..1000).for_each(|_| window.note_success(in_use(window.width()), waiting));
            window.width()
        };
        assert_eq!(width_after(256, |width| width, 0.02), 256);
        assert_eq!(width_after(8, |width| width, 0.02), 8);
        assert_eq!(width_after(256, |width| width, 0.9), 32);
        assert_eq!(width_after(256, |_| 1, 0.0), 32);
    }

    #[test]
    fn a_server_that_takes_nothing_is_asked_as_seldom_as_it_wishes() {
        let (mut window, mut now) = (Window::new(1), Time::default());
        for _ in 0..20 {
            now = window.pause_end().unwrap_or(now);
            assert!(!window.is_paused(now));
            window.note_refusal(now, Duration::from_secs(8), now);
        }
        assert_eq!(window.pause_end(), Some(now + Duration::from_secs(8)));
    }
}
