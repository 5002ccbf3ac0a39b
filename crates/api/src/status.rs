//! A config's status. Doc comments here are the text of `kubectl explain`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Status lists at most this many failures, so that its size does not grow with the cluster.
pub const MAX_LISTED_FAILURES: usize = 20;
pub const MAX_LISTED_WARNINGS: usize = 10;

/// What the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Ready, Reconciling and Stalled as kstatus defines them, and ReconcileSuccess or ReconcileError.
    pub conditions: Vec<Condition>,
    /// Counts of subjects.
    pub subjects: SubjectCounts,
    /// Counts of objects.
    pub objects: ObjectCounts,
    /// Up to 20 failures.
    pub failures: Vec<Failure>,
    /// Up to 10 things that deserve a look and do not end Ready.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// How far the latest revision has come, where the spec has waves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutStatus>,
    /// When the next grace period ends, where objects are in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_ends: Option<String>,
    /// How each entry of valuesFor stands.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<ExceptionStatus>,
}

/// One entry of valuesFor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExceptionStatus {
    /// The subject's name.
    pub name: String,
    /// When it ends, or ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// InForce, Expired, NotSelected where the config selects no such subject, or Waiting where the subject has no revision to apply it to until its wave.
    pub state: ExceptionState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ExceptionState {
    #[default]
    InForce,
    Expired,
    NotSelected,
    Waiting,
}

/// How far the latest revision has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RolloutStatus {
    /// The number of the latest revision, from 1.
    pub revision: String,
    /// The wave under way, from 1.
    pub wave: u32,
    /// The number of waves, with the last one that takes the rest.
    pub waves: u32,
    /// Subjects that have the revision.
    pub updated: u32,
    /// Subjects in all waves.
    pub total: u32,
    /// What the roll-out waits for. Absent once it is complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    /// Counts for each wave, in order.
    pub progress: Vec<WaveProgress>,
    /// When the wave's soak ends, while it lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak_ends: Option<String>,
    /// The revisions that subjects hold, the latest first.
    pub revisions: Vec<RevisionShare>,
}

/// One revision's share of the subjects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RevisionShare {
    /// Its number.
    pub revision: String,
    /// Subjects that hold it.
    pub subjects: u32,
}

/// Counts for one wave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WaveProgress {
    /// Subjects in the wave.
    pub subjects: u32,
    /// Those that have the revision in place.
    pub ready: u32,
}

impl RolloutStatus {
    /// `waitingFor`, while the operator itself has work to do.
    pub const OBJECTS: &str = "Objects";
    /// `waitingFor`, where the next wave needs an approval.
    pub const APPROVAL: &str = "Approval";
    /// `waitingFor`, where the roll-out is halted.
    pub const RECOVERY: &str = "Recovery";
}

impl Status {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        let mut conditions = self.conditions.iter();
        conditions.find(|condition| condition.r#type == name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.condition(name)
            .is_some_and(|condition| condition.status == "True")
    }
}

/// One aspect of a config's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    /// The aspect.
    pub r#type: String,
    /// True or False.
    pub status: String,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
    /// The generation of the spec that this condition describes.
    pub observed_generation: i64,
    /// When the condition's status last changed.
    pub last_transition_time: String,
}

/// Counts of subjects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SubjectCounts {
    /// Subjects that the config selects.
    pub selected: u32,
    /// Subjects with at least one failure.
    pub failed: u32,
}

/// Counts of objects. One that several subjects render counts once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ObjectCounts {
    /// Objects that the config renders.
    pub desired: u32,
    /// Rendered objects that are in place.
    pub ready: u32,
    /// Rendered objects that existed before: they get the template's fields, and are not owned.
    pub merged: u32,
    /// Objects that could not be written or removed.
    pub failed: u32,
    /// Objects that are no longer rendered and were kept.
    pub retained: u32,
    /// Deletions that wait for approval.
    pub held: u32,
    /// Objects that would be created, changed or deleted but for a suspension, a wave, a dependency or the grace period.
    pub pending: u32,
}

/// Something that went wrong for one subject or object.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(default)]
pub struct Failure {
    /// The subject's name.
    pub subject: String,
    /// The object, as Kind namespace/name. Empty where the subject failed as a whole.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub object: String,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
}
