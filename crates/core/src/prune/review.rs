//! One config's strays at a review: which go, which are held, and what is told of the rest.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_object::{ConfigId, Name, ObjectKey, Pair, Problem, Purpose, Reason, Time};

use super::budget::{Budget, Expense, Limit, Offer};
use super::dropouts::Dropout;
use super::facts::{Barrier, DeletionTerms, StrayFacts};
use super::stray::{Release, Stray, StrayStage};
use crate::configs::{Hold, HoldCause, Record, Spending};

/// How a config's strays stood at the last review.
#[derive(Default, PartialEq)]
pub struct Summary {
    /// Their release is under way.
    pub releasing: u32,
    /// In their grace period, or suspended.
    pub pending: u32,
    /// The subjects of all these.
    pub subjects: BTreeSet<Name>,
    /// The earliest end of a grace period.
    pub next_due: Option<Time>,
    /// Held by a budget, or for want of knowing how the config went.
    pub held: u32,
    /// Objects that stay though no longer rendered, each with its subject and why.
    pub deferred: Vec<(ObjectKey, Name, Problem)>,
}

/// Objects whose grace period has begun, each with its subject.
#[derive(Debug)]
pub struct Announcement {
    pub config: ConfigId,
    pub objects: Vec<(ObjectKey, Name)>,
    pub due_at: Time,
}

#[derive(Default)]
pub struct ConfigReview {
    pub summary: Summary,
    /// More may follow once other work is done, so nothing is counted yet.
    pub is_partial: bool,
    pub releases: Vec<(ObjectKey, Release)>,
    pub dropouts: Vec<Dropout>,
    /// Deferred, and open to approval.
    doubted: Offer,
}

#[derive(Default)]
pub struct Ruling {
    /// Each with whether it may be deleted.
    pub released: Vec<(ObjectKey, bool)>,
    /// The subjects that leave the aggregate.
    pub dropped: Vec<Pair>,
    pub hold: Option<Hold>,
    pub announcement: Option<Announcement>,
}

impl ConfigReview {
    pub fn note_barrier(
        &mut self,
        key: &ObjectKey,
        stray: &Stray,
        subject: Name,
        barrier: Barrier,
    ) {
        if barrier.is_temporary() {
            self.summary.subjects.insert(subject.clone());
        }
        if matches!(barrier, Barrier::Doubt(_)) {
            self.doubted.insert((key.clone(), stray.uid));
        }
        let reason = match barrier {
            Barrier::Forbidden(_) => Reason::Forbidden,
            _ => Reason::DeletionDeferred,
        };
        match barrier {
            Barrier::Evaluating => self.summary.releasing += 1,
            Barrier::Paused => self.summary.pending += 1,
            Barrier::Doubt(why) | Barrier::Firm(why) | Barrier::Forbidden(why) => {
                let problem = Problem::new(reason, format!("it is kept, as {why}"));
                self.summary.deferred.push((key.clone(), subject, problem));
            }
        }
    }

    pub fn decide(
        &mut self,
        facts: &impl StrayFacts,
        terms: &DeletionTerms,
        strays: &mut BTreeMap<ObjectKey, Stray>,
        budget: &mut Budget,
        spending: &mut Spending,
    ) -> Ruling {
        let (id, prune_limit, is_unexplained) = (
            &terms.record.config,
            terms.record.prune_limit,
            terms.is_unexplained,
        );
        let (counted, mut free): (Vec<_>, Vec<_>) = std::mem::take(&mut self.releases)
            .into_iter()
            .partition(|(key, release)| strays[key].counts(facts, terms, key, release));
        for (key, release) in &mut free {
            if let Some(stray) = strays.get_mut(key) {
                stray.leave_hold(facts, release);
            }
        }
        let exemptions = budget.exemptions();
        exemptions.renew_grace(&mut self.dropouts, facts.now(), facts.grace(id));
        let ends_of_grace = counted.iter().chain(&free).map(|(_, it)| it.due_at);
        let ends_of_grace = ends_of_grace.chain(self.dropouts.iter().filter_map(|it| it.due_at));
        self.summary.next_due = ends_of_grace.filter(|end| facts.now() < *end).min();

        let expense = |(key, release): &(ObjectKey, Release)| Expense {
            subject: release.loser(key),
            is_due: is_ready(&strays[key], release),
        };
        let mut expenses = Vec::from_iter(counted.iter().map(expense));
        let dropouts = std::mem::take(&mut self.dropouts);
        let (mut counted_dropouts, mut free_dropouts) =
            budget.exemptions().partition(dropouts, &expenses);
        // A `pruneLimit` counts only deletions.
        if prune_limit.is_some() {
            free_dropouts.append(&mut counted_dropouts);
        }
        expenses.extend(counted_dropouts.iter().map(|it| it.expense(facts.now())));
        let whole = super::waves::with_later_waves(facts, id, expenses.clone());
        let mut offer = std::mem::take(&mut self.doubted);
        let mut cause = HoldCause::Deferred;
        let members = BTreeSet::from_iter(counted_dropouts.iter().map(|it| it.key.to_string()));
        if self.is_partial {
            self.summary.releasing += expenses.len() as u32;
        } else if expenses.is_empty()
            && free
                .iter()
                .any(|(key, _)| strays[key].circumstances.is_approved)
        {
            // All that was held is approved, and the count starts anew.
            *spending = Spending::default();
        } else if expenses.is_empty() {
            // The hold ends only where the review has left out none of the config's deletions.
            let Summary {
                deferred,
                releasing,
                pending,
                ..
            } = &self.summary;
            spending.is_held &=
                !(terms.is_evaluated && deferred.is_empty() && releasing + pending == 0);
        } else if !is_unexplained
            && budget.spend(
                spending,
                limit(facts, terms.record, &whole),
                &whole,
                facts.now(),
            )
        {
            free.extend(counted);
            free_dropouts.extend(counted_dropouts);
        } else {
            cause = match prune_limit {
                _ if is_unexplained => HoldCause::UnknownManner,
                Some(limit) => HoldCause::PruneLimit(limit),
                None => HoldCause::DefaultBudget,
            };
            self.summary.held = expenses.len() as u32;
            offer.extend(counted_dropouts.into_iter().map(|it| (it.key, it.id)));
            for (key, release) in counted {
                if let Some(stray) = strays.get_mut(&key) {
                    stray.was_held = release.due_at <= facts.now();
                    offer.insert((key, stray.uid));
                }
            }
        }
        let mut decision = self.proceed(facts, id, free, strays);
        decision.dropped = self.drop_members(free_dropouts, facts.now());
        decision.hold = (!offer.is_empty()).then(|| budget.offer(offer, cause));
        let sample = decision.hold.iter_mut().flat_map(|hold| &mut hold.sample);
        for member in sample.filter(|it| members.contains(*it)) {
            *member = format!("the entry of {member} under scope: Config");
        }
        decision
    }

    /// The dropouts that leave now, of those that no budget holds. Their own objects go first.
    fn drop_members(&mut self, mut dropouts: Vec<Dropout>, now: Time) -> Vec<Pair> {
        dropouts.retain(|it| !self.summary.subjects.contains(&it.pair.subject));
        let (due, waiting): (Vec<_>, Vec<_>) = dropouts
            .into_iter()
            .partition(|it| it.is_due(now) && !self.is_partial);
        self.summary.pending += waiting.len() as u32;
        due.into_iter().map(|it| it.pair).collect()
    }

    /// Releases what is ready, of those that no budget holds.
    fn proceed(
        &mut self,
        facts: &impl StrayFacts,
        id: &ConfigId,
        releases: Vec<(ObjectKey, Release)>,
        strays: &mut BTreeMap<ObjectKey, Stray>,
    ) -> Ruling {
        let mut decision = Ruling::default();
        for (key, release) in releases {
            let Some(stray) = strays.get_mut(&key) else {
                continue;
            };
            if is_ready(stray, &release) {
                decision.released.push((key, is_deletion(&release)));
            } else if release.due_at <= facts.now() {
                self.summary.releasing += 1;
            } else {
                self.summary.pending += 1;
                if release.purpose != Purpose::Retain
                    && !std::mem::replace(&mut stray.is_announced, true)
                {
                    let announcement = decision.announcement.get_or_insert_with(|| Announcement {
                        config: id.clone(),
                        objects: Vec::new(),
                        due_at: release.due_at,
                    });
                    announcement
                        .objects
                        .push((key, release.pair.subject.clone()));
                }
            }
        }
        decision
    }
}

pub fn is_deletion(release: &Release) -> bool {
    matches!(release.purpose, Purpose::Delete | Purpose::Recreate)
}

fn is_ready(stray: &Stray, release: &Release) -> bool {
    stray.stage == StrayStage::Confirmed
        || (stray.stage == StrayStage::Released { may_delete: false } && is_deletion(release))
}

pub fn limit(facts: &impl StrayFacts, record: &Record, expenses: &[Expense]) -> Limit {
    record.prune_limit.map(Limit::Deletions).unwrap_or_else(|| {
        let harmed = BTreeSet::from_iter(expenses.iter().map(|expense| &expense.subject));
        let unharmed = facts.subjects_served_beside(&record.config, &harmed);
        Limit::Fleet { unharmed }
    })
}
