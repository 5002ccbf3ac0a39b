//! Busy: harmless churn that never ends leaves the result the same, within a bounded time.

use serde_json::Value;

use super::outcome;
use crate::failure::{Failure, Law, Rule};
use crate::history::selection::items;
use crate::play::record::Record;
use crate::store::Address;

pub const SAME_RESULT: Rule = Rule(Law::Busy, "churn leaves the result the same");
pub const IN_TIME: Rule = Rule(Law::Busy, "churn delays nothing for long");

pub fn check(plain: &Record, whole: &Record) -> Vec<Failure> {
    // Under a `pruneLimit`, what each departing subject loses rightly waits for approval.
    let counts_departures = |fields: &Value| fields["pruneLimit"].is_number();
    // Who is in a wave of some size depends on who exists, which shows where the roll-out halts.
    let is_halted = !plain.end().all_show(|it| !it.is_halted());
    let halts_by_size = |fields: &Value| {
        is_halted && items(&fields["rollout"]["waves"]).any(|it| !it["size"].is_null())
    };
    let mut configs = whole.end().configs.values().map(|it| it.latest());
    let minds_subjects =
        configs.any(|it| counts_departures(&it.fields) || halts_by_size(&it.fields));
    let mut steps = whole.moments.iter().map(|it| it.step);
    if minds_subjects && steps.any(|it| it == Some("previews come and go")) {
        return Vec::new();
    }
    let is_compared = |address: &Address| {
        let is_subject =
            whole.moments[0].objects.get(address).is_some() && !address.served().namespaced;
        !is_subject && !whole.moments.iter().any(|it| it.shows_churn(address))
    };
    let mut failures = outcome::differences(SAME_RESULT, plain, whole, is_compared);
    failures.extend(outcome::delays(IN_TIME, plain, whole, is_compared));
    failures
}
