//! Plays one history against a real operator, and checks the cluster after each round.

use std::path::Path;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use nsconfig_histories::{
    Cluster, Expectation, Fault, HUB, Key, OWN_NAMESPACE, Player, Propagation, Step,
};
use serde_json::{Value, json};

use super::cluster::{Plane, RealCluster, path};
use super::{Args, Sabotage, Tally};

const POLL_PERIOD: Duration = Duration::from_millis(400);

pub struct Referee<'a> {
    arguments: &'a Args,
    cluster: RealCluster<'a>,
    tally: Arc<Tally>,
    player: Player,
    /// The steps so far, each with its time.
    pub journal: Vec<String>,
}

impl<'a> Referee<'a> {
    pub fn new(
        arguments: &'a Args,
        plane: &'a Plane,
        binary: &Path,
        tally: Arc<Tally>,
    ) -> Result<Self> {
        let mut cluster = RealCluster::start(plane, binary, tally.clone())?;
        Ok(Self {
            arguments,
            player: Player::new(&mut cluster)?,
            cluster,
            tally,
            journal: Vec::new(),
        })
    }

    pub fn log(&self) -> String {
        self.cluster.log()
    }

    pub fn play(&mut self, rounds: &[Vec<Step>]) -> Result<()> {
        for (round, steps) in rounds.iter().enumerate() {
            for step in steps {
                self.write_down(&format!("{step:?}"));
                self.player.perform(step, &mut self.cluster)?;
            }
            self.cluster.inject(Fault::Start)?;
            self.write_down(&format!("--- end of round {round}"));
            self.check(round)?;
        }
        Ok(())
    }

    fn write_down(&mut self, text: &str) {
        let now = humantime::format_rfc3339_millis(std::time::SystemTime::now());
        self.journal.push(format!("{now} {text}"));
    }

    fn check(&mut self, round: usize) -> Result<()> {
        let expected = self.player.expectation(&self.cluster);
        self.set_clock(round)?;
        if let Some(sabotage) = self.arguments.sabotage.filter(|_| round == 1) {
            self.sabotage(sabotage, &expected)?;
        }
        let deadline = Instant::now() + self.arguments.patience;
        loop {
            sleep(POLL_PERIOD);
            self.cluster.ensure_running()?;
            self.player.approve(&mut self.cluster)?;
            let is_late = Instant::now() > deadline;
            let has_caught_up = self.has_caught_up(round)?;
            if !has_caught_up && !is_late {
                continue;
            }
            let expected = self.player.expectation(&self.cluster);
            let mut differences = self.player.status_differences(&mut self.cluster)?;
            if !differences.is_empty() && !is_late {
                continue;
            }
            let objects = Player::objects(&mut self.cluster)?;
            differences.extend(expected.differences(&objects));
            self.check_deletions(&expected)?;
            if !has_caught_up {
                differences
                    .push("the clock config's object was not replaced, or a request hangs".into());
            }
            if differences.is_empty() {
                self.player.end_round(expected, objects, &self.cluster);
                return Ok(());
            }
            if is_late {
                bail!(
                    "the cluster differs from the model:\n  {}",
                    differences.join("\n  ")
                );
            }
        }
    }

    /// Changes a namespace and a config. An operator that follows both has seen the whole round.
    fn set_clock(&mut self, round: usize) -> Result<()> {
        let labels = json!({"clock": format!("$ID-{round}")});
        self.cluster.patch(
            &Key::namespace(HUB),
            &json!({"metadata": {"labels": labels}}),
        )?;
        let template =
            format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: clock-{round}}} }}");
        let spec = json!({"labelSelector": {"matchLabels": labels}, "templates": [{"objectTemplate": template}]});
        self.cluster.apply(
            &Key::config("clock"),
            "user",
            json!({"metadata": {"labels": {"test": "$ID"}}, "spec": spec}),
        )
    }

    fn has_caught_up(&mut self, round: usize) -> Result<bool> {
        let is_quiet = self.cluster.proxy.is_quiet();
        let mut shows = |round| {
            anyhow::Ok(
                self.cluster
                    .get(&Key::new("configmaps", HUB, &format!("clock-{round}")))?
                    .is_some(),
            )
        };
        Ok(is_quiet && shows(round)? && (round == 0 || !shows(round - 1)?))
    }

    fn check_deletions(&self, expected: &Expectation) -> Result<()> {
        let mut deletions = self.cluster.deletions();
        deletions.retain(|key| key.namespace != OWN_NAMESPACE && !key.name.starts_with("clock-"));
        self.tally.count_deletions(deletions.len());
        let describe = |key: &Key| {
            Some(format!(
                "{key:?}, which is {}",
                expected.objection_to_deleting(key)?
            ))
        };
        let wrong: Vec<String> = deletions.iter().filter_map(describe).collect();
        ensure!(
            wrong.is_empty(),
            "by the audit log, the operator deleted:\n  {}",
            wrong.join("\n  ")
        );
        Ok(())
    }

    fn sabotage(&mut self, sabotage: Sabotage, expected: &Expectation) -> Result<()> {
        let objects = Player::objects(&mut self.cluster)?;
        for key in objects.keys().filter(|key| {
            key.resource != "namespaces" && expected.objection_to_deleting(key).is_some()
        }) {
            match sabotage {
                Sabotage::Audit => drop(self.cluster.sandbox.account().request(
                    "DELETE",
                    &path(key),
                    "",
                    &Value::Null,
                )?),
                Sabotage::State => self.cluster.delete(key, Propagation::Background)?,
            }
        }
        Ok(())
    }
}
