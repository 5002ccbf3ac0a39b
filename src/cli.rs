//! The commands, and how the program calls itself.

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands;

const EXAMPLES: &str = "\
Examples:
  # Check a config, and see what it gives each namespace, with no cluster
  nsconfig check -f config.yaml
  nsconfig render -f config.yaml -f namespaces.yaml

  # See what an edit would do to a cluster, and why a namespace has what it has
  nsconfig diff -f config.yaml
  nsconfig explain shop

  # See how every config stands
  nsconfig status

  # Install the CRDs
  nsconfig crds | kubectl apply --server-side -f -

Linked or copied into PATH as kubectl-nsconfig, this program also works as `kubectl nsconfig`.";

#[derive(Parser)]
#[command(name = "nsconfig", version, about, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<commands::run::Args>),
    Check(commands::check::Args),
    Test(commands::test::Args),
    Render(commands::render::Args),
    Diff(commands::diff::Args),
    Status(commands::status::Args),
    Explain(commands::explain::Args),
    Approve(commands::approve::Args),
    Retry(commands::retry::Args),
    History(commands::history::Args),
    Adopt(commands::adopt::Args),
    Purge(commands::purge::Args),
    Rbac(commands::rbac::Args),
    Crds(commands::crds::Args),
    Completions(commands::completions::Args),
}

impl Cli {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Run(args) => args.run(),
            Command::Check(args) => args.run(),
            Command::Test(args) => args.run(),
            Command::Status(args) => args.run(),
            Command::Approve(args) => args.run(),
            Command::Retry(args) => args.run(),
            Command::History(args) => args.run(),
            Command::Render(args) => args.run(),
            Command::Diff(args) => args.run(),
            Command::Explain(args) => args.run(),
            Command::Adopt(args) => args.run(),
            Command::Purge(args) => args.run(),
            Command::Rbac(args) => args.run(),
            Command::Crds(args) => args.run(),
            Command::Completions(args) => args.run(),
        }
    }
}

pub fn parse() -> Cli {
    let program = std::env::args_os().next().unwrap_or_default();
    let mut command = Cli::command();
    if Path::new(&program)
        .file_stem()
        .is_some_and(|stem| stem == "kubectl-nsconfig")
    {
        command = command.bin_name("kubectl nsconfig");
    }
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}
