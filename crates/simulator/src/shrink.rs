//! Finds a shorter history that fails in the same way.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::failure::Failure;
use crate::run::{Family, Outcome, play};

/// Leaving a step out shifts every later delay, so a few schedules are tried.
const SCHEDULES: u64 = 4;

pub struct Case<F: Family> {
    pub rounds: Vec<Vec<F::Step>>,
    pub schedule: u64,
}

impl<F: Family> Case<F> {
    pub fn play(&self, is_traced: bool) -> Result<Outcome, Failure> {
        let run = AssertUnwindSafe(|| play::<F>(&self.rounds, self.schedule, is_traced));
        catch_unwind(run).unwrap_or_else(|_| {
            Err(Failure {
                guarantee: "nothing panics",
                detail: "see above".into(),
            })
        })
    }

    pub fn shrink(mut self, guarantee: &str) -> Self {
        loop {
            let length = self.length();
            for round in (0..self.rounds.len()).rev() {
                let mut without = self.rounds.clone();
                without.remove(round);
                self.try_instead(without, guarantee);
            }
            for round in (0..self.rounds.len()).rev() {
                for step in (0..self.rounds[round].len()).rev() {
                    let mut without = self.rounds.clone();
                    without[round].remove(step);
                    self.try_instead(without, guarantee);
                }
            }
            if self.length() == length {
                return self;
            }
        }
    }

    fn length(&self) -> usize {
        self.rounds.iter().map(|steps| 1 + steps.len()).sum()
    }

    fn try_instead(&mut self, rounds: Vec<Vec<F::Step>>, guarantee: &str) {
        let mut candidate = Self {
            rounds,
            schedule: self.schedule,
        };
        for _ in 0..SCHEDULES {
            if candidate
                .play(false)
                .is_err_and(|failure| failure.guarantee == guarantee)
            {
                *self = candidate;
                return;
            }
            candidate.schedule = candidate.schedule.wrapping_add(1 << 32);
        }
    }
}
