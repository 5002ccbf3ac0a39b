//! A list that nearly always has one item, and then takes no more room than that item.

use std::ops::{Deref, DerefMut};
use std::{mem, slice};

use serde::{Deserialize, Serialize};

/// A `SmallVec` would add its length, which puts what is kept for every object into the allocator's next size.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Vec<T>")]
pub enum Few<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> Default for Few<T> {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl<T> Few<T> {
    pub fn insert(&mut self, index: usize, item: T) {
        let mut items = mem::take(self).into_vec();
        *self = if items.is_empty() {
            Self::One(item)
        } else {
            items.insert(index, item);
            Self::Many(items)
        };
    }

    pub fn remove(&mut self, index: usize) {
        let mut items = mem::take(self).into_vec();
        items.remove(index);
        *self = Self::Many(items);
    }

    pub fn retain(&mut self, is_kept: impl FnMut(&T) -> bool) {
        *self = mem::take(self)
            .into_vec()
            .into_iter()
            .filter(is_kept)
            .collect();
    }

    fn into_vec(self) -> Vec<T> {
        match self {
            Self::One(item) => vec![item],
            Self::Many(items) => items,
        }
    }
}

impl<T> FromIterator<T> for Few<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut few = Self::default();
        for item in items {
            few.insert(few.len(), item);
        }
        few
    }
}

impl<T> From<Vec<T>> for Few<T> {
    fn from(items: Vec<T>) -> Self {
        Self::from_iter(items)
    }
}

impl<T: Serialize> Serialize for Few<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<T: PartialEq> PartialEq for Few<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T> Deref for Few<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::One(item) => slice::from_ref(item),
            Self::Many(items) => items,
        }
    }
}

impl<T> DerefMut for Few<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::One(item) => slice::from_mut(item),
            Self::Many(items) => items,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_vec_would() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut few, mut plain) = (Few::default(), Vec::new());
        for item in 0..1000 {
            if random.usize(..3) < plain.len() {
                let index = random.usize(..plain.len());
                few.remove(index);
                plain.remove(index);
            } else {
                let index = random.usize(..=plain.len());
                few.insert(index, item);
                plain.insert(index, item);
            }
            if item % 7 == 0 {
                few.retain(|it| it % 2 == 0);
                plain.retain(|it| it % 2 == 0);
            }
            assert_eq!(*few, *plain);
        }
    }
}
