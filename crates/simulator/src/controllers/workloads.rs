//! Workloads that take time to start, and Jobs that succeed, fail and expire.
//!
//! A Deployment has `observedGeneration` in its status, a Release has it there as text, and a
//! Database has it only in its condition.

use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};

use crate::product::Write;
use crate::store::{Actor, Address, Change, Store};

/// A workload with this in its spec never becomes healthy, and a Job fails.
pub const UNHEALTHY: &str = "-unhealthy";
const START_TIME: Duration = Duration::from_secs(7);

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Its controller has not seen this generation.
    Unseen,
    Starting,
    Healthy,
    /// Only a Job fails for good.
    Failed,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unseen => "has a status of its last generation",
            Self::Starting => "is starting",
            Self::Healthy => "is healthy",
            Self::Failed => "has failed",
        })
    }
}

/// None for a kind that has no controller.
fn status(object: &Value, phase: Phase) -> Option<Value> {
    let generation = &object["metadata"]["generation"];
    let is_healthy = phase == Phase::Healthy;
    let verdict = if is_healthy { "True" } else { "False" };
    let mut status = match object["kind"].as_str()? {
        "Deployment" => {
            let replicas = &object["spec"]["replicas"];
            let ready = if is_healthy { replicas } else { &json!(0) };
            json!({
                "observedGeneration": generation,
                "replicas": replicas, "updatedReplicas": replicas,
                "readyReplicas": ready, "availableReplicas": ready,
                "conditions": [
                    {"type": "Available", "status": verdict},
                    {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
                ],
            })
        }
        "Release" => json!({
            "observedGeneration": generation.to_string(),
            "conditions": [{"type": "Ready", "status": verdict}],
        }),
        "Database" => json!({
            "conditions": [{"type": "Ready", "status": verdict, "observedGeneration": generation}],
        }),
        "Job" => {
            let mut status = json!({"startTime": "2030-01-01T00:00:00Z"});
            let end = match phase {
                Phase::Healthy => Some(("succeeded", "Complete")),
                Phase::Failed => Some(("failed", "Failed")),
                _ => None,
            };
            if let Some((count, condition)) = end {
                status[count] = 1.into();
                status["conditions"] = json!([{"type": condition, "status": "True"}]);
            }
            return Some(status);
        }
        "PersistentVolumeClaim" => {
            return Some(json!({"phase": if is_healthy { "Bound" } else { "Pending" }}));
        }
        _ => return None,
    };
    if is_healthy {
        status["address"] = "10.0.0.1".into();
    }
    Some(status)
}

/// The truth about an object's health. What has no controller is healthy.
pub fn phase(object: &Value) -> Phase {
    let shows = |phase: &Phase| status(object, *phase).is_none_or(|it| it == object["status"]);
    let phases = [Phase::Healthy, Phase::Starting, Phase::Failed];
    phases.into_iter().find(shows).unwrap_or(Phase::Unseen)
}

/// When the object's controller acts on this change, if it does.
pub fn delay_after(change: &Change, lag: Duration) -> Option<Duration> {
    let new = &change.new.as_ref()?.object;
    status(new, Phase::Healthy)?;
    let phase = phase(new);
    if (change.old.as_ref()).is_some_and(|old| self::phase(&old.object) == phase) {
        return None;
    }
    match phase {
        Phase::Unseen => Some(lag),
        Phase::Starting => Some(START_TIME),
        Phase::Healthy | Phase::Failed => time_to_live(new),
    }
}

fn time_to_live(job: &Value) -> Option<Duration> {
    let seconds = job["spec"]["ttlSecondsAfterFinished"].as_u64();
    seconds.map(Duration::from_secs)
}

pub fn advance(store: &mut Store, address: &Address, has_outage: bool) {
    let object = store.objects().value(address);
    let is_job = address.plural == "jobs";
    let is_sound = !has_outage && !object["spec"].to_string().contains(UNHEALTHY);
    let next = match phase(object) {
        Phase::Healthy | Phase::Failed if is_job => {
            if time_to_live(object).is_some() {
                store.remove(address, Actor::Controller);
            }
            return;
        }
        Phase::Unseen => Phase::Starting,
        _ if is_sound => Phase::Healthy,
        _ if is_job => Phase::Failed,
        _ => Phase::Starting,
    };
    if let Some(status) = status(object, next) {
        let patch = json!([{"op": "add", "path": "/status", "value": status}]);
        let verb = Write::JsonPatch;
        (store.write(Actor::Controller, "controller", verb, address, &patch)).ok();
    }
}
