//! To and from JSON, YAML and TOML.

use serde_json::Value as Json;

use super::{Call, Function, fixed};
use crate::{
    Error, List, Map, Result, Text, Value, YamlError,
    encode::{
        json::{self, Style},
        toml, yaml,
    },
    value::Entries,
};

pub(super) static FUNCTIONS: &[Function] = &[
    fixed("toJson", 1, |c| {
        json::encode(&c.args[0], Style::Compact, c.budget)
    })
    .or("mustToJson"),
    fixed("toRawJson", 1, |c| {
        json::encode(&c.args[0], Style::Raw, c.budget)
    })
    .or("mustToRawJson"),
    fixed("toPrettyJson", 1, |c| {
        json::encode(&c.args[0], Style::Pretty, c.budget)
    })
    .or("mustToPrettyJson"),
    fixed("toYaml", 1, |c| yaml::encode(&c.args[0], c.budget)),
    fixed("toToml", 1, |c| toml::encode(&c.args[0], c.budget)),
    fixed("fromJson", 1, |c| match parse_json(c)? {
        Ok(Json::Null) => Ok(Map::nil().into()),
        parsed => as_dict(c, parsed),
    }),
    fixed("fromJsonArray", 1, |c| match parse_json(c)? {
        Ok(Json::Null) => Ok(List::nil(List::ANY).into()),
        parsed => as_list(c, parsed),
    }),
    fixed("mustFromJson", 1, |c| match parse_json(c)? {
        Ok(json) => import(c, &json),
        Err(message) => Err(Error::execution("the text is not JSON").detail(message)),
    }),
    fixed("fromYaml", 1, |c| {
        parse_yaml(c).and_then(|parsed| as_dict(c, parsed))
    }),
    fixed("fromYamlArray", 1, |c| {
        parse_yaml(c).and_then(|parsed| as_list(c, parsed))
    }),
];

/// A fault in the text goes to the template as a value, as in Helm.
type Parsed = std::result::Result<Json, String>;

/// Parsers are not on the budget, so their work is estimated from the punctuation.
fn source<'a>(c: &mut Call<'a>) -> Result<&'a Text> {
    let text = c.text(0)?;
    let values = text
        .iter()
        .filter(|byte| b"{[,:-?\n".contains(byte))
        .count();
    c.budget.step(10 + values + text.len() / 8)?;
    c.budget.afford(text.len() + values * 256)?;
    Ok(text)
}

fn parse_json(c: &mut Call) -> Result<Parsed> {
    Ok(serde_json::from_str(&source(c)?.to_str_lossy()).map_err(|error| error.to_string()))
}

fn parse_yaml(c: &mut Call) -> Result<Parsed> {
    let Ok(text) = str::from_utf8(source(c)?) else {
        return Ok(Err("the text is not UTF-8".into()));
    };
    match c.host.parse_yaml(text) {
        Ok(json) => Ok(Ok(json)),
        Err(YamlError::Syntax(message)) => {
            // Aliases may have been expanded before the fault.
            c.budget.step(if text.contains('*') { 10_000 } else { 0 })?;
            Ok(Err(message))
        }
        Err(YamlError::Abort(cause)) => Err(Error::host("the text cannot be read as YAML", cause)),
    }
}

fn import(c: &mut Call, json: &Json) -> Result<Value> {
    if c.text(0)?.is_marked() {
        c.budget.mark_numbers();
    }
    Value::import(json, c.text(0)?.is_marked(), c.budget, 0)
}

/// The parsed value if it has the shape of `empty`, or else what `failure` makes of a message.
fn shaped(c: &mut Call, parsed: Parsed, empty: Json, failure: fn(Value) -> Value) -> Result<Value> {
    let message = match parsed {
        Ok(Json::Null) => return import(c, &empty),
        Ok(json) => {
            let value = import(c, &json)?;
            if std::mem::discriminant(&json) == std::mem::discriminant(&empty) {
                return Ok(value);
            }
            let wanted = if empty.is_object() { "dict" } else { "list" };
            format!("cannot read {} as a {wanted}", value.type_name())
        }
        Err(message) => message,
    };
    c.budget.dict(1)?;
    Ok(failure(Text::new(message, c.text(0)?.is_marked()).into()))
}

fn as_dict(c: &mut Call, parsed: Parsed) -> Result<Value> {
    shaped(c, parsed, serde_json::json!({}), |message| {
        Map::dict(Entries::from([("Error".into(), message)])).into()
    })
}

fn as_list(c: &mut Call, parsed: Parsed) -> Result<Value> {
    shaped(c, parsed, serde_json::json!([]), |message| {
        List::new(vec![message]).into()
    })
}
