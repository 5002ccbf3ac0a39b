//! Maps and lists that a template builds with functions, each with all that may ever go into it.
//!
//! Nothing is taken out again, so a restriction that one way puts in is expected on every way.

use nsconfig_gotemplate::{Budget, Limits, Value};
use serde_json::{Map, Value as Json};

use super::known::Known;
use super::shape::{CHOSEN_FROM_VALUES, FROM_VALUES, Shape, UNKNOWN, is_literal};

/// A map may hold itself.
const MAX_DEPTH: usize = 64;
/// The fields of a larger map are not followed, as each would take a long search.
const MAX_SEARCHED: usize = 64;
/// What one part counts for, in bytes.
const PART_BYTES: usize = 32;

/// Variables and other maps share a map by this, as they do when the template runs.
#[derive(Clone, Copy)]
pub(super) struct BuiltId(usize);

#[derive(Clone)]
pub(super) enum Content {
    Field(String, Known),
    Item(Known),
    /// The fields or items of another value.
    AllOf(Known),
    /// In a loop, any one of the items of a list.
    OneOf(BuiltId),
}

#[derive(Default)]
pub(super) struct Built(Vec<Vec<Content>>);

impl Built {
    pub(super) fn create(&mut self, contents: impl IntoIterator<Item = Content>) -> Known {
        self.0.push(Vec::from_iter(contents));
        Known::Built(BuiltId(self.0.len() - 1))
    }

    pub(super) fn union(&mut self, values: &[Known]) -> Known {
        self.create(values.iter().cloned().map(Content::AllOf))
    }

    pub(super) fn push(&mut self, holder: BuiltId, content: Content) {
        self.0[holder.0].push(content);
    }

    /// Gives each map and list in a constant an identity, so that `set` can change any of them.
    pub(super) fn copy(&mut self, value: &Json) -> Known {
        let contents = match value {
            Json::Object(fields) => Vec::from_iter(
                fields
                    .iter()
                    .map(|(key, field)| Content::Field(key.clone(), self.copy(field))),
            ),
            Json::Array(items) if items.iter().any(Json::is_object) => {
                Vec::from_iter(items.iter().map(|item| Content::Item(self.copy(item))))
            }
            other => return Known::constant(other),
        };
        self.create(contents)
    }

    /// Changes `holder` in place, as `set` and `merge` do.
    pub(super) fn extend(&mut self, holder: &Known, others: &[Known]) -> Known {
        let Known::Built(id) = holder else {
            return self.union(&[std::slice::from_ref(holder), others].concat());
        };
        self.0[id.0].extend(others.iter().cloned().map(Content::AllOf));
        holder.clone()
    }

    /// Gives a variable's value an identity, so that `set` can change it.
    pub(super) fn bind(&mut self, value: Known) -> Known {
        match &value {
            // Whoever keeps an empty map means to fill it.
            Known::Built(id) if self.0[id.0].is_empty() => {
                self.extend(&value, &[Known::Unknown, Known::Unknown])
            }
            Known::Built(_) | Known::Subject | Known::Text(_) => value,
            _ => self.union(&[value]),
        }
    }

    /// Undoes [`Self::bind`] for a value that has not been changed.
    pub(super) fn read(&self, value: &Known) -> Known {
        match value {
            Known::Built(id) if let [Content::AllOf(only)] = &self.0[id.0][..] => only.clone(),
            _ => value.clone(),
        }
    }

    pub(super) fn field(&self, holder: BuiltId, name: &str) -> Known {
        let contents = &self.0[holder.0];
        if contents.len() > MAX_SEARCHED {
            return Known::Unknown;
        }
        let is_unchanged = contents.iter().all(|it| matches!(it, Content::Field(..)));
        let found = contents.iter().rev().find_map(|content| match content {
            Content::Field(key, value) if key == name => Some(value),
            _ => None,
        });
        let has_literal_key =
            |it: &Content| matches!(it, Content::Field(key, _) if is_literal(key));
        match found {
            Some(value) if is_unchanged || matches!(value, Known::Built(_)) => value.clone(),
            None if contents.iter().all(has_literal_key) => Known::Constant(Value::Nil),
            _ => Known::Unknown,
        }
    }

    /// Those of a short list that the template spells out.
    pub(super) fn items(&self, list: BuiltId) -> Option<Vec<Known>> {
        let contents = Some(&self.0[list.0]).filter(|it| (1..=MAX_SEARCHED).contains(&it.len()))?;
        let items = contents.iter().map(|content| match content {
            Content::Item(item) => Some(item.clone()),
            _ => None,
        });
        items.collect()
    }

    /// The keys and values that the template has put into a short list or map, in any way.
    pub(super) fn entries(&self, value: &Known) -> Option<Vec<(Known, Known)>> {
        let (mut entries, mut parts) = (Vec::new(), vec![value]);
        for _ in 0..MAX_SEARCHED {
            match parts.pop() {
                None => return Some(entries),
                Some(Known::Constant(Value::List(list))) if list.len() <= MAX_SEARCHED => {
                    let items = list.iter().cloned();
                    entries.extend(items.map(|it| (Known::FromValues, Known::Constant(it))));
                }
                Some(Known::Built(id)) if self.0[id.0].len() <= MAX_SEARCHED => {
                    for content in &self.0[id.0] {
                        match content {
                            Content::Field(key, field) => {
                                let key = Some(key.as_str()).filter(|it| is_literal(it))?;
                                entries.push((Known::Constant(key.into()), field.clone()));
                            }
                            Content::Item(item) => entries.push((Known::Unknown, item.clone())),
                            Content::AllOf(part) => parts.push(part),
                            Content::OneOf(_) => return None,
                        }
                    }
                }
                Some(Known::Unknown) => entries.push((Known::Unknown, Known::Unknown)),
                Some(_) => return None,
            }
        }
        None
    }

    /// As JSON, or as YAML's lines. `None` where that takes more than `bytes_left`.
    pub(super) fn print(&self, id: BuiltId, is_yaml: bool, left: &mut usize) -> Option<Shape> {
        let text = |json: &Json| {
            Shape::text(if is_yaml {
                lines(json)
            } else {
                json.to_string()
            })
        };
        let (id, is_item) = match self.0[id.0][..] {
            [Content::OneOf(list)] => (list, true),
            _ => (id, false),
        };
        Some(match self.outline(&Known::Built(id), left)? {
            Json::Array(items) if is_item => {
                let built = items.iter().filter(|item| item.is_object());
                let shapes = Vec::from_iter(built.map(text));
                match shapes.is_empty() {
                    true => Shape::unknown(),
                    false => Shape::one_of(shapes),
                }
            }
            json if !is_item && (json.is_object() || json.is_array()) => text(&json),
            json if json == CHOSEN_FROM_VALUES => Shape::text(CHOSEN_FROM_VALUES),
            _ => Shape::unknown(),
        })
    }

    /// All that may ever be in it.
    pub(super) fn outline(&self, value: &Known, left: &mut usize) -> Option<Json> {
        self.json(value, MAX_DEPTH, left)
    }

    fn json(&self, value: &Known, depth: usize, left: &mut usize) -> Option<Json> {
        *left = left.checked_sub(PART_BYTES)?;
        let json = match value {
            Known::Built(id) if depth > 0 => return self.contents(*id, depth - 1, left),
            Known::Constant(value) => value.to_json(&mut Budget::new(Limits::default())).ok()?,
            Known::Text(shape) => shape.pattern().into(),
            Known::FromValues | Known::Varied(_) => FROM_VALUES.into(),
            Known::ChosenFromValues(candidates) => {
                *left = left.checked_sub(PART_BYTES * candidates.cost())?;
                candidates.outline().unwrap_or(CHOSEN_FROM_VALUES.into())
            }
            Known::Built(_) | Known::Subject | Known::Unknown => UNKNOWN.into(),
        };
        *left = left.checked_sub(crate::limits::weight(&json))?;
        Some(json)
    }

    fn contents(&self, id: BuiltId, depth: usize, left: &mut usize) -> Option<Json> {
        let mut all = None;
        for content in &self.0[id.0] {
            let json = match content {
                Content::Field(key, value) => {
                    *left = left.checked_sub(key.len())?;
                    Map::from_iter([(key.clone(), self.json(value, depth, left)?)]).into()
                }
                Content::Item(value) => vec![self.json(value, depth, left)?].into(),
                Content::AllOf(value) => self.json(value, depth, left)?,
                Content::OneOf(_) => UNKNOWN.into(),
            };
            all = Some(match all {
                Some(earlier) => united(earlier, json),
                None => json,
            });
        }
        Some(all.unwrap_or_else(|| Map::new().into()))
    }
}

fn united(first: Json, second: Json) -> Json {
    match (first, second) {
        (Json::Object(mut fields), Json::Object(more)) => {
            for (key, value) in more {
                let value = match fields.remove(&key) {
                    Some(earlier) => united(earlier, value),
                    None => value,
                };
                fields.insert(key, value);
            }
            fields.into()
        }
        (Json::Array(mut items), Json::Array(more)) => {
            items.extend(more);
            items.into()
        }
        (Json::Object(mut fields), other) | (other, Json::Object(mut fields)) => {
            let key = other.as_str().filter(|text| !is_literal(text));
            fields.extend(key.map(|key| (key.to_owned(), key.into())));
            fields.into()
        }
        (Json::Array(mut items), other) | (other, Json::Array(mut items)) => {
            items.extend(other.as_str().filter(|it| !is_literal(it)).map(Json::from));
            items.into()
        }
        (first, second) if first == second => first,
        _ => UNKNOWN.into(),
    }
}

/// A line for each field or item, so that they can stand among those that the template writes out.
fn lines(json: &Json) -> String {
    let field = |(key, value): (&String, &Json)| format!("{}: {value}", Json::from(key.as_str()));
    let lines = match json {
        Json::Object(fields) if !fields.is_empty() => Vec::from_iter(fields.iter().map(field)),
        Json::Array(items) if !items.is_empty() => {
            Vec::from_iter(items.iter().map(|item| format!("- {item}")))
        }
        _ => vec![json.to_string()],
    };
    lines.join("\n")
}
