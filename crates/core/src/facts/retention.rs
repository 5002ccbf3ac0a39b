//! Which owned objects stay once they are no longer rendered.

use nsconfig_object::{Mark, ObjectKey, Observed, Pair, is_left_by_upgrade, protects, retains};

use super::View;
use crate::settings::Settings;

pub fn is_undeletable(settings: &Settings, key: &ObjectKey, pair: &Pair) -> bool {
    settings.is_own_namespace(key) || key.is_undeletable_for(pair)
}

/// Whether the object is data, by its kind or its template's policy, now or when it was marked.
pub fn is_retained(view: View, key: &ObjectKey, mark: &Mark) -> bool {
    let kinds = &view.settings.retain_kinds;
    let outline = view.configs.mode(&mark.pair.config).outline();
    retains(mark.deletion_policy, key, kinds)
        || is_undeletable(view.settings, key, &mark.pair)
        || outline.is_some_and(|outline| outline.retains(key, &mark.pair.subject, kinds))
        || (!view.settings.allow_system_namespaces
            && view
                .observed
                .get(key)
                .is_some_and(|observed| is_left_by_upgrade(observed, &mark.pair)))
}

/// Whether the object was to stay, and none of its marks says so any more.
pub fn lost_its_protection(view: View, key: &ObjectKey) -> bool {
    let is_protected = |observed: &Observed| protects(observed, key, &view.settings.retain_kinds);
    view.inventory.is_kept(key) && !view.observed.get(key).is_none_or(is_protected)
}

/// How a quota, limit range or network policy stands to a namespace that its config or subject would retain.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Guarding {
    Nothing,
    /// The namespace is still rendered.
    Retainable,
    /// It stays for as long as the namespace does.
    Retained,
}

pub fn guarding(view: View, key: &ObjectKey, pair: &Pair) -> Guarding {
    if !key.kind.is_guard() {
        return Guarding::Nothing;
    }
    let home = &ObjectKey::of_namespace(&key.namespace);
    let would_stay = |mark: &Mark| {
        mark.is_makers()
            && (mark.pair.config == pair.config || mark.pair.subject == pair.subject)
            && (mark.is_retained() || is_retained(view, home, mark))
    };
    let is_rendered = |mark: &Mark| {
        let claim = view.desired.claims().get(home, &mark.pair);
        mark.is_owners() && claim.is_some_and(|claim| !claim.is_forfeited)
    };
    if !view.observed.marks(home).any(would_stay) {
        Guarding::Nothing
    } else if view.observed.marks(home).any(is_rendered) {
        Guarding::Retainable
    } else {
        Guarding::Retained
    }
}
