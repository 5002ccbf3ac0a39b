//! Performs a history's steps on a cluster, and keeps the model up with them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::cluster::{Cluster, approve_holds};
use crate::key::{HUB, KINDS, Key};
use crate::model::{Expectation, Model, Object, Objects};
use crate::step::{GRACE, Propagation, Step};
use crate::template::could_render;
use crate::tenant::{self, marks};
use crate::world::{Health, World};

const USER: &str = "user";
const OURS: (&str, &str) = ("test", "$ID");
const POLL_PERIOD: Duration = Duration::from_millis(50);
const LONGEST_FINALIZATION: Duration = Duration::from_secs(120);

pub struct Player {
    world: World,
    model: Model,
    /// In this round.
    stripped: Vec<Key>,
    replaced: BTreeSet<&'static str>,
    starts_at_rest: usize,
}

impl Player {
    pub fn new(cluster: &mut impl Cluster) -> Result<Self> {
        cluster.apply(&Key::namespace(HUB), USER, json!({}))?;
        let mut model = Model::default();
        model.note(&World::default());
        Ok(Self {
            world: World::default(),
            model,
            stripped: Vec::new(),
            replaced: BTreeSet::new(),
            starts_at_rest: 0,
        })
    }

    pub fn perform(&mut self, step: &Step, cluster: &mut impl Cluster) -> Result<()> {
        let source = Key::new("secrets", HUB, "source");
        match step {
            Step::AddTenant(name, tenant) => {
                for (key, content) in tenant.own_objects(name) {
                    let mut object = json!({"metadata": {"labels": {"test": "$ID"}}});
                    match content {
                        Value::Null => {}
                        Value::String(_) => object["metadata"]["labels"]["guard"] = content,
                        _ => object["data"] = content,
                    }
                    cluster.apply(&key, USER, object)?;
                }
                relabel(cluster, name, &tenant.labels)?;
            }
            Step::Relabel(name, labels) => relabel(cluster, name, labels)?,
            Step::DeleteTenant(name) => {
                cluster.delete(&Key::namespace(name), Propagation::Background)?
            }
            Step::ApplyConfig(name, config) => {
                cluster.apply(&Key::config(name), USER, config.manifest(name))?
            }
            Step::DeleteConfig(name, propagation) => {
                cluster.delete(&Key::config(name), *propagation)?;
                wait_until_gone(cluster, &Key::config(name))?;
            }
            Step::ReplaceConfig(name, gap) => self.replace(name, *gap, cluster)?,
            Step::SetSource(Some(token)) => {
                cluster.apply(&source, USER, json!({"data": {"token": token}}))?
            }
            Step::SetSource(None) => cluster.delete(&source, Propagation::Background)?,
            Step::Edit(key) => cluster.patch(key, &tenant::drift(key))?,
            Step::EditAsOperator(key) => tenant::edit_as_operator(cluster, key)?,
            Step::StripMarks(key) => {
                tenant::strip_marks(cluster, key)?;
                self.stripped.push(key.clone());
                // A config that writes nothing cannot put them back before a restart.
                let mut configs = self.world.configs.iter();
                if configs.any(|(name, it)| it.health.is_stopped() && could_render(name, key)) {
                    self.model.note_disowned([key.clone()]);
                }
            }
            Step::Delete(key) => {
                cluster.delete(key, Propagation::Background)?;
                self.model.note_deletion(key);
            }
            Step::CopyMarks(key, name) | Step::ForgeMarks(key, name) => {
                let original = cluster.get(key)?.unwrap_or_default();
                let copy = Key::new("configmaps", &key.namespace, name);
                let mut annotations = original["metadata"]["annotations"].clone();
                if matches!(step, Step::ForgeMarks(..)) {
                    annotations = tenant::forge(&annotations, key, &copy, cluster.id())?;
                }
                let mut metadata =
                    json!({"labels": original["metadata"]["labels"], "annotations": annotations});
                metadata["labels"]["test"] = json!("$ID");
                let data = json!({"own": "x"});
                cluster.apply(&copy, USER, json!({"metadata": metadata, "data": data}))?;
                self.model.note_bystander(copy, data);
            }
            Step::Pause(pause) => cluster.pause(*pause),
            Step::Fault(fault) => cluster.inject(*fault)?,
        }
        if let Step::Edit(key) | Step::EditAsOperator(key) | Step::StripMarks(key) = step {
            self.model.note_edit(key);
        }
        // The operator may have seen the first deletion, and nothing of the successor's short life.
        if let Step::DeleteConfig(name, _) = step
            && self.replaced.contains(name)
        {
            self.note_absence(name);
        }
        let before = self.world.clone();
        step.apply_to(&mut self.world);
        if self.world != before {
            self.model.note(&self.world);
        }
        Ok(())
    }

    fn replace(
        &mut self,
        name: &'static str,
        gap: Duration,
        cluster: &mut impl Cluster,
    ) -> Result<()> {
        let config = self.world.configs.get(name);
        let Some(config) = config.filter(|config| config.health != Health::Orphaned) else {
            return Ok(());
        };
        let start = cluster.elapsed();
        cluster.delete(&Key::config(name), Propagation::Background)?;
        cluster.pause(gap);
        cluster.apply(&Key::config(name), USER, config.manifest(name))?;
        // A busy machine can stretch the gap beyond the grace period.
        if cluster.elapsed() - start >= GRACE {
            self.note_absence(name);
        }
        self.replaced.insert(name);
        Ok(())
    }

    fn note_absence(&mut self, config: &str) {
        let mut without = self.world.clone();
        without.configs.remove(config);
        self.model.note(&without);
        self.model.note(&self.world);
    }

    /// The rules for the round so far.
    pub fn expectation(&mut self, cluster: &impl Cluster) -> Expectation {
        // Only the process that knew an object's marks can tell that it is ours without them.
        if cluster.starts() != self.starts_at_rest {
            self.model.note_disowned(self.stripped.drain(..));
        }
        self.model.expectation()
    }

    /// Approves what an administrator would: deletions past a limit, and those of a config that was
    /// meant to take its objects along. Returns whether there were any.
    pub fn approve(&self, cluster: &mut impl Cluster) -> Result<bool> {
        let wants = |config: &str, cause: &str| match self.world.configs.get(config) {
            Some(config) => cause == "PruneLimit" && !config.health.is_frozen(),
            None => cause != "Deferred",
        };
        Ok(!approve_holds(cluster, wants)?.is_empty())
    }

    /// Starts the next round from what came about.
    pub fn end_round(&mut self, expected: Expectation, objects: Objects, cluster: &impl Cluster) {
        self.stripped.clear();
        self.replaced.clear();
        self.starts_at_rest = cluster.starts();
        self.model = expected.next_round(objects);
    }

    pub fn objects(cluster: &mut impl Cluster) -> Result<Objects> {
        let mut objects = Objects::new();
        for (_, resource, content) in KINDS {
            for item in cluster.list(&Key::new(resource, "", ""), OURS)? {
                let metadata = &item["metadata"];
                let text = |field: &str| metadata[field].as_str().unwrap_or_default();
                let has_marks = |map: &str| marks(&metadata[map]).next().is_some();
                let object = Object {
                    uid: text("uid").into(),
                    content: item.pointer(content).cloned().unwrap_or_default(),
                    is_marked: has_marks("labels") && has_marks("annotations"),
                };
                if text("deletionTimestamp").is_empty() {
                    objects.insert(Key::new(resource, text("namespace"), text("name")), object);
                }
            }
        }
        Ok(objects)
    }

    pub fn status_differences(&self, cluster: &mut impl Cluster) -> Result<Vec<String>> {
        let mut differences = Vec::new();
        for config in cluster.list(&Key::new("namespaceconfigs", "", ""), OURS)? {
            let name = config["metadata"]["name"]
                .as_str()
                .unwrap_or_default()
                .trim_start_matches("$ID-");
            let Some(declared) = self.world.configs.get(name) else {
                continue;
            };
            let demands = self
                .world
                .tenants
                .keys()
                .map(|subject| self.world.demand(name, subject));
            let selected: Vec<_> = demands.filter(|demand| demand.is_selected).collect();
            let is_failing = selected
                .iter()
                .any(|demand| demand.may_keep || demand.has_conflict);
            // A stopped config may hold what this one wants.
            let may_wait = self
                .world
                .configs
                .values()
                .any(|config| config.health.is_stopped())
                || self.model.has_disowned();
            let status = &config["status"];
            let is_ready = is_ready(&config);
            let is_right = declared.health.is_stopped()
                || status["subjects"]["selected"] == selected.len()
                    && (is_ready != is_failing || !is_ready && may_wait);
            if !is_right || status["observedGeneration"] != config["metadata"]["generation"] {
                let (count, generation) = (selected.len(), &config["metadata"]["generation"]);
                differences.push(format!("config {name}: expected generation {generation}, {count} selected, failing: {is_failing}; found {status}"));
            }
        }
        Ok(differences)
    }
}

fn relabel(cluster: &mut impl Cluster, name: &str, labels: &BTreeMap<&str, &str>) -> Result<()> {
    let labels = ["tier", "base", "extra", "tag"].map(|label| (label, labels.get(label).copied()));
    let patch = json!({"metadata": {"labels": Value::from_iter(labels)}});
    cluster.patch(&Key::namespace(name), &patch)
}

/// The garbage collector ends a deletion that is not in the background.
fn wait_until_gone(cluster: &mut impl Cluster, key: &Key) -> Result<()> {
    let deadline = cluster.elapsed() + LONGEST_FINALIZATION;
    while cluster.get(key)?.is_some() {
        ensure!(cluster.elapsed() < deadline, "{key:?} does not go");
        cluster.pause(POLL_PERIOD);
    }
    Ok(())
}

pub fn is_ready(config: &Value) -> bool {
    let mut conditions = config["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
