use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use nsconfig_core::config::Config;
use nsconfig_object::ConfigId;
use nsconfig_preview::{Adoption, AdoptionRequest, IncumbentHold};

use crate::changes::{Block, fitted, listed};
use crate::input::Files;
use crate::installation::InspectionArgs;
use crate::output;
use crate::page::{Format, Page, Tone, count_objects, print_json};

const EXAMPLES: &str = "\
Examples:
  # Moving over from namespace-configuration-operator: look first, with Git's copies
  nsconfig adopt -f configs/
  nsconfig adopt --yes

  # Give a retained companion to the new namespace of the same name
  nsconfig adopt gitops --subject shop --yes

Exits with 1 where anything cannot be taken over or freed. It can be run again.";

/// List the existing objects that configs render but do not own, and with --yes take them over in place
///
/// From then on they are enforced, and deleted or retained, as if nsconfig had made them. Configs
/// are also freed from namespace-configuration-operator, which must be stopped.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Configs in the cluster, each as NAME or KIND/NAME [default: all, but for templates that state an adoptionPolicy]
    #[arg(value_name = "CONFIG")]
    configs: Vec<String>,

    /// Only the objects of this subject, as NAME or NAMESPACE/NAME. No config is freed then
    #[arg(long, value_name = "NAME")]
    subject: Option<String>,

    /// Git's copies of the configs, to be checked for what a later sync would run into
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Take the objects over. Without it, nothing is written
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
        let faults = faults_in_git(self.paths)?;
        let request = AdoptionRequest {
            configs: self.configs,
            subject: self.subject.map(Into::into),
            is_confirmed: self.yes,
        };
        let mut adoption =
            (self.inspection).inspect(|cluster| nsconfig_preview::adopt(cluster, &request))?;
        for (id, fault) in faults {
            match adoption
                .configs
                .iter_mut()
                .find(|config| config.config == id)
            {
                Some(config) => drop(config.notes.insert(fault)),
                None => adoption.warnings.push(format!("{id}: {fault}")),
            }
        }
        match self.output {
            Format::Text => text(&adoption, self.yes).print()?,
            Format::Json => print_json(&adoption)?,
        }
        output::warnings(&adoption.warnings);
        output::errors(&adoption.errors);
        Ok(u8::from(!adoption.errors.is_empty()).into())
    }
}

/// The incumbent's CRDs dropped unknown fields without a word, so the stored configs do not show them.
fn faults_in_git(paths: Vec<PathBuf>) -> Result<Vec<(ConfigId, String)>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let configs = Files { paths }.read_configs()?.configs.into_iter();
    let faults = configs.filter_map(|given| {
        let problem = Config::compile(given.id.kind(), &given.object)
            .err()?
            .problem;
        let fault = format!("its copy in {} will be refused: {problem}", given.origin);
        Some((given.id, fault))
    });
    Ok(faults.collect())
}

fn text(adoption: &Adoption, is_done: bool) -> Page {
    let mut page = Page::default();
    for config in &adoption.configs {
        let id = &config.config;
        let count = count_objects(adoption.adopted.iter().filter(|group| group.config == *id));
        let standing = match config.standing {
            IncumbentHold::Free => "",
            IncumbentHold::Held => "; held by namespace-configuration-operator",
            IncumbentHold::Freed => "; freed from namespace-configuration-operator",
        };
        let tense = if is_done { "adopted" } else { "to adopt" };
        page.line(Tone::Heading, format!("{id}: {count} {tense}{standing}"));
        for note in &config.notes {
            page.line(Tone::Caution, format!("    note: {note}"));
        }
    }
    page.section(listed(
        &adoption.adopted,
        Some(if is_done { "adopted" } else { "adopt" }),
    ));
    for (heading, groups) in [
        ("The operator will then:", &adoption.afterwards),
        (
            "Once .metadata is no longer excluded, it will:",
            &adoption.once_enforced,
        ),
    ] {
        if !groups.is_empty() {
            page.gap();
            page.line(Tone::Heading, heading);
            page.section(listed(groups, None));
        }
    }
    let failures = Vec::from_iter(adoption.failures.iter().map(Block::of_failure));
    page.section(fitted(&failures, usize::MAX));
    let is_held = (adoption.configs.iter()).any(|config| config.standing == IncumbentHold::Held);
    if adoption.configs.is_empty() {
        page.line(Tone::Plain, "There is no config.");
    } else if !is_done && (is_held || !adoption.adopted.is_empty()) {
        page.gap();
        page.line(Tone::Plain, "Nothing was written. Add --yes to go ahead.");
    }
    page
}
