//! The matrix's figures on disk, and as tables.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::bench::results::{Runs, quantile};

type Figures = BTreeMap<String, f64>;
/// Runs, by row, by size and by who made them.
type Saved = BTreeMap<String, BTreeMap<usize, BTreeMap<String, Vec<Figures>>>>;

const WORKLOADS: &str = "
| Workload | Namespaces | Objects | Seconds | Over a bare client | Requests for each object | CPU, s | CPU over the smaller size's | Control plane's CPU, s | The same for a bare client | Peak MiB | Connections |
|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|
";
const COMMANDS: &str = "
| Command | Namespaces | Seconds | Requests | CPU, s | CPU over the smaller size's | Peak MiB |
|---|--:|--:|--:|--:|--:|--:|
";

fn file(folder: &Path) -> PathBuf {
    folder.join("matrix.json")
}

fn load(folder: &Path) -> Result<Saved> {
    if !file(folder).exists() {
        return Ok(Saved::new());
    }
    Ok(serde_json::from_slice(&fs::read(file(folder))?)?)
}

pub fn save(folder: &Path, row: &str, size: usize, runs: &Runs) -> Result<()> {
    let mut saved = load(folder)?;
    let runs = serde_json::from_value(serde_json::to_value(runs)?)?;
    saved.entry(row.into()).or_default().insert(size, runs);
    Ok(fs::write(
        file(folder),
        serde_json::to_string_pretty(&saved)?,
    )?)
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values = Vec::from_iter(values);
    (!values.is_empty()).then(|| quantile(&values, 0.5))
}

fn cell(value: Option<f64>, decimals: usize) -> String {
    let value = value.filter(|value| value.is_finite());
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

pub fn markdown(folder: &Path) -> Result<String> {
    let (mut workloads, mut commands) = (String::new(), String::new());
    for (row, sizes) in load(folder)? {
        let mut smaller_cpu = None;
        for (size, runs) in sizes {
            let of = |who: &str| runs.get(who).into_iter().flatten();
            let own =
                |figure: &str| median(of("nsconfig").chain(of("command")).map(|run| run[figure]));
            let cpu = own("cpu_seconds");
            let growth = cpu
                .zip(std::mem::replace(&mut smaller_cpu, cpu))
                .map(|(cpu, smaller)| cpu / smaller);
            let (seconds, cpu, growth, peak) = (
                cell(own("seconds"), 2),
                cell(cpu, 2),
                cell(growth, 1),
                cell(own("peak_mib"), 0),
            );
            if runs.contains_key("command") {
                let cells = [seconds, cell(own("requests"), 0), cpu, growth, peak];
                commands += &format!("| {row} | {size} | {} |\n", cells.join(" | "));
                continue;
            }
            let ratios = of("nsconfig")
                .zip(of("bare"))
                .map(|(own, bare)| own["seconds"] / bare["seconds"]);
            let cells = [
                cell(own("objects"), 0),
                seconds,
                cell(median(ratios), 2),
                cell(
                    median(of("nsconfig").map(|run| run["requests"] / run["objects"])),
                    2,
                ),
                cpu,
                growth,
                cell(own("plane_cpu_seconds"), 1),
                cell(median(of("bare").map(|run| run["plane_cpu_seconds"])), 1),
                peak,
                cell(own("connections"), 0),
            ];
            workloads += &format!("| {row} | {size} | {} |\n", cells.join(" | "));
        }
    }
    let tables = [(WORKLOADS, workloads), (COMMANDS, commands)].into_iter();
    Ok(tables
        .filter(|(_, lines)| !lines.is_empty())
        .map(|(head, lines)| head.to_owned() + &lines)
        .collect())
}
