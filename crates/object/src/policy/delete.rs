//! May nsconfig delete an object, for good or to make it again?

use nsconfig_api::{DeletionPolicy, Template};

use super::provenance::is_unproven;
use crate::desired_object::DesiredObject;
use crate::fields::dispute;
use crate::marks::{Mark, Role};
use crate::names::{Kind, ObjectKey, Pair, RetainKinds};
use crate::observed::Observed;
use crate::planner::Purpose;

/// A pair that is known for certain to no longer render the object. Only the model makes these.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Leaver {
    pub pair: Pair,
    pub retain: bool,
}

impl Leaver {
    pub fn pair(&self) -> &Pair {
        &self.pair
    }
}

/// How an object stands.
#[derive(Clone, Copy)]
pub struct ObjectFacts<'a> {
    pub key: &'a ObjectKey,
    pub observed: &'a Observed,
    pub is_own_namespace: bool,
    /// Their accounts may no longer write it, so their marks do not keep it.
    pub powerless: &'a [Pair],
}

impl ObjectFacts<'_> {
    fn is_undeletable(self, pair: &Pair) -> bool {
        self.is_own_namespace || self.key.is_undeletable_for(pair)
    }
}

/// Delete, Retain or Withdraw, for `pair`, one of `leavers`. None where its mark stays for now, or is not there.
pub fn release_of(
    object: ObjectFacts,
    pair: &Pair,
    leavers: &[Leaver],
    is_wanted: bool,
) -> Option<Purpose> {
    let leaver = |mark: &Mark| leavers.iter().find(|leaver| leaver.pair == mark.pair);
    let stays = |mark: &Mark| mark.role == Role::Retained || leaver(mark).is_none();
    let retains = |mark: &Mark| {
        mark.deletion_policy == Some(DeletionPolicy::Retain)
            || leaver(mark).is_some_and(|leaver| leaver.retain)
            || object.is_undeletable(&mark.pair)
    };
    let mark = object.observed.mark(pair)?;
    let counts = |other: &&Mark| {
        other.pair != *pair
            && (!object.powerless.contains(&other.pair) || other.is_retained() || retains(other))
    };
    let others = || object.observed.marks().filter(counts);
    let makers = || others().filter(|other| other.is_makers());
    let has_guest = others().any(|other| stays(other) && !object.key.is_subject_of(&other.pair));
    match mark.role {
        Role::Retained => None,
        Role::Merged => Some(Purpose::Withdraw),
        Role::Owner if retains(mark) => Some(Purpose::Retain),
        Role::Owner if makers().any(stays) => Some(Purpose::Withdraw),
        // Where all owners leave at once, the one that retains it goes first, or the object goes whole.
        Role::Owner if makers().any(retains) => None,
        Role::Owner if is_wanted || has_guest => None,
        Role::Owner => Some(Purpose::Delete),
    }
}

/// Whether an object whose immutable field is to change may be made again, or why not.
pub fn may_recreate(
    object: ObjectFacts,
    desired: &DesiredObject,
    all: &[DesiredObject],
    leavers: &[Leaver],
    is_data: bool,
) -> Result<(), &'static str> {
    let agrees = |mark: &Mark| {
        let mut renders = all.iter().filter(|other| other.pair == mark.pair);
        let is_alike = |other: &DesiredObject| {
            other.digest == desired.digest
                || other.priority < desired.priority
                || (other.recreate && dispute(&other.body, &desired.body).is_none())
        };
        let has_left = |leaver: &Leaver| leaver.pair == mark.pair && !leaver.retain;
        mark.role == Role::Owner && (renders.any(is_alike) || leavers.iter().any(has_left))
    };
    let mut marks = object.observed.marks();
    let role = object
        .observed
        .mark(&desired.pair)
        .or(marks.next())
        .map(|mark| mark.role);
    if is_data || object.is_undeletable(&desired.pair) {
        Err("it holds data, so not even `recreate` has it made again")
    } else if role != Some(Role::Owner) {
        Err("`recreate` makes again only what nsconfig owns; delete it, or change the template")
    } else if is_unproven(desired, Role::Owner, object.observed) {
        Err("its mark was written for an earlier object, so adopt it first")
    } else if !desired.may_create {
        Err("it is not made again while its subject is being deleted")
    } else if !desired.recreate {
        Err("set `recreate: true` on the template to have it deleted and made again")
    } else if !object.observed.marks().all(agrees) {
        Err("`recreate` makes it again only if all that render it agree")
    } else {
        Ok(())
    }
}

/// Whether the template has an object made again when an immutable field changes.
pub fn recreates(template: &Template, kind: &Kind) -> bool {
    template.recreate.unwrap_or(kind.is_binding())
}

/// Whether an object with this stated policy stays once it is no longer rendered.
pub fn retains(stated: Option<DeletionPolicy>, key: &ObjectKey, kinds: &RetainKinds) -> bool {
    stated.map_or_else(
        || kinds.contains(&key.kind),
        |policy| policy == DeletionPolicy::Retain,
    )
}

/// A tenant could keep a grant, an account, a quota or a network rule by making it the owner of a volume claim.
pub fn may_own_data(kind: &Kind) -> bool {
    !kind.is_rbac() && !kind.is_guard() && !kind.is_service_account()
}

/// Whether the volume claims around such an object are listed before it is deleted.
pub fn needs_claim_search(kind: &Kind, policy: Option<DeletionPolicy>) -> bool {
    policy != Some(DeletionPolicy::Delete) && may_own_data(kind)
}

/// Whether any of the object's own marks says that it stays.
pub fn protects(observed: &Observed, key: &ObjectKey, kinds: &RetainKinds) -> bool {
    observed.marks().any(|mark| match mark.role {
        Role::Retained => true,
        Role::Owner => retains(mark.deletion_policy, key, kinds),
        Role::Merged => false,
    })
}
