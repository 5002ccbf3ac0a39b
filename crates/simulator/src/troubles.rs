//! When the operator had an excuse.

use std::time::Duration;

use crate::product::Time;

#[derive(Clone, Default)]
pub struct Troubles {
    /// From the start of each fault to its end.
    pub faults: Vec<(Time, Time)>,
    /// When two leaders ran at once, or a dead one's write arrived.
    pub overlaps: Vec<Time>,
    pub starts: Vec<Time>,
}

impl Troubles {
    /// A request that failed is tried again within this.
    const RECOVERY_TIME: Duration = Duration::from_secs(60);

    pub fn had_two_leaders_near(&self, time: Time) -> bool {
        let is_near = |it: &Time| it.since(time).max(time.since(*it)) < Self::RECOVERY_TIME;
        self.overlaps.iter().any(is_near)
    }

    /// Whether a fault may still have had an effect at some time between these.
    pub fn touch(&self, from: Time, to: Time) -> bool {
        let mut faults = self.faults.iter();
        faults.any(|(start, end)| *start <= to && from < *end + Self::RECOVERY_TIME)
    }
}
