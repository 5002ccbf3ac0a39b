//! The laws. Each compares two runs, or one run with its store, so none needs a model of the right result.

pub mod busy;
pub mod conditions;
mod content;
pub mod custody;
pub mod deletions;
pub mod exceptions;
pub mod forward;
pub mod order;
mod outcome;
pub mod preview;
pub mod ready;
pub mod repair;
pub mod same_meaning;
pub mod stalls;
pub mod strangers;
pub mod writes;

use crate::failure::Failure;
use crate::history::{Comparison, History};
use crate::play::play;
use crate::play::record::Record;

pub struct Verdict {
    pub failures: Vec<Failure>,
    /// Without the added steps and, where there are any, with them.
    pub runs: Vec<Record>,
}

impl Verdict {
    pub fn whole_run(&self) -> &Record {
        self.runs.last().expect("there is a run")
    }
}

/// No failure ends a run, so one fault does not hide another.
pub fn judge(history: &History, is_traced: bool) -> Verdict {
    let run = |history: &History, title: &str| {
        if is_traced {
            println!("===== The run {title} the steps that have a +");
        }
        play(history, is_traced)
    };
    let plain = run(&history.without_added_steps(), "without");
    let mut failures = check_alone(&plain);
    let has_twin = plain.restless.is_none() && history.sequel.iter().any(|it| it.is_added);
    let whole = has_twin.then(|| run(history, "with"));
    if let Some(whole) = &whole {
        failures.extend(match (&whole.restless, history.comparison) {
            (Some(address), _) => vec![writes::never_rests(address)],
            (_, Comparison::SameMeaning) => same_meaning::check(&plain, whole),
            (_, Comparison::Strangers(party)) => strangers::check(history, party, &plain, whole),
            (_, Comparison::Busy) => busy::check(&plain, whole),
        });
    }
    Verdict {
        failures,
        runs: [plain].into_iter().chain(whole).collect(),
    }
}

/// The laws and guarantees that need just one run.
fn check_alone(record: &Record) -> Vec<Failure> {
    let checks = [
        writes::check,
        deletions::check,
        custody::check,
        ready::check,
        conditions::check,
        exceptions::check,
        stalls::check,
        forward::check,
        order::check,
        repair::check,
        preview::check,
    ];
    checks.iter().flat_map(|check| check(record)).collect()
}

#[cfg(test)]
mod tests;
