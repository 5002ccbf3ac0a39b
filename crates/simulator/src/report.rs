//! What a run of many seeds comes to.

use std::collections::BTreeMap;

use crate::coverage::Coverage;
use crate::failure::{Failure, Rule};
use crate::simulation::Counts;
use crate::trial::Trial;

const LEAST_PAIRS_MET: f64 = 0.95;
const SEEDS_SHOWN: usize = 8;

/// Each with the first failure of one sort that it has.
type Seeds = BTreeMap<u64, Failure>;

#[derive(Default)]
pub struct Report {
    histories: usize,
    cut_short: usize,
    counts: Vec<Counts>,
    coverage: Coverage,
    failures: BTreeMap<Rule, Seeds>,
}

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

impl Report {
    pub fn add(&mut self, seed: u64, trial: Trial) {
        self.histories += 1;
        self.cut_short += usize::from(trial.is_cut_short);
        for failure in trial.failures {
            let seeds = self.failures.entry(failure.rule).or_default();
            seeds.entry(seed).or_insert(failure);
        }
        self.counts.extend(trial.counts);
        self.coverage.add(trial.coverage);
    }

    pub fn first_failing_seed(&self) -> Option<u64> {
        self.failures
            .values()
            .flat_map(BTreeMap::keys)
            .min()
            .copied()
    }

    pub fn print(&self, is_verbose: bool) {
        let sum = |count: fn(&Counts) -> u64| self.counts.iter().map(count).sum::<u64>();
        println!(
            "{} histories: {} requests, {} faults, {} starts of the operator",
            self.histories,
            sum(|it| it.requests),
            sum(|it| it.faults),
            sum(|it| it.starts as u64),
        );
        println!(
            "{:.1}% were checked to their end",
            percent(self.histories - self.cut_short, self.histories),
        );
        let (unmet, possible) = self.coverage.unmet_pairs();
        let met = possible - unmet.len();
        println!(
            "{met} of {possible} pairs of features met ({:.1}%)",
            percent(met, possible)
        );
        for (one, other) in unmet.iter().filter(|_| is_verbose) {
            println!("  never met: {one} and {other}");
        }
        let shown = if is_verbose { usize::MAX } else { SEEDS_SHOWN };
        for (rule, seeds) in &self.failures {
            println!("FAILED, in {}: {rule}", seeds.len());
            for (seed, failure) in seeds.iter().take(shown) {
                let failure = failure.to_string().replace('\n', "; ");
                println!("  seed {seed}: {failure:.240}");
            }
        }
    }

    /// What only a full run can be asked for.
    pub fn shortcomings(&mut self) -> Vec<String> {
        let mut found = crate::regressions::play(&mut self.coverage);
        let (unmet, possible) = self.coverage.unmet_pairs();
        if unmet.len() as f64 > (1.0 - LEAST_PAIRS_MET) * possible as f64 {
            found.push("too few pairs of features met; --verbose lists the others".into());
        }
        let situations = self.coverage.unmet_situations().into_iter();
        found.extend(situations.map(|(feature, situation)| {
            format!("{feature:?} was never met in the situation {situation:?}")
        }));
        found
    }
}
