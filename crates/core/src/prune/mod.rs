//! The whole path of a deletion or a withdrawal: unwanted → grace → confirmed → budget → released.

mod budget;
mod check;
mod dropouts;
mod facts;
mod gather;
mod order;
mod review;
mod stray;
mod waves;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use budget::{Budget, Expense};
pub use check::{Check, CheckId, Names, SearchFailure, VolumeClaimOwners};
pub use dropouts::Dropout;
use dropouts::Exemptions;
pub use facts::{Barrier, Circumstances, DeletionTerms, Departures, StrayFacts};
use nsconfig_object::{ConfigId, Name, ObjectKey, Pair, Problem, Time};
pub use review::Announcement;
use review::{ConfigReview, Summary};
pub use stray::Release;
use stray::{Stray, StrayStage};

use crate::configs::{Hold, HoldCause, Record, Spending};

const CHECK_PAUSE: Duration = Duration::from_secs(2);
const SEARCH_PAUSE: Duration = Duration::from_secs(15);
/// However many strays there are, reviewing them takes a small share of the time.
const PAUSE_PER_STRAY: Duration = Duration::from_micros(20);
/// While there are strays, reviews are at most this far apart, so that no end of a suspension is missed.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Review {
    /// Each must end in [`Prune::end_check`].
    pub checks: BTreeMap<CheckId, Check>,
    pub announcements: Vec<Announcement>,
    /// The configs whose record has another hold than before.
    pub new_holds: Vec<ConfigId>,
    pub(crate) released: Vec<ObjectKey>,
    /// The subjects that leave their config's aggregate.
    pub(crate) dropped: Vec<Pair>,
    /// For the configs' records.
    pub(crate) accounts: Vec<(ConfigId, Spending, Option<Hold>)>,
}

#[derive(Default)]
pub struct Prune {
    strays: BTreeMap<ObjectKey, Stray>,
    summaries: BTreeMap<ConfigId, Summary>,
    budgets: BTreeMap<ConfigId, Budget>,
    /// When each check may begin again. None while it is under way.
    checks: BTreeMap<CheckId, Option<Time>>,
    /// Configs with news that no review has taken in.
    unreviewed: BTreeSet<ConfigId>,
    next_review: Option<Time>,
    rests_until: Time,
    /// Released objects that wait for what came after them to go, each with since when.
    outwaiting: BTreeMap<ObjectKey, Time>,
    /// What a preview has released past each config's budget.
    foreseen: BTreeMap<ConfigId, Vec<Expense>>,
    /// The objects of those, so that none is counted twice.
    foreseen_keys: BTreeSet<ObjectKey>,
}

/// Reading.
impl Prune {
    pub fn summary(&self, id: &ConfigId) -> Option<&Summary> {
        self.summaries.get(id)
    }

    pub fn is_busy(&self, id: &ConfigId) -> bool {
        self.unreviewed.contains(id)
            || self
                .summary(id)
                .is_some_and(|summary| summary.releasing > 0)
    }

    /// Objects that stay though no longer rendered, each with its subject and why.
    pub fn problems(
        &self,
        id: &ConfigId,
    ) -> impl Iterator<Item = (&Name, Option<&ObjectKey>, &Problem)> + use<'_> {
        let deferred = self
            .summary(id)
            .into_iter()
            .flat_map(|summary| &summary.deferred);
        deferred.map(|(key, subject, problem)| (subject, Some(key), problem))
    }

    /// The strays that would be data if they owned a volume claim.
    pub fn possible_owners(&self, facts: &impl StrayFacts) -> Vec<ObjectKey> {
        self.strays
            .keys()
            .filter(|key| facts.may_be_data(key))
            .cloned()
            .collect()
    }

    /// How many of a preview's deletions the config's budget would hold, and why. Only a server
    /// can tell the `recreations` among them.
    pub fn foreseen_hold(
        &self,
        facts: &impl StrayFacts,
        record: &Record,
        recreations: usize,
    ) -> Option<(usize, HoldCause)> {
        let id = &record.config;
        let mut expenses = self.foreseen.get(id).cloned().unwrap_or_default();
        if record.prune_limit.is_some() {
            let expense = Expense {
                subject: Default::default(),
                is_due: true,
            };
            expenses.extend(std::iter::repeat_n(expense, recreations));
        }
        let limit = review::limit(facts, record, &expenses);
        let fits = expenses.is_empty()
            || Budget::default().spend(&mut record.spending.clone(), limit, &expenses, facts.now());
        (!fits).then(|| {
            (
                expenses.len(),
                record
                    .prune_limit
                    .map_or(HoldCause::DefaultBudget, HoldCause::PruneLimit),
            )
        })
    }

    /// How the object stands as a stray, with whether it may be deleted where it has been released.
    pub fn stray(&self, key: &ObjectKey) -> Option<(Circumstances, Option<bool>)> {
        let stray = self.strays.get(key)?;
        let released = match stray.stage {
            StrayStage::Released { may_delete } => Some(may_delete),
            _ => None,
        };
        Some((stray.circumstances, released))
    }

    pub fn next_review(&self) -> Option<Time> {
        self.next_review.map(|time| time.max(self.rests_until))
    }
}

/// Taking in changes.
impl Prune {
    /// Something has changed that may bear on any stray, and must be looked at before this config is called ready.
    pub(crate) fn request_review(&mut self, id: Option<&ConfigId>) {
        if !self.strays.is_empty() || !self.summaries.is_empty() {
            self.next_review = Some(Time::default());
            if let Some(id) = id.filter(|id| self.summaries.contains_key(id)) {
                self.unreviewed.insert(id.clone());
            }
        }
    }

    /// A hold may have lost its strays, or an aggregate may have a dropout, so a review is due even with no stray.
    pub(crate) fn note_record(&mut self) {
        self.next_review = Some(Time::default());
    }

    /// The object's claims or marks have changed.
    pub(crate) fn reconsider(&mut self, facts: &impl StrayFacts, key: &ObjectKey) {
        let (pairs, uid) = (facts.unbacked(key), facts.uid(key));
        let old = self.take(key);
        let Some(uid) = uid else { return };
        let is_same =
            |old: &Stray| old.uid == uid && pairs.iter().all(|pair| old.pairs.contains(pair));
        let mut stray = old.filter(is_same).unwrap_or_default();
        if pairs.is_empty() && !stray.pairs.is_empty() {
            return;
        }
        if stray.uid != uid {
            stray.uid = uid;
            stray.circumstances.horizon = facts.now();
        }
        stray.pairs = pairs;
        self.insert(key, stray);
    }

    fn take(&mut self, key: &ObjectKey) -> Option<Stray> {
        let stray = self.strays.remove(key)?;
        self.unreviewed.extend(stray.configs().cloned());
        self.next_review = Some(Time::default());
        Some(stray)
    }

    fn insert(&mut self, key: &ObjectKey, stray: Stray) {
        if stray.configs().next().is_some() {
            self.unreviewed.extend(stray.configs().cloned());
            self.next_review = Some(Time::default());
            self.strays.insert(key.clone(), stray);
        }
    }

    /// A pair has stopped rendering the object, so its grace period starts now.
    pub(crate) fn note_withdrawal(
        &mut self,
        facts: &impl StrayFacts,
        key: &ObjectKey,
        by_edit: bool,
        with_members: bool,
    ) {
        self.take(key);
        self.reconsider(facts, key);
        if let Some(stray) = self.strays.get_mut(key) {
            stray.circumstances.withdrawn_at = Some(facts.now());
            stray.left_by_edit = by_edit;
            stray.left_with_members = with_members;
        }
    }

    /// What is wanted of the object has changed, so nothing that was confirmed of it holds.
    pub(crate) fn unconfirm(&mut self, facts: &impl StrayFacts, key: &ObjectKey) {
        if let Some(stray) = self.strays.get_mut(key) {
            stray.stage = StrayStage::Unconfirmed;
            stray.asks_deletion = None;
        }
        self.reconsider(facts, key);
    }

    /// The same for all strays of a config whose mode has changed. Returns them.
    pub(crate) fn unconfirm_config(&mut self, id: &ConfigId) -> Vec<ObjectKey> {
        self.request_review(Some(id));
        let of_config = self
            .strays
            .iter_mut()
            .filter(|(_, stray)| stray.configs().any(|other| other == id));
        let unconfirm = |(key, stray): (&ObjectKey, &mut Stray)| {
            stray.stage = StrayStage::Unconfirmed;
            key.clone()
        };
        let keys = Vec::from_iter(of_config.map(unconfirm));
        self.unreviewed.extend(keys.first().map(|_| id.clone()));
        keys
    }

    /// A turn has ended. `asks_deletion` is the pair for which it would have deleted the object.
    pub(crate) fn note_turn(
        &mut self,
        facts: &impl StrayFacts,
        key: &ObjectKey,
        asks_deletion: Option<Pair>,
    ) {
        self.request_review(None);
        let Some(uid) = facts.uid(key) else {
            return;
        };
        let mut stray = self.take(key).unwrap_or_default();
        let is_released = matches!(stray.stage, StrayStage::Released { .. });
        if !(is_released && facts.is_stuck(key)) || asks_deletion.is_some() {
            // A release that came to nothing, or to less than all, is confirmed anew.
            if is_released && asks_deletion.is_none() {
                stray.stage = StrayStage::Unconfirmed;
            }
            stray.asks_deletion = asks_deletion;
        }
        stray.uid = uid;
        self.insert(key, stray);
    }

    /// `owners` is none where the reads failed, or a watch stayed behind them.
    pub(crate) fn end_check(
        &mut self,
        id: &CheckId,
        owners: Option<&VolumeClaimOwners>,
        now: Time,
    ) {
        match owners {
            Some(_) => self.checks.remove(id),
            None => self.checks.insert(id.clone(), Some(now + CHECK_PAUSE)),
        };
        let checking = StrayStage::Checking(id.clone());
        for (key, stray) in self
            .strays
            .iter_mut()
            .filter(|(_, stray)| stray.stage == checking)
        {
            stray.stage = match owners.map(|owners| owners.unknown.get(key)) {
                None => StrayStage::Unconfirmed,
                Some(Some(failure)) if failure.may_pass || !key.kind.is_passive() => {
                    StrayStage::Unsearched(Box::new(failure.clone()), now + SEARCH_PAUSE)
                }
                Some(_) => StrayStage::Confirmed,
            };
            stray.circumstances.horizon = now;
            stray.circumstances.owns_volume_claim =
                owners.is_some_and(|owners| owners.uids.contains(&stray.uid));
        }
        self.request_review(None);
    }

    /// For a preview, which looks past grace periods and budgets: every stray that can go is released.
    pub(crate) fn release_all(
        &mut self,
        facts: &impl StrayFacts,
        owners: &VolumeClaimOwners,
    ) -> Vec<ObjectKey> {
        let (mut released, terms) = (Vec::new(), facts.terms());
        let mut reviews = BTreeMap::<ConfigId, ConfigReview>::new();
        for (key, stray) in &mut self.strays {
            stray.circumstances.horizon = facts.now();
            stray.circumstances.owns_volume_claim |= owners.uids.contains(&stray.uid);
            if !facts.is_reachable(key) {
                continue;
            }
            let (barred, release) = stray.assess(facts, key);
            for (pair, barrier) in barred {
                reviews
                    .entry(pair.config.clone())
                    .or_default()
                    .note_barrier(key, stray, pair.subject.clone(), barrier);
            }
            if let Some(release) =
                release.filter(|_| !matches!(stray.stage, StrayStage::Released { .. }))
            {
                let terms = terms.get(&release.pair.config);
                if terms.is_some_and(|terms| stray.counts(facts, terms, key, &release))
                    && self.foreseen_keys.insert(key.clone())
                {
                    let expense = Expense {
                        subject: release.loser(key),
                        is_due: true,
                    };
                    self.foreseen
                        .entry(release.pair.config.clone())
                        .or_default()
                        .push(expense);
                }
                stray.stage = StrayStage::Released { may_delete: true };
                released.push(key.clone());
            }
        }
        self.summarise(reviews);
        released
    }

    /// The same for the aggregates' dropouts, after [`Self::release_all`].
    pub(crate) fn drop_all(&mut self, facts: &impl StrayFacts) -> Vec<Pair> {
        let mut dropped = Vec::new();
        for (id, terms) in facts.terms() {
            let expenses = self.foreseen.entry(id.clone()).or_default();
            let (counted, free) = Exemptions::default().partition(facts.dropouts(id), expenses);
            if terms.record.prune_limit.is_none() {
                expenses.extend(counted.iter().map(|it| Expense {
                    is_due: true,
                    ..it.expense(facts.now())
                }));
            }
            let all = counted.into_iter().chain(free);
            dropped.extend(all.filter(|it| it.due_at.is_some()).map(|it| it.pair));
        }
        dropped
    }
}

/// Reviewing.
impl Prune {
    pub(crate) fn review(&mut self, facts: &impl StrayFacts) -> Review {
        let (mut review, all_terms) = (Review::default(), facts.terms());
        self.checks
            .retain(|_, pause| pause.is_none_or(|end| facts.now() < end));
        let mut reviews = gather::gather(
            &mut self.strays,
            |id| self.checks.contains_key(id),
            facts,
            &all_terms,
            &mut review.checks,
        );
        self.checks
            .extend(review.checks.keys().map(|id| (id.clone(), None)));

        self.unreviewed.clear();
        self.budgets.retain(|id, _| all_terms.contains_key(id));
        for (&id, terms) in &all_terms {
            let record = terms.record;
            let has_account = record.hold.is_some() || record.spending.is_held;
            let dropouts = facts.dropouts(id);
            if !has_account && !reviews.contains_key(id) && dropouts.is_empty() {
                continue;
            }
            let of_config = reviews.entry(id.clone()).or_default();
            of_config.dropouts = dropouts;
            if !terms.is_listed {
                of_config.summary.releasing += u32::from(terms.is_managed);
                continue;
            }
            of_config.is_partial |= terms.is_sweeping;
            of_config.summary.releasing += u32::from(of_config.is_partial);
            let mut spending = record.spending.clone();
            let budget = self.budgets.entry(id.clone()).or_default();
            let decision = of_config.decide(facts, terms, &mut self.strays, budget, &mut spending);
            let hold = if of_config.is_partial || terms.is_missing {
                record.hold.clone()
            } else {
                decision.hold
            };
            self.redeem_approvals(id, &terms.approvals);
            for (key, may_delete) in decision.released {
                self.strays
                    .entry(key.clone())
                    .and_modify(|stray| stray.stage = StrayStage::Released { may_delete });
                review.released.push(key);
            }
            review.dropped.extend(decision.dropped);
            review.announcements.extend(decision.announcement);
            review.accounts.push((id.clone(), spending, hold));
        }
        self.summarise(reviews);
        // A hold ends only at a review, which may have to come after its last stray has gone.
        let has_hold = review.accounts.iter().any(|(_, it, _)| it.is_held);
        self.plan_next_review(has_hold, facts.now());
        review
    }

    fn summarise(&mut self, reviews: BTreeMap<ConfigId, ConfigReview>) {
        let summaries = reviews.into_iter().map(|(id, review)| (id, review.summary));
        self.summaries = summaries
            .filter(|(_, summary)| *summary != Summary::default())
            .collect();
    }

    fn plan_next_review(&mut self, has_hold: bool, now: Time) {
        let is_at_work = !self.unreviewed.is_empty()
            || self.summaries.values().any(|summary| summary.releasing > 0);
        let graces = self
            .summaries
            .values()
            .filter_map(|summary| summary.next_due);
        let latest = (has_hold || !self.summaries.is_empty()).then(|| now + LONGEST_PAUSE);
        self.next_review = graces.chain(latest).chain(is_at_work.then_some(now)).min();
        self.rests_until = now + PAUSE_PER_STRAY * self.strays.len() as u32;
    }

    fn redeem_approvals(&mut self, id: &ConfigId, tokens: &[&String]) {
        let budget = self.budgets.entry(id.clone()).or_default();

        let approved = tokens
            .iter()
            .filter_map(|token| budget.redeem(token))
            .flatten();
        for (key, uid) in Vec::from_iter(approved) {
            match self.strays.get_mut(&key).filter(|stray| stray.uid == uid) {
                Some(stray) => stray.circumstances.is_approved = true,
                None => budget.exemptions().approve(uid),
            }
            self.unreviewed.insert(id.clone());
        }
    }
}
