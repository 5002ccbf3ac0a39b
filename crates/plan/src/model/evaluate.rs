//! Matching and rendering a pair, and turning the result into claims.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use nsconfig_api::{ConfigKind, Subject};
use nsconfig_matcher::Verdict;
use nsconfig_renderer::{Diagnostic, Lookup, LookupError, Query, Scopes};
use serde_json::Value;

use super::entry::{Standing, Terms};
use super::{ConfigState, Listing, Mode, Model};
use crate::{
    Config, ConfigId, DesiredObject, Kind, Name, ObjectKey, Pair, Priority, Problem, Reason,
};

const MAX_LIVE_BATCH: usize = 100;

/// What rendering needs from the cluster. Whoever gives an answer that may change must
/// [reconsider](Model::reconsider) the pair when it does.
pub trait Environment: Scopes {
    /// The pair is about to be rendered, and no longer depends on earlier answers.
    fn forget(&self, pair: &Pair);

    fn lookup(&self, pair: &Pair, query: &Query) -> Result<Option<Arc<Value>>, LookupError>;

    /// Why a kind has no known scope, or none while that is being found out.
    fn why_unserved(&self, pair: &Pair, api_version: &str, kind: &str) -> Option<Problem>;
}

struct LookupFor<'a>(&'a dyn Environment, &'a Pair);

impl Lookup for LookupFor<'_> {
    fn lookup(&self, query: &Query) -> Result<Option<Arc<Value>>, LookupError> {
        self.0.lookup(self.1, query)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Task {
    /// The next subject of a config's sweep. Queuing every pair would take configs times subjects.
    Sweep(ConfigId),
    Pair(Pair),
}

/// A pass over all of a config's subjects, in the order of their names.
pub struct Sweep {
    done_up_to: Name,
}

/// What is wrong with a pair's render.
#[derive(Default, PartialEq)]
pub struct Trouble {
    pub problems: Vec<(Option<ObjectKey>, Problem)>,
    /// The pair may render more than it claims.
    pub is_incomplete: bool,
    pub is_waiting: bool,
    /// Any of these may be an object of ours with a mistyped `apiVersion` or `kind`.
    pub unserved: Vec<ObjectKey>,
}

impl Trouble {
    fn note(&mut self, diagnostic: &Diagnostic, reason: Reason) {
        self.is_incomplete = true;
        if diagnostic.is_pending() {
            self.is_waiting = true;
            return;
        }
        let reason = if diagnostic.is_lookup_failure() {
            Reason::LookupFailed
        } else {
            reason
        };
        // A missing right is told plainly, wherever it shows.
        let message = diagnostic.to_string();
        let reason = if reason == Reason::LookupFailed && message.contains("Forbidden") {
            Reason::Forbidden
        } else {
            reason
        };
        self.problems.push((None, Problem::new(reason, message)));
    }
}

#[derive(Default)]
struct Evaluation {
    is_selected: bool,
    desired_objects: Vec<DesiredObject>,
    trouble: Trouble,
}

impl ConfigState {
    pub(super) fn is_evaluating(&self) -> bool {
        self.sweep.is_some() || self.unevaluated > 0
    }
}

impl Model {
    /// Queues a pair to be matched and rendered again.
    pub fn reconsider(&mut self, pair: Pair, priority: Priority) {
        self.renders.remove(&pair);
        let config = pair.config.clone();
        if self.renderable(&config).is_some()
            && self.evaluations.push(&config, Task::Pair(pair), priority)
        {
            self.state(&config).unevaluated += 1;
        }
    }

    /// Queues the pairs that depend on an answer that has come or changed. Many at once are a roll-out.
    pub fn reconsider_all(&mut self, pairs: Vec<Pair>) {
        let are_few = pairs.len() <= MAX_LIVE_BATCH;
        for pair in pairs {
            let is_live = are_few
                && self
                    .configs
                    .get(&pair.config)
                    .is_some_and(|state| state.sweep.is_none());
            self.reconsider(
                pair,
                if is_live {
                    Priority::Live
                } else {
                    Priority::Rollout
                },
            );
        }
    }

    pub fn sweep_all(&mut self, priority: Priority) {
        self.renders.clear();
        self.configs
            .keys()
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .for_each(|id| self.sweep(id, priority));
    }

    pub(super) fn sweep(&mut self, id: &ConfigId, priority: Priority) {
        let Some(config) = self.renderable(id) else {
            return;
        };
        let state = &self.configs[id];
        let known = state
            .claimed
            .keys()
            .chain(state.troubles.keys())
            .filter(|name| self.subject(id.kind(), name).is_none());
        let unlisted: Vec<Name> = known
            .cloned()
            .chain(config.bundle_namespace().map(Name::new))
            .collect();
        for subject in unlisted {
            self.reconsider(
                Pair {
                    config: id.clone(),
                    subject,
                },
                priority,
            );
        }
        self.state(id).sweep = Some(Sweep {
            done_up_to: Name::default(),
        });
        self.evaluations.push(id, Task::Sweep(id.clone()), priority);
    }

    /// The config, where it is active and its subjects are known.
    pub(super) fn renderable(&self, id: &ConfigId) -> Option<Arc<Config>> {
        match self.mode(id) {
            Mode::Active(config) if *self.subjects.listing(config) == Listing::Complete => {
                Some(config.clone())
            }
            _ => None,
        }
    }

    pub fn has_evaluations(&self, only_live: bool) -> bool {
        if only_live {
            self.evaluations.depth(Priority::Live) > 0
        } else {
            !self.evaluations.is_empty()
        }
    }

    pub(super) fn is_unevaluated(&self, pair: &Pair) -> bool {
        let sweep = self
            .configs
            .get(&pair.config)
            .and_then(|state| state.sweep.as_ref());
        sweep.is_some_and(|sweep| pair.subject > sweep.done_up_to)
            || self.evaluations.contains(&Task::Pair(pair.clone()))
    }

    /// Evaluates one pair, and returns whether that went well. None where the queue is empty.
    pub fn evaluate_next(&mut self, environment: &dyn Environment) -> Option<bool> {
        let (pair, priority) = loop {
            let (task, priority) = self.evaluations.pop()?;
            self.needs_review = true;
            match task {
                Task::Pair(pair) => {
                    self.state(&pair.config).unevaluated -= 1;
                    break (pair, priority);
                }
                Task::Sweep(id) => {
                    let sweep = self.state(&id).sweep.take();
                    let Some(subject) = sweep
                        .and_then(|sweep| self.subjects.after(id.kind(), &sweep.done_up_to))
                        .cloned()
                    else {
                        continue;
                    };
                    self.state(&id).sweep = Some(Sweep {
                        done_up_to: subject.clone(),
                    });
                    self.evaluations
                        .push(&id, Task::Sweep(id.clone()), priority);
                    break (
                        Pair {
                            config: id,
                            subject,
                        },
                        priority,
                    );
                }
            }
        };
        let start = Instant::now();
        self.evaluate(&pair, priority, environment);
        self.evaluations.charge(
            &pair.config,
            priority,
            1 + start.elapsed().as_micros() as u64,
        );
        Some(
            self.trouble(&pair)
                .is_none_or(|trouble| trouble.problems.is_empty()),
        )
    }

    pub(super) fn trouble(&self, pair: &Pair) -> Option<&Trouble> {
        self.configs.get(&pair.config)?.troubles.get(&pair.subject)
    }

    /// What the pair renders now. Its claims are brought up to date on the way.
    pub(super) fn evaluate(
        &mut self,
        pair: &Pair,
        priority: Priority,
        environment: &dyn Environment,
    ) -> Arc<[DesiredObject]> {
        let Some(config) = self.renderable(&pair.config) else {
            return Arc::default();
        };
        environment.forget(pair);
        let is_in_scope = self.is_in_scope(pair);
        let Evaluation {
            is_selected,
            desired_objects,
            trouble,
        } = if is_in_scope {
            self.render_or_report(&config, pair, environment)
        } else {
            Evaluation::default()
        };
        let may_hide_namespace = (trouble.is_incomplete
            && config.outline.may_render_kind(&Kind::namespace()))
            || trouble.unserved.iter().any(|key| key.kind.is_namespace());
        let namespaces: BTreeMap<&Name, &DesiredObject> = desired_objects
            .iter()
            .filter(|desired| desired.key.kind.is_namespace())
            .map(|desired| (&desired.key.name, desired))
            .collect();
        let mut keys = Vec::with_capacity(desired_objects.len());
        for desired in &desired_objects {
            if self.api_version_of(&desired.key.kind) != Some(&desired.api_version) {
                self.versions
                    .insert(desired.key.kind.clone(), Name::new(&desired.api_version));
            }
            let home = desired.key.home().and_then(|name| namespaces.get(name));
            let is_doubtful = may_hide_namespace
                && home.is_none()
                && desired.key.home().is_some_and(|name| *name != pair.subject);
            let terms = Terms {
                likeness: likeness(&config, desired),
                entitlement: home.unwrap_or(&desired).entitlement,
                renders_home: home.is_some(),
                standing: if is_doubtful {
                    Standing::Doubtful
                } else {
                    Standing::Rendered
                },
            };
            let key = self.interned(&desired.key);
            self.stake_claim(&key, pair, terms, priority);
            keys.push(key);
        }
        let earlier = self
            .state(&pair.config)
            .claimed
            .remove(&pair.subject)
            .unwrap_or_default();
        let rendered: HashSet<&ObjectKey> = desired_objects
            .iter()
            .map(|desired| &desired.key)
            .filter(|_| !earlier.is_empty())
            .collect();
        for key in earlier.into_iter().filter(|key| !rendered.contains(key)) {
            let entry = self.entries.get(&key);
            // A subject that left the scope has no mark of its own on an object that it shares.
            let keeps = trouble.is_incomplete
                || (!is_in_scope && entry.is_some_and(|entry| entry.claims.len() > 1));
            match entry.and_then(|entry| entry.claim(pair)).filter(|_| keeps) {
                Some(claim) => {
                    self.stake_claim(
                        &key,
                        pair,
                        Terms {
                            standing: Standing::Kept,
                            ..claim.terms
                        },
                        priority,
                    );
                    keys.push(key);
                }
                None => self.withdraw_claim(&key, pair, priority),
            }
        }
        let state = self.state(&pair.config);
        if is_selected || !keys.is_empty() {
            state.claimed.insert(pair.subject.clone(), keys.into());
        }
        state.unevaluated += usize::from(trouble.is_waiting);
        state.unevaluated -= usize::from(
            state
                .troubles
                .remove(&pair.subject)
                .is_some_and(|old| old.is_waiting),
        );
        if trouble != Trouble::default() {
            state.troubles.insert(pair.subject.clone(), trouble);
        }
        let desired_objects: Arc<[DesiredObject]> = desired_objects.into();
        if is_selected {
            self.renders.insert(pair, desired_objects.clone());
        }
        desired_objects
    }

    /// A fault in a template engine is this pair's failure, and no other's.
    fn render_or_report(
        &self,
        config: &Config,
        pair: &Pair,
        environment: &dyn Environment,
    ) -> Evaluation {
        catch_unwind(AssertUnwindSafe(|| self.render(config, pair, environment))).unwrap_or_else(
            |_| {
                let problems = vec![(
                    None,
                    Problem::new(
                        Reason::RenderFailed,
                        "the template engine failed; this is a fault in nsconfig",
                    ),
                )];
                Evaluation {
                    trouble: Trouble {
                        problems,
                        is_incomplete: true,
                        ..Trouble::default()
                    },
                    ..Evaluation::default()
                }
            },
        )
    }

    fn render(&self, config: &Config, pair: &Pair, environment: &dyn Environment) -> Evaluation {
        let mut evaluation = Evaluation::default();
        let lookup = LookupFor(environment, pair);
        let known = self.subjects.get(pair.config.kind(), &pair.subject);
        let absent;
        let subject = match (config.bundle_namespace(), known) {
            (Some(bundle), _) if bundle != pair.subject => return evaluation,
            (Some(_), Some(known)) => &known.subject,
            (Some(bundle), None) => {
                absent = Subject::absent_namespace(bundle);
                if !self.settings.scope.contains(bundle, Some(&absent)) {
                    return evaluation;
                }
                &absent
            }
            (None, Some(known)) if !known.lineage.contains(&pair.config) => {
                let identities = if config.needs_identities() {
                    self.subjects.identities_of(&known.subject)
                } else {
                    Vec::new()
                };
                match config.matcher.decide(
                    &known.subject,
                    &identities,
                    self.settings.allow_system_namespaces,
                    &lookup,
                ) {
                    Verdict::Match => &known.subject,
                    Verdict::NoMatch(_) => return evaluation,
                    Verdict::Undecided(diagnostic) => {
                        evaluation.trouble.note(&diagnostic, Reason::MatchFailed);
                        return evaluation;
                    }
                }
            }
            (None, _) => return evaluation,
        };
        evaluation.is_selected = true;
        let trouble = &mut evaluation.trouble;
        let rendering = config.renderer.render(subject, &lookup, environment);
        rendering
            .errors
            .iter()
            .for_each(|(_, diagnostic)| trouble.note(diagnostic, Reason::RenderFailed));
        for unplaced in rendering.unplaced {
            let key = ObjectKey::of(&unplaced.object);
            let problem = environment.why_unserved(
                pair,
                unplaced.object["apiVersion"].as_str().unwrap_or_default(),
                key.kind.name(),
            );
            trouble.is_waiting |= problem.is_none();
            trouble.is_incomplete |= problem
                .as_ref()
                .is_none_or(|problem| problem.reason != Reason::KindNotServed);
            trouble
                .problems
                .extend(problem.map(|problem| (Some(key.clone()), problem)));
            trouble.unserved.push(key);
        }
        let mut positions: BTreeMap<ObjectKey, usize> = BTreeMap::new();
        for rendered in rendering.objects {
            let mut desired = DesiredObject::new(config, pair, rendered);
            let key = desired.key.clone();
            if is_selectable(&key.kind) && !key.is_subject_of(pair) {
                desired.subject_uid = subject.uid.to_string();
                desired.lineage = known
                    .iter()
                    .flat_map(|known| &known.lineage)
                    .chain([&pair.config])
                    .cloned()
                    .collect::<BTreeSet<_>>();
            }
            match positions.get(&key) {
                Some(&position) => {
                    let twice = |path: String| {
                        Problem::new(
                            Reason::Conflict,
                            format!(
                                "the config renders this object twice, with two values for {path}"
                            ),
                        )
                    };
                    trouble.problems.extend(
                        evaluation.desired_objects[position]
                            .absorb(desired)
                            .err()
                            .map(|path| (Some(key), twice(path))),
                    );
                }
                None => {
                    positions.insert(key, evaluation.desired_objects.len());
                    evaluation.desired_objects.push(desired);
                }
            }
        }
        evaluation
            .desired_objects
            .sort_by_key(|desired| desired.key.kind.rank());
        evaluation
    }
}

fn is_selectable(kind: &Kind) -> bool {
    kind.is_namespace()
        || (kind.group() == "user.openshift.io"
            && [ConfigKind::Group, ConfigKind::User]
                .map(Kind::of_subjects)
                .contains(kind))
}

/// Covers all that the planner reads of a desired object, so that a change to any of it reaches the object.
fn likeness(config: &Config, desired: &DesiredObject) -> u64 {
    let is_personal = desired.key.is_subject_of(&desired.pair)
        || (desired.key.kind.is_namespace() && desired.makes_companion());
    let policies = (
        desired.deletion_policy,
        desired.exact,
        desired.recreate,
        desired.entitlement,
        desired.bare_target,
        desired.may_create,
        &desired.excluded,
    );
    let origin = (
        &desired.lineage,
        is_personal.then_some(&desired.pair.subject),
        config.spec.owner_references.then_some(&config.uid),
    );
    BuildHasherDefault::<DefaultHasher>::default().hash_one((desired.digest, policies, origin))
}
