//! Making an object again, where an immutable field is to change.

use serde_json::Value;

use super::apply::{Generated, first_body};
use super::goal::Goal;
use super::release;
use super::step::{Purpose, Step};
use crate::desired_object::DesiredObject;
use crate::fields::{excluded, field, merge, spec_of};
use crate::marks::Metadata;
use crate::names::Pair;
use crate::observed::{Fixed, Observed};
use crate::policy::may_recreate;
use crate::values::canonical;

pub struct Recreation {
    pub deletion: Step,
    /// It must pass a dry run first.
    pub successor: Value,
    pub footprint: Footprint,
    /// Where the successor takes any values over.
    pub predecessor: Option<Predecessor>,
}

/// The object, cut down to its identity, its metadata and the values that are carried over.
#[derive(Clone, Debug, PartialEq)]
pub struct Predecessor(pub Value);

/// What a successor takes over from its predecessor, and so cannot be had while both exist.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// It asks for the same compute resources.
    pub same_resources: bool,
    /// It asks for no cluster IP or node port but its predecessor's.
    pub same_addresses: bool,
}

/// A headless Service stays so when an apply leaves `clusterIP` out, as if the server had allocated it.
pub fn stuck_field(desired: &DesiredObject, observed: &Observed) -> Option<&'static str> {
    if desired.replaces == Some(observed.uid) {
        return Some("its failed status");
    }
    let path = [field("spec"), field("clusterIP")];
    let holding = observed
        .holding(&desired.pair)
        .filter(|_| observed.traits.fixed == Fixed::Headless)?;
    let spec = &desired.initial.as_ref().unwrap_or(&desired.body)["spec"];
    let is_dropped = ["clusterIP", "clusterIPs", "externalName"]
        .iter()
        .all(|name| spec.get(name).is_none());
    let others = observed
        .holdings
        .iter()
        .filter(|other| other.mark.pair != desired.pair);
    let mut others = others
        .map(|other| &other.fields)
        .chain(&observed.traits.foreign);
    (holding.mark.is_owners() && is_dropped && others.all(|fields| fields.at(&path).is_none()))
        .then_some("spec.clusterIP")
}

/// For an object with nothing to carry over, once the server has refused its update as immutable.
/// A binding's new role needs no refusal.
pub fn plan_unread(goal: &Goal, was_refused: bool) -> Option<Recreation> {
    let ([desired], [], Some(observed)) = (
        &goal.desired_objects[..],
        &goal.leavers[..],
        &goal.remembered,
    ) else {
        return None;
    };
    let has_new_role = match (
        observed.traits.fixed,
        Fixed::of(&goal.key.kind, &desired.body),
    ) {
        (Fixed::Role(old), Fixed::Role(new)) => old != new,
        _ => false,
    };
    let is_due = (was_refused || has_new_role)
        && observed.traits.foreign.is_none()
        && desired.excluded.is_empty()
        && desired.self_lookup.is_none()
        && goal.may_delete
        && !(goal.must_read || observed.terminating || observed.version == 0);
    if !is_due
        || may_recreate(
            goal.standing(observed),
            desired,
            &goal.desired_objects,
            &goal.leavers,
            goal.is_data,
        )
        .is_err()
    {
        return None;
    }
    let version = observed.version.to_string();
    Some(Recreation {
        deletion: release::deletion(
            &desired.pair,
            observed.uid_text()?,
            version,
            Purpose::Recreate,
        ),
        successor: desired.with_identity(first_body(desired, None, &Generated::new())),
        footprint: Footprint {
            same_resources: false,
            same_addresses: false,
        },
        predecessor: None,
    })
}

/// Fails with why the object stays.
pub fn plan(
    goal: &Goal,
    pair: &Pair,
    live: &Value,
    generated: &Generated,
) -> Result<Recreation, &'static str> {
    let (Some(desired), Some(observed)) = (goal.desired(pair), &goal.remembered) else {
        return Err("it is no longer rendered, so it is not made again");
    };
    may_recreate(
        goal.standing(observed),
        desired,
        &goal.desired_objects,
        &goal.leavers,
        goal.is_data,
    )?;
    let mut body = first_body(desired, Some(live), generated);
    for other in goal
        .desired_objects
        .iter()
        .filter(|other| other.pair != *pair && observed.mark(&other.pair).is_some())
    {
        let mut under = first_body(other, Some(live), generated);
        merge(&mut under, body);
        body = under;
    }
    let kind = &goal.key.kind;
    let resources = |object: &Value| {
        let spec = canonical(kind, spec_of(object));
        Vec::from_iter(values_named(&spec, &["resources"]).into_iter().cloned())
    };
    let addresses = ["clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort"];
    let taken = values_named(&live["spec"], &addresses);
    let footprint = Footprint {
        same_resources: resources(&body) == resources(live),
        same_addresses: values_named(&body["spec"], &addresses)
            .iter()
            .all(|address| taken.contains(address)),
    };
    let Metadata {
        uid,
        resource_version,
        ..
    } = Metadata::of(live);
    let deletion = release::deletion(pair, uid, resource_version, Purpose::Recreate);
    Ok(Recreation {
        deletion,
        successor: desired.with_identity(body),
        footprint,
        predecessor: predecessor(goal, live, generated),
    })
}

fn predecessor(goal: &Goal, live: &Value, generated: &Generated) -> Option<Predecessor> {
    let mut kept =
        Value::from_iter(["apiVersion", "kind", "metadata"].map(|name| (name, live[name].clone())));
    excluded::copy(&mut kept, [excluded::replicas()], live);
    let mut takes_over = false;
    for desired in &goal.desired_objects {
        excluded::copy(&mut kept, &desired.excluded, live);
        takes_over |=
            first_body(desired, Some(live), generated) != first_body(desired, None, generated);
    }
    takes_over.then_some(Predecessor(kept))
}

fn values_named<'a>(value: &'a Value, names: &[&str]) -> Vec<&'a Value> {
    match value {
        Value::Array(items) => items
            .iter()
            .flat_map(|item| values_named(item, names))
            .collect(),
        Value::Object(fields) => {
            let within = |(name, value): (&String, &'a Value)| {
                if names.contains(&name.as_str()) {
                    vec![value]
                } else {
                    values_named(value, names)
                }
            };
            fields.iter().flat_map(within).collect()
        }
        _ => Vec::new(),
    }
}
