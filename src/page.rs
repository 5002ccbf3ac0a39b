//! Reports for people: lines with a tone, written as coloured text or as a Markdown block.

use std::fmt::{Display, Write as _};

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use nsconfig_preview::{ChangeGroup, Member};

use crate::output::{self, printable};

const MAX_NAMES: usize = 5;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// For people
    Text,
    /// Everything, with no list cut short
    Json,
}

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Heading,
    Added,
    Removed,
    Danger,
    Caution,
}

#[derive(Clone, Default)]
pub struct Page(Vec<(Tone, String)>);

pub fn print_json(report: &impl serde::Serialize) -> Result<()> {
    output::print(serde_json::to_string_pretty(report)? + "\n")
}

/// The first few, and how many more there are.
pub fn some_of(items: impl ExactSizeIterator<Item = impl Display>) -> String {
    let more = items.len().saturating_sub(MAX_NAMES);
    let shown = Vec::from_iter(items.take(MAX_NAMES).map(|item| item.to_string())).join(", ");
    match more {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `1 config`, or `2 configs`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `namespace/name`, or the subject where no object is meant.
pub fn name_of(member: &Member) -> String {
    match (&member.namespace, &member.name) {
        (Some(namespace), Some(name)) => format!("{namespace}/{name}"),
        (None, Some(name)) => name.to_string(),
        (_, None) => member.subject.to_string(),
    }
}

pub fn kind_of(member: &Member) -> String {
    member.kind.as_deref().unwrap_or_default().to_owned()
}

pub fn count_objects<'a>(groups: impl IntoIterator<Item = &'a ChangeGroup>) -> usize {
    // One that changes in several waves counts once.
    let members = groups.into_iter().flat_map(|group| &group.objects);
    let objects = members.map(|it| (&it.kind, &it.namespace, &it.name));
    std::collections::HashSet::<_>::from_iter(objects).len()
}

impl Page {
    pub fn line(&mut self, tone: Tone, text: impl Display) {
        self.0.push((tone, printable(text)));
    }

    pub fn gap(&mut self) {
        if self.0.last().is_some_and(|(_, line)| !line.is_empty()) {
            self.line(Tone::Plain, "");
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Rows whose cells line up.
    pub fn table<const N: usize>(&mut self, header: [&str; N], rows: Vec<(Tone, [String; N])>) {
        let rows = [(Tone::Heading, header.map(str::to_owned))]
            .into_iter()
            .chain(rows);
        let rows = Vec::from_iter(rows.map(|(tone, cells)| (tone, cells.map(printable))));
        let widths: [usize; N] = std::array::from_fn(|column| {
            let widths = rows.iter().map(|(_, cells)| cells[column].chars().count());
            widths.max().unwrap_or_default()
        });
        for (tone, cells) in &rows {
            let cells = (cells.iter().zip(widths)).map(|(cell, width)| format!("{cell:width$}"));
            self.line(*tone, Vec::from_iter(cells).join("   ").trim_end());
        }
    }

    /// The first of `count` objects.
    pub fn sample(&mut self, objects: &[String], count: usize) {
        objects
            .iter()
            .for_each(|object| self.line(Tone::Plain, format!("    {object}")));
        if let more @ 1.. = count.saturating_sub(objects.len()) {
            self.line(Tone::Plain, format!("    and {more} more"));
        }
    }

    /// Adds it after a gap.
    pub fn section(&mut self, other: Self) {
        if !other.is_empty() {
            self.gap();
        }
        self.0.extend(other.0);
    }

    /// In bytes, with a gap after it.
    pub fn size(&self) -> usize {
        self.0.iter().map(|(_, line)| line.len() + 1).sum::<usize>() + 1
    }

    /// Its first lines, each cut to `width` bytes, and how many more there are.
    pub fn shortened(&self, lines: usize, width: usize) -> Self {
        let cut = |(tone, line): &(Tone, String)| match line.len() > width {
            true => (
                *tone,
                format!("{}...", &line[..line.floor_char_boundary(width)]),
            ),
            false => (*tone, line.clone()),
        };
        let mut page = Self(self.0.iter().take(lines).map(cut).collect());
        if let more @ 1.. = self.0.len().saturating_sub(lines) {
            page.line(
                Tone::Plain,
                format!("    ... {}", counted(more, "more line")),
            );
        }
        page
    }

    pub fn print(&self) -> Result<()> {
        let has_colour = AutoStream::choice(&std::io::stdout()) != ColorChoice::Never;
        let mut text = String::new();
        for (tone, line) in &self.0 {
            let colour = |colour: AnsiColor| Style::new().fg_color(Some(colour.into()));
            let style = match tone {
                _ if !has_colour => Style::new(),
                Tone::Plain => Style::new(),
                Tone::Heading => Style::new().bold(),
                Tone::Added => colour(AnsiColor::Green),
                Tone::Removed => colour(AnsiColor::Red),
                Tone::Danger => colour(AnsiColor::BrightRed).bold(),
                Tone::Caution => colour(AnsiColor::Yellow),
            };
            writeln!(text, "{style}{line}{style:#}")?;
        }
        output::print(text)
    }

    /// A fenced block, which no text inside can end: only a line of nothing but backticks would.
    pub fn markdown(&self) -> String {
        let lines = || self.0.iter().map(|(_, line)| line.as_str());
        let fences = lines()
            .map(str::trim)
            .filter(|line| line.bytes().all(|byte| byte == b'`'));
        let fence = "`".repeat(fences.map(str::len).fold(2, usize::max) + 1);
        format!(
            "{fence}diff\n{}\n{fence}\n",
            Vec::from_iter(lines()).join("\n")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenants_text_stays_inside_its_line_and_its_block() {
        let mut page = Page::default();
        page.line(Tone::Plain, "a\n```\u{1b}[2J");
        page.line(Tone::Plain, "```");
        assert_eq!(page.markdown(), "````diff\na\\n```\\u{1b}[2J\n```\n````\n");
    }
}
