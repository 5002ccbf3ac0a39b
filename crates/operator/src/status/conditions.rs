//! A config's status, by the conventions of kstatus.

use nsconfig_api::{Condition, Status};
use nsconfig_plan::{Problem, Tally};

pub struct Situation {
    pub generation: i64,
    pub tally: Tally,
    /// What is wrong with the config as a whole.
    pub obstacle: Option<Problem>,
    pub is_suspended: bool,
    pub is_busy: bool,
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
                format!("{}:{object} {}{others}", failure.subject, failure.message),
            )
        });
        let trouble = self
            .obstacle
            .map(|problem| (problem.reason.to_string(), problem.message))
            .or(first_failure);
        let (holding, (reason, message)) = match trouble {
            Some(trouble) => ("Stalled", trouble),
            None if self.is_suspended => (
                "",
                (
                    "Suspended".into(),
                    "nothing is written or deleted while spec.suspend is true".into(),
                ),
            ),
            None if self.is_busy => (
                "Reconciling",
                (
                    "Progressing".into(),
                    "objects are being written or removed".into(),
                ),
            ),
            None => (
                "Ready",
                ("Reconciled".into(), "every object is in place".into()),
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
                name == holding,
                &reason,
                if name == holding || name == "Ready" {
                    &message
                } else {
                    ""
                },
            )
        });
        // Health checks written for the incumbent go by which of its conditions is present. The spelling is its own.
        let incumbents = match holding {
            "Ready" => Some(make(
                "ReconcileSuccess",
                true,
                "LastReconcileCycleSucceded",
                "",
            )),
            "Stalled" => Some(make(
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
            ..Status::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use nsconfig_plan::Reason;

    use super::*;

    fn situation(obstacle: Option<Problem>, is_busy: bool) -> Situation {
        Situation {
            generation: 2,
            tally: Tally::default(),
            obstacle,
            is_suspended: false,
            is_busy,
            is_releasing: false,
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
