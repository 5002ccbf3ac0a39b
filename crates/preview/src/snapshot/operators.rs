//! Finding the operator that is at work, where its namespace is not given.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_client::{Cluster, lease};
use nsconfig_core::Settings;
use nsconfig_core::configs::Record;
use nsconfig_core::store::Shelf;
use nsconfig_object::{ConfigId, Name};
use nsconfig_protocol::{Detail, Selection};
use serde_json::Value;

use super::is_called;
use crate::Error;
use crate::read::{each, list};

/// Each with its ConfigMap.
pub type Records = Vec<(Record, Value)>;

/// The installation's records, and its namespace. One who may not read records does without them.
pub async fn records(
    cluster: &Cluster,
    installation: &Settings,
    configs: &BTreeMap<ConfigId, Value>,
    named: Option<&str>,
) -> Result<(Records, Option<Name>), Error> {
    let given = installation.own_namespace.as_ref();
    let selection = Shelf::Records.selection(given.map(Name::as_str));
    let items = match list(cluster.clone(), selection).await {
        Err(error) if error.is_forbidden() => Vec::new(),
        reply => reply.map_err(Error::reading("the operator's records"))?,
    };
    let mut found = BTreeMap::<Name, Records>::new();
    for item in items {
        if let Ok(config_map) = item.value()
            && let Ok(record) = Record::read(&config_map)
            && installation.config_selector.matches(&record.label_map())
        {
            found
                .entry(item.namespace)
                .or_default()
                .push((record, config_map));
        }
    }
    let is_named = |record: &Record| named.is_some_and(|text| is_called(&record.config, text));
    let fits = |record: &Record| {
        let config = configs.get(&ConfigId::new(record.config.kind(), record.config.name()));
        config.is_some_and(|config| config["metadata"]["uid"] == record.origin.config)
    };
    prefer(&mut found, |_, records| {
        records.iter().any(|(it, _)| fits(it))
    });
    prefer(&mut found, |_, records| {
        records.iter().any(|(it, _)| is_named(it))
    });
    if found.len() > 1 {
        let leading = with_live_lease(cluster, found.keys()).await;
        prefer(&mut found, |namespace, _| leading.contains(namespace));
    }
    match found.pop_first() {
        None => Ok((Vec::new(), given.cloned())),
        Some((namespace, records)) if found.is_empty() => Ok((records, Some(namespace))),
        Some((first, _)) => Err(Error::WhichOperator(
            [first].into_iter().chain(found.into_keys()).collect(),
        )),
    }
}

/// Keeps the namespaces that pass the test, unless none does.
fn prefer(found: &mut BTreeMap<Name, Records>, test: impl Fn(&Name, &Records) -> bool) {
    if found
        .iter()
        .any(|(namespace, records)| test(namespace, records))
    {
        found.retain(|namespace, records| test(namespace, records));
    }
}

async fn with_live_lease(
    cluster: &Cluster,
    namespaces: impl Iterator<Item = &Name>,
) -> BTreeSet<Name> {
    let list_in = |namespace: &Name| {
        let selection = Selection {
            namespace: Some(namespace.clone()),
            ..Selection::all(lease::resource(), Detail::Whole)
        };
        list(cluster.clone(), selection)
    };
    let leases = each(namespaces.map(list_in), || ())
        .await
        .into_iter()
        .flatten()
        .flatten();
    let is_live = |lease: Value| lease::is_ours(&lease) && lease::seconds_left(&lease).is_some();
    leases
        .filter(|item| item.value().is_ok_and(is_live))
        .map(|item| item.namespace)
        .collect()
}
