use std::process::ExitCode;

use anyhow::Result;
use nsconfig_preview::{Explanation, State};

use crate::installation::InspectionArgs;
use crate::output;
use crate::page::{Format, Page, Tone, kind_of, name_of, print_json, some_of};

const EXAMPLES: &str = "\
Examples:
  # Why has this namespace no quota?
  nsconfig explain shop

  # The same for a subject of another kind
  nsconfig explain team/shop
  nsconfig explain deployment/shop/web

  # A namespace's retained objects
  nsconfig explain shop -o json | jq '.objects[] | select(.state == \"Retained\")'";

/// Show which configs select a subject, why the others do not, and the state of each object
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A namespace's name, KIND/NAME or KIND/NAMESPACE/NAME. It may have gone, and left objects behind
    #[arg(value_name = "SUBJECT")]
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
    let (mut page, name) = (Page::default(), &explanation.subject);
    if !explanation.exists {
        page.line(
            Tone::Caution,
            format!("{} {name} does not exist.", explanation.kind),
        );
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
        for exception in &decision.exceptions {
            let paths = some_of(exception.paths.iter());
            let note = match (&exception.until, exception.expired) {
                (Some(end), true) => format!("valuesFor set {paths}, and expired at {end}"),
                _ if exception.waiting => format!("valuesFor will set {paths} with its wave"),
                (Some(end), false) => format!("valuesFor sets {paths} until {end}"),
                (None, _) => format!("valuesFor sets {paths}, with no end"),
            };
            rows.push((Tone::Caution, [String::new(), String::new(), note]));
        }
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
            State::Owned | State::Merged | State::Present | State::Done | State::Unknown => {
                Tone::Plain
            }
            State::Failed => Tone::Removed,
            _ => Tone::Caution,
        };
        let member = &object.object;
        let config = if member.subject == *name {
            object.config.name().to_owned()
        } else {
            format!("{} for {}", object.config.name(), member.subject)
        };
        let mut detail = object.detail.clone();
        for it in &object.overrides {
            detail += &format!(
                "; {} overrides {}",
                it.config.name(),
                some_of(it.paths.iter())
            );
        }
        let state = format!("{:?}", object.state);
        (
            tone,
            [kind_of(member), name_of(member), config, state, detail],
        )
    }));
    if rows.is_empty() {
        page.line(Tone::Plain, "No object is rendered for it or in it.");
    } else {
        page.table(["KIND", "OBJECT", "CONFIG", "STATE", "DETAIL"], rows);
    }
    page
}
