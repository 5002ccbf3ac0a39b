//! Waiting for one object to reach a state.

use serde_json::Value;

use crate::kinds::Kind;
use crate::{Client, eventually};

/// The object's status condition of this type, or null.
pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    let conditions = object["status"]["conditions"].as_array();
    let mut conditions = conditions.into_iter().flatten();
    conditions
        .find(|condition| condition["type"] == name)
        .unwrap_or(&Value::Null)
}

impl Client {
    /// Waits until the object exists, and returns it.
    #[track_caller]
    pub fn wait_for(&self, kind: Kind, name: &str) -> Value {
        self.wait_until(kind, name, |_| true)
    }

    /// Waits until the object exists and passes `test`, and returns it.
    #[track_caller]
    pub fn wait_until(&self, kind: Kind, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        let description = format!("{} {}", kind.1, self.expand(name));
        eventually(&description, || match self.try_get(kind, name) {
            Some(object) if test(&object) => Ok(object),
            Some(mut object) => {
                object["metadata"]["managedFields"].take();
                Err(format!("{object:#}"))
            }
            None => Err("no such object".to_owned()),
        })
    }

    /// Waits until the object is gone or being deleted.
    #[track_caller]
    pub fn wait_gone(&self, kind: Kind, name: &str) {
        let description = format!("{} {} to go", kind.1, self.expand(name));
        eventually(&description, || !self.exists(kind, name));
    }

    /// Waits until the config's current generation is Ready, and returns the config.
    #[track_caller]
    pub fn wait_ready(&self, kind: Kind, name: &str) -> Value {
        self.wait_until(kind, name, |config| {
            let status = &config["status"];
            status["observedGeneration"] == config["metadata"]["generation"]
                && condition(config, "Ready")["status"] == "True"
                && status["objects"]["pending"].as_u64().unwrap_or(0) == 0
        })
    }

    /// Waits until this condition is True for the config's current generation.
    #[track_caller]
    pub fn wait_condition(&self, kind: Kind, name: &str, condition_type: &str) -> Value {
        self.wait_until(kind, name, |config| {
            config["status"]["observedGeneration"] == config["metadata"]["generation"]
                && condition(config, condition_type)["status"] == "True"
        })
    }
}
