//! Regular expressions that match a whole value, within the limits for one config.

use std::fmt;

use nsconfig_renderer::Diagnostic;
use regex_automata::meta::{self, Regex};
use regex_syntax::hir::{Hir, Look};

const MAX_PATTERNS: usize = 50;
const MAX_SOURCE_BYTES: usize = 64 << 10;
/// A class such as `\w` or `[a-z]` can stand for a table of all Unicode, which is built while parsing.
const MAX_CLASSES: usize = 500;
const MAX_AUTOMATON_BYTES: usize = 4 << 20;
const MAX_COMPILED_BYTES: usize = 32 << 20;
const SEARCH_CACHE_BYTES: usize = 256 << 10;
/// At worst, a search visits the whole automaton for each byte of the value.
const MAX_BYTES_VISITED: u64 = 4 << 30;

/// What one config's regular expressions have taken so far.
#[derive(Default)]
pub(crate) struct Allowance {
    patterns: usize,
    source_bytes: usize,
    classes: usize,
    compiled_bytes: usize,
}

impl Allowance {
    fn check(&self, path: &str) -> Result<(), Diagnostic> {
        let counts = [
            (self.patterns, MAX_PATTERNS, "regular expressions"),
            (
                self.source_bytes,
                MAX_SOURCE_BYTES,
                "bytes of regular expressions",
            ),
            (
                self.classes,
                MAX_CLASSES,
                "classes of characters in regular expressions",
            ),
            (
                self.compiled_bytes,
                MAX_COMPILED_BYTES,
                "bytes of compiled regular expressions",
            ),
        ];
        match counts.iter().find(|(count, limit, _)| count > limit) {
            Some((_, limit, what)) => Err(Diagnostic::new(
                path,
                format!("the config has more than {limit} {what}"),
            )),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    path: String,
    source: String,
    whole: Regex,
}

impl Pattern {
    pub(crate) fn compile(
        path: &str,
        source: &str,
        used: &mut Allowance,
    ) -> Result<Self, Diagnostic> {
        used.patterns += 1;
        used.source_bytes += source.len();
        let openings = ["[", r"\p", r"\P", r"\w", r"\W", r"\d", r"\D", r"\s", r"\S"];
        used.classes += openings
            .iter()
            .flat_map(|opening| source.matches(opening))
            .count();
        used.check(path)?;
        let whole = build(path, source)?;
        used.compiled_bytes += whole.memory_usage();
        used.check(path)?;
        Ok(Self {
            path: path.to_owned(),
            source: source.to_owned(),
            whole,
        })
    }

    pub(crate) fn matches(&self, value: &str) -> bool {
        self.whole.is_match(value)
    }

    /// Why `value` is not to be searched, where that could take too long.
    pub(crate) fn refusal(&self, value: &str) -> Option<Diagnostic> {
        let longest = MAX_BYTES_VISITED / self.whole.memory_usage().max(1) as u64;
        (value.len() as u64 > longest).then(|| {
            let message = format!(
                "the value passes the limit for a regular expression of this size ({longest} bytes)"
            );
            Diagnostic::new(&self.path, message)
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

fn build(path: &str, source: &str) -> Result<Regex, Diagnostic> {
    let invalid = |problem: &dyn fmt::Display| {
        Diagnostic::new(path, format!("invalid regular expression: {problem}"))
    };
    let parsed = regex_syntax::parse(source).map_err(|error| {
        let (problem, span) = match &error {
            regex_syntax::Error::Parse(error) => (invalid(error.kind()), error.span()),
            regex_syntax::Error::Translate(error) => (invalid(error.kind()), error.span()),
            _ => return invalid(&error),
        };
        problem.at(source, span.start.offset..span.end.offset)
    })?;
    // Anchoring the parsed form leaves no way out of the group, as `a)|(b` would find in text.
    let whole = Hir::concat(vec![Hir::look(Look::Start), parsed, Hir::look(Look::End)]);
    let limits = meta::Config::new()
        .nfa_size_limit(Some(MAX_AUTOMATON_BYTES))
        .hybrid_cache_capacity(SEARCH_CACHE_BYTES)
        // A search keeps a slot for each group in each state, and nothing reads them.
        .which_captures(regex_automata::nfa::thompson::WhichCaptures::Implicit);
    let built = meta::Builder::new()
        .configure(limits)
        .build_from_hir(&whole);
    built.map_err(|error| match error.size_limit() {
        Some(limit) => invalid(&format!(
            "compiled, it passes the size limit of {limit} bytes"
        )),
        None => invalid(&error),
    })
}
