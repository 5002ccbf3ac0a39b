//! The part of a cluster that an installation looks after.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::LazyLock;

use nsconfig_api::{Subject, TextMap};
use nsconfig_object::Name;
use regex::Regex;
use serde::Serialize;

/// A namespace outside the scope is neither selected nor unmatched: its objects stay as they are.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Empty for every namespace.
    pub namespaces: BTreeSet<Name>,
    pub selector: LabelSelector,
}

impl Scope {
    pub(crate) fn is_everything(&self) -> bool {
        self.namespaces.is_empty() && self.selector.is_empty()
    }

    /// `namespace` is none where it does not exist.
    pub(crate) fn contains(&self, name: &str, namespace: Option<&Subject>) -> bool {
        (self.namespaces.is_empty() || self.namespaces.contains(name))
            && namespace.is_none_or(|namespace| self.selector.matches(&namespace.labels))
    }
}

/// A label selector as kubectl's `-l` takes it. The empty one matches everything.
#[derive(Clone, Debug, Default, Serialize)]
pub struct LabelSelector(Vec<Term>);

#[derive(Clone, Debug, Serialize)]
struct Term {
    key: String,
    /// None where any value will do.
    values: Option<Vec<String>>,
    negated: bool,
}

impl LabelSelector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &TextMap) -> bool {
        self.0.iter().all(|term| {
            let is_listed = |value: &str| {
                term.values
                    .as_ref()
                    .is_none_or(|values| values.iter().any(|listed| listed == value))
            };
            labels.get(&term.key).is_some_and(is_listed) != term.negated
        })
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        static TERM: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"^ *(?:! *(?<absent>[[:word:]./-]+)|(?<key>[[:word:]./-]+)(?: *(?<sign>==?|!=) *(?<value>[[:word:].-]*)| +(?<word>in|notin) *\((?<values>[[:word:]., -]+)\))?) *(?:,|$)";
            Regex::new(pattern).expect("the pattern is a constant")
        });
        let (mut terms, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let found = TERM.captures(rest).ok_or_else(|| {
                format!(
                    "cannot read `{rest}`; terms read a=b, a!=b, a, !a, a in (b,c) or a notin (b,c)"
                )
            })?;
            let part = |name: &str| found.name(name).map(|part| part.as_str());
            terms.push(Term {
                key: part("absent")
                    .or(part("key"))
                    .unwrap_or_default()
                    .to_owned(),
                values: part("value").or(part("values")).map(|values| {
                    values
                        .split(',')
                        .map(|value| value.trim().to_owned())
                        .collect()
                }),
                negated: part("absent").is_some()
                    || part("sign") == Some("!=")
                    || part("word") == Some("notin"),
            });
            rest = &rest[found[0].len()..];
        }
        Ok(Self(terms))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selectors_mean_what_they_mean_to_kubectl() {
        let labels = TextMap::from_json(&json!({"team": "a", "x.io/tier": ""}));
        let matches = |text: &str| text.parse::<LabelSelector>().unwrap().matches(&labels);
        for text in [
            "",
            "team=a",
            "team == a, x.io/tier",
            "x.io/tier=",
            "zone!=b",
            "!zone",
            "team in (b, a),zone notin (c)",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in [
            "team=b",
            "team!=a",
            "zone",
            "!team",
            "team notin (a,b)",
            "team=a,zone in (c)",
        ] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn a_broken_selector_is_refused() {
        for text in [
            "team: a",
            "team in a",
            "=a",
            "team=a b",
            "!team=a",
            ",",
            "team in ()",
        ] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }
}
