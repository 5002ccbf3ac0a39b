//! The router with no cluster: events in, steps out, on a clock that the test moves.

mod accounts;
mod aggregates;
mod copies;
mod exceptions;
mod history;
mod once;
mod pruning;
mod renames;
mod resources;
mod rig;
mod scheduling;
mod storage;
mod subjects;
mod waves;
