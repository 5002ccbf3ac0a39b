//! All that the simulator knows of nsconfig. No other module names one of its crates.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use nsconfig_api::ConfigKind;
use nsconfig_client::Cluster;
pub use nsconfig_client::{
    DiscoveryRequest as Discovery, Events, Request, Transport, WriteOptions,
};
pub use nsconfig_core::Event;
use nsconfig_core::router::Router;
pub use nsconfig_core::watches::{WatchEffect, WatchId};
use nsconfig_core::{Effect, Settings};
use nsconfig_object::ConfigId;
pub use nsconfig_object::{Account, Name, Time};
use nsconfig_operator::{key, perform};
use nsconfig_preview::{Coverage, DiffRequest, Given, Inspection, Progress, Reach};
pub use nsconfig_protocol::{
    ApiError, Detail, Item, Path, REQUEST_TIME_LIMIT, Selection, WatchEvent, Write,
};
use serde_json::{Value, json};

pub const OWN_NAMESPACE: &str = "nsconfig-system";
/// The Secret in the operator's namespace that holds its key.
pub const KEY_SECRET: &str = "nsconfig-key";
pub const KEY_LABEL: &str = "nsconfig.io/key";
/// Begins the name of every label and annotation that nsconfig writes.
pub const MARK_PREFIX: &str = "nsconfig.io/";
pub const MANAGED_LABEL: &str = "nsconfig.io/managed";
pub const RETAINED_LABEL: &str = "nsconfig.io/retained";

fn installation() -> Settings {
    Settings {
        own_namespace: Some(OWN_NAMESPACE.into()),
        ..Settings::default()
    }
}

/// What a step of the engine did, which decides what it costs.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Nothing,
    /// One render, or one object's turn.
    Piece,
    /// The periodic round, which may look at all that the engine knows.
    Tick,
}

/// The real engine, under its default settings.
pub struct Engine(Router);

impl Engine {
    /// `cluster` must answer at once, and hold a key.
    pub fn start(cluster: Arc<dyn Transport>, concurrency: usize) -> Self {
        let (cluster, mut settings) = (Cluster::new(cluster), installation());
        let keyring = key::read_or_make(&cluster, OWN_NAMESPACE, &settings.config_selector)
            .now_or_never()
            .expect("the cluster answers at once");
        settings.keyring = Arc::new(keyring.expect("the cluster holds a key"));
        Self(Router::watching(
            settings,
            concurrency,
            None,
            Arc::default(),
        ))
    }

    pub fn handle(&mut self, event: Event, now: Time) {
        self.0.handle(event, now);
    }

    pub fn step(&mut self, now: Time) -> Work {
        let due = self.next_step();
        match self.0.step(now) {
            false => Work::Nothing,
            true if due <= now && now < self.next_step() => Work::Tick,
            true => Work::Piece,
        }
    }

    pub fn next_step(&self) -> Time {
        self.0.next_step()
    }

    /// The watches to start or stop, and the tasks to poll. Those send their requests to `transport`.
    pub fn take_effects(
        &mut self,
        transport: Arc<dyn Transport>,
        now: Time,
    ) -> (Vec<WatchEffect>, Vec<LocalBoxFuture<'static, Event>>) {
        let (mut watches, mut tasks) = (Vec::new(), Vec::new());
        for effect in self.0.take_effects(now) {
            match effect {
                Effect::Watch(effect) => watches.push(effect),
                Effect::Run(task) => {
                    tasks.push(perform(task, Cluster::new(transport.clone())).boxed_local());
                }
            }
        }
        (watches, tasks)
    }
}

struct NoProgress;

impl Progress for NoProgress {
    fn begin(&self, _: &str, _: Option<usize>) {}
    fn advance(&self, _: usize) {}
}

fn inspection(cluster: Arc<dyn Transport>, now: Time) -> Inspection<'static> {
    Inspection {
        access: Some(Reach::Simulated(Cluster::new(cluster), now)),
        installation: installation(),
        progress: &NoProgress,
    }
}

/// What `nsconfig diff -o json` prints for these files, and for deleting the configs of these names.
pub fn diff(
    cluster: Arc<dyn Transport>,
    now: Time,
    files: Vec<Value>,
    deleted: Vec<String>,
) -> Result<Value, String> {
    let mut given = Given::default();
    for file in files {
        match (ConfigKind::of_config(&file), &file["metadata"]["name"]) {
            (Some(kind), Value::String(name)) => {
                given.configs.push((ConfigId::new(kind, name), file));
            }
            _ => given.objects.push(file),
        }
    }
    let request = DiffRequest {
        given,
        base: Given::default(),
        deleted,
        prunes: false,
        coverage: Coverage::All,
    };
    let diff = nsconfig_preview::diff(&inspection(cluster, now), request);
    diff.map(|diff| json!(diff))
        .map_err(|error| error.to_string())
}

/// Runs `nsconfig approve`, and returns whether anything waited.
pub fn approve(cluster: Arc<dyn Transport>, now: Time, config: &str) -> bool {
    nsconfig_preview::approve(&inspection(cluster, now), config).is_ok()
}

/// The JSON schema of a spec, with the fields of every kind of config.
#[cfg(test)]
pub fn spec_schema() -> Value {
    nsconfig_api::all_fields_schema()["properties"]["spec"].take()
}
