//! Staged roll-outs: which revision of its config each subject holds, and when it moves on.
//!
//! A subject moves only to the latest revision, and only once the release of its wave is stored.

mod decision;
mod history;
mod inheritance;
mod members;
mod request;
mod states;
mod supervision;
#[cfg(test)]
mod tests;
mod waves;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use decision::{Milestone, WaveReport};
pub(crate) use history::Fallback;
pub use history::{Approval, Approved, Ending, History, ReleasedWave, Revision, SHOWN_REVISIONS};
use history::{Duty, Place};
use members::Tracked;
pub use members::{MemberFacts, MemberState, Prospect};
use nsconfig_api::Subject;
use nsconfig_object::{ConfigId, Digest, Name, Pair, Time};
pub use request::{UserRequest, Wish, spent_retries};
pub use states::States;
pub use supervision::{Assessment, Finding, Supervision, Unhealthy};
pub use waves::{divide, unreachable_waves, wave_count};

use crate::config::Config;

/// Subjects that join a roll-out are saved together, at most this often.
const JOINING_PAUSE: Duration = Duration::from_secs(1);

/// The revision that a subject holds.
#[derive(Clone, Copy)]
pub enum Held<'a> {
    Latest,
    Earlier(&'a Arc<Config>),
    /// Its wave has not come, and the config had no revision before.
    Nothing,
    /// Its wave has not come, and its revision cannot be rendered. With that, where it is still known.
    Unrenderable(Option<&'a Arc<Config>>),
}

struct EarlierRevision {
    number: u32,
    /// Of the waves that it released. None where it was completed.
    cutoffs: Option<Vec<Option<Digest>>>,
    /// None where its spec is lost.
    config: Option<Arc<Config>>,
}

/// A roll-out that is under way.
struct Rollout {
    config: Arc<Config>,
    number: u32,
    /// Those that are in use, the newest first.
    earlier: Vec<EarlierRevision>,
    /// The cutoffs of the waves whose release is stored.
    released: Vec<Option<Digest>>,
    /// The subjects that a revision in use selects.
    members: BTreeMap<Name, Tracked>,
    /// The history had its subjects' places when this began.
    had_places: bool,
    ailing: members::Ailing,
    has_unsaved_places: bool,
    places_saved_at: Time,
}

#[derive(Default)]
pub struct Rollouts {
    under_way: BTreeMap<ConfigId, Rollout>,
    /// The revision from which each config's aggregate was last rendered.
    aggregates: BTreeMap<ConfigId, Arc<Config>>,
    /// Configs whose deletions skip their grace period, until their subjects are all rendered.
    hurried: Vec<ConfigId>,
    milestones: Vec<(ConfigId, Milestone)>,
}

impl Rollout {
    fn number_held(&self, history: &History, name: &Name, subject: Option<&Subject>) -> u32 {
        let place = history.places.get(&Digest::of(name));
        let was_taken = place
            .and_then(|place| place.wave)
            .is_some_and(|wave| wave < self.released.len());
        let takes = |config: &Config, cutoffs: &[Option<Digest>]| {
            waves::wave_of(config, cutoffs, name, subject).is_some()
        };
        if was_taken || takes(&self.config, &self.released) {
            return self.number;
        }
        // A new subject gets what its wave holds.
        let of_its_wave = || {
            let reached_it = |earlier: &&EarlierRevision| {
                let config = earlier.config.as_ref().unwrap_or(&self.config);
                earlier
                    .cutoffs
                    .as_ref()
                    .is_none_or(|cutoffs| takes(config, cutoffs))
            };
            self.earlier
                .iter()
                .find(reached_it)
                .map_or(0, |earlier| earlier.number)
        };
        place.map_or_else(of_its_wave, |place| place.holds)
    }

    fn held(&self, number: u32) -> Held<'_> {
        let earlier = self.earlier.iter().find(|earlier| earlier.number == number);
        match earlier.and_then(|earlier| earlier.config.as_ref()) {
            _ if number == self.number => Held::Latest,
            _ if number == 0 => Held::Nothing,
            Some(earlier) if self.config.may_render(earlier) => Held::Earlier(earlier),
            earlier => Held::Unrenderable(earlier),
        }
    }
}

/// Reading.
impl Rollouts {
    pub fn is_under_way(&self, id: &ConfigId) -> bool {
        self.under_way.contains_key(id)
    }

    /// The earlier revisions that are in use.
    pub fn earlier(&self, id: &ConfigId) -> impl Iterator<Item = &Arc<Config>> + use<'_> {
        let earlier = self
            .under_way
            .get(id)
            .into_iter()
            .flat_map(|rollout| &rollout.earlier);
        earlier.filter_map(|earlier| earlier.config.as_ref())
    }

    /// Of one of the [earlier](Self::earlier) revisions.
    pub fn number_of(&self, revision: &Arc<Config>) -> Option<u32> {
        let mut all = self.under_way.get(&revision.id)?.earlier.iter();
        let found = all.find(|it| {
            it.config
                .as_ref()
                .is_some_and(|it| Arc::ptr_eq(it, revision))
        });
        found.map(|it| it.number)
    }

    /// `subject` is asked only while a roll-out is under way.
    pub fn held<'a>(
        &self,
        pair: &Pair,
        states: &States,
        subject: impl FnOnce() -> Option<&'a Subject>,
    ) -> Held<'_> {
        match self
            .under_way
            .get(&pair.config)
            .and_then(|rollout| Some((rollout, states.get(&pair.config)?)))
        {
            Some((rollout, history)) => {
                rollout.held(rollout.number_held(history, &pair.subject, subject()))
            }
            None => Held::Latest,
        }
    }

    pub fn members(&self, id: &ConfigId) -> impl Iterator<Item = (&Name, &Prospect)> + use<'_> {
        let members = self
            .under_way
            .get(id)
            .into_iter()
            .flat_map(|rollout| &rollout.members);
        members.map(|(name, tracked)| (name, &tracked.prospect))
    }

    pub fn prospect(&self, pair: &Pair) -> Option<&Prospect> {
        Some(
            &self
                .under_way
                .get(&pair.config)?
                .members
                .get(&pair.subject)?
                .prospect,
        )
    }

    pub fn is_member(&self, pair: &Pair) -> bool {
        self.under_way
            .get(&pair.config)
            .is_some_and(|rollout| rollout.members.contains_key(&pair.subject))
    }

    /// Whether a revision in use has selected the subject. None where that is not on record.
    pub fn was_member(&self, pair: &Pair, states: &States) -> Option<bool> {
        let places = &states.get(&pair.config)?.places;
        let had_places = self.under_way.get(&pair.config)?.had_places;
        had_places.then(|| places.contains_key(&Digest::of(&pair.subject)))
    }

    pub fn revision_of_aggregate(&self, id: &ConfigId) -> Option<&Arc<Config>> {
        self.aggregates.get(id)
    }
}

/// Changing.
impl Rollouts {
    pub(crate) fn take_milestones(&mut self) -> Vec<(ConfigId, Milestone)> {
        std::mem::take(&mut self.milestones)
    }

    /// The hurried configs. Those for which `is_rendered` holds are so for the last time.
    pub(crate) fn take_hurried(
        &mut self,
        is_rendered: impl Fn(&ConfigId) -> bool,
    ) -> Vec<ConfigId> {
        let all = self.hurried.clone();
        self.hurried.retain(|id| !is_rendered(id));
        all
    }

    pub(crate) fn note_aggregate(&mut self, revision: &Arc<Config>) {
        self.aggregates
            .insert(revision.id.clone(), revision.clone());
    }

    /// The pair has been evaluated, and keeps the revision that it was given. `prospect` is none for a
    /// subject that no revision in use selects.
    pub(crate) fn note_member(
        &mut self,
        pair: &Pair,
        subject: Option<&Subject>,
        prospect: Option<Prospect>,
        is_sweeping: bool,
        states: &mut States,
    ) {
        let (Some(rollout), Some(history)) = (
            self.under_way.get_mut(&pair.config),
            states.get(&pair.config),
        ) else {
            return;
        };
        let Some(prospect) = prospect else {
            rollout.members.remove(&pair.subject);
            return;
        };
        let holds = rollout.number_held(history, &pair.subject, subject);
        let digest = Digest::of(&pair.subject);
        let place = history.places.get(&digest).copied();
        // The release of its wave tells what a member holds, so that its move needs no write.
        let is_told = |place: Place| {
            place.holds == holds || place.wave.is_some_and(|wave| wave < rollout.released.len())
        };
        if !place.is_some_and(is_told) {
            let place = place.unwrap_or(Place {
                holds,
                wave: None,
                duty: Duty::Judged,
            });
            states.place_unsaved(&pair.config, digest, Place { holds, ..place });
            rollout.has_unsaved_places = true;
        }
        let old = rollout.members.remove(&pair.subject);
        let is_awaited = is_sweeping || pair.is_aggregate();
        rollout.members.insert(
            pair.subject.clone(),
            Tracked::after(old, holds, prospect, is_awaited),
        );
    }

    /// Follows a change of the config or of its history. Returns whether any subject may get another revision.
    pub(crate) fn follow(
        &mut self,
        id: &ConfigId,
        config: Option<&Arc<Config>>,
        states: &mut States,
        now: Time,
    ) -> bool {
        let old = self.under_way.remove(id);
        let Some(config) = config.filter(|_| states.are_honoured()) else {
            self.hurried.retain(|hurried| hurried != id);
            if config.is_none() {
                self.aggregates.remove(id);
            }
            return old.is_some();
        };
        self.take_in_spec(config, states, now);
        let Some((history, latest)) = states
            .get(id)
            .and_then(|history| Some((history, history.under_way()?)))
        else {
            return old.is_some();
        };
        let released = states.released(id);
        let old =
            old.filter(|old| old.number == latest.number && old.config.identity == config.identity);
        let compiled = |revision: &Revision| {
            let known = old
                .iter()
                .filter(|old| Arc::ptr_eq(&old.config, config))
                .flat_map(|old| &old.earlier);
            let mut known = known.filter(|known| known.number == revision.number);
            let known = known.find_map(|known| known.config.clone());
            known.or_else(|| {
                config
                    .with_staged_part_of(&states.spec_in_use(id, revision)?)
                    .map(Arc::new)
            })
        };
        let earlier =
            Vec::from_iter(
                history
                    .earlier_in_use()
                    .into_iter()
                    .map(|revision| EarlierRevision {
                        number: revision.number,
                        cutoffs: (!revision.is_completed()).then(|| revision.cutoffs()),
                        config: compiled(revision),
                    }),
            );
        let has_changed = old.as_ref().is_none_or(|old| old.released != released);
        let fresh = Rollout {
            config: config.clone(),
            number: latest.number,
            earlier,
            released,
            members: BTreeMap::new(),
            had_places: !history.places.is_empty(),
            ailing: members::Ailing::default(),
            has_unsaved_places: false,
            places_saved_at: Time::default(),
        };
        let rollout = match old {
            Some(old) => Rollout {
                config: fresh.config,
                earlier: fresh.earlier,
                released: fresh.released,
                ..old
            },
            None => fresh,
        };
        self.under_way.insert(id.clone(), rollout);
        has_changed
    }

    /// Makes the config's spec its latest revision, and completes one that needs no waves.
    fn take_in_spec(&mut self, config: &Config, states: &mut States, now: Time) {
        let id = &config.id;
        let history = states.get(id);
        let is_revert = history
            .and_then(History::last_completed)
            .is_some_and(|it| it.content == config.content);
        let under_way = history.and_then(History::under_way);
        let has_waves = !config.spec.waves().is_empty();
        let goes_on = under_way.is_some_and(|it| {
            it.identity == config.identity || (!has_waves && it.content == config.content)
        });
        let is_staged = has_waves || under_way.is_some();
        match under_way {
            // A suspended spec reaches nobody, so waves that come before it is resumed still count.
            None if config.spec.suspend && !has_waves => return,
            None if is_revert => return,
            Some(latest) if goes_on && latest.spec.is_some() => {}
            Some(_) if goes_on => {
                let spec = Some(states.add_spec(id, &config.text));
                states.change(id, |history| {
                    if let Some(latest) = history.revisions.last_mut() {
                        (latest.content, latest.spec) = (config.content, spec);
                    }
                });
            }
            _ => {
                let superseded =
                    under_way.map(|old| Milestone::Ended(old.number, Ending::Superseded));
                self.milestones
                    .extend(superseded.map(|milestone| (id.clone(), milestone)));
                let (released, spec) = (
                    states.released(id).len(),
                    Some(states.add_spec(id, &config.text)),
                );
                let revision = Revision {
                    content: config.content,
                    identity: config.identity,
                    spec,
                    ..Revision::default()
                };
                states.change(id, |history| history.begin(revision, released, now));
                if has_waves && !is_revert {
                    self.note_milestone(id, states, Milestone::Began);
                }
            }
        }
        if is_revert || !has_waves {
            let ending = if is_revert {
                Ending::Reverted
            } else {
                Ending::Unstaged
            };
            states.change(id, |history| history.complete(ending, now));
            if is_staged {
                self.note_milestone(id, states, |number| Milestone::Ended(number, ending));
            }
        }
    }

    fn note_milestone(
        &mut self,
        id: &ConfigId,
        states: &States,
        of_revision: impl FnOnce(u32) -> Milestone,
    ) {
        let latest = states.get(id).and_then(History::latest);
        self.milestones
            .extend(latest.map(|latest| (id.clone(), of_revision(latest.number))));
    }

    /// Releases the next wave without storing that, and returns its number.
    pub(crate) fn assume_released<'a>(
        &mut self,
        id: &ConfigId,
        subject: impl Fn(&Name) -> Option<&'a Subject>,
    ) -> Option<usize> {
        let rollout = self.under_way.get_mut(id)?;
        let subjects = Vec::from_iter(rollout.members.keys().map(|name| (name, subject(name))));
        let (cutoffs, _) = divide(&rollout.config, &rollout.released, &subjects);
        rollout.released.push(*cutoffs.get(rollout.released.len())?);
        Some(rollout.released.len())
    }

    /// Records an approval of the latest revision. `failed` are the subjects that halt it.
    pub(crate) fn approve(
        &mut self,
        id: &ConfigId,
        approved: Approved,
        by: &str,
        failed: &[Name],
        states: &mut States,
        now: Time,
    ) {
        let was_under_way = self.is_under_way(id);
        states.change(id, |history| {
            history.note_approval(approved, by, now);
            match approved {
                Approved::Wave(_) | Approved::Deletions => {}
                Approved::Halt => {
                    for name in failed {
                        history
                            .places
                            .entry(Digest::of(name))
                            .and_modify(|place| place.duty = Duty::Waived);
                    }
                }
                Approved::All => history.complete(Ending::Hurried, now),
            }
        });
        self.note_milestone(id, states, |number| {
            Milestone::Approved(number, approved, by.to_owned())
        });
        if approved == Approved::All {
            self.hurried.push(id.clone());
            if was_under_way {
                self.note_milestone(id, states, |number| {
                    Milestone::Ended(number, Ending::Hurried)
                });
            }
        }
    }

    /// Moves the config's roll-out on, if its members allow, and tells how it stands.
    pub(crate) fn assess<'a>(
        &mut self,
        config: &Config,
        facts: &'a [MemberFacts],
        subject: impl Fn(&Name) -> Option<&'a Subject>,
        grace: Duration,
        states: &mut States,
        now: Time,
    ) -> Option<WaveReport> {
        let id = &config.id;
        let Some(rollout) = self.under_way.get_mut(id) else {
            let subjects = Vec::from_iter(
                facts
                    .iter()
                    .map(|facts| (&facts.name, subject(&facts.name))),
            );
            return Some(decision::completed(
                config,
                states.get(id)?.latest()?.number,
                &subjects,
                facts,
            ));
        };
        let mut members = Vec::from_iter(facts.iter().map(|facts| {
            let tracked = rollout.members.get_mut(&facts.name);
            members::Member::new(facts, subject(&facts.name), tracked, rollout.number)
        }));
        let latest = states.get(id)?.latest()?;
        rollout.ailing.update(&members, latest, grace, now);
        rollout.ailing.complete(&mut members, rollout.number);
        let released = rollout.released.len();
        let (report, milestones) = states.change(id, |history| {
            if let Some(latest) = history.revisions.last_mut() {
                latest.failing = rollout.ailing.failing();
            }
            decision::decide(config, history, released, &members, now)
        });
        self.milestones.extend(
            milestones
                .into_iter()
                .map(|milestone| (id.clone(), milestone)),
        );
        if rollout.has_unsaved_places && now.since(rollout.places_saved_at) >= JOINING_PAUSE {
            (rollout.has_unsaved_places, rollout.places_saved_at) = (false, now);
            states.save(id);
        }
        Some(report)
    }
}
