//! Which wave of a roll-out each subject is in.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_api::Status;
use nsconfig_core::config::Config;
use nsconfig_core::facts::View;
use nsconfig_core::rollout::{History, Revision, divide, wave_count};
use nsconfig_object::{ALL_SUBJECTS, ConfigId, Name, Pair};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::changes::{Change, Deed};
use crate::dry_run::Tried;
use crate::preview::Preview;

#[derive(Debug, Serialize)]
pub struct WaveDiff {
    pub wave: usize,
    /// It asks for one, or follows a wave whose selector takes nobody.
    pub approval: bool,
    pub subjects: Vec<Name>,
    /// The revisions that they hold now, where the operator's Secrets can be read.
    pub holds: BTreeSet<u32>,
    /// Objects that change in this wave, and those of them that are deleted.
    pub changes: usize,
    pub deletions: usize,
    /// The operator goes through the wave, also where another config overrides all that changes.
    #[serde(skip)]
    has_new_renders: bool,
}

/// From 1. Empty for a config that has no waves.
fn waves_of<'a>(
    view: View,
    config: &Config,
    subjects: impl IntoIterator<Item = &'a Name>,
) -> BTreeMap<Name, usize> {
    if config.spec.waves().is_empty() {
        return BTreeMap::new();
    }
    let subject = |name: &'a Name| {
        (
            name,
            view.subject(&Pair::new(config.id.clone(), name.clone())),
        )
    };
    let subjects = Vec::from_iter(subjects.into_iter().map(subject));
    let under_way = view.states.get(&config.id).and_then(History::under_way);
    let released = under_way
        .filter(|it| it.identity == config.identity)
        .map(Revision::cutoffs);
    let (_, waves) = divide(config, &released.unwrap_or_default(), &subjects);
    let numbered = subjects.iter().zip(waves);
    numbered
        .map(|((name, _), wave)| (Name::clone(name), wave + 1))
        .collect()
}

/// By a stored config's status.
pub fn is_rolling_out(stored: &Value) -> bool {
    let status = Status::deserialize(&stored["status"]).unwrap_or_default();
    status.rollout.is_some_and(|it| it.waiting_for.is_some())
}

/// The waves of a roll-out that is under way, with no changes counted yet. `history` is the stored one.
pub fn outline_waves(view: View, config: &Config, history: Option<&History>) -> Vec<WaveDiff> {
    let members = view.rollouts.members(&config.id).map(|(name, _)| name);
    let waves = waves_of(view, config, members);
    let stated = config.spec.waves();
    let mut diffs: Vec<WaveDiff> = Vec::new();
    for wave in 1..=wave_count(config) {
        let taken = waves
            .iter()
            .filter(|(name, it)| **it == wave && **name != ALL_SUBJECTS);
        let members = Vec::from_iter(taken.map(|(name, _)| name));
        let follows_nobody = diffs.last().is_some_and(|last| {
            last.subjects.is_empty()
                && stated
                    .get(wave - 2)
                    .is_some_and(|it| it.selector.is_some() && !it.optional)
        });
        diffs.push(WaveDiff {
            wave,
            approval: follows_nobody || stated.get(wave - 1).is_some_and(|wave| wave.approval),
            subjects: members
                .iter()
                .map(|name| config.subjects.shown_name(name).into())
                .collect(),
            holds: members
                .iter()
                .filter_map(|name| history?.held_by(name))
                .collect(),
            changes: 0,
            deletions: 0,
            has_new_renders: members.iter().any(|name| {
                let pair = Pair::new(config.id.clone(), Name::clone(name));
                view.rollouts
                    .prospect(&pair)
                    .is_some_and(|it| it.changes > 0)
            }),
        });
    }
    diffs
}

/// Counts what each of the config's waves gets. A revision that changes nothing has none.
pub fn count_changes(
    id: &ConfigId,
    is_given: bool,
    mut waves: Vec<WaveDiff>,
    changes: &[Change],
) -> Vec<WaveDiff> {
    for change in changes {
        let own = change.wave.as_ref().filter(|wave| wave.config == *id);
        if let Some(wave) = own.and_then(|wave| waves.get_mut(wave.number - 1)) {
            wave.changes += 1;
            wave.deletions += usize::from(matches!(change.deed, Deed::Delete | Deed::Recreate));
        }
    }
    while waves
        .pop_if(|last| last.subjects.is_empty() && last.changes == 0)
        .is_some()
    {}
    if waves
        .iter()
        .all(|wave| wave.changes == 0 && !(is_given && wave.has_new_renders))
    {
        waves.clear();
    }
    waves
}

/// Tells the changes their waves. One that comes in several stages is named once for each.
pub fn divide_changes(preview: &Preview<'_>, tried: &mut Tried) {
    let view = preview.snapshot.router.view();
    let refused = BTreeSet::from_iter(tried.refused.iter().filter_map(|it| it.key.as_ref()));
    let whole = std::mem::take(&mut tried.changes).into_iter();
    let mut whole = BTreeMap::from_iter(whole.map(|change| (change.key.clone(), change)));
    for (key, planned) in preview
        .planned
        .iter()
        .filter(|(key, _)| !refused.contains(key))
    {
        let (whole, mut stages) = (whole.remove(key), Vec::new());
        let mut wave = planned.stages.last().and_then(|stage| stage.wave.clone());
        if planned.stages.len() > 1 {
            stages = Change::in_stages(key, planned, view);
            wave = stages.last().map_or(wave, |change| change.wave.clone());
        }
        if stages.len() <= 1 {
            tried
                .changes
                .extend(whole.map(|change| Change { wave, ..change }));
            continue;
        }
        // Only a dry run tells that a field is immutable, and that is of the whole plan.
        let is_recreated = whole.as_ref().is_some_and(|it| it.deed == Deed::Recreate);
        if is_recreated
            && stages.iter().all(|it| it.deed != Deed::Recreate)
            && let Some(last) = stages.iter_mut().rfind(|it| it.deed == Deed::Change)
        {
            last.deed = Deed::Recreate;
        }
        for mut change in stages {
            change.was_tried = whole.as_ref().is_some_and(|it| it.was_tried);
            tried.changes.push(change);
        }
    }
    // Waves stage changes, not custody.
    for change in &mut tried.changes {
        if change.fields.is_empty() && matches!(change.deed, Deed::Change | Deed::Withdraw) {
            change.wave = None;
        }
    }
}
