//! Subjects by the value of a label, so that a config for each team need not look at all subjects.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use nsconfig_api::Subject;
use nsconfig_object::Name;

/// Each key takes memory for every subject that has it.
const MOST_KEYS: usize = 8;

/// For each key, its values with the subjects that have them.
#[derive(Default)]
pub struct LabelIndex(BTreeMap<Name, BTreeSet<(Name, Name)>>);

fn entry(key: &str, name: &Name, subject: &Subject) -> Option<(Name, Name)> {
    Some((Name::new(subject.labels.get(key)?), name.clone()))
}

impl LabelIndex {
    pub fn add_key<'a>(&mut self, key: &str, all: impl Iterator<Item = (&'a Name, &'a Subject)>) {
        if self.0.len() < MOST_KEYS && !self.0.contains_key(key) {
            let entries = all.filter_map(|(name, subject)| entry(key, name, subject));
            self.0.insert(key.into(), entries.collect());
        }
    }

    /// None stands for a subject that does not exist.
    pub fn replace(&mut self, name: &Name, old: Option<&Subject>, new: Option<&Subject>) {
        for (key, entries) in &mut self.0 {
            if let Some(old) = old.and_then(|it| entry(key, name, it)) {
                entries.remove(&old);
            }
            entries.extend(new.and_then(|it| entry(key, name, it)));
        }
    }

    /// The subjects with the label whose names come after `done`. None where the key is not indexed.
    pub fn after<'a>(
        &'a self,
        (key, value): (&str, &'a str),
        done: Option<&Name>,
    ) -> Option<impl Iterator<Item = &'a Name> + use<'a>> {
        let start = (Name::new(value), done.cloned().unwrap_or_default());
        let rest = self
            .0
            .get(key)?
            .range((Bound::Excluded(start), Bound::Unbounded));
        Some(
            rest.take_while(move |(it, _)| it == value)
                .map(|(_, name)| name),
        )
    }
}
