//! Getting past what an apply cannot: it merges, so a changed list key or the other half of a union
//! stays beside our value, and the result is wrong or invalid.

use serde_json::Value;

use super::edit::Edit;
use super::live::{Contribution, Live};
use super::step::{Action, Purpose, Step};
use super::tidy::replace_spec;
use crate::desired_object::DesiredObject;
use crate::fields::{FieldSet, excluded, field, merge, spec_of, take_nulls};
use crate::marks::{RESET_MANAGER, Role};
use crate::observed::project;
use crate::policy::may_write;
use crate::values::undo_image_change;

/// Gives an item of ours back the key that someone changed, such as a port's number or a container's name,
/// and takes away the defaults that followed from their change.
pub fn undo_renames(live: &Live, contribution: Contribution) -> Option<Step> {
    let Contribution { desired, role } = contribution;
    let holding = live.observed.holding(&desired.pair)?;
    if role != Role::Owner
        || holding.mark.digest != desired.keyed_digest
        || !holding.fields.lacks(&desired.body)
    {
        return None;
    }
    let ours = FieldSet::union(
        live.observed
            .holdings
            .iter()
            .map(|holding| &*holding.fields),
    );
    let mut edit = Edit::of(live);
    rename_back(&mut edit.object, &desired.body, &live.schema(), Some(&ours));
    edit.into_step(&desired.pair, RESET_MANAGER, Purpose::Repair)
}

fn rename_back(value: &mut Value, wanted: &Value, schema: &FieldSet, ours: Option<&FieldSet>) {
    match (value, wanted) {
        (Value::Object(fields), Value::Object(wanted)) => {
            undo_image_change(fields, wanted);
            for (name, value) in fields {
                let step = field(name);
                if let (Some(wanted), Some(schema)) = (wanted.get(name), schema.child(&step)) {
                    rename_back(
                        value,
                        wanted,
                        schema,
                        ours.and_then(|ours| ours.child(&step)),
                    );
                }
            }
        }
        (Value::Array(items), Value::Array(all_wanted)) => {
            let Some(keys) = schema.key_names() else {
                return;
            };
            for wanted in all_wanted {
                if let Some(item) = items.iter_mut().find(|item| has_keys(item, wanted, &keys)) {
                    if let Some(schema) = schema.item(item) {
                        let ours = ours.and_then(|ours| ours.item(item));
                        rename_back(item, wanted, schema, ours);
                    }
                    continue;
                }
                let is_renamed = |item: &&mut Value| {
                    ours.is_none_or(|ours| ours.item(item).is_none())
                        && !all_wanted.iter().any(|other| has_keys(item, other, &keys))
                        && has_other_scalars(item, wanted, &keys)
                };
                if let Some(Value::Object(item)) = items.iter_mut().find(is_renamed) {
                    // A default may have followed the changed key, as a targetPort follows its port.
                    let changed = Vec::from_iter(keys.iter().filter_map(|name| item.remove(name)));
                    item.retain(|name, value| {
                        wanted.get(name).is_some() || !changed.contains(value)
                    });
                    item.extend(
                        keys.iter()
                            .filter_map(|name| Some((name.clone(), wanted.get(name)?.clone()))),
                    );
                }
            }
        }
        _ => {}
    }
}

/// A key that the template leaves out is defaulted.
fn has_keys(item: &Value, wanted: &Value, keys: &[String]) -> bool {
    keys.iter()
        .all(|name| wanted.get(name).is_none_or(|value| item[name] == *value))
}

fn has_other_scalars(item: &Value, wanted: &Value, keys: &[String]) -> bool {
    let is_same = |name: &String, value: &Value| match item.get(name) {
        _ if keys.contains(name) || value.is_object() || value.is_array() => true,
        Some(present) => present == value,
        // The server does not store most zero values.
        None => *value == false || *value == 0 || *value == "",
    };
    let mut fields = wanted.as_object().into_iter().flatten();
    fields.all(|(name, value)| is_same(name, value))
}

/// The apply with the present values of the fields that the template sets to null, which a new object may get too.
pub fn keeping_nulls(refused: &Step, live: &Live) -> Option<Step> {
    let (Action::Apply(applied), Some(desired)) =
        (&refused.action, live.goal.desired(&refused.pair))
    else {
        return None;
    };
    let mut nulls = FieldSet::default();
    desired.cleared.iter().for_each(|path| nulls.insert(path));
    let mut kept = applied.clone();
    merge(&mut kept, project(&nulls, live.object));
    (kept != *applied).then(|| Step {
        action: Action::Apply(kept),
        ..refused.clone()
    })
}

/// Steps that may do in place of an apply that the server found invalid, the gentlest first.
pub fn alternatives(refused: &Step, live: Option<&Live>, invalid_fields: &[&str]) -> Vec<Step> {
    let Action::Apply(applied) = &refused.action else {
        return Vec::new();
    };
    let mut steps = Vec::new();
    // A custom kind's schema may not allow a null.
    let mut without_nulls = applied.clone();
    take_nulls(&mut without_nulls, None, &mut Vec::new());
    if without_nulls != *applied {
        steps.push(Step {
            action: Action::Apply(without_nulls),
            ..refused.clone()
        });
    }
    // The steps below leave out the metadata, so they would write half of a render that stays refused.
    let blames_metadata = invalid_fields.iter().any(|it| it.starts_with("metadata"));
    if let Some(live) = live.filter(|_| !blames_metadata)
        && let Some(desired) = live.goal.desired(&refused.pair)
        && may_write(desired, live.observed, live.goal.own_namespace.as_ref())
            == Ok(Some(Role::Owner))
    {
        let gentle = around_fields(live, desired, refused, invalid_fields);
        // With nothing in its way, it is the template that is invalid.
        let is_obstructed = gentle.is_some() || live.observed.traits.foreign.is_some();
        steps.extend(gentle);
        steps.extend(whole(live, desired, refused).filter(|_| is_obstructed));
    }
    steps
}

/// The refused `apply` as a patch, without what stands in its way at `invalid_fields`.
fn around_fields(
    live: &Live,
    desired: &DesiredObject,
    apply: &Step,
    invalid_fields: &[&str],
) -> Option<Step> {
    let merged = spec_of(&apply.foresee(Some(live.object.clone()))?);
    let mut spec = merged.clone();
    let schema = live.schema();
    for path in invalid_fields {
        let steps = Vec::from_iter(path.split(['.', ']']).flat_map(
            |part| match part.split_once('[') {
                Some((name, _)) => vec![Some(name), None],
                None if part.is_empty() => Vec::new(),
                None => vec![Some(part)],
            },
        ));
        clear_way(&mut spec, &desired.body, Some(&schema), &steps);
    }
    (spec != merged).then(|| replacement(live, desired, spec, apply.purpose))?
}

/// The same without anything that no template says.
fn whole(live: &Live, desired: &DesiredObject, apply: &Step) -> Option<Step> {
    let others = live
        .observed
        .holdings
        .iter()
        .filter(|holding| holding.mark.pair != desired.pair);
    let others = FieldSet::union(others.map(|holding| &*holding.fields));
    let mut spec = spec_of(&if others.is_empty() {
        Value::Null
    } else {
        others.project(live.object)
    });
    merge(&mut spec, spec_of(&desired.body));
    replacement(live, desired, spec, apply.purpose)
}

fn replacement(
    live: &Live,
    desired: &DesiredObject,
    mut spec: Value,
    purpose: Purpose,
) -> Option<Step> {
    for desired in &live.goal.desired_objects {
        excluded::copy(&mut spec, &desired.excluded, live.object);
    }
    excluded::copy(&mut spec, [excluded::replicas()], live.object);
    let mut edit = Edit::of(live);
    replace_spec(&mut edit.object, spec_of(&spec));
    if let Some(mark) = live
        .observed
        .mark(&desired.pair)
        .filter(|mark| desired.secret && !mark.secret)
    {
        let mut mark = mark.clone();
        mark.secret = true;
        edit.write_mark(&mark);
    }
    edit.into_step(&desired.pair, RESET_MANAGER, purpose)
}

/// `path` has none for a list's index, which is of the server's own merge and so stands for any item.
fn clear_way(value: &mut Value, wanted: &Value, schema: Option<&FieldSet>, path: &[Option<&str>]) {
    match (value, path) {
        (Value::Object(fields), [Some(name), ..]) if wanted.get(name).is_none() => {
            drop(fields.remove(*name))
        }
        // Our own field is blamed, for being beside another.
        (Value::Object(fields), [Some(_)] | []) => {
            fields.retain(|name, _| wanted.get(name).is_some())
        }
        (Value::Object(fields), [Some(name), rest @ ..]) => {
            if let Some(value) = fields.get_mut(*name) {
                clear_way(
                    value,
                    &wanted[name],
                    schema.and_then(|schema| schema.child(&field(name))),
                    rest,
                );
            }
        }
        (Value::Array(items), [None, rest @ ..]) => {
            let (Some(keys), Value::Array(all_wanted)) =
                (schema.and_then(FieldSet::key_names), wanted)
            else {
                return;
            };
            let wanted_as = |item: &Value| {
                all_wanted
                    .iter()
                    .find(|wanted| has_keys(item, wanted, &keys))
            };
            let repeats_ours = |item: &Value| matches!(rest, [Some(name)] if all_wanted.iter().any(|wanted| wanted[name] == item[name]));
            let length = items.len();
            items.retain(|item| wanted_as(item).is_some() || !repeats_ours(item));
            if items.len() < length {
                return;
            }
            for item in items {
                if let Some(wanted) = wanted_as(item) {
                    let schema = schema.and_then(|schema| schema.item(item));
                    clear_way(item, wanted, schema, rest);
                }
            }
        }
        _ => {}
    }
}
