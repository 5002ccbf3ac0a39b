//! Telling what is wrong with the configs in some files.

use std::collections::HashSet;

use anyhow::Result;
use nsconfig_core::config::Config;
use nsconfig_object::ConfigId;
use nsconfig_preview::Finding;
use nsconfig_renderer::Diagnostic;

use crate::input::{FileName, GivenConfig};
use crate::output;
use crate::position::line_in_file;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum FaultFormat {
    /// For a terminal, on standard error
    #[default]
    Text,
    /// Also annotations for GitHub Actions, with file and line
    Github,
}

/// A fault is shown in full once, and then in one line for each further subject.
#[derive(Default)]
pub struct Faults {
    format: FaultFormat,
    shown: HashSet<(ConfigId, String)>,
    count: usize,
}

impl Faults {
    pub fn new(format: FaultFormat) -> Self {
        Self {
            format,
            ..Self::default()
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The config, or none once its fault has been shown.
    pub fn compile(&mut self, given: &GivenConfig) -> Option<Config> {
        let compiled = Config::compile(given.id.kind(), &given.object);
        compiled
            .inspect_err(|invalid| self.report(given, None, &invalid.diagnostic))
            .ok()
    }

    /// Tells the findings that are faults or warnings.
    pub fn take_in(&mut self, configs: &[GivenConfig], finding: &Finding) {
        let given = |id: &ConfigId| configs.iter().find(|config| config.id == *id);
        match finding {
            Finding::Fault {
                config,
                subject,
                diagnostic,
            } if let Some(config) = given(config) => {
                self.report(config, subject.as_deref(), diagnostic);
            }
            Finding::Warning(warning) => output::warning(warning),
            _ => {}
        }
    }

    fn report(&mut self, config: &GivenConfig, subject: Option<&str>, error: &Diagnostic) {
        self.count += 1;
        let label = config.label();
        let for_subject = subject
            .map(|subject| format!(", for {subject}"))
            .unwrap_or_default();
        if !self.shown.insert((config.id.clone(), error.to_string())) {
            return output::error(format_args!("{label}{for_subject}: {error}"));
        }
        output::tell(error.report(&label, subject, output::stderr_has_colour()));
        if self.format == FaultFormat::Github {
            let line = line_in_file(config, error.field(), error.line());
            annotate(
                &config.origin,
                line,
                &format!("{}{for_subject}: {error}", config.id),
            );
        }
    }

    /// For files that could not be read.
    pub fn annotate_unreadable<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            if let (FaultFormat::Github, Some(FileName(file))) = (self.format, error.downcast_ref())
            {
                let line = error
                    .downcast_ref::<nsconfig_yaml::Error>()
                    .map(|error| error.line);
                annotate(file, line, &format!("{error:#}"));
            }
        })
    }
}

/// A workflow command, escaped so that no text can start another.
fn annotate(file: &str, line: Option<usize>, message: &str) {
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
