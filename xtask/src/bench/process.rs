//! What Linux's /proc says of a process.

use std::fs;

use anyhow::{Context, Result};

/// USER_HZ, which is the same on every Linux that runs Kubernetes.
const TICKS_PER_SECOND: f64 = 100.0;

/// Of the threads that are running. The process's own total comes only in ticks.
pub fn cpu_seconds(id: u32) -> Result<f64> {
    let threads = fs::read_dir(format!("/proc/{id}/task"))?.flatten();
    let lines =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    let nanoseconds = lines.map(|line| line.split(' ').next()?.parse::<f64>().ok());
    let total = nanoseconds
        .sum::<Option<f64>>()
        .filter(|total| *total > 0.0);
    Ok(total.context("read /proc/PID/task/*/schedstat")? / 1e9)
}

/// Of this process's children that have ended.
pub fn cpu_seconds_of_children() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat.rsplit_once(") ").context("read /proc/self/stat")?;
    let user_and_system = fields.split(' ').skip(13).take(2).map(str::parse::<f64>);
    Ok(user_and_system.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

pub fn resident_mib(id: u32) -> Result<f64> {
    memory_mib(id, "VmRSS:")
}

pub fn peak_mib(id: u32) -> Result<f64> {
    memory_mib(id, "VmHWM:")
}

fn memory_mib(id: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{id}/status"))?;
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(value
        .context("the process has ended")?
        .trim()
        .parse::<f64>()?
        / 1024.0)
}

/// Established TCP connections to this port.
pub fn connections(id: u32, port: u16) -> Result<usize> {
    let files = fs::read_dir(format!("/proc/{id}/fd"))?.flatten();
    let files: std::collections::HashSet<_> = files
        .filter_map(|file| fs::read_link(file.path()).ok())
        .collect();
    let is_its = |line: &&str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        fields[2].ends_with(&format!(":{port:04X}"))
            && fields[3] == "01"
            && files.contains(std::path::Path::new(&format!("socket:[{}]", fields[9])))
    };
    Ok(fs::read_to_string(format!("/proc/{id}/net/tcp"))?
        .lines()
        .skip(1)
        .filter(is_its)
        .count())
}
