//! Unknown is not unwanted: which marks are certain to be no longer backed by a render.

use std::sync::Arc;

use nsconfig_object::{ALL_SUBJECTS, ConfigId, Leaver, Mark, Name, ObjectKey, Pair, Time};
use nsconfig_renderer::Source;

use super::View;
use super::authority::{has_say, may_have_say};
use super::retention::{Guarding, guarding, is_retained, lost_its_protection};
use super::reversions::lost_with_exception;
use crate::config::{Answer, Candidates, Config, SubjectType, has_run_out};
use crate::configs::Mode;
use crate::desired::{Claim, ClaimState, Listing, Trouble};
use crate::prune::{Barrier, Circumstances, Departures};
use crate::rollout::Held;
use crate::sources::Applicant;

/// Past this many failing subjects, one of them is taken to render whatever their config may.
const MAX_TROUBLES_READ: usize = 64;

/// The only source of [`Leaver`]s.
pub fn departures(view: View, key: &ObjectKey, facts: Circumstances) -> Departures {
    let mut departures = Departures::default();
    for mark in view.stray_marks(key) {
        let pair = mark.pair.clone();
        // Where an exception's end takes the object, no failure for this subject leaves any doubt.
        let loser = lost_with_exception(view, key, mark);
        let has_left =
            (loser.is_some() && view.is_in_scope(&pair)) || may_have_left(view, key, &pair);
        if !has_left || view.configs.has_left_behind(mark) {
            continue;
        }
        let is_moot = |id: &ConfigId, barrier: &Barrier| {
            matches!(barrier, Barrier::Doubt(_))
                && loser.as_ref().is_some_and(|it| it.config == *id)
        };
        let barriers = view.configs.modes().filter_map(|(id, _)| {
            of_config(view, id, key, mark, facts.horizon).filter(|it| !is_moot(id, it))
        });
        let barrier = barriers
            .chain(
                of_successor(view, key, &pair, facts.withdrawn_at)
                    .filter(|it| !is_moot(&pair.config, it)),
            )
            .chain(of_failing_config(view, &pair))
            .chain(of_loop(view, key, &pair))
            .chain(super::staging::awaits_wave(view, key, &pair).then_some(Barrier::Paused))
            .chain(of_namespace(view, key, mark))
            .chain(of_restore(view, key, &pair))
            .chain(of_removed_kind(view, &pair))
            .chain(of_copy(view, key, mark))
            .chain(of_hidden_subject(view, &pair))
            .filter(|barrier| !(facts.is_approved && matches!(barrier, Barrier::Doubt(_))))
            .max();
        // Nothing goes for a suspended pair, so no doubt is worth reporting.
        match view.suspension(&pair).map(|_| Barrier::Paused).or(barrier) {
            Some(barrier) => departures.barred.push((pair, barrier)),
            None => {
                let retain = is_retained(view, key, mark)
                    || guarding(view, key, &pair) == Guarding::Retained
                    || facts.owns_volume_claim
                    || lost_its_protection(view, key);
                departures.leavers.push(Leaver { pair, retain });
            }
        }
    }
    departures
}

/// False where the pair's own failure, its config's or the scope leave open what it wants.
fn may_have_left(view: View, key: &ObjectKey, pair: &Pair) -> bool {
    let may_be_mistyped =
        |other: &ObjectKey| other.kind.name() == key.kind.name() || other.name == key.name;
    let is_open = |trouble: &Trouble| {
        let revision = view.revision_of(pair);
        revision.is_none_or(|config| trouble.keeps(key, config, pair, view.now))
            || trouble.unserved.iter().any(may_be_mistyped)
    };
    let is_rendered = || {
        view.renderable(&pair.config).is_some()
            && !view
                .desired
                .trouble(&pair.config, &pair.subject)
                .is_some_and(is_open)
    };
    // A terminating subject is no longer written, and keeps the fields that it was given.
    let is_terminating_subject = || {
        let config = view.configs.mode(&pair.config).active();
        config.is_some_and(|config| config.is_subject(key, pair))
            && view
                .subject(pair)
                .is_some_and(|subject| subject.terminating)
    };
    // Its template knows a default by its mark, and renders nothing beside one whose marks were stripped.
    let is_stripped_default = || {
        let holding = view.observed.get(key).and_then(|it| it.holding(pair));
        let may_render =
            |it: &Arc<Config>| it.outline.renders(None, key, Some(&pair.subject)) != Answer::No;
        holding.is_some_and(|it| !it.intact && it.mark.details().is_default)
            && view.desired.claimed_by(pair).is_some()
            && view.revision_of(pair).is_some_and(may_render)
    };
    view.is_in_scope(pair)
        && !is_terminating_subject()
        && !is_stripped_default()
        && (matches!(view.configs.mode(&pair.config), Mode::Gone(_)) || is_rendered())
}

/// Whose render, by the templates of the config `id` alone, could give the object.
fn outlined(view: View, id: &ConfigId, key: &ObjectKey) -> Option<Candidates> {
    let mode = view.configs.mode(id);
    let outline = mode.outline().filter(|_| mode.keeps_claims())?;
    let by_earlier = view
        .rollouts
        .earlier(id)
        .map(|earlier| earlier.outline.subjects_for(key));
    Some(
        by_earlier.fold(outline.subjects_for(key), |some, more| match (some, more) {
            (only, Candidates::None) | (Candidates::None, only) => only,
            (Candidates::Only(some), Candidates::Only(more)) => {
                Candidates::Only([some, more].concat())
            }
            _ => Candidates::Any,
        }),
    )
}

/// Whose render, under the config `id`, could give the object.
pub fn candidates(view: View, id: &ConfigId, key: &ObjectKey, mark: &Mark) -> Candidates {
    let counts = |candidates: &Candidates| {
        *id == mark.pair.config
            || (!matches!(candidates, Candidates::None) && may_have_say(view, id, key))
    };
    let Some(candidates) = outlined(view, id, key).filter(counts) else {
        return Candidates::None;
    };
    let own = || mark.pair.subject.clone();
    match candidates {
        others if *id != mark.pair.config => others,
        _ if mark.pair.is_aggregate() => Candidates::Any,
        // Another subject of its own config that had rendered it would show in the mark.
        Candidates::Any if mark.shared => Candidates::Any,
        Candidates::Only(names) => Candidates::Only(names.into_iter().chain([own()]).collect()),
        _ => Candidates::Only(vec![own()]),
    }
}

/// Whether any subject that the pair's config has begun to select could render the object too.
/// One that a stalled watch hides would not show in the mark.
pub fn is_open_to_newcomers(view: View, config: &Config, key: &ObjectKey, pair: &Pair) -> bool {
    // One namespace cannot steer an object into another, but a template can put it there.
    let is_private = config.subjects == *SubjectType::namespaces()
        && is_at_home(view, key, pair)
        && !config.outline.names_for_all(key);
    !is_private && matches!(outlined(view, &config.id, key), Some(Candidates::Any))
}

/// Whether the object lies in the subject's own namespace, or in a companion of it.
fn is_at_home(view: View, key: &ObjectKey, pair: &Pair) -> bool {
    pair.namespace() == Some(key.namespace.as_str())
        || view
            .home(&key.namespace)
            .is_some_and(|home| home.marks().any(|mark| mark.pair.subject == pair.subject))
}

/// Why the config `id` might yet render the object that `mark` is to leave.
pub(super) fn of_config(
    view: View,
    id: &ConfigId,
    key: &ObjectKey,
    mark: &Mark,
    horizon: Time,
) -> Option<Barrier> {
    let queue = view.desired.queue();
    // A config's deletions are counted together.
    // An aggregate is rendered only after its subjects, which may be later than the horizon.
    let awaits_aggregate = mark.pair.is_aggregate() && view.desired.is_evaluating(id);
    if *id == mark.pair.config && (queue.is_behind(id, horizon) || awaits_aggregate) {
        return Some(Barrier::Evaluating);
    }
    let candidates = candidates(view, id, key, mark);
    let unrendered = || {
        Barrier::Doubt(format!(
            "{id} may render it too, and cannot be rendered now"
        ))
    };
    let config = match (view.configs.mode(id), &candidates) {
        (_, Candidates::None) => return None,
        _ if *id != mark.pair.config && has_say(view, id, key, Applicant::Recurring).is_none() => {
            return Some(Barrier::Evaluating);
        }
        (Mode::Active(config), _) => config,
        (Mode::Missing(_), _) => {
            // Its claims tell what it would come back to. A mark keeps the object by itself.
            let has_claim = view.desired.claims().configs_on(key).any(|it| it == id);
            let has_mark = view
                .observed
                .marks(key)
                .any(|it| it.pair.config == *id && it.is_enforced());
            return (has_claim && !has_mark).then_some(Barrier::Paused);
        }
        _ => return Some(unrendered()),
    };
    match view.subjects.listing(config) {
        Listing::Pending => return Some(Barrier::Evaluating),
        Listing::Failed(_) => return Some(unrendered()),
        Listing::Complete => {}
    }
    if let Candidates::Only(subjects) = candidates {
        let of_subject = |subject: &Name| {
            let trouble = view.desired.trouble(id, subject);
            let is_behind = queue.is_behind_for(id, subject, horizon);
            let barrier =
                trouble.and_then(|trouble| of_trouble(view, config, subject, trouble, key, mark));
            barrier.or(is_behind.then_some(Barrier::Evaluating))
        };
        return subjects.iter().filter_map(of_subject).max();
    }
    let stale_since = view
        .desired
        .aggregate(id)
        .and_then(|aggregate| aggregate.stale_since());
    if stale_since.is_some_and(|since| since <= horizon) {
        return Some(Barrier::Evaluating);
    }
    let mut troubles = view.desired.troubles(id);
    let first = troubles.by_ref().take(MAX_TROUBLES_READ);
    let barrier = first
        .filter_map(|(subject, trouble)| of_trouble(view, config, subject, trouble, key, mark))
        .max();
    barrier
        .or_else(|| {
            troubles
                .next()
                .map(|(subject, trouble)| undecided(config, subject, trouble))
        })
        .or(queue.is_behind(id, horizon).then_some(Barrier::Evaluating))
}

fn of_trouble(
    view: View,
    config: &Config,
    subject: &str,
    trouble: &Trouble,
    key: &ObjectKey,
    mark: &Mark,
) -> Option<Barrier> {
    let pair = Pair::new(config.id.clone(), subject.into());
    let config = view.revision_of(&pair).map_or(config, |revision| revision);
    let claim = view.desired.claims().get(key, &pair);
    let is_decided = claim.is_some_and(|claim| claim.terms.standing == ClaimState::Rendered);
    let may_hide = !is_decided
        && trouble.may_hide(key, &config.outline, subject)
        && !is_out_of_reach(view, config, &pair, key, mark);
    may_hide.then(|| undecided(config, subject, trouble))
}

/// A tenant can make its own render fail, and must not hold back the revocations of all others by that.
/// It cannot steer an object into another's namespace, and one that the template puts there by itself
/// would show in its text, or in the renders of the config's other subjects.
fn is_out_of_reach(view: View, config: &Config, pair: &Pair, key: &ObjectKey, mark: &Mark) -> bool {
    if pair.namespace().is_none() || key.namespace.is_empty() {
        return false;
    }
    let mut others = view
        .desired
        .selected(&config.id)
        .take(MAX_TROUBLES_READ + 1);
    !is_at_home(view, key, pair)
        && config
            .spec
            .templates
            .iter()
            .all(|template| template.adoption_policy.is_none())
        && config.outline.renders(None, key, Some(&pair.subject)) == Answer::Unknown
        && (others.any(|(subject, _)| view.desired.trouble(&config.id, subject).is_none())
            || (!config.text.contains(key.namespace.as_str())
                && (is_at_home(view, key, &mark.pair) || !config.text.contains("lookup"))))
}

fn undecided(config: &Config, subject: &str, trouble: &Trouble) -> Barrier {
    if trouble.is_waiting {
        return Barrier::Evaluating;
    }
    let (id, subject) = (&config.id, config.subjects.shown_name(subject));
    Barrier::Doubt(format!("{id} may render it for {subject}, where it fails"))
}

/// An object of the same kind that the pair began to render as it dropped this one is likely to replace it.
fn of_successor(
    view: View,
    key: &ObjectKey,
    pair: &Pair,
    withdrawn_at: Option<Time>,
) -> Option<Barrier> {
    let counts = view.schedule.counts(&pair.config);
    let claimed = view
        .desired
        .claimed_by(pair)
        .filter(|_| counts.unready > 0)?;
    let outline = view.configs.mode(&pair.config).outline()?;
    let may_render = |source| outline.renders(source, key, Some(&pair.subject)) != Answer::No;
    // Where no template may render the old object any more, any may be the one that did.
    let is_of_same_template = |claim: &Claim| {
        !may_render(None)
            || may_render(
                claim
                    .terms
                    .template
                    .map(|index| Source::Template(index.into())),
            )
    };
    // What a later wave will bring does not replace what the subject's own revision has dropped.
    let is_behind = matches!(view.held(pair), Held::Earlier(_));
    let is_due = |claim: &&Claim| !is_behind || claim.terms.standing != ClaimState::Foreseen;
    let is_new = |other: &&ObjectKey| {
        let claim = view.desired.claims().get(other, pair).filter(is_due);
        other.kind == key.kind
            && *other != key
            && claim.is_some_and(|claim| {
                Some(claim.since) >= withdrawn_at && is_of_same_template(claim)
            })
            && view.observed.marks(other).all(|mark| mark.pair != *pair)
    };
    let barrier = |other: &ObjectKey| {
        if view
            .schedule
            .problems(other)
            .iter()
            .any(|(failed, _)| failed == pair)
        {
            Some(Barrier::Doubt(format!(
                "its likely successor, {other}, is refused"
            )))
        } else if view.schedule.is_pending(other) {
            Some(Barrier::Evaluating)
        } else {
            view.schedule
                .is_held_back(other, pair)
                .then_some(Barrier::Paused)
        }
    };
    claimed.iter().filter(is_new).filter_map(barrier).max()
}

/// A config that fails for every subject is no tenant's doing, so it revokes only what an exception gave.
fn of_failing_config(view: View, pair: &Pair) -> Option<Barrier> {
    let fails_for = |subject: &Name| {
        let trouble = view.desired.trouble(&pair.config, subject);
        trouble.is_some_and(|it| it.is_incomplete() && !it.is_callers)
    };
    let mut exceptions = view.revision_of(pair)?.exceptions_of(&pair.subject);
    let selected = view.desired.selected(&pair.config).map(|(name, _)| name);
    let mut subjects = selected
        .filter(|name| **name != ALL_SUBJECTS)
        .take(MAX_TROUBLES_READ);
    let is_doubted = fails_for(&pair.subject)
        && !exceptions.any(|it| has_run_out(it, view.now))
        && subjects.all(fails_for);
    is_doubted.then(|| Barrier::Firm("the config fails for every subject".into()))
}

fn of_loop(view: View, key: &ObjectKey, pair: &Pair) -> Option<Barrier> {
    let why = "the config reads what it writes, and would render it again once it has gone";
    let would_return = view.desired.loops().would_return(pair, key);
    would_return.then(|| Barrier::Firm(why.into()))
}

/// Deleting a namespace would take along what is still rendered for this pair in it.
fn of_namespace(view: View, key: &ObjectKey, mark: &Mark) -> Option<Barrier> {
    if !key.kind.is_namespace() || !mark.is_owners() || is_retained(view, key, mark) {
        return None;
    }
    let claims = view.desired.claims();
    let is_rendered = |inside: &&ObjectKey| {
        claims
            .get(inside, &mark.pair)
            .is_some_and(|claim| !claim.is_forfeited)
    };
    let wanted = claims.keys_within(&key.name).find(is_rendered)?;
    Some(Barrier::Firm(format!("{wanted} is still rendered")))
}

/// An object with a new UID was restored, so the missing subject that it was made for is likely to follow.
fn of_restore(view: View, key: &ObjectKey, pair: &Pair) -> Option<Barrier> {
    if view.configs.mode(&pair.config).active().is_none() || view.subject(pair).is_some() {
        return None;
    }
    let was_restored = |key: &ObjectKey| {
        view.observed
            .get(key)
            .is_some_and(|observed| observed.was_restored_for(&pair.subject))
    };
    let home = key.home().map(|name| ObjectKey::of_namespace(name));
    let restored = home.into_iter().chain([key.clone()]).find(was_restored)?;
    Some(Barrier::Firm(format!(
        "{restored} was restored, and {} is not yet",
        pair.subject
    )))
}

/// A revoked right deletes nothing.
fn of_hidden_subject(view: View, pair: &Pair) -> Option<Barrier> {
    let account = view
        .configs
        .account(&pair.config)
        .filter(|_| view.desired.is_hidden(pair))?;
    Some(Barrier::Forbidden(format!(
        "{account} may neither read {} nor write in it",
        pair.subject
    )))
}

fn of_copy(view: View, key: &ObjectKey, mark: &Mark) -> Option<Barrier> {
    let is_let_go = mark.is_owners() && is_retained(view, key, mark);
    let why = "its mark was written for an earlier object, and restored or copied onto it";
    (mark.is_copy && !is_let_go).then(|| Barrier::Doubt(why.into()))
}

/// A CRD that is made again starts empty, and its objects are likely to be restored.
fn of_removed_kind(view: View, pair: &Pair) -> Option<Barrier> {
    let of = &view.configs.mode(&pair.config).active()?.subjects;
    let name = of.shown_name(&pair.subject);
    let why = || Barrier::Doubt(format!("{} {name} went with its CRD", of.kind));
    view.subjects
        .went_with_its_kind(of, &pair.subject)
        .then(why)
}
