//! An object's turn on a copy of it, for previews.

use futures::FutureExt;
use nsconfig_api::Generate;
use nsconfig_core::Report;
use nsconfig_object::{
    Action, Digest, GENERATED_PLACEHOLDER, Goal, Mark, Observed, Planner, Predecessor, Recreation,
    Step,
};
use nsconfig_protocol::ApiError;
use serde_json::Value;

use super::server::ObjectServer;
use super::turn::StepLoop;

pub struct Simulation {
    /// Its `object` is the object afterwards.
    pub report: Report,
    pub steps: Vec<Step>,
    pub marks_before: Vec<Mark>,
    /// What would be made in the object's place, should the server find a changed field immutable.
    pub successor: Option<Value>,
}

/// Takes the turn that the operator would take on `live`, if the server accepted every step.
pub fn simulate(mut goal: Goal, live: Option<Value>) -> Simulation {
    goal.must_read = true;
    let mut reader = Planner::new(goal.clone());
    reader.next(live.as_ref());
    let marks_before = reader.observed().into_iter().flat_map(Observed::marks);
    let marks_before = marks_before.cloned().collect();

    let mut server = SimulatedServer {
        object: live.clone(),
        steps: Vec::new(),
    };
    let (report, planner) = StepLoop::new(&mut server, goal)
        .run()
        .now_or_never()
        .expect("a simulated server never waits");
    let mut steps = server.steps.iter();
    let apply = steps.find(|step| matches!(step.action, Action::Apply(_)));
    let successor = apply
        .zip(live)
        .and_then(|(step, live)| Some(planner.recreation(&step.pair, &live).ok()?.successor));
    Simulation {
        report,
        steps: server.steps,
        marks_before,
        successor,
    }
}

struct SimulatedServer {
    object: Option<Value>,
    steps: Vec<Step>,
}

impl ObjectServer for SimulatedServer {
    async fn read(&mut self) -> Result<Option<Value>, ApiError> {
        Ok(self.object.clone())
    }

    async fn write(&mut self, step: &Step) -> Result<Option<Value>, ApiError> {
        self.object = step.foresee(self.object.take());
        self.steps.push(step.clone());
        Ok(self.object.clone())
    }

    async fn would_change(&mut self, step: &Step, live: &Value) -> Result<bool, ApiError> {
        Ok(!step.seems_needless(live))
    }

    async fn originals(&mut self, _: Digest) -> Result<Option<Vec<u8>>, ApiError> {
        Ok(None)
    }

    async fn keep(&mut self, _: &Predecessor) -> Result<(), ApiError> {
        Ok(())
    }

    async fn kept(&mut self) -> Result<Option<Predecessor>, ApiError> {
        Ok(None)
    }

    fn generate(&mut self, _: &Generate) -> Result<String, ApiError> {
        Ok(GENERATED_PLACEHOLDER.into())
    }

    async fn try_successor(&mut self, _: &Recreation) -> Result<(), ApiError> {
        Ok(())
    }
}
