//! The watches of subjects. Apart from Namespaces, a kind is watched only while a config selects from it.

use std::collections::BTreeSet;

use nsconfig_plan::{Listing, Model, Problem, Reason, SubjectType, Time};

use crate::cluster::{ApiError, Detail, Resource, Selection, WatchEvent};
use crate::watches::{Watched, Watches};

pub fn follow(model: &mut Model, watches: &mut Watches) {
    let active = || model.view().configs.active();
    let types = active()
        .map(|config| SubjectType::of(config))
        .chain([SubjectType::namespaces().clone()]);
    let mut needed = BTreeSet::from_iter(types.map(Watched::Subjects));
    if active().any(|config| config.needs_identities()) {
        needed.insert(Watched::Identities);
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
    for watched in needed {
        let resource = match &watched {
            Watched::Subjects(of) => Resource::of_subjects(of.config_kind),
            _ => Resource::identities(),
        };
        watches.start(watched, || Selection::all(resource, Detail::Whole), None);
    }
}

pub fn handle_subject(of: &SubjectType, event: WatchEvent, list_began: Time, model: &mut Model) {
    match event {
        WatchEvent::ListBegan => {}
        WatchEvent::Put(item) => match item.value() {
            Ok(mut object) => {
                // Items of a list leave these out, and a subject must not differ by how it came.
                object["apiVersion"] = of.api_version.as_str().into();
                object["kind"] = of.kind.as_str().into();
                model.observe_subject(of, &item.name, object, list_began);
            }
            Err(error) => {
                tracing::warn!(kind = %of.kind, name = %item.name, %error, "cannot read a subject")
            }
        },
        WatchEvent::Removed(item) => model.observe_subject_deletion(of, &item.name, item.version()),
        WatchEvent::ListEnded(_) => model.end_subject_list(of, list_began),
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
