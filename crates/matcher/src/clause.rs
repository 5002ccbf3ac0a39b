//! A spec's selection fields, checked and flattened into one list of conditions.

use std::collections::BTreeMap;
use std::sync::Arc;

use nsconfig_api::{
    Identity, KEY_RULE, LABEL_VALUE_RULE, MatchRegex, Operator, Selection, Selector, Subject,
    is_key, is_label_value,
};
use nsconfig_renderer::{Diagnostic, Prelude, Template};

use crate::pattern::{Allowance, Pattern};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Name,
    Label,
    Annotation,
    Provider,
    Extra,
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    OneOf(Vec<String>),
    NoneOf(Vec<String>),
    Present,
    Absent,
    Matches(Pattern),
}

#[derive(Clone, Debug)]
pub(crate) struct Clause {
    /// The spec's field that asks for this.
    pub field: &'static str,
    pub place: Place,
    pub key: String,
    pub test: Test,
}

pub(crate) struct TemplateClause {
    pub presence: Arc<Clause>,
    pub template: Template,
}

/// In order of cost.
#[derive(Default)]
pub(crate) struct Clauses {
    pub plain: Vec<Clause>,
    pub templates: Vec<TemplateClause>,
}

impl Test {
    pub(crate) fn accepts(&self, value: Option<&str>) -> bool {
        let is_among = |values: &[String]| {
            values
                .iter()
                .any(|candidate| Some(candidate.as_str()) == value)
        };
        match self {
            Self::OneOf(values) => is_among(values),
            Self::NoneOf(values) => !is_among(values),
            Self::Present => value.is_some(),
            Self::Absent => value.is_none(),
            Self::Matches(pattern) => value.is_some_and(|value| pattern.matches(value)),
        }
    }
}

impl Clause {
    pub(crate) fn value_in<'a>(
        &self,
        subject: &'a Subject,
        identity: Option<&'a Identity>,
    ) -> Option<&'a str> {
        match self.place {
            Place::Name => Some(&subject.name),
            Place::Label => subject.labels.get(&self.key),
            Place::Annotation => subject.annotations.get(&self.key),
            Place::Provider => Some(&identity?.provider_name),
            Place::Extra => identity?.extra.get(&self.key),
        }
    }

    /// Why the clause cannot be tried on this subject, where that would take too long.
    pub(crate) fn refusal(&self, subject: &Subject) -> Option<Diagnostic> {
        match &self.test {
            Test::Matches(pattern) => pattern.refusal(self.value_in(subject, None)?),
            _ => None,
        }
    }

    /// A key or value that no subject can have is a typo, and under `NotIn` it would select everything.
    fn checked(self, path: &str) -> Result<Self, Diagnostic> {
        let is_valid_key = match self.place {
            Place::Name | Place::Provider => true,
            Place::Label => is_key(&self.key),
            Place::Annotation => is_key(&self.key.to_ascii_lowercase()),
            Place::Extra => !self.key.is_empty(),
        };
        if !is_valid_key {
            let message = format!("{:?} is not a valid key", self.key);
            return Err(Diagnostic::new(path, message).with_hint(KEY_RULE));
        }
        if let (Place::Label, Test::OneOf(values) | Test::NoneOf(values)) = (self.place, &self.test)
            && let Some(value) = values.iter().find(|value| !is_label_value(value))
        {
            let hint = if value.contains("{{") {
                "a selector is no template: use spec.labelMatchTemplate".into()
            } else {
                format!("{LABEL_VALUE_RULE}; for patterns use spec.matchRegex")
            };
            let message = format!("{value:?} is not a valid label value");
            return Err(Diagnostic::new(path, message).with_hint(hint));
        }
        Ok(self)
    }
}

impl Clauses {
    pub(crate) fn of_labels(path: &str, selector: &Selector) -> Result<Self, Diagnostic> {
        let mut clauses = Self::default();
        clauses.add_selector(path, "selector", Place::Label, selector)?;
        Ok(clauses)
    }

    /// `path` leads to the selection's fields. All selections of a config share `regexes_left`.
    pub(crate) fn compile(
        path: &str,
        spec: &Selection,
        prelude: &Prelude,
        regexes_left: &mut Allowance,
    ) -> Result<Self, Diagnostic> {
        let mut clauses = Self::default();
        if let Some(provider) = spec.provider_name.clone().filter(|name| !name.is_empty()) {
            clauses.plain.push(Clause {
                field: "providerName",
                place: Place::Provider,
                key: String::new(),
                test: Test::OneOf(vec![provider]),
            });
        }
        for (field, place, selector) in [
            ("labelSelector", Place::Label, &spec.label_selector),
            (
                "annotationSelector",
                Place::Annotation,
                &spec.annotation_selector,
            ),
            (
                "identityExtraFieldSelector",
                Place::Extra,
                &spec.identity_extra_field_selector,
            ),
        ] {
            if let Some(selector) = selector {
                clauses.add_selector(&format!("{path}.{field}"), field, place, selector)?;
            }
        }
        for (field, place, templates) in [
            (
                "labelMatchTemplate",
                Place::Label,
                &spec.label_match_template,
            ),
            (
                "annotationMatchTemplate",
                Place::Annotation,
                &spec.annotation_match_template,
            ),
        ] {
            clauses.add_templates(path, field, place, templates, prelude)?;
        }
        if let Some(patterns) = &spec.match_regex {
            clauses.add_regexes(path, patterns, regexes_left)?;
        }
        Ok(clauses)
    }

    fn add_selector(
        &mut self,
        path: &str,
        field: &'static str,
        place: Place,
        selector: &Selector,
    ) -> Result<(), Diagnostic> {
        let clause = |key: &str, test| Clause {
            field,
            place,
            key: key.to_owned(),
            test,
        };
        for (key, value) in &selector.match_labels {
            let path = format!("{path}.matchLabels");
            self.plain
                .push(clause(key, Test::OneOf(vec![value.clone()])).checked(&path)?);
        }
        for (index, requirement) in selector.match_expressions.iter().enumerate() {
            let path = format!("{path}.matchExpressions[{index}]");
            let (operator, values) = (requirement.operator, requirement.values.clone());
            let test = match (operator, values.is_empty()) {
                (Operator::In, false) => Test::OneOf(values),
                (Operator::NotIn, false) => Test::NoneOf(values),
                (Operator::Exists, true) => Test::Present,
                (Operator::DoesNotExist, true) => Test::Absent,
                (_, true) => {
                    return Err(Diagnostic::new(
                        &path,
                        format!("{operator:?} needs at least one value"),
                    ));
                }
                (_, false) => {
                    return Err(Diagnostic::new(
                        &path,
                        format!("{operator:?} takes no values"),
                    ));
                }
            };
            self.plain
                .push(clause(&requirement.key, test).checked(&path)?);
        }
        Ok(())
    }

    fn add_templates(
        &mut self,
        path: &str,
        field: &'static str,
        place: Place,
        templates: &BTreeMap<String, String>,
        prelude: &Prelude,
    ) -> Result<(), Diagnostic> {
        for (key, source) in templates {
            let path = format!("{path}.{field}['{key}']");
            let presence = Clause {
                field,
                place,
                key: key.clone(),
                test: Test::Present,
            }
            .checked(&path)?;
            self.plain.push(presence.clone());
            self.templates.push(TemplateClause {
                presence: Arc::new(presence),
                template: prelude.template(&path, source)?,
            });
        }
        Ok(())
    }

    fn add_regexes(
        &mut self,
        parent: &str,
        patterns: &MatchRegex,
        regexes_left: &mut Allowance,
    ) -> Result<(), Diagnostic> {
        let mut all = Vec::from_iter(
            patterns
                .name
                .iter()
                .map(|pattern| ("name".to_owned(), Place::Name, "", pattern)),
        );
        for (map, place, entries) in [
            ("labels", Place::Label, &patterns.labels),
            ("annotations", Place::Annotation, &patterns.annotations),
        ] {
            all.extend(
                entries.iter().map(|(key, pattern)| {
                    (format!("{map}['{key}']"), place, key.as_str(), pattern)
                }),
            );
        }
        for (path, place, key, pattern) in all {
            let path = format!("{parent}.matchRegex.{path}");
            let test = Test::Matches(Pattern::compile(&path, pattern, regexes_left)?);
            self.plain.push(
                Clause {
                    field: "matchRegex",
                    place,
                    key: key.to_owned(),
                    test,
                }
                .checked(&path)?,
            );
        }
        Ok(())
    }
}
