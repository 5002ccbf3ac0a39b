//! What the records ask of the watches, and how far those have come.

use nsconfig_object::{ConfigId, Name, Pair, Problem};

use super::View;
use crate::configs::Record;
use crate::store::Shelf;
use crate::watches::{WatchNeed, Watched};

impl<'a> View<'a> {
    /// What must be watched for the record. Namespaces are all watched as subjects.
    pub fn needs_of(self, record: &'a Record) -> impl Iterator<Item = WatchNeed<'a>> {
        let kinds = record.kinds.iter().filter(|(kind, _)| !kind.is_namespace());
        kinds.map(move |(kind, written)| {
            let is_ours = |(namespace, subject): &(&Name, &Name)| {
                let pair = Pair::new(record.config.clone(), Name::clone(subject));
                self.subjects.namespace(namespace).is_some() && self.is_in_scope(&pair)
            };
            let places = written.namespaces.iter().filter(is_ours);
            WatchNeed {
                kind,
                written,
                places: places.map(|(namespace, _)| namespace).collect(),
            }
        })
    }

    /// How the lists of a config's recorded kinds stand: whether all have ended, and the first that failed.
    pub fn listing(self, id: &ConfigId) -> (bool, Option<Problem>) {
        let record = self.configs.slot(id).map(|slot| slot.record());
        let needs = record.into_iter().flat_map(|record| self.needs_of(record));
        self.objects.listing(needs, self.watches)
    }

    /// Why the config's record cannot be read or saved.
    pub fn record_problem(self, id: &ConfigId) -> Option<Problem> {
        match self
            .watches
            .get(&Watched::Stored(Shelf::Records))?
            .failure()
        {
            Some(error) => Some(Problem::new(
                error.problem().reason,
                format!("cannot read the config's record: {error}"),
            )),
            None => {
                let problem = self.store.problem(&self.configs.slot(id)?.address)?;
                Some(Problem::new(
                    problem.reason,
                    format!("cannot save the config's record: {problem}"),
                ))
            }
        }
    }
}
