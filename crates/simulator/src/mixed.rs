//! The fault run's histories: a few namespaces, and four configs that overlap.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_histories::{Cluster, Expectation, Health, Key, Player, Step, is_ready};

use crate::failure::{Failure, ensure};
use crate::guarantees::Guarantees;
use crate::run::Family;
use crate::simulation::Simulation;

pub struct Mixed {
    player: Player,
    /// For the round so far. It takes long to work out.
    expectation: Option<Expectation>,
    wanted: BTreeSet<(&'static str, Key)>,
    /// What each config wanted when it was last sound. It keeps that while it is not.
    kept: BTreeMap<&'static str, Vec<Key>>,
}

impl Mixed {
    fn expectation(&mut self, simulation: &Simulation) -> &Expectation {
        self.expectation
            .get_or_insert_with(|| self.player.expectation(simulation))
    }
}

impl Family for Mixed {
    type Step = Step;

    fn generate(seed: u64) -> Vec<Vec<Step>> {
        nsconfig_histories::generate(seed)
    }

    fn start(simulation: &mut Simulation) -> Result<Self, Failure> {
        Ok(Self {
            player: Player::new(simulation)?,
            expectation: None,
            wanted: BTreeSet::new(),
            kept: BTreeMap::new(),
        })
    }

    fn perform(
        &mut self,
        step: &Step,
        simulation: &mut Simulation,
        guarantees: &mut Guarantees,
    ) -> Result<(), Failure> {
        let began = simulation.now();
        self.player.perform(step, simulation)?;
        if !matches!(step, Step::Pause(_) | Step::Fault(_)) {
            self.expectation = None;
            let before = std::mem::replace(&mut self.wanted, self.player.wanted());
            // Its absence counts from when one config lets go, as another may never get the object.
            for claim @ (config, key) in &before {
                let is_replaced = matches!(step, Step::ReplaceConfig(name, _) if name == config);
                if is_replaced || !self.wanted.contains(claim) {
                    guarantees.note_absence(key.clone(), began);
                }
            }
            match step {
                Step::ApplyConfig(name, config) if config.health != Health::Sound => {
                    let keys = before.into_iter().filter(|(config, _)| config == name);
                    let kept = self.kept.entry(name).or_default();
                    kept.extend(keys.map(|(_, key)| key));
                }
                Step::ApplyConfig(name, _) | Step::DeleteConfig(name, _) => {
                    for key in self.kept.remove(name).unwrap_or_default() {
                        guarantees.note_absence(key, began);
                    }
                }
                _ => {}
            }
            let keys = self.wanted.iter().map(|(_, key)| key.clone());
            guarantees.note_wanted(keys.collect(), began);
        }
        Ok(())
    }

    fn check_acts(
        &mut self,
        simulation: &mut Simulation,
        guarantees: &mut Guarantees,
    ) -> Result<(), Failure> {
        for act in simulation.take_acts() {
            let Some(key) = guarantees.check(&act)? else {
                continue;
            };
            let expected = self.expectation(simulation);
            let objection = expected.objection_to_deleting(&key);
            ensure!(
                objection.is_none(),
                "unknown is not unwanted",
                "{key:?} is {}",
                objection.unwrap_or_default()
            );
            if !expected.may_be_made_again(&key) {
                guarantees.check_timing(&act, &key)?;
            }
        }
        Ok(())
    }

    fn try_to_end_round(&mut self, simulation: &mut Simulation) -> Result<Vec<String>, Failure> {
        let version = simulation.store.version();
        self.player.approve(simulation)?;
        if simulation.store.version() != version {
            return Ok(vec!["deletions wait for approval".into()]);
        }
        self.expectation = None;
        let objects = Player::objects(simulation)?;
        let mut differences = self.expectation(simulation).differences(&objects);
        differences.extend(self.player.status_differences(simulation)?);
        if let Some(expected) = self.expectation.take_if(|_| differences.is_empty()) {
            self.player.end_round(expected, objects, simulation);
        }
        Ok(differences)
    }

    fn is_at_peace(&self, simulation: &mut Simulation) -> Result<bool, Failure> {
        let configs = simulation.list(&Key::new("namespaceconfigs", "", ""), ("test", "$ID"))?;
        Ok(configs
            .iter()
            .all(|config| is_ready(config) && config["status"]["warnings"].is_null()))
    }
}
