//! Keeping the inventory in step with what is observed, and with what is to be made once.

use nsconfig_object::{Kind, Name, ObjectKey, protects};
use serde_json::Value;

use super::Router;
use crate::configs::Mode;
use crate::desired::{Claim, ClaimState};
use crate::facts::{making, was_made_formerly};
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
        for key in self.inventory.take_up(address, secret, self.has_started) {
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
                self.observed.doubt(&key);
                self.enqueue(&key, Priority::Rollout);
            } else {
                self.note_in_inventory(&key);
            }
        }
    }

    /// A turn has ended, and the object is there for the pairs that it did not fail.
    pub(super) fn note_made(&mut self, key: &ObjectKey) {
        let view = self.view();
        let is_made = |claim: &&Claim| {
            let pair = &claim.pair;
            let is_there = claim.terms.standing == ClaimState::Rendered
                && view
                    .observed
                    .marks(key)
                    .any(|mark| mark.pair.config == pair.config)
                && !view.schedule.is_held_back(key, pair)
                && view
                    .schedule
                    .problems(key)
                    .iter()
                    .all(|(failed, _)| failed != pair);
            is_there || was_made_formerly(view, key, claim)
        };
        let once = view
            .desired
            .claims()
            .on(key)
            .iter()
            .filter(|claim| claim.terms.once.is_some());
        for made in Vec::from_iter(once.filter(is_made).filter_map(|claim| making(view, claim))) {
            self.inventory.note_made(key, made);
        }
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
            let wanted = Vec::from_iter(claims.filter_map(|claim| making(view, claim)));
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
