use std::process::ExitCode;

use anyhow::Result;
use nsconfig_preview::{Fate, Purge, PurgeRequest};

use crate::installation::InspectionArgs;
use crate::output;
use crate::page::{Format, Page, Tone, kind_of, name_of, print_json};

const EXAMPLES: &str = "\
Examples:
  # See what was kept for a team that has left, then delete it
  nsconfig purge teams --subject shop
  nsconfig purge teams --subject shop --yes

Exits with 1 where --yes leaves anything behind. It can be run again.";

/// List what was retained for a subject, and with --yes delete it with your own rights
///
/// A namespace goes with all that is in it. What is still rendered, or held for another subject, stays.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The config, as NAME or KIND/NAME. It may have gone
    config: String,
    /// The subject, as NAME or NAMESPACE/NAME
    #[arg(long, value_name = "NAME")]
    subject: String,
    /// Delete the objects. Without it, nothing is written
    #[arg(short, long)]
    yes: bool,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    inspection: InspectionArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let request = PurgeRequest {
            config: self.config,
            subject: self.subject,
            is_confirmed: self.yes,
        };
        let purge = self
            .inspection
            .inspect(|cluster| nsconfig_preview::purge(cluster, &request))?;
        match self.output {
            Format::Text => text(&purge, &request).print()?,
            Format::Json => print_json(&purge)?,
        }
        output::warnings(&purge.warnings);
        let is_left = self.yes && purge.objects.iter().any(|it| it.fate != Fate::Deleted);
        Ok(u8::from(is_left).into())
    }
}

fn text(purge: &Purge, request: &PurgeRequest) -> Page {
    let mut page = Page::default();
    if purge.objects.is_empty() {
        let PurgeRequest {
            config, subject, ..
        } = request;
        page.line(
            Tone::Plain,
            match purge.warnings.is_empty() {
                true => format!("{config} has retained nothing for {subject}."),
                false => format!("Nothing was found that {config} has retained for {subject}."),
            },
        );
        return page;
    }
    let rows = purge.objects.iter().map(|it| {
        let (tone, fate) = match it.fate {
            Fate::ToDelete => (Tone::Danger, "to delete"),
            Fate::Deleted => (Tone::Removed, "deleted"),
            Fate::Kept => (Tone::Caution, "kept"),
            Fate::Failed => (Tone::Danger, "failed"),
        };
        (
            tone,
            [
                kind_of(&it.object),
                name_of(&it.object),
                fate.into(),
                it.detail.clone(),
            ],
        )
    });
    page.table(["KIND", "OBJECT", "FATE", "DETAIL"], rows.collect());
    if purge.objects.iter().any(|it| it.fate == Fate::ToDelete) {
        page.gap();
        page.line(
            Tone::Plain,
            "Nothing was deleted. Add --yes to go ahead. A namespace goes with all that is in it.",
        );
    }
    page
}
