//! As many connections as the open requests need, within the server's limit on streams for each.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::future::BoxFuture;
use http::Uri;
use tokio::time::sleep;
use tower::{BoxError, ServiceExt};

use super::link::{Link, Stream};
use super::server::Connector;

/// hyper does not tell when a new connection's settings have come.
const SETTINGS_POLL_PERIOD: Duration = Duration::from_millis(1);

pub struct ConnectionPool {
    connector: Connector,
    address: Uri,
    stream_window: u32,
    links: Mutex<Vec<Arc<Link>>>,
    /// Held while a connection is opened that may serve those who wait too.
    opening: tokio::sync::Mutex<()>,
    is_multiplexed: AtomicBool,
}

impl ConnectionPool {
    /// The server may send `stream_window` bytes of each reply before they are read.
    pub fn new(connector: Connector, address: Uri, stream_window: u32) -> Self {
        Self {
            connector,
            address,
            stream_window,
            links: Mutex::default(),
            opening: tokio::sync::Mutex::default(),
            is_multiplexed: AtomicBool::new(true),
        }
    }

    /// A place for one request, taken for as long as the result is kept.
    pub async fn take(&self) -> Result<Arc<Link>, BoxError> {
        if let Some(link) = self.with_room() {
            return Ok(link);
        }
        let turn = self.opening.lock().await;
        loop {
            if let Some(link) = self.with_room() {
                return Ok(link);
            }
            if !self.links().iter().any(|link| link.awaits_settings()) {
                break;
            }
            sleep(SETTINGS_POLL_PERIOD).await;
        }
        let _turn = self.is_multiplexed.load(Ordering::Relaxed).then_some(turn);
        let stream = self.dial().await?;
        let link = Arc::new(Link::over(stream, self.stream_window).await?);
        self.is_multiplexed
            .store(link.is_multiplexed(), Ordering::Relaxed);
        self.links().push(Arc::clone(&link));
        Ok(link)
    }

    fn dial(&self) -> BoxFuture<'static, Result<Stream, BoxError>> {
        Box::pin(self.connector.clone().oneshot(self.address.clone()))
    }

    fn with_room(&self) -> Option<Arc<Link>> {
        let mut links = self.links();
        links.retain(|link| link.is_usable());
        // The pool's own reference stands for the request to come.
        let has_room = |link: &&Arc<Link>| Arc::strong_count(link) <= link.capacity();
        links.iter().find(has_room).cloned()
    }

    fn links(&self) -> MutexGuard<'_, Vec<Arc<Link>>> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
