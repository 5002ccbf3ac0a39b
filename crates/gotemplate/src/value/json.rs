//! Conversion from and to `serde_json::Value`.

use serde_json::Value as Json;

use super::Entries;
use crate::{Budget, Error, JsonForm, List, Map, Result, Text, Value};

impl Value {
    /// Read-only data, in which whole numbers are `int64`. `marked` marks every string and key.
    pub fn from_json(json: &Json, marked: bool) -> Self {
        let text = |s: &str| Text::new(s, marked);
        match json {
            Json::Null => Self::Nil,
            Json::Bool(b) => Self::Bool(*b),
            Json::Number(n) => n.as_i64().map_or_else(|| float(n), Self::Int64),
            Json::String(s) => text(s).into(),
            Json::Array(items) => List::new(
                items
                    .iter()
                    .map(|item| Self::from_json(item, marked))
                    .collect(),
            )
            .into(),
            Json::Object(members) => Map::new(
                members
                    .iter()
                    .map(|(k, v)| (text(k), Self::from_json(v, marked))),
            )
            .into(),
        }
    }

    /// The same for data that comes with the template, whose author knows its keys.
    pub fn from_own_json(json: &Json) -> Self {
        match json {
            Json::Array(items) => List::new(items.iter().map(Self::from_own_json).collect()).into(),
            Json::Object(members) => {
                let entry = |(key, member): (&String, _)| {
                    (key.as_str().into(), Self::from_own_json(member))
                };
                Map::own(members.iter().map(entry).collect()).into()
            }
            scalar => Self::from_json(scalar, false),
        }
    }

    /// As `encoding/json` reads it: a copy that the template pays for and may change, with floats for numbers.
    pub(crate) fn import(
        json: &Json,
        marked: bool,
        budget: &mut Budget,
        depth: usize,
    ) -> Result<Self> {
        budget.visit(depth)?;
        let text = |s: &str, budget: &mut Budget| -> Result<Text> {
            budget.allocate(s.len() + size_of::<crate::TextBuf>() * 2)?;
            Ok(Text::new(s, marked))
        };
        budget.allocate(size_of::<Self>())?;
        Ok(match json {
            Json::Null => Self::Nil,
            Json::Bool(b) => Self::Bool(*b),
            Json::Number(n) => float(n),
            Json::String(s) => text(s, budget)?.into(),
            Json::Array(items) => {
                budget.items(1)?;
                let mut values = Vec::new();
                for item in items {
                    values.push(Self::import(item, marked, budget, depth + 1)?);
                }
                List::new(values).into()
            }
            Json::Object(members) => {
                budget.dict(members.len())?;
                let mut entries = Entries::new();
                for (key, member) in members {
                    let value = Self::import(member, marked, budget, depth + 1)?;
                    entries.insert(text(key, budget)?, value);
                }
                Map::dict(entries).into()
            }
        })
    }

    /// Its JSON form, without marks.
    pub fn to_json(&self, budget: &mut Budget) -> Result<Json> {
        self.export(budget, 0)
    }

    fn export(&self, budget: &mut Budget, depth: usize) -> Result<Json> {
        budget.visit(depth)?;
        budget.allocate(size_of::<Json>())?;
        let string = |text: &Text, budget: &mut Budget| -> Result<String> {
            budget.allocate(text.len())?;
            Ok(text.to_str_lossy().into_owned())
        };
        Ok(match self {
            Self::Missing(_) | Self::Nil | Self::NilPointer(_) => Json::Null,
            Self::List(list) if list.is_nil() => Json::Null,
            Self::Map(map) if map.is_nil() => Json::Null,
            Self::Bool(b) => Json::Bool(*b),
            Self::Int(n) | Self::Int64(n) => Json::from(*n),
            Self::Float(x) => serde_json::Number::from_f64(*x)
                .ok_or_else(|| Error::execution("JSON has no infinity and no NaN"))?
                .into(),
            Self::String(text) => string(text, budget)?.into(),
            Self::List(list) => list
                .iter()
                .map(|item| item.export(budget, depth + 1))
                .collect::<Result<_>>()?,
            Self::Map(map) => map
                .entries()
                .iter()
                .map(|(k, v)| Ok((string(k, budget)?, v.export(budget, depth + 1)?)))
                .collect::<Result<_>>()?,
            Self::Struct(value) => match value.json() {
                JsonForm::Value(value) => value.export(budget, depth + 1)?,
                JsonForm::Object(members) => members
                    .iter()
                    .map(|(k, v)| Ok((*k, v.export(budget, depth + 1)?)))
                    .collect::<Result<_>>()?,
            },
        })
    }
}

fn float(n: &serde_json::Number) -> Value {
    n.as_f64().map_or(Value::Nil, Value::Float)
}
