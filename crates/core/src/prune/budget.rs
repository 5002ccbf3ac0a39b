//! How much a config may remove at once, and the approval of what goes beyond that.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use nsconfig_object::{Digest, Name, ObjectKey, Time};

use super::dropouts::Exemptions;
use crate::configs::{Hold, HoldCause, Spending};

const WINDOW_SECONDS: i64 = 600;
/// The default budget lets this many subjects lose their objects, however few the config has.
const SUBJECTS_ALWAYS_ALLOWED: usize = 10;
const MAX_OFFERS: usize = 8;
const SAMPLE_SIZE: usize = 20;

/// An object that counts against a budget.
#[derive(Clone)]
pub struct Expense {
    pub subject: Name,
    /// Its grace period is over, and it is confirmed.
    pub is_due: bool,
}

#[derive(Clone, Copy)]
pub enum Limit {
    /// The config's `pruneLimit`.
    Deletions(u32),
    /// The default, with how many subjects keep their objects.
    Fleet { unharmed: usize },
}

/// Objects with their UIDs, so that an approval is good only once.
pub type Offer = BTreeSet<(ObjectKey, Digest)>;

#[derive(Default)]
pub struct Budget {
    /// Subjects that have been counted, whose other objects may follow at no cost.
    counted: BTreeMap<Name, i64>,
    /// The latest first. Earlier ones stay good while more deletions pile up behind them.
    offers: VecDeque<(String, Offer)>,
    exemptions: Exemptions,
}

impl Budget {
    pub fn exemptions(&mut self) -> &mut Exemptions {
        &mut self.exemptions
    }
    /// Whether the expenses fit. Those that are due are then spent. Those still to come count too, so that a hold shows at once.
    pub fn spend(
        &mut self,
        spending: &mut Spending,
        limit: Limit,
        expenses: &[Expense],
        now: Time,
    ) -> bool {
        let now = now.unix_seconds();
        self.counted.retain(|_, time| now - *time < WINDOW_SECONDS);
        let cost = |only_due: bool| {
            let chosen = expenses
                .iter()
                .filter(|expense| expense.is_due || !only_due);
            match limit {
                Limit::Deletions(_) => chosen.count(),
                Limit::Fleet { .. } => {
                    let new = chosen.filter(|expense| !self.counted.contains_key(&expense.subject));
                    BTreeSet::from_iter(new.map(|expense| &expense.subject)).len()
                }
            }
        };
        let (due, all) = (cost(true), cost(false));
        let history = match limit {
            Limit::Deletions(_) => &mut spending.deletions,
            Limit::Fleet { .. } => &mut spending.subjects,
        };
        // Waiting out the window does not release what is held.
        let counts = |(time, _): &(i64, usize)| spending.is_held || now - time < WINDOW_SECONDS;
        let recent: usize = history
            .iter()
            .filter(|entry| counts(entry))
            .map(|(_, count)| count)
            .sum();
        let exceeds = |cost: usize| match limit {
            Limit::Deletions(limit) => spending.is_held || recent + cost > limit as usize,
            Limit::Fleet { unharmed } => {
                let harmed = recent + cost;
                cost > 0 && harmed > SUBJECTS_ALWAYS_ALLOWED && 2 * harmed > recent + all + unharmed
            }
        };
        if exceeds(all) {
            spending.is_held |= exceeds(due);
            return false;
        }
        spending.is_held = false;
        if due > 0 {
            history.retain(|(time, _)| now - time < WINDOW_SECONDS);
            match history.last_mut() {
                Some((time, count)) if *time == now => *count += due,
                _ => history.push((now, due)),
            }
        }
        for expense in expenses.iter().filter(|expense| expense.is_due) {
            self.counted.entry(expense.subject.clone()).or_insert(now);
        }
        true
    }

    pub fn offer(&mut self, objects: Offer, cause: HoldCause) -> Hold {
        let token = Digest::of(&Vec::from_iter(objects.iter().map(|(_, uid)| uid))).to_string();
        let hold = Hold {
            token: token.clone(),
            count: objects.len(),
            sample: objects
                .iter()
                .take(SAMPLE_SIZE)
                .map(|(key, _)| key.to_string())
                .collect(),
            cause,
        };
        self.offers.retain(|(earlier, _)| *earlier != token);
        self.offers.push_front((token, objects));
        self.offers.truncate(MAX_OFFERS);
        hold
    }

    /// The objects that this token was given for, once.
    pub fn redeem(&mut self, token: &str) -> Option<Offer> {
        let position = self.offers.iter().position(|(known, _)| known == token)?;
        self.offers.remove(position).map(|(_, objects)| objects)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;
    use std::time::Duration;

    use nsconfig_object::Kind;

    use super::*;

    #[derive(Default)]
    struct Account(Budget, Spending);

    impl Account {
        fn spend(&mut self, limit: Limit, subjects: Range<u32>, seconds: u64) -> bool {
            let expense = |subject: u32| Expense {
                subject: subject.to_string().into(),
                is_due: true,
            };
            let now = Time::default() + Duration::from_secs(seconds);
            self.0.spend(
                &mut self.1,
                limit,
                &Vec::from_iter(subjects.map(expense)),
                now,
            )
        }
    }

    #[test]
    fn deletions_add_up_over_ten_minutes_and_a_hold_outlasts_them() {
        let mut account = Account::default();
        let history = [(0..2, 0), (2..5, 600), (5..6, 1199), (5..6, 9999)];
        let fits = history.map(|(objects, time)| account.spend(Limit::Deletions(3), objects, time));
        assert_eq!(fits, [true, true, false, false]);
    }

    #[test]
    fn the_default_holds_only_more_than_ten_and_more_than_half() {
        for (harmed, unharmed, fits) in [
            (10, 0, true),
            (11, 11, true),
            (11, 10, false),
            (500, 500, true),
            (501, 499, false),
        ] {
            let limit = Limit::Fleet { unharmed };
            assert_eq!(
                Account::default().spend(limit, 0..harmed, 0),
                fits,
                "{harmed} {unharmed}"
            );
        }
    }

    #[test]
    fn subjects_add_up_and_undoing_most_of_a_slip_frees_the_rest() {
        let mut account = Account::default();
        assert!(account.spend(Limit::Fleet { unharmed: 12 }, 0..8, 0));
        assert!(account.spend(Limit::Fleet { unharmed: 12 }, 0..8, 1));
        assert!(!account.spend(Limit::Fleet { unharmed: 6 }, 8..14, 60));
        assert!(!account.spend(Limit::Fleet { unharmed: 6 }, 8..14, 9999));
        assert!(account.spend(Limit::Fleet { unharmed: 11 }, 8..9, 9999));
    }

    #[test]
    fn a_token_approves_only_what_was_held_when_it_was_given() {
        let objects = |count: u32| {
            let object = |name: u32| {
                (
                    ObjectKey::new(Kind::namespace(), "", &name.to_string()),
                    Digest::of(&name),
                )
            };
            Offer::from_iter((0..count).map(object))
        };
        let mut budget = Budget::default();
        let token = budget.offer(objects(4), HoldCause::DefaultBudget).token;
        assert_ne!(
            budget.offer(objects(5), HoldCause::DefaultBudget).token,
            token
        );
        assert_eq!(budget.redeem(&token), Some(objects(4)));
        assert_eq!(budget.redeem(&token), None);
    }
}
