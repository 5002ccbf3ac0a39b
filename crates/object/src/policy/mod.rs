//! The ownership policy, with no state. It answers three questions about one object.
//!
//! | Question | Where |
//! |---|---|
//! | May nsconfig write it, and in which role? | `write`, after `tenant`, `steering` and, for namespaces, `namespace` |
//! | May it delete it, for good or to make it again? | `delete`, after `provenance` |
//! | May it show its values? | `show` |

mod delete;
mod namespace;
mod provenance;
mod role;
mod show;
mod steering;
mod tenant;
mod write;

pub use delete::{
    Leaver, ObjectFacts, may_own_data, may_recreate, needs_claim_search, protects, recreates,
    release_of, retains,
};
pub use namespace::{Access, Visitor};
pub use provenance::{Provenance, Serial, Spent, is_unproven, serial_after};
pub use show::{holds_secret, may_show};
pub use steering::may_reach;
pub use tenant::{SubjectIdentity, Tenant};
pub use write::{may_create, may_overwrite_secret, may_write};
