//! HTTP/1.1 connections for a burst of writes. Each of those costs the API server less than over
//! HTTP/2, which is kept for all else, as it needs no new connection and its pings find a dead one.

use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::server::{Client, Connector};

const CONNECTIONS: usize = 32;
const IDLE_TIME: Duration = Duration::from_secs(2);

pub struct Burst(Arc<Client>);

impl Burst {
    pub fn new(connector: Connector) -> Self {
        let client = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIME)
            .pool_max_idle_per_host(CONNECTIONS)
            .build(connector);
        Self(Arc::new(client))
    }

    /// A place for one request, if one is free. It is taken for as long as the result is kept.
    pub fn take(&self) -> Option<Arc<Client>> {
        (Arc::strong_count(&self.0) <= CONNECTIONS).then(|| self.0.clone())
    }
}
