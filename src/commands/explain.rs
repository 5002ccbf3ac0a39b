use std::process::ExitCode;

use anyhow::Result;
use nsconfig_preview::{Explanation, State};

use crate::installation::InspectionArgs;
use crate::output;
use crate::page::{Format, Page, Tone, name_of, print_json};

const EXAMPLES: &str = "\
Examples:
  # Why has this namespace no quota?
  nsconfig explain shop

  # Its retained objects
  nsconfig explain shop -o json | jq '.objects[] | select(.state == \"Retained\")'";

/// Show which configs select a namespace, why the others do not, and the state of each object
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The namespace to explain. It may have gone, and left objects behind
    #[arg(value_name = "NAMESPACE")]
    subject: String,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    inspection: InspectionArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let explanation = (self.inspection)
            .inspect(|cluster| nsconfig_preview::explain(cluster, &self.subject))?;
        match self.output {
            Format::Text => text(&explanation).print()?,
            Format::Json => print_json(&explanation)?,
        }
        output::warnings(&explanation.warnings);
        Ok(ExitCode::SUCCESS)
    }
}

fn text(explanation: &Explanation) -> Page {
    let (mut page, name) = (Page::default(), &explanation.namespace);
    if !explanation.exists {
        page.line(Tone::Caution, format!("Namespace {name} does not exist."));
        page.gap();
    }
    let mut decisions = Vec::from_iter(&explanation.configs);
    decisions.sort_by_key(|decision| decision.selected == Some(false));
    let mut rows = Vec::new();
    for decision in decisions {
        let (tone, answer) = match decision.selected {
            Some(true) => (Tone::Added, "yes"),
            Some(false) => (Tone::Plain, "no"),
            None => (Tone::Caution, "undecided"),
        };
        let config = match &decision.subject {
            Some(subject) => format!("{} for {subject}", decision.config.name()),
            None => decision.config.name().to_owned(),
        };
        let cells = [config.as_str(), answer, &decision.why];
        rows.push((tone, cells.map(str::to_owned)));
        let failures = decision.failures.iter();
        rows.extend(failures.map(|why| (Tone::Removed, ["", "", why].map(str::to_owned))));
    }
    if rows.is_empty() {
        page.line(Tone::Plain, "There is no NamespaceConfig.");
    } else {
        page.table(["CONFIG", "SELECTS IT", "WHY"], rows);
    }
    page.gap();
    let rows = Vec::from_iter(explanation.objects.iter().map(|object| {
        let tone = match object.state {
            State::Owned | State::Merged | State::Present | State::Done => Tone::Plain,
            State::Failed => Tone::Removed,
            _ => Tone::Caution,
        };
        let member = &object.object;
        let config = if member.subject == *name {
            object.config.name().to_owned()
        } else {
            format!("{} for {}", object.config.name(), member.subject)
        };
        let kind = member.kind.as_deref().unwrap_or_default().to_owned();
        let state = format!("{:?}", object.state);
        (
            tone,
            [kind, name_of(member), config, state, object.detail.clone()],
        )
    }));
    if rows.is_empty() {
        page.line(Tone::Plain, "No object is rendered for it or in it.");
    } else {
        page.table(["KIND", "OBJECT", "CONFIG", "STATE", "DETAIL"], rows);
    }
    page
}
