//! An object's turn against the API server.

use std::collections::BTreeMap;
use std::sync::Arc;

use nsconfig_api::Generate;
use nsconfig_client::{Cluster, Validation, WriteOptions};
use nsconfig_core::Report;
use nsconfig_core::store::{
    originals_parts, predecessor_address, predecessor_secret, read_predecessor,
};
use nsconfig_object::{
    Account, Action, CREATE_ONLY, ConfigId, Digest, Goal, Keyring, Name, ObjectKey, Pair,
    Predecessor, RESET_MANAGER, Recreation, Step,
};
use nsconfig_protocol::{ApiError, Path, Resource, Write, parse};
use serde_json::{Value, json};

use super::server::ObjectServer;
use super::turn::StepLoop;
use crate::storage::{load_originals, overwrite, save};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Run {
    Real,
    Dry,
    /// It refuses unknown fields too, as an apply does by itself.
    StrictlyDry,
}

pub struct LiveServer {
    cluster: Cluster,
    /// In the version that the object was last read or written in.
    resource: Resource,
    key: ObjectKey,
    accounts: BTreeMap<ConfigId, Account>,
    own_namespace: Option<Name>,
    keyring: Arc<Keyring>,
}

impl LiveServer {
    pub fn new(
        cluster: Cluster,
        resource: Resource,
        goal: &Goal,
        accounts: BTreeMap<ConfigId, Account>,
    ) -> Self {
        let resource = match goal.desired_objects.first() {
            Some(desired) => resource.in_version(&desired.api_version),
            None => resource,
        };
        Self {
            cluster,
            resource,
            key: goal.key.clone(),
            accounts,
            own_namespace: goal.own_namespace.clone(),
            keyring: goal.keyring.clone(),
        }
    }

    pub async fn take_turn(mut self, goal: Goal) -> Report {
        let mut report = StepLoop::new(&mut self, goal).run().await;
        report.object = None;
        report
    }

    pub(super) fn key(&self) -> &ObjectKey {
        &self.key
    }

    pub(super) fn has_account(&self, pair: &Pair) -> bool {
        self.accounts.contains_key(&pair.config)
    }

    fn acting_for(&self, pair: &Pair) -> Cluster {
        self.cluster.acting_as(self.accounts.get(&pair.config))
    }

    fn resource_of(&self, object: &Value) -> Resource {
        match object["apiVersion"].as_str() {
            Some(api_version) => self.resource.in_version(api_version),
            None => self.resource.clone(),
        }
    }

    fn own_namespace(&self) -> Result<&Name, ApiError> {
        self.own_namespace.as_ref().ok_or(ApiError::NoOwnNamespace)
    }

    pub(super) async fn send(&self, step: &Step, run: Run) -> Result<Value, ApiError> {
        let options = WriteOptions::by(&step.manager);
        let options = match run {
            Run::Real => options,
            Run::Dry => options.dry_run(),
            Run::StrictlyDry => options.dry_run().validation(Validation::Strict),
        };
        let deletion;
        let (write, options, body) = match &step.action {
            Action::Apply(object) => (Write::Apply, options, object),
            Action::Patch(patch) => (Write::MergePatch, options, patch),
            Action::Delete {
                uid,
                resource_version,
            } => {
                let preconditions = json!({"uid": uid, "resourceVersion": resource_version});
                deletion =
                    json!({"propagationPolicy": "Background", "preconditions": preconditions});

                (Write::Delete, options, &deletion)
            }
        };
        let (cluster, path) = (
            self.acting_for(&step.pair),
            self.path(&self.resource_of(body)),
        );
        match cluster.write(write, &path, &options, body).await {
            Err(error)
                if error.forbids_version_at_creation()
                    && body["metadata"]["resourceVersion"] == CREATE_ONLY =>
            {
                create_then_apply(&cluster, &path, &options, body.clone(), run).await
            }
            reply => parse(&reply?),
        }
    }

    fn path(&self, resource: &Resource) -> Path {
        resource.path(&self.key.namespace, &self.key.name)
    }
}

impl ObjectServer for LiveServer {
    async fn read(&mut self) -> Result<Option<Value>, ApiError> {
        self.cluster
            .get_if_present(&self.path(&self.resource))
            .await
    }

    async fn write(&mut self, step: &Step) -> Result<Option<Value>, ApiError> {
        if let Some((name, json)) = &step.stores {
            // A part that is there already holds the same, as its name is a digest of that.
            for part in originals_parts(*name, &self.key, json) {
                save(&self.cluster, self.own_namespace()?, part).await?;
            }
        }
        let reply = self.send(step, Run::Real).await?;
        match &step.action {
            Action::Delete { .. } => return Ok(Some(reply).filter(lingers)),
            Action::Apply(object) => self.resource = self.resource_of(object),
            Action::Patch(_) => {}
        }
        Ok(Some(reply))
    }

    async fn would_change(&mut self, step: &Step, live: &Value) -> Result<bool, ApiError> {
        match self.send(step, Run::Dry).await {
            Ok(after) => Ok(step.changes(live, &after)),
            Err(error) if error.forbids_dry_run() => Ok(true),
            Err(error) => Err(error),
        }
    }

    async fn originals(&mut self, name: Digest) -> Result<Option<Vec<u8>>, ApiError> {
        load_originals(&self.cluster, self.own_namespace()?, name).await
    }

    async fn keep(&mut self, predecessor: &Predecessor) -> Result<(), ApiError> {
        let (address, secret) = (
            predecessor_address(&self.key),
            predecessor_secret(&predecessor.0, &self.keyring),
        );
        overwrite(&self.cluster, self.own_namespace()?, address, secret).await
    }

    async fn kept(&mut self) -> Result<Option<Predecessor>, ApiError> {
        let path = predecessor_address(&self.key).path(self.own_namespace()?);
        let secret = self.cluster.get_if_present(&path).await?;
        let predecessor = secret.and_then(|secret| read_predecessor(&secret, &self.keyring));
        Ok(predecessor.filter(|it| ObjectKey::of(&it.0) == self.key))
    }

    fn generate(&mut self, recipe: &Generate) -> Result<String, ApiError> {
        random_text(recipe).map_err(|_| ApiError::NoRandomness)
    }

    async fn try_successor(&mut self, recreation: &Recreation) -> Result<(), ApiError> {
        let Recreation {
            deletion,
            successor,
            footprint,
            ..
        } = recreation;
        let options = WriteOptions::default()
            .dry_run()
            .validation(Validation::Strict);
        let path = self.path(&self.resource_of(successor));
        match self
            .acting_for(&deletion.pair)
            .write(Write::Create, &path, &options, successor)
            .await
        {
            Err(error) if !error.is_due_to_predecessor(*footprint) => Err(error),
            _ => Ok(()),
        }
    }
}

/// A plain creation is as certain of who made the object. The apply then gives its fields to our manager.
async fn create_then_apply(
    cluster: &Cluster,
    path: &Path,
    options: &WriteOptions,
    mut body: Value,
    run: Run,
) -> Result<Value, ApiError> {
    body["metadata"]["resourceVersion"].take();
    let mut creating = WriteOptions::by(RESET_MANAGER).validation(Validation::Strict);
    if run != Run::Real {
        creating = creating.dry_run();
    }
    let made: Value = parse(&cluster.write(Write::Create, path, &creating, &body).await?)?;
    if run != Run::Real {
        return Ok(made);
    }
    for name in ["uid", "resourceVersion"] {
        body["metadata"][name] = made["metadata"][name].clone();
    }
    parse(&cluster.write(Write::Apply, path, options, &body).await?)
}

/// A deletion is answered with a Status, or with the object, which may have gone all the same.
fn lingers(reply: &Value) -> bool {
    let metadata = &reply["metadata"];
    let has_items = |list: &Value| list.as_array().is_some_and(|items| !items.is_empty());
    metadata["deletionTimestamp"].is_string()
        && (has_items(&metadata["finalizers"])
            || has_items(&reply["spec"]["finalizers"])
            || metadata["deletionGracePeriodSeconds"].as_u64() > Some(0))
}

fn random_text(recipe: &Generate) -> Result<String, getrandom::Error> {
    let characters = Vec::from_iter(recipe.characters().chars());
    let mut bytes = vec![0; 8 * recipe.length as usize];
    getrandom::fill(&mut bytes)?;
    // With 64 bits for each character, the remainder's bias is too small to measure.
    let pick =
        |bits: &[u8; 8]| characters[(u64::from_le_bytes(*bits) % characters.len() as u64) as usize];
    Ok(bytes.as_chunks().0.iter().map(pick).collect())
}
