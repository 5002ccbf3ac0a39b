//! One module for each command: its `Args`, with a `run` method.

pub mod adopt;
pub mod approve;
pub mod check;
pub mod completions;
pub mod crds;
pub mod diff;
pub mod explain;
pub mod history;
pub mod purge;
pub mod rbac;
pub mod render;
pub mod retry;
pub mod run;
pub mod status;
pub mod test;
