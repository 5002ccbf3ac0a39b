//! The part of the cluster that a preview plans for.

use std::collections::BTreeSet;

use nsconfig_api::ConfigKind;
use nsconfig_core::facts::{View, may_adopt};
use nsconfig_core::router::Adopters;
use nsconfig_object::{ConfigId, Name, ObjectKey, Pair};

/// What a command asks about. Whatever its planned writes set in motion is followed too.
pub enum Focus {
    Configs(BTreeSet<ConfigId>),
    /// As `Configs`, for all subjects or one, taking over what exists.
    Adoption {
        configs: BTreeSet<ConfigId>,
        /// That one subject's pairs.
        only: Option<Vec<Pair>>,
        /// Also where a template states another `adoptionPolicy`.
        overrules: bool,
    },
    /// What is rendered for a namespace, or in it.
    Namespace(Name),
    /// What is rendered for a subject of another kind.
    Subject {
        name: Name,
        /// The configs whose subjects are of other kinds still.
        unrelated: BTreeSet<ConfigId>,
    },
}

impl Focus {
    pub fn has(&self, pair: &Pair, key: Option<&ObjectKey>) -> bool {
        match self {
            Self::Configs(configs) => configs.contains(&pair.config),
            Self::Adoption { configs, only, .. } => {
                configs.contains(&pair.config)
                    && only.as_ref().is_none_or(|pairs| pairs.contains(pair))
            }
            Self::Subject { name, .. } => pair.subject == *name && self.has_config(&pair.config),
            Self::Namespace(name) => {
                pair.namespace() == Some(name) || key.and_then(ObjectKey::home) == Some(name)
            }
        }
    }

    pub fn adoption(&self, view: View, key: &ObjectKey) -> Option<Adopters> {
        let Self::Adoption { overrules, .. } = self else {
            return None;
        };
        let pairs = view
            .desired
            .claims()
            .on(key)
            .iter()
            .map(|claim| &claim.pair);
        let pairs = pairs.filter(|pair| self.has(pair, None) && may_adopt(view, key, pair));
        Some(Adopters {
            pairs: pairs.cloned().collect(),
            overrules: *overrules,
        })
    }

    pub fn has_config(&self, id: &ConfigId) -> bool {
        match self {
            Self::Configs(configs) | Self::Adoption { configs, .. } => configs.contains(id),
            Self::Namespace(_) => true,
            Self::Subject { unrelated, .. } => {
                id.kind() != ConfigKind::Namespace && !unrelated.contains(id)
            }
        }
    }
}
