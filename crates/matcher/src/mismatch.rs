//! Why a subject is not selected. Most are never read, so the words come only on display.

use std::fmt;
use std::sync::Arc;

use nsconfig_renderer::Diagnostic;

use crate::clause::{Clause, Place, Test};

/// An annotation can be 256 KiB long.
const LONGEST_VALUE: usize = 200;

#[derive(Clone, Debug)]
pub struct Mismatch(pub(crate) Reason);

#[derive(Clone, Debug)]
pub(crate) enum Reason {
    SystemNamespace,
    NoIdentity,
    Clause {
        clause: Arc<Clause>,
        actual: Option<Box<str>>,
    },
    Template {
        clause: Arc<Clause>,
        actual: Box<str>,
        /// Withheld where the template looked up a Secret.
        wanted: Option<Box<str>>,
    },
    MissingKey(Diagnostic),
    /// For each entry of `anyOf`.
    NoAlternative(Vec<Mismatch>),
}

impl Mismatch {
    pub fn is_system(&self) -> bool {
        matches!(self.0, Reason::SystemNamespace)
    }
    /// Whether it holds whatever the subject has outside its metadata, which only a template reads.
    pub fn rests_on_metadata(&self) -> bool {
        match &self.0 {
            Reason::Template { .. } | Reason::MissingKey(_) => false,
            Reason::NoAlternative(mismatches) => mismatches.iter().all(Self::rests_on_metadata),
            Reason::SystemNamespace | Reason::NoIdentity | Reason::Clause { .. } => true,
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Reason::SystemNamespace => f.write_str(
                "it belongs to a system namespace, and ALLOW_SYSTEM_NAMESPACES is not true",
            ),

            Reason::NoIdentity => f.write_str("the user has no identity"),
            Reason::NoAlternative(mismatches) => {
                let reasons = Vec::from_iter(mismatches.iter().map(Self::to_string));
                write!(f, "no entry of anyOf holds: {}", reasons.join("; "))
            }
            Reason::MissingKey(error) => write!(f, "{error}"),
            Reason::Template {
                clause,
                actual,
                wanted,
            } => {
                write_actual(f, clause, Some(actual))?;
                match wanted {
                    Some(wanted) => write!(f, ", the template gives {}", quoted(wanted)),
                    None => f.write_str(", the template gives another value, from a Secret"),
                }
            }
            Reason::Clause { clause, actual } => {
                write_actual(f, clause, actual.as_deref())?;
                write!(f, ", {} ", clause.field)?;
                match &clause.test {
                    Test::OneOf(values) => write!(f, "wants {}", alternatives(values)),
                    Test::NoneOf(values) => {
                        write!(f, "wants anything but {}", alternatives(values))
                    }
                    Test::Present => f.write_str("wants it present"),
                    Test::Absent => f.write_str("wants it absent"),
                    Test::Matches(pattern) => {
                        write!(f, "wants all of it to match `{pattern}`")
                    }
                }
            }
        }
    }
}

fn write_actual(f: &mut fmt::Formatter<'_>, clause: &Clause, actual: Option<&str>) -> fmt::Result {
    let place = match clause.place {
        Place::Name => "the name",
        Place::Label => "label ",
        Place::Annotation => "annotation ",
        Place::Provider => "the identity's provider",
        Place::Extra => "the identity's extra field ",
    };
    let actual = actual.map_or_else(|| "absent".to_owned(), quoted);
    write!(f, "{place}{} is {actual}", clause.key)
}

fn alternatives(values: &[String]) -> String {
    Vec::from_iter(values.iter().map(|value| quoted(value))).join(" or ")
}

/// As much of a value as a message needs.
pub(crate) fn shortened(value: &str) -> Box<str> {
    value[..value.ceil_char_boundary(LONGEST_VALUE + 1)].into()
}

fn quoted(value: &str) -> String {
    let shown = &value[..value.floor_char_boundary(LONGEST_VALUE)];
    let rest = if shown.len() < value.len() { "..." } else { "" };
    format!("{shown:?}{rest}")
}
