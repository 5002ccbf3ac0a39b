//! Time as the core is told it. Nothing in this crate reads a clock.

use std::fmt;
use std::ops::Add;
use std::time::Duration;

/// Nanoseconds since the Unix epoch, by a clock that never steps back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Time(u64);

impl Time {
    pub const END: Self = Self(u64::MAX);

    pub fn from_unix_seconds(seconds: i64) -> Self {
        Self::default() + Duration::from_secs(seconds.max(0) as u64)
    }

    pub fn unix_seconds(self) -> i64 {
        (self.0 / 1_000_000_000) as i64
    }

    /// Zero where `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(time: jiff::Timestamp) -> Self {
        Self(time.as_nanosecond().clamp(0, u64::MAX.into()) as u64)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        let nanoseconds = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(nanoseconds))
    }
}

/// RFC 3339, in whole seconds.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = jiff::Timestamp::from_second(self.unix_seconds()).map_err(|_| fmt::Error)?;
        write!(f, "{time}")
    }
}

/// A pause that doubles with each failure, with jitter so that failures do not return together.
pub fn backoff(failures: u32, longest: Duration) -> Duration {
    Duration::from_millis(100 << failures.min(16))
        .min(longest)
        .mul_f64(0.75 + fastrand::f64() / 4.0)
}
