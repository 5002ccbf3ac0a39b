//! Searching every kind, since no config and no record names that of a retained or orphaned object.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_object::{Kind, Name};
use nsconfig_protocol::{Detail, Item, Resource, Selection};

use crate::Error;
use crate::read::{each, list};
use crate::snapshot::Snapshot;

pub struct Search<'a> {
    pub label: &'static str,
    /// For namespaced kinds. `None` stands for all namespaces.
    pub namespaces: Vec<Option<&'a Name>>,
    /// Kinds that need no search.
    pub known: &'a dyn Fn(&Kind) -> bool,
}

#[derive(Default)]
pub struct SearchResult {
    pub resources: BTreeMap<Kind, Resource>,
    pub items: Vec<(Kind, Item)>,
    /// Says what could not be searched.
    pub gap: Option<String>,
}

impl<'a> Search<'a> {
    /// All kinds, in every namespace that the operator looks into.
    pub fn everywhere(label: &'static str, snapshot: &Snapshot<'a>) -> Self {
        let settings = snapshot.installation;
        let namespaces = match settings.may_span_namespaces() {
            true => vec![None],
            false => settings.scope.namespaces.iter().map(Some).collect(),
        };
        Self {
            label,
            namespaces,
            known: &|_| false,
        }
    }
    pub async fn run(self, snapshot: &Snapshot<'_>) -> Result<SearchResult, Error> {
        let cluster = &snapshot.cluster;
        snapshot.progress.begin("searching all kinds", None);
        let groups = cluster
            .groups()
            .await
            .map_err(Error::reading("the API groups"))?;
        let groups = groups["groups"].as_array().into_iter().flatten();
        let versions = groups.flat_map(|group| group["versions"].as_array().into_iter().flatten());
        let versions = versions
            .filter_map(|version| version["groupVersion"].as_str())
            .chain(["v1"]);
        let discover = async |version| (version, cluster.discover(version).await);

        let mut found = SearchResult::default();
        let mut missed = BTreeSet::new();
        for (version, reply) in each(versions.map(discover), || ()).await {
            let Ok(resources) = reply else {
                missed.insert(version.to_owned());
                continue;
            };
            for (name, resource) in resources {
                found
                    .resources
                    .entry(Kind::of(version, &name))
                    .or_insert(resource);
            }
        }
        // Listing ComponentStatus has the server probe the control plane, and Events are many and never ours.
        found.resources.retain(|kind, _| {
            !(self.known)(kind) && !["ComponentStatus", "Event"].contains(&kind.name())
        });

        let mut lists = Vec::new();
        for (kind, resource) in &found.resources {
            for namespace in if resource.namespaced {
                &self.namespaces[..]
            } else {
                &[None]
            } {
                let selection = Selection {
                    namespace: namespace.cloned(),
                    label: Some(self.label),
                    ..Selection::all(resource.clone(), Detail::Metadata)
                };
                lists.push(async move { (kind, list(cluster.clone(), selection).await) });
            }
        }
        for (kind, reply) in each(lists, || snapshot.progress.advance(1)).await {
            match reply {
                Ok(items) => found
                    .items
                    .extend(items.into_iter().map(|item| (kind.clone(), item))),
                Err(error) if matches!(error.code(), Some(404 | 405)) => {}
                Err(_) => _ = missed.insert(kind.to_string()),
            }
        }
        let more = missed.len().saturating_sub(1);
        found.gap = missed
            .first()
            .map(|first| format!("cannot search {first} and {more} more for nsconfig's objects"));
        Ok(found)
    }
}
