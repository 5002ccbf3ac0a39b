//! A work queue with priorities, in which no priority starves and no config crowds out another.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::time::Duration;

use nsconfig_object::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Priority {
    /// A new namespace, drift: someone is waiting.
    Live,
    Rollout,
    Resync,
}

impl Priority {
    pub const ALL: [Self; 3] = [Self::Live, Self::Rollout, Self::Resync];
}

/// A lower priority gets one turn in this many.
const COURTESY: u64 = 8;

const SMALLEST: usize = 64;

/// Whether a collection should shrink. The inventory grows as a roll-out's queue drains, so the two need not peak together.
pub fn has_room_to_spare(length: usize, capacity: usize) -> bool {
    capacity > SMALLEST && length * 4 < capacity
}

/// The time that a group has spent, and a number that puts the earlier of two groups first.
type Rank = (Duration, u64);

/// The groups that have keys at one priority.
struct Groups<G, K> {
    ranks: HashMap<G, Rank>,
    queues: BTreeMap<Rank, (G, VecDeque<(K, Time)>)>,
    joined: u64,
}

impl<G, K> Default for Groups<G, K> {
    fn default() -> Self {
        Self {
            ranks: HashMap::new(),
            queues: BTreeMap::new(),
            joined: 0,
        }
    }
}

pub struct Popped<G, K> {
    pub group: G,
    pub key: K,
    pub priority: Priority,
    pub queued_at: Time,
}

/// Holds each key once. Within a priority, the group that has spent the least time goes next.
pub struct FairQueue<G, K> {
    groups: [Groups<G, K>; 3],
    queued: [HashSet<K>; 3],
    turn: u64,
}

impl<G, K> Default for FairQueue<G, K> {
    fn default() -> Self {
        Self {
            groups: Default::default(),
            queued: Default::default(),
            turn: 0,
        }
    }
}

impl<G: Clone + Eq + Hash, K: Clone + Eq + Hash> FairQueue<G, K> {
    /// Adds `key`, or raises its priority.
    pub fn push(&mut self, group: &G, key: K, priority: Priority, now: Time) {
        let (higher, lower) = self.queued.split_at_mut(priority as usize + 1);
        if higher.iter().any(|queued| queued.contains(&key)) {
            return;
        }
        for queued in lower {
            queued.remove(&key);
        }
        self.queued[priority as usize].insert(key.clone());
        let groups = &mut self.groups[priority as usize];
        let rank = groups.ranks.entry(group.clone()).or_insert_with(|| {
            let least_spent = groups.queues.keys().next().map(|(spent, _)| *spent);
            groups.joined += 1;
            (least_spent.unwrap_or_default(), groups.joined)
        });
        let queue = groups.queues.entry(*rank);
        let (_, keys) = queue.or_insert_with(|| (group.clone(), VecDeque::new()));
        keys.push_back((key, now));
    }

    /// The next key of a priority that `is_open`, among the groups that `has_room` lets in.
    pub fn pop(
        &mut self,
        is_open: impl Fn(Priority) -> bool,
        has_room: impl Fn(&G, Priority) -> bool,
    ) -> Option<Popped<G, K>> {
        let first = [COURTESY, COURTESY * COURTESY]
            .iter()
            .filter(|every| (self.turn + 1).is_multiple_of(**every))
            .count();
        let order = (0..3).map(|offset| Priority::ALL[(first + offset) % 3]);
        let mut order = order.filter(|priority| is_open(*priority));
        let popped = order.find_map(|priority| self.pop_from(priority, &has_room))?;
        // A priority that has no room keeps its turn, or it might never have both at once.
        self.turn += u64::from(first == 0 || is_open(Priority::ALL[first]));
        Some(popped)
    }

    fn pop_from(
        &mut self,
        priority: Priority,
        has_room: impl Fn(&G, Priority) -> bool,
    ) -> Option<Popped<G, K>> {
        let groups = &mut self.groups[priority as usize];
        loop {
            let mut queues = groups.queues.iter_mut();
            let (&rank, (group, keys)) =
                queues.find(|(_, (group, _))| has_room(group, priority))?;
            let Some((key, queued_at)) = keys.pop_front() else {
                groups.ranks.remove(group);
                groups.queues.remove(&rank);
                continue;
            };
            // A key whose priority was raised leaves a copy behind.
            let queued = &mut self.queued[priority as usize];
            if queued.remove(&key) {
                if has_room_to_spare(queued.len(), queued.capacity()) {
                    queued.shrink_to_fit();
                }
                if has_room_to_spare(keys.len(), keys.capacity()) {
                    keys.shrink_to_fit();
                }
                return Some(Popped {
                    group: group.clone(),
                    key,
                    priority,
                    queued_at,
                });
            }
        }
    }

    /// Counts time against a group. Until it is charged, the same group keeps its turn.
    pub fn charge(&mut self, group: &G, priority: Priority, cost: Duration) {
        let groups = &mut self.groups[priority as usize];
        if let Some(rank) = groups.ranks.get_mut(group)
            && let Some(queue) = groups.queues.remove(rank)
        {
            rank.0 += cost;
            groups.queues.insert(*rank, queue);
        }
    }

    pub fn depth(&self, priority: Priority) -> usize {
        self.queued[priority as usize].len()
    }

    pub fn is_empty(&self) -> bool {
        self.queued.iter().all(HashSet::is_empty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue_of(
        entries: impl Iterator<Item = (usize, usize, Priority)>,
    ) -> FairQueue<usize, usize> {
        let mut queue = FairQueue::default();
        for (group, key, priority) in entries {
            queue.push(&group, key, priority, Time::default());
        }
        queue
    }

    #[test]
    fn live_work_goes_first_and_a_key_is_held_once() {
        use Priority::*;
        let pushes = [
            (0, 1, Rollout),
            (0, 2, Rollout),
            (0, 2, Live),
            (0, 2, Resync),
        ];
        let mut queue = queue_of(pushes.into_iter());
        let order = std::iter::from_fn(|| queue.pop(|_| true, |_, _| true));
        let order: Vec<_> = order.map(|next| (next.key, next.priority)).collect();
        assert_eq!(order, [(2, Live), (1, Rollout)]);
        assert_eq!(Priority::ALL.map(|priority| queue.depth(priority)), [0; 3]);
    }

    #[test]
    fn no_priority_starves() {
        let mut queue = queue_of((0..900).map(|key| (0, key, Priority::ALL[key % 3])));
        let served =
            Vec::from_iter((0..64).map(|_| queue.pop(|_| true, |_, _| true).unwrap().priority));
        assert_eq!(
            Priority::ALL.map(|priority| served.iter().filter(|p| **p == priority).count()),
            [56, 7, 1]
        );
    }

    #[test]
    fn a_priority_that_has_room_only_every_other_time_does_not_starve() {
        let mut queue = queue_of((0..200).map(|key| (0, key, Priority::ALL[key % 2])));
        let mut pop = |turn: usize| {
            queue.pop(
                |it| it == Priority::Live || turn.is_multiple_of(2),
                |_, _| true,
            )
        };
        let served = (0..64).map(|turn| pop(turn).unwrap().priority);
        assert!(served.filter(|it| *it == Priority::Rollout).count() >= 6);
    }

    #[test]
    fn a_costly_group_waits_for_a_cheap_one() {
        let mut queue = queue_of((0..20).map(|key| (key / 10, key, Priority::Rollout)));
        let mut order = Vec::new();
        while let Some(next) = queue.pop(|_| true, |_, _| true) {
            let cost = Duration::from_millis([100, 1][next.group]);
            queue.charge(&next.group, next.priority, cost);
            order.push(next.key);
        }
        assert_eq!(order[..12], [0, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 1]);
    }

    #[test]
    fn a_group_without_room_is_passed_over() {
        let mut queue = queue_of((0..2).map(|key| (key, key, Priority::Rollout)));
        assert_eq!(queue.pop(|_| true, |group, _| *group == 1).unwrap().key, 1);
        assert!(queue.pop(|_| true, |group, _| *group == 1).is_none());
    }
}
