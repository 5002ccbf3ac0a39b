//! Runs nsconfig's real core with no I/O: on a virtual clock, against an API server in memory.
//! One seed gives one history and one order of everything in it. docs/testing.md has the method.

mod failure;
mod fleet;
mod guarantees;
mod mixed;
mod network;
mod process;
mod run;
mod shrink;
mod simulation;
mod stack;
mod store;
mod transport;
mod user;
mod watch;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use clap::Parser;

use crate::failure::Failure;
use crate::fleet::Fleet;
use crate::mixed::Mixed;
use crate::run::{Family, Outcome};
use crate::shrink::Case;
use crate::stack::Stack;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Plays seeded histories on the operator's core, and checks its guarantees after every step
#[derive(Parser)]
#[command(bin_name = "cargo simulate")]
struct Args {
    /// How many histories to run
    #[arg(long, default_value_t = 2000)]
    histories: u64,
    /// The first history's seed; the others count up from it
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// Run only this one, and shrink it if it fails
    #[arg(long, conflicts_with_all = ["histories", "first_seed"])]
    seed: Option<u64>,
    /// Print every request and event of the shrunk history
    #[arg(long, requires = "seed")]
    trace: bool,
    /// Leave a failing history whole
    #[arg(long)]
    no_shrink: bool,
    /// How many run at once [default: one for each core]
    #[arg(long)]
    threads: Option<NonZero<usize>>,
}

/// This many histories are played twice, to see that a seed decides everything.
const REPEATED: u64 = 20;
const FAILURES_SHOWN: usize = 50;

fn main() -> ExitCode {
    let args = Args::parse();
    let first_failure = args.seed.or_else(|| run_all(&args));
    match first_failure.map(|seed| (Runner::of(seed).explain)(seed, &args)) {
        None => ExitCode::SUCCESS,
        Some(true) if args.seed.is_some() => ExitCode::SUCCESS,
        Some(_) => ExitCode::FAILURE,
    }
}

/// For the family of histories that a seed belongs to.
struct Runner {
    run: fn(u64, bool) -> Result<Outcome, Failure>,
    explain: fn(u64, &Args) -> bool,
}

impl Runner {
    fn of(seed: u64) -> Self {
        match seed % 6 {
            2 | 5 => Self::new::<Fleet>(),
            4 => Self::new::<Stack>(),
            _ => Self::new::<Mixed>(),
        }
    }

    fn new<F: Family>() -> Self {
        Self {
            run: run_one::<F>,
            explain: explain::<F>,
        }
    }
}

fn case<F: Family>(seed: u64) -> Case<F> {
    Case {
        rounds: F::generate(seed),
        schedule: seed,
    }
}

fn run_one<F: Family>(seed: u64, is_repeated: bool) -> Result<Outcome, Failure> {
    let case = case::<F>(seed);
    let outcome = case.play(false)?;
    failure::ensure!(
        !is_repeated || case.play(false)? == outcome,
        "a seed decides everything",
        "two runs differ"
    );
    Ok(outcome)
}

/// Returns the lowest seed that failed.
fn run_all(args: &Args) -> Option<u64> {
    let start = Instant::now();
    let taken = AtomicU64::new(0);
    let work = || {
        let numbers = std::iter::repeat_with(|| taken.fetch_add(1, Ordering::Relaxed));
        let run = |number| {
            let seed = args.first_seed + number;
            let result = (Runner::of(seed).run)(seed, number < REPEATED);
            if result.is_err() {
                eprintln!("seed {seed} fails");
            }
            (seed, result)
        };
        Vec::from_iter(
            numbers
                .take_while(|number| *number < args.histories)
                .map(run),
        )
    };
    let threads = args
        .threads
        .or(std::thread::available_parallelism().ok())
        .map_or(1, NonZero::get);
    let results: BTreeMap<_, _> = std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
        workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("panics are caught"))
            .collect()
    });

    let sum = |count: fn(&Outcome) -> u64| results.values().flatten().map(count).sum::<u64>();
    println!(
        "{} histories in {:.0?}: {} requests, {} faults, {} starts of the operator, {} deletions",
        results.len(),
        start.elapsed(),
        sum(|outcome| outcome.counts.requests),
        sum(|outcome| outcome.counts.faults),
        sum(|outcome| outcome.counts.starts as u64),
        sum(|outcome| outcome.deletions),
    );
    let failures = results
        .iter()
        .filter_map(|(seed, result)| Some((*seed, result.as_ref().err()?)));
    let failures = Vec::from_iter(failures);
    for (seed, Failure { guarantee, detail }) in failures.iter().take(FAILURES_SHOWN) {
        println!(
            "seed {seed} breaks \"{guarantee}\": {:.200}",
            detail.replace('\n', "; ")
        );
    }
    println!(
        "simulator: {} passed, {} failed",
        results.len() - failures.len(),
        failures.len()
    );
    failures.first().map(|(seed, _)| *seed)
}

/// Returns whether the seed passes.
fn explain<F: Family>(seed: u64, args: &Args) -> bool {
    let case = case::<F>(seed);
    let Err(failure) = case.play(false) else {
        println!("seed {seed} passes");
        return case.play(args.trace).is_ok();
    };
    let case = if args.no_shrink {
        case
    } else {
        case.shrink(failure.guarantee)
    };
    let failure = case.play(args.trace).err().unwrap_or(failure);
    println!(
        "\nseed {seed} breaks \"{}\":\n{}\n\nIts history is:",
        failure.guarantee, failure.detail
    );
    for steps in &case.rounds {
        steps.iter().for_each(|step| println!("  {step:?}"));
        println!("  (the operator comes to rest)");
    }
    println!("See it again with: cargo simulate --seed {seed} --trace");
    false
}
