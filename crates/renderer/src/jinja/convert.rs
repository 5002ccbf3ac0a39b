//! Values on their way between minijinja and the helpers.
//!
//! A *safe* string is a mix: trusted structure, in which untrusted text is shifted during the
//! second run. Any other string is untrusted as a whole.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};
use nsconfig_gotemplate::{List, Map, Text, TextBuf, Value as GoValue};

use super::kept::{charge_for_text, visit};
use super::run::Mode;
use super::shift;
use super::variables::View;
use crate::output::Origin;

/// minijinja's own error, which knows the expression that gave this undefined value.
pub(super) fn undefined(value: &Value) -> Error {
    value
        .get_attr("")
        .err()
        .unwrap_or(ErrorKind::UndefinedError.into())
}

/// Carries a helper's time or version, whose fields Jinja cannot read, to the next helper.
#[derive(Debug)]
pub(super) struct Opaque(pub GoValue);

impl minijinja::value::Object for Opaque {
    fn repr(self: &std::sync::Arc<Self>) -> minijinja::value::ObjectRepr {
        minijinja::value::ObjectRepr::Plain
    }
}

pub(super) struct Converter<'a> {
    pub state: &'a State<'a, 'a>,
    pub mode: Mode,
}

impl Converter<'_> {
    pub(super) fn to_helper(&self, value: &Value, depth: usize) -> Result<GoValue, Error> {
        visit(self.state, depth)?;
        self.state.consume_fuel(2)?;
        if let Some(view) = value.downcast_object_ref::<View>() {
            return Ok(view.value.clone());
        }
        Ok(match value.kind() {
            ValueKind::Undefined => return Err(undefined(value)),
            ValueKind::None => GoValue::Nil,
            ValueKind::Bool => value.is_true().into(),
            ValueKind::Number => match value.as_i64().filter(|_| value.is_integer()) {
                Some(number) => GoValue::Int(number),
                None => f64::try_from(value.clone())?.into(),
            },
            ValueKind::String | ValueKind::Bytes => self.text(value)?.into(),
            ValueKind::Seq | ValueKind::Iterable => {
                let items = value
                    .try_iter()?
                    .map(|item| self.to_helper(&item, depth + 1));
                List::new(items.collect::<Result<_, _>>()?).into()
            }
            ValueKind::Map => {
                let entries = value.try_iter()?.map(|key| {
                    Ok((
                        self.text(&key)?,
                        self.to_helper(&value.get_item(&key)?, depth + 1)?,
                    ))
                });
                Map::new(entries.collect::<Result<Vec<_>, Error>>()?).into()
            }
            _ => match value.downcast_object_ref::<Opaque>() {
                Some(Opaque(inner)) => inner.clone(),
                None => {
                    return Err(Error::new(
                        ErrorKind::InvalidOperation,
                        "a macro or function is not data",
                    ));
                }
            },
        })
    }

    fn text(&self, value: &Value) -> Result<Text, Error> {
        let Some(bytes) = value.as_bytes() else {
            return match value.kind() {
                ValueKind::Number | ValueKind::Bool => Ok(Text::marked(value.to_string())),
                _ => Err(ErrorKind::NonKey.into()),
            };
        };
        charge_for_text(self.state, value)?;
        let (Some(mix), Mode::Shifted) = (value.as_str().filter(|_| value.is_safe()), self.mode)
        else {
            return Ok(Text::new(bytes, !value.is_safe()));
        };
        let restored = shift::restore(mix);
        let mut text = TextBuf::default();
        for (piece, is_marked) in pieces(&restored.text, &restored.marks, &restored.blanks) {
            match piece {
                "" => text.push_blank(),
                piece => text.push_marked(piece, is_marked),
            }
        }
        Ok(text.into())
    }

    pub(super) fn to_template(&self, value: &GoValue, depth: usize) -> Result<Value, Error> {
        visit(self.state, depth)?;
        Ok(match value {
            GoValue::Missing(_) => Value::UNDEFINED,
            GoValue::Nil | GoValue::NilPointer(_) => ().into(),
            GoValue::Bool(value) => (*value).into(),
            GoValue::Int(number) | GoValue::Int64(number) => (*number).into(),
            // JSON and YAML readers give floats for whole numbers, as Go's do.
            GoValue::Float(number) if *number as i64 as f64 == *number => (*number as i64).into(),
            GoValue::Float(number) => (*number).into(),
            GoValue::String(text) if depth == 0 => self.mix(text)?,
            GoValue::String(text) => self.untrusted(text)?,
            GoValue::List(items) => items
                .iter()
                .map(|item| self.to_template(item, depth + 1))
                .collect::<Result<Vec<_>, _>>()?
                .into(),
            GoValue::Map(map) => {
                let entries = map.entries();
                let pairs = entries.iter().map(|(key, item)| {
                    Ok((self.untrusted(key)?, self.to_template(item, depth + 1)?))
                });
                Value::from_pairs(pairs.collect::<Result<Vec<_>, Error>>()?)
            }
            GoValue::Struct(_) => Value::from_object(Opaque(value.clone())),
        })
    }

    fn untrusted(&self, text: &Text) -> Result<Value, Error> {
        let value =
            str::from_utf8(text).map_or_else(|_| Value::from_bytes(text.to_vec()), Value::from);
        charge_for_text(self.state, &value).map(|()| value)
    }

    fn mix(&self, text: &Text) -> Result<Value, Error> {
        let marks = text.marks();
        let is_whole = text.is_empty() || marks.first() == Some(&(0..text.len()));
        let is_cut = |plain: &&str| marks.iter().any(|mark| plain.get(mark.clone()).is_none());
        let Some(plain) = str::from_utf8(text)
            .ok()
            .filter(|plain| !is_whole && !is_cut(plain))
        else {
            return self.untrusted(text);
        };
        let mut mix = String::with_capacity(plain.len());
        for (piece, is_marked) in pieces(plain, marks, text.blanks()) {
            match self.mode {
                Mode::Shifted if piece.is_empty() => mix.push(shift::BLANK),
                Mode::Shifted if is_marked => shift::push_shifted(&mut mix, piece, Origin::Subject),
                _ => mix.push_str(piece),
            }
        }
        Ok(Value::from_safe_string(mix))
    }
}

/// The parts of `text` in order, each with whether it is marked. An empty one stands for a blank.
fn pieces<'a>(
    text: &'a str,
    marks: &[std::ops::Range<usize>],
    blanks: &[usize],
) -> Vec<(&'a str, bool)> {
    let blanks = blanks
        .iter()
        .filter(|at| text.is_char_boundary(**at))
        .map(|at| *at..*at);
    let mut ranges: Vec<_> = marks.iter().cloned().chain(blanks).collect();
    ranges.sort_by_key(|range| (range.start, range.end));
    let mut pieces = Vec::new();
    let mut end = 0;
    for range in ranges {
        if range.start < end {
            continue;
        }
        if end < range.start {
            pieces.push((&text[end..range.start], false));
        }
        end = range.end;
        pieces.push((&text[range], true));
    }
    if end < text.len() {
        pieces.push((&text[end..], false));
    }
    pieces
}
