//! What a failed or unfinished render leaves unknown.

use nsconfig_object::{ObjectKey, Pair, Problem, Reason, Time};
use nsconfig_renderer::{Diagnostic, Rendered, Source};

use super::environment::Environment;
use crate::config::{Answer, Config, Outline, has_run_out};

/// What is wrong with a pair's render.
#[derive(Clone, Default, PartialEq)]
pub struct Trouble {
    pub problems: Vec<(Option<ObjectKey>, Problem)>,
    /// The parts that gave no result. None stands for all of them.
    unknown: Vec<Option<Source>>,
    /// An answer is still to come.
    pub is_waiting: bool,
    /// Whoever previews without the key is refused lookups that the operator is not.
    pub is_callers: bool,
    /// Any of these may be an object of ours with a mistyped `apiVersion` or `kind`.
    pub unserved: Vec<ObjectKey>,
    unserved_templates: Vec<Source>,
    /// The templates that failed to render, each with the position of its problem.
    pub failed_templates: Vec<(usize, usize)>,
}

impl Trouble {
    pub fn is_forbidden(&self) -> bool {
        let mut problems = self.problems.iter();
        problems.any(|(_, problem)| problem.reason == Reason::Forbidden)
    }

    /// Whether the pair may render more than it claims.
    pub fn is_incomplete(&self) -> bool {
        !self.unknown.is_empty()
    }

    /// Its problems, but for those of a template that `is_too_early`, and so only waits.
    pub fn failures(
        &self,
        is_too_early: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = (Option<&ObjectKey>, &Problem)> {
        let is_failure = move |(position, _): &(usize, _)| {
            let mut failed = self.failed_templates.iter();
            !failed.any(|(template, of)| of == position && is_too_early(*template))
        };
        let problems = self.problems.iter().enumerate().filter(is_failure);
        problems.map(|(_, (key, problem))| (key.as_ref(), problem))
    }

    /// Whether this template's objects may be among that, or are not served.
    pub fn leaves_open(&self, template: usize) -> bool {
        let is_it = |source: &Option<Source>| {
            source.is_none_or(|source| source == Source::Template(template))
        };
        self.unknown.iter().any(is_it)
            || self
                .unserved_templates
                .contains(&Source::Template(template))
    }

    /// Whether the object may be among that.
    pub fn may_hide(&self, key: &ObjectKey, outline: &Outline, subject: &str) -> bool {
        let is_alike =
            |other: &ObjectKey| other.kind.name() == key.kind.name() && other.name == key.name;
        let may_render =
            |source: &Option<Source>| outline.renders(*source, key, Some(subject)) != Answer::No;
        self.unserved.iter().any(is_alike) || self.unknown.iter().any(may_render)
    }

    /// Whether an object that the pair had, and that no template gave now, stays for that.
    /// A tenant can make a template fail, and must keep neither a grant nor an exception by it.
    pub fn keeps(&self, key: &ObjectKey, config: &Config, pair: &Pair, now: Time) -> bool {
        let (outline, subject) = (&config.outline, pair.subject.as_str());
        let is_revoked = || {
            let mut exceptions = config.exceptions_of(subject);
            key.kind.is_binding() || exceptions.any(|it| has_run_out(it, now))
        };
        self.is_incomplete()
            && (self.is_waiting
                || pair.is_aggregate()
                || self.unknown.contains(&None)
                || !(self.is_callers || is_revoked())
                || self.may_hide(key, outline, subject))
    }

    pub(super) fn note(
        &mut self,
        source: Option<Source>,
        diagnostic: &Diagnostic,
        otherwise: Reason,
    ) {
        self.unknown.push(source);
        if diagnostic.is_pending() {
            self.is_waiting = true;
            return;
        }
        let problem = problem_of(diagnostic, otherwise);
        if let (Some(Source::Template(index)), Reason::RenderFailed) = (source, problem.reason) {
            self.failed_templates.push((index, self.problems.len()));
        }
        self.problems.push((None, problem));
    }

    pub(super) fn leave_open(&mut self, source: Source) {
        self.unknown.push(Some(source));
    }

    pub(super) fn note_unplaced(
        &mut self,
        unplaced: &Rendered,
        pair: &Pair,
        environment: &dyn Environment,
    ) {
        let key = ObjectKey::of(&unplaced.object);
        let api_version = unplaced.object["apiVersion"].as_str().unwrap_or_default();
        let problem = environment.why_unserved(pair, api_version, key.kind.name());

        self.is_waiting |= problem.is_none();
        if problem
            .as_ref()
            .is_none_or(|problem| problem.reason != Reason::KindNotServed)
        {
            self.unknown.push(Some(unplaced.source));
        }
        self.problems
            .extend(problem.map(|problem| (Some(key.clone()), problem)));
        self.unserved.push(key);
        self.unserved_templates.push(unplaced.source);
    }

    /// Nothing is known of what the pair renders. With no problem, that is still to come.
    pub(super) fn total(problem: Option<Problem>) -> Self {
        Self {
            is_waiting: problem.is_none(),
            problems: Vec::from_iter(problem.map(|problem| (None, problem))),
            unknown: vec![None],
            ..Self::default()
        }
    }
}

pub(super) fn problem_of(diagnostic: &Diagnostic, otherwise: Reason) -> Problem {
    let reason = if diagnostic.is_forbidden() {
        Reason::Forbidden
    } else if diagnostic.is_unavailable() {
        Reason::Unavailable
    } else if diagnostic.is_lookup_failure() {
        Reason::LookupFailed
    } else {
        otherwise
    };
    Problem::new(reason, diagnostic)
}
