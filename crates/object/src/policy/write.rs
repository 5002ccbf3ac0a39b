//! May nsconfig write an object, and in which role?

use nsconfig_api::{AdoptionPolicy, is_system_namespace};
use serde_json::Value;

use super::namespace::{Access, Visitor};
use super::steering::may_reach;
use crate::desired_object::DesiredObject;
use crate::fields::field;
use crate::marks::{Mark, Role};
use crate::names::Name;
use crate::observed::Observed;
use crate::problem::{Problem, Reason};

/// The role in which `desired` makes an absent object that it may reach, or none where it must stay absent.
pub fn may_create(desired: &DesiredObject) -> Option<Role> {
    let role = if desired.key.is_default_service_account() {
        Role::Merged
    } else {
        Role::Owner
    };
    desired.may_create.then_some(role)
}

/// The role in which `desired` joins an existing object, or none where it has nothing to add.
pub fn may_write(
    desired: &DesiredObject,
    observed: &Observed,
    own_namespace: Option<&Name>,
) -> Result<Option<Role>, Problem> {
    let DesiredObject {
        key,
        pair,
        entitlement,
        ..
    } = desired;
    may_reach(desired, Some(observed), own_namespace)?;
    let is_marked = observed.mark(pair).is_some();
    let adopts = entitlement.adoption == Some(AdoptionPolicy::Adopt);
    let role = if key.is_default_service_account() {
        Role::Merged
    } else if key.kind.is_namespace() {
        let is_reserved = is_system_namespace(&key.name) || Some(&key.name) == own_namespace;
        match Visitor::rendering(desired).access(&key.name, Some(observed)) {
            Access::Own => Role::Owner,
            Access::Guest if adopts && !is_reserved && !desired.is_subject => Role::Owner,
            Access::Guest if desired.is_bare_target() && !is_marked => return Ok(None),
            Access::Guest => Role::Merged,
            Access::Conflict(problem) | Access::Forfeited(problem) => return Err(problem),
        }
    } else if !desired.is_subject && (adopts || observed.marks().any(Mark::is_makers)) {
        Role::Owner
    } else {
        Role::Merged
    };
    // Subjects of one namespace share its default account, under the mark of any of them.
    let is_configs = |mark: &Mark| mark.pair.config == pair.config;
    let has_made_it = key.is_default_service_account() && observed.marks().any(is_configs);
    if role == Role::Merged && entitlement.adoption == Some(AdoptionPolicy::Refuse) && !has_made_it
    {
        return Err(Problem::new(
            Reason::Conflict,
            "the object exists, and the adoptionPolicy is Refuse",
        ));
    }
    Ok(Some(role))
}

/// Someone else's value in a Secret is stored nowhere, so it could not be put back.
pub fn may_overwrite_secret(
    desired: &DesiredObject,
    role: Role,
    observed: &Observed,
    live: &Value,
) -> Result<(), Problem> {
    if role != Role::Merged || !desired.key.kind.is_secret() || desired.entitlement.is_stated() {
        return Ok(());
    }
    // Under an unchanged render, another value is another's whatever the field managers say.
    let is_from_a_template = |name: &str| {
        observed.enforced().any(|holding| {
            holding.mark.digest != desired.keyed_digest
                && holding.fields.at(&[field("data"), field(name)]).is_some()
        })
    };
    for (name, wanted) in desired.body["data"].as_object().into_iter().flatten() {
        let present = live["data"][name].as_str().unwrap_or_default();
        if !present.is_empty() && wanted != present && !is_from_a_template(name) {
            let why = format!(
                "its key {name} holds someone else's value, which could not be put back; state an adoptionPolicy to overwrite it"
            );
            return Err(Problem::new(Reason::Conflict, why));
        }
    }
    Ok(())
}
