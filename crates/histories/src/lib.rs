//! Seeded histories of what users do and what goes wrong, and a model of how each must end.
//!
//! The fault run plays them on a real API server, and the simulator plays some on one in memory. Nothing here
//! shares code with the operator. `$ID` stands for a prefix that keeps one history from another.

mod cluster;
mod history;
mod key;
mod model;
mod player;
mod step;
mod template;
mod tenant;
mod world;

pub use cluster::Cluster;
pub use history::generate;
pub use key::{CONFIG_KIND, HUB, KINDS, Key, OWN_NAMESPACE};
pub use model::{Expectation, Objects};
pub use player::{Player, is_ready};
pub use step::{Fault, GRACE, Propagation, RequestFault, Step, WatchFault};
pub use tenant::merge_patch;
pub use world::TOKENS;
