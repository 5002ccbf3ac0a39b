//! Carries out what the core decides: the process, its driver, and the requests for each task.

mod admission;
mod driver;
mod executor;
pub mod key;
mod migrate;
mod options;
mod pace;
mod probes;
mod run;
mod storage;
mod tasks;

pub use driver::Clock;
pub use executor::{DryRuns, LiveServer, Rehearsal};
pub use key::KeyError;
pub use options::Options;
pub use run::run;
pub use tasks::{confirm, fetch_all, perform, review_access, send_probe};
