//! The parts of a config's values of which the subject picks one.

use std::collections::BTreeMap;
use std::rc::Rc;

use nsconfig_gotemplate::Value;
use serde_json::{Map, Value as Json};

use super::shape::{CHOSEN_FROM_VALUES, FROM_VALUES};
use crate::widening::are_mentioned_in;

/// More are not followed, as each step would take a long search.
const MOST: usize = 256;

/// Empty where they are not known.
#[derive(Clone, Default)]
pub(super) struct Candidates(Rc<[Value]>);

impl Candidates {
    pub(super) fn within(holder: &Value) -> Self {
        match holder {
            Value::Map(map) if map.len() <= MOST => Self(map.entries().values().cloned().collect()),
            _ => Self::default(),
        }
    }

    pub(super) fn field(&self, name: &str) -> Self {
        let fields = self.0.iter().map(|candidate| match candidate {
            Value::Map(map) => map.get(name.as_bytes()),
            _ => None,
        });
        Self(Option::from_iter(fields).unwrap_or_default())
    }

    /// The texts that a pick may be, where each candidate is one and some hold a restriction.
    pub(super) fn snippets(&self) -> Option<Vec<String>> {
        let texts = self.0.iter().filter(|it| it.is_true()).map(|it| match it {
            Value::String(text) => Some(text.to_str_lossy().into_owned()),
            _ => None,
        });
        let is_restriction = |text: &String| text.contains(':') && are_mentioned_in(text);
        Option::<Vec<_>>::from_iter(texts).filter(|all| all.iter().any(is_restriction))
    }

    /// The fields that a pick may have, where each candidate is a map. Those that all fill are expected.
    pub(super) fn outline(&self) -> Option<Json> {
        let mut filled = BTreeMap::<String, usize>::new();
        // An empty one cannot be told from a key that is not there, so it excuses nothing.
        let candidates = Vec::from_iter(self.0.iter().filter(|it| it.is_true()));
        for candidate in &candidates {
            let entries = match candidate {
                Value::Map(map) if map.len() <= MOST => map.entries(),
                _ => return None,
            };
            for (key, value) in entries.iter() {
                let count = filled.entry(key.to_str_lossy().into()).or_default();
                *count += usize::from(value.is_true());
            }
        }
        let fields = filled
            .into_iter()
            .map(|(key, count)| match count == candidates.len() {
                true => (key, CHOSEN_FROM_VALUES.into()),
                false => (key, FROM_VALUES.into()),
            });
        Some(Map::from_iter(fields))
            .filter(|it| !it.is_empty())
            .map(Json::from)
    }

    /// What an outline takes to make.
    pub(super) fn cost(&self) -> usize {
        let size = |candidate: &Value| match candidate {
            Value::Map(map) => map.len(),
            _ => 1,
        };
        self.0.iter().map(size).sum()
    }
}
