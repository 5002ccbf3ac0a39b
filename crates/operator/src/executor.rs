//! Carries out the planner's steps for one object.

use std::collections::BTreeMap;

use nsconfig_plan::{
    Action, ConfigId, Goal, Metadata, Observed, Outcome, Pair, Planner, Problem, Purpose, Reason,
    Sight, Step,
};
use serde_json::{Value, json};

use crate::cluster::{
    Account, ApiError, Cluster, Path, Resource, Validation, Write, WriteOptions, metadata_in, parse,
};

/// Enough for every step of every contributor, and for a few races.
pub const STEPS_PER_PAIR: usize = 12;

pub struct Job {
    cluster: Cluster,
    /// In the version that the object is read in.
    resource: Resource,
    planner: Planner,
    accounts: BTreeMap<ConfigId, Account>,
    report: Report,
}

#[derive(Default)]
pub struct Report {
    pub outcome: Outcome,
    pub writes: Vec<Written>,
    /// A failure that may pass by itself, and that ended the job.
    pub interruption: Option<ApiError>,
    /// The `apiVersion` and UID of the object, where it was repaired.
    pub repaired: Option<(String, String)>,
}

pub struct Written {
    pub pair: Pair,
    pub purpose: Purpose,
    pub drift: Option<Drift>,
}

pub enum Drift {
    Deleted,
    /// With the field manager that did it, where one left a trace.
    Changed(Option<String>),
}

/// What is known of the live object.
enum Live {
    Unread,
    Absent,
    Present(Value),
}

impl Live {
    fn object(&self) -> Option<&Value> {
        if let Self::Present(object) = self {
            Some(object)
        } else {
            None
        }
    }
}

impl Job {
    pub fn new(
        cluster: Cluster,
        resource: Resource,
        goal: Goal,
        accounts: BTreeMap<ConfigId, Account>,
    ) -> Self {
        let resource = goal.desired_objects.first().map_or_else(
            || resource.clone(),
            |desired| resource.in_version(&desired.api_version),
        );
        Self {
            cluster,
            resource,
            planner: Planner::new(goal),
            accounts,
            report: Report::default(),
        }
    }

    pub async fn run(mut self) -> Report {
        let result = self.work().await;
        let observed = self.planner.observed().cloned();
        self.report.outcome.sight = match result {
            Ok(true) => Sight::Certain(observed),
            Ok(false) => Sight::Nothing,
            Err(error) => {
                let (problem, pairs) = (
                    self.problem(&error),
                    self.planner.goal().pairs().cloned().collect::<Vec<_>>(),
                );
                pairs
                    .iter()
                    .for_each(|pair| self.planner.fail(pair, problem.clone()));
                self.report.interruption = Some(error);
                Sight::Stale(observed)
            }
        };
        self.report.outcome.problems = self.planner.problems();
        self.report.outcome.asks_deletion = self
            .planner
            .awaits_approval()
            .map(|pair| pair.config.clone());
        self.report
    }

    /// Returns whether the planner has seen the object as it is now.
    async fn work(&mut self) -> Result<bool, ApiError> {
        let mut live = Live::Unread;
        if let Some(step) = self.planner.shortcut() {
            match self.send(&step, &live).await {
                Ok(reply) if self.planner.is_settled_by(&metadata_in(&reply)?) => return Ok(true),
                Ok(reply) => live = Live::Present(parse(&reply)?),
                Err(error) if error.is_transient() => return Err(error),
                Err(error) if self.is_race(&error) || error.is_immutable_field() => {}
                Err(error) => {
                    self.planner.fail(&step.pair, self.problem(&error));
                    return Ok(false);
                }
            }
        }
        for _ in 0..STEPS_PER_PAIR * (1 + self.planner.goal().pairs().count()) {
            if matches!(live, Live::Unread) {
                live = self
                    .cluster
                    .get_if_present(&self.path(&self.resource))
                    .await?
                    .map_or(Live::Absent, Live::Present);
                self.planner.distrust_applies();
            }
            let Some(step) = self.planner.next(live.object()) else {
                return Ok(true);
            };
            if matches!(
                step.purpose,
                Purpose::Delete | Purpose::Withdraw | Purpose::Retain
            ) && self.planner.goal().is_superseded()
            {
                self.report.outcome.is_unfinished = true;
                return Ok(true);
            }
            let result = match self.send(&step, &live).await {
                Ok(_) if step.purpose == Purpose::Delete => Ok(Live::Absent),
                Ok(reply) => Ok(Live::Present(parse(&reply)?)),
                Err(error) if error.is_immutable_field() && !self.is_race(&error) => {
                    self.make_way(&step.pair, &live, error).await
                }
                Err(error) => Err(error),
            };
            match result {
                Ok(next) => live = next,
                Err(error) if error.is_transient() => return Err(error),
                Err(error) if self.is_race(&error) => live = Live::Unread,
                Err(error) => self.planner.fail(&step.pair, self.problem(&error)),
            }
        }
        Err(ApiError::Contended)
    }

    /// Deletes an object whose immutable field is to change, once it is sure that its successor will be accepted.
    async fn make_way(
        &mut self,
        pair: &Pair,
        live: &Live,
        refusal: ApiError,
    ) -> Result<Live, ApiError> {
        let has_tried = self
            .report
            .writes
            .iter()
            .any(|written| written.purpose == Purpose::Recreate);
        let Some((deletion, successor)) = live
            .object()
            .filter(|_| !has_tried)
            .and_then(|object| self.planner.recreation(pair, object))
        else {
            return Err(refusal);
        };
        let path = self.path(&self.resource_of(&successor));
        match self
            .acting_for(pair)
            .write(
                Write::Create,
                &path,
                &WriteOptions::default()
                    .dry_run()
                    .validation(Validation::Strict),
                &successor,
            )
            .await
        {
            Err(error) if error.is_already_exists() && !self.planner.goal().is_superseded() => {
                self.send(&deletion, live).await.map(|_| Live::Absent)
            }
            Err(error) if !error.is_already_exists() => Err(error),
            _ => Err(refusal),
        }
    }

    async fn send(&mut self, step: &Step, live: &Live) -> Result<bytes::Bytes, ApiError> {
        let (cluster, manager) = (self.acting_for(&step.pair), WriteOptions::by(&step.manager));
        let reply = match &step.action {
            Action::Apply(object) => {
                cluster
                    .write(
                        Write::Apply,
                        &self.path(&self.resource_of(object)),
                        &manager,
                        object,
                    )
                    .await
            }
            Action::Patch(patch) => {
                cluster
                    .write(
                        Write::MergePatch,
                        &self.path(
                            &live
                                .object()
                                .map_or(self.resource.clone(), |object| self.resource_of(object)),
                        ),
                        &manager,
                        patch,
                    )
                    .await
            }
            Action::Delete {
                uid,
                resource_version,
            } => {
                let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid, "resourceVersion": resource_version}});
                cluster
                    .write(
                        Write::Delete,
                        &self.path(&self.resource),
                        &WriteOptions::default(),
                        &options,
                    )
                    .await
            }
        }?;
        self.planner.succeeded(step);
        let drift = (step.purpose == Purpose::Repair).then(|| {
            self.report.repaired = metadata_in(&reply)
                .ok()
                .map(|metadata| (self.resource.api_version.to_string(), metadata.uid));
            live.object().map_or(Drift::Deleted, |object| {
                Drift::Changed(Metadata::of(object).last_editor().map(str::to_owned))
            })
        });
        self.report.writes.push(Written {
            pair: step.pair.clone(),
            purpose: step.purpose,
            drift,
        });
        Ok(reply)
    }

    fn acting_for(&self, pair: &Pair) -> Cluster {
        self.cluster.acting_as(self.accounts.get(&pair.config))
    }

    fn resource_of(&self, object: &Value) -> Resource {
        self.resource.in_version(
            object["apiVersion"]
                .as_str()
                .unwrap_or(&self.resource.api_version),
        )
    }

    fn path(&self, resource: &Resource) -> Path {
        let key = &self.planner.goal().key;
        resource.path(&key.namespace, &key.name)
    }

    fn is_race(&self, error: &ApiError) -> bool {
        error.is_race(&self.planner.goal().key.name)
            || (error.is_absence() && self.planner.goal().key.kind.is_namespace())
    }

    fn problem(&self, error: &ApiError) -> Problem {
        let goal = self.planner.goal();
        // A mark whose render is not at hand, as that of a pair that is leaving, may stand for a Secret's values.
        let mut marks = self
            .planner
            .observed()
            .into_iter()
            .flat_map(Observed::marks);
        let may_hold_secrets = goal.key.kind.is_secret()
            || goal.desired_objects.iter().any(|desired| desired.secret)
            || marks.any(|mark| {
                goal.desired_objects
                    .iter()
                    .all(|desired| desired.pair != mark.pair)
            })
            || !goal.leavers.is_empty();
        let problem = if may_hold_secrets {
            error.concealed_problem()
        } else {
            error.problem()
        };
        if problem.reason == Reason::Rejected
            && error.is_immutable_field()
            && self.planner.awaits_approval().is_some()
        {
            return Problem::new(
                Reason::Rejected,
                format!("it waits to be deleted and made again: {problem}"),
            );
        }
        problem
    }
}
