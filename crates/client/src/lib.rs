//! Talking to an API server: requests, paged lists, watches and the lease.

mod changes;
mod cluster;
mod discovery;
mod fence;
mod http;
pub mod lease;
mod list;
mod traffic;
mod transport;
mod watch;

pub use cluster::{Cluster, Survey};
pub use fence::Fence;
pub use http::{ConnectError, Connection, Http, Protocol, Server};
pub use lease::Lease;
pub use traffic::Traffic;
pub use transport::{DiscoveryRequest, Events, Request, Transport, Validation, WriteOptions};
pub use watch::follow;
