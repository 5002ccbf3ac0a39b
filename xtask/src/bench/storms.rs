//! A cluster that is never still: an edit and a revocation amid fast change, and in quiet.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nsconfig_testkit::{Client, kinds};
use serde_json::{Value, json};

use super::process::{cpu_seconds, resident_mib};
use super::results::{Figures, quantile};
use super::rig::{Rig, send};
use super::scenarios::running;
use super::steady;
use super::workload::{self, SELECTED, TEMPLATES, Workload, tenant};

const WORKERS: usize = 8;
const PROBE_PAUSE: Duration = Duration::from_secs(3);
const POLL_PERIOD: Duration = Duration::from_millis(10);
const TIME_LIMIT: Duration = Duration::from_secs(120);
const QUIET_PROBES: usize = 3;
/// How many namespaces of the storm are there at once.
const VISITORS: usize = 100;

#[derive(Clone, Copy)]
pub enum Storm {
    /// 20 come and go each second.
    Namespaces,
    /// 500 each second, of the subjects.
    StatusUpdates,
}

impl Storm {
    fn period(self) -> Duration {
        match self {
            Self::Namespaces => Duration::from_millis(50),
            Self::StatusUpdates => Duration::from_millis(2),
        }
    }

    fn stir(self, client: &Client, workload: Workload, turn: usize) -> Result<()> {
        let request = |method, path: &str, body: Value| {
            let content_type = if method == "PATCH" {
                "application/merge-patch+json"
            } else {
                "application/json"
            };
            send(client, method, path, content_type, &body.to_string())
        };
        if let Self::StatusUpdates = self {
            let path = format!(
                "/api/v1/namespaces/{}/status",
                tenant(turn % workload.namespaces)
            );
            let condition = json!({"type": "Beat", "status": "True", "message": turn.to_string()});
            return request(
                "PATCH",
                &path,
                json!({"status": {"conditions": [condition]}}),
            );
        }
        request(
            "POST",
            "/api/v1/namespaces",
            workload::namespace(&format!("visitor-{turn}"), true),
        )?;
        let Some(leaving) = turn
            .checked_sub(VISITORS)
            .map(|turn| format!("visitor-{turn}"))
        else {
            return Ok(());
        };
        // The namespace controller would take a hundred requests for this.
        let path = format!("/api/v1/namespaces/{leaving}");
        request("DELETE", &path, json!({}))?;
        for (kind, plural, _) in TEMPLATES {
            request(
                "DELETE",
                &workload::collection(kind, plural, Some(&leaving)),
                json!({}),
            )?;
        }
        request(
            "PUT",
            &format!("{path}/finalize"),
            json!({"metadata": {"name": leaving}}),
        )
    }
}

/// What the probes took, in seconds, and the operator's memory after each.
#[derive(Default)]
struct Probes {
    edits: Vec<f64>,
    revocations: Vec<f64>,
    memory: Vec<f64>,
}

impl Probes {
    fn take(&mut self, rig: &mut Rig, name: &str) -> Result<()> {
        let size = format!("{name}-{}", self.edits.len());
        rig.requests()?;
        self.edits
            .push(steady::resize(rig, &size, rig.workload.namespaces, "tenant-")?.seconds);
        let select = |is_selected: bool| {
            let patch = json!({"metadata": {"labels": {SELECTED: is_selected.to_string()}}});
            rig.patch(&format!("/api/v1/namespaces/{}", tenant(0)), &patch)
        };
        let binding = format!("{}/{}", tenant(0), Workload::name(0));
        let start = Instant::now();
        select(false)?;
        while rig.sandbox.exists(kinds::ROLE_BINDING, &binding) {
            ensure!(start.elapsed() < TIME_LIMIT, "{binding} was not revoked");
            sleep(POLL_PERIOD);
        }
        self.revocations.push(start.elapsed().as_secs_f64());
        select(true)?;
        sleep(PROBE_PAUSE);
        self.memory.push(resident_mib(rig.operator_id())?);
        Ok(())
    }
}

pub fn measure(
    binary: &Path,
    workload: Workload,
    storm: Storm,
    length: Duration,
) -> Result<Figures> {
    let mut rig = running(binary, workload)?;
    rig.roll_out()?;
    let (mut quiet, mut stormy) = (Probes::default(), Probes::default());
    (0..QUIET_PROBES).try_for_each(|_| quiet.take(&mut rig, "quiet"))?;
    let (client, cpu) = (Client::clone(&rig.sandbox), cpu_seconds(rig.operator_id())?);
    let (turns, is_over, start) = (AtomicUsize::new(0), AtomicBool::new(false), Instant::now());
    let stir = || -> Result<()> {
        while !is_over.load(Relaxed) {
            let turn = turns.fetch_add(1, Relaxed);
            sleep((storm.period() * turn as u32).saturating_sub(start.elapsed()));
            storm.stir(&client, workload, turn)?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers = Vec::from_iter((0..WORKERS).map(|_| scope.spawn(stir)));
        let mut probed = Ok(());
        while probed.is_ok() && start.elapsed() < length {
            probed = stormy.take(&mut rig, "stormy");
        }
        is_over.store(true, Relaxed);
        let mut ended = workers.into_iter().map(|it| it.join().expect("a worker"));
        ended.try_for_each(|result| result).and(probed)
    })?;
    let seconds = start.elapsed().as_secs_f64();
    let (memory, third) = (&stormy.memory, stormy.memory.len().div_ceil(3));
    let slowdown = |stormy: &[f64], quiet: &[f64]| quantile(stormy, 0.5) / quantile(quiet, 0.5);
    Ok([
        ("minutes", seconds / 60.0),
        ("rate", turns.into_inner() as f64 / seconds),
        ("cores", (cpu_seconds(rig.operator_id())? - cpu) / seconds),
        ("edit_slowdown", slowdown(&stormy.edits, &quiet.edits)),
        (
            "revocation_slowdown",
            slowdown(&stormy.revocations, &quiet.revocations),
        ),
        ("before_mib", quantile(&memory[..third], 1.0)),
        ("after_mib", quantile(&memory[memory.len() - third..], 1.0)),
    ]
    .into())
}
