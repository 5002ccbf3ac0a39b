//! The direct reads before a deletion: how far each watch must have come, and who owns a volume claim.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{StreamExt, stream};
use nsconfig_api::ConfigKind;
use nsconfig_client::{Cluster, Survey};
use nsconfig_core::prune::{SearchFailure, VolumeClaimOwners};
use nsconfig_core::watches::Watched;
use nsconfig_core::{MAX_SINGLE_READS, Readings, Reads};
use nsconfig_object::{Digest, Name, ObjectKey};
use nsconfig_protocol::{ApiError, Detail, Item, Resource, Selection};
use serde::Deserialize;
use serde_json::Value;

/// For more namespaces than this, one list of all claims is cheaper.
const MAX_SINGLE_LISTS: usize = 8;
/// A tenant can make a chain of owners as long as it likes.
const MAX_DEPTH: usize = 32;
const MAX_OWNERS_PER_OBJECT: usize = 32;
const CONCURRENCY: usize = 32;
const THROTTLED_ATTEMPTS: usize = 3;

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
    let owners = VolumeClaimSearch::new(cluster, reads.may_span_namespaces)
        .run(&reads.possible_owners)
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
    let surveys = survey_all(cluster, Vec::from_iter(reads.selections)).await;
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

/// A priority level with few seats refuses a part of every burst, so that part is sent again one by one.
async fn survey_all(
    cluster: &Cluster,
    selections: Vec<(Watched, Selection)>,
) -> Result<Vec<(Watched, Survey)>, ApiError> {
    let reads = Vec::from_iter(selections.iter().map(|(_, it)| cluster.survey(it)));
    let replies: Vec<_> = stream::iter(reads).buffered(CONCURRENCY).collect().await;
    let mut surveys = Vec::new();
    for ((watched, selection), mut reply) in selections.into_iter().zip(replies) {
        for _ in 0..THROTTLED_ATTEMPTS {
            if reply.as_ref().is_err_and(ApiError::is_throttled) {
                reply = cluster.survey(&selection).await;
            }
        }
        surveys.push((watched, reply?));
    }
    Ok(surveys)
}

struct VolumeClaimSearch<'a> {
    cluster: &'a Cluster,
    may_span: bool,
    uids: BTreeSet<Digest>,
    /// The namespaces that could not be searched to the end. None stands for the whole cluster.
    failures: BTreeMap<Option<Name>, SearchFailure>,
    resources: HashMap<String, HashMap<String, Resource>>,
}

impl<'a> VolumeClaimSearch<'a> {
    fn new(cluster: &'a Cluster, may_span: bool) -> Self {
        Self {
            cluster,
            may_span,
            uids: BTreeSet::new(),
            failures: BTreeMap::new(),
            resources: HashMap::new(),
        }
    }

    async fn run(mut self, objects: &[ObjectKey]) -> VolumeClaimOwners {
        let place = |key: &ObjectKey| Some(key.namespace.clone()).filter(|name| !name.is_empty());
        let places = BTreeSet::from_iter(objects.iter().map(place));
        let spans = places.contains(&None) || (self.may_span && places.len() > MAX_SINGLE_LISTS);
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
        claims.retain(|(namespace, _)| {
            places.contains(&None) || places.contains(&Some(namespace.clone()))
        });
        for _ in 0..MAX_DEPTH {
            claims = self.climb(claims).await;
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
        let result = owners_in(self.cluster, &selection, |_| true).await;
        if let Err(error) = &result {
            self.fail(namespace.cloned(), "the claims cannot be listed", error);
        }
        result.ok()
    }

    /// A failure that may pass keeps more, so no other takes its place.
    fn fail(&mut self, place: Option<Name>, what: &str, error: &ApiError) {
        if self.failures.get(&place).is_none_or(|it| !it.may_pass) {
            let failure = SearchFailure {
                why: format!("{what} ({error})"),
                may_pass: error.is_transient(),
            };
            self.failures.insert(place, failure);
        }
    }

    /// Notes these owners, and returns theirs.
    async fn climb(&mut self, objects: Owners) -> Owners {
        let mut unread = BTreeMap::<(String, String), Vec<(Name, String)>>::new();
        for (namespace, owners) in objects {
            for owner in owners.into_iter().take(MAX_OWNERS_PER_OBJECT) {
                if self.uids.insert(Digest::of(&owner.uid)) {
                    let of_kind = unread.entry((owner.api_version, owner.kind)).or_default();
                    of_kind.push((namespace.clone(), owner.name));
                }
            }
        }
        let mut above = Owners::new();
        for ((api_version, kind), names) in unread {
            for (namespace, reply) in self.read(&api_version, &kind, names).await {
                match reply {
                    Ok(owners) => above.push((namespace, owners)),
                    Err(error) => {
                        let what =
                            format!("the owners of the claims in {namespace} cannot be read");
                        self.fail(None, &what, &error);
                        self.fail(Some(namespace), &what, &error);
                    }
                }
            }
        }
        above
    }

    async fn read(
        &mut self,
        api_version: &str,
        kind: &str,
        names: Vec<(Name, String)>,
    ) -> Vec<(Name, Result<Vec<OwnerReference>, ApiError>)> {
        if !self.resources.contains_key(api_version) {
            match self.cluster.discover(api_version).await {
                Ok(served) => drop(self.resources.insert(api_version.to_owned(), served)),
                Err(error) => {
                    return Vec::from_iter(
                        names
                            .into_iter()
                            .map(|(namespace, _)| (namespace, Err(error.clone()))),
                    );
                }
            }
        }
        let Some(resource) = self.resources[api_version].get(kind) else {
            return Vec::new();
        };
        let cluster = self.cluster;
        if self.may_span && names.len() > MAX_SINGLE_READS {
            let selection = Selection::all(resource.clone(), Detail::Metadata);
            let wanted = BTreeSet::from_iter(names.iter().map(|(namespace, name)| {
                (
                    if resource.namespaced {
                        namespace.as_str()
                    } else {
                        ""
                    },
                    name.as_str(),
                )
            }));
            let is_wanted = |item: &Item| wanted.contains(&(&item.namespace, &item.name));
            if let Ok(found) = owners_in(cluster, &selection, is_wanted).await {
                return Vec::from_iter(
                    found
                        .into_iter()
                        .map(|(namespace, owners)| (namespace, Ok(owners))),
                );
            }
        }
        let read = |(namespace, name): (Name, String)| async move {
            let reply = cluster
                .get_if_present(&resource.path(&namespace, &name))
                .await;
            (
                namespace,
                reply.map(|object| object.as_ref().map(owners_of).unwrap_or_default()),
            )
        };
        let reads = Vec::from_iter(names.into_iter().map(read));
        stream::iter(reads)
            .buffer_unordered(CONCURRENCY)
            .collect()
            .await
    }
}

async fn owners_in(
    cluster: &Cluster,
    selection: &Selection,
    is_wanted: impl Fn(&Item) -> bool,
) -> Result<Owners, ApiError> {
    let (mut pages, mut owners) = (cluster.list(selection), Owners::new());
    while let Some(items) = pages.next().await? {
        for item in items.iter().filter(|item| is_wanted(item)) {
            owners.push((item.namespace.clone(), owners_of(&item.value()?)));
        }
    }
    Ok(owners)
}

fn owners_of(object: &Value) -> Vec<OwnerReference> {
    Vec::deserialize(&object["metadata"]["ownerReferences"]).unwrap_or_default()
}
