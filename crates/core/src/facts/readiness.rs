//! Whether a pair's objects are in place and healthy, for `wait`, `after` and waves.

use std::time::Duration;

use nsconfig_object::{Digest, Health, Kind, Mark, ObjectKey, Observed, Pair, Time};

use super::View;
use crate::config::Config;
use crate::desired::{Claim, ClaimState};
use crate::inventory::{Fate, Made};
use crate::observed::by_template;
use crate::rollout::Finding;

/// A lookup may show an object's status this much later than its own watch does.
const LOOKUP_LAG: Duration = Duration::from_secs(3);

/// What the inventory is to remember once the claim's object is made, with the fate that is known of
/// it. None unless it is made only once.
pub fn making(view: View, key: &ObjectKey, claim: &Claim) -> Option<Made> {
    let content = claim.terms.once?;
    let config = view.configs.mode(&claim.pair.config).active();
    let namespace = config
        .filter(|config| config.subjects.kind().is_namespace())
        .and_then(|_| view.subject(&claim.pair));
    let mut made = Made {
        pair: claim.pair.clone(),
        content,
        namespace_uid: namespace.map(|it| Digest::of(&it.uid)),
        is_restored: false,
        fate: Fate::Unknown,
    };
    if let Some(known) = view
        .inventory
        .made(key)
        .iter()
        .find(|known| known.covers(&made))
    {
        made.fate = known.fate;
    } else if was_made_formerly(view, key, claim) {
        // Release 0.2 took what had gone for healthy, and an upgrade must stall nothing.
        made.fate = Fate::Healthy;
    }
    Some(made)
}

/// Whether the object was made for this claim, and need not be again.
pub fn is_made_once(view: View, key: &ObjectKey, claim: &Claim) -> bool {
    making(view, key, claim).is_some_and(|wanted| {
        let is_listed = view
            .inventory
            .made(key)
            .iter()
            .any(|made| made.covers(&wanted));
        (is_listed || was_made_formerly(view, key, claim))
            && !matches!(wanted.fate, Fate::Retried(_))
    })
}

pub fn was_made_formerly(view: View, key: &ObjectKey, claim: &Claim) -> bool {
    claim.terms.once.is_some_and(|content| {
        let uid = view.subject(&claim.pair).map_or("", |subject| &subject.uid);
        view.former.was_made(&claim.pair.config, uid, key, content)
    })
}

/// The UID of a failed object that someone has asked to have made again.
pub fn retried_object(view: View, key: &ObjectKey, pair: &Pair) -> Option<Digest> {
    match making(view, key, view.desired.claims().get(key, pair)?)?.fate {
        Fate::Retried(uid) => uid,
        _ => None,
    }
}

/// As its watch showed it. None where it is absent, or no template of `config` has made it.
pub fn observed_health(
    view: View,
    config: &Config,
    key: &ObjectKey,
    claim: &Claim,
) -> Option<Health> {
    let template = claim
        .terms
        .template
        .map(usize::from)
        .filter(|index| *index < config.ready_when.len())?;
    let observed = view.observed.get(key)?;
    let own_values =
        config.ready_when[template].and_then(|_| config.values_of(&claim.pair.subject, view.now));
    let own_values = own_values.as_deref();
    let known = if key.kind == Kind::namespace() {
        view.subjects
            .namespace(&key.name)
            .map(|namespace| match config.ready_when[template] {
                None => Health::Current,
                Some(_) => by_template(config, template, &namespace.object(), own_values),
            })
    } else if observed.marks().next().is_none() {
        Some(Health::Current)
    } else {
        view.healths
            .get(key, observed.version, config, template, own_values)
            .cloned()
    };
    Some(known.unwrap_or(Health::Unobserved))
}

/// None while the object is not in place, which is told elsewhere.
pub(super) fn health_of(
    view: View,
    config: &Config,
    key: &ObjectKey,
    claim: &Claim,
) -> Option<Health> {
    let schedule = view.schedule;
    let has_failed = schedule
        .problems(key)
        .iter()
        .any(|(pair, _)| *pair == claim.pair);
    if has_failed
        || schedule.is_pending(key)
        || schedule.is_held_back(key, &claim.pair)
        || view.healths.is_outdated(key)
        || matches!(
            claim.terms.standing,
            ClaimState::Kept | ClaimState::Foreseen
        )
    {
        return None;
    }
    let has_gone = view
        .observed
        .get(key)
        .is_none_or(|observed| observed.terminating);
    let retry = || format!("`nsconfig retry {}` makes it again", config.id.name());
    match making(view, key, claim)
        .filter(|_| claim.terms.template.is_some())
        .map(|made| made.fate)
    {
        Some(Fate::Retried(_)) => None,
        Some(Fate::Healthy) if has_gone => Some(Health::Current),
        Some(Fate::Failed) if has_gone => {
            Some(Health::Failed(format!("it has gone since; {}", retry())))
        }
        Some(Fate::Unknown)
            if view.observed.get(key).is_none() && is_made_once(view, key, claim) =>
        {
            Some(Health::Failed(format!(
                "it went before it was seen to be healthy; {}",
                retry()
            )))
        }
        // What is absent without a failure is not ours to make.
        _ => observed_health(view, config, key, claim).or(Some(Health::Current)),
    }
}

/// An object that something waits for.
struct Awaited<'a> {
    key: &'a ObjectKey,
    claim: &'a Claim,
    health: Option<Health>,
}

/// The objects that the pair's template comes after. None while they are not all known.
fn dependencies<'a>(view: View<'a>, pair: &Pair, template: usize) -> Option<Vec<Awaited<'a>>> {
    let config = view.revision_of(pair)?;
    let mut found = Vec::new();
    for &index in config.dependencies.get(template).into_iter().flatten() {
        let (provider, revision, index) = if config.is_of_aggregate(index) && !pair.is_aggregate() {
            // The aggregate goes first, so it may be of a later revision, whose templates are numbered otherwise.
            let aggregate = Pair::aggregate(&pair.config);
            let revision = view.rollouts.revision_of_aggregate(&pair.config)?;
            view.revision_of(&aggregate)
                .filter(|held| held.content == revision.content)?;
            let name = &config.spec.templates[index].name;
            match revision
                .spec
                .templates
                .iter()
                .position(|it| it.name == *name)
            {
                Some(index) => (aggregate, revision, index),
                None => continue,
            }
        } else {
            (pair.clone(), config, index)
        };
        if view
            .desired
            .trouble(&provider.config, &provider.subject)
            .is_some_and(|trouble| trouble.leaves_open(index))
        {
            return None;
        }
        // A kept claim may be of an earlier revision, whose templates are numbered otherwise.
        let own = claims_of(view, &provider).filter(|(_, claim)| {
            claim.terms.standing != ClaimState::Kept
                && claim.terms.template.map(usize::from) == Some(index)
        });
        found.extend(own.map(|(key, claim)| Awaited {
            key,
            claim,
            health: health_of(view, revision, key, claim),
        }));
    }
    Some(found)
}

/// The objects that the pair's template comes after. None while they are not all known.
pub fn objects_before<'a>(
    view: View<'a>,
    pair: &Pair,
    template: usize,
) -> Option<Vec<&'a ObjectKey>> {
    let all = dependencies(view, pair, template)?;
    Some(all.into_iter().map(|awaited| awaited.key).collect())
}

pub fn claims_of<'a>(
    view: View<'a>,
    pair: &Pair,
) -> impl Iterator<Item = (&'a ObjectKey, &'a Claim)> + use<'a> {
    let (keys, pair) = (
        view.desired.claimed_by(pair).into_iter().flatten(),
        pair.clone(),
    );
    keys.filter_map(move |key| Some((key, view.desired.claims().get(key, &pair)?)))
}

/// Whether any object that the claim's template comes after is not known to be healthy.
pub fn awaits_dependency(view: View, key: &ObjectKey, claim: &Claim) -> bool {
    claim.terms.template.is_some_and(|template| {
        let is_unmet =
            |awaited: &Awaited| awaited.key != key && awaited.health != Some(Health::Current);
        dependencies(view, &claim.pair, template.into()).is_none_or(|all| all.iter().any(is_unmet))
    })
}

/// The end of the grace period of a source that has gone. Meanwhile no object is changed for want of it,
/// and none is made if what it comes after renders nothing.
pub fn awaits_source(view: View, key: &ObjectKey, claim: &Claim) -> Option<Time> {
    let pair = &claim.pair;
    let end = view.desired.source_lost_at(pair)? + view.configs.grace(&pair.config);
    let is_written = |mark: &Mark| mark.pair == *pair && mark.is_enforced();
    let follows_nothing = || {
        let template = claim.terms.template?.into();
        let after = view
            .revision_of(pair)?
            .dependencies
            .get::<usize>(template)?;
        Some(!after.is_empty() && dependencies(view, pair, template)?.is_empty())
    };
    let would_change = view.observed.marks(key).any(is_written) && !view.is_preview();
    (view.now < end && (would_change || follows_nothing()?)).then_some(end)
}

/// The same objects for a template that fails to render, which may only lack their status.
fn dependencies_of_failure<'a>(
    view: View<'a>,
    pair: &Pair,
    template: usize,
) -> Option<Vec<Awaited<'a>>> {
    let mut all = dependencies(view, pair, template)?;
    for awaited in all
        .iter_mut()
        .filter(|awaited| awaited.health == Some(Health::Current))
    {
        match view.healths.has_status_since(awaited.key) {
            None => awaited.health = Some(Health::InProgress("it has no status yet".into())),
            Some(since) if view.now.since(since) < LOOKUP_LAG => {
                awaited.health = Some(Health::Unobserved)
            }
            Some(_) => {}
        }
    }
    Some(all)
}

/// Whether a template that fails to render is only waiting. It fails once what it waits for does.
pub fn is_too_early(view: View, pair: &Pair, template: usize) -> bool {
    let is_coming = |awaited: &Awaited| awaited.health != Some(Health::Current);
    !view.settings.ignores_order
        && dependencies_of_failure(view, pair, template).is_none_or(|all| all.iter().any(is_coming))
}

/// The objects that are not known to be healthy: under `wait` any, and otherwise those that another waits for or, in a roll-out, comes after.
pub fn findings(view: View, config: &Config) -> Vec<Finding> {
    let mut awaited = Vec::new();
    // A repair may bring a change along, and that must not end a wave.
    let is_under_way = view.rollouts.is_under_way(&config.id);
    let is_unwell = |awaited: &Awaited| {
        awaited.health != Some(Health::Current)
            && awaited.claim.terms.standing != ClaimState::Foreseen
    };
    for (subject, _) in view.desired.selected(&config.id) {
        let pair = Pair::new(config.id.clone(), subject.clone());
        let Some(revision) = view
            .revision_of(&pair)
            .filter(|_| view.suspension(&pair).is_none())
        else {
            continue;
        };
        let trouble = view.desired.trouble(&pair.config, subject);
        for (template, _) in trouble
            .into_iter()
            .flat_map(|trouble| &trouble.failed_templates)
        {
            awaited.extend(
                dependencies_of_failure(view, &pair, *template)
                    .into_iter()
                    .flatten()
                    .filter(is_unwell),
            );
        }
        for (key, claim) in claims_of(view, &pair) {
            if config.spec.wait {
                let health = health_of(view, revision, key, claim);
                awaited.extend(Some(Awaited { key, claim, health }).filter(is_unwell));
            } else if let Some(template) = claim
                .terms
                .template
                .filter(|_| is_under_way || view.schedule.is_held_back(key, &pair))
            {
                awaited.extend(
                    dependencies(view, &pair, template.into())
                        .into_iter()
                        .flatten()
                        .filter(is_unwell),
                );
            }
        }
    }
    let given_up = view
        .configs
        .stored(&config.id)
        .map_or(&[][..], |stored| &stored.not_ready);
    // It was made again since, as on a retry.
    let is_young = |key: &ObjectKey| {
        let created = view.observed.get(key).map(Observed::created_at);
        created.is_some_and(|time| view.now.since(time) < config.spec.health_timeout())
    };
    let finding = |Awaited { key, claim, health }| Finding {
        was_given_up: !given_up.is_empty() && given_up.contains(&key.to_string()) && !is_young(key),
        key: key.clone(),
        subject: claim.pair.subject.clone(),
        render: claim.terms.likeness,
        health,
    };
    awaited.into_iter().map(finding).collect()
}
