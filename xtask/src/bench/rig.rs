//! A fresh control plane with the workload's namespaces, and the means to measure work on it.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use nsconfig_testkit::kinds::NAMESPACE_CONFIG;
use nsconfig_testkit::{Audit, AuditEntry, Client, ControlPlane, Operator, Relay, Sandbox};
use serde_json::Value;

use super::process::{connections, cpu_seconds, peak_mib};
use super::results::Figures;
use super::workload::{self, Apply, TEMPLATES, Workload};

pub const CONCURRENCY: usize = 32;
const TIME_LIMIT: Duration = Duration::from_secs(900);
const POLL_PERIOD: Duration = Duration::from_millis(100);
/// Longer than the operator waits to write a status.
const QUIET_PERIOD: Duration = Duration::from_millis(1500);
const LONGEST_WAIT_FOR_QUIET: Duration = Duration::from_secs(90);

pub struct Rig {
    // Before the sandbox, so that it ends first.
    operator: Option<Operator>,
    pub sandbox: Sandbox,
    /// What the operator and the commands connect with.
    pub account: Client,
    pub workload: Workload,
    audit: Audit,
}

/// Requests by the account that is measured, up to the last object that was awaited.
pub struct Span {
    pub requests: Vec<AuditEntry>,
    pub seconds: f64,
}

pub fn plane() -> ControlPlane {
    ControlPlane::for_measuring(ControlPlane::install_crds)
}

pub fn seconds_between(start: SystemTime, end: SystemTime) -> f64 {
    end.duration_since(start).unwrap_or_default().as_secs_f64()
}

pub fn is_workload_write(entry: &AuditEntry) -> bool {
    entry.is_write()
        && entry.name.starts_with("bench-")
        && !entry.namespace.is_empty()
        && entry.resource != "events"
}

/// What an idle operator may send.
pub fn is_upkeep(entry: &AuditEntry) -> bool {
    entry.resource == "leases" || entry.verb == "watch"
}

pub fn in_parallel(count: usize, job: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    with_workers(CONCURRENCY, count, job)
}

pub fn with_workers(
    workers: usize,
    count: usize,
    job: impl Fn(usize) -> Result<()> + Sync,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let work = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|index| *index < count)
            .try_for_each(&job)
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().expect("a worker"))
    })
}

/// Sends a write, again where the server asks for a pause, and discards the reply.
pub fn send(
    client: &Client,
    method: &str,
    path: &str,
    content_type: &str,
    body: &str,
) -> Result<()> {
    loop {
        let (code, mut reply) = client.stream(
            method,
            path,
            &[("Content-Type", content_type)],
            body.as_bytes(),
        )?;
        if code == 429 {
            sleep(POLL_PERIOD);
            continue;
        }
        ensure!(
            code < 300,
            "{method} {path}: {}",
            io::read_to_string(reply)?
        );
        return Ok(io::copy(&mut reply, &mut io::sink()).map(drop)?);
    }
}

impl Rig {
    pub fn new(plane: ControlPlane, workload: Workload) -> Result<Self> {
        Self::in_sandbox(Sandbox::on(plane), workload)
    }

    pub fn in_sandbox(sandbox: Sandbox, workload: Workload) -> Result<Self> {
        let mut accounts = sandbox.plane().audit().by("controller-manager");
        let rig = Self {
            operator: None,
            audit: sandbox.audit(),
            account: sandbox.account().clone(),
            sandbox,
            workload,
        };
        in_parallel(workload.namespaces, |index| {
            rig.add_namespace(&workload::tenant(index), true)
        })?;
        // The controller manager gives each a ServiceAccount, which is no part of the roll-out.
        let (mut made, start) = (0, Instant::now());
        while made < workload.namespaces {
            ensure!(
                start.elapsed() < TIME_LIMIT,
                "the namespaces got no ServiceAccounts"
            );
            sleep(POLL_PERIOD);
            made += accounts
                .advance("/serviceaccounts")
                .iter()
                .filter(|entry| entry.code == 201)
                .count();
        }
        Ok(rig)
    }

    /// Puts the server this far from the operator and the commands, there and back.
    pub fn move_away(&mut self, round_trip: Duration) {
        let relay = Relay::distant(&self.account, round_trip);
        self.account = self.account.through(&relay, "$ID-system");
    }

    pub fn create(&self, collection: &str, object: &Value) -> Result<()> {
        send(
            &self.sandbox,
            "POST",
            collection,
            "application/json",
            &object.to_string(),
        )
    }

    pub fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        send(
            &self.sandbox,
            "PATCH",
            path,
            "application/merge-patch+json",
            &patch.to_string(),
        )
    }

    pub fn add_namespace(&self, name: &str, is_selected: bool) -> Result<()> {
        self.create(
            "/api/v1/namespaces",
            &workload::namespace(name, is_selected),
        )
    }

    pub fn apply_bare(&self, apply: &Apply) -> Result<()> {
        send(
            self.sandbox.account(),
            "PATCH",
            &apply.path,
            "application/apply-patch+yaml",
            &apply.body,
        )
    }

    /// With the flags that the chart sets, and no grace period to wait out.
    pub fn start_nsconfig(&mut self, binary: &Path) -> Result<()> {
        self.start(
            Operator::new(&self.account)
                .program(binary)
                .arg("--leader-elect")
                .flag("--deletion-grace", "0s"),
        )
    }

    /// A program that takes the incumbent's flags.
    pub fn start_peer(&mut self, binary: &Path) -> Result<()> {
        self.start(Operator::new(&self.account).program(binary).without("run"))
    }

    fn start(&mut self, operator: Operator) -> Result<()> {
        self.operator = Some(operator.start());
        self.until_quiet().map(drop)
    }

    /// Returns the new process's requests.
    pub fn restart(&mut self) -> Result<Vec<AuditEntry>> {
        let operator = self.operator.as_mut().context("no operator")?;
        operator.stop();
        self.audit.advance("");
        operator.restart();
        self.until_quiet()
    }

    pub fn operator_id(&self) -> u32 {
        self.operator.as_ref().expect("a started operator").pid()
    }

    pub fn connections(&self) -> Result<f64> {
        let (_, port) = self.sandbox.server().rsplit_once(':').context("a port")?;
        Ok(connections(self.operator_id(), port.parse()?)? as f64)
    }

    pub fn plane_cpu(&self) -> Result<f64> {
        self.sandbox
            .plane()
            .process_ids()
            .into_iter()
            .map(cpu_seconds)
            .sum()
    }

    /// The measured account's requests since the last call.
    pub fn requests(&mut self) -> Result<Vec<AuditEntry>> {
        if let Some(operator) = &mut self.operator {
            ensure!(
                operator.is_running(),
                "the operator ended:\n{}",
                operator.logs()
            );
        }
        Ok(self.audit.advance(""))
    }

    /// Waits until the operator neither asks nor computes, and returns its requests.
    pub fn until_quiet(&mut self) -> Result<Vec<AuditEntry>> {
        let (mut all, start) = (self.requests()?, Instant::now());
        while start.elapsed() < LONGEST_WAIT_FOR_QUIET {
            let cpu = cpu_seconds(self.operator_id())?;
            sleep(QUIET_PERIOD);
            let requests = self.requests()?;
            let is_silent = requests.iter().all(|entry| entry.resource == "leases");
            all.extend(requests);
            if is_silent && cpu_seconds(self.operator_id())? - cpu < 0.05 {
                return Ok(all);
            }
        }
        eprintln!("The operator was still busy after {LONGEST_WAIT_FOR_QUIET:?}");
        Ok(all)
    }

    /// Waits until this many objects have been written, in the namespaces whose names begin so.
    pub fn until_written(&mut self, start: SystemTime, count: usize, prefix: &str) -> Result<Span> {
        follow(start, count, prefix, || self.requests())
    }

    pub fn create_configs(&self, configs: &[Value]) -> Result<()> {
        let collection = self.sandbox.path(NAMESPACE_CONFIG, "")?;
        configs
            .iter()
            .try_for_each(|config| self.create(&collection, config))
    }

    pub fn roll_out(&mut self) -> Result<Figures> {
        self.roll_out_with(&self.workload.manifests())
    }

    /// The configs must give the workload's objects.
    pub fn roll_out_with(&mut self, configs: &[Value]) -> Result<Figures> {
        let (plane_cpu, cpu) = (self.plane_cpu()?, cpu_seconds(self.operator_id())?);
        let start = SystemTime::now();
        self.create_configs(configs)?;
        let span = self.until_written(start, self.workload.objects(), "")?;
        let mut figures = self.roll_out_figures(&span, plane_cpu)?;
        let requests = span.requests.len() + self.until_quiet()?.len();
        let cpu = cpu_seconds(self.operator_id())? - cpu;
        figures.extend([
            (
                "requests_per_object",
                requests as f64 / self.workload.objects() as f64,
            ),
            ("cpu_seconds", cpu),
            ("cpu_share", cpu / figures["plane_cpu_seconds"]),
            ("peak_mib", peak_mib(self.operator_id())?),
        ]);
        Ok(figures)
    }

    /// From which a watch may start.
    pub fn version_of(&self, collection: &str) -> Result<String> {
        let list =
            self.sandbox
                .request("GET", &format!("{collection}?limit=1"), "", &Value::Null)?;
        let version = list["metadata"]["resourceVersion"].as_str();
        Ok(version.context("a version")?.to_owned())
    }

    /// Opens a watch whose events are discarded, since the server has to serve an operator's too.
    pub fn watch_bare(&self, collection: &str) -> Result<()> {
        let version = self.version_of(collection)?;
        let path = format!("{collection}?watch=true&resourceVersion={version}");
        let (code, mut events) = self.sandbox.account().stream("GET", &path, &[], &[])?;
        ensure!(code == 200, "watch {collection}: {code}");
        thread::spawn(move || io::copy(&mut events, &mut io::sink()));
        Ok(())
    }

    pub fn roll_out_bare(&mut self) -> Result<Figures> {
        for (kind, plural, _) in TEMPLATES {
            self.watch_bare(&workload::collection(kind, plural, None))?;
        }
        let applies = self
            .workload
            .ready_made((0..self.workload.namespaces).map(workload::tenant));
        let (plane_cpu, start, mut audit) =
            (self.plane_cpu()?, SystemTime::now(), self.audit.clone());
        // The log is followed meanwhile, as it is for an operator.
        let count = applies.len();
        let follower = thread::spawn(move || follow(start, count, "", || Ok(audit.advance(""))));
        in_parallel(count, |index| self.apply_bare(&applies[index]))?;
        self.roll_out_figures(&follower.join().expect("the follower")?, plane_cpu)
    }

    fn roll_out_figures(&self, span: &Span, plane_cpu_before: f64) -> Result<Figures> {
        let plane_cpu = self.plane_cpu()? - plane_cpu_before;
        Ok([
            ("seconds", span.seconds),
            ("plane_cpu_seconds", plane_cpu),
            ("seconds_per_plane_cpu", span.seconds / plane_cpu),
        ]
        .into())
    }
}

fn follow(
    start: SystemTime,
    count: usize,
    prefix: &str,
    mut read: impl FnMut() -> Result<Vec<AuditEntry>>,
) -> Result<Span> {
    let (mut written, mut requests, mut end) = (HashSet::new(), Vec::new(), start);
    while written.len() < count {
        ensure!(
            start.elapsed()? < TIME_LIMIT,
            "only {} of {count} objects were written in {TIME_LIMIT:?}",
            written.len()
        );
        sleep(POLL_PERIOD);
        for entry in read()? {
            let counts = is_workload_write(&entry)
                && entry.code < 300
                && entry.namespace.starts_with(prefix);
            if counts
                && written.insert(format!(
                    "{}/{}/{}",
                    entry.resource, entry.namespace, entry.name
                ))
            {
                end = end.max(entry.time);
            }
            requests.push(entry);
        }
    }
    Ok(Span {
        requests,
        seconds: seconds_between(start, end),
    })
}
