//! The steps that let an object go.

use std::time::Duration;

use serde_json::Value;

use super::edit::Edit;
use super::goal::Goal;
use super::live::Live;
use super::step::{Action, Purpose, Step};
use super::{named_lists, originals};
use crate::fields::{excluded, field, map_at, owner_references};
use crate::marks::{MANAGED_LABEL, Mark, Metadata, RELEASED_MANAGER, RETAINED_LABEL, Role, Seal};
use crate::names::Pair;
use crate::problem::{Problem, Reason};
use crate::time::Time;

/// `purpose` is from the ownership policy.
pub fn release(live: &Live, pair: &Pair, purpose: Purpose) -> Option<Step> {
    let mark = live.observed.mark(pair)?;
    match purpose {
        Purpose::Retain => retain(live, mark),
        Purpose::Withdraw => withdraw(live, mark),
        _ => Some(deletion(
            pair,
            live.metadata.uid.clone(),
            live.metadata.resource_version.clone(),
            purpose,
        )),
    }
}

pub fn deletion(pair: &Pair, uid: String, resource_version: String, purpose: Purpose) -> Step {
    Step::new(
        pair,
        RELEASED_MANAGER,
        Action::Delete {
            uid,
            resource_version: Some(resource_version),
        },
        purpose,
    )
}

fn retain(live: &Live, mark: &Mark) -> Option<Step> {
    let mut edit = Edit::of(live);
    if let Some(uid) = &mark.details().config_uid {
        let others = owner_references(live.object).filter(|owner| owner["uid"] != **uid);
        edit.object["metadata"]["ownerReferences"] = others.cloned().collect();
    }
    let mut retained = mark.clone();
    retained.role = Role::Retained;
    retained.edit_details(|details| {
        details.config_uid = None;
        details.lineage.retain(|_| !mark.details().is_doubted);
    });
    edit.write_mark(&retained);
    label_if_let_go(live, mark, &mut edit);
    let manager = Seal::new(&live.goal.key, &mark.pair).manager(&live.goal.keyring, Role::Owner);
    edit.into_step(&mark.pair, &manager, Purpose::Retain)
}

/// Labels the object once no owner but `last` is left. What others merge into it does not take it back.
fn label_if_let_go(live: &Live, last: &Mark, edit: &mut Edit) {
    let mut others = live.observed.marks().filter(|mark| mark.pair != last.pair);
    if !others.any(Mark::is_owners) {
        map_at(map_at(&mut edit.object, "metadata"), "labels")[RETAINED_LABEL] = "true".into();
    }
}

fn withdraw(live: &Live, mark: &Mark) -> Option<Step> {
    let mut edit = Edit::of(live);
    let mut keep = originals::put_back(live, &mark.pair, &mut edit, |_| true);
    let mut ours = edit
        .take_fields(&mark.pair)
        .map(|entry| entry.fields)
        .unwrap_or_default();
    ours.add(&originals::merged_fields(
        live,
        live.observed.holding(&mark.pair)?,
    ));
    for entry in &edit.managers {
        // An Update manager comes to share a field that we added only by restoring the object.
        let is_kept = entry.is_apply() && !live.goal.key.kind.is_rbac();
        keep.add(&if is_kept {
            entry.fields.clone()
        } else {
            entry.fields.minus(&ours)
        });
    }
    for other in live
        .observed
        .holdings
        .iter()
        .filter(|other| other.mark.pair != mark.pair)
    {
        keep.add(&other.fields);
        // Where a webhook rewrites a value, only the last to apply it holds it.
        let written = live.goal.desired(&other.mark.pair);
        if let Some(written) = written.filter(|it| it.keyed_digest == other.mark.digest) {
            ours.leaves(&written.body)
                .iter()
                .for_each(|(path, _)| keep.insert(path));
        }
        // These are patched by name, so no manager need hold them.
        for list in other.mark.details().added.keys() {
            keep.insert(&[field(list)]);
        }
        // An owner that came later holds no value that it leaves to others, and wants it all the same.
        let excluded = other.mark.details().excluded.iter();
        for path in excluded.filter(|_| mark.is_owners() && other.mark.is_owners()) {
            ours.remove(&excluded::fields_of(path));
        }
    }
    for generated in mark.generated_keys() {
        keep.insert(&[field("data"), field(generated)]);
    }
    // Its values were only a start, and are the users' own by now.
    if mark.details().is_default {
        keep.add(&ours);
    }
    if live.goal.key.kind.is_binding() {
        keep.insert(&[field("roleRef")]);
    }
    ours.erase(&mut edit.object, &keep);
    named_lists::remove_dropped(mark, None, live.observed, &mut edit);
    edit.remove_mark(&mark.pair);
    if live.observed.holdings.len() == 1 {
        edit.remove_label(MANAGED_LABEL);
    } else {
        map_at(map_at(&mut edit.object, "metadata"), "labels")[MANAGED_LABEL] = "true".into();
        if live.observed.marks().any(Mark::is_retained) {
            label_if_let_go(live, mark, &mut edit);
        }
    }
    edit.into_step(&mark.pair, RELEASED_MANAGER, Purpose::Withdraw)
}

/// A binding that will not go must grant nothing meanwhile.
pub fn empty_subjects(live: &Live, pair: &Pair) -> Option<Step> {
    let is_owned = live
        .observed
        .mark(pair)
        .is_some_and(|mark| mark.is_owners());
    let mut edit = Edit::of(live);
    edit.object
        .as_object_mut()
        .filter(|_| is_owned && live.goal.key.kind.is_binding())?
        .remove("subjects");
    edit.into_step(pair, RELEASED_MANAGER, Purpose::Withdraw)
}

/// Until when an object that is being deleted is given time to go, before that is a problem.
pub fn patience(goal: &Goal, metadata: &Metadata) -> Option<Time> {
    let began: jiff::Timestamp = metadata.deletion_timestamp.as_ref()?.parse().ok()?;
    let seconds = if goal.key.kind.is_namespace() { 60 } else { 5 };
    Some(Time::from(began) + Duration::from_secs(seconds)).filter(|end| goal.now < *end)
}

pub fn terminating(object: &Value, is_wanted: bool) -> Problem {
    let finalizers = object["metadata"]["finalizers"]
        .as_array()
        .into_iter()
        .flatten();
    let finalizers = Vec::from_iter(finalizers.filter_map(Value::as_str));
    let mut message = "the object is being deleted".to_owned();
    if !finalizers.is_empty() {
        message += &format!(", and waits for the finalizers {}", finalizers.join(", "));
    }
    if is_wanted {
        message += "; it is made again once it has gone";
    }
    Problem::new(Reason::Terminating, message)
}
