//! Equality and order.

use std::cmp::Ordering;

use super::{Call, Function, fixed, variadic};
use crate::{Budget, Error, JsonForm, Result, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    variadic("eq", 2, eq),
    fixed("ne", 2, |c| {
        Ok((!equal(&c.args[0], &c.args[1], c.budget)?).into())
    }),
    fixed("lt", 2, |c| Ok((order(c)? == Some(Ordering::Less)).into())),
    fixed("le", 2, |c| {
        Ok(order(c)?.is_some_and(Ordering::is_le).into())
    }),
    // Go defines these two by negation, which shows with NaN.
    fixed("gt", 2, |c| {
        Ok(order(c)?.is_none_or(Ordering::is_gt).into())
    }),
    fixed("ge", 2, |c| {
        Ok(order(c)?.is_none_or(Ordering::is_ge).into())
    }),
    fixed("deepEqual", 2, |c| {
        Ok(deep_equal(&c.args[0], &c.args[1], c.budget, 0)?.into())
    }),
];

fn incomparable(a: &Value, b: &Value) -> Error {
    Error::execution(format!(
        "cannot compare {} with {}",
        a.type_name(),
        b.type_name()
    ))
}

fn eq(c: &mut Call) -> Result<Value> {
    for other in &c.args[1..] {
        if equal(&c.args[0], other, c.budget)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn equal(a: &Value, b: &Value, budget: &mut Budget) -> Result<bool> {
    use Value::{Bool, Float, List, Map, NilPointer, String, Struct};
    budget.note_comparison(a, b);
    if let (Some(a), Some(b)) = (a.as_int(), b.as_int()) {
        return Ok(a == b);
    }
    match (a, b) {
        (String(_), String(_))
        | (Bool(_), Bool(_))
        | (Float(_), Float(_))
        | (Struct(_), Struct(_)) => deep_equal(a, b, budget, 0),
        _ if a.is_nil() || b.is_nil() => Ok(a.equals_nil() && b.equals_nil()),
        (List(_), List(_))
        | (Map(_), Map(_))
        | (NilPointer(_) | Struct(_), NilPointer(_) | Struct(_))
            if a.equals_nil() || b.equals_nil() =>
        {
            Ok(a.equals_nil() && b.equals_nil())
        }
        _ => Err(incomparable(a, b)),
    }
}

fn order(c: &mut Call) -> Result<Option<Ordering>> {
    if let (Some(a), Some(b)) = (c.args[0].as_int(), c.args[1].as_int()) {
        return Ok(a.partial_cmp(&b));
    }
    match (&c.args[0], &c.args[1]) {
        (Value::Float(a), Value::Float(b)) => Ok(a.partial_cmp(b)),
        (Value::String(_), Value::String(_)) => Ok(c.text(0)?.partial_cmp(c.text(1)?)),
        (Value::Missing(key), _) | (_, Value::Missing(key)) => Err(Error::missing_key(key)),
        (a, b) => Err(incomparable(a, b)),
    }
}

/// `reflect.DeepEqual`, for which values of different types always differ.
pub(super) fn deep_equal(a: &Value, b: &Value, budget: &mut Budget, depth: usize) -> Result<bool> {
    budget.visit(depth)?;
    if a.type_name() != b.type_name() || a.equals_nil() != b.equals_nil() {
        return Ok(false);
    }
    match (a, b) {
        (Value::Bool(a), Value::Bool(b)) => Ok(a == b),
        (Value::Int(a), Value::Int(b)) | (Value::Int64(a), Value::Int64(b)) => Ok(a == b),
        (Value::Float(a), Value::Float(b)) => Ok(a == b),
        (Value::String(a), Value::String(b)) => budget.scan(a.len().min(b.len())).map(|()| a == b),
        (Value::List(a), Value::List(b)) => {
            Ok(a.len() == b.len() && all_equal(a.iter().zip(b.iter()), budget, depth)?)
        }
        (Value::Map(a), Value::Map(b)) => {
            let (a, b) = (a.entries(), b.entries());
            budget.scan(a.keys().map(|key| key.len() + 16).sum())?;
            Ok(a.keys().eq(b.keys()) && all_equal(a.values().zip(b.values()), budget, depth)?)
        }
        (Value::Struct(a), Value::Struct(b)) => match (a.json(), b.json()) {
            (JsonForm::Value(a), JsonForm::Value(b)) => deep_equal(&a, &b, budget, depth + 1),
            (JsonForm::Object(a), JsonForm::Object(b)) => {
                let values = a.iter().zip(&b).map(|(a, b)| (&a.1, &b.1));
                Ok(a.iter().map(|m| m.0).eq(b.iter().map(|m| m.0))
                    && all_equal(values, budget, depth)?)
            }
            _ => Ok(false),
        },
        _ => Ok(a.equals_nil()),
    }
}

fn all_equal<'a>(
    pairs: impl Iterator<Item = (&'a Value, &'a Value)>,
    budget: &mut Budget,
    depth: usize,
) -> Result<bool> {
    for (a, b) in pairs {
        if !deep_equal(a, b, budget, depth + 1)? {
            return Ok(false);
        }
    }
    Ok(true)
}
