//! `cargo xtask bench matrix`: many workloads and every command, each at two sizes, to find cliffs.

mod bare;
pub mod commands;
mod rows;
mod table;
mod watches;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use nsconfig_testkit::{AuditEntry, ControlPlane, condition, kinds};
use serde_json::{Value, json};

use self::bare::Snapshot;
use self::rows::{HUB, Row, Setting, WIDGET};
pub use self::table::markdown;
use super::process::{cpu_seconds, peak_mib};
use super::results::{Figures, Runs};
use super::rig::{Rig, in_parallel, is_upkeep, seconds_between};
use super::workload::{SELECTED, Workload, collection, tenant};
use super::{Args, scenarios};

const TIME_LIMIT: Duration = Duration::from_secs(900);
/// A config that is Stalled for this long will not become Ready.
const STALL_LIMIT: Duration = Duration::from_secs(20);
const POLL_PERIOD: Duration = Duration::from_millis(500);
const COMMANDS: &str = "commands";

pub fn measure(arguments: &Args, binary: &Path, folder: &Path) -> Result<()> {
    let mut rows = rows::all();
    for name in &arguments.rows {
        let names = Vec::from_iter(rows.iter().map(|row| row.name.as_str()).chain([COMMANDS]));
        ensure!(
            names.contains(&name.as_str()),
            "no row is called {name}; there are {}",
            names.join(", ")
        );
    }
    let is_chosen =
        |name: &str| arguments.rows.is_empty() || arguments.rows.iter().any(|row| row == name);
    rows.retain(|row| is_chosen(&row.name));
    let mut failed = Vec::new();
    // The smaller size tells only how CPU grows.
    let size = arguments.matrix_size;
    for (size, repeats) in [(size, 1), (10 * size, arguments.repeats)] {
        let mut keep = |name: &str, runs: Result<Runs>| match runs {
            Ok(runs) => {
                eprintln!("{name}, {size} namespaces: {runs:.3?}");
                table::save(folder, name, size, &runs)
            }
            Err(error) => {
                eprintln!("{name}, {size} namespaces, FAILED: {error:#}");
                failed.push(name.to_owned());
                Ok(())
            }
        };
        for row in &rows {
            // The test kit panics where the server refuses something.
            let runs = catch_unwind(AssertUnwindSafe(|| measure_row(row, size, repeats, binary)));
            keep(
                &row.name,
                runs.unwrap_or_else(|_| Err(anyhow!("see above"))),
            )?;
        }
        let engines = [
            ("", rows::plain()),
            ("-jinja", rows::in_jinja(&rows::plain())),
        ];
        for (suffix, config) in engines.into_iter().filter(|_| is_chosen(COMMANDS)) {
            let mut rig = prepare(Setting::Usual, size)?;
            rig.start_nsconfig(binary)?;
            roll_out(&mut rig, std::slice::from_ref(&config))?;
            commands::write_files(&rig, &config)?;
            for (name, line, code) in commands::COMMANDS {
                let runs = (0..repeats).map(|_| commands::measure(&mut rig, binary, line, code));
                let runs = runs
                    .collect::<Result<_>>()
                    .map(|runs| [("command", runs)].into());
                keep(&format!("{name}{suffix}"), runs)?;
            }
        }
    }
    ensure!(failed.is_empty(), "matrix: {}", failed.join(", "));
    Ok(())
}

/// The operator and the bare client take turns, each on a fresh control plane.
fn measure_row(row: &Row, size: usize, repeats: usize, binary: &Path) -> Result<Runs> {
    let mut runs = Runs::new();
    for _ in 0..repeats {
        let mut rig = prepare(row.setting, size)?;
        rig.start_nsconfig(binary)?;
        roll_out(&mut rig, &row.before)?;
        let before = Snapshot::take(&rig);
        let (mut figures, requests) = measure_change(&mut rig, &row.after)?;
        let after = Snapshot::take(&rig);
        drop(rig);

        let objects = if row.after.is_empty() {
            after.len()
        } else {
            before.count_changes_to(&after)
        };
        ensure!(objects > 0, "no object was written");
        figures.insert("objects", objects as f64);
        runs.entry("nsconfig").or_default().push(figures);
        if !row.after.is_empty() {
            let rig = prepare(row.setting, size)?;
            let figures = before.replay(&after, &requests, &rig, row.setting)?;
            runs.entry("bare").or_default().push(figures);
        }
    }
    Ok(runs)
}

fn measure_change(rig: &mut Rig, configs: &[Value]) -> Result<(Figures, Vec<AuditEntry>)> {
    let is_restart = configs.is_empty();
    let cpu = if is_restart {
        0.0
    } else {
        cpu_seconds(rig.operator_id())?
    };
    let plane_cpu = rig.plane_cpu()?;
    let start = SystemTime::now();
    let mut requests = if is_restart {
        rig.restart()?
    } else {
        roll_out(rig, configs)?
    };
    requests.retain(|entry| !is_upkeep(entry));
    // Status and its Events are written at most once a second, so the clock stops at the last object.
    let is_timed = |entry: &&AuditEntry| {
        is_restart
            || entry.is_write()
                && !entry.resource.ends_with("configs")
                && entry.resource != "events"
                && !entry.namespace.ends_with("-system")
    };
    let end = requests
        .iter()
        .filter(is_timed)
        .map(|entry| entry.time)
        .max();
    let figures = [
        (
            "seconds",
            seconds_between(start, end.context("no request was made")?),
        ),
        ("requests", requests.len() as f64),
        ("cpu_seconds", cpu_seconds(rig.operator_id())? - cpu),
        ("plane_cpu_seconds", rig.plane_cpu()? - plane_cpu),
        ("peak_mib", peak_mib(rig.operator_id())?),
        ("connections", rig.connections()?),
    ];
    Ok((figures.into(), requests))
}

/// Applies the configs, and returns the operator's requests until they are Ready and it is quiet.
fn roll_out(rig: &mut Rig, configs: &[Value]) -> Result<Vec<AuditEntry>> {
    let applied = Vec::from_iter(
        configs
            .iter()
            .map(|config| rig.sandbox.apply(&config.to_string())),
    );
    let start = Instant::now();
    let mut last_sound = start;
    for config in applied {
        let text = |pointer| {
            config
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        loop {
            let stored = rig
                .sandbox
                .get((text("/apiVersion"), text("/kind")), text("/metadata/name"));
            let (status, holds) = (&stored["status"], |name| {
                condition(&stored, name)["status"] == "True"
            });
            let is_done = holds("Ready") && status["objects"]["pending"].as_u64().unwrap_or(0) == 0;
            if is_done && status["observedGeneration"] == config["metadata"]["generation"] {
                break;
            }
            last_sound = if holds("Stalled") {
                last_sound
            } else {
                Instant::now()
            };
            ensure!(
                start.elapsed() < TIME_LIMIT && last_sound.elapsed() < STALL_LIMIT,
                "not Ready: {status}"
            );
            sleep(POLL_PERIOD);
        }
    }
    rig.until_quiet()
}

fn prepare(setting: Setting, namespaces: usize) -> Result<Rig> {
    let plane = ControlPlane::for_measuring(|plane| {
        plane.install_crds();
        plane.serve_stand_in(WIDGET, "Namespaced");
    });
    let workload = Workload {
        namespaces,
        configs: 1,
    };
    let rig = match setting {
        Setting::Restricted => scenarios::restricted(plane, workload)?,
        _ => Rig::new(plane, workload)?,
    };
    rig.add_namespace(HUB, false)?;
    in_parallel(namespaces, |index| {
        let name = tenant(index);
        let source = |namespace: &str, name: &str| {
            let object = json!({"metadata": {"name": name}, "data": {"size": "small"}});
            rig.create(
                &collection(kinds::CONFIG_MAP, "configmaps", Some(namespace)),
                &object,
            )
        };
        match setting {
            Setting::Usual | Setting::Restricted => Ok(()),
            Setting::WithSources => source(&name, "own").and_then(|()| source(HUB, &name)),
            Setting::WithWidgets => {
                let metadata = json!({"name": "a", "labels": {SELECTED: "true"}});
                let widget =
                    json!({"apiVersion": WIDGET.0, "kind": WIDGET.1, "metadata": metadata});
                rig.create(&collection(WIDGET, "widgets", Some(&name)), &widget)
            }
            Setting::WithAnnotations => {
                let patch = json!({"metadata": {"annotations": {"note": "x".repeat(16 << 10)}}});
                rig.patch(&format!("/api/v1/namespaces/{name}"), &patch)
            }
        }
    })?;
    Ok(rig)
}
