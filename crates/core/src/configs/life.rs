//! Where one config stands in its life, and the mode that follows from that.

use nsconfig_object::Time;

use super::absence::Manner;
use super::mode::Mode;
use super::record::Record;
use super::slot::RecordSlot;
use super::stored::StoredConfig;

pub enum Life {
    Present(Box<StoredConfig>),
    /// With when to inquire next, unless an inquiry is under way.
    Missing {
        since: Time,
        inquire_at: Option<Time>,
    },
    Departed(Manner),
    /// It is another installation's. Its record is kept, with the labels that say so, in case it returns.
    Foreign {
        is_present: bool,
    },
}

/// A config that exists, or whose record does.
pub struct Known {
    pub life: Life,
    pub mode: Mode,
    pub slot: RecordSlot,
    /// The approval on its record.
    pub approval: Option<String>,
    pub observed_at: Time,
    /// This process has seen its deletion, and would have seen it come back.
    pub is_deletion_witnessed: bool,
    /// The last ones with other exceptions, the newest first. No revision holds those.
    pub earlier_specs: Vec<Box<str>>,
}

impl Known {
    pub fn new(record: Record, now: Time) -> Self {
        Self {
            life: Life::Missing {
                since: now,
                inquire_at: Some(now),
            },
            mode: Mode::Missing(record.outline.clone()),
            slot: RecordSlot::new(record),
            approval: None,
            observed_at: now,
            is_deletion_witnessed: false,
            earlier_specs: Vec::new(),
        }
    }

    pub fn stored(&self) -> Option<&StoredConfig> {
        match &self.life {
            Life::Present(stored) => Some(stored),
            _ => None,
        }
    }

    /// Whether it has gone, or may have, and its record names objects that are then ours to release.
    pub fn has_objects_to_release(&self) -> bool {
        matches!(self.mode, Mode::Missing(_) | Mode::Gone(_)) && self.slot.record().has_traces()
    }

    /// The one place where a config's mode is decided.
    pub fn live(&mut self, life: Life) {
        let outline = || self.slot.record().outline.clone();
        self.mode = match &life {
            Life::Present(stored) if stored.edition.is_being_deleted => Mode::Missing(outline()),
            Life::Present(stored) => match &stored.compiled {
                Ok(config) => Mode::Active(config.clone()),
                Err(_) => Mode::Broken(outline()),
            },
            Life::Missing { .. } => Mode::Missing(outline()),
            Life::Departed(Manner::Deleted | Manner::Unknown) => Mode::Gone(outline()),
            Life::Departed(Manner::Orphaned(_)) => Mode::Orphaned,
            Life::Foreign { .. } => Mode::Foreign,
        };
        self.life = life;
    }
}
