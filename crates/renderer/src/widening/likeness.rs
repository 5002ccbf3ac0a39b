//! Tells which part of a template a part of an object came from.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::analysis::{PLACEHOLDERS, is_literal};

/// The patterns that fit `value` best. Each comparison takes one of `steps_left`, and none fits once they are used up.
pub(super) fn closest<'a>(
    value: &Value,
    patterns: &[&'a Value],
    steps_left: &mut usize,
) -> Vec<&'a Value> {
    let mut scores = Vec::from_iter(patterns.iter().map(|it| likeness(value, it, steps_left)));
    // The patterns miss some combinations of branches, and that must not let a rule go unchecked.
    if scores.iter().all(Option::is_none) {
        scores = Vec::from_iter(patterns.iter().map(|it| resemblance(value, it, steps_left)));
    }
    let best = scores.iter().flatten().max();
    let scored = patterns.iter().zip(&scores);
    scored
        .filter(|(_, score)| score.is_some() && score.as_ref() == best)
        .map(|(pattern, _)| *pattern)
        .collect()
}

/// The [`likeness`] of those fields that fit the pattern, if at least half of them do.
fn resemblance(value: &Value, pattern: &Value, steps_left: &mut usize) -> Option<usize> {
    let fields = value
        .as_object()
        .filter(|_| value["kind"] == pattern["kind"])?;
    let scores = fields
        .iter()
        .filter_map(|(key, field)| likeness(field, pattern.get(key)?, steps_left));
    let scores = Vec::from_iter(scores);
    (scores.len() * 2 >= fields.len()).then(|| scores.iter().sum())
}

/// Whether the pattern says nothing of what stands in its place.
fn is_opaque(pattern: &Value) -> bool {
    match pattern {
        Value::String(text) => !is_literal(text),
        Value::Array(items) => items.iter().any(is_opaque),
        Value::Object(fields) => has_computed_key(fields),
        _ => false,
    }
}

fn has_computed_key(fields: &Map<String, Value>) -> bool {
    fields.keys().any(|key| !is_literal(key))
}

/// How much of `value` the pattern spells out. `None` where it could not have given `value`, even with parts left out.
fn likeness(value: &Value, pattern: &Value, steps_left: &mut usize) -> Option<usize> {
    *steps_left = steps_left.checked_sub(1)?;
    match (value, pattern) {
        (Value::Null, _) => Some(0),
        (Value::Object(fields), Value::Object(known)) => {
            let scores = fields.iter().map(|(key, field)| match known.get(key) {
                Some(pattern) => Some(1 + likeness(field, pattern, steps_left)?),
                None => has_computed_key(known).then_some(0),
            });
            scores.sum()
        }
        (Value::Array(items), Value::Array(known)) => {
            *steps_left = steps_left.saturating_sub(known.len());
            // So that a long list that the template spells out takes linear time.
            let verbatim: HashSet<&Value> = known.iter().collect();
            let best = |item| {
                if let Some(same) = verbatim.get(item) {
                    return likeness(item, same, steps_left);
                }
                let scores = known.iter().map(|it| likeness(item, it, steps_left));
                scores.max().flatten()
            };
            items.iter().map(best).sum()
        }
        (Value::String(text), Value::String(known)) if !is_literal(known) => {
            let start = known.split(PLACEHOLDERS).next()?;
            let end = known.rsplit(PLACEHOLDERS).next()?;
            let spells_some = !start.is_empty() || !end.is_empty();
            (text.starts_with(start) && text.ends_with(end)).then_some(usize::from(spells_some))
        }
        _ if value == pattern => Some(2),
        // The renderer may have kept as text what YAML reads as a number or as null.
        (Value::String(_), Value::Null | Value::Number(_) | Value::Bool(_)) => Some(0),
        _ => is_opaque(pattern).then_some(0),
    }
}
