//! The forms of an aggregate's subjects, in the order in which they are tried.
//!
//! Of two that collide, the later is blamed. What is written comes first, so no tenant can take another's entry.

use std::collections::BTreeMap;
use std::sync::Arc;

use nsconfig_api::Subject;
use nsconfig_object::{Metadata, Name};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Suspicion {
    /// The server has taken this form.
    Accepted,
    /// The subject was written before this process began, in a form that is not known.
    Inherited,
    Changed,
    Refused,
}

/// One form of one subject.
#[derive(Clone)]
pub(super) struct Suspect {
    pub name: Name,
    pub subject: Arc<Subject>,
    pub suspicion: Suspicion,
}

/// Among equals, whoever changed last comes last.
pub(super) fn in_order(suspects: impl Iterator<Item = Suspect>) -> Vec<Suspect> {
    let mut suspects = Vec::from_iter(suspects);
    suspects.sort_by_cached_key(|it| (it.suspicion, Metadata::of(&it.subject.object()).version()));
    suspects
}

/// The subjects at these indices. A later form of one replaces an earlier.
pub(super) fn subjects_of(
    suspects: &[Suspect],
    indices: impl Iterator<Item = usize>,
) -> Vec<&Subject> {
    let forms = indices.map(|index| (&suspects[index].name, &*suspects[index].subject));
    BTreeMap::from_iter(forms).into_values().collect()
}
