//! Approving what a config waits for, and asking for a retry.

use nsconfig_api::{RolloutStatus, Status};
use nsconfig_client::WriteOptions;
use nsconfig_core::configs::{APPROVE_PRUNE, Record};
use nsconfig_core::rollout::{Approved, Wish, spent_retries};
use nsconfig_object::{ConfigId, Digest};
use nsconfig_protocol::{Path, Resource, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::snapshot::Snapshot;
use crate::status::Held;
use crate::{Error, Inspection, runtime};

const MANAGER: &str = "nsconfig-approve";

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Approval {
    Deletions(Held),
    Wave {
        config: ConfigId,
        rollout: RolloutStatus,
    },
    Halt {
        config: ConfigId,
        rollout: RolloutStatus,
    },
    All {
        config: ConfigId,
    },
}

/// Held deletions come first, since a wave may wait for them. The approval names exactly what was
/// read, so it does not cover what comes to wait meanwhile.
pub fn approve(inspection: &Inspection, config: &str) -> Result<Approval, Error> {
    runtime()?.block_on(async {
        let snapshot = Snapshot::open_for(inspection, config).await?;
        let id = snapshot.find_config_or_record(config)?;
        if let Some(held) = approve_deletions(&snapshot, &id).await? {
            if snapshot.configs.contains_key(&id) {
                ask(&snapshot, &id, Wish::Approve(Approved::Deletions)).await?;
            }
            return Ok(Approval::Deletions(held));
        }
        let stored = snapshot.configs.get(&id).unwrap_or(&Value::Null);
        let status = Status::deserialize(&stored["status"]).unwrap_or_default();
        if !stored.is_null() && stored["metadata"]["generation"] != status.observed_generation {
            return Err(Error::NotSeen(id));
        }
        let rollout = status.rollout.unwrap_or_default();
        let config = id.clone();
        let (approved, approval) = match rollout.waiting_for.as_deref() {
            Some(RolloutStatus::APPROVAL) => (
                Approved::Wave(rollout.wave as usize),
                Approval::Wave { config, rollout },
            ),
            Some(RolloutStatus::RECOVERY) => (Approved::Halt, Approval::Halt { config, rollout }),
            _ if status.objects.held > 0 && !snapshot.records.contains_key(&id) => {
                return Err(Error::NoRecord(id));
            }
            _ => return approve_for_namesake(&snapshot, id).await,
        };
        ask(&snapshot, &id, Wish::Approve(approved)).await?;
        Ok(approval)
    })
}

/// A config that is gone may have left its name to this one, and its held deletions come last.
async fn approve_for_namesake(snapshot: &Snapshot<'_>, id: ConfigId) -> Result<Approval, Error> {
    for namesake in snapshot.records.keys().filter(|it| it.is_namesake_of(&id)) {
        if let Some(held) = approve_deletions(snapshot, namesake).await? {
            return Ok(Approval::Deletions(held));
        }
    }
    Err(Error::NothingWaits(id))
}

/// All that the config's present spec waits for, also where the operator has not seen that spec yet.
pub fn approve_all(inspection: &Inspection, config: &str) -> Result<Approval, Error> {
    runtime()?.block_on(async {
        let snapshot = Snapshot::open_for(inspection, config).await?;
        let id = snapshot.find_config_or_record(config)?;
        if snapshot
            .configs
            .get(&id)
            .is_some_and(|it| it["spec"]["suspend"] == true)
        {
            return Err(Error::Suspended(id));
        }
        let held = approve_deletions(&snapshot, &id).await?;
        let Some(stored) = snapshot.configs.get(&id) else {
            return held.map(Approval::Deletions).ok_or(Error::NothingWaits(id));
        };
        let status = Status::deserialize(&stored["status"]).unwrap_or_default();
        let is_at_rest = stored["metadata"]["generation"] == status.observed_generation
            && !status.is_true("Reconciling")
            && status.grace_ends.is_none()
            && status
                .rollout
                .is_none_or(|rollout| rollout.waiting_for.is_none());
        if is_at_rest && held.is_none() {
            return Err(Error::NothingWaits(id));
        }
        ask(&snapshot, &id, Wish::Approve(Approved::All)).await?;
        Ok(Approval::All { config: id })
    })
}

/// Asks the operator to make the `Once` objects again that failed or went unseen.
pub fn retry(
    inspection: &Inspection,
    config: &str,
    subject: Option<&str>,
) -> Result<ConfigId, Error> {
    runtime()?.block_on(async {
        let mut snapshot = Snapshot::open_for(inspection, config).await?;
        let id = snapshot.find_config(config)?;
        if let Some(subject) = subject {
            snapshot.activate_stored(|other| *other != id).await?;
            snapshot.require_subjects(|_| true)?;
            let view = snapshot.router.view();
            if let Ok(config) = snapshot.runnable(&id)
                && config.bundle_namespace() != Some(subject)
                && view
                    .subjects
                    .all(&config.subjects)
                    .all(|(name, _)| config.subjects.shown_name(name) != subject)
            {
                return Err(Error::Absent(format!("subject {subject}")));
            }
        }
        ask(
            &snapshot,
            &id,
            Wish::Retry(subject.as_ref().map(Digest::of)),
        )
        .await?;
        Ok(id)
    })
}

async fn approve_deletions(snapshot: &Snapshot<'_>, id: &ConfigId) -> Result<Option<Held>, Error> {
    let Some(hold) = snapshot
        .records
        .get(id)
        .and_then(|record| record.hold.as_ref())
    else {
        return Ok(None);
    };
    let holder = match (
        snapshot.configs.get(id),
        &snapshot.router.view().settings.own_namespace,
    ) {
        (None, Some(namespace)) => Record::address(id).path(namespace),
        _ => Resource::of_configs(id.kind()).path("", id.name()),
    };
    annotate(snapshot, &holder, json!({APPROVE_PRUNE: hold.token})).await?;
    Ok(Some(Held::new(id, hold)))
}

async fn ask(snapshot: &Snapshot<'_>, id: &ConfigId, wish: Wish) -> Result<(), Error> {
    let text = wish.written_for(
        &snapshot.configs[id],
        &user_name(snapshot).await,
        snapshot.router.view().now,
    );
    let spent = spent_retries(&snapshot.configs[id]).into_iter();
    let mut annotations = Value::from_iter(spent.map(|name| (name.clone(), Value::Null)));
    annotations[wish.annotation()] = text.into();
    let path = Resource::of_configs(id.kind()).path("", id.name());
    annotate(snapshot, &path, annotations).await
}

/// As the API server knows the caller. Where it does not tell, an admission policy refuses the request.
async fn user_name(snapshot: &Snapshot<'_>) -> String {
    const API_VERSION: &str = "authentication.k8s.io/v1";
    let path = Resource::new(API_VERSION, "selfsubjectreviews", false).path("", "");
    let review = json!({"apiVersion": API_VERSION, "kind": "SelfSubjectReview"});
    let reply = snapshot
        .cluster
        .write(Write::Create, &path, &WriteOptions::by(MANAGER), &review)
        .await;
    let reply: Value = serde_json::from_slice(&reply.unwrap_or_default()).unwrap_or_default();
    reply["status"]["userInfo"]["username"]
        .as_str()
        .unwrap_or("an unknown user")
        .to_owned()
}

async fn annotate(snapshot: &Snapshot<'_>, path: &Path, annotations: Value) -> Result<(), Error> {
    let patch = json!({"metadata": {"annotations": annotations}});
    let options = WriteOptions::by(MANAGER);
    let reply = snapshot
        .cluster
        .write(Write::MergePatch, path, &options, &patch)
        .await;
    reply
        .map(drop)
        .map_err(|error| Error::Write(path.name.to_string(), error.to_string()))
}
