//! Names of which only parts are known.

use nsconfig_renderer::{SUBJECT_NAME, SUBJECT_NAMESPACE, UNKNOWN};
use serde::{Deserialize, Serialize};

const NAME: &str = "<subject>";
const NAMESPACE: &str = "<namespace>";
const ANYTHING: &str = "*";
const LONGEST: usize = 512;

/// `*` is any text, and `<subject>` and `<namespace>` are the subject's name and namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Pattern(String);

/// What is known of a subject.
#[derive(Clone, Copy, Default)]
pub(crate) struct Binding<'a> {
    pub name: Option<&'a str>,
    pub namespace: Option<&'a str>,
}

impl<'a> Binding<'a> {
    /// From `name` or `namespace/name`.
    pub(crate) fn of(subject: &'a str) -> Self {
        let (namespace, name) = subject.split_once('/').unwrap_or(("", subject));
        Self {
            name: Some(name),
            namespace: Some(namespace),
        }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self {
            name: self.name.or(other.name),
            namespace: self.namespace.or(other.namespace),
        }
    }
}

impl Pattern {
    pub(super) fn anything() -> Self {
        Self(ANYTHING.to_owned())
    }

    /// From text with the placeholders of an analysis.
    pub(super) fn new(text: &str) -> Self {
        if text.len() > LONGEST {
            return Self::anything();
        }
        let text = text.replace('<', ANYTHING).replace(UNKNOWN, ANYTHING);
        Self(
            text.replace(SUBJECT_NAME, NAME)
                .replace(SUBJECT_NAMESPACE, NAMESPACE),
        )
    }

    pub(super) fn literal(&self) -> Option<&str> {
        (self.is_exact() && !self.0.contains('<')).then_some(&self.0)
    }

    /// Whether a subject settles all of it.
    pub(super) fn is_exact(&self) -> bool {
        !self.0.contains(ANYTHING)
    }

    pub(crate) fn is_anything(&self) -> bool {
        self.0.split(ANYTHING).all(str::is_empty)
    }

    pub(crate) fn matches(&self, text: &str, subject: Binding) -> bool {
        let pattern = self.0.replace(NAME, subject.name.unwrap_or(ANYTHING));
        let pattern = pattern.replace(NAMESPACE, subject.namespace.unwrap_or(ANYTHING));
        let Some((prefix, rest)) = pattern.split_once(ANYTHING) else {
            return pattern == text;
        };
        let (middle, suffix) = rest.rsplit_once(ANYTHING).unwrap_or(("", rest));
        let between = text
            .strip_prefix(prefix)
            .and_then(|rest| rest.strip_suffix(suffix));
        let mut parts = middle.split(ANYTHING);
        between.is_some_and(|between| {
            parts
                .try_fold(between, |rest, part| Some(rest.split_once(part)?.1))
                .is_some()
        })
    }

    /// What the subject must be, should `text` match.
    pub(super) fn solve<'a>(&self, text: &'a str) -> Binding<'a> {
        let solve = |placeholder: &str| {
            let (prefix, _) = self.0.split_once(placeholder)?;
            let fixed = self.0.replace(placeholder, "");
            if fixed.contains(['*', '<']) {
                return None;
            }
            let length = text.len().checked_sub(fixed.len())? / self.0.matches(placeholder).count();
            text.get(prefix.len()..prefix.len() + length)
        };
        Binding {
            name: solve(NAME),
            namespace: solve(NAMESPACE),
        }
    }
}
