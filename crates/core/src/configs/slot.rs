//! A record as it should be, and as it is stored.

use std::time::Duration;

use nsconfig_object::{Kind, Name, Problem, Reason, Time, backoff};

use super::record::{Record, RecordOrigin};

const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A failure that may pass by itself is told only once it has come this often.
const QUIET_FAILURES: u32 = 2;
/// Another writer, as a second leader is, gets an answer no more often than this.
const CONTENTION_PAUSE: Duration = Duration::from_secs(1);

pub struct RecordSlot {
    desired: Record,
    saved: Option<Record>,
    version: u64,
    observed_at: Time,
    /// The latest that a watch showed during a save. One above the reply's is another writer's.
    version_while_saving: u64,
    written_at: Time,
    is_contended: bool,
    may_differ: bool,
    is_saving: bool,
    failure: Option<SaveFailure>,
}

struct SaveFailure {
    problem: Problem,
    count: u32,
    retry_at: Time,
}

/// A write of a record, which ends in [`RecordSlot::finish_write`].
#[derive(Debug)]
pub enum RecordWrite {
    /// With its new origin where that has changed, which may lack the CRD's UID.
    Save(Box<Record>, Option<RecordOrigin>),
    Delete,
}

impl RecordSlot {
    pub(super) fn new(desired: Record) -> Self {
        Self {
            desired,
            saved: None,
            version: 0,
            observed_at: Time::default(),
            version_while_saving: 0,
            written_at: Time::default(),
            is_contended: false,
            may_differ: true,
            is_saving: false,
            failure: None,
        }
    }

    pub fn record(&self) -> &Record {
        &self.desired
    }

    pub fn saved(&self) -> Option<&Record> {
        self.saved.as_ref()
    }

    pub(super) fn edit(&mut self) -> &mut Record {
        self.may_differ = true;
        &mut self.desired
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn is_saving(&self) -> bool {
        self.is_saving
    }

    /// Whether a first try to save it is under way.
    pub fn is_unsaved(&self) -> bool {
        self.is_saving && self.failure.is_none()
    }

    pub fn is_settled(&self) -> bool {
        !self.is_saving && !self.may_differ
    }

    /// Whether the stored record includes such an object, and will go on doing so.
    pub fn includes(&self, kind: &Kind, namespace: Option<&Name>) -> bool {
        let includes = |record: &Record| record.includes(kind, namespace);
        includes(&self.desired) && self.saved().is_some_and(includes)
    }

    pub fn problem(&self) -> Option<Problem> {
        let SaveFailure { problem, count, .. } = self.failure.as_ref()?;
        let is_told = problem.reason != Reason::Unavailable || *count > QUIET_FAILURES;
        let message = || format!("cannot save the config's record: {problem}");
        is_told.then(|| Problem::new(problem.reason, message()))
    }

    /// Notes that a watch showed the record, and returns whether that is news.
    pub(super) fn observe(&mut self, version: u64, list_began: Time, now: Time) -> bool {
        // After a restore of etcd, a list shows an earlier version than the one that we know.
        let is_relisted = self.observed_at < list_began && version != self.version;
        self.observed_at = now;
        if self.is_saving {
            self.version_while_saving = version;
        }
        self.is_contended |= !self.is_saving && version > self.version;
        (version == 0 || version > self.version || is_relisted)
            && !(self.is_saving && self.saved.is_some())
    }

    pub(super) fn set_saved(&mut self, saved: Option<Record>, version: u64) {
        self.may_differ |= saved.is_none();
        self.saved = saved;
        self.version = version;
    }

    pub(super) fn was_missed_by_list(&self, began: Time) -> bool {
        self.saved.is_some() && self.observed_at < began
    }

    pub(super) fn is_due(&self, now: Time) -> bool {
        let is_paused = |failure: &SaveFailure| now < failure.retry_at;
        let is_paused = self.failure.as_ref().is_some_and(is_paused)
            || (self.is_contended && now < self.written_at + CONTENTION_PAUSE);
        self.may_differ && !self.is_saving && !is_paused
    }

    /// None where nothing needs to be written.
    pub(super) fn begin_save(
        &mut self,
        is_needed: bool,
        current: Option<RecordOrigin>,
    ) -> Option<RecordWrite> {
        self.may_differ = false;
        let mut record = self.desired.clone();
        let version = current.as_ref().and_then(|origin| origin.version);
        record.origin.version = version.or(record.origin.version);
        let known = &self.desired.origin;
        let origin =
            current.filter(|new| new.config != known.config || new.namespace != known.namespace);
        let was_overwritten = std::mem::take(&mut self.version_while_saving) > self.version;
        let is_stored =
            !was_overwritten && self.failure.is_none() && self.saved() == Some(&self.desired);
        if !is_needed || (origin.is_none() && is_stored) {
            self.failure = None;
            return None;
        }
        self.is_saving = true;
        // Until the reply, either may be what is stored.
        if let Some(saved) = &mut self.saved {
            saved.narrow_to(&self.desired);
        }
        Some(RecordWrite::Save(Box::new(record), origin))
    }

    pub(super) fn begin_deletion(&mut self) -> RecordWrite {
        self.is_saving = true;
        RecordWrite::Delete
    }

    /// Takes what is stored now, and returns whether the objects that wait for it have news.
    pub(super) fn finish_write(
        &mut self,
        result: Result<Option<(Record, u64)>, Problem>,
        now: Time,
    ) -> bool {
        self.is_saving = false;
        self.may_differ = true;
        let count = self.failure.take().map_or(1, |failure| failure.count + 1);
        match result {
            Ok(Some((record, version))) => {
                self.desired.origin = record.origin.clone();
                self.observed_at = now;
                self.written_at = now;
                self.is_contended = self.version_while_saving > version;
                self.set_saved(Some(record), version);
            }
            Ok(None) => self.set_saved(None, 0),
            Err(problem) => {
                let retry_at = now + backoff(count, LONGEST_PAUSE);
                self.failure = Some(SaveFailure {
                    problem,
                    count,
                    retry_at,
                });
            }
        }
        self.failure.is_none() || count <= QUIET_FAILURES + 1
    }
}

#[cfg(test)]
mod tests {
    use nsconfig_api::ConfigKind;
    use nsconfig_object::ConfigId;

    use super::*;

    #[test]
    fn another_writer_is_answered_once_a_second_and_an_echo_delays_nothing() {
        let start = Time::from_unix_seconds(1000);
        for (shown, is_due) in [(5, true), (6, false)] {
            let record = Record::new(ConfigId::new(ConfigKind::Namespace, "a"));
            let mut slot = RecordSlot::new(record.clone());
            slot.finish_write(Ok(Some((record, 5))), start);
            slot.observe(shown, Time::default(), start);
            assert_eq!(slot.is_due(start), is_due);
            assert!(slot.is_due(start + CONTENTION_PAUSE));
        }
    }
}
