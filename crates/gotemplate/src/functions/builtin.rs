//! The functions of `text/template` itself, comparisons aside, and Helm's ways out of a template.

use super::{Body, Call, Function, MANY, dicts::deep_copy, fixed, special, variadic};
use crate::{
    Error, ErrorKind, Map, Result, TextBuf, Value, format, unicode::is_printable, value::Entries,
};

pub(super) static FUNCTIONS: &[Function] = &[
    special("and", 1, MANY, Body::Until(false)),
    special("or", 1, MANY, Body::Until(true)),
    special("include", 2, 2, Body::Include),
    special("tpl", 2, 2, Body::Tpl),
    fixed("not", 1, |c| Ok((!c.args[0].is_true()).into())),
    fixed("len", 1, len),
    variadic("index", 1, index),
    variadic("call", 1, |c| Err(c.wrong_type(0, "a function"))),
    variadic("print", 0, |c| print(c).map(Value::from)),
    variadic("println", 0, println),
    variadic("printf", 1, |c| {
        Ok(format::printf(c.text(0)?, &c.args[1..], c.budget)?.into())
    }),
    variadic("html", 0, |c| escape(c, html)),
    variadic("js", 0, |c| escape(c, js)),
    variadic("urlquery", 0, |c| escape(c, urlquery)),
    fixed("lookup", 4, lookup),
    fixed("required", 2, required),
    fixed("fail", 1, |c| {
        Err(Error::new(ErrorKind::Failed, "the template failed").detail(c.text(0)?))
    }),
];

fn len(c: &mut Call) -> Result<Value> {
    let length = match &c.args[0] {
        Value::String(text) => text.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(),
        _ => return Err(c.wrong_type(0, "a string, list or map")),
    };
    Ok(Value::Int(length as i64))
}

fn index(c: &mut Call) -> Result<Value> {
    let mut item = c.args[0].clone();
    if item.is_nil() {
        return Err(c.wrong_type(0, "a string, list or map"));
    }
    for arg in 1..c.args.len() {
        let position = |c: &Call, length: usize| match c.args[arg] {
            Value::Int(n) | Value::Int64(n) => usize::try_from(n)
                .ok()
                .filter(|n| *n < length)
                .ok_or_else(|| Error::execution("out of range").detail(n)),
            _ => Err(c.wrong_type(arg, "an integer")),
        };
        item = match &item {
            Value::List(list) => list[position(c, list.len())?].clone(),
            Value::String(text) => Value::Int(text[position(c, text.len())?].into()),
            Value::Map(map) => {
                let key = c.text(arg)?;
                map.get(key).unwrap_or_else(|| {
                    let missing = map.missing(key, c.budget);
                    if map.holds_strings() {
                        "".into()
                    } else {
                        missing
                    }
                })
            }
            Value::Missing(key) => return Err(Error::missing_key(key)),
            other => {
                return Err(Error::execution(format!(
                    "cannot index {}",
                    other.type_name()
                )));
            }
        };
    }
    Ok(item)
}

fn join_printed(c: &mut Call, spaced: fn(&Value, &Value) -> bool) -> Result<TextBuf> {
    let mut out = TextBuf::default();
    for (index, arg) in c.args.iter().enumerate() {
        if index > 0 && spaced(&c.args[index - 1], arg) {
            out.push(" ");
        }
        format::write(&mut out, arg, c.budget)?;
    }
    Ok(out)
}

fn print(c: &mut Call) -> Result<TextBuf> {
    join_printed(c, |a, b| {
        !matches!(a, Value::String(_)) && !matches!(b, Value::String(_))
    })
}

fn println(c: &mut Call) -> Result<Value> {
    let mut out = join_printed(c, |_, _| true)?;
    out.push("\n");
    Ok(out.into())
}

type Rune = std::result::Result<char, u8>;

fn escape(c: &mut Call, write: fn(&mut TextBuf, Rune)) -> Result<Value> {
    c.args.iter().try_for_each(format::refuse_nil)?;
    let text = print(c)?;
    c.budget.step(text.len() / 2)?;
    let mut out = TextBuf::default();
    out.push_escaped(&text, write);
    Ok(out.into())
}

fn html(out: &mut TextBuf, rune: Rune) {
    match rune {
        Ok('"') => out.push("&#34;"),
        Ok('\'') => out.push("&#39;"),
        Ok('&') => out.push("&amp;"),
        Ok('<') => out.push("&lt;"),
        Ok('>') => out.push("&gt;"),
        Ok('\0') => out.push_char(char::REPLACEMENT_CHARACTER),
        Ok(c) => out.push_char(c),
        Err(byte) => out.push([byte]),
    }
}

fn js(out: &mut TextBuf, rune: Rune) {
    match rune {
        Ok(c @ ('\\' | '\'' | '"')) => out.push([b'\\', c as u8]),
        Ok(c) if "<>&=".contains(c) || c != '\x7f' && !is_printable(c) => {
            write!(out, "\\u{:04X}", c as u32);
        }
        Ok(c) => out.push_char(c),
        Err(byte) => out.push([byte]),
    }
}

fn urlquery(out: &mut TextBuf, rune: Rune) {
    match rune {
        Ok(' ') => out.push("+"),
        Ok(c) if c.is_ascii_alphanumeric() || "-_.~".contains(c) => out.push_char(c),
        Ok(c) => c
            .encode_utf8(&mut [0; 4])
            .bytes()
            .for_each(|byte| write!(out, "%{byte:02X}")),
        Err(byte) => write!(out, "%{byte:02X}"),
    }
}

fn lookup(c: &mut Call) -> Result<Value> {
    /// The host's work is unknown, and may include starting a watch.
    const STEPS: usize = 50;
    c.budget.step(STEPS)?;
    let arguments = [c.text(0)?, c.text(1)?, c.text(2)?, c.text(3)?];
    for (what, text) in [("namespace", arguments[2]), ("name", arguments[3])] {
        if text.is_empty() && !text.is_literal() {
            let error = Error::execution(format!("the {what} is computed, and is empty"));
            return Err(error.with_hint(
                "only a literal \"\" in the call stands for all; test the value with `if` first",
            ));
        }
    }
    match c.host.lookup(arguments) {
        Ok(Some(found)) => {
            if found.is_marked {
                c.budget.mark_numbers();
            }
            match c.budget.shares_lookups() {
                true => Ok(found.value),
                false => deep_copy(&found.value, c.budget, 0),
            }
        }
        Ok(None) => c.budget.dict(0).map(|()| Map::dict(Entries::new()).into()),
        Err(cause) => Err(Error::host("lookup failed", cause)),
    }
}

fn required(c: &mut Call) -> Result<Value> {
    let message = c.text(0)?;
    let value = &c.args[1];
    if value.is_nil() || matches!(value, Value::String(text) if text.is_empty()) {
        return Err(Error::new(ErrorKind::Failed, "a required value is missing").detail(message));
    }
    Ok(value.clone())
}
