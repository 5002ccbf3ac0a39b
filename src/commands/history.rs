use std::process::ExitCode;

use anyhow::Result;
use nsconfig_preview::RevisionLog;

use crate::installation::InspectionArgs;
use crate::output;
use crate::page::{Format, Page, Tone, print_json};

const EXAMPLES: &str = "\
Examples:
  # When did each wave get which revision, and who approved it?
  nsconfig history quotas

  # What has changed since revision 4?
  nsconfig history quotas --revision 4 | diff - quotas.yaml";

/// Show a config's last ten revisions: their waves, their approvals and how they ended
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The config, as NAME or KIND/NAME
    config: String,
    /// Print the config as it was at this revision
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    inspection: InspectionArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        if let Some(number) = self.revision {
            let config = self
                .inspection
                .inspect(|cluster| nsconfig_preview::config_at(cluster, &self.config, number))?;
            match self.output {
                Format::Text => {
                    let mut text = String::new();
                    nsconfig_yaml::write_document(&mut text, &config);
                    output::print(text)?
                }
                Format::Json => print_json(&config)?,
            }
        } else {
            let revisions = self
                .inspection
                .inspect(|cluster| nsconfig_preview::history(cluster, &self.config))?;
            match self.output {
                Format::Text => text(&revisions).print()?,
                Format::Json => print_json(&revisions)?,
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn text(revisions: &[RevisionLog]) -> Page {
    let mut page = Page::default();
    for log in revisions {
        page.line(
            Tone::Heading,
            format!("revision {}: {}", log.revision, log.state),
        );
        page.line(Tone::Plain, format!("    {}  began", log.began));
        for step in &log.steps {
            page.line(Tone::Plain, format!("    {}  {}", step.time, step.what));
        }
    }
    page
}
