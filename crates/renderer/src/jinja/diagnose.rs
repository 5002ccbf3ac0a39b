//! minijinja's errors as diagnostics.

use std::error::Error as _;
use std::ops::Range;

use minijinja::{Error, ErrorKind};

use super::source::Source;
use crate::Diagnostic;
use crate::context::Role;
use crate::diagnostic::Cause;

pub(super) fn diagnose(field: &str, source: &Source, error: &Error, role: Role) -> Diagnostic {
    let span = error
        .range()
        .map(|range| source.original_offset(range.start)..source.original_offset(range.end));
    let from_helper = error.source().and_then(|cause| cause.downcast_ref());
    let diagnostic = match (from_helper, error.kind(), error.detail()) {
        (Some(cause), ..) => crate::go::diagnose(field, "", cause),
        (_, ErrorKind::SyntaxError, Some(detail)) => Diagnostic::new(field, detail.to_owned()),
        (_, ErrorKind::OutOfFuel, _) => {
            let steps = role.limits().steps;
            Diagnostic::new(
                field,
                format!("the template passes the limit on work and memory ({steps} steps)"),
            )
        }
        (_, ErrorKind::UndefinedError, detail) => {
            Diagnostic::new(field, missing_key(source, detail, span.clone()))
                .with_cause(Cause::MissingKey)
                .with_hint("test for it with `if`, or give it a `default`")
        }
        (_, kind, Some(detail)) => Diagnostic::new(field, kind.to_string()).with_detail(detail),
        (_, kind, None) => Diagnostic::new(field, kind.to_string()),
    };
    match span {
        Some(span) => source.locate(diagnostic, span),
        None => diagnostic,
    }
}

/// The last key of the expression that had no value, unless that key was computed.
pub(super) fn spelled_key(error: &Error) -> Option<&str> {
    let expression = error.detail()?.split('`').nth(1)?;
    match expression.strip_suffix(']') {
        Some(subscript) => subscript
            .strip_suffix(['"', '\''])?
            .rsplit(['"', '\''])
            .next(),
        None => expression.rsplit('.').next(),
    }
}

/// Quotes the template alone, since a key that was computed may come from a Secret.
fn missing_key(source: &Source, detail: Option<&str>, span: Option<Range<usize>>) -> String {
    let quoted = detail.and_then(|detail| detail.split('`').nth(1));
    let is_spelled_out = |expression: &&str| {
        let mut words = expression.split(|character: char| "[]\"'".contains(character));
        words.all(|word| word.split('.').all(|part| source.text.contains(part)))
    };
    match quoted
        .filter(is_spelled_out)
        .or_else(|| source.text.get(span?))
    {
        Some(expression) => format!("there is no value for `{expression}`"),
        None => "there is no value here".to_owned(),
    }
}
