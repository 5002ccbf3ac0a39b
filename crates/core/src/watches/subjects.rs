//! What is listed for a config's subjects.

use nsconfig_object::{ConfigId, Name, Pair, Problem, Reason};
use nsconfig_protocol::{ApiError, Detail, Resource, Selection};

use crate::config::SubjectType;
use crate::desired::Listing;
use crate::sources::Discovery;

/// What to list for a config's subjects, or why that is not known.
pub fn subject_selection(
    id: &ConfigId,
    of: &SubjectType,
    discovery: &mut Discovery,
) -> Result<Selection, Listing> {
    let known = Resource::of_subjects(of.config_kind)
        .or_else(|| discovery.resource(&of.api_version, &of.kind).cloned());
    let Some(resource) = known else {
        let asker = Pair::new(id.clone(), Name::default());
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

pub fn failed_listing(error: &ApiError, kind: &str, api_version: &str) -> Listing {
    Listing::Failed(if error.is_unserved() {
        Problem::new(
            Reason::KindNotServed,
            format!("the cluster does not serve {kind} in {api_version}"),
        )
    } else {
        error.problem()
    })
}
