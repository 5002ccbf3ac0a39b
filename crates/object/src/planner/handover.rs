//! Moving fields between managers, so that the next apply changes the object in place and can drop what it set.

use nsconfig_api::DeletionPolicy;

use super::edit::Edit;
use super::goal::Goal;
use super::live::{Contribution, Live};
use super::marks::mark_for;
use super::originals;
use super::step::{Purpose, Step};
use crate::desired_object::DesiredObject;
use crate::digest::Digest;
use crate::fields::field;
use crate::marks::{ManagedFields, RELEASED_MANAGER, RESET_MANAGER, RETAINED_LABEL, Role, Seal};
use crate::observed::{Holding, Observed};

/// Whether another's mark has nothing left to say beside `desired`, and would only keep its fields or the object.
/// It retains what that retains too, for the same subject, or it is an orphan's whose every field that has written.
pub fn is_superseded(
    goal: &Goal,
    desired: &DesiredObject,
    holding: &Holding,
    observed: &Observed,
) -> bool {
    let retains = |policy: Option<DeletionPolicy>| {
        policy.map_or(goal.is_data, |it| it == DeletionPolicy::Retain)
    };
    let mark = &holding.mark;
    if mark.is_retained() {
        return retains(desired.deletion_policy)
            && mark.pair != desired.pair
            && desired.tenant().has_name_of(mark);
    }
    let covers_it = |own: &Holding| {
        own.mark.digest == desired.keyed_digest && holding.fields.minus(&own.fields).is_empty()
    };
    goal.orphaned.contains(&mark.pair)
        && mark.is_owners()
        && mark.pair.subject == desired.pair.subject
        && retains(mark.deletion_policy) <= retains(desired.deletion_policy)
        && observed.holding(&desired.pair).is_some_and(covers_it)
}

/// Moves the marks and fields of those who are leaving to the contribution. It also renames the
/// pair's own manager when its role changes.
pub fn take_over(live: &Live, contribution: Contribution) -> Option<Step> {
    let Contribution { desired, role } = contribution;
    let goal = live.goal;
    let own = live.observed.mark(&desired.pair);
    let is_new = own.is_none_or(|mark| mark.is_retained());
    let is_predecessor = |holding: &&Holding| {
        let mark = &holding.mark;
        // A render that the server refuses must not come to own the object.
        let has_left =
            mark.is_retained() || (goal.leaver(&mark.pair).is_some() && !desired.is_untried);
        ((is_new && has_left) || is_superseded(goal, desired, holding, live.observed))
            && mark.pair != desired.pair
            && mark.is_makers() == (role == Role::Owner)
    };
    let predecessors = Vec::from_iter(live.observed.holdings.iter().filter(is_predecessor));
    let seals = Seal::all(&goal.key, &desired.pair);
    let manager = seals[0].manager(&goal.keyring, role);
    let is_misnamed = |entry: &ManagedFields| {
        entry.manager != manager && seals.iter().any(|seal| seal.names(entry))
    };
    let has_old_names = live.metadata.managed_fields.iter().any(is_misnamed)
        || seals[1..]
            .iter()
            .any(|former| live.metadata.annotations.contains_key(&former.annotation));
    let takes_back =
        role == Role::Owner && !live.object["metadata"]["labels"][RETAINED_LABEL].is_null();
    // A server that refuses a version at creation gets a plain one, and its apply may never have followed.
    let mark_path = ["metadata", "annotations", &seals[0].annotation].map(field);
    let is_creator = |entry: &ManagedFields| {
        entry.manager == RESET_MANAGER && entry.fields.at(&mark_path).is_some()
    };
    let managers = &live.metadata.managed_fields;
    let is_unapplied = own.is_some()
        && managers.iter().any(is_creator)
        && managers.iter().all(|it| it.manager != manager);
    if predecessors.is_empty() && !has_old_names && !takes_back && !is_unapplied {
        return None;
    }

    let mut edit = Edit::of(live);
    if takes_back {
        edit.remove_label(RETAINED_LABEL);
    }
    if let Some(own) = edit.take_fields(&desired.pair) {
        edit.give_fields(own, &manager, "Apply");
    }
    if let Some(index) = edit.managers.iter().position(is_creator) {
        let created = edit.managers.remove(index);
        edit.give_fields(created, &manager, "Apply");
    }
    let mut mark = mark_for(goal, contribution, Some(live.observed), Some(live.object));
    // The object is not yet as the desired object has it.
    mark.digest = Digest::default();
    mark.secret |= own.is_some_and(|own| own.secret);
    let mut originals = if role == Role::Merged {
        originals::of_merge(live, desired)
    } else {
        Vec::new()
    };
    for holding in predecessors {
        let predecessor = &holding.mark;
        let same_config = predecessor.pair.config == desired.pair.config;
        let is_retained = predecessor.is_retained()
            || goal
                .leaver(&predecessor.pair)
                .is_some_and(|leaver| leaver.retain);
        // Another config may render only part of it, and the rest is data that was to stay.
        let is_data = is_retained && role == Role::Owner && !same_config && !desired.exact;
        edit.remove_mark(&predecessor.pair);
        match edit.take_fields(&predecessor.pair) {
            Some(fields) if is_data => edit.give_fields(fields, RELEASED_MANAGER, "Update"),
            Some(fields) => edit.give_fields(fields, &manager, "Apply"),
            None => {}
        }
        mark.shared |= same_config && predecessor.shared;
        mark.secret |= predecessor.secret;
        for original in originals::recorded(live, holding) {
            if originals.iter().all(|own| own.path != original.path) {
                originals.push(original);
            }
        }
        mark.edit_details(|details| {
            for (list, names) in &predecessor.details().added {
                details
                    .added
                    .entry(list.clone())
                    .or_default()
                    .extend(names.iter().cloned());
            }
        });
    }
    let stores = originals::record(goal, &mut mark, originals);
    edit.write_mark(&mark);
    Some(Step {
        stores,
        ..edit.into_step(&desired.pair, &manager, Purpose::Bookkeeping)?
    })
}

/// Whoever first wrote an adopted or restored object still shares its fields, and would keep a field
/// that the template drops. An applier may still be at work, so it loses them only before an edit.
pub fn end_sharing(live: &Live, contribution: Contribution) -> Option<Step> {
    let Contribution { desired, role } = contribution;
    let holding = live.observed.holding(&desired.pair);
    let holding = holding.filter(|_| role == Role::Owner && live.observed.traits.overlapped)?;
    let is_edited = holding.mark.digest != desired.keyed_digest;
    let seals = Vec::from_iter(
        live.observed
            .marks()
            .map(|mark| Seal::new(&live.goal.key, &mark.pair)),
    );
    let shares = |entry: &ManagedFields| {
        let may_lose =
            !entry.is_apply() || (is_edited && !seals.iter().any(|seal| seal.names(entry)));
        may_lose && !entry.is_status() && entry.fields.overlaps(&holding.fields)
    };
    let mut edit = Edit::of(live);
    edit.change_managers(shares, |fields| fields.minus_items(&holding.fields));
    let manager = Seal::new(&live.goal.key, &desired.pair).manager(&live.goal.keyring, role);
    edit.into_step(&desired.pair, &manager, Purpose::Bookkeeping)
}
