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
    let is_subjects = |mark: &Mark| {
        mark.pair.subject == pair.subject && mark.pair.config.kind() == pair.config.kind()
    };
    let is_enforced = marks().any(|mark| is_subjects(mark) && mark.role != Role::Retained);
    if desired.is_at_home || desired.is_subject || is_enforced {
        return Ok(());
    }

    // Subjects of one config share objects on purpose, and an equal render adds nothing.
    let is_kin = |mark: &Mark| {
        let is_shared = mark.pair.config == pair.config && mark.role == Role::Owner;
        mark.is_makers() && (is_subjects(mark) || is_shared || mark.digest == desired.keyed_digest)
    };
    let is_anothers = observed.is_some() && !marks().any(is_kin);
    let meets_anothers = origin.name == Origin::Subject && is_anothers && !key.kind.is_namespace();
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
    // A render for all namespaces at once is steered by each of them, and is at home in none.
    let is_confined = pair.namespace().is_some() || pair.config.kind() == ConfigKind::Namespace;

    let why = if is_reserved && (home_origin != Origin::Literal || meets_anothers) {
        "a computed name may not reach a system namespace or the operator's own; only a literal one does".into()
    } else if is_bootstrap && origin.name != Origin::Literal {
        "a computed name may not reach Kubernetes' own roles and bindings; only a literal one does"
            .into()
    } else if desired.entitlement.is_stated() {
        return Ok(());
    } else if is_confined && origin.namespace == Origin::Subject {
        format!(
            "its namespace is chosen by the subject, and is neither its own nor its companion; {CURE}"
        )
    } else if meets_anothers && (is_confined || key.namespace.is_empty()) {
        format!("its name is chosen by the subject, and it exists and is someone else's; {CURE}")
    } else {
        return Ok(());
    };
    Err(Problem::new(Reason::Conflict, why))
}
