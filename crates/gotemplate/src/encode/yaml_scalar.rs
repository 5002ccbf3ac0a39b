//! One YAML string: the choice of quotes, and the folding of long lines.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::Regex;

use crate::{Text, TextBuf, text::runes, time};

/// Past this column, the next lone space becomes a line break.
const WIDTH: usize = 80;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    SimpleKey,
    Value,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Plain,
    Single,
    Double,
    Literal,
}

pub(super) fn start_line(out: &mut TextBuf, indent: usize) {
    if out.last().is_some_and(|byte| *byte != b'\n') {
        out.push("\n");
    }
    out.push_repeated(b' ', indent);
}

pub(super) fn write(out: &mut TextBuf, text: &Text, place: Place, indent: usize) {
    let Ok(string) = str::from_utf8(text) else {
        let valid: String = runes(text)
            .map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect();
        return write(out, &Text::new(valid, text.is_marked()), place, indent);
    };
    match style(string, place) {
        _ if text.is_empty() => crate::format::quote::write(out, text, '"', false),
        Style::Literal => literal(out, text, indent),
        Style::Plain if place == Place::SimpleKey || !string.contains(' ') => out.push_text(text),
        style => folded(out, text, style, (place == Place::Value).then_some(indent)),
    }
}

/// YAML 1.1 and 1.2 disagree on whether U+2028 and U+2029 break lines, so they are escaped.
fn is_writable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}')
        && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn style(text: &str, place: Place) -> Style {
    if !text.chars().all(is_writable) {
        return Style::Double;
    }
    if text.contains('\n') {
        let has_trailing_space = text.ends_with(' ') || text.contains(" \n");
        return if has_trailing_space {
            Style::Double
        } else {
            Style::Literal
        };
    }
    if !reads_as_text(text) || place == Place::SimpleKey && text == "<<" {
        return Style::Double;
    }
    let opens_syntax = text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || matches!(text.as_bytes(), [b'-' | b'?'] | [b'-' | b'?', b' ', ..])
        || text.starts_with("---")
        || text.starts_with("...");
    if opens_syntax || text.ends_with([' ', ':']) || text.contains(": ") || text.contains(" #") {
        Style::Single
    } else {
        Style::Plain
    }
}

/// Go also quotes dates and base-60 numbers, for the sake of other readers.
fn reads_as_text(text: &str) -> bool {
    static BASE_60: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?$").expect("the pattern is valid")
    });
    const DATES: [&str; 4] = [
        "2006-1-2T15:4:5Z07:00",
        "2006-1-2t15:4:5Z07:00",
        "2006-1-2 15:4:5",
        "2006-1-2",
    ];
    let numeric = text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-');
    let is_base_60 = || text.contains(':') && BASE_60.is_match(text);
    let is_date = || {
        DATES
            .iter()
            .any(|layout| time::parse(layout.as_bytes(), text.as_bytes()).is_some())
    };
    nsconfig_yaml::reads_as_text(text) && !(numeric && (is_base_60() || is_date()))
}

fn literal(out: &mut TextBuf, text: &Text, indent: usize) {
    out.push(if matches!(text[0], b' ' | b'\n') {
        "|2"
    } else {
        "|"
    });
    out.push(match text.as_bytes() {
        [b'\n'] | [.., b'\n', b'\n'] => "+\n",
        [.., b'\n'] => "\n",
        _ => "-\n",
    });
    let mut start = 0;
    for line in text.split_str("\n") {
        if start > 0 {
            out.push("\n");
        }
        if !line.is_empty() {
            out.push_repeated(b' ', indent);
            out.push_slice(text, start..start + line.len());
        }
        start += line.len() + 1;
    }
}

/// `indent` is that of further lines, where there may be any.
fn folded(out: &mut TextBuf, text: &Text, style: Style, indent: Option<usize>) {
    let quote = match style {
        Style::Single => "'",
        Style::Double => "\"",
        _ => "",
    };
    out.push(quote);
    let mut counted = out.rfind_byte(b'\n').map_or(0, |at| at + 1);
    let mut column = 0;
    let mut start = 0;
    let inner_spaces = text
        .find_iter(" ")
        .filter(|at| (1..text.len() - 1).contains(at) && text[at - 1] != b' ');
    for space in inner_spaces {
        let Some(indent) = indent else { break };
        escaped(out, &text.slice(start..space), style);
        start = space;
        column += out[counted..].chars().count();
        counted = out.len();
        let doubled = text[space + 1] == b' ';
        if column > WIDTH && (!doubled || style == Style::Double) {
            start_line(out, indent);
            (column, counted, start) = (indent, out.len(), space + 1);
            out.push(if doubled { "\\" } else { "" });
        }
    }
    escaped(out, &text.slice(start..text.len()), style);
    out.push(quote);
}

fn escaped(out: &mut TextBuf, text: &Text, style: Style) {
    out.push_escaped(text, |out, c| {
        match (c.unwrap_or(char::REPLACEMENT_CHARACTER), style) {
            ('\'', Style::Single) => out.push("''"),
            (c, Style::Double) if !is_writable(c) || matches!(c, '"' | '\\' | '\n') => match c {
                '"' | '\\' => out.push([b'\\', c as u8]),
                '\0' => out.push("\\0"),
                '\x07'..='\r' => out.push([b'\\', b"abtnvfr"[c as usize - 7]]),
                '\x1b' => out.push("\\e"),
                '\u{85}' => out.push("\\N"),
                '\u{2028}' => out.push("\\L"),
                '\u{2029}' => out.push("\\P"),
                ..='\u{ff}' => write!(out, "\\x{:02X}", c as u32),
                ..='\u{ffff}' => write!(out, "\\u{:04X}", c as u32),
                _ => write!(out, "\\U{:08X}", c as u32),
            },
            (c, _) => out.push_char(c),
        }
    });
}
