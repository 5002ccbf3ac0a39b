//! The latest few renders. Others are made again when needed, so that memory does not grow with them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use crate::{DesiredObject, Pair};

/// In bytes of JSON, which take about ten times that as values.
const CAPACITY: usize = 32 * 1024;
const OVERHEAD: usize = 100;

#[derive(Default)]
pub struct Renders {
    desired_objects: HashMap<Pair, Arc<[DesiredObject]>>,
    order: VecDeque<(Pair, usize)>,
    size: usize,
}

impl Renders {
    pub fn get(&self, pair: &Pair) -> Option<Arc<[DesiredObject]>> {
        self.desired_objects.get(pair).cloned()
    }

    pub fn insert(&mut self, pair: &Pair, desired_objects: Arc<[DesiredObject]>) {
        let size = OVERHEAD
            + desired_objects
                .iter()
                .map(|desired| desired.size + OVERHEAD)
                .sum::<usize>();
        while self.size + size > CAPACITY
            && let Some((oldest, freed)) = self.order.pop_front()
        {
            self.desired_objects.remove(&oldest);
            self.size -= freed;
        }
        self.desired_objects.insert(pair.clone(), desired_objects);
        self.order.push_back((pair.clone(), size));
        self.size += size;
    }

    pub fn remove(&mut self, pair: &Pair) {
        self.desired_objects.remove(pair);
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}
