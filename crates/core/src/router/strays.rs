//! Reviewing strays, and the checks that confirm them.

use nsconfig_object::{Pair, Time};
use nsconfig_protocol::ApiError;

use super::situation::hold;
use super::{Router, notices};
use crate::configs::Mode;
use crate::facts::{reads_for, watches_behind};
use crate::messages::{Readings, Task};
use crate::prune::{CheckId, Review, VolumeClaimOwners};
use crate::queue::Priority;
use crate::sources::LookupKey;
use crate::watches::CheckEnd;

impl Router {
    pub fn request_review(&mut self) {
        self.prune.request_review(None);
    }

    pub(super) fn review_strays(&mut self) {
        self.conclude_checks();
        let review = self.review();
        for (id, check) in review.checks {
            self.checks.begin(id, check, self.now);
        }
        let view = view!(self);
        let announcements = review.announcements.iter();
        self.tasks
            .extend(announcements.flat_map(|it| notices::of_grace(it, view)));
        // A config that has gone has no status to tell of its hold.
        for id in &review.new_holds {
            if let (Mode::Gone(_), Some(problem)) = (view.configs.mode(id), hold(id, view)) {
                tracing::warn!(config = %id, reason = %problem.reason, "{problem}");
            }
        }
        let lookups = self.sources.lookups.borrow();
        for (id, check, keys) in self
            .checks
            .take_settled(|users| lookups.keys_of(users), self.now)
        {
            keys.iter()
                .for_each(|key| self.lookups.refresh(key, self.now));
            self.tasks.push(Task::Check(id, reads_for(check, view)));
        }
    }

    pub(super) fn handle_readings(&mut self, id: &CheckId, result: Result<Readings, ApiError>) {
        self.timers.is_tick_awaited = true;
        if let Err(error) = &result {
            tracing::warn!(%error, "cannot confirm that objects are no longer wanted; they stay for now");
            self.end_check(id, None);
        }
        self.checks.read(id, result.ok(), self.now);
    }

    fn conclude_checks(&mut self) {
        let view = view!(self);
        let is_fresh = |key: &LookupKey, time: Time| self.lookups.is_fresh(key, time);
        let ended = self.checks.take_ended(
            |readings| watches_behind(readings, view),
            is_fresh,
            self.now,
        );
        for (id, end) in ended {
            match end {
                CheckEnd::Confirmed(readings) => {
                    readings
                        .removed_kinds
                        .iter()
                        .for_each(|of| self.note_kind_removal(of));
                    self.end_check(&id, Some(&readings.owners));
                }
                CheckEnd::Behind(behind) => {
                    behind
                        .iter()
                        .for_each(|watched| self.watches.reconnect(watched));
                    self.end_check(&id, None);
                }
            }
        }
    }

    /// Looks at the strays, where that is due.
    pub fn review(&mut self) -> Review {
        if self.prune.next_review().is_none_or(|time| self.now < time) {
            return Review::default();
        }
        let mut review = self.prune.review(&view!(self));
        for (id, spending, hold) in std::mem::take(&mut review.accounts) {
            let known = self.configs.slot(&id).map(|slot| slot.record());
            if known.is_some_and(|record| record.spending != spending || record.hold != hold)
                && let Some(record) = self.configs.edit_record(&id)
            {
                if record.hold != hold {
                    review.new_holds.push(id);
                }
                record.spending = spending;
                record.hold = hold;
            }
        }
        self.release_in_order(std::mem::take(&mut review.released));
        self.drop_members(std::mem::take(&mut review.dropped));
        review
    }

    fn drop_members(&mut self, pairs: Vec<Pair>) {
        pairs
            .iter()
            .for_each(|pair| self.desired.drop_member(pair, self.now));
    }

    /// `owners` is none where the reads failed, or a watch stayed behind them.
    pub fn end_check(&mut self, id: &CheckId, owners: Option<&VolumeClaimOwners>) {
        self.prune.end_check(id, owners, self.now);
    }

    /// For a preview, which looks past grace periods and budgets: every stray that can go is released.
    pub fn release_all(&mut self, owners: &VolumeClaimOwners) {
        let released = self.prune.release_all(&view!(self), owners);
        self.enqueue_all(released, Priority::Rollout);
        let dropped = self.prune.drop_all(&view!(self));
        self.drop_members(dropped);
    }
}
