//! Unknown is not unwanted: which marks are certain to be no longer backed by a render.

use super::entry::{Entry, Standing};
use super::{ConfigState, Listing, Mode, Model};
use crate::outline::retains;
use crate::{ConfigId, Leaver, Mark, ObjectKey, Observed, Pair, Role};

/// In a pattern, any subject's name.

#[derive(Clone)]
pub enum Barrier {
    /// It lifts by itself.
    Evaluating,
    /// It stays until someone mends what the text names.
    Unknown(String),
}

#[derive(Default)]
pub struct Departures {
    pub leavers: Vec<Leaver>,
    /// Pairs that do not render the object, whose release must wait for others.
    pub barred: Vec<(Pair, Barrier)>,
}

impl Model {
    /// The only source of [`Leaver`]s.
    pub(super) fn departures(&self, key: &ObjectKey, entry: &Entry) -> Departures {
        let mut departures = Departures::default();
        for mark in entry
            .stray_marks()
            .filter(|mark| self.has_left(key, &mark.pair))
        {
            let pair = mark.pair.clone();
            let barriers = self
                .configs
                .iter()
                .filter_map(|(id, state)| self.barrier(id, state, key, mark));
            match barriers
                .max_by_key(|barrier| matches!(barrier, Barrier::Unknown(_)))
                .or_else(|| self.namespace_barrier(key, mark))
                .or_else(|| self.restore_barrier(key, &mark.pair))
            {
                Some(barrier) => departures.barred.push((pair, barrier)),
                None => departures.leavers.push(Leaver {
                    pair,
                    retain: self.retains(key, mark)
                        || self.guards_retained_namespace(key, &mark.pair),
                }),
            }
        }
        departures
    }

    /// Whether the pair is known in full, so that what it does not claim, it does not render.
    fn has_left(&self, key: &ObjectKey, pair: &Pair) -> bool {
        let may_be_mistyped = |unserved: &ObjectKey| {
            unserved.kind.name() == key.kind.name() || unserved.name == key.name
        };
        self.is_in_scope(pair)
            && match self.mode(&pair.config) {
                Mode::Gone(_) => true,
                mode => {
                    mode.writable()
                        .is_some_and(|config| *self.subjects.listing(config) == Listing::Complete)
                        && !self.is_unevaluated(pair)
                        && self.trouble(pair).is_none_or(|trouble| {
                            !trouble.is_incomplete && !trouble.unserved.iter().any(may_be_mistyped)
                        })
                }
            }
    }

    /// Why the config `id` might yet render the object that `mark` is to leave.
    fn barrier(
        &self,
        id: &ConfigId,
        state: &ConfigState,
        key: &ObjectKey,
        mark: &Mark,
    ) -> Option<Barrier> {
        let is_own = *id == mark.pair.config;
        let (outline, listing) = match &state.mode {
            Mode::Active(config) => (&config.outline, Some(self.subjects.listing(config))),
            Mode::Unrendered(outline) => (outline, None),
            _ => return None,
        };
        if !is_own && !outline.may_render_kind(&key.kind) {
            return None;
        }
        if matches!(listing, None | Some(Listing::Failed(_))) {
            return (outline.renders(None, key, None) != crate::Answer::No).then(|| {
                Barrier::Unknown(format!(
                    "{id} may render it too, and cannot be rendered now"
                ))
            });
        }
        let is_rendered_for = |subject: &str| {
            let claim = self.entries.get(key).and_then(|entry| {
                entry.claim(&Pair {
                    config: id.clone(),
                    subject: subject.into(),
                })
            });
            claim.is_some_and(|claim| claim.terms.standing == Standing::Rendered)
        };
        let is_unknown = |subject: &str| {
            state
                .troubles
                .get(subject)
                .filter(|_| !is_rendered_for(subject))
                .is_some_and(|trouble| {
                    let is_unserved = trouble.unserved.iter().any(|unserved| {
                        unserved.kind.name() == key.kind.name() && unserved.name == key.name
                    });
                    !trouble.is_waiting
                        && (is_unserved
                            || (trouble.is_incomplete
                                && outline.renders(None, key, Some(subject)) != crate::Answer::No))
                })
        };
        let nearest = [mark.pair.subject.as_str(), key.namespace.as_str()]
            .into_iter()
            .find(|subject| is_unknown(subject));
        // Any subject may render an object that was shared, or whose name owes nothing to the one that leaves.
        let is_common = if is_own {
            mark.shared
        } else {
            !key.namespace.contains(mark.pair.subject.as_str())
                && outline.subjects_for(key) == crate::Candidates::Any
        };
        let any = || {
            state.troubles.iter().find(|(subject, trouble)| {
                if is_own {
                    trouble.is_incomplete && !trouble.is_waiting
                } else {
                    is_unknown(subject)
                }
            })
        };
        match nearest.or_else(|| {
            is_common
                .then(any)
                .flatten()
                .map(|(subject, _)| subject.as_str())
        }) {
            Some(subject) => Some(Barrier::Unknown(format!(
                "{id} may render it for {subject}, where it fails"
            ))),
            None => (state.is_evaluating() || listing == Some(&Listing::Pending))
                .then_some(Barrier::Evaluating),
        }
    }

    /// Deleting a namespace would take along what is still rendered as it, or for this pair in it.
    fn namespace_barrier(&self, key: &ObjectKey, mark: &Mark) -> Option<Barrier> {
        if !key.kind.is_namespace() || mark.role != Role::Owner || self.retains(key, mark) {
            return None;
        }
        let twin = ObjectKey::of_namespace(&key.name).into_iter().find(|twin| {
            twin != key
                && self
                    .entries
                    .get(twin)
                    .is_some_and(|entry| !entry.claims.is_empty())
        });
        let inside = || {
            self.entries_within(&key.name).find(|(_, entry)| {
                entry
                    .claim(&mark.pair)
                    .is_some_and(|claim| !claim.is_forfeited)
            })
        };
        let wanted = twin.or_else(|| inside().map(|(key, _)| key.clone()))?;
        Some(Barrier::Unknown(format!("{wanted} is still rendered")))
    }

    /// A companion with a new UID was restored, so its missing subject is likely to follow.
    fn restore_barrier(&self, key: &ObjectKey, pair: &Pair) -> Option<Barrier> {
        let is_missing = self.mode(&pair.config).writable().is_some()
            && self.subject(pair.config.kind(), &pair.subject).is_none();
        let home = key.home().filter(|_| is_missing)?;
        let is_restored = |observed: &Observed| {
            let mut marks = observed
                .marks()
                .filter(|mark| mark.role == Role::Owner && mark.pair.subject == pair.subject);
            marks.any(|mark| {
                mark.details()
                    .tenancy
                    .as_ref()
                    .is_some_and(|tenancy| tenancy.uid.is_some_and(|uid| uid != observed.uid))
            })
        };
        let was_restored = self
            .namespace_entries(home)
            .any(|entry| entry.observed.as_ref().is_some_and(is_restored));
        was_restored.then(|| {
            Barrier::Unknown(format!(
                "Namespace {home} was restored, and {} is not yet",
                pair.subject
            ))
        })
    }

    fn retains(&self, key: &ObjectKey, mark: &Mark) -> bool {
        let kinds = &self.settings.retain_kinds;
        let outline = self.mode(&mark.pair.config).outline();
        retains(mark.deletion_policy, key, kinds)
            || self.is_undeletable(key, &mark.pair)
            || outline.is_some_and(|outline| outline.retains(key, &mark.pair.subject, kinds))
    }

    pub(super) fn is_protected(&self, key: &ObjectKey) -> bool {
        key.kind.is_namespace() && key.name == self.settings.own_namespace
    }

    pub(super) fn is_undeletable(&self, key: &ObjectKey, pair: &Pair) -> bool {
        self.is_protected(key) || key.is_undeletable_for(pair)
    }

    /// The marks, of this config or subject, by which a guard's namespace would be retained, each with whether that is due.
    pub(super) fn retaining_marks(&self, key: &ObjectKey, pair: &Pair) -> Vec<bool> {
        let homes = key
            .kind
            .is_guard()
            .then(|| ObjectKey::of_namespace(&key.namespace))
            .into_iter()
            .flatten();
        let entries = homes.filter_map(|home| self.entries.get_key_value(&home));
        let marks =
            entries.flat_map(|(home, entry)| entry.marks().map(move |mark| (home, entry, mark)));
        let related = marks.filter(|(_, _, mark)| {
            mark.is_makers()
                && (mark.pair.config == pair.config || mark.pair.subject == pair.subject)
        });
        let retaining = related
            .filter(|(home, _, mark)| mark.role == Role::Retained || self.retains(home, mark));
        retaining
            .map(|(_, entry, _)| {
                entry.claims.iter().all(|claim| {
                    claim.is_forfeited
                        || entry
                            .marks()
                            .all(|mark| mark.pair != claim.pair || mark.role != Role::Owner)
                })
            })
            .collect()
    }

    fn guards_retained_namespace(&self, key: &ObjectKey, pair: &Pair) -> bool {
        self.retaining_marks(key, pair).contains(&true)
    }
}
