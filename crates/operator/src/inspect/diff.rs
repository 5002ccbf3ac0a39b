//! What applying and deleting configs would do.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_plan::{
    Budget, ConfigId, Expense, Kind, Limit, Mode, Name, PLANNED_UID, problems, tally,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::changes::{Change, ChangeGroup, Deed, FailureGroup, group_changes, group_failures};
use super::preview::{Focus, Preview};
use super::snapshot::{Snapshot, is_held_by_incumbent};
use super::{Error, Inspection, runtime};

#[derive(Debug, Serialize)]
pub struct Diff {
    pub configs: Vec<ConfigDiff>,
    pub changes: Vec<ChangeGroup>,
    pub failures: Vec<FailureGroup>,
    pub warnings: Vec<String>,
    /// What kept the diff from being complete.
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ConfigDiff {
    pub config: ConfigId,
    /// new, changed, unchanged or deleted.
    pub state: &'static str,
    /// Subjects.
    pub selected: usize,
    pub gained: Vec<Name>,
    pub lost: Vec<Name>,
}

/// `given` are configs that compile. `deleted` name stored ones.
pub fn diff(
    inspection: &Inspection,
    given: Vec<(ConfigId, Value)>,
    deleted: &[String],
) -> Result<Diff, Error> {
    runtime()?.block_on(async {
        let snapshot = Snapshot::open(inspection).await?;
        let mut edits = BTreeMap::new();
        for (id, object) in given {
            let object = as_applied(object, snapshot.configs.get(&id));
            edits.insert(id, Some(object));
        }
        for name in deleted {
            let id = snapshot.find_config(name)?;
            if let Some(Some(_)) = edits.insert(id.clone(), None) {
                return Err(Error::Contradiction(id));
            }
        }
        compare(snapshot, edits).await
    })
}

fn as_applied(mut given: Value, stored: Option<&Value>) -> Value {
    let mut metadata = stored.map_or_else(
        || json!({"name": given["metadata"]["name"], "uid": PLANNED_UID}),
        |stored| stored["metadata"].clone(),
    );
    for (key, value) in given["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten()
    {
        metadata["labels"][key] = value.clone();
    }
    given["metadata"] = metadata;
    given
}

/// An edit is the config as it would be stored, or none for its deletion.
async fn compare(
    mut snapshot: Snapshot<'_>,
    edits: BTreeMap<ConfigId, Option<Value>>,
) -> Result<Diff, Error> {
    let mut kinds = snapshot.recorded_kinds(|id| edits.contains_key(id));
    snapshot.start_lists(&kinds);
    snapshot
        .activate_stored(|id| edits.contains_key(id))
        .await?;
    for id in edits.keys() {
        if let Some(config) = earlier_config(&snapshot, id) {
            snapshot.activate(id, config).await?;
        }
    }
    snapshot.evaluate().await;
    let selected = |snapshot: &Snapshot, id: &ConfigId| -> BTreeSet<Name> {
        let subjects = snapshot.model.view().desired.selected(id);
        subjects.map(|(subject, _)| subject.clone()).collect()
    };
    let earlier: Vec<_> = edits.keys().map(|id| selected(&snapshot, id)).collect();
    for id in edits.keys() {
        let keys = snapshot
            .model
            .view()
            .desired
            .selected(id)
            .flat_map(|(_, keys)| keys);
        kinds.extend(keys.map(|key| Kind::clone(&key.kind)));
    }
    snapshot.start_lists(&kinds);

    let mut warnings = Vec::new();
    for (id, edit) in &edits {
        let why = make_edit(&mut snapshot, id, edit.as_ref()).await?;
        warnings.extend(why.map(|why| format!("{id}: no object changes, as {why}")));
    }
    let mut preview = Preview::new(snapshot, Focus::Configs(edits.keys().cloned().collect()));
    preview.run().await?;
    let tried = preview.try_changes().await;
    let snapshot = &preview.snapshot;

    let mut errors = Vec::from_iter(snapshot.gaps.iter().cloned());
    let mut configs = Vec::new();
    for ((id, edit), earlier) in edits.iter().zip(earlier) {
        let unlisted = tally(&snapshot.model, id).unlisted;
        errors.extend(unlisted.map(|problem| format!("{id}: {problem}")));
        // A subject whose match fails is neither selected nor lost.
        let undecided: BTreeSet<&Name> = problems(&snapshot.model, id)
            .map(|(name, ..)| name)
            .collect();
        let later = selected(snapshot, id);
        let lost = earlier.difference(&later);
        configs.push(ConfigDiff {
            config: id.clone(),
            state: match (snapshot.configs.get(id), edit) {
                (_, None) => "deleted",
                (None, _) => "new",
                (Some(old), Some(new)) if old["spec"] == new["spec"] => "unchanged",
                _ => "changed",
            },
            selected: later.len(),
            gained: later.difference(&earlier).cloned().collect(),
            lost: lost
                .filter(|name| !undecided.contains(name))
                .cloned()
                .collect(),
        });
    }
    let all = || BTreeSet::from_iter(snapshot.configs.keys().chain(edits.keys()).cloned());
    for id in all() {
        let edited = edits.get(&id).and_then(Option::as_ref);
        let object = edited.or(snapshot.configs.get(&id));
        warnings.extend(object.and_then(|object| hold(snapshot, &id, object, &tried.changes)));
    }
    warnings.extend(tried.warnings);
    Ok(Diff {
        configs,
        changes: group_changes(tried.changes),
        failures: group_failures(preview.failures(all()).into_iter().chain(tried.refused)),
        warnings,
        errors,
    })
}

/// The stored config, for whom it selects. Its templates are needed only where no record tells their kinds.
fn earlier_config(snapshot: &Snapshot, id: &ConfigId) -> Option<Value> {
    let mut stored = snapshot.configs.get(id)?.clone();
    if snapshot.records.contains_key(id) {
        stored["spec"]["templates"] = json!([]);
    }
    Some(stored)
}

/// Returns why the operator would do nothing for the config.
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
            Ok(config) => config.spec.suspend.then(|| "it is suspended".into()),
            Err(why) => Some(why),
        });
    }
    snapshot.model.assume_deleted(id);
    Ok(match snapshot.model.view().configs.mode(id) {
        Mode::Orphaned if is_held => Some("namespace-configuration-operator holds it. If that is running, it deletes all that the config renders".into()),
        Mode::Orphaned => Some("it is suspended".into()),
        _ => None,
    })
}

/// Says so where the config's `pruneLimit` would hold its deletions.
fn hold(snapshot: &Snapshot, id: &ConfigId, config: &Value, changes: &[Change]) -> Option<String> {
    let limit = u32::try_from(config["spec"]["pruneLimit"].as_u64()?).ok()?;
    let deletions = changes.iter().filter(|change| {
        change.pair.config == *id && matches!(change.deed, Deed::Delete | Deed::Recreate)
    });
    let count = deletions.count();
    let record = snapshot.model.view().configs.slot(id)?.record();
    let expenses = vec![
        Expense {
            subject: Name::default(),
            is_due: true
        };
        count
    ];
    let mut spending = record.spending.clone();
    spending.is_held &= snapshot
        .records
        .get(id)
        .is_some_and(|saved| saved.prune_limit == Some(limit));
    let fits = Budget::default().spend(
        &mut spending,
        Limit::Deletions(limit),
        &expenses,
        snapshot.clock.now(),
    );
    (count > 0 && !fits).then(|| {
        format!("{id}: its pruneLimit of {limit} would hold these deletions ({count}) until they are approved")
    })
}
