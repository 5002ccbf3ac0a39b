//! How one object stands, and what its next change waits for.

use nsconfig_api::Status;
use nsconfig_object::{ConfigId, ObjectKey, Pair, Reason, Role};
use serde::{Deserialize, Serialize};

use crate::changes::{Change, Deed, Member, PairFailure};
use crate::snapshot::Snapshot;
use crate::waves::waves_of;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum State {
    Owned,
    Merged,
    /// It is there, and the config only asks that it is.
    Present,
    /// It was made once, and has gone since.
    Done,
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
}

/// A config's part in an object, before anything is planned.
pub(super) struct Part {
    pub key: ObjectKey,
    pub pair: Pair,
    pub role: Option<Role>,
    pub is_rendered: bool,
    pub is_made_once: bool,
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
    let say = |state: State, detail: &str| (state, detail.to_owned());
    let status = stored
        .and_then(|config| Status::deserialize(&config["status"]).ok())
        .unwrap_or_default();
    let mut listed = status.failures.iter();
    let unhealthy = listed.find(|failure| {
        failure.reason == Reason::NotReady.to_string() && failure.object == key.to_string()
    });
    let (state, mut detail) = match (failure, change.map(|change| change.deed), part.role) {
        (Some(PairFailure { problem, .. }), ..) => {
            let state = if part.is_rendered {
                State::Failed
            } else {
                State::Kept
            };
            (state, format!("{}: {problem}", problem.reason))
        }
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
        _ if let Some(failure) = unhealthy => (
            State::Failed,
            format!("{}: {}", failure.reason, failure.message),
        ),
        (.., Some(Role::Retained)) => say(State::Retained, "no longer rendered, and let go"),
        _ if snapshot.foreign.contains(id) => {
            say(State::Kept, "its config is outside --config-selector")
        }
        _ if stored.is_none() && is_awaiting_clean_up(snapshot, id) => say(
            State::Orphaned,
            "its config is missing; if a user deleted that, the object is released after the grace period",
        ),
        _ if stored.is_none() => say(State::Orphaned, "its config is missing"),
        _ if !part.is_rendered => say(State::Kept, "whether it is still wanted is not known"),
        (.., Some(Role::Owner)) => say(State::Owned, "up to date"),
        (.., Some(Role::Merged)) => say(State::Merged, "up to date"),
        (.., None) if part.is_made_once => {
            say(State::Done, "it was made once, and is not made again")
        }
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
    }
}

/// What a change waits for, as the end of a sentence.
fn delay(snapshot: &Snapshot, change: &Change, status: &Status) -> Option<String> {
    let Change { pair, key, .. } = change;
    let view = snapshot.router.view();
    let config = snapshot.runnable(&pair.config).ok()?;
    if change.is_suspended {
        return Some(", once the config is resumed".into());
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
    if let Some(rollout) = status
        .rollout
        .as_ref()
        .filter(|rollout| rollout.waiting_for.is_some())
    {
        let mut subjects = snapshot.selected(&pair.config);
        subjects.insert(pair.subject.clone());
        let wave = waves_of(view, config, &subjects).remove(&pair.subject)?;
        return Some(format!(
            ", in wave {wave}; the roll-out is at wave {} of {}",
            rollout.wave, rollout.waves
        ));
    }
    let template = view.desired.claims().get(key, pair)?.terms.template?;
    let after = &config.spec.templates[usize::from(template)].after;
    (!after.is_empty()).then(|| format!(", once {} is healthy", after.join(" and ")))
}

fn is_awaiting_clean_up(snapshot: &Snapshot, id: &ConfigId) -> bool {
    let own = snapshot.router.view().own_namespace_uid();
    snapshot.records.get(id).is_some_and(|record| {
        !record.keeps_objects && own.is_some_and(|own| own == record.origin.namespace)
    })
}
