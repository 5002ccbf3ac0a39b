//! Which wave of a roll-out each subject is in.

use std::collections::BTreeMap;

use nsconfig_core::config::Config;
use nsconfig_core::facts::View;
use nsconfig_core::rollout::divide;
use nsconfig_object::{Name, Pair};

/// From 1. Empty for a config that has no waves.
pub fn waves_of<'a>(
    view: View,
    config: &Config,
    subjects: impl IntoIterator<Item = &'a Name>,
) -> BTreeMap<Name, usize> {
    if config.spec.waves().is_empty() {
        return BTreeMap::new();
    }
    let subject = |name: &'a Name| {
        let pair = Pair::new(config.id.clone(), name.clone());
        (name, view.subject(&pair))
    };
    let subjects = Vec::from_iter(subjects.into_iter().map(subject));
    let (_, waves) = divide(config, &[], &subjects);
    let numbered = subjects.iter().zip(waves);
    numbered
        .map(|((name, _), wave)| (Name::clone(name), wave + 1))
        .collect()
}
