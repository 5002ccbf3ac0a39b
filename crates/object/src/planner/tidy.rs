//! Taking away what an apply leaves: others' additions under `Exact`, cleared fields and stale defaults.

use serde_json::Value;

use super::edit::Edit;
use super::goal::Goal;
use super::live::{Contribution, Live};
use super::step::{Purpose, Step};
use crate::fields::{FieldSet, excluded, field, is_spec, spec_of};
use crate::marks::{RESET_MANAGER, Role, Seal};
use crate::observed::Observed;
use crate::problem::{Problem, Reason};

/// What others hold, by the field managers' account, and no template leaves to them.
fn added_by_others(goal: &Goal, observed: &Observed) -> Option<FieldSet> {
    let mut foreign = observed.traits.foreign.as_deref()?.clone();
    let excluded = goal
        .desired_objects
        .iter()
        .flat_map(|desired| &desired.excluded);
    for path in excluded.chain([excluded::replicas()]) {
        foreign.remove(&excluded::fields_of(path));
    }
    (!foreign.is_empty()).then_some(foreign)
}

/// The part of that which must go.
pub fn unwanted_fields(
    goal: &Goal,
    contribution: Contribution,
    observed: &Observed,
) -> Option<FieldSet> {
    let Contribution { desired, role } = contribution;
    if role != Role::Owner || (!desired.exact && desired.cleared.is_empty()) {
        return None;
    }
    let foreign = added_by_others(goal, observed)?;
    if desired.exact {
        return Some(foreign);
    }
    if observed.traits.cannot_clear {
        return None;
    }
    let mut rest = foreign.clone();
    for path in &desired.cleared {
        rest.remove(path);
        // The server fills a Pod's account in again from this older name of the field.
        if let Some(pod) = path.strip_suffix(&[field("serviceAccountName")]) {
            rest.remove(&[pod, &[field("serviceAccount")]].concat());
        }
    }
    Some(foreign.minus(&rest)).filter(|cleared| !cleared.is_empty())
}

pub fn remove_unwanted_fields(
    live: &Live,
    contribution: Contribution,
    purpose: Purpose,
) -> Option<Step> {
    let unwanted = unwanted_fields(live.goal, contribution, live.observed)?;
    let ours = FieldSet::union(
        live.observed
            .holdings
            .iter()
            .map(|holding| &*holding.fields),
    );
    let mut edit = Edit::of(live);
    unwanted.erase(&mut edit.object, &ours);
    let seals = Vec::from_iter(
        live.observed
            .marks()
            .map(|mark| Seal::new(&live.goal.key, &mark.pair)),
    );
    // The server puts a defaulted field straight back, and would leave it with its manager.
    edit.change_managers(
        |entry| {
            !(entry.is_status() || (entry.is_apply() && seals.iter().any(|seal| seal.names(entry))))
        },
        |fields| fields.minus(&unwanted),
    );
    let step = edit.into_step(&contribution.desired.pair, RESET_MANAGER, purpose)?;
    let clears_nulls = !contribution.desired.exact;
    Some(Step {
        is_tentative: clears_nulls,
        clears_nulls,
        ..step
    })
}

pub fn has_leftovers(contribution: Contribution, observed: &Observed) -> bool {
    contribution.role == Role::Owner
        && observed
            .traits
            .leftovers
            .is_some_and(|leftovers| !leftovers.are_defaults)
}

/// Goes by values, for what no manager admits to. The server sets its defaults again, so this may change nothing.
pub fn remove_leftovers(live: &Live, contribution: Contribution, purpose: Purpose) -> Option<Step> {
    if !has_leftovers(contribution, live.observed) {
        return None;
    }
    let spec = live
        .observed
        .without_leftovers(&live.goal.key.kind, live.object, live.metadata)?;
    let mut edit = Edit::of(live);
    replace_spec(&mut edit.object, spec);
    let step = edit.into_step(&contribution.desired.pair, RESET_MANAGER, purpose)?;
    Some(Step {
        is_tentative: true,
        leaves_only_defaults: true,
        ..step
    })
}

pub fn replace_spec(object: &mut Value, spec: Value) {
    if let (Value::Object(fields), Value::Object(spec)) = (object, spec) {
        fields.retain(|name, _| !is_spec(name));
        fields.extend(spec);
    }
}

/// Nothing is removed from an object that is someone else's, so under `Exact` it is not in place.
pub fn holds_others_values(
    goal: &Goal,
    contribution: Contribution,
    observed: &Observed,
) -> Option<Problem> {
    let Contribution { desired, role } = contribution;
    if role != Role::Merged || !desired.exact || observed.traits.leftovers.is_none() {
        return None;
    }
    let only_decorates = spec_of(&desired.body)
        .as_object()
        .is_some_and(|spec| spec.is_empty());
    let has_known_defaults = goal.key.kind.is_guard() || goal.key.kind.is_rbac();
    let message = "it was there before nsconfig, and holds rules, subjects or limits that the template does not have; \
        set `adoptionPolicy: Adopt` or run `nsconfig adopt` to have them removed, or set `enforcement: Declared` to allow them";
    (!only_decorates && (has_known_defaults || added_by_others(goal, observed).is_some()))
        .then(|| Problem::new(Reason::Conflict, message))
}
