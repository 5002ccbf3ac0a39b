//! The model for one config over a fleet: waves, budgets, suspensions, `Once` and aggregates.

mod history;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nsconfig_histories::{Cluster, HUB, Key, Propagation, approve_holds, is_ready};
use nsconfig_object::Time;
use serde_json::{Value, json};

use self::history::{SUBJECTS, Spec, Step, WAVES, name_of, wave_of};
use crate::failure::{Failure, ensure};
use crate::guarantees::Guarantees;
use crate::run::Family;
use crate::simulation::{Act, Simulation};
use crate::user::key_of;

/// Less than the budget's ten minutes, since a deletion may come a while after it was counted.
const BUDGET_WINDOW: Duration = Duration::from_secs(450);
const ALWAYS_ALLOWED: usize = 10;

#[derive(Default)]
pub struct Fleet {
    spec: Option<Spec>,
    members: BTreeSet<usize>,
    /// The versions that may have been rolled out whole.
    good_versions: BTreeSet<String>,
    approved_versions: BTreeSet<String>,
    /// When each subject first got each version.
    arrivals: BTreeMap<(String, usize), Time>,
    /// Since the last approval.
    deletions: Vec<(Time, usize)>,
    round: Round,
}

/// What has held since the operator was last at rest.
#[derive(Default)]
struct Round {
    suspended: Option<usize>,
    selected: BTreeSet<usize>,
    /// Subjects that had their `Once` object, and lost it while they stayed selected.
    had_once: BTreeSet<usize>,
    is_approved: bool,
}

impl Fleet {
    fn selected(&self) -> BTreeSet<usize> {
        let is_selected = |subject: &usize| {
            self.spec
                .as_ref()
                .is_some_and(|spec| !spec.is_narrow || wave_of(*subject) == 0)
        };
        self.members.iter().copied().filter(is_selected).collect()
    }

    fn set_member(
        &mut self,
        subject: usize,
        is_member: bool,
        simulation: &mut Simulation,
    ) -> Result<(), Failure> {
        let labels = json!({"member": is_member.to_string(), "wave": wave_of(subject).to_string()});
        for resource in ["namespaces", "teams"] {
            let key = Key::new(resource, "", &name_of(subject));
            simulation.apply(&key, "user", json!({"metadata": {"labels": labels}}))?;
        }
        self.members.retain(|member| *member != subject);
        self.members.extend(is_member.then_some(subject));
        Ok(())
    }

    fn check_wave(&mut self, act: &Act, subject: usize, version: &str) -> Result<(), Failure> {
        self.arrivals
            .entry((version.to_owned(), subject))
            .or_insert(act.time);
        for earlier in (0..subject).filter(|earlier| wave_of(*earlier) < wave_of(subject)) {
            let (_, soak) = WAVES[wave_of(earlier)];
            let soaked = self
                .arrivals
                .get(&(version.to_owned(), earlier))
                .map(|time| act.time.since(*time));
            ensure!(
                soaked >= Some(soak),
                "no subject gets a revision before its wave",
                "subject {subject} got {version}, which subject {earlier} has had for {soaked:?}"
            );
        }
        Ok(())
    }

    fn check_budget(&mut self, spec: &Spec, act: &Act, subject: usize) -> Result<(), Failure> {
        if self.round.is_approved {
            return Ok(());
        }
        self.deletions
            .retain(|(time, _)| act.time.since(*time) < BUDGET_WINDOW);
        self.deletions.push((act.time, subject));
        let subjects = BTreeSet::from_iter(self.deletions.iter().map(|(_, subject)| subject));
        let fits = match spec.prune_limit {
            Some(limit) => self.deletions.len() <= limit,
            None => subjects.len() <= ALWAYS_ALLOWED.max(self.selected().len()),
        };
        let count = self.deletions.len();
        ensure!(
            fits,
            "one slip cannot empty the fleet",
            "{count} deletions with no approval"
        );
        Ok(())
    }

    fn differences(
        &self,
        spec: &Spec,
        simulation: &mut Simulation,
    ) -> Result<Vec<String>, Failure> {
        let mut differences = Vec::new();
        let selected = self.selected();
        for subject in (0..SUBJECTS).filter(|subject| spec.suspended_for != Some(*subject)) {
            let app = simulation.get(&spec.object("app", subject))?;
            let version = app.as_ref().and_then(|app| app["data"]["version"].as_str());
            let is_right = match version {
                _ if !selected.contains(&subject) => app.is_none(),
                // What a canary held before stays, as it cannot be written.
                _ if spec.is_bad && wave_of(subject) == 0 => true,
                Some(version) if spec.is_bad => self.good_versions.contains(version),
                _ => version == Some(&format!("v{}", spec.version)),
            };
            differences.extend((!is_right).then(|| format!("subject {subject} has {version:?}")));

            let has_once = simulation.get(&spec.object("once", subject))?.is_some();
            let is_new = selected.contains(&subject) && !self.round.selected.contains(&subject);
            let should_have = spec.has_once
                && selected.contains(&subject)
                && !self.round.had_once.contains(&subject);
            if has_once != should_have && !(is_new && self.round.had_once.contains(&subject)) {
                differences.push(format!("subject {subject} has its Once object: {has_once}"));
            }
        }
        if spec.has_aggregate {
            let found = simulation
                .get(&Key::new("configmaps", HUB, "members"))?
                .unwrap_or_default();
            let names: String = selected
                .iter()
                .map(|subject| name_of(*subject) + " ")
                .collect();
            if found["data"]["names"] != names + "." {
                differences.push(format!("the aggregate is {}", found["data"]));
            }
        }
        let config = simulation.get(&spec.key())?.unwrap_or_default();
        let is_halted = config["status"].to_string().contains("RolloutHalted");
        if is_halted != spec.is_bad
            || (spec.suspended_for.is_none() && is_ready(&config) == spec.is_bad)
        {
            differences.push(format!("the status is {}", config["status"]));
        }
        Ok(differences)
    }
}

impl Family for Fleet {
    type Step = Step;

    fn generate(seed: u64) -> Vec<Vec<Step>> {
        history::generate(seed)
    }

    fn start(simulation: &mut Simulation) -> Result<Self, Failure> {
        simulation.apply(&Key::namespace(HUB), "user", json!({}))?;
        let mut fleet = Self::default();
        for subject in 0..SUBJECTS {
            fleet.set_member(subject, true, simulation)?;
        }
        Ok(fleet)
    }

    fn perform(
        &mut self,
        step: &Step,
        simulation: &mut Simulation,
        guarantees: &mut Guarantees,
    ) -> Result<(), Failure> {
        let began = simulation.now();
        match (step, self.spec.clone()) {
            (Step::Apply(spec), _) => {
                simulation.apply(&spec.key(), "user", spec.manifest())?;
                self.good_versions
                    .extend((!spec.is_bad).then(|| format!("v{}", spec.version)));
                self.round
                    .suspended
                    .take_if(|subject| spec.suspended_for != Some(*subject));
                self.spec = Some(spec.clone());
            }
            (Step::SetMember(subject, is_member), _) => {
                self.set_member(*subject, *is_member, simulation)?
            }
            (Step::Pause(pause), _) => simulation.pause(*pause),
            (Step::Fault(fault), _) => simulation.inject(*fault),
            (_, None) => {}
            (Step::Replace(gap), Some(spec)) => {
                simulation.delete(&spec.key(), Propagation::Background)?;
                guarantees.note_wanted(BTreeSet::new(), began);
                simulation.pause(*gap);
                simulation.apply(&spec.key(), "user", spec.manifest())?;
            }
            (Step::EditObject(subject), Some(spec)) => {
                simulation.patch(
                    &spec.object("app", *subject),
                    &json!({"data": {"version": "drift"}}),
                )?;
            }
            (Step::DeleteObject(subject), Some(spec)) => {
                simulation.delete(&spec.object("app", *subject), Propagation::Background)?
            }
            (Step::DeleteOnce(subject), Some(spec)) if self.round.selected.contains(subject) => {
                simulation.delete(&spec.object("once", *subject), Propagation::Background)?;
                self.round.had_once.insert(*subject);
            }
            (Step::DeleteOnce(_), _) => {}
        }
        let selected = self.selected();
        self.round
            .selected
            .retain(|subject| selected.contains(subject));
        let objects_of = |spec: &Spec| {
            let of_subject =
                |subject: &usize| ["app", "once"].map(|template| spec.object(template, *subject));
            selected.iter().flat_map(of_subject).collect()
        };
        guarantees.note_wanted(
            self.spec.as_ref().map(objects_of).unwrap_or_default(),
            began,
        );
        Ok(())
    }

    fn check_acts(
        &mut self,
        simulation: &mut Simulation,
        guarantees: &mut Guarantees,
    ) -> Result<(), Failure> {
        let spec = self.spec.clone().unwrap_or_default();
        for act in simulation.take_acts() {
            let deleted = guarantees.check(&act)?;
            let key = key_of(&act.change.address);
            let is_about = |subject: &usize| {
                key.resource == "configmaps" && key.name.ends_with(&name_of(*subject))
            };
            let Some(subject) = (0..SUBJECTS).find(is_about) else {
                continue;
            };
            ensure!(
                self.round.suspended != Some(subject),
                "a suspended subject is left alone",
                "{key:?} was written"
            );
            if deleted.is_some() {
                guarantees.check_timing(&act, &key)?;
                self.check_budget(&spec, &act, subject)?;
            }
            let data = act
                .change
                .new
                .as_ref()
                .map_or(&Value::Null, |new| &new.object["data"]);
            if let Some(version) = data["version"]
                .as_str()
                .filter(|version| spec.has_waves && *version != "drift")
            {
                let is_free = !spec.is_gated
                    || wave_of(subject) == 0
                    || self.approved_versions.contains(version);
                ensure!(
                    is_free,
                    "a wave waits for its approval",
                    "subject {subject} got {version}"
                );
                self.check_wave(&act, subject, version)?;
            }
        }
        Ok(())
    }

    fn try_to_end_round(&mut self, simulation: &mut Simulation) -> Result<Vec<String>, Failure> {
        let Some(spec) = self.spec.clone() else {
            return Ok(Vec::new());
        };
        if !approve_holds(simulation, |_, _| true)?.is_empty() {
            self.round.is_approved = true;
            self.deletions.clear();
            return Ok(vec!["deletions wait for approval".into()]);
        }
        let config = simulation.get(&spec.key())?.unwrap_or_default();
        let rollout = &config["status"]["rollout"];
        if rollout["waitingFor"] == "Approval" {
            let token = format!(
                "{}-{}",
                rollout["revision"].as_str().unwrap_or_default(),
                rollout["wave"]
            );
            simulation.patch(
                &spec.key(),
                &json!({"metadata": {"annotations": {"nsconfig.io/approve-wave": token}}}),
            )?;
            self.approved_versions.insert(format!("v{}", spec.version));
            return Ok(vec!["a wave waits for approval".into()]);
        }
        let differences = self.differences(&spec, simulation)?;
        if differences.is_empty() {
            let mut selected = self.selected();
            let mut had_once = BTreeSet::new();
            for subject in (0..SUBJECTS).filter(|subject| {
                selected.contains(subject) || spec.suspended_for == Some(*subject)
            }) {
                had_once.extend(
                    simulation
                        .get(&spec.object("once", subject))?
                        .is_none()
                        .then_some(subject),
                );
            }
            selected.retain(|subject| spec.suspended_for != Some(*subject));
            self.round = Round {
                suspended: spec.suspended_for,
                selected,
                had_once,
                is_approved: false,
            };
        }
        Ok(differences)
    }

    fn is_at_peace(&self, simulation: &mut Simulation) -> Result<bool, Failure> {
        let Some(spec) = &self.spec else {
            return Ok(true);
        };
        let config = simulation.get(&spec.key())?.unwrap_or_default();
        Ok(!spec.is_bad && config["status"]["warnings"].is_null())
    }
}
