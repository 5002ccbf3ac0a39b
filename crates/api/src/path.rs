//! The paths of `excludedPaths`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_SEGMENTS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Segment {
    Key(String),
    Index(usize),
}

/// A path to a field: `.a.b`, `$.a.b`, `.a[0].b` or `.a['x.y/z']`. Never empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FieldPath(Vec<Segment>);

impl FieldPath {
    pub fn of_keys(keys: &[&str]) -> Self {
        Self(
            keys.iter()
                .map(|key| Segment::Key((*key).to_owned()))
                .collect(),
        )
    }

    pub fn segments(&self) -> &[Segment] {
        &self.0
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("expected {expected} at column {column}; paths read .a.b, $.a.b, .a[0].b or .a['x.y/z']")]
pub struct PathError {
    expected: &'static str,
    column: usize,
}

impl FromStr for FieldPath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let text = text.trim();
        let mut rest = text.strip_prefix('$').unwrap_or(text);
        let mut segments = Vec::new();
        loop {
            let fail = |expected| PathError {
                expected,
                column: text[..text.len() - rest.len()].chars().count() + 1,
            };
            if segments.len() == MAX_SEGMENTS {
                return Err(fail("at most 64 steps"));
            }
            let (segment, after) = next_segment(rest).map_err(fail)?;
            segments.push(segment);
            if after.is_empty() {
                return Ok(Self(segments));
            }
            rest = after;
        }
    }
}

fn next_segment(text: &str) -> Result<(Segment, &str), &'static str> {
    if let Some(inside) = text.strip_prefix('[').or_else(|| text.strip_prefix(".[")) {
        if let Some(quote) = ['\'', '"']
            .into_iter()
            .find(|quote| inside.starts_with(*quote))
        {
            let (key, rest) = inside[1..].split_once(quote).ok_or("a closing quote")?;
            return Ok((
                Segment::Key(key.to_owned()),
                rest.strip_prefix(']').ok_or("a closing bracket")?,
            ));
        }
        let (index, rest) = inside.split_once(']').ok_or("a closing bracket")?;
        return Ok((
            Segment::Index(index.parse().map_err(|_| "an index or a quoted key")?),
            rest,
        ));
    }
    let name = text.strip_prefix('.').ok_or("a dot or a bracket")?;
    let (key, rest) = name.split_at(name.find(['.', '[', ']', '*']).unwrap_or(name.len()));
    if key.is_empty() {
        return Err("a field name");
    }
    Ok((Segment::Key(key.to_owned()), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_documented_form_is_read() {
        let key = |name: &str| Segment::Key(name.to_owned());
        let read = |text: &str| text.parse::<FieldPath>().unwrap().0;
        assert_eq!(read(".a.b"), [key("a"), key("b")]);
        assert_eq!(read("$.a.b"), [key("a"), key("b")]);
        assert_eq!(read(".a[0].b"), [key("a"), Segment::Index(0), key("b")]);
        assert_eq!(read(".a['x.y/z']"), [key("a"), key("x.y/z")]);
        assert_eq!(read(".a[\"é]\"]"), [key("a"), key("é]")]);
    }

    #[test]
    fn a_broken_path_names_the_column() {
        for (text, column) in [
            ("", 1),
            ("a", 1),
            (".a..b", 3),
            (".a[x]", 3),
            (".a['x", 3),
            (".a.*", 3),
        ] {
            assert_eq!(
                text.parse::<FieldPath>().unwrap_err().column,
                column,
                "{text}"
            );
        }
    }
}
