//! A config's status, by the conventions of kstatus.

use nsconfig_api::{Condition, ExceptionStatus, RolloutStatus, Status};
use nsconfig_object::{Problem, Time};

use crate::router::Tally;

#[derive(Default)]
pub struct Situation {
    pub generation: i64,
    pub tally: Tally,
    /// What is wrong with the config as a whole.
    pub obstacle: Option<Problem>,
    pub is_suspended: bool,
    pub is_busy: bool,
    /// The server refuses every write as one too many.
    pub is_throttled: bool,
    /// The reason and message, where it waits for a wave or for health.
    pub awaited: Option<(&'static str, String)>,
    pub rollout: Option<RolloutStatus>,
    pub grace_ends: Option<Time>,
    pub warnings: Vec<String>,
    pub exceptions: Vec<ExceptionStatus>,
    /// Objects are due to go.
    pub is_releasing: bool,
}

impl Situation {
    /// Conditions that have not changed keep their times from `old`.
    pub fn status(self, old: &Status, now: &str) -> Status {
        let Tally {
            subjects,
            objects,
            failures,
            ..
        } = self.tally;
        let first_failure = failures.first().map(|failure| {
            let others = if subjects.failed > 1 {
                format!(" (and {} more subjects)", subjects.failed - 1)
            } else {
                String::new()
            };
            let object = if failure.object.is_empty() {
                String::new()
            } else {
                format!(" {}:", failure.object)
            };
            (
                failure.reason.clone(),
                format!("{}:{object} {}{others}", failure.subject, failure.message)
                    .trim_start_matches([':', ' '])
                    .to_owned(),
            )
        });
        let trouble = self
            .obstacle
            .map(|problem| (problem.reason.to_string(), problem.message))
            .or(first_failure);
        let said = |reason: &str, message: &str| (reason.to_owned(), message.to_owned());
        let (holding, (reason, message)) = match (trouble, self.awaited) {
            (Some(trouble), _) => (Some("Stalled"), trouble),
            _ if self.is_suspended => (
                None,
                said(
                    "Suspended",
                    "nothing is written or deleted while spec.suspend is true",
                ),
            ),
            (_, Some((reason, message))) => (Some("Reconciling"), said(reason, &message)),
            _ if self.is_busy && self.is_throttled => (
                Some("Reconciling"),
                said(
                    "Progressing",
                    "objects wait, as the API server answers 429 Too Many Requests",
                ),
            ),
            _ if self.is_busy => (
                Some("Reconciling"),
                said("Progressing", "objects are being written or removed"),
            ),
            _ if objects.pending > 0 => (
                Some("Ready"),
                said(
                    "Reconciled",
                    "every object is in place, but for those that are pending",
                ),
            ),
            _ => (
                Some("Ready"),
                said("Reconciled", "every object is in place"),
            ),
        };
        let make = |name: &str, holds: bool, reason: &str, message: &str| {
            let status = if holds { "True" } else { "False" };
            let unchanged = old
                .condition(name)
                .filter(|old| old.status == status && !old.last_transition_time.is_empty());
            Condition {
                r#type: name.into(),
                status: status.into(),
                reason: reason.into(),
                message: message.into(),
                observed_generation: self.generation,
                last_transition_time: unchanged
                    .map_or(now, |old| &old.last_transition_time)
                    .into(),
            }
        };
        let kstatus = ["Ready", "Reconciling", "Stalled"].map(|name| {
            make(
                name,
                Some(name) == holding,
                &reason,
                if Some(name) == holding || name == "Ready" {
                    &message
                } else {
                    ""
                },
            )
        });
        // Health checks written for the incumbent go by which of its conditions is present. The spelling is its own.
        let incumbents = match holding {
            Some("Ready") => Some(make(
                "ReconcileSuccess",
                true,
                "LastReconcileCycleSucceded",
                "",
            )),
            Some("Stalled") => Some(make(
                "ReconcileError",
                true,
                "LastReconcileCycleFailed",
                &message,
            )),
            _ => None,
        };
        Status {
            observed_generation: self.generation,
            conditions: kstatus.into_iter().chain(incumbents).collect(),
            subjects,
            objects,
            failures,
            warnings: self.warnings,
            exceptions: self.exceptions,
            rollout: self.rollout,
            grace_ends: self.grace_ends.map(|time| time.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use nsconfig_object::Reason;

    use super::*;

    fn situation(obstacle: Option<Problem>, is_busy: bool) -> Situation {
        Situation {
            generation: 2,
            obstacle,
            is_busy,
            ..Situation::default()
        }
    }

    #[test]
    fn an_unchanged_situation_gives_the_same_status_later() {
        let first = situation(None, false).status(&Status::default(), "then");
        assert_eq!(situation(None, false).status(&first, "now"), first);
    }

    #[test]
    fn a_failure_outranks_progress() {
        let status = situation(Some(Problem::new(Reason::Forbidden, "no")), true)
            .status(&Status::default(), "now");
        let holding: Vec<_> = status
            .conditions
            .iter()
            .filter(|condition| condition.status == "True")
            .map(|condition| &condition.r#type)
            .collect();
        assert_eq!(holding, ["Stalled", "ReconcileError"]);
    }
}
