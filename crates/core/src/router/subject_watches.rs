//! The watches of subjects. Apart from Namespaces, a kind is watched only while a config selects from it.

use std::collections::BTreeSet;

use nsconfig_object::{Name, Pair, Problem, Reason, Time};
use nsconfig_protocol::{ApiError, Detail, Resource, Selection, WatchEvent};

use super::model::Model;
use crate::config::{Config, SubjectType};
use crate::desired::Listing;
use crate::sources::Discovery;
use crate::watches::{Watched, Watches};

/// Call it whenever configs have changed, and from time to time while a kind is not served.
pub fn follow(model: &mut Model, watches: &mut Watches, discovery: &mut Discovery) {
    let configs = Vec::from_iter(model.view().configs.active().cloned());
    let types = configs
        .iter()
        .map(|config| &config.subjects)
        .chain([SubjectType::namespaces()]);
    let mut needed = BTreeSet::from_iter(types.cloned().map(Watched::Subjects));
    if configs.iter().any(|config| config.needs_identities()) {
        needed.insert(Watched::Identities);
        watches.start(
            Watched::Identities,
            || Selection::all(Resource::identities(), Detail::Whole),
            None,
        );
    }
    let present = watches
        .all()
        .filter(|watched| matches!(watched, Watched::Subjects(_) | Watched::Identities));
    for watched in Vec::from_iter(present.filter(|watched| !needed.contains(watched)).cloned()) {
        watches.stop(&watched);
        match watched {
            Watched::Subjects(of) => model.forget_subjects(&of),
            _ => model.set_identity_listing(Listing::Pending),
        }
    }
    let namespaces = Watched::Subjects(SubjectType::namespaces().clone());
    watches.start(
        namespaces,
        || Selection::all(Resource::namespaces(), Detail::Whole),
        None,
    );
    for config in &configs {
        let of = &config.subjects;
        let watched = Watched::Subjects(of.clone());
        match selection(config, discovery) {
            Ok(selection) => {
                if watches
                    .get(&watched)
                    .is_some_and(|watch| *watch.resource() != selection.resource)
                {
                    watches.stop(&watched);
                }
                watches.start(watched, || selection, of.account(model.view().settings));
            }
            Err(listing) => {
                watches.stop(&watched);
                model.set_listing(of, listing);
            }
        }
    }
}

/// What to list for a config's subjects, or why that is not known.
pub fn selection(config: &Config, discovery: &mut Discovery) -> Result<Selection, Listing> {
    let of = &config.subjects;
    let known = Resource::of_subjects(of.config_kind)
        .or_else(|| discovery.resource(&of.api_version, &of.kind).cloned());
    let Some(resource) = known else {
        let asker = Pair::new(config.id.clone(), Name::default());
        let problem = discovery.ask(&asker, &of.api_version, &of.kind);
        return Err(problem.map_or(Listing::Pending, Listing::Failed));
    };
    if of.namespace.is_some() && !resource.namespaced {
        let message = format!("spec.subject.namespace: a {} has no namespace", of.kind);
        return Err(Listing::Failed(Problem::new(Reason::InvalidSpec, message)));
    }
    Ok(Selection {
        namespace: of.namespace.clone(),
        ..Selection::all(resource, Detail::Whole)
    })
}

pub fn handle_subject(of: &SubjectType, event: WatchEvent, list_began: Time, model: &mut Model) {
    match event {
        WatchEvent::ListBegan => {}
        WatchEvent::Put(item) => match item.value() {
            Ok(mut object) => {
                // Items of a list leave these out, and a subject must not differ by how it came.
                object["apiVersion"] = of.api_version.as_str().into();
                object["kind"] = of.kind.as_str().into();
                model.observe_subject(
                    of,
                    &of.name_of(&item.namespace, &item.name),
                    object,
                    list_began,
                );
            }
            Err(error) => {
                tracing::warn!(kind = %of.kind, name = %item.name, %error, "cannot read a subject")
            }
        },
        WatchEvent::Removed(item) => model.observe_subject_deletion(
            of,
            &of.name_of(&item.namespace, &item.name),
            item.version(),
        ),
        WatchEvent::ListEnded(version) => model.end_subject_list(of, list_began, version),
        WatchEvent::Failed(error) => {
            model.set_listing(of, failed(&error, &of.kind, &of.api_version))
        }
    }
}

pub fn handle_identity(event: WatchEvent, list_began: Time, model: &mut Model) {
    match event {
        WatchEvent::ListBegan => {}
        WatchEvent::Put(item) => match item.value() {
            Ok(object) => model.observe_identity(&item.name, &object),
            Err(error) => tracing::warn!(name = %item.name, %error, "cannot read an Identity"),
        },
        WatchEvent::Removed(item) => model.observe_identity_deletion(&item.name),
        WatchEvent::ListEnded(_) => model.end_identity_list(list_began),
        WatchEvent::Failed(error) => model.set_identity_listing(failed(
            &error,
            "Identity",
            &Resource::identities().api_version,
        )),
    }
}

pub fn failed(error: &ApiError, kind: &str, api_version: &str) -> Listing {
    Listing::Failed(if error.is_unserved() {
        Problem::new(
            Reason::KindNotServed,
            format!("the cluster does not serve {kind} in {api_version}"),
        )
    } else {
        error.problem()
    })
}
