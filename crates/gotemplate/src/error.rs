//! Errors, with their place in the source.

use std::{fmt, ops::Range, sync::Arc};

use crate::{HostError, Text};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The source does not compile.
    Syntax,
    /// A missing key or a nil was printed, or given to a function that needs a value.
    MissingKey,
    /// The same for a key that the source spells out, in [`crate::Value::from_own_json`].
    MistakenKey,
    Limit,
    /// The [`crate::Host`] failed.
    Host,
    /// The template called `fail`, or `required` found nothing.
    Failed,
    /// The template would change what it looked up. It must run again without [`crate::Budget::sharing_lookups`].
    Shared,
    /// The function is left out, since its result would differ from call to call.
    Unrepeatable,
    /// Any other fault while executing.
    Execution,
}

/// Displays as the whole message, which may quote values.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    kind: ErrorKind,
    /// Quotes nothing but the source and type names.
    summary: String,
    /// May quote values.
    detail: Option<String>,
    span: Option<Range<usize>>,
    /// Whether the span is in the helpers. Known once the error has left the template that it is in.
    in_helpers: Option<bool>,
    hint: Option<String>,
    host: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Bytes of the source, on character boundaries. `None` for [`crate::call`], and for a
    /// fault of the template as a whole.
    pub fn span(&self) -> Option<Range<usize>> {
        self.0.span.clone()
    }

    /// Whether [`Self::span`] is in the source of the helpers.
    pub fn is_in_helpers(&self) -> bool {
        self.0.in_helpers == Some(true)
    }

    pub(crate) fn leaving(mut self, helpers: bool) -> Self {
        if self.0.span.is_some() {
            self.0.in_helpers.get_or_insert(helpers);
        }
        self
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The message without any value computed at run time.
    pub fn redacted(&self) -> &str {
        &self.0.summary
    }

    pub fn host_error(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.0.host.as_deref()
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, summary: impl Into<String>) -> Self {
        let summary = summary.into();
        Self(Box::new(Details {
            kind,
            summary,
            detail: None,
            span: None,
            in_helpers: None,
            hint: None,
            host: None,
        }))
    }

    pub(crate) fn syntax(summary: impl Into<String>, span: &Range<usize>) -> Self {
        Self::new(ErrorKind::Syntax, summary).at(span)
    }

    pub(crate) fn execution(summary: impl Into<String>) -> Self {
        Self::new(ErrorKind::Execution, summary)
    }

    pub(crate) fn host(summary: &str, cause: HostError) -> Self {
        let mut error = Self::new(ErrorKind::Host, summary).detail(&cause);
        error.0.host = Some(cause.into());
        error
    }

    pub(crate) fn missing_key(key: &Text) -> Self {
        let error = if key.is_mistaken_key() {
            Self::new(ErrorKind::MistakenKey, format!("missing key {key:?}"))
        } else if key.is_literal() {
            Self::new(ErrorKind::MissingKey, format!("missing key {key:?}"))
        } else {
            Self::new(ErrorKind::MissingKey, "missing key").detail(format_args!("{key:?}"))
        };
        error.with_hint("test for it with `if`, or give it a `default`")
    }

    pub(crate) fn detail(mut self, detail: impl fmt::Display) -> Self {
        const MAX_BYTES: usize = 1024;
        let mut detail = detail.to_string();
        if detail.len() > MAX_BYTES {
            detail.truncate(detail.floor_char_boundary(MAX_BYTES));
            detail.push_str("...");
        }
        self.0.detail = Some(detail);
        self
    }

    /// The innermost place wins.
    pub(crate) fn at(mut self, span: &Range<usize>) -> Self {
        self.0.span.get_or_insert_with(|| span.clone());
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Hints at the candidate closest to `name`, where one is close.
    pub(crate) fn suggest<'a>(
        self,
        prefix: &str,
        name: &str,
        candidates: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const LONGEST_NAME: usize = 64;
        let name = name.to_lowercase();
        let closest = candidates
            .into_iter()
            .filter(|candidate| name.len().max(candidate.len()) <= LONGEST_NAME)
            .take(1000)
            .map(|candidate| {
                (
                    strsim::osa_distance(&name, &candidate.to_lowercase()),
                    candidate,
                )
            })
            .min();
        match closest {
            Some((distance, candidate)) if distance <= name.len().div_ceil(3) => {
                self.with_hint(format!("did you mean `{prefix}{candidate}`?"))
            }
            _ => self,
        }
    }

    pub(crate) fn in_function(mut self, name: &str) -> Self {
        if self.0.kind == ErrorKind::Execution {
            self.0.summary = format!("{name}: {}", self.0.summary);
        }
        self
    }

    /// The source of `tpl` is itself a value, and has no place in the outer source.
    pub(crate) fn in_tpl(mut self) -> Self {
        const SUMMARY: &str = "the text given to tpl failed";
        self.0.span = None;
        self.0.in_helpers = None;
        if matches!(
            self.0.kind,
            ErrorKind::Limit | ErrorKind::Host | ErrorKind::Shared
        ) || self.0.summary == SUMMARY
        {
            return self;
        }
        let kind = match self.0.kind {
            ErrorKind::Syntax | ErrorKind::Unrepeatable => ErrorKind::Execution,
            kind => kind,
        };
        Self::new(kind, SUMMARY).detail(self)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.summary)?;
        self.0
            .detail
            .iter()
            .try_for_each(|detail| write!(f, ": {detail}"))
    }
}

impl std::error::Error for Error {}
