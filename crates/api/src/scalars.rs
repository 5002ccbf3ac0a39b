//! Durations, times and sizes as users write them.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Keeps every sum of a time and a duration far from overflow.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

pub(crate) fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let parse = |text: String| match humantime::parse_duration(&text) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err(format!("{text:?} is longer than a year")),
        Err(_) => Err(format!("{text:?} is not a duration like 30s, 10m or 1h30m")),
    };
    let parsed = Option::deserialize(from)?.map(parse);
    parsed.transpose().map_err(D::Error::custom)
}

pub(crate) fn time<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
    let parse = |text: String| {
        text.parse().map_err(|_| {
            format!("{text:?} is not a time like 2030-01-01T00:00:00Z, before the year 9999")
        })
    };
    let parsed = Option::deserialize(from)?.map(parse);
    parsed.transpose().map_err(D::Error::custom)
}

/// How many subjects a wave takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum WaveSize {
    Count(u32),
    /// From 1 to 100.
    Percent(u8),
}

impl WaveSize {
    /// A percentage rounds up, so that a small fleet still has a canary.
    pub fn of(self, subjects: usize) -> usize {
        match self {
            Self::Count(count) => subjects.min(count as usize),
            Self::Percent(percent) => (subjects * usize::from(percent)).div_ceil(100),
        }
    }
}

impl TryFrom<Value> for WaveSize {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let count = value.as_u64().and_then(|count| u32::try_from(count).ok());
        let percent = value
            .as_str()
            .and_then(|text| text.strip_suffix('%')?.parse().ok());
        match (count, percent) {
            (Some(count @ 1..), _) => Ok(Self::Count(count)),
            (_, Some(percent @ 1..=100)) => Ok(Self::Percent(percent)),
            _ => Err(format!(
                "{value} is neither a count from 1 nor a whole percentage from 1% to 100%"
            )),
        }
    }
}
