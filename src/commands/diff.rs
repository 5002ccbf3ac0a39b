use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use nsconfig_preview::{Coverage, Deed, Diff, DiffRequest, Given, Validated};
use serde_json::json;

use crate::changes::{Block, fitted};
use crate::faults::Faults;
use crate::input::Files;
use crate::installation::InspectionArgs;
use crate::output;
use crate::page::{Page, Tone, count_objects, counted, print_json, some_of};

const EXAMPLES: &str = "\
Examples:
  # What would this edit do to the fleet?
  nsconfig diff -f quotas.yaml

  # A comment for a pull request
  helm template ./platform | nsconfig diff -f - -o markdown

  # A whole repository, with the configs and tenants that it no longer has
  nsconfig diff -f configs/ -f tenants/ --base ../main/configs/ ../main/tenants/

  # What goes if this config is deleted, or renamed?
  nsconfig diff --delete quotas
  nsconfig diff --delete quotas -f team-quotas.yaml

Exits with 0 where nothing would change, 1 where something would, and 2 on an error,
which includes a template that fails and an object that the server rejects.";

const DIFFERS: u8 = 1;
const FAILED: u8 = 2;
/// GitHub takes 65,536 characters, and a workflow may add a few of its own.
const COMMENT_BYTES: usize = 60_000;
const SUMMARY_LINES: usize = 60;
const SUMMARY_WIDTH: usize = 300;

/// Show what applying some files would create, change, delete and let go in the cluster
///
/// Namespaces, other subjects and the sources of lookups in the files are laid over the cluster.
/// Nothing is written, and every change is validated by a server-side dry run.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1.., required_unless_present = "delete")]
    paths: Vec<PathBuf>,

    /// The same files before the change. What they hold and -f does not counts as deleted
    #[arg(long, value_name = "PATH", num_args = 1.., requires = "paths")]
    base: Vec<PathBuf>,

    /// Show the deletion of these configs, each as NAME or KIND/NAME
    #[arg(long, value_name = "CONFIG", num_args = 1..)]
    delete: Vec<String>,

    /// Also show the deletion of every config that the files do not hold
    #[arg(long, requires = "paths")]
    prune: bool,

    /// Dry-run only this many changes of each shape, which can miss a rejection that few subjects cause
    #[arg(long, value_name = "COUNT", num_args = 0..=1, default_missing_value = "20")]
    sample: Option<NonZeroUsize>,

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
        let request = DiffRequest {
            given: given(self.paths)?,
            base: Files { paths: self.base }.read()?.take_given(),
            deleted: self.delete,
            prunes: self.prune,
            coverage: self
                .sample
                .map_or(Coverage::All, |size| Coverage::Sample(size.get())),
        };
        let diff = self
            .inspection
            .inspect(|cluster| nsconfig_preview::diff(cluster, request))?;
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
        output::warnings(&diff.warnings);
        output::errors(&diff.errors);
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

fn given(paths: Vec<PathBuf>) -> Result<Given> {
    let mut input = Files { paths }.read()?;
    let mut faults = Faults::default();
    input
        .configs
        .retain(|config| faults.compile(config).is_some());
    ensure!(faults.count() == 0, "nothing was compared");
    Ok(input.take_given())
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
    let mut configs = Vec::from_iter(&diff.configs);
    configs.sort_by_key(|config| {
        config.state == "unchanged" && config.gained.is_empty() && config.lost.is_empty()
    });
    for config in configs {
        let (state, selected) = (config.state, config.selected);
        let subjects = config.subject_kind.to_lowercase();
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
        for wave in &config.waves {
            let approval = if wave.approval {
                ", after approval"
            } else {
                ""
            };
            let (changes, subjects) = (
                counted(wave.changes, "change"),
                counted(wave.subjects.len(), "subject"),
            );
            let deletions = counted(wave.deletions, "deletion");
            let mut names = some_of(wave.subjects.iter());
            if !wave.holds.is_empty() {
                let holds = Vec::from_iter(wave.holds.iter().map(u32::to_string)).join(" or ");
                names += &format!(" (now on revision {holds})");
            }
            let colon = if names.is_empty() { "" } else { ": " };
            page.line(
                Tone::Plain,
                format!(
                    "    wave {}{approval}: {changes} ({deletions}) for {subjects}{colon}{names}",
                    wave.wave
                ),
            );
        }
    }
}

/// How much of it a server has judged.
fn validation(
    Validated {
        planned,
        tried,
        premature,
        sample,
    }: Validated,
) -> Option<String> {
    let mut text = format!(
        "Dry runs validated {tried} of {}",
        counted(planned, "change")
    );
    if let Some(size) = sample.filter(|_| tried + premature < planned) {
        text += &format!(": a sample of {size} of each shape");
    }
    if premature > 0 {
        text += &format!("; for {premature}, a namespace, a kind or a file has to come first");
    }
    (planned > 0).then(|| text + ".")
}

fn details(diff: &Diff, bytes: usize) -> Page {
    let changes = diff
        .changes
        .iter()
        .map(|group| Block::of_change(group, None));
    let failures = diff.failures.iter().map(Block::of_failure);
    fitted(&Vec::from_iter(failures.chain(changes)), bytes)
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
    if let Some(validation) = validation(diff.validation) {
        page.line(Tone::Plain, validation);
    }
    page.section(details(diff, usize::MAX));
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
    if let Some(validation) = validation(diff.validation) {
        text += &format!("\n{validation}\n");
    }
    let mut summary = Page::default();
    for (word, messages) in [("error", &diff.errors), ("warning", &diff.warnings)] {
        for message in messages {
            summary.line(Tone::Plain, format!("! {word}: {message}"));
        }
    }
    selections(diff, &mut summary);
    let summary = summary.shortened(SUMMARY_LINES, SUMMARY_WIDTH);
    let changes = details(diff, COMMENT_BYTES - text.len() - summary.size());
    for page in [summary, changes].iter().filter(|page| !page.is_empty()) {
        text += &format!("\n{}", page.markdown());
    }
    text
}
