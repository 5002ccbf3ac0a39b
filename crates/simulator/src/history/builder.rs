//! Short histories that are written out, with no faults. Each is about a config named `alpha`.

use std::time::Duration;

use serde_json::{Value, json};

use super::blueprints::named;
use super::config::Edit;
use super::world::{NAMESPACES, PINS, SUBJECT_KINDS, SubjectKind};
use super::{Action, Comparison, Feature, History, Noise, Step};
use crate::generator::PLAIN;
use crate::store::Address;

pub fn add(blueprint: &str) -> Edit {
    Edit::Add(named(blueprint))
}

pub fn set_in(blueprint: &str, field: &'static str, value: impl Into<Value>) -> Edit {
    Edit::SetIn(named(blueprint), field, value.into())
}

pub fn version(name: &str) -> Edit {
    Edit::Version(name.into())
}

/// A canary that soaks for 20 s, and then this wave.
pub fn canary_then(wave: Value) -> Edit {
    let canary = json!({"selector": {"matchLabels": {"env": "dev"}}, "soak": "20s"});
    Edit::Set("rollout", json!({"waves": [canary, wave]}))
}

pub fn apply(edits: impl Into<Vec<Edit>>) -> Action {
    Action::Apply("alpha", NAMESPACES, edits.into())
}

pub fn wait(seconds: u64) -> Action {
    Action::Wait(Duration::from_secs(seconds))
}

pub fn leave(tenant: &str) -> Action {
    let patch = json!({"metadata": {"labels": {"member": "false"}}});
    Action::Patch(Address::of_namespace(tenant), patch)
}

impl History {
    /// Four tenants and a config that is rolled out.
    pub fn after(edits: impl Into<Vec<Edit>>) -> Self {
        Self::after_config_for(NAMESPACES, edits)
    }

    pub fn after_config_for(kind: &'static SubjectKind, edits: impl Into<Vec<Edit>>) -> Self {
        let empty = Self {
            schedule: 1,
            tenants: 4,
            private_value: PINS[0],
            past: Vec::new(),
            sequel: Vec::new(),
            comparison: Comparison::SameMeaning,
        };
        empty.then([Action::Apply("alpha", kind, edits.into()), Action::Finish])
    }

    /// Only a comparison for the same meaning ends by making every object drift.
    pub fn without_drift(self) -> Self {
        Self {
            comparison: Comparison::Busy,
            ..self
        }
    }

    pub fn with_tenants(self, tenants: usize) -> Self {
        Self { tenants, ..self }
    }

    pub fn then(self, actions: impl IntoIterator<Item = Action>) -> Self {
        (actions.into_iter()).fold(self, |history, action| history.step(PLAIN, action))
    }

    pub fn step(mut self, feature: Feature, action: Action) -> Self {
        let is_added = matches!(action, Action::Noise(_) | Action::Churn(_));
        if let Action::Churn(_) = action {
            self.comparison = Comparison::Busy;
        }
        self.sequel.push(Step {
            feature,
            action,
            is_added,
        });
        self
    }

    pub fn previewing(self, action: Action) -> Self {
        self.step("preview", Action::Previewed(action.into()))
    }
}

pub static REQUESTS: &SubjectKind = &SUBJECT_KINDS[4];

pub fn gated() -> Edit {
    canary_then(json!({"approval": true}))
}

pub fn misspelt() -> Edit {
    Edit::Set("labelSelector", json!({"matchLabels": {"member": "ture"}}))
}

pub fn slip(edit: Edit) -> Action {
    Action::Noise(Noise::Slip("alpha", edit))
}

pub fn annotate(annotations: Value) -> Action {
    let patch = json!({"metadata": {"annotations": annotations}});
    Action::Patch(Address::of_namespace("apple"), patch)
}

pub fn exception() -> Action {
    let edits = vec![
        add("quota"),
        Edit::Vary(named("quota")),
        Edit::Set("priority", 10.into()),
    ];
    Action::Apply("beta", NAMESPACES, edits)
}

pub fn misspelt_namespace() -> Edit {
    let subject =
        json!({"apiVersion": "example.com/v1", "kind": "Request", "namespace": "reqeusts"});
    Edit::Set("subject", subject)
}
