//! One allocation for equal values.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

pub struct Pool<T>(HashSet<Arc<T>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(HashSet::new())
    }
}

impl<T: Eq + Hash> Pool<T> {
    /// Replaces `value` with the pool's copy, or makes it that copy.
    pub fn intern(&mut self, value: &mut Arc<T>) {
        if let Some(shared) = self.0.get(value) {
            *value = shared.clone();
            return;
        }
        // Unused values go just before the set would grow, which spreads the cost over its insertions.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|held| Arc::strong_count(held) > 1);
            self.0.reserve(self.0.len());
        }
        self.0.insert(value.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interned(pool: &mut Pool<u32>, number: u32) -> Arc<u32> {
        let mut value = Arc::new(number);
        pool.intern(&mut value);
        value
    }

    #[test]
    fn values_in_use_stay_shared_and_others_do_not_pile_up() {
        let mut pool = Pool::default();
        let kept = interned(&mut pool, 0);
        (1..10_000).for_each(|number| drop(interned(&mut pool, number)));
        assert!(Arc::ptr_eq(&kept, &interned(&mut pool, 0)));
        assert!(pool.0.len() < 16);
    }
}
