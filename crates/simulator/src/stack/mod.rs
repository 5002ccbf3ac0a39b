//! The model for generated values, `wait`, `after`, `priority`, marks that are put back, and lost rights.

mod history;

use std::collections::BTreeSet;

use nsconfig_histories::{Cluster, Key, Propagation, approve_holds, is_ready};
use serde_json::{Value, json};

use self::history::{SUBJECTS, Spec, Step, namespace, object, override_manifest};
use crate::failure::{Failure, ensure};
use crate::guarantees::Guarantees;
use crate::run::Family;
use crate::simulation::{Act, Simulation};
use crate::user::key_of;

#[derive(Default)]
pub struct Stack {
    spec: Option<Spec>,
    has_override: bool,
    tenants: [Tenant; SUBJECTS],
    /// How many operator processes there had been when it was last at rest.
    starts_at_rest: usize,
}

#[derive(Default)]
struct Tenant {
    password: Option<Value>,
    ready_versions: BTreeSet<String>,
    /// The disk's annotations under `deletionPolicy: Delete`.
    saved_marks: Option<Value>,
    /// One process saw the disk go from `Delete` to `Retain`, and no template has said `Delete` since.
    must_keep_disk: bool,
    was_deletable_at_rest: bool,
}

impl Tenant {
    fn check(&mut self, key: &Key, act: &Act) -> Result<(), Failure> {
        let Some(new) = &act.change.new else {
            let may_go = key.name == "password" || (key.name == "disk" && !self.must_keep_disk);
            ensure!(may_go, "data stays", "{key:?} was deleted");
            return Ok(());
        };
        let data = &new.object["data"];
        match key.name.as_str() {
            "password" => ensure!(
                data["pin"].is_string() && *self.password.get_or_insert(data.clone()) == *data,
                "a generated value never changes",
                "{key:?} has another"
            ),
            "client" => ensure!(
                self.ready_versions
                    .contains(data["version"].as_str().unwrap_or_default()),
                "an object waits for what it comes after",
                "{key:?} got {data} before its server was ready"
            ),
            _ => {}
        }
        Ok(())
    }
}

impl Stack {
    fn differences(
        &self,
        spec: &Spec,
        simulation: &mut Simulation,
    ) -> Result<Vec<String>, Failure> {
        let version = format!("v{}", spec.version);
        let mode = if self.has_override { "high" } else { "low" };
        let mut differences = Vec::new();
        for (subject, tenant) in self.tenants.iter().enumerate() {
            let has_client = simulation.get(&object("client", subject))?.is_some();
            let mut check = |name: &str, is_right: &dyn Fn(&Value) -> bool| {
                let found = simulation.get(&object(name, subject))?.unwrap_or_default();
                differences
                    .extend((!is_right(&found)).then(|| format!("{subject}: {name} is {found}")));
                Ok::<(), Failure>(())
            };
            let secret_type = format!("example.com/t{}", spec.secret_type);
            check("password", &|it| it["type"] == secret_type)?;
            check("server", &|it| {
                it["data"] == json!({"version": version, "mode": mode})
            })?;
            check("client", &|it| {
                (it["data"]["version"] == version) == tenant.ready_versions.contains(&version)
            })?;
            check("disk", &|it| {
                let is_retained = it["metadata"]["annotations"]
                    .to_string()
                    .contains("Retained");
                match spec.disk {
                    Some(_) => !it.is_null() && !is_retained,
                    // A client that is still to come may be its successor.
                    None if !has_client && !it.is_null() => true,
                    None => is_retained || (it.is_null() && !tenant.must_keep_disk),
                }
            })?;
        }
        let config = simulation.get(&Key::config("stack"))?.unwrap_or_default();
        let are_ready = self.are_ready(spec);
        let is_stalled = config["status"].to_string().contains("NotReady");
        if is_ready(&config) != are_ready || is_stalled == are_ready {
            differences.push(format!("the status is {}", config["status"]));
        }
        Ok(differences)
    }

    fn are_ready(&self, spec: &Spec) -> bool {
        let version = format!("v{}", spec.version);
        let mut tenants = self.tenants.iter();
        tenants.all(|tenant| tenant.ready_versions.contains(&version))
    }

    fn end_round(&mut self, spec: &Spec, simulation: &mut Simulation) -> Result<(), Failure> {
        let had_one_process = simulation.counts.starts == self.starts_at_rest;
        self.starts_at_rest = simulation.counts.starts;
        for (subject, tenant) in self.tenants.iter_mut().enumerate() {
            let is_deletable = spec.disk == Some("Delete");
            let was_deletable = std::mem::replace(&mut tenant.was_deletable_at_rest, is_deletable);
            tenant.must_keep_disk |=
                was_deletable && had_one_process && spec.disk == Some("Retain");
            if let Some(mut disk) = simulation.get(&object("disk", subject))?
                && is_deletable
            {
                tenant.saved_marks = Some(disk["metadata"]["annotations"].take());
            }
        }
        Ok(())
    }
}

impl Family for Stack {
    type Step = Step;

    fn generate(seed: u64) -> Vec<Vec<Step>> {
        history::generate(seed)
    }

    fn start(simulation: &mut Simulation) -> Result<Self, Failure> {
        for subject in 0..SUBJECTS {
            let labelled = json!({"metadata": {"labels": {"member": "true"}}});
            simulation.apply(&Key::namespace(&namespace(subject)), "user", labelled)?;
        }
        Ok(Self::default())
    }

    fn perform(
        &mut self,
        step: &Step,
        simulation: &mut Simulation,
        _: &mut Guarantees,
    ) -> Result<(), Failure> {
        let annotated = |annotations: &Value| json!({"metadata": {"annotations": annotations}});
        match step {
            Step::Apply(spec) => {
                simulation.apply(&Key::config("stack"), "user", spec.manifest())?;
                for tenant in &mut self.tenants {
                    tenant.must_keep_disk &= spec.disk != Some("Delete");
                }
                self.spec = Some(spec.clone());
            }
            Step::SetOverride(is_present) => {
                let key = Key::config("override");
                match is_present {
                    true => simulation.apply(&key, "user", override_manifest())?,
                    false => simulation.delete(&key, Propagation::Background)?,
                }
                self.has_override = *is_present;
            }
            Step::ReportReady(subject) => {
                let key = object("server", *subject);
                let server = simulation.get(&key)?.unwrap_or_default();
                if let Some(version) = server["data"]["version"].as_str() {
                    simulation.patch(&key, &annotated(&json!({"ready": version})))?;
                    self.tenants[*subject].ready_versions.insert(version.into());
                }
            }
            Step::ReplayMarks(subject) => {
                if let Some(marks) = &self.tenants[*subject].saved_marks {
                    simulation.patch(&object("disk", *subject), &annotated(marks))?;
                }
            }
            Step::Forbid(resource) => simulation.forbidden = *resource,
            Step::Pause(pause) => simulation.pause(*pause),
            Step::Fault(fault) => simulation.inject(*fault),
        }
        Ok(())
    }

    fn check_acts(
        &mut self,
        simulation: &mut Simulation,
        guarantees: &mut Guarantees,
    ) -> Result<(), Failure> {
        for act in simulation.take_acts() {
            guarantees.check(&act)?;
            let key = key_of(&act.change.address);
            let subject = (0..SUBJECTS).find(|subject| object(&key.name, *subject) == key);
            if let Some(subject) = subject {
                self.tenants[subject].check(&key, &act)?;
            }
        }
        Ok(())
    }

    fn try_to_end_round(&mut self, simulation: &mut Simulation) -> Result<Vec<String>, Failure> {
        if let Some(resource) = simulation.forbidden.take() {
            // What was not saved meanwhile is saved a while after the right is back.
            return Ok(vec![format!("{resource} were forbidden")]);
        }
        if !approve_holds(simulation, |_, _| true)?.is_empty() {
            return Ok(vec!["deletions wait for approval".into()]);
        }
        let Some(spec) = self.spec.clone() else {
            return Ok(Vec::new());
        };
        let differences = self.differences(&spec, simulation)?;
        if differences.is_empty() {
            self.end_round(&spec, simulation)?;
        }
        Ok(differences)
    }

    fn is_at_peace(&self, simulation: &mut Simulation) -> Result<bool, Failure> {
        let config = simulation.get(&Key::config("stack"))?.unwrap_or_default();
        Ok(is_ready(&config) && config["status"]["warnings"].is_null())
    }
}
