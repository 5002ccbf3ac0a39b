//! What a mark's role means. Others ask here, and do not compare roles.

use crate::marks::{Mark, Role};

impl Mark {
    /// The pair owns the object, and may have it deleted.
    pub fn is_owners(&self) -> bool {
        self.role == Role::Owner
    }

    /// The object is someone else's, and the pair only has fields in it.
    pub fn is_merged(&self) -> bool {
        self.role == Role::Merged
    }

    /// The pair has let the object go, and may take it back.
    pub fn is_retained(&self) -> bool {
        self.role == Role::Retained
    }

    /// The pair's fields are repaired, and released once it no longer renders them.
    pub fn is_enforced(&self) -> bool {
        !self.is_retained()
    }

    /// It shows that nsconfig made or adopted the object.
    pub fn is_makers(&self) -> bool {
        !self.is_merged()
    }
}
