//! What an administrator does with configs: apply, delete, approve and preview.

use std::sync::Arc;
use std::time::Duration;

use nsconfig_histories::{Propagation, merge_patch};
use serde_json::{Value, json};

use super::record::{Calm, Moment, Preview};
use super::{Player, status, tampering};
use crate::history::config::{Config, ConfigName};
use crate::history::{Action, Feature};
use crate::product::{self, Write};
use crate::store::{Address, Stored};
use crate::transport::directly;

impl Player {
    /// What an earlier layout stored, and this one does not, is pruned.
    pub(super) fn apply(&mut self, config: Config) {
        let mut pruned = self.repository.addresses(config.name);
        for manifest in config.manifests() {
            let address = Address::of(&manifest);
            pruned.retain(|it| *it != address);
            let is_there = self.objects().get(&address).is_some();
            let mut body = manifest;
            body["status"] = self.objects().value(&address)["status"].clone();
            body["metadata"]["annotations"] =
                self.objects().value(&address)["metadata"]["annotations"].clone();
            let verb = if is_there {
                Write::Replace
            } else {
                Write::Create
            };
            assert!(
                self.write(verb, "git", &address, &body),
                "the server stores any config"
            );
        }
        for address in pruned {
            self.delete(&address);
            self.last_config_deletion = self.simulation.now();
        }
        self.repository.note_applied(config);
    }

    pub(super) fn delete_config(&mut self, name: ConfigName, propagation: Propagation) -> bool {
        let Some(config) = self.repository.latest(name) else {
            return false;
        };
        let now = self.simulation.now();
        for statement in self.record.moments.iter().flat_map(Moment::all_statements) {
            let is_kept =
                propagation == Propagation::Orphan || config.suspends(&statement.subject, now);
            if statement.config.name == name && is_kept {
                self.record.orphans.insert(statement.address.clone(), now);
            }
        }
        let addresses = self.repository.addresses(name);
        let options = json!({"propagationPolicy": format!("{propagation:?}")});
        for address in &addresses {
            self.write(Write::Delete, "kubectl", address, &options);
        }
        self.repository.note_deleted(name);
        self.last_config_deletion = now;
        self.note(None, Calm::None);
        // As kubectl does.
        while addresses.iter().any(|it| self.objects().get(it).is_some()) {
            self.run_for(Duration::from_millis(200));
        }
        true
    }

    /// Nobody approves a halted roll-out, which would pass a bad revision on.
    pub(super) fn approve(&mut self, name: ConfigName, address: &Address) -> bool {
        let now = self.simulation.now();
        let config = self.objects().get(address);
        let status = config.map(|it| status::Status::of(&it.object));
        let is_due = match status {
            Some(status) => status.waits_for_a_person() && !status.is_halted(),
            // Nobody lets go what a renamed config keeps for a successor that fails.
            None if self.repository.latest(name).is_some() && self.defers_deletions(address) => {
                false
            }
            // Whoever orphaned objects does not approve their deletion.
            None => !self
                .record
                .orphans
                .values()
                .any(|it| *it >= self.last_config_deletion),
        };
        let is_approved = is_due
            && directly(&mut self.simulation.store, |it| {
                product::approve(it, now, &address.name)
            });
        if is_approved {
            self.simulation
                .trace(format_args!("=== {address} is approved"));
            self.record.approvals.push((now, name));
        }
        is_approved
    }

    /// By the record of a config that is gone.
    fn defers_deletions(&self, config: &Address) -> bool {
        self.objects().all("configmaps").any(|(_, it)| {
            let text = it.object["data"]["record.json"].as_str();
            let record: Value = text.and_then(|it| it.parse().ok()).unwrap_or_default();
            record["config"] == format!("{}/{}", config.served().kind, config.name)
                && record["hold"]["cause"] == "Deferred"
        })
    }

    /// They lie beside the configs, unchanged, and leave out what has a default.
    fn team_files(&self) -> Vec<Value> {
        let teams = self
            .objects()
            .all("teams")
            .filter(|(_, it)| !it.is_terminating());
        let file = |(address, stored): (&Address, &Arc<Stored>)| {
            let mut file = tampering::as_file(address, &stored.object);
            merge_patch(&mut file, &json!({"spec": {"tier": null}}));
            file
        };
        teams.map(file).collect()
    }

    pub(super) fn preview(&mut self, action: &Action, feature: Feature) {
        let before = self.finish();
        let (name, files) = match action {
            Action::Apply(name, kind, edits) => {
                let config = self.repository.edited(name, kind, edits);
                // `check` turns this away before any `diff`.
                (
                    name,
                    Some(config.manifests()).filter(|_| !config.has_syntax_error),
                )
            }
            Action::DeleteConfig(name, Propagation::Orphan) => (name, None),
            Action::DeleteConfig(name, _) => {
                (name, self.repository.latest(name).map(|_| Vec::new()))
            }
            _ => unreachable!("only a change of a config is previewed"),
        };
        let diff = files.map(|mut files| {
            let mut deleted = self.repository.addresses(name);
            deleted.retain(|address| files.iter().all(|file| Address::of(file) != *address));
            let deleted = deleted.iter().map(|it| it.name.to_string()).collect();
            files.extend(self.team_files());
            let now = self.simulation.now();
            directly(&mut self.simulation.store, |it| {
                product::diff(it, now, files, deleted)
            })
        });
        self.simulation.trace(format_args!(
            "=== diff: {:?}",
            diff.as_ref().map(|it| json!(it).to_string())
        ));
        self.perform(action, feature);
        self.note(Some(feature), Calm::None);
        let after = self.finish();
        self.record.previews.extend(diff.map(|diff| Preview {
            config: name,
            diff,
            before,
            after,
        }));
    }
}
