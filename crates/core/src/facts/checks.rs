//! What is read before a deletion, and whether the watches have caught up with it.

use std::collections::BTreeSet;

use nsconfig_api::{ConfigKind, DeletionPolicy};
use nsconfig_object::{ConfigId, ObjectKey, may_own_data};
use nsconfig_protocol::{Detail, Resource, Selection};

use super::View;
use super::barriers::{candidates, is_open_to_newcomers};
use crate::config::Candidates;
use crate::messages::{Readings, Reads};
use crate::prune::{Check, CheckId, Names};
use crate::watches::Watched;

/// For more subjects than this, one list of all is cheaper.
const MAX_SUBJECTS_READ: usize = 8;

/// The watches that have yet to show a change, or a config's deletion, that the reads found.
pub fn watches_behind(readings: &Readings, view: View) -> Vec<Watched> {
    let is_behind = |(watched, version): &&(Watched, u64)| {
        let watch = view.watches.get(watched);
        watch.is_some_and(|watch| watch.version.unwrap_or(0) < *version)
    };
    let deleted = view.configs.modes().filter_map(|(id, _)| {
        let (names, version) = readings.configs.get(&id.kind())?;
        let has_gone = view.configs.stored(id)?.version <= *version && !names.contains(id.name());
        has_gone.then(|| Watched::Configs(id.kind()))
    });
    let behind = readings.versions.iter().filter(is_behind);
    behind
        .map(|(watched, _)| watched.clone())
        .chain(deleted)
        .collect()
}

pub fn reads_for(check: Check, view: View) -> Reads {
    let mut selections = Vec::new();
    let all = |resource: &Resource| Selection::all(resource.clone(), Detail::Metadata);
    for kind in ConfigKind::ALL {
        // Configs that we can no longer read may have changed, so the check fails with them.
        let has_configs = || {
            view.configs
                .modes()
                .any(|(id, _)| id.kind() == kind && view.configs.stored(id).is_some())
        };
        let watched = Watched::Configs(kind);
        if let Some(watch) = view.watches.get(&watched)
            && (!watch.is_refused() || (has_configs() && !watch.is_unserved()))
        {
            selections.push((watched, all(watch.resource())));
        }
    }
    let identities = check
        .needs_identities
        .then_some((Watched::Identities, Names::All));
    let subjects = check
        .subjects
        .into_iter()
        .map(|(of, names)| (Watched::Subjects(of), names));
    for (watched, names) in subjects.chain(identities) {
        let Some(watch) = view
            .watches
            .get(&watched)
            .filter(|watch| !watch.is_refused())
        else {
            continue;
        };
        let mut selection = all(watch.resource());
        if let Watched::Subjects(of) = &watched {
            selection.namespace = of.namespace.clone();
        }
        match names {
            Names::Only(names) if names.len() <= MAX_SUBJECTS_READ => {
                for name in names {
                    let (namespace, name) = match name.split_once('/') {
                        Some((namespace, name)) => (
                            watch.resource().namespaced.then(|| namespace.into()),
                            name.into(),
                        ),
                        None => (None, name),
                    };
                    // The watch would never come as far as an object that it does not cover.
                    if selection.namespace.is_some() && selection.namespace != namespace {
                        continue;
                    }
                    let one = Selection {
                        namespace,
                        name: Some(name),
                        ..selection.clone()
                    };
                    selections.push((watched.clone(), one));
                }
            }
            _ => selections.push((watched, selection)),
        }
    }
    Reads {
        selections,
        possible_owners: check.possible_owners,
        may_span_namespaces: view.settings.may_span_namespaces(),
    }
}

/// Adds all that bears on whether the object is wanted.
pub fn add_to_check(check: &mut Check, view: View, key: &ObjectKey, is_deletion: bool) {
    let none = || Names::Only(BTreeSet::new());
    for mark in view.observed.marks(key) {
        for config in view.configs.active() {
            let candidates = candidates(view, &config.id, key, mark);
            if matches!(candidates, Candidates::None) {
                continue;
            }
            let subjects = check
                .subjects
                .entry(config.subjects.clone())
                .or_insert_with(none);
            subjects.add(&candidates);
            let lookups = check.lookups.entry(config.id.clone()).or_insert_with(none);
            lookups.add(&candidates);
            // A stalled watch may hide another subject's wish for it, in the subject or in what that looks up.
            if config.id == mark.pair.config && is_open_to_newcomers(view, config, key, &mark.pair)
            {
                (*subjects, *lookups) = (Names::All, Names::All);
            }
            check.needs_identities |= config.needs_identities();
        }
    }
    if is_deletion && may_be_data(view, key) {
        check.possible_owners.push(key.clone());
    }
}

pub fn check_id(view: View, key: &ObjectKey, config: &ConfigId) -> CheckId {
    let may_hang = |id: &ConfigId| {
        view.sources.lookups.borrow().is_used_by(id) || id.kind() != ConfigKind::Namespace
    };
    let bears_on_it = |id: &ConfigId| {
        let mut marks = view.observed.marks(key);
        marks.any(|mark| !matches!(candidates(view, id, key, mark), Candidates::None))
    };
    let mut active = view.configs.active().map(|other| &other.id);
    active
        .any(|id| may_hang(id) && bears_on_it(id))
        .then(|| config.clone())
}

/// A tenant could keep a grant, an account, a quota or a network rule by making it a claim's owner, so those are never data that way.
pub fn may_be_data(view: View, key: &ObjectKey) -> bool {
    let is_decided = view
        .observed
        .marks(key)
        .all(|mark| mark.deletion_policy == Some(DeletionPolicy::Delete));
    !is_decided && may_own_data(&key.kind)
}
