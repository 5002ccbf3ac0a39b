//! Where configs of different priority set one field, the lower repeats the higher's value.
//!
//! It repeats only what the higher has written with its own rights, so it lends it none of its own.

use serde_json::Value;

use super::apply::is_in_place;
use crate::desired_object::DesiredObject;
use crate::fields::excluded;
use crate::observed::{Holding, Observed, project};

/// `before` are those with at least the priority of `desired`, the highest first.
pub fn concede(
    desired: &mut DesiredObject,
    before: &[DesiredObject],
    observed: &Observed,
    live: Option<&Value>,
) {
    let priority = desired.priority;
    for winner in before.iter().rev().filter(|it| it.priority > priority) {
        let holding = observed.holding(&winner.pair);
        let Some(holding) = holding.filter(|it| it.mark.is_enforced()) else {
            continue;
        };
        if is_in_place(winner, observed) {
            desired.concede_to(&winner.body, winner.replicas.as_ref(), winner.secret);
        } else if let Some(live) = live {
            // The winner's latest render may be refused, and its earlier values stand meanwhile.
            concede_to_held(desired, holding, live);
        }
    }
}

/// A winner that is suspended, failing or in its grace period keeps what it has won.
pub fn concede_to_absent(desired: &mut DesiredObject, absent: &[Holding], live: Option<&Value>) {
    let priority = desired.priority;
    let is_higher = |it: &&Holding| it.mark.details().priority.unwrap_or(0) > priority;
    for holding in absent.iter().filter(is_higher) {
        if let Some(live) = live {
            concede_to_held(desired, holding, live);
        }
    }
}

fn concede_to_held(desired: &mut DesiredObject, holding: &Holding, live: &Value) {
    let held = project(&holding.fields, live);
    let replicas = excluded::get(&held, excluded::replicas().segments());
    desired.concede_to(&held, replicas, holding.mark.secret);
}
