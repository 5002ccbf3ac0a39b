//! The fields that select subjects. Doc comments here are the text of `kubectl explain`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// Selection fields, all of which must hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Selection {
    /// Selects subjects by their labels.
    pub label_selector: Option<Selector>,
    /// Selects subjects by their annotations. Values may be any text.
    pub annotation_selector: Option<Selector>,
    /// Each label must exist and equal its template, rendered for the subject.
    pub label_match_template: BTreeMap<String, String>,
    /// Each annotation must exist and equal its template, rendered for the subject.
    pub annotation_match_template: BTreeMap<String, String>,
    /// Selects subjects by regular expressions, each of which must match a whole value.
    pub match_regex: Option<MatchRegex>,
    /// Selects users with an identity from this provider.
    pub provider_name: Option<String>,
    /// Selects users with an identity whose extra fields match.
    pub identity_extra_field_selector: Option<Selector>,
}

impl Selection {
    /// Whether every subject passes. The incumbent stores empty selectors, which narrow nothing.
    pub fn is_empty(&self) -> bool {
        let selectors = [&self.label_selector, &self.annotation_selector];
        selectors.into_iter().flatten().all(Selector::is_empty)
            && self.label_match_template.is_empty()
            && self.annotation_match_template.is_empty()
            && self
                .match_regex
                .iter()
                .all(|regex| *regex == MatchRegex::default())
            && !self.needs_identities()
    }

    pub fn needs_identities(&self) -> bool {
        self.provider_name.iter().any(|name| !name.is_empty())
            || self
                .identity_extra_field_selector
                .iter()
                .any(|selector| !selector.is_empty())
    }
}

/// A Kubernetes label selector. Every part given must hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Selector {
    /// Each key must exist with this value.
    pub match_labels: BTreeMap<String, String>,
    /// Each requirement must hold.
    pub match_expressions: Vec<Requirement>,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }
}

/// A condition on one key.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    /// The key that the condition is about.
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: Operator,
    /// At least one value for In and NotIn; none for Exists and DoesNotExist.
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// Regular expressions, each of which must match a whole value.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MatchRegex {
    /// Must match the subject's name.
    pub name: Option<String>,
    /// Each label must exist and match.
    pub labels: BTreeMap<String, String>,
    /// Each annotation must exist and match.
    pub annotations: BTreeMap<String, String>,
}
