use std::net::{SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::time::Duration;

use clap::ArgAction;
use nsconfig_core::Settings;
use nsconfig_operator::Options;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::connection::ConnectionArgs;
use crate::installation::InstallationArgs;

const EXAMPLES: &str = "\
Examples:
  # Look after every namespace of the current context's cluster
  nsconfig run --namespace nsconfig

  # Only two namespaces, with a standby, metrics and probes
  nsconfig run --watch-namespaces shop,infra --leader-elect \\
    --metrics-bind-address :8080 --health-probe-bind-address :8081";

/// Run the operator
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The operator's own namespace, for its records and its lease [default: the context's]
    #[arg(short, long, env = "POD_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,

    #[command(flatten)]
    installation: InstallationArgs,

    /// How long an object must be unwanted before it goes [default: 30s, and 10m for a deleted config with more than 10 subjects]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    deletion_grace: Option<Duration>,

    /// Work only while holding a Lease, so that a second replica can stand by
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = ArgAction::Set, value_name = "BOOL")]
    leader_elect: bool,

    /// The name of that Lease
    #[arg(long, value_name = "NAME", default_value = "nsconfig")]
    leader_election_id: String,

    /// Keep the chart's admission policies in place, as under OLM. They are those of its default values
    #[arg(long, conflicts_with_all = ["config_selector", "default_service_account"])]
    install_admission_policies: bool,

    /// Where to serve /metrics, as HOST:PORT or :PORT; 0 for nowhere
    #[arg(long, value_name = "ADDRESS", default_value = "0", value_parser = bind_address)]
    metrics_bind_address: BindAddress,

    /// Where to serve /healthz and /readyz, as HOST:PORT or :PORT; 0 for nowhere
    #[arg(long, value_name = "ADDRESS", default_value = "0", value_parser = bind_address)]
    health_probe_bind_address: BindAddress,

    /// The most objects to write at once. It takes 32, more where the API server is far away, and fewer while that answers 429
    #[arg(long, value_name = "COUNT", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..=1024))]
    concurrency: u16,

    /// Also read every object this often. Watches make that needless, so it is off by default
    #[arg(long, env = "SYNC_PERIOD_SECONDS", value_name = "SECONDS", default_value = "0", value_parser = seconds)]
    sync_period_seconds: Duration,

    /// The format of log lines
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,

    /// error, warn, info, or debug, which adds a line for every write
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,

    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Clone)]
struct BindAddress(Vec<SocketAddr>);

/// A bare port means both IP versions, or IPv4 where the host has no other.
fn bind_address(text: &str) -> std::io::Result<BindAddress> {
    let hosts: &[&str] = match text {
        "0" => &[],
        _ if text.starts_with(':') => &["[::]", "0.0.0.0"],
        _ => &[""],
    };
    let addresses = hosts
        .iter()
        .map(|host| format!("{host}{text}").to_socket_addrs());
    Ok(BindAddress(
        addresses
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .flatten()
            .collect(),
    ))
}

/// An empty variable counts as unset, as in the incumbent's manifests.
fn seconds(text: &str) -> Result<Duration, std::num::ParseIntError> {
    Ok(Duration::from_secs(if text.is_empty() {
        0
    } else {
        text.parse::<u32>()?.into()
    }))
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let lines = tracing_subscriber::fmt::layer()
            .with_target(false)
            .with_writer(std::io::stderr);
        let lines = match self.log_format {
            LogFormat::Text => lines.boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        // Libraries' lines may quote requests and replies.
        tracing_subscriber::registry()
            .with(lines)
            .with(Targets::new().with_target("nsconfig", self.log_level))
            .init();
        let settings = Settings {
            own_namespace: self
                .namespace
                .filter(|name| !name.is_empty())
                .map(Into::into),
            deletion_grace: self.deletion_grace,
            ..self.installation.into()
        };
        let options = Options {
            connection: self.connection.into(),
            settings,
            lease: self.leader_elect.then_some(self.leader_election_id),
            metrics_address: self.metrics_bind_address.0,
            probe_address: self.health_probe_bind_address.0,
            concurrency: self.concurrency.into(),
            sync_period: Some(self.sync_period_seconds).filter(|period| !period.is_zero()),
            installs_policies: self.install_admission_policies,
        };
        if let Err(error) = nsconfig_operator::run(&options) {
            tracing::error!("{error}");
            return Ok(ExitCode::FAILURE);
        }
        Ok(ExitCode::SUCCESS)
    }
}
