//! Refuses an object in which empty data has turned a restriction into "all".
//!
//! There are many ways for a list to come out empty, so none is followed. A template's *patterns* are the objects
//! that it gives when all of its data is there. A field that is filled in those must not be open in an object.

mod fields;
mod likeness;

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::analysis::Analyzer;
use crate::diagnostic::Diagnostic;
use crate::limits::MAX_COMPARISONS;
use fields::{
    Family, OF_PEERS, filled_in, has_authors_keys, holds_peers, is_empty, is_hollow,
    is_never_stored_empty, is_open, is_open_at, is_scope, is_whole_from_values, may_be_absent,
    narrows, narrows_peer, of_rules_under, quoted_in,
};
pub(crate) use fields::{are_mentioned_in, may_narrow, stands_for, states_only};
use likeness::closest;

/// A template with one of these may have restrictions whose keys it does not spell out.
const SIGNS: [&str; 3] = ["Policy", "ReferenceGrant", "rules"];

/// The restrictions of one template.
pub(crate) struct Restrictions {
    patterns: Vec<Value>,
    /// The keys that the template fills somewhere. They decide where no pattern shows the structure.
    filled_keys: BTreeSet<String>,
    /// The lists that it names in a way that the patterns do not show, as with a key from a loop.
    hidden_keys: Vec<&'static str>,
}

/// The path of a field that came out open.
struct Opened(String);

impl Restrictions {
    /// `None` for a template that has none.
    pub(crate) fn of(source: &str, helpers: &str, analyzer: &mut Analyzer) -> Option<Self> {
        let keys = filled_in(source).chain(filled_in(helpers));
        let filled_keys = BTreeSet::from_iter(keys.map(str::to_owned));
        if filled_keys.is_empty() && !SIGNS.iter().any(|it| source.contains(it)) {
            return None;
        }
        let patterns = analyzer.filled_objects(source);
        let shown = String::from_iter(patterns.iter().map(Value::to_string));
        let is_hidden = |key: &&str| !shown.contains(&format!("\"{key}\":"));
        Some(Self {
            hidden_keys: quoted_in(source)
                .chain(quoted_in(helpers))
                .filter(is_hidden)
                .collect(),
            patterns,
            filled_keys,
        })
    }

    /// For all objects of one render, as the template gave them.
    pub(crate) fn check<'a>(
        &self,
        field: &str,
        objects: impl IntoIterator<Item = &'a Value>,
    ) -> Result<(), Diagnostic> {
        let patterns = Vec::from_iter(&self.patterns);
        let mut walk = Walk {
            filled_keys: &self.filled_keys,
            hidden_keys: &self.hidden_keys,
            family: Family::Other,
            is_in_peer: false,
            steps_left: MAX_COMPARISONS,
        };
        for object in objects {
            walk.family = Family::of(object);
            let result = walk.one_of(object, &patterns);
            if walk.steps_left == 0 {
                let message = format!(
                    "the template passes the limit on work ({MAX_COMPARISONS} comparisons of its rules and selectors)"
                );
                return Err(Diagnostic::new(field, message));
            }
            let kind = object["kind"].as_str().unwrap_or_default();
            result.map_err(|opened| opened.diagnose(field, kind))?;
        }
        Ok(())
    }
}

impl Opened {
    fn below(self, step: &str) -> Self {
        Self(format!("{step}{}", self.0))
    }

    fn diagnose(self, field: &str, kind: &str) -> Diagnostic {
        const MEANING: &str = "comes out empty, which Kubernetes takes for \"all\"";
        let key = self.0.rsplit('.').next().unwrap_or_default();
        let key = Some(key).filter(|key| key.bytes().all(|byte| byte.is_ascii_alphabetic()));
        Diagnostic::new(field, format!("{} {MEANING}", key.unwrap_or("a rule or selector")))
            .with_detail(format!("{} of the {kind} {MEANING}", self.0))
            .with_hint(
                "leave the whole rule or object out with `if`; to mean all, write that rule out in an `else`",
            )
    }
}

struct Walk<'a> {
    filled_keys: &'a BTreeSet<String>,
    hidden_keys: &'a [&'static str],
    family: Family,
    is_in_peer: bool,
    steps_left: usize,
}

impl Walk<'_> {
    /// For an object or a list item, which may have come from any of these patterns.
    fn one_of(&mut self, value: &Value, patterns: &[&Value]) -> Result<(), Opened> {
        let sources = closest(value, patterns, &mut self.steps_left);
        if sources.iter().any(|source| is_whole_from_values(source)) {
            return Ok(());
        }
        match sources.is_empty() {
            true => self.value(value, patterns, false),
            false => self.value(value, &sources, true),
        }
    }

    /// `is_traced` says that `value` came from one of the patterns.
    fn value(&mut self, value: &Value, patterns: &[&Value], is_traced: bool) -> Result<(), Opened> {
        self.steps_left = self.steps_left.saturating_sub(patterns.len());
        if self.steps_left == 0 {
            return Ok(());
        }
        if let Value::Array(items) = value {
            let known = patterns.iter().filter_map(|pattern| pattern.as_array());
            let known = Vec::from_iter(known.flatten());
            self.steps_left = self.steps_left.saturating_sub(known.len());
            let verbatim: HashSet<&Value> = known.iter().copied().collect();
            let rules = items
                .iter()
                .enumerate()
                .filter(|(_, item)| !verbatim.contains(item));
            // Kubernetes reads a null in a list of rules as a rule with no fields.
            for (index, rule) in rules.filter(|(_, item)| item.is_object() || item.is_null()) {
                self.one_of(rule, &known)
                    .map_err(|opened| opened.below(&format!("[{index}]")))?;
            }
            return Ok(());
        }
        let patterns = self.allowing(value, patterns, is_traced)?;
        let fields = value.as_object().into_iter().flatten();
        for (key, field) in fields.filter(|(_, field)| field.is_object() || field.is_array()) {
            // Keys in these are names that people choose, and no fields of Kubernetes.
            if ["metadata", "matchLabels", "data", "stringData"].contains(&key.as_str()) {
                continue;
            }
            let known = Vec::from_iter(patterns.iter().filter_map(|pattern| pattern.get(key)));
            if known.iter().any(|pattern| is_whole_from_values(pattern)) {
                continue;
            }
            let was_in_peer = self.is_in_peer;
            self.is_in_peer |= holds_peers(self.family, key);
            let result = self.value(field, &known, is_traced);
            self.is_in_peer = was_in_peer;
            result
                .and_then(|()| self.empty_rule(key, field, &known))
                .and_then(|()| self.hidden_restriction(key, field, &known))
                .map_err(|opened| opened.below(&format!(".{key}")))?;
        }
        Ok(())
    }

    /// A NetworkPolicy's rule that is empty admits all, so the subject's data may not be that rule.
    fn empty_rule(&self, key: &str, list: &Value, patterns: &[&Value]) -> Result<(), Opened> {
        if self.family != Family::NetworkPolicy || !["ingress", "egress"].contains(&key) {
            return Ok(());
        }
        let known = Vec::from_iter(patterns.iter().filter_map(|it| it.as_array()).flatten());
        let is_stated = |rule: &&Value| is_empty(rule) || is_whole_from_values(rule);
        match list.as_array().and_then(|it| it.iter().position(is_empty)) {
            Some(index) if !known.is_empty() && !known.iter().any(is_stated) => {
                Err(Opened(format!("[{index}]")))
            }
            _ => Ok(()),
        }
    }

    /// A rule with computed keys must have each list that one of them may stand for.
    fn hidden_restriction(
        &mut self,
        key: &str,
        list: &Value,
        patterns: &[&Value],
    ) -> Result<(), Opened> {
        let known = Vec::from_iter(patterns.iter().filter_map(|it| it.as_array()).flatten());
        let expected = of_rules_under(self.family, key).iter();
        for key in expected.filter(|key| self.hidden_keys.contains(key)) {
            let rules = list.as_array().into_iter().flatten().enumerate();
            for (index, rule) in rules.filter(|(_, rule)| is_open(&rule[key])) {
                let sources = closest(rule, &known, &mut self.steps_left);
                if !sources.into_iter().any(has_authors_keys) {
                    return Err(Opened(format!("[{index}].{key}")));
                }
            }
        }
        Ok(())
    }

    /// The patterns that leave open all that `map` has open.
    fn allowing<'p>(
        &self,
        map: &Value,
        patterns: &[&'p Value],
        is_traced: bool,
    ) -> Result<Vec<&'p Value>, Opened> {
        if !is_traced || patterns.is_empty() {
            return match self.opened_unseen(map, patterns) {
                Some(key) => Err(Opened(format!(".{key}"))),
                None => Ok(patterns.to_vec()),
            };
        }
        let mut allowing = Vec::new();
        let mut culprit = None;
        for &pattern in patterns {
            let unseen = || self.opened_unseen(map, &[pattern]);
            match self.opened(map, pattern).or_else(unseen) {
                Some(key) => culprit = Some(key),
                None => allowing.push(pattern),
            }
        }
        match culprit.filter(|_| allowing.is_empty()) {
            Some(key) => Err(Opened(format!(".{key}"))),
            None => Ok(allowing),
        }
    }

    /// A restriction that `pattern` fills, and that `map` leaves empty or out.
    fn opened<'p>(&self, map: &Value, pattern: &'p Value) -> Option<&'p str> {
        let is_opened = |key: &str, filled: &Value| {
            let narrows =
                narrows(self.family, key) || (self.is_in_peer && narrows_peer(pattern, key));
            match is_scope(key) {
                true => {
                    let is_gone =
                        map[key].is_null() || (map[key].is_array() && is_hollow(&map[key]));
                    let mut parts = filled.as_array().into_iter().flatten().chain([filled]);
                    is_gone && parts.any(|part| self.opened(&Value::Null, part).is_some())
                }
                false => narrows && !is_open_at(pattern, key) && self.is_open_in(map, key),
            }
        };
        let mut fields = pattern.as_object()?.iter();
        let stated = fields.find(|(key, filled)| is_opened(key, filled));
        let may_be_computed = |key: &&str| {
            self.is_in_peer && self.hidden_keys.contains(key) && !has_authors_keys(pattern)
        };
        let computed = || {
            OF_PEERS
                .into_iter()
                .filter(may_be_computed)
                .find(|key| is_open(&map[key]))
        };
        stated.map(|(key, _)| key.as_str()).or_else(computed)
    }

    /// An empty restriction that no pattern shows, since a function such as `dict` has built it.
    fn opened_unseen<'m>(&self, map: &'m Value, patterns: &[&Value]) -> Option<&'m str> {
        let is_stated = |key: &str| {
            let mut patterns = patterns.iter();
            patterns.any(|pattern| pattern.get(key).is_some() && is_open_at(pattern, key))
        };
        let mut keys = map.as_object()?.keys();
        let key = keys.find(|key| {
            let is_suspect = self.filled_keys.contains(*key) || is_never_stored_empty(key);
            let is_of_peer = self.is_in_peer && OF_PEERS.contains(&key.as_str());
            ((is_suspect && narrows(self.family, key)) || is_of_peer)
                && self.is_open_in(map, key)
                && !is_stated(key)
        })?;
        Some(key)
    }

    fn is_open_in(&self, map: &Value, key: &str) -> bool {
        if key == "egress" {
            let items = |key: &str| map[key].as_array().into_iter().flatten();
            return items(key).next().is_none() && !items("policyTypes").any(|it| it == "Egress");
        }
        is_open_at(map, key) && !(map[key].is_null() && may_be_absent(self.family, key))
    }
}
