//! What came of an object's turn.

use std::sync::Arc;
use std::time::Duration;

use nsconfig_object::{ConfigId, Goal, Observed, Pair, Problem, Purpose, TemplateId};
use nsconfig_protocol::ApiError;
use serde_json::Value;

use crate::schedule::Waiting;

#[derive(Default)]
pub struct Report {
    pub outcome: Outcome,
    pub writes: Vec<WriteReport>,
    /// A failure that may pass by itself, and that ended the job.
    pub interruption: Option<ApiError>,
    /// The `apiVersion` and UID of the object, where it was written and is there.
    pub identity: Option<(String, String)>,
    /// The keys whose generated values were lost, and replaced by new ones.
    pub generated_anew: Vec<String>,
    /// The object as last read or written, where the job was asked to keep it.
    pub object: Option<Value>,
}

pub struct WriteReport {
    pub pair: Pair,
    pub purpose: Purpose,
    pub drift: Option<Drift>,
}

pub enum Drift {
    Deleted,
    Changed {
        /// The field manager that did it, where one left a trace.
        editor: Option<String>,
        /// The fields that were put right.
        paths: Vec<String>,
    },
}

/// What a turn showed of the object.
#[derive(Debug, Default)]
pub enum Sight {
    #[default]
    Nothing,
    /// None where it does not exist.
    Certain(Option<Observed>),
    /// A request went unanswered, and this is what was known before.
    Stale(Option<Observed>),
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub sight: Sight,
    pub problems: Vec<(Pair, Problem)>,
    pub asks_deletion: Option<ConfigId>,
    /// The object as it was when it was deleted to be made again, until that is done.
    pub predecessor: Option<Arc<Value>>,
    /// For a new object: its template, and whether it turned out to be there already.
    pub first_sight: Option<(TemplateId, bool)>,
    /// The object needs another turn before anything can be told of it.
    pub is_unfinished: bool,
    /// Without this, an object with problems is tried again after a pause.
    pub waits_for: Option<Waiting>,
    /// Its problems stand at once, and are not tried again.
    pub is_final: bool,
    /// The server's own request to wait.
    pub retry_after: Duration,
    pub was_throttled: bool,
}

impl Outcome {
    pub fn waiting(waiting: Waiting) -> Self {
        Self {
            is_unfinished: true,
            waits_for: Some(waiting),
            ..Self::default()
        }
    }

    /// Every pair of the goal fails alike.
    pub fn failure(goal: &Goal, problem: &Problem) -> Self {
        let problems = goal.pairs().map(|pair| (pair.clone(), problem.clone()));
        Self {
            problems: problems.collect(),
            ..Self::default()
        }
    }
}
