//! What came before a new key. Only records of format 1 show that unsigned marks were nsconfig's own,
//! and only the marks that are there now are ever believed.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_api::{ConfigKind, TextMap};
use nsconfig_client::Cluster;
use nsconfig_core::LabelSelector;
use nsconfig_core::store::Shelf;
use nsconfig_object::{
    ConfigId, Digest, Keyring, Kind, MANAGED_LABEL, Metadata, Name, ObjectKey, Past, project_kind,
    unsigned_marks,
};
use nsconfig_protocol::{ApiError, Detail, Resource, Selection};
use serde::Deserialize;

/// Each takes 8 bytes of the Secret's 1 MiB.
const MAX_UNSIGNED_MARKS: usize = 120_000;

/// The part of a record of format 1 that matters here.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OldRecord {
    format: u32,
    config: ConfigId,
    signing_key: String,
    kinds: BTreeMap<Kind, OldWrittenKind>,
}

#[derive(Deserialize)]
struct OldWrittenKind {
    resource: Resource,
    anywhere: bool,
    namespaces: BTreeMap<Name, Name>,
}

pub async fn take_census(
    cluster: &Cluster,
    namespace: &str,
    configs: &LabelSelector,
    keyring: &Keyring,
    unix_seconds: i64,
) -> Result<Past, ApiError> {
    let selection = Shelf::Records.selection(Some(namespace));
    let mut past = Past {
        unix_seconds,
        ..Past::default()
    };
    let mut records = Vec::new();
    let mut pages = cluster.list(&selection);
    while let Some(items) = pages.next().await? {
        for item in items {
            let stored = item.value()?;
            match serde_json::from_str::<OldRecord>(
                stored["data"]["record.json"].as_str().unwrap_or_default(),
            ) {
                Ok(record) if record.format == 1 => records.push(record),
                _ => past.key_was_lost = true,
            }
        }
    }
    past.resource_version = pages.resource_version.parse().unwrap_or(0);
    if records.is_empty() {
        past.key_was_lost = past.key_was_lost || has_seen_a_config(cluster, configs).await?;
        return Ok(past);
    }
    for (kind, selections) in selections(&records) {
        let mut found = BTreeSet::new();
        let mut is_listed = true;
        for selection in &selections {
            match list_marks(cluster, selection, &kind, keyring, &records).await {
                Ok(marks) => found.extend(marks),
                Err(error) => {
                    tracing::warn!(%kind, %error, "cannot list the marks of the first release; they count only on objects that stay unchanged");
                    is_listed = false;
                }
            }
        }
        let fits = past.unsigned_marks.len() + found.len() <= MAX_UNSIGNED_MARKS;
        if fits {
            past.unsigned_marks.append(&mut found);
        }
        if !(fits && is_listed) {
            past.unlisted_kinds.insert(kind);
        }
    }
    Ok(past)
}

/// With no records either, only a config's status tells a new installation from one that has lost its key.
async fn has_seen_a_config(cluster: &Cluster, ours: &LabelSelector) -> Result<bool, ApiError> {
    for kind in ConfigKind::ALL {
        let selection = Selection::all(Resource::of_configs(kind), Detail::Whole);
        let items = match cluster.list(&selection).next().await {
            Err(error) if error.is_refusal() => continue,
            page => page?.unwrap_or_default(),
        };
        for item in items {
            let config = item.value()?;
            let is_ours = ours.matches(&TextMap::from_json(&config["metadata"]["labels"]));
            if is_ours && config["status"]["observedGeneration"].as_i64() > Some(0) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn selections(records: &[OldRecord]) -> BTreeMap<Kind, Vec<Selection>> {
    let marked = |resource: &Resource, namespace: Option<&Name>| Selection {
        namespace: namespace.cloned(),
        label: Some(MANAGED_LABEL),
        ..Selection::all(resource.clone(), Detail::Metadata)
    };
    let mut selections = BTreeMap::<Kind, Vec<Selection>>::new();
    for (kind, written) in records.iter().flat_map(|record| &record.kinds) {
        let everywhere = written.anywhere.then_some(None);
        let known = selections.entry(kind.clone()).or_default();
        for namespace in everywhere
            .into_iter()
            .chain(written.namespaces.keys().map(Some))
        {
            if !known
                .iter()
                .any(|known| known.namespace.is_none() || known.namespace.as_ref() == namespace)
            {
                known.push(marked(&written.resource, namespace));
            }
        }
    }
    // A Project's marks are on its Namespace, and a retained Namespace may have no record left.
    selections.remove(&project_kind());
    selections.insert(
        Kind::namespace(),
        vec![marked(&Resource::new("v1", "namespaces", false), None)],
    );
    selections
}

async fn list_marks(
    cluster: &Cluster,
    selection: &Selection,
    kind: &Kind,
    keyring: &Keyring,
    records: &[OldRecord],
) -> Result<Vec<Digest>, ApiError> {
    let record_key = |id: &ConfigId| {
        records
            .iter()
            .find(|record| record.config == *id)
            .map(|record| record.signing_key.as_str())
    };
    let mut marks = Vec::new();
    let mut pages = cluster.list(selection);
    while let Some(items) = pages.next().await? {
        for item in items {
            let key = ObjectKey::new(kind.clone(), &item.namespace, &item.name);
            marks.extend(unsigned_marks(
                keyring,
                &key,
                &Metadata::of(&item.value()?),
                record_key,
            ));
        }
    }
    Ok(marks)
}
