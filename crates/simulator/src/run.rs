//! Plays a history of any family: its steps, and after each round the wait for the operator to rest.

use std::fmt::Debug;
use std::time::Duration;

use fastrand::Rng;
use nsconfig_histories::Fault;

use crate::failure::{Failure, ensure};
use crate::guarantees::Guarantees;
use crate::simulation::{Counts, Simulation};
use crate::user::install;

/// Longer than the grace period, so that nothing is still to come after a wait without changes.
const WAIT: Duration = Duration::from_secs(45);
const MOST_WAITS: u32 = 40;
/// Unnamed faults go on for this long after a step.
const ROUGH_TIME: Duration = Duration::from_secs(40);

/// A kind of history, with its model.
pub trait Family: Sized {
    type Step: Clone + Debug;

    fn generate(seed: u64) -> Vec<Vec<Self::Step>>;
    fn start(simulation: &mut Simulation) -> Result<Self, Failure>;
    fn perform(
        &mut self,
        step: &Self::Step,
        simulation: &mut Simulation,
        guarantees: &mut Guarantees,
    ) -> Result<(), Failure>;
    /// Checks what the operator has done since the last call.
    fn check_acts(
        &mut self,
        simulation: &mut Simulation,
        guarantees: &mut Guarantees,
    ) -> Result<(), Failure>;
    /// The operator has changed nothing for a while. Returns how the store differs from the model,
    /// and where it does not, ends the round.
    fn try_to_end_round(&mut self, simulation: &mut Simulation) -> Result<Vec<String>, Failure>;
    /// Whether nothing fails or waits, so that the operator has no reason to ask anything.
    fn is_at_peace(&self, simulation: &mut Simulation) -> Result<bool, Failure>;
}

#[derive(Default, PartialEq)]
pub struct Outcome {
    pub counts: Counts,
    pub deletions: u64,
}

/// `schedule` decides all that the history does not: delays, orders and further faults.
pub fn play<F: Family>(
    rounds: &[Vec<F::Step>],
    schedule: u64,
    is_traced: bool,
) -> Result<Outcome, Failure> {
    let mut simulation = install(schedule, is_traced)?;
    let mut family = F::start(&mut simulation)?;
    let mut guarantees = Guarantees::default();
    let mut rng = Rng::with_seed(!schedule);
    for steps in rounds {
        for step in steps {
            simulation.trace(format_args!("=== {step:?}"));
            simulation.network.calm_from = simulation.now() + ROUGH_TIME;
            family.perform(step, &mut simulation, &mut guarantees)?;
            simulation.run_for(Duration::from_millis([0, 2, 20, 300][rng.usize(..4)]));
            family.check_acts(&mut simulation, &mut guarantees)?;
        }
        simulation.inject(Fault::Start);
        settle(&mut family, &mut simulation, &mut guarantees)?;
        simulation.trace(format_args!("=== end of the round"));
    }
    // A process that the last faults held up may not have written anything yet.
    settle(&mut family, &mut simulation, &mut guarantees)?;
    if family.is_at_peace(&mut simulation)? {
        check_quiet(&mut simulation)?;
    }
    Ok(Outcome {
        counts: simulation.counts,
        deletions: guarantees.deletions,
    })
}

fn settle(
    family: &mut impl Family,
    simulation: &mut Simulation,
    guarantees: &mut Guarantees,
) -> Result<(), Failure> {
    let mut differences = Vec::new();
    for _ in 0..MOST_WAITS {
        let (version, before) = (simulation.store.version(), simulation.counts);
        let was_idle = simulation.is_idle();
        simulation.run_for(WAIT);
        let changes = simulation.store.changes_after(version).iter();
        let mut changes = changes.filter(|change| change.address.plural != "events");
        let last_change = changes.next_back().map(|change| change.address.to_string());
        family.check_acts(simulation, guarantees)?;
        let was_disturbed =
            (before.starts, before.faults) != (simulation.counts.starts, simulation.counts.faults);
        differences = match last_change {
            Some(address) => vec![format!("{address} keeps changing")],
            None if !was_idle || !simulation.is_idle() || was_disturbed => {
                vec!["requests do not end".into()]
            }
            None => family.try_to_end_round(simulation)?,
        };
        if differences.is_empty() {
            guarantees.note_rest();
            return Ok(());
        }
    }
    Err(Failure {
        guarantee: "it converges to what the model expects",
        detail: differences.join("\n"),
    })
}

fn check_quiet(simulation: &mut Simulation) -> Result<(), Failure> {
    simulation.network.disarm();
    simulation.trace(format_args!("=== nothing changes"));
    let mut before = simulation.counts;
    simulation.run_for(WAIT);
    let requests = simulation.counts.requests - before.requests;
    ensure!(
        requests == 0,
        "it is quiet",
        "{requests} requests while nothing changed"
    );
    // Neither of two leaders knows all that the other wrote, so the next may have to tidy up.
    if before.overlaps > 0 {
        restart(simulation);
        before = simulation.counts;
    }
    restart(simulation);
    let writes = simulation.counts.writes - before.writes;
    ensure!(writes == 0, "a restart writes nothing", "{writes} writes");
    Ok(())
}

fn restart(simulation: &mut Simulation) {
    simulation.inject(Fault::Kill);
    simulation.inject(Fault::Start);
    simulation.run_for(WAIT);
}
