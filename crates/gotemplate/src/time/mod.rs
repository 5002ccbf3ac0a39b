//! Go's `time.Time`. The local zone is UTC on every machine.

pub(crate) mod duration;
mod layout;
mod parse;

use jiff::{
    SignedDuration, Span,
    civil::{DateTime, datetime},
};
pub(crate) use parse::parse;

use crate::{JsonForm, Struct, Text, Value};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];
const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
const RFC_3339: &[u8] = b"2006-01-02T15:04:05.999999999Z07:00";
const METHODS: [&str; 26] = [
    "Add",
    "AddDate",
    "After",
    "Before",
    "Compare",
    "Day",
    "Equal",
    "Format",
    "Hour",
    "IsZero",
    "Local",
    "Minute",
    "Month",
    "Nanosecond",
    "Second",
    "String",
    "Sub",
    "UTC",
    "Unix",
    "UnixMicro",
    "UnixMilli",
    "UnixNano",
    "Weekday",
    "Year",
    "YearDay",
    "Truncate",
];

/// A `time.Time`. The default is Go's zero time.
#[derive(Debug, Clone)]
pub struct Time {
    wall: DateTime,
    /// Seconds east of UTC.
    offset: i64,
    /// Capital letters, or empty where only the offset is known.
    zone: String,
}

impl Default for Time {
    fn default() -> Self {
        Self::utc(datetime(1, 1, 1, 0, 0, 0, 0))
    }
}

impl Time {
    pub fn from_rfc3339(text: &str) -> Option<Self> {
        parse(RFC_3339, text.as_bytes())
    }

    fn utc(wall: DateTime) -> Self {
        Self {
            wall,
            offset: 0,
            zone: "UTC".into(),
        }
    }

    /// A `time.Time`, or a struct such as `metav1.Time` that embeds one.
    pub(crate) fn of(value: &Value) -> Option<Self> {
        match (value.downcast::<Self>(), value) {
            (None, Value::Struct(outer)) => outer.field("Time")?.downcast().cloned(),
            (time, _) => time.cloned(),
        }
    }

    fn unix_nanoseconds(&self) -> i128 {
        (self.wall.duration_since(EPOCH) - SignedDuration::from_secs(self.offset)).as_nanos()
    }

    /// Whole units of this many nanoseconds since 1970.
    pub(crate) fn unix(&self, unit: u64) -> i64 {
        self.unix_nanoseconds().div_euclid(unit.into()) as i64
    }

    pub(crate) fn add(&self, nanoseconds: i64) -> Option<Self> {
        let wall = self
            .wall
            .checked_add(SignedDuration::from_nanos(nanoseconds))
            .ok()?;
        Some(Self {
            wall,
            ..self.clone()
        })
    }

    /// Days past the end of a month run over into the next.
    fn add_date(&self, years: i64, months: i64, days: i64) -> Option<Self> {
        let months = Span::new()
            .try_months(years.checked_mul(12)?.checked_add(months)?)
            .ok()?;
        let days = Span::new()
            .try_days(days.checked_add(i64::from(self.wall.day()) - 1)?)
            .ok()?;
        let wall = self
            .wall
            .first_of_month()
            .checked_add(months)
            .ok()?
            .checked_add(days)
            .ok()?;
        Some(Self {
            wall,
            ..self.clone()
        })
    }

    fn call(&self, name: &str, args: &[Value]) -> Option<Value> {
        use Value::{Int, Int64};
        let wall = self.wall;
        let since = |other: &Self| self.unix_nanoseconds() - other.unix_nanoseconds();
        let named = |type_name, number: i64, text: &str| {
            Value::from_struct(NamedInt {
                type_name,
                number,
                text: text.into(),
            })
        };
        let int = |index: usize| args[index].as_int();
        Some(match (name, args) {
            ("Year", []) => Int(wall.year().into()),
            ("Day", []) => Int(wall.day().into()),
            ("YearDay", []) => Int(wall.day_of_year().into()),
            ("Hour", []) => Int(wall.hour().into()),
            ("Minute", []) => Int(wall.minute().into()),
            ("Second", []) => Int(wall.second().into()),
            ("Nanosecond", []) => Int(wall.subsec_nanosecond().into()),
            ("Month", []) => named(
                "time.Month",
                wall.month().into(),
                MONTHS[wall.month() as usize - 1],
            ),
            ("Weekday", []) => {
                let day = wall.weekday().to_sunday_zero_offset();
                named("time.Weekday", day.into(), WEEKDAYS[day as usize])
            }
            ("Unix", []) => Int64(self.unix(duration::SECOND)),
            ("UnixMilli", []) => Int64(self.unix(1_000_000)),
            ("UnixMicro", []) => Int64(self.unix(1_000)),
            ("UnixNano", []) => Int64(self.unix(1)),
            ("IsZero", []) => (since(&Self::default()) == 0).into(),
            ("String", []) => self.string()?.into(),
            ("Format", [Value::String(layout)]) => {
                Text::new(layout::format(self, layout), layout.is_marked()).into()
            }
            ("UTC" | "Local", []) => Value::from_struct(Self::utc(
                self.add(-self.offset * duration::SECOND as i64)?.wall,
            )),
            ("Add", [_]) => Value::from_struct(self.add(int(0)?)?),
            ("AddDate", [_, _, _]) => {
                Value::from_struct(self.add_date(int(0)?, int(1)?, int(2)?)?)
            }
            ("Truncate", [_]) => Value::from_struct(
                self.add(-since(&Self::default()).rem_euclid(int(0)?.max(1).into()) as i64)?,
            ),
            ("After", [other]) => (since(&Self::of(other)?) > 0).into(),
            ("Before", [other]) => (since(&Self::of(other)?) < 0).into(),
            ("Equal", [other]) => (since(&Self::of(other)?) == 0).into(),
            ("Compare", [other]) => Int(since(&Self::of(other)?).signum() as i64),
            ("Sub", [other]) => {
                let elapsed =
                    since(&Self::of(other)?).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
                named("time.Duration", elapsed, &duration::format(elapsed))
            }
            _ => return None,
        })
    }
}

impl Struct for Time {
    fn type_name(&self) -> &str {
        "time.Time"
    }

    fn method(&self, name: &str, args: &[Value]) -> Option<Result<Value, String>> {
        METHODS.contains(&name).then(|| {
            self.call(name, args)
                .ok_or_else(|| "wrong arguments, or a year past 9999".into())
        })
    }

    fn other_names(&self) -> Vec<&'static str> {
        METHODS.into()
    }

    fn string(&self) -> Option<Text> {
        Some(Text::new(
            layout::format(self, b"2006-01-02 15:04:05.999999999 -0700 MST"),
            false,
        ))
    }

    fn json(&self) -> JsonForm {
        JsonForm::Value(Text::new(layout::format(self, RFC_3339), false).into())
    }
}

/// An integer that prints as a name: a month, a weekday or a duration.
struct NamedInt {
    type_name: &'static str,
    number: i64,
    text: Text,
}

impl Struct for NamedInt {
    fn type_name(&self) -> &str {
        self.type_name
    }

    fn method(&self, name: &str, args: &[Value]) -> Option<Result<Value, String>> {
        let units = |unit: u64| {
            let unit = unit as i64;
            ((self.number / unit) as f64 + (self.number % unit) as f64 / unit as f64).into()
        };
        Some(Ok(match (self.type_name, name, args) {
            (_, "String", []) => self.text.clone().into(),
            ("time.Duration", "Hours", []) => units(duration::HOUR),
            ("time.Duration", "Minutes", []) => units(duration::MINUTE),
            ("time.Duration", "Seconds", []) => units(duration::SECOND),
            _ => return None,
        }))
    }

    fn string(&self) -> Option<Text> {
        Some(self.text.clone())
    }

    fn int(&self) -> Option<i64> {
        Some(self.number)
    }

    fn json(&self) -> JsonForm {
        JsonForm::Value(Value::Int64(self.number))
    }
}
