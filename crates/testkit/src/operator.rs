//! An operator process under test.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use ureq::Agent;

use crate::process::tail;
use crate::{Client, ProcessGroup, eventually, free_port, nsconfig_binary, run};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Term,
    Kill,
    Stop,
    Cont,
}

/// Set it up with the methods that take `self`, ending in `start`. It is killed on drop, and its
/// log is printed where the test failed.
#[must_use = "the operator is killed when this is dropped"]
pub struct Operator {
    client: Client,
    program: PathBuf,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    metrics_port: u16,
    probe_port: u16,
    child: Option<Child>,
    group: ProcessGroup,
}

impl Operator {
    /// `nsconfig run` as `client`'s user, with metrics and probes on loopback.
    pub fn new(client: &Client) -> Self {
        let (metrics_port, probe_port) = (free_port(), free_port());
        let operator = Self {
            client: client.clone(),
            program: nsconfig_binary(),
            arguments: vec!["run".to_owned()],
            environment: Vec::new(),
            metrics_port,
            probe_port,
            child: None,
            group: ProcessGroup::default(),
        };
        let address = |port: u16| format!("127.0.0.1:{port}");
        operator
            .flag("--metrics-bind-address", &address(metrics_port))
            .flag("--health-probe-bind-address", &address(probe_port))
    }

    /// Runs another build of nsconfig.
    pub fn program(mut self, program: &Path) -> Self {
        self.program = program.to_owned();
        self
    }

    pub fn arg(mut self, argument: &str) -> Self {
        self.arguments.push(argument.to_owned());
        self
    }

    /// Sets a flag that has a value, in place of any earlier value.
    pub fn flag(self, name: &str, value: &str) -> Self {
        self.without(name).arg(&format!("{name}={value}"))
    }

    pub fn without(mut self, flag: &str) -> Self {
        let is_kept = |argument: &String| argument.split('=').next() != Some(flag);
        self.arguments.retain(is_kept);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        let variable = (name.to_owned(), self.client.expand(value));
        self.environment.push(variable);
        self
    }

    /// Starts the process and waits until it is ready.
    #[track_caller]
    pub fn start(mut self) -> Self {
        self.restart();
        self
    }

    /// Starts the process without waiting, after killing any that still runs.
    pub fn spawn(&mut self) {
        self.kill();
        let arguments: Vec<&str> = self.arguments.iter().map(String::as_str).collect();
        let mut command = self.client.command(&self.program, &arguments);
        command.envs(self.environment.iter().cloned());
        self.child = Some(self.group.spawn(&mut command, &self.log()));
    }

    /// As `spawn`, and waits until it is ready.
    #[track_caller]
    pub fn restart(&mut self) {
        self.spawn();
        eventually("the operator to be ready", || {
            assert!(self.is_running(), "the operator ended");
            self.probe("/readyz") == Some(200)
        });
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::Term);
        self.wait()
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().ok();
            child.wait().ok();
        }
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "the operator ended");
        let name = format!("{signal:?}").to_uppercase();
        let kill = format!("kill -s {name} {}", self.pid());
        run(Command::new("sh").args(["-c", &kill]), "").ok();
    }

    /// Waits until the process ends by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let child = self.child.as_mut().expect("a started operator");
        eventually("the operator to end", || child.try_wait().ok().flatten())
    }

    pub fn is_running(&mut self) -> bool {
        let child = self.child.as_mut();
        child.is_some_and(|child| matches!(child.try_wait(), Ok(None)))
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("a started operator").id()
    }

    /// Everything that it has printed, across restarts.
    pub fn logs(&self) -> String {
        std::fs::read_to_string(self.log()).unwrap_or_default()
    }

    pub fn metrics_port(&self) -> u16 {
        self.metrics_port
    }

    pub fn probe_port(&self) -> u16 {
        self.probe_port
    }

    /// The HTTP status of `/healthz` or `/readyz`, where it answers.
    pub fn probe(&self, path: &str) -> Option<u16> {
        get(self.probe_port, path).ok().map(|(code, _)| code)
    }

    #[track_caller]
    pub fn metrics(&self) -> String {
        let (code, text) = get(self.metrics_port, "/metrics").expect("fetch the metrics");
        assert_eq!(code, 200, "{text}");
        text
    }

    /// The sum of the series of this name that have all of these labels, where there are any.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let (found, pairs) = series.split_once('{').unwrap_or((series, ""));
            let has = |(key, value): &(&str, &str)| {
                let wanted = format!("{key}=\"{}\"", self.client.expand(value));
                pairs.split([',', '}']).any(|pair| pair == wanted)
            };
            let is_wanted = found == name && labels.iter().all(has);
            value.parse::<f64>().ok().filter(|_| is_wanted)
        };
        let metrics = self.metrics();
        metrics.lines().filter_map(value).reduce(|a, b| a + b)
    }

    fn log(&self) -> PathBuf {
        self.group.folder().join("operator.log")
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- the operator's log ---\n{}", tail(&self.log(), 100));
        }
    }
}

fn get(port: u16, path: &str) -> Result<(u16, String), ureq::Error> {
    let agent = Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(Duration::from_secs(10)))
        .build()
        .new_agent();
    let mut response = agent.get(format!("http://127.0.0.1:{port}{path}")).call()?;
    let text = response.body_mut().read_to_string()?;
    Ok((response.status().as_u16(), text))
}
