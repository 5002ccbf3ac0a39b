//! Fetching the answers to lookups, with few requests where there are many.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use nsconfig_client::Cluster;
use nsconfig_core::MAX_SINGLE_READS;
use nsconfig_core::sources::{Found, LookupKey, list_of};
use nsconfig_object::Name;
use nsconfig_protocol::{ApiError, Detail, Selection};

/// For more names than this, one list of the whole kind is.
const MAX_LISTS_BY_NAME: usize = 4;
const CONCURRENCY: usize = 8;

type Answers = Vec<(Arc<LookupKey>, Result<Found, ApiError>)>;

/// The keys are of one kind and account. Where there are many, each names one object.
pub async fn fetch_all(cluster: &Cluster, keys: Vec<Arc<LookupKey>>) -> Answers {
    if keys.len() > MAX_SINGLE_READS
        && let Ok(answers) = by_lists(cluster, &keys).await
    {
        return answers;
    }
    let fetches = Vec::from_iter(
        keys.into_iter()
            .map(|key| async move { (key.clone(), fetch(&key, cluster).await) }),
    );
    stream::iter(fetches).buffered(CONCURRENCY).collect().await
}

async fn by_lists(cluster: &Cluster, keys: &[Arc<LookupKey>]) -> Result<Answers, ApiError> {
    let first = &keys[0];
    let cluster = cluster.acting_as(first.account.as_ref());
    let mut names = BTreeSet::from_iter(keys.iter().map(|key| key.name.clone()));
    if names.len() > MAX_LISTS_BY_NAME {
        names = [None].into();
    }
    let place = |key: &LookupKey| {
        (
            key.namespace.clone().unwrap_or_default(),
            key.name.clone().unwrap_or_default(),
        )
    };
    let mut found: BTreeMap<(Name, Name), Found> =
        keys.iter().map(|key| (place(key), None)).collect();
    let is_in_one_namespace = keys.iter().all(|key| key.namespace == first.namespace);
    let namespace = first.namespace.clone().filter(|_| is_in_one_namespace);
    let mut size = 0;
    for name in names {
        let selection = Selection {
            name,
            namespace: namespace.clone(),
            ..Selection::all(first.resource.clone(), Detail::Whole)
        };
        let mut pages = cluster.list(&selection);
        while let Some(items) = pages.next().await? {
            for item in items {
                if let Some(slot) = found.get_mut(&(item.namespace.clone(), item.name.clone())) {
                    size += item.size();
                    LookupKey::check_size(size)?;
                    *slot = first.answer_from(item.value()?);
                }
            }
        }
    }
    let answer = |key: &Arc<LookupKey>| (key.clone(), Ok(found.remove(&place(key)).flatten()));
    Ok(keys.iter().map(answer).collect())
}

async fn fetch(key: &LookupKey, cluster: &Cluster) -> Result<Found, ApiError> {
    let cluster = cluster.acting_as(key.account.as_ref());
    if let Some(name) = &key.name {
        let path = key
            .resource
            .path(key.namespace.as_deref().unwrap_or_default(), name);
        return Ok(cluster
            .get_in_turn(&path)
            .await?
            .and_then(|object| key.answer_from(object)));
    }
    let selection = key.selection(Detail::Whole);
    let mut pages = cluster.list(&selection);
    let mut items = Vec::new();
    let mut size = 0;
    while let Some(page) = pages.next().await? {
        for item in page {
            let item = key.tidy(item.value()?);
            size += item.len();
            LookupKey::check_size(size)?;
            items.push(item);
        }
    }
    Ok(Some(list_of(&key.resource.api_version, &key.kind, &items)))
}
