//! Errors that read like a compiler's, and that can be stripped of everything a Secret could reach.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Snippet};
use nsconfig_yaml::line_and_column;

pub(crate) const HELPERS_FIELD: &str = "spec.helpers";
/// Messages end up in status, whose size is bounded.
const LONGEST_MESSAGE: usize = 500;
/// How much of a long line is kept on each side of the caret.
const SNIPPET_MARGIN: usize = 100;

/// Why a config did not compile, or did not render for a subject.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic(Box<Parts>);

#[derive(Clone, Debug, PartialEq)]
struct Parts {
    field: String,
    cause: Cause,
    /// Holds no value that was computed at run time.
    summary: Cow<'static, str>,
    /// Shown in place of the summary, unless a Secret is involved.
    detail: Option<String>,
    /// Holds no value either.
    hint: Option<Cow<'static, str>>,
    /// A likely cause, which holds no value from a Secret.
    note: Option<String>,
    place: Option<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    Other,
    MissingKey,
    /// By `fail` or `required`.
    Raised,
    LookupPending,
    LookupFailed,
    LookupForbidden,
    LookupUnavailable,
}

#[derive(Clone, Debug, PartialEq)]
struct Place {
    offset: usize,
    line: usize,
    column: usize,
    in_output: bool,
    /// The line, and the part of it to underline.
    snippet: Option<(String, Range<usize>)>,
}

impl Diagnostic {
    /// A fault in `field` of a config, such as `spec.matchRegex.name`.
    pub fn new(field: &str, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Parts {
            field: field.to_owned(),
            cause: Cause::Other,
            summary: message.into(),
            detail: None,
            hint: None,
            note: None,
            place: None,
        }))
    }

    pub fn with_hint(mut self, hint: impl Into<Cow<'static, str>>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Points at bytes of the field's own text.
    pub fn at(mut self, source: &str, span: Range<usize>) -> Self {
        self.0.place = Some(Place::new(source, span, false));
        self
    }

    pub(crate) fn at_output(mut self, output: &str, span: Range<usize>) -> Self {
        self.0.place = Some(Place::new(output, span, true));
        self
    }

    pub(crate) fn in_field(mut self, field: &str) -> Self {
        field.clone_into(&mut self.0.field);
        self
    }

    /// Says more than the summary, in its place.
    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    pub(crate) fn with_cause(mut self, cause: Cause) -> Self {
        self.0.cause = cause;
        self
    }

    pub(crate) fn with_note(mut self, note: String) -> Self {
        self.0.note = Some(note);
        self
    }

    /// The message that the template gave to `fail` or `required`.
    pub(crate) fn raised_message(&self) -> Option<&str> {
        let detail = self.0.detail.as_deref();
        let detail = detail.filter(|_| self.0.cause == Cause::Raised)?;
        detail.strip_prefix(&*self.0.summary)?.strip_prefix(": ")
    }

    /// For a message whose detail is known to hold nothing secret.
    pub(crate) fn disclosed(mut self) -> Self {
        if let Some(detail) = self.0.detail.take() {
            self.0.summary = detail.into();
        }
        self
    }

    /// Keeps the place and the hint, and says something else.
    pub(crate) fn reworded(mut self, summary: impl Into<Cow<'static, str>>) -> Self {
        self.0.summary = summary.into();
        self.0.note = None;
        self.0.detail = None;
        self
    }

    /// The same fault, as it fails another field that depends on this one.
    pub(crate) fn blocking(&self, field: &str) -> Self {
        Self::new(field, format!("has no namespace for its objects: {self}"))
            .with_cause(self.0.cause)
    }

    /// Drops every value that was computed at run time.
    pub(crate) fn without_values(mut self) -> Self {
        self.0.detail = None;
        self
    }

    /// The field of the config that is at fault, as `spec.templates[0].objectTemplate`.
    pub fn field(&self) -> &str {
        &self.0.field
    }

    /// The line within that field's text, from 1.
    pub fn line(&self) -> Option<usize> {
        let place = self.0.place.as_ref()?;
        (!place.in_output).then_some(place.line)
    }

    /// With `secret`, drops every line of text and every value that was computed at run time.
    pub(crate) fn concealed_if(mut self, secret: bool) -> Self {
        if !secret {
            return self;
        }
        let parts = &mut *self.0;
        if parts.detail.take().is_some() {
            let why = "details are withheld because this template handles a Secret";
            parts.hint.get_or_insert(why.into());
        }
        if let Some(place) = &mut parts.place {
            place.snippet = None;
        }
        self
    }

    pub(crate) fn offset(&self) -> Option<usize> {
        self.0.place.as_ref().map(|place| place.offset)
    }

    /// Whether a lookup's answer has not arrived yet. Rendering again later can succeed.
    pub fn is_pending(&self) -> bool {
        self.0.cause == Cause::LookupPending
    }

    /// Whether a lookup was answered with an error.
    pub fn is_lookup_failure(&self) -> bool {
        matches!(
            self.0.cause,
            Cause::LookupFailed | Cause::LookupForbidden | Cause::LookupUnavailable
        )
    }

    /// Whether a lookup failed because the server is busy or away.
    pub fn is_unavailable(&self) -> bool {
        self.0.cause == Cause::LookupUnavailable
    }

    /// Whether a lookup was refused for lack of a right.
    pub fn is_forbidden(&self) -> bool {
        self.0.cause == Cause::LookupForbidden
    }

    /// Whether the template used a key that the subject, or something looked up, does not have.
    pub fn is_missing_key(&self) -> bool {
        self.0.cause == Cause::MissingKey
    }

    /// Several lines for a terminal, with the faulty line and a caret. No line break at the end.
    pub fn report(&self, config: &str, subject: Option<&str>, colour: bool) -> String {
        let parts = &*self.0;
        let title = Level::ERROR.primary_title(self.message());
        let mut path = one_line(&format!("{config}: {}", parts.field));
        let mut group = Group::with_title(title);
        if parts.place.as_ref().is_some_and(|place| place.in_output) {
            path.push_str(" (rendered)");
        }
        group = match &parts.place {
            None => group.element(Origin::path(path)),
            Some(place) => match &place.snippet {
                None => group.element(
                    Origin::path(path)
                        .line(place.line)
                        .char_column(place.column),
                ),
                Some((line, span)) => {
                    // Padding keeps the column true where the line was cut. The report trims it again.
                    let skipped =
                        (place.column - 1).saturating_sub(line[..span.start].chars().count());
                    let caret =
                        AnnotationKind::Primary.span(skipped + span.start..skipped + span.end);
                    let source = Snippet::source(" ".repeat(skipped) + line);
                    group.element(source.path(path).line_start(place.line).annotation(caret))
                }
            },
        };
        let subject =
            subject.map(|subject| Level::NOTE.message(one_line(&format!("for {subject}"))));
        let hint = parts
            .hint
            .as_deref()
            .map(|hint| Level::HELP.message(one_line(hint)));
        let renderer = if colour {
            annotate_snippets::Renderer::styled()
        } else {
            annotate_snippets::Renderer::plain()
        };
        renderer.render(&[group.elements(subject).elements(hint)])
    }

    /// The same for every subject that fails in this way, whatever its name and its values.
    pub fn cause(&self) -> String {
        let parts = &*self.0;
        let what = match parts.cause {
            Cause::LookupFailed | Cause::LookupForbidden | Cause::LookupUnavailable => "a lookup",
            _ => &parts.summary,
        };
        format!("{}, line {}: {what}", parts.field, self.line().unwrap_or(0))
    }

    /// One line, without the place and the hint.
    pub fn message(&self) -> String {
        let message = one_line(self.0.detail.as_deref().unwrap_or(&self.0.summary));
        match &self.0.note {
            Some(note) => format!("{message}; {}", one_line(note)),
            None => message,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&self.0.field))?;
        let place = self.0.place.as_ref();
        if let Some(place) = place {
            let text = if place.in_output {
                "rendered line"
            } else {
                "line"
            };
            write!(f, ", {text} {}, column {}", place.line, place.column)?;
        }
        write!(f, ": {}", self.message())?;
        // The reader has the template at hand, but not what it rendered.
        if let Some((line, _)) = place
            .filter(|place| place.in_output)
            .and_then(|place| place.snippet.as_ref())
        {
            write!(f, ", in `{}`", one_line(line.trim()))?;
        }
        match &self.0.hint {
            Some(hint) => write!(f, " ({})", one_line(hint)),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Diagnostic {}

impl Place {
    fn new(text: &str, span: Range<usize>, in_output: bool) -> Self {
        // A fault at the very end belongs to the last line that holds something.
        let start = text.floor_char_boundary(span.start.min(text.trim_end_matches('\n').len()));
        let (line, column) = line_and_column(text, start);
        let line_start = text[..start].rfind('\n').map_or(0, |index| index + 1);
        let line_end = text[start..]
            .find(['\r', '\n'])
            .map_or(text.len(), |index| start + index);
        let from = text.floor_char_boundary(start.saturating_sub(SNIPPET_MARGIN).max(line_start));
        let to = text.floor_char_boundary((start + SNIPPET_MARGIN).min(line_end));
        let end = text.floor_char_boundary(span.end.clamp(start, to));
        Self {
            offset: start,
            line,
            column,
            in_output,
            snippet: Some((text[from..to].to_owned(), start - from..end - from)),
        }
    }
}

/// A tenant's text cannot start a new log line, steer a terminal or swell a status.
fn one_line(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars() {
        if line.len() >= LONGEST_MESSAGE {
            line.push_str("...");
            break;
        }
        if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}
