//! The applies that put a desired object in place.

use std::collections::BTreeMap;

use nsconfig_api::FieldPath;
use serde_json::{Value, json};

use super::edit::add_mark;
use super::goal::Goal;
use super::live::{Contribution, Live};
use super::marks::mark_for;
use super::step::{Action, CREATE_ONLY, Purpose, Step};
use super::{named_lists, originals};
use crate::desired_object::DesiredObject;
use crate::fields::{FieldSet, concede, excluded, field, has_name, map_at, owner_references};
use crate::marks::{Keyring, Mark, Metadata, RESET_MANAGER, Role, Seal};
use crate::observed::{Holding, Observed, applied_fields, project};
use crate::policy::holds_secret;
use crate::values::canonical;

/// A new value for each key that a template generates. It is used only where the Secret lacks the key.
pub type Generated = BTreeMap<String, Value>;

fn apply(
    goal: &Goal,
    desired: &DesiredObject,
    body: Value,
    mark: &Mark,
    resource_version: &str,
    purpose: Purpose,
) -> Step {
    let mut object = desired.with_identity(body);
    add_mark(&mut object, goal, mark);
    object["metadata"]["resourceVersion"] = resource_version.into();
    if let Some(uid) = &mark.details().config_uid {
        let config = &desired.pair.config;
        let api_version = desired.pair.config.kind().api_version();
        let owner = json!({"apiVersion": api_version, "kind": config.kind(), "name": config.name(), "uid": uid});
        object["metadata"]["ownerReferences"] =
            owner_references(&object).cloned().chain([owner]).collect();
    }
    let manager = Seal::new(&goal.key, &desired.pair).manager(&goal.keyring, mark.role);
    Step {
        forgets: vec![desired.pair.clone()],
        ..Step::new(&desired.pair, &manager, Action::Apply(object), purpose)
    }
}

/// The field manager and the object of an apply that only asks, as a dry run, whether the server takes the values.
pub fn probing_apply(
    desired: &DesiredObject,
    observed: Option<&Observed>,
    keyring: &Keyring,
) -> (String, Value) {
    let mark = observed.and_then(|observed| observed.mark(&desired.pair));
    let role = mark.map_or(Role::Owner, |mark| mark.role);
    (
        Seal::new(&desired.key, &desired.pair).manager(keyring, role),
        desired.with_identity(first_body(desired, None, &Generated::new())),
    )
}

/// The body of a new object. What was left to others comes from the one that it replaces.
pub fn first_body(
    desired: &DesiredObject,
    predecessor: Option<&Value>,
    generated: &Generated,
) -> Value {
    let mut body = desired.initial.as_ref().unwrap_or(&desired.body).clone();
    for name in desired.generate.keys() {
        excluded::remove(&mut body, FieldPath::of_keys(&["data", name]).segments());
    }
    if let Some(predecessor) = predecessor {
        excluded::copy(&mut body, &desired.excluded, predecessor);
        let metadata = Metadata::of(predecessor);
        if !follows_replicas(
            &metadata,
            &applied_fields(&desired.key, &metadata, &desired.pair),
            true,
        ) {
            excluded::copy(&mut body, [excluded::replicas()], predecessor);
        }
    }
    named_lists::add_missing(desired, &mut body);
    for (name, value) in generated
        .iter()
        .filter(|(name, _)| desired.generate.contains_key(*name))
    {
        if !has_name(&body["data"], name) {
            map_at(&mut body, "data")[name] = value.clone();
        }
    }
    body
}

pub fn create(goal: &Goal, contribution: Contribution, generated: &Generated) -> Step {
    let desired = contribution.desired;
    let old = goal
        .remembered
        .as_ref()
        .and_then(|observed| observed.mark(&desired.pair));
    let was_in_place =
        old.is_some_and(|mark| mark.digest == desired.keyed_digest && mark.is_enforced());
    let purpose = if was_in_place && goal.predecessor.is_none() {
        Purpose::Repair
    } else {
        Purpose::Create
    };
    let mut mark = mark_for(goal, contribution, None, None);
    let was_secret = |it: &Value| holds_secret(it) || old.is_some_and(|old| old.secret);
    mark.secret |=
        !desired.excluded.is_empty() && goal.predecessor.as_deref().is_some_and(was_secret);
    let mut stores = None;
    if contribution.role == Role::Merged {
        stores = originals::record(goal, &mut mark, originals::of_creation(desired));
    }
    let body = first_body(desired, goal.predecessor.as_deref(), generated);
    Step {
        stores,
        leaves_only_defaults: true,
        ..apply(goal, desired, body, &mark, CREATE_ONLY, purpose)
    }
}

/// A changed template's apply, for an object that is ours alone and has nothing to carry over.
pub fn update_unread(goal: &Goal, desired: &DesiredObject, observed: &Observed) -> Option<Step> {
    let [holding] = &*observed.holdings else {
        return None;
    };
    let mark = mark_for(
        goal,
        Contribution {
            desired,
            role: Role::Owner,
        },
        Some(observed),
        None,
    );
    let is_plain = holding.mark.pair == desired.pair
        && holding.mark.is_owners()
        && holding.mark.digest != mark.digest
        && holding.intact
        && holding.complete
        // A plain creation leaves the fields with another manager.
        && !holding.fields.is_empty()
        && desired.generate.is_empty()
        && holding.mark.generated_keys().next().is_none()
        && !observed.traits.overlapped
        && !observed.terminating
        && observed.version != 0;
    if !is_plain {
        return None;
    }
    let is_theirs = |path: &FieldPath| {
        observed
            .traits
            .foreign
            .as_ref()
            .is_some_and(|set| set.at(&excluded::fields_of(path)).is_some())
    };
    let mut body = desired.body.clone();
    let mut left_to_others = desired.excluded.clone();
    for list in desired
        .named
        .keys()
        .chain(holding.mark.details().added.keys())
    {
        let path = FieldPath::of_keys(&[list]);
        if holding.fields.child(&field(list)).is_some() && !is_theirs(&path) {
            left_to_others.retain(|excluded| *excluded != path);
        } else if holding.mark.details().required.get(list) != mark.details().required.get(list) {
            return None;
        }
    }
    for (list, entries) in &desired.named {
        if !left_to_others.contains(&FieldPath::of_keys(&[list])) {
            body[list] = json!(entries);
        }
    }
    left_to_others.push(excluded::status().clone());
    let replicas = excluded::replicas();
    if is_theirs(replicas) {
        left_to_others.push(replicas.clone());
    } else {
        set_replicas(desired, &mut body);
    }
    let must_carry = left_to_others
        .iter()
        .any(|path| excluded::needs_carrying(path, &holding.fields));
    // The server ignores the version where the object has gone, and would make one with an old mark.
    map_at(&mut body, "metadata")["uid"] = observed.uid_text()?.into();
    (!must_carry).then(|| {
        apply(
            goal,
            desired,
            body,
            &mark,
            &observed.version.to_string(),
            Purpose::Update,
        )
    })
}

fn set_replicas(desired: &DesiredObject, body: &mut Value) {
    if let Some(replicas) = &desired.replicas {
        excluded::set(body, excluded::replicas().segments(), replicas.clone());
    }
}

/// Whoever scales takes the field out of our manager's set.
fn follows_replicas(metadata: &Metadata, ours: &FieldSet, is_edited: bool) -> bool {
    let path = excluded::fields_of(excluded::replicas());
    let mut managers = metadata
        .managed_fields
        .iter()
        .filter(|entry| entry.manager != RESET_MANAGER);
    ours.at(&path).is_some()
        || (is_edited && managers.all(|entry| entry.fields.at(&path).is_none()))
}

/// The one answer to "is it in place?": the pair's field manager holds every field that `desired`
/// states, with its value. Where the server spells those otherwise, it must have confirmed them.
pub fn is_in_place(desired: &DesiredObject, observed: &Observed) -> bool {
    observed.holding(&desired.pair).is_some_and(|holding| {
        holding.mark.digest == desired.keyed_digest
            && (holding.confirmed
                || (holding.has_values_of(&desired.key.kind, &desired.body)
                    && !has_lost_a_field(desired, holding, observed)))
    })
}

/// The canonical spelling leaves defaults out, so only this shows that someone has changed one.
fn has_lost_a_field(desired: &DesiredObject, holding: &Holding, observed: &Observed) -> bool {
    let foreign = observed.traits.foreign.as_ref();
    // The server stores no zero value, so each of our applies that states one takes it from the last.
    let ours = || FieldSet::union(observed.enforced().map(|holding| &*holding.fields));
    (holding.fields.lacks(&desired.body) && ours().lacks(&desired.body))
        || foreign.is_some_and(|theirs| theirs.fills(&desired.body))
}

/// An apply that spells a value otherwise than it is stored, as `500` for `"500"`, takes it from those who share it.
fn as_others_spell_it(live: &Live, desired: &DesiredObject) -> Value {
    let spelled = |body: &Value| canonical(&desired.key.kind, body.clone());
    let mut body = desired.body.clone();
    for other in live
        .observed
        .enforced()
        .filter(|it| it.mark.pair != desired.pair)
    {
        let mut shared = body.clone();
        concede(&mut shared, &project(&other.fields, live.object));
        if spelled(&shared) == spelled(&body) {
            body = shared;
        }
    }
    body
}

/// The apply to a live object, unless its mark and values are in place.
pub fn enforce(live: &Live, contribution: Contribution, generated: &Generated) -> Option<Step> {
    let Contribution { desired, role } = contribution;
    let mut mark = mark_for(
        live.goal,
        contribution,
        Some(live.observed),
        Some(live.object),
    );
    let holding = live.observed.holding(&desired.pair);
    let lacking = Vec::from_iter(
        desired
            .generate
            .keys()
            .filter(|name| !has_name(&live.object["data"], name)),
    );
    let has_mark = holding.is_some_and(|holding| holding.mark == mark);
    let is_intact = has_mark && holding.is_some_and(|holding| holding.intact);
    let has_values = lacking.is_empty() && is_in_place(desired, live.observed);
    if is_intact && has_values {
        return None;
    }
    let is_edited = holding
        .is_none_or(|holding| (holding.mark.digest, holding.mark.role) != (mark.digest, role));
    let purpose = match (is_edited, has_mark) {
        (true, _) => Purpose::Update,
        (false, false) if has_values || !lacking.is_empty() => Purpose::Bookkeeping,
        (false, _) => Purpose::Repair,
    };
    // Whoever took the mark away may have spent its serial.
    if !is_intact && !mark.is_copy {
        mark.serial = live.goal.serial;
    }
    let mut stores = None;
    if role == Role::Merged {
        stores = originals::record_merge(live, desired, &mut mark);
    }

    let mut ours = applied_fields(&live.goal.key, live.metadata, &desired.pair);
    ours.remove(&[field("metadata"), field("ownerReferences")]);
    let mut body = as_others_spell_it(live, desired);
    if follows_replicas(live.metadata, &ours, is_edited) {
        set_replicas(desired, &mut body);
    } else {
        excluded::carry(&mut body, [excluded::replicas()], live.object, &ours);
    }
    excluded::carry(&mut body, [excluded::status()], live.object, &ours);
    excluded::carry(&mut body, &desired.excluded, live.object, &ours);
    for (name, value) in generated.iter().filter(|(name, _)| lacking.contains(name)) {
        map_at(&mut body, "data")[name] = value.clone();
    }
    // With only a version, an apply would make the object again if it had just been deleted.
    map_at(&mut body, "metadata")["uid"] = live.metadata.uid.as_str().into();
    let is_tentative = is_intact
        && lacking.is_empty()
        && holding.is_some_and(|holding| !has_lost_a_field(desired, holding, live.observed));
    let version = &live.metadata.resource_version;
    Some(Step {
        stores,
        is_tentative,
        ..apply(live.goal, desired, body, &mark, version, purpose)
    })
}
