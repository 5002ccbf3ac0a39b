//! A list followed by a watch, for as long as it is wanted, through any failure.

use std::time::Duration;

use nsconfig_plan::Name;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::changes::{Change, Changes};
use super::{ApiError, Cluster, Detail, Item, Selection};
use crate::pace::backoff;

/// The server sends a bookmark every minute, so a watch that is silent for longer may be cut off.
const SILENCE_LIMIT: Duration = Duration::from_secs(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(12);
const LONGEST_PAUSE_WHILE_DOWN: Duration = Duration::from_secs(5);
/// A server that has just started refuses for a moment what it will then allow.
const FAILURES_BEFORE_NEWS: u32 = 4;

#[derive(Clone, Debug)]
pub enum WatchEvent {
    ListBegan,
    Put(Item),
    Removed(Item),
    /// The list is whole as of this version, and the watch is open.
    ListEnded(u64),
    /// What was shown so far may be out of date. A new list follows once that is possible.
    Failed(ApiError),
}

enum State {
    Listing,
    Watching(Name),
    /// Only watch requests are sent until one is allowed, so that an idle operator stays quiet.
    Refused(Option<u16>),
}

struct Watcher<'a, S> {
    cluster: &'a Cluster,
    selection: &'a Selection,
    reconnect: &'a Notify,
    sink: S,
    state: State,
    failures: u32,
    has_listed: bool,
}

/// Never returns. `reconnect` replaces a watch that is known to be behind.
pub async fn follow<F: Future<Output = ()>>(
    cluster: &Cluster,
    selection: &Selection,
    reconnect: &Notify,
    sink: impl Fn(WatchEvent) -> F,
) {
    let mut watcher = Watcher {
        cluster,
        selection,
        reconnect,
        sink,
        state: State::Listing,
        failures: 0,
        has_listed: false,
    };
    loop {
        let start = Instant::now();
        match watcher.advance().await {
            // A server that ends every watch at once must not be asked in a tight loop.
            Ok(()) if matches!(watcher.state, State::Watching(_)) => {
                sleep(Duration::from_millis(200).saturating_sub(start.elapsed())).await
            }
            Ok(()) => {}
            Err(error) => watcher.recover(error).await,
        }
    }
}

impl<F: Future<Output = ()>, S: Fn(WatchEvent) -> F> Watcher<'_, S> {
    async fn advance(&mut self) -> Result<(), ApiError> {
        let body = match &self.state {
            State::Refused(_) => {
                self.open("0").await?;
                self.state = State::Listing;
                return Ok(());
            }
            State::Watching(version) => self.open(version).await?,
            State::Listing => {
                (self.sink)(WatchEvent::ListBegan).await;
                let mut pages = self.cluster.list(self.selection);
                while let Some(items) = pages.next().await? {
                    for item in items
                        .into_iter()
                        .filter(|_| self.selection.detail != Detail::Changes)
                    {
                        (self.sink)(WatchEvent::Put(item)).await;
                    }
                }
                let body = self.open(&pages.resource_version).await?;
                (self.sink)(WatchEvent::ListEnded(
                    pages.resource_version.parse().unwrap_or(0),
                ))
                .await;
                (self.state, self.has_listed) = (State::Watching(pages.resource_version), true);
                body
            }
        };
        self.watch(body).await
    }

    async fn recover(&mut self, error: ApiError) {
        self.failures += 1;
        let pause = backoff(
            self.failures,
            if error.is_refusal() {
                LONGEST_PAUSE
            } else {
                LONGEST_PAUSE_WHILE_DOWN
            },
        )
        .max(error.retry_after());
        let is_news =
            self.failures >= FAILURES_BEFORE_NEWS || (error.is_refusal() && !self.has_listed);
        let is_watching = matches!(self.state, State::Watching(_));
        let is_told = matches!(self.state, State::Refused(code) if code == error.code() || !error.is_refusal());
        if self.failures == FAILURES_BEFORE_NEWS && !error.is_refusal() {
            tracing::warn!(resource = %self.selection.resource.plural, namespace = self.selection.namespace.as_deref(), %error, "cannot watch; trying again");
        }
        if error.is_expired() {
            self.state = State::Listing;
        } else if is_news && !is_told && (error.is_refusal() || !is_watching) {
            self.state = if error.is_refusal() {
                State::Refused(error.code())
            } else {
                State::Listing
            };
            (self.sink)(WatchEvent::Failed(error)).await;
        }
        timeout(pause, self.reconnect.notified()).await.ok();
    }

    async fn open(&self, version: &str) -> Result<Changes, ApiError> {
        // Rights are checked only when a watch opens, and another account's may be revoked.
        let seconds = if self.cluster.account.is_some() {
            fastrand::u64(15..20)
        } else {
            fastrand::u64(300..600)
        };
        let duration = Duration::from_secs(seconds);
        self.cluster
            .changes(self.selection, version, duration)
            .await
    }

    async fn watch(&mut self, mut changes: Changes) -> Result<(), ApiError> {
        loop {
            let change = tokio::select! {
                change = timeout(SILENCE_LIMIT, changes.next()) => change,
                () = self.reconnect.notified() => return Ok(()),
            };
            let change = change.unwrap_or(Ok(None))?;
            self.failures = 0;
            let Some(change) = change else {
                return Ok(());
            };
            let (Change::Put(item) | Change::Removed(item) | Change::Bookmark(item)) = &change;
            self.state = State::Watching(item.resource_version.clone());
            match change {
                Change::Put(item) => (self.sink)(WatchEvent::Put(item)).await,
                Change::Removed(item) => (self.sink)(WatchEvent::Removed(item)).await,
                Change::Bookmark(_) => {}
            }
        }
    }
}
