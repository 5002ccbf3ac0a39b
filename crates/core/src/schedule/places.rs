//! How many objects are worked on at once, and for whom.
//!
//! A turn that hangs, as behind a dead webhook, gives up its place among all configs and keeps it
//! among its own config's, so that no other config waits for it.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use nsconfig_object::{ConfigId, Kind, ObjectKey, Time};

use super::window::Window;
use crate::queue::Priority;

const HANGS_AFTER: Duration = Duration::from_millis(500);
/// Under a limit that all kinds share, each gets a request through sooner.
const A_WHILE: Duration = Duration::from_secs(1);

/// What a config's turn is taken to cost until one has ended.
const FIRST_GUESS: Duration = Duration::from_millis(10);

/// The config that an object's turns are counted against. None where it concerns no config any more.
pub type Lane = Option<ConfigId>;

pub struct Places {
    window: Window,
    taken: HashMap<ObjectKey, (Lane, Time)>,
    by_lane: BTreeMap<Lane, usize>,
    /// As of the last count.
    hanging: BTreeMap<(Lane, Kind), usize>,
    /// Moving averages.
    turn_times: BTreeMap<Lane, Duration>,
    fastest_turns: BTreeMap<Lane, Duration>,
    /// When the server last took the request of a turn.
    last_served: Time,
    /// The kinds of which the server has taken no request since it refused one, each with since when.
    refused: BTreeMap<Kind, Time>,
}

impl Places {
    pub fn new(widest: usize) -> Self {
        Self {
            window: Window::new(widest),
            taken: HashMap::new(),
            by_lane: BTreeMap::new(),
            hanging: BTreeMap::new(),
            turn_times: BTreeMap::new(),
            fastest_turns: BTreeMap::new(),
            last_served: Time::default(),
            refused: BTreeMap::new(),
        }
    }

    pub fn width(&self) -> usize {
        self.window.width()
    }

    pub(super) fn pause_end(&self) -> Option<Time> {
        self.window.pause_end()
    }

    pub(super) fn is_paused(&mut self, now: Time) -> bool {
        self.window.is_paused(now)
    }

    pub fn is_empty(&self) -> bool {
        self.taken.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.in_use() >= self.width()
    }

    pub(super) fn holders(&self) -> impl Iterator<Item = &ObjectKey> {
        self.taken.keys()
    }

    fn in_use(&self) -> usize {
        self.taken.len().saturating_sub(self.hanging.values().sum())
    }

    /// Live work has places of its own, so that it never waits for a roll-out's requests.
    pub(super) fn has_room(&self, priority: Priority) -> bool {
        match priority {
            Priority::Live => self.in_use() < self.width() + self.few(),
            _ => !self.is_full(),
        }
    }

    /// However much hangs, a config keeps a few places for its other kinds.
    pub(super) fn has_room_for_lane(&self, lane: &Lane, priority: Priority) -> bool {
        !self.is_crowded(lane, priority) || self.moving_in(lane) < self.few()
    }

    /// Saves take no place, so where the server has few seats they must leave most to the turns.
    pub fn most_saves(&self) -> usize {
        match self.window.is_limited() {
            true => self.few(),
            false => usize::MAX,
        }
    }

    /// Whether the server has taken another object's request since this one's turn began.
    pub(super) fn was_overtaken(&self, key: &ObjectKey) -> bool {
        let began = self.taken.get(key).map(|(_, began)| *began);
        began.is_some_and(|began| began < self.last_served)
    }

    /// Whether the server has refused every request of this kind for a while.
    pub(super) fn is_refused(&self, kind: &Kind, now: Time) -> bool {
        self.refused
            .get(kind)
            .is_some_and(|since| now.since(*since) >= A_WHILE)
    }

    /// The same while it takes other kinds, as under a FlowSchema for one group.
    pub(super) fn is_singled_out(&self, kind: &Kind, now: Time) -> bool {
        self.is_refused(kind, now) && now.since(self.last_served) < A_WHILE
    }

    /// Whether the server has taken no request for a while, and refuses them all.
    pub fn is_shut_out(&self) -> bool {
        self.window.is_shut()
    }

    pub(super) fn note_served(&mut self, now: Time) {
        self.last_served = now;
    }

    fn few(&self) -> usize {
        self.width().div_ceil(4)
    }

    /// A request that hangs holds one of the server's seats, so a config may have only so many.
    fn is_crowded(&self, lane: &Lane, priority: Priority) -> bool {
        let limit = match priority {
            Priority::Live => 3 * self.width(),
            _ => 2 * self.width(),
        };
        self.by_lane.get(lane).is_some_and(|taken| *taken >= limit)
    }

    fn moving_in(&self, lane: &Lane) -> usize {
        let of_lane = self.hanging.iter().filter(|((other, _), _)| other == lane);
        let taken = self.by_lane.get(lane).copied().unwrap_or(0);
        taken.saturating_sub(of_lane.map(|(_, count)| count).sum())
    }

    /// Live work gets through for longer, as what hangs may be particular to other namespaces.
    pub(super) fn has_room_for_kind(&self, lane: &Lane, kind: &Kind, priority: Priority) -> bool {
        if self.hanging.is_empty() {
            return true;
        }
        let limit = match priority {
            _ if self.is_crowded(lane, priority) => 1,
            Priority::Live => 2 * self.width(),
            _ => self.width().div_ceil(2),
        };
        let hanging = self.hanging.get(&(lane.clone(), kind.clone()));
        hanging.is_none_or(|count| *count < limit)
    }

    pub fn turn_time(&self, lane: &Lane) -> Duration {
        self.turn_times.get(lane).copied().unwrap_or(FIRST_GUESS)
    }

    /// How long every busy config's turns wait at the server: what they take beyond its fastest.
    pub fn queueing_time(&self) -> Duration {
        let of_lane = |lane| {
            let fastest = self.fastest_turns.get(lane).unwrap_or(&Duration::MAX);
            self.turn_time(lane).saturating_sub(*fastest)
        };
        self.by_lane.keys().map(of_lane).min().unwrap_or_default()
    }

    pub(super) fn count_hanging(&mut self, now: Time) {
        self.hanging.clear();
        for (key, (lane, began)) in &self.taken {
            if now.since(*began) > HANGS_AFTER {
                *self
                    .hanging
                    .entry((lane.clone(), key.kind.clone()))
                    .or_default() += 1;
                let time = self.turn_times.entry(lane.clone()).or_default();
                *time = HANGS_AFTER.max(*time);
            }
        }
    }

    pub(super) fn take(&mut self, key: &ObjectKey, lane: &Lane, now: Time) {
        self.taken.insert(key.clone(), (lane.clone(), now));
        *self.by_lane.entry(lane.clone()).or_default() += 1;
    }

    /// Returns the lane, where the object had a place.
    pub(super) fn give_up(
        &mut self,
        key: &ObjectKey,
        throttled_for: Option<Duration>,
        now: Time,
    ) -> Option<Lane> {
        let (lane, began) = self.taken.remove(key)?;
        match self.by_lane.get_mut(&lane) {
            Some(taken) if *taken > 1 => *taken -= 1,
            _ => drop(self.by_lane.remove(&lane)),
        }
        if now.since(began) > HANGS_AFTER {
            self.count_hanging(now);
        }
        if let Some(retry_after) = throttled_for {
            match self.is_singled_out(&key.kind, now) {
                true => self.window.forget_limit(),
                false => self.window.note_refusal(began, retry_after, now),
            }
            self.refused.entry(key.kind.clone()).or_insert(now);
            return Some(lane);
        }
        self.refused.remove(&key.kind);
        let average = (self.turn_time(&lane) * 7 + now.since(began)) / 8;
        self.turn_times.insert(lane.clone(), average);
        let fastest = self
            .fastest_turns
            .entry(lane.clone())
            .or_insert(Duration::MAX);
        *fastest = now.since(began).min(*fastest);
        let waiting = 1.0 - fastest.div_duration_f64(average.max(Duration::from_nanos(1)));
        self.window.note_success(self.in_use() + 1, waiting);
        Some(lane)
    }

    pub(super) fn forget(&mut self, id: &ConfigId) {
        let lane = Some(id.clone());
        self.turn_times.remove(&lane);
        self.fastest_turns.remove(&lane);
    }
}

#[cfg(test)]
mod tests {
    use nsconfig_api::ConfigKind;

    use super::*;

    fn at(milliseconds: u64) -> Time {
        Time::default() + Duration::from_millis(milliseconds)
    }

    fn key(number: usize) -> ObjectKey {
        ObjectKey::new(Kind::namespace(), "", &number.to_string())
    }

    fn has_place(places: &Places, lane: &Lane, priority: Priority) -> bool {
        places.has_room(priority) && places.has_room_for_lane(lane, priority)
    }

    #[test]
    fn hanging_turns_leave_their_places_to_other_configs_and_kinds() {
        let [slow, other] =
            ["slow", "other"].map(|name| Some(ConfigId::new(ConfigKind::Namespace, name)));
        let mut places = Places::new(4);
        (0..4).for_each(|number| places.take(&key(number), &slow, at(0)));
        assert!(!has_place(&places, &other, Priority::Rollout));
        places.count_hanging(at(501));
        assert!(has_place(&places, &other, Priority::Rollout));
        let has_room = |lane, kind| places.has_room_for_kind(lane, &kind, Priority::Rollout);
        assert!(has_room(&other, Kind::namespace()) && has_room(&slow, Kind::new("", "Secret")));
        assert!(!has_room(&slow, Kind::namespace()));
    }

    #[test]
    fn whatever_hangs_is_bounded_and_leaves_room_for_the_configs_other_kinds() {
        for (width, hanging_kinds) in [(1, 1), (2, 1), (2, 5), (4, 2), (32, 1), (32, 20)] {
            for priority in Priority::ALL {
                let mut places = Places::new(width);
                for second in 0..100 {
                    for number in 0..hanging_kinds {
                        let kind = Kind::new("", &format!("Hanging{number}"));
                        while has_place(&places, &None, priority)
                            && places.has_room_for_kind(&None, &kind, priority)
                        {
                            let name = places.holders().count().to_string();
                            let key = ObjectKey::new(kind.clone(), "", &name);
                            places.take(&key, &None, at(1000 * second));
                        }
                    }
                    places.count_hanging(at(1000 * second + 501));
                    for other in Priority::ALL {
                        assert!(has_place(&places, &None, other), "{width} {priority:?}");
                        assert!(places.has_room_for_kind(&None, &Kind::namespace(), other));
                    }
                }
                assert!(places.holders().count() <= 3 * width + hanging_kinds * width.div_ceil(4));
            }
        }
    }

    #[test]
    fn refusals_of_one_kind_narrow_nothing_while_others_are_taken() {
        let other = ObjectKey::new(Kind::new("", "Secret"), "", "a");
        let mut places = Places::new(32);
        for round in 0..500 {
            for (key, refusal, end) in [(&key(0), Some(Duration::ZERO), 1), (&other, None, 2)] {
                places.take(key, &None, at(10 * round));
                places.give_up(key, refusal, at(10 * round + end));
            }
            places.note_served(at(10 * round + 2));
        }
        assert!(places.width() == 32 && places.is_singled_out(&Kind::namespace(), at(5000)));
    }

    #[test]
    fn a_far_server_is_told_from_a_busy_one() {
        let queueing_after = |first: u64, later: u64| {
            let mut places = Places::new(4);
            for duration in [first].into_iter().chain([later; 99]) {
                places.take(&key(0), &None, at(0));
                places.give_up(&key(0), None, at(duration));
            }
            places.take(&key(0), &None, at(0));
            (places.queueing_time().as_secs_f64() * 1000.0).round()
        };
        assert_eq!(queueing_after(40, 40), 0.0);
        assert_eq!(queueing_after(2, 40), 38.0);
    }
}
