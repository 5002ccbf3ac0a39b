//! `scope: Config`: the subjects that a config's aggregate is rendered from, and when it is rendered again.

use std::collections::BTreeMap;
use std::time::Duration;

use nsconfig_api::Subject;
use nsconfig_object::{Name, ObjectKey, Problem, Reason, Time};

use super::faults::MemberFault;
use super::member::AggregateMember;
use super::refusals::{RefusalSearch, SearchState};
use super::suspects::in_order;

/// A burst of changes is rendered once it pauses for this long, and at the latest after the longer time.
const QUIET_TIME: Duration = Duration::from_millis(700);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// What the server refused is tried again this often, as a webhook may change its mind.
const REFUSAL_PERIOD: Duration = Duration::from_secs(60);

pub(super) const MANY_FAULTS: usize = 10;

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

/// How far the aggregate's latest change has come.
#[derive(Default)]
enum Phase {
    #[default]
    Settled,
    Due,
    /// The server has yet to take or refuse it.
    Rendered,
    /// It is not rendered again meanwhile.
    Probing(Box<RefusalSearch>),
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
    /// A member has gone since it was last due, and before that.
    loses_members: bool,
    has_just_lost_members: bool,
    has_new_dropouts: bool,
    /// Every template gave its objects in the latest render.
    is_whole: bool,
    phase: Phase,
    /// The objects that the server refused with some members.
    refused_objects: Vec<ObjectKey>,
    /// When the server is next asked about them, if nothing changes before.
    next_search: Option<Time>,
    no_search_before: Time,
}

impl Aggregate {
    pub(super) fn members(&self) -> impl Iterator<Item = (&Name, &AggregateMember)> {
        self.members.iter()
    }

    /// The members that its objects may hold.
    pub fn written(&self) -> impl Iterator<Item = &Name> {
        let written = self.members().filter(|(_, member)| member.may_be_written());
        written.map(|(name, _)| name)
    }

    /// Each with since when it is no longer selected.
    pub fn dropouts(&self) -> impl Iterator<Item = (&Name, &Subject, Time)> {
        let dropouts = self.dropouts.iter();
        dropouts.map(|(name, since)| (name, self.members[name].latest(), *since))
    }

    pub fn faulty(&self) -> impl Iterator<Item = &Name> {
        self.faults.keys()
    }

    /// Whether it stays as it is for the sake of a member that it fails for.
    pub fn waits_for_faulty(&self) -> bool {
        self.faults.iter().any(|(name, (fault, _))| {
            !fault.has_fallback
                && self
                    .members
                    .get(name)
                    .is_some_and(AggregateMember::may_be_written)
        })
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

    /// Whether its latest render is the first without some.
    pub fn has_just_lost_members(&self) -> bool {
        self.has_just_lost_members
    }

    pub fn first_doubted(&self) -> Option<&Name> {
        self.doubted.keys().next()
    }

    /// Since when it has been out of date.
    pub fn stale_since(&self) -> Option<Time> {
        self.changes.map(|(first, _)| first)
    }

    /// The members that it holds in an earlier form than their present one, each in that form.
    /// None while that is not known.
    pub fn fallbacks(&self) -> Option<impl Iterator<Item = (&Name, &Subject)>> {
        let stands_in = |(name, member): &(&Name, &AggregateMember)| {
            member.is_undecided()
                || member.is_refused()
                || self.dropouts.contains_key(*name)
                || self.faults.contains_key(*name)
        };
        let all = self.members().filter(stands_in);
        let fallbacks = all.filter_map(|(name, member)| Some((name, member.accepted()?)));
        self.is_whole.then_some(fallbacks)
    }

    /// Whether the server's answer to its latest render is still to be [told](Self::note_answer).
    pub fn awaits_answer(&self) -> bool {
        matches!(self.phase, Phase::Rendered)
    }

    pub fn is_probing(&self) -> bool {
        matches!(self.phase, Phase::Probing(_))
    }

    /// Takes in a member as an earlier process last wrote it.
    pub(super) fn recall(&mut self, name: &Name, subject: Subject) {
        if !self.is_swept && !self.members.contains_key(name) {
            self.members
                .insert(name.clone(), AggregateMember::recalled(subject));
        }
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
        let was_dropout = self.dropouts.contains_key(name);
        // A subject that cannot be matched keeps its own objects, also where it had just left.
        if membership == Membership::Undecided {
            self.dropouts.remove(name);
        }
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
            Membership::Undecided if self.members.contains_key(name) => {
                let member = self.members.get_mut(name);
                if member.is_some_and(AggregateMember::note_undecided) {
                    self.invalidate(now);
                }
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
                self.has_new_dropouts |= !was_dropout;
                self.dropouts.entry(name.clone()).or_insert(now);
            }
            (Membership::Unselected | Membership::Hidden, _) => self.remove(name, now),
            _ => {}
        }
        was_dropout || self.dropouts.contains_key(name)
    }

    fn put(&mut self, name: &Name, subject: Subject, was_written: bool, now: Time) {
        match self.members.get_mut(name) {
            Some(member) => member.update(subject),
            None => {
                self.has_other_members = true;
                self.members
                    .insert(name.clone(), AggregateMember::new(subject, was_written));
            }
        }
        self.invalidate(now);
    }

    /// The render would be the same with it, so none falls due.
    pub(super) fn note_unread_status(&mut self, name: &Name, subject: &Subject) {
        let member = self.members.get_mut(name);
        if let Some(member) = member.filter(|_| !self.out_of_sight.contains_key(name)) {
            member.note_unread_status(subject);
        }
    }

    pub(super) fn remove(&mut self, name: &Name, now: Time) {
        self.dropouts.remove(name);
        self.faults.remove(name);
        if self.members.remove(name).is_some() {
            self.loses_members = true;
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
        self.is_whole = is_whole;
        if matches!(self.phase, Phase::Due) {
            self.phase = Phase::Rendered;
        }
        for (name, member) in &mut self.members {
            match self.faults.get(name) {
                None if is_whole => member.note_rendered(),
                // One template may have been written while another fails.
                None if self.faults.is_empty() => member.note_partly_rendered(),
                Some((fault, _)) if is_whole => member.note_replaced(fault.has_fallback),
                _ => {}
            }
        }
    }

    /// The server has refused these objects of the latest render, and taken the others.
    pub(super) fn note_answer(&mut self, refused: Vec<ObjectKey>, now: Time) {
        let was_taken = refused.is_empty();
        if !was_taken {
            self.refused_objects = refused;
        }
        let needs_search = !was_taken || self.members.values().any(AggregateMember::is_refused);
        if was_taken {
            self.members.values_mut().for_each(AggregateMember::accept);
        }
        if !needs_search {
            self.no_search_before = Time::default();
        }
        self.next_search = needs_search.then_some(self.no_search_before);
        if !needs_search || now < self.no_search_before {
            return self.phase = Phase::Settled;
        }
        let forms = self
            .members()
            .flat_map(|(name, member)| member.forms_to_probe(name));
        let search = RefusalSearch::new(self.refused_objects.clone(), in_order(forms));
        self.phase = Phase::Probing(Box::new(search));
    }

    /// The objects to try next, and the subjects to render them from. [`Self::note_probe`] must follow.
    pub(super) fn take_probe(&mut self) -> Option<(Vec<ObjectKey>, Vec<Subject>)> {
        match &mut self.phase {
            Phase::Probing(search) => search.take_probe(),
            _ => None,
        }
    }

    pub(super) fn note_probe(&mut self, answer: Result<(), Problem>, now: Time) {
        let Phase::Probing(search) = &mut self.phase else {
            return;
        };
        let mut has_changed = false;
        match search.note_answer(answer) {
            SearchState::GoesOn => return,
            SearchState::Abandoned(pause) => {
                self.no_search_before = now + pause;
                self.next_search = Some(now + pause);
            }
            SearchState::Ended(verdicts) => {
                self.next_search = Some(now + REFUSAL_PERIOD);
                for (suspect, refusal) in verdicts {
                    if let Some(member) = self.members.get_mut(&suspect.name) {
                        has_changed |= member.note_verdict(&suspect.subject, refusal);
                    }
                }
            }
        }
        self.phase = Phase::Settled;
        if has_changed {
            self.has_other_members = true;
            self.invalidate(now);
        }
    }

    /// The templates may be others now, so the server is to judge every member anew.
    pub(super) fn forget_refusals(&mut self) {
        self.members
            .values_mut()
            .for_each(AggregateMember::forget_refusal);
        self.no_search_before = Time::default();
        if let Phase::Probing(search) = &mut self.phase {
            search.outdate();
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
                has_changed |= member.leave_out();
            }
        }
        if has_changed {
            self.invalidate(now);
        }
    }

    pub(super) fn take_new_dropouts(&mut self) -> bool {
        std::mem::take(&mut self.has_new_dropouts)
    }

    pub(super) fn invalidate(&mut self, now: Time) {
        self.changes = Some((self.stale_since().unwrap_or(now), now));
    }

    /// Since when it has been out of date, if it is to be rendered now. Every subject must have been matched.
    pub(super) fn take_due(&mut self, now: Time) -> Option<Time> {
        if self.is_probing() {
            return None;
        }
        if self.next_search.take_if(|time| *time <= now).is_some() {
            self.invalidate(now);
        }
        let is_first = !std::mem::replace(&mut self.is_swept, true);
        let is_due = |(first, last): &mut (Time, Time)| {
            is_first || now.since(*last) >= QUIET_TIME || now.since(*first) >= LONGEST_DELAY
        };
        let (first, _) = self.changes.take_if(is_due)?;
        self.roster += u32::from(std::mem::take(&mut self.has_other_members));
        self.has_just_lost_members = std::mem::take(&mut self.loses_members);
        self.phase = Phase::Due;
        Some(first)
    }
}
