//! Measures that are taken on a cluster whose roll-out has ended.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use nsconfig_testkit::{AuditEntry, run};

use super::process::peak_mib;
use super::results::{Figures, quantile};
use super::rig::{Rig, Span, is_upkeep, is_workload_write, seconds_between};

fn count(requests: &[AuditEntry], test: impl Fn(&AuditEntry) -> bool) -> f64 {
    requests.iter().filter(|entry| test(entry)).count() as f64
}

pub fn newcomer(sample: usize) -> String {
    format!("new-{sample}")
}

/// By turns with the bare client, which makes a namespace that no config selects and fills it.
pub fn new_namespaces(rig: &mut Rig, samples: usize) -> Result<Figures> {
    let objects = rig.workload.objects_per_namespace();
    let (mut own, mut bare, mut requests) = (Vec::new(), Vec::new(), Vec::new());
    for sample in 0..samples {
        let name = format!("bare-{sample}");
        let applies = rig.workload.ready_made([name.clone()].into_iter());
        let start = SystemTime::now();
        rig.add_namespace(&name, false)?;
        applies.iter().try_for_each(|apply| rig.apply_bare(apply))?;
        bare.push(rig.until_written(start, objects, &name)?.seconds);

        let (name, start) = (newcomer(sample), SystemTime::now());
        rig.add_namespace(&name, true)?;
        let span = rig.until_written(start, objects, &name)?;
        own.push(span.seconds);
        let all = [span.requests, rig.until_quiet()?].concat();
        requests.push(count(&all, |entry| entry.resource != "leases"));
    }
    Ok([
        ("new_seconds", quantile(&own, 0.5)),
        ("new_bare_seconds", quantile(&bare, 0.5)),
        ("new_requests", quantile(&requests, 0.5)),
    ]
    .into())
}

pub fn idle(rig: &mut Rig, period: Duration) -> Result<Figures> {
    sleep(period);
    let requests = rig.requests()?;
    Ok([
        ("idle_seconds", period.as_secs_f64()),
        ("idle_requests", count(&requests, |entry| !is_upkeep(entry))),
    ]
    .into())
}

pub fn restart(rig: &mut Rig) -> Result<Figures> {
    let before = peak_mib(rig.operator_id())?;
    let start = SystemTime::now();
    let mut requests = rig.restart()?;
    requests.retain(|entry| entry.resource != "leases");
    let lists = requests.iter().filter(|entry| entry.verb == "list");
    let end = lists.map(|entry| entry.time).max().unwrap_or(start);
    Ok([
        ("restart_seconds", seconds_between(start, end)),
        ("restart_requests", requests.len() as f64),
        (
            "restart_lists",
            count(&requests, |entry| entry.verb == "list"),
        ),
        ("restart_writes", count(&requests, AuditEntry::is_write)),
        (
            "restart_reads_of_objects",
            count(&requests, |entry| {
                entry.verb == "get" && entry.namespace.starts_with("tenant-")
            }),
        ),
        (
            "peak_mib_with_restart",
            before.max(peak_mib(rig.operator_id())?),
        ),
    ]
    .into())
}

fn edited_config(rig: &Rig, size: &str) -> String {
    rig.workload.manifests()[0]
        .to_string()
        .replace("size: small", &format!("size: {size}"))
}

pub fn diff(rig: &mut Rig, binary: &Path) -> Result<Figures> {
    let mut command = rig
        .account
        .command(binary, &["diff", "--sample", "-f", "-"]);
    let start = Instant::now();
    let output = run(&mut command, &edited_config(rig, "large"));
    let seconds = start.elapsed().as_secs_f64();
    rig.requests()?;
    ensure!(
        output.code == Some(1) && output.stdout.contains("large"),
        "diff did not show the change: {}",
        output.stderr
    );
    Ok([("diff_seconds", seconds)].into())
}

/// Gives the ConfigMap's template this size, and waits for so many namespaces whose names begin with `prefix`.
pub fn resize(rig: &mut Rig, size: &str, subjects: usize, prefix: &str) -> Result<Span> {
    let start = SystemTime::now();
    rig.sandbox.apply(&edited_config(rig, size));
    rig.until_written(start, subjects, prefix)
}

/// Changes the ConfigMap's template, which `subjects` namespaces have.
pub fn edit(rig: &mut Rig, subjects: usize) -> Result<Figures> {
    let span = resize(rig, "large", subjects, "")?;
    let requests = [span.requests, rig.until_quiet()?].concat();
    let writes = |is_edited| {
        count(&requests, |entry| {
            is_workload_write(entry) && (entry.resource == "configmaps") == is_edited
        })
    };
    Ok([
        ("edit_seconds", span.seconds),
        ("edit_objects", subjects as f64),
        ("edit_writes", writes(true)),
        ("edit_other_writes", writes(false)),
        ("peak_mib_with_edit", peak_mib(rig.operator_id())?),
    ]
    .into())
}
