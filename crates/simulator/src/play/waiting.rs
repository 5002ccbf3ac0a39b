//! Letting time pass: for a while, until the operator rests, or until nothing waits for a person.

use std::time::Duration;

use nsconfig_histories::Fault;

use super::Player;
use super::record::Calm;
use crate::product::Time;
use crate::store::Change;

/// Longer than any grace period, soak or pause between retries.
const QUIET_TIME: Duration = Duration::from_secs(70);
/// Under churn, status does not count as a change. Then two soaks and a grace period may pass with none.
const BUSY_QUIET_TIME: Duration = Duration::from_secs(130);
/// Covers the grace period of a deleted config with more than ten subjects.
const LONG_GRACE: Duration = Duration::from_secs(660);
const LONGEST_UNREST: Duration = Duration::from_secs(600);
const CATCH_UP_TIME: Duration = Duration::from_secs(7);
const STATUS_DELAY: Duration = Duration::from_secs(2);
const MOST_APPROVALS: usize = 8;

impl Player {
    pub(super) fn wait(&mut self, duration: Duration) {
        self.run_for(duration);
        let now = self.simulation.now();
        let has_caught_up = self.quiet_since() + CATCH_UP_TIME <= now
            && !self.simulation.troubles.touch(now, now)
            && !self.simulation.store.rights.has_revocation()
            && self.simulation.is_running();
        self.note(
            None,
            if has_caught_up {
                Calm::CaughtUp
            } else {
                Calm::None
            },
        );
    }

    fn last_change(&self) -> Option<&Change> {
        let mut changes = self.simulation.store.changes_after(0).iter();
        changes.rfind(|it| it.address.plural != "events" && !self.comes_of_churn(it))
    }

    fn quiet_since(&self) -> Time {
        let troubles = &self.simulation.troubles;
        let times = (troubles.faults.iter().map(|(_, end)| *end))
            .chain(troubles.starts.last().copied())
            .chain(self.last_change().map(|it| it.time));
        times.max().unwrap_or_default()
    }

    fn quiet_time(&self) -> Duration {
        let mut statuses =
            (self.repository.applied().values()).flat_map(|it| it.statuses(self.objects()));
        let is_under_way = statuses
            .any(|it| it.waiting_for().is_some() && !it.waits_for_a_person() && !it.is_halted());
        if is_under_way && !self.churn.is_empty() {
            BUSY_QUIET_TIME
        } else {
            QUIET_TIME
        }
    }

    /// It begins anew with each process.
    fn end_of_long_grace(&self) -> Time {
        let deleted = self.last_config_deletion;
        if self.tenants <= 10 {
            return Time::default();
        }
        let starts = self.simulation.troubles.starts.iter();
        let starts = starts.filter(|_| deleted > Time::default());
        starts.fold(deleted + LONG_GRACE, |end, start| match *start < end {
            true => end.max(*start + LONG_GRACE),
            false => end,
        })
    }

    fn end_outages(&mut self) {
        self.simulation.revoke(None);
        self.simulation.inject(Fault::Start);
    }

    /// Returns the moment.
    pub(super) fn rest(&mut self) -> usize {
        self.end_outages();
        let began = self.simulation.now();
        let last = self.record.end();
        let has_rested = last.calm == Calm::Rest && self.quiet_since() <= last.time;
        // Under churn, a person's step does not show as a change.
        let stirred = if has_rested { Time::default() } else { began };
        let earliest = last.time.max(stirred + QUIET_TIME);
        let earliest = earliest.max(self.end_of_long_grace());
        while self.record.restless.is_none() {
            let now = self.simulation.now();
            let remaining = earliest
                .max(self.quiet_since().max(stirred) + self.quiet_time())
                .since(now);
            if remaining.is_zero() {
                return self.note(None, Calm::Rest);
            }
            self.run_for(remaining);
            if self.quiet_since() > earliest + LONGEST_UNREST {
                self.record.restless = self.last_change().map(|it| it.address.clone());
            }
        }
        self.note(None, Calm::None)
    }

    /// Returns the last moment.
    pub(super) fn finish(&mut self) -> usize {
        let mut moment = self.rest();
        for _ in 0..MOST_APPROVALS {
            if !self.approve_each() {
                break;
            }
            // Held deletions go first, and churn may bring new ones before the next rest.
            if !self.churn.is_empty() {
                self.run_for(STATUS_DELAY);
                self.approve_each();
            }
            self.note(None, Calm::None);
            moment = self.rest();
        }
        moment
    }

    fn approve_each(&mut self) -> bool {
        let mut has_approved = false;
        for (address, name) in self.repository.all_addresses() {
            has_approved |= self.approve(name, &address);
        }
        has_approved
    }

    /// Lets the operator see all that has happened, but no grace period or soak need end.
    pub(super) fn end_faults(&mut self) {
        self.simulation.network.calm();
        self.end_outages();
        let faults = self.simulation.troubles.faults.iter();
        let end = faults.fold(self.simulation.now(), |latest, (_, end)| latest.max(*end));
        self.run_for((end + CATCH_UP_TIME).since(self.simulation.now()));
    }
}
