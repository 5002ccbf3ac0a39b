//! `valuesFor`: which subject has other values, and until when.

use std::borrow::Cow;
use std::sync::Arc;

use nsconfig_api::{Exception, Subject};
use nsconfig_object::{Name, Time};
use serde_json::Value;

use super::Config;

pub fn has_run_out(exception: &Exception, now: Time) -> bool {
    exception.until.is_some_and(|end| Time::from(end) <= now)
}

impl Config {
    /// The entries that name a pair's subject, whether or not they have run out.
    pub fn exceptions_of<'a>(&'a self, subject: &'a str) -> impl Iterator<Item = &'a Exception> {
        let name = self.subjects.shown_name(subject);
        self.spec
            .values_for
            .iter()
            .filter(move |it| it.name == name)
    }

    /// Whether an exception that is in force for the subject will run out.
    pub fn has_deadline_for(&self, subject: &str, now: Time) -> bool {
        self.exceptions_of(subject)
            .any(|it| it.until.is_some() && !has_run_out(it, now))
    }

    /// All values of a pair's subject. None where they are the config's own.
    pub fn values_of(&self, subject: &str, now: Time) -> Option<Arc<Value>> {
        let in_force = self
            .exceptions_of(subject)
            .filter(|it| !has_run_out(it, now));
        let mut in_force = in_force.peekable();
        in_force.peek()?;
        let mut values = self.spec.values.clone();
        in_force.for_each(|exception| exception.merge_over(&mut values));
        Some(Arc::new(values.into()))
    }

    /// The subject as this config's templates see it. `name` is its name in pairs.
    pub(crate) fn with_values<'a>(
        &self,
        name: &str,
        mut subject: Cow<'a, Subject>,
        now: Time,
    ) -> Cow<'a, Subject> {
        if let Some(values) = self.values_of(name, now) {
            subject.to_mut().values = Some(values);
        }
        subject
    }

    /// The subjects of the exceptions that run out after `since`, and by `now`.
    pub(crate) fn exceptions_ending(&self, since: Time, now: Time) -> impl Iterator<Item = Name> {
        let all = self.spec.values_for.iter();
        let ending = all.filter(move |it| has_run_out(it, now) && !has_run_out(it, since));
        ending.map(|it| self.subjects.name_in_pairs(&it.name))
    }
}
