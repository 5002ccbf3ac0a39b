use std::collections::{BTreeSet, HashSet};
use std::process::ExitCode;

use anyhow::{Result, bail};
use nsconfig_preview::{Finding, Idleness, Occasion};

use crate::connection::ConnectionArgs;
use crate::faults::Faults;
use crate::input::Files;
use crate::installation::InstallationArgs;
use crate::output::{self, Format, ObjectPrinter};

const EXAMPLES: &str = "\
Examples:
  # Configs and made-up namespaces
  nsconfig render -f config.yaml -f namespaces.yaml

  # A folder of configs, for the namespaces of a cluster
  nsconfig render -f configs/ --from-cluster

  # The configs in a Helm chart, as JSON
  helm template ./chart | nsconfig render -f - -f namespaces.yaml -o json

  # What one tenant gets, and which configs pass it over
  nsconfig render -f configs/ -f tenants/ --subject shop

Exits with 1 where any config or subject failed or is in conflict, after printing the rest.";

/// Print the objects that the operator would make of some files, with no cluster
///
/// The files hold the configs, the subjects to select from, any objects that templates look up, and
/// CRDs that tell which custom kinds are namespaced. What one config makes, another may select or look up.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    files: Files,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    /// Print only what this subject gets: NAME, NAMESPACE/NAME, or either after KIND/
    #[arg(long, value_name = "NAME")]
    subject: Option<String>,

    /// Lay the files over a cluster, which gives the other subjects, lookups, kinds and configs
    #[arg(long)]
    from_cluster: bool,

    #[command(flatten)]
    installation: InstallationArgs,

    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut input = self.files.read_configs()?;
        let mut faults = Faults::default();
        input
            .configs
            .retain(|config| faults.compile(config).is_some());
        let given = input.take_given();

        let connection = self.from_cluster.then(|| self.connection.into());
        let occasion = self.subject.map_or(Occasion::Print, Occasion::Subject);
        let findings = self.installation.inspect(connection, |source| {
            nsconfig_preview::render(source, given, &occasion)
        })?;

        let mut printer = ObjectPrinter::new(self.output);
        let mut printed = HashSet::new();
        let mut unserved = Vec::new();
        for finding in findings {
            match finding {
                // An object that several subjects or configs render alike is printed once.
                Finding::Object(json) if !printed.contains(&json) => {
                    printer.print(&serde_json::from_str(&json)?)?;
                    printed.insert(json);
                }
                Finding::NotSelected {
                    config,
                    subject,
                    why,
                } => {
                    output::note(format_args!("{config} does not select {subject}: {why}"));
                }
                Finding::Idle(..) if occasion != Occasion::Print => {}
                Finding::Idle(_, Idleness::NoSubjects(kind)) => unserved.push(kind.to_string()),
                Finding::Idle(config, why) => {
                    output::note(format_args!("{config} renders nothing: {why}"))
                }
                finding => faults.take_in(&input, finding),
            }
        }
        faults.tell();

        if !unserved.is_empty() && !self.from_cluster {
            let kinds = Vec::from_iter(BTreeSet::from_iter(unserved.iter().map(String::as_str)))
                .join(" or ");
            let message = format!(
                "the files hold no {kinds} to render for: add some with -f, or take a cluster's with --from-cluster"
            );
            if unserved.len() == input.configs.len() && printed.is_empty() {
                bail!(message);
            }
            output::warning(message);
        }
        printer.finish()?;
        Ok(u8::from(faults.count() > 0).into())
    }
}
