//! Whether an object has become what its spec asks for, by the rules of cli-utils' kstatus, which
//! Flux and Helm use too.
//!
//! Three rules differ. A Job must be Complete, as in Flux. A condition with an `observedGeneration` that is
//! behind does not count, as in `kubectl wait`. A Pod that cannot be scheduled stays in progress, since there
//! is no clock here.

use serde_json::Value;

/// The reasons hold numbers and our own words, and no text of the object: it may be a tenant's, or a Secret's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Current,
    InProgress(String),
    Failed(String),
    /// No watch has shown its present version.
    Unobserved,
}

/// A rule that finds the object not current ends the search with what it found.
type Rule = Result<(), Health>;

/// The object must have its `apiVersion` and `kind`, which the items of a list may lack.
pub fn health(object: &Value) -> Health {
    let found = is_seen(object)
        .and_then(|()| any_kind(object))
        .and_then(|()| own_kind(object));
    found.err().unwrap_or(Health::Current)
}

/// The same, where `verdict` stands in for the rules that tell when it is ready. It is asked only about a status
/// that the controller wrote for the present generation, and cannot overrule a failure for good.
pub fn health_by(object: &Value, verdict: impl Fn(&Value) -> Health) -> Health {
    if let Err(unseen) = is_seen(object) {
        return unseen;
    }
    if let failed @ Health::Failed(_) = health(object) {
        return failed;
    }
    let found = verdict(object);
    if found != Health::Current || !conditions(object).any(|condition| is_behind(object, condition))
    {
        return found;
    }
    // Which conditions the verdict reads shows in whether it holds without those that are behind.
    let mut fresh = object.clone();
    fresh["status"]["conditions"] = conditions(object)
        .filter(|it| !is_behind(object, it))
        .cloned()
        .collect();
    match verdict(&fresh) {
        Health::Current => Health::Current,
        _ => Health::InProgress(UNOBSERVED.into()),
    }
}

fn is_seen(object: &Value) -> Rule {
    // A Job's end is final, and its time to live may have begun its deletion before we see either.
    let has_ended = object["kind"] == "Job"
        && (has(object, "Complete", "True") || has(object, "Failed", "True"));
    wait_if(
        object["metadata"]["deletionTimestamp"].is_string() && !has_ended,
        "it is being deleted",
    )?;
    wait_if(is_behind(object, &object["status"]), UNOBSERVED)
}

/// Whether the status or condition was written for an earlier generation. Argo Rollouts writes the number as text.
fn is_behind(object: &Value, report: &Value) -> bool {
    let stated = &report["observedGeneration"];
    let observed = stated.as_i64().or_else(|| stated.as_str()?.parse().ok());
    observed
        .zip(object["metadata"]["generation"].as_i64())
        .is_some_and(|(observed, generation)| observed < generation)
}

fn any_kind(object: &Value) -> Rule {
    let ready = condition(object, "Ready");
    wait_if(
        ready.is_some_and(|ready| is_behind(object, ready)),
        UNOBSERVED,
    )?;
    for condition in conditions(object).filter(|condition| condition["status"] == "True") {
        wait_if(
            condition["type"] == "Reconciling",
            "its condition Reconciling is True",
        )?;
        if condition["type"] == "Stalled" {
            wait_if(is_behind(object, condition), UNOBSERVED)?;
            fail_if(true, "its condition Stalled is True")?;
        }
    }
    Ok(())
}

const UNOBSERVED: &str = "its controller has not seen its latest generation";

fn own_kind(object: &Value) -> Rule {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let group = api_version.split_once('/').map(|(group, _)| group);
    match (group, object["kind"].as_str().unwrap_or_default()) {
        (None, "ConfigMap" | "Secret")
        | (Some("batch"), "CronJob")
        | (Some("policy"), "PodDisruptionBudget") => Ok(()),
        (None, "PersistentVolumeClaim") => {
            wait_if(object["status"]["phase"] != "Bound", "it is not bound")
        }
        (None, "Pod") => pod(object),
        (None, "Service") => service(&object["spec"]),
        (Some("apps" | "extensions"), "DaemonSet") => daemon_set(object),
        (Some("apps" | "extensions"), "Deployment") => deployment(object),
        (Some("apps" | "extensions"), "ReplicaSet") => replica_set(object),
        (Some("apps"), "StatefulSet") => stateful_set(object),
        (Some("batch"), "Job") => job(object),
        (Some("apiextensions.k8s.io"), "CustomResourceDefinition") => definition(object),
        _ => {
            let is_unready = has(object, "Ready", "False") || has(object, "Ready", "Unknown");
            wait_if(is_unready, "its condition Ready is not True")
        }
    }
}

fn deployment(object: &Value) -> Rule {
    let reason = condition(object, "Progressing").map_or(&Value::Null, |found| &found["reason"]);
    fail_if(
        reason == "ProgressDeadlineExceeded",
        "it has passed its progress deadline",
    )?;
    let desired = replicas(object);
    reach(object, "replicas", desired, "exist")?;
    reach(object, "updatedReplicas", desired, "are updated")?;
    no_surplus(object)?;
    reach(
        object,
        "availableReplicas",
        count(object, "updatedReplicas"),
        "are available",
    )?;
    reach(object, "readyReplicas", desired, "are ready")?;
    // Without a deadline, the controller sets no Progressing condition.
    let deadline = object["spec"]["progressDeadlineSeconds"].as_i64();
    let has_deadline = deadline.is_some_and(|seconds| seconds != i64::from(i32::MAX));
    let has_progressed = has(object, "Progressing", "True") && reason == "NewReplicaSetAvailable";
    wait_if(
        has_deadline && !has_progressed,
        "its new ReplicaSet is not available",
    )?;
    wait_if(!has(object, "Available", "True"), "it is not available")
}

fn replica_set(object: &Value) -> Rule {
    wait_if(
        has(object, "ReplicaFailure", "True"),
        "it cannot make its Pods",
    )?;
    let desired = replicas(object);
    reach(object, "fullyLabeledReplicas", desired, "are labelled")?;
    reach(object, "availableReplicas", desired, "are available")?;
    reach(object, "readyReplicas", desired, "are ready")?;
    no_surplus(object)
}

fn stateful_set(object: &Value) -> Rule {
    let strategy = &object["spec"]["updateStrategy"];
    if strategy["type"] == "OnDelete" {
        return Ok(());
    }
    let desired = replicas(object);
    reach(object, "replicas", desired, "exist")?;
    reach(object, "readyReplicas", desired, "are ready")?;
    no_surplus(object)?;
    if let Some(partition) = strategy["rollingUpdate"]["partition"].as_i64() {
        return reach(
            object,
            "updatedReplicas",
            desired.saturating_sub(partition),
            "are updated",
        );
    }
    reach(object, "currentReplicas", desired, "are current")?;
    let status = &object["status"];
    wait_if(
        status["currentRevision"] != status["updateRevision"],
        "its update has not finished",
    )
}

fn daemon_set(object: &Value) -> Rule {
    let status = &object["status"];
    let is_observed =
        object["metadata"]["generation"].is_i64() && status["observedGeneration"].is_i64();
    let Some(desired) = status["desiredNumberScheduled"]
        .as_i64()
        .filter(|_| is_observed)
    else {
        return Err(Health::InProgress(UNOBSERVED.into()));
    };
    reach(object, "currentNumberScheduled", desired, "are scheduled")?;
    reach(object, "updatedNumberScheduled", desired, "are updated")?;
    reach(object, "numberAvailable", desired, "are available")?;
    reach(object, "numberReady", desired, "are ready")
}

/// A Pod that has ended is current, however it ended.
fn pod(object: &Value) -> Rule {
    let status = &object["status"];
    match status["phase"].as_str() {
        Some("Succeeded" | "Failed") => Ok(()),
        Some("Running") if has(object, "Ready", "True") => Ok(()),
        Some("Running") => {
            let mut containers = status["containerStatuses"].as_array().into_iter().flatten();
            let is_crashing = containers
                .any(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff");
            fail_if(is_crashing, "a container keeps crashing")?;
            Err(Health::InProgress("it is running but not ready".into()))
        }
        _ => {
            wait_if(
                has(object, "PodScheduled", "False"),
                "it cannot be scheduled",
            )?;
            Err(Health::InProgress("it is not running yet".into()))
        }
    }
}

fn job(object: &Value) -> Rule {
    if has(object, "Complete", "True") {
        return Ok(());
    }
    fail_if(
        has(object, "Failed", "True"),
        "its condition Failed is True",
    )?;
    wait_if(
        !object["status"]["startTime"].is_string(),
        "it has not started",
    )?;
    Err(Health::InProgress("it has not completed".into()))
}

fn service(spec: &Value) -> Rule {
    let has_address = spec["clusterIP"].as_str().is_some_and(|ip| !ip.is_empty());
    wait_if(
        spec["type"] == "LoadBalancer" && !has_address,
        "it has no cluster IP",
    )
}

fn definition(object: &Value) -> Rule {
    fail_if(
        has(object, "NamesAccepted", "False"),
        "its names were not accepted",
    )?;
    let is_refused = condition(object, "Established")
        .is_some_and(|found| found["status"] == "False" && found["reason"] != "Installing");
    fail_if(is_refused, "it cannot be established")?;
    wait_if(!has(object, "Established", "True"), "it is not established")
}

fn conditions(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
}

fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    conditions(object).find(|condition| condition["type"] == name)
}

fn has(object: &Value, name: &str, status: &str) -> bool {
    condition(object, name).is_some_and(|condition| condition["status"] == status)
}

fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn reach(object: &Value, field: &str, desired: i64, state: &str) -> Rule {
    let reached = count(object, field);
    if reached < desired {
        return Err(Health::InProgress(format!(
            "{reached} of {desired} Pods {state}"
        )));
    }
    Ok(())
}

fn no_surplus(object: &Value) -> Rule {
    wait_if(
        count(object, "replicas") > replicas(object),
        "old Pods are still ending",
    )
}

fn wait_if(holds: bool, why: &str) -> Rule {
    if holds {
        Err(Health::InProgress(why.into()))
    } else {
        Ok(())
    }
}

fn fail_if(holds: bool, why: &str) -> Rule {
    if holds {
        Err(Health::Failed(why.into()))
    } else {
        Ok(())
    }
}
