//! The part of nsconfig that talks to a cluster. What to do is decided in `nsconfig-plan`.

mod checks;
mod cluster;
mod dispatch;
mod driver;
mod engine;
mod executor;
mod failure_events;
pub mod inspect;
mod key;
mod lease;
mod lookup_watches;
mod metrics;
mod notices;
mod object_watches;
mod options;
mod pace;
mod probes;
mod records;
mod run;
mod sources;
mod states;
mod status;
mod subject_watches;
mod tasks;
mod watches;

pub use cluster::{Account, Connection};
pub use options::Options;
pub use run::{RunError, run};

/// The engine without its I/O, for the simulator. It is no stable interface.
#[doc(hidden)]
pub mod core {
    pub use crate::cluster::{
        ApiError, Cluster, Detail, DiscoveryRequest, Events, Item, REQUEST_TIME_LIMIT, Request,
        Selection, Transport, WatchEvent, Write, WriteOptions,
    };
    pub use crate::engine::{Effect, Engine};
    pub use crate::key::read_or_make as read_or_make_key;
    pub use crate::tasks::Event;
    pub use crate::watches::{WatchEffect, WatchId};
}
