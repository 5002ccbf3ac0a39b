use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use nsconfig_operator::inspect::{self, Deed, Diff};
use nsconfig_plan::ConfigId;
use serde_json::{Value, json};

use crate::input::Files;
use crate::installation::InspectionArgs;
use crate::output;
use crate::page::{Page, Tone, count_objects, print_json, printable, some_of};

const EXAMPLES: &str = "\
Examples:
  # What would this edit do to the fleet?
  nsconfig diff -f quotas.yaml

  # A comment for a pull request
  helm template ./platform | nsconfig diff -f - -o markdown

  # What goes if this config is deleted, or renamed?
  nsconfig diff --delete quotas
  nsconfig diff --delete quotas -f team-quotas.yaml

Exits with 0 where nothing would change, 1 where something would, and 2 on an error,
which includes a template that fails and an object that the server rejects.";

const DIFFERS: u8 = 1;
const FAILED: u8 = 2;

/// Show what applying configs would create, change, delete and let go in the cluster
///
/// Nothing is written. A sample of each sort of change is validated by a server-side dry run.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1.., required_unless_present = "delete")]
    paths: Vec<PathBuf>,

    /// Show the deletion of these configs, each as NAME or KIND/NAME
    #[arg(long, value_name = "CONFIG", num_args = 1..)]
    delete: Vec<String>,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    inspection: InspectionArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For a terminal
    Text,
    /// Everything, with no list cut short
    Json,
    /// For a pull request
    Markdown,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let code = self.compare().unwrap_or_else(|error| {
            output::error(format_args!("{error:#}"));
            FAILED
        });
        Ok(code.into())
    }

    fn compare(self) -> Result<u8> {
        let given = given_configs(self.paths)?;
        let diff =
            (self.inspection).inspect(|cluster| inspect::diff(cluster, given, &self.delete))?;
        let counts = counts(&diff);
        match self.output {
            Format::Text => text(&diff, &counts).print()?,
            Format::Markdown => output::print(markdown(&diff, &counts))?,
            Format::Json => {
                let mut report = json!(diff);
                report["summary"] = counts.iter().copied().collect();
                print_json(&report)?;
            }
        }
        diff.warnings
            .iter()
            .map(printable)
            .for_each(output::warning);
        diff.errors.iter().map(printable).for_each(output::error);
        let has_moved = (diff.configs.iter()).any(|c| !c.gained.is_empty() || !c.lost.is_empty());
        Ok(
            if !diff.errors.is_empty() || diff.failures.iter().any(|group| group.is_error) {
                FAILED
            } else if has_moved || counts.iter().any(|(_, count)| *count > 0) {
                DIFFERS
            } else {
                0
            },
        )
    }
}

fn given_configs(paths: Vec<PathBuf>) -> Result<Vec<(ConfigId, Value)>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let input = Files { paths }.read()?;
    let invalid = input
        .configs
        .iter()
        .filter(|config| super::compile(config).is_none());
    ensure!(invalid.count() == 0, "nothing was compared");
    if let others @ 1.. = input.objects.len() {
        output::tell(format_args!(
            "note: only configs are compared; other objects in the files: {others}"
        ));
    }
    let configs = input.configs.into_iter();
    Ok(configs
        .map(|c| (ConfigId::new(c.kind, &c.name), c.object))
        .collect())
}

type Counts = [(&'static str, usize); 8];

fn counts(diff: &Diff) -> Counts {
    let of = |deed: Deed| count_objects(diff.changes.iter().filter(|group| group.action == deed));
    let failures = |is_error: bool| {
        let groups = diff.failures.iter().filter(|g| g.is_error == is_error);
        groups.map(|group| group.objects.len()).sum()
    };
    [
        ("deleted", of(Deed::Delete)),
        ("recreated", of(Deed::Recreate)),
        ("retained", of(Deed::Retain)),
        ("withdrawn", of(Deed::Withdraw)),
        ("changed", of(Deed::Change)),
        ("created", of(Deed::Create)),
        ("refused", failures(false)),
        ("failed", failures(true)),
    ]
}

fn is_destructive(word: &str) -> bool {
    matches!(word, "deleted" | "recreated")
}

fn selections(diff: &Diff, page: &mut Page) {
    for config in &diff.configs {
        let (state, selected) = (config.state, config.selected);
        let subjects = config
            .config
            .kind()
            .subject_type()
            .unwrap_or_default()
            .1
            .to_lowercase();
        let (gained, lost) = (config.gained.len(), config.lost.len());
        let line = format!(
            "{} ({state}): {subjects}s: {selected} selected, {gained} gained, {lost} lost",
            config.config
        );
        page.line(Tone::Heading, line);
        for (tone, word, names) in [
            (Tone::Removed, "-   lost", &config.lost),
            (Tone::Added, "+   gained", &config.gained),
        ] {
            if !names.is_empty() {
                page.line(tone, format!("{word} {}", some_of(names.iter())));
            }
        }
    }
}

fn details(diff: &Diff, page: &mut Page) {
    page.changes(&diff.changes, None);
    page.failures(&diff.failures);
}

fn text(diff: &Diff, counts: &Counts) -> Page {
    let mut page = Page::default();
    selections(diff, &mut page);
    page.gap();
    let mut summary = counts.iter().filter(|(_, count)| *count > 0).peekable();
    page.line(
        Tone::Heading,
        if summary.peek().is_some() {
            "Objects:"
        } else {
            "No object would change."
        },
    );
    for (word, count) in summary {
        if is_destructive(word) {
            page.line(Tone::Danger, format!("{count:>7} {}", word.to_uppercase()));
        } else {
            page.line(Tone::Plain, format!("{count:>7} {word}"));
        }
    }
    details(diff, &mut page);
    page
}

fn markdown(diff: &Diff, counts: &Counts) -> String {
    let row = |cell: &dyn Fn(&str, usize) -> String| {
        let cells = counts.iter().map(|(word, count)| cell(word, *count));
        format!("| {} |\n", Vec::from_iter(cells).join(" | "))
    };
    let mut text = "### nsconfig diff\n\n".to_owned();
    text += &row(&|word, _| word.to_owned());
    text += &row(&|_, _| "--:".to_owned());
    text += &row(&|word, count| match count {
        1.. if is_destructive(word) => format!("⚠️ **{count}**"),
        _ => count.to_string(),
    });
    let (mut summary, mut changes) = (Page::default(), Page::default());
    selections(diff, &mut summary);
    for (word, messages) in [("error", &diff.errors), ("warning", &diff.warnings)] {
        for message in messages {
            summary.line(Tone::Plain, format!("! {word}: {message}"));
        }
    }
    details(diff, &mut changes);
    for page in [summary, changes].iter().filter(|page| !page.is_empty()) {
        text += &format!("\n{}", page.markdown());
    }
    text
}
