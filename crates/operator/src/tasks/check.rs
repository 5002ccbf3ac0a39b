//! The direct reads before a deletion: how far each watch must have come, and who owns a volume claim.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use nsconfig_api::ConfigKind;
use nsconfig_client::Cluster;
use nsconfig_core::prune::VolumeClaimOwners;
use nsconfig_core::watches::Watched;
use nsconfig_core::{Readings, Reads};
use nsconfig_object::{Digest, Name, ObjectKey};
use nsconfig_protocol::{ApiError, Detail, Resource, Selection};
use serde::Deserialize;
use serde_json::Value;

/// For more namespaces than this, one list of all claims is cheaper.
const MAX_SINGLE_LISTS: usize = 8;
/// A tenant can make a chain of owners as long as it likes.
const MAX_OWNERS_PER_CLAIM: usize = 32;
const CONCURRENCY: usize = 4;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OwnerReference {
    api_version: String,
    kind: String,
    name: String,
    uid: String,
}

/// The owners of claims, by the claim's namespace.
type Owners = Vec<(Name, Vec<OwnerReference>)>;

pub async fn confirm(reads: Reads, cluster: &Cluster) -> Result<Readings, ApiError> {
    let owners = VolumeClaimSearch::new(cluster)
        .run(&reads.possible_owners, reads.may_span_namespaces)
        .await;
    let resources = reads
        .selections
        .iter()
        .filter_map(|(watched, selection)| match watched {
            Watched::Subjects(of) if of.config_kind == ConfigKind::Resource => {
                Some((of.clone(), selection.resource.clone()))
            }
            _ => None,
        });
    let resources = BTreeSet::from_iter(resources);
    let read =
        |(watched, selection)| async move { Ok((watched, cluster.survey(&selection).await?)) };
    let reads = Vec::from_iter(reads.selections.into_iter().map(read));
    let surveys: Result<Vec<_>, ApiError> = stream::iter(reads)
        .buffered(CONCURRENCY)
        .try_collect()
        .await;
    // Deleting a CRD deletes its objects first, which must not look like their owners' wish.
    let mut removed_kinds = Vec::new();
    for (of, resource) in resources {
        if cluster.is_being_removed(&resource).await? {
            removed_kinds.push(of);
        }
    }
    let (mut versions, mut configs) = (Vec::new(), BTreeMap::new());
    for (watched, survey) in surveys? {
        if let Watched::Configs(kind) = watched {
            configs.insert(kind, (survey.names, survey.version));
        }
        versions.push((watched, survey.latest_change));
    }
    Ok(Readings {
        removed_kinds,
        versions,
        configs,
        owners,
    })
}

struct VolumeClaimSearch<'a> {
    cluster: &'a Cluster,
    uids: BTreeSet<Digest>,
    /// The namespaces that could not be searched to the end. None stands for the whole cluster.
    failures: BTreeMap<Option<Name>, String>,
    resources: HashMap<String, HashMap<String, Resource>>,
}

impl<'a> VolumeClaimSearch<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            uids: BTreeSet::new(),
            failures: BTreeMap::new(),
            resources: HashMap::new(),
        }
    }

    async fn run(mut self, objects: &[ObjectKey], may_span: bool) -> VolumeClaimOwners {
        let place = |key: &ObjectKey| Some(key.namespace.clone()).filter(|name| !name.is_empty());
        let places = BTreeSet::from_iter(objects.iter().map(place));
        let spans = places.contains(&None) || (may_span && places.len() > MAX_SINGLE_LISTS);
        let everywhere = if spans { self.list(None).await } else { None };
        let mut claims = Owners::new();
        match everywhere {
            Some(all) => claims = all,
            None => {
                for namespace in places.iter().flatten() {
                    claims.extend(self.list(Some(namespace)).await.unwrap_or_default());
                }
            }
        }
        for (namespace, owners) in claims {
            let is_relevant = places.contains(&None) || places.contains(&Some(namespace.clone()));
            if is_relevant && let Err(error) = self.climb(&namespace, owners).await {
                let why =
                    format!("the owners of the claims in {namespace} cannot be read ({error})");
                self.failures.entry(None).or_insert_with(|| why.clone());
                self.failures.insert(Some(namespace), why);
            }
        }
        let failure =
            |key: &ObjectKey| Some((key.clone(), self.failures.get(&place(key))?.clone()));
        VolumeClaimOwners {
            unknown: objects.iter().filter_map(failure).collect(),
            uids: self.uids,
        }
    }

    async fn list(&mut self, namespace: Option<&Name>) -> Option<Owners> {
        let selection = Selection {
            namespace: namespace.cloned(),
            ..Selection::all(
                Resource::new("v1", "persistentvolumeclaims", true),
                Detail::Metadata,
            )
        };
        let read = async {
            let (mut pages, mut claims) = (self.cluster.list(&selection), Owners::new());
            while let Some(items) = pages.next().await? {
                for item in items {
                    claims.push((item.namespace.clone(), owners_of(&item.value()?)));
                }
            }
            Ok::<_, ApiError>(claims)
        };
        let result = read.await;
        if let Err(error) = &result {
            self.failures.insert(
                namespace.cloned(),
                format!("the claims cannot be listed ({error})"),
            );
        }
        result.ok()
    }

    async fn climb(
        &mut self,
        namespace: &str,
        mut owners: Vec<OwnerReference>,
    ) -> Result<(), ApiError> {
        for _ in 0..MAX_OWNERS_PER_CLAIM {
            let Some(owner) = owners.pop() else { break };
            if !self.uids.insert(Digest::of(&owner.uid)) {
                continue;
            }
            if !self.resources.contains_key(&owner.api_version) {
                let served = self.cluster.discover(&owner.api_version).await?;
                self.resources.insert(owner.api_version.clone(), served);
            }
            if let Some(resource) = self.resources[&owner.api_version].get(&owner.kind)
                && let Some(object) = self
                    .cluster
                    .get_if_present(&resource.path(namespace, &owner.name))
                    .await?
            {
                owners.extend(owners_of(&object));
            }
        }
        Ok(())
    }
}

fn owners_of(object: &Value) -> Vec<OwnerReference> {
    Vec::deserialize(&object["metadata"]["ownerReferences"]).unwrap_or_default()
}
