//! Finds the line of a template that gave a field of a rendered object.
//!
//! An engine's output does not say where it came from, so this goes by the template's text: the
//! field's key, the keys around it, and its value.

use std::ops::Range;

use nsconfig_api::{Segment, Spec};
use serde_json::Value;

use crate::diagnostic::HELPERS_FIELD;
use crate::{Diagnostic, Rendered};

impl Rendered {
    /// A fault in one of its fields, at that field's line or else that of the nearest one around it.
    pub fn fault_at(&self, spec: &Spec, path: &[Segment], message: String) -> Diagnostic {
        let field = self.source.field();
        let error = Diagnostic::new(&field, message);
        let crate::Source::Template(index) = self.source else {
            return error;
        };
        let texts = [
            (
                field.as_str(),
                spec.templates[index].object_template.as_str(),
            ),
            (HELPERS_FIELD, spec.helpers.as_deref().unwrap_or_default()),
        ];
        let paths = (1..=path.len()).rev().map(|length| &path[..length]);
        let mut searches = paths.flat_map(|path| texts.map(|text| (path, text)));
        let found = searches
            .find_map(|(path, (field, text))| Some((field, text, find(text, &self.object, path)?)));
        match found {
            Some((field, text, span)) => error
                .in_field(field)
                .at(text, span)
                .concealed_if(self.secret),
            None => error,
        }
    }
}

/// The likeliest place of the path's last key in `text`.
fn find(text: &str, object: &Value, path: &[Segment]) -> Option<Range<usize>> {
    let (Segment::Key(key), outer) = path.split_last()? else {
        return None;
    };
    let value = path.iter().fold(object, |value, segment| match segment {
        Segment::Key(key) => &value[key],
        Segment::Index(index) => &value[index],
    });
    let kind = object["kind"].as_str().unwrap_or_default();
    let likelihood = |span: &Range<usize>| {
        let around = keys_around(text, span.start);
        let is_around = |segment: &&Segment| matches!(segment, Segment::Key(key) if around.iter().any(|line| places(line, key).next().is_some()));
        let rest_of_line = text[span.end..].lines().next().unwrap_or_default();
        (
            document_around(text, span.start).contains(kind),
            outer.iter().filter(is_around).count(),
            could_give(rest_of_line, value),
        )
    };
    // Of equals, the first.
    places(text, key)
        .take(MAX_PLACES)
        .min_by_key(|span| std::cmp::Reverse(likelihood(span)))
}

/// Each is compared by reading the text around it.
const MAX_PLACES: usize = 200;

/// Where `key` stands as a key of a map, with or without quotes.
fn places<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = Range<usize>> {
    let spans = text
        .match_indices(key)
        .map(|(start, _)| start..start + key.len());
    spans.filter(|span| {
        let is_word = |character: char| character.is_alphanumeric() || "-_./".contains(character);
        let after = text[span.end..].trim_start_matches(['"', '\'', ' ']);
        !text[..span.start].ends_with(is_word) && after.starts_with(':')
    })
}

/// The start of the line at `offset`, and each earlier line that is indented less than those after it.
fn keys_around(text: &str, offset: usize) -> Vec<&str> {
    let mut depth = usize::MAX;
    let lines = text[..offset].rsplit('\n').enumerate();
    let outer = lines.filter(|(distance, line)| {
        let content = line.trim_start_matches([' ', '-']);
        let margin = line.len() - content.len();
        let is_yaml = content.contains(':') && !content.starts_with(['{', '#']);
        let is_outer = *distance == 0 || (is_yaml && margin < depth);
        if is_outer {
            depth = margin;
        }
        is_outer
    });
    outer.map(|(_, line)| line).collect()
}

fn document_around(text: &str, offset: usize) -> &str {
    let start = text[..offset].rfind("\n---").unwrap_or(0);
    let length = text[offset..].find("\n---").unwrap_or(text.len() - offset);
    &text[start..offset + length]
}

/// 2 where the line spells the value out, and 1 where it computes one.
fn could_give(line: &str, value: &Value) -> u8 {
    let spelling = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    let mut values = line.split([':', ',', '}', '#']).skip(1).take(1);
    match values.any(|text| text.trim().trim_matches(['"', '\'']) == spelling) {
        true => 2,
        false => u8::from(line.contains("{{")),
    }
}
