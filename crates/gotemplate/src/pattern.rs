//! Compiles Go's regular expressions, by respelling them for the `regex` crates.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    sync::{Arc, Mutex, PoisonError},
};

use regex_automata::{meta, util::syntax};

use crate::{
    Budget, Result, Text,
    budget::{Compiled, exceeded},
};

const MAX_PATTERN_BYTES: usize = 16 << 10;
const MAX_COMPILED_BYTES: usize = 1 << 20;
const SEARCH_CACHE_BYTES: usize = 128 << 10;
const MAX_REPEAT: u32 = 1000;
/// The compiler recurses.
const MAX_NESTING: u32 = 24;
const KEPT_PATTERNS: usize = 16;

/// Spares each subject the work of compiling. A budget pays the same whether or not a pattern is here.
static SHARED: Mutex<BTreeMap<Text, Compiled>> = Mutex::new(BTreeMap::new());

pub(crate) fn compile(pattern: &Text, budget: &mut Budget) -> Result<Compiled> {
    if let Some(compiled) = budget.patterns.get(pattern) {
        return Ok(compiled.clone());
    }
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(exceeded("a regular expression", MAX_PATTERN_BYTES, "bytes"));
    }
    let shared = || SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    let known = shared().get(pattern).cloned();
    let compiled = match known {
        Some(compiled) => compiled,
        None => build(pattern).inspect(|compiled| keep(&mut shared(), pattern, compiled))?,
    };
    let bytes = compiled.as_ref().map_or(0, |regex| regex.memory_usage());
    budget.step(50 + 2 * pattern.len() + bytes / 64)?;
    keep(&mut budget.patterns, pattern, &compiled);
    Ok(compiled)
}

fn keep(patterns: &mut BTreeMap<Text, Compiled>, pattern: &Text, compiled: &Compiled) {
    if patterns.len() == KEPT_PATTERNS {
        patterns.pop_first();
    }
    patterns.insert(pattern.clone(), compiled.clone());
}

fn build(pattern: &[u8]) -> Result<Compiled> {
    let respelt = match str::from_utf8(pattern)
        .map_err(|_| "it is not UTF-8")
        .and_then(respell)
    {
        Ok(respelt) => respelt,
        Err(fault) => return Ok(Err(fault.into())),
    };
    let limits = meta::Config::new()
        .nfa_size_limit(Some(MAX_COMPILED_BYTES))
        .hybrid_cache_capacity(SEARCH_CACHE_BYTES);
    let syntax = syntax::Config::new().nest_limit(MAX_NESTING);
    let error = match meta::Builder::new()
        .configure(limits)
        .syntax(syntax)
        .build(&respelt)
    {
        Ok(regex) => return Ok(Ok(Arc::new(regex))),
        Err(error) => error,
    };
    // The last line of the message is the cause; the others show the respelt pattern.
    let message = error
        .syntax_error()
        .map(ToString::to_string)
        .unwrap_or_default();
    match message.lines().last() {
        None => Err(exceeded(
            "a compiled regular expression",
            MAX_COMPILED_BYTES,
            "bytes",
        )),
        Some(cause) if cause.contains("nested") => Err(exceeded(
            "nesting in a regular expression",
            MAX_NESTING as usize,
            "levels",
        )),
        Some(cause) => Ok(Err(cause.trim_start_matches("error: ").into())),
    }
}

type Fault = &'static str;

enum Atom<'a> {
    Char(char),
    /// Respelt already, and fit to stand inside or outside brackets.
    Class(&'a str),
}

fn push_char(out: &mut String, c: char) {
    if c.is_alphanumeric() {
        out.push(c);
    } else {
        _ = write!(out, "\\x{{{:x}}}", c as u32);
    }
}

fn next_char(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix)
        .map(|after| *rest = after)
        .is_some()
}

fn respell(mut rest: &str) -> std::result::Result<String, Fault> {
    let rest = &mut rest;
    let mut out = String::new();
    let mut after_repeat = false;
    let mut names = BTreeSet::new();
    while !rest.is_empty() {
        if let Some(repeat) = repetition(rest)? {
            if std::mem::replace(&mut after_repeat, true) {
                return Err("one repetition follows another");
            }
            out.push_str(repeat);
            continue;
        }
        after_repeat = false;
        let assertions = [
            (r"\b", r"(?-u:\b)"),
            (r"\B", r"(?-u:\B)"),
            (r"\A", r"\A"),
            (r"\z", r"\z"),
        ];
        if let Some((_, respelt)) = assertions.into_iter().find(|(go, _)| eat(rest, go)) {
            out.push_str(respelt);
        } else if eat(rest, r"\Q") {
            let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
            quoted.chars().for_each(|c| push_char(&mut out, c));
            *rest = after;
        } else if eat(rest, "(?") {
            let end = rest.find([':', ')', '>']).ok_or("a group is not closed")?;
            if !rest.starts_with(['P', '<']) && !rest[..end].chars().all(|c| "imsU-".contains(c)) {
                return Err("Go has no such flag or group");
            }
            let opening = &rest[..=end];
            // Go lets groups share a name.
            if opening.ends_with('>') && !names.insert(opening.trim_start_matches('P')) {
                out.push('(');
            } else {
                out.extend(["(?", opening]);
            }
            *rest = &rest[end + 1..];
        } else if eat(rest, "[") {
            class(rest, &mut out)?;
        } else if rest.starts_with(['(', ')', '|', '.', '^', '$']) {
            out.extend(next_char(rest));
        } else {
            match atom(rest)? {
                Atom::Char(c) => push_char(&mut out, c),
                Atom::Class(class) => out.push_str(&negation_outside(class)),
            }
        }
    }
    Ok(out)
}

/// Go's `\p{^Greek}` is `\P{Greek}`.
fn negation_outside(class: &str) -> String {
    class.replace("p{^", "P{").replace("P{^", "p{")
}

/// Braces that hold anything but counts are text.
fn repetition<'a>(rest: &mut &'a str) -> std::result::Result<Option<&'a str>, Fault> {
    let start = *rest;
    if !["*", "+", "?"].iter().any(|operator| eat(rest, operator)) {
        let Some((counts, after)) = start
            .strip_prefix('{')
            .and_then(|inner| inner.split_once('}'))
        else {
            return Ok(None);
        };
        let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
        let counts = [least, if most.is_empty() { least } else { most }];
        let is_count = |text: &&str| {
            *text == "0"
                || text.starts_with(|c| ('1'..='9').contains(&c))
                    && text.bytes().all(|b| b.is_ascii_digit())
        };
        if !counts.iter().all(is_count) {
            return Ok(None);
        }
        if !counts
            .iter()
            .all(|count| count.parse().is_ok_and(|n: u32| n <= MAX_REPEAT))
        {
            return Err("a count is over 1000");
        }
        *rest = after;
    }
    eat(rest, "?");
    Ok(Some(&start[..start.len() - rest.len()]))
}

/// In Go, classes do not nest, and `&&`, `--` and `~~` mean nothing.
fn class(rest: &mut &str, out: &mut String) -> std::result::Result<(), Fault> {
    out.push_str(if eat(rest, "^") { "[^" } else { "[" });
    loop {
        if let Some(end) = rest.strip_prefix("[:").and_then(|name| name.find(":]")) {
            const NAMES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
            let name = &rest[2..2 + end];
            if !NAMES
                .split(' ')
                .any(|known| known == name.strip_prefix('^').unwrap_or(name))
            {
                return Err("no such character class");
            }
            out.push_str(&rest[..end + 4]);
            *rest = &rest[end + 4..];
        } else {
            match atom(rest)? {
                Atom::Class(class) => out.push_str(&negation_outside(class)),
                Atom::Char(first) => {
                    push_char(out, first);
                    if !rest.starts_with("-]") && eat(rest, "-") {
                        let Atom::Char(last) = atom(rest)? else {
                            return Err("a range must end in a character");
                        };
                        out.push('-');
                        push_char(out, last);
                    }
                }
            }
        }
        if eat(rest, "]") {
            out.push(']');
            return Ok(());
        }
    }
}

fn atom<'a>(rest: &mut &'a str) -> std::result::Result<Atom<'a>, Fault> {
    const BAD_ESCAPE: Fault = "Go has no such escape";
    let start = *rest;
    let first = next_char(rest).ok_or("a bracket is not closed")?;
    if first != '\\' {
        return Ok(Atom::Char(first));
    }
    let code = |digits: &str, radix| {
        let code = u32::from_str_radix(digits, radix)
            .ok()
            .filter(|_| !digits.starts_with('+'));
        code.and_then(char::from_u32)
            .map(Atom::Char)
            .ok_or(BAD_ESCAPE)
    };
    let argument = |rest: &mut &'a str, length: usize| {
        let parts = if eat(rest, "{") {
            rest.split_once('}')
        } else {
            rest.split_at_checked(length)
        };
        let (argument, after) = parts.ok_or(BAD_ESCAPE)?;
        *rest = after;
        Ok::<_, Fault>(argument)
    };
    Ok(match next_char(rest).ok_or(BAD_ESCAPE)? {
        'd' => Atom::Class("[0-9]"),
        'D' => Atom::Class("[^0-9]"),
        'w' => Atom::Class("[0-9A-Za-z_]"),
        'W' => Atom::Class("[^0-9A-Za-z_]"),
        's' => Atom::Class(r"[\t\n\f\r ]"),
        'S' => Atom::Class(r"[^\t\n\f\r ]"),
        'p' | 'P' => argument(rest, 1).map(|_| Atom::Class(&start[..start.len() - rest.len()]))?,
        'x' => code(argument(rest, 2)?, 16)?,
        digit @ '0'..='7' => {
            let more = rest
                .bytes()
                .take(2)
                .take_while(|byte| (b'0'..=b'7').contains(byte))
                .count();
            *rest = (digit == '0' || more > 0)
                .then(|| &rest[more..])
                .ok_or("Go has no backreferences")?;
            code(&start[1..2 + more], 8)?
        }
        c if c.is_ascii() && !c.is_ascii_alphanumeric() => Atom::Char(c),
        c => {
            let control = "a_tnvfr".find(c).ok_or(BAD_ESCAPE)?;
            Atom::Char(char::from(7 + control as u8))
        }
    })
}
