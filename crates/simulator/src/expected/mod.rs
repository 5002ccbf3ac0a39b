//! Failures that are known, and wait to be mended. A full run fails where one of them no longer happens.

mod common;
mod rare;

use serde_json::Value;

use self::common::COMMON;
use self::rare::RARE;
use crate::failure::{Failure, Rule};
use crate::history::Feature;
use crate::history::config::{Config, ConfigName};
use crate::laws;
use crate::play::record::{Record, claims_on};
use crate::play::status::Status;

pub struct Expected {
    pub what: &'static str,
    rules: &'static [Rule],
    is_it: fn(&Case) -> bool,
}

pub fn find(failure: &Failure, run: &Record) -> Option<&'static Expected> {
    let case = Case { failure, run };
    let mut all = COMMON.iter().chain(RARE.iter().map(|it| &it.failure));
    all.find(|it| it.fits(&case))
}

/// The entries that no longer fail, given those that a full run has met.
pub fn mended(was_met: impl Fn(&str) -> bool) -> Vec<&'static str> {
    let rare = RARE.iter().filter(|rare| {
        let verdict = laws::judge(&(rare.history)(), false);
        let run = verdict.whole_run();
        !verdict
            .failures
            .iter()
            .any(|failure| rare.failure.fits(&Case { failure, run }))
    });
    let unmet = rare.map(|it| &it.failure).chain(COMMON).map(|it| it.what);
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

    fn says_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.says(text))
    }

    fn did(&self, step: Feature) -> bool {
        self.run.moments.iter().any(|it| it.step == Some(step))
    }

    /// Every state of this config, or with none, of all.
    fn states(&self, name: Option<ConfigName>) -> impl Iterator<Item = &Config> {
        let applied = self.run.moments.iter().flat_map(|it| it.configs.values());
        let states = applied.map(|it| &**it.latest());
        states.filter(move |it| name.is_none_or(|name| it.name == name))
    }

    /// Whether the failure's config has had this field or template.
    fn uses(&self, feature: Feature) -> bool {
        self.config_uses(self.failure.config, feature)
    }

    fn config_uses(&self, name: Option<ConfigName>, feature: Feature) -> bool {
        self.states(name).any(|it| it.features().contains(feature))
    }

    fn is_about_shared_object(&self) -> bool {
        let object = self.failure.object.as_ref();
        object.is_some_and(|it| claims_on(&self.run.moments, it).len() > 1)
    }

    /// Whether the failure's config has had a subject of which this held.
    fn had_subject(&self, holds: impl Fn(&Value) -> bool) -> bool {
        let is_subject = |plural| {
            self.states(self.failure.config)
                .any(|it| it.kind.plural == plural)
        };
        let mut changes = self.run.changes.iter();
        changes.any(|it| holds(it.after()) && is_subject(it.address.plural))
    }

    /// Whether any status has named a failure of this reason.
    fn reported(&self, reason: &str) -> bool {
        let statuses = self.run.operator_changes().map(|it| Status::of(it.after()));
        statuses
            .flat_map(Status::failures)
            .any(|it| it["reason"] == reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rare_failure_still_happens() {
        let is_common = |what: &str| COMMON.iter().any(|it| it.what == what);
        assert_eq!(mended(is_common), [""; 0]);
    }
}
