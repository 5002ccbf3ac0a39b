//! A seed's history: rounds of changes and faults, after each of which the cluster is checked.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;

use crate::key::Key;
use crate::step::{Fault, Propagation, Step};
use crate::template::Template;
use crate::world::{CONFIGS, Config, Health, TOKENS, Tenant, World};

const ROUNDS: usize = 4;
/// A restart disturbs every history on the control plane, and takes seconds of CPU.
const SEEDS_PER_RESTART: u64 = 24;

pub fn generate(seed: u64) -> Vec<Vec<Step>> {
    let mut author = Author {
        rng: Rng::with_seed(seed),
        world: World::default(),
        moments: Vec::new(),
        steps: Vec::new(),
        names: 0,
    };
    let mut rounds: Vec<_> = (0..ROUNDS).map(|round| author.round(round)).collect();
    if seed.is_multiple_of(SEEDS_PER_RESTART) {
        author.steps = std::mem::take(&mut rounds[1]);
        author.insert(Step::Fault(Fault::RestartApiServer));
        rounds[1] = author.steps;
    }
    rounds
}

struct Author {
    rng: Rng,
    world: World,
    /// Of this round.
    moments: Vec<World>,
    steps: Vec<Step>,
    names: u32,
}

impl Author {
    fn round(&mut self, round: usize) -> Vec<Step> {
        self.moments = vec![self.world.clone()];
        if round == 0 {
            self.set_up();
        } else {
            for _ in 0..self.rng.u32(3..7) {
                self.change();
            }
        }
        if round == ROUNDS - 1 {
            self.heal();
        }
        for _ in 0..self.rng.u32(1..4) {
            self.drift();
        }
        for _ in 0..self.rng.u32(1..4) {
            self.fault();
        }
        for _ in 0..self.rng.u32(1..4) {
            let pause = self.pick(&[20, 50, 150, 400, 700, 2500]);
            self.insert(Step::Pause(Duration::from_millis(pause)));
        }
        std::mem::take(&mut self.steps)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn millis(&mut self, range: std::ops::Range<u64>) -> Duration {
        Duration::from_millis(self.rng.u64(range))
    }

    fn push(&mut self, step: Step) {
        step.apply_to(&mut self.world);
        self.moments.push(self.world.clone());
        self.steps.push(step);
    }

    fn insert(&mut self, step: Step) -> usize {
        let place = self.rng.usize(..=self.steps.len());
        self.steps.insert(place, step);
        place
    }

    fn set_up(&mut self) {
        self.push(Step::SetSource(Some(TOKENS[0])));
        self.add_tenant();
        self.add_tenant();
        CONFIGS.into_iter().for_each(|name| self.add_config(name));
        self.add_tenant();
    }

    /// Names are never used twice: a retained companion goes back only to the same namespace.
    fn add_tenant(&mut self) {
        self.names += 1;
        let mut tenant = Tenant {
            is_furnished: self.rng.bool(),
            has_namesake: self.rng.u8(..4) == 0,
            ..Tenant::default()
        };
        for label in ["tier", "base", "extra", "tag"] {
            self.set_label(&mut tenant.labels, label);
        }
        self.push(Step::AddTenant(format!("$ID-n{}", self.names), tenant));
    }

    fn set_label(
        &mut self,
        labels: &mut BTreeMap<&'static str, &'static str>,
        label: &'static str,
    ) {
        let values: &[_] = match label {
            "tier" => &["small", "large", "small", "large", ""],
            "tag" => &["a", "b", "a", "b", ""],
            _ => &["on", "on", ""],
        };
        let others: Vec<_> = values
            .iter()
            .filter(|value| labels.get(label) != Some(value))
            .copied()
            .collect();
        labels.insert(label, self.pick(&others));
        labels.retain(|_, value| !value.is_empty());
    }

    fn add_config(&mut self, name: &'static str) {
        let templates = Template::of(name)
            .iter()
            .copied()
            .filter(|_| self.rng.u8(..4) > 0)
            .collect();
        let prune_limit = self.pick(&[None, None, None, Some(0), Some(2)]);
        self.push(Step::ApplyConfig(
            name,
            Config {
                prune_limit,
                templates,
                version: 0,
                health: Health::Sound,
            },
        ));
    }

    fn change(&mut self) {
        let tenant = self.pick(&Vec::from_iter(self.world.tenants.keys().cloned()));
        match self.rng.u8(..40) {
            0..14 => {
                let mut labels = self.world.tenants[&tenant].labels.clone();
                let label = self.pick(&["tier", "tier", "base", "extra", "tag"]);
                self.set_label(&mut labels, label);
                self.push(Step::Relabel(tenant, labels));
            }
            14..16 => self.add_tenant(),
            16 if self.world.tenants.len() > 2 => self.push(Step::DeleteTenant(tenant)),
            17..20 => {
                let value = self.pick(&[None, Some(TOKENS[0]), Some(TOKENS[1])]);
                self.push(Step::SetSource(value));
            }
            _ => self.change_config(),
        }
    }

    fn change_config(&mut self) {
        let name = self.pick(&CONFIGS);
        let present = self
            .world
            .configs
            .get(name)
            .filter(|config| config.health != Health::Orphaned);
        let Some(mut config) = present.cloned() else {
            return self.add_config(name);
        };
        // A config keeps its objects if the last that the operator could learn of it says so.
        let mut earlier = self
            .moments
            .iter()
            .filter_map(|moment| moment.configs.get(name));
        let may_go = earlier.all(|config| !config.health.is_frozen());
        match self.rng.u8(..10) {
            0..2 if may_go || config.health == Health::Suspended => {
                use Propagation::*;
                let propagation = self.pick(&[Background, Background, Foreground, Orphan]);
                return self.push(Step::DeleteConfig(name, propagation));
            }
            2..4 if may_go => {
                let gap = self.millis(0..800);
                return self.push(Step::ReplaceConfig(name, gap));
            }
            4..7 if config.health == Health::Sound => {
                config.health = self.pick(&[
                    Health::FailsToRender,
                    Health::FailsToParse,
                    Health::Suspended,
                ]);
            }
            4..7 => config.health = Health::Sound,
            _ => config.version += 1,
        }
        if self.rng.u8(..3) > 0 {
            config.templates = &config.templates ^ &[self.pick(Template::of(name))].into();
        }
        self.push(Step::ApplyConfig(name, config));
    }

    /// With nothing broken or suspended, the model allows one outcome for all but retained objects.
    fn heal(&mut self) {
        for (name, config) in self.world.configs.clone() {
            if config.health != Health::Sound {
                self.push(Step::ApplyConfig(
                    name,
                    Config {
                        health: Health::Sound,
                        ..config
                    },
                ));
            }
        }
        for (name, Tenant { mut labels, .. }) in self.world.tenants.clone() {
            if labels.insert("tag", "a").is_none() {
                self.push(Step::Relabel(name, labels));
            }
        }
    }

    fn drift(&mut self) {
        let claims = |world: &World| {
            let mut claims: BTreeMap<Key, BTreeSet<(&str, String)>> = BTreeMap::new();
            for (config, subject) in CONFIGS
                .iter()
                .flat_map(|config| world.tenants.keys().map(move |subject| (*config, subject)))
            {
                for key in world.demand(config, subject).required.into_keys() {
                    claims
                        .entry(key)
                        .or_default()
                        .insert((config, subject.clone()));
                }
            }
            claims
        };
        let mut first = claims(&self.moments[0]);
        for (name, tenant) in &self.moments[0].tenants {
            tenant
                .own_objects(name)
                .iter()
                .for_each(|(key, _)| drop(first.remove(key)));
        }
        let Some(key) = self.rng.choice(first.keys()).cloned() else {
            return;
        };
        // An object that is stripped and dropped in one outage is left alone, by contract.
        // Nor is one made again that has lost its marks.
        let is_steady = !["shared", "editors"].contains(&key.name.as_str())
            && self
                .moments
                .iter()
                .all(|moment| claims(moment).get(&key) == first.get(&key));
        self.names += 1;
        let step = match self.rng.u8(..8) {
            0..3 if is_steady => Step::StripMarks(key),
            3..5 if key.resource == "configmaps"
                && self.world.tenants.contains_key(&key.namespace) =>
            {
                let name = format!("copy-{}", self.names);
                if self.rng.bool() {
                    Step::CopyMarks(key, name)
                } else {
                    Step::ForgeMarks(key, name)
                }
            }
            5..7 if !key.is_retained() => Step::Delete(key),
            _ if self.rng.u8(..3) == 0 => Step::EditAsOperator(key),
            _ => Step::Edit(key),
        };
        self.insert(step);
    }

    fn fault(&mut self) {
        let fault = Fault::random(&mut self.rng);
        let place = self.insert(Step::Fault(fault));
        if matches!(fault, Fault::Kill) {
            let later = self.rng.usize(place + 1..=self.steps.len());
            self.steps.insert(later, Step::Fault(Fault::Start));
        }
    }
}
