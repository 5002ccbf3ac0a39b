//! What an engine gives.

use std::ops::Range;

/// Who chose a piece of text, from the most trusted to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    /// The config's own text or values.
    #[default]
    Literal,
    /// A lookup that is beyond the subject's reach.
    LookedUp,
    /// The subject, something in its namespace, or a lookup that it steers.
    Subject,
}

#[derive(Debug, Default)]
pub(crate) struct Output {
    pub text: String,
    /// The bytes that must stay within one YAML value, in ascending order.
    pub marks: Vec<Range<usize>>,
    /// Where empty text was printed.
    pub blanks: Vec<usize>,
    /// Where the subject's name could be taken for a number or a boolean, the indices of its marks.
    pub name_marks: Vec<usize>,
    /// `None` where it is not known, and all marked text counts as the subject's.
    pub provenance: Option<Provenance>,
}

/// Marked bytes that are in neither list are literal.
#[derive(Debug, Default)]
pub(crate) struct Provenance {
    pub subject: Vec<Range<usize>>,
    pub looked_up: Vec<Range<usize>>,
}

impl Output {
    /// `toYaml` protects a space at the start of a folded line as `\ `. That pair is one piece of syntax.
    pub(crate) fn unmark_escaped_spaces(&mut self) {
        for mark in &mut self.marks {
            let is_inside = mark.start > 0 && mark.start < mark.end;
            if is_inside && self.text.as_bytes()[mark.start - 1..].starts_with(b"\\ ") {
                mark.start += 1;
            }
        }
    }

    /// Gives an empty mark to each blank that stands where a list item would. With an empty label,
    /// `resourceNames: [{{ .Labels.x }}]` would otherwise grant every name.
    pub(crate) fn mark_blank_items(&mut self) {
        let is_item = |at: &usize| {
            let next = self.marks.partition_point(|mark| mark.end < *at);
            let is_marked = self.marks.get(next).is_some_and(|mark| mark.start <= *at);
            !is_marked
                && self
                    .text
                    .split_at_checked(*at)
                    .is_some_and(is_between_items)
        };
        let items: Vec<usize> = self.blanks.iter().copied().filter(is_item).collect();
        if !items.is_empty() {
            self.marks.extend(items.into_iter().map(|at| at..at));
            self.marks.sort_by_key(|mark| mark.start);
            self.marks.dedup();
        }
    }

    pub(crate) fn marked(&self, index: usize) -> &str {
        &self.text[self.marks[index].clone()]
    }

    /// The least trusted origin among these marks.
    pub(crate) fn origin(&self, marks: Range<usize>) -> Origin {
        let origin = |mark: &Range<usize>| match &self.provenance {
            _ if mark.is_empty() => Origin::Literal,
            None => Origin::Subject,
            Some(known) if overlaps(&known.subject, mark) => Origin::Subject,
            Some(known) if overlaps(&known.looked_up, mark) => Origin::LookedUp,
            Some(_) => Origin::Literal,
        };
        self.marks[marks]
            .iter()
            .map(origin)
            .max()
            .unwrap_or_default()
    }
}

fn overlaps(ranges: &[Range<usize>], mark: &Range<usize>) -> bool {
    let next = ranges.partition_point(|range| range.end <= mark.start);
    ranges.get(next).is_some_and(|range| range.start < mark.end)
}

/// Whether a whole item of a list, with or without quotes, would fit between the two.
fn is_between_items((before, after): (&str, &str)) -> bool {
    let unquoted = ['"', '\'']
        .into_iter()
        .find_map(|quote| before.strip_suffix(quote).zip(after.strip_prefix(quote)));
    let (before, after) = unquoted.unwrap_or((before, after));
    if before.trim_end().ends_with(['[', ',']) {
        let next = after.trim_start();
        return next.starts_with([',', ']']) || (next.starts_with('#') && next.len() < after.len());
    }
    let Some(margin) = before
        .trim_end()
        .strip_suffix('-')
        .filter(|_| !before.ends_with('-'))
    else {
        return false;
    };
    let line = margin.rsplit('\n').next().unwrap_or_default();
    let is_silent = |line: &str| line.trim().is_empty() || line.trim_start().starts_with('#');
    let mut lines = after.lines();
    line.bytes().all(|byte| b" -".contains(&byte))
        && lines.next().is_none_or(is_silent)
        && lines
            .find(|next| !is_silent(next))
            .is_none_or(|next| next.len() - next.trim_start().len() <= line.len())
}
