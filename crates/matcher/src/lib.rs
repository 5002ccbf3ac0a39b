//! Decides whether a config selects a subject, and says why not.

mod clause;
mod mismatch;
mod pattern;

use std::sync::Arc;

use nsconfig_api::{Identity, Selector, Spec, Subject, TextMap, is_system_namespace};
use nsconfig_renderer::{Diagnostic, Lookup, Prelude, StatusWatch, TimeLimit};

use clause::{Clause, Clauses, Place, TemplateClause, Test};
pub use mismatch::Mismatch;
use mismatch::{Reason, shortened};

#[derive(Clone, Debug)]
pub enum Verdict {
    Match,
    NoMatch(Mismatch),
    /// A match template failed, so whatever the subject has must stay as it is.
    Undecided(Diagnostic),
}

/// A label selector by itself, such as a wave's.
pub struct LabelSelector(Vec<Clause>);

impl LabelSelector {
    /// `path` names it in errors.
    pub fn compile(path: &str, selector: &Selector) -> Result<Self, Diagnostic> {
        Ok(Self(Clauses::of_labels(path, selector)?.plain))
    }

    pub fn matches(&self, labels: &TextMap) -> bool {
        self.0
            .iter()
            .all(|clause| clause.test.accepts(labels.get(&clause.key)))
    }
}

pub struct Matcher {
    /// The spec names the one namespace that its subjects are in.
    names_namespace: bool,
    required: Conditions,
    /// The entries of `anyOf`.
    alternatives: Vec<Conditions>,
    status: StatusWatch,
}

/// All of them must hold.
struct Conditions {
    on_subject: Vec<Arc<Clause>>,
    /// One and the same identity must pass all of these.
    on_identity: Vec<Arc<Clause>>,
    templates: Vec<TemplateClause>,
}

impl Matcher {
    pub fn compile(spec: &Spec) -> Result<Self, Diagnostic> {
        for (index, wave) in spec.waves().iter().enumerate() {
            if let Some(selector) = &wave.selector {
                LabelSelector::compile(&format!("spec.rollout.waves[{index}].selector"), selector)?;
            }
        }
        let prelude = Prelude::compile(spec)?;
        let mut regexes_left = pattern::Allowance::default();
        let mut compile = |path: &str, selection| {
            Clauses::compile(path, selection, &prelude, &mut regexes_left).map(Conditions::new)
        };
        let selection = &spec.selection;
        let required = compile("spec", selection)?;
        let alternatives = spec.any_of.iter().flatten().enumerate();
        let alternatives =
            alternatives.map(|(index, entry)| compile(&format!("spec.anyOf[{index}]"), entry));
        Ok(Self {
            names_namespace: spec
                .subject
                .iter()
                .any(|subject| subject.namespace.is_some()),
            required,
            alternatives: alternatives.collect::<Result<_, _>>()?,
            status: prelude.status_watch(),
        })
    }

    /// Whether the subject's name, labels or annotations alone show that it is not selected.
    pub fn rules_out(&self, subject: &Subject, allow_system_namespaces: bool) -> bool {
        let fails = |it: &Conditions| it.on_subject.iter().any(|it| is_failed(it, subject, None));
        ineligible(subject, allow_system_namespaces || self.names_namespace).is_some()
            || fails(&self.required)
            || (!self.alternatives.is_empty() && self.alternatives.iter().all(fails))
    }

    /// A label that every selected subject has, as its key and value.
    pub fn required_label(&self) -> Option<(&str, &str)> {
        self.required
            .on_subject
            .iter()
            .find_map(|clause| match &clause.test {
                Test::OneOf(values) if clause.place == Place::Label && values.len() == 1 => {
                    Some((&*clause.key, &*values[0]))
                }
                _ => None,
            })
    }

    /// Whether any match so far may have depended on a subject's status or `resourceVersion`.
    pub fn has_read_status(&self) -> bool {
        self.status.was_read()
    }

    pub fn has_templates(&self) -> bool {
        let mut all = self.alternatives.iter().chain([&self.required]);
        all.any(|conditions| !conditions.templates.is_empty())
    }

    /// `identities` are those that belong to the subject, where it is a user.
    pub fn decide(
        &self,
        subject: &Subject,
        identities: &[Identity],
        allow_system_namespaces: bool,
        lookup: &dyn Lookup,
    ) -> Verdict {
        if let Some(reason) = ineligible(subject, allow_system_namespaces || self.names_namespace) {
            return Verdict::NoMatch(Mismatch(reason));
        }
        let mut time = TimeLimit::default();
        let required = self.required.decide(subject, identities, lookup, &mut time);
        if self.alternatives.is_empty() || matches!(required, Verdict::NoMatch(_)) {
            return required;
        }
        let mut mismatches = Vec::new();
        let mut undecided = None;
        for alternative in &self.alternatives {
            match alternative.decide(subject, identities, lookup, &mut time) {
                Verdict::Match => return required,
                Verdict::NoMatch(mismatch) => mismatches.push(mismatch),
                Verdict::Undecided(error) => _ = undecided.get_or_insert(error),
            }
        }
        match undecided {
            Some(error) => Verdict::Undecided(error),
            None => Verdict::NoMatch(Mismatch(Reason::NoAlternative(mismatches))),
        }
    }
}

impl Conditions {
    fn new(Clauses { plain, templates }: Clauses) -> Self {
        let (on_identity, on_subject) = plain
            .into_iter()
            .map(Arc::new)
            .partition(|clause| matches!(clause.place, Place::Provider | Place::Extra));
        Self {
            on_subject,
            on_identity,
            templates,
        }
    }

    fn decide(
        &self,
        subject: &Subject,
        identities: &[Identity],
        lookup: &dyn Lookup,
        time: &mut TimeLimit,
    ) -> Verdict {
        let reason = first_failure(&self.on_subject, subject, None)
            .or_else(|| self.identity_failure(subject, identities));
        if let Some(reason) = reason {
            return Verdict::NoMatch(Mismatch(reason));
        }
        match self
            .on_subject
            .iter()
            .find_map(|clause| clause.refusal(subject))
        {
            Some(error) => Verdict::Undecided(error),
            None => self.decide_templates(subject, lookup, time),
        }
    }

    fn identity_failure(&self, subject: &Subject, identities: &[Identity]) -> Option<Reason> {
        if self.on_identity.is_empty() {
            return None;
        }
        let mut closest = Reason::NoIdentity;
        for identity in identities {
            let reason = first_failure(&self.on_identity, subject, Some(identity))?;
            // An identity from the right provider explains more than one from another.
            if !matches!(&closest, Reason::Clause { clause, .. } if clause.place == Place::Extra) {
                closest = reason;
            }
        }
        Some(closest)
    }

    /// One clause that surely fails decides, whatever became of the others.
    fn decide_templates(
        &self,
        subject: &Subject,
        lookup: &dyn Lookup,
        time: &mut TimeLimit,
    ) -> Verdict {
        let mut verdict = Verdict::Match;
        for TemplateClause { presence, template } in &self.templates {
            let actual = presence.value_in(subject, None).unwrap_or_default();
            let wanted = match time
                .run(template, || template.render_text(subject, lookup))
                .flatten()
            {
                Ok(wanted) => wanted,
                Err(error) if error.is_missing_key() => {
                    return Verdict::NoMatch(Mismatch(Reason::MissingKey(error)));
                }
                Err(error) => {
                    if matches!(verdict, Verdict::Match) {
                        verdict = Verdict::Undecided(error);
                    }
                    continue;
                }
            };
            // A label cannot hold the line break that ends a template written after `|`.
            let text = match presence.place {
                Place::Label => wanted.text.trim(),
                _ => &wanted.text,
            };
            if text != actual {
                return Verdict::NoMatch(Mismatch(Reason::Template {
                    clause: Arc::clone(presence),
                    actual: shown(subject, presence, actual),
                    wanted: (!wanted.secret).then(|| shortened(text)),
                }));
            }
        }
        verdict
    }
}

fn ineligible(subject: &Subject, allow_system_namespaces: bool) -> Option<Reason> {
    let is_excluded = !allow_system_namespaces && subject.home().is_some_and(is_system_namespace);
    is_excluded.then_some(Reason::SystemNamespace)
}

/// A Secret's annotations can hold its values, as the one that `kubectl apply` writes does.
fn shown(subject: &Subject, clause: &Clause, actual: &str) -> Box<str> {
    match subject.is_secret() && clause.place == Place::Annotation {
        true => "(withheld)".into(),
        false => shortened(actual),
    }
}

fn first_failure(
    clauses: &[Arc<Clause>],
    subject: &Subject,
    identity: Option<&Identity>,
) -> Option<Reason> {
    let clause = clauses.iter().find(|it| is_failed(it, subject, identity))?;
    let actual = clause.value_in(subject, identity);
    Some(Reason::Clause {
        clause: Arc::clone(clause),
        actual: actual.map(|actual| shown(subject, clause, actual)),
    })
}

fn is_failed(clause: &Clause, subject: &Subject, identity: Option<&Identity>) -> bool {
    clause.refusal(subject).is_none() && !clause.test.accepts(clause.value_in(subject, identity))
}
