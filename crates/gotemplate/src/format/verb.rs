//! One value under one verb.

use super::{Printer, Spec, number, quote};
use crate::{
    Error, List, Map, Result, Struct, Text, TextBuf, Value, text::runes, unicode::is_printable,
};

impl Spec {
    fn is_go_syntax(self) -> bool {
        self.sharp && self.verb == 'v'
    }
}

impl Printer<'_> {
    pub(super) fn value(&mut self, value: &Value, spec: Spec, depth: usize) -> Result<()> {
        self.budget.visit(depth)?;
        self.budget.scan(spec.width + spec.precision.unwrap_or(0))?;
        self.budget.afford(self.out.footprint())?;
        if let Value::Missing(key) = value
            && spec.verb != 'T'
        {
            self.out.spell_missing(key);
        }
        let start = self.out.len();
        match (value, spec.verb) {
            (Value::Missing(_) | Value::Nil, 'T') => self.word("<nil>", spec),
            (_, 'T') => self.string(&value.type_name().into(), Spec { verb: 's', ..spec })?,
            (Value::Missing(_) | Value::Nil, _) if depth > 0 => {
                self.out.push(if spec.is_go_syntax() {
                    "interface {}(nil)"
                } else {
                    "<nil>"
                });
            }
            (Value::Missing(_), verb) if verb != 'v' => write!(self.out, "%!{verb}(<nil>)"),
            (Value::Missing(_) | Value::Nil | Value::NilPointer(_), _) => self.word("<nil>", spec),
            (Value::Bool(b), 't' | 'v') => self.word(if *b { "true" } else { "false" }, spec),
            (Value::Int(n) | Value::Int64(n), 'v' | 'd' | 'b' | 'o' | 'O' | 'x' | 'X') => {
                self.word(
                    &number::integer(*n, spec),
                    Spec {
                        zero: false,
                        ..spec
                    },
                );
            }
            (Value::Int(n) | Value::Int64(n), 'c' | 'q' | 'U') => self.character(*n, spec),
            (Value::Float(x), 'v' | 'b' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G' | 'x' | 'X') => {
                self.budget.step(4 + spec.precision.unwrap_or(0))?;
                self.word(
                    &number::float(*x, spec),
                    Spec {
                        zero: false,
                        ..spec
                    },
                );
            }
            (Value::String(text), 'v' | 's' | 'q' | 'x' | 'X') => self.string(text, spec)?,
            (Value::List(list), _) => self.list(list, spec, depth)?,
            (Value::Map(map), _) => self.map(map, spec, depth)?,
            (Value::Struct(_), 'd' | 'b' | 'o' | 'O') if let Some(n) = value.as_int() => {
                self.value(&Value::Int64(n), spec, depth)?;
            }
            (Value::Struct(value), _) => self.structure(&**value, spec, depth)?,
            (_, verb) => {
                write!(self.out, "%!{verb}({}=", value.type_name());
                self.bad_verb_operand(value, spec, depth)?;
                self.out.push(")");
            }
        }
        if self.budget.marks_numbers() && (value.is_number() || matches!(value, Value::Bool(_))) {
            self.out.mark(start..self.out.len());
        }
        Ok(())
    }

    /// Here `+` and `#` keep the meaning that they had for the wrong verb.
    fn bad_verb_operand(&mut self, value: &Value, spec: Spec, depth: usize) -> Result<()> {
        let verb = match value {
            Value::Int(_) | Value::Int64(_) => 'd',
            Value::Float(_) => 'g',
            Value::String(_) => 's',
            _ => 'v',
        };
        self.value(value, Spec { verb, ..spec }, depth)
    }

    fn word(&mut self, word: &str, spec: Spec) {
        self.padded(word.len(), spec, |out| out.push(word));
    }

    fn text(&mut self, text: &TextBuf, spec: Spec) {
        let length = if spec.width == 0 {
            0
        } else {
            runes(text).count()
        };
        self.padded(length, spec, |out| out.push_text(text));
    }

    fn padded(&mut self, length: usize, spec: Spec, write: impl FnOnce(&mut TextBuf)) {
        let padding = spec.width.saturating_sub(length);
        if spec.minus {
            write(self.out);
            self.out.push_repeated(b' ', padding);
        } else {
            self.out
                .push_repeated(if spec.zero { b'0' } else { b' ' }, padding);
            write(self.out);
        }
    }

    /// Numbers carry no mark, so a character made from one is always marked.
    fn character(&mut self, code: i64, spec: Spec) {
        let valid = u32::try_from(code).ok().and_then(char::from_u32);
        let c = valid.unwrap_or(char::REPLACEMENT_CHARACTER);
        let text = Text::marked(c.to_string());
        let mut out = TextBuf::default();
        match spec.verb {
            'c' => out.push_text(&text),
            'q' => quote::write(&mut out, &text, '\'', spec.plus),
            _ => {
                let digits = format!("{code:04X}");
                out.push("U+");
                out.push_repeated(
                    b'0',
                    spec.precision.unwrap_or(0).saturating_sub(digits.len()),
                );
                out.push(digits);
                if spec.sharp && valid.is_some_and(is_printable) {
                    out.push_marked(format!(" '{c}'"), true);
                }
            }
        }
        self.text(
            &out,
            Spec {
                zero: spec.zero && spec.verb != 'U',
                ..spec
            },
        );
    }

    fn string(&mut self, text: &Text, spec: Spec) -> Result<()> {
        self.budget.scan(text.footprint())?;
        let hexadecimal = matches!(spec.verb, 'x' | 'X');
        let shortened = spec.precision.map(|count| {
            let end = if hexadecimal {
                count.min(text.len())
            } else {
                runes(text)
                    .take(count)
                    .map(|c| c.map_or(1, char::len_utf8))
                    .sum()
            };
            text.slice(0..end)
        });
        let text = shortened.as_ref().unwrap_or(text);
        if spec.verb == 's' || spec.verb == 'v' && !spec.sharp {
            self.text(text, spec);
            return Ok(());
        }
        let mut out = TextBuf::default();
        if hexadecimal {
            self.budget.step(text.len() / 2)?;
            out.push_marked(hex(text, spec), text.is_marked());
        } else if spec.verb == 'q' && spec.sharp && quote::fits_backquotes(text) {
            out.push("`");
            out.push_text(text);
            out.push("`");
        } else {
            self.budget.scan(quote::cost(text))?;
            quote::write(&mut out, text, '"', spec.plus && spec.verb == 'q');
        }
        self.text(&out, spec);
        Ok(())
    }

    /// Writes the type where Go's syntax is asked for, and tells whether contents follow.
    fn open(&mut self, type_name: &str, nil: bool, bracket: &str, spec: Spec) -> bool {
        if !spec.is_go_syntax() {
            self.out.push(bracket);
            return true;
        }
        self.out.push(type_name);
        self.out.push(if nil { "(nil)" } else { "{" });
        !nil
    }

    fn separate(&mut self, index: usize, spec: Spec) {
        if index > 0 {
            self.out.push(if spec.is_go_syntax() { ", " } else { " " });
        }
    }

    fn list(&mut self, list: &List, spec: Spec, depth: usize) -> Result<()> {
        if self.open(list.type_name(), list.is_nil(), "[", spec) {
            for (index, item) in list.iter().enumerate() {
                self.separate(index, spec);
                self.value(item, spec, depth + 1)?;
            }
            self.out.push(if spec.is_go_syntax() { "}" } else { "]" });
        }
        Ok(())
    }

    fn map(&mut self, map: &Map, spec: Spec, depth: usize) -> Result<()> {
        if self.open(map.type_name(), map.is_nil(), "map[", spec) {
            for (index, (key, item)) in map.entries().iter().enumerate() {
                self.separate(index, spec);
                self.value(&key.clone().into(), spec, depth + 1)?;
                self.out.push(":");
                self.value(item, spec, depth + 1)?;
            }
            self.out.push(if spec.is_go_syntax() { "}" } else { "]" });
        }
        Ok(())
    }

    fn structure(&mut self, value: &dyn Struct, spec: Spec, depth: usize) -> Result<()> {
        if matches!(spec.verb, 'v' | 's' | 'q' | 'x' | 'X')
            && !spec.is_go_syntax()
            && let Some(text) = value.string()
        {
            return self.string(&text, spec);
        }
        if value.field_names().is_empty() {
            return Err(Error::execution(format!(
                "this verb cannot print a {}",
                value.type_name()
            ))
            .with_hint("use %v"));
        }
        let type_name = value.type_name().trim_start_matches('*');
        if value.type_name().starts_with('*') {
            self.out.push("&");
        }
        self.open(type_name, false, "{", spec);
        for (index, name) in value.field_names().iter().enumerate() {
            self.separate(index, spec);
            if spec.verb == 'v' && (spec.plus || spec.sharp) {
                write!(self.out, "{name}:");
            }
            self.value(&value.field(name).unwrap_or_default(), spec, depth + 1)?;
        }
        self.out.push("}");
        Ok(())
    }
}

fn hex(bytes: &[u8], spec: Spec) -> Vec<u8> {
    let mut out = Vec::new();
    for (index, byte) in bytes.iter().enumerate() {
        if spec.space && index > 0 {
            out.push(b' ');
        }
        if spec.sharp && (spec.space || index == 0) {
            out.extend(b"0x");
        }
        out.extend([byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
    }
    if spec.verb == 'X' {
        out.make_ascii_uppercase();
    }
    out
}
