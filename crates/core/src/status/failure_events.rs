//! Telling tenants why something is missing: one Warning Event for each config on each namespace or subject where it fails.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use nsconfig_object::{ConfigId, Digest, ObjectKey, Reason, Time};

use super::TenantsFailure;

/// The API server keeps an Event for an hour by default.
const RENEWAL_PERIOD: Duration = Duration::from_secs(20 * 60);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(30);
const PERIOD: Duration = Duration::from_secs(1);
const PAUSE_PER_NAMESPACE: Duration = Duration::from_millis(1);
/// So that Events never compete with the work itself.
const POSTS_PER_TICK: usize = 10;
/// After this many refusals in a row, Events are taken to be forbidden, and only one is tried at a time.
const MAX_REFUSALS: u32 = 5;
const MAX_LINES: usize = 3;

/// A config, and a namespace or another subject for which it fails.
pub type Audience = (ConfigId, ObjectKey);

#[derive(Clone)]
pub struct Notice {
    pub reason: Reason,
    pub message: String,
    pub first_posted: Time,
    pub count: u32,
    /// The digest of the message that was last posted, and when.
    posted: Option<(Digest, Time)>,
}

#[derive(Default)]
pub struct FailureEvents {
    notices: BTreeMap<Audience, Notice>,
    due: VecDeque<Audience>,
    next_look: Time,
    next_post: Time,
    refusals: u32,
}

impl FailureEvents {
    pub fn note_reply(&mut self, is_refused: bool) {
        self.refusals = if is_refused { self.refusals + 1 } else { 0 };
    }

    pub fn is_time_to_look(&self, now: Time) -> bool {
        self.next_look <= now
    }

    /// The notices that are to be posted now.
    pub fn take_due(&mut self, now: Time) -> Vec<(Audience, Notice)> {
        let mut notices = Vec::new();
        if now < self.next_post {
            return notices;
        }
        let is_refused = self.refusals >= MAX_REFUSALS;
        self.next_post = now + if is_refused { PERIOD } else { Duration::ZERO };
        let count = if is_refused { 1 } else { POSTS_PER_TICK };
        for place in self.due.drain(..count.min(self.due.len())) {
            let Some(notice) = self.notices.get_mut(&place) else {
                continue;
            };
            notice.count += 1;
            notice.posted = Some((Digest::of(&notice.message), now));
            notices.push((place, notice.clone()));
        }
        notices
    }

    /// Takes every failure there is now.
    pub fn look<'a>(
        &mut self,
        all: impl Iterator<Item = (Audience, TenantsFailure<'a>)>,
        now: Time,
    ) {
        let mut failures = BTreeMap::<Audience, (Reason, Vec<String>, usize)>::new();
        for (audience, failure) in all {
            let entry = failures.entry(audience);
            let (_, lines, count) = entry.or_insert((failure.problem.reason, Vec::new(), 0));
            *count += 1;
            if lines.len() < MAX_LINES {
                lines.push(failure.to_string());
            }
        }
        let mut earlier = std::mem::take(&mut self.notices);
        self.due.clear();
        for (place, (reason, lines, count)) in failures {
            let mut message = format!("{}: {}", place.0, lines.join("; "));
            if count > lines.len() {
                message += &format!("; and {} more", count - lines.len());
            }
            let notice = match earlier.remove(&place) {
                Some(old) => Notice {
                    reason,
                    message,
                    ..old
                },
                None => Notice {
                    reason,
                    message,
                    first_posted: now,
                    count: 0,
                    posted: None,
                },
            };
            let is_due = notice.posted.is_none_or(|(digest, time)| {
                let is_same = digest == Digest::of(&notice.message);
                now.since(time)
                    >= if is_same {
                        RENEWAL_PERIOD
                    } else {
                        SHORTEST_INTERVAL
                    }
            });
            self.due.extend(is_due.then(|| place.clone()));
            self.notices.insert(place, notice);
        }
        self.next_look = now + PERIOD + PAUSE_PER_NAMESPACE * self.notices.len() as u32;
    }
}
