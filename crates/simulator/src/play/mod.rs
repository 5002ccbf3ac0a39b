//! Plays a history on a simulation, and keeps a record of it. It judges nothing.

mod churn;
mod configs;
pub mod ending;
mod noise;
pub mod record;
mod repository;
pub mod status;
mod tampering;
mod waiting;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use self::churn::Churning;
use self::record::{Calm, Moment, Record};
use self::repository::Repository;
use crate::history::world::{self, SubjectKind};
use crate::history::{Action, Feature, History, Step};
use crate::product::{Time, Write};
use crate::simulation::Simulation;
use crate::store::{Actor, Address, Objects};

/// Faults that the history does not name go on for this long after a step.
pub const ROUGH_TIME: Duration = Duration::from_secs(40);

struct Player {
    simulation: Simulation,
    repository: Repository,
    record: Record,
    churn: Vec<Churning>,
    tenants: usize,
    last_config_deletion: Time,
}

pub fn play(history: &History, is_traced: bool) -> Record {
    let mut player = Player {
        simulation: Simulation::new(history.schedule, is_traced),
        repository: Repository::default(),
        record: Record::default(),
        churn: Vec::new(),
        tenants: history.tenants,
        last_config_deletion: Time::default(),
    };
    player.simulation.store.default_class = Some("standard");
    for object in world::objects(
        history.tenants,
        &subject_kinds(history),
        history.private_value,
    ) {
        player.write(
            Write::Create,
            "kubectl-create",
            &Address::of(&object),
            &object,
        );
    }
    player.note(None, Calm::None);
    for step in &history.past {
        player.simulation.network.calm_from = player.simulation.now() + ROUGH_TIME;
        player.take(step);
    }
    player.end_faults();
    player.record.sequel = player.note(None, Calm::None);
    history.sequel.iter().for_each(|step| player.take(step));
    player.end(history.comparison);
    Record {
        changes: player.simulation.store.changes_after(0).to_vec(),
        troubles: player.simulation.troubles,
        counts: player.simulation.counts,
        ..player.record
    }
}

fn subject_kinds(history: &History) -> Vec<&'static SubjectKind> {
    let kinds = history
        .steps()
        .filter_map(|step| match step.action.inner() {
            Action::Apply(_, kind, _) => Some((kind.plural, *kind)),
            _ => None,
        });
    BTreeMap::from_iter(kinds).into_values().collect()
}

impl Player {
    fn objects(&self) -> &Objects {
        self.simulation.store.objects()
    }

    fn take(&mut self, step: &Step) {
        if self.record.restless.is_none() {
            self.simulation.trace(format_args!("=== {}", step.feature));
            if self.perform(&step.action, step.feature) {
                self.note(Some(step.feature), Calm::None);
            }
        }
    }

    /// Returns whether it did something of which no moment tells yet.
    fn perform(&mut self, action: &Action, feature: Feature) -> bool {
        match action {
            Action::Apply(name, kind, edits) => {
                self.apply(self.repository.edited(name, kind, edits))
            }
            Action::DeleteConfig(name, propagation) => {
                return self.delete_config(name, *propagation);
            }
            Action::Approve(name) => {
                let addresses = self.repository.addresses(name);
                return addresses.iter().any(|it| self.approve(name, it));
            }
            Action::Create(object) => return self.create(object),
            Action::Patch(address, patch) => return self.patch(address, patch),
            Action::Delete(address) => return self.delete(address),
            Action::Tamper(address, tampering) => return self.tamper(address, tampering).is_some(),
            Action::Outage(namespace, is_out) => {
                let Simulation {
                    controllers, store, ..
                } = &mut self.simulation;
                controllers.set_outage(namespace, *is_out, store);
            }
            Action::InstallWebhook(webhook) => self.simulation.store.webhook = Some(*webhook),
            Action::Revoke(revocation) => self.simulation.revoke(Some(*revocation)),
            Action::Fault(fault) => self.simulation.inject(*fault),
            Action::Noise(noise) => return self.make_noise(noise).is_some(),
            Action::Churn(churn) => self.start_churn(churn),
            Action::Previewed(action) => self.preview(action, feature),
            Action::Wait(duration) => self.wait(*duration),
            Action::Rest => drop(self.rest()),
            Action::Finish => drop(self.finish()),
        }
        !matches!(
            action,
            Action::Previewed(_) | Action::Wait(_) | Action::Rest | Action::Finish
        )
    }

    /// Returns the moment's number.
    fn note(&mut self, step: Option<Feature>, calm: Calm) -> usize {
        let objects = self.objects().clone();
        self.repository.follow_status(&objects);
        let configs = self.repository.applied().clone();
        let mut statements = BTreeMap::<_, Vec<_>>::new();
        for revision in configs.values().flat_map(|it| &it.revisions) {
            let latest = configs[revision.name].latest();
            for statement in revision.statements(latest, &objects, self.simulation.now()) {
                let address = statement.address.clone();
                statements.entry(address).or_default().push(statement);
            }
        }
        self.record.moments.push(Moment {
            time: self.simulation.now(),
            version: self.simulation.store.version(),
            step,
            calm,
            objects,
            configs,
            statements,
        });
        self.record.moments.len() - 1
    }

    /// Returns whether the server took it.
    fn write(&mut self, verb: Write, manager: &str, address: &Address, body: &Value) -> bool {
        let result = (self.simulation.store).write(Actor::User, manager, verb, address, body);
        self.simulation.trace(format_args!(
            "{verb:?} {address} {body}: {:?}",
            result.as_ref().err()
        ));
        result.is_ok()
    }

    fn create(&mut self, object: &Value) -> bool {
        self.write(Write::Apply, "user", &Address::of(object), object)
    }

    fn patch(&mut self, address: &Address, patch: &Value) -> bool {
        self.write(Write::MergePatch, "kubectl", address, patch)
    }

    fn delete(&mut self, address: &Address) -> bool {
        self.write(Write::Delete, "kubectl", address, &json!({}))
    }
}
