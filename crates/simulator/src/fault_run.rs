//! The fault run's histories, played here against their model too. So a seed can be tried in far more
//! orders than a real server gives, and a mistake in the model shows early.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use nsconfig_histories::{Cluster, Fault, Key, Player, Propagation, Step, is_ready};
use serde_json::{Value, json};

use crate::failure::{Failure, Law, Rule};
use crate::laws::writes;
use crate::play::ROUGH_TIME;
use crate::play::ending::stay_idle;
use crate::product::{OWN_NAMESPACE, Time, Write};
use crate::simulation::{STRETCH, Simulation};
use crate::store::kinds::Served;
use crate::store::{Actor, Address};

const MODEL: Rule = Rule(
    Law::Guarantee,
    "the fault run's history ends as its model expects",
);
const ID: &str = "zq";
/// Longer than the grace period, so that nothing is still to come after a wait without changes.
const WAIT: Duration = Duration::from_secs(45);
const MOST_WAITS: u32 = 40;

/// None ends a round.
pub type Script = Vec<Option<Step>>;

pub fn generate(seed: u64) -> Script {
    let rounds = nsconfig_histories::generate(seed).into_iter();
    rounds
        .flat_map(|steps| steps.into_iter().map(Some).chain([None]))
        .collect()
}

pub fn judge(script: &[Option<Step>], schedule: u64, is_traced: bool) -> Vec<Failure> {
    let mut simulation = Simulation::new(schedule, is_traced);
    let mut failures = match play(script, schedule, &mut simulation) {
        Ok(true) => Vec::from_iter(writes::unrest(&stay_idle(&mut simulation))),
        Ok(false) => Vec::new(),
        Err(error) => vec![MODEL.broken(format!("{error:#}"))],
    };
    failures.extend(writes::in_any_log(
        simulation.store.changes_after(0),
        &simulation.troubles,
    ));
    failures
}

/// Returns whether nothing fails or waits in the end.
fn play(script: &[Option<Step>], schedule: u64, simulation: &mut Simulation) -> Result<bool> {
    let mut player = Player::new(simulation)?;
    let mut rng = Rng::with_seed(!schedule);
    let mut round_began = simulation.store.version();
    // A process that the last faults held up may not have written anything yet, so there is one more round.
    for step in script.iter().chain([&None]) {
        simulation.trace(format_args!("=== {step:?}"));
        if let Some(step) = step {
            simulation.network.calm_from = simulation.now() + ROUGH_TIME;
            player.perform(step, simulation)?;
            simulation.run_for(Duration::from_millis([0, 2, 20, 300][rng.usize(..4)]));
        } else {
            simulation.inject(Fault::Start);
            end_round(&mut player, simulation, round_began)?;
            round_began = simulation.store.version();
        }
    }
    simulation.network.calm();
    let configs = simulation.list(&Key::new("namespaceconfigs", "", ""), ("test", "$ID"))?;
    Ok(configs
        .iter()
        .all(|it| is_ready(it) && it["status"]["warnings"].is_null()))
}

fn end_round(player: &mut Player, simulation: &mut Simulation, began: u64) -> Result<()> {
    let mut differences = vec!["the operator does not come to rest".to_owned()];
    for _ in 0..MOST_WAITS {
        if !stays_at_rest(simulation) || player.approve(simulation)? {
            continue;
        }
        let expected = player.expectation(simulation);
        for change in simulation.store.changes_after(began) {
            let Address {
                plural,
                namespace,
                name,
            } = &change.address;
            let key = Key::new(plural, &generalize(namespace), &generalize(name));
            let is_judged =
                change.actor.is_operator() && change.is_deletion() && namespace != OWN_NAMESPACE;
            let objection = expected.objection_to_deleting(&key).filter(|_| is_judged);
            ensure!(
                objection.is_none(),
                "{key:?} was deleted, and is {}",
                objection.unwrap_or_default()
            );
        }
        let objects = Player::objects(simulation)?;
        differences = expected.differences(&objects);
        differences.extend(player.status_differences(simulation)?);
        if differences.is_empty() {
            player.end_round(expected, objects, simulation);
            return Ok(());
        }
    }
    bail!(differences.join("\n"))
}

fn stays_at_rest(simulation: &mut Simulation) -> bool {
    let (version, before) = (simulation.store.version(), simulation.counts);
    let was_idle = simulation.is_idle();
    simulation.run_for(WAIT);
    let mut changes = simulation.store.changes_after(version).iter();
    was_idle
        && simulation.is_idle()
        && changes.all(|change| change.address.plural == "events")
        && (before.starts, before.faults) == (simulation.counts.starts, simulation.counts.faults)
}

fn expand(text: &str) -> String {
    let text = text.replace(nsconfig_histories::OWN_NAMESPACE, OWN_NAMESPACE);
    text.replace("$ID", ID)
}

fn generalize(text: &str) -> String {
    text.replace(ID, "$ID")
}

fn locate(key: &Key) -> Result<Address> {
    let served = Served::find(&key.resource).with_context(|| format!("{key:?} is not served"))?;
    Ok(Address::new(
        served.plural,
        &expand(&key.namespace),
        &expand(&key.name),
    ))
}

fn write(
    simulation: &mut Simulation,
    verb: Write,
    key: &Key,
    manager: &str,
    body: &Value,
) -> Result<()> {
    let body = expand(&body.to_string()).parse()?;
    match (simulation.store).write(Actor::User, &expand(manager), verb, &locate(key)?, &body) {
        Err(error) if verb == Write::Apply || !error.is_absence() => {
            Err(error).context(format!("{verb:?} {key:?}"))
        }
        _ => Ok(()),
    }
}

impl Cluster for Simulation {
    fn id(&self) -> &str {
        ID
    }

    fn get(&mut self, key: &Key) -> Result<Option<Value>> {
        let stored = self.store.objects().get(&locate(key)?);
        Ok(stored.map(|it| generalize(it.json()).parse()).transpose()?)
    }

    fn list(&mut self, collection: &Key, (label, value): (&str, &str)) -> Result<Vec<Value>> {
        let (
            Address {
                plural, namespace, ..
            },
            value,
        ) = (locate(collection)?, expand(value));
        let selected = self
            .store
            .objects()
            .all(plural)
            .filter(|(address, stored)| {
                (namespace.is_empty() || address.namespace == namespace)
                    && stored.object["metadata"]["labels"][label] == *value
            });
        selected
            .map(|(_, it)| Ok(generalize(&it.object.to_string()).parse()?))
            .collect()
    }

    fn apply(&mut self, key: &Key, manager: &str, object: Value) -> Result<()> {
        write(self, Write::Apply, key, manager, &object)
    }

    fn patch(&mut self, key: &Key, patch: &Value) -> Result<()> {
        write(self, Write::MergePatch, key, "kubectl", patch)
    }

    fn delete(&mut self, key: &Key, propagation: Propagation) -> Result<()> {
        let options = json!({"propagationPolicy": format!("{propagation:?}")});
        write(self, Write::Delete, key, "kubectl", &options)
    }

    fn inject(&mut self, fault: Fault) -> Result<()> {
        Simulation::inject(self, fault);
        Ok(())
    }

    fn pause(&mut self, duration: Duration) {
        self.run_for(duration * STRETCH);
    }

    fn starts(&self) -> usize {
        self.counts.starts
    }

    fn elapsed(&self) -> Duration {
        self.now().since(Time::default()) / STRETCH
    }
}
