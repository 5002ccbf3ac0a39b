//! Keeping the inventory in step with what is observed, and with what is to be made once.

use nsconfig_object::{
    ConfigId, Digest, Health, Kind, Mark, Name, ObjectKey, Observed, Pair, Reason, protects,
};
use serde_json::Value;

use super::Router;
use crate::config::Config;
use crate::config::Order;
use crate::configs::Mode;
use crate::desired::{Claim, ClaimState};
use crate::facts::{making, observed_health, was_made_formerly};
use crate::inventory::{Fate, Made, Reversion};
use crate::observed::Damage;
use crate::queue::Priority;
use crate::store::Address;

impl Router {
    /// Notes what is now certain of the object.
    pub(super) fn note_in_inventory(&mut self, key: &ObjectKey) {
        let observed = self.observed.get(key);
        let is_protected = observed.is_some_and(|observed| {
            protects(observed, key, &self.settings.retain_kinds) || self.former.is_kept(observed)
        });
        self.inventory.note(key, observed, is_protected);
    }

    pub(super) fn take_up_page(&mut self, address: &Address, secret: &Value) {
        let interned = |pair: &Pair| self.observed.interned_pair(pair);
        for key in self
            .inventory
            .take_up(address, secret, self.has_started, interned)
        {
            // Its marks may have passed for copies.
            if let Some(observed) = self
                .observed
                .get(&key)
                .cloned()
                .filter(|_| !self.observed.is_unsure(&key))
            {
                self.record(&key, Some(observed), Priority::Rollout);
                self.enqueue(&key, Priority::Rollout);
            }
        }
    }

    /// What the inventory has and a finished list did not show was deleted or stripped unseen, and only a read tells which.
    pub fn look_for_unlisted(&mut self, kind: &Kind, namespace: Option<&Name>) {
        let is_unlisted = |key: &&ObjectKey| {
            self.observed.interned(key).is_none() && self.schedule.flight(key).is_none()
        };
        for key in Vec::from_iter(
            self.inventory
                .keys_of(kind, namespace)
                .filter(is_unlisted)
                .cloned(),
        ) {
            let remembered = self.inventory.remembered(&key);
            if remembered
                .as_ref()
                .is_some_and(|it| self.view().is_enforced_by_us(it))
            {
                self.remember(&key, remembered, Priority::Rollout);
                self.note_damage(&key, None);
                self.observed.doubt(&key);
                self.enqueue(&key, Priority::Rollout);
            } else {
                self.note_in_inventory(&key);
            }
        }
    }

    /// Keeps the reversion, old or `new`, of what the object now holds.
    pub(super) fn keep_reversion(&mut self, key: &ObjectKey, new: &[Reversion], drops_old: bool) {
        let old = self.inventory.reversion(key).filter(|_| !drops_old);
        let is_held = |it: &&Reversion| self.observed.marks(key).any(|mark| mark.digest == it.from);
        let kept = new.iter().chain(old).find(is_held).cloned();
        self.inventory.note_reversion(key, kept);
    }

    /// Gives those objects of a failing subject a turn that may have to go back to what they were.
    pub(super) fn consider_reversions(&mut self, pair: &Pair, priority: Priority) {
        if self.desired.trouble(&pair.config, &pair.subject).is_some() {
            let is_its = |key: &&ObjectKey| {
                self.view()
                    .pairs_of(key)
                    .any(|it| it.subject == pair.subject)
            };
            let keys = self.inventory.revertible().filter(is_its).cloned();
            self.enqueue_all(keys.collect(), priority);
        }
    }

    /// Someone else has made the object so, or deleted it.
    pub(super) fn note_damage(&mut self, key: &ObjectKey, new: Option<&Observed>) {
        let view = self.view();
        let may_wait = |mark: &Mark| {
            let id = &mark.pair.config;
            view.configs.mode(id).active().is_none()
                || view.revisions(id).any(|it| it.has_dependencies())
        };
        let damage = match (self.observed.get(key), new) {
            (Some(old), Some(new)) if old.is_damaged_in(new) => Damage::Fresh,
            (Some(old), None) if !old.holdings.is_empty() => Damage::Fresh,
            (None, Some(new)) if new.marks().any(|it| it.is_enforced() && may_wait(it)) => {
                Damage::Possible
            }
            _ => return,
        };
        self.healths.set_damage(key, Some(damage));
    }

    /// A turn has ended. A repair that the server refused is tried once more, with what was last written.
    pub(super) fn follow_damage(&mut self, key: &ObjectKey, priority: Priority) {
        let problems = self.schedule.problems(key);
        let is_refused = problems.iter().any(|(_, it)| it.reason == Reason::Rejected);
        match self.healths.damage(key) {
            // After that, the present render gets its turns again.
            Some(damage) if is_refused => {
                let next = (damage != Damage::Refused).then_some(Damage::Refused);
                self.healths.set_damage(key, next);
                self.enqueue(key, priority);
            }
            Some(_) if problems.is_empty() => self.healths.set_damage(key, None),
            _ => {}
        }
    }

    /// A turn has ended, and the object is there for the pairs that it did not fail.
    pub(super) fn note_written(&mut self, key: &ObjectKey) {
        let view = self.view();
        let has_failed = |pair: &Pair| {
            view.schedule
                .problems(key)
                .iter()
                .any(|(failed, _)| failed == pair)
        };
        let is_there = |claim: &&Claim| {
            claim.terms.standing == ClaimState::Rendered
                && view
                    .observed
                    .marks(key)
                    .any(|mark| mark.pair.config == claim.pair.config)
                && !view.schedule.is_held_back(key, &claim.pair)
                && !has_failed(&claim.pair)
        };
        let claims = view.desired.claims().on(key);

        let uid = view.observed.get(key).map(|observed| observed.uid);
        let made_for = |claim: &Claim| {
            let made = making(view, key, claim)?;
            match made.fate {
                Fate::Retried(old) => (is_there(&claim) && uid != old).then_some(Made {
                    fate: Fate::Unknown,
                    ..made
                }),
                _ => (is_there(&claim) || was_made_formerly(view, key, claim)).then_some(made),
            }
        };
        let all_made = Vec::from_iter(claims.iter().filter_map(made_for));
        all_made
            .into_iter()
            .for_each(|made| self.inventory.note_made(key, made));
        let first = self.first_writer(key);
        if let Some(order) =
            first.and_then(|claim| order_of(self.view().revision_of(&claim.pair)?, claim))
        {
            self.note_order_of(key, order);
        }
    }

    /// An edit of `after` moves objects that it does not change, and so gives no turn.
    pub(super) fn note_order(&mut self, config: &Config, pair: &Pair) {
        let order = |key: &ObjectKey| {
            let first = self.first_writer(key).filter(|it| it.pair == *pair)?;
            let order = order_of(config, first).filter(|it| *it != self.inventory.order(key))?;
            Some((key.clone(), order))
        };
        let keys = self.desired.claimed_by(pair).into_iter().flatten();
        for (key, order) in Vec::from_iter(keys.filter_map(order)) {
            self.note_order_of(&key, order);
        }
    }

    /// By the marks, since claims come in any order after a restart.
    fn first_writer(&self, key: &ObjectKey) -> Option<&Claim> {
        let mark = self.observed.marks(key).find(|mark| mark.is_enforced())?;
        self.desired.claims().get(key, &mark.pair)
    }

    fn note_order_of(&mut self, key: &ObjectKey, order: Order) {
        if self.observed.marks(key).next().is_some() && self.inventory.order(key) != order {
            self.inventory.note_order(key, order);
            self.note_in_inventory(key);
        }
    }

    /// Remembers how an object that was made once has ended, for when it has gone.
    pub(super) fn note_fate(&mut self, key: &ObjectKey) {
        let view = self.view();
        let ended = |claim: &Claim| {
            let made =
                making(view, key, claim).filter(|made| !matches!(made.fate, Fate::Retried(_)))?;
            view.inventory
                .made(key)
                .iter()
                .find(|known| known.covers(&made))?;
            let fate = match observed_health(view, view.revision_of(&claim.pair)?, key, claim)? {
                Health::Current => Fate::Healthy,
                Health::Failed(_) => Fate::Failed,
                // Its deletion says nothing of how it ended.
                Health::InProgress(_) if !view.observed.get(key)?.terminating => Fate::Unknown,
                _ => return None,
            };
            (fate != made.fate).then_some(Made { fate, ..made })
        };
        let claims = view
            .desired
            .claims()
            .on(key)
            .iter()
            .filter(|_| !view.inventory.made(key).is_empty());
        for made in Vec::from_iter(claims.filter_map(ended)) {
            self.inventory.note_made(key, made);
        }
    }

    /// Has the `Once` objects made again that failed or went unseen, and returns how many they are.
    pub(super) fn retry(&mut self, id: &ConfigId, only: Option<Digest>) -> usize {
        let view = self.view();
        let mut retried = Vec::new();
        for (subject, keys) in view.desired.selected(id) {
            if only.is_some_and(|only| only != Digest::of(&view.shown_name(id, subject))) {
                continue;
            }
            let pair = Pair::new(id.clone(), subject.clone());
            for key in keys
                .iter()
                .filter(|key| !view.inventory.made(key).is_empty())
            {
                let uid = view.observed.get(key).map(|observed| observed.uid);
                let made = view
                    .desired
                    .claims()
                    .get(key, &pair)
                    .and_then(|claim| making(view, key, claim));
                let is_due = |made: &Made| {
                    (made.fate == Fate::Failed || (made.fate == Fate::Unknown && uid.is_none()))
                        && view
                            .inventory
                            .made(key)
                            .iter()
                            .any(|known| known.covers(made))
                };
                retried.extend(made.filter(is_due).map(|made| {
                    (
                        key.clone(),
                        Made {
                            fate: Fate::Retried(uid),
                            ..made
                        },
                    )
                }));
            }
        }
        for (key, made) in &retried {
            self.inventory.note_made(key, made.clone());
            self.enqueue(key, Priority::Live);
        }
        retried.len()
    }

    /// Forgets what was made once for a subject that has not wanted it for the grace period.
    pub fn expire_made(&mut self) {
        for (key, since) in Vec::from_iter(
            self.inventory
                .idle()
                .map(|(key, since)| (key.clone(), since)),
        ) {
            let view = self.view();
            let claims = view.desired.claims().on(&key).iter();
            let wanted = Vec::from_iter(claims.filter_map(|claim| making(view, &key, claim)));
            let (mut kept, mut idle) = (Vec::new(), None);
            for made in view.inventory.made(&key) {
                let id = &made.pair.config;
                let is_known = match view.configs.mode(id) {
                    Mode::Active(_) => {
                        view.renderable(id).is_some() && view.desired.is_settled(&made.pair)
                    }
                    mode => matches!(mode, Mode::Gone(_)) || view.configs.slot(id).is_none(),
                };
                let own = wanted
                    .iter()
                    .find(|it| it.pair == made.pair && made.covers(it));
                let began = since.unwrap_or(self.now);
                match own.or_else(|| wanted.iter().find(|it| made.covers(it))) {
                    Some(wanted) => kept.push(wanted.clone()),
                    // It is replaced when its successor is made, or waits for its subject to be restored.
                    None if made.is_restored || wanted.iter().any(|it| it.pair == made.pair) => {
                        kept.push(made.clone())
                    }
                    None if is_known && self.now.since(began) >= view.configs.grace(id) => {}
                    None => {
                        kept.push(made.clone());
                        idle = idle.max(Some(is_known.then_some(began)));
                    }
                }
            }
            self.inventory.settle_made(&key, kept, idle);
        }
    }
}

fn order_of(config: &Config, claim: &Claim) -> Option<Order> {
    config
        .order
        .get(usize::from(claim.terms.template?))
        .copied()
}
