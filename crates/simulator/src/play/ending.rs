//! How every run ends.

use std::time::Duration;

use nsconfig_histories::Fault;

use super::Player;
use super::record::{Calm, Idle};
use crate::history::{Comparison, LAST_SUSPENSION_END};
use crate::simulation::{Simulation, moment_after};

const IDLE_TIME: Duration = Duration::from_secs(45);

impl Player {
    pub(super) fn end(&mut self, comparison: Comparison) {
        // Otherwise one of two runs might end before a suspension or an exception does, and the other after.
        let mut configs = self.repository.applied().values();
        if configs.any(|it| it.latest().has_deadline()) {
            self.wait(moment_after(LAST_SUSPENSION_END).since(self.simulation.now()));
        }
        if comparison == Comparison::SameMeaning {
            self.probe();
        }
        self.finish();
        let end = self.record.end();
        let is_at_peace = end.all_show(|it| it.is_ready() && !it.has_warnings());
        if is_at_peace && end.calm == Calm::Rest && self.churn.is_empty() {
            self.record.idle = Some(stay_idle(&mut self.simulation));
        }
    }

    /// Shows whether objects are still looked after, by making each drift.
    fn probe(&mut self) {
        let before = self.rest();
        self.simulation
            .trace(format_args!("=== every object drifts"));
        for (address, statements) in self.record.end().statements.clone() {
            if address.plural != "jobs" {
                self.patch(&address, &(statements[0].template().blueprint.drift)());
            }
        }
        self.note(None, Calm::None);
        self.record.probe = Some((before, self.rest()));
    }
}

pub fn stay_idle(simulation: &mut Simulation) -> Idle {
    let restart = |simulation: &mut Simulation| {
        simulation.inject(Fault::Kill);
        simulation.inject(Fault::Start);
        simulation.run_for(IDLE_TIME);
    };
    simulation.trace(format_args!("=== nothing changes"));
    let before = simulation.counts;
    simulation.run_for(IDLE_TIME);
    let requests = simulation.counts.requests - before.requests;
    // Neither of two leaders knows all that the other wrote, so the next may have to tidy up.
    if !simulation.troubles.overlaps.is_empty() {
        restart(simulation);
    }
    let (before, version) = (simulation.counts, simulation.store.version());
    restart(simulation);
    let changes = simulation.store.changes_after(version);
    Idle {
        requests,
        writes: simulation.counts.writes - before.writes,
        first_changed: changes.first().map(|it| it.address.clone()),
    }
}
