//! Subjects on their way out of an aggregate. They stay in it for as long as objects of their own would stay.

use std::collections::BTreeSet;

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

/// One config's dropouts that cost nothing more: they were approved, or counted with their own objects.
#[derive(Default)]
pub struct Exemptions(BTreeSet<Digest>);

impl Exemptions {
    pub fn approve(&mut self, id: Digest) {
        self.0.insert(id);
    }

    /// Those that count against the default budget, and the others. `expenses` are those of the config's objects.
    pub fn partition(
        &mut self,
        dropouts: Vec<Dropout>,
        expenses: &[Expense],
    ) -> (Vec<Dropout>, Vec<Dropout>) {
        let counted: BTreeSet<&Name> = expenses.iter().map(|expense| &expense.subject).collect();
        let is_exempt =
            |it: &&Dropout| self.0.contains(&it.id) || counted.contains(&it.pair.subject);
        self.0 = dropouts.iter().filter(is_exempt).map(|it| it.id).collect();
        dropouts
            .into_iter()
            .partition(|it| it.is_harmed && it.due_at.is_some() && !self.0.contains(&it.id))
    }
}
