//! Given a goal and the live object, the one step that comes next.
//!
//! Every step is conditional on the version that it was planned from, and leaves the object in a
//! state from which planning can start again, so a crash or a race between steps loses nothing.

mod apply;
mod client_side;
mod disputes;
mod edit;
mod foresee;
mod generated;
mod goal;
mod handover;
mod keyed_lists;
mod live;
mod marks;
mod named_lists;
mod next;
mod originals;
mod priority;
mod recreate;
mod release;
mod reset;
mod step;
#[cfg(test)]
mod tests;
mod tidy;
mod ties;
mod unread;

use std::sync::Arc;
use std::time::Duration;

pub use apply::probing_apply;
pub use foresee::{GENERATED_PLACEHOLDER, PLANNED_UID, as_applied_over, patch_between};
pub use goal::Goal;
use live::{Contribution, Live, StoredOriginals};
use next::TurnSoFar;
use nsconfig_api::Generate;
pub use recreate::{Footprint, Predecessor, Recreation};
use serde_json::Value;
pub use step::{Action, CREATE_ONLY, Purpose, Step};

use crate::desired_object::DesiredObject;
use crate::desired_object::TemplateId;
use crate::digest::Digest;
use crate::fields::encoded;
use crate::marks::{Mark, Metadata};
use crate::names::Pair;
use crate::observed::{Observed, known_marks};
use crate::policy::{may_create, may_reach};
use crate::problem::{Problem, Reason};
use crate::time::Time;

/// A creation, a corrected mark, and one to spare.
const MAX_APPLIES: usize = 3;
/// A fresh lookup normally brings the next turn before this is over.
const LOOKUP_PAUSE: Duration = Duration::from_secs(1);

/// One object's turn.
pub struct Planner {
    goal: Goal,
    progress: TurnSoFar,
    /// Of the object as last seen.
    metadata: Metadata,
    has_written: bool,

    /// Of an object that was not known: whether it was there at first sight.
    existed: Option<bool>,
    was_known: bool,
    /// The keys that had generated values when the turn began.
    was_generated: Vec<String>,
    holds_only_defaults: bool,
    cannot_clear: bool,
    waits_until: Option<Time>,
    stored: StoredOriginals,
    failed: Vec<(Pair, Problem)>,
    refused: Vec<(Pair, Problem)>,
    awaits_approval: Option<Pair>,
}

impl Planner {
    pub fn new(goal: Goal) -> Self {
        let marks = goal.remembered.iter().flat_map(Observed::marks);
        Self {
            was_known: goal.remembered.is_some(),
            was_generated: marks.flat_map(Mark::generated_keys).cloned().collect(),
            goal,
            existed: None,
            progress: TurnSoFar::default(),
            metadata: Metadata::default(),
            has_written: false,

            holds_only_defaults: false,
            cannot_clear: false,
            waits_until: None,
            stored: StoredOriginals::new(),
            failed: Vec::new(),
            refused: Vec::new(),
            awaits_approval: None,
        }
    }

    pub fn goal(&self) -> &Goal {
        &self.goal
    }

    /// Gets a value ready for each key that a template generates. Call it before any step.
    pub fn generate<E>(
        &mut self,
        mut new_value: impl FnMut(&Generate) -> Result<String, E>,
    ) -> Result<(), E> {
        for (name, recipe) in self
            .goal
            .desired_objects
            .iter()
            .flat_map(|desired| &desired.generate)
        {
            self.progress
                .generated
                .insert(name.clone(), encoded(&new_value(recipe)?));
        }
        Ok(())
    }

    /// The keys of the object that hold a value of this turn's in place of an earlier one.
    pub fn generated_anew(&self, object: &Value) -> Vec<String> {
        let generated = self.progress.generated.iter();
        let is_anew = |(name, value): &(&String, &Value)| {
            self.was_generated.contains(name) && object["data"][name] == **value
        };
        generated
            .filter(is_anew)
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// A step that is safe without reading the object.
    pub fn shortcut(&self) -> Option<Step> {
        unread::shortcut(&self.goal, &self.progress.generated)
    }

    /// The same for an object that must be made again.
    pub fn unread_recreation(&self, was_refused: bool) -> Option<Recreation> {
        recreate::plan_unread(&self.goal, was_refused)
    }

    /// The next step. None where all that can be done is done, or [`Self::missing_originals`] has some.
    pub fn next(&mut self, object: Option<&Value>) -> Option<Step> {
        self.refused.clear();
        self.existed
            .get_or_insert(object.is_some() && !self.has_written);
        self.stop_stale_renders(object);
        let Some(object) = object else {
            // An absent object holds no values to concede to.
            let remembered = self.goal.remembered.take();
            self.goal.concede(None);
            self.goal.remembered = remembered;
            let step = self.creation();
            self.goal.remembered = None;
            return step;
        };
        self.observe(object);
        self.goal.concede(Some(object));
        if self.missing_originals().is_some() {
            return None;
        }
        let (step, problems) = next::plan(&self.live(object)?, &self.progress);
        self.refused = problems;
        if let Some(end) = release::patience(&self.goal, &self.metadata) {
            self.waits_until = (!std::mem::take(&mut self.refused).is_empty()).then_some(end);
        }
        let step = step?;
        let applies = self
            .progress
            .applied
            .iter()
            .filter(|pair| **pair == step.pair);
        if matches!(step.action, Action::Apply(_)) && applies.count() >= MAX_APPLIES {
            self.fail(
                &step.pair,
                Problem::new(
                    Reason::Rejected,
                    "the API server does not keep nsconfig's mark on the object",
                ),
            );
            return self.next(Some(object));
        }
        self.approved(step)
    }

    /// Whether a render has yet to learn that the object has gone. Making it again will then be a repair.
    pub fn awaits_lookup_of_loss(&self) -> bool {
        self.was_known && self.observed().is_none() && self.waits_until.is_some()
    }

    /// A render that looked up the object itself must not undo what has happened to it since.
    fn stop_stale_renders(&mut self, object: Option<&Value>) {
        for desired in self
            .goal
            .desired_objects
            .iter()
            .filter(|_| !self.has_written)
        {
            if desired
                .self_lookup
                .as_ref()
                .is_some_and(|lookup| !lookup.is_current(object))
            {
                self.progress.stopped.push(desired.pair.clone());
                self.waits_until = Some(self.goal.now + LOOKUP_PAUSE);
            }
        }
    }

    fn creation(&mut self) -> Option<Step> {
        let own_namespace = self.goal.own_namespace.as_ref();
        let is_due = |desired: &&DesiredObject| {
            !self.progress.stopped.contains(&desired.pair)
                && !disputes::awaits_sharer(&self.goal, desired)
        };
        for desired in self.goal.desired_objects.iter().filter(is_due) {
            // What was enforced there until it was deleted is made again.
            let remembered = self
                .goal
                .remembered
                .as_ref()
                .filter(|observed| observed.mark(&desired.pair).is_some());
            let verdict =
                may_reach(desired, remembered, own_namespace).map(|()| may_create(desired));
            match verdict {
                Ok(Some(role)) => {
                    return Some(apply::create(
                        &self.goal,
                        Contribution { desired, role },
                        &self.progress.generated,
                    ));
                }
                Ok(None) => {}
                Err(problem) => self.refused.push((desired.pair.clone(), problem)),
            }
        }
        None
    }

    fn observe(&mut self, object: &Value) {
        let goal = &self.goal;
        self.metadata = Metadata::of(object);
        let is_managed = |mark: &Mark| !goal.unmanaged.contains(&mark.pair);
        let earlier = goal.remembered.as_ref();
        let marks = known_marks(
            &goal.key,
            &self.metadata,
            &goal.keyring,
            earlier,
            is_managed,
        );

        let mut observed = Observed::with_marks(&goal.key, object, &self.metadata, marks, earlier);
        goal.provenance.judge(&mut observed, &goal.keyring);
        for holding in observed.holdings.iter_mut() {
            holding.confirmed |= self.progress.applied.contains(&holding.mark.pair);
        }
        if let Some(leftovers) = &mut observed.traits_mut().leftovers {
            leftovers.are_defaults |= self.holds_only_defaults;
        }
        observed.traits_mut().cannot_clear |= self.cannot_clear;
        if !observed.terminating {
            self.goal.predecessor = None;
        }

        self.goal.remembered = Some(observed);
    }

    /// `object` must be the one that was last given to [`Self::next`].
    fn live<'a>(&'a self, object: &'a Value) -> Option<Live<'a>> {
        let observed = self.goal.remembered.as_ref()?;
        Some(Live {
            goal: &self.goal,
            object,
            metadata: &self.metadata,
            observed,
            stored: &self.stored,
        })
    }

    /// The step, unless it is a deletion that needs approval.
    pub fn approved(&mut self, step: Step) -> Option<Step> {
        if matches!(step.action, Action::Delete { .. }) && !self.goal.may_delete {
            self.awaits_approval = Some(step.pair);
            return None;
        }
        Some(step)
    }

    /// An immutable field that the template has dropped. The server would keep it without a word.
    pub fn stuck_field(&self) -> Option<(Pair, &'static str)> {
        let observed = self.observed().filter(|observed| !observed.terminating)?;
        let mut desired_objects = self.goal.desired_objects.iter();
        desired_objects.find_map(|desired| {
            let field = recreate::stuck_field(desired, observed)?;
            let is_free = self.refused.iter().all(|(pair, _)| *pair != desired.pair);
            (is_free && !self.progress.stopped.contains(&desired.pair))
                .then(|| (desired.pair.clone(), field))
        })
    }

    /// After the server refused to change an immutable field. Fails with why the object stays.
    pub fn recreation(&self, pair: &Pair, object: &Value) -> Result<Recreation, &'static str> {
        recreate::plan(&self.goal, pair, object, &self.progress.generated)
    }

    /// Before the deletion is sent, whose reply may be lost.
    pub fn expect_recreation(&mut self, predecessor: &Predecessor) {
        self.goal.predecessor = Some(Arc::new(predecessor.0.clone()));
    }

    /// After the server found an apply invalid: steps that may do in its place, the gentlest first.
    pub fn alternatives(
        &self,
        refused: &Step,
        object: Option<&Value>,
        invalid_fields: &[&str],
    ) -> Vec<Step> {
        let live = object.and_then(|object| self.live(object));
        reset::alternatives(refused, live.as_ref(), invalid_fields)
    }

    /// After the server refused to change an immutable field: a step that may not need to.
    pub fn keeping_nulls(&self, refused: &Step, object: &Value) -> Option<Step> {
        reset::keeping_nulls(refused, &self.live(object)?)
    }

    /// After the server refused a deletion.
    pub fn revocation(&self, refused: &Step, object: &Value) -> Option<Step> {
        release::empty_subjects(&self.live(object)?, &refused.pair)
            .filter(|_| refused.purpose == Purpose::Delete)
    }

    /// `before` is the object that the step was planned from.
    pub fn succeeded(&mut self, step: &Step, before: Option<&Value>) {
        self.was_needless(step);
        self.cannot_clear = false;
        self.has_written = true;

        self.progress.has_applied |= matches!(step.action, Action::Apply(_));
        if step.purpose == Purpose::Recreate {
            self.goal.predecessor = before.cloned().map(Arc::new);
        }
        // A dry run may have found a value in place that only the leaver held.
        if matches!(step.purpose, Purpose::Recreate | Purpose::Withdraw) {
            self.progress.applied.clear();
        }
        if let Some((name, json)) = &step.stores {
            self.take_originals(*name, Some(json));
        }
        if let Some(observed) = &mut self.goal.remembered {
            observed
                .holdings
                .retain(|holding| !step.forgets.contains(&holding.mark.pair));
        }
    }

    /// A dry run has shown that the object is already as the step would leave it.
    pub fn was_needless(&mut self, step: &Step) {
        self.holds_only_defaults = step.leaves_only_defaults;
        self.cannot_clear |= step.clears_nulls;
        if matches!(step.action, Action::Apply(_)) {
            self.progress.applied.push(step.pair.clone());
        }
    }

    /// The object was read anew, so someone else may have undone what was written.
    pub fn distrust_writes(&mut self) {
        self.progress.applied.clear();
        self.has_written = false;

        self.holds_only_defaults = false;
        self.cannot_clear = false;
    }

    /// The stored originals that must be fetched before planning can go on.
    pub fn missing_originals(&self) -> Option<Digest> {
        let marks = self.observed().into_iter().flat_map(Observed::marks);
        let mut names = marks.filter_map(|mark| mark.details().stored_originals);
        names.find(|name| !self.stored.contains_key(name))
    }

    /// Takes none where they are lost.
    pub fn take_originals(&mut self, name: Digest, json: Option<&[u8]>) {
        let originals = json.and_then(|json| originals::read(&self.goal, name, json));
        self.stored.insert(name, originals);
    }

    /// Gives up on one pair. The others go on.
    pub fn fail(&mut self, pair: &Pair, problem: Problem) {
        self.progress.stopped.push(pair.clone());
        self.progress.failed.push(pair.clone());
        self.failed.push((pair.clone(), problem));
    }

    /// The object as last read, with any stripped marks remembered.
    pub fn observed(&self) -> Option<&Observed> {
        self.goal.remembered.as_ref()
    }

    /// The object that was deleted to be made again, for as long as its successor is still to come.
    pub fn predecessor(&self) -> Option<Arc<Value>> {
        self.goal.predecessor.clone()
    }

    /// For a new object: its template, and whether the object turned out to be there already.
    pub fn first_sight(&self) -> Option<(TemplateId, bool)> {
        let desired = self
            .goal
            .desired_objects
            .first()
            .filter(|_| !self.was_known)?;
        Some((desired.template_id(), self.existed?))
    }

    pub fn problems(&self) -> Vec<(Pair, Problem)> {
        let refused = self
            .refused
            .iter()
            .filter(|(pair, _)| !self.progress.stopped.contains(pair));
        self.failed.iter().chain(refused).cloned().collect()
    }

    /// When to try again, where nothing is wrong yet: a lookup of the object is behind, or it is on its way out.
    pub fn waits_until(&self) -> Option<Time> {
        self.waits_until
    }

    /// The pair for which a deletion is due, but was not allowed.
    pub fn awaits_approval(&self) -> Option<&Pair> {
        self.awaits_approval.as_ref()
    }
}
