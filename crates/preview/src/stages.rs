//! A preview goes through a roll-out as the operator does: first what acts at once, under the
//! revision that each subject holds, and then wave by wave.

use std::collections::{BTreeMap, HashMap, HashSet};

use nsconfig_core::config::Config;
use nsconfig_core::desired::{ClaimState, Likeness};
use nsconfig_core::facts::View;
use nsconfig_core::rollout::History;
use nsconfig_core::schedule::Waiting;
use nsconfig_object::{ConfigId, ObjectKey, Pair, Purpose};
use nsconfig_renderer::Document;
use serde_json::Value;

use crate::Error;
use crate::changes::PairFailure;
use crate::diff::Edits;
use crate::preview::{Ownership, Preview};
use crate::snapshot::Snapshot;
use crate::waves::{WaveDiff, is_rolling_out, outline_waves};

/// One wave of one config's roll-out.
#[derive(Clone, Debug, PartialEq)]
pub struct Wave {
    pub config: ConfigId,
    /// From 1.
    pub number: usize,
}

/// What happens to an object in one wave, or with none, at once.
#[derive(Clone)]
pub struct Stage {
    pub wave: Option<Wave>,
    pub pair: Pair,
    /// None where it is deleted.
    pub after: Option<Document>,
    pub purposes: Vec<Purpose>,
    pub ownership: Option<Ownership>,
}

/// The objects of configs that fail already or have `after`, each with its renders as they are stored.
/// They get no turn while those stay, as the edit may be the mend of what is refused or waits.
#[derive(Default)]
pub struct Stuck(HashMap<ObjectKey, (ConfigId, Vec<Likeness>)>);

impl Stuck {
    pub fn waits_for(&self, view: View, key: &ObjectKey) -> Option<Waiting> {
        let (config, stored) = self.0.get(key)?;
        (*stored == renders(view, key)).then(|| Waiting::Record(config.clone()))
    }
}

fn renders(view: View, key: &ObjectKey) -> Vec<Likeness> {
    let terms = view
        .desired
        .claims()
        .on(key)
        .iter()
        .map(|claim| claim.terms);
    let held = terms.filter(|terms| terms.standing != ClaimState::Foreseen);
    held.map(|terms| terms.likeness).collect()
}

pub fn has_failures(stored: &Value) -> bool {
    stored["status"]["failures"][0].is_object()
}

/// How roll-outs stand before the change.
pub struct Staging {
    /// Where the operator's Secrets can be read.
    histories: BTreeMap<ConfigId, History>,
    stuck: Stuck,
}

/// Each config's waves, with no changes counted yet.
pub type Waves = BTreeMap<ConfigId, Vec<WaveDiff>>;

impl Staging {
    /// Whether a roll-out is under way, or an edit starts one.
    pub fn is_needed(snapshot: &Snapshot, edits: &Edits) -> bool {
        let starts_one = |(id, edit): (&ConfigId, &Option<Value>)| {
            let stored = snapshot.configs.get(id).unwrap_or(&Value::Null);
            let is_seen =
                stored["status"]["observedGeneration"] == stored["metadata"]["generation"];
            edit.as_ref().is_some_and(|edit| {
                edit["spec"]["rollout"]["waves"][0].is_object()
                    && !(is_seen
                        && Config::content_of(&edit["spec"]) == Config::content_of(&stored["spec"]))
            })
        };
        edits.iter().any(starts_one) || snapshot.configs.values().any(is_rolling_out)
    }

    /// Renders the stored configs, with each subject at the revision that it holds.
    pub async fn begin(snapshot: &mut Snapshot<'_>) -> Result<Self, Error> {
        let states = snapshot.router.view().states;
        let history = |id: &ConfigId| Some((id.clone(), states.get(id)?.clone()));
        let histories = BTreeMap::from_iter(snapshot.configs.keys().filter_map(history));
        snapshot.router.honour_states();
        for (id, mut stored) in snapshot.configs.clone() {
            let is_rolled_out = stored["status"]["rollout"].is_object() && !is_rolling_out(&stored);
            let is_unstaged = stored["spec"]["rollout"].is_null();
            // Without its waves, the stored spec is the revision that all subjects hold.
            if !histories.contains_key(&id)
                && (is_rolled_out || is_unstaged)
                && let Some(spec) = stored["spec"].as_object_mut()
            {
                spec.remove("rollout");
                snapshot.activate(&id, stored).await?;
            }
        }
        snapshot.render_stored().await?;
        let view = snapshot.router.view();
        let mut stuck = Stuck::default();
        let may_be_stuck = |(id, stored): &(&ConfigId, &Value)| {
            has_failures(stored) || view.revisions(id).any(|it| it.has_dependencies())
        };
        for (id, _) in snapshot.configs.iter().filter(may_be_stuck) {
            for key in view.desired.selected(id).flat_map(|(_, keys)| keys) {
                let is_there = view.observed.get(key).is_some() || !key.kind.is_namespace();
                if is_there {
                    stuck
                        .0
                        .insert(key.clone(), (id.clone(), renders(view, key)));
                }
            }
        }
        Ok(Self { histories, stuck })
    }

    /// Takes all turns. Also returns warnings.
    pub async fn run(self, preview: &mut Preview<'_>) -> Result<(Waves, Vec<String>), Error> {
        preview.stuck = self.stuck;
        preview.run().await?;
        let view = preview.snapshot.router.view();
        let under_way = view
            .configs
            .active()
            .filter(|it| view.rollouts.is_under_way(&it.id));
        let mut waves = Waves::from_iter(under_way.map(|config| {
            (
                config.id.clone(),
                outline_waves(view, config, self.histories.get(&config.id)),
            )
        }));
        let mut warnings = Vec::new();
        let mut passing = Vec::new();
        let (asked, others): (Vec<_>, Vec<_>) =
            waves.keys().partition(|id| preview.focus.has_config(id));
        for id in asked.into_iter().chain(others) {
            if !preview.follows_config(id) {
                continue;
            }
            loop {
                let failures = new_failures(preview);
                let Some(number) = preview.snapshot.router.assume_released(id) else {
                    break;
                };
                let wave = Wave {
                    config: id.clone(),
                    number,
                };
                preview.wave = Some(wave.clone());
                preview.run().await?;
                let left = HashSet::<_>::from_iter(
                    new_failures(preview)
                        .into_iter()
                        .map(|it| (it.pair, it.key)),
                );
                let ended = failures
                    .into_iter()
                    .filter(|it| !left.contains(&(it.pair.clone(), it.key.clone())));
                passing.extend(ended.map(|failure| (failure, wave.clone())));
            }
        }
        (preview.wave, preview.stuck) = Default::default();
        preview
            .snapshot
            .router
            .wake_where(|waiting| matches!(waiting, Waiting::Record(_)));
        preview.run().await?;
        let mut unknown = Vec::new();
        for (id, stored) in &preview.snapshot.configs {
            let view = preview.snapshot.router.view();
            let shares = |key: &ObjectKey| view.pairs_of(key).any(|pair| pair.config == *id);
            if is_rolling_out(stored)
                && !self.histories.contains_key(id)
                && (preview.follows_config(id) || preview.planned.keys().any(shares))
            {
                unknown.push(id.clone());
                warnings.push(format!(
                    "{id}: the revisions that its subjects hold cannot be read, so this is where all waves lead, and which wave brings what is not compared"
                ));
            }
        }
        waves.retain(|id, _| !unknown.contains(id));
        for stage in preview.planned.values_mut().flat_map(|it| &mut it.stages) {
            stage.wave.take_if(|wave| unknown.contains(&wave.config));
        }
        // The last of a config's failures to end tells for how long it stalls.
        let hidden = &preview.snapshot.hidden;
        let passing = passing
            .iter()
            .filter(|(it, _)| {
                it.key
                    .as_ref()
                    .is_none_or(|key| !hidden.contains_key(&key.kind))
            })
            .map(|(failure, wave)| (&failure.pair.config, (failure, wave)));
        for (id, (failure, wave)) in BTreeMap::from_iter(passing) {
            let PairFailure { pair, key, problem } = failure;
            let about = key
                .as_ref()
                .map_or(pair.subject.to_string(), ObjectKey::to_string);
            warnings.push(format!(
                "{id} would fail until wave {} of {}: {about}: {}: {problem}",
                wave.number, wave.config, problem.reason
            ));
        }
        Ok((waves, warnings))
    }
}

/// Of the configs that do not fail already.
fn new_failures(preview: &Preview<'_>) -> Vec<PairFailure> {
    let stored = &preview.snapshot.configs;
    let active = preview.snapshot.router.view().configs.active();
    let ids = active.map(|config| config.id.clone());
    preview.failures(ids.filter(|id| !stored.get(id).is_some_and(has_failures)))
}
