//! What roll-outs ask of pruning.

use std::collections::BTreeSet;

use nsconfig_object::{ConfigId, Name, Time};

use super::Prune;
use super::budget::Expense;
use super::facts::StrayFacts;

impl Prune {
    /// The config's subjects that have yet to lose an object.
    pub fn leaving(&self, facts: &impl StrayFacts, id: &ConfigId) -> BTreeSet<&Name> {
        let is_unreviewed = self.unreviewed.contains(id);
        let at_work = self.strays.iter().filter(|(key, _)| {
            (is_unreviewed || facts.has_turn_due(key) || self.outwaiting.contains_key(key))
                && facts.is_reachable(key)
        });
        let pairs = at_work
            .flat_map(|(_, stray)| &stray.pairs)
            .filter(|pair| pair.config == *id);
        let reviewed = self
            .summary(id)
            .into_iter()
            .flat_map(|summary| &summary.subjects);
        pairs.map(|pair| &pair.subject).chain(reviewed).collect()
    }

    /// Someone has approved all that the config's edits delete, and an end to their grace period.
    pub(crate) fn hurry(&mut self, id: &ConfigId) {
        for stray in self.strays.values_mut() {
            // What was withdrawn before this process began may have gone with an edit too.
            let is_of_edit = stray.left_by_edit || stray.circumstances.withdrawn_at.is_none();
            if is_of_edit && stray.configs().all(|config| config == id) {
                stray.circumstances.is_approved = true;
                stray.unwanted_since = Some(Time::default());
            }
        }
        self.request_review(Some(id));
    }
}

/// These expenses, and those that later waves of the same revision will add to them.
pub fn with_later_waves(
    facts: &impl StrayFacts,
    id: &ConfigId,
    mut expenses: Vec<Expense>,
) -> Vec<Expense> {
    let later =
        facts.losses_of_later_waves(id, &Vec::from_iter(expenses.iter().map(|it| &it.subject)));
    expenses.extend(later.into_iter().map(|subject| Expense {
        subject,
        is_due: false,
    }));
    expenses
}
