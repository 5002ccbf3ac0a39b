//! Telling people how things stand: status, tenants' Events and metrics.

use nsconfig_object::{ConfigId, Pair, Reason};

use super::situation::situation;
use super::tally::problems;
use super::{Router, notices};
use crate::configs::Mode;
use crate::facts::{audiences, tenants_failure};
use crate::queue::Priority;
use crate::status::{Audience, TenantsFailure};

impl Router {
    pub(super) fn report(&mut self) {
        self.tell_tenants();
        let mut status = std::mem::take(&mut self.status);
        let is_ours = |id: &ConfigId| self.configs.stored(id).is_some();
        let tasks = status.report(is_ours, |id| situation(id, self), &self.metrics, self.now);
        self.status = status;
        self.tasks.extend(tasks);
        for priority in Priority::ALL {
            let depth = self.schedule.depth(priority) + self.desired.queue().depth(priority);
            self.metrics.set_queue_depth(priority, depth);
        }
    }

    fn tell_tenants(&mut self) {
        let mut events = std::mem::take(&mut self.failure_events);
        if events.is_time_to_look(self.now) {
            let configs = self.configs.active();
            events.look(
                configs.flat_map(|config| self.tenants_failures(&config.id)),
                self.now,
            );
        }
        for (audience, notice) in events.take_due(self.now) {
            self.tasks
                .push(notices::of_failures(&audience, &notice, self.view()));
        }
        self.failure_events = events;
    }

    fn tenants_failures<'a>(
        &'a self,
        config: &'a ConfigId,
    ) -> impl Iterator<Item = (Audience, TenantsFailure<'a>)> {
        let view = self.view();
        // A tenant has no part in a server that is busy or away.
        let lasting = problems(self, config).filter(|(.., it)| it.reason != Reason::Unavailable);
        lasting.flat_map(move |(subject, key, problem)| {
            let pair = Pair::new(config.clone(), subject.clone());
            let audiences = audiences(view, &pair, key);
            let told = audiences.into_iter().map(|about| {
                let failure = tenants_failure(view, &pair, about.home(), key, problem);
                ((config.clone(), about), failure)
            });
            Vec::from_iter(told)
        })
    }

    pub(super) fn show_departed(&self) {
        let (mut orphaned, mut leftovers) = (0, Vec::new());
        for (id, counts) in self.observed.configs().filter(|(_, it)| it.enforced() > 0) {
            match self.configs.mode(id) {
                Mode::Orphaned => orphaned += counts.enforced(),
                Mode::Missing(_) | Mode::Gone(_) => {
                    leftovers.push((id, counts.enforced() as usize))
                }
                _ => {}
            }
        }
        let records = self.configs.records();
        let held = records.filter_map(|record| Some((&record.config, record.hold.as_ref()?.count)));
        self.metrics
            .show_departed(orphaned, &leftovers, &Vec::from_iter(held));
    }
}
