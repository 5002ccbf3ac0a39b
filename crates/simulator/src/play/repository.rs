//! The configs' files, and which of them are applied.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::record::Applied;
use crate::history::config::{Config, ConfigName, Edit};
use crate::history::world::SubjectKind;
use crate::store::{Address, Objects};

#[derive(Default)]
pub struct Repository {
    /// Every state of each file. A file outlives its config.
    files: BTreeMap<ConfigName, Vec<Rc<Config>>>,
    applied: BTreeMap<ConfigName, Applied>,
    /// Where one of these comes back with waves, its subjects may still hold what they had.
    deleted: BTreeMap<ConfigName, Applied>,
}

impl Repository {
    pub fn applied(&self) -> &BTreeMap<ConfigName, Applied> {
        &self.applied
    }

    pub fn latest(&self, name: ConfigName) -> Option<Rc<Config>> {
        self.applied.get(name).map(|it| it.latest().clone())
    }

    pub fn addresses(&self, name: ConfigName) -> Vec<Address> {
        let applied = self.applied.get(name);
        applied.map_or(Vec::new(), |it| it.addresses.clone())
    }

    /// Every config that there has been, under each name that it had.
    pub fn all_addresses(&self) -> BTreeMap<Address, ConfigName> {
        let states = self.files.values().flatten();
        let named =
            states.flat_map(|it| it.addresses().into_iter().map(|address| (address, it.name)));
        named.collect()
    }

    pub fn edited(&self, name: ConfigName, kind: &'static SubjectKind, edits: &[Edit]) -> Config {
        match self.files.get(name).map(Vec::as_slice) {
            Some([.., earlier, last]) => last.edited(edits, Some(earlier)),
            Some([only]) => only.edited(edits, None),
            _ => Config::new(name, kind).edited(edits, None),
        }
    }

    pub fn note_applied(&mut self, config: Config) {
        let config = Rc::new(config);
        let earlier = self
            .applied
            .remove(config.name)
            .or(self.deleted.remove(config.name));
        let mut revisions = earlier.map_or(Vec::new(), |it| it.revisions);
        revisions.push(config.clone());
        let addresses = config.addresses();
        self.applied.insert(
            config.name,
            Applied {
                revisions,
                addresses,
            },
        );
        self.files.entry(config.name).or_default().push(config);
    }

    pub fn note_deleted(&mut self, name: ConfigName) {
        self.deleted.extend(self.applied.remove_entry(name));
    }

    /// Forgets the revisions that, by status, no subject holds any more.
    pub fn follow_status(&mut self, objects: &Objects) {
        for applied in self.applied.values_mut() {
            if applied.statuses(objects).all(|it| it.is_rolled_out()) {
                applied.revisions.drain(..applied.revisions.len() - 1);
            }
        }
    }
}
