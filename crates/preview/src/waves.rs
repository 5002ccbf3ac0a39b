//! Which wave of a roll-out each subject is in.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_api::Status;
use nsconfig_core::config::Config;
use nsconfig_core::facts::View;
use nsconfig_core::rollout::{History, Revision, divide};
use nsconfig_object::{Name, Pair};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::changes::{Change, Deed};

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
}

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

/// Whether the config goes through waves, where `stored` is what the cluster has now.
pub fn is_staged(view: View, config: &Config, stored: Option<&Value>) -> bool {
    let by_status = || {
        let stored = stored.filter(|it| !is_rolling_out(it))?;
        Some(Config::content_of(&stored["spec"]))
    };
    let completed = match view.states.get(&config.id) {
        Some(history) => history.last_completed().map(|it| it.content),
        None => by_status(),
    };
    completed != Some(config.content)
}

/// What each wave gets. Also tells the config's changes their waves.
pub fn divide_changes(
    view: View,
    config: &Config,
    [earlier, later]: [&BTreeSet<Name>; 2],
    changes: &mut [Change],
) -> Vec<WaveDiff> {
    let subjects = &(earlier | later);
    // Waves stage changes, not custody.
    let changes_content =
        |change: &Change| change.deed != Deed::Change || !change.fields.is_empty();
    let own = Vec::from_iter(
        changes
            .iter_mut()
            .filter(|change| change.pair.config == config.id && changes_content(change)),
    );
    let aggregate = own
        .iter()
        .find(|change| change.pair.is_aggregate())
        .map(|change| change.pair.clone());
    let waves = waves_of(
        view,
        config,
        subjects
            .iter()
            .chain(aggregate.iter().map(|pair| &pair.subject)),
    );
    let (history, stated) = (view.states.get(&config.id), config.spec.waves());
    let mut diffs: Vec<WaveDiff> = Vec::new();
    for wave in 1..=waves.values().copied().max().unwrap_or_default() {
        let members = Vec::from_iter(subjects.iter().filter(|name| waves[*name] == wave));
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
        });
    }
    let first_move = earlier
        .symmetric_difference(later)
        .filter_map(|name| waves.get(name).copied())
        .min();
    for change in own {
        change.wave = wave_of(view, change, &waves);
        // An aggregate follows each subject that comes or goes, in that subject's wave.
        if change.pair.is_aggregate() && change.deed == Deed::Change {
            change.wave = first_move.or(change.wave);
        }
        if let Some(wave) = change.wave {
            diffs[wave - 1].changes += 1;
            diffs[wave - 1].deletions +=
                usize::from(matches!(change.deed, Deed::Delete | Deed::Recreate));
        }
    }
    // A revision that changes nothing is complete at once.
    if diffs.iter().all(|diff| diff.changes == 0) {
        diffs.clear();
    }
    diffs
}

/// An object that subjects share gets something new with the first of them, and loses a value with the last.
fn wave_of(view: View, change: &Change, waves: &BTreeMap<Name, usize>) -> Option<usize> {
    let claims = view.desired.claims();
    let own = claims
        .get(&change.key, &change.pair)
        .map(|it| it.terms.likeness);
    let alike = claims.on(&change.key).iter().filter(|claim| {
        claim.pair.config == change.pair.config && Some(claim.terms.likeness) == own
    });
    let sharers = alike.map(|claim| &claim.pair).chain([&change.pair]);
    let theirs = sharers.filter_map(|pair| waves.get(&pair.subject).copied());
    match change.fields.iter().any(|field| field.before.is_some()) {
        true => theirs.max(),
        false => theirs.min(),
    }
}
