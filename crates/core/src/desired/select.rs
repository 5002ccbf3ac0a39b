//! The one answer to "is this subject selected?".

use std::borrow::Cow;

use nsconfig_api::Subject;
use nsconfig_matcher::{Mismatch, Verdict};
use nsconfig_object::{Pair, Time};
use nsconfig_renderer::{Diagnostic, Lookup};

use super::descent::has_controller_from;
use super::subjects::{Extent, Subjects};
use crate::config::Config;
use crate::settings::Settings;

pub enum SubjectMatch<'a> {
    Selected(Cow<'a, Subject>),
    /// Neither selected nor unmatched: its objects stay as they are.
    OutOfScope,
    Undecided(Diagnostic),
    Mismatch(Mismatch),
    /// The config is a bundle for another namespace.
    OtherBundle,
    Absent,
    /// An edit may have selected it, and too little of it was kept to tell.
    Abridged,
    /// The config made it, through some chain of configs or controllers.
    Descendant,
    /// Its owner references say the same. A tenant can write those, so it still gets the config's policies.
    Controlled(Cow<'a, Subject>),
}

/// Why a subject is passed over, though the selectors match it.
#[derive(Clone, Copy, PartialEq)]
pub enum Skip {
    SystemNamespace,
    Descendant,
}

impl Skip {
    /// For a subject that is not selected, with this result.
    pub(super) fn of(
        result: &SubjectMatch,
        config: &Config,
        subject: &Subject,
        lookup: &dyn Lookup,
    ) -> Option<Self> {
        let skip = match result {
            SubjectMatch::Descendant => Self::Descendant,
            // Nobody expects the system's own Namespaces to be served, unless a label asks for it.
            SubjectMatch::Mismatch(why)
                if why.is_system()
                    && (!config.subjects.kind().is_namespace()
                        || config.matcher.required_label().is_some()) =>
            {
                Self::SystemNamespace
            }
            _ => return None,
        };
        matches!(
            config.matcher.decide(subject, &[], true, lookup),
            Verdict::Match
        )
        .then_some(skip)
    }
}

pub fn select<'a>(
    config: &'a Config,
    pair: &Pair,
    subjects: &'a Subjects,
    settings: &Settings,
    lookup: &dyn Lookup,
    now: Time,
) -> SubjectMatch<'a> {
    let with_values = |subject| config.with_values(&pair.subject, subject, now);
    if !subjects.is_in_scope(pair, &settings.scope) {
        return SubjectMatch::OutOfScope;
    }
    let known = subjects.get(&config.subjects, &pair.subject);
    match (config.bundle_namespace(), known) {
        (Some(bundle), _) if bundle != pair.subject => SubjectMatch::OtherBundle,
        (Some(_), Some(known)) => {
            SubjectMatch::Selected(with_values(Cow::Borrowed(&known.subject)))
        }
        (Some(bundle), None) => {
            let absent = Subject::absent_namespace(bundle);
            if settings.scope.contains(bundle, Some(&absent)) {
                SubjectMatch::Selected(with_values(Cow::Owned(absent)))
            } else {
                SubjectMatch::Absent
            }
        }
        (None, None) => SubjectMatch::Absent,
        (None, Some(known)) if subjects.descends_from(known, &pair.config) => {
            SubjectMatch::Descendant
        }
        (None, Some(known))
            if known.extent == Extent::Abridged
                && !config
                    .matcher
                    .rules_out(&known.subject, settings.allow_system_namespaces) =>
        {
            SubjectMatch::Abridged
        }
        (None, Some(known)) => {
            let subject = with_values(Cow::Borrowed(&known.subject));
            let identities = if config.needs_identities() {
                subjects.identities_of(&subject)
            } else {
                Vec::new()
            };
            let allows_system = settings.allow_system_namespaces;
            match config
                .matcher
                .decide(&subject, &identities, allows_system, lookup)
            {
                Verdict::NoMatch(mismatch)
                    if known.extent != Extent::Unreadable || mismatch.rests_on_metadata() =>
                {
                    SubjectMatch::Mismatch(mismatch)
                }
                _ if known.extent == Extent::Unreadable => {
                    SubjectMatch::Undecided(Diagnostic::new(
                        "spec.subject",
                        "the subject is nested too deep to be read, so its objects stay as they are",
                    ))
                }
                Verdict::Match => {
                    match has_controller_from(config, &subject, &settings.keyring, lookup) {
                        Ok(false) => SubjectMatch::Selected(subject),
                        Ok(true)
                            if config
                                .kinds()
                                .any(|kind| config.is_policy_for_subjects(&kind)) =>
                        {
                            SubjectMatch::Controlled(subject)
                        }
                        Ok(true) => SubjectMatch::Descendant,
                        Err(diagnostic) => SubjectMatch::Undecided(diagnostic),
                    }
                }
                Verdict::NoMatch(mismatch) => SubjectMatch::Mismatch(mismatch),
                Verdict::Undecided(diagnostic) => SubjectMatch::Undecided(diagnostic),
            }
        }
    }
}
