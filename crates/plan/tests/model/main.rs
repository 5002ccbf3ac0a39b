//! The model with no cluster: events in, steps out, on a clock that the test moves.

mod history;
mod pruning;
mod rig;
mod scheduling;
