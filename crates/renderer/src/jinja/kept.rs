//! Bounds on what `set` stores.
//!
//! minijinja follows nested values by recursion, and counts references to free them. A loop that
//! nests a value ever deeper would overflow the stack, and a namespace inside itself would leak.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};
use nsconfig_yaml::MAX_DEPTH;

use super::variables::View;

/// The filters that [`super::source`] puts after each assignment, and each operand that becomes text.
pub(super) const CHECK: &str = "nsconfig_check";
pub(super) const OPERAND: &str = "nsconfig_operand";
pub(super) const COPY: &str = "nsconfig_copy";

/// Charges for a value that lies `depth` lists or maps down.
pub(super) fn visit(state: &State, depth: usize) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        let message = format!(
            "the template passes the limit on nesting of lists and dicts ({MAX_DEPTH} levels)"
        );
        return Err(Error::new(ErrorKind::InvalidOperation, message));
    }
    state.consume_fuel(1)
}

pub(super) fn charge_for_text(state: &State, value: &Value) -> Result<(), Error> {
    const BYTES_PER_FUEL: usize = 64;
    state.consume_fuel((value.as_bytes().map_or(0, <[u8]>::len) / BYTES_PER_FUEL) as u64)
}

/// For a variable. A slice is made real, since it would otherwise hide what it was cut from.
pub(super) fn variable(state: &State, value: Value) -> Result<Value, Error> {
    match value.kind() {
        _ if is_view(&value) => Ok(value),
        ValueKind::Iterable => copy(state, &value, 0),
        _ => check(state, &value, 0).map(|()| value),
    }
}

/// Charges for all that a list or dict holds, however often it holds the same text.
pub(super) fn check(state: &State, value: &Value, depth: usize) -> Result<(), Error> {
    if !is_container(value) {
        return if depth == 0 {
            Ok(())
        } else {
            charge_for_text(state, value)
        };
    }
    visit(state, depth)?;
    for (index, item) in value.try_iter()?.enumerate() {
        state.consume_fuel(u64::from(index % 8 == 7))?;
        if value.kind() == ValueKind::Map {
            check(state, &value.get_item(&item)?, depth + 1)?;
        }
        check(state, &item, depth + 1)?;
    }
    Ok(())
}

/// For a namespace's attribute. A copy cannot lead back to the namespace.
pub(super) fn copy(state: &State, value: &Value, depth: usize) -> Result<Value, Error> {
    if !is_container(value) || (depth == 0 && is_view(value)) {
        return Ok(value.clone());
    }
    visit(state, depth)?;
    let items = value.try_iter()?.enumerate().map(|(index, item)| {
        state.consume_fuel(u64::from(index % 2 == 1))?;
        copy(state, &item, depth + 1)
    });
    if value.kind() != ValueKind::Map {
        return Ok(items.collect::<Result<Vec<_>, _>>()?.into());
    }
    let pairs = items.map(|key| {
        let key = key?;
        state.consume_fuel(2)?;
        let item = copy(state, &value.get_item(&key)?, depth + 1)?;
        Ok((key, item))
    });
    Ok(Value::from_pairs(pairs.collect::<Result<Vec<_>, Error>>()?))
}

/// What a lookup gave is shallow, and holds nothing of the template's.
fn is_view(value: &Value) -> bool {
    value.downcast_object_ref::<View>().is_some()
}

fn is_container(value: &Value) -> bool {
    matches!(
        value.kind(),
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map
    )
}
