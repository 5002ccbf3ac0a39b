//! The config's `values`, as one run reads them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::Value;
use minijinja::value::{DynObject, Enumerator, Object, ObjectRepr};

/// The keys that a run asked the values for in vain. minijinja's errors do not tell where a key was missing.
#[derive(Clone, Debug, Default)]
pub(super) struct Misses(Arc<Mutex<BTreeSet<String>>>);

impl Misses {
    /// The same value, which notes here what is missing from it at any depth.
    pub(super) fn watch(&self, value: Value) -> Value {
        match value.as_object() {
            Some(inner) => Value::from_object(Watched {
                inner: inner.clone(),
                misses: self.clone(),
            }),
            None => value,
        }
    }

    pub(super) fn contains(&self, key: &str) -> bool {
        self.keys().contains(key)
    }

    fn keys(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
struct Watched {
    inner: DynObject,
    misses: Misses,
}

impl Object for Watched {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.inner.repr()
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        const MAX_MISSES: usize = 256;
        const LONGEST_KEY: usize = 256;
        let found = self.inner.get_value(key);
        if let (None, Some(key)) = (&found, key.as_str()) {
            let mut keys = self.misses.keys();
            if keys.len() < MAX_MISSES && key.len() <= LONGEST_KEY {
                keys.insert(key.to_owned());
            }
        }
        found.map(|value| self.misses.watch(value))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match (self.inner.repr(), self.inner.enumerator_len()) {
            (ObjectRepr::Seq, Some(length)) => Enumerator::Seq(length),
            _ => Enumerator::Values(self.inner.try_iter().into_iter().flatten().collect()),
        }
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        self.inner.enumerator_len()
    }
}
