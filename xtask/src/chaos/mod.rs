//! `cargo xtask chaos`: seeded histories under faults, checked against a model and the audit log.

mod cluster;
mod proxy;
mod referee;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::cluster::Plane;
use self::referee::Referee;
use crate::shell;

/// Every operator lists what earlier histories left behind, so control planes are replaced.
const HISTORIES_PER_PLANE: usize = 48;
const LOG_TAIL: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    /// How many histories to run
    #[arg(long, default_value_t = 16)]
    histories: u64,
    /// The first history's seed; the others count up from it
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// Replay only these. The steps and faults repeat; the timing does not
    #[arg(long, value_delimiter = ',', conflicts_with_all = ["histories", "first_seed"])]
    seed: Vec<u64>,
    /// How many histories run at once, each with an operator of its own
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    parallel: u16,
    /// How long the cluster may take to agree with the model after a round
    #[arg(long, default_value = "90s", value_parser = humantime::parse_duration)]
    patience: Duration,
    /// Delete what has to stay, to see a check fail
    #[arg(long)]
    sabotage: Option<Sabotage>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sabotage {
    /// As the operator, which the audit log has to show
    Audit,
    /// As someone else, which the comparison has to show
    State,
}

#[derive(Default)]
struct Tally {
    /// For each sort, the faults that hit and the requests that they hit.
    faults: Mutex<BTreeMap<&'static str, (u32, u32)>>,
    deletions: AtomicUsize,
}

impl Tally {
    fn count(&self, sort: &'static str, faults: u32, requests: u32) {
        let mut counts = lock(&self.faults);
        let count = counts.entry(sort).or_default();
        *count = (count.0 + faults, count.1 + requests);
    }

    fn count_deletions(&self, count: usize) {
        self.deletions.fetch_add(count, Ordering::Relaxed);
    }

    fn print(&self) {
        let counts = lock(&self.faults);
        println!("\n| Fault | Times | Requests hit |\n|---|--:|--:|");
        for (sort, (faults, requests)) in &*counts {
            println!("| {sort} | {faults} | {requests} |");
        }
        let (faults, requests) = counts
            .values()
            .fold((0, 0), |sum, count| (sum.0 + count.0, sum.1 + count.1));
        println!("| All | {faults} | {requests} |\n");
        println!(
            "Deletions checked: {}",
            self.deletions.load(Ordering::Relaxed)
        );
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn run(arguments: &Args) -> Result<()> {
    let binary = shell::build_nsconfig("dev")?;
    let seeds: Vec<u64> = match &arguments.seed[..] {
        [] => (arguments.first_seed..)
            .take(arguments.histories as usize)
            .collect(),
        seeds => seeds.to_vec(),
    };
    let (start, tally, failed) = (
        Instant::now(),
        Arc::<Tally>::default(),
        Mutex::new(Vec::new()),
    );
    for batch in seeds.chunks(HISTORIES_PER_PLANE) {
        let (plane, waiting) = (Plane::start(), Mutex::new(batch.iter()));
        let work = || {
            for seed in std::iter::from_fn(|| lock(&waiting).next()) {
                let start = Instant::now();
                match play(*seed, arguments, &plane, &binary, &tally) {
                    Ok(()) => println!("seed {seed}: passed in {:.0?}", start.elapsed()),
                    Err(error) => {
                        println!("\nseed {seed}: FAILED: {error:#}\n");
                        lock(&failed).push(seed.to_string());
                    }
                }
            }
        };
        std::thread::scope(|scope| (0..arguments.parallel).for_each(|_| drop(scope.spawn(work))));
    }
    tally.print();
    let failed = lock(&failed);
    println!(
        "{} histories in {:.0?}, of which {} failed",
        seeds.len(),
        start.elapsed(),
        failed.len()
    );
    ensure!(
        failed.is_empty(),
        "replay with: cargo xtask chaos --seed {}",
        failed.join(",")
    );
    Ok(())
}

fn play(
    seed: u64,
    arguments: &Args,
    plane: &Plane,
    binary: &Path,
    tally: &Arc<Tally>,
) -> Result<()> {
    let mut referee = Referee::new(arguments, plane, binary, tally.clone())?;
    let Err(error) = referee.play(&nsconfig_histories::generate(seed)) else {
        return Ok(());
    };
    let (journal, log) = (referee.journal.join("\n"), referee.log());
    let mut timeline: Vec<&str> = journal.lines().chain(log.lines()).collect();
    timeline.sort_by_key(|line| line.get(.."2000-01-01T00:00:00.000".len()));
    let file = shell::target_folder()?.join(format!("chaos-{seed}.log"));
    std::fs::write(&file, format!("{error:#}\n\n{}\n", timeline.join("\n")))?;
    let lines: Vec<&str> = log.lines().collect();
    let tail = lines[lines.len().saturating_sub(LOG_TAIL)..].join("\n");
    anyhow::bail!(
        "{error:#}\n\nThe history:\n{journal}\n\nThe end of the operator's log:\n{tail}\n\nBoth in full, by time: {}",
        file.display()
    )
}
