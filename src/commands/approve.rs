use std::process::ExitCode;

use anyhow::Result;
use nsconfig_preview::Approval;

use crate::installation::InspectionArgs;
use crate::page::{Format, Page, Tone, counted, print_json};

const EXAMPLES: &str = "\
Examples:
  # See what waits, and let it go ahead
  nsconfig status quotas
  nsconfig approve quotas

# An urgent fix, for every subject at once
  kubectl apply -f quotas.yaml && nsconfig approve quotas --all

Exits with 1 where nothing waits for approval.";

/// Approve the deletions, the wave or the halt that a config waits for, also if the config is gone
///
/// The approval is good for exactly what waits now. Held deletions come before a wave.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The config, as NAME or KIND/NAME
    config: String,
    /// Release all that the present revision still waits for: waves, soaks, halts, held deletions, and the grace period of what the edit deletes
    #[arg(long)]
    all: bool,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    inspection: InspectionArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let approve = if self.all {
            nsconfig_preview::approve_all
        } else {
            nsconfig_preview::approve
        };
        let approval = self
            .inspection
            .inspect(|cluster| approve(cluster, &self.config))?;
        match self.output {
            Format::Text => text(&approval).print()?,
            Format::Json => print_json(&approval)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn text(approval: &Approval) -> Page {
    let mut page = Page::default();
    match approval {
        Approval::Deletions(held) => {
            let deletions = counted(held.count, "deletion");
            page.line(
                Tone::Heading,
                format!("{}: approved {deletions}, held {}", held.config, held.why),
            );
            page.sample(&held.objects, held.count);
        }
        Approval::Halt { config, rollout } => {
            let (wave, revision) = (rollout.wave, &rollout.revision);
            page.line(Tone::Heading, format!("{config}: approved going on past the subjects that halt revision {revision} at wave {wave}"));
        }
        Approval::All { config } => {
            page.line(
                Tone::Heading,
                format!("{config}: approved all that its present revision waits for"),
            );
        }
        Approval::Wave { config, rollout } => {
            let progress = rollout
                .progress
                .get(rollout.wave.saturating_sub(1) as usize);
            let subjects = counted(progress.map_or(0, |wave| wave.subjects as usize), "subject");
            let (wave, waves, revision) = (rollout.wave, rollout.waves, &rollout.revision);
            page.line(Tone::Heading, format!("{config}: approved wave {wave} of {waves} of revision {revision}, for {subjects}"));
        }
    }
    page
}
