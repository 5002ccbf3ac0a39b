//! An object's turns for a preview: the operator's own step loop, on a server that writes nothing.

use nsconfig_api::Generate;
use nsconfig_core::Report;
use nsconfig_object::{
    Action, Digest, GENERATED_PLACEHOLDER, Goal, Pair, Predecessor, Reason, Recreation, Step,
    content, patch_between,
};
use nsconfig_protocol::ApiError;
use serde_json::{Value, json};

use super::live::{LiveServer, Run};
use super::server::ObjectServer;
use super::turn::StepLoop;

/// Which steps the API server is asked about. The result of the others is foreseen.
#[derive(Clone, Copy, PartialEq)]
pub enum DryRuns {
    None,
    /// Those that the operator, too, tries before it writes.
    Tentative,
    All,
}

/// Holds a copy of one object, which the steps change.
pub struct Rehearsal {
    cluster: LiveServer,
    dry_runs: DryRuns,
    stored: Option<Value>,
    copy: Option<Value>,
    /// The object as the API server would store it, after the last dry run.
    tried: Option<Value>,
    steps: Vec<Step>,
    is_stale: bool,
    obstacle: Option<ApiError>,
}

impl Rehearsal {
    pub fn new(cluster: LiveServer, stored: Option<Value>, dry_runs: DryRuns) -> Self {
        Self {
            cluster,
            dry_runs,
            copy: stored.clone(),
            stored,
            tried: None,
            steps: Vec::new(),
            is_stale: false,
            obstacle: None,
        }
    }

    /// The report's `object` is the copy afterwards.
    pub async fn take_turn(&mut self, mut goal: Goal) -> Report {
        goal.must_read = true;
        StepLoop::new(self, goal).run().await
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The object before and after, where both are the API server's word.
    pub fn before_and_after(&self) -> Option<(&Value, &Value)> {
        self.stored.as_ref().zip(self.tried.as_ref())
    }

    /// What ended the dry runs. It says nothing about the steps.
    pub fn obstacle(&self) -> Option<&ApiError> {
        self.obstacle.as_ref()
    }

    /// None where the API server would not judge the step. The rest is then foreseen.
    fn verdict<T>(
        &mut self,
        pair: &Pair,
        reply: Result<T, ApiError>,
    ) -> Result<Option<T>, ApiError> {
        let error = match reply {
            Ok(reply) => return Ok(Some(reply)),
            Err(error) => error,
        };
        let is_obstacle = match error.problem().reason {
            // The caller's own rights say nothing of the operator's.
            Reason::Forbidden => !self.cluster.has_account(pair) || error.forbids_impersonation(),
            Reason::Unavailable => !error.is_race(&self.cluster.key().name),
            Reason::NamespaceMissing => true,
            _ => error.is_absence() || error.forbids_dry_run(),
        };
        if !is_obstacle {
            self.is_stale = self.steps.is_empty() && error.is_race(&self.cluster.key().name);
            return Err(error);
        }
        (self.dry_runs, self.tried, self.obstacle) = (DryRuns::None, None, Some(error));
        Ok(None)
    }

    /// One dry run cannot build on another, so a later step is tried as the sum of all so far.
    async fn try_sum(&mut self, step: &Step, sum: &Value) -> Result<(), ApiError> {
        let (Some(stored), Some(copy)) = (&self.stored, &self.copy) else {
            return Ok(());
        };
        let sum = content(sum.clone());
        if stored["metadata"]["uid"] != copy["metadata"]["uid"] || content(copy.clone()) == sum {
            return Ok(());
        }
        let mut patch = patch_between(&content(stored.clone()), &sum);
        if patch.get("metadata") == Some(&Value::Null) {
            patch["metadata"] = json!({"labels": null, "annotations": null});
        }
        let step = Step {
            action: Action::Patch(patch),
            ..step.clone()
        };
        let reply = self.cluster.send(&step, Run::StrictlyDry).await;
        self.tried = self.verdict(&step.pair, reply)?;
        Ok(())
    }
}

impl ObjectServer for Rehearsal {
    async fn read(&mut self) -> Result<Option<Value>, ApiError> {
        if std::mem::take(&mut self.is_stale) {
            self.stored = self.cluster.read().await?;
            self.copy = self.stored.clone();
        }
        Ok(self.copy.clone())
    }

    async fn write(&mut self, step: &Step) -> Result<Option<Value>, ApiError> {
        let mut after = step.foresee(self.copy.clone());
        if self.dry_runs == DryRuns::All {
            if self.steps.is_empty() {
                let reply = self.cluster.send(step, Run::Dry).await;
                self.tried = self.verdict(&step.pair, reply)?.filter(|_| after.is_some());
                after = self.tried.clone().or(after);
            } else if let Some(sum) = &after {
                self.try_sum(step, sum).await?;
            }
        }
        self.tried = self.tried.take().filter(|_| after.is_some());
        self.steps.push(step.clone());
        self.copy = after;
        Ok(self.copy.clone())
    }

    async fn would_change(&mut self, step: &Step, live: &Value) -> Result<bool, ApiError> {
        let mut verdict = None;
        if self.dry_runs != DryRuns::None && self.steps.is_empty() {
            let reply = self.cluster.would_change(step, live).await;
            verdict = self.verdict(&step.pair, reply)?;
        }
        Ok(verdict.unwrap_or_else(|| !step.seems_needless(live)))
    }

    async fn try_successor(&mut self, recreation: &Recreation) -> Result<(), ApiError> {
        if self.dry_runs == DryRuns::All {
            let reply = self.cluster.try_successor(recreation).await;
            self.verdict(&recreation.deletion.pair, reply)?;
        }
        Ok(())
    }

    /// One who may not read them sees the withdrawal without them.
    async fn originals(&mut self, name: Digest) -> Result<Option<Vec<u8>>, ApiError> {
        Ok(self.cluster.originals(name).await.unwrap_or_default())
    }

    async fn keep(&mut self, _: &Predecessor) -> Result<(), ApiError> {
        Ok(())
    }

    /// What a predecessor held is shown to nobody, so it is not read.
    async fn kept(&mut self) -> Result<Option<Predecessor>, ApiError> {
        Ok(None)
    }

    fn generate(&mut self, _: &Generate) -> Result<String, ApiError> {
        Ok(GENERATED_PLACEHOLDER.into())
    }
}
