//! A template's output, as far as it is known without a subject.

/// Placeholders are private-use characters, which YAML reads like letters.
pub const SUBJECT_NAME: &str = "\u{e001}";
pub const SUBJECT_NAMESPACE: &str = "\u{e002}";
pub const UNKNOWN: &str = "\u{e003}";

/// Unknown text that the config's own values give. Only [`super::Analyzer::filled_objects`] tells it apart.
pub(crate) const FROM_VALUES: &str = "\u{e004}";
/// The same, where the subject or a lookup decides whether it is printed.
pub(crate) const CHOSEN_FROM_VALUES: &str = "\u{e005}";
pub(crate) const PLACEHOLDERS: [char; 5] =
    ['\u{e001}', '\u{e002}', '\u{e003}', '\u{e004}', '\u{e005}'];

pub fn is_literal(text: &str) -> bool {
    !text.contains(PLACEHOLDERS)
}

/// Whether the text has all that the pattern spells out before its first placeholder and after its last.
pub(super) fn fits(text: &str, pattern: &str) -> bool {
    let mut pieces = pattern.split(PLACEHOLDERS);
    let start = pieces.next().unwrap_or_default();
    match pieces.next_back() {
        Some(end) => text.starts_with(start) && text.ends_with(end),
        None => text == start,
    }
}

/// Whether the subject or a lookup has a say in the text, beyond the subject's name.
pub(super) fn is_subjects_choice(text: &str) -> bool {
    text.contains(UNKNOWN) || text.contains(CHOSEN_FROM_VALUES)
}

#[derive(Clone, Debug, Default)]
pub(super) struct Shape(Vec<Part>);

#[derive(Clone, Debug)]
pub(super) enum Part {
    Text(String),
    OneOf(Vec<Shape>),
}

impl Part {
    /// Blanks and comments do not count.
    fn is_text(&self) -> bool {
        matches!(self, Self::Text(text) if !is_blank(text))
    }
}

/// The line up to its comment. A quoted `#` is cut too, so this is for judging a line and not for parsing it.
pub(super) fn uncommented(line: &str) -> &str {
    let mut starts = line.match_indices('#').map(|(at, _)| &line[..at]);
    starts
        .find(|start| start.is_empty() || start.ends_with([' ', '\t']))
        .unwrap_or(line)
}

pub(super) fn starts_with_item(text: &str) -> bool {
    without_comments(text).trim_start().starts_with("- ")
}

fn is_blank(text: &str) -> bool {
    text.lines().all(|line| uncommented(line).trim().is_empty())
}

pub(super) fn without_comments(text: &str) -> String {
    Vec::from_iter(text.lines().map(uncommented)).join("\n")
}

/// The key that the text begins with, and the same one for every whole object.
pub(crate) fn leading_key(text: &str) -> Option<&str> {
    let mut lines = text.lines().map(|line| uncommented(line).trim());
    let line = lines.find(|line| !["", "{", ","].contains(line))?;
    let start = line.split_once(':')?.0.trim_matches([',', ' ', '"']);
    match start.trim_start_matches(['{', ' ', '"']) {
        "apiVersion" | "kind" => Some("kind"),
        _ => Some(start).filter(|key| key.chars().all(char::is_alphanumeric)),
    }
}

/// The branches of these choices that give something.
fn forms_in(parts: &[Part]) -> Vec<&Shape> {
    let branches = parts.iter().flat_map(|part| match part {
        Part::OneOf(branches) => &branches[..],
        Part::Text(_) => &[],
    });
    let forms = branches.filter(|it| !it.is_void());
    forms
        .flat_map(|it| match it.is_only_choices() {
            true => forms_in(&it.0),
            false => vec![it],
        })
        .collect()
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

    /// A loop's body, from each form that a turn may have. More turns repeat whole lines or fields,
    /// and so give no other objects than one turn.
    pub(super) fn repeated(turns: Vec<Self>) -> Self {
        let body = <[Self; 1]>::try_from(turns).map_or_else(Self::one_of, |[only]| only);
        match body.size() > 0 && body.is_within_a_value() {
            true => Self::unknown(),
            false => body,
        }
    }

    /// Its text, where that depends on nothing but the subject's name.
    pub(super) fn fixed_text(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Part::Text(text)] if !is_subjects_choice(text) => Some(text),
            _ => None,
        }
    }

    /// Whether it gives no item and no field.
    pub(super) fn is_void(&self) -> bool {
        let says_nothing =
            |line: &str| ["", ",", "[]", "null", "~"].contains(&uncommented(line).trim());
        let text = self.fixed_text();
        text.is_some_and(|text| text.lines().all(says_nothing))
    }

    /// The first that is not blank, in any branch.
    pub(super) fn first_text(&self) -> Option<&str> {
        self.0.iter().find_map(|part| match part {
            Part::Text(text) => Some(text.as_str()).filter(|it| !is_blank(it)),
            Part::OneOf(branches) => branches.iter().find_map(Self::first_text),
        })
    }

    /// Whether it has no text beside its choices.
    pub(super) fn is_only_choices(&self) -> bool {
        !self.0.iter().any(Part::is_text)
    }

    /// Without white space at its start. At its end, that does not change what YAML reads.
    pub(super) fn trimmed(&self) -> Self {
        let is_blank = |part: &&Part| matches!(part, Part::Text(text) if text.trim().is_empty());
        let mut parts = Vec::from_iter(self.0.iter().skip_while(is_blank).cloned());
        match parts.first_mut() {
            Some(Part::Text(text)) => *text = text.trim_start().to_owned(),
            Some(Part::OneOf(branches)) => *branches = branches.iter().map(Self::trimmed).collect(),
            None => {}
        }
        Self(parts)
    }

    /// Takes away the ways on which all of it gives nothing, but where one of its texts `is_optional`.
    pub(super) fn fill(&mut self, is_optional: &dyn Fn(&str) -> bool) {
        if !self.is_only_choices() || self.has_text(is_optional) {
            return;
        }
        for part in &mut self.0 {
            if let Part::OneOf(branches) = part
                && !branches.iter().all(Self::is_void)
            {
                branches.retain(|branch| !branch.is_void());
                branches
                    .iter_mut()
                    .for_each(|branch| branch.fill(is_optional));
            }
        }
    }

    /// Takes away every way on which any part of it gives nothing.
    pub(super) fn fill_throughout(&mut self) {
        for part in &mut self.0 {
            if let Part::OneOf(branches) = part
                && !branches.iter().all(Self::is_void)
            {
                branches.retain(|branch| !branch.is_void());
                branches.iter_mut().for_each(Self::fill_throughout);
            }
        }
    }

    /// Choices that stand together and give one field or object in several forms become one choice, which always gives it.
    pub(super) fn with_one_form(&self) -> Self {
        let inner = Self::with_one_form;
        let mut parts = Vec::new();
        for run in self.0.chunk_by(|a, b| !a.is_text() && !b.is_text()) {
            let forms = forms_in(run);
            let mut fields = forms.iter().map(|it| it.first_text().and_then(leading_key));
            let first = fields.next().flatten();
            let is_one_field = forms.len() > 1 && first.is_some() && fields.all(|it| it == first);
            let mut joined = is_one_field.then(|| forms.into_iter().map(inner).collect());
            parts.extend(run.iter().filter_map(|part| match part {
                Part::OneOf(_) if is_one_field => joined.take().map(Part::OneOf),
                Part::OneOf(branches) => Some(Part::OneOf(branches.iter().map(inner).collect())),
                text => Some(text.clone()),
            }));
        }
        Self(parts)
    }

    pub(super) fn map_first_branch(mut self, change: impl FnOnce(Self) -> Self) -> Self {
        if let [Part::OneOf(branches)] = &mut self.0[..]
            && let Some(first) = branches.first_mut()
        {
            *first = change(std::mem::take(first));
        }
        self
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
        self.has_text(&|text| text.contains(characters))
    }

    pub(super) fn has_text(&self, test: &dyn Fn(&str) -> bool) -> bool {
        self.0.iter().any(|part| match part {
            Part::Text(text) => test(text),
            Part::OneOf(branches) => branches.iter().any(|branch| branch.has_text(test)),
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
        self.replaced("\n", &format!("\n{margin}"))
    }

    pub(super) fn replaced(&self, from: &str, to: &str) -> Self {
        let parts = self.0.iter().map(|part| match part {
            Part::Text(text) => Part::Text(text.replace(from, to)),
            Part::OneOf(branches) => Part::OneOf(Vec::from_iter(
                branches.iter().map(|it| it.replaced(from, to)),
            )),
        });
        Self(parts.collect())
    }
}
