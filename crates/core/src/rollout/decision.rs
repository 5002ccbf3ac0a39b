//! Whether a roll-out goes on to its next wave, waits, or halts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use nsconfig_api::{RevisionShare, RolloutStatus, Subject, WaveProgress};
use nsconfig_object::{ALL_SUBJECTS, Digest, Name, Problem, Reason, Time};

use super::history::{Approved, Duty, Ending, History, ReleasedWave, Revision};
use super::members::{Member, MemberFacts, MemberState};
use super::waves::divide;
use crate::config::Config;

const SAMPLE_SIZE: usize = 5;
const MOST_HALTS: usize = 10;
/// The places of subjects that have left are kept for their return, until there are this many.
const MOST_VACANT_PLACES: usize = 5_000;

#[derive(Default)]
pub struct WaveReport {
    pub status: RolloutStatus,
    pub halt: Option<Problem>,
    /// The subjects that halt it. None while that is not known of all.
    pub failed: Option<Vec<Name>>,
    /// What it waits for, for people. None once it is complete.
    pub waiting: Option<String>,
}

/// A step in the life of a revision, which an Event tells of. The number is the revision's.
#[derive(Clone, Debug, PartialEq)]
pub enum Milestone {
    Began(u32),
    Released {
        revision: u32,
        wave: usize,
        subjects: u32,
    },
    Approved(u32, Approved, String),
    Ended(u32, Ending),
}

impl Milestone {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Began(_) => "RolloutStarted",
            Self::Released { .. } => "WaveReleased",
            Self::Approved(..) => "RolloutApproved",
            Self::Ended(_, Ending::Superseded) => "RolloutSuperseded",
            Self::Ended(..) => "RolloutCompleted",
        }
    }
}

impl fmt::Display for Milestone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Began(revision) => write!(f, "revision {revision} begins to roll out"),
            Self::Released {
                revision,
                wave,
                subjects,
            } => {
                write!(
                    f,
                    "wave {wave} of revision {revision} is released; subjects: {subjects}"
                )
            }
            Self::Approved(revision, approved, by) => {
                write!(f, "{by} approved {approved} of revision {revision}")
            }
            Self::Ended(revision, ending) => write!(f, "revision {revision} was {ending}"),
        }
    }
}

/// What keeps the roll-out from going on.
#[derive(Debug, PartialEq)]
enum Wait {
    Recovery,
    Health,
    Suspension,
    Objects,
    Soak(Time),
    /// With why the wave before proves nothing, where that is the cause.
    Approval(Option<&'static str>),
}

/// A member, with its wave from 0.
struct Seat<'a> {
    member: &'a Member<'a>,
    wave: usize,
    /// None unless its wave took it at its release.
    duty: Option<Duty>,
}

struct Decision<'a> {
    config: &'a Config,
    seats: Vec<Seat<'a>>,
    /// Of all waves.
    cutoffs: Vec<Option<Digest>>,
    /// How many waves have their release stored.
    released: usize,
    now: Time,
}

fn is_subject(name: &Name) -> bool {
    *name != ALL_SUBJECTS
}

/// How a config stands whose latest revision is complete.
pub fn completed(
    config: &Config,
    number: u32,
    subjects: &[(&Name, Option<&Subject>)],
    members: &[MemberFacts],
) -> WaveReport {
    let (cutoffs, waves) = divide(config, &[], subjects);
    let rows = members.iter().zip(waves).map(|(it, wave)| {
        (
            &it.name,
            wave,
            if it.is_left_behind { 0 } else { number },
            &it.state,
        )
    });
    WaveReport {
        status: status(number, cutoffs.len(), cutoffs.len(), rows),
        ..WaveReport::default()
    }
}

/// Each row has a member's name, wave, revision and state. Revision 0 is none.
fn status<'a>(
    latest: u32,
    wave: usize,
    waves: usize,
    rows: impl Iterator<Item = (&'a Name, usize, u32, &'a MemberState)>,
) -> RolloutStatus {
    let mut progress = vec![WaveProgress::default(); waves];
    let mut shares = BTreeMap::<u32, u32>::new();
    for (_, wave, holds, state) in rows.filter(|(name, ..)| is_subject(name)) {
        *shares.entry(holds).or_default() += 1;
        progress[wave].subjects += 1;
        progress[wave].ready += u32::from(holds == latest && *state == MemberState::Well);
    }
    let share = |(number, subjects): (&u32, &u32)| RevisionShare {
        revision: number.to_string(),
        subjects: *subjects,
    };
    RolloutStatus {
        revision: latest.to_string(),
        wave: wave as u32,
        waves: waves as u32,
        updated: shares.get(&latest).copied().unwrap_or_default(),
        total: shares.values().sum(),
        revisions: shares.range(1..).rev().map(share).collect(),
        progress,
        ..RolloutStatus::default()
    }
}

/// Moves the history on by at most one wave. `released` is how many waves have their release stored.
pub fn decide(
    config: &Config,
    history: &mut History,
    released: usize,
    members: &[Member],
    now: Time,
) -> (WaveReport, Vec<Milestone>) {
    let Some(latest) = history.under_way() else {
        return Default::default();
    };
    let number = latest.number;
    let mut decision = Decision::new(config, history, released, members, now);
    if latest.lacks_members && members.iter().all(|member| member.is_settled) {
        decision.enlist_former_members(history);
        decision = Decision::new(config, history, released, members, now);
    }
    forget_vacant_places(history, members);
    let mut milestones = Vec::new();
    let wait = match decision.next(history) {
        Ok(None) => {
            milestones.push(decision.release(history));
            Wait::Objects
        }
        Ok(Some(ending)) => {
            history.complete(ending, now);
            milestones.push(Milestone::Ended(number, ending));
            Wait::Objects
        }
        Err(wait) => wait,
    };
    (decision.report(number, &wait), milestones)
}

fn forget_vacant_places(history: &mut History, members: &[Member]) {
    if history.places.len() > members.len() + MOST_VACANT_PLACES {
        let taken = BTreeSet::from_iter(members.iter().map(|member| Digest::of(member.name)));
        history.places.retain(|digest, _| taken.contains(digest));
    }
}

impl<'a> Decision<'a> {
    fn new(
        config: &'a Config,
        history: &History,
        released: usize,
        members: &'a [Member<'a>],
        now: Time,
    ) -> Self {
        let decided = history.latest().map(Revision::cutoffs).unwrap_or_default();
        let subjects: Vec<(&Name, Option<&Subject>)> =
            members.iter().map(|it| (it.name, it.subject)).collect();
        let (cutoffs, waves) = divide(config, &decided, &subjects);
        let seat = |(member, wave): (&'a Member<'a>, usize)| {
            let place = history.places.get(&Digest::of(member.name));
            let taken = place.and_then(|place| Some((place.wave?, place.duty)));
            Seat {
                member,
                wave: taken.map_or(wave, |(wave, _)| wave),
                duty: taken.map(|(_, duty)| duty),
            }
        };
        let present = members
            .iter()
            .zip(waves)
            .filter(|(member, _)| member.state != MemberState::Departing);
        Self {
            config,
            seats: present.map(seat).collect(),
            cutoffs,
            released,
            now,
        }
    }

    /// The judged members of the released waves, each with its state under the latest revision.
    fn judged(&self, latest: u32) -> impl Iterator<Item = (&Seat<'a>, &MemberState)> {
        let seats = self
            .seats
            .iter()
            .filter(|seat| seat.wave < self.released && seat.duty == Some(Duty::Judged));
        seats.map(move |seat| match &seat.member.state {
            state if seat.member.holds == latest => (seat, state),
            _ => (seat, &MemberState::UnderWay),
        })
    }

    fn failures(&self, latest: u32) -> impl Iterator<Item = (&Name, &Problem)> {
        self.judged(latest).filter_map(|(seat, state)| match state {
            MemberState::Failed(problem) => Some((seat.member.name, problem)),
            _ => None,
        })
    }

    /// How the roll-out ends, or none where its next wave is to be released.
    fn next(&self, history: &mut History) -> Result<Option<Ending>, Wait> {
        let has_absentees = self.seats.is_empty() && !history.places.is_empty();
        let Some(latest) = history.revisions.last_mut() else {
            return Err(Wait::Objects);
        };
        if latest.lacks_members || latest.waves.len() != self.released {
            return Err(Wait::Objects);
        }
        let doubt = if self.released == 0 {
            if self.seats.iter().any(|seat| !seat.member.is_settled) {
                return Err(Wait::Objects);
            }
            // After a restore, the subjects that it changes may be still to come.
            if !has_absentees && self.seats.iter().all(|seat| !seat.member.has_changes) {
                return Ok(Some(Ending::Unchanged));
            }
            None
        } else {
            self.end_of_wave(latest)?
        };
        if self.config.spec.suspend {
            return Err(Wait::Suspension);
        }
        if self.released == self.cutoffs.len() {
            return Ok(Some(Ending::Completed));
        }
        let wave = self.config.spec.waves().get(self.released);
        let doubt = doubt.filter(|_| self.seats.iter().any(|seat| seat.wave >= self.released));
        // Waves stage changes, not custody. The other half of a split may have come after the first wave.
        let rest = || {
            self.seats
                .iter()
                .filter(|seat| seat.wave >= self.released)
                .map(|seat| seat.member)
        };
        let only_hands_over = rest().any(|it| it.hands_over) && !rest().any(|it| it.has_changes);
        let needs_approval =
            (doubt.is_some() || wave.is_some_and(|wave| wave.approval)) && !only_hands_over;
        if needs_approval
            && latest
                .approval_of(Approved::Wave(self.released + 1))
                .is_none()
        {
            return Err(Wait::Approval(doubt));
        }
        // Whether a member fails already must be known before it gets the revision.
        match self
            .seats
            .iter()
            .any(|seat| seat.wave == self.released && !seat.member.is_settled)
        {
            true => Err(Wait::Objects),
            false => Ok(None),
        }
    }

    /// Succeeds once the last released wave has ended, with why it proves nothing where that is so.
    fn end_of_wave(&self, latest: &mut Revision) -> Result<Option<&'static str>, Wait> {
        let (number, index) = (latest.number, self.released - 1);
        let any_is = |wanted: MemberState| self.judged(number).any(|(_, state)| *state == wanted);
        if self.failures(number).next().is_some() {
            latest.proven_since = None;
            let wave = &mut latest.waves[index];
            if !std::mem::replace(&mut wave.is_halted, true) {
                wave.halts.push(self.now.unix_seconds());
                wave.halts
                    .drain(..wave.halts.len().saturating_sub(MOST_HALTS));
            }
            return Err(Wait::Recovery);
        }
        // After a restart, one that is under way may turn out to fail as it did.
        latest.waves[index].is_halted &= any_is(MemberState::UnderWay);
        if any_is(MemberState::Unhealthy) {
            latest.proven_since = None;
            return Err(Wait::Health);
        }
        if any_is(MemberState::UnderWay) {
            return Err(Wait::Objects);
        }
        let witnesses = || {
            let own = self
                .seats
                .iter()
                .filter(|seat| seat.wave == index && is_subject(seat.member.name));
            own.filter(|seat| matches!(seat.duty, Some(Duty::Judged | Duty::Waived)))
        };
        if witnesses().any(|seat| seat.member.state != MemberState::Suspended) {
            // Rounded up, so that no soak is cut short.
            latest
                .proven_since
                .get_or_insert(self.now.unix_seconds() + 1);
        } else if witnesses().next().is_some() {
            return Err(Wait::Suspension);
        }
        let wave = self.config.spec.waves().get(index);
        if let Some(since) = latest.proven_since {
            let soak = wave.and_then(|wave| wave.soak);
            match soak.map(|soak| Time::from_unix_seconds(since) + soak) {
                Some(end) if self.now < end => return Err(Wait::Soak(end)),
                // Nobody has stayed through the soak.
                Some(_) if witnesses().next().is_none() => {}
                _ => return Ok(None),
            }
        }
        Ok(match wave.filter(|wave| !wave.optional) {
            Some(_) if latest.waves[index].subjects > 0 => {
                Some("its subjects were failing before, or have left")
            }
            Some(wave) if wave.selector.is_some() => Some("its selector takes no subject"),
            _ => None,
        })
    }

    fn release(&self, history: &mut History) -> Milestone {
        let completed = history.last_completed().map(|revision| revision.number);
        let mut subjects = 0;
        for Seat { member, .. } in self.seats.iter().filter(|seat| seat.wave == self.released) {
            let Some(place) = history.places.get_mut(&Digest::of(member.name)) else {
                continue;
            };
            let holds_completed = Some(member.holds) == completed;
            let has_failed = matches!(member.state, MemberState::Failed(_));
            place.duty = match () {
                _ if has_failed && (holds_completed || place.duty == Duty::Excused) => {
                    Duty::Excused
                }
                _ if holds_completed && !member.has_changes => Duty::Waived,
                _ => Duty::Judged,
            };
            place.wave = Some(self.released);
            subjects += u32::from(is_subject(member.name));
        }
        let mut revision = 0;
        if let Some(latest) = history.revisions.last_mut() {
            let (cutoff, released_at) = (self.cutoffs[self.released], self.now.unix_seconds());
            latest.waves.push(ReleasedWave {
                cutoff,
                released_at,
                subjects,
                ..ReleasedWave::default()
            });
            latest.proven_since = None;
            revision = latest.number;
        }
        Milestone::Released {
            revision,
            wave: self.released + 1,
            subjects,
        }
    }

    /// Whoever is now in a wave that release 0.2 released becomes its member.
    fn enlist_former_members(&self, history: &mut History) {
        let Some(latest) = history.revisions.last_mut() else {
            return;
        };
        latest.lacks_members = false;
        for Seat { member, wave, .. } in &self.seats {
            if let (Some(released), Some(place)) = (
                latest.waves.get_mut(*wave),
                history.places.get_mut(&Digest::of(member.name)),
            ) {
                released.subjects += u32::from(is_subject(member.name));
                place.wave = Some(*wave);
                place.duty = if member.was_excused_formerly {
                    Duty::Excused
                } else {
                    Duty::Judged
                };
            }
        }
    }

    fn report(&self, number: u32, wait: &Wait) -> WaveReport {
        let count = self.cutoffs.len();
        let wave = (self.released + usize::from(matches!(wait, Wait::Approval(_)))).max(1);
        let at_wave = format!("wave {wave} of {count}");
        let approve = format!("`nsconfig approve {}`", self.config.id.name());
        let (word, waiting) = match wait {
            Wait::Recovery => (RolloutStatus::RECOVERY, "is halted".into()),
            Wait::Health => ("Health", "waits for objects to be healthy".into()),
            Wait::Suspension => ("Suspension", "waits for a suspension to end".into()),
            Wait::Objects => (
                RolloutStatus::OBJECTS,
                "waits for objects to be written or removed".into(),
            ),
            Wait::Soak(end) => ("Soak", format!("soaks until {end}")),
            Wait::Approval(None) => (RolloutStatus::APPROVAL, format!("waits for {approve}")),
            Wait::Approval(Some(why)) => (
                RolloutStatus::APPROVAL,
                format!(
                    "waits for {approve}, as wave {} proves nothing: {why}",
                    self.released
                ),
            ),
        };
        let rows = self.seats.iter().map(|Seat { member, wave, .. }| {
            let holds = if member.is_left_behind {
                0
            } else {
                member.holds
            };
            (member.name, *wave, holds, &member.state)
        });
        let failures = Vec::from_iter(self.failures(number));
        let is_settled = self.judged(number).all(|(seat, _)| seat.member.is_settled);
        WaveReport {
            status: RolloutStatus {
                waiting_for: Some(word.into()),
                soak_ends: match wait {
                    Wait::Soak(end) => Some(end.to_string()),
                    _ => None,
                },
                ..status(number, wave, count, rows)
            },
            halt: self.halt(number, &at_wave, &failures),
            failed: is_settled
                .then(|| failures.iter().map(|(name, _)| Name::clone(name)).collect()),
            waiting: Some(format!("{at_wave} {waiting}")),
        }
    }

    fn halt(&self, number: u32, at_wave: &str, failures: &[(&Name, &Problem)]) -> Option<Problem> {
        let (_, cause) = failures.first()?;
        let shown = failures
            .iter()
            .map(|(name, _)| self.config.subjects.shown_name(name));
        let mut sample = Vec::from_iter(shown.take(SAMPLE_SIZE)).join(", ");
        if failures.len() > SAMPLE_SIZE {
            sample += &format!(" and {} more", failures.len() - SAMPLE_SIZE);
        }
        let message = format!(
            "the roll-out is halted at {at_wave}, as revision {number} fails for {sample}: {}: {cause}",
            cause.reason
        );
        Some(Problem::new(Reason::RolloutHalted, message))
    }
}
