//! What applying some files, and deleting configs, would do.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use nsconfig_core::config::Config;
use nsconfig_core::configs::Mode;
use nsconfig_core::router::{problems, tally};
use nsconfig_object::{ConfigId, Name, ObjectKey, Pair};
use serde::Serialize;
use serde_json::{Value, json};

use crate::changes::{
    Change, ChangeGroup, Deed, FailureGroup, PairFailure, group_changes, group_failures,
};
use crate::contents::Containers;
use crate::dry_run::{Coverage, Tried, Validated};
use crate::focus::Focus;
use crate::preview::Preview;
use crate::snapshot::{Intent, Snapshot, is_held_by_incumbent, needs_replacing};
use crate::stages::{Staging, Waves};
use crate::unseen::{around_lookups, set_aside};
use crate::waves::{WaveDiff, count_changes, divide_changes};
use crate::{Error, Given, Inspection, runtime};

pub struct DiffRequest {
    /// Its configs must compile.
    pub given: Given,
    /// What is here and is not given counts as deleted.
    pub base: Given,
    /// Names of stored configs.
    pub deleted: Vec<String>,
    /// Stored configs that are not given count as deleted.
    pub prunes: bool,
    pub coverage: Coverage,
}

#[derive(Debug, Serialize)]
pub struct Diff {
    pub configs: Vec<ConfigDiff>,
    pub changes: Vec<ChangeGroup>,
    pub failures: Vec<FailureGroup>,
    pub validation: Validated,
    pub warnings: Vec<String>,
    /// What kept the diff from being complete.
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ConfigDiff {
    pub config: ConfigId,
    /// new, changed, unchanged or deleted.
    pub state: &'static str,
    /// The kind that it selects.
    #[serde(skip)]
    pub subject_kind: Name,
    /// Subjects.
    pub selected: usize,
    pub gained: Vec<Name>,
    pub lost: Vec<Name>,
    /// Where the edit starts a roll-out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<WaveDiff>,
}

/// Each config as it would be stored, or none for its deletion.
pub(crate) type Edits = BTreeMap<ConfigId, Option<Value>>;

pub fn diff(inspection: &Inspection, request: DiffRequest) -> Result<Diff, Error> {
    runtime()?.block_on(async {
        let mut snapshot = Snapshot::open(inspection, Intent::Foresee).await?;
        snapshot.learn_kinds(&request.given.objects);
        let mut edits = Edits::new();
        for (id, object) in &request.given.configs {
            let id = snapshot.identify(id, object);
            let applied = snapshot.as_applied(&id, object.clone());
            edits.insert(id, Some(applied));
        }
        for name in &request.deleted {
            let id = snapshot.find_config(name)?;
            if let Some(Some(_)) = edits.insert(id.clone(), None) {
                return Err(Error::Contradiction(id));
            }
        }
        let was_given = |id: &ConfigId| {
            request
                .base
                .configs
                .iter()
                .any(|(other, _)| other.is_namesake_of(id))
        };
        for id in snapshot
            .configs
            .keys()
            .filter(|id| request.prunes || was_given(id))
        {
            edits.entry(id.clone()).or_insert(None);
        }
        snapshot.concerned = Some(edits.keys().cloned().collect());
        let mut kinds = snapshot.recorded_kinds(|id| edits.contains_key(id));
        snapshot.start_lists(&kinds);
        let mut staging = None;
        match Staging::is_needed(&snapshot, &edits) {
            true => staging = Some(Staging::begin(&mut snapshot).await?),
            false => select_as_stored(&mut snapshot, &edits).await?,
        }
        let desired = snapshot.router.view().desired;
        let keys = edits
            .keys()
            .flat_map(|id| desired.selected(id))
            .flat_map(|(_, keys)| keys);
        kinds.extend(keys.map(|key| key.kind.clone()));
        snapshot.start_lists(&kinds);
        let selected = |id: &ConfigId| (id.clone(), snapshot.selected(id));
        let earlier = BTreeMap::from_iter(snapshot.configs.keys().map(selected));

        let (mut preview, mut warnings) = make_changes(snapshot, &request, &edits).await?;
        let containers = Containers::among(&request.base.objects, &preview.snapshot);
        let swept = containers.deletions(&mut preview.snapshot).await?;
        let mut waves = Waves::new();
        if let Some(staging) = staging {
            let more;
            (waves, more) = staging.run(&mut preview).await?;
            warnings.extend(more);
        } else {
            preview.run().await?;
        }
        let mut failures =
            preview.failures(preview.snapshot.configs.keys().chain(edits.keys()).cloned());
        let edited = |id: &ConfigId| edits.get(id)?.as_ref();
        warnings.extend(set_aside(inspection, &mut preview, edited, &mut failures).await?);
        warnings.extend(preview.unforeseeable());
        warnings.extend(new_rights(&preview, &request.given.objects));
        let mut tried = preview.try_changes(request.coverage).await;
        divide_changes(&preview, &mut tried);
        let swept_keys = HashSet::<&ObjectKey>::from_iter(swept.iter().map(|it| &it.key));
        tried
            .changes
            .retain(|it| it.deed == Deed::Create || !swept_keys.contains(&it.key));
        tried.changes.extend(swept);
        let mut diff = conclude(&preview, &edits, &earlier, failures, tried, waves);
        diff.warnings.splice(..0, warnings);
        diff.errors.extend(containers.stalls(&preview.snapshot));
        Ok(diff)
    })
}

/// Makes the edits, and lays the files over the cluster. Also returns warnings.
async fn make_changes<'a>(
    mut snapshot: Snapshot<'a>,
    request: &DiffRequest,
    edits: &Edits,
) -> Result<(Preview<'a>, Vec<String>), Error> {
    // A config that has left only its record holds nothing up past its grace period.
    for id in snapshot.records.keys() {
        let is_missing = matches!(snapshot.router.view().configs.mode(id), Mode::Missing(_));
        if is_missing && !snapshot.configs.contains_key(id) && !edits.contains_key(id) {
            snapshot.router.assume_deleted(id);
        }
    }
    let mut warnings = Vec::new();
    // A deleted config has a grace period, in which its heir comes.
    let (applied, deleted): (Vec<_>, Vec<_>) = edits.iter().partition(|(_, edit)| edit.is_some());
    for (id, edit) in applied.into_iter().chain(deleted) {
        let stored = snapshot.configs.get(id).zip(edit.as_ref());
        if stored.is_some_and(|(stored, edit)| needs_replacing(stored, &edit["spec"])) {
            warnings.push(format!(
                "{id}: this is what replacing it would do; it was never applied, so an apply would keep the fields that its file lacks"
            ));
        }
        let why = make_edit(&mut snapshot, id, edit.as_ref()).await?;
        warnings.extend(why.map(|why| format!("{id}: no object changes{why}")));
    }
    snapshot.require_subjects_of(|id| is_changed(&snapshot, edits, id))?;
    let [given, base] =
        [&request.given, &request.base].map(|it| HashSet::<_>::from_iter(&it.objects));
    let in_files = given.symmetric_difference(&base);
    let kinds = BTreeSet::from_iter(in_files.map(|object| ObjectKey::of(object).kind.clone()));
    snapshot.require_subjects(|of| kinds.contains(&of.kind()))?;
    snapshot.require_subjects_of(|id| {
        let stored = snapshot.configs.get(id).unwrap_or(&Value::Null);
        let text = around_lookups(&stored["spec"]).to_string();
        kinds.iter().any(|kind| text.contains(kind.name()))
    })?;
    let mut stirred = snapshot
        .lay_over(request.given.objects.clone(), &base)
        .await;
    stirred.extend(snapshot.fill_new_defaults());
    let dropped = request.base.objects.iter().filter(|it| !given.contains(it));
    stirred.extend(snapshot.take_away(dropped.cloned().collect()).await);
    stirred.extend(snapshot.notice_overwritten().await?);
    let mut preview = Preview::new(snapshot, Focus::Configs(edits.keys().cloned().collect()));
    preview.follow(stirred);
    preview.follow_deferred_deletions();
    Ok((preview, warnings))
}

fn is_changed(snapshot: &Snapshot, edits: &Edits, id: &ConfigId) -> bool {
    let stored = snapshot.configs.get(id).map(|it| &it["spec"]);
    edits
        .get(id)
        .is_some_and(|edit| edit.as_ref().map(|it| &it["spec"]) != stored)
}

/// Finds whom each config selects as things are.
async fn select_as_stored(snapshot: &mut Snapshot<'_>, edits: &Edits) -> Result<(), Error> {
    snapshot
        .activate_stored(|id| edits.contains_key(id))
        .await?;
    for id in edits.keys() {
        let Some(mut stored) = snapshot.configs.get(id).cloned() else {
            continue;
        };
        // Its templates are needed only where no record tells their kinds, and to keep an aggregate's members on record.
        if snapshot
            .records
            .get(id)
            .is_some_and(|it| it.members.is_empty())
            && stored["spec"].is_object()
        {
            stored["spec"]["templates"] = json!([]);
        }
        snapshot.activate(id, stored).await?;
    }
    snapshot.evaluate().await;
    Ok(())
}

/// Only the server knows what an account may do, and it goes by the bindings that it has now.
fn new_rights(preview: &Preview<'_>, given: &[Value]) -> Vec<String> {
    let planned = preview
        .planned
        .iter()
        .filter(|(key, _)| key.kind.is_binding());
    let planned = planned.filter_map(|(_, it)| Some(it.after.as_ref()?.to_value()));
    let given = given
        .iter()
        .filter(|it| ObjectKey::of(it).kind.is_binding());
    let mut bound = BTreeSet::new();
    for binding in planned.chain(given.cloned()) {
        let subjects = binding["subjects"].as_array().into_iter().flatten();
        let accounts = subjects.filter(|it| it["kind"] == "ServiceAccount");
        bound.extend(accounts.map(|it| {
            [&it["namespace"], &it["name"]].map(|it| it.as_str().unwrap_or_default().to_owned())
        }));
    }
    let configs = preview.snapshot.router.view().configs;
    let warning = |config: &Arc<Config>| {
        let account = configs.account(&config.id)?;
        bound.contains(&[account.namespace.to_string(), account.name.to_string()]).then(|| format!(
            "{}: its account is judged by the rights that it has now, and a binding here may change them", config.id
        ))
    };
    configs.active().filter_map(warning).collect()
}

/// Returns why the operator would do nothing for the config, as the end of a sentence.
async fn make_edit(
    snapshot: &mut Snapshot<'_>,
    id: &ConfigId,
    edit: Option<&Value>,
) -> Result<Option<String>, Error> {
    let Some(object) = edit.or(snapshot.configs.get(id)).cloned() else {
        return Ok(None);
    };
    let is_held = is_held_by_incumbent(&object);
    snapshot.activate(id, object).await?;
    if edit.is_some() {
        return Ok(match snapshot.runnable(id) {
            Ok(config) => config
                .spec
                .suspend
                .then(|| " while it is suspended; this is what resuming it would do".into()),
            Err(why) => Some(format!(", as {why}")),
        });
    }
    snapshot.router.assume_deleted(id);
    Ok(match snapshot.router.view().configs.mode(id) {
        Mode::Orphaned if is_held => Some(", as namespace-configuration-operator holds it. If that is running, it deletes all that the config renders".into()),
        Mode::Orphaned => Some(", as it is suspended".into()),
        _ => None,
    })
}

fn conclude(
    preview: &Preview<'_>,
    edits: &Edits,
    earlier: &BTreeMap<ConfigId, BTreeSet<Name>>,
    failures: Vec<PairFailure>,
    tried: Tried,
    mut waves: Waves,
) -> Diff {
    let snapshot = &preview.snapshot;
    let ids = BTreeSet::from_iter(snapshot.configs.keys().chain(edits.keys()).cloned());
    let mut errors = Vec::from_iter(snapshot.gaps.iter().cloned());
    errors.retain(|gap| snapshot.hidden.values().all(|hidden| hidden != gap));
    let mut warnings = Vec::new();
    let mut configs = Vec::new();
    for id in &ids {
        let edit = edits.get(id);
        let active = snapshot.router.view().configs.mode(id).active();
        if active.is_some_and(|it| snapshot.is_refused(&it.subjects)) {
            continue;
        }
        let unlisted = tally(&snapshot.router, id)
            .unlisted
            .filter(|_| edit.is_some());
        errors.extend(unlisted.map(|problem| format!("{id}: {problem}")));
        let earlier = earlier.get(id).cloned().unwrap_or_default();
        let mut config = compare(snapshot, id, edit, &earlier);
        // A roll-out that is under way loses subjects by itself.
        config.lost.retain(|name| {
            let name = active.map_or(name.clone(), |it| it.subjects.name_in_pairs(name));
            preview.follows(&Pair::new(id.clone(), name), None)
        });
        config.waves = count_changes(
            id,
            edit.is_some(),
            waves.remove(id).unwrap_or_default(),
            &tried.changes,
        );
        if edit.is_some()
            || !config.gained.is_empty()
            || !config.lost.is_empty()
            || !config.waves.is_empty()
        {
            configs.push(config);
        }
        let is_recreation =
            |change: &&Change| change.pair.config == *id && change.deed == Deed::Recreate;
        let recreations = tried.changes.iter().filter(is_recreation).count();
        let view = snapshot.router.view();
        if let Some(slot) = view.configs.slot(id).filter(|_| preview.follows_config(id))
            && let Some((count, cause)) =
                snapshot
                    .router
                    .prune()
                    .foreseen_hold(&view, slot.record(), recreations)
        {
            warnings.push(format!(
                "{id}: {count} deletions would be held {cause}, until `nsconfig approve {}`{}",
                id.name(),
                if view.rollouts.is_under_way(id) {
                    ", which each wave may ask for"
                } else {
                    ""
                }
            ));
        }
    }
    warnings.extend(tried.warnings);
    warnings.extend(snapshot.notes.iter().cloned());
    Diff {
        configs,
        changes: group_changes(snapshot.router.view(), tried.changes),
        failures: group_failures(
            snapshot.router.view(),
            failures.into_iter().chain(tried.refused),
        ),
        validation: tried.validated,
        warnings,
        errors,
    }
}

fn compare(
    snapshot: &Snapshot,
    id: &ConfigId,
    edit: Option<&Option<Value>>,
    earlier: &BTreeSet<Name>,
) -> ConfigDiff {
    let stored = snapshot.configs.get(id);
    let state = match (stored, edit) {
        (_, Some(None)) => "deleted",
        (None, _) => "new",
        (Some(old), Some(Some(new))) if old["spec"] != new["spec"] => "changed",
        _ => "unchanged",
    };
    let later = snapshot.selected(id);
    // A subject whose match fails is neither selected nor lost.
    let undecided = BTreeSet::from_iter(problems(&snapshot.router, id).map(|(name, ..)| name));
    let lost = earlier
        .difference(&later)
        .filter(|name| !undecided.contains(name));
    let shown = |name: &Name| Name::new(snapshot.router.view().shown_name(id, name));
    let object = edit.and_then(Option::as_ref).or(stored);
    let stated_kind = object.and_then(|object| object["spec"]["subject"]["kind"].as_str());
    ConfigDiff {
        config: id.clone(),
        state,
        subject_kind: id
            .kind()
            .subject_type()
            .map(|(_, kind)| kind)
            .or(stated_kind)
            .unwrap_or_default()
            .into(),
        selected: later.len(),
        gained: later.difference(earlier).map(shown).collect(),
        lost: lost.map(shown).collect(),
        waves: Vec::new(),
    }
}
