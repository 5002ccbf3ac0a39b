//! Failures that are known, and wait to be mended. A full run fails where one of them no longer happens.

use crate::failure::{Failure, Rule};
use crate::history::Feature;
use crate::play::record::Record;

pub struct Expected {
    pub what: &'static str,
    rules: &'static [Rule],
    is_it: fn(&Case) -> bool,
}

pub static EXPECTED: &[Expected] = &[];

struct Case<'a> {
    failure: &'a Failure,
    run: &'a Record,
}

pub fn find(failure: &Failure, run: &Record) -> Option<&'static Expected> {
    let case = Case { failure, run };
    (EXPECTED.iter()).find(|it| it.rules.contains(&failure.rule) && (it.is_it)(&case))
}
