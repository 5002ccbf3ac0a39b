//! What can be done, or known, without reading the object. The server refuses a step whose guess is wrong.

use super::apply::Generated;
use super::goal::Goal;
use super::live::Contribution;
use super::marks::mark_for;
use super::step::{Purpose, Step};
use super::{apply, recreate, release, tidy};
use crate::desired_object::{DesiredObject, SelfLookup};
use crate::marks::Role;
use crate::observed::Observed;
use crate::policy::{may_create, may_reach, may_write};

impl Goal {
    /// Whether what is remembered proves that there is nothing to do.
    pub fn is_met(&self) -> bool {
        if !self.leavers.is_empty() || self.must_read || self.predecessor.is_some() {
            return false;
        }
        let Some(observed) = &self.remembered else {
            return self.desired_objects.is_empty();
        };
        let mut desired_objects = self.desired_objects.iter();
        !observed.terminating && desired_objects.all(|desired| is_in_place(self, desired, observed))
    }
}

fn is_in_place(goal: &Goal, desired: &DesiredObject, observed: &Observed) -> bool {
    let role = may_write(desired, observed, goal.own_namespace.as_ref());
    let (Ok(Some(role)), Some(holding)) = (&role, observed.holding(&desired.pair)) else {
        return role == Ok(None);
    };
    let contribution = Contribution {
        desired,
        role: *role,
    };
    holding.intact
        && holding.complete
        && !(*role == Role::Owner
            && observed
                .holdings
                .iter()
                .any(|other| super::handover::is_superseded(goal, desired, other, observed)))
        && holding.mark == mark_for(goal, contribution, Some(observed), None)
        && apply::is_in_place(desired, observed)
        && tidy::unwanted_fields(goal, contribution, observed).is_none()
        && recreate::stuck_field(desired, observed).is_none()
        && !tidy::has_leftovers(contribution, observed)
        && tidy::holds_others_values(goal, contribution, observed).is_none()
}

pub fn shortcut(goal: &Goal, generated: &Generated) -> Option<Step> {
    let own_namespace = goal.own_namespace.as_ref();
    match (
        &goal.desired_objects[..],
        &goal.leavers[..],
        &goal.remembered,
    ) {
        _ if goal.must_read => None,
        ([desired], [], None) => {
            let exists = matches!(desired.self_lookup, Some(SelfLookup::Present { .. }))
                || goal.likely_exists
                || goal.may_have_predecessor();
            may_reach(desired, None, own_namespace).ok()?;
            let role = may_create(desired).filter(|_| !exists)?;
            Some(apply::create(
                goal,
                Contribution { desired, role },
                generated,
            ))
        }
        ([desired], [], Some(observed)) => {
            let is_owner = may_write(desired, observed, own_namespace) == Ok(Some(Role::Owner));
            (is_owner && desired.self_lookup.is_none())
                .then(|| apply::update_unread(goal, desired, observed))?
        }
        ([], [leaver, ..], Some(observed)) => {
            let is_due = goal.release_of(leaver, observed, goal.kept_alive)
                == Some(Purpose::Delete)
                && goal.may_delete
                && !goal.is_superseded()
                && !observed.terminating
                && observed.version != 0;
            let uid = observed.uid_text().filter(|_| is_due)?;
            Some(release::deletion(
                &leaver.pair,
                uid,
                observed.version.to_string(),
                Purpose::Delete,
            ))
        }
        _ => None,
    }
}
