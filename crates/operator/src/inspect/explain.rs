//! Why a namespace has what it has.

use std::collections::{BTreeMap, BTreeSet};

use nsconfig_api::ConfigKind;
use nsconfig_plan::{
    ConfigId, Kind, LookupFor, Name, ObjectKey, Pair, Role, Selection, problems, select,
};

use serde::Serialize;
use serde_json::Value;

use super::changes::{Change, Deed, Failure, Member};
use super::preview::{Focus, Preview};
use super::read::{each, list};
use super::snapshot::Snapshot;
use super::{Error, Inspection, runtime};
use crate::cluster::Resource;
use crate::watches::marked;

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub namespace: Name,
    pub exists: bool,
    pub configs: Vec<Decision>,
    pub objects: Vec<ObjectState>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Decision {
    pub config: ConfigId,
    /// None where that cannot be told, so that its objects stay as they are.
    pub selected: Option<bool>,
    pub why: String,
    /// Of its templates, for this namespace.
    pub failures: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum State {
    Owned,
    Merged,
    /// It is there, and the config only asks that it is.
    Present,
    Missing,
    Differs,
    Failed,
    /// It is no longer rendered, and is about to be released.
    Leaving,
    /// Nothing is written or deleted for it now.
    Kept,
    Retained,
    Orphaned,
}

#[derive(Debug, Serialize)]
pub struct ObjectState {
    #[serde(flatten)]
    pub object: Member,
    pub config: ConfigId,
    pub state: State,
    pub detail: String,
}

/// A config's part in an object, before anything is planned.
struct Part {
    key: ObjectKey,
    pair: Pair,
    role: Option<Role>,
    is_rendered: bool,
}

pub fn explain(inspection: &Inspection, namespace: &str) -> Result<Explanation, Error> {
    runtime()?.block_on(async {
        let name = Name::new(namespace);
        let mut snapshot = Snapshot::open(inspection).await?;
        snapshot.activate_stored(|_| false).await?;
        let mut preview = Preview::new(snapshot, Focus::Namespace(name.clone()));
        preview.prepare().await?;
        search_other_kinds(&mut preview).await?;
        let parts = parts(&preview);
        let snapshot = &preview.snapshot;
        let subject = snapshot.model.view().subjects.namespace(namespace);
        if subject.is_none() && parts.is_empty() {
            return Err(Error::Absent(format!("namespace {namespace}")));
        }
        let exists = subject.is_some();
        let configs = (snapshot.configs.iter())
            .filter(|(id, _)| id.kind() == ConfigKind::Namespace)
            .map(|(id, object)| decide(snapshot, id, object, &name))
            .collect();

        preview.run().await?;
        let mut tried = preview.try_changes().await;
        let snapshot = &preview.snapshot;
        let mut failures = preview.failures(snapshot.configs.keys().cloned());
        failures.append(&mut tried.refused);
        let mut objects: Vec<ObjectState> = (parts.iter())
            .map(|part| state_of(snapshot, part, &tried.changes, &failures))
            .collect();
        // An object of a kind that is not served has no entry.
        let unplaced = failures.iter().filter(|failure| {
            preview.focus.has(&failure.pair, failure.key.as_ref())
                && (failure.key.as_ref()).is_some_and(|key| parts.iter().all(|p| p.key != *key))
        });
        objects.extend(unplaced.map(|failure| ObjectState {
            object: Member::new(&failure.pair, failure.key.as_ref()),
            config: failure.pair.config.clone(),
            state: State::Failed,
            detail: format!("{}: {}", failure.problem.reason, failure.problem),
        }));
        Ok(Explanation {
            namespace: name,
            exists,
            configs,
            objects,
            warnings: snapshot
                .gaps
                .iter()
                .cloned()
                .chain(tried.warnings)
                .collect(),
        })
    })
}

/// No config and no record names the kind of a retained or orphaned object, so all kinds are searched.
async fn search_other_kinds(preview: &mut Preview<'_>) -> Result<(), Error> {
    let places: BTreeSet<Name> = (parts(preview).iter())
        .filter_map(|part| part.key.home().cloned())
        .chain(match &preview.focus {
            Focus::Namespace(name) => Some(name.clone()),
            _ => None,
        })
        .collect();
    let snapshot = &mut preview.snapshot;
    snapshot.progress.begin("searching other kinds", None);
    let groups = snapshot.cluster.groups().await;
    let groups = groups.map_err(Error::reading("the API groups"))?;
    let versions = (groups["groups"].as_array().into_iter().flatten())
        .flat_map(|group| group["versions"].as_array().into_iter().flatten())
        .filter_map(|version| version["groupVersion"].as_str());
    let discoveries = versions.chain(["v1"]).map(|version| {
        let (cluster, version) = (snapshot.cluster.clone(), version.to_owned());
        async move { cluster.discover(&version).await.map_err(|_| version) }
    });
    let (mut kinds, mut missed) = (BTreeMap::<Kind, Resource>::new(), BTreeSet::new());
    for reply in each(discoveries, || ()).await {
        missed.extend(reply.as_ref().err().cloned());
        for (name, resource) in reply.unwrap_or_default() {
            let kind = Kind::of(&resource.api_version, &name);
            kinds.entry(kind).or_insert(resource);
        }
    }
    // Listing ComponentStatus has the server probe the control plane.
    kinds.retain(|kind, _| {
        !snapshot.resources.contains_key(kind) && kind.name() != "ComponentStatus"
    });
    let places = Vec::from_iter(places.iter().map(Some));
    let mut searches = Vec::new();
    for (kind, resource) in &kinds {
        for place in if resource.namespaced {
            &places[..]
        } else {
            &[None]
        } {
            let (kind, listing) = (
                kind.clone(),
                list(snapshot.cluster.clone(), marked(resource, *place)),
            );
            searches.push(async move { (kind, listing.await) });
        }
    }
    for (kind, reply) in each(searches, || snapshot.progress.advance(1)).await {
        let is_missed = reply
            .as_ref()
            .is_err_and(|e| !matches!(e.code(), Some(404 | 405)));
        missed.extend(is_missed.then(|| kind.to_string()));
        for item in reply.unwrap_or_default() {
            snapshot.observe(&kind, item);
        }
    }
    let searched = kinds.into_iter().map(|(kind, place)| (kind, Some(place)));
    snapshot.resources.extend(searched);
    if let Some(first) = missed.first() {
        let more = missed.len() - 1;
        let gap = format!("cannot search {first} and {more} more for retained objects");
        snapshot.gaps.insert(gap);
    }
    Ok(())
}

/// One for each object and config, however many subjects share the object.
fn parts(preview: &Preview) -> Vec<Part> {
    let (model, mut parts) = (preview.snapshot.model.view(), Vec::new());
    for key in model.objects() {
        let observed = model.inventory.get(key);
        let mut configs = BTreeSet::new();
        let pairs = model.pairs_of(key);
        for pair in pairs.filter(|pair| preview.focus.has(pair, Some(key))) {
            if !configs.insert(&pair.config) {
                continue;
            }
            let mut marks = observed.into_iter().flat_map(|observed| observed.marks());
            let mark = (observed.and_then(|observed| observed.mark(pair)))
                .or_else(|| marks.find(|mark| mark.pair.config == pair.config));
            parts.push(Part {
                key: key.clone(),
                pair: pair.clone(),
                role: mark.map(|mark| mark.role),
                is_rendered: model.desired.claims().get(key, pair).is_some(),
            });
        }
    }
    parts
}

fn decide(snapshot: &Snapshot, id: &ConfigId, object: &Value, name: &Name) -> Decision {
    let pair = Pair {
        config: id.clone(),
        subject: name.clone(),
    };
    let no = |why: &str| (Some(false), why.to_owned());
    let view = snapshot.model.view();
    let lookup = LookupFor::new(&snapshot.sources, &pair);
    let (selected, mut why) = match snapshot.runnable(id) {
        Err(why) => (None, format!("the config is stalled: {why}")),
        Ok(config) => match (
            select(config, &pair, view.subjects, view.settings, &lookup),
            config.bundle_namespace(),
        ) {
            (Selection::Selected(_), Some(_)) => (Some(true), "it is its bundle".into()),
            (Selection::Selected(_), _) if config.spec.has_selection() => {
                (Some(true), "every clause holds".into())
            }
            (Selection::Selected(_), _) => (Some(true), "it selects every namespace".into()),
            (Selection::OutOfScope, _) => {
                (None, "the namespace is outside the operator's scope".into())
            }
            (Selection::Undecided(error), _) => (None, error.to_string()),
            (Selection::Mismatch(mismatch), _) => no(&mismatch.to_string()),
            (Selection::OtherBundle, bundle) => no(&format!(
                "it is a bundle for {}",
                bundle.unwrap_or_default()
            )),
            (Selection::Absent, _) => no("the namespace does not exist"),
            (Selection::Descendant, _) => no("the namespace descends from this config"),
        },
    };
    if object["spec"]["suspend"] == true {
        why.push_str("; the config is suspended");
    }
    let failures = problems(&snapshot.model, id)
        .filter(|(subject, key, _)| *subject == name && key.is_none() && selected == Some(true))
        .map(|(.., problem)| format!("{}: {problem}", problem.reason));
    Decision {
        config: id.clone(),
        selected,
        why,
        failures: failures.collect(),
    }
}

fn state_of(
    snapshot: &Snapshot,
    part: &Part,
    changes: &[Change],
    failures: &[Failure],
) -> ObjectState {
    let Part { key, pair, .. } = part;
    let id = &pair.config;
    let failure = (failures.iter()).find(|f| f.key.as_ref() == Some(key) && f.pair == *pair);
    let change = changes
        .iter()
        .find(|c| c.key == *key && c.pair.config == *id);
    let stored = snapshot.configs.get(id);
    let say = |state: State, detail: &str| (state, detail.to_owned());
    let (state, detail) = match (failure, change.map(|change| change.deed), part.role) {
        (Some(Failure { problem, .. }), ..) => {
            let state = if part.is_rendered {
                State::Failed
            } else {
                State::Kept
            };
            (state, format!("{}: {problem}", problem.reason))
        }
        (_, Some(Deed::Create), _) => say(State::Missing, "to be created"),
        (_, Some(Deed::Delete), _) => say(State::Leaving, "to be deleted"),
        (_, Some(Deed::Retain), _) => say(State::Leaving, "to be retained"),
        (_, Some(Deed::Withdraw), _) => {
            say(State::Leaving, "the config's fields are to be withdrawn")
        }
        (_, Some(Deed::Change | Deed::Recreate), _) => {
            let fields = change.into_iter().flat_map(|change| &change.fields);
            match Vec::from_iter(fields.map(|field| field.path.as_str())).join(", ") {
                paths if paths.is_empty() => say(State::Differs, "to be marked"),
                paths => (State::Differs, format!("in {paths}")),
            }
        }
        (.., Some(Role::Retained)) => say(State::Retained, "no longer rendered, and let go"),
        _ if snapshot.foreign.contains(id) => {
            say(State::Kept, "its config is outside --config-selector")
        }
        _ if stored.is_none() && is_awaiting_clean_up(snapshot, id) => say(
            State::Orphaned,
            "its config is missing; if a user deleted that, the object is released after the grace period",
        ),
        _ if stored.is_none() => say(State::Orphaned, "its config is missing"),
        _ if stored.is_some_and(|config| config["spec"]["suspend"] == true) => {
            say(State::Kept, "its config is suspended")
        }
        _ if !part.is_rendered => say(State::Kept, "whether it is still wanted is not known"),
        (.., Some(Role::Owner)) => say(State::Owned, "up to date"),
        (.., Some(Role::Merged)) => say(State::Merged, "up to date"),
        (.., None) => say(State::Present, "not made by nsconfig"),
    };
    ObjectState {
        object: Member::new(pair, Some(key)),
        config: id.clone(),
        state,
        detail,
    }
}

fn is_awaiting_clean_up(snapshot: &Snapshot, id: &ConfigId) -> bool {
    let own = snapshot.model.view().own_namespace_uid();
    snapshot.records.get(id).is_some_and(|record| {
        !record.keeps_objects && own.is_some_and(|own| own == record.origin.namespace)
    })
}
