//! Is it ours? A signed mark shows that nsconfig wrote it, for an object of this name. Its serial
//! shows for which: a serial belongs to the first object that it is seen on, and then to no other.

use std::collections::BTreeSet;
use std::sync::Arc;

use nsconfig_api::AdoptionPolicy;
use serde::{Deserialize, Serialize};

use crate::desired_object::DesiredObject;
use crate::digest::Digest;
use crate::few::Few;
use crate::marks::{Keyring, Mark, Role};
use crate::migrate::{ShortLived, is_on_later_object};
use crate::observed::Observed;
use crate::time::Time;

const MOST_SPENT: usize = 1024;

/// A number that nsconfig gives to the marks of one turn, and never again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Serial(pub(crate) u64);

impl Serial {
    /// For a mark that must stay a copy. It is spent from the start. Lower numbers are earlier releases'.
    const NEVER: Self = Self(1 << 32);

    /// The time keeps apart the serials of processes that know nothing of each other.
    pub fn next(self, now: Time) -> Self {
        let micros = now.since(Time::default()).as_micros() as u64;
        Self(micros.max(self.max(Self::NEVER).0 + 1))
    }
}

/// The serials that are on no object any more. Old ones are summed up in a floor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    floor: Serial,
    serials: BTreeSet<Serial>,
}

impl Spent {
    pub fn highest(&self) -> Serial {
        self.serials.last().copied().unwrap_or(self.floor)
    }

    fn contains(&self, serial: Serial) -> bool {
        serial <= self.floor.max(Serial::NEVER) || self.serials.contains(&serial)
    }

    pub fn insert(&mut self, serial: Serial) {
        if !self.contains(serial) {
            self.serials.insert(serial);
        }
        if self.serials.len() > MOST_SPENT {
            self.floor = self.serials.pop_first().unwrap_or(self.floor);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.floor = self.floor.max(other.floor);
        self.serials.retain(|serial| *serial > self.floor);
        other.serials.iter().for_each(|serial| self.insert(*serial));
    }
}

/// What the inventory says of one name.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// The serials that it lists under the name.
    pub listed: Few<Serial>,
    /// The object that they belong to. After a restore, that is the first that shows one.
    pub uid: Option<Digest>,
    pub spent: Arc<Spent>,
    pub short_lived: Option<ShortLived>,
}

impl Provenance {
    /// Notes in each of the object's marks whether it is a copy.
    pub fn judge(&self, observed: &mut Observed, keyring: &Keyring) {
        for index in 0..observed.holdings.len() {
            let mark = &observed.holdings[index].mark;
            let is_copy = match self.listed.contains(&mark.serial) {
                true if self.uid.is_none_or(|uid| uid == observed.uid) => false,
                _ if mark.serial.is_former() => {
                    is_on_later_object(mark, observed, keyring, self.short_lived)
                }
                is_listed => is_listed || self.spent.contains(mark.serial),
            };
            observed.holdings[index].mark.is_copy = is_copy;
        }
    }
}

/// Whether the marks that give `desired` its role are all copies, and its render does not make up for that.
pub fn is_unproven(desired: &DesiredObject, role: Role, observed: &Observed) -> bool {
    let kind = &desired.key.kind;
    // Whoever could put the mark there could as well have emptied the object. RBAC alone
    // keeps its editors from giving it the rules that a merge would put back.
    let gains_nothing = match role {
        Role::Merged => !kind.is_rbac(),
        _ => kind.is_passive(),
    };
    let grounds = observed.marks().filter(|mark| match role {
        Role::Merged => mark.pair == desired.pair,
        _ => mark.is_makers(),
    });
    let mut grounds = grounds.peekable();
    !gains_nothing
        && desired.entitlement.adoption != Some(AdoptionPolicy::Adopt)
        && grounds.peek().is_some()
        && grounds.all(|mark| mark.is_copy)
}

/// The serial for a mark that replaces `old`. A copy stays one until the object is proven to be ours.
pub fn serial_after(old: Option<&Mark>, is_copy: bool, fresh: Serial) -> Serial {
    match old.filter(|old| old.is_copy == is_copy && !old.serial.is_former()) {
        Some(old) => old.serial,
        None if is_copy => Serial::NEVER,
        None => fresh,
    }
}
