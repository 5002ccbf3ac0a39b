//! How one object stands, and what its next change waits for.

use nsconfig_api::{RolloutStatus, Status};
use nsconfig_core::facts::render;
use nsconfig_object::{ConfigId, ObjectKey, Pair, Reason, Role};
use serde::{Deserialize, Serialize};

use crate::changes::{Change, Deed, Member, PairFailure};
use crate::snapshot::Snapshot;
use crate::stages::Wave;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum State {
    Owned,
    Merged,
    /// It is there, and the config only asks that it is.
    Present,
    /// It was made once, and has gone since.
    Done,
    /// The caller may not read its kind.
    Unknown,
    Missing,
    Differs,
    Failed,
    /// It is no longer rendered, and is about to be released.
    Leaving,
    /// Nothing is written or deleted for it now.
    Kept,
    Retained,
    Orphaned,
}

#[derive(Debug, Serialize)]
pub struct ObjectState {
    #[serde(flatten)]
    pub object: Member,
    pub config: ConfigId,
    pub state: State,
    pub detail: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
}

/// Fields in which a config with a higher priority has its way.
#[derive(Clone, Debug, Serialize)]
pub struct Override {
    pub config: ConfigId,
    pub paths: Vec<String>,
}

/// A config's part in an object, before anything is planned.
pub(super) struct Part {
    pub key: ObjectKey,
    pub pair: Pair,
    pub role: Option<Role>,
    pub is_rendered: bool,
    pub is_made_once: bool,
    pub overrides: Vec<Override>,
}

/// Only a config that has written the object wins a field there.
pub(super) fn overrides(snapshot: &Snapshot, key: &ObjectKey, pair: &Pair) -> Vec<Override> {
    let view = snapshot.router.view();
    let render = |pair: &Pair| {
        let config = view.renderable(&pair.config)?;
        let evaluation = render(view, config, pair, &snapshot.overlay);
        let mut objects = evaluation.objects.into_iter().map(|(desired, _)| desired);
        objects.find(|desired| desired.key == *key)
    };
    let priority = |pair: &Pair| {
        view.renderable(&pair.config)
            .map(|config| config.spec.priority)
    };
    let writers = view
        .observed
        .marks(key)
        .filter(|mark| mark.is_enforced())
        .map(|mark| &mark.pair);
    let higher = writers.filter(|other| priority(other) > priority(pair));
    let overridden = higher.filter_map(|other| {
        let paths = render(pair)?.overridden_by(&render(other)?);
        (!paths.is_empty()).then(|| Override {
            config: other.config.clone(),
            paths,
        })
    });
    overridden.collect()
}

/// Why an object that is not rendered now is not let go.
fn doubt(snapshot: &Snapshot, part: &Part) -> String {
    let (view, id) = (snapshot.router.view(), &part.pair.config);
    let trouble = view.desired.trouble(id, &part.pair.subject);
    let own_failure = trouble.and_then(|trouble| trouble.problems.first());
    let why = match (snapshot.runnable(id), own_failure) {
        (Err(why), _) => format!("its config is stalled: {why}"),
        _ if !view.is_in_scope(&part.pair) => "its subject is outside the operator's scope".into(),
        (_, Some((_, problem))) => format!("its render fails: {problem}"),
        _ if view.renderable(id).is_none() => "its config's subjects cannot be listed".into(),
        _ if view.subject(&part.pair).is_some_and(|it| it.terminating) => {
            "its subject is being deleted".into()
        }
        _ => "a config that is missing, failing or waiting for a wave may render it".into(),
    };
    format!("it may still be wanted, as {why}")
}

pub(super) fn state_of(
    snapshot: &Snapshot,
    part: &Part,
    changes: &[Change],
    failures: &[PairFailure],
) -> ObjectState {
    let Part { key, pair, .. } = part;
    let id = &pair.config;
    let failure = (failures.iter()).find(|f| f.key.as_ref() == Some(key) && f.pair == *pair);
    let change = changes
        .iter()
        .find(|c| c.key == *key && c.pair.config == *id);
    let stored = snapshot.configs.get(id);
    let is_terminating = snapshot
        .router
        .view()
        .subject(pair)
        .is_some_and(|it| it.terminating);
    let say = |state: State, detail: &str| (state, detail.to_owned());
    let status = stored
        .and_then(|config| Status::deserialize(&config["status"]).ok())
        .unwrap_or_default();
    let mut listed = status.failures.iter();
    // Only the operator knows of these.
    let reasons = [
        Reason::NotReady,
        Reason::WriteLoop,
        Reason::Forbidden,
        Reason::Unavailable,
    ];
    let reported = listed.find(|failure| {
        reasons.iter().any(|it| it.to_string() == failure.reason)
            && failure.object == key.to_string()
    });
    let (state, mut detail) = match (failure, change.map(|change| change.deed), part.role) {
        _ if reported.is_none() && snapshot.hidden.contains_key(&key.kind) => (
            State::Unknown,
            format!("you may not read {} objects", key.kind),
        ),
        (Some(PairFailure { problem, .. }), ..) if !snapshot.hidden.contains_key(&key.kind) => {
            let state = if part.is_rendered {
                State::Failed
            } else {
                State::Kept
            };
            (state, format!("{}: {problem}", problem.reason))
        }
        _ if let Some(failure) = reported => (
            State::Failed,
            format!("{}: {}", failure.reason, failure.message),
        ),
        (_, Some(Deed::Create), _) => say(State::Missing, "to be created"),
        (_, Some(Deed::Delete), _) => say(State::Leaving, "to be deleted"),
        (_, Some(Deed::Retain), _) => say(State::Leaving, "to be retained"),
        (_, Some(Deed::Withdraw), _) => {
            say(State::Leaving, "the config's fields are to be withdrawn")
        }
        (_, Some(Deed::Change | Deed::Recreate), _) => {
            let fields = change.into_iter().flat_map(|change| &change.fields);
            match Vec::from_iter(fields.map(|field| field.path.as_str())).join(", ") {
                paths if paths.is_empty() => say(State::Differs, "to be marked"),
                paths => (State::Differs, format!("in {paths}")),
            }
        }
        (.., Some(Role::Retained)) => say(State::Retained, "no longer rendered, and let go"),
        _ if snapshot.foreign.contains(id) => {
            say(State::Kept, "its config is outside --config-selector")
        }
        _ if stored.is_none() && is_awaiting_clean_up(snapshot, id) => say(
            State::Orphaned,
            "its config is missing; if a user deleted that, the object is released after the grace period",
        ),
        _ if stored.is_none() => say(State::Orphaned, "its config is missing"),
        _ if !part.is_rendered => (State::Kept, doubt(snapshot, part)),
        (.., Some(Role::Owner)) => say(State::Owned, "up to date"),
        (.., Some(Role::Merged)) => say(State::Merged, "up to date"),
        (.., None) if part.is_made_once => {
            say(State::Done, "it was made once, and is not made again")
        }
        (.., None) if !key.kind.is_namespace() && is_terminating => say(
            State::Missing,
            "it is not made, as its subject is being deleted",
        ),
        (.., None) => say(State::Present, "not made by nsconfig"),
    };
    if let Some(change) = change.filter(|_| failure.is_none()) {
        detail.extend(delay(snapshot, change, &status));
    } else if state == State::Orphaned
        && snapshot
            .records
            .get(id)
            .is_some_and(|record| record.hold.is_some())
    {
        detail = format!(
            "its config is gone, and its deletion is held until `nsconfig approve {}`",
            id.name()
        );
    }
    ObjectState {
        object: Member::new(snapshot.router.view(), pair, Some(key)),
        config: id.clone(),
        state,
        detail,
        overrides: part.overrides.clone(),
    }
}

/// What a change waits for, as the end of a sentence.
fn delay(snapshot: &Snapshot, change: &Change, status: &Status) -> Option<String> {
    let pair = &change.pair;
    snapshot.runnable(&pair.config).ok()?;
    let wave = wave_of(change, status);
    if change.is_suspended {
        return Some(format!(
            ", once the config is resumed{}",
            wave.unwrap_or_default()
        ));
    }
    let hold = snapshot
        .records
        .get(&pair.config)
        .and_then(|record| record.hold.as_ref());
    if let Some(hold) =
        hold.filter(|_| matches!(change.deed, Deed::Delete | Deed::Recreate | Deed::Withdraw))
    {
        return Some(format!(
            "; held {}, until `nsconfig approve {}`",
            hold.cause,
            pair.config.name()
        ));
    }
    if let Some(end) = status
        .grace_ends
        .as_ref()
        .filter(|_| matches!(change.deed, Deed::Delete | Deed::Retain | Deed::Withdraw))
    {
        return Some(format!(
            ", as it is no longer rendered; the next grace period ends at {end}"
        ));
    }
    if wave.is_some() {
        return wave;
    }
    let after = &change.after;
    (!after.is_empty()).then(|| format!(", once {} is healthy", after.join(" and ")))
}

/// The same, for a roll-out that is under way.
fn wave_of(change: &Change, status: &Status) -> Option<String> {
    let Wave { config, number } = change.wave.as_ref()?;
    Some(
        match status
            .rollout
            .as_ref()
            .filter(|_| *config == change.pair.config)
        {
            Some(RolloutStatus { wave, waves, .. }) => {
                format!(", in wave {number}; the roll-out is at wave {wave} of {waves}")
            }
            None => format!(", in wave {number} of {config}"),
        },
    )
}

fn is_awaiting_clean_up(snapshot: &Snapshot, id: &ConfigId) -> bool {
    let own = snapshot.router.view().own_namespace_uid();
    snapshot.records.get(id).is_some_and(|record| {
        !record.keeps_objects && own.is_some_and(|own| own == record.origin.namespace)
    })
}
