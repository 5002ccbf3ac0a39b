//! Dicts. Where Go's order is left to chance, keys are sorted.

use super::{Body, Call, Function, MANY, fixed, special, variadic};
use crate::{Budget, List, Map, Result, Value, value::Entries};

pub(super) static FUNCTIONS: &[Function] = &[
    variadic("dict", 0, dict),
    fixed("get", 2, |c| {
        let key = c.text(1)?;
        Ok(c.map(0)?.get(key).unwrap_or_else(|| {
            c.budget.note_missing(key);
            "".into()
        }))
    }),
    fixed("hasKey", 2, |c| {
        Ok(c.map(0)?.get(c.text(1)?).is_some().into())
    }),
    special(
        "set",
        3,
        3,
        Body::Mutating(|c| {
            let map = c.map(0)?;
            map.insert(c.text(1)?.clone(), c.args[2].clone(), c.budget)?;
            Ok(map.into())
        }),
    ),
    special(
        "unset",
        2,
        2,
        Body::Mutating(|c| {
            let (map, key) = (c.map(0)?, c.text(1)?);
            if !map.is_nil() {
                map.remove(key, c.budget)?;
            }
            Ok(map.into())
        }),
    ),
    variadic("keys", 0, keys),
    fixed("values", 1, |c| {
        Ok(List::new(c.map(0)?.entries().values().cloned().collect()).into())
    }),
    variadic("pluck", 1, pluck),
    variadic("pick", 1, pick),
    variadic("omit", 1, omit),
    variadic("dig", 3, dig),
    special("merge", 1, MANY, Body::Mutating(|c| merge(c, false))).or("mustMerge"),
    special(
        "mergeOverwrite",
        1,
        MANY,
        Body::Mutating(|c| merge(c, true)),
    )
    .or("mustMergeOverwrite"),
    fixed("deepCopy", 1, |c| match c.args[0] {
        Value::Missing(_) | Value::Nil => Err(c.wrong_type(0, "a value")),
        _ => deep_copy(&c.args[0], c.budget, 0),
    })
    .or("mustDeepCopy"),
];

fn new_dict(entries: Entries, budget: &mut Budget) -> Result<Map> {
    budget.dict(entries.len())?;
    Ok(Map::dict(entries))
}

/// A dict with the same entries, which may be changed.
pub(super) fn writable_copy(map: &Map, budget: &mut Budget) -> Result<Map> {
    new_dict(Entries::clone(&map.entries()), budget)
}

fn dict(c: &mut Call) -> Result<Value> {
    let mut entries = Entries::new();
    for index in (0..c.args.len()).step_by(2) {
        let value = c.args.get(index + 1).cloned().unwrap_or_else(|| "".into());
        entries.insert(c.printed(index)?, value);
    }
    new_dict(entries, c.budget).map(Value::from)
}

fn keys(c: &mut Call) -> Result<Value> {
    let mut keys = Vec::new();
    for index in 0..c.args.len() {
        let entries = c.map(index)?.entries();
        c.budget.step(entries.len())?;
        keys.extend(entries.keys().cloned());
    }
    Ok(List::of_strings(keys).into())
}

fn pluck(c: &mut Call) -> Result<Value> {
    let key = c.text(0)?;
    c.budget.scan(key.len() * c.args.len())?;
    let mut found = Vec::new();
    for index in 1..c.args.len() {
        found.extend(c.map(index)?.get(key));
    }
    Ok(List::new(found).into())
}

fn pick(c: &mut Call) -> Result<Value> {
    let map = c.map(0)?;
    let mut entries = Entries::new();
    for index in 1..c.args.len() {
        let key = c.text(index)?;
        entries.extend(map.get(key).map(|value| (key.clone(), value)));
    }
    new_dict(entries, c.budget).map(Value::from)
}

fn omit(c: &mut Call) -> Result<Value> {
    let map = writable_copy(&c.map(0)?, c.budget)?;
    for index in 1..c.args.len() {
        map.remove(c.text(index)?, c.budget)?;
    }
    Ok(map.into())
}

fn dig(c: &mut Call) -> Result<Value> {
    let last = c.args.len() - 1;
    let keys = (0..last - 1)
        .map(|index| c.text(index))
        .collect::<Result<Vec<_>>>()?;
    let mut value = c.args[last].clone();
    for key in keys {
        let Value::Map(map) = &value else {
            return Err(c.wrong_type(last, "dicts all the way down"));
        };
        match map.get(key) {
            Some(found) => value = found,
            None => return Ok(c.args[last - 1].clone()),
        }
    }
    Ok(value)
}

fn merge(c: &mut Call, overwrite: bool) -> Result<Value> {
    let mut target = c.map(0)?;
    for index in 1..c.args.len() {
        let source = c.map(index)?;
        if !target.is_mutable() && !source.is_nil() {
            target.refuse_if_shared(c.budget)?;
            target = writable_copy(&target, c.budget)?;
        }
        merge_into(&target, &source, overwrite, c.budget, 0)?;
    }
    Ok(target.into())
}

/// An empty value counts as absent, and a dict never replaces anything else that is there.
fn merge_into(
    target: &Map,
    source: &Map,
    overwrite: bool,
    budget: &mut Budget,
    depth: usize,
) -> Result<()> {
    for (key, new) in source.entries().iter() {
        budget.visit(depth)?;
        budget.scan(key.len())?;
        let old = target.get(key).unwrap_or_default();
        let replacement = match (&old, new) {
            (Value::Map(old), Value::Map(new)) if !old.is_nil() && !new.is_empty() => {
                let merged = if old.is_mutable() {
                    old.clone()
                } else {
                    old.refuse_if_shared(budget)?;
                    writable_copy(old, budget)?
                };
                merge_into(&merged, new, overwrite, budget, depth + 1)?;
                if merged.is_empty() {
                    Some(new.clone().into())
                } else {
                    (!old.is_mutable()).then(|| merged.into())
                }
            }
            (_, Value::Missing(_) | Value::Nil) => overwrite.then(|| new.clone()),
            (_, Value::Map(_)) => (!old.is_true()).then(|| new.clone()),
            _ => (overwrite || !old.is_true()).then(|| new.clone()),
        };
        if let Some(value) = replacement {
            target.insert(key.clone(), value, budget)?;
        }
    }
    Ok(())
}

/// Shares whatever cannot be changed.
pub(super) fn deep_copy(value: &Value, budget: &mut Budget, depth: usize) -> Result<Value> {
    budget.visit(depth)?;
    match value {
        Value::List(list) if !list.is_empty() => {
            let items = list.iter().map(|item| deep_copy(item, budget, depth + 1));
            let copy = List::typed(list.type_name(), items.collect::<Result<_>>()?);
            budget.pay_for(copy.into())
        }
        Value::Map(map) if !map.holds_strings() && !map.is_nil() => {
            map.pay_for_reading(budget)?;
            let mut entries = Entries::new();
            for (key, item) in map.entries().iter() {
                budget.scan(key.len())?;
                entries.insert(key.clone(), deep_copy(item, budget, depth + 1)?);
            }
            new_dict(entries, budget).map(Value::from)
        }
        other => Ok(other.clone()),
    }
}
