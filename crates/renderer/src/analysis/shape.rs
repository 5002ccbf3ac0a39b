//! A template's output, as far as it is known without a subject.

/// Placeholders are private-use characters, which YAML reads like letters.
pub const SUBJECT_NAME: &str = "\u{e001}";
pub const SUBJECT_NAMESPACE: &str = "\u{e002}";
pub const UNKNOWN: &str = "\u{e003}";

pub fn is_literal(text: &str) -> bool {
    [SUBJECT_NAME, SUBJECT_NAMESPACE, UNKNOWN]
        .iter()
        .all(|placeholder| !text.contains(placeholder))
}

#[derive(Clone, Debug, Default)]
pub(super) struct Shape(Vec<Part>);

#[derive(Clone, Debug)]
pub(super) enum Part {
    Text(String),
    OneOf(Vec<Shape>),
}

impl Shape {
    pub(super) fn text(text: impl Into<String>) -> Self {
        Self(vec![Part::Text(text.into())])
    }

    pub(super) fn unknown() -> Self {
        Self::text(UNKNOWN)
    }

    pub(super) fn one_of(branches: Vec<Self>) -> Self {
        match branches.iter().all(|branch| branch.size() == 0) {
            true => Self::default(),
            false => Self(vec![Part::OneOf(branches)]),
        }
    }

    /// A loop. More turns repeat whole lines or fields, and so give no other objects than one turn.
    pub(super) fn repeated(body: Self, otherwise: Self) -> Self {
        let body = match body.size() > 0 && body.is_within_a_value() {
            true => Self::unknown(),
            false => body,
        };
        Self::one_of(vec![body, otherwise])
    }

    pub(super) fn parts(&self) -> &[Part] {
        &self.0
    }

    pub(super) fn push(&mut self, other: Self) {
        for part in other.0 {
            match (self.0.last_mut(), part) {
                (Some(Part::Text(last)), Part::Text(text)) => last.push_str(&text),
                (_, part) => self.0.push(part),
            }
        }
    }

    /// The bytes of all its branches together.
    pub(super) fn size(&self) -> usize {
        let size = |part: &Part| match part {
            Part::Text(text) => text.len(),
            Part::OneOf(branches) => branches.iter().map(|branch| branch.size() + 1).sum(),
        };
        self.0.iter().map(size).sum()
    }

    pub(super) fn holds(&self, characters: &[char]) -> bool {
        self.0.iter().any(|part| match part {
            Part::Text(text) => text.contains(characters),
            Part::OneOf(branches) => branches.iter().any(|branch| branch.holds(characters)),
        })
    }

    pub(super) fn is_within_a_value(&self) -> bool {
        !self.holds(&['\n', ':'])
    }

    /// One text that covers every branch.
    pub(super) fn pattern(&self) -> String {
        let texts = self.0.iter().map(|part| match part {
            Part::Text(text) => text.as_str(),
            Part::OneOf(_) => UNKNOWN,
        });
        texts.collect()
    }

    /// With `margin` after each line break.
    pub(super) fn indented(&self, margin: &str) -> Self {
        let parts = self.0.iter().map(|part| match part {
            Part::Text(text) => Part::Text(text.replace('\n', &format!("\n{margin}"))),
            Part::OneOf(branches) => {
                Part::OneOf(Vec::from_iter(branches.iter().map(|b| b.indented(margin))))
            }
        });
        Self(parts.collect())
    }
}
