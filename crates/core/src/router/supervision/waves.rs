//! Whether a roll-out goes on to its next wave, waits, or halts.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_api::{RolloutStatus, Subject, WaveProgress};
use nsconfig_object::{Digest, Name, ObjectKey, Pair, Problem, Reason, Time};

use super::Unhealthy;
use crate::config::Config;
use crate::facts::View;
use crate::prune::Prune;
use crate::rollout::{RolloutProgress, divide, identity, wave_count};

/// Past this many, failures that were there before are not remembered, and count as new.
const MAX_KNOWN_FAILURES: usize = 10_000;
const SAMPLE_SIZE: usize = 5;

pub struct WaveReport {
    pub status: RolloutStatus,
    /// Objects that would be written or removed but for their wave.
    pub pending: u32,
    pub halt: Option<Problem>,
    /// What it waits for, for people. None once it is complete.
    pub waiting: Option<String>,
}

pub enum Advance {
    /// To be saved. A wave that it adds is released once it is.
    Progress(RolloutProgress),
    Complete,
}

#[derive(Clone, Copy, PartialEq)]
enum MemberState {
    InPlace,
    /// It fails only as it did before, or is being deleted.
    Excused,
    Suspended,
    UnderWay,
    Unhealthy,
    Failed,
}

/// A failure's identity, whether it stands or may yet pass, and its text.
type KnownFailure<'a> = (Digest, Option<&'a Problem>);

struct Members<'a> {
    subjects: Vec<(&'a Name, Option<&'a Subject>)>,
    /// From 0.
    waves: Vec<usize>,
    failures: BTreeMap<&'a Name, Vec<KnownFailure<'a>>>,
}

pub fn assess(
    view: View,
    prune: &Prune,
    config: &Config,
    unhealthy: &BTreeMap<ObjectKey, Unhealthy>,
) -> (WaveReport, Option<Advance>) {
    let id = &config.id;
    let is_under_way = view.rollouts.is_under_way(id);
    let names: Vec<&Name> = match is_under_way {
        true => view.rollouts.members(id).map(|(name, _)| name).collect(),
        false => view.desired.selected(id).map(|(name, _)| name).collect(),
    };
    let pair = |name: &Name| Pair::new(id.clone(), name.clone());
    let subjects = Vec::from_iter(
        names
            .into_iter()
            .map(|name| (name, view.subject(&pair(name)))),
    );
    let (cutoffs, waves) = divide(config, view.rollouts.released(id), &subjects);
    let members = Members {
        subjects,
        waves,
        failures: failures(view, prune, config, unhealthy),
    };

    let count = wave_count(config);
    let released = if is_under_way {
        view.rollouts.released(id).len()
    } else {
        count
    };
    let decided = view.states.get(id).and_then(|state| state.progress.clone());
    let progress = decided.unwrap_or_else(|| RolloutProgress {
        rollout: identity(config),
        ..RolloutProgress::default()
    });
    let mut status = RolloutStatus {
        revision: config.revision.to_string(),
        wave: released.max(1) as u32,
        waves: count as u32,
        progress: vec![WaveProgress::default(); count],
        ..RolloutStatus::default()
    };
    let mut standings = Vec::new();
    for ((name, subject), wave) in members.subjects.iter().zip(&members.waves) {
        let standing = (*wave < released)
            .then(|| standing(view, prune, &pair(name), *subject, &members, &progress));
        standings.extend(standing.map(|standing| (*name, *wave, standing)));
        if !pair(name).is_aggregate() {
            status.total += 1;
            status.updated += u32::from(standing.is_some());
            status.progress[*wave].subjects += 1;
            status.progress[*wave].ready += u32::from(standing == Some(MemberState::InPlace));
        }
    }
    let pending = view.rollouts.members(id).map(|(_, pending)| pending).sum();
    let mut report = WaveReport {
        status,
        pending,
        halt: None,
        waiting: None,
    };
    if !is_under_way {
        return (report, None);
    }
    let step = WaveDecision {
        view,
        prune,
        config,
        members,
        standings,
        cutoffs,
        released,
    };
    let next = step.decide(&mut report, progress.clone());
    let advance = next.filter(|next| !matches!(next, Advance::Progress(next) if *next == progress));
    (report, advance)
}

fn failures<'a>(
    view: View<'a>,
    prune: &'a Prune,
    config: &'a Config,
    unhealthy: &'a BTreeMap<ObjectKey, Unhealthy>,
) -> BTreeMap<&'a Name, Vec<KnownFailure<'a>>> {
    let identity = |subject: &Name, key: Option<&ObjectKey>, reason: Reason| {
        Digest::of(&(subject, key.map(ToString::to_string), reason.to_string()))
    };
    let mut failures = BTreeMap::<_, Vec<KnownFailure>>::new();
    for (subject, key, problem) in view.problems(&config.id).chain(prune.problems(&config.id)) {
        failures
            .entry(subject)
            .or_default()
            .push((identity(subject, key, problem.reason), Some(problem)));
    }
    for (
        key,
        Unhealthy {
            subject, problem, ..
        },
    ) in unhealthy
    {
        failures.entry(subject).or_default().push((
            identity(subject, Some(key), Reason::NotReady),
            problem.as_ref(),
        ));
    }
    failures
}

fn standing(
    view: View,
    prune: &Prune,
    pair: &Pair,
    subject: Option<&Subject>,
    members: &Members,
    progress: &RolloutProgress,
) -> MemberState {
    let failures = members
        .failures
        .get(&pair.subject)
        .map_or(&[][..], Vec::as_slice);
    let new = || {
        failures
            .iter()
            .filter(|(identity, _)| !progress.known_failures.contains(identity))
    };
    let keys = view.desired.claimed_by(pair).unwrap_or_default();
    let is_under_way =
        |key: &ObjectKey| view.schedule.is_pending(key) && view.schedule.problems(key).is_empty();
    let is_leaving = prune
        .summary(&pair.config)
        .is_some_and(|strays| strays.subjects.contains(&pair.subject));
    match () {
        _ if subject.is_some_and(|subject| subject.terminating) => MemberState::Excused,
        _ if view.suspension(pair).is_some() => MemberState::Suspended,
        _ if new().any(|(_, problem)| problem.is_some()) => MemberState::Failed,
        _ if new().next().is_some() => MemberState::Unhealthy,
        _ if keys.iter().any(is_under_way) || is_leaving => MemberState::UnderWay,
        _ if !failures.is_empty() => MemberState::Excused,
        _ => MemberState::InPlace,
    }
}

struct WaveDecision<'a> {
    view: View<'a>,
    prune: &'a Prune,
    config: &'a Config,
    members: Members<'a>,
    /// Of the released subjects, each with its wave.
    standings: Vec<(&'a Name, usize, MemberState)>,
    cutoffs: Vec<Option<Digest>>,
    released: usize,
}

impl WaveDecision<'_> {
    fn decide(&self, report: &mut WaveReport, mut progress: RolloutProgress) -> Option<Advance> {
        let (view, id) = (self.view, &self.config.id);
        let mut wait = |word: &str, message: String| {
            report.status.waiting_for = Some(word.into());
            report.waiting = Some(message);
        };
        let having = |wanted: MemberState| {
            self.standings
                .iter()
                .filter(move |(.., standing)| *standing == wanted)
        };
        let latest = || {
            self.standings
                .iter()
                .filter(|(_, wave, _)| wave + 1 == self.released)
        };
        let at_wave = format!("wave {} of {}", self.released.max(1), self.cutoffs.len());
        if having(MemberState::Failed).next().is_some() {
            wait("Recovery", format!("{at_wave} is halted"));
            report.halt = Some(self.halt(&at_wave, &progress));
            return Some(Advance::Progress(RolloutProgress {
                well_since: None,
                ..progress
            }));
        }
        if having(MemberState::Unhealthy).next().is_some() {
            wait(
                "Health",
                format!("{at_wave} waits for objects to be healthy"),
            );
            return Some(Advance::Progress(RolloutProgress {
                well_since: None,
                ..progress
            }));
        }
        // A wave that nobody has tried proves nothing.
        let is_untried = latest().next().is_some()
            && latest().all(|(.., standing)| *standing == MemberState::Suspended);
        if self.config.spec.suspend || is_untried {
            wait(
                "Suspension",
                format!("{at_wave} waits for a suspension to end"),
            );
            return None;
        }
        let is_busy = view.desired.is_evaluating(id)
            || view.schedule.counts(id).busy > 0
            || self.prune.is_busy(id);
        // A failure of an abandoned revision must not pass for one that was there before.
        let mut failing = view.schedule.failing(id);
        let is_busy =
            is_busy || (self.released == 0 && failing.any(|key| view.schedule.is_pending(key)));
        let is_saving = progress.released.len() != self.released;
        if having(MemberState::UnderWay).next().is_some() || is_busy || is_saving {
            wait(
                "Objects",
                format!("{at_wave} waits for objects to be written or removed"),
            );
            return None;
        }
        let waves = self.config.spec.waves();
        let soak = self
            .released
            .checked_sub(1)
            .and_then(|index| waves.get(index)?.soak);
        if let Some(soak) = soak.filter(|_| latest().next().is_some()) {
            // Rounded up, so that no soak is cut short.
            let since = *progress
                .well_since
                .get_or_insert(view.now.unix_seconds() + 1);
            let end = Time::from_unix_seconds(since) + soak;
            if view.now < end {
                wait("Soak", format!("{at_wave} soaks until {end}"));
                return Some(Advance::Progress(progress));
            }
        }
        let Some(cutoff) = self.cutoffs.get(self.released) else {
            wait("Objects", format!("{at_wave} has ended"));
            return Some(Advance::Complete);
        };
        let next = self.released + 1;
        let approval = view
            .configs
            .stored(id)
            .and_then(|stored| stored.wave_approval.as_ref());
        let is_approved = approval == Some(&format!("{}-{next}", self.config.revision));
        if waves.get(self.released).is_some_and(|wave| wave.approval) && !is_approved {
            wait(
                "Approval",
                format!(
                    "wave {next} of {} waits for `nsconfig approve {}`",
                    self.cutoffs.len(),
                    id.name()
                ),
            );
            report.status.wave = next as u32;
            return Some(Advance::Progress(progress));
        }
        wait(
            "Objects",
            format!("{at_wave} waits for objects to be written or removed"),
        );
        let members = self.members.subjects.iter().zip(&self.members.waves);
        let joining = members.filter(|(_, wave)| **wave == self.released);
        let failures = joining
            .filter_map(|((name, _), _)| self.members.failures.get(name))
            .flatten()
            // An outage says nothing about the subject, and would excuse a canary that was never tried.
            .filter(|(_, problem)| {
                problem.is_none_or(|problem| problem.reason != Reason::Unavailable)
            });
        let room = MAX_KNOWN_FAILURES.saturating_sub(progress.known_failures.len());
        progress
            .known_failures
            .extend(failures.map(|(identity, _)| *identity).take(room));
        progress.released.push(*cutoff);
        progress.well_since = None;
        Some(Advance::Progress(progress))
    }

    fn halt(&self, at_wave: &str, progress: &RolloutProgress) -> Problem {
        let failed = self
            .standings
            .iter()
            .filter(|(.., standing)| *standing == MemberState::Failed);
        let names = BTreeSet::from_iter(failed.map(|(name, ..)| *name));
        let shown = names
            .iter()
            .map(|name| self.config.subjects.shown_name(name));
        let mut sample = Vec::from_iter(shown.take(SAMPLE_SIZE)).join(", ");
        if names.len() > SAMPLE_SIZE {
            sample += &format!(" and {} more", names.len() - SAMPLE_SIZE);
        }
        let first = names
            .first()
            .and_then(|name| self.members.failures.get(name))
            .into_iter()
            .flatten();
        let mut new = first.filter(|(identity, _)| !progress.known_failures.contains(identity));
        let cause = new
            .find_map(|(_, problem)| *problem)
            .map(|problem| format!(": {}: {problem}", problem.reason));
        let message = format!(
            "the roll-out is halted at {at_wave}, as the new revision fails for {sample}{}",
            cause.unwrap_or_default()
        );
        Problem::new(Reason::RolloutHalted, message)
    }
}
