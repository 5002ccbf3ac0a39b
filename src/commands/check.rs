use std::process::ExitCode;

use anyhow::Result;

use crate::faults::{FaultFormat, Faults};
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

Exits with 1 where a config cannot work, or fails or conflicts for a subject in the files.";

/// Find the faults in configs, with no cluster
///
/// It reports all that the operator would call InvalidSpec. Where the files hold subjects, it also
/// reports every failed render and every conflict.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    files: Files,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: FaultFormat,

    #[command(flatten)]
    installation: InstallationArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut faults = Faults::new(self.output);
        let mut input = faults.annotate_unreadable(self.files.read_configs())?;
        let checked = counted(input.configs.len(), "config");
        input
            .configs
            .retain(|config| faults.compile(config).is_some());
        let given = input.take_given();
        for finding in self
            .installation
            .inspect(None, |files| nsconfig_preview::render(files, given))?
        {
            faults.take_in(&input.configs, &finding);
        }
        output::tell(format_args!(
            "{checked} checked, {}",
            counted(faults.count(), "fault")
        ));
        Ok(u8::from(faults.count() > 0).into())
    }
}
