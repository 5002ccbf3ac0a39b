//! Every command, on a cluster that holds the plain workload.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::rows::replacing;
use crate::bench::process::{cpu_seconds_of_children, peak_mib};
use crate::bench::results::Figures;
use crate::bench::rig::Rig;
use crate::bench::workload::{namespace, tenant};

const POLL_PERIOD: Duration = Duration::from_millis(2);

/// Each with its arguments and its exit code.
pub const COMMANDS: [(&str, &str, i32); 11] = [
    ("check", "check -f edited.json", 0),
    ("render", "render -f edited.json -f namespaces.yaml", 0),
    (
        "render-from-cluster",
        "render -f edited.json --from-cluster",
        0,
    ),
    ("diff", "diff -f edited.json", 1),
    ("diff-sample", "diff --sample -f edited.json", 1),
    ("explain", "explain tenant-000000", 0),
    ("status", "status", 0),
    ("status-objects", "status --objects", 0),
    ("history", "history bench-0", 0),
    ("adopt", "adopt bench-0", 0),
    ("rbac", "rbac -f edited.json", 0),
];

pub fn write_files(rig: &Rig, config: &Value) -> Result<()> {
    let folder = rig.sandbox.plane().folder();
    fs::write(
        folder.join("edited.json"),
        replacing(config, "size: small", "size: large").to_string(),
    )?;
    let namespaces = (0..rig.workload.namespaces)
        .map(|index| format!("---\n{}\n", namespace(&tenant(index), true)));
    Ok(fs::write(
        folder.join("namespaces.yaml"),
        namespaces.collect::<String>(),
    )?)
}

pub fn measure(rig: &mut Rig, binary: &Path, arguments: &str, code: i32) -> Result<Figures> {
    let folder = rig.sandbox.plane().folder().to_owned();
    let log = folder.join("command.log");
    let mut command = rig
        .account
        .command(binary, &Vec::from_iter(arguments.split(' ')));
    command
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(&log)?);
    rig.requests()?;
    let (start, cpu) = (Instant::now(), cpu_seconds_of_children()?);
    let mut child = command.spawn()?;
    let mut peak = 0.0;
    let status = loop {
        peak = peak_mib(child.id()).unwrap_or(peak);
        match child.try_wait()? {
            Some(status) => break status,
            None => sleep(POLL_PERIOD),
        }
    };
    let seconds = start.elapsed().as_secs_f64();
    ensure!(
        status.code() == Some(code),
        "{status}: {}",
        fs::read_to_string(log)?
    );
    let requests = rig
        .requests()?
        .iter()
        .filter(|entry| entry.resource != "leases")
        .count();
    Ok([
        ("seconds", seconds),
        ("cpu_seconds", cpu_seconds_of_children()? - cpu),
        ("peak_mib", peak),
        ("requests", requests as f64),
    ]
    .into())
}
