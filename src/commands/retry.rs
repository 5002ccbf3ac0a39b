use std::process::ExitCode;

use anyhow::Result;

use crate::installation::InspectionArgs;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  # Run the migration again wherever it failed
  nsconfig retry migrations

  # Only for one namespace
  nsconfig retry migrations --subject shop";

/// Make Jobs, and other objects that are made once, again where they failed or went unseen
///
/// One that is running or has succeeded is left alone.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The config, as NAME or KIND/NAME
    config: String,
    /// Only for this subject
    #[arg(long, value_name = "NAME")]
    subject: Option<String>,
    #[command(flatten)]
    inspection: InspectionArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let subject = self.subject.as_deref();
        let config = self
            .inspection
            .inspect(|cluster| nsconfig_preview::retry(cluster, &self.config, subject))?;
        let whom = subject.unwrap_or("every subject");
        output::print(format!(
            "{config}: what failed or went unseen will be made again, for {whom}\n"
        ))?;
        Ok(ExitCode::SUCCESS)
    }
}
