//! Carries out the planner's steps for one object: one loop, against a live or a simulated server.

mod live;
mod server;
mod simulated;
mod turn;

pub use live::Job;
pub use simulated::{Simulation, simulate};
