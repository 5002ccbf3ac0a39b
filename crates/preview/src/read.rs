//! Reading many objects with few requests.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::{StreamExt, stream};
use nsconfig_client::Cluster;
use nsconfig_core::MAX_SINGLE_READS;
use nsconfig_object::{Kind, Name, ObjectKey};
use nsconfig_protocol::{ApiError, Detail, Item, Resource, Selection};
use serde_json::Value;

const CONCURRENCY: usize = 32;
/// For more names than this, one list of the whole kind is.
const MAX_LISTS_BY_NAME: usize = 4;

/// Runs a few at a time, and returns the results in order.
pub async fn each<T>(
    work: impl IntoIterator<Item = impl Future<Output = T>>,
    on_done: impl Fn(),
) -> Vec<T> {
    let results = stream::iter(work).buffered(CONCURRENCY);
    results.inspect(|_| on_done()).collect().await
}

pub async fn list(cluster: Cluster, selection: Selection) -> Result<Vec<Item>, ApiError> {
    list_where(&cluster, &selection, |_| true).await
}

async fn list_where(
    cluster: &Cluster,
    selection: &Selection,
    is_wanted: impl Fn(&Item) -> bool,
) -> Result<Vec<Item>, ApiError> {
    let (mut pages, mut items) = (cluster.list(selection), Vec::new());
    while let Some(page) = pages.next().await? {
        items.extend(page.into_iter().filter(&is_wanted));
    }
    Ok(items)
}

/// Items of a list leave out their type.
pub fn typed(item: &Item, api_version: &str, kind: &str) -> Result<Value, ApiError> {
    let mut object = item.value()?;
    object["apiVersion"] = api_version.into();
    object["kind"] = kind.into();
    Ok(object)
}

enum Fetched {
    /// Left as text, which is a tenth of the size.
    Listed(Item),
    Read(Result<Option<Value>, ApiError>),
}

/// Whole objects of one kind.
#[derive(Default)]
pub struct Batch {
    api_version: Name,
    objects: HashMap<ObjectKey, Fetched>,
}

impl Batch {
    /// `may_span` allows a list across namespaces.
    pub async fn read(
        cluster: Cluster,
        resource: Resource,
        kind: Kind,
        keys: HashSet<ObjectKey>,
        may_span: bool,
    ) -> Self {
        let is_listable = keys.len() > MAX_SINGLE_READS && (may_span || !resource.namespaced);
        let listed = if is_listable {
            by_lists(&cluster, &resource, &kind, &keys).await.ok()
        } else {
            None
        };
        let objects = match listed {
            Some(objects) => objects,
            None => {
                let read = |key: ObjectKey| {
                    let (cluster, path) =
                        (cluster.clone(), resource.path(&key.namespace, &key.name));
                    async move { (key, Fetched::Read(cluster.get_if_present(&path).await)) }
                };
                let reads: Vec<_> = keys.into_iter().map(read).collect();
                each(reads, || ()).await.into_iter().collect()
            }
        };
        Self {
            api_version: resource.api_version,
            objects,
        }
    }

    /// None where the object is absent.
    pub fn take(&mut self, key: &ObjectKey) -> Result<Option<Value>, ApiError> {
        match self.objects.remove(key) {
            Some(Fetched::Listed(item)) => {
                typed(&item, &self.api_version, key.kind.name()).map(Some)
            }
            Some(Fetched::Read(reply)) => reply,
            None => Ok(None),
        }
    }
}

async fn by_lists(
    cluster: &Cluster,
    resource: &Resource,
    kind: &Kind,
    keys: &HashSet<ObjectKey>,
) -> Result<HashMap<ObjectKey, Fetched>, ApiError> {
    let mut names = BTreeSet::from_iter(keys.iter().map(|key| Some(key.name.clone())));
    if names.len() > MAX_LISTS_BY_NAME {
        names = [None].into();
    }
    let key_of = |item: &Item| ObjectKey::new(kind.clone(), &item.namespace, &item.name);
    let mut objects = HashMap::new();
    for name in names {
        let selection = Selection {
            name,
            ..Selection::all(resource.clone(), Detail::Whole)
        };
        for item in list_where(cluster, &selection, |item| keys.contains(&key_of(item))).await? {
            objects.insert(key_of(&item), Fetched::Listed(item));
        }
    }
    Ok(objects)
}
