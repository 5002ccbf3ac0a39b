//! Approving the deletions or the wave that a config waits for.

use nsconfig_api::{RolloutStatus, Status};
use nsconfig_client::WriteOptions;
use nsconfig_core::configs::{APPROVE_PRUNE, Record};
use nsconfig_core::rollout::APPROVE_WAVE;
use nsconfig_object::ConfigId;
use nsconfig_protocol::{Path, Resource, Write};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::snapshot::{Intent, Snapshot};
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
}

/// Held deletions come first, since a wave may wait for them. The approval names exactly what was
/// read, so it does not cover what comes to wait meanwhile.
pub fn approve(inspection: &Inspection, config: &str) -> Result<Approval, Error> {
    runtime()?.block_on(async {
        let snapshot = Snapshot::open(inspection, Intent::Report).await?;
        let id = snapshot.find_config_or_record(config)?;
        let stored = snapshot.configs.get(&id);
        let holder = match (stored, &snapshot.router.view().settings.own_namespace) {
            (None, Some(namespace)) => Record::address(&id).path(namespace),
            _ => Resource::of_configs(id.kind()).path("", id.name()),
        };
        if let Some(hold) = snapshot
            .records
            .get(&id)
            .and_then(|record| record.hold.as_ref())
        {
            annotate(&snapshot, &holder, APPROVE_PRUNE, &hold.token).await?;
            return Ok(Approval::Deletions(Held::new(&id, hold)));
        }
        let status = stored
            .and_then(|config| Status::deserialize(&config["status"]).ok())
            .unwrap_or_default();
        let generation = stored.and_then(|config| config["metadata"]["generation"].as_i64());
        match status
            .rollout
            .filter(|rollout| rollout.waiting_for.as_deref() == Some("Approval"))
        {
            Some(rollout) if generation == Some(status.observed_generation) => {
                let token = format!("{}-{}", rollout.revision, rollout.wave);
                annotate(&snapshot, &holder, APPROVE_WAVE, &token).await?;
                Ok(Approval::Wave {
                    config: id,
                    rollout,
                })
            }
            _ if status.objects.held > 0 && !snapshot.records.contains_key(&id) => {
                Err(Error::NoRecord(id))
            }
            _ => Err(Error::NothingWaits(id)),
        }
    })
}

async fn annotate(
    snapshot: &Snapshot<'_>,
    path: &Path,
    name: &str,
    token: &str,
) -> Result<(), Error> {
    let patch = json!({"metadata": {"annotations": {name: token}}});
    let options = WriteOptions::by(MANAGER);
    let reply = snapshot
        .cluster
        .write(Write::MergePatch, path, &options, &patch)
        .await;
    reply
        .map(drop)
        .map_err(|error| Error::Write(path.name.to_string(), error.to_string()))
}
