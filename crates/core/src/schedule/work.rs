//! What the schedule keeps for one object.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use nsconfig_object::{ConfigId, Pair, Problem};
use smallvec::SmallVec;

use super::places::Lane;
use super::waiting::{Cause, Waiting};
use crate::queue::Priority;

/// A config that renders an object, or has a mark on it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Stakeholder {
    pub config: ConfigId,
    pub renders_it: bool,
}

pub type Stakeholders = SmallVec<[Stakeholder; 1]>;

/// How a turn ended.
#[derive(Default)]
pub struct TurnResult {
    pub problems: Vec<(Pair, Problem)>,
    /// Pairs that would write, but for a suspension or a dependency.
    pub held_back: Vec<Pair>,
    /// The earlier problems stand, and the object's next turn will tell.
    pub is_unfinished: bool,
    /// Without this, an object with problems is tried again after a pause.
    pub waits_for: Option<Waiting>,
    /// Nothing but a change in the model can end the problems.
    pub is_final: bool,
    /// The server's own request to wait.
    pub retry_after: Duration,
    pub was_throttled: bool,
}

/// Of one config's objects.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WorkCounts {
    /// Under way. Trying a failure again does not count.
    pub busy: u32,
    pub failed: u32,
    pub held_back: u32,
    /// Rendered, and any of the above.
    pub unready: u32,
}

#[derive(Clone)]
pub enum WorkStage {
    Queued,
    InFlight {
        priority: Priority,
        superseded: Arc<AtomicBool>,
        /// It was enqueued meanwhile.
        again: Option<Priority>,
    },
    Waiting(Box<Waiting>),
    /// Until something changes in the model.
    Idle,
}

#[derive(Clone)]
pub struct Work {
    pub stakeholders: Stakeholders,
    pub stage: WorkStage,
    pub is_finished: bool,
    /// Most objects are only queued, and need none of this.
    pub history: Option<Box<History>>,
}

#[derive(Clone, Default)]
pub struct History {
    pub problems: Vec<(Pair, Problem)>,
    pub held_back: Vec<Pair>,
    pub cause: Option<Cause>,
    pub failures: u32,
}

impl Default for Work {
    fn default() -> Self {
        Self {
            stakeholders: Stakeholders::new(),
            stage: WorkStage::Idle,
            is_finished: true,
            history: None,
        }
    }
}

impl Work {
    /// Whether there is nothing to tell of it but its stakeholders, and that it is queued.
    pub fn is_untouched(&self) -> bool {
        matches!(self.stage, WorkStage::Queued) && !self.is_finished && self.history.is_none()
    }

    pub fn is_done(&self) -> bool {
        matches!(self.stage, WorkStage::Idle)
            && self.problems().is_empty()
            && self.held_back().is_empty()
    }

    pub fn lane(&self) -> Lane {
        self.stakeholders.first().map(|first| first.config.clone())
    }

    pub fn problems(&self) -> &[(Pair, Problem)] {
        self.history
            .as_ref()
            .map_or(&[], |history| &history.problems)
    }

    pub fn held_back(&self) -> &[Pair] {
        self.history
            .as_ref()
            .map_or(&[], |history| &history.held_back)
    }

    pub fn shares(&self) -> SmallVec<[(ConfigId, WorkCounts); 1]> {
        let share = |Stakeholder { config, renders_it }: &Stakeholder| {
            let has_failed = self
                .problems()
                .iter()
                .any(|(pair, _)| pair.config == *config);
            let is_held_back = self.held_back().iter().any(|pair| pair.config == *config);
            let counts = WorkCounts {
                busy: (!self.is_finished && !has_failed).into(),
                failed: has_failed.into(),
                held_back: is_held_back.into(),
                unready: (*renders_it && (!self.is_finished || has_failed || is_held_back)).into(),
            };
            (config.clone(), counts)
        };
        self.stakeholders.iter().map(share).collect()
    }
}

impl WorkCounts {
    pub fn combine(&mut self, other: Self, operation: fn(u32, u32) -> u32) {
        self.busy = operation(self.busy, other.busy);
        self.failed = operation(self.failed, other.failed);
        self.held_back = operation(self.held_back, other.held_back);
        self.unready = operation(self.unready, other.unready);
    }
}

impl Work {
    pub fn conclude(
        &mut self,
        stakeholders: Stakeholders,
        verdict: TurnResult,
        cause: Option<Cause>,
        failures: u32,
    ) {
        let mut history = self.history.take().unwrap_or_default();
        history.failures = if cause.is_some() { failures } else { 0 };
        history.cause = cause;
        if !verdict.is_unfinished {
            history.problems = verdict.problems;
            history.held_back = verdict.held_back;
        }
        let is_blank =
            history.cause.is_none() && history.problems.is_empty() && history.held_back.is_empty();
        self.history = (!is_blank).then_some(history);
        self.stakeholders = stakeholders;
        self.is_finished = !verdict.is_unfinished;
        self.stage = match verdict.waits_for {
            Some(waiting) => WorkStage::Waiting(Box::new(waiting)),
            None if verdict.is_unfinished => WorkStage::Queued,
            None => WorkStage::Idle,
        };
    }
}
