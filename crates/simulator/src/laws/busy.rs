//! Busy: harmless churn that never ends leaves the result the same, within a bounded time.

use super::outcome;
use crate::failure::{Failure, Law, Rule};
use crate::play::record::Record;
use crate::store::Address;

pub const SAME_RESULT: Rule = Rule(Law::Busy, "churn leaves the result the same");
pub const IN_TIME: Rule = Rule(Law::Busy, "churn delays nothing for long");

pub fn check(plain: &Record, whole: &Record) -> Vec<Failure> {
    // Under a `pruneLimit`, what each departing subject loses rightly waits for approval.
    let mut configs = whole.end().configs.values();
    let has_limit = configs.any(|it| it.latest().fields["pruneLimit"].is_number());
    let mut steps = whole.moments.iter().map(|it| it.step);
    if has_limit && steps.any(|it| it == Some("previews come and go")) {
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
