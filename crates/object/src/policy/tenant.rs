//! Is it the same subject? A name does not tell: another tenant may take it once it is free.

use crate::digest::Digest;
use crate::marks::{Mark, Role, Tenancy};
use crate::names::{Kind, Name, Pair};
use crate::observed::Observed;

/// What tells a subject from others of its name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SubjectIdentity {
    /// Of a ResourceConfig's subject. Any other's follows from its config's kind.
    pub kind: Option<Kind>,
    pub uid: Name,
    /// A keyed digest of what its author wrote. A Namespace has none, as its content is what is in it.
    pub content: Option<Digest>,
    /// In Unix seconds.
    pub created: Option<i64>,
}

/// A subject, as it meets the marks on an object.
#[derive(Clone, Copy)]
pub struct Tenant<'a> {
    pub pair: &'a Pair,
    pub identity: &'a SubjectIdentity,
}

impl Tenant<'_> {
    /// Whether the mark is for a subject of this kind and name.
    pub fn has_name_of(self, mark: &Mark) -> bool {
        let kind = mark.details().subject_kind.as_ref();
        mark.pair.subject == self.pair.subject
            && mark.pair.config.kind() == self.pair.config.kind()
            && kind.is_none_or(|kind| Some(kind) == self.identity.kind.as_ref())
    }

    pub(super) fn has_uid_of(self, mark: &Mark) -> bool {
        let tenancy = mark.details().tenancy.as_ref();
        tenancy.is_some_and(|tenancy| tenancy.subject_uid == self.identity.uid)
    }

    /// Whether the mark is for this very subject. One that names no UID goes by the name.
    pub(super) fn is_subject_of(self, mark: &Mark, observed: &Observed) -> bool {
        let is_same = |tenancy: &Tenancy| {
            let is_enforced = mark.role == Role::Owner;
            let is_alike = tenancy.content.is_some() && tenancy.content == self.identity.content;
            let came_first = (self.identity.created)
                .is_some_and(|created| created <= i64::from(observed.created));
            match observed.is_restored(tenancy) {
                true => is_enforced || is_alike || came_first,
                // The end of the grace period would have let the object go.
                false => is_enforced && is_alike,
            }
        };
        self.has_name_of(mark)
            && (self.has_uid_of(mark) || mark.details().tenancy.as_ref().is_none_or(is_same))
    }

    /// Whether the mark is for an earlier subject, whose name this one has taken.
    pub(super) fn is_successor_in(self, mark: &Mark, observed: &Observed) -> bool {
        (self.has_name_of(mark) || mark.pair == *self.pair) && !self.is_subject_of(mark, observed)
    }

    /// Whether the object is data of an earlier subject of this name, and of nobody else.
    pub fn meets_predecessors_data(self, observed: &Observed) -> bool {
        let mut makers = observed.marks().filter(|mark| mark.is_makers()).peekable();
        makers.peek().is_some()
            && makers.all(|mark| {
                let is_in_shared_use = mark.shared && mark.role == Role::Owner;
                mark.details().tenancy.is_some()
                    && self.is_successor_in(mark, observed)
                    && !is_in_shared_use
            })
    }

    /// Whether the namespace was made for this very subject.
    pub fn has_companion(self, namespace: &Observed) -> bool {
        let mut makers = namespace.marks().filter(|mark| mark.is_makers());
        // A companion that is new beside its old subject is someone else's, with a copy of the mark.
        makers.any(|mark| {
            self.is_subject_of(mark, namespace) && !(mark.is_copy && self.has_uid_of(mark))
        })
    }

    /// Whether the subject is a Namespace.
    pub(crate) fn is_namespace(self) -> bool {
        self.pair.namespace().is_some()
            && self.identity.kind.as_ref().is_none_or(Kind::is_namespace)
    }
}

impl Observed {
    /// Whether the object is enforced for a subject of this name, and has come back from a backup since.
    pub fn was_restored_for(&self, subject: &str) -> bool {
        self.marks().any(|mark| {
            let tenancy = mark.details().tenancy.as_ref();
            mark.role == Role::Owner
                && mark.pair.subject == subject
                && tenancy.is_some_and(|tenancy| self.is_restored(tenancy))
        })
    }
}
