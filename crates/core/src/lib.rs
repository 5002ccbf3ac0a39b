//! The state of the fleet, and every decision about it, with no I/O and no clock.
//!
//! The [`router::Router`] takes events and the time, and gives effects.

pub mod config;
pub mod configs;
pub mod desired;
#[expect(clippy::disallowed_types, reason = "the parts meet here")]
pub mod facts;
mod inventory;
mod messages;
mod migrate;
pub mod observed;
pub mod prune;
mod queue;
pub mod rollout;
#[expect(clippy::disallowed_types, reason = "the parts meet here")]
pub mod router;
pub mod schedule;
mod settings;
pub mod sources;
pub mod status;
pub mod store;
pub mod watches;

pub use messages::{
    AccessRequest, Drift, Effect, Event, MAX_SINGLE_READS, Outcome, Probe, Readings, Reads, Report,
    Sight, Task, WriteReport,
};
pub use queue::Priority;
pub use settings::{LabelSelector, Scope, Settings};
