//! Doing what means nothing.

use std::time::Duration;

use fastrand::Rng;
use nsconfig_histories::{Fault, Propagation};
use serde_json::json;

use super::Player;
use super::record::Calm;
use super::status::Status;
use super::tampering::as_file;
use crate::history::Noise;
use crate::history::config::{Config, ConfigName, Layout};
use crate::history::world::SUBJECT_KINDS;
use crate::product::{KEY_SECRET, OWN_NAMESPACE, Time};
use crate::store::{Actor, Address};

/// Shorter than any grace period.
const ABSENCE: Duration = Duration::from_secs(8);

impl Player {
    /// None where it does not apply, or would mean something.
    pub(super) fn make_noise(&mut self, noise: &Noise) -> Option<()> {
        match noise {
            Noise::Rename(name) => self.lay_out(name, |it| it.is_renamed ^= true)?,
            Noise::Divide(name) => self.lay_out(name, |it| it.is_split ^= true)?,
            Noise::Reorder(name) => self.lay_out(name, |it| it.is_reversed ^= true)?,
            Noise::ForceSync(name) => {
                let config = self.replaceable(name)?;
                self.delete_config(name, Propagation::Background);
                self.run_for(ABSENCE);
                self.apply(config);
            }
            Noise::Remake(address) => {
                let stored = self.objects().get(address)?.clone();
                stored.object["metadata"]["finalizers"].as_null()?;
                self.delete(address);
                self.run_for(ABSENCE);
                self.create(&as_file(address, &stored.object));
            }
            Noise::Flap(address) => {
                let label = |value| json!({"metadata": {"labels": {"member": value}}});
                let value =
                    self.objects().get(address)?.object["metadata"]["labels"]["member"].clone();
                self.patch(address, &label(json!(null)));
                self.run_for(ABSENCE);
                self.patch(address, &label(value));
            }
            Noise::Slip(name, edit) => {
                let config = self.repository.latest(name)?;
                // An edit in mid roll-out rightly starts it again.
                let is_settled = self.record.end().shows(name, |it| it.is_rolled_out());
                is_settled.then(|| self.apply(config.edited(std::slice::from_ref(edit), None)))?;
                self.run_for(ABSENCE);
                self.apply(Config::clone(&config));
            }
            Noise::Restart => self.restart(),
            Noise::FailOver => self.simulation.inject(Fault::TwoLeaders(Duration::ZERO)),
            Noise::Restore { is_beside_operator } => self
                .is_restorable()
                .then(|| self.restore(*is_beside_operator))?,
            Noise::DeleteStored | Noise::DeleteKey => {
                let is_meant = |it: &Address| {
                    it.namespace == OWN_NAMESPACE
                        && (it.name == KEY_SECRET) == matches!(noise, Noise::DeleteKey)
                };
                for address in self.objects().addresses(|it, _| is_meant(it)) {
                    self.delete(&address);
                }
                self.run_for(Duration::from_secs(60));
                self.restart();
            }
        }
        self.run_for(Duration::from_secs(2));
        Some(())
    }

    /// Under `ownerReferences`, Kubernetes deletes a config's objects with it. A config that cannot
    /// run, or does not, takes nothing over.
    fn replaceable(&self, name: ConfigName) -> Option<Config> {
        let config = self.repository.latest(name)?;
        let mut states = self.record.moments.iter().filter_map(|it| it.config(name));
        let is_replaceable = !states.any(|it| it.is("ownerReferences"))
            && !config.has_syntax_error
            && !config.is("suspend");
        is_replaceable.then(|| Config::clone(&config))
    }

    fn lay_out(&mut self, name: ConfigName, change: fn(&mut Layout)) -> Option<()> {
        let mut config = self.replaceable(name)?;
        let before = config.manifests();
        // A render that is refused keeps nothing that another config's name is on.
        let is_undisputed = |it: Status| it.failures().all(|it| it["reason"] != "Conflict");
        self.record.end().shows(name, is_undisputed).then_some(())?;
        change(&mut config.layout);
        (config.manifests() != before).then(|| self.apply(config))
    }

    fn restart(&mut self) {
        self.simulation.inject(Fault::Kill);
        self.simulation.inject(Fault::Start);
    }

    /// After a restore, a deleted config looks like one that is still to come, and a subject like any before it of its name.
    fn is_restorable(&self) -> bool {
        let last_rest = self.record.moments.iter().rfind(|it| it.calm == Calm::Rest);
        let mut changes = self.simulation.store.changes_after(0).iter();
        let has_new_subject = changes.any(|it| {
            it.is_deletion()
                && SUBJECT_KINDS
                    .iter()
                    .any(|kind| kind.plural == it.address.plural)
                && self.objects().get(&it.address).is_some()
        });
        let deleted = self.last_config_deletion;
        (deleted == Time::default() || last_rest.is_some_and(|it| deleted < it.time))
            && !has_new_subject
    }

    /// Namespaces come first and configs last, since no operator can wait for what it cannot know
    /// is coming. The rest come in any order.
    fn restore(&mut self, is_beside_operator: bool) {
        let backup = self.objects().clone();
        let mut addresses = backup.addresses(|it, _| it.plural != "events");
        self.simulation.inject(Fault::Kill);
        // What the old process sent last still reaches the old cluster.
        self.run_for(Duration::from_millis(100));
        for address in self.objects().addresses(|_, _| true) {
            self.simulation.store.remove(&address, Actor::Restore);
        }
        self.simulation.store.compact();
        Rng::with_seed(self.simulation.store.version()).shuffle(&mut addresses);
        addresses.sort_by_key(|it| {
            (
                !comes_with_installation(it),
                it.plural != "namespaces",
                it.served().is_config(),
            )
        });
        for address in addresses {
            if is_beside_operator && !comes_with_installation(&address) {
                self.simulation.inject(Fault::Start);
                self.run_for(Duration::from_millis(20));
            }
            let saved = backup.get(&address).expect("it was found there");
            self.simulation.store.restore(&address, saved);
        }
        self.simulation.inject(Fault::Start);
    }
}

fn comes_with_installation(address: &Address) -> bool {
    address.plural == "customresourcedefinitions"
        || [OWN_NAMESPACE, KEY_SECRET].contains(&address.name.as_str())
}
