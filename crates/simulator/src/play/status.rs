//! What a config's status says.

use serde_json::Value;

use crate::history::selection::items;

const MOST_FAILURES_LISTED: usize = 20;

#[derive(Clone, Copy)]
pub struct Status<'a>(&'a Value);

impl<'a> Status<'a> {
    pub fn of(config: &'a Value) -> Self {
        Self(config)
    }

    pub fn json(self) -> &'a Value {
        &self.0["status"]
    }

    /// Whether it describes the present spec.
    pub fn is_current(self) -> bool {
        !self.0.is_null() && self.json()["observedGeneration"] == self.0["metadata"]["generation"]
    }

    fn condition(self, name: &str) -> Option<&'a Value> {
        let mut conditions = items(&self.json()["conditions"]);
        conditions.find(|it| self.is_current() && it["type"] == name && it["status"] == "True")
    }

    pub fn is_ready(self) -> bool {
        self.condition("Ready").is_some()
    }

    /// The reason and the message.
    pub fn stall(self) -> Option<(&'a str, &'a str)> {
        let stalled = self.condition("Stalled")?;
        Some((stalled["reason"].as_str()?, stalled["message"].as_str()?))
    }

    pub fn is_stalled_as(self, reason: &str) -> bool {
        self.stall().is_some_and(|(it, _)| it == reason)
    }

    pub fn is_halted(self) -> bool {
        self.is_stalled_as("RolloutHalted")
    }

    pub fn waiting_for(self) -> Option<&'a str> {
        self.json()["rollout"]["waitingFor"].as_str()
    }

    /// Whether every subject is to have the present spec by now.
    pub fn is_rolled_out(self) -> bool {
        let has_waves = !self.0["spec"]["rollout"].is_null();
        let is_finished = self.json()["rollout"].is_object() && self.waiting_for().is_none();
        self.is_current() && !self.is_stalled_as("InvalidSpec") && (is_finished || !has_waves)
    }

    pub fn holds_deletions(self) -> bool {
        self.json()["objects"]["held"].as_u64() > Some(0)
    }

    pub fn waits_for_a_person(self) -> bool {
        self.holds_deletions() || self.waiting_for() == Some("Approval")
    }

    pub fn failures(self) -> impl Iterator<Item = &'a Value> {
        items(&self.json()["failures"])
    }

    /// Whether it admits, or may be admitting, that something is wrong for this subject.
    pub fn fails_for(self, subject: &str) -> bool {
        let names_it = |it: &Value| {
            let named = it["subject"].as_str().unwrap_or_default();
            subject.is_empty() || named.rsplit('/').next() == Some(subject)
        };
        let count = self.failures().count();
        self.failures().any(names_it)
            || count >= MOST_FAILURES_LISTED
            || (count == 0 && self.stall().is_some() && !self.is_halted())
    }

    pub fn has_warnings(self) -> bool {
        !self.json()["warnings"].is_null()
    }
}
