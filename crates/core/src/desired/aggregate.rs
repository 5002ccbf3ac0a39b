//! `scope: Config`: the subjects that a config's aggregate is rendered from, and when it is rendered again.

use std::collections::BTreeSet;
use std::time::Duration;

use nsconfig_object::{Name, Time};

/// A burst of changes is rendered once it pauses for this long, and at the latest after the longer time.
const QUIET_TIME: Duration = Duration::from_millis(700);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Membership {
    Selected,
    Unselected,
    /// Under these it stays in or out as it was.
    Undecided,
    Awaited,
    OutOfScope,
}

#[derive(Default)]
pub struct Aggregate {
    members: BTreeSet<Name>,
    /// Undecided since before this process began, so they may be in what is written.
    doubted: BTreeSet<Name>,
    /// Every subject has been matched at least once.
    is_swept: bool,
    /// When the first and the latest change came that it has not been rendered with.
    changes: Option<(Time, Time)>,
}

impl Aggregate {
    pub fn members(&self) -> &BTreeSet<Name> {
        &self.members
    }

    pub fn first_doubted(&self) -> Option<&Name> {
        self.doubted.first()
    }

    /// Since when it has been out of date.
    pub fn stale_since(&self) -> Option<Time> {
        self.changes.map(|(first, _)| first)
    }

    /// `has_history` tells that objects may have been written for the config before.
    pub(super) fn note(
        &mut self,
        subject: &Name,
        membership: Membership,
        has_history: bool,
        now: Time,
    ) {
        let may_be_in = membership == Membership::Awaited
            || (membership == Membership::Undecided && has_history);
        let was_doubted = self.doubted.remove(subject);
        if may_be_in && (was_doubted || !self.is_swept) && !self.members.contains(subject) {
            self.doubted.insert(subject.clone());
        }
        let is_news = match membership {
            Membership::Selected => {
                self.members.insert(subject.clone());
                true
            }
            Membership::Unselected => self.members.remove(subject),
            _ => self.members.contains(subject),
        };
        if is_news || was_doubted {
            self.invalidate(now);
        }
    }

    pub(super) fn invalidate(&mut self, now: Time) {
        self.changes = Some((self.stale_since().unwrap_or(now), now));
    }

    /// Since when it has been out of date, if it is to be rendered now. Every subject must have been matched.
    pub(super) fn take_due(&mut self, now: Time) -> Option<Time> {
        let is_first = !std::mem::replace(&mut self.is_swept, true);
        let is_due = |(first, last): &mut (Time, Time)| {
            is_first || now.since(*last) >= QUIET_TIME || now.since(*first) >= LONGEST_DELAY
        };
        self.changes.take_if(is_due).map(|(first, _)| first)
    }
}
