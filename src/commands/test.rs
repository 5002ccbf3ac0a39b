use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use nsconfig_object::ConfigId;
use nsconfig_preview::{Finding, Occasion};
use similar::{ChangeTag, TextDiff};

use crate::expectation::Expectation;
use crate::faults::{FaultArgs, Faults};
use crate::input::{Files, Input, read_documents};
use crate::installation::InstallationArgs;
use crate::output;
use crate::page::{Page, Tone, counted};
use crate::test_files::TestFiles;

const EXAMPLES: &str = "\
Examples:
  # Write tests/shop.given.yaml with a Namespace in it, then record what it gets
  nsconfig test -f configs/ tests/ --update

  # In CI, with annotations on a pull request
  nsconfig test -f configs/ tests/ -o github

Exits with 1 on a difference, a missing expectation, an object that breaks its schema, or no test.";

/// Compare what configs give with what is expected, with no cluster
///
/// Each NAME.given.yaml holds subjects, and any objects that exist already. NAME.expected.yaml holds
/// the objects that result, who is not selected and why, and each failure.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The configs, and CRDs or other objects for every test: a file, a folder, or - for standard input
    #[arg(
        short = 'f',
        long = "filename",
        value_name = "CONFIGS",
        required = true
    )]
    configs: Vec<PathBuf>,

    /// NAME.given.yaml files, or folders of them
    #[arg(value_name = "PATH", required = true)]
    tests: Vec<PathBuf>,

    /// Write each NAME.expected.yaml that is missing or differs
    #[arg(long)]
    update: bool,

    #[command(flatten)]
    faults: FaultArgs,

    #[command(flatten)]
    installation: InstallationArgs,
}

enum Verdict {
    Passed,
    Updated,
    Failed,
}

struct Runner<'a> {
    args: &'a Args,
    shared: Input,
    faults: Faults,
    /// The configs that have given something in a test.
    exercised: HashSet<ConfigId>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut faults = Faults::new(self.faults);
        let paths = self.configs.clone();
        let shared = faults.annotate_unreadable(Files { paths }.read_configs())?;
        for config in &shared.configs {
            faults.compile(config);
        }
        ensure!(faults.count() == 0, "no test was run");
        let tests = TestFiles::find(&self.tests)?;
        let runner = Runner {
            args: &self,
            shared,
            faults,
            exercised: HashSet::new(),
        };
        runner.run(&tests)
    }
}

impl Runner<'_> {
    fn run(mut self, tests: &BTreeSet<TestFiles>) -> Result<ExitCode> {
        let (mut failed, mut updated) = (0, 0);
        for test in tests {
            let verdict = self.one(test);
            match self.faults.annotate_unreadable(verdict) {
                Ok(Verdict::Passed) => {}
                Ok(Verdict::Updated) => updated += 1,
                Ok(Verdict::Failed) => failed += 1,
                Err(error) => {
                    output::errors([format!("{error:#}")]);
                    failed += 1;
                }
            }
        }
        self.faults.tell();
        let configs = self.shared.configs.iter();
        let idle = configs.filter(|config| !self.exercised.contains(&config.id));
        output::warnings(
            idle.map(|config| format!("{} renders nothing in any test", config.label())),
        );
        let updated = (updated > 0).then(|| format!(", {updated} updated"));
        output::tell(format_args!(
            "{}, {failed} failed{}",
            counted(tests.len(), "test"),
            updated.unwrap_or_default()
        ));
        Ok(u8::from(failed > 0).into())
    }

    fn one(&mut self, test: &TestFiles) -> Result<Verdict> {
        let faults_before = self.faults.count();
        let actual = self.outcome_of(test)?.into_yaml();
        if self.faults.count() > faults_before {
            output::errors([format!(
                "{} meets a fault that no test can expect",
                test.given.display()
            )]);
            return Ok(Verdict::Failed);
        }
        let expected = match test.expected.exists() {
            true => {
                read_documents(&test.expected, Expectation::read).map(|it| Some(it.into_yaml()))
            }
            false => Ok(None),
        };
        let name = test.expected.display().to_string();
        match expected {
            Ok(Some(expected)) if expected == actual => return Ok(Verdict::Passed),
            _ if self.args.update => {
                std::fs::write(&test.expected, actual)
                    .with_context(|| format!("cannot write {name}"))?;
                output::tell(format_args!("wrote {}", output::printable(name)));
                return Ok(Verdict::Updated);
            }
            Ok(Some(expected)) => self.show_difference(&name, &expected, &actual)?,
            Ok(None) => {
                let message = format!("{name} is missing; --update writes it");
                output::errors([&message]);
                self.faults
                    .annotate(&test.given.display().to_string(), None, &message);
            }
            Err(error) => return Err(error),
        }
        Ok(Verdict::Failed)
    }

    fn outcome_of(&mut self, test: &TestFiles) -> Result<Expectation> {
        let mut input = self.shared.clone().with_file(&test.given)?;
        // Those of `-f` are known to compile.
        let origin = test.given.display().to_string();
        input
            .configs
            .retain(|config| config.origin != origin || self.faults.compile(config).is_some());
        let given = input.take_given();
        let mut exercised = HashSet::<_>::from_iter(given.configs.iter().map(|(id, _)| id.clone()));
        let installation = self.args.installation.clone();
        let findings = installation.inspect(None, |files| {
            nsconfig_preview::render(files, given, &Occasion::Test)
        })?;
        let mut outcome = Expectation::default();
        for finding in findings {
            match outcome.take_in(finding)? {
                Some(Finding::Idle(config, _)) => _ = exercised.remove(&config),
                Some(other) => self.faults.take_in(&input, other),
                None => {}
            }
        }
        self.exercised.extend(exercised);
        Ok(outcome)
    }

    fn show_difference(&self, name: &str, expected: &str, actual: &str) -> Result<()> {
        let diff = TextDiff::from_lines(expected, actual);
        let mut page = Page::default();
        page.line(Tone::Heading, format!("--- {name}"));
        page.line(Tone::Heading, "+++ what the configs give");
        let mut unified = diff.unified_diff();
        let unified = unified.context_radius(5);
        for hunk in unified.iter_hunks() {
            page.line(Tone::Heading, hunk.header());
            for change in hunk.iter_changes() {
                let tone = match change.tag() {
                    ChangeTag::Equal => Tone::Plain,
                    ChangeTag::Delete => Tone::Removed,
                    ChangeTag::Insert => Tone::Added,
                };
                page.line(
                    tone,
                    format!("{}{}", change.tag(), change.value().trim_end_matches('\n')),
                );
            }
        }
        page.print()?;
        let same = expected.lines().zip(actual.lines());
        let line = 1 + same.take_while(|(old, new)| old == new).count();
        let message = format!("the configs give something else; --update accepts it\n{unified}");
        self.faults.annotate(name, Some(line), &message);
        Ok(())
    }
}
