//! Go's functions as Jinja's filters and functions, and how values are printed.

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Error, ErrorKind, Output, State, Value};
use nsconfig_gotemplate::{Text, Value as GoValue};

use super::convert::{Converter, Opaque, undefined};
use super::run::{Mode, Run};
use super::variables::{View, view};
use super::{kept, shift};
use crate::output::Origin;

/// Arguments are in Go's order.
pub(super) fn call<'a>(
    state: &State,
    name: &str,
    args: impl IntoIterator<Item = &'a Value>,
) -> Result<Value, Error> {
    call_after(state, name, Vec::new(), args)
}

fn call_after<'a>(
    state: &State,
    name: &str,
    mut given: Vec<GoValue>,
    args: impl IntoIterator<Item = &'a Value>,
) -> Result<Value, Error> {
    let run = Run::of(state)?;
    let converter = Converter {
        state,
        mode: run.mode,
    };
    for arg in args {
        given.push(converter.to_helper(arg, 0)?);
    }
    let result = run
        .call(name, &given)
        .map_err(|error| Error::from(ErrorKind::InvalidOperation).with_source(error))?;
    match name {
        "lookup" => Ok(view(result)),
        _ => converter.to_template(&result, 0),
    }
}

/// An undefined value reaches the template's own message.
pub(super) fn required(state: &State, message: &Value, value: &Value) -> Result<Value, Error> {
    let given = if value.is_undefined() {
        &Value::from(())
    } else {
        value
    };
    call(state, "required", [message, given]).map(|_| value.clone())
}

pub(super) fn tojson(
    state: &State,
    value: &Value,
    indent: Option<Value>,
    kwargs: Kwargs,
) -> Result<Value, Error> {
    let indent = indent.or(kwargs.get("indent")?);
    kwargs.assert_all_used()?;
    call(
        state,
        if indent.is_some() {
            "toPrettyJson"
        } else {
            "toJson"
        },
        [value],
    )
}

/// A comma between items is the template's own, so that `[{{ users | join(", ") }}]` is a list.
pub(super) fn join(state: &mut State, args: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let args = args.into_values();
    if let [items, separator] = &args[..]
        && let Some(comma @ ("," | ", ")) = separator.as_str()
        && matches!(items.kind(), ValueKind::Seq | ValueKind::Iterable)
    {
        if items.len() == Some(0) {
            return Ok(Value::from_safe_string(String::new()));
        }
        return call_after(state, "join", vec![Text::from(comma).into()], [items]);
    }
    // minijinja would print an undefined item as nothing.
    for item in args
        .first()
        .map(Value::try_iter)
        .transpose()?
        .into_iter()
        .flatten()
    {
        state.consume_fuel(1)?;
        if item.is_undefined() {
            return Err(undefined(&item));
        }
    }
    paid_for(
        state,
        &Value::from_function(minijinja::filters::join),
        &args,
    )
}

pub(super) fn trim(state: &mut State, args: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    match &args.into_values()[..] {
        // A macro that gives nothing has printed none of the subject's text.
        [mix] if mix.is_safe() && mix.as_str().is_some_and(|it| it.trim().is_empty()) => {
            Ok(Value::from_safe_string(String::new()))
        }
        [mix] if mix.is_safe() => call(state, "trim", [mix]),
        args => on_plain_text(state, &Value::from_function(minijinja::filters::trim), args),
    }
}

/// Calls a filter that examines its text, which it must then see unshifted. The result is untrusted as a whole.
pub(super) fn on_plain_text(
    state: &mut State,
    filter: &Value,
    args: &[Value],
) -> Result<Value, Error> {
    let args = args.iter().map(|arg| unshifted(state, arg, 0));
    let args = args.collect::<Result<Vec<_>, _>>()?;
    paid_for(state, filter, &args)
}

/// For an operand of a comparison, so that both runs take the same course.
pub(super) fn compared(state: &State, value: &Value) -> Result<Value, Error> {
    if value.is_undefined() {
        Run::of(state)?.note_undefined_operand();
    }
    unshifted(state, value, 0)
}

/// A mix as the first run saw it, also within a list. It is then untrusted as a whole.
pub(super) fn unshifted(state: &State, value: &Value, depth: usize) -> Result<Value, Error> {
    let may_hold_mix = value.is_safe()
        || (value.kind() == ValueKind::Seq && value.downcast_object_ref::<View>().is_none());
    if !may_hold_mix || Run::of(state)?.mode == Mode::Plain {
        return Ok(value.clone());
    }
    kept::visit(state, depth)?;
    if let Some(mix) = value.as_str() {
        let restored = shift::restore(mix).text;
        return Ok(if restored == mix {
            value.clone()
        } else {
            restored.into()
        });
    }
    if !value.try_iter()?.any(|item| item.is_safe()) {
        return Ok(value.clone());
    }
    let items = value
        .try_iter()?
        .map(|item| unshifted(state, &item, depth + 1));
    Ok(items.collect::<Result<Vec<_>, _>>()?.into())
}

/// For the value of a `{{ }}` that is more trusted than the subject.
pub(super) fn announce(state: &State, value: Value, origin: Origin) -> Result<Value, Error> {
    if !value.is_undefined() {
        Run::of(state)?.announce(origin);
    }
    Ok(value)
}

/// minijinja turns a list into text before it charges for that.
pub(super) fn paid_for(state: &mut State, filter: &Value, args: &[Value]) -> Result<Value, Error> {
    args.iter().try_for_each(|arg| kept::check(state, arg, 0))?;
    filter.call(state, args)
}

pub(super) fn print(out: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    let invalid = |message: &'static str| Err(Error::new(ErrorKind::InvalidOperation, message));
    let text = match value.kind() {
        // What `a if b` gives without an `else`. Any other undefined value has failed already.
        ValueKind::Undefined => return Ok(()),
        ValueKind::None => {
            return Err(ErrorKind::UndefinedError.into());
        }
        ValueKind::Bytes => return invalid("binary data cannot be printed; it needs `b64enc`"),
        ValueKind::String => value.clone(),
        ValueKind::Bool => value.is_true().to_string().into(),
        ValueKind::Number => value.to_string().into(),
        _ if value.downcast_object_ref::<Opaque>().is_some() => call(state, "toString", [value])?,
        _ => call(state, "toRawJson", [value])?,
    };
    let (is_mix, text) = (text.is_safe(), text.as_str().unwrap_or_default());
    let run = Run::of(state)?;
    if is_mix || text.is_empty() {
        run.note_mix();
    }
    let origin = run.take_origin();
    match run.mode {
        Mode::Shifted if is_mix && origin < Origin::Subject => {
            out.write_str(&shift::capped(text, origin))?
        }
        Mode::Shifted if !is_mix && text.is_empty() => write!(out, "{}", shift::EMPTY)?,
        Mode::Shifted if !is_mix => {
            let mut shifted = String::new();
            shift::push_shifted(&mut shifted, text, origin);
            out.write_str(&shifted)?;
        }
        _ => out.write_str(text)?,
    }
    Ok(())
}

/// The methods of Python's strings and dicts that Jinja templates lean on.
pub(super) fn method(
    state: &mut State,
    value: &Value,
    name: &str,
    args: &[Value],
) -> Result<Value, Error> {
    let with_value = || Vec::from_iter([value].into_iter().chain(args).cloned());
    match (value.kind(), name, args) {
        (ValueKind::Map, "items", []) => state.apply_filter("items", &with_value()),
        (ValueKind::Map, "keys", []) => state.apply_filter("list", &with_value()),
        (ValueKind::Map, "values", []) => Ok(value
            .try_iter()?
            .map(|key| value.get_item(&key))
            .collect::<Result<Vec<_>, _>>()?
            .into()),
        (ValueKind::Map, "get", [key] | [key, _]) => match value.get_item(key)? {
            item if item.is_undefined() => Ok(args.get(1).cloned().unwrap_or(().into())),
            item => Ok(item),
        },
        (
            ValueKind::String,
            "lower" | "upper" | "title" | "capitalize" | "replace" | "split",
            _,
        ) => state.apply_filter(name, &with_value()),
        (ValueKind::String, "strip", _) => state.apply_filter("trim", &with_value()),
        (ValueKind::String, "splitlines", []) => state.apply_filter("lines", &with_value()),
        (ValueKind::String, "join", [items]) => {
            state.apply_filter("join", &[items.clone(), value.clone()])
        }
        (ValueKind::String, "startswith", [prefix]) => call(state, "hasPrefix", [prefix, value]),
        (ValueKind::String, "endswith", [suffix]) => call(state, "hasSuffix", [suffix, value]),
        _ => Err(ErrorKind::UnknownMethod.into()),
    }
}
