//! The part of nsconfig that talks to a cluster. What to do is decided in `nsconfig-plan`.

mod cluster;
mod engine;
mod executor;
pub mod inspect;
mod lease;
mod ledger;
mod metrics;
mod options;
mod pace;
mod probes;
mod record;
mod run;
mod sources;
mod status;

pub use cluster::{Account, Connection};
pub use options::Options;
pub use run::{RunError, run};
