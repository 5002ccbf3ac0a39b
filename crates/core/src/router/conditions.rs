//! Keeping the conditions of subjects in step with their pairs.

use nsconfig_object::{ConfigId, ObjectKey};

use super::{Router, is_busy};
use crate::facts::{is_spent, read_condition};
use crate::messages::Task;
use crate::watches::Watched;

impl Router {
    pub(super) fn touch_conditions_on(&mut self, key: &ObjectKey) {
        if self.conditions.is_in_use() {
            for claim in self.desired.claims().on(key) {
                self.conditions.touch_pair(&claim.pair);
            }
        }
    }

    /// Takes in what the records name. All subjects are judged again where that, or one of the `changed` configs, is news.
    pub(super) fn follow_conditions(&mut self, changed: &[ConfigId]) {
        let written = self.configs.records().flat_map(|record| {
            let conditions = record.conditions.iter();
            conditions.map(|it| (record.config.clone(), it.clone()))
        });
        for of in self.conditions.follow(written.collect(), changed) {
            for (name, _) in self.subjects.all(&of) {
                self.conditions.touch(&of.key_of(name));
            }
        }
    }

    /// Takes out of records the conditions that their configs no longer name, and no subject has from them.
    pub(super) fn tidy_conditions(&mut self) {
        let spent = self.conditions.written().filter(|(id, written)| {
            is_spent(self.view(), id, written) && !self.conditions.is_removing(written)
        });
        for (id, written) in Vec::from_iter(spent.map(|(id, it)| (id.clone(), it.clone()))) {
            if let Some(record) = self.configs.edit_record(&id) {
                record.conditions.remove(&written);
            }
        }
        self.follow_conditions(&[]);
        let configs = self.conditions.written().map(|(id, _)| id);
        for id in Vec::from_iter(configs.filter(|id| !is_busy(self, id)).cloned()) {
            self.conditions.note_rest(id);
        }
    }

    /// Returns whether any condition was due.
    pub(super) fn judge_condition(&mut self) -> bool {
        let Some(key) = self.conditions.next() else {
            return false;
        };
        let mut reading = read_condition(view!(self), &key, self.conditions.writers_of(&key));
        let place = reading.as_ref().and_then(|reading| {
            let (pair, of) = reading.writer.as_ref()?;
            let resource = self.watches.get(&Watched::Subjects(of.clone()))?.resource();
            let path = resource.path(&key.subject.namespace, &key.subject.name);
            Some((path.status(), self.configs.account(&pair.config).cloned()))
        });
        if let Some(reading) = reading.as_mut().filter(|_| place.is_none()) {
            reading.writer = None;
        }
        if let Some((patch, (path, account))) =
            self.conditions.judge(&key, reading, self.now).zip(place)
        {
            self.tasks.push(Task::WriteCondition {
                key,
                path,
                patch,
                account,
            });
        }
        true
    }
}
