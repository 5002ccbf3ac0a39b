//! One seed: playing it, sorting its failures, and explaining one.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::coverage::Coverage;
use crate::failure::{Failure, Law, Rule};
use crate::history::History;
use crate::shrink::{shrink, thin_out};
use crate::simulation::Counts;
use crate::{fault_run, generator, laws};

const NO_PANIC: Rule = Rule(Law::Guarantee, "nothing panics");
const REPEATS: Rule = Rule(Law::Guarantee, "a seed decides everything");
/// One seed in this many gives a history of the fault run.
const SEEDS_PER_FAULT_RUN: u64 = 10;

#[derive(Default)]
pub struct Trial {
    pub failures: Vec<Failure>,
    pub counts: Vec<Counts>,
    pub coverage: Coverage,
    /// The operator never came to rest, so the steps after that were not played.
    pub is_cut_short: bool,
}

fn is_fault_run(seed: u64) -> bool {
    seed % SEEDS_PER_FAULT_RUN == SEEDS_PER_FAULT_RUN - 1
}

fn catching_panics(trial: impl FnOnce() -> Trial) -> Trial {
    catch_unwind(AssertUnwindSafe(trial)).unwrap_or_else(|_| Trial {
        failures: vec![NO_PANIC.broken("see above")],
        is_cut_short: true,
        ..Trial::default()
    })
}

impl Trial {
    pub fn of(seed: u64, is_repeated: bool) -> Self {
        let play = || match is_fault_run(seed) {
            true => Self::of_script(&fault_run::generate(seed), seed, false),
            false => Self::of_history(&generator::generate(seed), false),
        };
        let mut trial = play();
        if is_repeated && play().counts != trial.counts {
            trial.failures.push(REPEATS.broken("two runs differ"));
        }
        trial
    }

    fn of_history(history: &History, is_traced: bool) -> Self {
        catching_panics(|| {
            let verdict = laws::judge(history, is_traced);
            let whole = verdict.whole_run();
            Self {
                counts: verdict.runs.iter().map(|it| it.counts).collect(),
                coverage: Coverage::of(whole),
                is_cut_short: verdict.runs.iter().any(|it| it.restless.is_some()),
                failures: verdict.failures.clone(),
            }
        })
    }

    fn of_script(script: &[Option<nsconfig_histories::Step>], seed: u64, is_traced: bool) -> Self {
        catching_panics(|| Self {
            failures: fault_run::judge(script, seed, is_traced),
            ..Self::default()
        })
    }
}

pub struct Explanation<'a> {
    /// Part of a failure or of its rule. Without it, the first failure is meant.
    pub about: Option<&'a str>,
    pub shrinks: bool,
    pub is_traced: bool,
}

impl Explanation<'_> {
    /// Prints a failure with its shrunk history, and returns whether there was one.
    pub fn print(&self, seed: u64) -> bool {
        let is_meant = |failure: &Failure| {
            let text = format!("{}: {failure}", failure.rule);
            text.contains(self.about.unwrap_or_default())
        };
        let first = Trial::of(seed, false).failures.into_iter().find(is_meant);
        let same = |trial: Trial| {
            let first = first.as_ref()?;
            let mut failures = trial.failures.into_iter();
            failures.find(|it| it.rule == first.rule && is_meant(it))
        };
        let shrinks = self.shrinks && first.is_some();
        let (trial, words) = if is_fault_run(seed) {
            let fails = |it: &[_]| shrinks && same(Trial::of_script(it, seed, false)).is_some();
            let script = thin_out(fault_run::generate(seed), fails);
            let line = |step: &Option<_>| {
                step.as_ref()
                    .map_or("  (rest)\n".into(), |it| format!("  {it:?}\n"))
            };
            (
                Trial::of_script(&script, seed, self.is_traced),
                script.iter().map(line).collect(),
            )
        } else {
            let fails = |it: &History| shrinks && same(Trial::of_history(it, false)).is_some();
            let history = shrink(generator::generate(seed), fails);
            (
                Trial::of_history(&history, self.is_traced),
                history.to_string(),
            )
        };
        match same(trial).or(first) {
            Some(failure) => {
                println!(
                    "\nSeed {seed} breaks \"{}\"\n  {failure}\n\nIts history is:\n{words}",
                    failure.rule
                );
                true
            }
            None => {
                println!("Seed {seed} passes. Its history is:\n{words}");
                false
            }
        }
    }
}
