//! `subjectCondition`: which conditions are due to be judged, and when each is written.

mod attempt;
mod condition;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use nsconfig_object::{ConfigId, Name, ObjectKey, Pair, Problem, Time};
use nsconfig_protocol::ApiError;
use serde_json::Value;

use attempt::Attempt;
use condition::holds;
pub use condition::{Cause, Reading, Verdict};

use crate::config::SubjectType;
use crate::configs::WrittenCondition;

const MAX_WRITES: usize = 32;
/// Work that ends sooner does not turn a condition False.
const SHORT_WORK: Duration = Duration::from_secs(1);
/// A condition that is not True and in place is judged again this often, and less so among many.
const PERIOD: Duration = Duration::from_millis(500);
const PAUSE_PER_CONDITION: Duration = Duration::from_micros(200);
/// After this many failures in a row, failed writes are sent again only one in each round.
/// A kind that cannot hold conditions then does not keep the server busy.
const MANY_FAILURES: u32 = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConditionKey {
    pub subject: ObjectKey,
    pub r#type: Name,
}

/// A condition that is not at rest.
#[derive(Default)]
struct Open {
    late_since: Option<Time>,
    attempt: Option<Attempt>,
    problems: Vec<(Pair, Problem)>,
    /// The configs that are not Ready before its next write.
    awaited_by: Vec<ConfigId>,
    /// No config wants it, and it is still to be removed.
    is_leaving: bool,
}

impl Open {
    /// What the condition is to be, where it is not so. Null stands for its removal.
    fn change(
        &mut self,
        r#type: &str,
        reading: &Reading,
        has_rested: bool,
        now: Time,
    ) -> Option<Value> {
        let stored = reading.stored(r#type);
        let is = |status: &str| stored.is_some_and(|it| it["status"] == status);
        let is_late = matches!(reading.verdict(), Verdict::Queued(_) | Verdict::Late(_));
        self.late_since = is_late.then(|| self.late_since.unwrap_or(now));
        let has_lasted = self
            .late_since
            .is_some_and(|since| now.since(since) >= SHORT_WORK);
        // Until its configs have rested, work may be a restart's, which must write nothing.
        let cause = match reading.verdict() {
            Verdict::Unselected => return reading.has_own(r#type).then_some(Value::Null),
            Verdict::Well => None,
            Verdict::Queued(cause) if has_lasted && has_rested && is("True") => Some(cause),
            Verdict::Late(cause) if has_lasted && (has_rested || !is("False")) => Some(cause),
            Verdict::Unwell(cause) => Some(cause),
            _ => return None,
        };
        let wanted = reading.condition(r#type, cause);
        stored
            .is_none_or(|it| !holds(it, &wanted))
            .then_some(wanted)
    }
}

#[derive(Default)]
pub struct SubjectConditions {
    /// What the records name.
    written: BTreeSet<(ConfigId, WrittenCondition)>,
    queue: VecDeque<ConditionKey>,
    /// Each with whether something has happened to it, beyond the passing of time.
    queued: BTreeMap<ConditionKey, bool>,
    open: BTreeMap<ConditionKey, Open>,
    /// The configs that have had nothing left to do at some time.
    has_rested: BTreeSet<ConfigId>,
    writes: usize,
    failures_in_a_row: u32,
    has_retried_in_round: bool,
    next_round: Time,
}

/// Reading.
impl SubjectConditions {
    pub fn is_in_use(&self) -> bool {
        !self.written.is_empty()
    }

    pub fn written(&self) -> impl Iterator<Item = (&ConfigId, &WrittenCondition)> {
        self.written.iter().map(|(id, written)| (id, written))
    }

    pub fn writers_of<'a>(
        &'a self,
        key: &'a ConditionKey,
    ) -> impl Iterator<Item = (&'a ConfigId, &'a WrittenCondition)> {
        self.written().filter(|(_, written)| is_about(written, key))
    }

    pub fn next_due(&self) -> Option<Time> {
        (!self.open.is_empty()).then_some(self.next_round)
    }

    /// Whether a condition of the config's is still to be written.
    pub fn is_busy(&self, id: &ConfigId) -> bool {
        let own = Vec::from_iter(self.written().filter(|(config, _)| *config == id));
        let is_due = |(key, is_news): (&ConditionKey, &bool)| {
            *is_news && own.iter().any(|(_, it)| is_about(it, key))
        };
        !own.is_empty()
            && (self.queued.iter().any(is_due)
                || self.open.values().any(|open| open.awaited_by.contains(id)))
    }

    /// Whether such a condition may still have to be taken off a subject.
    pub fn is_removing(&self, written: &WrittenCondition) -> bool {
        let leaving = self.open.iter().filter(|(_, open)| open.is_leaving);
        let touched = self.queued.iter().filter(|(_, is_news)| **is_news);
        let mut keys = leaving
            .map(|(key, _)| key)
            .chain(touched.map(|(key, _)| key));
        keys.any(|key| is_about(written, key))
    }

    pub fn problems<'a>(
        &'a self,
        id: &'a ConfigId,
    ) -> impl Iterator<Item = (&'a Name, &'a Problem)> {
        let all = self.open.values().flat_map(|open| &open.problems);
        let own = all.filter(move |(pair, _)| pair.config == *id);
        own.map(|(pair, problem)| (&pair.subject, problem))
    }
}

fn is_about(written: &WrittenCondition, key: &ConditionKey) -> bool {
    written.r#type == key.r#type && written.subjects.covers(&key.subject)
}

/// Queuing.
impl SubjectConditions {
    /// Returns the subjects whose conditions are all to be judged again.
    pub(crate) fn follow(
        &mut self,
        written: BTreeSet<(ConfigId, WrittenCondition)>,
        changed: &[ConfigId],
    ) -> BTreeSet<SubjectType> {
        let old = std::mem::replace(&mut self.written, written);
        self.has_rested
            .retain(|id| self.written.iter().any(|(known, _)| known == id));
        let news = self
            .written
            .iter()
            .filter(|it| changed.contains(&it.0) || !old.contains(it));
        news.map(|(_, written)| written.subjects.clone()).collect()
    }

    pub(crate) fn touch(&mut self, subject: &ObjectKey) {
        let written = self.written().filter(|(_, it)| it.subjects.covers(subject));
        for r#type in Vec::from_iter(written.map(|(_, it)| it.r#type.clone())) {
            let subject = subject.clone();
            self.enqueue(ConditionKey { subject, r#type }, true);
        }
    }

    pub(crate) fn touch_pair(&mut self, pair: &Pair) {
        let own = self.written().filter(|(id, _)| **id == pair.config);
        let keys = own.map(|(_, written)| ConditionKey {
            subject: written.subjects.key_of(&pair.subject),
            r#type: written.r#type.clone(),
        });
        Vec::from_iter(keys)
            .into_iter()
            .for_each(|key| self.enqueue(key, true));
    }

    fn enqueue(&mut self, key: ConditionKey, is_news: bool) {
        *self.queued.entry(key).or_insert_with_key(|key| {
            self.queue.push_back(key.clone());
            false
        }) |= is_news;
    }

    /// The config has had nothing left to do, so what is queued for it from now on is no part of a restart.
    pub(crate) fn note_rest(&mut self, id: ConfigId) {
        self.has_rested.insert(id);
    }

    pub(crate) fn tick(&mut self, now: Time) {
        if self.next_round <= now {
            self.next_round = now + PERIOD + PAUSE_PER_CONDITION * self.open.len() as u32;
            Vec::from_iter(self.open.keys().cloned())
                .into_iter()
                .for_each(|key| self.enqueue(key, false));
            self.has_retried_in_round = false;
        }
    }

    /// The condition to give to [`Self::judge`] next.
    pub(crate) fn next(&mut self) -> Option<ConditionKey> {
        let key = (self.writes < MAX_WRITES).then(|| self.queue.pop_front())??;
        self.queued.remove(&key);
        Some(key)
    }
}

/// Writing.
impl SubjectConditions {
    /// Returns the patch to send, if one is due. [`Self::note_reply`] must follow it.
    pub(crate) fn judge(
        &mut self,
        key: &ConditionKey,
        reading: Option<Reading>,
        now: Time,
    ) -> Option<Value> {
        let attempt = self.open.get(key).and_then(|open| open.attempt.as_ref());
        if attempt.is_some_and(Attempt::is_under_way) {
            return None;
        }
        let mut open = self.open.remove(key).unwrap_or_default();
        let (reading, r#type) = (reading?, key.r#type.as_str());
        let has_rested = reading
            .configs
            .iter()
            .all(|id| self.has_rested.contains(id));
        let wanted = open.change(r#type, &reading, has_rested, now);
        let wanted = wanted.filter(|it| !it.is_null() || reading.writer.is_some());
        open.attempt
            .take_if(|it| wanted.is_none() && it.is_over(now));
        let problem = open
            .attempt
            .as_ref()
            .and_then(|it| it.problem(r#type, self.do_all_fail()));
        let is_awaited = wanted.is_some() && problem.is_none();
        let patch = wanted.as_ref().and_then(|wanted| {
            open.attempt = Some(self.begin(open.attempt.as_ref(), &reading, wanted, now)?);
            Some(reading.patch(r#type, wanted, now))
        });
        let is_undecided = *reading.verdict() == Verdict::Unknown && reading.has_own(r#type);
        open.is_leaving = is_undecided || wanted.as_ref().is_some_and(Value::is_null);
        let is_at_rest = reading.verdict().is_final()
            && wanted.is_none()
            && open.attempt.is_none()
            && reading.refused.is_empty();
        if !is_at_rest {
            open.problems = reading.refused.into_iter().chain(problem).collect();
            open.awaited_by = if is_awaited {
                reading.configs
            } else {
                Vec::new()
            };
            self.open.insert(key.clone(), open);
        }
        patch
    }

    fn do_all_fail(&self) -> bool {
        self.failures_in_a_row >= MANY_FAILURES
    }

    fn begin(
        &mut self,
        last: Option<&Attempt>,
        reading: &Reading,
        wanted: &Value,
        now: Time,
    ) -> Option<Attempt> {
        let (pair, _) = reading.writer.as_ref()?;
        let attempt = Attempt::after(last, pair, wanted, reading.basis(), now)?;
        let is_rationed = self.do_all_fail() && last.is_some_and(Attempt::has_failed);
        if is_rationed && std::mem::replace(&mut self.has_retried_in_round, true) {
            return None;
        }
        self.writes += 1;
        Some(attempt)
    }

    /// `reply` has the subject's conditions.
    pub(crate) fn note_reply(
        &mut self,
        key: &ConditionKey,
        reply: Result<Value, ApiError>,
        now: Time,
    ) {
        self.writes -= 1;
        if let Some(attempt) = self
            .open
            .get_mut(key)
            .and_then(|open| open.attempt.as_mut())
        {
            attempt.end(key, reply, now);
            self.failures_in_a_row = if attempt.has_failed() {
                self.failures_in_a_row + 1
            } else {
                0
            };
        }
        self.enqueue(key.clone(), true);
    }
}
