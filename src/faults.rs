//! Telling what is wrong with the configs and the subjects in some files.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use nsconfig_core::config::Config;
use nsconfig_object::ObjectKey;
use nsconfig_preview::{Fault, Finding};
use nsconfig_renderer::Diagnostic;
use nsconfig_schema::Violation;

use crate::input::{FileName, GivenConfig, Input};
use crate::output::{self, printable};
use crate::page::some_of;
use crate::position::{line_in_file, line_of_object};

const NEWER: &str = "if your Kubernetes is newer and has it, pass --allow-unknown-fields";

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum FaultFormat {
    /// For a terminal
    #[default]
    Text,
    /// Also annotations for GitHub Actions, with file and line
    Github,
}

/// For the commands that validate objects.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct FaultArgs {
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: FaultFormat,

    /// Only warn of a field, kind or version that nsconfig's schemas of Kubernetes do not have
    #[arg(long)]
    allow_unknown_fields: bool,
}

/// Each cause is told once, with all whom it touches.
#[derive(Default)]
pub struct Faults {
    args: FaultArgs,
    causes: Vec<Cause>,
    /// Where each is in `causes`.
    positions: HashMap<String, usize>,
    warnings: BTreeSet<String>,
    count: usize,
}

struct Cause {
    /// For the first subject, in full.
    report: String,
    annotation: Annotation,
    others: Vec<String>,
}

struct Annotation {
    file: String,
    line: Option<usize>,
    message: String,
}

impl Faults {
    pub fn new(args: FaultArgs) -> Self {
        Self {
            args,
            ..Self::default()
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The config, or none once its fault has been shown.
    pub fn compile(&mut self, given: &GivenConfig) -> Option<Config> {
        let compiled = Config::compile(given.id.kind(), &given.object);
        if let Err(invalid) = &compiled {
            self.note_in_config(given, None, &invalid.diagnostic);
            self.tell();
        }
        compiled.ok()
    }

    /// Keeps the findings that are faults for [`Self::tell`], and shows each warning once.
    pub fn take_in(&mut self, input: &Input, finding: Finding) {
        match finding {
            Finding::Invalid {
                fault,
                may_be_newer: true,
            } if self.args.allow_unknown_fields => {
                self.warn(format!("{}: {}", fault.config, fault.diagnostic));
            }
            Finding::Invalid {
                mut fault,
                may_be_newer: true,
            } => {
                fault.diagnostic = fault.diagnostic.with_hint(NEWER);
                self.note_fault(input, &fault);
            }
            Finding::Fault(fault) | Finding::Invalid { fault, .. } => {
                self.note_fault(input, &fault)
            }
            Finding::InvalidSubject(key, violation)
                if violation.may_be_newer && self.args.allow_unknown_fields =>
            {
                self.warn(format!("{}: {violation}", key.kind));
            }
            Finding::InvalidSubject(key, violation) => {
                self.note_in_subject(input, &key, &violation)
            }
            Finding::Warning(warning) => self.warn(warning),
            Finding::Object(_) | Finding::NotSelected { .. } | Finding::Idle(..) => {}
        }
    }

    /// Shows the faults that have not been shown.
    pub fn tell(&mut self) {
        self.positions.clear();
        for cause in std::mem::take(&mut self.causes) {
            let Annotation {
                file,
                line,
                mut message,
            } = cause.annotation;
            output::tell(&cause.report);
            if !cause.others.is_empty() {
                let total = cause.others.len() + 1;
                let others = format!(
                    "{total} times in all, also for {}",
                    some_of(cause.others.iter())
                );
                output::note(&others);
                message = format!("{message} ({others})");
            }
            self.annotate(&file, line, &message);
        }
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.insert(warning.clone()) {
            output::warnings([warning]);
        }
    }

    fn note_fault(&mut self, input: &Input, fault: &Fault) {
        if let Some(config) = input
            .configs
            .iter()
            .find(|config| config.id == fault.config)
        {
            self.note_in_config(config, fault.subject.as_deref(), &fault.diagnostic);
        }
    }

    fn note_in_config(&mut self, config: &GivenConfig, subject: Option<&str>, error: &Diagnostic) {
        let cause = format!("{}: {}", config.id, error.cause());
        self.note(cause, subject.unwrap_or("all subjects together"), || {
            let for_subject = subject.map(|subject| format!(", for {subject}"));
            let annotation = Annotation {
                file: config.origin.clone(),
                line: line_in_file(config, error.field(), error.line()),
                message: format!("{}{}: {error}", config.id, for_subject.unwrap_or_default()),
            };
            (
                error.report(&config.label(), subject, output::stderr_has_colour()),
                annotation,
            )
        });
    }

    fn note_in_subject(&mut self, input: &Input, key: &ObjectKey, violation: &Violation) {
        self.note(
            format!("{}: {violation}", key.kind),
            &key.to_string(),
            || {
                let mut files = input.files.iter().rev();
                let place = files.find_map(|(name, text)| {
                    Some((name.clone(), line_of_object(text, key, &violation.path)?))
                });
                let (file, line) = place.unzip();
                let mut message = format!("{key}: {violation}");
                if violation.may_be_newer {
                    message = format!("{message} ({NEWER})");
                }
                let place = file
                    .iter()
                    .zip(line)
                    .map(|(file, line)| format!("{file}, line {line}: "));
                let report = output::as_error(printable(String::from_iter(place) + &message));
                let file = file.unwrap_or_default();
                (
                    report,
                    Annotation {
                        file,
                        line,
                        message,
                    },
                )
            },
        );
    }

    /// `describe` is called for the first subject of each cause.
    fn note(
        &mut self,
        cause: String,
        subject: &str,
        describe: impl FnOnce() -> (String, Annotation),
    ) {
        self.count += 1;
        let position = *self.positions.entry(cause).or_insert(self.causes.len());
        if let Some(known) = self.causes.get_mut(position) {
            return known.others.push(subject.to_owned());
        }
        let (report, annotation) = describe();
        self.causes.push(Cause {
            report,
            annotation,
            others: Vec::new(),
        });
    }

    /// For files that could not be read.
    pub fn annotate_unreadable<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            if let Some(FileName(file)) = error.downcast_ref() {
                let line = error
                    .downcast_ref::<nsconfig_yaml::Error>()
                    .map(|error| error.line);
                self.annotate(file, line, &format!("{error:#}"));
            }
        })
    }

    /// Under `-o github`, prints a workflow command, escaped so that no text can start another.
    pub fn annotate(&self, file: &str, line: Option<usize>, message: &str) {
        if self.args.output != FaultFormat::Github {
            return;
        }
        let escaped = |text: &str| {
            text.replace('%', "%25")
                .replace('\r', "%0D")
                .replace('\n', "%0A")
        };
        let file = escaped(file.trim_start_matches("./"))
            .replace(':', "%3A")
            .replace(',', "%2C");
        let command = format!(
            "::error file={file},line={}::{}\n",
            line.unwrap_or(1),
            escaped(message)
        );
        // The same fault is on standard error, and in the exit code.
        output::print(command).ok();
    }
}
