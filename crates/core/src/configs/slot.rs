//! A record as it should be, and as it is stored.

use nsconfig_object::{Kind, Name};

use super::record::{Record, RecordOrigin};
use crate::store::Address;

pub struct RecordSlot {
    pub address: Address,
    desired: Record,
    saved: Option<Record>,
    version: u64,
    is_touched: bool,
}

impl RecordSlot {
    pub(super) fn new(desired: Record) -> Self {
        Self {
            address: Record::address(&desired.config),
            desired,
            saved: None,
            version: 0,
            is_touched: true,
        }
    }

    pub fn record(&self) -> &Record {
        &self.desired
    }

    pub fn saved(&self) -> Option<&Record> {
        self.saved.as_ref()
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Whether the stored record includes such an object, and will go on doing so.
    pub fn includes(&self, kind: &Kind, namespace: Option<&Name>) -> bool {
        let includes = |record: &Record| record.includes(kind, namespace);
        includes(&self.desired) && self.saved().is_some_and(includes)
    }

    pub(super) fn edit(&mut self) -> &mut Record {
        self.is_touched = true;
        &mut self.desired
    }

    pub(super) fn take_touched(&mut self) -> Option<Address> {
        std::mem::take(&mut self.is_touched).then(|| self.address.clone())
    }

    pub(super) fn set_saved(&mut self, saved: Option<Record>, version: u64) {
        (self.saved, self.version, self.is_touched) = (saved, version, true);
    }

    /// The record to save, unless it is stored. `current` is where its config stands now, if that exists.
    pub(super) fn begin_save(&mut self, current: Option<RecordOrigin>) -> Option<Record> {
        let mut record = self.desired.clone();
        match current {
            Some(new)
                if new.config != record.origin.config
                    || new.namespace != record.origin.namespace =>
            {
                record.origin = new
            }
            _ if self.saved() == Some(&self.desired) => return None,
            current => {
                record.origin.version = current.and_then(|it| it.version).or(record.origin.version)
            }
        }
        // Until the reply, either may be what is stored.
        if let Some(saved) = &mut self.saved {
            saved.narrow_to(&self.desired);
        }
        Some(record)
    }
}
