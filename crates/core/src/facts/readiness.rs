//! Whether a pair's objects are in place and healthy, for `wait`, `after` and waves.

use nsconfig_object::{Digest, Health, Kind, ObjectKey, Pair};

use super::View;
use crate::config::Config;
use crate::desired::{Claim, ClaimState};
use crate::inventory::Made;
use crate::observed::by_template;

/// What the inventory is to remember once the claim's object is made. None unless that is made only once.
pub fn making(view: View, claim: &Claim) -> Option<Made> {
    let content = claim.terms.once?;
    let config = view.configs.mode(&claim.pair.config).active();
    let namespace = config
        .filter(|config| config.subjects.kind().is_namespace())
        .and_then(|_| view.subject(&claim.pair));
    Some(Made {
        pair: claim.pair.clone(),
        content,
        namespace_uid: namespace.map(|it| Digest::of(&it.uid)),
        is_restored: false,
    })
}

/// Whether the object was made for this claim, and need not be again.
pub fn is_made_once(view: View, key: &ObjectKey, claim: &Claim) -> bool {
    let is_listed = |wanted: Made| {
        view.inventory
            .made(key)
            .iter()
            .any(|made| made.covers(&wanted))
    };
    making(view, claim).is_some_and(is_listed) || was_made_formerly(view, key, claim)
}

pub fn was_made_formerly(view: View, key: &ObjectKey, claim: &Claim) -> bool {
    claim.terms.once.is_some_and(|content| {
        let uid = view.subject(&claim.pair).map_or("", |subject| &subject.uid);
        view.former.was_made(&claim.pair.config, uid, key, content)
    })
}

/// None while the object is not in place, which is told elsewhere.
pub fn health_of(view: View, config: &Config, key: &ObjectKey, claim: &Claim) -> Option<Health> {
    let schedule = view.schedule;
    let has_failed = schedule
        .problems(key)
        .iter()
        .any(|(pair, _)| *pair == claim.pair);
    if has_failed
        || schedule.is_pending(key)
        || schedule.is_held_back(key, &claim.pair)
        || claim.terms.standing == ClaimState::Kept
    {
        return None;
    }
    let template = claim
        .terms
        .template
        .map(usize::from)
        .filter(|index| *index < config.ready_when.len());
    // What is absent without a failure was made once, or is not ours to make.
    let (Some(template), Some(observed)) = (template, view.observed.get(key)) else {
        return Some(Health::Current);
    };
    let known = if key.kind == Kind::namespace() {
        view.subjects
            .namespace(&key.name)
            .map(|namespace| match config.ready_when[template] {
                None => Health::Current,
                Some(_) => by_template(config, template, &namespace.object()),
            })
    } else if observed.marks().next().is_none() {
        Some(Health::Current)
    } else {
        view.healths
            .get(key, observed.version, config, template)
            .cloned()
    };
    Some(known.unwrap_or_else(|| Health::InProgress("its status has not been observed yet".into())))
}

/// The pair's objects from these templates, each with its claim.
pub fn objects_of<'a>(
    view: View<'a>,
    pair: &'a Pair,
    templates: &'a [usize],
) -> impl Iterator<Item = (&'a ObjectKey, &'a Claim)> {
    let keys = view.desired.claimed_by(pair).into_iter().flatten();
    let claims = keys.filter_map(move |key| Some((key, view.desired.claims().get(key, pair)?)));
    claims.filter(|(_, claim)| {
        claim
            .terms
            .template
            .is_some_and(|index| templates.contains(&index.into()))
    })
}

/// The templates that the claim's own comes after.
pub fn dependencies<'a>(config: &'a Config, claim: &Claim) -> &'a [usize] {
    let of_template = claim
        .terms
        .template
        .and_then(|index| config.dependencies.get(usize::from(index)));
    of_template.map_or(&[], Vec::as_slice)
}

/// Whether any object that the claim's template comes after is not known to be healthy.
pub fn awaits_dependency(view: View, key: &ObjectKey, claim: &Claim) -> bool {
    let Some(config) = view.revision_of(&claim.pair) else {
        return false;
    };
    let templates = dependencies(config, claim);
    let is_unmet = |pair: &Pair| {
        let trouble = view.desired.trouble(&pair.config, &pair.subject);
        let mut objects = objects_of(view, pair, templates).filter(|(other, _)| *other != key);
        trouble.is_some_and(|trouble| templates.iter().any(|index| trouble.leaves_open(*index)))
            || objects.any(|(other, claim)| {
                health_of(view, config, other, claim) != Some(Health::Current)
            })
    };
    !templates.is_empty() && providers(config, &claim.pair).iter().any(is_unmet)
}

/// The pairs whose objects this one's may come after: itself, and the config's aggregate.
pub fn providers(config: &Config, pair: &Pair) -> Vec<Pair> {
    let aggregate = (config.renderer.has_aggregates() && !pair.is_aggregate())
        .then(|| Pair::aggregate(&pair.config));
    aggregate.into_iter().chain([pair.clone()]).collect()
}
