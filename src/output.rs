//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use clap::builder::styling::{AnsiColor, Style};
use serde_json::Value;

const FLUSH_BYTES: usize = 64 << 10;

/// Writes to standard output. Where the reader has gone, as `head` does, the program ends quietly.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout
        .write_all(text.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        result => result.context("cannot write to standard output"),
    }
}

/// Whether standard error takes colours: a terminal does, unless NO_COLOR is set.
pub fn stderr_has_colour() -> bool {
    AutoStream::choice(&std::io::stderr()) != ColorChoice::Never
}

/// Writes one line to standard error.
pub fn tell(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = anstream::stderr().write_all(format!("{text}\n").as_bytes());
}

pub fn error(message: impl Display) {
    tell(as_error(message));
}

/// The line that [`error`] writes.
pub fn as_error(message: impl Display) -> String {
    labelled("error", AnsiColor::BrightRed, message)
}

pub fn note(message: impl Display) {
    tell(format_args!("note: {}", printable(message)));
}

pub fn warning(message: impl Display) {
    tell(labelled("warning", AnsiColor::Yellow, message));
}

/// A tenant's text cannot start a line or steer a terminal.
pub fn printable(text: impl Display) -> String {
    let mut line = String::new();
    for c in text.to_string().chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

pub fn warnings(messages: impl IntoIterator<Item = impl Display>) {
    messages.into_iter().map(printable).for_each(warning);
}

pub fn errors(messages: impl IntoIterator<Item = impl Display>) {
    messages.into_iter().map(printable).for_each(error);
}

fn labelled(label: &str, colour: AnsiColor, message: impl Display) -> String {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    format!("{style}{label}{style:#}: {message}")
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// One document for each object
    Yaml,
    /// One v1 List
    Json,
}

/// Prints objects as they come.
pub struct ObjectPrinter {
    format: Format,
    pending: String,
    is_first: bool,
}

impl ObjectPrinter {
    pub fn new(format: Format) -> Self {
        let pending = match format {
            Format::Yaml => String::new(),
            Format::Json => r#"{"apiVersion":"v1","kind":"List","items":["#.to_owned(),
        };
        Self {
            format,
            pending,
            is_first: true,
        }
    }

    pub fn print(&mut self, object: &Value) -> Result<()> {
        self.pending.push_str(match (self.format, self.is_first) {
            (Format::Yaml, true) => "",
            (Format::Yaml, false) => "---\n",
            (Format::Json, true) => "\n",
            (Format::Json, false) => ",\n",
        });
        match self.format {
            Format::Yaml => nsconfig_yaml::write_document(&mut self.pending, object),
            Format::Json => self.pending.push_str(&serde_json::to_string(object)?),
        }

        self.is_first = false;
        if self.pending.len() >= FLUSH_BYTES {
            print(&self.pending)?;
            self.pending.clear();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        if self.format == Format::Json {
            self.pending.push_str("\n]}\n");
        }
        print(self.pending)
    }
}
