//! What is kept of a live object: its marks, and digests of its values.
//!
//! Field managers only say where to look. A pair's values are in place if the values under its
//! manager have the digest of its render, and nobody can bring that about by naming a manager.

mod fixed;
mod holding;

use std::sync::Arc;

pub use fixed::Fixed;
use holding::applied_under;
pub use holding::{Holding, applied_fields, project};
use nsconfig_api::{DeletionPolicy, FieldPath};
use serde_json::Value;

use crate::digest::Digest;
use crate::few::Few;
use crate::fields::{FieldSet, excluded, field, has_spec, into_spec, spec_of};
use crate::marks::{
    Believed, Keyring, ManagedFields, Mark, Metadata, RESET_MANAGER, Role, Seal, Tenancy,
    believed_marks,
};
use crate::names::{Kind, ObjectKey, Pair};
use crate::pool::Pool;
use crate::time::Time;
use crate::values::{canonical, remove_stale_defaults};

/// Values that a new object would not have, as far as can be told without the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Leftovers {
    digest: Digest,
    /// The server has shown that it would put them back.
    pub are_defaults: bool,
}

/// A digest of a live object: enough to notice drift, and small enough to keep for every object.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub uid: Digest,
    /// The UID itself, where it is a UUID.
    uuid: Option<[u8; 16]>,
    /// Zero where the server's versions are not numbers.
    pub version: u64,
    /// In Unix seconds, and zero where it is not known.
    pub(crate) created: u32,

    pub terminating: bool,
    pub holdings: Few<Holding>,
    pub(crate) traits: Arc<Traits>,
}

/// What the objects of one template nearly always have alike, so that one copy serves them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Traits {
    pub fixed: Fixed,
    /// It has the label of Kubernetes' own roles and bindings.
    pub is_bootstrap: bool,
    /// What only others hold, outside metadata and status.
    pub foreign: Option<Arc<FieldSet>>,
    /// Another manager shares fields with us, so dropping them from an apply would not remove them.
    pub overlapped: bool,
    pub leftovers: Option<Leftovers>,
    /// The server has shown that what the template sets to null would stay, as a claim's class does.
    pub cannot_clear: bool,
}

impl Observed {
    /// The marks of `earlier` that `is_remembered` picks stand in for any that someone has since stripped or edited.
    pub fn read(
        key: &ObjectKey,
        object: &Value,
        keyring: &Keyring,
        earlier: Option<&Self>,
        is_remembered: impl Fn(&Mark) -> bool,
    ) -> Self {
        let metadata = Metadata::of(object);
        let marks = known_marks(key, &metadata, keyring, earlier, is_remembered);
        Self::with_marks(key, object, &metadata, marks, earlier)
    }

    pub(crate) fn with_marks(
        key: &ObjectKey,
        object: &Value,
        metadata: &Metadata,
        marks: Vec<Believed>,
        earlier: Option<&Self>,
    ) -> Self {
        let uid = Digest::of(&metadata.uid);
        let mut seals = Vec::new();
        let holdings = marks.into_iter().map(|believed| {
            let own = Seal::all(key, &believed.mark.pair);
            let holding = Holding::read(key, object, applied_under(&own, metadata), believed);
            seals.extend(own);
            holding
        });
        let mut observed = Self {
            uid,
            uuid: parse_uuid(&metadata.uid),
            version: metadata.version(),
            created: metadata.created().unwrap_or(0) as u32,

            terminating: metadata.deletion_timestamp.is_some(),
            holdings: holdings.collect(),
            traits: Arc::new(Traits {
                fixed: Fixed::of(&key.kind, object),
                is_bootstrap: key.kind.is_rbac()
                    && object["metadata"]["labels"]["kubernetes.io/bootstrapping"].is_string(),
                ..Traits::default()
            }),
        };
        if observed.enforced().next().is_some() {
            observed.note_others(metadata, &seals);
            observed.note_leftovers(&key.kind, object, metadata);
        }
        if let Some(earlier) = earlier.filter(|earlier| earlier.uid == uid) {
            observed.keep_confirmations(earlier);
        }
        observed
    }

    fn note_others(&mut self, metadata: &Metadata, seals: &[Seal]) {
        let is_others = |entry: &ManagedFields| {
            !(entry.is_status() || (entry.is_apply() && seals.iter().any(|seal| seal.names(entry))))
        };
        if !metadata.managed_fields.iter().any(is_others) {
            return;
        }
        let ours = FieldSet::union(self.enforced().map(|holding| &*holding.fields));
        self.traits_mut().overlapped = metadata.fields_of(is_others).overlaps(&ours);
        let theirs = metadata.fields_of(|entry| is_others(entry) && entry.manager != RESET_MANAGER);
        let mut foreign = theirs.minus(&ours);
        foreign.remove(&[field("metadata")]);
        foreign.remove(&[field("status")]);
        self.traits_mut().foreign = (!foreign.is_empty()).then(|| Arc::new(foreign));
    }

    fn note_leftovers(&mut self, kind: &Kind, object: &Value, metadata: &Metadata) {
        let Some(tidied) = self.without_leftovers(kind, object, metadata) else {
            return;
        };
        if has_spec(object, &tidied) {
            return;
        }
        let present = canonical(kind, spec_of(object));
        if present != canonical(kind, tidied) {
            let digest = Digest::of(&present);
            self.traits_mut().leftovers = Some(Leftovers {
                digest,
                are_defaults: false,
            });
        }
    }

    /// What the object is to hold outside its metadata and status, before the server adds its defaults.
    /// None where anything may stay.
    pub(crate) fn without_leftovers(
        &self,
        kind: &Kind,
        object: &Value,
        metadata: &Metadata,
    ) -> Option<Value> {
        if self.enforced().any(|holding| holding.mark.exact) {
            let mut ours = match &*self.holdings {
                [only] => project(&only.fields, object),
                all => project(&FieldSet::union(all.iter().map(|it| &*it.fields)), object),
            };
            for mark in self.marks() {
                excluded::copy(&mut ours, &mark.details().excluded, object);
            }
            let role = FieldPath::of_keys(&["roleRef"]);
            excluded::copy(&mut ours, [excluded::replicas(), &role], object);
            return Some(into_spec(ours));
        }
        if !self.marks().any(|mark| mark.is_owners()) || object.get("spec").is_none() {
            return None;
        }
        let mut held = metadata.fields_of(|entry| entry.manager != RESET_MANAGER);
        for path in self.marks().flat_map(|mark| &mark.details().excluded) {
            held.insert(&excluded::fields_of(path));
        }
        let mut spec = spec_of(object);
        remove_stale_defaults(kind, &mut spec, &held).then_some(spec)
    }

    fn keep_confirmations(&mut self, earlier: &Self) {
        // Whoever has left may have taken a value along.
        let has_lost_a_mark = earlier.marks().any(|it| self.mark(&it.pair).is_none());
        for holding in self.holdings.iter_mut() {
            holding.confirmed = earlier.holding(&holding.mark.pair).is_some_and(|old| {
                old.confirmed
                    && !has_lost_a_mark
                    && (&old.mark, &old.fields, old.values)
                        == (&holding.mark, &holding.fields, holding.values)
            });
        }
        self.traits_mut().cannot_clear = earlier.traits.cannot_clear
            && earlier.traits.foreign == self.traits.foreign
            && earlier.marks().eq(self.marks());
        if let (Some(new), Some(old)) = (&mut self.traits_mut().leftovers, earlier.traits.leftovers)
        {
            new.are_defaults = old.are_defaults && old.digest == new.digest;
        }
    }

    pub fn unmarked(uid: &str, terminating: bool) -> Self {
        Self {
            uid: Digest::of(&uid),
            terminating,
            ..Self::default()
        }
    }

    /// An object of which only these reminders of its marks are known.
    pub fn remembered(uid: Digest, marks: &[Mark]) -> Self {
        let holding = |mark: &Mark| Holding {
            mark: mark.clone(),
            fields: Arc::default(),
            values: Digest::default(),
            intact: false,
            complete: false,
            confirmed: false,
        };
        Self {
            uid,
            holdings: marks.iter().map(holding).collect(),
            ..Self::default()
        }
    }

    /// Whether the two call for the same steps.
    pub fn is_like(&self, other: &Self) -> bool {
        self.uid == other.uid
            && self.terminating == other.terminating
            && *self.holdings == *other.holdings
            && self.traits.foreign == other.traits.foreign
            && self.traits.leftovers == other.traits.leftovers
    }

    pub fn created_at(&self) -> Time {
        Time::from_unix_seconds(self.created.into())
    }

    /// Whether someone has since changed what these marks stand for.
    pub fn is_damaged_in(&self, later: &Self) -> bool {
        let has_other_extras = self.traits.foreign != later.traits.foreign
            || self.traits.leftovers != later.traits.leftovers;
        self.holdings.iter().any(|old| {
            later.holding(&old.mark.pair).is_none_or(|new| {
                // A value that is its field's default shows only in `fields`.
                new.mark.digest == old.mark.digest
                    && (new.values != old.values
                        || new.fields != old.fields
                        || (new.mark.exact && has_other_extras))
            })
        })
    }

    pub(crate) fn uid_text(&self) -> Option<String> {
        let mut text = format!("{:032x}", u128::from_be_bytes(self.uuid?));
        for position in [8, 13, 18, 23] {
            text.insert(position, '-');
        }
        Some(text)
    }

    /// Whether this Namespace is a later copy of the one that the tenancy was written on.
    pub fn is_restored(&self, tenancy: &Tenancy) -> bool {
        tenancy.uid.is_some_and(|uid| uid != self.uid)
            || tenancy
                .created_by
                .is_some_and(|latest| i64::from(self.created) > latest)
    }

    pub fn marks(&self) -> impl Iterator<Item = &Mark> + Clone {
        self.holdings.iter().map(|holding| &holding.mark)
    }

    pub fn mark(&self, pair: &Pair) -> Option<&Mark> {
        self.holding(pair).map(|holding| &holding.mark)
    }

    pub fn holding(&self, pair: &Pair) -> Option<&Holding> {
        self.holdings
            .iter()
            .find(|holding| holding.mark.pair == *pair)
    }

    pub fn enforced(&self) -> impl Iterator<Item = &Holding> {
        self.holdings
            .iter()
            .filter(|holding| holding.mark.is_enforced())
    }

    pub(crate) fn traits_mut(&mut self) -> &mut Traits {
        Arc::make_mut(&mut self.traits)
    }

    /// Objects from one template nearly always have equal field sets and traits.
    pub fn intern(&mut self, field_sets: &mut Pool<FieldSet>, traits: &mut Pool<Traits>) {
        for holding in self.holdings.iter_mut() {
            field_sets.intern(&mut holding.fields);
        }
        if let Some(foreign) = &mut self.traits_mut().foreign {
            field_sets.intern(foreign);
        }
        traits.intern(&mut self.traits);
    }
}

/// The marks on the object, and stand-ins for those of `earlier` that it has lost. In the order of their pairs.
pub fn known_marks(
    key: &ObjectKey,
    metadata: &Metadata,
    keyring: &Keyring,
    earlier: Option<&Observed>,
    is_remembered: impl Fn(&Mark) -> bool,
) -> Vec<Believed> {
    let mut marks = believed_marks(keyring, key, metadata);
    let earlier = earlier.filter(|earlier| earlier.uid == Digest::of(&metadata.uid));
    for known in earlier
        .into_iter()
        .flat_map(Observed::marks)
        .filter(|mark| is_remembered(mark))
    {
        // Whoever kept a copy of an old mark could put it back: one that lets the object go, or an earlier object's.
        let is_old = |it: &Believed| {
            let is_earlier = it.mark.serial < known.serial && !known.serial.is_unnamed();
            let lets_go = it.mark.is_retained() && known.is_enforced();
            it.mark.pair == known.pair && (is_earlier || lets_go)
        };
        let had_old_one = marks.extract_if(.., |it| is_old(it)).count() > 0;
        let mut stand_in = known.clone();
        match known.role {
            // Anyone may free a retained object of its mark.
            Role::Retained if !had_old_one => continue,
            // It is let go once more, which writes its mark again.
            Role::Retained => {
                (stand_in.role, stand_in.deletion_policy) =
                    (Role::Owner, Some(DeletionPolicy::Retain));
            }
            _ => {}
        }
        add_stand_in(&mut marks, stand_in);
    }
    marks
}

/// Unless its pair has a mark.
fn add_stand_in(marks: &mut Vec<Believed>, mark: Mark) {
    if let Err(index) = marks.binary_search_by(|believed| believed.mark.pair.cmp(&mark.pair)) {
        marks.insert(
            index,
            Believed {
                mark,
                is_signed: false,
            },
        );
    }
}

fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let is_uuid = text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && !text.contains(|c: char| c.is_ascii_uppercase());
    let number = u128::from_str_radix(&text.replace('-', ""), 16).ok();
    number.filter(|_| is_uuid).map(u128::to_be_bytes)
}
