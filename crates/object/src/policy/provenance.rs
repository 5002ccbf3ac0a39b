//! Was a mark written for this very object? It names no UID, as none is known at creation. It names
//! the latest second in which its object can have been created, and only the server sets that.

use nsconfig_api::AdoptionPolicy;
use serde::{Deserialize, Serialize};

use crate::desired_object::DesiredObject;
use crate::digest::Digest;
use crate::marks::{Keyring, Mark, Role};
use crate::observed::Observed;
use crate::time::Time;

/// How long a creation may take. That allows for a read before it, and for both to reach their time limit.
const CREATION_SECONDS: u32 = 75;

/// An object that went while its marks would still have fitted a new one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShortLived {
    uid: Digest,
    created_by: u32,
}

impl ShortLived {
    pub fn of(gone: &Observed, now: Time) -> Option<Self> {
        let created_by = latest(gone).filter(|latest| *latest >= now.stamp())?;
        let uid = gone.uid;
        Some(Self { uid, created_by })
    }

    pub fn created_by(self) -> u32 {
        self.created_by
    }
}

fn latest(observed: &Observed) -> Option<u32> {
    observed.marks().filter_map(|mark| mark.created_by).max()
}

/// What is known of the earlier objects of one name.
#[derive(Clone, Copy)]
pub struct Provenance<'a> {
    pub keyring: &'a Keyring,
    pub short_lived: Option<ShortLived>,
}

impl Provenance<'_> {
    /// Whether the mark was restored onto the object without the operator, or put there by someone who kept it.
    pub fn is_copy(self, mark: &Mark, observed: &Observed) -> bool {
        mark.created_by.is_some_and(|latest| {
            latest < self.birth(observed)
                && !observed.is_just_made
                && !self.keyring.was_restored_between(latest, observed.created)
        })
    }

    /// Whether the marks that give `desired` its role are all copies, and its render does not make up for that.
    pub fn is_unproven(self, desired: &DesiredObject, role: Role, observed: &Observed) -> bool {
        let kind = &desired.key.kind;
        // Whoever could put the mark there could as well have emptied the object. RBAC alone
        // keeps its editors from giving it the rules that a merge would put back.
        let gains_nothing = match role {
            Role::Merged => !kind.is_rbac(),
            _ => kind.is_passive(),
        };
        let mut marks = grounds(desired, role, observed).peekable();
        !gains_nothing
            && desired.entitlement.adoption != Some(AdoptionPolicy::Adopt)
            && marks.peek().is_some()
            && marks.all(|mark| self.is_copy(mark, observed))
    }

    /// For the mark of a new object. `earlier` is the one that last had its name.
    pub fn of_creation(self, earlier: Option<&Observed>, now: Time) -> u32 {
        let short_lived = self.short_lived.map(|it| it.created_by);
        let taken = earlier.and_then(latest).max(short_lived).unwrap_or(0);
        (now.stamp() + CREATION_SECONDS).max(taken.saturating_add(1))
    }

    /// For a mark on an object that exists. A copy stays one until the object is proven to be ours.
    pub fn of_update(self, desired: &DesiredObject, role: Role, observed: &Observed) -> u32 {
        if self.is_unproven(desired, role, observed) {
            let copies = grounds(desired, role, observed);
            return copies.filter_map(|mark| mark.created_by).max().unwrap_or(0);
        }
        let own = observed.mark(&desired.pair);
        let own = own.and_then(|mark| mark.created_by).unwrap_or(0);
        // An object that this turn made may be younger than it looks to `birth`.
        let makers = latest(observed).filter(|_| observed.is_just_made);
        own.max(self.birth(observed)).max(makers.unwrap_or(0))
    }

    fn birth(self, observed: &Observed) -> u32 {
        let earlier = self.short_lived.filter(|it| it.uid != observed.uid);
        let after_earlier = earlier.map_or(1, |it| it.created_by.saturating_add(1));
        observed.created.max(after_earlier)
    }
}

fn grounds<'a>(
    desired: &'a DesiredObject,
    role: Role,
    observed: &'a Observed,
) -> impl Iterator<Item = &'a Mark> {
    observed.marks().filter(move |mark| match role {
        Role::Merged => mark.pair == desired.pair,
        _ => mark.is_makers(),
    })
}
