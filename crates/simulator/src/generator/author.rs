//! Makes choices that fit the history so far, so that most steps meet something.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::Value;

use super::fields::{TEMPLATE_FIELDS, spec_fields};
use super::moves::{Move, just};
use crate::history::blueprints::{self, BLUEPRINTS, Blueprint};
use crate::history::config::{Config, ConfigName, Edit, Template};
use crate::history::selection::items;
use crate::history::world::{SUBJECT_KINDS, TENANTS};
use crate::history::{Action, Feature};
use crate::store::Address;
use crate::store::rights::TEAM;

const CONFIG_NAMES: [ConfigName; 4] = ["alpha", "beta", "gamma", "delta"];
const FAVOURITES: usize = 9;
/// The most that a favourite adds to its weight, or to its chance in 100.
const FAVOUR: u32 = 50;

pub struct Author {
    pub rng: Rng,
    /// The one that acts, or is acted on.
    pub tenant: &'static str,
    /// The config that the next step is about.
    focus: ConfigName,
    configs: BTreeMap<ConfigName, Config>,
    versions: u32,
    /// These come far more often in this history, so that rare features meet, and meet again.
    favourites: Vec<Feature>,
}

impl Author {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            favourites: rng.choose_multiple(super::common_features(), FAVOURITES),
            rng,
            tenant: TENANTS[0],
            focus: CONFIG_NAMES[0],
            configs: BTreeMap::new(),
            versions: 0,
        }
    }

    pub fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng.choice(Vec::from_iter(choices))
    }

    pub fn has_chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn favour(&mut self, features: &[Feature]) {
        self.favourites.extend(features);
    }

    fn favoured(&self, feature: Feature, weight: u32) -> u32 {
        weight + FAVOUR.min(weight * 10) * u32::from(self.favourites.contains(&feature))
    }

    /// `weigh` gives each choice's feature and its usual weight.
    pub fn draw<T>(
        &mut self,
        choices: impl IntoIterator<Item = T>,
        weigh: impl Fn(&T) -> (Feature, u32),
    ) -> Option<T> {
        let (mut total, mut drawn) = (0, None);
        for choice in choices {
            let (feature, weight) = weigh(&choice);
            let weight = self.favoured(feature, weight);
            total += weight;
            if self.rng.u32(..total) < weight {
                drawn = Some(choice);
            }
        }
        drawn
    }

    /// Steps meet more often where they stay with one config.
    pub fn shift_focus(&mut self) {
        if self.has_chance(35) {
            let names = Vec::from_iter(self.configs.keys().copied());
            self.focus = self.pick(names).unwrap_or(self.focus);
        }
    }

    /// Tries moves by their weights until one fits.
    pub fn make<'a>(
        &mut self,
        moves: impl IntoIterator<Item = &'a Move> + Clone,
    ) -> Option<(Feature, Vec<Action>)> {
        (0..20).find_map(|_| {
            let chosen = self.draw(moves.clone(), |it| (it.feature, it.weight))?;
            Some((chosen.feature, (chosen.make)(self)?))
        })
    }

    /// A deleted config is remembered, since its objects and its file stay for a while.
    pub fn note(&mut self, action: &Action) {
        if let Action::Apply(name, kind, edits) = action.inner()
            && *name != TEAM
        {
            let config = self.configs.entry(name);
            let config = config.or_insert_with(|| Config::new(name, kind));
            *config = config.edited(edits, None);
            self.focus = name;
        }
    }

    pub fn config(&self) -> Option<Config> {
        self.configs.get(self.focus).cloned()
    }

    pub fn template(&mut self) -> Option<Template> {
        self.pick(self.config()?.templates)
    }

    pub fn subject(&self) -> Option<Address> {
        Some(self.config()?.kind.address(self.tenant))
    }

    /// One that is rendered for the tenant, and a patch that makes it drift.
    pub fn object(&mut self) -> Option<(Address, Value)> {
        let template = self.template()?;
        let address = self.config()?.address_of(&template, self.tenant);
        Some((address, (template.blueprint.drift)()))
    }

    /// The same, in a namespace of the tenant's own.
    pub fn own_object(&mut self) -> Option<(Address, Value)> {
        let tenant = self.tenant;
        (self.object()).filter(|(address, _)| address.namespace.starts_with(tenant))
    }

    pub fn edit(&self, edits: Vec<Edit>) -> Option<Vec<Action>> {
        just(Action::Apply(self.focus, self.config()?.kind, edits))
    }

    pub fn new_version(&mut self, flaw: &str) -> Option<Vec<Action>> {
        self.versions += 1;
        self.edit(vec![Edit::Version(format!("v{}{flaw}", self.versions))])
    }

    /// With those that it must come after.
    pub fn new_template(&mut self, config: &Config) -> Vec<Edit> {
        let is_taken = |feature| {
            self.configs
                .values()
                .any(|it| it.template(feature).is_some())
        };
        let fits = |it: &&Blueprint| it.only_for.is_none_or(|it| it == config.kind.plural);
        let free = BLUEPRINTS
            .iter()
            .filter(fits)
            .filter(|it| !is_taken(it.feature));
        let free = Vec::from_iter(free);
        let Some(blueprint) = self.draw(free, |it| (it.feature, it.weight)) else {
            return Vec::new();
        };
        let fields = (blueprint.fields)();
        let needed = items(&fields["after"]).filter_map(Value::as_str);
        let mut edits = Vec::from_iter(needed.map(blueprints::named).map(Edit::Add));
        edits.push(Edit::Add(blueprint));
        edits.extend(self.has_chance(25).then_some(Edit::Vary(blueprint)));
        let edited = config.edited(&edits, None);
        let template = edited.template(blueprint.feature).expect("it was added");
        for field in TEMPLATE_FIELDS {
            let value = (field.value)(&mut self.rng, config, template);
            if self.has_chance(self.favoured(field.name, field.chance))
                && !value.is_null()
                && fields[field.name].is_null()
            {
                edits.push(Edit::SetIn(blueprint, field.name, value));
            }
        }
        edits
    }

    fn free_name(&self) -> Option<ConfigName> {
        (CONFIG_NAMES.into_iter()).find(|name| !self.configs.contains_key(name))
    }

    pub fn new_config(&mut self) -> Option<Action> {
        let kind = &SUBJECT_KINDS[self.pick([0, 0, 0, 0, 0, 1, 2, 3, 3, 4, 4])?];
        let config = Config::new(self.free_name()?, kind);
        let mut edits = Vec::new();
        for field in spec_fields() {
            let value = (field.value)(&mut self.rng, &config);
            if self.has_chance(self.favoured(field.name, field.chance)) && !value.is_null() {
                edits.push(Edit::Set(field.name, value));
            }
        }
        edits.extend(self.has_chance(12).then_some(Edit::UseHelpers));
        edits.extend(self.has_chance(10).then_some(Edit::Split));
        for _ in 0..self.rng.u32(1..5) {
            edits.extend(self.new_template(&config.edited(&edits, None)));
        }
        Some(Action::Apply(config.name, kind, edits))
    }

    /// Edits that make another config render an object of this one, alike or not.
    pub fn imitation(&mut self) -> Option<Vec<Edit>> {
        let blueprint = self.template()?.blueprint;
        let target = self.config()?.fields["targetNamespace"].take();
        let mut edits = vec![Edit::Add(blueprint), Edit::Set("targetNamespace", target)];
        edits.extend(self.rng.bool().then_some(Edit::Vary(blueprint)));
        edits.extend(
            self.has_chance(65)
                .then(|| Edit::Set("priority", 20.into())),
        );
        Some(edits)
    }

    pub fn new_rival(&mut self) -> Option<Action> {
        Some(Action::Apply(
            self.free_name()?,
            self.config()?.kind,
            self.imitation()?,
        ))
    }
}
