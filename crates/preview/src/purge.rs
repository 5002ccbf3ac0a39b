//! Deleting what was retained for a subject, with the caller's own rights.

use std::collections::BTreeMap;
use std::time::Duration;

use nsconfig_client::WriteOptions;
use nsconfig_core::facts::why_not_purged;
use nsconfig_object::{
    ConfigId, Kind, MANAGED_LABEL, Mark, Metadata, ObjectKey, Pair, believed_marks,
};
use nsconfig_protocol::{Resource, Write, parse};
use serde::Serialize;
use serde_json::{Value, json};

use crate::changes::Member;
use crate::search::Search;
use crate::snapshot::{Intent, Snapshot, is_called};
use crate::{Error, Inspection, runtime};

pub struct PurgeRequest {
    /// It may have gone, and its record too.
    pub config: String,
    pub subject: String,
    pub is_confirmed: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Purge {
    pub objects: Vec<Purged>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Purged {
    pub config: ConfigId,
    #[serde(flatten)]
    pub object: Member,
    pub fate: Fate,
    /// Why it is kept, or its deletion failed.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Fate {
    ToDelete,
    Deleted,
    Kept,
    Failed,
}

/// An object with a retained mark of the pair's.
struct Candidate {
    pair: Pair,
    /// Those of a deletion, so that an object that was taken back meanwhile stays.
    preconditions: Value,
}

/// The operator saves its inventory this soon after it has retained an object.
const INVENTORY_LAG: Duration = Duration::from_secs(1);

pub fn purge(inspection: &Inspection, request: &PurgeRequest) -> Result<Purge, Error> {
    runtime()?.block_on(attempt(inspection, request, true))
}

async fn attempt(
    inspection: &Inspection<'_>,
    request: &PurgeRequest,
    may_wait: bool,
) -> Result<Purge, Error> {
    let mut snapshot = Snapshot::open(inspection, Intent::Foresee).await?;
    if request.is_confirmed && snapshot.router.view().settings.keyring.is_credulous() {
        return Err(Error::Unverified);
    }
    let config = snapshot.find_config_or_record(&request.config);
    if let Err(error @ (Error::Ambiguous(..) | Error::Foreign(_))) = config {
        return Err(error);
    }
    // A subject may hold a revision that renders more than the latest.
    snapshot.router.honour_states();
    snapshot.render_stored().await?;
    let found = Search::everywhere(MANAGED_LABEL, &snapshot)
        .run(&snapshot)
        .await?;
    let (mut candidates, mut unconfirmed) = (BTreeMap::new(), Vec::new());
    for (kind, item) in found.items {
        let key = ObjectKey::new(kind.clone(), &item.namespace, &item.name);
        let version = item.resource_version.clone();
        let uid = item.metadata()["uid"].take();
        let metadata = item.value().map(|it| Metadata::of(&it)).unwrap_or_default();
        snapshot.observe(&kind, item);
        let view = snapshot.router.view();
        let mut written = believed_marks(&view.settings.keyring, &key, &metadata).into_iter();
        let mut marks = view.observed.marks(&key);
        if let Some(mark) = marks.find(|mark| request.is_about(mark)) {
            let preconditions = json!({"uid": uid, "resourceVersion": version});
            candidates.insert(
                key.clone(),
                Candidate {
                    pair: mark.pair.clone(),
                    preconditions,
                },
            );
        } else if let Some(it) = written.find(|it| request.is_about(&it.mark)) {
            unconfirmed.push(Purged {
                config: it.mark.pair.config.clone(),
                object: Member::new(view, &it.mark.pair, Some(&key)),
                fate: Fate::Kept,
                detail: "the operator has not recorded it as retained".into(),
            });
        }
    }
    if may_wait && !unconfirmed.is_empty() {
        tokio::time::sleep(INVENTORY_LAG).await;
        return Box::pin(attempt(inspection, request, false)).await;
    }
    if candidates.is_empty() {
        config?;
    }
    // Whether another config has a say can rest on its account's rights, and each answer can lead to a narrower question.
    loop {
        for (key, Candidate { pair, .. }) in &candidates {
            why_not_purged(snapshot.router.view(), key, pair, &found.resources);
        }
        if !snapshot.review_access().await {
            break;
        }
    }
    snapshot.evaluate().await;
    let mut objects = delete(
        &snapshot,
        candidates,
        &found.resources,
        found.gap.as_deref(),
        request.is_confirmed,
    )
    .await;
    objects.extend(unconfirmed);
    Ok(Purge {
        objects,
        warnings: found
            .gap
            .into_iter()
            .chain(snapshot.gaps)
            .chain(snapshot.notes)
            .collect(),
    })
}

impl PurgeRequest {
    fn is_about(&self, mark: &Mark) -> bool {
        // A ResourceConfig's pair names a Namespace twice.
        let names = [self.subject.clone(), format!("{0}/{0}", self.subject)];
        mark.is_retained()
            && is_called(&mark.pair.config, &self.config)
            && names.iter().any(|name| mark.pair.subject == *name)
    }
}

fn waits_for_finalizers(reply: &[u8]) -> bool {
    parse::<Value>(reply).is_ok_and(|object| object["metadata"]["finalizers"].is_array())
}

/// Namespaces come first. What is in one shares its fate, so that none is left without its quota or its policies.
/// `gap` says what could not be searched.
async fn delete(
    snapshot: &Snapshot<'_>,
    candidates: BTreeMap<ObjectKey, Candidate>,
    resources: &BTreeMap<Kind, Resource>,
    gap: Option<&str>,
    is_confirmed: bool,
) -> Vec<Purged> {
    let view = snapshot.router.view();
    let mut candidates = Vec::from_iter(candidates);
    candidates.sort_by_key(|(key, _)| !key.kind.is_namespace());
    let mut namespaces = BTreeMap::new();
    let mut purged = Vec::new();
    for (
        key,
        Candidate {
            pair,
            preconditions,
        },
    ) in candidates
    {
        let (fate, detail) = match (
            namespaces.get(&key.namespace),
            why_not_purged(view, &key, &pair, resources),
        ) {
            (Some(fate @ (Fate::ToDelete | Fate::Deleted)), _) => {
                (*fate, "with its namespace".into())
            }
            (Some(_), _) if key.kind.is_guard() => {
                (Fate::Kept, "it stays with its namespace".into())
            }
            (_, Some(why)) => (Fate::Kept, why),
            _ if let Some(gap) = gap.filter(|_| key.kind.is_namespace() || key.kind.is_crd()) => (
                Fate::Kept,
                format!("another subject's data might go with it: {gap}"),
            ),
            _ if view.observed.get(&key).is_some_and(|it| it.terminating) => {
                (Fate::Deleted, "it was being deleted already".into())
            }
            _ if !is_confirmed => (Fate::ToDelete, String::new()),
            _ => {
                let path = resources[&key.kind].path(&key.namespace, &key.name);
                let body =
                    json!({"propagationPolicy": "Background", "preconditions": preconditions});
                match snapshot
                    .cluster
                    .write(Write::Delete, &path, &WriteOptions::default(), &body)
                    .await
                {
                    Err(error) if !error.is_absence() => (Fate::Failed, error.to_string()),
                    Ok(reply) if waits_for_finalizers(&reply) => (
                        Fate::Deleted,
                        "it stays until its finalizers are done".into(),
                    ),
                    _ => (Fate::Deleted, String::new()),
                }
            }
        };
        if key.kind.is_namespace() {
            namespaces.insert(key.name.clone(), fate);
        }
        purged.push(Purged {
            config: pair.config.clone(),
            object: Member::new(view, &pair, Some(&key)),
            fate,
            detail,
        });
    }
    purged
}
