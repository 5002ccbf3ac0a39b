//! The configs whose renders can be printed without the operator's turns. Turns take most of the
//! time, and matter only where an object leaves its subject's namespace, or meets another object,
//! a selector or a lookup.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use nsconfig_core::config::Config;
use nsconfig_object::{ConfigId, ObjectKey, Pair};

use crate::snapshot::Snapshot;

#[derive(Default)]
pub struct Unplanned {
    configs: Vec<Arc<Config>>,
    /// Their objects in this pass over the configs.
    objects: HashMap<ObjectKey, ConfigId>,
    /// Their objects before any turn, which a planned config may meet even if they go later.
    first_objects: Option<HashMap<ObjectKey, ConfigId>>,
    /// Those that need turns after all.
    entangled: HashSet<ConfigId>,
}

impl Unplanned {
    pub fn new(configs: &[Arc<Config>]) -> Self {
        Self {
            configs: configs.to_vec(),
            ..Self::default()
        }
    }

    pub fn configs(&self) -> &[Arc<Config>] {
        &self.configs
    }

    /// Takes note that the pair renders the object.
    pub fn note(&mut self, pair: &Pair, key: &ObjectKey) {
        if !self.configs.iter().any(|config| config.id == pair.config) {
            return;
        }
        if pair.namespace() != Some(&key.namespace) {
            self.entangled.insert(pair.config.clone());
        }
        if let Some(other) = self.objects.insert(key.clone(), pair.config.clone()) {
            self.entangled.extend([other, pair.config.clone()]);
        }
    }

    /// Ends a pass. Removes the configs that need turns, and returns whether there were any.
    pub fn remove_entangled(&mut self, snapshot: &Snapshot) -> bool {
        let objects = std::mem::take(&mut self.objects);
        let claims = snapshot.router.view().desired.claims();
        for (key, id) in objects.iter().chain(self.first_objects.iter().flatten()) {
            if snapshot.is_input(key) || !claims.on(key).is_empty() {
                self.entangled.insert(id.clone());
            }
        }
        let count = self.configs.len();
        self.configs
            .retain(|config| !self.entangled.contains(&config.id));
        self.first_objects
            .get_or_insert(objects)
            .retain(|_, id| !self.entangled.contains(id));
        self.configs.len() < count
    }
}
