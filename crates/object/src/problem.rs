//! Why a subject or an object is not as its config wants it.

use std::fmt;

/// Server messages can quote whole objects, and status must stay small.
const MAX_MESSAGE_BYTES: usize = 1024;

/// The names are part of the API: they appear as `reason` in status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Deserialize)]
pub enum Reason {
    InvalidSpec,
    NeedsAdoption,
    PruneLimitExceeded,
    RolloutHalted,
    Forbidden,
    MatchFailed,
    RenderFailed,
    LookupFailed,
    KindNotServed,
    Conflict,
    NamespaceMissing,
    Terminating,
    Rejected,
    WriteLoop,
    NotReady,
    DeletionDeferred,
    Unavailable,
}

impl Reason {
    /// What was written alongside, such as a role or a quota, may take a moment to count.
    pub fn may_pass(self) -> bool {
        matches!(
            self,
            Self::Unavailable
                | Self::Forbidden
                | Self::Rejected
                | Self::NamespaceMissing
                | Self::Terminating
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl ToString) -> Self {
        let mut message = message.to_string();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push('…');
        }
        Self { reason, message }
    }

    pub fn engine_fault(reason: Reason) -> Self {
        Self::new(
            reason,
            "the template engine failed; this is a fault in nsconfig",
        )
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
