//! The cluster's own controllers. Each looks at an object a while after it has changed.

mod garbage;
pub mod workloads;

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use crate::product::{Name, Time};
use crate::store::{Address, Change, Store};

pub struct Controllers {
    rng: Rng,
    /// How long a workload's status still describes its last generation.
    lag: Duration,
    /// Namespaces in which no workload is healthy.
    outages: BTreeSet<Name>,
    agenda: BTreeSet<(Time, Controller, Address)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Controller {
    Garbage,
    Workloads,
}

impl Controllers {
    pub fn new(mut rng: Rng) -> Self {
        Self {
            lag: Duration::from_millis([100, 3000, 25_000][rng.usize(..3)]),
            rng,
            outages: BTreeSet::new(),
            agenda: BTreeSet::new(),
        }
    }

    pub fn due(&self) -> Option<Time> {
        self.agenda.first().map(|(time, ..)| *time)
    }

    pub fn set_outage(&mut self, namespace: &Name, is_out: bool, store: &Store) {
        self.outages.retain(|other| other != namespace);
        self.outages.extend(is_out.then(|| namespace.clone()));
        for address in (store.objects()).addresses(|it, _| it.namespace == *namespace) {
            (self.agenda).insert((store.now, Controller::Workloads, address));
        }
    }

    pub fn notice(&mut self, change: &Change, store: &Store) {
        for address in garbage::concerned_by(change, store.objects()) {
            self.collect_later(address, store.now);
        }
        if let Some(delay) = workloads::delay_after(change, self.lag) {
            let address = change.address.clone();
            (self.agenda).insert((store.now + delay, Controller::Workloads, address));
        }
    }

    /// Does the one thing that is due first.
    pub fn act(&mut self, store: &mut Store) {
        match self.agenda.pop_first() {
            Some((_, Controller::Workloads, address)) => {
                workloads::advance(store, &address, self.outages.contains(&address.namespace));
            }
            Some((_, Controller::Garbage, address)) => {
                let has_more = garbage::collect(store, &address, &mut self.rng);
                if has_more {
                    self.collect_later(address, store.now);
                }
            }
            None => {}
        }
    }

    fn collect_later(&mut self, address: Address, now: Time) {
        let time = now + Duration::from_millis(self.rng.u64(..1000));
        self.agenda.insert((time, Controller::Garbage, address));
    }
}
