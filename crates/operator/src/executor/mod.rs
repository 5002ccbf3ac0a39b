//! Carries out the planner's steps for one object: one loop, against a live or a simulated server.

mod live;
mod report;
mod server;
mod simulated;
mod turn;

pub use live::Job;
pub use report::{Drift, Report};
#[allow(unused_imports)]
pub use simulated::{Simulation, simulate};
pub use turn::STEPS_PER_PAIR;
