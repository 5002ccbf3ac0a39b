//! The step loop: read, plan one step, send it, and plan again from the reply.

use nsconfig_plan::{
    Goal, Metadata, Observed, Pair, Planner, Problem, Purpose, Reason, Sight, Step, ownership,
};

use super::report::{Drift, Report, Written};
use super::server::Server;
use crate::cluster::ApiError;

/// Enough for every step of every contributor, and for a few races.
pub const STEPS_PER_PAIR: usize = 12;

pub struct Turn<'a, S> {
    server: &'a mut S,
    planner: Planner,
    /// Whether `report.object` is the object as it is now.
    is_current: bool,
    report: Report,
}

impl<'a, S: Server> Turn<'a, S> {
    pub fn new(server: &'a mut S, goal: Goal) -> Self {
        Self {
            server,
            planner: Planner::new(goal),
            is_current: false,
            report: Report::default(),
        }
    }

    pub async fn run(mut self) -> (Report, Planner) {
        let result = self.take_steps().await;
        let observed = self.planner.observed().cloned();
        self.report.outcome.sight = match result {
            Ok(()) if self.is_current => Sight::Certain(observed),
            Ok(()) => Sight::Nothing,
            Err(error) => {
                let problem = self.problem(&error);
                let pairs: Vec<Pair> = self.planner.goal().pairs().cloned().collect();
                for pair in &pairs {
                    self.planner.fail(pair, problem.clone());
                }
                self.report.interruption = Some(error);
                Sight::Stale(observed)
            }
        };
        self.report.outcome.problems = self.planner.problems();
        let asker = self.planner.awaits_approval();
        self.report.outcome.asks_deletion = asker.map(|pair| pair.config.clone());
        (self.report, self.planner)
    }

    async fn take_steps(&mut self) -> Result<(), ApiError> {
        if let Some(step) = self.planner.shortcut() {
            match self.send(&step).await {
                Ok(()) => {}
                Err(error) if error.is_transient() => return Err(error),
                Err(error) if self.is_race(&error) || error.is_immutable_field() => {}
                Err(error) => {
                    self.planner.fail(&step.pair, self.problem(&error));
                    return Ok(());
                }
            }
        }
        for _ in 0..STEPS_PER_PAIR * (1 + self.planner.goal().pairs().count()) {
            if !self.is_current {
                self.report.object = self.server.read().await?;
                self.is_current = true;
                self.planner.distrust_applies();
            }
            let Some(step) = self.planner.next(self.report.object.as_ref()) else {
                return Ok(());
            };
            let releases = matches!(
                step.purpose,
                Purpose::Delete | Purpose::Withdraw | Purpose::Retain
            );
            if releases && self.planner.goal().is_superseded() {
                self.report.outcome.is_unfinished = true;
                return Ok(());
            }
            let result = match self.send(&step).await {
                Err(error) if error.is_immutable_field() && !self.is_race(&error) => {
                    self.make_way(&step.pair, error).await
                }
                result => result,
            };
            match result {
                Ok(()) => {}
                Err(error) if error.is_transient() => return Err(error),
                Err(error) if self.is_race(&error) => self.is_current = false,
                Err(error) => self.planner.fail(&step.pair, self.problem(&error)),
            }
        }
        Err(ApiError::Contended)
    }

    /// Deletes an object whose immutable field is to change, once it is sure that its successor will be accepted.
    async fn make_way(&mut self, pair: &Pair, refusal: ApiError) -> Result<(), ApiError> {
        let mut writes = self.report.writes.iter();
        let has_tried = writes.any(|written| written.purpose == Purpose::Recreate);
        let live = self.report.object.as_ref().filter(|_| !has_tried);
        let Some((deletion, successor)) = live.and_then(|live| self.planner.recreation(pair, live))
        else {
            return Err(refusal);
        };
        match self.server.try_create(pair, &successor).await {
            Err(error) if !error.is_already_exists() => Err(error),
            Err(_) if !self.planner.goal().is_superseded() => self.send(&deletion).await,
            _ => Err(refusal),
        }
    }

    async fn send(&mut self, step: &Step) -> Result<(), ApiError> {
        let reply = self.server.write(step).await?;
        self.planner.succeeded(step);
        let before = std::mem::replace(&mut self.report.object, reply);
        self.is_current = true;
        let mut drift = None;
        if let (Purpose::Repair, Some(object)) = (step.purpose, &self.report.object) {
            let api_version = object["apiVersion"].as_str().unwrap_or_default();
            self.report.repaired = Some((api_version.to_owned(), Metadata::of(object).uid));
            drift = Some(before.map_or(Drift::Deleted, |before| {
                Drift::Changed(Metadata::of(&before).last_editor().map(str::to_owned))
            }));
        }
        self.report.writes.push(Written {
            pair: step.pair.clone(),
            purpose: step.purpose,
            drift,
        });
        Ok(())
    }

    fn is_race(&self, error: &ApiError) -> bool {
        let key = &self.planner.goal().key;
        error.is_race(&key.name) || (error.is_absence() && key.kind.is_namespace())
    }

    fn problem(&self, error: &ApiError) -> Problem {
        let goal = self.planner.goal();
        let marks = goal.remembered().into_iter().flat_map(Observed::marks);
        let problem = if ownership::may_show(&goal.key, &goal.desired_objects, marks).all() {
            error.problem()
        } else {
            error.concealed_problem()
        };
        if error.is_immutable_field() && self.planner.awaits_approval().is_some() {
            let message = format!("it waits to be deleted and made again: {problem}");
            return Problem::new(Reason::Rejected, message);
        }
        problem
    }
}
