//! The originals that marks name and do not hold, as one turn comes to know them.

use std::collections::{BTreeMap, BTreeSet};

use crate::digest::Digest;
use crate::marks::Original;
use crate::observed::Observed;

#[derive(Default)]
pub struct StoredOriginals {
    /// None for those that are lost.
    fetched: BTreeMap<Digest, Option<Vec<Original>>>,
    /// Every name that a mark has had in this turn.
    named: BTreeSet<Digest>,
}

impl StoredOriginals {
    pub fn note(&mut self, observed: Option<&Observed>) {
        self.named.extend(names_in(observed));
    }

    pub fn insert(&mut self, name: Digest, originals: Option<Vec<Original>>) {
        self.named.insert(name);
        self.fetched.insert(name, originals);
    }

    pub fn get(&self, name: Digest) -> Option<&[Original]> {
        self.fetched.get(&name)?.as_deref()
    }

    pub fn first_missing(&self, observed: Option<&Observed>) -> Option<Digest> {
        names_in(observed).find(|name| !self.fetched.contains_key(name))
    }

    pub fn spent(&self, observed: Option<&Observed>) -> Vec<Digest> {
        let in_use = BTreeSet::from_iter(names_in(observed));
        self.named.difference(&in_use).copied().collect()
    }
}

fn names_in(observed: Option<&Observed>) -> impl Iterator<Item = Digest> {
    let marks = observed.into_iter().flat_map(Observed::marks);
    marks.filter_map(|mark| mark.details().stored_originals)
}
