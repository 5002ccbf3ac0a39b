//! The mark that a desired object should have.

use std::collections::BTreeSet;

use nsconfig_api::DeletionPolicy;
use nsconfig_renderer::Origin;
use serde_json::Value;

use super::goal::Goal;
use super::live::Contribution;
use super::named_lists;
use crate::desired_object::DesiredObject;
use crate::marks::{Mark, Role, Tenancy, unverified_mark};
use crate::observed::Observed;
use crate::policy::{is_unproven, serial_after};

/// A new object is taken to be created within this many seconds of our own clock.
const CLOCK_TOLERANCE: i64 = 1;

/// What a merge overwrote is taken as already recorded.
pub fn mark_for(
    goal: &Goal,
    contribution: Contribution,
    observed: Option<&Observed>,
    live: Option<&Value>,
) -> Mark {
    let Contribution { desired, role } = contribution;
    let old = observed.and_then(|observed| observed.mark(&desired.pair));
    let mut mark = Mark::new(
        desired.pair.clone(),
        role,
        (desired.deletion_policy).or((!desired.kept.is_empty()).then_some(DeletionPolicy::Retain)),
        desired.keyed_digest,
    );
    // An apply replaces all that it had set, but for what is left to others or was theirs.
    let may_keep_values = role == Role::Merged || desired.excluded.len() > desired.named.len();
    let stays_secret = may_keep_values && old.is_some_and(|old| old.secret);
    mark.secret = (desired.secret || stays_secret) && !goal.key.kind.is_secret();
    mark.shared = desired.shared || old.is_some_and(|old| old.shared);
    mark.exact = desired.exact;
    let enforced = old.filter(|old| old.is_enforced());
    mark.revision = enforced.map_or(desired.revision, |old| old.revision);
    let is_unproven = observed.is_some_and(|it| is_unproven(desired, role, it));
    mark.serial = serial_after(old, is_unproven, goal.serial);
    mark.is_copy = is_unproven;
    mark.edit_details(|details| {
        details.subject_kind = desired.subject.kind.clone();
        details.excluded = desired.excluded.clone();
        details.is_default = desired.is_default;
        details.required = named_lists::wanted(desired);
        details.added = named_lists::added(desired, observed, live);
        details.priority = Some(desired.priority).filter(|priority| *priority != 0);
        let generated = BTreeSet::from_iter(desired.generate.keys().chain(&desired.kept).cloned());
        if !generated.is_empty() {
            details.required.insert("data".into(), generated);
        }
        if role != Role::Merged {
            details.config_uid = desired.owner_uid.clone().filter(|_| !is_unproven);
            details.lineage = desired.lineage.clone();
            details.tenancy = tenancy(goal, desired, observed);
        } else if let Some(old) = old.map(Mark::details) {
            details.unverified = old.unverified.clone();
            details.originals = old.originals.clone();
            details.stored_originals = old.stored_originals;
        } else if let Some(live) = live {
            details.unverified = unverified_mark(&goal.keyring, &goal.key, &desired.pair, live);
        }
    });
    mark
}

/// Whether the object is data that a later subject of the same name would otherwise get.
fn is_personal_data(goal: &Goal, desired: &DesiredObject) -> bool {
    (goal.is_data || desired.deletion_policy == Some(DeletionPolicy::Retain))
        && desired.origin.name == Origin::Subject
        && !desired.pair.is_aggregate()
        && !desired.is_within_subject()
}

/// The mark of a companion, or of personal data, must tell the object from a restored copy.
/// Its UID would take a second
/// request, so the time of creation serves wherever the server turns out to agree with our clock.
fn tenancy(goal: &Goal, desired: &DesiredObject, observed: Option<&Observed>) -> Option<Tenancy> {
    let is_namespace = goal.key.kind.is_namespace();
    if desired.is_subject || !(is_namespace || is_personal_data(goal, desired)) {
        return None;
    }
    let old = observed
        .and_then(|observed| observed.mark(&desired.pair))
        .and_then(|mark| mark.details().tenancy.as_ref());
    let companion = is_namespace && desired.makes_companion();
    let mut tenancy = Tenancy {
        companion,
        subject_uid: desired.subject.uid.clone(),
        content: match old {
            // Without the key, the digest would seem to have changed.
            Some(old) if goal.keyring.is_credulous() => old.content,
            _ => desired.subject.content,
        },
        uid: None,
        created_by: None,
    };
    match observed {
        _ if is_namespace && !companion => {}
        None => tenancy.created_by = Some(goal.now.unix_seconds() + CLOCK_TOLERANCE),
        Some(observed) => {
            let is_true = |latest: &i64| {
                let span = latest - 2 * CLOCK_TOLERANCE..=*latest;
                observed.created == 0 || span.contains(&observed.created.into())
            };
            tenancy.created_by = old.and_then(|old| old.created_by).filter(is_true);
            tenancy.uid = tenancy.created_by.is_none().then_some(observed.uid);
        }
    }
    Some(tenancy)
}
