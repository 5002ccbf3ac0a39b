//! How a subject stands under the configs that name one type of condition.

use std::time::Duration;

use nsconfig_object::{ConfigId, Health, ObjectKey, Pair, Problem, Reason};
use serde_json::Value;

use super::authority::may_write_status;
use super::readiness::{claims_of, health_of, is_made_once, is_too_early};
use super::{View, tenants_failure};
use crate::config::SubjectType;
use crate::configs::{Mode, WrittenCondition};
use crate::desired::{Claim, ClaimState, Extent, KnownSubject, Listing, condition_prefix};
use crate::sources::Clearance;
use crate::status::{Cause, ConditionKey, Reading, Verdict};

/// A config that has been missing for longer is not in a forced sync, and keeps no other from being True.
const FORCED_SYNC_TIME: Duration = Duration::from_secs(10);

/// None where the subject does not exist.
pub fn read_condition<'a>(
    view: View,
    key: &ConditionKey,
    writers: impl Iterator<Item = (&'a ConfigId, &'a WrittenCondition)>,
) -> Option<Reading> {
    let subject = &key.subject;
    let name_in = |of: &SubjectType| of.name_of(&subject.namespace, &subject.name);
    let writers = Vec::from_iter(writers);
    let mut copies = writers
        .iter()
        .filter_map(|(_, it)| view.subjects.get(&it.subjects, &name_in(&it.subjects)));
    let known = copies.find(|known| known.extent != Extent::Abridged)?;
    let mut reading = Reading::new(known.object(), condition_prefix(view.settings));
    let judge = |(id, written): &(&ConfigId, &'a WrittenCondition)| {
        let pair = Pair::new(ConfigId::clone(id), name_in(&written.subjects));
        let copy = view.subjects.get(&written.subjects, &pair.subject);
        let is_current = copy.is_some_and(|copy| is_same_state(copy, known, &reading.object));
        (verdict(view, &pair, written, is_current), pair, *written)
    };
    let judged = writers
        .iter()
        .map(judge)
        .filter(|(_, pair, _)| view.is_in_scope(pair));
    let mut judged = Vec::from_iter(judged);
    judged.sort_by_key(|(verdict, ..)| *verdict == Verdict::Unselected);
    for (verdict, pair, written) in judged {
        let is_left_over =
            *reading.verdict() == Verdict::Unselected && reading.has_own(&key.r#type);
        let clearance = match verdict {
            Verdict::Unselected if !is_left_over => continue,
            // By itself it leads to no write.
            Verdict::Unknown if writers.len() == 1 => Clearance::Pending,
            _ => may_write_status(view, &pair.config, subject),
        };
        // A config has no say in a condition that its account could not write.
        match clearance {
            Clearance::Pending => reading.add(&pair, Verdict::Unknown),
            Clearance::Refused(problem)
                if view.desired.claimed_by(&pair).is_some() && verdict > Verdict::Kept =>
            {
                reading.refused.push((pair, problem));
            }
            Clearance::Refused(_) => {}
            Clearance::Granted => {
                reading.add(&pair, verdict);
                let saved = view
                    .configs
                    .slot(&pair.config)
                    .and_then(|slot| slot.saved());
                if saved.is_some_and(|record| record.conditions.contains(written)) {
                    reading
                        .writer
                        .get_or_insert((pair, written.subjects.clone()));
                }
            }
        }
    }
    Some(reading)
}

/// Each list of subjects has a watch of its own, and one may be behind another.
fn is_same_state(copy: &KnownSubject, known: &KnownSubject, object: &Value) -> bool {
    let (one, other) = (&copy.subject, &known.subject);
    std::ptr::eq(copy, known)
        || (copy.extent == Extent::Abridged
            && (&one.uid, &one.labels) == (&other.uid, &other.labels))
        || ((&one.uid, &one.labels, &one.annotations)
            == (&other.uid, &other.labels, &other.annotations)
            && one.object()["metadata"]["generation"] == object["metadata"]["generation"])
}

fn is_named(view: View, id: &ConfigId, written: &WrittenCondition) -> bool {
    let config = view.configs.mode(id).active();
    config
        .and_then(|config| WrittenCondition::of(config))
        .as_ref()
        == Some(written)
}

/// Whether the config wants the condition no more, and no list of its subjects is still to come.
pub fn is_spent(view: View, id: &ConfigId, written: &WrittenCondition) -> bool {
    let is_dropped = match view.configs.mode(id) {
        Mode::Active(_) => !is_named(view, id, written),
        mode => matches!(mode, Mode::Gone(_) | Mode::Orphaned),
    };
    is_dropped
        && match view.subjects.listing_of(&written.subjects) {
            Listing::Pending => false,
            Listing::Failed(problem) => problem.reason != Reason::Unavailable,
            Listing::Complete => true,
        }
}

/// `is_current` tells that the config's list shows the subject as it is.
fn verdict(view: View, pair: &Pair, written: &WrittenCondition, is_current: bool) -> Verdict {
    let id = &pair.config;
    let has_no_claim = view.desired.claimed_by(pair).is_none();
    match view.configs.mode(id) {
        Mode::Active(_) if !is_named(view, id, written) => Verdict::Unselected,
        Mode::Missing(_) if has_no_claim && view.desired.selected_count(id) > 0 => {
            Verdict::Unselected
        }
        Mode::Broken(_) if has_no_claim && is_ruled_out(view, pair, written) => Verdict::Unselected,
        Mode::Active(_) if is_current => of_pair(view, pair),
        Mode::Missing(_) => match view.configs.missing_since(id) {
            Some(since) if view.now.since(since) < FORCED_SYNC_TIME => Verdict::Unknown,
            _ => Verdict::Kept,
        },
        Mode::Broken(_) if is_ruled_out(view, pair, written) => Verdict::Kept,
        Mode::Active(_) | Mode::Broken(_) => Verdict::Unknown,
        Mode::Gone(_) | Mode::Orphaned | Mode::Foreign => Verdict::Unselected,
    }
}

/// Whether an invalid config's plain selectors show that it does not select the subject.
fn is_ruled_out(view: View, pair: &Pair, written: &WrittenCondition) -> bool {
    let stored = view.configs.stored(&pair.config);
    let selection = stored.and_then(|it| it.selection.as_ref());
    let known = view.subjects.get(&written.subjects, &pair.subject);
    selection.zip(known).is_some_and(|(config, known)| {
        config
            .matcher
            .rules_out(&known.subject, view.settings.allow_system_namespaces)
    })
}

fn of_pair(view: View, pair: &Pair) -> Verdict {
    let id = &pair.config;
    let trouble = view.desired.trouble(id, &pair.subject);
    if view.renderable(id).is_none()
        || view
            .desired
            .queue()
            .is_behind_for(id, &pair.subject, view.now)
        || trouble.is_some_and(|trouble| trouble.is_waiting)
    {
        return Verdict::Unknown;
    }
    let mut failures = trouble
        .into_iter()
        .flat_map(|it| it.failures(|template| is_too_early(view, pair, template)));
    if let Some((key, problem)) = failures.next() {
        return failed(view, pair, key, problem);
    }
    if view.desired.claimed_by(pair).is_none() {
        return Verdict::Unselected;
    }
    if view
        .subject(pair)
        .is_some_and(|subject| subject.terminating)
    {
        return Verdict::Unwell(Cause::terminating(id));
    }
    if trouble.is_some_and(|trouble| trouble.is_incomplete()) {
        // It may be failing, and only seem to wait while what it comes after is written again.
        return Verdict::Late(Cause::new(
            id,
            "Progressing",
            "a template waits for what it comes after",
        ));
    }
    // What only a later revision adds is not missing from the one that the subject holds.
    let is_held = |(_, claim): &(&ObjectKey, &Claim)| claim.terms.standing != ClaimState::Foreseen;
    let holds_any = claims_of(view, pair).any(|it| is_held(&it));
    let claims = Vec::from_iter(claims_of(view, pair).filter(|it| is_held(it) || !holds_any));
    // A failure outlasts its retries, so it goes before all that those stir up.
    let failure = |(key, _): &(&ObjectKey, &Claim)| {
        let mut problems = view.schedule.problems(key).iter();
        let (_, problem) = problems.find(|(failed, _)| failed == pair)?;
        Some(failed(view, pair, Some(key), problem))
    };
    let failures = Vec::from_iter(claims.iter().filter_map(failure));
    if !failures.is_empty() {
        return Verdict::worst(&failures);
    }
    // What waits for another object tells less than that one does.
    let (waiting, others): (Vec<_>, Vec<_>) = claims
        .into_iter()
        .partition(|(key, _)| view.schedule.is_held_back(key, pair));
    let verdicts = others
        .into_iter()
        .chain(waiting)
        .map(|(key, claim)| of_object(view, key, claim));
    Verdict::worst(&Vec::from_iter(verdicts.chain([Verdict::Well])))
}

fn failed(view: View, pair: &Pair, key: Option<&ObjectKey>, problem: &Problem) -> Verdict {
    let namespace = pair.namespace().map(Into::into);
    let failure = tenants_failure(view, pair, namespace.as_ref(), key, problem);
    let cause = Cause::new(
        &pair.config,
        &problem.reason.to_string(),
        &failure.to_string(),
    );
    // A request that may pass when it is sent again is not worth two more writes.
    match problem.reason.may_pass() {
        true => Verdict::Late(cause),
        false => Verdict::Unwell(cause),
    }
}

fn of_object(view: View, key: &ObjectKey, claim: &Claim) -> Verdict {
    let (pair, schedule) = (&claim.pair, view.schedule);
    let cause = |reason, state: &str| {
        let what = match key
            .home()
            .is_some_and(|home| Some(home.as_str()) == pair.namespace())
        {
            true => format!("{} {}", key.kind.name(), key.name),
            false => format!("a {}", key.kind.name()),
        };
        Cause::new(&pair.config, reason, &format!("{what} {state}"))
    };
    let is_listed = view.listing(&pair.config).0;
    if schedule.is_pending(key) {
        let is_missing =
            is_listed && view.observed.get(key).is_none() && !is_made_once(view, key, claim);
        return match schedule.flight(key) {
            Some(_) => Verdict::Late(cause("Progressing", "is being written")),
            None if is_missing => Verdict::Queued(cause("Progressing", "is being written")),
            None => Verdict::Unknown,
        };
    }
    if schedule.is_held_back(key, pair) || view.healths.is_outdated(key) {
        return Verdict::Unwell(match claim.terms.standing {
            _ if view.suspension(pair).is_some() => {
                cause("Suspended", "waits for a suspension to end")
            }
            ClaimState::Foreseen => cause("RollingOut", "waits for its wave"),
            _ if view.healths.is_outdated(key) => cause("Progressing", "waits to be made again"),
            _ => cause("Progressing", "waits for what it comes after"),
        });
    }
    let config = view.revision_of(pair).filter(|config| config.spec.wait);
    match config.and_then(|config| health_of(view, config, key, claim)) {
        None | Some(Health::Current) => Verdict::Well,
        Some(Health::Unobserved) => Verdict::Unknown,
        Some(Health::InProgress(_)) => Verdict::Unwell(cause("NotReady", "is not healthy yet")),
        Some(Health::Failed(_)) => Verdict::Unwell(cause("NotReady", "has failed")),
    }
}
