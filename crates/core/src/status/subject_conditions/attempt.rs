//! The last write of a condition, and what its outcome means for the next.

use std::time::Duration;

use nsconfig_object::{Digest, Pair, Problem, Reason, Time, backoff};
use nsconfig_protocol::ApiError;
use serde_json::Value;

use super::ConditionKey;
use super::condition::{find, holds};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The same condition written this often, each time within `MEMORY` of the last, is someone else's too.
const WRITES_OF_A_LOOP: u32 = 6;
const MEMORY: Duration = Duration::from_secs(60);
/// A patch that fails its test this often on one state of the subject is no race.
const MOST_RACES: u32 = 8;

enum Outcome {
    UnderWay,
    Written,
    /// The subject was not as it was read.
    Raced(Problem),
    Failed(Problem),
}

pub(super) struct Attempt {
    pair: Pair,
    /// Null for a removal.
    wanted: Value,
    basis: Digest,
    /// How often in a row the same has been sent.
    count: u32,
    next: Time,
    outcome: Outcome,
}

impl Attempt {
    /// None while the last one's pause lasts.
    pub fn after(
        last: Option<&Self>,
        pair: &Pair,
        wanted: &Value,
        basis: Digest,
        now: Time,
    ) -> Option<Self> {
        let has_new_basis =
            |last: &Self| matches!(last.outcome, Outcome::Raced(_)) && last.basis != basis;
        let last = last.filter(|last| last.wanted == *wanted && !has_new_basis(last));
        last.is_none_or(|last| last.next <= now).then(|| Self {
            pair: pair.clone(),
            wanted: wanted.clone(),
            basis,
            count: last.map_or(1, |last| last.count + 1),
            next: now,
            outcome: Outcome::UnderWay,
        })
    }

    /// `reply` has the subject's conditions.
    pub fn end(&mut self, key: &ConditionKey, reply: Result<Value, ApiError>, now: Time) {
        let (kind, r#type) = (key.subject.kind.name(), &key.r#type);
        let unfit = |why: &str| {
            let message =
                format!("spec.subjectCondition: a {kind} cannot hold conditions, as {why}");
            Outcome::Failed(Problem::new(Reason::Rejected, message))
        };
        let refused = |error: &ApiError| {
            let Problem { reason, message } = error.problem();
            Problem::new(
                reason,
                format!("cannot write the condition {type}: {message}"),
            )
        };
        let is_kept = |all: &Value| find(all, r#type).is_some_and(|it| holds(it, &self.wanted));
        let asked_pause = reply
            .as_ref()
            .err()
            .map_or(Duration::ZERO, ApiError::retry_after);
        self.next = now + backoff(self.count, LONGEST_PAUSE).max(asked_pause);
        self.outcome = match reply {
            Ok(conditions) if self.wanted.is_null() || is_kept(&conditions) => Outcome::Written,
            Ok(_) => unfit(
                "its schema does not keep their type, status and message in status.conditions",
            ),
            Err(error) if error.is_absence() || error.is_unserved() => {
                unfit("it has no status subresource")
            }
            Err(error)
                if error
                    .invalid_fields()
                    .is_some_and(|it| it.iter().all(|field| field.is_empty())) =>
            {
                Outcome::Raced(refused(&error))
            }
            Err(error) => Outcome::Failed(refused(&error)),
        };
    }

    pub fn is_under_way(&self) -> bool {
        matches!(self.outcome, Outcome::UnderWay)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(_))
    }

    /// Whether it no longer matters, now that the condition is as it should be.
    pub fn is_over(&self, now: Time) -> bool {
        !matches!(self.outcome, Outcome::Written) || now.since(self.next) >= MEMORY
    }

    /// One failure may only mean that the subject has just gone, unless all others fail too.
    pub fn problem(&self, r#type: &str, do_all_fail: bool) -> Option<(Pair, Problem)> {
        let problem = match &self.outcome {
            Outcome::Failed(problem) if self.count > 1 || do_all_fail => problem.clone(),
            Outcome::Raced(problem) if self.count >= MOST_RACES => problem.clone(),
            Outcome::Written if self.count >= WRITES_OF_A_LOOP => Problem::new(
                Reason::WriteLoop,
                format!(
                    "someone keeps changing or removing the condition {type}; let only one controller write that type"
                ),
            ),
            _ => return None,
        };
        Some((self.pair.clone(), problem))
    }
}
