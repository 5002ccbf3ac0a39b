//! Making sure that namespace-configuration-operator has stopped, and ending its hold on a config.

use std::collections::BTreeSet;

use nsconfig_client::{WriteOptions, lease};
use nsconfig_core::configs::INCUMBENTS_FINALIZERS;
use nsconfig_object::{ADOPTION_MANAGER, ConfigId, freeing_patch};
use nsconfig_protocol::{Detail, Resource, Selection, Write};

use crate::Error;
use crate::read::list;
use crate::snapshot::{Snapshot, is_held_by_incumbent};

const INCUMBENTS_LEASE: &str = "b0b2f089.redhat.io";
const FREEING_ATTEMPTS: usize = 3;

pub async fn check_incumbent(
    snapshot: &Snapshot<'_>,
    ids: &BTreeSet<ConfigId>,
) -> Result<(), Error> {
    let selection = Selection {
        name: Some(INCUMBENTS_LEASE.into()),
        ..Selection::all(lease::resource(), Detail::Whole)
    };
    let is_migration = ids
        .iter()
        .any(|id| is_held_by_incumbent(&snapshot.configs[id]));
    let items = match list(snapshot.cluster.clone(), selection).await {
        Err(error) if error.is_forbidden() && !is_migration => Vec::new(),
        reply => reply.map_err(Error::reading("namespace-configuration-operator's lease"))?,
    };
    for item in items {
        let lease = item.value().map_err(Error::reading("a lease"))?;
        if let Some(left) = lease::seconds_left(&lease) {
            return Err(Error::IncumbentRuns(item.namespace.into(), left));
        }
    }
    Ok(())
}

/// The config is read again, as the operator writes its status meanwhile.
pub async fn free(snapshot: &Snapshot<'_>, id: &ConfigId) -> Result<(), String> {
    let path = Resource::of_configs(id.kind()).path("", id.name());
    let (stored, query) = (&snapshot.configs[id], WriteOptions::by(ADOPTION_MANAGER));
    for _ in 0..FREEING_ATTEMPTS {
        let config = snapshot
            .cluster
            .get(&path)
            .await
            .map_err(|error| error.to_string())?;
        if (&config["metadata"]["uid"], &config["spec"])
            != (&stored["metadata"]["uid"], &stored["spec"])
        {
            break;
        }
        let Some(patch) = freeing_patch(&config, &INCUMBENTS_FINALIZERS) else {
            return Ok(());
        };
        match snapshot
            .cluster
            .write(Write::MergePatch, &path, &query, &patch)
            .await
        {
            Err(error) if error.is_conflict() => {}
            reply => return reply.map(drop).map_err(|error| error.to_string()),
        }
    }
    Err("it changed meanwhile; run this again".into())
}
