use std::process::ExitCode;

use anyhow::Result;
use nsconfig_preview::{Finding, Occasion};

use crate::faults::{FaultArgs, Faults};
use crate::input::Files;
use crate::installation::InstallationArgs;
use crate::output;
use crate::page::counted;

const EXAMPLES: &str = "\
Examples:
  # Can these configs work?
  nsconfig check -f configs/

  # Also for these tenants, with annotations on a pull request
  nsconfig check -f configs/ -f tenants/ -o github

Exits with 1 where a config cannot work, or fails, conflicts or breaks a schema for a subject in the files.";

/// Find the faults in configs, with no cluster
///
/// It reports all that the operator would call InvalidSpec. Where the files hold subjects, it also
/// reports every failed render, every conflict, and each object or subject that breaks its schema.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    files: Files,

    #[command(flatten)]
    faults: FaultArgs,

    #[command(flatten)]
    installation: InstallationArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut faults = Faults::new(self.faults);
        let mut input = faults.annotate_unreadable(self.files.read_configs())?;
        let checked = counted(input.configs.len(), "config");
        input
            .configs
            .retain(|config| faults.compile(config).is_some());
        let given = input.take_given();
        for finding in self.installation.inspect(None, |files| {
            nsconfig_preview::render(files, given, &Occasion::Check)
        })? {
            match finding {
                Finding::Idle(config, why) => {
                    output::warnings([format!("{config} renders nothing: {why}")])
                }
                finding => faults.take_in(&input, finding),
            }
        }
        faults.tell();
        output::tell(format_args!(
            "{checked} checked, {}",
            counted(faults.count(), "fault")
        ));
        Ok(u8::from(faults.count() > 0).into())
    }
}
