//! Carries out the planner's steps for one object: one loop, on the API server or in a rehearsal.

mod live;
mod rehearsal;
mod server;
mod turn;

pub use live::LiveServer;
pub use rehearsal::{DryRuns, Rehearsal};
