//! Failures that are known, and wait to be mended. A full run fails where one of them no longer happens.

mod known;

use self::known::KNOWN;
use crate::failure::{Failure, Rule};
use crate::history::Feature;
use crate::play::record::Record;

pub struct Expected {
    pub what: &'static str,
    rules: &'static [Rule],
    is_it: fn(&Case) -> bool,
}

pub fn find(failure: &Failure, run: &Record) -> Option<&'static Expected> {
    let case = Case { failure, run };
    KNOWN.iter().find(|it| it.fits(&case))
}

/// The entries that no longer fail, given those that a full run has met.
pub fn mended(was_met: impl Fn(&str) -> bool) -> Vec<&'static str> {
    let unmet = KNOWN.iter().map(|it| it.what);
    unmet.filter(|what| !was_met(what)).collect()
}

impl Expected {
    fn fits(&self, case: &Case) -> bool {
        self.rules.contains(&case.failure.rule) && (self.is_it)(case)
    }
}

/// A failure, and the run in which it happened.
struct Case<'a> {
    failure: &'a Failure,
    run: &'a Record,
}

impl Case<'_> {
    fn says(&self, text: &str) -> bool {
        self.failure.detail.contains(text)
    }

    fn did(&self, step: Feature) -> bool {
        self.run.moments.iter().any(|it| it.step == Some(step))
    }
}
