//! What the server does to an object before it stores it: defaults, a webhook and validation.

use serde_json::{Value, json};

use super::fields::is_empty_map;
use super::kinds::Served;
use crate::product::Time;

/// The server refuses an object with an annotation that ends in this.
pub const REFUSED: &str = "-refused";
/// What the webhook puts before an image's name.
pub const MIRROR: &str = "mirror.example.com/";
/// The annotation in which the webhook notes the time.
pub const CHECKED_AT: &str = "policy.example.com/checked-at";

/// Points the images of Deployments at a mirror.
#[derive(Clone, Copy, Debug)]
pub struct Webhook {
    pub notes_time: bool,
}

impl Webhook {
    pub fn mutate(self, object: &mut Value, now: Time) {
        if object["kind"] != "Deployment" {
            return;
        }
        for container in items(object, "/spec/template/spec/containers") {
            let image = container["image"].as_str().unwrap_or_default();
            container["image"] = format!("{MIRROR}{}", image.trim_start_matches(MIRROR)).into();
        }
        if self.notes_time {
            object["metadata"]["annotations"][CHECKED_AT] = now.to_string().into();
        }
    }
}

fn items<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> {
    let list = object.pointer_mut(pointer).and_then(Value::as_array_mut);
    list.into_iter().flatten()
}

fn default(field: &mut Value, value: impl Into<Value>) {
    if field.is_null() {
        *field = value.into();
    }
}

/// The server's own spelling. What is applied gets it too, so that both compare.
pub fn normalize(served: &Served, object: &mut Value) {
    match served.kind {
        "ResourceQuota" => {
            let limits = object.pointer_mut("/spec/hard");
            let limits = limits.and_then(Value::as_object_mut).into_iter();
            for limit in limits.flat_map(|limits| limits.values_mut()) {
                if limit.is_number() {
                    *limit = limit.to_string().into();
                }
            }
        }
        "RoleBinding" | "ClusterRoleBinding" => {
            for subject in items(object, "/subjects") {
                subject["apiGroup"] = "rbac.authorization.k8s.io".into();
            }
        }
        "Deployment" | "Job" => {
            for container in items(object, "/spec/template/spec/containers") {
                default(&mut container["terminationMessagePolicy"], "File");
            }
        }
        _ => {}
    }
}

/// What the server adds and leaves out when it stores an object.
pub fn complete(object: &mut Value) {
    let served = Served::of(object);
    normalize(served, object);
    match served.kind {
        "Namespace" => {
            let name = object["metadata"]["name"].clone();
            object["metadata"]["labels"]["kubernetes.io/metadata.name"] = name;
        }
        "Secret" => default(&mut object["type"], "Opaque"),
        "NetworkPolicy" => default(&mut object["spec"]["policyTypes"], ["Ingress"]),
        "Team" => default(&mut object["spec"]["tier"], "small"),
        "Release" => default(&mut object["status"], json!({"observedGeneration": "0"})),
        "Database" => {
            let pending = json!({"conditions": [{"type": "Ready", "status": "Unknown"}]});
            default(&mut object["status"], pending);
        }
        "Deployment" => complete_deployment(&mut object["spec"]),
        _ if served.is_config() => {
            default(&mut object["status"], json!({"observedGeneration": -1}));
        }
        _ => {}
    }
    for holder in ["", "/metadata"] {
        if let Some(fields) = object.pointer_mut(holder).and_then(Value::as_object_mut) {
            fields
                .retain(|_, value| !value.is_null() && !is_empty_map(value) && *value != json!([]));
        }
    }
}

/// Only a new claim gets the default class.
pub fn choose_class(class: &str, object: &mut Value) {
    if object["kind"] == "PersistentVolumeClaim" {
        default(&mut object["spec"]["storageClassName"], class);
    }
}

fn complete_deployment(spec: &mut Value) {
    default(&mut spec["replicas"], 1);
    default(&mut spec["progressDeadlineSeconds"], 600);
    let strategy = &mut spec["strategy"];
    default(&mut strategy["type"], "RollingUpdate");
    if strategy["type"] == "RollingUpdate" {
        let surge = json!({"maxSurge": "25%", "maxUnavailable": "25%"});
        default(&mut strategy["rollingUpdate"], surge);
    }
    if let Some(pod) = spec["template"]["spec"].as_object_mut() {
        pod.retain(|_, value| *value != false);
    }
}

/// The field at fault, and the problem in the real server's words.
pub fn validate(
    served: &Served,
    old: Option<&Value>,
    new: &Value,
) -> Result<(), (String, &'static str)> {
    let annotations = new["metadata"]["annotations"].as_object().into_iter();
    let mut texts = annotations.flatten().filter_map(|(_, text)| text.as_str());
    if texts.any(|text| text.ends_with(REFUSED)) {
        return Err(("metadata.annotations".into(), "must name a sound version"));
    }
    let mut subjects = new["subjects"].as_array().into_iter().flatten();
    if let Some(index) = subjects.position(|subject| subject["name"] == "") {
        return Err((format!("subjects[{index}].name"), "Required value"));
    }
    let strategy = &new["spec"]["strategy"];
    if strategy["type"] == "Recreate" && !strategy["rollingUpdate"].is_null() {
        let problem = "may not be specified when strategy `type` is 'Recreate'";
        return Err(("spec.strategy.rollingUpdate".into(), problem));
    }
    match (old, served.immutable) {
        (Some(old), Some((pointer, problem))) if old.pointer(pointer) != new.pointer(pointer) => {
            Err((pointer[1..].replace('/', "."), problem))
        }
        _ => Ok(()),
    }
}
