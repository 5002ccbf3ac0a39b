//! What a roll-out knows of each of its subjects.

use std::collections::BTreeMap;
use std::time::Duration;

use nsconfig_api::Subject;
use nsconfig_object::{Name, ObjectKey, Problem, Reason, Time};

use super::history::Revision;

const MOST_STORED_FAILURES: usize = 16;

/// What the latest revision will do to a subject that holds an earlier one.
#[derive(Default)]
pub struct Prospect {
    /// How many of its objects will change. New ones show as claims that are held back.
    pub changes: u32,
    /// Those that it will render no more.
    pub dropped: Vec<ObjectKey>,
    /// Of a revision that cannot be rendered in full: it gives nothing else that the latest lacks.
    pub knows_dropped: bool,
    /// More may change than that tells.
    pub is_doubtful: bool,
    /// The render waits for an answer.
    pub is_waiting: bool,
    /// Those that will go, and are not retained.
    pub lost: Vec<ObjectKey>,
    pub loses_all: bool,
}

/// How a subject stands under the revision that it holds.
#[derive(Clone, Debug, PartialEq)]
pub enum MemberState {
    /// Its objects are in place and healthy, and it has lost what it is to lose.
    Well,
    /// Not known yet: objects are being written or removed, or the server is away.
    UnderWay,
    Unhealthy,
    Failed(Problem),
    Suspended,
    /// It is being deleted.
    Departing,
}

pub struct MemberFacts {
    pub name: Name,
    pub state: MemberState,
    /// No render and no first turn of it is still to come.
    pub is_settled: bool,
    /// The latest revision will give it objects, or take some, beyond what its [`Prospect`] tells.
    pub has_waiting_objects: bool,
    /// It is to drop objects, and other configs have written each of them just so.
    pub hands_over: bool,
    /// It is suspended, and lacks something of its revision.
    pub is_left_behind: bool,
    /// It fails as release 0.2 knew it to before its wave.
    pub was_excused_formerly: bool,
}

/// What is remembered of a subject for as long as it holds one revision, so that churn delays no wave.
pub(super) struct Tracked {
    pub prospect: Prospect,
    holds: u32,
    /// It has settled once, or joined too late to be waited for.
    has_settled: bool,
    /// It was well when its state was last known.
    was_well: bool,
}

impl Tracked {
    /// `is_awaited` tells a subject that was there from the start.
    pub fn after(old: Option<Self>, holds: u32, prospect: Prospect, is_awaited: bool) -> Self {
        let has_settled = old.is_none() && !is_awaited;
        match old.filter(|old| old.holds == holds) {
            Some(old) => Self { prospect, ..old },
            None => Self {
                prospect,
                holds,
                has_settled,
                was_well: false,
            },
        }
    }
}

/// The members that fail or are unhealthy under the latest revision. One that leaves is judged as it
/// last stood until its grace period is over, so that a brief absence lifts no halt.
#[derive(Default)]
pub(super) struct Ailing(BTreeMap<Name, (MemberState, Option<Time>)>);

impl Ailing {
    /// Takes in the present members, and those that `latest` is stored to fail for.
    pub fn update(&mut self, members: &[Member], latest: &Revision, grace: Duration, now: Time) {
        for name in &latest.failing {
            let problem = Problem::new(Reason::NotReady, "it failed when it was last selected");
            let entry = self.0.entry(name.clone());
            entry.or_insert((MemberState::Failed(problem), None));
        }
        for (_, left_at) in self.0.values_mut() {
            left_at.get_or_insert(now);
        }
        for member in members {
            let ailing = (member.state.clone(), None);
            match member.state {
                MemberState::Departing => continue,
                MemberState::Well | MemberState::Suspended => drop(self.0.remove(member.name)),
                _ if member.holds != latest.number => {}
                MemberState::Failed(_) => drop(self.0.insert(member.name.clone(), ailing)),
                MemberState::Unhealthy => _ = self.0.entry(member.name.clone()).or_insert(ailing),
                MemberState::UnderWay => {}
            }
            if let Some((_, left_at)) = self.0.get_mut(member.name) {
                *left_at = None;
            }
        }
        self.0
            .retain(|_, (_, left_at)| left_at.is_none_or(|time| now < time + grace));
    }

    /// For [`Revision::failing`].
    pub fn failing(&self) -> Vec<Name> {
        let all = self.0.iter();
        let failed = all.filter(|(_, (state, _))| matches!(state, MemberState::Failed(_)));
        failed
            .map(|(name, _)| name.clone())
            .take(MOST_STORED_FAILURES)
            .collect()
    }

    /// Puts those that have just left among the members.
    pub fn complete<'a>(&'a self, members: &mut Vec<Member<'a>>, latest: u32) {
        let has_left = |name: &Name| self.0.get(name).is_some_and(|(_, it)| it.is_some());
        members.retain(|member| !has_left(member.name));
        let absent = self.0.iter().filter(|(_, (_, left_at))| left_at.is_some());
        members.extend(absent.map(|(name, (state, _))| Member {
            name,
            subject: None,
            holds: latest,
            state: state.clone(),
            is_settled: true,
            has_changes: true,
            hands_over: false,
            is_left_behind: false,
            was_excused_formerly: false,
        }));
    }
}

/// All that the decision about a wave reads of a subject.
pub(super) struct Member<'a> {
    pub name: &'a Name,
    pub subject: Option<&'a Subject>,
    /// The revision that it was last rendered from.
    pub holds: u32,
    pub state: MemberState,
    pub is_settled: bool,
    /// The latest revision has something to change for it, or may have.
    pub has_changes: bool,
    pub hands_over: bool,
    pub is_left_behind: bool,
    pub was_excused_formerly: bool,
}

impl<'a> Member<'a> {
    /// `tracked` is none for an aggregate that is still to be rendered.
    pub fn new(
        facts: &'a MemberFacts,
        subject: Option<&'a Subject>,
        tracked: Option<&mut Tracked>,
        latest: u32,
    ) -> Self {
        let mut member = Self {
            name: &facts.name,
            subject,
            holds: 0,
            state: MemberState::UnderWay,
            is_settled: false,
            has_changes: true,
            hands_over: facts.hands_over,
            is_left_behind: facts.is_left_behind,
            was_excused_formerly: facts.was_excused_formerly,
        };
        let Some(tracked) = tracked else {
            return member;
        };
        let prospect = &tracked.prospect;
        tracked.has_settled |= facts.is_settled && !prospect.is_waiting;
        // A repair, or a change of what it looks up, is not this revision's work.
        member.state = match &facts.state {
            MemberState::UnderWay if tracked.was_well => MemberState::Well,
            // Until its first turns have ended, the failure may be the last revision's.
            MemberState::Failed(_) if !tracked.has_settled => MemberState::UnderWay,
            state => state.clone(),
        };
        tracked.was_well = member.state == MemberState::Well;
        member.holds = tracked.holds;
        member.is_settled = tracked.has_settled;
        member.has_changes = tracked.holds == latest
            || prospect.changes > 0
            || !(prospect.dropped.is_empty() || facts.hands_over)
            || prospect.is_doubtful
            || prospect.is_waiting
            || facts.has_waiting_objects;
        member
    }
}
