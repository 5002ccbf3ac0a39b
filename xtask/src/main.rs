//! `cargo xtask`: the project's development tasks.

mod api_reference;
mod bench;
mod bundle;
mod chaos;
mod demo;
mod deploy;
mod generate;
mod image;
mod package;
mod rendered;
mod shell;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

/// Development tasks. Each installs the programs that it needs into ~/.cache/nsconfig.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Shows the operator at work on a real, temporary API server
    Demo {
        /// Stay up afterwards, and print a KUBECONFIG to play with
        #[arg(long)]
        keep: bool,
    },
    /// Runs every test, the end-to-end ones included
    Test {
        /// The version of Kubernetes to test against, such as 1.30
        #[arg(long, value_name = "VERSION")]
        kubernetes: Option<String>,
        /// Passed to `cargo test`, such as a part of a test's name
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Runs random histories under faults, and compares the cluster with a model
    Chaos(chaos::Args),
    /// Measures speed, requests and memory beside a bare client
    Bench(Box<bench::Args>),
    /// Writes the files that follow from the API types, the chart and the health check
    Generate {
        /// Write nothing, and fail where a file is stale
        #[arg(long)]
        check: bool,
    },
    /// Builds the Dockerfile's image as an OCI archive, with no daemon
    Image {
        /// Use this binary, and not a new release build
        #[arg(long)]
        binary: Option<PathBuf>,
        /// The image's name
        #[arg(long, default_value = concat!("localhost/nsconfig:", env!("CARGO_PKG_VERSION")))]
        name: String,
        /// [default: target/nsconfig-image.tar]
        #[arg(long)]
        output: Option<PathBuf>,
    },
    /// Writes an OLM bundle and a catalogue that offers it, from the chart
    Bundle(bundle::Args),
    /// Installs the last commit from Git, and the crates from `cargo package`, and runs both
    Package,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo { keep } => demo::run(keep),
        Task::Test {
            kubernetes,
            arguments,
        } => {
            let mut test = shell::cargo(&["test", "--workspace", "--no-fail-fast"]);
            test.envs(kubernetes.map(|version| (nsconfig_testkit::KUBERNETES_VERSION, version)));
            shell::run(test.args(arguments))
        }
        Task::Chaos(arguments) => chaos::run(&arguments),
        Task::Bench(arguments) => bench::run(&arguments),
        Task::Generate { check } => generate::run(check),
        Task::Image {
            binary,
            name,
            output,
        } => image::run(binary, &name, output),
        Task::Bundle(arguments) => bundle::run(arguments),
        Task::Package => package::run(),
    }
}
