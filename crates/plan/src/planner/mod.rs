//! The ownership table: given a goal and the live object, the one step that comes next.
//!
//! Every step is conditional on the version that it was planned from, and leaves the object in a
//! state from which planning can start again, so a crash or a race between steps loses nothing.

mod contribute;
mod edit;
mod foresee;
mod named_lists;
mod originals;
mod release;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

pub use foresee::{PLANNED_UID, patch_between};

use crate::desired_object::dispute;
use crate::fieldset::Coverage;
use crate::{
    ConfigId, DesiredObject, Digest, Metadata, ObjectKey, Observed, Pair, Problem, Reason, Role,
};

/// All that is wanted of one object.
#[derive(Clone, Debug)]
pub struct Goal {
    pub key: ObjectKey,
    /// Oldest config first, then by subject name.
    pub desired_objects: Vec<DesiredObject>,
    pub leavers: Vec<Leaver>,
    /// Marks that stay, but whose fields a desired object may take. Any other mark holds its fields.
    pub(crate) yielding: Vec<Pair>,
    /// Marks of configs that are not ours. Their own operator may remove them.
    pub(crate) unmanaged: Vec<Pair>,
    pub(crate) remembered: Option<Observed>,
    /// What is remembered is not enough to act on.
    pub must_read: bool,
    /// Someone who cannot write now still renders the object.
    pub(crate) kept_alive: bool,
    /// It is the operator's own namespace.
    pub(crate) protected: bool,
    /// False while a deletion would need approval.
    pub may_delete: bool,
    /// Each config's key for signing what it overwrites on RBAC objects.
    pub signing_keys: BTreeMap<ConfigId, String>,
    pub(crate) superseded: Arc<AtomicBool>,
}

/// A pair that is known for certain to no longer render the object. Only the model makes these.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Leaver {
    pub(crate) pair: Pair,
    pub(crate) retain: bool,
}

impl Leaver {
    pub fn pair(&self) -> &Pair {
        &self.pair
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Create,
    Update,
    /// Undoes what someone else did.
    Repair,
    /// Changes only marks and field managers.
    Bookkeeping,
    Withdraw,
    Retain,
    Delete,
    Recreate,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// A forced server-side apply.
    Apply(Value),
    /// A JSON merge patch.
    Patch(Value),
    Delete {
        uid: String,
        resource_version: String,
    },
}

#[derive(Clone, Debug)]
pub struct Step {
    /// On whose behalf, and with whose rights.
    pub pair: Pair,
    pub manager: String,
    pub action: Action,
    pub purpose: Purpose,
    /// The pairs whose marks it removes or rewrites.
    pub(crate) forgets: Vec<Pair>,
}

/// A live object, read.
struct Live<'a> {
    object: &'a Value,
    metadata: Metadata,
    observed: Observed,
}

pub struct Planner {
    goal: Goal,
    /// Applying again cannot help where the server does not record a field as we expect.
    applied: Vec<Pair>,
    failed: Vec<(Pair, Problem)>,
    refused: Vec<(Pair, Problem)>,
    awaits_approval: Option<Pair>,
}

impl Planner {
    pub fn new(goal: Goal) -> Self {
        Self {
            goal,
            applied: Vec::new(),
            failed: Vec::new(),
            refused: Vec::new(),
            awaits_approval: None,
        }
    }

    pub fn goal(&self) -> &Goal {
        &self.goal
    }

    /// A step that is safe without reading the object: the server refuses it if the guess is wrong.
    pub fn shortcut(&self) -> Option<Step> {
        let [desired] = self.goal.desired_objects.as_slice() else {
            return None;
        };
        if self.goal.must_read || !self.goal.leavers.is_empty() {
            return None;
        }
        match &self.goal.remembered {
            None => desired.may_create.then(|| self.goal.create(desired)),
            Some(observed) => self.goal.update_unread(desired, observed),
        }
    }

    /// Whether the metadata in the reply to a shortcut shows that no step is left.
    pub fn is_settled_by(&mut self, metadata: &Metadata) -> bool {
        self.goal.remembered = Some(Observed::read(
            &self.goal.key,
            metadata,
            Digest::default(),
            [].iter(),
        ));
        self.goal.is_met()
    }

    /// The next step, or none where all that can be done is done.
    pub fn next(&mut self, live: Option<&Value>) -> Option<Step> {
        self.refused.clear();
        let Some(object) = live else {
            let creator = self
                .goal
                .desired_objects
                .iter()
                .find(|desired| desired.may_create && !self.has_failed(&desired.pair));
            let step = creator.map(|desired| self.goal.create(desired));
            self.goal.remembered = None;
            return step;
        };
        let metadata = Metadata::of(object);
        let remembered = self.goal.remembered.take();
        let remembered_uid = remembered
            .as_ref()
            .map_or(Digest::default(), |observed| observed.uid);
        let marks = remembered
            .iter()
            .flat_map(Observed::marks)
            .filter(|mark| !self.goal.unmanaged.contains(&mark.pair));
        let live = Live {
            object,
            observed: Observed::read(&self.goal.key, &metadata, remembered_uid, marks),
            metadata,
        };
        let step = self.step_for(&live);
        self.goal.remembered = Some(live.observed);
        step
    }

    fn step_for(&mut self, live: &Live) -> Option<Step> {
        if live.observed.terminating {
            let problem = Problem::new(
                Reason::Terminating,
                "the object is being deleted, and is made again once it has gone",
            );
            self.refused = self
                .goal
                .desired_objects
                .iter()
                .map(|desired| (desired.pair.clone(), problem.clone()))
                .collect();
            return None;
        }
        let (winners, refused) = self.goal.winners(live);
        self.refused = refused;
        let working = || {
            winners
                .iter()
                .filter(|(desired, _)| !self.has_failed(&desired.pair))
        };
        let contribution = working().find_map(|(desired, role)| {
            self.goal
                .contribute(desired, *role, live, self.applied.contains(&desired.pair))
        });
        let step = contribution.or_else(|| {
            working()
                .find_map(|(desired, role)| self.goal.remove_foreign_fields(desired, *role, live))
        });
        if step.is_some() {
            return step;
        }
        let is_wanted = self.goal.kept_alive
            || winners
                .iter()
                .any(|(desired, _)| !desired.key.is_subject_of(&desired.pair));
        let mut leavers = self
            .goal
            .leavers
            .iter()
            .filter(|leaver| !self.has_failed(&leaver.pair));
        let step = leavers.find_map(|leaver| self.goal.release(leaver, live, is_wanted))?;
        self.approved(step)
    }

    fn approved(&mut self, step: Step) -> Option<Step> {
        if matches!(step.action, Action::Delete { .. }) && !self.goal.may_delete {
            self.awaits_approval = Some(step.pair);
            return None;
        }
        Some(step)
    }

    /// After the server refused to change an immutable field: the deletion that makes way, where
    /// the policies allow it, and the object that is to follow.
    pub fn recreation(&mut self, pair: &Pair, live: &Value) -> Option<(Step, Value)> {
        let desired = self
            .goal
            .desired_objects
            .iter()
            .find(|desired| desired.pair == *pair)?;
        let observed = self.goal.remembered.as_ref()?;
        let is_sole_owner = observed
            .marks()
            .all(|mark| mark.role == Role::Owner && mark.pair == *pair)
            && observed.mark(pair).is_some();
        let is_alike_for_all = observed.marks().all(|mark| {
            mark.role == Role::Owner
                && self
                    .goal
                    .desired_objects
                    .iter()
                    .any(|other| other.pair == mark.pair && other.digest == desired.digest)
        });
        if !desired.recreate
            || !(is_sole_owner || (is_alike_for_all && observed.mark(pair).is_some()))
        {
            return None;
        }
        let successor = desired.with_identity(
            desired
                .initial
                .clone()
                .unwrap_or_else(|| desired.body.clone()),
        );
        let step = self
            .goal
            .deletion(pair, &Metadata::of(live), Purpose::Recreate)?;
        Some((self.approved(step)?, successor))
    }

    pub fn succeeded(&mut self, step: &Step) {
        if matches!(step.action, Action::Apply(_)) {
            self.applied.push(step.pair.clone());
        }
        if let Some(observed) = &mut self.goal.remembered {
            observed.holdings = observed
                .holdings
                .iter()
                .filter(|holding| !step.forgets.contains(&holding.mark.pair))
                .cloned()
                .collect();
        }
    }

    /// The object was read anew, so someone else may have undone what was applied.
    pub fn distrust_applies(&mut self) {
        self.applied.clear();
    }

    /// Gives up on one pair. The others go on.
    pub fn fail(&mut self, pair: &Pair, problem: Problem) {
        self.failed.push((pair.clone(), problem));
    }

    fn has_failed(&self, pair: &Pair) -> bool {
        self.failed.iter().any(|(failed, _)| failed == pair)
    }

    /// The object as last read, with any stripped marks remembered.
    pub fn observed(&self) -> Option<&Observed> {
        self.goal.remembered.as_ref()
    }

    pub fn problems(&self) -> Vec<(Pair, Problem)> {
        self.failed.iter().chain(&self.refused).cloned().collect()
    }

    /// The pair for which a deletion is due, but was not allowed.
    pub fn awaits_approval(&self) -> Option<&Pair> {
        self.awaits_approval.as_ref()
    }
}

type Winners<'a> = Vec<(&'a DesiredObject, Role)>;

impl Goal {
    /// Whether what is remembered proves that there is nothing to do.
    pub fn is_met(&self) -> bool {
        if !self.leavers.is_empty() || self.must_read {
            return false;
        }
        let Some(observed) = &self.remembered else {
            return self.desired_objects.is_empty();
        };
        !observed.terminating
            && self.desired_objects.iter().all(|desired| {
                let Some(holding) = observed.holding(&desired.pair) else {
                    return self.role_of(desired, observed, None) == Ok(None);
                };
                let role = holding.mark.role;
                holding.intact
                    && desired.named.is_empty()
                    && self.role_of(desired, observed, None) == Ok(Some(role))
                    && self.mark_for(desired, role, Some(observed), None) == holding.mark
                    && holding
                        .fields
                        .covers(&desired.body, self.key.kind.is_built_in())
                        == Coverage::Whole
                    && self.foreign_fields(desired, role, observed).is_none()
            })
    }

    /// Whether what is wanted has changed since this goal was set. Nothing may be removed for it then.
    pub fn is_superseded(&self) -> bool {
        self.superseded.load(Ordering::Relaxed)
    }

    /// The object as it was last seen.
    pub fn remembered(&self) -> Option<&Observed> {
        self.remembered.as_ref()
    }

    /// The configs that a step could be taken for.
    pub fn configs(&self) -> impl Iterator<Item = &ConfigId> {
        self.pairs().map(|pair| &pair.config)
    }

    pub fn pairs(&self) -> impl Iterator<Item = &Pair> {
        self.desired_objects
            .iter()
            .map(|desired| &desired.pair)
            .chain(self.leavers.iter().map(|leaver| &leaver.pair))
    }

    fn leaver(&self, pair: &Pair) -> Option<&Leaver> {
        self.leavers.iter().find(|leaver| leaver.pair == *pair)
    }

    /// The desired objects that may be applied, each in its role, and why the others may not.
    fn winners(&self, live: &Live) -> (Winners<'_>, Vec<(Pair, Problem)>) {
        let mut desired_objects: Vec<&DesiredObject> = self.desired_objects.iter().collect();
        desired_objects.sort_by_key(|desired| {
            match live
                .observed
                .mark(&desired.pair)
                .filter(|mark| mark.role != Role::Retained)
            {
                Some(mark) if mark.digest == desired.digest => 0,
                Some(_) => 1,
                None => 2,
            }
        });
        let (mut winners, mut refused) = (Winners::new(), Vec::new());
        for desired in desired_objects {
            let rival = winners.iter().find_map(|(winner, _)| {
                Some((&winner.pair, dispute(&desired.body, &winner.body)?))
            });
            match (
                self.role_of(desired, &live.observed, Some(&live.metadata)),
                rival.or_else(|| self.absent_holder(desired, live)),
            ) {
                (Err(problem), _) => refused.push((desired.pair.clone(), problem)),
                (Ok(None), _) => {}
                (Ok(Some(_)), Some((holder, path))) => {
                    refused.push((
                        desired.pair.clone(),
                        Problem::new(
                            Reason::Conflict,
                            format!("{path} is held by {holder}, with another value"),
                        ),
                    ));
                }
                (Ok(Some(role)), None) => winners.push((desired, role)),
            }
        }
        (winners, refused)
    }

    /// A holder that has no render to compare with, being suspended, failing or someone else's, keeps its fields.
    fn absent_holder<'a>(
        &self,
        desired: &DesiredObject,
        live: &'a Live,
    ) -> Option<(&'a Pair, String)> {
        if live
            .observed
            .mark(&desired.pair)
            .is_some_and(|mark| mark.digest == desired.digest)
        {
            return None;
        }
        let mut holdings = live.observed.holdings.iter().filter(|holding| {
            let pair = &holding.mark.pair;
            holding.mark.role != Role::Retained
                && holding.mark.digest != desired.digest
                && !self.yielding.contains(pair)
                && !self.pairs().any(|known| known == pair)
        });
        holdings.find_map(|holding| {
            let mut leaves = holding.fields.leaves(&desired.body).into_iter();
            let is_held = |path: &[crate::Name]| {
                holding
                    .fields
                    .at(path)
                    .is_some_and(crate::fieldset::FieldSet::is_empty)
            };
            let (path, _) = leaves.find(|(path, wanted)| {
                is_held(path) && crate::fieldset::value_at(live.object, path) != Some(wanted)
            })?;
            Some((&holding.mark.pair, crate::fieldset::describe(&path)))
        })
    }
}

#[cfg(test)]
mod tests;
