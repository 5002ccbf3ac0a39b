//! How far a computed name reaches. A tenant chooses its namespace's name, and often its labels.

use nsconfig_api::{ConfigKind, is_system_namespace};
use nsconfig_renderer::Origin;

use crate::desired_object::DesiredObject;
use crate::marks::{Mark, Role};
use crate::names::Name;
use crate::observed::Observed;
use crate::problem::{Problem, Reason};

const BOOTSTRAP_ROLES: [&str; 4] = ["cluster-admin", "admin", "edit", "view"];
const CURE: &str = "state an adoptionPolicy, or run `nsconfig adopt`";

/// `observed` is none for an object that does not exist.
pub fn may_reach(
    desired: &DesiredObject,
    observed: Option<&Observed>,
    own_namespace: Option<&Name>,
) -> Result<(), Problem> {
    let DesiredObject {
        key, pair, origin, ..
    } = desired;
    let marks = || observed.into_iter().flat_map(Observed::marks);
    let tenant = desired.tenant();
    let is_predecessors = !key.kind.is_namespace()
        && observed.is_some_and(|observed| tenant.meets_predecessors_data(observed));
    let is_subjects = |mark: &Mark| tenant.has_name_of(mark) || mark.pair == *pair;
    let is_enforced = marks().any(|mark| is_subjects(mark) && mark.role != Role::Retained);
    if desired.is_subject || desired.is_within_subject() || (is_enforced && !is_predecessors) {
        return Ok(());
    }

    // An equal render adds nothing. Subjects that share a mark have rendered the same.
    let is_kin = |mark: &Mark| {
        let is_shared = mark.shared && mark.pair.config == pair.config;
        let is_alike = is_shared || mark.digest == desired.keyed_digest;
        mark.is_makers() && (tenant.has_name_of(mark) || (mark.role == Role::Owner && is_alike))
    };
    let is_anothers = observed.is_some() && (is_predecessors || !marks().any(is_kin));
    let strays_from_home = origin.namespace == Origin::Subject && !desired.is_at_home;
    // A subject's own fields can pick among what is looked up.
    let may_pick = pair.config.kind() == ConfigKind::Resource
        && !pair.is_aggregate()
        && (origin.name == Origin::LookedUp
            || (origin.namespace == Origin::LookedUp && !desired.is_at_home));
    let meets_anothers = (origin.name == Origin::Subject || strays_from_home || may_pick)
        && is_anothers
        && !key.kind.is_namespace();
    let home_origin = if key.kind.is_namespace() {
        origin.name
    } else {
        origin.namespace
    };
    let is_reserved = key
        .home()
        .is_some_and(|home| is_system_namespace(home) || Some(home) == own_namespace);
    let is_bootstrap = key.kind.is_rbac()
        && key.namespace.is_empty()
        && (BOOTSTRAP_ROLES.contains(&key.name.as_str())
            || observed.is_some_and(|observed| observed.traits.is_bootstrap)
            || (is_anothers && key.name.starts_with("system:")));
    // Tenants do not make Groups and Users, and those have no namespace to be confined to.
    let is_confined = !matches!(pair.config.kind(), ConfigKind::Group | ConfigKind::User);
    let chooses_home = home_origin != Origin::Literal && !desired.is_at_home;

    let why = if is_reserved && (chooses_home || meets_anothers) {
        "a computed name may not reach a system namespace or the operator's own; only a literal one does".into()
    } else if is_bootstrap && origin.name != Origin::Literal {
        "a computed name may not reach Kubernetes' own roles and bindings; only a literal one does"
            .into()
    } else if desired.entitlement.is_stated() {
        return Ok(());
    } else if is_confined && strays_from_home {
        format!(
            "its namespace is chosen by the subject, and is neither its own nor its companion; {CURE}"
        )
    } else if meets_anothers && is_predecessors {
        format!("it holds the data of an earlier {}; {CURE}", pair.subject)
    } else if meets_anothers {
        format!(
            "its name or namespace is chosen by the subject, and it exists and is someone else's; {CURE}"
        )
    } else {
        return Ok(());
    };
    Err(Problem::new(Reason::Conflict, why))
}
