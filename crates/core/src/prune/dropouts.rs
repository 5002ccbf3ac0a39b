//! Subjects on their way out of an aggregate. They stay in it for as long as objects of their own would stay.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nsconfig_object::{Digest, Name, ObjectKey, Pair, Time};

use super::budget::Expense;

/// A subject that its config no longer selects, and that the config's aggregate still has.
pub struct Dropout {
    pub pair: Pair,
    /// The subject's own.
    pub key: ObjectKey,
    /// Tells this absence from another, so that an approval is good only once.
    pub id: Digest,
    /// The end of its grace period. None while it is suspended.
    pub due_at: Option<Time>,
    /// It still exists, so it counts against the default budget.
    pub is_harmed: bool,
}

impl Dropout {
    pub(super) fn is_due(&self, now: Time) -> bool {
        self.due_at.is_some_and(|time| time <= now)
    }

    pub(super) fn expense(&self, now: Time) -> Expense {
        Expense {
            subject: self.pair.subject.clone(),
            is_due: self.is_due(now),
        }
    }
}

/// One config's dropouts that cost nothing more.
#[derive(Default)]
pub struct Exemptions {
    /// They were approved, or counted with their own objects.
    paid: BTreeSet<Digest>,
    /// They were held. Each that has been deleted since comes with the end of its new grace period.
    held: BTreeMap<Digest, Option<Time>>,
}

impl Exemptions {
    pub fn approve(&mut self, id: Digest) {
        self.paid.insert(id);
    }

    /// A held subject stops counting when it is deleted. That may be a forced sync, so the grace begins anew.
    pub fn renew_grace(&mut self, dropouts: &mut [Dropout], now: Time, grace: Duration) {
        let earlier = std::mem::take(&mut self.held);
        for dropout in dropouts {
            if !dropout.is_due(now) || self.paid.contains(&dropout.id) {
                continue;
            }
            if dropout.is_harmed {
                self.held.insert(dropout.id, None);
            } else if let Some(end) = earlier.get(&dropout.id) {
                dropout.due_at = end.or(Some(now + grace));
                self.held.insert(dropout.id, dropout.due_at);
            }
        }
    }

    /// Those that count against the default budget, and the others. `expenses` are those of the config's objects.
    pub fn partition(
        &mut self,
        dropouts: Vec<Dropout>,
        expenses: &[Expense],
    ) -> (Vec<Dropout>, Vec<Dropout>) {
        let counted: BTreeSet<&Name> = expenses.iter().map(|expense| &expense.subject).collect();
        let is_exempt =
            |it: &&Dropout| self.paid.contains(&it.id) || counted.contains(&it.pair.subject);
        self.paid = dropouts.iter().filter(is_exempt).map(|it| it.id).collect();
        dropouts
            .into_iter()
            .partition(|it| it.is_harmed && it.due_at.is_some() && !self.paid.contains(&it.id))
    }
}
