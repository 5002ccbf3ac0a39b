//! What a merge overwrote, and putting it back.

use std::collections::BTreeMap;

use serde_json::Value;

use super::edit::Edit;
use super::goal::Goal;
use super::live::Live;
use super::named_lists;
use super::step::{Purpose, Step};
use crate::desired_object::DesiredObject;
use crate::digest::Digest;
use crate::fields::{FieldSet, encoded, excluded, value_at, value_at_mut};
use crate::marks::{Before, Mark, Original, RELEASED_MANAGER, Seal};
use crate::names::{Name, Pair};
use crate::observed::{Holding, Observed, applied_fields};

/// An object's annotations may hold 256 KiB in all, and every mark is kept in memory.
const MAX_BYTES_IN_MARK: usize = 3 << 10;

/// Where the stored ones are lost, what we hold stays, unless it is a grant.
pub fn recorded(live: &Live, holding: &Holding) -> Vec<Original> {
    let mut originals = as_recorded(live, holding);
    // An inventory that is behind may tell of a merge that was withdrawn. Others then hold its fields.
    if holding.mark == holding.mark.reminder() && !holding.intact && holding.fields.is_empty() {
        let held = live.schema();
        originals.retain(|original| held.at(&original.path).is_none());
    }
    originals
}

fn as_recorded(live: &Live, holding: &Holding) -> Vec<Original> {
    let details = holding.mark.details();
    let Some(name) = details.stored_originals else {
        return details.originals.clone();
    };
    if let Some(Some(originals)) = live.stored.get(&name) {
        return originals.clone();
    }
    let held = holding.fields.project(live.object);
    let leaves = holding
        .fields
        .leaves(&held)
        .into_iter()
        .filter(|_| !live.goal.key.kind.is_rbac());
    leaves
        .map(|(path, _)| Original {
            path,
            was: Before::Unrecorded,
        })
        .collect()
}

/// Stored originals. Grants are written back with our rights, so their name must vouch for them.
pub fn read(goal: &Goal, stored_as: Digest, json: &[u8]) -> Option<Vec<Original>> {
    let originals: Vec<Original> = serde_json::from_slice(json).ok()?;
    let marked = goal
        .remembered
        .iter()
        .flat_map(Observed::marks)
        .map(|mark| &mark.pair);
    let mut pairs = marked.chain(goal.pairs());
    let is_genuine =
        !goal.key.kind.is_rbac() || pairs.any(|pair| name(goal, pair, &originals) == stored_as);
    is_genuine.then_some(originals)
}

/// Puts the originals into the mark, or returns them to be stored.
pub fn record(goal: &Goal, mark: &mut Mark, originals: Vec<Original>) -> Option<(Digest, Vec<u8>)> {
    let json = serde_json::to_vec(&originals).unwrap_or_default();
    let name = (json.len() > MAX_BYTES_IN_MARK).then(|| name(goal, &mark.pair, &originals));
    mark.edit_details(|details| {
        details.stored_originals = name;
        details.originals = if name.is_some() {
            Vec::new()
        } else {
            originals
        };
    });
    Some((name?, json))
}

/// The same for a merge. Stored originals that are missing may yet be restored, so the mark goes on
/// naming them, unless the merge overwrites more.
pub fn record_merge(
    live: &Live,
    desired: &DesiredObject,
    mark: &mut Mark,
) -> Option<(Digest, Vec<u8>)> {
    let originals = of_merge(live, desired);
    let missing = live.observed.holding(&desired.pair).and_then(|holding| {
        let name = holding.mark.details().stored_originals?;
        let is_new = |it: &Original| {
            matches!(it.was, Before::Value(_)) && holding.fields.at(&it.path).is_none()
        };
        let is_missing = !matches!(live.stored.get(&name), Some(Some(_)));
        (is_missing && !originals.iter().any(is_new)).then_some(name)
    });
    if missing.is_none() || live.goal.key.kind.is_rbac() {
        return record(live.goal, mark, originals);
    }
    mark.edit_details(|details| details.stored_originals = missing);
    None
}

fn name(goal: &Goal, pair: &Pair, originals: &[Original]) -> Digest {
    goal.keyring.digest(&(
        "originals",
        Seal::new(&goal.key, pair).annotation,
        originals,
    ))
}

pub fn of_creation(desired: &DesiredObject) -> Vec<Original> {
    let leaves = FieldSet::default().leaves(&desired.body).into_iter();
    leaves
        .map(|(path, _)| Original {
            path,
            was: Before::Absent,
        })
        .collect()
}

/// Each field of `desired`, and the latest value that someone else gave it.
pub fn of_merge(live: &Live, desired: &DesiredObject) -> Vec<Original> {
    let schema = live.schema();
    let mut holdings = Vec::from_iter(live.observed.holdings.iter());
    holdings.sort_by_key(|holding| holding.mark.pair != desired.pair);
    let earlier = Vec::from_iter(holdings.iter().flat_map(|holding| recorded(live, holding)));
    let earlier = BTreeMap::from_iter(
        earlier
            .iter()
            .rev()
            .map(|original| (&original.path[..], original)),
    );
    let applied = applied_fields(&live.goal.key, live.metadata, &desired.pair);
    // A restore keeps the marks, and may drop the managers that tell whose a value is.
    let seals = Seal::all(&live.goal.key, &desired.pair);
    let has_manager = live
        .metadata
        .managed_fields
        .iter()
        .any(|entry| seals.iter().any(|seal| seal.names(entry)));
    let unmanaged = live
        .observed
        .holding(&desired.pair)
        .filter(|_| !has_manager);

    let mut originals: Vec<Original> = Vec::new();
    for (path, wanted) in schema.leaves(&desired.body) {
        let present = value_at(live.object, &path);
        // A list that was recorded whole is split into items once we hold some.
        let earlier = (1..=path.len()).find_map(|length| earlier.get(&path[..length]));
        let is_ours = |path: &[Name]| {
            unmanaged.is_some_and(|holding| holding.intact || present == Some(wanted))
                || holdings
                    .iter()
                    .any(|holding| holding.fields.at(path).is_some())
        };
        let adds_nothing = wanted.as_object().is_some_and(|fields| fields.is_empty())
            && schema.at(&path).is_some_and(|set| !set.is_empty());
        let original = match earlier.filter(|earlier| is_ours(&earlier.path)) {
            _ if adds_nothing => continue,
            Some(earlier) if earlier.was != Before::Unrecorded || present == Some(wanted) => {
                (*earlier).clone()
            }
            _ => {
                let was = before(live, &path, present, wanted, applied.at(&path).is_some());
                Original { path, was }
            }
        };
        if originals.last() != Some(&original) {
            originals.push(original);
        }
    }
    originals
}

/// `is_applied` is true where the value is under our manager's name, as after a mark was lost. That
/// proves nothing, but taking a grant or a credential away is within the rights of whoever could forge it.
fn before(
    live: &Live,
    path: &[Name],
    present: Option<&Value>,
    wanted: &Value,
    is_applied: bool,
) -> Before {
    let kind = &live.goal.key.kind;
    match present {
        None => Before::Absent,
        Some(value) if kind.is_secret() && path[0] == "f:data" && value != "" => {
            if value == wanted && !is_applied {
                Before::Unrecorded
            } else {
                without_value(live.object, path)
            }
        }
        Some(_) if is_applied && kind.is_rbac() && path[0] != "f:roleRef" => Before::Absent,
        Some(value) => Before::Value(value.clone()),
    }
}

/// What is left of a Secret's key once our value has gone. Some types require theirs.
fn without_value(secret: &Value, path: &[Name]) -> Before {
    let name = path.last().map_or("", |name| name.trim_start_matches("f:"));
    let blank = match (
        secret["type"]
            .as_str()
            .and_then(|name| name.strip_prefix("kubernetes.io/")),
        name,
    ) {
        (Some("tls"), "tls.crt" | "tls.key") | (Some("basic-auth"), "username" | "password") => "",
        (Some("dockerconfigjson" | "dockercfg"), ".dockerconfigjson" | ".dockercfg") => "{}",
        (Some("ssh-auth"), "ssh-privatekey") => "\n",
        _ => return Before::Absent,
    };
    Before::Value(encoded(blank))
}

/// The fields of a merge that are ours to take back. Anyone who may patch the object can erase its managers,
/// so that includes what nobody holds, and every grant whoever holds it.
pub fn merged_fields(live: &Live, holding: &Holding) -> FieldSet {
    let schema = live.schema();
    let mut fields = FieldSet::clone(&holding.fields);
    let is_restored = holding.intact && fields.is_empty();
    for Original { path, .. } in recorded(live, holding) {
        let is_grant = live.goal.key.kind.is_rbac() && path[0] != "f:metadata";
        if !holding.mark.details().is_doubted
            && (is_grant || is_restored || schema.at(&path).is_none())
        {
            fields.insert(&path);
        }
    }
    fields
}

/// Puts back the chosen originals that only this pair still holds, and returns all their paths.
pub fn put_back(
    live: &Live,
    pair: &Pair,
    edit: &mut Edit,
    is_chosen: impl Fn(&Original) -> bool,
) -> FieldSet {
    let mut paths = FieldSet::default();
    let Some(holding) = live
        .observed
        .holding(pair)
        .filter(|holding| holding.mark.is_merged())
    else {
        return paths;
    };
    let ours = merged_fields(live, holding);
    for original in recorded(live, holding) {
        let held = ours.at(&original.path);
        let Some(held) = held.filter(|_| original.was != Before::Absent && is_chosen(&original))
        else {
            continue;
        };
        let mut others = live
            .observed
            .holdings
            .iter()
            .filter(|other| other.mark.pair != *pair);
        if let Before::Value(value) = original.was
            && let Some(slot) = value_at_mut(&mut edit.object, &original.path)
            && (held.is_empty() || value.is_array())
            && !(holding.mark.details().is_doubted && live.goal.desired(pair).is_none())
            && others.all(|other| other.fields.at(&original.path).is_none())
        {
            *slot = value;
        }
        paths.insert(&original.path);
    }
    paths
}

/// Undoes the parts of a merge that the template no longer has.
pub fn put_back_dropped(live: &Live, desired: &DesiredObject) -> Option<Step> {
    let mark = live
        .observed
        .mark(&desired.pair)
        .filter(|mark| mark.digest != desired.keyed_digest)?;
    let is_excluded = |path: &[Name]| {
        desired
            .excluded
            .iter()
            .any(|excluded| path.starts_with(&excluded::fields_of(excluded)))
    };
    let is_dropped = |original: &Original| {
        value_at(&desired.body, &original.path).is_none() && !is_excluded(&original.path)
    };
    let mut edit = Edit::of(live);
    let dropped = put_back(live, &desired.pair, &mut edit, is_dropped);
    let seal = Seal::new(&live.goal.key, &desired.pair);
    edit.change_managers(
        |entry| seal.names(entry) && !dropped.is_empty(),
        |fields| fields.minus(&dropped),
    );
    named_lists::remove_dropped(mark, Some(desired), live.observed, &mut edit);
    edit.into_step(&desired.pair, RELEASED_MANAGER, Purpose::Update)
}
