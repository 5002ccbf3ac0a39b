//! Deleting in the reverse order of `after`.

use std::collections::BTreeMap;
use std::time::Duration;

use nsconfig_object::{ConfigId, ObjectKey, Pair, Time};

use super::Prune;
use super::stray::StrayStage;
use crate::config::Order;

/// A finalizer on what came last keeps what came before it no longer than this, so that it can keep no grant.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

impl Prune {
    /// Takes objects that have been released, and returns those of all so far whose turn may come now.
    pub(crate) fn in_order(
        &mut self,
        released: Vec<ObjectKey>,
        order_of: impl Fn(&ObjectKey) -> Order,
        is_shared: impl Fn(&ObjectKey) -> bool,
        now: Time,
    ) -> Vec<ObjectKey> {
        let (awaited, mut free): (Vec<_>, Vec<_>) = released
            .into_iter()
            .partition(|key| order_of(key).is_awaited);
        self.outwaiting
            .extend(awaited.into_iter().map(|key| (key, now)));
        if self.outwaiting.is_empty() {
            return free;
        }
        // An aggregate's objects go after those of all subjects. A shared object's mark may stand for any subject.
        let mut deepest = BTreeMap::<Pair, u16>::new();
        for (key, stray) in &self.strays {
            let depth = order_of(key).depth;
            let pairs = stray.pairs.iter().filter(|_| depth > 0);
            let for_whom = |pair: &Pair| match is_shared(key) {
                true => Pair::whole(&pair.config),
                false => pair.clone(),
            };
            for pair in pairs.flat_map(|pair| [for_whom(pair), Pair::aggregate(&pair.config)]) {
                let known = deepest.entry(pair).or_default();
                *known = depth.max(*known);
            }
        }
        self.outwaiting.retain(|key, since| {
            let Some(stray) = self
                .strays
                .get(key)
                .filter(|stray| matches!(stray.stage, StrayStage::Released { .. }))
            else {
                return false;
            };
            let has_dependents = |pair: &Pair| {
                let depth = deepest
                    .get(pair)
                    .max(deepest.get(&Pair::whole(&pair.config)));
                depth.is_some_and(|depth| *depth > order_of(key).depth)
            };
            let waits = now.since(*since) < LONGEST_WAIT && stray.pairs.iter().any(has_dependents);
            free.extend((!waits).then(|| key.clone()));
            waits
        });
        free
    }

    /// Whether any of the config's objects waits for what came after it to go.
    pub fn is_outwaiting(&self, id: &ConfigId) -> bool {
        let mut strays = self
            .outwaiting
            .keys()
            .filter_map(|key| self.strays.get(key));
        strays.any(|stray| stray.configs().any(|config| config == id))
    }
}
