//! Failures that are known, and wait to be mended. A full run fails where one of them no longer happens.

use crate::failure::{Failure, Rule};
use crate::history::History;

pub struct Expected {
    pub what: &'static str,
    pub rules: &'static [Rule],
    pub is_it: fn(&Failure, &History) -> bool,
}

pub static EXPECTED: &[Expected] = &[];

pub fn find(
    failure: &Failure,
    history: &History,
    _: &[crate::play::record::Record; 2],
) -> Option<&'static Expected> {
    (EXPECTED.iter()).find(|it| it.rules.contains(&failure.rule) && (it.is_it)(failure, history))
}
