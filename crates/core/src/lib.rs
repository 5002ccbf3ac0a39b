//! The state of the fleet, and every decision about it, with no I/O and no clock.
//!
//! The [`router::Router`] takes events and the time, and gives effects.

pub mod config;
pub mod configs;
pub mod desired;
pub mod facts;
mod messages;
pub mod observed;
pub mod prune;
mod queue;
pub mod rollout;
pub mod router;
pub mod schedule;
mod settings;
pub mod sources;
pub mod status;
pub mod store;
pub mod watches;

pub use messages::{
    Drift, Effect, Event, MAX_SINGLE_READS, Readings, Reads, Report, Task, WriteReport,
};
pub use queue::Priority;
pub use settings::{LabelSelector, Scope, Settings};
