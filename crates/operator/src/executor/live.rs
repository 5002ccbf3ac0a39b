//! An object's turn against the API server.

use std::collections::BTreeMap;

use nsconfig_plan::{Action, ConfigId, Goal, ObjectKey, Pair, Step};
use serde_json::{Value, json};

use super::report::Report;
use super::server::Server;
use super::turn::Turn;
use crate::cluster::{
    Account, ApiError, Cluster, Path, Resource, Validation, Write, WriteOptions, parse,
};

pub struct Job {
    server: LiveServer,
    goal: Goal,
    keeps_object: bool,
}

impl Job {
    pub fn new(
        cluster: Cluster,
        resource: Resource,
        goal: Goal,
        accounts: BTreeMap<ConfigId, Account>,
    ) -> Self {
        let resource = match goal.desired_objects.first() {
            Some(desired) => resource.in_version(&desired.api_version),
            None => resource,
        };
        let server = LiveServer {
            cluster,
            resource,
            key: goal.key.clone(),
            accounts,
        };
        Self {
            server,
            goal,
            keeps_object: false,
        }
    }

    /// Puts the object into the report, whole.
    #[allow(dead_code)]
    pub fn keeping_object(mut self) -> Self {
        self.keeps_object = true;
        self
    }

    pub async fn run(mut self) -> Report {
        let mut report = Turn::new(&mut self.server, self.goal).run().await.0;
        if !self.keeps_object {
            report.object = None;
        }
        report
    }
}

struct LiveServer {
    cluster: Cluster,
    /// In the version that the object was last read or written in.
    resource: Resource,
    key: ObjectKey,
    accounts: BTreeMap<ConfigId, Account>,
}

impl LiveServer {
    fn acting_for(&self, pair: &Pair) -> Cluster {
        self.cluster.acting_as(self.accounts.get(&pair.config))
    }

    fn resource_of(&self, object: &Value) -> Resource {
        match object["apiVersion"].as_str() {
            Some(api_version) => self.resource.in_version(api_version),
            None => self.resource.clone(),
        }
    }

    fn path(&self, resource: &Resource) -> Path {
        resource.path(&self.key.namespace, &self.key.name)
    }
}

impl Server for LiveServer {
    async fn read(&mut self) -> Result<Option<Value>, ApiError> {
        self.cluster
            .get_if_present(&self.path(&self.resource))
            .await
    }

    async fn write(&mut self, step: &Step) -> Result<Option<Value>, ApiError> {
        let cluster = self.acting_for(&step.pair);
        let (write, body) = match &step.action {
            Action::Apply(object) => (Write::Apply, object),
            Action::Patch(patch) => (Write::MergePatch, patch),
            Action::Delete {
                uid,
                resource_version,
            } => {
                let preconditions = json!({"uid": uid, "resourceVersion": resource_version});
                let body =
                    json!({"propagationPolicy": "Background", "preconditions": preconditions});
                let path = self.path(&self.resource);
                cluster
                    .write(Write::Delete, &path, &WriteOptions::default(), &body)
                    .await?;
                return Ok(None);
            }
        };
        let resource = self.resource_of(body);
        let options = WriteOptions::by(&step.manager);
        let reply = cluster
            .write(write, &self.path(&resource), &options, body)
            .await?;
        self.resource = resource;
        parse(&reply).map(Some)
    }

    async fn try_create(&mut self, pair: &Pair, object: &Value) -> Result<(), ApiError> {
        let options = WriteOptions::default()
            .dry_run()
            .validation(Validation::Strict);
        let path = self.path(&self.resource_of(object));
        self.acting_for(pair)
            .write(Write::Create, &path, &options, object)
            .await
            .map(drop)
    }
}
