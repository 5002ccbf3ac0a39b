//! Defaults that depend on other fields. The server sets them once, and no apply takes them away.

use serde_json::{Map, Value};

use super::defaults::policy_types;
use crate::fields::{FieldSet, field};
use crate::names::Kind;

/// Removes those that nobody holds and that a new object would not get. Returns whether there were any.
pub fn remove_stale_defaults(kind: &Kind, object: &mut Value, held: &FieldSet) -> bool {
    let Some(mut spec) = HeldValue::top(object, held)
        .enter("spec")
        .filter(|_| kind.is_built_in())
    else {
        return false;
    };
    match kind.name() {
        "NetworkPolicy" => {
            let fresh = spec.value.as_object().map(policy_types);
            spec.value.get("policyTypes") != fresh.as_ref() && spec.remove_unheld("policyTypes")
        }
        "CronJob" => {
            let job = spec.enter("jobTemplate").and_then(|job| job.enter("spec"));
            job.is_some_and(in_pod_template)
        }
        "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet" | "ReplicationController" => {
            let strategy = spec.reborrow().enter("updateStrategy");
            let in_strategy = strategy.is_some_and(|mut strategy| {
                strategy.value["type"] == "OnDelete" && strategy.remove_unheld("rollingUpdate")
            });
            in_pod_template(spec) || in_strategy
        }
        _ => false,
    }
}

fn in_pod_template(holder: HeldValue) -> bool {
    let Some(mut pod) = holder
        .enter("template")
        .and_then(|template| template.enter("spec"))
    else {
        return false;
    };
    let mut has_removed = false;
    // Each is the other's default.
    let accounts = ["serviceAccountName", "serviceAccount"];
    if !accounts.iter().any(|name| pod.is_held(name)) {
        for name in accounts {
            has_removed |= pod.remove_unheld(name);
        }
    }
    for list in ["containers", "initContainers", "volumes"] {
        let Some(HeldValue {
            value: Value::Array(items),
            held,
        }) = pod.reborrow().enter(list)
        else {
            continue;
        };
        for value in items {
            let held = held.and_then(|list| list.item(value));
            let item = HeldValue { value, held };
            let (holder, image, policy) = match list {
                "volumes" => (item.enter("image"), "reference", "pullPolicy"),
                _ => (Some(item), "image", "imagePullPolicy"),
            };
            has_removed |= holder.is_some_and(|mut holder| {
                let fresh = pull_policy(holder.value[image].as_str().unwrap_or_default());
                holder.value[policy] != fresh && holder.remove_unheld(policy)
            });
        }
    }
    has_removed
}

/// Whoever replaces a container with another image also gets that image's default policy, as theirs.
pub fn undo_image_change(container: &mut Map<String, Value>, wanted: &Map<String, Value>) {
    let default_of =
        |fields: &Map<String, Value>| Some(pull_policy(fields.get("image")?.as_str()?));
    let present = container.get("imagePullPolicy").and_then(Value::as_str);
    if present.is_some()
        && present == default_of(container)
        && default_of(wanted).is_some_and(|fresh| present != Some(fresh))
        && !wanted.contains_key("imagePullPolicy")
    {
        container.remove("imagePullPolicy");
        container.insert("image".into(), wanted["image"].clone());
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let last_part = name.rsplit('/').next().unwrap_or(name);
    match last_part.split_once(':') {
        Some((_, "latest")) => "Always",
        None if digest.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}

/// A value, and what the field managers hold of it.
struct HeldValue<'a> {
    value: &'a mut Value,
    held: Option<&'a FieldSet>,
}

impl<'a> HeldValue<'a> {
    fn top(value: &'a mut Value, held: &'a FieldSet) -> Self {
        Self {
            value,
            held: Some(held),
        }
    }

    fn reborrow(&mut self) -> HeldValue<'_> {
        HeldValue {
            value: self.value,
            held: self.held,
        }
    }

    fn enter(self, name: &str) -> Option<Self> {
        Some(Self {
            value: self.value.get_mut(name)?,
            held: self.held.and_then(|held| held.child(&field(name))),
        })
    }

    fn is_held(&self, name: &str) -> bool {
        self.held
            .is_some_and(|held| held.child(&field(name)).is_some())
    }

    fn remove_unheld(&mut self, name: &str) -> bool {
        !self.is_held(name)
            && self
                .value
                .as_object_mut()
                .is_some_and(|fields| fields.remove(name).is_some())
    }
}
