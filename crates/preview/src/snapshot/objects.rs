//! Showing the model the marked objects, kind by kind.

use std::collections::{BTreeSet, HashSet};

use nsconfig_core::config::SubjectType;
use nsconfig_core::observed::Sighting;
use nsconfig_core::watches::marked;
use nsconfig_object::{ConfigId, Kind, Name, ObjectKey, Time};
use nsconfig_protocol::{ApiError, Item, Resource};

use super::Snapshot;
use crate::Error;
use crate::read::{each, list};

/// Whoever may list a kind in none of so many namespaces is not made to try the rest.
const FIRST_PLACES: usize = 64;

/// None where the kind is not served.
pub type Marked = Result<Option<(Resource, Option<Result<Vec<Item>, ApiError>>)>, ApiError>;

impl Snapshot<'_> {
    pub fn recorded_kinds(&self, is_chosen: impl Fn(&ConfigId) -> bool) -> HashSet<Kind> {
        let records = self.records.iter().filter(|(id, _)| is_chosen(id));
        records
            .flat_map(|(_, record)| record.kinds.keys().cloned())
            .collect()
    }

    /// Starts to list the marked objects of these kinds, so that the server works while we render.
    pub fn start_lists(&mut self, kinds: &HashSet<Kind>) {
        for kind in kinds {
            if *kind == Kind::namespace()
                || self.resources.contains_key(kind)
                || self.lists_under_way.contains_key(kind)
            {
                continue;
            }
            let (cluster, wanted, may_span) = (self.cluster.clone(), kind.clone(), self.may_span());
            let work = tokio::spawn(async move {
                let Some(resource) = cluster.find(&wanted).await? else {
                    return Ok(None);
                };
                let items = if may_span || !resource.namespaced {
                    Some(list(cluster, marked(&resource, None)).await)
                } else {
                    None
                };
                Ok(Some((resource, items)))
            });
            self.lists_under_way.insert(kind.clone(), work);
        }
    }

    /// Shows the model the marked objects of those kinds that it has not been shown.
    pub async fn list_kinds(&mut self, kinds: &HashSet<Kind>) -> Result<(), Error> {
        self.start_lists(kinds);
        let lists = std::mem::take(&mut self.lists_under_way);
        if !lists.is_empty() {
            self.progress.begin("listing objects", Some(lists.len()));
        }
        for (kind, work) in lists {
            let reply = work.await.map_err(std::io::Error::other)?;
            let Some((resource, items)) = reply.map_err(Error::reading(&kind))? else {
                self.resources.insert(kind, None);
                continue;
            };
            let is_refused = |reply: &Result<Vec<Item>, ApiError>| {
                reply.as_ref().is_err_and(ApiError::is_forbidden)
            };
            let refusal = items.as_ref().and_then(|it| it.as_ref().err()).cloned();
            let replies = match items {
                Some(items) if !(resource.namespaced && is_refused(&items)) => {
                    vec![items]
                }
                _ => {
                    let list_in =
                        |place: Name| list(self.cluster.clone(), marked(&resource, Some(&place)));
                    let (known, others) = self.places_of(&kind);
                    let count = known.len();
                    let mut places = known.into_iter().chain(others).map(list_in);
                    let mut replies = each(places.by_ref().take(FIRST_PLACES), || ()).await;
                    if !replies.iter().all(is_refused) {
                        replies.extend(each(places, || ()).await);
                        let mut others = replies.split_off(count);
                        if others.extract_if(.., |it| is_refused(it)).count() > 0 {
                            self.notes.push(format!("not compared, for want of the right to read: {kind} objects in namespaces where these configs render none"));
                        }
                        replies.extend(others);
                    }
                    replies
                }
            };
            let failure = replies.iter().find_map(|reply| reply.as_ref().err());
            // The first namespace that refuses need have nothing to do with what is asked.
            let failure = failure.map(|first| {
                refusal
                    .as_ref()
                    .filter(|_| replies.iter().all(is_refused))
                    .unwrap_or(first)
            });
            let gap = failure.map(|error| format!("cannot list {kind}: {error}"));
            if replies.iter().all(is_refused) {
                self.hidden
                    .extend(gap.clone().map(|gap| (kind.clone(), gap)));
            }
            let is_whole = gap.is_none();
            self.gaps.extend(gap);
            for item in replies.into_iter().flatten().flatten() {
                self.observe(&kind, item);
            }
            if is_whole {
                self.router.look_for_unlisted(&kind, None);
            }
            self.resources.insert(kind, Some(resource));
            self.progress.advance(1);
        }
        Ok(())
    }

    pub fn observe(&mut self, kind: &Kind, item: Item) {
        let key = ObjectKey::new(kind.clone(), &item.namespace, &item.name);
        self.router
            .observe(&key, Sighting::of_item(item, Time::default()));
    }

    /// For a kind that cannot be listed in all namespaces at once: those that are known to need our objects, and the others.
    fn places_of(&self, kind: &Kind) -> (BTreeSet<Name>, Vec<Name>) {
        let view = self.router.view();
        let is_concerned =
            |id: &ConfigId| self.concerned.as_ref().is_none_or(|all| all.contains(id));
        let records = self.records.iter().filter(|(id, _)| is_concerned(id));
        let written = records.filter_map(|(_, record)| record.kinds.get(kind));
        let keys = view.objects().into_iter().filter(|key| {
            key.kind == *kind && view.pairs_of(key).any(|pair| is_concerned(&pair.config))
        });
        let mut known = BTreeSet::from_iter(keys.map(|key| key.namespace.clone()));
        known.extend(written.flat_map(|written| written.namespaces.keys().cloned()));
        known.retain(|name| view.subjects.namespace(name).is_some());
        let all = view
            .subjects
            .all(SubjectType::namespaces())
            .map(|(name, _)| name);
        let others = all.filter(|name| view.is_namespace_in_scope(name) && !known.contains(*name));
        let others = others.cloned().collect();
        (known, others)
    }
}
