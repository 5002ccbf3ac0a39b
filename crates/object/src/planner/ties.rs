//! Cutting the ties by which Kyverno, Capsule or HNC would delete an object that nsconfig adopts.

use nsconfig_api::AdoptionPolicy;
use serde_json::Value;

use super::edit::Edit;
use super::live::{Contribution, Live};
use super::step::{Purpose, Step};
use crate::fields::owner_references;
use crate::marks::{Mark, RELEASED_MANAGER, Role};
use crate::names::Kind;

const CAPSULES_GROUP: &str = "capsule.clastix.io";

/// The step that cuts them. It comes before the first mark as owner, so that a crash cannot skip it,
/// and never after, so that a tool which still runs and puts them back starts no loop.
pub fn cut(live: &Live, contribution: Contribution) -> Option<Step> {
    let Contribution { desired, role } = contribution;
    let adopts = role == Role::Owner && desired.entitlement.adoption == Some(AdoptionPolicy::Adopt);
    if !adopts || live.observed.marks().any(Mark::is_owners) {
        return None;
    }
    let mut edit = Edit::of(live);
    let labels = live.object["metadata"]["labels"].as_object();
    for (name, value) in labels.into_iter().flatten() {
        if is_tie(name, value) {
            edit.remove_label(name);
        }
    }
    // A Namespace's owner reference puts it under its Tenant's admission rules, which must not end unasked.
    if !desired.key.kind.is_namespace() && owner_references(live.object).any(is_capsules) {
        let others = owner_references(live.object).filter(|owner| !is_capsules(owner));
        edit.object["metadata"]["ownerReferences"] = others.cloned().collect();
    }
    edit.into_step(&desired.pair, RELEASED_MANAGER, Purpose::Update)
}

/// Labels that only name a tenant are no ties, and selectors may rest on them.
fn is_tie(label: &str, value: &Value) -> bool {
    match label {
        "app.kubernetes.io/managed-by" => value == "kyverno" || value == "hnc.x-k8s.io",
        "capsule.clastix.io/limit-range"
        | "capsule.clastix.io/network-policy"
        | "capsule.clastix.io/resource-quota"
        | "capsule.clastix.io/resources"
        | "capsule.clastix.io/role-binding"
        | "hnc.x-k8s.io/inherited-from"
        | "projectcapsule.dev/created-by"
        | "projectcapsule.dev/managed-by" => true,
        _ => label.starts_with("generate.kyverno.io/"),
    }
}

fn is_capsules(owner: &Value) -> bool {
    let api_version = owner["apiVersion"].as_str().unwrap_or_default();
    Kind::of(api_version, "").group() == CAPSULES_GROUP
}
