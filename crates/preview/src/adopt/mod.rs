//! Taking over objects that exist, and freeing configs from namespace-configuration-operator.

mod incumbent;
mod notes;
mod take_over;

use std::collections::BTreeSet;

use incumbent::{check_incumbent, free};
use notes::{notes, unenforced_metadata};
use nsconfig_core::configs::INCUMBENTS_FINALIZERS;
use nsconfig_core::router::tally;
use nsconfig_object::{ConfigId, Name, ObjectKey, Pair, Problem, Reason, freeing_patch};
use serde::Serialize;
use take_over::take_over;

use crate::changes::{ChangeGroup, Deed, FailureGroup, PairFailure, group_changes, group_failures};
use crate::dry_run::Coverage;
use crate::focus::Focus;
use crate::preview::Preview;
use crate::snapshot::{Intent, Snapshot, is_being_deleted, is_held_by_incumbent};
use crate::{Error, Inspection, runtime};

pub struct AdoptionRequest {
    /// Names of stored configs. With none, all.
    pub configs: Vec<String>,
    pub subject: Option<Name>,
    /// False to write nothing.
    pub is_confirmed: bool,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Adoption {
    pub configs: Vec<ConfigAdoption>,
    /// With what changes in them on the way.
    pub adopted: Vec<ChangeGroup>,
    /// What the operator does next.
    pub afterwards: Vec<ChangeGroup>,
    /// What changes once `.metadata` is no longer among the excluded paths.
    pub once_enforced: Vec<ChangeGroup>,
    pub failures: Vec<FailureGroup>,
    pub warnings: Vec<String>,
    /// What was to be done, and was not.
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ConfigAdoption {
    pub config: ConfigId,
    pub standing: IncumbentHold,
    /// What will behave differently.
    pub notes: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum IncumbentHold {
    /// The incumbent has no hold on it.
    Free,
    Held,
    Freed,
}

pub fn adopt(inspection: &Inspection, request: &AdoptionRequest) -> Result<Adoption, Error> {
    runtime()?.block_on(async {
        let purpose = if request.is_confirmed {
            Intent::Adopt
        } else {
            Intent::Report
        };
        let mut snapshot = Snapshot::open(inspection, purpose).await?;
        let named = request
            .configs
            .iter()
            .map(|name| snapshot.find_config(name));
        let mut ids: BTreeSet<ConfigId> = named.collect::<Result<_, _>>()?;
        if ids.is_empty() {
            ids.extend(snapshot.configs.keys().cloned());
        }
        let mut adoption = Adoption::default();
        match check_incumbent(&snapshot, &ids).await {
            Err(error) if !request.is_confirmed => adoption.warnings.push(error.to_string()),
            result => result?,
        }
        snapshot.activate_stored(|id| ids.contains(id)).await?;
        let mut unfinished = BTreeSet::new();
        for id in &ids {
            let obstacle = activate(&mut snapshot, id).await?;
            // Another config may render the same objects.
            snapshot.require_subjects(|_| true)?;
            // A suspended config is no fault, unless it was asked for or waits to be freed.
            let matters =
                !request.configs.is_empty() || is_held_by_incumbent(&snapshot.configs[id]);
            if let Some(why) = obstacle {
                unfinished.insert(id.clone());
                let list = if matters {
                    &mut adoption.errors
                } else {
                    &mut adoption.warnings
                };
                list.push(format!("{id} is left as it is: {why}"));
            }
        }
        let view = snapshot.router.view();
        let pair_of = |id: &ConfigId, name: &Name| {
            let subject = match view.configs.mode(id).active() {
                Some(config) => config.subjects.name_in_pairs(name),
                None => name.clone(),
            };
            Pair::new(id.clone(), subject)
        };
        let only = (request.subject.as_ref())
            .map(|name| Vec::from_iter(ids.iter().map(|id| pair_of(id, name))));
        if let Some(name) = &request.subject
            && only
                .iter()
                .flatten()
                .all(|pair| view.subject(pair).is_none())
        {
            return Err(Error::Absent(format!("subject {name}")));
        }
        let focus = Focus::Adoption {
            configs: ids.clone(),
            only,
            overrules: !request.configs.is_empty(),
        };
        let mut preview = Preview::new(snapshot, focus);
        preview.run().await?;
        let tried = preview.try_changes(Coverage::All).await;
        let mut failures = preview.failures(ids.iter().cloned());
        adoption.warnings.extend(tried.warnings);
        adoption
            .errors
            .extend(preview.snapshot.gaps.iter().cloned());

        let is_adoption = |key: &ObjectKey| preview.planned[key].adoption().is_some();
        let (mut adopted, afterwards): (Vec<_>, Vec<_>) =
            (tried.changes.into_iter()).partition(|change| is_adoption(&change.key));
        let mut refused = tried.refused;
        // Adoption keeps every UID, so what must be made anew is for the user to delete.
        for change in adopted.extract_if(.., |change| change.deed == Deed::Recreate) {
            let paths =
                Vec::from_iter(change.fields.iter().map(|field| field.path.as_str())).join(", ");
            let why = format!(
                "it cannot be changed in place ({paths}); delete it, or change the template"
            );
            refused.push(PairFailure {
                pair: change.pair,
                key: Some(change.key),
                problem: Problem::new(Reason::Rejected, why),
            });
        }
        let is_unknown =
            |f: &&PairFailure| matches!(f.problem.reason, Reason::Forbidden | Reason::Unavailable);
        let is_blocking = |f: &&PairFailure| f.key.as_ref().is_some_and(is_adoption);
        let mut blocked: BTreeSet<ConfigId> = (refused.iter().filter(is_blocking))
            .chain(failures.iter().filter(is_unknown))
            .map(|failure| failure.pair.config.clone())
            .collect();
        if request.is_confirmed {
            let keys = adopted.iter().map(|change| change.key.clone()).collect();
            let failed = take_over(&preview, keys).await;
            let failed_keys: BTreeSet<_> = failed.iter().flat_map(|f| &f.key).collect();
            adopted.retain(|change| !failed_keys.contains(&change.key));
            blocked.extend(failed.iter().map(|failure| failure.pair.config.clone()));
            refused.extend(failed);
        }
        failures.extend(refused);
        for id in &blocked {
            (adoption.errors).push(format!("{id}: not all of its objects can be taken over"));
        }
        unfinished.extend(blocked);
        let view = preview.snapshot.router.view();
        adoption.adopted = group_changes(view, adopted);
        adoption.afterwards = group_changes(view, afterwards);
        adoption.once_enforced = group_changes(view, unenforced_metadata(&preview));
        adoption.failures = group_failures(view, failures);

        let may_free =
            request.is_confirmed && request.subject.is_none() && preview.snapshot.gaps.is_empty();
        for id in ids {
            let mut standing =
                match freeing_patch(&preview.snapshot.configs[&id], &INCUMBENTS_FINALIZERS) {
                    Some(_) => IncumbentHold::Held,
                    None => IncumbentHold::Free,
                };
            if standing == IncumbentHold::Held && may_free && !unfinished.contains(&id) {
                match free(&preview.snapshot, &id).await {
                    Ok(()) => standing = IncumbentHold::Freed,
                    Err(why) => adoption.errors.push(format!("cannot free {id}: {why}")),
                }
            }
            let notes = notes(&preview, &id, &adoption);
            adoption.configs.push(ConfigAdoption {
                config: id,
                standing,
                notes,
            });
        }
        Ok(adoption)
    })
}

/// Gives the model a config as if it were free, and returns what stands in the way of freeing it.
async fn activate(snapshot: &mut Snapshot<'_>, id: &ConfigId) -> Result<Option<String>, Error> {
    let mut object = snapshot.configs[id].clone();
    // Once freed it goes, and its objects stay, as none is marked.
    let is_leaving = is_being_deleted(&object);
    object["metadata"]["finalizers"] = serde_json::Value::Null;
    snapshot.activate(id, object).await?;
    Ok(match snapshot.runnable(id) {
        _ if is_leaving => None,
        Err(why) => Some(why),
        Ok(config) if config.spec.suspend => Some("it is suspended".into()),
        Ok(_) => tally(&snapshot.router, id)
            .unlisted
            .map(|problem| problem.message),
    })
}
