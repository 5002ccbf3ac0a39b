//! `cargo xtask bench`: nsconfig beside a bare client, on fresh control planes.

mod hardships;
mod matrix;
mod plot;
mod process;
mod results;
mod rig;
mod scenarios;
mod steady;
mod storms;
mod table;
mod workload;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use nsconfig_testkit::ControlPlane;

use self::results::{Figures, Runs};
use self::rig::Rig;
use self::storms::Storm;
use self::workload::Workload;
use crate::shell;

const NEW_NAMESPACES: usize = 7;

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

#[derive(clap::Args)]
pub struct Args {
    /// What to measure. The report also takes in what earlier runs saved
    #[arg(
        value_delimiter = ',',
        default_value = "rollout,configs,teams,busy,distant,throttled,secrets,unselected,fallback,churn,storms"
    )]
    scenarios: Vec<Scenario>,
    /// Numbers of namespaces
    #[arg(long, value_delimiter = ',', default_value = "1000,10000", value_parser = positive())]
    sizes: Vec<usize>,
    /// How often each roll-out runs
    #[arg(long, default_value_t = 3, value_parser = positive())]
    repeats: usize,
    /// For `configs`: how many, each with one template
    #[arg(long, default_value_t = 60, value_parser = RangedU64ValueParser::<usize>::new().range(2..))]
    configs: usize,
    /// For `configs`: how many namespaces
    #[arg(long, default_value_t = 180, value_parser = positive())]
    configs_size: usize,
    /// For `teams`: how many configs
    #[arg(long, default_value_t = 1000, value_parser = positive())]
    teams: usize,
    /// For `storms`: how long each lasts
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    storm: Duration,
    /// For `fallback`: how many namespaces
    #[arg(long, default_value_t = 500, value_parser = positive())]
    fallback_size: usize,
    /// For `matrix`: the smaller number of namespaces
    #[arg(long, default_value_t = 200, value_parser = positive())]
    matrix_size: usize,
    /// For `matrix`: only these rows, such as `plain,merges,commands` [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<String>,
    /// For `secrets` and `unselected`: how many
    #[arg(long, default_value_t = 100_000)]
    secrets: usize,
    /// For `churn`: how long
    #[arg(long, default_value = "30m", value_parser = humantime::parse_duration)]
    churn: Duration,
    /// How long to listen to an idle operator
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    idle: Duration,
    /// Measure this nsconfig, and not a new build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Add an operator with the incumbent's flags to `rollout`, at the smallest size
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,
    /// A folder with the peer's own CRDs [default: nsconfig's]
    #[arg(long, value_name = "PATH", requires = "peer")]
    peer_crds: Option<PathBuf>,
    /// Where figures, results.md and results.svg go [default: target/bench]
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Use unoptimised builds, to try the benchmark itself
    #[arg(long)]
    debug: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Scenario {
    /// One config at each size; then new namespaces, idling, a restart, diff and an edit
    Rollout,
    /// A roll-out of many configs, and a restart
    Configs,
    /// A config for each few namespaces beside one for all, at the largest size
    Teams,
    /// A roll-out, a restart and every command 100 ms from the server, at the largest size
    Distant,
    /// A roll-out under a priority level that rejects, at the smallest size
    Throttled,
    /// Memory for the subjects that a ResourceConfig does not select
    Unselected,
    /// An edit and a revocation amid 20 new namespaces, then 500 status updates, a second, at the smallest size
    Storms,
    /// New namespaces and drift during a roll-out, at the largest size
    Busy,
    /// Memory beside unrelated Secrets, at the smallest size
    Secrets,
    /// A roll-out with rights in single namespaces only
    Fallback,
    /// Memory under steady change, at the smallest size
    Churn,
    /// Many workloads and every command, each at `--matrix-size` and ten times that
    Matrix,
    /// Nothing: only report
    Report,
}

struct Bench<'a> {
    arguments: &'a Args,
    binary: PathBuf,
    folder: &'a Path,
}

pub fn run(arguments: &Args) -> Result<()> {
    let measures = arguments
        .scenarios
        .iter()
        .any(|scenario| *scenario != Scenario::Report);
    // This program is the bare client, and an unoptimised one would flatter the operator.
    if measures && cfg!(debug_assertions) && !arguments.debug {
        let mut optimised =
            shell::cargo(&["run", "--locked", "--release", "--package", "xtask", "--"]);
        return shell::run(
            optimised
                .args(std::env::args_os().skip(1))
                .current_dir(std::env::current_dir()?),
        );
    }
    let usual = shell::target_folder()?.join(if arguments.debug {
        "bench-debug"
    } else {
        "bench"
    });
    let folder = arguments.output.as_ref().unwrap_or(&usual);
    fs::create_dir_all(folder)?;
    let mut failures = 0;
    if measures {
        let profile = if arguments.debug { "dev" } else { "release" };
        let binary = arguments
            .binary
            .clone()
            .map_or_else(|| shell::build_nsconfig(profile), Ok)?;
        let bench = Bench {
            arguments,
            binary,
            folder,
        };
        for error in arguments
            .scenarios
            .iter()
            .filter_map(|scenario| bench.measure(*scenario).err())
        {
            eprintln!("FAILED: {error:#}");
            failures += 1;
        }
    }
    let results = results::load(folder)?;
    let mut table = matrix::markdown(folder)?;
    if !results.is_empty() {
        table.insert_str(0, &table::markdown(&results));
    }
    fs::write(folder.join("results.md"), &table)?;
    fs::write(folder.join("results.svg"), plot::svg(&results))?;
    println!("{table}");
    eprintln!(
        "The figures, this table and a plot are in {}",
        folder.display()
    );
    ensure!(failures == 0, "{failures} of the scenarios did not finish");
    Ok(())
}

impl Bench<'_> {
    fn measure(&self, scenario: Scenario) -> Result<()> {
        let Self {
            arguments, binary, ..
        } = self;
        let of_size = |namespaces| Workload {
            namespaces,
            configs: 1,
        };
        let sizes = || arguments.sizes.iter().copied();
        let (smallest, largest) = sizes().min().zip(sizes().max()).context("no size")?;
        match scenario {
            Scenario::Rollout => {
                sizes().try_for_each(|size| self.roll_outs(of_size(size), size == smallest))
            }
            Scenario::Configs => self.roll_outs(
                Workload {
                    namespaces: arguments.configs_size,
                    configs: arguments.configs,
                },
                false,
            ),
            Scenario::Teams => self.once("teams", of_size(largest), |workload| {
                hardships::teams(binary, workload, arguments.teams)
            }),
            Scenario::Distant => self.once("distant", of_size(largest), |workload| {
                hardships::distant(binary, workload)
            }),
            Scenario::Throttled => self.once("throttled", of_size(smallest), |workload| {
                hardships::throttled(binary, workload)
            }),
            Scenario::Unselected => self.once("unselected", of_size(1), |workload| {
                hardships::unselected(binary, workload, arguments.secrets)
            }),
            Scenario::Storms => [
                ("visitors", Storm::Namespaces),
                ("updates", Storm::StatusUpdates),
            ]
            .into_iter()
            .try_for_each(|(name, storm)| {
                self.once(name, of_size(smallest), |workload| {
                    storms::measure(binary, workload, storm, arguments.storm)
                })
            }),
            Scenario::Busy => self.once("busy", of_size(largest), |workload| {
                scenarios::busy(binary, workload)
            }),
            Scenario::Secrets => self.once("secrets", of_size(smallest), |workload| {
                scenarios::secrets(binary, workload, arguments.secrets)
            }),
            Scenario::Fallback => {
                self.once("fallback", of_size(arguments.fallback_size), |workload| {
                    scenarios::fallback(binary, workload)
                })
            }
            Scenario::Churn => self.once("churn", of_size(smallest), |workload| {
                scenarios::churn(binary, workload, arguments.churn)
            }),
            Scenario::Matrix => matrix::measure(arguments, binary, self.folder),
            Scenario::Report => Ok(()),
        }
    }

    fn once(
        &self,
        name: &str,
        workload: Workload,
        scenario: impl Fn(Workload) -> Result<Figures>,
    ) -> Result<()> {
        let figures = scenario(workload).with_context(|| name.to_owned())?;
        eprintln!("{name}, {} namespaces: {figures:.3?}", workload.namespaces);
        results::save(
            self.folder,
            name,
            workload,
            &[("nsconfig", vec![figures])].into(),
        )
    }

    fn roll_outs(&self, workload: Workload, with_peer: bool) -> Result<()> {
        let mut runs = Runs::new();
        let mut note = |who, repeat: usize, figures: Figures| {
            eprintln!(
                "{who}, {} namespaces, run {}: {figures:.3?}",
                workload.namespaces,
                repeat + 1
            );
            let earlier = runs.entry(who).or_default();
            earlier.resize_with(repeat + 1, Figures::new);
            earlier[repeat].extend(figures);
            results::save(self.folder, "rollout", workload, &runs)
        };
        for repeat in 0..self.arguments.repeats {
            let is_last = repeat + 1 == self.arguments.repeats;
            let bare = Rig::new(rig::plane(), workload)?.roll_out_bare()?;
            note("bare", repeat, bare)?;

            let mut rig = Rig::new(rig::plane(), workload)?;
            rig.start_nsconfig(&self.binary)?;
            let mut note_own = |figures| note("nsconfig", repeat, figures);
            note_own(rig.roll_out()?)?;
            if is_last && workload.configs == 1 {
                note_own(steady::new_namespaces(&mut rig, NEW_NAMESPACES)?)?;
                note_own(steady::idle(&mut rig, self.arguments.idle)?)?;
                note_own(steady::restart(&mut rig)?)?;
                // The table then says "not measured", and the rest is still worth having.
                match steady::diff(&mut rig, &self.binary) {
                    Ok(figures) => note_own(figures)?,
                    Err(error) => eprintln!("FAILED: {error:#}"),
                }
                note_own(steady::edit(
                    &mut rig,
                    workload.namespaces + NEW_NAMESPACES,
                )?)?;
            } else if is_last {
                note_own(steady::restart(&mut rig)?)?;
            }
            drop(rig);

            if let Some(peer) = self.arguments.peer.as_ref().filter(|_| with_peer) {
                let mut rig = Rig::new(self.plane_for_peer()?, workload)?;
                rig.start_peer(peer)?;
                note("peer", repeat, rig.roll_out()?)?;
                if is_last {
                    note("peer", repeat, steady::new_namespaces(&mut rig, 1)?)?;
                }
            }
        }
        Ok(())
    }

    fn plane_for_peer(&self) -> Result<ControlPlane> {
        let Some(folder) = &self.arguments.peer_crds else {
            return Ok(rig::plane());
        };
        let crds = fs::read_dir(folder)?.map(|file| fs::read_to_string(file?.path()));
        let crds = crds.collect::<Result<Vec<_>, _>>()?;
        Ok(ControlPlane::for_measuring(|plane| {
            crds.iter().for_each(|crd| drop(plane.apply(crd)))
        }))
    }
}
