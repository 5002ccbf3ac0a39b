//! As many HTTP/2 connections as the open requests need. hyper alone keeps one, on which a request
//! past the server's limit would wait for a watch to end.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::server::{Client, Connector};

/// The API server allows 100, the least that HTTP/2 recommends.
const STREAMS_PER_CONNECTION: usize = 90;
/// A connection that is silent for this long is pinged, and dropped if it stays so for as long again.
const PING_PERIOD: Duration = Duration::from_secs(15);

pub struct ConnectionPool {
    connector: Connector,
    stream_window: u32,
    clients: Mutex<Vec<Arc<Client>>>,
}

impl ConnectionPool {
    /// The server may send `stream_window` bytes of each reply before they are read.
    pub fn new(connector: Connector, stream_window: u32) -> Self {
        Self {
            connector,
            stream_window,
            clients: Mutex::default(),
        }
    }

    /// A place for one request, taken for as long as the result is kept.
    pub fn take(&self) -> Arc<Client> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = |client: &&Arc<Client>| Arc::strong_count(client) <= STREAMS_PER_CONNECTION;
        if let Some(client) = clients.iter().find(has_room) {
            return client.clone();
        }
        let client = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            // A connection with only watches on it counts as idle, and the next request would open another.
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(PING_PERIOD)
            .http2_keep_alive_timeout(PING_PERIOD)
            .http2_keep_alive_while_idle(true)
            .http2_initial_stream_window_size(self.stream_window)
            // Room for all, so that a reply which is not being read holds up no other.
            .http2_initial_connection_window_size(
                self.stream_window * STREAMS_PER_CONNECTION as u32,
            )
            .build(self.connector.clone());
        let client = Arc::new(client);
        clients.push(client.clone());
        client
    }
}
