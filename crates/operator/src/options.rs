//! How an operator is set up.

use std::net::SocketAddr;
use std::time::Duration;

use nsconfig_client::Connection;
use nsconfig_core::Settings;

#[derive(Clone, Debug)]
pub struct Options {
    pub connection: Connection,
    /// Where it names no namespace of its own, the context's is used.
    pub settings: Settings,
    /// The lease to hold while working, if any.
    pub lease: Option<String>,
    /// Of each list, the first that can be bound is used.
    pub metrics_address: Vec<SocketAddr>,
    pub probe_address: Vec<SocketAddr>,
    /// How many objects are written at once.
    pub concurrency: usize,
    pub sync_period: Option<Duration>,
    /// Whether it keeps the admission policies in place, and does nothing before they are.
    pub installs_policies: bool,
}
