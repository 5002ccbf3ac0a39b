//! Notices an object that is written over and over, as in a fight with another controller.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use nsconfig_object::{ObjectKey, Pair, Time};

const MAX_WRITES: u32 = 10;
const WINDOW: Duration = Duration::from_secs(60);
const SLOWED_PERIOD: Duration = Duration::from_secs(30);

/// Writes count for each pair by itself, and for each cause, such as a revision or the members of an aggregate: many subjects that fill one object are no loop.
#[derive(Default)]
pub struct WriteLog {
    /// Hashes of an object and a pair, which are a fraction of their size.
    writes: VecDeque<(Time, u64)>,
    counts: HashMap<u64, u32>,
    /// With the time of the last write. An object stays slowed until a whole window passes without one.
    slowed: HashMap<ObjectKey, Time>,
}

impl WriteLog {
    pub fn note(&mut self, key: &ObjectKey, pair: &Pair, cause: u32, now: Time) {
        use std::hash::BuildHasher;
        let writer = self.counts.hasher().hash_one((key, pair, cause));
        self.writes.push_back((now, writer));
        let count = self.counts.entry(writer).or_default();
        *count += 1;
        if *count > MAX_WRITES || self.slowed.contains_key(key) {
            self.slowed.insert(key.clone(), now);
        }
    }

    /// For a slowed object, when it may next be written.
    pub fn next_write(&self, key: &ObjectKey) -> Option<Time> {
        self.slowed.get(key).map(|last| *last + SLOWED_PERIOD)
    }

    pub fn expire(&mut self, now: Time) {
        while let Some((_, writer)) = self.writes.pop_front_if(|(time, _)| *time + WINDOW <= now) {
            match self.counts.get_mut(&writer) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.counts.remove(&writer)),
            }
            if self.writes.is_empty() {
                *self = Self::default();
            }
        }
        self.slowed.retain(|_, last| *last + WINDOW > now);
    }
}

#[cfg(test)]
mod tests {
    use nsconfig_api::ConfigKind;
    use nsconfig_object::{ConfigId, Kind};

    use super::*;

    fn at(seconds: u64) -> Time {
        Time::default() + Duration::from_secs(seconds)
    }

    fn write(log: &mut WriteLog, subject: &str, seconds: u64) -> Option<Time> {
        let key = ObjectKey::new(Kind::namespace(), "", "a");
        let config = ConfigId::new(ConfigKind::Namespace, "c");
        log.expire(at(seconds));
        log.note(&key, &Pair::new(config, subject.into()), 0, at(seconds));
        log.next_write(&key)
    }

    #[test]
    fn the_eleventh_write_in_a_minute_slows_an_object_until_a_minute_passes_with_none() {
        let mut log = WriteLog::default();
        assert!((0..30).all(|turn| write(&mut log, "a", turn * 6).is_none()));
        assert_eq!(write(&mut log, "a", 175), Some(at(205)));
        assert_eq!(write(&mut log, "a", 234), Some(at(264)));
        assert_eq!(write(&mut log, "a", 294), None);
    }

    #[test]
    fn many_subjects_that_fill_one_object_are_no_loop() {
        let mut log = WriteLog::default();
        assert!((0..50).all(|subject| write(&mut log, &subject.to_string(), 0).is_none()));
    }
}
