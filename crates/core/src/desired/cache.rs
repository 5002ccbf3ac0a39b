//! The latest few renders. Others are made again when needed, so that memory does not grow with them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use nsconfig_object::{ConfigId, DesiredObject, Name, Pair};

/// In bytes of JSON, which take about ten times that as values.
const CAPACITY: usize = 32 * 1024;
const OVERHEAD: usize = 100;

/// Sorted by key.
pub type Render = Arc<[DesiredObject]>;

#[derive(Default)]
pub struct RenderCache {
    recent: HashMap<Pair, Render>,
    order: VecDeque<(Pair, usize)>,
    size: usize,
    /// The render that each config's objects are being written from, whatever its size.
    in_use: HashMap<ConfigId, (Name, Render)>,
}

impl RenderCache {
    /// Finds a render, and keeps it until the config's next.
    pub fn take_into_use(&mut self, pair: &Pair) -> Option<Render> {
        if let Some((subject, render)) = self.in_use.get(&pair.config)
            && *subject == pair.subject
        {
            return Some(render.clone());
        }
        let render = self.recent.get(pair)?.clone();
        self.in_use
            .insert(pair.config.clone(), (pair.subject.clone(), render.clone()));
        Some(render)
    }

    pub fn insert(&mut self, pair: &Pair, render: Render) {
        let sizes = render.iter().map(|desired| desired.size + OVERHEAD);
        let size = OVERHEAD + sizes.sum::<usize>();
        while self.size + size > CAPACITY
            && let Some((oldest, freed)) = self.order.pop_front()
        {
            self.recent.remove(&oldest);
            self.size -= freed;
        }
        self.recent.insert(pair.clone(), render);
        self.order.push_back((pair.clone(), size));
        self.size += size;
    }

    pub fn remove(&mut self, pair: &Pair) {
        self.recent.remove(pair);
        if self
            .in_use
            .get(&pair.config)
            .is_some_and(|(subject, _)| *subject == pair.subject)
        {
            self.in_use.remove(&pair.config);
        }
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}
