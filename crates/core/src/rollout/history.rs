//! A config's numbered revisions, and which of them each subject holds. All of this is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use nsconfig_api::RolloutStatus;
use nsconfig_object::{ConfigId, Digest, Name, Time};
use serde::{Deserialize, Serialize};

/// This many revisions are kept to be shown, whether or not they are in use.
pub const SHOWN_REVISIONS: usize = 10;
/// Past this many, the oldest goes even if it is in use. Its subjects keep what they have.
const MOST_REVISIONS: usize = 32;
/// Past this many approvals of one sort, a new one takes the place of the last.
const MOST_APPROVALS_ALIKE: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// The oldest first. Only the last can be under way.
    pub(super) revisions: Vec<Revision>,
    /// By a digest of the subject's name. Empty unless a roll-out is under way.
    pub(super) places: BTreeMap<Digest, Place>,
    /// The requests that were last carried out, by their annotation.
    pub(super) answered: BTreeMap<String, Digest>,
    /// The subjects that the config's aggregate holds in an earlier form, as it fails for their present one or they are leaving.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) fallbacks: BTreeMap<Name, Fallback>,
    /// Its config was deleted. It serves only to repair the objects that wait for another config's wave.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_departed: bool,
    /// The config that its earlier revisions came from, until it completes one of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) origin: Option<ConfigId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fallback {
    /// The subject, as JSON.
    pub object: String,
    pub holds_secret: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// From 1.
    pub number: u32,
    /// Of what it selects and renders.
    pub content: Digest,
    /// Of that, and of how it divides subjects into waves.
    pub identity: Digest,
    /// Names the spec as it was when the revision began. Release 0.2 stored none for one under way.
    pub spec: Option<Digest>,
    /// Times are in Unix seconds.
    pub began_at: i64,
    pub waves: Vec<ReleasedWave>,
    pub approvals: Vec<Approval>,
    /// Since when the last released wave has been proven.
    pub proven_since: Option<i64>,
    /// The first of the members that fail, so that a halt outlasts a restart during their absence.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failing: Vec<Name>,
    pub end: Option<(Ending, i64)>,
    /// Release 0.2 released its waves, and did not store their members.
    pub lacks_members: bool,
    /// The shapes of the objects that another config has taken over. It renders them no more.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub ceded: BTreeSet<Digest>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleasedWave {
    /// Of a wave with a size: the last place in the order of subjects that it takes.
    pub cutoff: Option<Digest>,
    pub released_at: i64,
    pub subjects: u32,
    /// The last few times that the roll-out halted with this as its last wave.
    #[serde(default)]
    pub halts: Vec<i64>,
    /// The last of those has not ended.
    #[serde(default)]
    pub is_halted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub of: Approved,
    pub by: String,
    pub at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Approved {
    /// The release of this wave, from 1.
    Wave(usize),
    /// Going on past the subjects that have failed.
    Halt,
    All,
    /// Only puts a name on record. The deletions are released by their own token.
    Deletions,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// Every wave has ended.
    Completed,
    /// The spec had no waves.
    Unstaged,
    /// It changed nothing for any subject.
    Unchanged,
    /// It equals the last completed revision.
    Reverted,
    /// Someone approved all that it waited for.
    Hurried,
    /// A later revision began before this one was complete.
    Superseded,
}

/// Where a subject stands during a roll-out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Place {
    /// The revision that it holds until its wave is released. 0 is none.
    pub holds: u32,
    /// The wave of the latest revision that took it at its release, from 0.
    pub wave: Option<usize>,
    pub duty: Duty,
}

/// What a member's state means for its wave.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Duty {
    Judged,
    /// It failed under a completed revision, so it neither halts nor proves.
    Excused,
    /// It counts as proven: it had nothing to change, or someone approved going on past it.
    Waived,
}

impl Revision {
    pub fn is_completed(&self) -> bool {
        self.end
            .is_some_and(|(ending, _)| ending != Ending::Superseded)
    }

    pub fn cutoffs(&self) -> Vec<Option<Digest>> {
        self.waves.iter().map(|wave| wave.cutoff).collect()
    }

    pub fn approval_of(&self, approved: Approved) -> Option<&Approval> {
        self.approvals
            .iter()
            .find(|approval| approval.of == approved)
    }
}

impl fmt::Display for Approved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wave(wave) => write!(f, "wave {wave}"),
            Self::Halt => f.write_str("going on past the halt"),
            Self::Deletions => f.write_str("held deletions"),
            Self::All => f.write_str("all that was left"),
        }
    }
}

/// What follows "revision 3".
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Completed => "completed",
            Self::Unstaged => "completed at once, with no waves",
            Self::Unchanged => "completed at once, as it changed nothing",
            Self::Reverted => "completed at once, as a revert",
            Self::Hurried => "completed at once, on approval",
            Self::Superseded => "superseded by the next",
        })
    }
}

/// Reading.
impl History {
    pub fn revisions(&self) -> &[Revision] {
        &self.revisions
    }

    pub fn latest(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    pub fn under_way(&self) -> Option<&Revision> {
        self.latest().filter(|latest| latest.end.is_none())
    }

    pub fn last_completed(&self) -> Option<&Revision> {
        self.revisions.iter().rfind(|it| it.is_completed())
    }

    /// The revision that a subject is recorded to hold, unless that is none.
    pub fn held_by(&self, subject: &Name) -> Option<u32> {
        let held = match self.places.get(&Digest::of(subject)) {
            Some(Place { wave: Some(_), .. }) => self.latest()?.number,
            Some(place) => place.holds,
            None => self.last_completed()?.number,
        };
        (held > 0).then_some(held)
    }

    /// Whether this wave of the latest revision, from 1, needs no approval any more.
    pub fn has_passed(&self, wave: usize) -> bool {
        self.latest().is_some_and(|it| {
            it.waves.len() >= wave || it.approval_of(Approved::Wave(wave)).is_some()
        })
    }

    /// Whether it has gone on from `other`, to another wave or revision.
    pub(super) fn is_past(&self, other: &Self) -> bool {
        let origin = |it: &Revision| (it.number, it.identity, it.began_at);
        let stage = |it: &Revision| (it.number, it.end.is_some(), it.waves.len());
        other.latest().is_some_and(|theirs| {
            self.revisions.iter().any(|it| origin(it) == origin(theirs))
                && self.latest().map(stage) > Some(stage(theirs))
        })
    }

    /// Whether the config's status tells of subjects that have moved on since, as it does after an old backup was restored.
    pub(super) fn is_behind(&self, status: &RolloutStatus) -> bool {
        let Some(latest) = self.latest() else {
            return false;
        };
        let mut held = status
            .revisions
            .iter()
            .filter_map(|it| it.revision.parse::<u32>().ok());
        let waits_before_wave = status.waiting_for.as_deref() == Some(RolloutStatus::APPROVAL);
        let released = status.wave.saturating_sub(waits_before_wave.into()) as usize;
        let has_moved = |number: u32| {
            number > latest.number
                || (number == latest.number
                    && latest.end.is_none()
                    && released > latest.waves.len())
        };
        held.any(has_moved)
    }

    pub(super) fn specs(&self) -> impl Iterator<Item = Digest> {
        self.revisions.iter().filter_map(|revision| revision.spec)
    }

    /// The earlier revisions that a subject holds, or that a new one could get. The newest first.
    pub(super) fn earlier_in_use(&self) -> Vec<&Revision> {
        let Some((_, earlier)) = self.revisions.split_last().filter(|it| it.0.end.is_none()) else {
            return Vec::new();
        };

        let held = BTreeSet::from_iter(self.places.values().map(|place| place.holds));
        let (mut in_use, mut most_waves) = (Vec::new(), 0);
        for revision in earlier.iter().rev() {
            let reaches_further = revision.waves.len() > most_waves;
            // The first tells what the config has set out to take over from another.
            let is_kept = revision.is_completed() || revision.number == 1;
            if is_kept || reaches_further || held.contains(&revision.number) {
                in_use.push(revision);
            }
            if revision.is_completed() {
                break;
            }
            most_waves = most_waves.max(revision.waves.len());
        }
        in_use
    }
}

/// Changing.
impl History {
    /// What release 0.2 stored, whose members are still to be enlisted.
    pub(crate) fn of_revisions(revisions: Vec<Revision>) -> Self {
        Self {
            revisions,
            ..Self::default()
        }
    }

    /// Numbers the revision and makes it the latest. The one under way ends, and the members of its
    /// first `released` waves go on holding it.
    pub(super) fn begin(&mut self, mut revision: Revision, released: usize, now: Time) {
        self.supersede(released, now);
        revision.number = self.latest().map_or(1, |latest| latest.number + 1);
        revision.began_at = now.unix_seconds();
        self.revisions.push(revision);
        self.trim();
    }

    /// Adds the revisions of `own`, which has completed none. Those who held nothing of it keep what they hold of these.
    pub(super) fn go_on_with(&mut self, own: Self, now: Time) {
        let number = |revision: Option<&Revision>| revision.map_or(0, |it| it.number);
        let (offset, completed) = (number(self.latest()), number(self.last_completed()));
        if own.revisions.is_empty() {
            return;
        }
        self.supersede(usize::MAX, now);
        for (subject, place) in own.places {
            let holds = match place.holds {
                0 => self.places.get(&subject).map_or(completed, |it| it.holds),
                holds => holds + offset,
            };
            self.places.insert(subject, Place { holds, ..place });
        }
        for mut revision in own.revisions {
            revision.number += offset;
            self.revisions.push(revision);
            self.trim();
        }
    }

    fn supersede(&mut self, released: usize, now: Time) {
        if let Some(old) = self.revisions.last_mut().filter(|old| old.end.is_none()) {
            old.waves.truncate(released);
            old.end = Some((Ending::Superseded, now.unix_seconds()));
            for place in self.places.values_mut() {
                if place.wave.take().is_some_and(|wave| wave < released) {
                    place.holds = old.number;
                }
            }
        }
    }

    /// From now on every subject holds the latest revision.
    pub(super) fn complete(&mut self, ending: Ending, now: Time) {
        if let Some(latest) = self.revisions.last_mut().filter(|it| it.end.is_none()) {
            latest.end = Some((ending, now.unix_seconds()));
            self.places.clear();
            self.origin = None;
            self.trim();
        }
    }

    pub(super) fn note_approval(&mut self, of: Approved, by: &str, now: Time) {
        if let Some(latest) = self.revisions.last_mut() {
            let mut alike = (0..latest.approvals.len()).filter(|it| latest.approvals[*it].of == of);
            if let Some(last) = alike.nth(MOST_APPROVALS_ALIKE - 1) {
                latest.approvals.remove(last);
            }
            latest.approvals.push(Approval {
                of,
                by: by.to_owned(),
                at: now.unix_seconds(),
            });
        }
    }

    fn trim(&mut self) {
        let first_shown = self.revisions.len().saturating_sub(SHOWN_REVISIONS);
        let kept = self
            .earlier_in_use()
            .into_iter()
            .chain(&self.revisions[first_shown..]);
        let kept = BTreeSet::from_iter(kept.map(|revision| revision.number));
        self.revisions
            .retain(|revision| kept.contains(&revision.number));
        if self.revisions.len() > MOST_REVISIONS {
            let oldest = self.revisions.iter().position(|it| !it.is_completed());
            self.revisions.remove(oldest.unwrap_or_default());
        }
    }
}
