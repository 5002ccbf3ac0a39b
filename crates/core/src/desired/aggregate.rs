//! `scope: Config`: the subjects that a config's aggregate is rendered from, and when it is rendered again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nsconfig_api::Subject;
use nsconfig_object::{Name, Problem, Reason, Time};

use super::faults::MemberFault;

/// A burst of changes is rendered once it pauses for this long, and at the latest after the longer time.
const QUIET_TIME: Duration = Duration::from_millis(700);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

const MANY_FAULTS: usize = 10;

/// A failure for all subjects, or for many and most, is no tenant's doing. Nobody is left out for it.
pub(super) fn is_configs_fault(failing: usize, working: usize) -> bool {
    (failing > 0 && working == 0) || failing > MANY_FAULTS.max(working)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Membership {
    Selected,
    /// It stays in until pruning lets it go.
    Unselected,
    /// The config's account may not see it. If it was written, it stays as the account last saw it.
    Hidden,
    /// Under these it stays in or out as it was.
    Undecided,
    Awaited,
    OutOfScope,
}

/// Whether a subject was in the aggregate before this process began, as the config's record tells.
#[derive(Clone, Copy, PartialEq)]
pub enum MembersPast {
    Written,
    NotWritten,
    Unknown,
}

pub struct AggregateMember {
    /// As it was when it was last selected.
    latest: Arc<Subject>,
    /// As the aggregate was last rendered from it.
    rendered: Option<Arc<Subject>>,
    may_be_written: bool,
}

impl AggregateMember {
    pub fn latest(&self) -> &Subject {
        &self.latest
    }

    pub(super) fn is_unchanged(&self) -> bool {
        self.rendered.as_ref() == Some(&self.latest)
    }

    pub(super) fn fallback(&self) -> Option<&Subject> {
        self.rendered.as_deref().filter(|_| !self.is_unchanged())
    }

    /// Whether leaving it out could take something out of the aggregate's objects.
    pub(super) fn may_be_written(&self) -> bool {
        self.may_be_written
    }
}

#[derive(Default)]
pub struct Aggregate {
    members: BTreeMap<Name, AggregateMember>,
    /// The members that are no longer selected, each with since when.
    dropouts: BTreeMap<Name, Time>,
    /// The members that it fails for, each with since when.
    faults: BTreeMap<Name, (MemberFault, Time)>,
    /// Undecided since before this process began, so they may be in what is written.
    /// Each with since when its match fails, unless it only waits for an answer.
    doubted: BTreeMap<Name, Option<Time>>,
    /// Those that were written, and that the account may no longer see.
    out_of_sight: BTreeMap<Name, Problem>,
    /// Every subject has been matched at least once.
    is_swept: bool,
    has_rendered: bool,
    /// When the first and the latest change came that it has not been rendered with.
    changes: Option<(Time, Time)>,
    /// A member has come or gone since it was last due.
    has_other_members: bool,
    roster: u32,
}

impl Aggregate {
    pub(super) fn members(&self) -> impl Iterator<Item = (&Name, &AggregateMember)> {
        self.members.iter()
    }

    /// The members that its objects may hold.
    pub fn written(&self) -> impl Iterator<Item = &Name> {
        let written = self.members().filter(|(_, member)| member.may_be_written);
        written.map(|(name, _)| name)
    }

    /// Each with since when it is no longer selected.
    pub fn dropouts(&self) -> impl Iterator<Item = (&Name, &Subject, Time)> {
        let dropouts = self.dropouts.iter();
        dropouts.map(|(name, since)| (name, self.members[name].latest(), *since))
    }

    pub fn fails_for(&self, subject: &Name) -> bool {
        self.faults.contains_key(subject)
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = (&Name, &Problem)> {
        self.faults
            .iter()
            .map(|(name, (fault, _))| (name, &fault.problem))
            .chain(&self.out_of_sight)
    }

    pub(super) fn has_rendered(&self) -> bool {
        self.has_rendered
    }

    /// Goes up each time that it falls due with other members than before.
    pub fn roster(&self) -> u32 {
        self.roster
    }

    pub fn first_doubted(&self) -> Option<&Name> {
        self.doubted.keys().next()
    }

    /// Since when it has been out of date.
    pub fn stale_since(&self) -> Option<Time> {
        self.changes.map(|(first, _)| first)
    }

    /// `subject` is none where it does not exist. Returns whether it is, or was, a dropout.
    pub(super) fn note(
        &mut self,
        name: &Name,
        membership: Membership,
        subject: Option<Subject>,
        past: MembersPast,
        now: Time,
    ) -> bool {
        let doubt = self.doubted.remove(name);
        let is_first = (doubt.is_some() || !self.is_swept) && !self.members.contains_key(name);
        let past = if is_first {
            past
        } else {
            MembersPast::NotWritten
        };
        let was_written = past == MembersPast::Written
            || self
                .members
                .get(name)
                .is_some_and(AggregateMember::may_be_written);
        // A revoked right takes nothing away.
        let membership = match membership {
            Membership::Hidden if was_written => {
                let why = "the config's account may no longer read it or write in it";
                self.out_of_sight
                    .insert(name.clone(), Problem::new(Reason::Forbidden, why));
                Membership::Undecided
            }
            Membership::Awaited => membership,
            other => {
                self.out_of_sight.remove(name);
                other
            }
        };
        match membership {
            Membership::Awaited if is_first => {
                self.doubted.insert(name.clone(), doubt.flatten());
            }
            Membership::Undecided if past != MembersPast::NotWritten => {
                self.doubted
                    .insert(name.clone(), doubt.flatten().or(Some(now)));
            }
            _ => {}
        }
        if doubt.is_some() {
            self.invalidate(now);
        }
        let was_dropout = self.dropouts.contains_key(name);
        let may_be_written = self.members.get(name).map(AggregateMember::may_be_written);
        match (membership, subject) {
            (Membership::Selected, Some(subject)) => {
                self.dropouts.remove(name);
                self.put(name, subject, past != MembersPast::NotWritten, now);
            }
            (Membership::Unselected, Some(subject)) if past == MembersPast::Written => {
                self.put(name, subject, true, now);
                self.dropouts.insert(name.clone(), now);
            }
            (Membership::Unselected, _) if may_be_written == Some(true) => {
                self.dropouts.entry(name.clone()).or_insert(now);
            }
            (Membership::Unselected | Membership::Hidden, _) => self.remove(name, now),
            _ => {}
        }
        was_dropout || self.dropouts.contains_key(name)
    }

    fn put(&mut self, name: &Name, subject: Subject, may_be_written: bool, now: Time) {
        let latest = Arc::new(subject);
        let new = AggregateMember {
            latest: latest.clone(),
            rendered: None,
            may_be_written,
        };
        self.has_other_members |= !self.members.contains_key(name);
        self.members.entry(name.clone()).or_insert(new).latest = latest;
        self.invalidate(now);
    }

    /// The render would be the same with it, so none falls due.
    pub(super) fn note_unread_status(&mut self, name: &Name, subject: &Subject) {
        let member = self.members.get_mut(name);
        let Some(member) = member.filter(|_| !self.out_of_sight.contains_key(name)) else {
            return;
        };
        let mut updated = subject.clone();
        updated.values = member.latest.values.clone();
        if updated.differs_only_in_status(&member.latest) {
            let was_rendered = member.is_unchanged();
            member.latest = Arc::new(updated);
            if was_rendered {
                member.rendered = Some(member.latest.clone());
            }
        }
    }

    pub(super) fn remove(&mut self, name: &Name, now: Time) {
        self.dropouts.remove(name);
        self.faults.remove(name);
        if self.members.remove(name).is_some() {
            self.has_other_members = true;
            self.invalidate(now);
        }
    }

    /// It has been rendered. `is_whole` tells that every template gave its objects.
    pub(super) fn note_render(
        &mut self,
        faults: BTreeMap<Name, MemberFault>,
        is_whole: bool,
        now: Time,
    ) {
        let since = |name: &Name| {
            let earlier = self
                .faults
                .get(name)
                .filter(|(fault, _)| !fault.has_fallback);
            earlier.map_or(now, |(_, since)| *since)
        };
        let dated = faults
            .into_iter()
            .map(|(name, fault)| (name.clone(), (fault, since(&name))));
        self.faults = dated.collect();
        self.has_rendered |= is_whole;
        for (name, member) in &mut self.members {
            if !self.faults.contains_key(name) {
                // One template may have been written while another fails.
                member.may_be_written |= is_whole || self.faults.is_empty();
                if is_whole {
                    member.rendered = Some(member.latest.clone());
                }
            }
        }
    }

    /// Gives up on the subjects that have held it up throughout the grace period.
    pub(super) fn leave_out_faulty(&mut self, grace: Duration, now: Time) {
        let is_over = |since: &Time| now.since(*since) >= grace;
        let doubts = self.doubted.len();
        if !is_configs_fault(doubts, self.members.len()) {
            self.doubted
                .retain(|_, since| !since.as_ref().is_some_and(is_over));
        }
        let mut has_changed = self.doubted.len() < doubts;
        for (name, (fault, since)) in &self.faults {
            if let Some(member) = self
                .members
                .get_mut(name)
                .filter(|_| !fault.has_fallback && is_over(since))
            {
                has_changed |= std::mem::take(&mut member.may_be_written);
                member.rendered = None;
            }
        }
        if has_changed {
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
        let (first, _) = self.changes.take_if(is_due)?;
        self.roster += u32::from(std::mem::take(&mut self.has_other_members));
        Some(first)
    }
}
