//! Runs nsconfig's real core with no I/O: on a virtual clock, against an API server in memory.
//! One seed gives one history and one order of everything in it. docs/testing.md has the method.

mod controllers;
mod coverage;
mod failure;
mod fault_run;
#[cfg(feature = "fleet")]
mod fleet;
mod generator;
mod history;
mod installation;
mod laws;
mod network;
mod play;
mod process;
mod product;
mod regressions;
mod report;
mod shrink;
mod simulation;
mod store;
mod transport;
mod trial;
mod troubles;
mod watch;

use std::num::NonZero;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use clap::Parser;

use crate::report::Report;
use crate::trial::{Explanation, Trial};

#[cfg(not(feature = "fleet"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A run of at least this many from seed 0 must meet enough features, and plays the regressions too.
const FULL_RUN: u64 = 1000;
/// This many histories are played twice, to see that a seed decides everything.
const REPEATED: u64 = 20;

/// Plays seeded histories on the operator's core, and checks its laws and guarantees
#[derive(Parser)]
#[command(bin_name = "cargo simulate")]
struct Args {
    /// How many histories to run
    #[arg(long, default_value_t = FULL_RUN)]
    histories: u64,
    /// The first history's seed; the others count up from it
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// Run only this one, and shrink it if it fails
    #[arg(long, conflicts_with_all = ["histories", "first_seed"])]
    seed: Option<u64>,
    /// Shrink for the failure that has this text
    #[arg(long, requires = "seed", value_name = "TEXT")]
    about: Option<String>,
    /// Print every request and event of the shrunk history
    #[arg(long, requires = "seed")]
    trace: bool,
    /// Leave a failing history whole
    #[arg(long)]
    no_shrink: bool,
    /// List every failing seed, and the pairs of features that never met
    #[arg(long)]
    verbose: bool,
    /// Play no histories, and measure the operator in a roll-out to each of these numbers of namespaces
    #[cfg(feature = "fleet")]
    #[arg(long, value_delimiter = ',')]
    fleet: Vec<usize>,
    /// How many run at once [default: one for each core]
    #[arg(long)]
    threads: Option<NonZero<usize>>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    #[cfg(feature = "fleet")]
    if !args.fleet.is_empty() {
        args.fleet.iter().copied().for_each(fleet::measure);
        return ExitCode::SUCCESS;
    }
    let explanation = Explanation {
        about: args.about.as_deref(),
        shrinks: !args.no_shrink,
        is_traced: args.trace,
    };
    let has_failed = match args.seed {
        Some(seed) => explanation.print(seed),
        None => {
            let mut report = run_all(&args);
            report.print(args.verbose);
            let is_full = args.first_seed == 0 && args.histories >= FULL_RUN;
            let shortcomings = if is_full {
                report.shortcomings()
            } else {
                Vec::new()
            };
            shortcomings.iter().for_each(|it| println!("FAILED: {it}"));
            let failing_seed = report.first_failing_seed().inspect(|seed| {
                explanation.print(*seed);
                println!("See it again with: cargo simulate --seed {seed} --trace");
            });
            failing_seed.is_some() || !shortcomings.is_empty()
        }
    };
    ExitCode::from(u8::from(has_failed))
}

fn run_all(args: &Args) -> Report {
    let (taken, report) = (AtomicU64::new(0), Mutex::new(Report::default()));
    let work = || {
        let numbers = std::iter::repeat_with(|| taken.fetch_add(1, Ordering::Relaxed));
        for number in numbers.take_while(|number| *number < args.histories) {
            let seed = args.first_seed + number;
            let trial = Trial::of(seed, number < REPEATED);
            report.lock().expect("panics are caught").add(seed, trial);
        }
    };
    let threads = args.threads.or(std::thread::available_parallelism().ok());
    std::thread::scope(|scope| {
        for _ in 0..threads.map_or(1, NonZero::get) {
            scope.spawn(work);
        }
    });
    report.into_inner().expect("panics are caught")
}
