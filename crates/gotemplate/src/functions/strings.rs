//! Cutting, joining and quoting text. Each byte that is kept keeps its mark.

use std::{collections::BTreeSet, ops::Range};

use bstr::ByteSlice;

use super::{Call, Function, fixed, variadic};
use crate::{
    Budget, Error, List, Map, Result, Text, TextBuf, Value,
    format::{self, quote},
    text::runes,
};

pub(super) static FUNCTIONS: &[Function] = &[
    fixed("hello", 0, |_| Ok("Hello!".into())),
    fixed("trim", 1, |c| Ok(trimmed(c.text(0)?, char::is_whitespace))),
    fixed("trimAll", 2, trim_all),
    fixed("trimall", 2, trim_all),
    fixed("trimPrefix", 2, |c| {
        let (prefix, text) = (c.text(0)?, c.text(1)?);
        let cut = if text.starts_with(prefix) {
            prefix.len()
        } else {
            0
        };
        Ok(text.slice(cut..text.len()).into())
    }),
    fixed("trimSuffix", 2, |c| {
        let (suffix, text) = (c.text(0)?, c.text(1)?);
        let cut = if text.ends_with(suffix) {
            suffix.len()
        } else {
            0
        };
        Ok(text.slice(0..text.len() - cut).into())
    }),
    fixed("trunc", 2, trunc),
    fixed("substr", 3, substr),
    fixed("contains", 2, |c| {
        Ok(c.text(1)?.contains_str(c.text(0)?.as_bytes()).into())
    }),
    fixed("hasPrefix", 2, |c| {
        Ok(c.text(1)?.starts_with(c.text(0)?).into())
    }),
    fixed("hasSuffix", 2, |c| {
        Ok(c.text(1)?.ends_with(c.text(0)?).into())
    }),
    fixed("repeat", 2, repeat),
    fixed("replace", 3, replace),
    fixed("indent", 2, |c| indent(c, "")),
    fixed("nindent", 2, |c| indent(c, "\n")),
    fixed("plural", 3, |c| {
        let (one, many) = (c.text(0)?, c.text(1)?);
        Ok(if c.int(2)? == 1 { one } else { many }.clone().into())
    }),
    variadic("cat", 0, |c| spaced(c, TextBuf::push_text)),
    variadic("quote", 0, |c| {
        spaced(c, |out, text| quote::write(out, text, '"', false))
    }),
    variadic("squote", 0, |c| {
        spaced(c, |out, text| {
            out.push("'");
            out.push_text(text);
            out.push("'");
        })
    }),
    fixed("toString", 1, |c| Ok(c.printed(0)?.into())),
    fixed("toStrings", 1, |c| match &c.args[0] {
        Value::List(list) if list.type_name() == List::STRINGS => Ok(list.clone().into()),
        other => Ok(List::of_strings(strings_of(other, c.budget)?).into()),
    }),
    fixed("join", 2, join),
    fixed("sortAlpha", 1, sort_alpha),
    fixed("splitList", 2, |c| {
        Ok(List::of_strings(split(c, 1, -1)?).into())
    }),
    fixed("split", 2, |c| numbered(split(c, 1, -1)?, c.budget)),
    fixed("splitn", 3, |c| numbered(split(c, 2, c.int(1)?)?, c.budget)),
];

fn trimmed(text: &Text, cut: impl Fn(char) -> bool) -> Value {
    let rest = text.trim_start_with(&cut);
    let start = text.len() - rest.len();
    text.slice(start..start + rest.trim_end_with(&cut).len())
        .into()
}

fn trim_all(c: &mut Call) -> Result<Value> {
    let cut: BTreeSet<char> = c.text(0)?.chars().collect();
    Ok(trimmed(c.text(1)?, |c| cut.contains(&c)))
}

fn trunc(c: &mut Call) -> Result<Value> {
    let (count, text) = (c.int(0)?, c.text(1)?);
    let kept = text.len().min(count.unsigned_abs() as usize);
    let start = if count < 0 { text.len() - kept } else { 0 };
    Ok(text.slice(start..start + kept).into())
}

fn substr(c: &mut Call) -> Result<Value> {
    let (start, end, text) = (c.int(0)?, c.int(1)?, c.text(2)?);
    let length = text.len() as i64;
    let end = if start < 0 || (0..=length).contains(&end) {
        end
    } else {
        length
    };
    Ok(text.slice(bounds(start.max(0), end, text.len())?).into())
}

pub(super) fn bounds(start: i64, end: i64, length: usize) -> Result<Range<usize>> {
    if 0 <= start && start <= end && end <= length as i64 {
        return Ok(start as usize..end as usize);
    }
    Err(Error::execution("out of range").detail(format_args!("{start} to {end} of {length}")))
}

fn repeat(c: &mut Call) -> Result<Value> {
    let (count, text) = (c.count(0)?, c.text(1)?);
    let bytes = text.footprint().saturating_mul(count);
    c.budget.afford(bytes)?;
    c.budget.scan(bytes)?;
    let mut out = TextBuf::with_capacity(text.len() * count);
    while out.len() < text.len() * count {
        out.push_text(text);
    }
    Ok(out.into())
}

/// Where each character starts, and the end.
fn boundaries(text: &[u8]) -> impl Iterator<Item = usize> {
    std::iter::once(0).chain(runes(text).scan(0, |end, c| {
        *end += c.map_or(1, char::len_utf8);
        Some(*end)
    }))
}

fn replace(c: &mut Call) -> Result<Value> {
    let (old, new, text) = (c.text(0)?, c.text(1)?, c.text(2)?);
    let starts: &mut dyn Iterator<Item = usize> = if old.is_empty() {
        &mut boundaries(text)
    } else {
        &mut text.find_iter(old.as_bytes())
    };
    let mut out = TextBuf::with_capacity(text.len());
    let mut done = 0;
    for start in starts {
        c.budget.step(1)?;
        c.budget.afford(out.footprint())?;
        out.push_slice(text, done..start);
        done = start + old.len();
        let inserted = out.len();
        out.push_text(new);
        // Untrusted text chose this place, so the replacement is untrusted too.
        if old.is_marked() || text.is_marked_at(start..done) {
            out.mark(inserted..out.len());
        }
    }
    out.push_slice(text, done..text.len());
    Ok(out.into())
}

fn indent(c: &mut Call, prefix: &str) -> Result<Value> {
    let (width, text) = (c.count(0)?, c.text(1)?);
    let lines = text.find_iter("\n").count() + 1;
    c.budget.step(lines / 2)?;
    c.budget.afford(width.saturating_mul(lines))?;
    let mut out = TextBuf::with_capacity(text.len() + width * lines + 1);
    out.push(prefix);
    let mut start = 0;
    for end in text.find_iter("\n").map(|at| at + 1).chain([text.len()]) {
        out.push_repeated(b' ', width);
        out.push_slice(text, start..end);
        start = end;
    }
    Ok(out.into())
}

/// Writes each argument that is not nil.
fn spaced(c: &mut Call, write: fn(&mut TextBuf, &TextBuf)) -> Result<Value> {
    let mut out = TextBuf::with_capacity(32);
    for (index, arg) in c.args.iter().filter(|arg| !arg.is_nil()).enumerate() {
        let text = format::to_text(arg, c.budget)?;
        c.budget.scan(text.footprint() + quote::cost(&text))?;
        if index > 0 {
            out.push(" ");
        }
        write(&mut out, &text);
    }
    Ok(out.into())
}

/// The items of a list, or a lone value, as text and without nils.
fn strings_of(value: &Value, budget: &mut Budget) -> Result<Vec<Text>> {
    let items = match value {
        Value::List(list) => list,
        other => std::slice::from_ref(other),
    };
    budget.items(items.len())?;
    items
        .iter()
        .filter(|item| !item.is_nil())
        .map(|item| format::to_text(item, budget))
        .collect()
}

fn join(c: &mut Call) -> Result<Value> {
    let separator = c.text(0)?;
    let mut out = TextBuf::default();
    for (index, text) in strings_of(&c.args[1], c.budget)?.iter().enumerate() {
        c.budget.afford(out.footprint())?;
        if index > 0 {
            out.push_text(separator);
        }
        out.push_text(text);
    }
    Ok(out.into_listing().into())
}

fn sort_alpha(c: &mut Call) -> Result<Value> {
    let mut texts = match &c.args[0] {
        Value::List(list) if list.is_nil() && list.type_name() == List::STRINGS => {
            return Ok(list.clone().into());
        }
        list @ Value::List(_) => strings_of(list, c.budget)?,
        _ => vec![c.printed(0)?],
    };
    c.budget.scan(texts.iter().map(|text| text.len()).sum())?;
    texts.sort();
    Ok(List::of_strings(texts).into())
}

/// Argument `index`, cut at each argument 0 into at most `most` pieces, or any number if negative.
fn split(c: &mut Call, index: usize, most: i64) -> Result<Vec<Text>> {
    let (separator, text) = (c.text(0)?, c.text(index)?);
    if most == 0 || separator.is_empty() && text.is_empty() {
        return Ok(Vec::new());
    }
    let cuts: &mut dyn Iterator<Item = usize> = if separator.is_empty() {
        &mut boundaries(text).filter(|at| (1..text.len()).contains(at))
    } else {
        &mut text.find_iter(separator.as_bytes())
    };
    let mut pieces = Vec::new();
    let mut start = 0;
    for end in cuts
        .take(usize::try_from(most).map_or(usize::MAX, |most| most - 1))
        .chain([text.len()])
    {
        c.budget.items(1)?;
        pieces.push(text.slice(start..end));
        start = end + separator.len();
    }
    c.budget.allocate(text.footprint())?;
    Ok(pieces)
}

fn numbered(pieces: Vec<Text>, budget: &mut Budget) -> Result<Value> {
    budget.items(pieces.len() + 2)?;
    let keys = (0..).map(|n: usize| Text::from(format!("_{n}")));
    Ok(Map::of_strings(keys.zip(pieces)).into())
}
