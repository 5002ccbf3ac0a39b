//! Which retained objects `nsconfig purge` must leave.

use std::collections::BTreeMap;

use nsconfig_object::{Kind, Mark, ObjectKey, Pair};
use nsconfig_protocol::Resource;

use super::barriers::of_config;
use super::{View, is_undeletable};
use crate::prune::Barrier;
use crate::rollout::Held;

/// For an object that has a retained mark of the pair's. `resources` tells where each kind is served.
pub fn why_not_purged(
    view: View,
    key: &ObjectKey,
    pair: &Pair,
    resources: &BTreeMap<Kind, Resource>,
) -> Option<String> {
    let (claims, id) = (view.desired.claims(), &pair.config);
    let marks = || view.observed.marks(key);
    let is_unknown = view.configs.stored(id).is_some()
        && (view.renderable(id).is_none() || !view.desired.is_settled(pair));
    if is_undeletable(view.settings, key, pair) {
        return Some("nsconfig never deletes it".into());
    }
    if is_unknown {
        return Some(format!(
            "{id} fails or its subjects cannot be read, so it may still be rendered"
        ));
    }
    if view.rollouts.is_member(pair) && matches!(view.held(pair), Held::Unrenderable(_)) {
        return Some("the revision that its subject holds cannot be rendered".into());
    }
    let own_mark = marks().find(|mark| mark.pair == *pair)?;
    let others = view.configs.modes().map(|(other, _)| other);
    let mut others = others.filter(|other| *other != id && view.configs.stored(other).is_some());
    let doubt = others.find_map(
        |other| match of_config(view, other, key, own_mark, view.now)? {
            Barrier::Doubt(why) => Some(why),
            _ => Some(format!("{other} may render it too")),
        },
    );
    if doubt.is_some() {
        return doubt;
    }
    if own_mark.is_copy {
        return Some(
            "its mark was written for an earlier object, and restored or copied onto it".into(),
        );
    }
    // Those whose subject is this namespace, or is in it, end with it.
    let ends_with_it = |other: &Pair| {
        let bundle = view
            .configs
            .mode(&other.config)
            .active()
            .and_then(|it| it.bundle_namespace());
        key.kind.is_namespace() && other.namespace() == Some(&key.name) && bundle.is_none()
    };
    let is_anothers = |mark: &Mark| !mark.is_retained() || mark.pair.subject != pair.subject;
    let user_of = |key: &ObjectKey| {
        let rendering = claims
            .on(key)
            .iter()
            .map(|claim| (&claim.pair, "still renders"));
        let holding = view.observed.marks(key).filter(|mark| is_anothers(mark));
        let holding = holding.map(|mark| (&mark.pair, "has a part in"));
        let (other, verb) = rendering
            .chain(holding)
            .find(|(other, _)| !ends_with_it(other))?;
        let subject = view.shown_name(&other.config, &other.subject);
        Some(format!("{} {verb} {key}, for {subject}", other.config))
    };
    let mut defined = resources.iter().filter(|(kind, resource)| {
        key.kind.is_crd() && key.name == format!("{}.{}", resource.plural, kind.group())
    });
    let defined = defined.next().map(|(kind, _)| kind);
    let goes_along = |other: &&ObjectKey| {
        (key.kind.is_namespace() && other.namespace == key.name) || Some(&other.kind) == defined
    };
    user_of(key).or_else(|| {
        view.objects()
            .into_iter()
            .filter(goes_along)
            .find_map(user_of)
    })
}
