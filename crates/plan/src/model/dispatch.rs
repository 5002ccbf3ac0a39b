//! An object's turn: setting its goal, and taking in what came of it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use nsconfig_api::ConfigKind;

use super::entry::{Claim, Entry, Release, Standing};
use super::objects::ReadMetadata;
use super::{Environment, Mode, Model};
use crate::namespace::{Access, Visitor};
use crate::outline::retains;
use crate::{
    ConfigId, DesiredObject, Goal, Kind, Leaver, ObjectKey, Observed, Pair, Priority, Problem,
    Reason, Role,
};

/// Each has an annotation and a field manager on the object, whose size the server limits.
const MAX_CONTRIBUTORS: usize = 64;

/// An object whose goal is being worked on.
pub struct Flight {
    pub priority: Priority,
    pub superseded: Arc<AtomicBool>,
    /// It was touched meanwhile.
    pub again: Option<Priority>,
    /// The latest that its watch showed meanwhile. It is read after the outcome, of which it may be an echo.
    pub late: Option<Late>,
    refused: Vec<(Pair, Problem)>,
    /// Pairs that render the same as one that has a desired object, and share its fate.
    followers: Vec<(Pair, Pair)>,
}

pub enum Late {
    Present(u64, ReadMetadata),
    Lost(u64),
}

/// What a turn showed of the object.
#[derive(Default)]
pub enum Sight {
    #[default]
    Nothing,
    /// None where it does not exist.
    Certain(Option<Observed>),
    /// A request went unanswered, and this is what was known before.
    Stale(Option<Observed>),
}

#[derive(Default)]
pub struct Outcome {
    pub sight: Sight,
    pub problems: Vec<(Pair, Problem)>,
    pub asks_deletion: Option<ConfigId>,
    /// The object stays pending, and the caller will touch it again.
    pub is_unfinished: bool,
}

/// An object's claims, sorted by what becomes of them.
#[derive(Default)]
struct Admission {
    admitted: Vec<(Pair, u64)>,
    refused: Vec<(Pair, Problem)>,
    forfeited: Vec<Pair>,
    keeps_alive: bool,
    awaits_namespace: bool,
}

impl Model {
    /// The next object and how long it waited.
    pub fn next_object(&mut self, only_live: bool) -> Option<(ObjectKey, Priority, Duration)> {
        let (key, priority) = if only_live {
            self.work.pop_from(Priority::Live)
        } else {
            self.work.pop()
        }?;
        Some((key, priority, self.work.last_wait()))
    }

    pub fn has_work(&self) -> bool {
        !self.work.is_empty()
    }

    /// Starts the object's turn. Where there is a goal, [`Self::finish`] must follow.
    pub fn begin(
        &mut self,
        key: &ObjectKey,
        priority: Priority,
        environment: &dyn Environment,
    ) -> Option<Goal> {
        let start = Instant::now();
        let lane = self
            .entries
            .get(key)
            .filter(|_| !self.flights.contains_key(key))?
            .configs()
            .next()
            .cloned();
        let superseded = Arc::<AtomicBool>::default();
        let flight = Flight {
            priority,
            superseded: superseded.clone(),
            again: None,
            late: None,
            refused: Vec::new(),
            followers: Vec::new(),
        };
        self.flights.insert(key.clone(), flight);
        let goal = self
            .goal(key, priority, environment)
            .map(|goal| Goal { superseded, ..goal });
        // A request costs about as much as a millisecond of rendering.
        self.work
            .charge(&lane, priority, 1 + start.elapsed().as_millis() as u64);
        if goal.is_none() {
            let is_unfinished = self
                .entries
                .get(key)
                .is_some_and(|entry| entry.awaits_namespace);
            self.finish(
                key,
                Outcome {
                    is_unfinished,
                    ..Outcome::default()
                },
            );
        }
        goal
    }

    fn goal(
        &mut self,
        key: &ObjectKey,
        priority: Priority,
        environment: &dyn Environment,
    ) -> Option<Goal> {
        let listed = key
            .kind
            .is_namespace()
            .then(|| self.subject(ConfigKind::Namespace, &key.name))
            .flatten();
        let unmarked = listed
            .filter(|_| key.kind == Kind::namespace())
            .map(|namespace| Observed {
                terminating: namespace.terminating,
                ..Observed::unmarked(&namespace.uid)
            });
        let Admission {
            admitted,
            mut refused,
            forfeited,
            keeps_alive,
            awaits_namespace,
        } = self.admit(key, self.entries.get(key)?);
        let is_unreachable = self.namespace_problem(key).is_some();
        let (clock, is_doomed) = (
            self.clock,
            is_unreachable && self.entries.get(key)?.is_unsure,
        );
        self.update(key, |entry| {
            entry.claims.iter_mut().for_each(|claim| {
                claim.is_forfeited = forfeited.binary_search(&claim.pair).is_ok()
            });
            (entry.awaits_namespace, entry.is_pending) = (awaits_namespace, true);
            if entry.observed.is_none() && unmarked.is_some() {
                (entry.observed, entry.stamp) = (unmarked, clock);
            }
        });
        if is_doomed {
            self.record_sight(key, None, priority);
        }
        let (leaders, followers) = self.leaders(self.entries.get(key)?, admitted, &mut refused);
        let mut desired_objects = Vec::with_capacity(leaders.len());
        for pair in &leaders {
            let rendered = self
                .renders
                .get(pair)
                .unwrap_or_else(|| self.evaluate(pair, priority, environment));
            desired_objects.extend(rendered.iter().find(|desired| desired.key == *key).cloned());
        }
        let entry = self.entries.get(key)?;
        for desired in &mut desired_objects {
            desired.shared = followers.iter().any(|(_, leader)| *leader == desired.pair);
            desired.recreate &= !self.settings.retain_kinds.contains(&key.kind);
            desired.owner_uid = self.owner_uid(entry, desired);
        }
        let departures = self.departures(key, entry);
        let releases =
            !is_unreachable && (!desired_objects.is_empty() || entry.release >= Release::Started);
        let mut goal = self.bare_goal(
            key,
            entry,
            if releases {
                departures.leavers
            } else {
                Vec::new()
            },
        );
        goal.yielding
            .extend(departures.barred.into_iter().map(|(pair, _)| pair));
        goal.kept_alive = keeps_alive || desired_objects.len() < leaders.len();
        let is_unlimited = |desired: &DesiredObject| {
            self.mode(&desired.pair.config)
                .writable()
                .is_some_and(|config| config.spec.prune_limit.is_none())
        };
        goal.may_delete = entry.release == Release::Approved
            || (goal.leavers.is_empty() && desired_objects.iter().all(is_unlimited));
        let has_failed = entry
            .problems
            .iter()
            .any(|(pair, _)| leaders.contains(pair));
        // An object that is there and has no marks is in no watch.
        goal.must_read = entry.is_unsure || (has_failed && entry.observed.is_some());
        goal.desired_objects = desired_objects;
        let flight = self.flights.get_mut(key)?;
        (flight.refused, flight.followers) = (refused, followers);
        (goal.must_read || goal.pairs().next().is_some()).then_some(goal)
    }

    pub(super) fn bare_goal(&self, key: &ObjectKey, entry: &Entry, leavers: Vec<Leaver>) -> Goal {
        let pairs = |is_chosen: &dyn Fn(&crate::Mark) -> bool| {
            entry
                .marks()
                .filter(|mark| is_chosen(mark))
                .map(|mark| mark.pair.clone())
                .collect()
        };
        Goal {
            key: key.clone(),
            desired_objects: Vec::new(),
            leavers,
            yielding: pairs(&|mark| matches!(self.mode(&mark.pair.config), Mode::Orphaned)),
            unmanaged: pairs(&|mark| !self.is_managed(mark)),
            remembered: entry.observed.clone(),
            must_read: false,
            kept_alive: false,
            protected: self.is_protected(key),
            may_delete: false,
            signing_keys: BTreeMap::new(),
            superseded: Arc::default(),
        }
    }

    /// Why nothing can be written in the object's namespace.
    pub(super) fn namespace_problem(&self, key: &ObjectKey) -> Option<Problem> {
        let name = Some(&key.namespace).filter(|name| !name.is_empty())?;
        let listed = self
            .subject(ConfigKind::Namespace, name)
            .map(|namespace| namespace.terminating);
        match listed.or_else(|| {
            self.namespace_entries(name).find_map(|entry| {
                Some(
                    entry
                        .observed
                        .as_ref()
                        .filter(|_| !entry.is_unsure)?
                        .terminating,
                )
            })
        }) {
            Some(false) => None,
            Some(true) => Some(Problem::new(
                Reason::Terminating,
                format!("Namespace {name} is being deleted"),
            )),
            None => Some(Problem::new(
                Reason::NamespaceMissing,
                format!("Namespace {name} does not exist"),
            )),
        }
    }

    pub(super) fn namespace_entries(&self, name: &str) -> impl Iterator<Item = &Entry> {
        ObjectKey::of_namespace(name)
            .into_iter()
            .filter_map(|key| self.entries.get(&key))
    }

    fn admit(&self, key: &ObjectKey, entry: &Entry) -> Admission {
        let mut admission = Admission::default();
        let homes: Vec<&Entry> = key
            .home()
            .into_iter()
            .flat_map(|name| self.namespace_entries(name))
            .collect();
        let made = homes
            .iter()
            .filter_map(|home| home.observed.as_ref())
            .find(|observed| observed.marks().any(|mark| mark.is_makers()));
        let home_is_due = !key.kind.is_namespace()
            && homes
                .iter()
                .any(|home| home.is_pending && home.problems.is_empty());
        let obstacle = self.namespace_problem(key);
        for claim in &entry.claims {
            let pair = claim.pair.clone();
            let has_mark = || {
                entry
                    .marks()
                    .any(|mark| mark.pair == pair && mark.role != Role::Retained)
            };
            let is_writable = self.mode(&pair.config).writable().is_some()
                && self.renderable(&pair.config).is_some();
            if !is_writable
                || claim.terms.standing == Standing::Kept
                || (claim.terms.standing == Standing::Doubtful && !has_mark())
            {
                admission.keeps_alive = true;
                continue;
            }
            match (
                obstacle
                    .clone()
                    .map_or_else(|| self.access(key, claim, made), Access::Conflict),
                key.kind.is_namespace(),
            ) {
                (Access::Forfeited(problem), _) => {
                    admission.forfeited.push(pair.clone());
                    admission.refused.push((pair, problem));
                }
                // The planner decides on a Namespace itself, from a direct read.
                (Access::Own | Access::Guest, _) | (Access::Conflict(_), true) => {
                    admission.admitted.push((pair, claim.terms.likeness))
                }
                (Access::Conflict(_), false) if home_is_due => {
                    (admission.awaits_namespace, admission.keeps_alive) = (true, true)
                }
                (Access::Conflict(problem), false) => admission.refused.push((pair, problem)),
            }
        }
        admission
    }

    fn access(&self, key: &ObjectKey, claim: &Claim, made: Option<&Observed>) -> Access {
        let Some(home) = key.home() else {
            return Access::Guest;
        };
        let subject =
            made.and_then(|_| self.subject(claim.pair.config.kind(), &claim.pair.subject));
        let subject_uid = subject.map_or("", |subject| &subject.uid);
        Visitor {
            pair: &claim.pair,
            subject_uid,
            renders_it: claim.terms.renders_home,
            entitlement: claim.terms.entitlement,
        }
        .access(home, made)
    }

    /// The pairs that get a desired object, oldest config first, and those that render the same as one of them.
    fn leaders(
        &self,
        entry: &Entry,
        mut admitted: Vec<(Pair, u64)>,
        refused: &mut Vec<(Pair, Problem)>,
    ) -> (Vec<Pair>, Vec<(Pair, Pair)>) {
        if let [(pair, _)] = admitted.as_slice() {
            return (vec![pair.clone()], Vec::new());
        }
        let has_mark = |pair: &Pair| entry.marks().any(|mark| mark.pair == *pair);
        let age = |pair: &Pair| {
            self.mode(&pair.config)
                .writable()
                .map(|config| (config.created.is_empty(), config.created.as_str()))
        };
        admitted.sort_by_cached_key(|(pair, _)| (!has_mark(pair), age(pair)));
        let (mut leaders, mut followers, mut first) =
            (Vec::new(), Vec::new(), HashMap::<_, Pair>::new());
        for (pair, likeness) in admitted {
            let group = (pair.config.clone(), likeness);
            match first.get(&group) {
                Some(leader) if !has_mark(&pair) => followers.push((pair, leader.clone())),
                _ if leaders.len() >= MAX_CONTRIBUTORS => {
                    refused.push((
                        pair,
                        Problem::new(
                            Reason::Conflict,
                            format!(
                                "the object is already rendered in {MAX_CONTRIBUTORS} other ways"
                            ),
                        ),
                    ));
                }
                _ => {
                    first.entry(group).or_insert_with(|| pair.clone());
                    leaders.push(pair);
                }
            }
        }
        leaders.sort_by(|a, b| (age(a), a).cmp(&(age(b), b)));
        (leaders, followers)
    }

    /// Kubernetes deletes a dependent with its last owner, so only what we would delete then may be one.
    fn owner_uid(&self, entry: &Entry, desired: &DesiredObject) -> Option<String> {
        let config = self
            .mode(&desired.pair.config)
            .writable()
            .filter(|config| config.spec.owner_references)?;
        let stays = retains(
            desired.deletion_policy,
            &desired.key,
            &self.settings.retain_kinds,
        ) || self.is_undeletable(&desired.key, &desired.pair)
            || entry.configs().any(|other| *other != config.id)
            || !self.retaining_marks(&desired.key, &desired.pair).is_empty();
        (!stays).then(|| config.uid.clone())
    }

    pub fn finish(&mut self, key: &ObjectKey, outcome: Outcome) {
        let Some(flight) = self.flights.remove(key) else {
            return;
        };
        let Outcome {
            sight,
            mut problems,
            asks_deletion,
            is_unfinished,
        } = outcome;
        match sight {
            Sight::Nothing => {}
            Sight::Certain(observed) => self.record_sight(key, observed, flight.priority),
            Sight::Stale(observed) => {
                self.record_sight(key, observed, flight.priority);
                self.update(key, |entry| entry.is_unsure = true);
            }
        }
        let of_leader = |leader: &Pair| {
            problems
                .iter()
                .find(|(pair, _)| pair == leader)
                .map(|(_, problem)| problem.clone())
        };
        let shared: Vec<(Pair, Problem)> = flight
            .followers
            .into_iter()
            .filter_map(|(pair, leader)| Some((pair, of_leader(&leader)?)))
            .collect();
        problems.extend(shared.into_iter().chain(flight.refused));
        self.update(key, |entry| {
            if !is_unfinished {
                (entry.problems, entry.asks_deletion) = (problems.into(), asks_deletion);
            }
            entry.is_pending = is_unfinished;
        });
        match flight.late {
            Some(Late::Present(version, read)) => self.observe_unread(key.clone(), version, read),
            Some(Late::Lost(version)) => self.lose(key, version),
            None => {}
        }
        if let Some(priority) = flight.again {
            self.touch(key, priority);
        }
        if key.kind.is_namespace() && !is_unfinished {
            self.touch_within(&key.name, flight.priority, |entry| entry.awaits_namespace);
        }
    }
}
